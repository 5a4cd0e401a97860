//! Telling the user what an uninstall has kept.

use std::collections::{BTreeMap, BTreeSet};

use helm_job_api::{names::KEPT_LABEL, text::one_line};
use job_runner_core::{
    address::Collection,
    formats::manifest::ObjectId,
    plan::{
        effects::{claims::CLAIM, kept_secrets::SECRET},
        guards::Ruling,
    },
};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret};

use crate::{cluster::labelled, run::ReleaseRun};

/// More would not fit an Event.
const LONGEST_LIST: usize = 400;

/// The data that an uninstall has kept. What earlier upgrades kept is in no manifest, so any uninstall leaves it.
pub(super) async fn what_stays(run: &ReleaseRun<'_>, ruling: &Ruling) -> BTreeSet<ObjectId> {
    let rows = ruling.rows().iter().filter(|row| row.is_kept_data() && row.subject.live.is_some());
    let mut kept: BTreeSet<_> = rows.map(|row| row.subject.id.clone()).collect();
    let namespace = Some(run.namespace());
    let collections = [
        (CLAIM, Collection::of::<PersistentVolumeClaim>(namespace)),
        (SECRET, Collection::of::<Secret>(namespace)),
    ];
    // A Secret is kept only with a claim, and listing Secrets is slow.
    for (kind, collection) in collections {
        if kind == SECRET && kept.is_empty() {
            break;
        }
        let marked =
            run.target.list_metadata(&collection, labelled(&format!("{KEPT_LABEL}={}", run.name()))).await;
        for object in marked.into_iter().flatten().filter(|object| object.deletion_timestamp.is_none()) {
            let id = ObjectId::core(kind, run.namespace(), &object.name.unwrap_or_default());
            if kept.insert(id.clone()) && !ruling.terms().keeps_data(run.spec()) {
                run.progress().warn(format!(
                    "{kind} `{}` was kept by an earlier run, and stays; delete it by hand",
                    id.name
                ));
            }
        }
    }
    kept
}

/// What was kept, and the commands that delete it.
pub(super) fn remark_on(kept: &BTreeSet<ObjectId>, release: &str, is_remote: bool) -> String {
    if kept.is_empty() {
        return String::new();
    }
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for id in kept {
        let resource = match id.kind.as_str() {
            CLAIM => "pvc",
            SECRET => "secret",
            _ => "pv",
        };
        by_namespace.entry(id.namespace.as_str()).or_default().push((resource, one_line(&id.name)));
    }
    let names =
        Vec::from_iter(kept.iter().map(|id| format!("{} `{}`", id.kind, one_line(&id.name)))).join(", ");
    let is_long = names.len() > LONGEST_LIST;
    let command = |(namespace, objects): (&str, Vec<(&str, String)>)| {
        let namespace = if namespace.is_empty() { String::new() } else { format!(" -n {namespace}") };
        let what = if is_long {
            let resources =
                Vec::from_iter(BTreeSet::from_iter(objects.iter().map(|(resource, _)| *resource)));
            format!("{} -l {KEPT_LABEL}={release}", resources.join(","))
        } else {
            Vec::from_iter(objects.iter().map(|(resource, name)| format!("{resource}/{name}"))).join(" ")
        };
        format!("`kubectl delete{namespace} {what}`")
    };
    let commands = Vec::from_iter(by_namespace.into_iter().map(command)).join(" and ");
    let names = if is_long { format!("{} claims, volumes and Secrets", kept.len()) } else { names };
    let place = if is_remote { " in that cluster" } else { "" };
    format!(", and kept {names}\nto delete that data, run {commands}{place}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(kind: &str, namespace: &str, name: &str) -> ObjectId {
        ObjectId::core(kind, namespace, name)
    }

    #[test]
    fn the_command_that_deletes_what_was_kept_fits_an_event() {
        let few =
            [id(CLAIM, "shop", "data"), id("Secret", "shop", "login"), id("PersistentVolume", "", "disk")];
        assert_eq!(
            remark_on(&few.into(), "db", false),
            ", and kept PersistentVolume `disk`, PersistentVolumeClaim `data`, Secret `login`\nto delete that data, run \
             `kubectl delete pv/disk` and `kubectl delete -n shop pvc/data secret/login`"
        );
        let many = (0..99).map(|ordinal| id(CLAIM, "shop", &format!("data-db-{ordinal}"))).collect();
        assert_eq!(
            remark_on(&many, "db", true),
            format!(
                ", and kept 99 claims, volumes and Secrets\nto delete that data, run `kubectl delete -n shop pvc -l \
                 {KEPT_LABEL}=db` in that cluster"
            )
        );
    }
}
