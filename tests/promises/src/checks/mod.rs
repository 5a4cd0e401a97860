//! One module for each promise.
//!
//! A check of what happens looks at each write or run. A check at rest looks at the cluster once the programs have
//! had their time, and so may find something that is no longer there a moment later.

mod as_helm;
mod ends;
mod exit_codes;
mod gates;
mod listings;
mod lost;
mod owner;
mod plan;
mod report_fields;
mod reports;
mod secrets;
mod status;

use crate::{Event, Finding, History, Stage, change::Moment, timeline::Timeline};

fn at_rest(timeline: &Timeline, at: Moment, stage: Stage) -> Vec<Finding> {
    let mut findings = owner::at_rest(timeline, at);
    findings.extend(status::at_rest(timeline, at));
    findings.extend(ends::at_rest(timeline, at, stage));
    findings.extend(as_helm::at_rest(timeline, at));
    findings
}

fn in_circumstances(history: &History, findings: Vec<Finding>) -> Vec<Finding> {
    findings.into_iter().map(|finding| finding.given(&history.given)).collect()
}

/// Every broken promise of a history.
pub fn judge(history: &History) -> Vec<Finding> {
    let timeline = Timeline::new(history);
    let checks = [
        lost::check,
        plan::check,
        gates::check,
        owner::check,
        reports::check,
        report_fields::check,
        listings::check,
        exit_codes::check,
        secrets::check,
        ends::check,
        as_helm::check,
    ];
    let mut findings: Vec<_> = checks.iter().flat_map(|check| check(&timeline)).collect();
    for (at, event) in timeline.events.iter().enumerate() {
        if let Event::Rest(stage) = event {
            findings.extend(at_rest(&timeline, at, *stage));
        }
    }
    findings.sort();
    findings.dedup();
    in_circumstances(history, findings)
}

/// What an [`Event::Rest`] at the end of the history would add.
pub fn judge_at_rest(history: &History, stage: Stage) -> Vec<Finding> {
    let timeline = Timeline::new(history);
    in_circumstances(history, at_rest(&timeline, timeline.end(), stage))
}

/// What the checks of "Reports are true" judge. Anything else that a history shows is a finding.
pub struct Judged {
    pub columns: Vec<&'static str>,
    pub report_fields: Vec<&'static str>,
    pub exit_codes: Vec<i32>,
}

pub fn judged() -> Judged {
    let of_jobs = report_fields::JOB_FIELDS.map(|it| it.0);
    Judged {
        columns: listings::COLUMNS.map(|it| it.0).into(),
        report_fields: report_fields::FIELDS.map(|it| it.0).into_iter().chain(of_jobs).collect(),
        exit_codes: exit_codes::CODES.map(|it| it.0).into(),
    }
}
