//! A plan as people see it: a summary, and masked diffs.

use std::{collections::HashMap, time::Duration};

use helm_job_api::{
    report::{ChartInfo, cut_middle},
    text::{one_line, plain},
};
use serde_json::{Value, json};

use super::{Deed, ObjectStep, Plan, Step, crd_summary, effects::Operation, secret_parts::Mask};
use crate::{
    formats::{manifest::ObjectId, pointer},
    redact::{self, MASK},
};

/// After this, the rest of one object's diff is right but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_millis(500);
const CRD: &str = "CustomResourceDefinition";

/// One step, with its secrets masked. Plans store this, so only add optional fields.
#[derive(Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Change {
    action: String,
    kind: String,
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    namespace: String,
    hook: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    deleted_after_run: bool,
    /// The values that differ between two renders, and so will not be as shown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    generated: Vec<String>,
    /// It is neither an object of the release nor a script.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    side_effect: bool,
    /// A summary for a CRD.
    pub diff: String,
    /// For a CRD, where that was asked for: the diff with its schemas.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub full_diff: String,
}

/// Whether a plan has the schemas of CRDs.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Summary,
    Full,
}

impl Detail {
    pub fn of(is_full: bool) -> Self {
        if is_full { Self::Full } else { Self::Summary }
    }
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

fn masked(object: Option<&Value>, other: Option<&Value>, mark: &str, mask: Option<&Mask>) -> Option<Value> {
    let mut object = object?.clone();
    let is_secret = object["kind"] == "Secret";
    if is_secret {
        mask_secret(&mut object, other, mark);
    }
    let is_masked =
        |place: &str| is_secret && (place.starts_with("/data/") || place.starts_with("/stringData/"));
    mask.inspect(|mask| mask.apply(&mut object, "", &is_masked));
    mask_values(&mut object);
    Some(object)
}

fn unified(before: Option<&Value>, after: Option<&Value>) -> String {
    // This writer keeps the lines of a long text apart, which a diff needs.
    let text = |object: &Value| {
        serde_saphyr::to_string(object).unwrap_or_else(|_| crate::formats::yaml::to_string(object))
    };
    let [old, new] = [before, after].map(|object| object.map(text).unwrap_or_default());
    plain(
        &similar::TextDiff::configure().timeout(DIFF_TIME).diff_lines(&old, &new).unified_diff().to_string(),
    )
}

fn summarized(before: Option<Value>, after: Option<Value>) -> String {
    match (before, after) {
        (Some(mut before), Some(mut after)) => {
            let fields = crd_summary::take_schemas(&mut before, &mut after);
            unified(Some(&before), Some(&after)) + &fields
        }
        (Some(gone), None) => crd_summary::versions(&gone, '-'),
        (None, new) => crd_summary::versions(&new.unwrap_or_default(), '+'),
    }
}

/// A change's `diff` and `full_diff`.
fn diffs(
    ObjectStep { id, before, after, .. }: &ObjectStep,
    mask: Option<&Mask>,
    detail: Detail,
) -> [String; 2] {
    if before == after {
        return Default::default();
    }
    let (before, after) = (before.as_ref(), after.as_ref());
    let (old, new) = (masked(before, after, "old", mask), masked(after, before, "new", mask));
    if old == new {
        return ["  only masked values differ\n".into(), String::new()];
    }
    let whole = || unified(old.as_ref(), new.as_ref());
    if id.kind != CRD {
        return [whole(), String::new()];
    }
    let full = if detail == Detail::Full { whole() } else { String::new() };
    [summarized(old, new), full]
}

/// A chart may call itself or an object anything, and no dry run may have refused that.
fn shown_name(name: &str) -> String {
    cut_middle(&one_line(&redact::text(name)), 300)
}

fn of_object(object: &ObjectStep, generated: Vec<String>, mask: Option<&Mask>, detail: Detail) -> Change {
    let has_secret_key =
        |part: &str| mask.is_some_and(|mask| pointer::steps(part).iter().any(|key| mask.hides_key(key)));
    let generated: Vec<_> =
        generated.iter().map(|part| shown_name(if has_secret_key(part) { MASK } else { part })).collect();
    let ObjectId { name, namespace, .. } = &object.id;
    let notes: String =
        generated.iter().map(|part| format!("~ generated, and will differ: {part}\n")).collect();
    let [diff, full_diff] = diffs(object, mask, detail);
    Change {
        action: object.deed.to_string(),
        kind: shown_name(&object.id.kind),
        name: shown_name(&mask.map_or(name.clone(), |mask| mask.name(name))),
        namespace: shown_name(&mask.map_or(namespace.clone(), |mask| mask.namespace(namespace))),
        hook: object.is_hook,
        deleted_after_run: object.is_transient,
        generated,
        side_effect: false,
        diff: diff + &notes,
        full_diff: if full_diff.is_empty() { full_diff } else { full_diff + &notes },
    }
}

/// A whole text, as no record has the one from before.
fn added(text: &str) -> String {
    plain(&redact::text(text)).lines().map(|line| format!("+{line}\n")).collect()
}

fn side_effect(action: &str, kind: &str, name: &str, diff: String) -> Change {
    Change {
        action: action.into(),
        kind: kind.into(),
        name: shown_name(name),
        diff,
        side_effect: true,
        ..Change::default()
    }
}

fn label_line((key, value): (&String, &Option<String>)) -> String {
    match value {
        Some(value) => added(&format!("{key}: {value}")),
        None => format!("-{}\n", shown_name(key)),
    }
}

impl Plan {
    /// As they are shown. Deletions and replacements come first.
    pub fn changes(&self, detail: Detail) -> Vec<Change> {
        Change::in_detail(self.stored_changes(detail), detail)
    }

