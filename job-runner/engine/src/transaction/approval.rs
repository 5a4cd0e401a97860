//! `approval: Manual`: a run lists its plan before it writes, and goes on only if an approval covers that.

use helm_job_api::{Reason, names::hash, report::PlanInfo, status::Approval};
use job_runner_core::{
    Result,
    api_error::unless_forbidden,
    plan::{Allowance, Deed, Detail, Plan, effects::Operation},
    record::History,
    redact,
};
use serde_json::json;

use super::writer::Writer;
use crate::{
    planning::Proposal,
    run::{Done, ReleaseRun},
    store::StoredPlan,
};

pub(super) enum Gate {
    Open,
    Closed(Done),
}

/// What has become of the approval that the run was started with.
#[derive(Default)]
pub(super) struct Approvals {
    /// It has let a plan through, which may be made again under the Lease.
    is_accepted: bool,
    /// The run was about to write something else.
    is_withdrawn: bool,
}

/// On the command line, to run `apply` is to approve.
fn is_needed(run: &ReleaseRun<'_>) -> bool {
    run.request().is_some() && run.spec().needs_approval()
}

fn release_digest(history: &History) -> String {
    let newest = history.last().map(|last| (last.revision, last.status, history.body.seal()));
    hash(&json!(newest).to_string(), 32)
}

