//! Objects for unit tests.

use clap::Parser;
use helm_job_api::{
    HelmChart, Reason, Report,
    status::{Action, HelmChartStatus, ReadyTopic, Run},
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    decide::{
        conditions::{self, Readiness, Stage},
        inputs::{Versions, digests},
        record,
        rights::Rights,
    },
    job::manifest,
    model::names::FINALIZER,
    program::Cli,
    settings::Settings,
};

/// The settings of an operator in the namespace `system`.
pub fn settings(flags: &[&str]) -> Settings {
    let mut settings = Cli::parse_from([&["operator"], flags].concat()).settings.with_environment("system");
    settings.proxy.clear();
    settings
}

/// `shop/web`, with our finalizer and, unless `spec` names one, a chart.
pub fn chart(mut spec: Value) -> HelmChart {
    spec.as_object_mut().unwrap().entry("chart").or_insert(json!({"url": "oci://example.com/web"}));
    let metadata = json!({"name": "web", "namespace": "shop", "uid": "chart-uid", "generation": 1, "finalizers": [FINALIZER]});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

/// The HelmChart after a run of its current inputs has ended like this.
pub fn settled(mut chart: HelmChart, stage: Stage, reason: Reason) -> HelmChart {
    chart.metadata.generation = Some(1);
    let (mut status, inputs) =
        (HelmChartStatus::default(), digests(&chart, Action::Apply, &Versions::new()).inputs);
    record::start(&mut status, &chart, Run { inputs, ..Run::default() });
    record::finish(&mut status, &chart, Report::new(reason, "report"), second(0));
    let readiness = Readiness::new(stage, reason, "report").about(ReadyTopic::RunResult);
    conditions::show(&mut status, &chart, &readiness, second(0));
    HelmChart { status: Some(status), ..chart }
}

pub fn job_json(spec: Value, run: &Run) -> Value {
    json!(manifest::job(&chart(spec), run, &Rights::default(), &Default::default(), &settings(&[]),))
}

pub fn second(count: i64) -> Timestamp {
    Timestamp::from_second(count).unwrap()
}

/// Settings that make a property test quick and the same on every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
