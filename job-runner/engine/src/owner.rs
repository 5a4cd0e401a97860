//! Which HelmChart a release belongs to. Without the operator, a release belongs to none.

use helm_job_api::{
    HelmChart, Reason,
    chart::DeletionPolicy,
    names::{
        INVENTORY_LABEL, ORPHAN_LABEL, OWNER_CLUSTER_LABEL, OWNER_LABEL, OWNER_NAMESPACE_LABEL,
        PIPELINE_STEP_LABEL, PRE_UNINSTALL_LABEL, PRUNE_VOLUMES_LABEL, TAKEN_FROM_LABEL, hash, label_value,
    },
};
use job_runner_core::{
    Failure, Result,
    address::Collection,
    record::{History, LabelChanges, Record, label_changes},
};

use crate::{input::Set, run::ReleaseRun};

const ADOPT_HINT: &str = "use another release name, or set adopt: true (--take-ownership) to take it over";

fn fingerprint(owner: &str) -> String {
    hash(owner, 32)
}

/// The label, and its value, that marks the releases of an inventory, or of a HelmPipeline run without the operator.
pub fn membership_label(set: &Set) -> (&'static str, String) {
    match set {
        Set::Pipeline(key) => (PIPELINE_STEP_LABEL, fingerprint(key)),
        Set::Inventory(key) => (INVENTORY_LABEL, fingerprint(key)),
    }
}

/// Whether a release's newest record still says that it is the set's.
pub fn is_member(record: &Record, set: &Set) -> bool {
    let (label, value) = membership_label(set);
    record.label(label) == Some(&value) && record.owner().is_none()
}

/// Whether the operator has said that this owner has handed the release over to the run's HelmChart.
pub fn is_predecessor(run: &ReleaseRun<'_>, owner: &str) -> bool {
    run.request().is_some_and(|request| {
        let (name, home) = owner.split_once('@').unwrap_or((owner, ""));
        home == request.home && request.predecessors.iter().any(|other| other == name)
    })
}

/// An owner that was deleted, with `Orphan` for one, has no claim. One that cannot be looked up has.
async fn may_exist(run: &ReleaseRun<'_>, owner: &str) -> bool {
    let (owner, cluster) = match owner.split_once('@') {
        Some((owner, home)) if run.is_home(home).await => (owner, run.home),
        Some(_) => return true,
        None => (owner, run.target),
    };
    let (namespace, name) = owner.split_once('/').unwrap_or_default();
    let charts =
        cluster.list_metadata(&Collection::of::<HelmChart>(Some(namespace)), Default::default()).await;
    charts.ok().is_none_or(|charts| {
        charts.iter().flat_map(|chart| &chart.name).any(|other| label_value(other) == name)
    })
}

/// An owner as a message names it.
pub async fn described(run: &ReleaseRun<'_>, owner: &str) -> String {
    match owner.split_once('@') {
        Some((name, home)) if run.is_home(home).await => format!("HelmChart `{name}`"),
        Some((name, home)) => format!("HelmChart `{name}` of another cluster ({home})"),
        None if run.chart().is_remote() => format!("HelmChart `{owner}` of the cluster that it is in"),
        None => format!("HelmChart `{owner}`"),
    }
}

/// Refuses a release that belongs to another HelmChart.
pub async fn check(run: &ReleaseRun<'_>, history: &History) -> Result<()> {
    let Some(record) = history.live() else { return Ok(()) };
    let (me, owner) = (run.identity(), record.owner());
    let was_taken_from_me =
        me.as_ref().is_some_and(|me| record.label(TAKEN_FROM_LABEL) == Some(&fingerprint(me)));
    let (problem, hint) = match owner {
        _ if owner == me || run.stands_in.get() => return Ok(()),
        None if was_taken_from_me => (
            "was taken from this HelmChart by job-runner with --take-ownership".into(),
            format!(
                "delete this HelmChart, or to take it back, remove the label {TAKEN_FROM_LABEL} from the release's newest Secret"
            ),
        ),
        None => return Ok(()),
        Some(_) if run.spec().adopt && !was_taken_from_me => return Ok(()),
        Some(owner) if is_predecessor(run, &owner) || !may_exist(run, &owner).await => return Ok(()),
        Some(owner) => (
            format!("belongs to {}", described(run, &owner).await),
            if was_taken_from_me {
                "it was adopted from this HelmChart; delete one of the two"
            } else if me.is_none() {
                "the operator manages it, so change that HelmChart, or take the release over with --take-ownership"
            } else {
                ADOPT_HINT
            }
            .into(),
        ),
    };
    Err(Failure::new(Reason::OwnedByOther, format!("{run} {problem}"), hint))
}

