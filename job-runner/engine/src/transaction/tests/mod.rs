//! Whole transactions against a scripted API server. None of these needs helm.

mod server;

use base64::prelude::*;
use helm_job_api::{
    Reason, Report, RunRequest,
    names::{INPUTS_LABEL, OWNER_LABEL, OWNER_NAMESPACE_LABEL, RESERVES_KEY, WRITING_ANNOTATION},
    report::PlanInfo,
    status::Approval,
};
use jiff::{SignedDuration, Timestamp};
use job_runner_core::{
    formats::manifest::{self, Document, ObjectId},
    plan::{
        effects::marks,
        reservation::{Mode, Reservation},
    },
    record::{self, Status},
};
use serde_json::{Value, json};

use self::server::Server;
use crate::{
    cluster::{Connection, LazyCluster},
    helm::Helm,
    input::{DataStore, Declaration},
    os::{Cancellation, scratch},
    render::Workspace,
    run::{Done, ReleaseRun},
    verbs::{self, Verb},
};

const SECRETS: &str = "/api/v1/namespaces/ns/secrets";
const CONFIG_MAPS: &str = "/api/v1/namespaces/ns/configmaps";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/ns/leases";
const RECORD: &str = "secrets/sh.helm.release.v1.app.v1";

/// Release `ns/app`, with one revision of one ConfigMap. The server's clock is years from this machine's.
struct Scene {
    server: Server,
    spec: Value,
    /// With one, the run is the operator's.
    request: Option<RunRequest>,
}

struct Ended {
    reason: Reason,
    text: String,
    has_changed: bool,
    report: Report,
    /// But for those to Leases.
    writes: Vec<String>,
}

fn config_map(name: &str, value: &str) -> Value {
    let mut object =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"v": value}});
    marks::mark(&mut object, "ns", "app");
    object
}

impl Scene {
    /// The record was last written `age` seconds ago, by the server's clock.
    async fn new(status: &str, age: i64, hooks: Value) -> Self {
        let now: Timestamp = "2001-01-01T00:00:00Z".parse().unwrap();
        let server = Server::start(now).await;
        let manifest = manifest::join([&Document::new(config_map("app", "1"))]);
        let body = json!({"name": "app", "namespace": "ns", "version": 1, "info": {"status": status}, "manifest": manifest, "hooks": hooks});
        let data = BASE64_STANDARD.encode(BASE64_STANDARD.encode(body.to_string()));
        let labels = json!({
            "owner": "helm", "name": "app", "version": "1", "status": status,
            INPUTS_LABEL: "1-abc", OWNER_LABEL: "app", OWNER_NAMESPACE_LABEL: "ns",
        });
        let metadata = json!({"name": "sh.helm.release.v1.app.v1", "labels": labels});
        let record =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"release": data}});
        let written = now - SignedDuration::from_secs(age);
        server.state().put(SECRETS, record, written);
        server.state().put(CONFIG_MAPS, config_map("app", "1"), written);
        Self {
            server,
            spec: json!({"timeout": "1s"}),
            request: Some(RunRequest { last_revision: 1, ..RunRequest::default() }),
        }
    }

    async fn deployed() -> Self {
        Self::new("deployed", 60, json!([])).await
    }

    fn put(&self, collection: &str, object: Value) {
        let mut state = self.server.state();
        let now = state.now;
        state.put(collection, object, now);
    }

    fn value(&self) -> Value {
        self.server.state().objects[&format!("{CONFIG_MAPS}/app")]["data"]["v"].clone()
    }

    fn status(&self) -> Status {
        let secret = self.server.state().objects[&format!("/api/v1/namespaces/ns/{RECORD}")].clone();
        record::decode(&serde_json::from_value(secret).unwrap()).unwrap().info.status
    }

    fn approve(&mut self, plan: PlanInfo, is_retry: bool) {
        self.request.as_mut().unwrap().approval = Some(Approval { plan, is_retry, ..Approval::default() });
    }

    async fn run(&self, verb: Verb) -> Ended {
        let folder = scratch::folder().unwrap();
        let kubeconfig = folder.path().join("config");
        let clusters = json!([{"name": "c", "cluster": {"server": self.server.url}}]);
        let config = json!({"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": clusters});
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        let connection = Connection { kubeconfig: Some(kubeconfig), ..Connection::default() };
        let cancellation = Cancellation::default();
        let workspace = Workspace {
            helm: Helm::new(connection.clone(), cancellation.clone()),
            store: &DataStore::new(LazyCluster::new(connection), cancellation.clone()),
            downloads: &Default::default(),
            progress: Default::default(),
            cancellation,
            remote: None,
        };
        let mut chart = json!({"metadata": {"name": "app", "namespace": "ns"}, "spec": self.spec});
        chart["spec"]["chart"] = json!({});
        let declared = Declaration {
            chart: serde_json::from_value(chart).unwrap(),
            request: self.request.clone(),
            ..Declaration::default()
        };
        let run = ReleaseRun::open(&workspace, &declared).await.unwrap();
        let performed = Box::pin(verbs::perform(&run, verb, Ok(()))).await;
        let (reason, text) = match performed.result {
            Ok(Done(reason, message)) => (reason, message),
            Err(failure) => (failure.reason, format!("{}\n{}", failure.message, failure.hint)),
        };
        let mut writes = std::mem::take(&mut self.server.state().writes);
        let has_own_lease = self.server.state().objects.contains_key(&format!("{LEASES}/job-runner.app"));
        assert!(!has_own_lease, "the Lease was not given up: {writes:?}");
        writes.retain(|write| !write.contains(" leases/"));
        Ended { reason, text, has_changed: performed.has_changed, report: run.report().clone(), writes }
    }
}

