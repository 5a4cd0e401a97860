//! What an uninstall is to do. It needs no chart and no values.

use helm_job_api::{
    Reason,
    names::{ORPHAN_LABEL, PRE_UNINSTALL_LABEL, PRUNE_VOLUMES_LABEL},
    text::one_line,
};
use job_runner_core::{
    Result,
    formats::manifest::Event,
    plan::{
        Plan,
        effects::{Intent, Operation, Terms, Volumes},
    },
    record::{History, HookEntry, Past, Revision},
};

use super::{listing, revision};
use crate::{
    export, observe, owner,
    run::{Done, ReleaseRun},
    trust::TRUST_ADVICE,
};

/// Why there is nothing for this run to remove, if that is so.
pub async fn nothing_to_do(run: &ReleaseRun<'_>, history: &History) -> Result<Option<Done>> {
    let leave = |why: &str| Ok(Some(Done(Reason::Unchanged, format!("{run} {why}"))));
    let Some(record) = history.last() else { return leave("is not installed") };
    match &run.declared.removed_from {
        Some(set) if !owner::is_member(record, set) => {
            return leave("is someone else's now, and is left as it is");
        }
        Some(_) if record.label(ORPHAN_LABEL).is_some() => {
            return leave("is left installed, as deletionPolicy Orphan asks");
        }
        _ => {}
    }
    match (run.request(), record.owner()) {
        (Some(_), owner) if owner == run.identity() => return Ok(None),
        (Some(_), Some(owner)) if owner::is_predecessor(run, &owner) => {
            // The operator could not compare the charts, and only an apply reads this one.
            if run.spec().chart.likely_name().is_empty() && !run.spec().adopt {
                return leave(
                    "was offered to this HelmChart, which never took it over, and is left as it is",
                );
            }
        }
        (Some(_), Some(owner)) => {
            return leave(&format!(
                "belongs to {} and is left as it is",
                owner::described(run, &owner).await
            ));
        }
        (Some(request), None) if !request.inherited => {
            return leave("was never this HelmChart's and is left as it is");
        }
        _ => owner::check(run, history).await?,
    }
    let chart = &run.spec().chart.name;
    if !chart.is_empty() && !run.is_inherited() {
        owner::check_chart(run, history, chart)?;
    }
    Ok(None)
}

fn hooks_at<'a>(revision: &'a Revision, events: &'a [Event]) -> impl Iterator<Item = &'a HookEntry> {
    revision.body.hook_entries.iter().filter(|hook| hook.stored_events().iter().any(|it| events.contains(it)))
}

fn named(hook: &HookEntry) -> String {
    one_line(&format!("{} `{}`", hook.kind, hook.name))
}

/// What was meant to run first and will not, which may be a backup.
fn skipped_first_step(run: &ReleaseRun<'_>, past: &Past) -> Option<String> {
    let newest = past.base.as_ref()?;
    let has_script =
        newest.record.label(PRE_UNINSTALL_LABEL).is_some() || run.declared.flags.lacks_pre_uninstall;
    if run.declared.lacks_spec() && has_script {
        return Some(
            "its preUninstall script is not run, which takes `job-runner uninstall -f` with its manifest"
                .into(),
        );
    }
    let first = &[Event::PreDelete];
    let running: Vec<_> = past
        .own_base()
        .filter(|_| run.spec().runs_chart_hooks())
        .into_iter()
        .flat_map(|own| hooks_at(own, first))
        .collect();
    let skipped =
        hooks_at(newest, first).find(|hook| running.iter().all(|other| other.manifest != hook.manifest))?;
    Some(format!("its pre-delete hook {} is not run", named(skipped)))
}

/// Says so if that changes what was asked for.
pub fn keep_volumes(run: &ReleaseRun<'_>, terms: &mut Terms, cause: &str) {
    if !terms.keeps_data(run.spec()) {
        run.progress().warn(format!("no claim or volume of {run} is deleted, as {cause}"));
    }
    terms.volumes = Volumes::Keep;
}

pub struct Removal {
    /// The revisions whose objects go, with the newest as the base.
    pub past: Past,
    terms: Terms,
}

impl Removal {
    pub(super) async fn new(run: &ReleaseRun<'_>, history: &History) -> Result<Self> {
        let mut past = history.past(run.target, history.in_effect_at_uninstall(), history.last()).await?;
        observe::recall_deferred(run, history, &mut past).await?;
        Ok(Self { terms: terms(run, history, &past), past })
    }

    /// For records that have changed since. Plain helm leaves the objects of a failed revision, so those still go.
    pub async fn updated(self, run: &ReleaseRun<'_>, history: &History) -> Result<Self> {
        let mut updated = Self::new(run, history).await?;
        let oldest = updated.past.revisions().map(|it| it.record.revision).min().unwrap_or_default();
        let earlier = self.past.others.into_iter().chain(self.past.base);
        updated.past.others.splice(0..0, earlier.filter(|it| it.record.revision < oldest));
        Ok(updated)
    }

    pub fn intent(&self) -> Intent<'_> {
        let hooks = self.past.own_base().into_iter().flat_map(Revision::hook_documents).collect();
        Intent { hooks, ..Intent::new(self.terms.clone(), &self.past) }
    }

    /// The values may not be at hand to be masked, so no object's content is shown.
    pub(super) async fn list(&self, run: &ReleaseRun<'_>, plan: &mut Plan) -> Result<()> {
        let mut intent = self.intent();
        intent.terms.is_preview = true;
        listing::list(run, &observe::rule(run, &intent).await?, plan);
        listing::list(run, &export::removal(run).await?, plan);
        for object in plan.objects_mut() {
            object.before = None;
            object.after = None;
        }
        Ok(())
    }
}

fn terms(run: &ReleaseRun<'_>, history: &History, past: &Past) -> Terms {
    let mut terms =
        Terms { operation: Operation::Uninstall, volumes: run.declared.flags.volumes, ..Terms::default() };
    // A set's list has the spec of its own last apply, and the record that of anyone's.
    let is_labelled = history.last().is_some_and(|record| record.label(PRUNE_VOLUMES_LABEL).is_some());
    if run.declared.removed_from.is_some() && !is_labelled {
        terms.volumes = Volumes::Keep;
    }
    if history.live().is_some() {
        terms.events = revision::events(run, [Event::PreDelete, Event::PostDelete]);
    }
    if let Some(foreign) = past.base.as_ref().filter(|newest| newest.is_foreign) {
        warn_of_foreign(run, foreign, &terms);
    }
    if let Some(cause) = skipped_first_step(run, past) {
        keep_volumes(run, &mut terms, &cause);
    }
    terms
}

fn warn_of_foreign(run: &ReleaseRun<'_>, foreign: &Revision, terms: &Terms) {
    let hooks: Vec<_> = hooks_at(foreign, &terms.events).map(named).collect();
    let left = if hooks.is_empty() {
        String::new()
    } else {
        format!(", and its hooks are not run: {}", hooks.join(", "))
    };
    run.progress().warn(format!(
        "revision {} is not known to be job-runner's, so only objects marked as this release's are removed{left}; {TRUST_ADVICE}",
        foreign.record.revision
    ));
}