    /// The same, where a CRD has its summary beside its full diff.
    pub fn stored_changes(&self, detail: Detail) -> Vec<Change> {
        let marked = self.items.iter().filter(|item| !item.generated.is_empty());
        let generated: HashMap<_, _> =
            marked.map(|item| ((&item.id, item.is_hook), &item.generated)).collect();
        let of_object = |object: &ObjectStep| {
            let parts = generated.get(&(&object.id, object.is_hook)).filter(|_| object.after.is_some());
            let mask = self.secret_parts.mask(&object.id.kind, &object.id.name);
            of_object(object, parts.map(|parts| parts.described()).unwrap_or_default(), mask.as_ref(), detail)
        };
        let change = |step: &Step| match step {
            Step::Object(object) => of_object(object),
            Step::StoredHook(hook) => {
                let action = if hook.deed == Deed::Delete { "forget" } else { "store" };
                Change { action: action.into(), side_effect: true, ..of_object(hook) }
            }
            Step::Script { script, text } => Change {
                side_effect: false,
                ..side_effect("run", "script", &script.to_string(), added(text))
            },
            Step::CreateNamespace(name) => side_effect("create", "Namespace", name, String::new()),
            Step::SetLabels(labels) => {
                side_effect("label", "revision", "(the newest)", labels.iter().map(label_line).collect())
            }
            Step::RelabelPods(set) => side_effect("relabel the pods of", &set.kind, &set.name, String::new()),
            Step::MigrateObjects { crd, versions } => {
                let diff = versions.iter().map(|version| format!("-{}\n", shown_name(version))).collect();
                side_effect("migrate the objects of", CRD, crd, diff)
            }
            Step::TrimRecords(revisions) => {
                let revisions: Vec<_> = revisions.iter().map(u32::to_string).collect();
                side_effect("trim", "revision", &revisions.join(", "), String::new())
            }
            Step::Export { secret: Some(name), template } => {
                side_effect("export", "Secret", name, added(template))
            }
            Step::Export { secret: None, .. } => {
                side_effect("remove", "export", "(no longer declared)", String::new())
            }
        };
        let mut changes: Vec<_> = self.steps.iter().map(change).collect();
        changes.sort_by_key(|change| (change.side_effect, change.kind == "script", change.rank()));
        changes
    }

    /// For a message that has room for no diff: what the counts leave out.
    pub fn remarks(&self) -> Vec<String> {
        let remark = |step: &Step| match step {
            Step::Object(_) | Step::RelabelPods(_) | Step::TrimRecords(_) => None,
            Step::StoredHook(_) => (self.operation == Some(Operation::Upgrade))
                .then(|| "the hooks for a rollback or uninstall change".into()),
            Step::Script { script, .. } => Some(format!("{script} runs")),
            Step::CreateNamespace(name) => Some(format!("namespace `{name}` is created")),
            Step::SetLabels(_) => Some("the owner or labels of its record change".into()),
            Step::MigrateObjects { .. } => Some("custom resources are migrated".into()),
            Step::Export { .. } => Some("the export is written".into()),
        };
        let mut remarks: Vec<_> = self.steps.iter().filter_map(remark).collect();
        remarks.dedup();
        remarks.extend(self.is_partial.then(|| "a second plan follows for the chart's templates".into()));
        remarks
    }

