//! The Job of a run, and the Secret that carries its input.

use std::{sync::LazyLock, time::Duration};

use helm_job_api::{
    HelmChart,
    briefing::Briefing,
    chart::DriftMode,
    duration,
    inbox::{CHART_KEY, Inbox, JOB_LABEL, ORDER_KEY, Order, SIGNATURE_KEY, Signer},
    job_vars::JobVars,
    names::{BRIEFING_ANNOTATION, LAST_REVISION_VARIABLE},
    resource::to_manifest,
    source::UpgradePolicy,
    status::{Action, Run},
};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{EnvVar, EnvVarSource, Secret, SecretKeySelector},
};
use kube::core::ObjectMeta;
use serde_json::json;
use tera::Tera;

use super::{bootstrap, vars};
use crate::{
    decide::rights::Rights,
    deliberate::fault,
    model::names,
    settings::{ApiServer, Settings},
};

/// What some runs must be told of this cluster.
#[derive(Default)]
pub struct Site {
    /// With `kubeConfig`: its fingerprint.
    pub home: String,
    /// With `bootstrap`.
    pub api_server: Option<ApiServer>,
    /// With `approval: Manual`: the release's namespace does not exist, and this run only plans.
    pub namespace_awaits_approval: bool,
}

static TEMPLATE: LazyLock<Tera> = LazyLock::new(|| {
    let mut tera = Tera::new();
    tera.add_raw_template("job", include_str!("job.yaml.tera")).expect("the Job template parses");
    tera
});

/// `spec.timeout` bounds each phase of a run. This only ends a runner that has stopped keeping to it.
fn deadline(chart: &HelmChart, settings: &Settings) -> Duration {
    let phases = 12 + 2 * chart.spec.post_renderers.len() as u32;
    (chart.spec.step_timeout() * phases + Duration::from_secs(600)).min(settings.max_timeout)
}

/// The longest `spec.timeout` that leaves the runner time to say what it waited for, before `--max-timeout`.
fn longest_timeout(settings: &Settings) -> Duration {
    settings.max_timeout - (settings.max_timeout / 2).min(Duration::from_secs(30))
}

/// How old a shared Job may be when this HelmChart's run joins it. `--max-timeout` ends the Job, so the run must have
/// time left for its `spec.timeout`, and nearly all that a Job of its own would give it.
pub fn joins_within(chart: &HelmChart, settings: &Settings) -> Duration {
    (settings.max_timeout / 10).min(longest_timeout(settings).saturating_sub(chart.spec.step_timeout()))
}

fn last_revision(chart: &HelmChart) -> u32 {
    chart.status.as_ref().and_then(|status| status.release.as_ref()).map_or(0, |release| release.revision)
}

fn skeleton(chart: &HelmChart, run: &Run, settings: &Settings, signer: &Signer) -> Job {
    let (name, home) = (names::job(chart, run), chart.own_namespace());
    let (metadata, deadline) = match run.shared {
        Some(_) => (names::shared_metadata(chart, &name), settings.max_timeout),
        None => (names::metadata(chart, Some(home), &name), deadline(chart, settings)),
    };
    let inbox = Inbox {
        namespace: home.into(),
        job: name,
        public_key: signer.public_key(),
        linger_ms: settings.job_linger.as_millis() as u64,
    };
    let mut context = tera::Context::new();
    for (variable, value) in [
        ("metadata", json!(metadata)),
        ("deadline_seconds", json!(deadline.as_secs().min(i32::MAX as u64))),
        ("container", json!(names::CONTAINER)),
        ("image", json!(settings.runner_image())),
        ("verb", json!(run.action.to_string().to_lowercase())),
        ("input_secret", json!(names::run(chart, run.number))),
        ("inbox", json!(json!(inbox).to_string())),
    ] {
        context.insert(variable, &value.to_string());
    }
    context.insert("forced", &(run.forced && run.action == Action::Apply));
    context.insert("inherited", &run.inherited);
    context.insert("shared", &run.shared.is_some());
    let text = TEMPLATE.render("job", &context).expect("the Job template has all its variables");
    // By way of JSON, so that the Job's deserializer is compiled for one format.
    serde_json::from_value(serde_saphyr::from_str(&text).expect("the Job template is YAML"))
        .expect("the Job template is a Job")
}

