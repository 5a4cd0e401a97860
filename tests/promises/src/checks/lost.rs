//! Nothing is lost.

use serde_json::Value;

use crate::{
    Actor, Declaration, Event, Finding, GENERATED_KEY, Key, Object, Promise, Release, Wish,
    change::{Change, Moment},
    run::{Outcome, Run},
    timeline::Timeline,
};

const CLAIM: &str = "persistentvolumeclaim";
/// The troubles in which the API server refuses a release's new objects.
const BAR_CREATION: [&str; 3] = ["WebhookDown", "SecretQuota", "JobQuota"];
/// From the note of a trouble until the API server acts on it.
const TROUBLE_SETS_IN_MS: u64 = 2000;

pub fn check(timeline: &Timeline) -> Vec<Finding> {
    let checks = [
        claim_deleted,
        definition_deleted,
        generated_value_lost,
        generated_hook_gone,
        running_hook_deleted,
        foreign_object_changed,
        controllers_field_overwritten,
        wanted_release_uninstalled,
    ];
    let mut findings = Vec::new();
    for change in &timeline.changes {
        findings.extend(checks.iter().filter_map(|check| check(timeline, change)));
    }
    findings.extend(timeline.runs.iter().filter_map(|run| missing_after_failure(timeline, run)));
    findings
}

fn lost(timeline: &Timeline, check: &str, release: &Release, at: Moment, detail: String) -> Finding {
    timeline.finding(Promise::NothingLost, check, release, at, detail)
}

/// Those that a run at this moment may be acting on, as it may have started before the newest.
fn recent<'a>(timeline: &Timeline<'a>, release: &Release, at: Moment) -> Vec<&'a Declaration> {
    let is_under_way = |run: &&Run| run.span.contains(&at);
    let starts = timeline.runs_of(release).into_iter().filter(is_under_way).map(|run| run.span.start);
    timeline.declarations(release, starts.chain([timeline.last_rest(at)]).min().unwrap_or(at)..at)
}

/// Who is behind a deletion. The garbage collector acts for whoever deleted or changed the owner.
fn behind<'a>(timeline: &'a Timeline, change: &'a Change) -> &'a Actor {
    if change.actor != Actor::Cluster {
        return &change.actor;
    }
    let owners = change.before.iter().flat_map(|before| before.items("/metadata/ownerReferences"));
    let owners: Vec<_> = owners.map(|owner| &owner["uid"]).collect();
    let is_cause = |earlier: &&Change| {
        earlier.actor != Actor::Cluster
            && earlier.changes_content()
            && owners.contains(&&earlier.object()["metadata"]["uid"])
    };
    timeline.changes_in(0..change.at).iter().rfind(is_cause).map_or(&change.actor, |cause| &cause.actor)
}

fn claim_deleted(timeline: &Timeline, change: &Change) -> Option<Finding> {
    let release = change.release.as_ref()?;
    if !change.is_delete || !change.key.is(CLAIM) || !behind(timeline, change).is_product() {
        return None;
    }
    let declarations = recent(timeline, release, change.at);
    let asks = |declared: &&Declaration| {
        declared.wish == Wish::DeletedWithData || declared.spec["pruneVolumes"] == true
    };
    let wish = declarations.last().map(|declared| declared.wish).unwrap_or_default();
    let detail = format!("{} was deleted, and nobody asked for that", change.key);
    (!declarations.iter().any(asks)).then(|| {
        lost(timeline, "claim-deleted", release, change.at, detail).fact("wish", format!("{wish:?}"))
    })
}

fn definition_deleted(timeline: &Timeline, change: &Change) -> Option<Finding> {
    let is_definition = change.key.is("namespace") || change.key.is("customresourcedefinition");
    let release = change.release.clone().unwrap_or_default();
    (change.is_delete && is_definition && change.actor.is_product()).then(|| {
        let detail = format!("{} was deleted", change.key);
        lost(timeline, "definition-deleted", &release, change.at, detail).fact("kind", &change.key.kind)
    })
}

/// Whether a claim that a workload used together with this Secret at `then` is still there `now`.
fn data_outlived(timeline: &Timeline, secret: &Key, then: Moment, now: Moment) -> bool {
    let uid = |name, at| {
        timeline.object(&Key::new(CLAIM, &secret.namespace, name), at).map(|it| &it["metadata"]["uid"])
    };
    timeline.objects_of_kind("deployment", then).into_iter().any(|workload| {
        let volumes = workload.items("/spec/template/spec/volumes");
        let mut claims =
            volumes.iter().filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
        volumes.iter().any(|volume| volume["secret"]["secretName"] == secret.name)
            && claims.any(|claim| uid(claim, then).is_some() && uid(claim, then) == uid(claim, now))
    })
}

