//! Which records a run may act on, where someone with fewer rights can write them too. Pure.

use helm_job_api::names::{INPUTS_LABEL, UNFINISHED_LABEL};

use super::{Body, Record};
use crate::formats::manifest::{self, Document};

#[derive(Clone, Debug, PartialEq)]
pub struct Trust {
    /// [`Body::seal`] of each record that a run wrote.
    pub seals: Vec<String>,
    pub unsealed: Unsealed,
}

/// What is believed of a record that has no seal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unsealed {
    /// The release has seals, so someone else wrote it.
    Foreign,
    /// It has none yet. Labels can be forged, but are all that an earlier version of job-runner left.
    OwnIfLabelled { up_to_revision: u32 },
    /// The same with no operator to name a revision, so its stored hooks must also be a tenant's to make.
    OwnIfLabelledAndLocal,
    /// It has none yet, and nobody else is known to be able to write its records.
    Own,
}

/// What stands among the seals for the commit of a chart from git.
pub fn commit_seal(commit: &str) -> String {
    format!("commit-{commit}")
}

/// Helm copies labels to the next revision, so ours name the one that they were put on.
fn is_labelled_as_ours(record: &Record) -> bool {
    let revision = record.revision.to_string();
    let names_it = |key| record.label(key).is_some_and(|label| label.split('-').next() == Some(&revision));
    names_it(INPUTS_LABEL) || names_it(UNFINISHED_LABEL)
}

/// Whether an admin of the namespace could make this object anyway.
pub fn is_local(document: &Document, namespace: &str) -> bool {
    let kinds = [("batch", "Job"), ("", "Pod"), ("", "Secret"), ("", "ConfigMap"), ("", "ServiceAccount")];
    document.namespace_or(namespace) == namespace && kinds.iter().any(|kind| document.is(*kind))
}

fn has_only_local_hooks(body: &Body, namespace: &str) -> bool {
    let mut stored = body.hook_entries.iter().filter(|hook| !hook.stored_events().is_empty());
    stored.all(|hook| {
        manifest::parse(&hook.manifest).is_ok_and(|all| all.iter().all(|it| is_local(it, namespace)))
    })
}

impl Trust {
    pub fn vouches_for(&self, record: &Record, body: &Body, namespace: &str) -> bool {
        let is_believed = match self.unsealed {
            Unsealed::Foreign => false,
            Unsealed::OwnIfLabelled { up_to_revision } => {
                record.revision <= up_to_revision && is_labelled_as_ours(record)
            }
            Unsealed::OwnIfLabelledAndLocal => {
                is_labelled_as_ours(record) && has_only_local_hooks(body, namespace)
            }
            Unsealed::Own => true,
        };
        is_believed || self.seals.contains(&body.seal())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn stored() -> Value {
        let hook = json!({"name": "h", "kind": "Job", "manifest": "b: 1", "events": ["pre-delete"]});
        json!({"name": "app", "namespace": "shop", "version": 2, "info": {"status": "deployed"}, "manifest": "a: 1",
            "chart": {"metadata": {"name": "web", "version": "1.0.0"}}, "hooks": [hook]})
    }

    fn body(value: &Value) -> Body {
        serde_json::from_str(&value.to_string()).unwrap()
    }

    #[test]
    fn a_seal_covers_what_helm_acts_on_and_not_what_it_rewrites() {
        let seal = body(&stored()).seal();
        assert_eq!(
            seal, "97792bdb64822c1218205706f8d7872a6e348ca3c0a47d7f8e48316a02330f65",
            "clusters store seals"
        );
        for (parent, key, value, is_same) in [
            ("", "version", json!(3), true),
            ("/info", "status", json!("superseded"), true),
            ("/hooks/0", "last_run", json!({"phase": "Succeeded"}), true),
            ("/hooks/0", "delete_policies", json!(["before-hook-creation"]), true),
            ("", "manifest", json!("a: 2"), false),
            ("", "namespace", json!("kube-system"), false),
            ("/chart/metadata", "version", json!("0.1.0"), false),
            ("/hooks/0", "manifest", json!("b: 2"), false),
            ("/hooks/0", "events", json!(["post-delete"]), false),
            ("/hooks/0", "delete_policies", json!(["hook-succeeded"]), false),
        ] {
            let mut edited = stored();
            edited.pointer_mut(parent).unwrap()[key] = value;
            assert_eq!(body(&edited).seal() == seal, is_same, "{parent}/{key}");
        }
    }

    #[test]
    fn labels_count_only_until_a_release_has_seals() {
        let by_label = |up_to_revision| Unsealed::OwnIfLabelled { up_to_revision };
        for (unsealed, label, expected) in [
            (Unsealed::Foreign, "2-abc", false),
            (by_label(2), "2-abc", true),
            (by_label(2), "1-abc", false),
            (by_label(1), "2-abc", false),
            (Unsealed::OwnIfLabelledAndLocal, "2-abc", false),
            (Unsealed::Own, "", true),
        ] {
            let record = Record {
                revision: 2,
                labels: [(INPUTS_LABEL.into(), label.into())].into(),
                ..Record::default()
            };
            let vouches = |seals| Trust { seals, unsealed }.vouches_for(&record, &body(&stored()), "shop");
            assert_eq!(
                (vouches(Vec::new()), vouches(vec![body(&stored()).seal()])),
                (expected, true),
                "{unsealed:?} {label}"
            );
        }
    }
}