    /// `release` is its `namespace/name`. `quoted` is applied to the parts that the chart wrote.
    pub fn summary(&self, release: &str, chart: Option<&ChartInfo>, quoted: fn(&str) -> String) -> String {
        let shown = |text| quoted(&shown_name(text));
        let remark = if self.drift_remark.is_empty() { String::new() } else { shown(&self.drift_remark) };
        let Some(operation) = self.operation else {
            return format!("release `{release}` is up to date{remark}");
        };
        let what = match chart {
            Some(chart) => {
                let from = self.from_version.as_ref().filter(|from| **from != chart.version);
                let from = from.map(|from| format!("{} -> ", shown(from))).unwrap_or_default();
                format!(" ({} {from}{})", shown(&chart.name), shown(&chart.version))
            }
            None if operation == Operation::Uninstall => {
                format!(", which is no longer {}", self.former_place)
            }
            None => String::new(),
        };
        let counted = |deed| {
            let count = self.count(deed);
            (count > 0 || !matches!(deed, Deed::Replace | Deed::Keep)).then(|| format!("{count} to {deed}"))
        };
        let counts = [Deed::Create, Deed::Update, Deed::Delete, Deed::Replace, Deed::Keep]
            .into_iter()
            .filter_map(counted);
        format!("{operation} release `{release}`{what}: {}{remark}", counts.collect::<Vec<_>>().join(", "))
    }
}

impl Change {
    /// What can lose most has the lowest. A hook is replaced whenever it runs.
    fn rank(&self) -> u8 {
        match (self.action.as_str(), self.hook) {
            ("delete", _) => 0,
            ("replace", false) => 1,
            ("replace", true) => 2,
            _ => 3,
        }
    }

    /// Leaves each with the one diff that is to be shown.
    pub fn in_detail(mut all: Vec<Self>, detail: Detail) -> Vec<Self> {
        for change in &mut all {
            let full = std::mem::take(&mut change.full_diff);
            if detail == Detail::Full && !full.is_empty() {
                change.diff = full;
            }
        }
        all
    }

    /// Whether a plan of format 2 has shown this change, which is in full detail. It has no diff of a new CRD.
    pub fn was_shown_as(&self, stored: &Self) -> bool {
        let is_new_crd = self.kind == CRD && self.action == "create";
        self == stored || is_new_crd && Self { diff: stored.diff.clone(), ..self.clone() } == *stored
    }

    /// With its names and its diff rewritten.
    pub fn with_text(&self, rewrite: impl Fn(&str) -> String) -> Self {
        Self {
            name: rewrite(&self.name),
            namespace: rewrite(&self.namespace),
            diff: rewrite(&self.diff),
            ..self.clone()
        }
    }

    /// A part of a spec that is approved before anything is planned with it.
    pub fn of_setting(name: &str, value: &Value) -> Self {
        let diff = added(&crate::formats::yaml::to_string(value));
        Self { side_effect: false, ..side_effect("use", "setting", name, diff) }
    }

    pub fn is_side_effect(&self) -> bool {
        self.side_effect
    }

    /// In the JSON of `plan`, `changes` has only objects and hooks.
    pub fn with_scripts_as_side_effects(mut all: Vec<Self>) -> Vec<Self> {
        for script in all.iter_mut().filter(|change| change.action == "run") {
            script.side_effect = true;
        }
        all
    }

    /// Adds `changes` and `sideEffects` to a report.
    pub fn add_to_report(all: &[Self], report: &mut Value) {
        let (side_effects, changes): (Vec<_>, Vec<_>) = all.iter().partition(|change| change.side_effect);
        report["changes"] = json!(changes);
        if !side_effects.is_empty() {
            report["sideEffects"] = json!(side_effects);
        }
    }

    /// `quoted` is applied to the parts that the chart wrote.
    pub fn title(&self, quoted: fn(&str) -> String) -> String {
        let hook = if self.hook { "hook " } else { "" };
        let later = if self.deleted_after_run { ", and delete it once it has run" } else { "" };
        format!("{} {hook}{} {}{later}", self.action, quoted(&self.kind), quoted(&self.name))
    }
}
