//! What an apply would do: its judged effects, with nothing written.

mod changes;
mod generated;
pub(crate) mod removal;
pub(crate) mod revision;

pub use changes::Change;
use helm_job_api::names::LAST_APPLIED_ANNOTATION;
use job_runner_core::{
    Result,
    address::Address,
    formats::manifest::{Document, Event, ObjectId},
    plan::{
        effects::{Action, DryRunOutcome, DryRunScope, Intent, Operation, Role, Subject, Terms, marks},
        guards::{Keep, Ruled, Ruling, Verdict},
    },
    record::{History, Past},
    repair::merge,
};
use serde_json::{Value, json};
use tokio::sync::watch;

use self::revision::NextRevision;
use crate::{export, observe, owner, run::ReleaseRun, secrets};

#[derive(Default)]
pub struct Plan {
    /// What would be done to the release, if anything.
    pub operation: Option<Purpose>,
    /// The version of the chart that is installed now.
    pub from_version: Option<String>,
    /// By kind and name.
    pub objects: Vec<Planned>,
    /// For an uninstall: where the release no longer is.
    pub(super) former_place: &'static str,
    /// The digest of the chart, the values and the scripts.
    pub(super) inputs: String,
    /// What the post-renderers changed.
    pub(super) effect: Option<String>,
    /// The hooks that a later rollback or uninstall would run are not those of today.
    pub(super) changes_stored_hooks: bool,
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Purpose {
    Install,
    Upgrade,
    Uninstall,
    #[strum(to_string = "update the export of")]
    Export,
    #[strum(to_string = "set the labels of")]
    Labels,
    #[strum(to_string = "correct the drift of")]
    Correct,
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Deed {
    Create,
    Update,
    Replace,
    Delete,
    /// Helm would have deleted it.
    Keep,
}

pub struct Planned {
    pub deed: Deed,
    pub id: ObjectId,
    pub is_hook: bool,
    /// A hook that helm deletes once it has run.
    pub is_transient: bool,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// Where a release stands among those that are planned together.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub index: usize,
    /// For each release that has been planned, whether it would change.
    pub changes: &'a watch::Sender<Vec<Option<bool>>>,
}

impl Position<'_> {
    /// Waits for as many of the earlier plans as it takes to tell.
    async fn follows_changes(self) -> bool {
        let has = |changes: &[Option<bool>], wanted| changes[..self.index].contains(&wanted);
        let mut changes = self.changes.subscribe();
        let known = changes.wait_for(|changes| has(changes, Some(true)) || !has(changes, None)).await;
        known.is_ok_and(|changes| has(&changes, Some(true)))
    }
}

/// The live object before and after, as far as the chart has to do with it.
fn sides(subject: &Subject) -> Option<[Value; 2]> {
    let mut before = subject.live.clone()?;
    let mut after = subject.after.clone().unwrap_or_else(|| before.clone());
    if subject.was_retained() && subject.role != Role::Hook {
        merge::apply_patch(&mut after, &marks::take_back(&before, &subject.wanted, &[]));
    }
    for side in [&mut before, &mut after] {
        // It holds a Secret's data in plain text.
        side.pointer_mut("/metadata/annotations")
            .and_then(Value::as_object_mut)
            .map(|all| all.remove(LAST_APPLIED_ANNOTATION));
        side.as_object_mut().map(|fields| fields.remove("status"));
    }
    let own = marks::as_stored(&subject.document);
    let manifests = [subject.previous(), vec![&own]].concat();
    Some(
        [(&before, &after), (&after, &before)]
            .map(|(side, other)| merge::excerpt(side, other, &manifests, subject.lists())),
    )
}

pub(super) fn planned(Ruled { action, subject, verdict }: &Ruled) -> Option<Planned> {
    let is_hook = subject.role == Role::Hook;
    let is_corrected = subject.after.is_some() && subject.after != subject.live;
    let deed = match (verdict, action) {
        (_, Action::Unchanged) | (Verdict::Keep(Keep::NewRole | Keep::Unserved | Keep::NoRights), _) => {
            return None;
        }
        (Verdict::Keep(Keep::AlreadyMade), _) if is_corrected => Deed::Update,
        (Verdict::Keep(_), _) => Deed::Keep,
        (_, Action::Create) => Deed::Create,
        (Verdict::InPlace, _) | (_, Action::Update) => Deed::Update,
        (_, Action::Replace) => Deed::Replace,
        (_, Action::Delete) => Deed::Delete,
    };
    let rendered = || Some(subject.document.object());
    let [before, after] = match deed {
        Deed::Keep => [None, None],
        Deed::Create => [None, rendered()],
        Deed::Delete => [rendered(), None],
        _ if is_hook && !matches!(verdict, Verdict::Keep(_)) => {
            [subject.others.last().cloned(), Some(subject.wanted.clone())]
        }
        _ => sides(subject).map(|sides| sides.map(Some)).unwrap_or_default(),
    };
    let is_transient =
        is_hook && subject.document.hook().is_transient && matches!(verdict, Verdict::Allow | Verdict::Wait);
    Some(Planned { deed, id: subject.id.clone(), is_hook, is_transient, before, after })
}

/// Also gives the warnings that the run would, and says what could not be tried.
fn objects(run: &ReleaseRun<'_>, ruling: &Ruling) -> Vec<Planned> {
    ruling.warnings(run.spec()).iter().for_each(|warning| run.progress().warn(warning));
    if let Some(hook) = ruling.awaited_hook() {
        run.progress()
            .warn(format!("hook {} is still running; apply would wait for it", hook.subject.document));
    }
    let untried = |row: &Ruled| match &row.subject.dry_run {
        DryRunOutcome::Unknown(cause) => Some(format!("{}: {cause}", row.subject.document)),
        _ => None,
    };
    if let [first, rest @ ..] = &ruling.rows().iter().filter_map(untried).collect::<Vec<_>>()[..] {
        let more = if rest.is_empty() { String::new() } else { format!(" (and {} more)", rest.len()) };
        run.progress()
            .warn(format!("a dry run cannot tell yet whether the API server will take {first}{more}"));
    }
    let mut objects: Vec<_> = ruling.rows().iter().filter_map(planned).collect();
    objects.sort_by(|one, other| (&one.id, one.is_hook).cmp(&(&other.id, other.is_hook)));
    objects
}

/// The hooks that helm runs from a record, at some later time.
fn stored_hooks(hooks: &[Document]) -> Vec<String> {
    let events = [Event::PreRollback, Event::PostRollback, Event::PreDelete, Event::PostDelete];
    let stored = hooks.iter().filter(|hook| hook.hook().runs_at(&events).next().is_some());
    let mut texts: Vec<_> = stored.map(|hook| hook.object().to_string()).collect();
    texts.sort();
    texts
}

/// For the command line. Of a release that the operator manages, it is what the operator would do.
pub async fn plan(run: &ReleaseRun<'_>, force: bool, position: Option<Position<'_>>) -> Result<Plan> {
    let history = run.history().await?;
    if let Some(owner) = owner::stand_in(run, &history).await {
        run.progress()
            .note(format!("{run} is managed by HelmChart `{owner}`, so only the operator applies this"));
    }
    plan_after(run, &history, force, position).await
}

pub(super) async fn plan_after(
    run: &ReleaseRun<'_>,
    history: &History,
    force: bool,
    position: Option<Position<'_>>,
) -> Result<Plan> {
    let inputs = revision::load_inputs(run, history).await?;
    let digest = inputs.digest();
    if !force && revision::is_current(&inputs, history).await? {
        // With a new revision, the export is known only afterwards.
        let objects = objects(run, &*export::declared(run).await?);
        let operation = (!objects.is_empty()).then_some(Purpose::Export);
        return Ok(Plan { operation, objects, inputs: digest, ..Plan::default() });
    }
    let mut next = NextRevision::new(run, inputs, history).await?;
    next.terms.is_preview = true;
    next.terms.dry_run_scope = DryRunScope::Everything;
    let unfinished = history.last().filter(|record| record.status.is_unfinished());
    if let Some(record) = unfinished {
        run.progress().warn(format!(
            "revision {} is {}; apply would wait for its writer, or repair it",
            record.revision, record.status
        ));
    }
    let rendered = next.render.preview(unfinished.is_some()).await?;
    run.report().images_pinned = rendered.images_pinned;
    let effect = rendered.effect.clone();
    let hooks_before = next.past.base.as_ref().map(|base| base.hook_documents()).unwrap_or_default();
    let changes_stored_hooks =
        run.spec().runs_chart_hooks() && stored_hooks(&rendered.hooks) != stored_hooks(&hooks_before);
    if let Some(position) = position {
        next.terms.follows_changes = position.follows_changes().await;
    }
    next.terms.follows_dependencies = next.terms.follows_changes && !run.declared.needs.is_empty();
    let objects = objects(run, &observe::rule(run, &next.intent(run, rendered).await?).await?);

    let is_written =
        |object: &&Planned| object.id.kind == "CustomResourceDefinition" && object.deed != Deed::Keep;
    run.report().crds_applied = objects.iter().filter(is_written).count();
    let namespace = run.namespace();
    let makes_namespace = run.spec().release.create_namespace
        || objects.iter().any(|it| it.id.kind == "Namespace" && it.id.name == namespace);
    if !makes_namespace && matches!(run.target.get_metadata(&Address::namespace(namespace)).await, Ok(None)) {
        run.progress().warn(format!(
            "namespace `{namespace}` does not exist; apply needs it, or release.createNamespace"
        ));
    }
    let operation =
        if next.terms.operation == Operation::Upgrade { Purpose::Upgrade } else { Purpose::Install };
    Ok(Plan {
        operation: Some(operation),
        from_version: history.installed_chart().map(|(_, version)| version.into()),
        objects,
        inputs: digest,
        effect,
        changes_stored_hooks,
        ..Plan::default()
    })
}

/// What putting drifted objects back would change. It is empty unless a run completed the newest revision.
pub async fn plan_correction(run: &ReleaseRun<'_>) -> Result<Plan> {
    let history = run.history().await?;
    if history.completed_inputs().is_none() {
        return Ok(Plan::default());
    }
    let (terms, past) =
        (Terms { operation: Operation::Correct, is_preview: true, ..Terms::default() }, Past::default());
    let ruling =
        observe::rule(run, &Intent { objects: history.body.objects()?, ..Intent::new(terms, &past) }).await?;
    let objects: Vec<_> =
        ruling.rows().iter().filter_map(planned).filter(|it| it.deed != Deed::Keep).collect();
    Ok(Plan { operation: (!objects.is_empty()).then_some(Purpose::Correct), objects, ..Plan::default() })
}

/// For the release of a removed step or file. Of one that the operator manages, it is what the operator would do.
pub async fn plan_uninstall(run: &ReleaseRun<'_>) -> Result<Plan> {
    let history = run.history().await?;
    if run.declared.is_from_cluster {
        owner::stand_in(run, &history).await;
    }
    if removal::nothing_to_do(run, &history).await?.is_some() {
        return Ok(Plan::default());
    }
    secrets::learn_without_inputs(run, &history).await;
    uninstall_after(run, &history).await
}

/// The values may not be at hand to be masked, so no object's content is given.
pub(super) async fn uninstall_after(run: &ReleaseRun<'_>, history: &History) -> Result<Plan> {
    let past = removal::past(run, history).await?;
    let mut intent = removal::intent(run, history, &past);
    intent.terms.is_preview = true;
    let mut all = objects(run, &observe::rule(run, &intent).await?);
    all.extend(objects(run, &*export::removal(run).await?));
    let spec = run.spec();
    Ok(Plan {
        operation: Some(Purpose::Uninstall),
        objects: all.into_iter().map(|object| Planned { before: None, after: None, ..object }).collect(),
        former_place: run.declared.former_place(),
        inputs: json!([spec.pre_uninstall, spec.post_uninstall, spec.prune_volumes, spec.chart_hooks])
            .to_string(),
        ..Plan::default()
    })
}
