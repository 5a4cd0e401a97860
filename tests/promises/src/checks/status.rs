//! Reports are true: the conditions of a HelmChart at rest.

use serde_json::Value;

use crate::{
    Actor, Finding, Object, Promise, Release,
    change::{Change, Moment},
    run::Run,
    timeline::Timeline,
};

/// The check's name, and what is wrong.
type Untrue = Option<(&'static str, String)>;
type Check = fn(&Timeline, &Value, &Release, Moment) -> Untrue;

/// Any other is a finding.
const CONDITIONS: [(&str, &[Check]); 7] = [
    ("Ready", &[ready_but_not, missing_but_there]),
    ("Reconciling", &[reconciling_wrong]),
    ("Stalled", &[stalled_wrong]),
    ("JobCreated", &[job_created_wrong]),
    ("JobCompleted", &[job_completed_wrong]),
    ("Healthy", &[healthy_but_not, unhealthy_but_up]),
    ("Drifted", &[change_unreported, drifted_but_not]),
];

pub fn at_rest(timeline: &Timeline, at: Moment) -> Vec<Finding> {
    let mut findings = Vec::new();
    for chart in timeline.objects_of_kind("helmchart", at) {
        let last_run = &chart["status"]["lastRun"];
        if chart.is_terminating() || last_run["result"].is_null() && last_run["action"] != "Check" {
            continue;
        }
        let release = chart.declared_release();
        let checks = CONDITIONS.iter().flat_map(|(_, checks)| *checks);
        let kinds = chart.items("/status/conditions").iter().map(|condition| condition.text("/type"));
        let unjudged = kinds.filter(|kind| CONDITIONS.iter().all(|(judged, _)| judged != kind));
        let unjudged = unjudged.map(|kind| ("condition-not-judged", format!("no check judges {kind}")));
        for (check, detail) in checks.filter_map(|check| check(timeline, chart, &release, at)).chain(unjudged)
        {
            findings.push(timeline.finding(Promise::TrueReports, check, &release, at, detail));
        }
    }
    findings
}

/// Of a Deployment.
pub fn is_down(workload: &Value) -> bool {
    !workload.is_terminating()
        && workload["spec"]["replicas"] != 0
        && workload["status"]["availableReplicas"].is_null()
}

/// Nothing can be watched in another cluster.
fn is_watched(chart: &Value) -> bool {
    chart["spec"]["kubeConfig"].is_null()
}

fn ready_but_not(timeline: &Timeline, chart: &Value, release: &Release, at: Moment) -> Untrue {
    if !chart.holds("Ready") {
        return None;
    }
    let Some(newest) = timeline.newest_record(release, at) else {
        return is_watched(chart)
            .then(|| ("ready-but-gone", "its HelmChart is Ready, and it has no records".into()));
    };
    let changes = timeline.changes_of(release, 0..at);
    let maker = changes.iter().rfind(|change| change.creates_record())?;
    let detail =
        format!("its HelmChart is Ready, and the revision that its last run made is {}", newest.status());
    (matches!(maker.actor, Actor::Job(_))
        && !newest.is_deployed()
        && !timeline.is_touched_by_hand(release, maker.at..at))
    .then_some(("ready-but-failed", detail))
}

fn missing_but_there(timeline: &Timeline, chart: &Value, release: &Release, at: Moment) -> Untrue {
    let says_so = chart.condition("Ready")["reason"] == "ReleaseMissing" && is_watched(chart);
    timeline.deployed_record(release, at).filter(|_| says_so)?;
    Some(("missing-but-there", "its HelmChart says ReleaseMissing, and a revision is deployed".into()))
}

/// It holds exactly while the HelmChart will go on by itself.
fn reconciling_wrong(_: &Timeline, chart: &Value, _: &Release, _: Moment) -> Untrue {
    let said = chart.condition("Reconciling")["status"].as_str()?;
    let reason = chart.condition("Ready").text("/reason");
    let is_held = chart["spec"]["suspend"] == true
        || chart["status"]["rolledBackTo"].is_string()
        || reason == "AwaitingApproval";
    let is_wrong = match said {
        "True" => chart.holds("Ready") || chart.holds("Stalled") || reason == "Suspended",
        _ => !chart.holds("Ready") && !chart.holds("Stalled") && !is_held,
    };
    is_wrong
        .then(|| ("reconciling-wrong", format!("Reconciling is {said}, and Ready has the reason {reason}")))
}

fn stalled_wrong(_: &Timeline, chart: &Value, _: &Release, _: Moment) -> Untrue {
    let stalled = chart.holds("Stalled").then(|| chart.condition("Stalled"))?;
    let result = &chart["status"]["lastRun"]["result"];
    let is_for_success = result["succeeded"] == true && result["reason"] == stalled["reason"];
    (chart.holds("Ready") || is_for_success).then(|| {
        ("stalled-wrong", format!("its HelmChart is Stalled with {}, and nothing failed", stalled["reason"]))
    })
}

fn job_created_wrong(timeline: &Timeline, chart: &Value, _: &Release, at: Moment) -> Untrue {
    let said = chart.condition("JobCreated")["status"].as_str()?;
    let uid = &chart["status"]["lastRun"]["jobUid"];
    let is_its = |change: &Change| change.key.is("job") && change.object()["metadata"]["uid"] == *uid;
    // The log may lack a write from before an API server was killed.
    let was_made = timeline.changes_in(0..at).iter().any(is_its)
        || uid.is_string() && !timeline.troubles(0..at).is_empty();
    ((said == "True") != was_made)
        .then(|| ("job-created-wrong", format!("JobCreated is {said}, and its Job is {uid}")))
}

fn job_completed_wrong(timeline: &Timeline, chart: &Value, release: &Release, at: Moment) -> Untrue {
    let said = chart.condition("JobCompleted")["status"].as_str()?;
    let is_its = |run: &&Run| {
        run.helm_chart["metadata"]["uid"] == chart["metadata"]["uid"]
            && run.helm_chart["status"]["lastRun"]["number"] == chart["status"]["lastRun"]["number"]
    };
    let run = timeline
        .runs_of(release)
        .into_iter()
        .find(is_its)
        .filter(|run| run.verb != "check" && run.span.end < at)?;
    let outcome = run.report["outcome"].as_str()?;
    ((said == "True") != (outcome == "Succeeded" && run.reason != "AwaitingApproval"))
        .then(|| ("job-completed-wrong", format!("JobCompleted is {said}, and its Job reported {outcome}")))
}

fn healthy_but_not(timeline: &Timeline, chart: &Value, release: &Release, at: Moment) -> Untrue {
    let workloads = timeline.objects_of_kind("deployment", at);
    let down = workloads.into_iter().find(|it| it.owner().as_ref() == Some(release) && is_down(it))?;
    // What is not watched says how old its verdict is.
    let is_dated = !is_watched(chart) && chart.condition("Healthy").text("/message").contains(" at 2");
    (chart.holds("Healthy") && !is_dated).then(|| {
        ("healthy-but-not", format!("its HelmChart is Healthy, and {} has no pod available", down.name()))
    })
}

fn unhealthy_but_up(timeline: &Timeline, chart: &Value, release: &Release, at: Moment) -> Untrue {
    let healthy = chart.condition("Healthy");
    let is_blamed = |workload: &&Value| {
        let (spec, status) = (&workload["spec"], &workload["status"]);
        healthy.text("/message").contains(&format!("Deployment `{}`", workload.name()))
            && workload.owner().as_ref() == Some(release)
            && status["observedGeneration"] == workload["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "availableReplicas"]
                .iter()
                .all(|count| status[count] == spec["replicas"])
    };
    let up = timeline.objects_of_kind("deployment", at).into_iter().find(is_blamed)?;
    (healthy["status"] == "False" && is_watched(chart) && !healthy.text("/message").contains("\nas of "))
        .then(|| ("unhealthy-but-up", format!("its HelmChart blames {}, which has all its pods", up.name())))
}

fn drifted_but_not(timeline: &Timeline, chart: &Value, release: &Release, at: Moment) -> Untrue {
    let message = chart.condition("Drifted").text("/message");
    (chart.holds("Drifted") && !timeline.may_have_drifted(release, at)).then(|| {
        ("drifted-but-not", format!("nothing has changed it, and its HelmChart is Drifted: {message}"))
    })
}

/// Plain helm has made a revision since the last run.
fn change_unreported(timeline: &Timeline, chart: &Value, release: &Release, at: Moment) -> Untrue {
    let newest = timeline.newest_record(release, at).filter(|record| record.is_deployed())?.revision();
    let is_followed = is_watched(chart) && chart["spec"]["drift"]["mode"] != "Ignore";
    let is_behind = chart["status"]["release"]["revision"].as_u64().is_some_and(|known| known != newest);
    (chart.holds("Ready") && is_followed && is_behind && !chart.holds("Drifted")).then(|| {
        (
            "change-unreported",
            format!("its HelmChart is Ready, not Drifted, and does not know of revision {newest}"),
        )
    })
}
