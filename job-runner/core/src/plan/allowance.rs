//! What the approval of a plan allows: the documents that it showed, but for their generated values.
//!
//! A run is compared with this before it starts, and again when helm is about to apply. An earlier attempt may have done
//! a part of it, so a run may have less left to do, but never more, and never with other content.

use std::collections::HashMap;

use helm_job_api::{HelmChart, names::hash, text::one_line};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Deed, Generated, Item, Plan, Step};

/// Plans store this, so only add optional fields. Names and contents are digests, as they may hold secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Allowance {
    entries: Vec<Entry>,
    /// A digest of each step that is about no single object.
    steps: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Entry {
    /// Without the name, if that is generated.
    identity: String,
    deed: Option<Deed>,
    is_taken_over: bool,
    content: String,
    fields: Vec<String>,
    #[serde(skip_serializing_if = "Generated::is_empty")]
    generated: Generated,
    /// The release is not as it was shown without it.
    is_required: bool,
}

/// How much of the release is being compared.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Whole,
    Part,
}

fn digest(parts: serde_json::Value) -> String {
    hash(&parts.to_string(), 32)
}

/// A new CRD may come to say that its kind has no namespace, so one that has no namespace is known by either.
fn identity(item: &Item, namespace: &str, has_name: bool) -> String {
    let id = &item.id;
    let namespace = if id.namespace.is_empty() { namespace } else { &id.namespace };
    digest(json!([id.group, id.kind, namespace, has_name.then_some(&id.name), item.is_hook]))
}

fn field_digest(field: &str) -> String {
    hash(field, 12)
}

fn step_digest(step: &Step) -> Option<String> {
    let parts = match step {
        // Items stand for the objects and what goes with them. A retry's records are trimmed by the same rule.
        Step::Object(_) | Step::StoredHook(_) | Step::RelabelPods(_) | Step::TrimRecords(_) => return None,
        Step::MigrateObjects { crd, versions } => json!(["migrate", crd, versions]),
        Step::Script { script, text } => json!([script.to_string(), text]),
        Step::CreateNamespace(name) => json!(["namespace", name]),
        Step::SetLabels(labels) => json!(["labels", labels]),
        Step::Export { secret, template } => json!(["export", secret, template]),
    };
    Some(digest(parts))
}

impl Entry {
    fn of(item: &Item, namespace: &str) -> Self {
        let generated = &item.generated;
        let is_deleted = item.deed == Some(Deed::Delete);
        let fields = item.fields.iter().filter(|field| !generated.holds(field));
        Self {
            identity: identity(item, namespace, !generated.has_name()),
            deed: item.deed,
            is_taken_over: item.is_taken_over,
            content: if is_deleted { String::new() } else { digest(generated.remainder(&item.content)) },
            fields: fields.map(|field| field_digest(field)).collect(),
            generated: generated.clone(),
            // A chart may render a CRD only while its API is missing.
            is_required: !is_deleted && item.id.kind != "CustomResourceDefinition",
        }
    }

    fn has_content_of(&self, item: &Item) -> bool {
        self.content == digest(self.generated.remainder(&item.content))
    }

    fn allows_deed_of(&self, item: &Item) -> bool {
        let is_shown =
            |field: &String| self.generated.holds(field) || self.fields.contains(&field_digest(field));
        match (item.deed, self.deed) {
            (None | Some(Deed::Keep), _) => true,
            (_, None | Some(Deed::Keep | Deed::Delete)) => false,
            _ if item.is_taken_over && !self.is_taken_over => false,
            _ if item.is_hook => true,
            (Some(Deed::Replace), Some(Deed::Update)) => false,
            (Some(Deed::Update), Some(Deed::Update)) => item.fields.iter().all(is_shown),
            _ => true,
        }
    }
}

impl Allowance {
    /// `namespace` is the release's.
    pub fn of(plan: &Plan, namespace: &str) -> Self {
        let mut entries: Vec<_> = plan.items.iter().map(|item| Entry::of(item, namespace)).collect();
        entries.sort_by(|one, other| (&one.identity, &one.content).cmp(&(&other.identity, &other.content)));
        Self { entries, steps: plan.steps.iter().filter_map(step_digest).collect() }
    }

    /// Whether the plan showed this HelmChart's export template.
    pub fn has_export(&self, chart: &HelmChart) -> bool {
        step_digest(&Step::export(chart)).is_some_and(|step| self.steps.contains(&step))
    }

    pub fn allows(&self, plan: &Plan, namespace: &str) -> bool {
        plan.steps.iter().filter_map(step_digest).all(|step| self.steps.contains(&step))
            && self.deviation(&plan.items, namespace, Extent::Whole).is_none()
    }

