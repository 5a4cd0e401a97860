//! `plan`.

use std::cell::{Cell, RefCell};

use helm_job_api::{Reason, Report};
use serde_json::{Value, json};

use super::{
    CHANGES_FOUND,
    batch::removed_steps,
    plan_output::{self, Change},
};
use crate::{
    Result,
    cli::{PlanArgs, PlanOutput},
    commands::reporter::{Reporter, record_failure},
    input::Declaration,
    os::{redact, stop, ui},
    release::{self, Preview, Run},
    render::context::Context,
};

fn summary(declared: &Declaration, preview: &Preview, report: &Report, changes: &[Change]) -> String {
    let release = format!("release `{}`", declared.release());
    let Some(operation) = preview.operation else { return format!("{release} is up to date") };
    let chart = report.chart.clone().unwrap_or_default();
    let from = preview
        .from_version
        .as_ref()
        .filter(|from| **from != chart.version)
        .map(|from| format!("{from} -> "))
        .unwrap_or_default();
    let [create, update, delete] = ["create", "update", "delete"]
        .map(|action| changes.iter().filter(|change| change.action == action).count());
    format!(
        "{operation} {release} ({} {from}{}): {create} to create, {update} to update, {delete} to delete",
        chart.name, chart.version
    )
}

/// Plans every release, even after one has failed.
pub async fn run(
    context: &Context,
    declarations: &[Declaration],
    args: &PlanArgs,
    reporter: &Reporter,
) -> Result<u8> {
    let (mut failure_code, mut has_changes) = (None, false);
    let mut markdown_room = plan_output::MARKDOWN_BYTES;
    let mut show = |report: Report, changes: &[Change]| {
        has_changes |= report.reason == Reason::Planned;
        failure_code = failure_code.or(Some(report.outcome.exit_code()).filter(|code| *code != 0));
        let message = redact::text(&report.message);
        let is_failure = report.outcome.exit_code() != 0;
        let mut line: Value = serde_json::from_str(&reporter.finish(report)).unwrap_or_default();
        match args.output {
            PlanOutput::Text if is_failure => Ok(()),
            PlanOutput::Text => ui::data(&plan_output::text(&message, changes)),
            PlanOutput::Markdown => ui::data(&plan_output::markdown(&message, changes, &mut markdown_room)),
            PlanOutput::Json => {
                line["changes"] = json!(changes);
                ui::data(&format!("{line}\n"))
            }
        }
    };
    for declared in declarations {
        let (report, changed) = (RefCell::new(Report::new(Reason::Unchanged, "")), Cell::new(false));
        let planned = async {
            let run = Run::new(context, declared, &report, &changed).await?;
            if declared.chart.spec.is_suspended() {
                Ok(Preview::default())
            } else {
                release::preview(&run).await
            }
        };
        let result = Box::pin(planned).await;
        let mut report = report.into_inner();
        let changes = result.as_ref().map(plan_output::changes).unwrap_or_default();
        match &result {
            Ok(_) if declared.chart.spec.is_suspended() => {
                report.message = format!("release `{}` is suspended", declared.release())
            }
            Ok(preview) => {
                report.message = summary(declared, preview, &report, &changes);
                report.reason = preview.operation.map_or(Reason::Unchanged, |_| Reason::Planned);
            }
            Err(failure) => {
                ui::error(failure);
                record_failure(&mut report, failure, false);
            }
        }
        show(report, &changes)?;
        stop::check()?;
    }
    for removed in removed_steps(context, declarations).await? {
        show(
            Report::new(
                Reason::Planned,
                format!("uninstall release `{}`, which is no longer a step", removed.release()),
            ),
            &[],
        )?;
    }
    Ok(failure_code.unwrap_or(if has_changes && args.exit_code { CHANGES_FOUND } else { 0 }))
}