#[tokio::test]
async fn an_uninstall_deletes_the_record_last() {
    let ended = Scene::deployed().await.run(Verb::Uninstall).await;
    assert_eq!((ended.reason, ended.has_changed), (Reason::Uninstalled, true), "{}", ended.text);
    let put = format!("PUT {RECORD}");
    assert_eq!(ended.writes, [&put, "DELETE configmaps/app", &format!("DELETE {RECORD}")]);
}

#[tokio::test]
async fn a_run_on_anothers_release_writes_nothing_not_even_seals() {
    let scene = Scene { request: None, ..Scene::deployed().await };
    let charts = "/apis/plugin-helm-chart.kloudlite.github.com/v1/namespaces/ns/helmcharts";
    scene.put(charts, json!({"metadata": {"name": "app"}}));
    scene.put("/api/v1/namespaces", json!({"metadata": {"name": "ns"}}));
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edit"});
    let tenant =
        json!({"metadata": {"name": "team"}, "roleRef": role, "subjects": [{"kind": "User", "name": "dev"}]});
    scene.put("/apis/rbac.authorization.k8s.io/v1/namespaces/ns/rolebindings", tenant);
    for verb in [Verb::Apply { force: false }, Verb::Uninstall] {
        let ended = scene.run(verb).await;
        assert_eq!(
            (ended.reason, ended.has_changed, ended.writes),
            (Reason::OwnedByOther, false, vec![]),
            "{}",
            ended.text
        );
    }
}

#[tokio::test]
async fn plain_helm_is_taken_for_dead_only_by_the_servers_clock() {
    let recent = Scene::new("pending-install", 0, json!([])).await;
    let ended = recent.run(Verb::Uninstall).await;
    assert_eq!(
        (ended.reason, ended.writes, recent.status()),
        (Reason::ReleaseBusy, vec![], Status::PendingInstall)
    );

    let ended = Scene::new("pending-install", 60, json!([])).await.run(Verb::Uninstall).await;
    assert_eq!(ended.reason, Reason::Uninstalled, "{}", ended.text);
}