    /// The first way in which these are not what was shown.
    pub fn deviation(&self, items: &[Item], namespace: &str, extent: Extent) -> Option<String> {
        let mut unmet = HashMap::<_, Vec<_>>::new();
        for entry in &self.entries {
            unmet.entry(entry.identity.as_str()).or_default().push(entry);
        }
        let (deletions, rendered): (Vec<_>, Vec<_>) =
            items.iter().partition(|item| item.deed == Some(Deed::Delete));
        let named = |item: &Item| one_line(&format!("{} `{}`", item.id.kind, item.id.name));
        for item in deletions {
            let candidates =
                |has_name| unmet.get(identity(item, namespace, has_name).as_str()).into_iter().flatten();
            let was_shown = candidates(true).any(|entry| entry.deed == Some(Deed::Delete));
            let was_made_by_attempt = candidates(false).any(|entry| entry.has_content_of(item));
            if !was_shown && !was_made_by_attempt {
                return Some(format!("{} would be deleted", named(item)));
            }
        }
        for item in rendered {
            let take = |has_name| {
                let entries = unmet.get_mut(identity(item, namespace, has_name).as_str())?;
                let at = entries.iter().position(|entry| entry.has_content_of(item))?;
                Some(entries.swap_remove(at))
            };
            match [true, false].into_iter().find_map(take) {
                None => return Some(format!("{} is not rendered as it was shown", named(item))),
                Some(entry) if !entry.allows_deed_of(item) => {
                    return Some(format!("{} would change in a way that was not shown", named(item)));
                }
                Some(_) => {}
            }
        }
        let is_incomplete =
            extent == Extent::Whole && unmet.values().flatten().any(|entry| entry.is_required);
        is_incomplete.then(|| "an object that was shown is no longer rendered".into())
    }
}

#[cfg(test)]
mod tests {
    use super::{Deed::*, *};
    use crate::{formats::manifest::ObjectId, plan::Script};

    fn item(name: &str, deed: Option<Deed>, value: &str, fields: &[&str]) -> Item {
        Item {
            id: ObjectId::core("ConfigMap", "ns", name),
            is_hook: false,
            deed,
            is_taken_over: false,
            content: json!({"metadata": {"name": name}, "data": {"v": value}}),
            fields: fields.iter().copied().map(Into::into).collect(),
            generated: Generated::default(),
        }
    }

    fn plan(items: Vec<Item>) -> Plan {
        Plan { items, ..Plan::default() }
    }

    #[test]
    fn a_run_may_have_less_left_to_do_but_never_more() {
        let done = |deed, fields: &[&str]| item("a", deed, "1", fields);
        let update = || done(Some(Update), &["/data/v"]);
        for (index, (shown, now, is_allowed)) in [
            (update(), vec![update()], true),
            (update(), vec![done(None, &[])], true),
            (update(), vec![done(Some(Create), &[])], true),
            (update(), vec![item("a", Some(Update), "2", &["/data/v"])], false),
            (update(), vec![item("a", None, "0", &[])], false),
            (update(), vec![done(Some(Update), &["/data/v", "/data/by-hand"])], false),
            (update(), vec![done(Some(Replace), &[])], false),
            (update(), vec![done(Some(Delete), &[])], false),
            (update(), vec![update(), item("b", Some(Create), "1", &[])], false),
            (update(), vec![], false),
            (done(None, &[]), vec![update()], false),
            (done(None, &[]), vec![done(Some(Create), &[])], false),
            (done(Some(Create), &[]), vec![update()], true),
            (done(Some(Create), &[]), vec![Item { is_taken_over: true, ..update() }], false),
            (done(Some(Replace), &[]), vec![done(Some(Create), &[])], true),
            (done(Some(Keep), &[]), vec![done(Some(Replace), &[])], false),
            (done(Some(Delete), &[]), vec![], true),
            (done(Some(Delete), &[]), vec![done(None, &[])], false),
        ]
        .into_iter()
        .enumerate()
        {
            let allowance = Allowance::of(&plan(vec![shown]), "ns");
            assert_eq!(allowance.allows(&plan(now), "ns"), is_allowed, "row {index}");
        }
    }

    #[test]
    fn a_generated_name_stands_for_one_object_of_the_same_content() {
        let named = |name, deed, value| item(name, Some(deed), value, &[]);
        let shown = |name| {
            let first = named(name, Create, "1");
            let generated = Generated::between(&first.content, &named("other", Create, "1").content);
            Allowance::of(&plan(vec![Item { generated, ..first }]), "ns")
        };
        assert_eq!(shown("x1"), shown("x2"));
        for (now, is_allowed) in [
            (vec![named("x2", Create, "1")], true),
            (vec![named("x2", Create, "2")], false),
            (vec![named("x2", Create, "1"), named("x3", Create, "1")], false),
            (vec![named("x3", Create, "1"), named("x2", Delete, "1")], true),
            (vec![named("x3", Create, "1"), named("old", Delete, "0")], false),
        ] {
            assert_eq!(shown("x1").allows(&plan(now), "ns"), is_allowed);
        }
    }

    #[test]
    fn a_script_is_allowed_only_as_it_was_shown() {
        let with_script = |text| {
            let mut plan = Plan::default();
            plan.add_script(Script::PreInstall, text);
            plan
        };
        let allowance = Allowance::of(&with_script("true"), "ns");
        assert!(allowance.allows(&with_script("true"), "ns"));
        assert!(!allowance.allows(&with_script("false"), "ns"));
    }
}
