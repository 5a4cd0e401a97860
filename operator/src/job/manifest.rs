//! The Job of a run, and the Secret that carries its input.

use std::{sync::LazyLock, time::Duration};

use helm_job_api::{
    HelmChart, RunRequest,
    chart::DriftMode,
    duration,
    inbox::{Inbox, JOB_LABEL, SIGNATURE_KEY, Signer},
    job_vars::JobVars,
    request::{self, CHART_KEY, InputSecret, REQUEST_KEY},
    resource::to_manifest,
    source::UpgradePolicy,
    status::{Action, LeftOut, Run},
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
fn deadline(chart: &HelmChart, run: &Run, settings: &Settings) -> Duration {
    let phases = 12 + 2 * chart.spec.post_renderers.len() as u32;
    let requested = run.rollback.as_ref().and_then(|it| duration::parse(it.timeout.as_ref()?));
    (requested.unwrap_or(chart.spec.step_timeout()) * phases + Duration::from_secs(600))
        .min(settings.max_timeout)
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

fn skeleton(chart: &HelmChart, run: &Run, settings: &Settings) -> Job {
    let (name, home) = (names::job(chart, run), chart.own_namespace());
    let (mut metadata, deadline) = match run.shared {
        Some(_) => (names::shared_metadata(chart, &name), settings.max_timeout),
        None => (names::metadata(chart, Some(home), &name), deadline(chart, run, settings)),
    };
    let annotations = metadata.annotations.get_or_insert_default();
    annotations.insert(names::REQUEST_VERSION_ANNOTATION.into(), request::VERSION.to_string());
    let mut context = tera::Context::new();
    for (variable, value) in [
        ("metadata", json!(metadata)),
        ("deadline_seconds", json!(deadline.as_secs().min(i32::MAX as u64))),
        ("container", json!(names::CONTAINER)),
        ("image", json!(settings.runner_image())),
        ("input_secret", json!(names::run(chart, run.number))),
    ] {
        context.insert(variable, &value.to_string());
    }
    context.insert("sandboxed", &run.sandboxed);
    context.insert("shared", &run.shared.is_some());
    let text = TEMPLATE.render("job", &context).expect("the Job template has all its variables");
    // By way of JSON, so that the Job's deserializer is compiled for one format.
    serde_json::from_value(serde_saphyr::from_str(&text).expect("the Job template is YAML"))
        .expect("the Job template is a Job")
}

pub fn job_vars(chart: &HelmChart, run: &Run, settings: &Settings) -> JobVars {
    let mut own = chart.spec.job_vars.clone();
    if run.leaves_out != LeftOut::Nothing {
        own.image.clear();
    }
    if run.leaves_out == LeftOut::Programs {
        own.env.clear();
        own.files.clear();
        own.annotations.clear();
    }
    own.over(&settings.default_job_vars.clone().unwrap_or_default())
}

pub fn job(chart: &HelmChart, run: &Run, rights: &Rights, site: &Site, settings: &Settings) -> Job {
    let mut job = skeleton(chart, run, settings);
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
    vars::merge(&mut job, &job_vars(chart, run, settings), run.action);
    if let Some(server) = &site.api_server {
        bootstrap::prepare(job.spec.get_or_insert_default().template.spec.get_or_insert_default(), server);
    }
    if run.shared.is_some() {
        let annotations = job.metadata.annotations.get_or_insert_default();
        annotations.insert(names::FIRST_INPUT_ANNOTATION.into(), names::run(chart, run.number));
    }
    job
}

fn request(chart: &HelmChart, run: &Run, site: &Site, settings: &Settings, signer: &Signer) -> RunRequest {
    let input = InputSecret {
        namespace: chart.own_namespace().into(),
        name: names::run(chart, run.number),
        job: names::job(chart, run),
    };
    let inbox = Inbox { public_key: signer.public_key(), linger_ms: settings.job_linger.as_millis() as u64 };
    RunRequest {
        version: request::VERSION,
        helm_chart: chart.name().into(),
        uid: names::uid(chart).into(),
        number: run.number,
        action: run.action,
        forced: run.forced && run.action == Action::Apply,
        inherited: run.inherited,
        last_revision: last_revision(chart),
        contents_revision: chart.status.as_ref().map_or(0, |status| status.contents_revision),
        contents_secret: names::run(chart, run.number),
        rollback: run.rollback.as_deref().cloned(),
        interrupted_at: chart
            .status
            .iter()
            .filter_map(|it| it.rollback.as_ref())
            .map(|it| it.interrupted_at)
            .sum(),
        deadline_seconds: deadline(chart, run, settings).as_secs(),
        input: Some(input),
        inbox: run.shared.as_ref().is_some_and(|shared| shared.is_first).then_some(inbox),
        approval: run.approval.clone(),
        sandboxed: run.sandboxed,
        supersede_signal: names::supersede_signal(chart, run),
        reread_signal: names::reread_signal(chart, run),
        namespace_awaits_approval: site.namespace_awaits_approval,
        predecessors: chart.predecessors().map(String::from).collect(),
        cleared_version: run.cleared_version.clone(),
        home: site.home.clone(),
        cluster: chart.status.as_ref().and_then(|status| status.cluster.as_deref().cloned()),
    }
}

/// The HelmChart as this run is to take it. It is a copy, so that an edit cannot reach a running Job.
fn input(chart: &HelmChart, run: &Run, settings: &Settings) -> HelmChart {
    let ObjectMeta { name, namespace, .. } = chart.metadata.clone();
    let mut input = HelmChart {
        metadata: ObjectMeta { name, namespace, ..ObjectMeta::default() },
        spec: chart.spec.clone(),
        export: chart.export.clone(),
        status: None,
    };
    run.rollback.iter().for_each(|request| request.adjust(&mut input.spec));
    if input.spec.step_timeout() > longest_timeout(settings) {
        input.spec.timeout = Some(duration::format(longest_timeout(settings)));
    }
    // The operator has seen to these, and an older runner would refuse them.
    input.spec.windows.clear();
    input.spec.depends_on.iter_mut().for_each(|other| (other.healthy_for, other.promote) = (None, false));
    if run.action.reads_inputs() {
        input.spec.chart = chart.chart_to_run();
    }
    // The runner masks what these take from Secrets.
    input.spec.job_vars = job_vars(chart, run, settings);
    if !run.action.reads_inputs() {
        // The runner would refuse one that names itself.
        input.spec.depends_on.clear();
        // It needs none of these, and they may be too large for the input.
        input.spec.helm_values = Default::default();
        input.spec.post_renderers.clear();
        input.spec.pre_install.clear();
        input.spec.post_install.clear();
        input.export.iter_mut().for_each(|export| export.template.clear());
        // To delete a HelmChart or a pipeline is to approve, and so is to ask for a rollback.
        if !chart.is_removed_step() || run.action == Action::Rollback {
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
    let input = to_manifest(&input(chart, run, settings));
    let request = json!(request(chart, run, site, settings, signer)).to_string();
    let job = names::job(chart, run);
    let mut data = settings.proxy_for(chart.own_namespace());
    for (_, hosts) in data.iter_mut().filter(|(name, _)| name.eq_ignore_ascii_case("NO_PROXY")) {
        hosts.extend(site.api_server.iter().map(|server| format!(",{}", server.host)));
    }
    let mut metadata = names::metadata(chart, Some(chart.own_namespace()), &names::run(chart, run.number));
    data.insert(SIGNATURE_KEY.into(), signer.sign(&job, &request, &input));
    metadata.labels.get_or_insert_default().insert(JOB_LABEL.into(), job);
    metadata.annotations.get_or_insert_default().insert(names::SIGNER_ANNOTATION.into(), signer.public_key());
    data.insert(REQUEST_KEY.into(), request);
    data.insert(CHART_KEY.into(), input);
    Secret { metadata, immutable: Some(true), string_data: Some(data), ..Secret::default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{chart, job_json, settings};

    #[test]
    fn the_container_calls_the_runner_as_agreed() {
        let expected =
            "run --request /input/request.json -f /input/helmchart.json --report /dev/termination-log";
        for (sandboxed, folder) in [(false, "/tmp"), (true, "/runner")] {
            let job = job_json(json!({}), &Run { sandboxed, ..Run::default() });
            let container = &job["spec"]["template"]["spec"]["containers"][0];
            assert_eq!(container["args"], json!(Vec::from_iter(expected.split(' '))));
            assert_eq!([&container["workingDir"], &container["env"][0]["value"]], [folder; 2]);
        }
    }

    #[test]
    fn an_uninstall_can_do_without_the_image_or_all_that_chooses_programs() {
        let spec =
            json!({"jobVars": {"image": "own-image", "env": [{"name": "OWN"}], "labels": {"own": "label"}}});
        for (leaves_out, expected) in [
            (LeftOut::Nothing, [true, true, true]),
            (LeftOut::Image, [false, true, true]),
            (LeftOut::Programs, [false, false, true]),
        ] {
            let job = job_json(spec.clone(), &Run { leaves_out, ..Run::default() }).to_string();
            assert_eq!(["own-image", "OWN", r#""label""#].map(|text| job.contains(text)), expected);
        }
    }

    #[test]
    fn max_timeout_caps_the_deadline_and_the_runners_timeout() {
        let (run, settings) = (Run::default(), settings(&["--max-timeout=10m"]));
        for (timeout, expected) in [("1m", "1m"), ("2h", "9m30s")] {
            let chart = chart(json!({"timeout": timeout}));
            let job = job(&chart, &run, &Rights::default(), &Site::default(), &settings);
            assert_eq!(job.spec.unwrap().active_deadline_seconds, Some(600));
            let input = json!(input_secret(&chart, &run, &Site::default(), &settings, &Signer::generate()))["stringData"]["helmchart.json"].take();
            assert!(input.as_str().unwrap().contains(&format!(r#""timeout":"{expected}""#)), "{input}");
        }
    }

    #[test]
    fn values_scripts_and_proxy_passwords_are_only_in_the_input_secret() {
        let chart = chart(json!({"helmValues": {"key": "canary-1"}, "preInstall": "{{ canary-2 }}"}));
        let mut settings = settings(&["--share-proxy-login"]);
        settings.proxy = [("HTTPS_PROXY".into(), "http://me:canary-3@proxy.test".into())].into();
        let job =
            json!(job(&chart, &Run::default(), &Rights::default(), &Site::default(), &settings,)).to_string();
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
