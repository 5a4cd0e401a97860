//! Columns for a terminal.

use console::{Alignment, Term, measure_text_width, pad_str};
use helm_job_api::text::one_line;

const GAP: &str = "  ";
const WIDEST: usize = 100;
const NARROWEST_TERMINAL: usize = 60;
/// The other columns are wrapped down to this before one that people search in is.
const NARROWEST: usize = 9;
/// The last column is wrapped down to this before any other is.
const ROOM_FOR_NOTES: usize = 18;

/// Of a line of output.
pub fn line_width() -> usize {
    let columns = Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
    columns.map_or(WIDEST, |columns| columns.clamp(NARROWEST_TERMINAL, WIDEST))
}

/// At spaces where it can, and else anywhere, so that nothing is lost.
pub fn wrapped(text: &str, width: usize) -> Vec<String> {
    let (mut lines, mut line) = (Vec::new(), String::new());
    for word in text.split_inclusive(' ') {
        if !line.is_empty() && measure_text_width(&line) + measure_text_width(word.trim_end()) > width {
            lines.push(std::mem::take(&mut line));
        }
        for character in word.chars() {
            if character != ' ' && measure_text_width(&format!("{line}{character}")) > width {
                lines.push(std::mem::take(&mut line));
            }
            line.push(character);
        }
    }
    lines.into_iter().chain([line]).map(|line| line.trim_end().to_owned()).collect()
}

/// The first row is the heading. No line is wider than [`line_width`]: the cells of the last column are wrapped first,
/// and then those of the widest, with names last.
pub fn table(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(|cell| one_line(cell)).collect()).collect();
    let widest = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let room = line_width();
    let mut widths: Vec<_> =
        (0..rows.first().map_or(0, Vec::len)).map(|column| widest(column).min(room)).collect();
    while widths.iter().map(|width| width + GAP.len()).sum::<usize>() > room + GAP.len() {
        let last = widths.len() - 1;
        let can_give = |column: &usize| {
            !["NAME", "STATUS"].contains(&rows[0][*column].as_str()) && widths[*column] > NARROWEST
        };
        let column = (Some(last).filter(|_| widths[last] > ROOM_FOR_NOTES))
            .or((0..=last).filter(can_give).max_by_key(|it| widths[*it]))
            .or((0..=last).max_by_key(|it| widths[*it]));
        widths[column.unwrap_or(last)] -= 1;
    }
    let mut text = String::new();
    for row in &rows {
        let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, width)| wrapped(cell, *width)).collect();
        for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            let parts = cells.iter().zip(&widths).map(|(cell, width)| {
                pad_str(cell.get(line).map_or("", String::as_str), *width, Alignment::Left, None)
            });
            text.extend([parts.collect::<Vec<_>>().join(GAP).trim_end(), "\n"]);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    #[test]
    fn a_long_note_is_wrapped_before_a_name() {
        let rows = [
            ["NAME", "NOTES"].map(String::from).into(),
            vec!["n".repeat(78), "drifted, suspended, unhealthy".into()],
        ];
        let expected =
            format!("{:80}NOTES\n{}  drifted, suspended,\n{:80}unhealthy\n", "NAME", "n".repeat(78), "");
        assert_eq!(table(&rows), expected);
    }

    #[test]
    fn a_name_stays_whole_while_another_column_can_give() {
        let rows = [
            ["NAME", "CHART", "NOTES"].map(String::from).into(),
            vec!["n".repeat(53), "c".repeat(50), "drifted".into()],
        ];
        assert!(table(&rows).contains(&"n".repeat(53)));
    }

    proptest! {
        #![proptest_config(job_runner_core::testing::seeded(48))]

        #[test]
        fn any_table_fits_and_loses_nothing(rows in vec(vec("[a界 ]{0,120}", 6), 1..4)) {
            let (text, letters) = (table(&rows), |text: &str| text.split_whitespace().map(str::len).sum::<usize>());
            prop_assert!(text.lines().all(|line| measure_text_width(line) <= WIDEST), "{text}");
            prop_assert_eq!(letters(&text), letters(&rows.concat().concat()));
        }
    }
}
