//! `plan`.

use std::{cell::RefCell, collections::HashSet};

use helm_job_api::{Reason, Report, text};
use job_runner_core::{
    Result,
    formats::manifest::ObjectId,
    plan::{Change, Deed, Detail, Plan},
    redact,
};
use job_runner_engine::{
    input::{Declaration, Declarations},
    os::terminal,
    planning::{self, Position},
    render::Workspace,
    run::{ReleaseRun, blank_report},
    verbs::Verb,
};
use serde_json::Value;
use tokio::sync::watch;

use super::{
    CHANGES_FOUND,
    needs::{Gates, Unmet},
    sets::{Inventory, Leftovers},
    side_by_side::SideBySide,
    timing::{Timing, outside_window},
};
use crate::output::{hints, tally::Tally};
use crate::{
    cli::{PlanArgs, PlanOutput},
    output::{
        plan_comment::{self, Comment},
        plan_output,
        reporter::{Reporter, record_failure, with_release},
    },
};
use job_runner_core::Failure;
use job_runner_engine::input::export_of;
use std::collections::HashMap;

/// What is shown of one release.
struct Shown {
    report: Report,
    /// The report's message as markdown, unless it is of a failure.
    heading: Option<String>,
    /// A failure as markdown shows it.
    failure: String,
    changes: Vec<Change>,
}

/// What the plans of one command know of each other.
struct Company<'a> {
    gates: &'a Gates<'a>,
    timing: Timing<'a>,
    /// By the key of each release.
    indexes: HashMap<String, usize>,
    /// For each Secret that is exported, the index of its release.
    exporters: HashMap<String, usize>,
    force: bool,
    detail: Detail,
    is_of_several: bool,
    /// The objects that the files' releases would take or change, each with its kubeconfig.
    claimed: RefCell<HashSet<(Option<String>, ObjectId)>>,
}

impl Company<'_> {
    /// What apply would meet before the release's own turn.
    async fn await_turn(
        &self,
        workspace: &Workspace<'_>,
        declared: &Declaration,
        position: Position<'_>,
    ) -> Result<()> {
        for read in declared.chart.read_by_runner() {
            if let Some(&earlier) =
                self.exporters.get(&read.to_string()).filter(|index| **index < position.index)
            {
                position.await_plan_of(earlier).await;
            }
        }
        match self.gates.first_unmet(workspace, declared).await? {
            Some(Unmet { key, state, is_nowhere: true }) => Err(Failure::new(
                Reason::DependencyNotReady,
                format!("release `{}` would be skipped, because `{key}` {state}", declared.full_release()),
                format!("install `{key}` first, or have this command apply it too"),
            )),
            Some(Unmet { key, state, .. }) => {
                workspace.progress.warn(format!("`{key}` {state}, and this release waits for it"));
                Ok(())
            }
            None => Ok(()),
        }
    }

    /// The release as apply would have it in its turn, with what that would wait for.
    async fn prepare(
        &self,
        workspace: &Workspace<'_>,
        declared: &Declaration,
        position: Position<'_>,
    ) -> Result<Declaration> {
        self.await_turn(workspace, declared, position).await?;
        for key in self.timing.sources_of(declared) {
            if let Some(&earlier) = self.indexes.get(&key).filter(|index| **index < position.index) {
                position.await_plan_of(earlier).await;
            }
        }
        self.timing.prepare(workspace, declared).await
    }

    /// An uninstall comes last, and leaves what another release has adopted by then.
    fn reconcile(&self, declared: &Declaration, plan: &mut Plan, is_uninstall: bool) {
        let (cluster, mut claimed) = (declared.cluster(), self.claimed.borrow_mut());
        for object in plan.objects_mut().filter(|object| !object.is_hook) {
            let key = (cluster.clone(), object.id.clone());
            match object.deed {
                Deed::Update | Deed::Replace if !is_uninstall => _ = claimed.insert(key),
                Deed::Delete if is_uninstall && claimed.contains(&key) => object.deed = Deed::Keep,
                _ => {}
            }
        }
    }
}

/// `position` is `None` for a removed step or file.
async fn plan_one(
    workspace: &Workspace<'_>,
    declared: &Declaration,
    position: Option<Position<'_>>,
    company: &Company<'_>,
) -> Shown {
    let mut report = blank_report(&declared.chart);
    let planned = async {
        let mut prepared = match position {
            Some(position) => company.prepare(workspace, declared, position).await?,
            None => Declaration { hold: outside_window(declared), ..declared.clone() },
        };
        let (hold, declared) = (prepared.hold.take(), &prepared);
        let workspace = &workspace.aimed_at(declared).await?;
        let run = ReleaseRun::open(workspace, declared).await?;
        let plan = match position {
            Some(_) => planning::plan(&run, company.force, position).await,
            None => planning::plan_uninstall(&run).await,
        };
        report.clone_from(&run.report());
        if let Some(hold) = hold.filter(|_| plan.as_ref().is_ok_and(|plan| plan.operation.is_some())) {
            workspace.progress.warn(format!("apply would not make this change yet: {}", hold.message));
        }
        plan
    };
    let mut result = Box::pin(planned).await.map_err(|failure| hints::addressed(failure, declared));
    let (release, is_suspended) = (declared.full_release(), declared.chart.spec.is_suspended());
    if !is_suspended && let Ok(plan) = &mut result {
        company.reconcile(declared, plan, position.is_none());
    }
    if is_suspended && let Err(failure) = &result {
        workspace
            .progress
            .warn(format!("release `{release}` could not be applied as it is: {}", failure.message));
    }
    let summary = |quoted| match &result {
        Ok(plan) if is_suspended && plan.operation.is_some() => Some(format!(
            "{}; it is suspended, so this waits until it is resumed",
            plan.summary(&release, report.chart.as_ref(), quoted)
        )),
        _ if is_suspended => Some(format!("release `{release}` is suspended")),
        Ok(plan) => Some(plan.summary(&release, report.chart.as_ref(), quoted)),
        Err(_) => None,
    };
    let (message, heading) = (summary(str::to_owned), summary(plan_comment::quoted));
    report.warnings = workspace.progress.take_warnings();
    let mut shown_failure = String::new();
    match &result {
        Err(failure) if !is_suspended => {
            let named = with_release(failure, company.is_of_several.then_some(declared));
            workspace.progress.error(&named);
            shown_failure = format!("{}\nhint: {}", named.message, named.hint);
            record_failure(&mut report, failure, false);
        }
        _ => {
            let has_changes = result.as_ref().is_ok_and(|plan| plan.operation.is_some());
            report.reason = if has_changes { Reason::Planned } else { Reason::Unchanged };
            report.message = message.unwrap_or_default();
        }
    }
    Shown {
        report,
        heading,
        failure: shown_failure,
        changes: result.as_ref().map(|plan| plan.changes(company.detail)).unwrap_or_default(),
    }
}

