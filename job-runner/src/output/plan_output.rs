//! A plan for a terminal.

use console::style;
use helm_job_api::text::plain;
use job_runner_core::plan::Change;

pub fn text(summary: &str, changes: &[Change]) -> String {
    let mut text = String::new();
    for change in changes {
        text += &format!("{}\n", style(plain(&change.title(str::to_owned))).bold());
        for line in plain(&change.diff).lines() {
            let styled = match line.as_bytes().first() {
                Some(b'+') => style(line).green(),
                Some(b'-') => style(line).red(),
                Some(b'@') => style(line).cyan(),
                _ => style(line),
            };
            text += &format!("{styled}\n");
        }
        text.push('\n');
    }
    text + &format!("{}\n", style(plain(summary)).bold())
}
