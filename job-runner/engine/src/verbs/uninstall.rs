//! Removing a release. It needs no chart and no values.

use std::collections::{BTreeMap, BTreeSet};

use helm_job_api::{
    Reason,
    names::{INVENTORY_LABEL, KEPT_LABEL, PIPELINE_STEP_LABEL},
    text::one_line,
};
use job_runner_core::{
    Result,
    address::Collection,
    formats::manifest::{Event, ObjectId},
    plan::{
        effects::{Intent, claims::CLAIM, kept_secrets::SECRET},
        guards::Judged,
    },
    record::{LabelChanges, Past},
};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret};

use super::approval;
use crate::{
    cluster::labelled,
    export, observe, owner,
    planning::removal::{self, nothing_to_do},
    run::{Done, Manager, ReleaseRun},
    secrets,
    transaction::{self, Hooks, Writer},
};

/// More would not fit an Event.
const LONGEST_LIST: usize = 400;

/// The records go last, so a run that fails at any point can be repeated.
pub async fn uninstall(writer: &Writer<'_>) -> Result<Done> {
    let (run, spec) = (writer.run, writer.run.spec());
    // An earlier Job may have died holding the Lease, or still be installing, with no record yet.
    let seen = run.first_history().await?;
    if (seen.last().is_some() || run.manager == Manager::CommandLine)
        && let Some(done) = nothing_to_do(run, &seen).await?
    {
        return Ok(done);
    }
    let history = transaction::lock_and_recover(writer).await?;
    if let Some(done) = nothing_to_do(run, &history).await? {
        if history.last().is_none() && run.manager != Manager::CommandLine {
            transaction::export(writer, &export::removal(run).await?).await?;
            transaction::purge(writer, &history).await?;
        }
        return Ok(done);
    }
    secrets::learn_without_inputs(run, &history).await;
    if let Some(planned) = approval::of_uninstall(writer, &history).await? {
        return Ok(planned);
    }
    let past = removal::past(run, &history).await?;
    let intent = removal::intent(run, &history, &past);
    let mut judged = observe::clear(run, &intent).await?;
    if history.live().is_some() {
        run.progress().note(format!("uninstalling {run}"));
        if !spec.pre_uninstall.trim().is_empty() {
            transaction::script(writer, "preUninstall", &spec.pre_uninstall).await?;
            // The script may have changed what there is.
            judged = observe::clear(run, &intent).await?;
        }
    }
    let judged = remove_objects(writer, &past, intent, judged).await?;
    transaction::script(writer, "postUninstall", &spec.post_uninstall).await?;
    transaction::export(writer, &export::removal(run).await?).await?;
    let kept = what_stays(run, &judged).await;
    transaction::purge(writer, &history).await?;
    Ok(Done(
        Reason::Uninstalled,
        format!("uninstalled {run}{}", remark_on(&kept, run.name(), run.chart().is_remote())),
    ))
}

/// Deletes the objects, between the hooks. Gives the verdicts that it went by.
async fn remove_objects(
    writer: &Writer<'_>,
    past: &Past,
    mut intent: Intent<'_>,
    judged: Judged,
) -> Result<Judged> {
    let run = writer.run;
    transaction::begin_uninstall(writer, past, &judged).await?;
    let mut after_hooks = None;
    let pre_delete = transaction::run_hooks(writer, past, &judged, Event::PreDelete).await?;
    if pre_delete == Hooks::Skipped {
        removal::keep_volumes(run, &mut intent.terms, "its pre-delete hooks are not run");
    }
    if pre_delete != Hooks::Absent {
        // The hooks may have changed what there is.
        intent.terms.events.clear();
        transaction::retain_data(writer, after_hooks.insert(observe::clear(run, &intent).await?)).await?;
    }
    let hooks = Some(&judged).filter(|_| pre_delete != Hooks::Skipped);
    transaction::delete_objects(writer, past, after_hooks.as_ref().unwrap_or(&judged), hooks).await?;
    Ok(after_hooks.unwrap_or(judged))
}

/// The data that an uninstall has kept. What earlier upgrades kept is in no manifest, so any uninstall leaves it.
async fn what_stays(run: &ReleaseRun<'_>, judged: &Judged) -> BTreeSet<ObjectId> {
    let rows = judged.rows().iter().filter(|row| row.is_kept_data() && row.subject.live.is_some());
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
            if kept.insert(id.clone()) && !judged.terms().keeps_data(run.spec()) {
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
fn remark_on(kept: &BTreeSet<ObjectId>, release: &str, is_remote: bool) -> String {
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

pub async fn disown(writer: &Writer<'_>) -> Result<Done> {
    let run = writer.run;
    let history = transaction::lock_and_recover(writer).await?;
    let is_member =
        |record: &&_| run.declared.removed_from.as_ref().is_some_and(|set| owner::is_member(record, set));
    if let Some(record) = history.last().filter(is_member) {
        let labels = LabelChanges::from([(PIPELINE_STEP_LABEL, None), (INVENTORY_LABEL, None)]);
        transaction::set_labels(writer, record, &labels).await?;
    }
    let place = run.declared.former_place();
    let message = format!("{run} is no longer {place}, and is left installed, as deletionPolicy Orphan asks");
    Ok(Done(Reason::Unchanged, message))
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
