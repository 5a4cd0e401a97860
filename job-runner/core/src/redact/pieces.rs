//! Finding any of many strings in a text, in time that grows with the text alone.
//!
//! An automaton would take tens of bytes for each byte of a secret, and must be built anew for each that is added.
//! Here a string is kept as the hashes of its pieces, so a long one is also found where only part of it is quoted.

use std::{collections::HashSet, hash::BuildHasher, ops::Range};

use foldhash::quality::RandomState;

/// Anything shorter would be found all over a message.
pub const SHORTEST: usize = 3;
/// Anything shorter may well be part of another word.
pub const DISTINCTIVE: usize = 6;
pub const LONGEST: usize = 31;
const SLOTS: usize = 1 << 18;

pub struct Pieces {
    hashes: HashSet<u64, RandomState>,
    /// By the hash of its start, a bit for the length of each piece. This spares most lookups.
    lengths: Vec<u32>,
    hasher: RandomState,
}

impl Default for Pieces {
    fn default() -> Self {
        Self { hashes: HashSet::default(), lengths: vec![0; SLOTS], hasher: RandomState::default() }
    }
}

impl Pieces {
    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    fn slot(&self, start: &[u8]) -> usize {
        self.hasher.hash_one(start) as usize % SLOTS
    }

    pub fn add(&mut self, string: &[u8]) {
        let length = string.len().min(LONGEST);
        if length < SHORTEST {
            return;
        }
        // Each overlaps the one before, so that what is found of one string is one stretch.
        let last = string.len() - length;
        for start in (0..last).step_by(LONGEST - 1).chain([last]) {
            let piece = &string[start..start + length];
            let slot = self.slot(&piece[..if length < DISTINCTIVE { SHORTEST } else { DISTINCTIVE }]);
            self.lengths[slot] |= 1 << length;
            self.hashes.insert(self.hasher.hash_one(piece));
        }
    }

    pub fn find(&self, text: &[u8], mut found: impl FnMut(Range<usize>)) {
        const SHORT: u32 = (1 << DISTINCTIVE) - 1;
        for start in 0..text.len() {
            let rest = &text[start..];
            let starting = |length| rest.get(..length).map_or(0, |start| self.lengths[self.slot(start)]);
            let mut lengths = starting(SHORTEST) & SHORT | starting(DISTINCTIVE) & !SHORT;
            while lengths != 0 {
                let length = lengths.trailing_zeros() as usize;
                lengths &= lengths - 1;
                if rest.get(..length).is_some_and(|piece| self.hashes.contains(&self.hasher.hash_one(piece)))
                {
                    found(start..start + length);
                }
            }
        }
    }
}