pub fn job_vars(chart: &HelmChart, settings: &Settings) -> JobVars {
    chart.spec.job_vars.clone().over(&settings.default_job_vars.clone().unwrap_or_default())
}

pub fn job(
    chart: &HelmChart,
    run: &Run,
    rights: &Rights,
    site: &Site,
    settings: &Settings,
    signer: &Signer,
) -> Job {
    let mut job = skeleton(chart, run, settings, signer);
    fault!(
        ValuesInJob,
        job.metadata
            .annotations
            .get_or_insert_default()
            .insert("values".into(), chart.spec.helm_values.as_str().into())
    );
    let template = &mut job.spec.get_or_insert_default().template;
    let pod_metadata = template.metadata.get_or_insert_default();
    pod_metadata.labels.get_or_insert_default().extend(job.metadata.labels.clone().unwrap_or_default());
    pod_metadata
        .annotations
        .get_or_insert_default()
        .extend(job.metadata.annotations.clone().unwrap_or_default());
    let pod = template.spec.get_or_insert_default();
    pod.service_account_name =
        Some(rights.given_account.clone().unwrap_or_else(|| names::account_of(chart, run)));
    // By reference, because a proxy's URL may hold a password.
    let from_input = |key: &String| {
        let selector =
            SecretKeySelector { name: names::run(chart, run.number), key: key.clone(), optional: None };
        let source = EnvVarSource { secret_key_ref: Some(selector), ..EnvVarSource::default() };
        EnvVar { name: key.clone(), value: None, value_from: Some(source) }
    };
    pod.containers[0].env.get_or_insert_default().extend(settings.proxy.keys().map(from_input));
    let revision = Some(last_revision(chart).to_string());
    let revision = EnvVar { name: LAST_REVISION_VARIABLE.into(), value: revision, value_from: None };
    pod.containers[0].env.get_or_insert_default().push(revision);
    vars::merge(&mut job, &job_vars(chart, settings), run.action);
    if let Some(server) = &site.api_server {
        bootstrap::prepare(job.spec.get_or_insert_default().template.spec.get_or_insert_default(), server);
    }
    if run.shared.is_some() {
        let annotations = job.metadata.annotations.get_or_insert_default();
        annotations.insert(names::FIRST_INPUT_ANNOTATION.into(), names::run(chart, run.number));
    }
    job
}

fn order(chart: &HelmChart, run: &Run, settings: &Settings) -> Order {
    Order {
        input: names::run(chart, run.number),
        helm_chart: chart.name().into(),
        number: run.number,
        action: run.action,
        forced: run.forced && run.action == Action::Apply,
        inherited: run.inherited,
        last_revision: last_revision(chart),
        deadline_seconds: deadline(chart, settings).as_secs(),
    }
}

/// The HelmChart as it was when the run began, so that an edit cannot reach a running Job. An older runner refuses a
/// field that it does not know, so those that the run does not need are left out.
fn input(chart: &HelmChart, run: &Run, site: &Site, settings: &Settings) -> HelmChart {
    let ObjectMeta { name, namespace, .. } = chart.metadata.clone();
    let briefing = Briefing {
        uid: names::uid(chart).into(),
        approval: run.approval.clone(),
        supersede_signal: names::supersede_signal(chart, run),
        namespace_awaits_approval: site.namespace_awaits_approval,
        predecessors: chart.predecessors().map(String::from).collect(),
        home: site.home.clone(),
        cluster: chart.status.as_ref().and_then(|status| status.cluster.clone()),
    };
    let annotations = Some([(BRIEFING_ANNOTATION.into(), json!(briefing).to_string())].into());
    let mut input = HelmChart {
        metadata: ObjectMeta { name, namespace, annotations, ..ObjectMeta::default() },
        spec: chart.spec.clone(),
        export: chart.export.clone(),
        status: None,
    };
    if chart.spec.step_timeout() > longest_timeout(settings) {
        input.spec.timeout = Some(duration::format(longest_timeout(settings)));
    }
    // The runner masks what these take from Secrets.
    input.spec.job_vars = JobVars { dedicated: false, ..job_vars(chart, settings) };
    input.spec.bootstrap = false;
    input.spec.depends_on.iter_mut().for_each(|other| other.healthy = false);
    if run.action == Action::Uninstall {
        input.spec.health_checks.clear();
        input.spec.depends_on.clear();
        // To delete a HelmChart or a pipeline is to approve.
        if !chart.is_removed_step() {
            input.spec.approval = Default::default();
        }
    }
    if run.only_health {
        (input.spec.drift.mode, input.spec.chart.upgrade_policy) =
            (DriftMode::Ignore, UpgradePolicy::OnChange);
    }
    input
}

