//! A set of secrets, and where they are in a text.

use std::ops::Range;

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::NO_PAD},
    prelude::BASE64_STANDARD,
};

use super::{
    normalize,
    pieces::{DISTINCTIVE, LONGEST, Pieces, SHORTEST},
};

pub const MASK: &str = "***";
/// Reads base64 that is cut anywhere.
const ANY_BASE64: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

#[derive(Default)]
pub struct Secrets(Pieces);

/// Whether `at` is within a word.
fn splits_word(text: &[u8], at: usize) -> bool {
    let is_letter = |at: usize| {
        let start = (at.saturating_sub(3)..=at).rfind(|start| text[*start] & 0xc0 != 0x80).unwrap_or(at);
        normalize::first_character(&text[start..]).0.is_some_and(char::is_alphanumeric)
    };
    (1..text.len()).contains(&at) && is_letter(at - 1) && is_letter(at)
}

impl Secrets {
    fn add_spelling(&mut self, spelling: &[u8]) {
        let normalized = normalize::of(spelling);
        if [&b"true"[..], b"false", b"null"].contains(&&normalized[..]) {
            return;
        }
        self.0.add(&normalized);
        // Its ends as they are, for when a backslash beside one reads as an escape.
        let length = spelling.len().min(LONGEST);
        let ends = [&spelling[..length], &spelling[spelling.len() - length..]];
        let is_telling = |end: &&[u8]| end.len() == spelling.len() || normalize::of(end).len() > LONGEST / 2;
        ends.into_iter().filter(is_telling).for_each(|end| self.0.add(end));
    }

    pub fn add(&mut self, secret: &[u8]) {
        if (SHORTEST..=LONGEST).contains(&secret.len()) {
            self.0.add(BASE64_STANDARD.encode(secret).as_bytes());
        }
        // A script may print any one line of it.
        let lines = secret.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
        let lines = lines.filter(|line| line.len() >= DISTINCTIVE && line.len() < secret.trim_ascii().len());
        for part in lines.chain([secret.trim_ascii()]) {
            self.add_spelling(part);
            let in_query: String = url::form_urlencoded::byte_serialize(part).collect();
            if in_query.as_bytes() != part && part.len() >= SHORTEST {
                self.0.add(in_query.as_bytes());
            }
        }
        if secret.len() > 10 {
            // Go's YAML errors quote the first seven bytes.
            self.0.add(&[&secret[..7], b"..."].concat());
        }
    }

    fn find_as_written(&self, text: &[u8], hide: &mut impl FnMut(Range<usize>)) {
        self.0.find(text, |found| {
            if found.len() >= DISTINCTIVE || !splits_word(text, found.start) && !splits_word(text, found.end)
            {
                hide(found);
            }
        });
    }

    fn find_laid_out(&self, text: &[u8], hide: &mut impl FnMut(Range<usize>)) {
        let (mut normalized, mut is_apart, mut end) = (Vec::new(), Vec::new(), 0);
        normalize::visit(text, |byte, place| {
            normalized.push(byte);
            is_apart.push(place.start > std::mem::replace(&mut end, place.end));
        });
        if normalized == text {
            return;
        }
        let is_edge = |at: usize| !splits_word(&normalized, at) || is_apart[at];
        // For each byte of the normalized text, whether a secret has both it and the next.
        let mut is_joined = vec![false; normalized.len()];
        self.0.find(&normalized, |found| {
            if found.len() >= DISTINCTIVE || is_edge(found.start) && is_edge(found.end) {
                is_joined[found.start..found.end - 1].fill(true);
            }
        });
        let (mut joins, mut start) = (is_joined.into_iter(), None);
        normalize::visit(text, |_, place| {
            start.take().into_iter().for_each(|start| hide(start..place.end));
            start = joins.next().filter(|is_joined| *is_joined).map(|_| place.start);
        });
    }

    fn find_plain(&self, text: &[u8], hide: &mut impl FnMut(Range<usize>)) {
        self.find_as_written(text, hide);
        self.find_laid_out(text, hide);
    }

    /// A run of base64 may be wrapped, and may begin with letters that are not part of it.
    fn find_encoded(&self, text: &[u8], hide: &mut impl FnMut(Range<usize>)) {
        let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/\n".contains(byte);
        let mut start = 0;
        for run in text.split(|byte| !is_digit(byte)) {
            let run_start = start;
            start += run.len() + 1;
            if run.len() < DISTINCTIVE * 4 / 3 {
                continue;
            }
            let places: Vec<_> = (run_start..run_start + run.len()).filter(|at| text[*at] != b'\n').collect();
            for places in (0..4).filter_map(|skipped| places.get(skipped..)) {
                let places = &places[..places.len() - usize::from(places.len() % 4 == 1)];
                let decoded = ANY_BASE64.decode(Vec::from_iter(places.iter().map(|at| text[*at])));
                self.find_plain(&decoded.unwrap_or_default(), &mut |found: Range<usize>| {
                    hide(places[found.start * 4 / 3]..places[(found.end * 4).div_ceil(3) - 1] + 1);
                });
            }
        }
    }

    /// A part of the text with its secrets masked, also those that begin or end outside it.
    pub fn mask(&self, text: &str, part: Range<usize>) -> String {
        if self.0.is_empty() {
            return text[part].into();
        }
        let mut hidden = vec![false; text.len()];
        let mut hide = |place: Range<usize>| hidden[place].fill(true);
        self.find_plain(text.as_bytes(), &mut hide);
        self.find_encoded(text.as_bytes(), &mut hide);
        let (mut masked, mut was_hidden) = (String::new(), false);
        for (index, character) in text[part.clone()].char_indices() {
            let is_hidden = hidden[part.start + index];
            match (is_hidden, std::mem::replace(&mut was_hidden, is_hidden)) {
                (false, _) => masked.push(character),
                (true, false) => masked.push_str(MASK),
                (true, true) => {}
            }
        }
        masked
    }
}
