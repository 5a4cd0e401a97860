//! How large Go's gzip makes a text at its best level, with which helm packs a record.
//!
//! zlib's result is up to 9% off either way, as it takes other matches. So this counts the bits under Go's rules, and is
//! within 0.2%: matches of 4 bytes or more, the shortest only nearby; one byte of lookahead; blocks of 16,384 symbols.

use std::{cmp::Reverse, collections::BinaryHeap};

const WINDOW: usize = 1 << 15;
const SHORTEST: usize = 4;
const LONGEST: usize = 258;
const NEARBY: usize = 4096;
const MOST_CANDIDATES: usize = 4096;
const BLOCK_SYMBOLS: usize = 1 << 14;
const HASH_BITS: u32 = 17;
/// About what a block's header takes, and what it adds for each code that the block uses.
const HEADER_BITS: u64 = 90;
const HEADER_BITS_PER_CODE: u64 = 3;

#[derive(Clone, Copy, Default)]
struct Match {
    length: usize,
    distance: usize,
}

/// The earlier places that begin with the same four bytes, nearest first.
struct Chains<'a> {
    text: &'a [u8],
    newest: Vec<Option<u32>>,
    before: Vec<Option<u32>>,
}

impl Chains<'_> {
    fn insert(&mut self, at: usize) {
        let Some(start) = self.text[at..].first_chunk() else { return };
        let hash = u32::from_be_bytes(*start).wrapping_mul(0x9e37_79b1) >> (32 - HASH_BITS);
        self.before[at % WINDOW] = self.newest[hash as usize].replace(at as u32);
    }

    /// `at` has been inserted.
    fn longest_match(&self, at: usize) -> Match {
        let ahead = &self.text[at..self.text.len().min(at + LONGEST)];
        let mut best = Match::default();
        let mut place = at;
        for _ in 0..MOST_CANDIDATES {
            let next = self.before[place % WINDOW].map(|earlier| earlier as usize);
            let Some(earlier) = next.filter(|earlier| at - earlier < WINDOW && best.length < ahead.len())
            else {
                break;
            };
            place = earlier;
            if self.text[place + best.length] != ahead[best.length] {
                continue;
            }
            let length =
                ahead.iter().zip(&self.text[place..]).take_while(|(one, other)| one == other).count();
            let distance = at - place;
            if length > best.length && (length > SHORTEST || length == SHORTEST && distance <= NEARBY) {
                best = Match { length, distance };
            }
        }
        best
    }
}

/// The bits of symbols with these counts under their Huffman code, and of that code itself.
fn coded_bits(counts: &[u64]) -> u64 {
    let mut weights: BinaryHeap<_> = counts.iter().copied().filter(|count| *count > 0).map(Reverse).collect();
    let mut bits = weights.len() as u64 * HEADER_BITS_PER_CODE;
    while let (Some(Reverse(one)), Some(Reverse(other))) = (weights.pop(), weights.pop()) {
        bits += one + other;
        weights.push(Reverse(one + other));
    }
    bits
}

/// Deflate's code for a number from 0, and its extra bits. Each doubling has `1 << resolution` codes.
fn code(number: usize, resolution: u32) -> (usize, u32) {
    let extra = number.max(1).ilog2().saturating_sub(resolution);
    ((number >> extra) + ((extra as usize) << resolution), extra)
}

struct Blocks {
    bits: u64,
    symbols: usize,
    bytes_and_lengths: [u64; 286],
    distances: [u64; 30],
}

impl Blocks {
    fn after(bits: u64) -> Self {
        Self { bits, symbols: 0, bytes_and_lengths: [0; 286], distances: [0; 30] }
    }

    fn total_bits(&self) -> u64 {
        self.bits + HEADER_BITS + coded_bits(&self.bytes_and_lengths) + coded_bits(&self.distances)
    }

    fn add_symbol(&mut self, symbol: usize) {
        self.bytes_and_lengths[symbol] += 1;
        self.symbols += 1;
        if self.symbols == BLOCK_SYMBOLS {
            *self = Self::after(self.total_bits());
        }
    }

    fn add_match(&mut self, found: Match) {
        let (length, length_bits) = if found.length == LONGEST { (28, 0) } else { code(found.length - 3, 2) };
        let (distance, distance_bits) = code(found.distance - 1, 1);
        self.bits += u64::from(length_bits + distance_bits);
        self.distances[distance] += 1;
        self.add_symbol(257 + length);
    }
}

pub(super) fn size(text: &[u8]) -> u64 {
    let mut chains = Chains { text, newest: vec![None; 1 << HASH_BITS], before: vec![None; WINDOW] };
    let mut blocks = Blocks::after(0);
    let mut inserted = 0;
    let mut match_at = |at: usize| {
        if at + SHORTEST > text.len() {
            return Match::default();
        }
        (inserted..=at).for_each(|place| chains.insert(place));
        inserted = at + 1;
        chains.longest_match(at)
    };
    let mut at = 0;
    let mut found = match_at(at);
    while at < text.len() {
        let next = if found.length == LONGEST { Match::default() } else { match_at(at + 1) };
        if found.length > 0 && next.length <= found.length {
            blocks.add_match(found);
            at += found.length;
            found = match_at(at);
        } else {
            blocks.add_symbol(text[at].into());
            at += 1;
            found = next;
        }
    }
    blocks.total_bits() / 8
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;
    use helm_job_api::names::hash;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// The expected sizes are from `gzip.BestCompression` in Go 1.26.
    #[test]
    fn the_size_is_gos_where_zlibs_is_not() {
        let hex: String = (0..3000).map(|number| hash(&number.to_string(), 64)).collect();
        let lines: String =
            (0..9000).map(|number| format!("  key-{number}: value {}\n", number % 7)).collect();
        for (text, expected) in [(BASE64_STANDARD.encode(&hex), 139_763), (hex, 100_792), (lines, 25_066)] {
            let found = size(text.as_bytes());
            assert!(found.abs_diff(expected) <= expected / 500, "{found} for {expected}");
        }
    }

    proptest! {
        #![proptest_config(seeded(64))]
        #[test]
        fn no_text_grows_by_more_than_a_header(text in "(a{0,300}|b|ab|\\PC){0,40}") {
            prop_assert!(size(text.as_bytes()) <= text.len() as u64 * 3 / 2 + 12);
        }
    }
}