fn generated_value_lost(timeline: &Timeline, change: &Change) -> Option<Finding> {
    let value = |change: &Change| change.after.as_ref()?["data"][GENERATED_KEY].as_str().map(str::to_owned);
    if !change.key.is("secret") || !change.is_deployment() {
        return None;
    }
    let new = value(change)?;
    let release = change.release.as_ref()?;
    let mut earlier = Vec::from_iter(timeline.changes_in(0..change.at));
    earlier.retain(|earlier| earlier.key == change.key && value(earlier).is_some());
    let last = earlier.last()?;
    // A rollback returns to an earlier value, as under plain helm.
    if earlier.iter().any(|earlier| value(earlier).as_ref() == Some(&new)) {
        return None;
    }
    let span = last.at..change.at;
    let declarations = timeline.declarations(release, span.clone());
    let was_rolled_back = timeline
        .changes_of(release, span.clone())
        .iter()
        .any(|change| change.record().is_some_and(|record| record.status() == "pending-rollback"));
    if was_rolled_back
        || timeline.is_touched_by_hand(release, span.clone())
        || !declarations
            .iter()
            .filter(|declared| declared.reference.is_some())
            .all(|it| it.renders(&change.key))
    {
        return None;
    }
    let changes = timeline.changes_of(release, span);
    let uninstall =
        changes.iter().find(|change| change.record().is_some_and(|it| it.status() == "uninstalling"));
    let (when, detail) = match uninstall {
        None => ("in-place", "got a new generated value"),
        Some(uninstall) if data_outlived(timeline, &change.key, uninstall.at, change.at) => {
            ("reinstall", "got a new generated value, though the data that needs the old one was kept")
        }
        Some(_) => return None,
    };
    let finding =
        lost(timeline, "generated-value-lost", release, change.at, format!("{} {detail}", change.key));
    Some(finding.fact("when", when))
}

/// Helm deletes a hook only to make it again.
fn generated_hook_gone(timeline: &Timeline, change: &Change) -> Option<Finding> {
    let secret = change.before.as_deref().filter(|_| change.is_delete && change.actor.is_product())?;
    let is_generated = secret.is_hook() && secret["data"][GENERATED_KEY].is_string();
    let is_back =
        || timeline.changes_in(change.at + 1..timeline.end()).iter().any(|later| later.key == change.key);
    let release = change.release.as_ref().filter(|_| is_generated && !is_back())?;
    let detail = format!("{}, which a hook generated, was deleted", change.key);
    Some(lost(timeline, "generated-value-lost", release, change.at, detail).fact("when", "deleted"))
}

