//! Choices that a seed fixes.

use helm_job_tests::sha256;

pub struct Dice {
    seed: u64,
    rolls: u64,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { seed, rolls: 0 }
    }

    pub fn roll(&mut self) -> usize {
        self.rolls += 1;
        let digest = sha256(format!("{} {}", self.seed, self.rolls).as_bytes());
        usize::from_str_radix(&digest[digest.len() - 7..], 16).unwrap()
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.roll() % limit
    }

    pub fn shuffled<T>(&mut self, mut items: Vec<T>) -> Vec<T> {
        items.sort_by_cached_key(|_| self.roll());
        items
    }
}
