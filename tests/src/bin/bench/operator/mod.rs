//! The operator's benchmarks. The baseline is plain helm: in a bare Job of the same image, or for a burst, with no pod.

mod fleet;
mod meters;
mod preloaded;
mod requests;
mod scale;
mod stage;

use std::time::Duration;

use helm_job_tests::*;
use serde_json::json;

use self::{
    meters::WriteMeter,
    stage::{Stage, seconds},
};
use crate::{Case, measure::verdict};

const STEPS: usize = 5;
const FINE_TICK: Duration = Duration::from_millis(25);
const COARSE_TICK: Duration = Duration::from_millis(200);

pub fn cases() -> Vec<Case> {
    vec![
        Case { name: "operator-requests", run: requests::count },
        Case { name: "operator-latency", run: latency },
        Case { name: "operator-pipeline", run: pipeline },
        Case { name: "operator-burst", run: burst },
        // Last, as they leave namespaces that take minutes to go.
        Case { name: "operator-scale", run: scale },
        Case { name: "operator-fleet", run: fleet },
        Case { name: "operator-preloaded", run: preloaded::measure },
    ]
}

fn against_plain_helm(what: String, [ours, bare]: [f64; 2], target: f64) -> String {
    let ratio = ours / bare;
    format!(
        "{what}: {ours:.2} s, plain helm {bare:.2} s, {ratio:.2}x (at most {target}x: {})",
        verdict(ratio, target)
    )
}

fn figure(what: String, value: f64, unit: &str, target: Option<f64>) -> String {
    let amount = if unit.is_empty() { value.to_string() } else { format!("{value:.2} {unit}") };
    let judged = target.map(|target| format!(" (at most {target}: {})", verdict(value, target)));
    format!("{what}: {amount}{}", judged.unwrap_or_default())
}

