//! Plans as one pull-request comment, in which nothing that a chart wrote is markup.

use helm_job_api::report::cut_middle;
use job_runner_core::plan::Change;

/// GitHub refuses a comment of more than 65,536 characters, and CI adds some of its own.
const BYTES: usize = 62_000;
/// Diffs leave this much for the headings and failures after them.
const RESERVE: usize = 12_000;
const FAILURE_BYTES: usize = 4000;

/// A name as it is, if no dialect makes anything of it, and else as code with every sign escaped.
pub fn quoted(name: &str) -> String {
    let is_inert = |character: char| character.is_alphanumeric() || "-.:+".contains(character);
    if name.chars().all(is_inert) && !name.to_lowercase().contains("www.") {
        return name.into();
    }
    let escaped = name.chars().map(|character| match character.is_ascii_punctuation() {
        true => format!("&#{};", u32::from(character)),
        false => character.into(),
    });
    format!("<code>{}</code>", escaped.collect::<String>())
}

/// A code block whose fence is longer than any in the text.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_end())
}

/// Each method gives the text to add, which is empty for what does not fit.
#[derive(Default)]
pub struct Comment {
    length: usize,
    plans_left_out: usize,
    failures_left_out: usize,
}

impl Comment {
    fn fit(&mut self, text: String, reserve: usize) -> Option<String> {
        (self.length + text.len() + reserve <= BYTES)
            .then_some(text)
            .inspect(|text| self.length += text.len())
    }

    /// `message` must be masked and plain.
    pub fn failure(&mut self, message: &str) -> String {
        // Indented, as GitLab may take a line that starts with a slash for a command.
        let lines = cut_middle(message, FAILURE_BYTES).replace('\n', "\n  ");
        let text = self.fit(format!("### Plan failed\n\n{}\n", fenced("", &format!("  {lines}"))), 0);
        self.failures_left_out += usize::from(text.is_none());
        text.unwrap_or_default()
    }

    /// `heading` is markdown, and `warnings` are masked and plain.
    pub fn plan(&mut self, heading: &str, warnings: &[String], changes: &[Change]) -> String {
        let left_out =
            |count| format!("\n{count} more changes do not fit here; `job-runner plan` shows them all.\n");
        let Some(mut text) = self.fit(format!("### {heading}\n"), 2 * FAILURE_BYTES) else {
            self.plans_left_out += 1;
            return String::new();
        };
        if !warnings.is_empty() {
            let lines = cut_middle(&warnings.join("\n"), FAILURE_BYTES).replace('\n', "\n  ");
            text.extend(self.fit(format!("\nWarnings:\n\n{}", fenced("", &format!("  {lines}"))), RESERVE));
        }
        let mut count = changes.len();
        for change in changes {
            let entry = match (change.title(quoted), change.diff.as_str()) {
                (title, "") => format!("\n{title}\n"),
                (title, diff) => {
                    format!("\n<details><summary>{title}</summary>\n\n{}\n</details>\n", fenced("diff", diff))
                }
            };
            text.extend(self.fit(entry, RESERVE).inspect(|_| count -= 1));
        }
        let end = if count > 0 { left_out(count) + "\n" } else { "\n".into() };
        self.length += end.len();
        text + &end
    }

    pub fn end(&self) -> String {
        match (self.plans_left_out + self.failures_left_out, self.failures_left_out) {
            (0, _) => String::new(),
            (all, failed) => {
                format!(
                    "{all} more releases do not fit here, and {failed} of them failed; `job-runner plan` shows them all.\n"
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_ordinary_name_is_left_as_it_is() {
        assert_eq!(quoted("system:web-1.2+a"), "system:web-1.2+a");
        assert_eq!(quoted("<b>[a](b)"), "<code>&#60;b&#62;&#91;a&#93;&#40;b&#41;</code>");
        for name in ["@team", "www.example.com", "_a_", "a`b", "#1"] {
            assert!(quoted(name).starts_with("<code>"), "{name}");
        }
    }

    #[test]
    fn any_number_of_releases_and_failures_fits() {
        let (mut comment, mut text) = (Comment::default(), String::new());
        for _ in 0..3000 {
            text += &comment.plan("release `a/b` is up to date", &["`".repeat(40)], &[]);
        }
        for message in ["x".repeat(100_000), "`".repeat(100_000), "\n".repeat(100_000)] {
            text += &comment.failure(&message);
        }
        text += &comment.end();
        assert!(text.len() < 65_536 && text.contains("### Plan failed") && text.contains("2 of them failed"));
    }
}
