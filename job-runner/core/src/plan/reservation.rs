//! The objects that a run is working on. Runs whose reservations overlap go one after the other.

use std::{collections::BTreeMap, fmt};

use helm_job_api::names::hash;

use crate::formats::manifest::ObjectId;

/// An object's annotations hold 256 KiB.
const MOST_OBJECTS: usize = 20_000;
const SHARED_MARK: char = '~';

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    /// The run relies on it, as on a CRD that it leaves as it is.
    Shared,
    Exclusive,
}

/// Short digests of objects. Two that agree by chance cost only a wait.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reservation(BTreeMap<String, Mode>);

fn key(id: &ObjectId) -> String {
    hash(&format!("{} {} {} {}", id.group, id.kind, id.namespace, id.name), 10)
}

impl Reservation {
    pub fn has(&self, id: &ObjectId, mode: Mode) -> bool {
        self.0.get(&key(id)) >= Some(&mode)
    }

    /// Gives whether that is more than it had.
    pub fn add(&mut self, id: &ObjectId, mode: Mode) -> bool {
        let is_more = !self.has(id, mode);
        if is_more {
            self.0.insert(key(id), mode);
        }
        is_more
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let is_contested = |(key, mode): (&String, &Mode)| {
            other.0.get(key).is_some_and(|theirs| [mode, theirs].contains(&&Mode::Exclusive))
        };
        self.0.iter().any(is_contested)
    }

    /// From what `Display` wrote.
    pub fn parse(text: &str) -> Self {
        let entry = |word: &str| match word.strip_prefix(SHARED_MARK) {
            Some(key) => (key.into(), Mode::Shared),
            None => (word.into(), Mode::Exclusive),
        };
        Self(text.split_whitespace().map(entry).collect())
    }
}

impl fmt::Display for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (key, mode) in self.0.iter().take(MOST_OBJECTS) {
            match mode {
                Mode::Shared => write!(f, "{SHARED_MARK}{key} ")?,
                Mode::Exclusive => write!(f, "{key} ")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{Mode::*, *};

    fn of(name: &str, mode: Mode) -> Reservation {
        let mut reservation = Reservation::default();
        reservation.add(&ObjectId::core("Secret", "ns", name), mode);
        Reservation::parse(&reservation.to_string())
    }

    #[test]
    fn only_readers_share_an_object() {
        assert!(of("a", Exclusive).overlaps(&of("a", Exclusive)));
        assert!(of("a", Exclusive).overlaps(&of("a", Shared)));
        assert!(of("a", Shared).overlaps(&of("a", Exclusive)));
        assert!(!of("a", Shared).overlaps(&of("a", Shared)));
        assert!(!of("a", Exclusive).overlaps(&of("b", Exclusive)));
    }

    #[test]
    fn a_reservation_only_grows() {
        let id = ObjectId::core("Secret", "ns", "a");
        let mut reservation = of("a", Shared);
        let grew = [Shared, Exclusive, Shared].map(|mode| reservation.add(&id, mode));
        assert_eq!(grew, [false, true, false]);
        assert_eq!(reservation, of("a", Exclusive));
    }
}