#[tokio::test]
async fn plain_helm_lives_while_its_hook_runs_or_its_objects_are_fresh() {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "migrate"}});
    let hooks = json!([{"manifest": pod.to_string(), "last_run": {"phase": "Running"}}]);
    let in_state = |phase: &str, state: Value| {
        let container = json!({"name": "c", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
        let mut pod = pod.clone();
        pod["status"] = json!({"phase": phase, "containerStatuses": [container]});
        pod
    };
    let pods = "/api/v1/namespaces/ns/pods";
    for (collection, object, hint) in [
        (pods, in_state("Running", json!({"running": {}})), "one of its hooks is running"),
        (pods, in_state("Succeeded", json!({})), "older than `timeout`"),
        (CONFIG_MAPS, config_map("app", "2"), "older than `timeout`"),
    ] {
        let scene = Scene::new("pending-upgrade", 3600, hooks.clone()).await;
        scene.put(collection, object);
        let ended = scene.run(Verb::Uninstall).await;
        assert_eq!((ended.reason, ended.writes), (Reason::ReleaseBusy, vec![]), "{}", ended.text);
        assert!(ended.text.contains(hint), "{}", ended.text);
    }
}

#[tokio::test]
async fn a_run_with_no_lease_repairs_no_record() {
    let scene = Scene::new("pending-upgrade", 3600, json!([])).await;
    scene.server.state().forbidden.push("leases");
    let ended = scene.run(Verb::Uninstall).await;
    assert_eq!(
        (ended.reason, ended.writes, scene.status()),
        (Reason::ReleaseBusy, vec![], Status::PendingUpgrade)
    );
    assert!(ended.text.contains("let this account use its Lease"), "{}", ended.text);
}

#[tokio::test]
async fn the_record_that_a_dead_holder_announced_is_repaired_at_once() {
    let scene = Scene::new("pending-install", 0, json!([])).await;
    scene.put(
        LEASES,
        json!({"metadata": {"name": "job-runner.app", "annotations": {WRITING_ANNOTATION: "revision 1"}}}),
    );
    let ended = scene.run(Verb::Uninstall).await;
    assert_eq!(ended.reason, Reason::Uninstalled, "{}", ended.text);
}

#[tokio::test]
async fn an_object_is_judged_only_once_the_release_that_reserved_it_has_ended() {
    let scene = Scene::deployed().await;
    let mut reservation = Reservation::default();
    reservation.add(&ObjectId::core("ConfigMap", "ns", "app"), Mode::Exclusive);
    let marks = json!({"labels": {RESERVES_KEY: "true"}, "annotations": {RESERVES_KEY: format!("ns/other {reservation}")}});
    let mut lease = json!({"metadata": marks});
    lease["metadata"]["name"] = "job-runner.other".into();
    scene.put(LEASES, lease);
    let adopt_and_end = async {
        // It has reserved the object, and taken that back.
        while scene.server.state().writes.len() < 3 {
            tokio::task::yield_now().await;
        }
        let mut adopted = config_map("app", "theirs");
        marks::mark(&mut adopted, "ns", "other");
        scene.put(CONFIG_MAPS, adopted);
        scene.server.state().objects.remove(&format!("{LEASES}/job-runner.other"));
    };
    let (ended, ()) = tokio::join!(scene.run(Verb::Uninstall), adopt_and_end);
    assert_eq!((ended.reason, scene.value()), (Reason::Uninstalled, json!("theirs")), "{}", ended.text);
}

/// A drifted ConfigMap whose correction awaits approval, and that plan.
async fn awaiting_correction() -> (Scene, PlanInfo) {
    let mut scene = Scene::deployed().await;
    scene.spec = json!({"approval": "Manual", "drift": {"mode": "Correct"}});
    scene.put(CONFIG_MAPS, config_map("app", "by hand"));
    let ended = scene.run(Verb::Check).await;
    assert_eq!((ended.reason, ended.has_changed), (Reason::AwaitingApproval, false), "{}", ended.text);
    assert_eq!(ended.writes, ["POST secrets/helm-plan.app"]);
    (scene, ended.report.plan.unwrap())
}

#[tokio::test]
async fn an_approved_plan_is_carried_out_and_forgotten() {
    for is_secret_gone in [false, true] {
        let (mut scene, plan) = awaiting_correction().await;
        scene.server.state().objects.retain(|path, _| !(is_secret_gone && path.ends_with("helm-plan.app")));
        scene.approve(plan, false);
        let ended = scene.run(Verb::Check).await;
        assert_eq!((scene.value(), ended.report.plan), (json!("1"), None), "{}", ended.text);
        assert!(!scene.server.state().objects.keys().any(|path| path.ends_with("helm-plan.app")));
    }
}

#[tokio::test]
async fn an_approval_covers_no_other_plan_not_even_in_a_retry() {
    for is_retry in [false, true] {
        let (mut scene, plan) = awaiting_correction().await;
        scene.approve(plan.clone(), is_retry);
        scene.put(CONFIG_MAPS, config_map("app", "by another hand"));
        let ended = scene.run(Verb::Check).await;
        assert_eq!(
            (ended.reason, ended.writes),
            (Reason::AwaitingApproval, vec!["PUT secrets/helm-plan.app".into()])
        );
        assert_ne!(ended.report.plan.unwrap().digest, plan.digest);
    }
}

#[tokio::test]
async fn the_retry_of_an_approved_uninstall_deletes_nothing_that_was_not_shown() {
    let mut scene = Scene::deployed().await;
    scene.spec = json!({"approval": "Manual"});
    let object = scene.server.state().objects.remove(&format!("{CONFIG_MAPS}/app")).unwrap();
    let plan = scene.run(Verb::Uninstall).await.report.plan.unwrap();
    assert_eq!(plan.delete, 0);

    scene.put(CONFIG_MAPS, object);
    scene.approve(plan, true);
    let ended = scene.run(Verb::Uninstall).await;
    assert_eq!(
        (ended.reason, ended.has_changed, scene.value()),
        (Reason::AwaitingApproval, false, json!("1"))
    );

    scene.approve(ended.report.plan.unwrap(), false);
    assert_eq!(scene.run(Verb::Uninstall).await.reason, Reason::Uninstalled);
}
