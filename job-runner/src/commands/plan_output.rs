//! A plan as masked diffs, and their form for a terminal.

use std::time::Duration;

use console::style;
use helm_job_api::{
    report::cut_middle,
    text::{one_line, plain},
};
use serde_json::Value;

use crate::{
    os::{redact, redact::MASK},
    release::{Deed, Plan, Planned},
};

/// After this, the rest of one object's diff is right but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_millis(500);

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
    pub diff: String,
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
    let diff =
        similar::TextDiff::configure().timeout(DIFF_TIME).diff_lines(&old, &new).unified_diff().to_string();
    if diff.is_empty() { "  only masked values differ\n".into() } else { plain(&diff) }
}

/// A chart may call itself or an object anything, and no dry run may have refused that.
pub fn shown_name(name: &str) -> String {
    cut_middle(&one_line(&redact::text(name)), 300)
}

pub fn changes(plan: &Plan) -> Vec<Change> {
    let change = |object: &Planned| Change {
        action: object.deed.to_string(),
        kind: shown_name(&object.id.kind),
        name: shown_name(&object.id.name),
        namespace: shown_name(&object.id.namespace),
        hook: object.is_hook,
        deleted_after_run: object.is_transient,
        diff: diff(object),
    };
    plan.objects.iter().map(change).collect()
}

impl Change {
    /// `quoted` is applied to the parts that the chart wrote.
    pub fn title(&self, quoted: fn(&str) -> String) -> String {
        let (hook, later) = (
            if self.hook { "hook " } else { "" },
            if self.deleted_after_run { ", and delete it once it has run" } else { "" },
        );
        format!("{} {hook}{} {}{later}", self.action, quoted(&self.kind), quoted(&self.name))
    }
}

pub fn text(summary: &str, changes: &[Change]) -> String {
    let mut text = String::new();
    for change in changes {
        text += &format!("{}\n", style(change.title(str::to_owned)).bold());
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
