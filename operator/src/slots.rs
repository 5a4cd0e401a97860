//! `--max-concurrent-jobs`: who may start a Job, first come, first served.

use std::collections::{HashSet, VecDeque};

use crate::names::Key;

pub struct Slots {
    limit: usize,
    running: HashSet<Key>,
    waiting: VecDeque<Key>,
}

impl Slots {
    pub fn new(limit: usize) -> Self {
        Self { limit, running: HashSet::new(), waiting: VecDeque::new() }
    }

    /// Those for whom a slot is free.
    fn next_in_line(&self) -> impl Iterator<Item = &Key> {
        self.waiting.iter().take(self.limit.saturating_sub(self.running.len()))
    }

    /// Takes a slot, or else a place in the line.
    pub fn acquire(&mut self, key: &Key) -> bool {
        if !self.running.contains(key) && !self.waiting.contains(key) {
            self.waiting.push_back(key.clone());
        }
        if self.next_in_line().any(|next| next == key) {
            self.occupy(key);
        }
        self.is_running(key)
    }

    pub fn is_running(&self, key: &Key) -> bool {
        self.running.contains(key)
    }

    /// Counts a run that is already under way, even beyond the limit.
    pub fn occupy(&mut self, key: &Key) {
        if self.running.insert(key.clone()) {
            self.waiting.retain(|waiting| waiting != key);
        }
    }

    /// Gives up a slot or a place in the line, and returns those who can now start.
    pub fn release(&mut self, key: &Key) -> Vec<Key> {
        self.running.remove(key);
        self.waiting.retain(|waiting| waiting != key);
        self.next_in_line().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys() -> [Key; 3] {
        ["a", "b", "c"].map(|name| Key::new("shop", name))
    }

    #[test]
    fn a_freed_slot_goes_to_whoever_waited_longest() {
        let ([a, b, c], mut slots) = (keys(), Slots::new(1));
        assert_eq!([&a, &b, &c, &a].map(|key| slots.acquire(key)), [true, false, false, true]);
        assert_eq!(slots.release(&a), std::slice::from_ref(&b));
        assert_eq!([&a, &c, &b].map(|key| slots.acquire(key)), [false, false, true]);
    }

    #[test]
    fn leaving_the_line_passes_the_turn_on() {
        let ([a, b, c], mut slots) = (keys(), Slots::new(1));
        assert_eq!([&a, &b, &c].map(|key| slots.acquire(key)), [true, false, false]);
        slots.release(&a);
        assert_eq!(slots.release(&b), [c]);
    }

    #[test]
    fn runs_found_at_start_up_count_even_beyond_the_limit() {
        let ([a, b, c], mut slots) = (keys(), Slots::new(1));
        slots.occupy(&a);
        slots.occupy(&b);
        assert!(!slots.acquire(&c));
        assert_eq!(slots.release(&a), []);
        assert_eq!(slots.release(&b), [c]);
    }
}
