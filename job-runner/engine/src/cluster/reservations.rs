//! The objects that the releases of one command are about to create. Side by side, two could each find an object
//! absent, and the second helm would then take it over without a word.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
    time::Instant,
};

use job_runner_core::formats::manifest::ObjectId;

/// One run of one release.
pub struct Holder {
    release: String,
    began: Instant,
    ended: Cell<Option<Instant>>,
}

impl Holder {
    pub fn begin(release: String) -> Rc<Self> {
        Rc::new(Self { release, began: Instant::now(), ended: Cell::default() })
    }

    pub fn end(&self) {
        self.ended.set(Some(Instant::now()));
    }
}

#[derive(Default)]
pub struct Reservations(RefCell<HashMap<ObjectId, Rc<Holder>>>);

impl Reservations {
    /// Reserves all or none. `Err` has the index of an object that another release has, and that release. What a run
    /// reserved that ended before this one began does not count: this one has seen what became of it.
    pub fn reserve(&self, objects: &[&ObjectId], holder: &Rc<Holder>) -> Result<(), (usize, String)> {
        let mut reserved = self.0.borrow_mut();
        let is_rival = |other: &&Rc<Holder>| {
            other.release != holder.release && other.ended.get().is_none_or(|ended| ended > holder.began)
        };
        for (index, object) in objects.iter().enumerate() {
            if let Some(rival) = reserved.get(object).filter(is_rival) {
                return Err((index, rival.release.clone()));
            }
        }
        reserved.extend(objects.iter().map(|object| ((*object).clone(), holder.clone())));
        Ok(())
    }
}
