//! The lines of a YAML index, with those of other charts left blank so that the parser need not read them.
//!
//! In block style, indentation alone says where a chart's list and each of its entries end. Only the layout
//! that helm writes is blanked; anything else, and any entry that may define an anchor, reaches the parser.

use std::io::{self, BufRead, Read};

use job_runner_core::limits;

/// A longer entry is parsed, so that memory stays bounded.
const LONGEST_HELD: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Place {
    OutsideEntries,
    /// Before the first chart's name.
    StartOfEntries,
    /// In `entries`, where every line is parsed.
    Parsed,
    /// Just after another chart's name.
    StartOfOther,
    /// In an entry of another chart, whose dashes are in this column.
    Other {
        column: usize,
        is_parsed: bool,
    },
}

pub struct Skim<'a, R> {
    source: R,
    chart: &'a str,
    place: Place,
    /// The column of the charts' names.
    names: usize,
    line: String,
    /// The entry that has been read so far, and that may yet turn out to be needed.
    held: String,
}

/// The key of a line that holds only a plain key.
fn bare_key(text: &str) -> Option<&str> {
    let is_plain =
        |key: &&str| key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    text.trim_ascii_end().strip_suffix(':').filter(is_plain)
}

/// `&` counts only where a node can start, so `a & b` and a URL's query do not.
fn may_define_anchor(line: &str) -> bool {
    let bytes = line.as_bytes();
    line.contains('&')
        && line.match_indices('&').any(|(at, _)| {
            !bytes[..at].last().is_some_and(u8::is_ascii_alphanumeric)
                && bytes.get(at + 1).is_some_and(|next| !next.is_ascii_whitespace())
        })
}

impl<'a, R: BufRead> Skim<'a, R> {
    pub fn new(source: R, chart: &'a str) -> Self {
        Self {
            source,
            chart,
            place: Place::OutsideEntries,
            names: 0,
            line: String::new(),
            held: String::new(),
        }
    }

    /// Appends the next lines to `out`, or nothing at the end. Every line keeps its number.
    pub fn read(&mut self, out: &mut String) -> io::Result<()> {
        let start = out.len();
        while out.len() == start {
            self.line.clear();
            if (&mut self.source).take(limits::FILE_BYTES).read_line(&mut self.line)? == 0 {
                // The parser says what is wrong with an index that was cut off.
                out.push_str(&std::mem::take(&mut self.held));
                break;
            }
            if self.advance() && !self.held.is_empty() {
                // Without the comment, a block scalar before the blank lines could take them in.
                out.push('#');
                out.extend(std::iter::repeat_n(
                    '\n',
                    self.held.bytes().filter(|byte| *byte == b'\n').count(),
                ));
                self.held.clear();
            }
            self.held.push_str(&self.line);
            if let Place::Other { is_parsed, .. } = &mut self.place {
                *is_parsed |= self.held.len() > LONGEST_HELD || may_define_anchor(&self.line);
            }
            if !matches!(self.place, Place::Other { is_parsed: false, .. }) {
                out.push_str(&self.held);
                self.held.clear();
            }
        }
        Ok(())
    }

    /// Finds the place of the current line, and gives whether the entry before it has surely ended.
    fn advance(&mut self) -> bool {
        use Place::*;
        let text = self.line.trim_start_matches(' ');
        let column = self.line.len() - text.len();
        // A lone carriage return ends a line too, and a line may be cut at the limit.
        let is_whole =
            text.strip_suffix('\n').is_some_and(|text| !text.trim_end_matches('\r').contains('\r'));
        if !is_whole {
            self.place = OutsideEntries;
            return false;
        }
        if matches!(text.trim_ascii_start().as_bytes(), [] | [b'#', ..]) {
            return false;
        }
        let starts_entry = text.starts_with("- ");
        self.place = match self.place {
            Other { column: dashes, .. } if column > dashes => return false,
            Other { column: dashes, .. } if column == dashes && starts_entry => {
                Other { column, is_parsed: false }
            }
            _ if column == 0 && bare_key(text) == Some("entries") => StartOfEntries,
            _ if column == 0 => OutsideEntries,
            OutsideEntries => OutsideEntries,
            StartOfOther if column >= self.names && starts_entry => Other { column, is_parsed: false },
            StartOfEntries if bare_key(text).is_none() => OutsideEntries,
            place => {
                if matches!(place, StartOfEntries) {
                    self.names = column;
                }
                let is_other = column == self.names && bare_key(text).is_some_and(|name| name != self.chart);
                if is_other { StartOfOther } else { Parsed }
            }
        };
        // Anything else may be the bracket or quote that closes it.
        starts_entry || bare_key(text).is_some()
    }
}