pub fn input_secret(
    chart: &HelmChart,
    run: &Run,
    site: &Site,
    settings: &Settings,
    signer: &Signer,
) -> Secret {
    let (input, mut data) = (to_manifest(&input(chart, run, site, settings)), settings.proxy.clone());
    for (_, hosts) in data.iter_mut().filter(|(name, _)| name.eq_ignore_ascii_case("NO_PROXY")) {
        hosts.extend(site.api_server.iter().map(|server| format!(",{}", server.host)));
    }
    let mut metadata = names::metadata(chart, Some(chart.own_namespace()), &names::run(chart, run.number));
    if let Some(shared) = &run.shared {
        let order = json!(order(chart, run, settings)).to_string();
        data.insert(SIGNATURE_KEY.into(), signer.sign(&shared.job_name, &order, &input));
        data.insert(ORDER_KEY.into(), order);
        metadata.labels.get_or_insert_default().insert(JOB_LABEL.into(), shared.job_name.clone());
    }
    data.insert(CHART_KEY.into(), input);
    Secret { metadata, immutable: Some(true), string_data: Some(data), ..Secret::default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{chart, job_json, settings};

    #[test]
    fn the_container_calls_the_runner_as_agreed() {
        let flags = "-f /input/helmchart.json --managed --report /dev/termination-log";
        for (action, forced, expected) in [
            (Action::Apply, false, format!("apply {flags}")),
            (Action::Apply, true, format!("apply {flags} --force")),
            (Action::Check, false, format!("check {flags}")),
            (Action::Uninstall, true, format!("uninstall {flags}")),
        ] {
            let job = job_json(json!({}), &Run { action, forced, ..Run::default() });
            let expected: Vec<_> = expected.split(' ').collect();
            assert_eq!(job["spec"]["template"]["spec"]["containers"][0]["args"], json!(expected));
        }
    }

    #[test]
    fn max_timeout_caps_the_deadline_and_the_runners_timeout() {
        let (run, settings) = (Run::default(), settings(&["--max-timeout=10m"]));
        for (timeout, expected) in [("1m", "1m"), ("2h", "9m30s")] {
            let chart = chart(json!({"timeout": timeout}));
            let job = job(&chart, &run, &Rights::default(), &Site::default(), &settings, &Signer::generate());
            assert_eq!(job.spec.unwrap().active_deadline_seconds, Some(600));
            let input = json!(input_secret(&chart, &run, &Site::default(), &settings, &Signer::generate()))["stringData"]["helmchart.json"].take();
            assert!(input.as_str().unwrap().contains(&format!(r#""timeout":"{expected}""#)), "{input}");
        }
    }

    #[test]
    fn values_scripts_and_proxy_passwords_are_only_in_the_input_secret() {
        let chart = chart(json!({"helmValues": {"key": "canary-1"}, "preInstall": "{{ canary-2 }}"}));
        let mut settings = settings(&[]);
        settings.proxy = [("HTTPS_PROXY".into(), "http://me:canary-3@proxy.test".into())].into();
        let job = json!(job(
            &chart,
            &Run::default(),
            &Rights::default(),
            &Site::default(),
            &settings,
            &Signer::generate()
        ))
        .to_string();
        assert!(job.contains("HTTPS_PROXY") && !job.contains("canary"), "{job}");
        assert_eq!(
            json!(input_secret(&chart, &Run::default(), &Site::default(), &settings, &Signer::generate()))
                .to_string()
                .matches("canary")
                .count(),
            3
        );
    }
}
