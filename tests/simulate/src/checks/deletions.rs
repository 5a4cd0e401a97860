//! Whether a release should go with its HelmChart.
//!
//! Nobody can act on what happens just after they looked. So only what has held from before the HelmChart's deletion
//! until its uninstall forbids that, and whatever held at any time in between excuses leaving the release.

use std::collections::BTreeSet;

use helm_job_promises::{Finding, Promise};

use super::{
    Checks,
    view::{
        action, has_left, is_terminating, is_watched, last_run, pipeline_of, reason, retries, step_for,
        upstream,
    },
};
use crate::{
    declared::Declared,
    names::{FINALIZER, HANDED_OVER_BY},
    runner::Run,
    steps,
    store::{Actor, Change, FOREGROUND, Key, Kind, ORPHAN, Object, Store, number, text},
};

#[derive(Default)]
pub struct Deletion {
    /// Someone has deleted the HelmChart or its pipeline, or has removed its step, in a way that uninstalls.
    is_asked: bool,
    may_leave_release: bool,
    /// What has declared the release throughout. `None` before the deletion.
    heirs: Option<BTreeSet<(Key, String)>>,
    /// What has depended on the release throughout, with a release of its own.
    dependents: BTreeSet<(Key, String)>,
    /// What is wrong with the newest uninstall, should it remove anything.
    objection: Option<Finding>,
    /// The operator has let the HelmChart go, and its release had to go too.
    is_complete: bool,
    pub was_in_foreground: bool,
}

/// Each HelmChart and step, with the object that holds it. Those that are being deleted are left out.
fn declarations(store: &Store) -> impl Iterator<Item = (&Object, Declared<'_>)> {
    let charts = store.all(Kind::HelmChart).map(|chart| (&**chart, Declared::of(&chart.json)));
    let steps = store
        .all(Kind::HelmPipeline)
        .flat_map(|it| steps::releases(it, store).map(move |step| (&**it, step)));
    charts.chain(steps).filter(|(holder, _)| !holder.is_deleting)
}

/// Those that the release is to be handed to. A step counts through its pipeline.
fn heirs(chart: &Object, store: &Store) -> BTreeSet<(Key, String)> {
    let owner = Declared::of(&chart.json);
    let release = owner.release();
    let inherits = |(holder, other): &(&Object, Declared)| {
        holder.owners().is_empty()
            && other.release() == release
            && (other.namespace == owner.namespace || other.is_trusted() && !release.is_remote())
            && (other.chart_name() == owner.chart_name() || other.spec["adopt"] == true)
    };
    declarations(store).filter(inherits).map(|(holder, _)| (holder.key.clone(), holder.uid.clone())).collect()
}

/// With their UIDs: one that is restored is a new object, whose status tells of no release.
fn installed_dependents(chart: &Object, store: &Store) -> BTreeSet<(Key, String)> {
    let in_cycle = upstream(chart, store);
    let depends = |other: &Object| {
        let declared = Declared::of(&other.json);
        declared.dependencies().any(|key| key == chart.key)
            && !in_cycle.contains(&other.key)
            && declared.release().deployed(store).is_some()
            && owns_release(other, store)
    };
    store
        .all(Kind::HelmChart)
        .filter(|other| depends(other))
        .map(|other| (other.key.clone(), other.uid.clone()))
        .collect()
}

fn owns_release(chart: &Object, store: &Store) -> bool {
    let declared = Declared::of(&chart.json);
    declared.release().newest(store).is_some_and(|record| record.owner() == Some(declared.identity()))
}

fn is_asked_by_pipeline(chart: &Object, store: &Store) -> bool {
    pipeline_of(chart, store).is_some_and(|pipeline| {
        (pipeline.is_deleting
            || step_for(pipeline, chart, store).is_none() && !has_left(chart, pipeline, store))
            && !pipeline.has_finalizer(ORPHAN)
            && pipeline.spec()["deletionPolicy"] != "Orphan"
            && !is_crd_deleted(store)
    })
}

fn is_crd_deleted(store: &Store) -> bool {
    store.all(Kind::CustomResourceDefinition).any(|crd| crd.is_deleting)
}

fn may_leave_release(chart: &Object, store: &Store) -> bool {
    let declared = Declared::of(&chart.json);
    let release = declared.release();
    let stays_with_pipeline =
        || pipeline_of(chart, store).is_none_or(|pipeline| pipeline.has_finalizer(ORPHAN));
    let noted = steps::membership(chart);
    let is_still_member = !text(&noted["member"]).is_empty()
        && noted["left"] != true
        && pipeline_of(chart, store)
            .is_some_and(|it| !it.is_deleting && ["", "InvalidSpec"].contains(&reason(it)));
    declared.spec["deletionPolicy"] == "Orphan"
        || is_still_member
        || chart.has_finalizer(ORPHAN)
        || is_crd_deleted(store)
        || is_terminating(declared.namespace, store)
        || !release.is_remote() && is_terminating(&release.namespace, store)
        || !chart.owners().is_empty() && stays_with_pipeline()
        || declarations(store).any(|(_, other)| other.release() == release)
}