#[cfg(test)]
mod tests {
    use job_runner_core::formats::yaml;
    use proptest::{collection, prelude::*};

    use super::*;

    fn skimmed(index: &str, chart: &str) -> String {
        let (mut skim, mut out) = (Skim::new(index.as_bytes(), chart), String::new());
        loop {
            let before = out.len();
            skim.read(&mut out).unwrap();
            if out.len() == before {
                return out;
            }
        }
    }

    #[test]
    fn only_other_charts_entries_without_anchors_are_blanked() {
        let index = "entries:\n  a:\n  - text: x & y?z&w\n    more: |\n      b:\n  - urls:\n    - &u x\n  - k: 1\n  b:\n  - k: *u\n";
        assert_eq!(skimmed(index, "b"), "entries:\n  a:\n#\n\n\n  - urls:\n    - &u x\n#\n  b:\n  - k: *u\n");
        assert_eq!(skimmed(&index.replace('\n', "\r\n"), "b").replace('\r', ""), skimmed(index, "b"));
        for other_layout in ["other:\n  a:\n  - 1\n  b:\n", "entries:\n  a: &list\n  - 1\n  b: *list\n"] {
            assert_eq!(skimmed(other_layout, "b"), other_layout);
        }
    }

    fn any_chart() -> impl Strategy<Value = String> {
        let entry = prop::sample::select(vec![
            "- k: 1\n",
            "- k: &x 2\n  l: 3\n",
            "- &x\n  k: [4]\n",
            "- {k: [&x 5,\n    6]}\n",
            "- k: [\n    12\n]\n",
            "- k: *x\n",
            "- k: &x |+\n    kept\n",
            "- k: |+\n    b:\n    - k: 7\n\n",
            "- k: \"a\n    b:\n    - 8\"\n",
            "- k: 'a\n    # b'\n",
            "-\n  k: 9\n",
            "- k: 10\r  c:\r  - k: 11\n",
            "# b:\n",
            "\n",
        ]);
        let name =
            prop::sample::select(vec!["a:", "b:", "c:", "'b':", "a: &x", "a: # c", "b: *x", "a: |", "a: []"]);
        (name, prop::sample::select(vec!["  ", "    "]), collection::vec(entry, 0..4)).prop_map(
            |(name, indent, entries)| {
                let lines: String =
                    entries.concat().split_inclusive('\n').flat_map(|line| [indent, line]).collect();
                format!("  {name}\n{lines}")
            },
        )
    }

    proptest! {
        #![proptest_config(job_runner_core::testing::seeded(2048))]

        #[test]
        fn the_wanted_chart_reads_as_it_does_in_the_whole_index(charts in collection::vec(any_chart(), 0..5)) {
            let index = format!("first: &x 0\nentries:\n{}last: *x\n", charts.concat());
            let skimmed = skimmed(&index, "b");
            prop_assert_eq!(skimmed.lines().count(), index.lines().count());
            let wanted = |text| yaml::documents(text).map(|all| [&all[0]["entries"]["b"], &all[0]["last"]].map(Clone::clone));
            if let Ok(whole) = wanted(&index) {
                prop_assert_eq!(wanted(&skimmed), Ok(whole));
            }
        }
    }
}
