//! What earlier releases stored opens whole, and starts no run.

use helm_job_api::{names::APPROVE_ANNOTATION, status::Run};
use k8s_openapi::api::core::v1::Secret;

use super::*;
use crate::{
    decide::{progress::Progress, sharing},
    model::views::InputView,
};

fn opened(text: &str) -> World {
    let stored: Stored = serde_json::from_str(text).unwrap();
    let original: Value = text.parse().unwrap();
    for part in ["spec", "export", "status"] {
        assert_eq!(json!(stored.chart)[part], original[part]);
    }
    let status = stored.chart.status.clone().unwrap();
    World { stored: stored.into(), status, ..World::new() }.record(1, State::Completed)
}

#[test]
fn a_ready_helmchart_of_format_1_stays_ready() {
    check([(opened(include_str!("../../../../tests/stored/v1/helmchart.json")), "Ready Installed")]);
}

#[test]
fn a_plan_of_format_2_waits_on_and_can_be_approved() {
    let chart = Reference { kind: DataKind::ConfigMap, key: Key::new("stored-v2", "chart") };
    let waiting = || {
        opened(include_str!("../../../../tests/stored/v2/helmchart.json"))
            .with(|world| drop(world.facts.versions.insert(chart.clone(), Some("529".into()))))
    };
    check([
        (waiting(), "Suspended AwaitingApproval"),
        (waiting().annotated(APPROVE_ANNOTATION, "47f045bf2532"), "Apply #3 retry 0 approved"),
    ]);
}

#[test]
fn the_report_of_a_shared_run_of_format_2_arrives() {
    let text = include_str!("../../../../tests/stored/v2/shared-input.json");
    let input = InputView::of(serde_json::from_str::<Secret>(text).unwrap().metadata);
    assert_eq!((&*input.job, &input.chart), ("helm-runs-b91afbc9a0", &Key::new("stored-v2", "web")));
    let posted: Value = input.report.as_ref().unwrap().parse().unwrap();
    let facts = Facts { input: Some(input), ..Facts::default() };
    let run = Run { shared: Some(SharedJob::default()), ..Run::default() };
    let Ok(Progress::Ended(report)) = sharing::standing("job", &run, &facts, true) else { panic!("no end") };
    assert_eq!(json!(report), posted);
}
