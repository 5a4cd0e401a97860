//! `approval: Manual`: a run plans before it writes, and goes on only if that plan is the approved one.

mod stored;

use helm_job_api::{Reason, names::hash, report::PlanInfo, status::Approval};
use job_runner_core::{
    Failure, Result,
    address::Address,
    formats::diff,
    plan::guards::Judged,
    record::{History, has_labels},
};
use serde_json::json;
pub use stored::StoredPlan;

use crate::{
    export, owner,
    planning::{self, Change, Deed, Plan, Planned, Purpose},
    render::Inputs,
    run::{Done, ReleaseRun},
    transaction::{self, Writer},
};

pub enum Gate {
    /// With what the plan rested on, if there was one.
    Open(Option<Basis>),
    Closed(Done),
}

pub struct Basis {
    inputs: String,
    revision: u32,
}

impl Basis {
    /// The run loads its inputs again, and takes the Lease only after it has planned.
    pub fn confirm(&self, run: &ReleaseRun<'_>, inputs: &Inputs, history: &History) -> Result<()> {
        if (&inputs.digest(), history.revision()) == (&self.inputs, self.revision) {
            return Ok(());
        }
        let message = format!("{run} or its inputs changed just after they were compared with the plan");
        Err(Failure::new(Reason::ReleaseBusy, message, "the next run makes a new plan"))
    }
}

/// On the command line, to run `apply` is to approve.
pub fn is_needed(run: &ReleaseRun<'_>) -> bool {
    run.request().is_some() && run.spec().needs_approval()
}

/// What is the same in every render of one plan. A chart may generate values, keys and the names of what it creates.
fn shape(object: &Planned) -> String {
    let name = if object.deed == Deed::Create { "" } else { &object.id.name };
    let sides = object.before.as_ref().zip(object.after.as_ref()).filter(|_| !object.is_hook);
    let fields = sides.map(|(before, after)| diff::pointers(before, after).len());
    json!([object.deed.to_string(), object.is_hook, object.id.kind, object.id.namespace, name, fields])
        .to_string()
}

fn info(plan: &Plan, history: &History) -> PlanInfo {
    let mut shapes: Vec<_> = plan.objects.iter().map(shape).collect();
    shapes.sort();
    let release = history.last().map(|last| (last.revision, last.status, history.body.seal()));
    let whole = json!([plan.operation.map(|it| it.to_string()), plan.inputs, plan.effect, release, shapes]);
    PlanInfo {
        create: plan.count(Deed::Create) as u32,
        update: (plan.count(Deed::Update) + plan.count(Deed::Replace)) as u32,
        delete: plan.count(Deed::Delete) as u32,
        revision: history.revision(),
        inputs: hash(&plan.inputs, 32),
        digest: hash(&whole.to_string(), 32),
        ..PlanInfo::default()
    }
}

/// An attempt that failed leaves other effects to do. `is_left_by_attempt`: the newest revision is from one of ours.
fn covers(
    Approval { plan: approved, is_retry }: &Approval,
    now: &PlanInfo,
    is_left_by_attempt: bool,
) -> bool {
    let is_continued = match now.revision.cmp(&approved.revision) {
        std::cmp::Ordering::Equal => *is_retry,
        std::cmp::Ordering::Greater => is_left_by_attempt,
        std::cmp::Ordering::Less => false,
    };
    now.digest == approved.digest || now.inputs == approved.inputs && is_continued
}

/// `None` if the plan is approved. Otherwise it is reported, and its diff is kept. `besides` is what no object shows.
async fn hold(writer: &Writer<'_>, plan: &Plan, history: &History, besides: &[String]) -> Option<Done> {
    let (run, mut info) = (writer.run, info(plan, history));
    let approval = run.request()?.approval.as_ref();
    let is_made = matches!(plan.operation, Some(Purpose::Export | Purpose::Labels));
    if let Some(approval) =
        approval.filter(|it| covers(it, &info, is_made || history.ends_in_unfinished_run()))
    {
        run.progress().note(format!("plan {} is approved", approval.plan.id));
        return None;
    }
    let mut message = plan.summary(&run.declared.full_release(), run.report().chart.as_ref(), str::to_owned);
    message.extend(besides.iter().map(|remark| format!("; {remark}")));
    let warnings = run.progress().take_warnings();
    run.progress().keep_warnings(warnings.clone());
    if let Some(void) = approval {
        run.progress().warn(format!(
            "plan {} no longer holds, as the chart, the values or the release have changed",
            void.plan.id
        ));
    }
    let of_scripts = scripts(run, plan).map(|(name, text)| Change::of_script(name, text));
    match (StoredPlan::new(&message, warnings, plan.changes().into_iter().chain(of_scripts).collect()))
        .keep(writer)
        .await
    {
        Ok(digest) => info.diff_digest = digest,
        Err(failure) => run.progress().warn(format!("cannot keep the plan's diff: {}", failure.message)),
    }
    run.report().plan = Some(info);
    Some(Done(Reason::AwaitingApproval, message))
}

