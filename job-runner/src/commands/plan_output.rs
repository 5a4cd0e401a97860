//! A plan as masked diffs, for a terminal or a pull request.

use console::style;
use serde_json::Value;

use crate::{
    os::redact,
    release::{Deed, Plan, Planned},
};

/// GitHub refuses a comment of more than 65,536 characters.
pub const MARKDOWN_BYTES: usize = 55_000;
const MASK: &str = "***";

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    action: String,
    kind: String,
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    namespace: String,
    hook: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    deleted_after_run: bool,
    diff: String,
}

/// Masks a Secret's data, and marks the keys whose value is not that of `other`.
fn mask_secret(object: &mut Value, other: Option<&Value>, mark: &str) {
    for section in ["data", "stringData"] {
        for (key, value) in object.get_mut(section).and_then(Value::as_object_mut).into_iter().flatten() {
            let differs = other.and_then(|other| other[section].get(key)).is_some_and(|other| other != value);
            *value = if differs { format!("{MASK} ({mark})") } else { MASK.into() }.into();
        }
    }
}

fn mask_values(node: &mut Value) {
    match node {
        Value::Object(fields) => {
            *fields =
                std::mem::take(fields).into_iter().map(|(key, value)| (redact::text(&key), value)).collect();
            fields.values_mut().for_each(mask_values);
        }
        Value::Array(items) => items.iter_mut().for_each(mask_values),
        Value::String(text) => *text = redact::text(text),
        Value::Number(number) if redact::text(&number.to_string()) != number.to_string() => {
            *node = MASK.into()
        }
        _ => {}
    }
}

fn shown(object: Option<&Value>, other: Option<&Value>, mark: &str) -> String {
    let Some(mut object) = object.cloned() else { return String::new() };
    if object["kind"] == "Secret" {
        mask_secret(&mut object, other, mark);
    }
    mask_values(&mut object);
    // This writer keeps the lines of a long text apart, which a diff needs.
    serde_saphyr::to_string(&object).unwrap_or_else(|_| crate::formats::yaml::to_string(&object))
}

fn diff(Planned { deed, id, before, after, .. }: &Planned) -> String {
    // A whole CRD is thousands of lines that nobody reviews.
    if before == after || *deed == Deed::Create && id.kind == "CustomResourceDefinition" {
        return String::new();
    }
    let (before, after) = (before.as_ref(), after.as_ref());
    let (old, new) = (shown(before, after, "old"), shown(after, before, "new"));
    let diff = similar::TextDiff::from_lines(&old, &new).unified_diff().to_string();
    if diff.is_empty() { "  only masked values differ\n".into() } else { diff }
}

pub fn changes(plan: &Plan) -> Vec<Change> {
    let change = |object: &Planned| Change {
        action: object.deed.to_string(),
        kind: object.id.kind.clone(),
        name: redact::text(&object.id.name),
        namespace: object.id.namespace.clone(),
        hook: object.is_hook,
        deleted_after_run: object.is_transient,
        diff: diff(object),
    };
    plan.objects.iter().map(change).collect()
}

impl Change {
    fn title(&self) -> String {
        let (hook, later) = (
            if self.hook { "hook " } else { "" },
            if self.deleted_after_run { ", and delete it once it has run" } else { "" },
        );
        format!("{} {hook}{} {}{later}", self.action, self.kind, self.name)
    }
}

pub fn text(summary: &str, changes: &[Change]) -> String {
    let mut text = String::new();
    for change in changes {
        text += &format!("{}\n", style(change.title()).bold());
        for line in change.diff.lines() {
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
    text + &format!("{}\n", style(summary).bold())
}

/// A code block whose fence is longer than any in the text.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_end())
}

/// Leaves out the diffs that do not fit in `room`, and takes the rest from it.
pub fn markdown(summary: &str, changes: &[Change], room: &mut usize) -> String {
    let mut text = if summary.contains('\n') {
        format!("### Plan failed\n\n{}", fenced("", summary))
    } else {
        format!("### {summary}\n")
    };
    let mut left_out = 0;
    for change in changes {
        let title = change.title().replace('&', "&amp;").replace('<', "&lt;");
        let entry = match change.diff.as_str() {
            "" => format!("\n{title}\n"),
            diff => {
                format!("\n<details><summary>{title}</summary>\n\n{}\n</details>\n", fenced("diff", diff))
            }
        };
        match room.checked_sub(entry.len()) {
            Some(rest) => (text, *room) = (text + &entry, rest),
            None => left_out += 1,
        }
    }
    if left_out > 0 {
        text += &format!("\n{left_out} more changes do not fit here; `job-runner plan` shows them all.\n");
    }
    text + "\n"
}
