//! Plays stories side by side, and shrinks those that fail.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Mutex, RwLock},
    time::{Duration, Instant},
};

use crate::{
    outcome::Outcome,
    shrink::shrink,
    story::{Draft, Frame, Story},
    world::{self, Played},
};

pub struct Entry {
    pub name: String,
    pub story: Story,
    pub draft: Option<Draft>,
}

pub struct Search {
    pub workers: usize,
}

/// A fault mix in which the steps find nothing to hit shows nothing.
fn too_few_faults(story: &Story, Played { missed, .. }: &Played) -> Option<String> {
    if !story.has(Frame::Stormy) {
        return None;
    }
    let steps = story.steps.len();
    println!("{} of {steps} steps found a victim, and these did not: {missed:?}", steps - missed.len());
    (missed.len() * 3 > steps).then(|| "more than a third of the steps found no victim".into())
}

impl Search {
    fn side_by_side<T>(&self, work: impl Iterator<Item = T> + Send, each: impl Fn(T) + Sync) {
        let work = Mutex::new(work);
        let next = || work.lock().unwrap().next();
        std::thread::scope(|scope| {
            for _ in 0..self.workers {
                scope.spawn(|| std::iter::from_fn(next).for_each(&each));
            }
        });
    }

    /// A panic's own message has been printed by then.
    fn try_to_play(&self, story: &Story, sought: Option<&str>) -> Option<Played> {
        catch_unwind(AssertUnwindSafe(|| world::play(story, sought))).ok()
    }

    pub fn play(&self, entries: impl Iterator<Item = Entry> + Send, outcome: &mut Outcome) {
        let outcome = Mutex::new(outcome);
        let cluster = RwLock::new(());
        self.side_by_side(entries, |Entry { name, story, draft }| {
            // A storm has the cluster for itself.
            let _alone = story.has(Frame::Stormy).then(|| cluster.write());
            let _shared = (!story.has(Frame::Stormy)).then(|| cluster.read());
            let start = Instant::now();
            let played = self.try_to_play(&story, None);
            let mut outcome = outcome.lock().unwrap();
            let Some(played) = played else {
                return outcome.errors.push(format!("{name} could not be played to its end:\n{story}"));
            };
            outcome.errors.extend(too_few_faults(&story, &played));
            let had = outcome.add(&name, &story, draft.as_ref(), &played);
            println!("{name} {:4.0} s  {had}", start.elapsed().as_secs_f64());
        });
    }

    /// Within that time in all.
    pub fn shrink_failures(&self, time: Duration, outcome: &mut Outcome) {
        let deadline = Instant::now() + time;
        self.side_by_side(outcome.failures.iter_mut(), |(signature, failure)| {
            let Some(draft) = &failure.draft else { return };
            let fails = |story: &Story| {
                let mut findings =
                    self.try_to_play(story, Some(signature)).into_iter().flat_map(|it| it.findings);
                findings.any(|it| it.signature() == *signature)
            };
            failure.story = shrink(draft.tree(), deadline, fails);
        });
    }
}