/// Those that run if the plan is carried out, by name.
fn scripts<'a>(
    run: &ReleaseRun<'a>,
    plan: &Plan,
) -> impl Iterator<Item = (&'static str, &'a String)> + use<'a> {
    let spec = run.spec();
    let both = match plan.operation {
        Some(Purpose::Install | Purpose::Upgrade) => {
            Some([("preInstall", &spec.pre_install), ("postInstall", &spec.post_install)])
        }
        Some(Purpose::Uninstall) => {
            Some([("preUninstall", &spec.pre_uninstall), ("postUninstall", &spec.post_uninstall)])
        }
        _ => None,
    };
    both.into_iter().flatten().filter(|(_, text)| !text.trim().is_empty())
}

fn remarks_on_scripts(run: &ReleaseRun<'_>, plan: &Plan) -> Vec<String> {
    scripts(run, plan).map(|(name, _)| format!("{name} runs")).collect()
}

/// What a new revision does beside its objects.
async fn side_effects(run: &ReleaseRun<'_>, plan: &Plan) -> Vec<String> {
    let mut found = remarks_on_scripts(run, plan);
    if run.spec().release.create_namespace
        && plan.operation == Some(Purpose::Install)
        && matches!(run.target.get_metadata(&Address::namespace(run.namespace())).await, Ok(None))
    {
        found.push(format!("namespace `{}` is created", run.namespace()));
    }
    if plan.changes_stored_hooks && plan.operation == Some(Purpose::Upgrade) {
        found.push("the hooks for a rollback or uninstall change".into());
    }
    let is_export_as_it_is = export::declared(run)
        .await
        .is_ok_and(|it| it.rows().iter().all(|row| planning::planned(row).is_none()));
    found.extend((!is_export_as_it_is).then(|| "the export is written".into()));
    found
}

pub async fn of_apply(writer: &Writer<'_>, force: bool) -> Result<Gate> {
    let run = writer.run;
    if !is_needed(run) {
        return Ok(Gate::Open(None));
    }
    let history = run.history().await?;
    let mut plan = planning::plan_after(run, &history, force, None).await?;
    let makes_revision = matches!(plan.operation, Some(Purpose::Install | Purpose::Upgrade));
    let mut besides = if makes_revision { side_effects(run, &plan).await } else { Vec::new() };
    if history.live().is_some_and(|record| !has_labels(record, &owner::labels(run, &history))) {
        plan.operation.get_or_insert(Purpose::Labels);
        besides.push("the owner or labels of its record change".into());
    }
    let has_effect =
        plan.operation == Some(Purpose::Install) || !plan.objects.is_empty() || !besides.is_empty();
    if has_effect && let Some(planned) = hold(writer, &plan, &history, &besides).await {
        run.report().crds_applied = 0;
        return Ok(Gate::Closed(planned));
    }
    // The apply gives those that still hold.
    run.progress().take_warnings();
    run.report().crds_applied = 0;
    Ok(Gate::Open(Some(Basis { inputs: plan.inputs, revision: history.revision() })))
}

/// `None` if the release may be uninstalled. The operator asks for approval only for a step that its pipeline has lost.
pub async fn of_uninstall(writer: &Writer<'_>, history: &History) -> Result<Option<Done>> {
    if !is_needed(writer.run) {
        return Ok(None);
    }
    let plan = planning::uninstall_after(writer.run, history).await?;
    Ok(hold(writer, &plan, history, &remarks_on_scripts(writer.run, &plan)).await)
}

/// `None` if drifted objects may be put back.
pub async fn of_correction(writer: &Writer<'_>, history: &History, judged: &Judged) -> Option<Done> {
    if !is_needed(writer.run) {
        return None;
    }
    let objects: Vec<_> = judged.rows().iter().filter_map(planning::planned).collect();
    // A correction has no inputs but the drift, so other drift is never its retry.
    let inputs =
        json!(Vec::from_iter(objects.iter().map(|object| (&object.id.name, &object.before)))).to_string();
    let plan = Plan { operation: Some(Purpose::Correct), objects, inputs, ..Plan::default() };
    hold(writer, &plan, history, &[]).await
}

/// Once a run has ended in any other way than with a plan.
pub async fn tidy(writer: &Writer<'_>, result: &Result<Done>) {
    if is_needed(writer.run) && !matches!(result, Ok(Done(Reason::AwaitingApproval, _))) {
        transaction::forget_plan(writer).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_approval_covers_its_plan_and_what_its_own_attempts_leave() {
        let plan = |digest: &str, inputs: &str, revision| PlanInfo {
            digest: digest.into(),
            inputs: inputs.into(),
            revision,
            ..PlanInfo::default()
        };
        for (now, is_retry, is_left_by_attempt, expected) in [
            (plan("d", "i", 3), false, false, true),
            (plan("other", "i", 3), false, true, false),
            (plan("other", "i", 3), true, false, true),
            (plan("other", "i", 4), false, true, true),
            (plan("other", "i", 4), true, false, false),
            (plan("other", "i", 1), true, true, false),
            (plan("other", "newer", 4), true, true, false),
        ] {
            let approval = Approval { plan: plan("d", "i", 3), is_retry };
            assert_eq!(covers(&approval, &now, is_left_by_attempt), expected, "{now:?} {is_retry}");
        }
    }
}