impl Checks {
    pub(super) fn follow_deletions(&mut self, change: &Change, store: &Store) {
        let new = &change.new;
        if let Some(old) = change.old.as_ref().filter(|_| new.key.kind == Kind::HelmChart) {
            let uninstalls = |chart: &Object| chart.is_deleting && !chart.has_finalizer(ORPHAN);
            let deletion = &mut self.life(&new.uid).deletion;
            deletion.is_asked |= change.actor == Actor::User && uninstalls(new) && !uninstalls(old);
            // Before the operator has made a marker, an orphaning leaves no trace by which anyone could tell it.
            let has_marker = || store.all(Kind::ControllerRevision).any(|marker| marker.is_owned_by(new));
            deletion.is_asked |= !old.is_deleting && new.has_finalizer(ORPHAN) && !has_marker();
            deletion.was_in_foreground |= new.has_finalizer(FOREGROUND);
            deletion.may_leave_release |= new.has_finalizer(ORPHAN);
            let is_let_go =
                old.has_finalizer(FINALIZER) && (change.is_removal || !new.has_finalizer(FINALIZER));
            if is_let_go && change.actor == Actor::Operator {
                self.see_chart_go(old, store);
            }
        }
        for chart in store.all(Kind::HelmChart) {
            // A hand-over is spent once the heir has the release. A later owner of the old name is someone else.
            self.handed_over.retain(|(_, heir)| *heir != chart.uid || !owns_release(chart, store));
            let deletion = &mut self.life(&chart.uid).deletion;
            deletion.is_asked |= is_asked_by_pipeline(chart, store);
            if !chart.is_deleting {
                continue;
            }
            deletion.may_leave_release = deletion.may_leave_release || may_leave_release(chart, store);
            let heirs = heirs(chart, store);
            let dependents = installed_dependents(chart, store);
            match &mut deletion.heirs {
                Some(before) => {
                    before.retain(|heir| heirs.contains(heir));
                    deletion.dependents.retain(|dependent| dependents.contains(dependent));
                }
                None => {
                    deletion.heirs = Some(heirs);
                    deletion.dependents = dependents;
                }
            }
        }
    }

    /// The operator has recorded an uninstall.
    pub(super) fn judge_uninstall(&mut self, chart: &Object) {
        let release = Declared::of(&chart.json).release();
        let deletion = &mut self.life(&chart.uid).deletion;
        let objection = if !deletion.is_asked || chart.spec()["deletionPolicy"] == "Orphan" {
            Some(("uninstalled-unasked", "nobody asked for that".into()))
        } else if let Some((heir, _)) = deletion.heirs.iter().flatten().next() {
            Some(("declared-release-uninstalled", format!("{heir} declares it")))
        } else {
            deletion
                .dependents
                .first()
                .map(|(dependent, _)| ("dependency-uninstalled-first", format!("{dependent} depends on it")))
        };
        deletion.objection = objection.map(|(check, cause)| {
            Finding::new(
                Promise::NothingLost,
                check,
                format!("{} uninstalled {release}, but {cause}", chart.key),
            )
        });
    }

    pub(super) fn see_uninstall(&mut self, run: &Run) {
        if let Some(objection) = self.life(run.chart_uid()).deletion.objection.take() {
            self.report(run.declared(), objection);
        }
    }

    pub(super) fn see_write(&mut self, run: &Run) {
        if self.life(run.chart_uid()).deletion.is_complete {
            let declared = run.declared();
            let detail = format!(
                "a run wrote {} after HelmChart {} had gone",
                declared.release(),
                declared.identity()
            );
            self.report(declared, Finding::new(Promise::ItEnds, "written-after-deletion", detail));
        }
    }

    fn see_chart_go(&mut self, chart: &Object, store: &Store) {
        let declared = Declared::of(&chart.json);
        let life = self.life(&chart.uid);
        // Nothing shows this HelmChart that there is a release, and no pod could be started to look, in any of its tries.
        let cannot_look = !is_watched(declared)
            && !life.has_had_run
            && action(last_run(chart)) == "Uninstall"
            && (text(&last_run(chart)["jobUid"]).is_empty()
                || last_run(chart)["result"]["reason"] == "PodNotStarted")
            && number(&last_run(chart)["retry"]) >= retries(chart);
        let deletion = &mut life.deletion;
        deletion.is_complete = deletion.is_asked && !deletion.may_leave_release && !cannot_look;
        let predecessors = chart.annotation(HANDED_OVER_BY).unwrap_or_default();
        let is_own =
            |owner: String| owner == declared.identity() || predecessors.split(',').any(|it| it == owner);
        let owner = declared.release().newest(store).and_then(|record| record.owner());
        let heirs = Vec::from_iter(deletion.heirs.iter().flatten().map(|(_, uid)| uid.clone()));
        let is_complete = deletion.is_complete;
        self.handed_over.extend(heirs.into_iter().map(|uid| (declared.identity(), uid)));
        if is_complete && owner.is_some_and(is_own) {
            let detail = format!("{} has gone, and left {}", chart.key, declared.release());
            self.report(declared, Finding::new(Promise::ItEnds, "release-left", detail));
        }
    }

    /// Whether the operator has let a HelmChart go whose release this one was to get.
    pub(super) fn is_heir(&self, chart: &Object, owner: &str, store: &Store) -> bool {
        let is_gone = store.all(Kind::HelmChart).all(|other| Declared::of(&other.json).identity() != owner);
        is_gone && self.handed_over.contains(&(owner.into(), chart.uid.clone()))
    }
}