fn info(plan: &Plan, history: &History, allowance: &Allowance) -> PlanInfo {
    let operation = plan.operation.map(|operation| operation.to_string());
    let whole = json!([operation, plan.inputs, release_digest(history), allowance, plan.trimmed_records()]);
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

/// A plan of format 2 has only its diffs to go by.
fn shows_the_same(stored: &StoredPlan, plan: &Plan) -> bool {
    let mut now = plan.changes(Detail::Full);
    now.retain(|change| !change.is_side_effect());
    now.len() == stored.changes.len()
        && now.iter().all(|change| stored.changes.iter().any(|shown| change.was_shown_as(shown)))
}

/// Lists the plan. Its warnings go to the report only if the run stops there, as the run gives those that still hold.
async fn listed(run: &ReleaseRun<'_>, history: &History, proposal: &mut Proposal<'_>) -> Result<Vec<String>> {
    let (result, of_listing) = run.progress().setting_warnings_aside(proposal.list(run, history, None)).await;
    run.report().crds_applied = 0;
    if result.is_err() {
        run.progress().keep_warnings(of_listing.clone());
    }
    result.map(|()| of_listing)
}

/// Reports the plan, and keeps it for `job-runner diff` and for the run that carries it out.
async fn hold(
    run: &ReleaseRun<'_>,
    history: &History,
    plan: &Plan,
    allowance: Allowance,
    warnings: Vec<String>,
) -> Done {
    let mut info = info(plan, history, &allowance);
    let mut message = plan.summary(&run.declared.full_release(), run.report().chart.as_ref(), str::to_owned);
    message.extend(plan.remarks().iter().map(|remark| format!("; {remark}")));
    let changes = plan.stored_changes(Detail::Full);
    let release = release_digest(history);
    let stored = StoredPlan {
        message: redact::text(&message),
        warnings,
        changes,
        allowance: Some(allowance),
        release,
    };
    let uid = run.request().map_or("", |request| &request.uid);
    match stored.keep(run.home, run.chart(), uid).await {
        Ok(digest) => info.diff_digest = digest,
        Err(failure) => run.progress().warn(format!("cannot keep the plan's diff: {}", failure.message)),
    }
    run.report().plan = Some(info);
    Done(Reason::AwaitingApproval, message)
}

impl Approvals {
    pub fn withdraw(&mut self) {
        self.is_withdrawn = true;
    }

    /// Whether the release is as the approved plan found it, or as an attempt at that plan has left it.
    fn has_same_basis(
        &self,
        approval: &Approval,
        stored: &StoredPlan,
        plan: &Plan,
        history: &History,
    ) -> bool {
        let is_left_by_attempt = matches!(plan.operation, Some(Operation::Export | Operation::Labels))
            || history.ends_in_unfinished_run();
        let is_same_release = match history.revision().cmp(&approval.plan.revision) {
            std::cmp::Ordering::Equal => {
                let is_unchanged = stored.allowance.is_none() || stored.release == release_digest(history);
                is_unchanged || approval.is_retry || self.is_accepted
            }
            std::cmp::Ordering::Greater => is_left_by_attempt,
            std::cmp::Ordering::Less => false,
        };
        is_same_release && hash(&plan.inputs, 32) == approval.plan.inputs
    }

    /// The allowance of the approved plan, if its Secret is there and covers this one.
    async fn kept_allowance(
        &self,
        run: &ReleaseRun<'_>,
        approval: &Approval,
        plan: &Plan,
        history: &History,
    ) -> Result<Option<Allowance>> {
        let stored = StoredPlan::read(run.home, run.chart(), &approval.plan.diff_digest).await;
        let stored = unless_forbidden(stored)?.flatten();
        let Some(stored) = stored.filter(|stored| self.has_same_basis(approval, stored, plan, history))
        else {
            return Ok(None);
        };
        if stored.allowance.is_none() {
            return Ok(shows_the_same(&stored, plan).then(|| Allowance::of(plan, run.namespace())));
        }
        // Once its revision is made, what is left of a plan is the export.
        let is_rest =
            plan.operation == Some(Operation::Export) && history.revision() > approval.plan.revision;
        Ok(stored.allowance.and_then(|allowance| match is_rest {
            true => allowance.has_export(run.chart()).then(|| Allowance::of(plan, run.namespace())),
            false => allowance.allows(plan, run.namespace()).then_some(allowance),
        }))
    }

    /// If the gate is open, the writer has what it may write.
    pub async fn check(
        &mut self,
        writer: &Writer<'_>,
        history: &History,
        proposal: &mut Proposal<'_>,
    ) -> Result<Gate> {
        let run = writer.run;
        writer.allowance.take();
        if !is_needed(run) || !proposal.may_need_approval() {
            return Ok(Gate::Open);
        }
        let warnings = listed(run, history, proposal).await?;
        let given = run.request().and_then(|request| request.approval.as_ref());
        let approval = given.filter(|_| !self.is_withdrawn);
        let mut allowance = match approval {
            Some(approval) => self.kept_allowance(run, approval, proposal.plan(), history).await?,
            None => None,
        };
        if allowance.is_none() {
            run.progress().setting_warnings_aside(proposal.mark_generated(history)).await.0?;
            let plan = proposal.plan();
            let own = Allowance::of(plan, run.namespace());
            let is_approved = approval.is_some_and(|it| it.plan.digest == info(plan, history, &own).digest);
            if plan.has_effect() && !is_approved {
                run.progress().keep_warnings(warnings);
                let warnings = run.progress().warnings();
                if let Some(void) = given {
                    run.progress().warn(format!(
                        "plan {} no longer holds, as the chart, the values, the release or what is rendered have changed",
                        void.plan.id
                    ));
                }
                proposal.find_secret_parts(run, history).await?;
                return Ok(Gate::Closed(hold(run, history, proposal.plan(), own, warnings).await));
            }
            allowance = Some(own);
        }
        if let Some(approval) = approval.filter(|_| !self.is_accepted) {
            run.progress().note(format!("plan {} is approved", approval.plan.id));
            self.is_accepted = true;
        }
        writer.allowance.replace(allowance);
        Ok(Gate::Open)
    }

    /// The plan's Secret stays for as long as the plan waits, or another attempt at it may follow.
    pub async fn tidy(&self, run: &ReleaseRun<'_>, result: &Result<Done>) {
        let is_in_use = match result {
            Ok(Done(reason, _)) => *reason == Reason::AwaitingApproval,
            Err(_) => run.request().is_some_and(|request| request.approval.is_some()),
        };
        if is_needed(run) && !is_in_use {
            StoredPlan::forget(run.home, run.chart()).await;
        }
    }
}