/// Lets the command line stand in for the HelmChart that owns the release, if that is the one it was given, or it was
/// given none. Gives that owner.
pub async fn stand_in(run: &ReleaseRun<'_>, history: &History) -> Option<String> {
    let owner = history.live()?.owner().filter(|_| run.identity().is_none())?;
    if !run.declared.origin.is_empty() && !run.is_own_chart(&owner).await {
        return None;
    }
    check(run, history).await.err()?;
    run.stands_in.set(true);
    Some(owner)
}

/// Refuses to replace or remove a release of another chart, unless this HelmChart owns it.
pub fn check_chart(run: &ReleaseRun<'_>, history: &History, chart: &str) -> Result<()> {
    let is_mine = run.stands_in.get()
        || history.live().is_some_and(|record| run.identity().is_some() && record.owner() == run.identity());
    match history.chart_name() {
        Some(installed) if installed != chart && !is_mine && !run.spec().adopt => Err(Failure::new(
            Reason::OwnedByOther,
            format!("{run} is of chart `{installed}`, not `{chart}`"),
            ADOPT_HINT,
        )),
        _ => Ok(()),
    }
}

/// The labels that say whose the release is after this run.
pub fn labels(run: &ReleaseRun<'_>, history: &History) -> LabelChanges {
    let (chart, managed) = (run.chart(), run.identity().is_some());
    let taken_from = history.live().and_then(|record| match record.owner() {
        // Taking over from an owner that is gone must not bar a new HelmChart of its name.
        Some(owner) if Some(&owner) != run.identity().as_ref() => {
            (chart.spec.adopt && !is_predecessor(run, &owner)).then(|| fingerprint(&owner))
        }
        _ => record.label(TAKEN_FROM_LABEL).map(String::from),
    });
    let is_orphaned = chart.spec.deletion_policy == Some(DeletionPolicy::Orphan);
    let asked_for = chart.spec.release.labels.iter();
    let asked_for =
        asked_for.map(|(key, value)| (key.as_str(), Some(value.clone()).filter(|value| value != "null")));
    // An apply that names no inventory leaves the release in the one that it is in.
    let inventory = run.declared.flags.inventory.as_deref().map(fingerprint);
    let inventory = (managed || inventory.is_some()).then_some((INVENTORY_LABEL, inventory));
    // That inventory's list then does not learn of the policy.
    let stays_in_inventory =
        inventory.is_none() && history.live().is_some_and(|it| it.label(INVENTORY_LABEL).is_some());
    // The operator has the spec at hand when it uninstalls.
    let for_removal = |holds: bool| (holds && !managed).then(|| "true".into());
    label_changes(asked_for.chain(inventory).chain([
        (ORPHAN_LABEL, (stays_in_inventory && is_orphaned).then(|| "true".into())),
        (OWNER_LABEL, managed.then(|| label_value(chart.name()))),
        (OWNER_NAMESPACE_LABEL, managed.then(|| chart.own_namespace().into())),
        (OWNER_CLUSTER_LABEL, run.request().filter(|_| chart.is_remote()).map(|it| it.home.clone())),
        (TAKEN_FROM_LABEL, taken_from),
        (PIPELINE_STEP_LABEL, run.declared.pipeline.as_deref().filter(|_| !is_orphaned).map(fingerprint)),
        (PRUNE_VOLUMES_LABEL, for_removal(run.declared.prunes_volumes_when_removed())),
        (PRE_UNINSTALL_LABEL, for_removal(!chart.spec.pre_uninstall.trim().is_empty())),
    ]))
}