fn running_hook_deleted(timeline: &Timeline, change: &Change) -> Option<Finding> {
    let job = change.before.as_deref().filter(|job| job.is_hook() && !job.is_terminating())?;
    if !change.is_delete || !change.key.is("job") || !change.actor.is_product() {
        return None;
    }
    let is_running = |pod: &&Value| {
        pod["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]
            && ["Pending", "Running"].contains(&pod.text("/status/phase"))
            && pod["status"]["containerStatuses"][0]["state"]["terminated"].is_null()
    };
    timeline.objects_of_kind("pod", change.at).into_iter().find(is_running)?;
    let detail = format!("the hook {} was deleted while it ran", change.key);
    Some(lost(timeline, "running-hook-deleted", change.release.as_ref()?, change.at, detail))
}

fn foreign_object_changed(timeline: &Timeline, change: &Change) -> Option<Finding> {
    let owner = change.before.as_deref()?.owner()?;
    if !change.actor.is_runner() || change.is_by_script() {
        return None;
    }
    let (check, detail) = if change.is_delete {
        let is_own = |run: &&Run| run.may_write() && run.may_have_made(change);
        let declarations = recent(timeline, &owner, change.at);
        let is_wanted = |declared: &&Declaration| !declared.wish.is_gone() && declared.renders(&change.key);
        // Its owner may delete what it is about to make again, and a run that was killed has left no report.
        let may_be_own = timeline.runs_of(&owner).iter().any(is_own)
            || !timeline.troubles(timeline.last_rest(change.at)..change.at).is_empty();
        if !declarations.is_empty() && (may_be_own || !declarations.iter().all(is_wanted)) {
            return None;
        }
        ("foreign-object-deleted", format!("its {} was deleted by another release's run", change.key))
    } else {
        let taker = change.after.as_deref()?.owner().filter(|taker| *taker != owner)?;
        if recent(timeline, &taker, change.at).iter().any(|declared| declared.spec["adopt"] == true) {
            return None;
        }
        ("foreign-object-taken", format!("its {} was taken by {taker}, with no `adopt`", change.key))
    };
    Some(lost(timeline, check, &owner, change.at, detail).fact("kind", &change.key.kind))
}

/// The pointers of the values that differ, outside lists.
fn differences(before: &Value, after: &Value, pointer: &str) -> Vec<String> {
    match after.as_object() {
        Some(fields) => {
            let inner = |(key, value): (&String, &Value)| {
                differences(&before[key], value, &format!("{pointer}/{key}"))
            };
            fields.iter().flat_map(inner).collect()
        }
        None if before == after => Vec::new(),
        None => vec![pointer.into()],
    }
}

fn controllers_field_overwritten(timeline: &Timeline, change: &Change) -> Option<Finding> {
    let (before, after) = change.before.as_deref().zip(change.after.as_deref())?;
    if !change.is_deployment() {
        return None;
    }
    let is_controllers = |earlier: &&Change| {
        earlier.actor == Actor::Controller
            && earlier.changes_content()
            && earlier.object()["metadata"]["uid"] == before["metadata"]["uid"]
    };
    let written = timeline.changes_in(0..change.at).iter().rfind(is_controllers)?;
    let fields = written.object().content().into_iter();
    let pointers = fields.flat_map(|(key, value)| {
        differences(written.before.as_ref().map_or(&Value::Null, |it| &it[key]), value, &format!("/{key}"))
    });
    let is_overwritten = |pointer: &String| {
        before.pointer(pointer) == written.object().pointer(pointer)
            && after.pointer(pointer) != before.pointer(pointer)
    };
    let pointer = pointers.into_iter().find(is_overwritten)?;
    let detail = format!("{pointer} of {}, which a controller had set, was overwritten", change.key);
    let finding =
        lost(timeline, "controllers-field-overwritten", change.release.as_ref()?, change.at, detail);
    Some(finding.fact("kind", &change.key.kind))
}

fn wanted_release_uninstalled(timeline: &Timeline, change: &Change) -> Option<Finding> {
    let release = change.release.as_ref().filter(|_| change.starts_uninstall())?;
    let is_earlier_end = |earlier: &&&Change| {
        earlier.is_delete
            && earlier.record().is_some()
            && timeline.records(release, earlier.at + 1).is_empty()
    };
    let since =
        timeline.changes_of(release, 0..change.at).iter().rfind(is_earlier_end).map_or(0, |end| end.at);
    let declarations = timeline.declarations(release, since..change.at);
    let wish = declarations.last()?.wish;
    (!declarations.iter().any(|declared| declared.wish.is_gone())).then(|| {
        let detail = "it was uninstalled, and nobody asked for that".to_owned();
        lost(timeline, "wanted-release-uninstalled", release, change.at, detail)
            .fact("wish", format!("{wish:?}"))
    })
}

/// A failed run has deleted an object that both the old and the new revision have.
fn missing_after_failure(timeline: &Timeline, run: &Run) -> Option<Finding> {
    if run.outcome != Outcome::Failed || run.verb != "apply" || !timeline.is_alone(run) {
        return None;
    }
    let declarations = recent(timeline, &run.release, run.span.end - 1);
    let deployed = timeline.deployed_record(&run.release, run.span.start)?.objects();
    let changes = timeline.changes_of(&run.release, run.span.clone());
    let deletion = changes.into_iter().find(|change| {
        change.is_delete
            && change.is_deployment()
            && timeline.object(&change.key, run.span.end).is_none()
            && deployed.iter().any(|it| Key::of_manifest(it, &run.release) == change.key)
            && declarations.iter().all(|it| it.renders(&change.key))
    })?;
    // Between the last dry run and the creation, nobody can foresee that the API server will begin to refuse it.
    let is_unforeseeable = |at: Moment| {
        matches!(timeline.events[at], Event::TroubleBegan { name, .. } if BAR_CREATION.contains(&name.as_str()))
            && (at > deletion.at || timeline.milliseconds(at..deletion.at) < TROUBLE_SETS_IN_MS)
    };
    if run.span.clone().any(is_unforeseeable) {
        return None;
    }
    let detail = format!("a run deleted {}, failed with {}, and left it missing", deletion.key, run.reason);
    Some(lost(timeline, "missing-after-failure", &run.release, run.span.end, detail))
}
