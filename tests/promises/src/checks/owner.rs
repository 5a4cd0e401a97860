//! One owner, one writer.

use std::collections::BTreeMap;

use crate::{
    Actor, Finding, Key, Object, Promise, Release,
    change::{Change, Moment},
    record::Record,
    timeline::Timeline,
};

pub fn check(timeline: &Timeline) -> Vec<Finding> {
    let of_change = |change| overtaken_writer(timeline, change).or_else(|| installed_twice(timeline, change));
    timeline.changes.iter().filter_map(of_change).collect()
}

/// A helm goes on writing its revision after another has started the next.
fn overtaken_writer(timeline: &Timeline, change: &Change) -> Option<Finding> {
    let release = change.release.as_ref()?;
    let finishes = change.record().is_some_and(Record::is_deployed)
        && change.before.as_deref().and_then(Record::of).is_some_and(|before| !before.is_deployed());
    let writes_object = change.record().is_none() && !change.is_delete && !change.object().is_hook();
    if change.program != "helm" || !finishes && !writes_object {
        return None;
    }
    let mut starts = timeline.changes_of(release, 0..change.at);
    starts.retain(|earlier| earlier.creates_record());
    let newest = starts.last().filter(|newest| newest.actor != change.actor)?;
    starts.iter().find(|start| start.actor == change.actor)?;
    let rival = match (&change.actor, &newest.actor) {
        (Actor::PlainHelm, _) => "plain-helm-overtaken",
        // `helm rollback` and `uninstall` start whatever is pending, and nothing can stop them.
        (_, Actor::PlainHelm) => return None,
        _ => "two-runs",
    };
    let detail =
        format!("{:?} wrote {} after {:?} had made {}", change.actor, change.key, newest.actor, newest.key);
    Some(timeline.finding(Promise::OneOwner, "two-writers", release, change.at, detail).fact("who", rival))
}

/// A release whose records are in ConfigMaps gets a second set in Secrets.
fn installed_twice(timeline: &Timeline, change: &Change) -> Option<Finding> {
    let release = change.release.as_ref().filter(|_| change.actor.is_product() && change.creates_record())?;
    let mut others = timeline.objects_of_kind("configmap", change.at).into_iter().filter_map(Record::of);
    others.find(|other| other.0.release().as_ref() == Some(release))?;
    let detail =
        "it was installed beside the release of that name whose records are in ConfigMaps".to_owned();
    Some(timeline.finding(Promise::OneOwner, "installed-twice", release, change.at, detail))
}

/// Two deployed releases list one object, and nobody moved it.
pub fn at_rest(timeline: &Timeline, at: Moment) -> Vec<Finding> {
    let mut listed_by = BTreeMap::<Key, &Release>::new();
    let mut findings = Vec::new();
    for release in timeline.releases() {
        let Some(record) = timeline.newest_record(release, at).filter(|record| record.is_deployed()) else {
            continue;
        };
        for object in record.objects() {
            let key = Key::of_manifest(&object, release);
            let Some(other) = listed_by.insert(key.clone(), release).filter(|other| *other != release) else {
                continue;
            };
            let may_have_moved = |release: &Release| {
                timeline.is_left_by_others(&key, release, at)
                    || timeline
                        .declarations(release, 0..at)
                        .iter()
                        .any(|declared| declared.spec["adopt"] == true)
            };
            if !may_have_moved(release) && !may_have_moved(other) {
                let detail = format!("it and {other} both count {key} as theirs");
                findings.push(timeline.finding(Promise::OneOwner, "two-owners", release, at, detail));
            }
        }
    }
    findings
}