fn size(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

fn names(numbers: std::ops::Range<usize>) -> Vec<String> {
    numbers.map(|number| format!("app-{number}")).collect()
}

/// The mean times of both ways, with no Job alive at the start. They take turns, so that a slow spell of the machine hits both.
fn means(stage: &Stage, rounds: usize, ours: impl Fn(usize), bare: impl Fn(usize)) -> [f64; 2] {
    let both = |round| {
        stage.await_no_job();
        [seconds(|| ours(round)), seconds(|| bare(round))]
    };
    let times: Vec<_> = (0..rounds).map(both).collect();
    [0, 1].map(|way| times.iter().map(|pair| pair[way]).sum::<f64>() / rounds as f64)
}

fn latency() -> Vec<String> {
    let (stage, rounds) = (Stage::new(FINE_TICK), size("BENCH_ROUNDS", 20));
    let times = means(
        &stage,
        rounds,
        |round| stage.helm_chart(&format!("app-{round}")),
        |round| stage.bare_job(&format!("bare-{round}")),
    );
    stage.clear();
    vec![against_plain_helm(format!("HelmChart created to Ready, mean of {rounds}"), times, 0.6)]
}

fn pipeline() -> Vec<String> {
    let (stage, rounds) = (Stage::new(FINE_TICK), size("BENCH_PIPELINES", 3));
    let ours = |round| {
        let name = format!("pipeline-{round}");
        let step =
            |index| json!({"chart": stage.spec()["chart"], "release": {"name": format!("{name}-{index}")}});
        let spec = json!({"pipeline": (0..STEPS).map(step).collect::<Vec<_>>()});
        let object = json!({"apiVersion": API_VERSION, "kind": "HelmPipeline", "metadata": {"name": name}, "spec": spec});
        stage.create("helmpipelines", &object);
        stage.await_ready("helmpipelines", &name);
    };
    let times = means(&stage, rounds, ours, |round| {
        (0..STEPS).for_each(|index| stage.bare_job(&format!("bare-{round}-{index}")))
    });
    stage.clear();
    vec![against_plain_helm(format!("Five-step pipeline, mean of {rounds}"), times, 0.2)]
}

/// Each way has a stage of its own, cleared before the next, as helm reads every Secret of its namespace.
fn burst() -> Vec<String> {
    let names = names(0..size("BENCH_BURST", 100));
    let alone = |work: fn(&Stage, &[String])| {
        let stage = Stage::for_burst(COARSE_TICK);
        let time = seconds(|| work(&stage, &names));
        stage.clear();
        time
    };
    let times = [alone(Stage::helm_charts), alone(Stage::plain_installs)];
    vec![against_plain_helm(format!("{} HelmCharts at once", names.len()), times, 1.3)]
}

/// At a tenth of the size and then at all of it. The Secrets have a namespace of their own, as helm lists those
/// of a release's namespace on every run.
fn scale() -> Vec<String> {
    let (charts, secrets) = (size("BENCH_CHARTS", 1000), size("BENCH_SECRETS", 10_000));
    let (operator, mut meter) = (ExclusiveOperator::take(), WriteMeter::install());
    assert!(list_cluster_wide("helmcharts").is_empty(), "this case needs a cluster with no HelmChart");
    let empty = scale::restart(&operator, &mut meter);
    let mut rows = vec![
        figure("Peak RSS, empty".into(), empty.peak_rss, "MiB", Some(16.0)),
        figure("Restart to ready, empty".into(), empty.seconds, "s", None),
    ];

    let (stage, unrelated) = (Stage::new(COARSE_TICK), Namespace::restricted());
    let mut totals = Vec::new();
    for (from, to) in [(0, 1), (1, 10)] {
        let (first, count) = (charts * from / 10, charts * to / 10);
        scale::add_unrelated_secrets(&unrelated, secrets * from / 10..secrets * to / 10);
        let at = format!("{count} HelmCharts, {} Secrets", secrets * to / 10);
        let installing = totals.last().unwrap_or(&0.0) + seconds(|| stage.helm_charts(&names(first..count)));
        totals.push(installing);
        let busy_rss = meters::peak_rss();
        assert!(meter.take().other > 0.0, "the meter misses the operator's writes");
        rows.push(figure(format!("Installing all of {count} HelmCharts"), installing, "s", None));
        stage.await_no_job();
        let restart = scale::restart(&operator, &mut meter);
        let is_ready = |chart: &&_| condition(chart, "Ready")["status"] == "True";
        assert_eq!(stage.ns.list("helmcharts").iter().filter(is_ready).count(), count + 1);
        rows.extend([
            figure(format!("Peak RSS, {at}"), restart.peak_rss.max(busy_rss), "MiB", Some(32.0)),
            figure(format!("Restart to ready, {at}"), restart.seconds, "s", None),
            figure(format!("Jobs from a restart and 15 s at rest, {at}"), restart.jobs as f64, "", Some(0.0)),
            figure(format!("Writes but the Lease in that time, {at}"), restart.writes, "", Some(0.0)),
        ]);
    }
    rows.push(figure("Ten times the HelmCharts".into(), totals[1] / totals[0], "times as long", Some(11.0)));
    rows
}

/// At a tenth of the size and then at all of it, each with an operator that has just started.
fn fleet() -> Vec<String> {
    let (operator, members) = (ExclusiveOperator::take(), size("BENCH_MEMBERS", 1000));
    let mut rows = Vec::new();
    let [small, large] = [members / 10, members].map(|count| {
        let found = fleet::roll_out(&operator, count);
        rows.extend([
            figure(format!("Installing {count} members in three waves"), found.seconds, "s", None),
            figure(format!("Peak RSS, {count} members"), found.peak_rss, "MiB", Some(48.0)),
            figure(format!("Jobs left, {count} members"), found.jobs_left as f64, "", None),
            figure(
                format!("Largest status of the pipeline, {count} members"),
                found.status_kib,
                "KiB",
                Some(64.0),
            ),
            figure(
                format!("Widest line of `status`, {count} members"),
                found.columns as f64,
                "",
                Some(100.0),
            ),
        ]);
        found.seconds
    });
    rows.push(figure("Ten times the members".into(), large / small, "times as long", Some(12.0)));
    rows
}