struct Printer<'a> {
    output: PlanOutput,
    reporter: &'a Reporter,
    comment: Comment,
    tally: Tally,
    has_changes: bool,
    failure_code: Option<u8>,
}

impl Printer<'_> {
    fn show(&mut self, Shown { report, heading, failure, changes }: Shown) -> Result<()> {
        let code = Some(report.outcome.exit_code()).filter(|code| *code != 0);
        self.has_changes |= report.reason == Reason::Planned;
        self.failure_code = self.failure_code.or(code);
        let message = text::plain(&redact::text(&report.message));
        let warnings = report.warnings.clone();
        self.tally.add(&report);
        let mut line: Value = serde_json::from_str(&self.reporter.finish(report)).unwrap_or_default();
        match self.output {
            PlanOutput::Text if code.is_some() => Ok(()),
            PlanOutput::Text => terminal::data(&plan_output::text(&message, &changes)),
            PlanOutput::Markdown => terminal::data(&match heading {
                Some(heading) => self.comment.plan(&redact::text(&heading), &warnings, &changes),
                None => self.comment.failure(&text::plain(&redact::text(&failure))),
            }),
            PlanOutput::Json => {
                // A report has room for only a few.
                if line["warnings"].as_array().is_some_and(|few| few.len() < warnings.len()) {
                    line["warnings"] = warnings.into();
                }
                Change::add_to_report(&Change::with_scripts_as_side_effects(changes), &mut line);
                terminal::data(&format!("{line}\n"))
            }
        }
    }
}

/// Plans every release, even after one has failed.
pub async fn run(
    all: &SideBySide<'_>,
    declarations: &Declarations,
    inventory: Option<&Inventory<'_>>,
    args: &PlanArgs,
    reporter: &Reporter,
) -> Result<u8> {
    let mut printer = Printer {
        output: args.output,
        reporter,
        comment: Comment::default(),
        tally: Tally::default(),
        has_changes: false,
        failure_code: None,
    };
    let workspace = all.workspace;
    workspace.helm.require_supported().await?;
    let leftovers = Leftovers::find(workspace, declarations, inventory, Verb::Apply { force: false }).await?;
    let removals = leftovers.removals();
    let count = all.releases.len() + removals.len();
    let exports = all.releases.iter().enumerate();
    let verb = Verb::Apply { force: args.force };
    let gates = &Gates::new(declarations, verb);
    let company = Company {
        gates,
        timing: Timing::new(declarations, gates, verb, false),
        indexes: all.releases.iter().map(Declaration::key).zip(0..).collect(),
        exporters: exports
            .filter_map(|(index, it)| Some((export_of(&it.chart)?.to_string(), index)))
            .collect(),
        force: args.force,
        detail: Detail::of(args.full),
        is_of_several: count > 1,
        claimed: RefCell::default(),
    };
    let changes = watch::Sender::new(vec![None; all.releases.len()]);
    let plan = async |index: usize, workspace: &Workspace<'_>| {
        let shown =
            plan_one(workspace, &all.releases[index], Some(Position { index, changes: &changes }), &company)
                .await;
        company.timing.note(&all.releases[index], &shown.report);
        changes.send_modify(|known| known[index] = Some(shown.report.reason == Reason::Planned));
        shown
    };
    let mut printed = Ok(());
    let print = |shown| printed = printed.clone().and_then(|()| printer.show(shown));
    all.run(plan, |_| workspace.cancellation.check().is_err(), print).await;
    printed.and(workspace.cancellation.check())?;
    leftovers.failure.map_or(Ok(()), Err)?;
    for removed in removals {
        if removed.verb == Verb::Uninstall {
            printer.show(
                plan_one(&workspace.for_run(Default::default()), &removed.declared, None, &company).await,
            )?;
        } else {
            workspace.progress.note(format!(
                "release `{}` is no longer {}, and would be left installed",
                removed.declared.full_release(),
                removed.declared.former_place()
            ));
        }
    }
    terminal::data(&printer.comment.end())?;
    printer.tally.line(0).inspect(|line| workspace.progress.note(line));
    Ok(printer.failure_code.unwrap_or(if printer.has_changes && args.exit_code { CHANGES_FOUND } else { 0 }))
}
