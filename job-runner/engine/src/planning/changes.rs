//! A plan as people see it: a summary, and masked diffs.

use std::time::Duration;

use helm_job_api::{
    report::{ChartInfo, cut_middle},
    text::{one_line, plain},
};
use job_runner_core::{
    formats::yaml,
    redact::{self, MASK},
};
use serde_json::Value;

use super::{Deed, Plan, Planned, Purpose};

/// After this, the rest of one object's diff is right but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_millis(500);

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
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
    serde_saphyr::to_string(&object).unwrap_or_else(|_| job_runner_core::formats::yaml::to_string(&object))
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
fn shown_name(name: &str) -> String {
    cut_middle(&one_line(&redact::text(name)), 300)
}

impl Plan {
    pub fn changes(&self) -> Vec<Change> {
        let change = |object: &Planned| Change {
            action: object.deed.to_string(),
            kind: shown_name(&object.id.kind),
            name: shown_name(&object.id.name),
            namespace: shown_name(&object.id.namespace),
            hook: object.is_hook,
            deleted_after_run: object.is_transient,
            diff: diff(object),
        };
        self.objects.iter().map(change).collect()
    }

    pub fn count(&self, deed: Deed) -> usize {
        self.objects.iter().filter(|object| object.deed == deed).count()
    }

    /// `release` is its `namespace/name`. `quoted` is applied to the parts that the chart wrote.
    pub fn summary(&self, release: &str, chart: Option<&ChartInfo>, quoted: fn(&str) -> String) -> String {
        let shown = |text| quoted(&shown_name(text));
        let Some(operation) = self.operation else { return format!("release `{release}` is up to date") };
        let what = match chart {
            Some(chart) => {
                let from = self.from_version.as_ref().filter(|from| **from != chart.version);
                let from = from.map(|from| format!("{} -> ", shown(from))).unwrap_or_default();
                format!(" ({} {from}{})", shown(&chart.name), shown(&chart.version))
            }
            None if operation == Purpose::Uninstall => format!(", which is no longer {}", self.former_place),
            None => String::new(),
        };
        let counted = |deed| {
            let count = self.count(deed);
            (count > 0 || !matches!(deed, Deed::Replace | Deed::Keep)).then(|| format!("{count} to {deed}"))
        };
        let counts = [Deed::Create, Deed::Update, Deed::Delete, Deed::Replace, Deed::Keep]
            .into_iter()
            .filter_map(counted);
        format!("{operation} release `{release}`{what}: {}", counts.collect::<Vec<_>>().join(", "))
    }
}

impl Change {
    /// The whole script, as no record has the one that ran before.
    pub(crate) fn of_script(name: &str, text: &str) -> Self {
        let diff = plain(&redact::text(text)).lines().map(|line| format!("+{line}\n")).collect();
        Self { action: "run".into(), kind: "script".into(), name: name.into(), diff, ..Self::default() }
    }

    pub fn of_setting(name: &str, value: &Value) -> Self {
        Self {
            action: "use".into(),
            kind: "setting".into(),
            ..Self::of_script(name, &yaml::to_string(value))
        }
    }

    /// `quoted` is applied to the parts that the chart wrote.
    pub fn title(&self, quoted: fn(&str) -> String) -> String {
        let (hook, later) = (
            if self.hook { "hook " } else { "" },
            if self.deleted_after_run { ", and delete it once it has run" } else { "" },
        );
        format!("{} {hook}{} {}{later}", self.action, quoted(&self.kind), quoted(&self.name))
    }
}
