//! Sources, quotas and webhooks that get in the way for a while.

use std::sync::Arc;

use base64::prelude::*;
use helm_job_promises::{Event, INSTANCE_LABEL, WEBHOOK_GREETING};
use helm_job_tests::{Server, collection, env, request, wait_until};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};

use super::{
    World,
    api::{delete, path, put},
    namespace::set_quota,
};
use crate::story::{Frame, Trouble};

const PROBE: &str = "probe";

/// Puts its own greeting into every ConfigMap that has one, though not in the product's dry runs.
fn mutate(review: Value) -> Value {
    let request = &review["request"];
    let mut response = json!({"uid": request["uid"], "allowed": true});
    let object = &request["object"];
    let is_due = request["dryRun"] != true || object["metadata"]["name"] == PROBE;
    if is_due && object["data"]["greeting"].is_string() && object["immutable"].is_null() {
        let patch = json!([{"op": "replace", "path": "/data/greeting", "value": WEBHOOK_GREETING}]);
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
    }
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

/// With the API server's own certificate, which names this node.
fn webhook_server() -> Server {
    let file = |name| format!("{}/{name}", env("CLUSTER_DIR"));
    #[expect(deprecated, reason = "the provider that the product uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let certificate = CertificateDer::from_pem_file(file("tls.crt")).unwrap();
    let key = PrivateKeyDer::from_pem_file(file("tls.key")).unwrap();
    let server = Server::start_with(Some(
        config.with_no_client_auth().with_single_cert(vec![certificate], key).unwrap(),
    ));
    server.respond_with(mutate);
    server
}

impl World {
    /// Whether a release's ConfigMap would be stored as it is sent.
    fn admits_config_maps(&self) -> bool {
        let probe =
            json!({"metadata": {"name": PROBE, "labels": {INSTANCE_LABEL: PROBE}}, "data": {"greeting": ""}});
        let path = collection("configmaps", Some(&self.site.namespace)) + "?dryRun=All";
        request("POST", &path, Some(&probe))
            .is_ok_and(|stored| stored["data"]["greeting"] != WEBHOOK_GREETING)
    }

    fn start_webhook(&mut self, is_down: bool) {
        let server = webhook_server();
        if is_down {
            server.fail_next(&[503; 10_000]);
        }
        let authority = std::fs::read(format!("{}/ca.crt", env("CLUSTER_DIR"))).unwrap();
        let webhook = json!({
            "name": "greetings.explore.test", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": server.url, "caBundle": BASE64_STANDARD.encode(authority)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.site.namespace}},
            "objectSelector": {"matchExpressions": [{"key": INSTANCE_LABEL, "operator": "Exists"}]},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE", "UPDATE"]}],
        });
        let metadata = json!({"name": self.site.namespace, "labels": {"story": self.site.namespace}});
        put("mutatingwebhookconfigurations", None, &json!({"metadata": metadata, "webhooks": [webhook]}));
        self.webhook = Some(server);
        wait_until("the webhook to be called", || !self.admits_config_maps());
    }

    /// Records that runs may fail from now on.
    pub(super) fn note_trouble(&mut self, name: impl ToString, passes: bool) {
        self.troubles.push(passes);
        self.has_had_trouble = true;
        self.note(Event::TroubleBegan { name: name.to_string(), passes });
    }

    pub(super) fn has_lasting_obstacle(&self) -> bool {
        self.troubles.contains(&false) || self.has(Frame::OneJob)
    }

    pub(super) fn begin(&mut self, trouble: Trouble) {
        let passes = matches!(trouble, Trouble::SourceAway | Trouble::LoginRefused | Trouble::LeaseQuota);
        self.note_trouble(trouble, passes);
        let forbid = |resource| set_quota(&self.site.namespace, "trouble", resource, 0);
        match trouble {
            Trouble::SourceAway => self.sources.fail_with(Some(503)),
            Trouble::LoginRefused => self.sources.fail_with(Some(401)),
            Trouble::SecretQuota => forbid("count/secrets"),
            Trouble::JobQuota => forbid("count/jobs.batch"),
            Trouble::LeaseQuota => forbid("count/leases.coordination.k8s.io"),
            Trouble::WebhookDown => self.start_webhook(true),
            Trouble::WebhookMutates => self.start_webhook(false),
        }
    }

    pub(super) fn end_troubles(&mut self) {
        if std::mem::take(&mut self.troubles).is_empty() {
            return;
        }
        self.sources.fail_with(None);
        self.await_registry();
        delete(&path("resourcequotas", Some(&self.site.namespace), "trouble"), "Background");
        if let Some(_until_unused) = self.webhook.take() {
            delete(&path("mutatingwebhookconfigurations", None, &self.site.namespace), "Background");
            wait_until("the webhook to be gone", || self.admits_config_maps());
        }
        self.note(Event::TroubleEnded);
    }
}
