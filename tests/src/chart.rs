//! Charts that a test writes on the spot.

use std::collections::BTreeMap;

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Helm, Namespace, env};

#[derive(Clone)]
pub struct Chart {
    /// Chart.yaml.
    pub metadata: Value,
    files: BTreeMap<String, Vec<u8>>,
}

/// A pod spec, as one line of YAML, that runs a shell command and passes the `restricted` level.
pub fn pod_spec(image: &str, command: &str, restart_policy: &str) -> String {
    json!({
        "restartPolicy": restart_policy,
        "terminationGracePeriodSeconds": 0,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": "main", "image": image, "command": ["sh", "-c", command],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }],
    })
    .to_string()
}

/// A Deployment of one pod that runs a shell command.
pub fn deployment(name: &str, image: &str, command: &str) -> String {
    format!(
        "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: {name}\nspec:\n  replicas: 1\n  \
         selector: {{matchLabels: {{app: {name} }} }}\n  template:\n    metadata: {{labels: {{app: {name} }} }}\n    \
         spec: {}\n",
        pod_spec(image, command, "Always")
    )
}

/// What a claim asks for. No volume will ever bind it.
pub fn claim_spec() -> Value {
    json!({"storageClassName": "", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

pub fn claim(name: &str) -> String {
    format!(
        "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata:\n  name: {name}\nspec: {}\n",
        claim_spec()
    )
}

/// A StatefulSet whose pods stay pending, each with a claim `data-NAME-ORDINAL`. `retention` is its claims'
/// retention policy, such as `whenDeleted: Delete`.
pub fn stateful_set(name: &str, replicas: u32, retention: &str) -> String {
    format!(
        "apiVersion: apps/v1\nkind: StatefulSet\nmetadata:\n  name: {name}\nspec:\n  replicas: {replicas}\n  \
         serviceName: first\n  podManagementPolicy: Parallel\n  \
         persistentVolumeClaimRetentionPolicy: {{ {retention} }}\n  selector: {{matchLabels: {{app: {name} }} }}\n  \
         template:\n    metadata: {{labels: {{app: {name} }} }}\n    spec: {}\n  \
         volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {} }}]\n",
        pod_spec(&busybox(), "sleep 9999", "Always"),
        claim_spec()
    )
}

pub fn busybox() -> String {
    env("E2E_BUSYBOX_IMAGE")
}

pub fn sha256(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

impl Chart {
    /// Version 1.0.0, with no templates.
    pub fn empty(name: &str) -> Self {
        let metadata = json!({"apiVersion": "v2", "name": name, "version": "1.0.0", "appVersion": "9.1"});
        Self { metadata, files: BTreeMap::new() }
    }

    /// Renders one ConfigMap, named after the release, with `greeting` (default `hello`), the chart's
    /// `version`, and all `values` as JSON.
    pub fn settings(name: &str) -> Self {
        let template = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\ndata:\n  \
            greeting: {{ .Values.greeting | quote }}\n  version: {{ .Chart.Version | quote }}\n  \
            values: {{ toJson .Values | quote }}\n";
        Self::empty(name).file("values.yaml", "greeting: hello\n").template("settings", template)
    }

    /// Adds a Deployment `web` that runs `.Values.command` (default: stay up) in `.Values.image`.
    pub fn with_deployment(self) -> Self {
        let image = format!("{{{{ .Values.image | default `{}` }}}}", busybox());
        self.template("web", deployment("web", &image, "{{ .Values.command | default `sleep 9999` }}"))
    }

    /// A Deployment with no pods, its Service and its account. The value `message` is in its pods' command.
    pub fn application() -> Self {
        const NAME: &str = "{{ .Release.Name }}";
        let object = |kind| format!("apiVersion: v1\nkind: {kind}\nmetadata:\n  name: {NAME}\n");
        let web = deployment(NAME, &busybox(), "echo {{ .Values.message }}; sleep 9999");
        let ports = format!("spec: {{selector: {{app: {NAME} }}, ports: [{{port: 80}}]}}");
        Self::empty("application")
            .template("web", web.replace("replicas: 1", "replicas: 0"))
            .template("service", object("Service") + &ports)
            .template("account", object("ServiceAccount"))
    }

    pub fn name(&self) -> &str {
        self.metadata["name"].as_str().unwrap()
    }

    pub fn version(mut self, version: &str) -> Self {
        self.metadata["version"] = version.into();
        self
    }

    pub fn file(mut self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.files.insert(path.into(), content.as_ref().into());
        self
    }

    pub fn template(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.file(&format!("templates/{name}.yaml"), content)
    }

    /// Adds a subchart that `<name>.enabled` can switch off.
    pub fn subchart(mut self, subchart: &Chart) -> Self {
        let name = subchart.name();
        let mut dependencies = self.metadata["dependencies"].as_array().cloned().unwrap_or_default();
        let version = &subchart.metadata["version"];
        dependencies.push(json!({"name": name, "version": version, "condition": format!("{name}.enabled")}));
        self.metadata["dependencies"] = dependencies.into();
        self.file(&format!("charts/{name}.tgz"), subchart.archive())
    }

    pub(crate) fn all_files(&self) -> BTreeMap<String, Vec<u8>> {
        self.clone().file("Chart.yaml", self.metadata.to_string()).files
    }

    /// The same bytes each time.
    pub fn archive(&self) -> Vec<u8> {
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (path, content) in self.all_files() {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            tar.append_data(&mut header, format!("{}/{path}", self.name()), content.as_slice()).unwrap();
        }
        tar.into_inner().unwrap().finish().unwrap()
    }

    /// Writes the chart as a folder, replacing an earlier one of its name, and gives the path.
    pub fn folder(&self, ns: &Namespace) -> String {
        self.folder_at(ns, &format!("charts/{}", self.name()))
    }

    pub fn folder_at(&self, ns: &Namespace, folder: &str) -> String {
        let _ = std::fs::remove_dir_all(ns.path(folder));
        for (path, content) in self.all_files() {
            ns.file(&format!("{folder}/{path}"), content);
        }
        ns.path(folder)
    }

    /// Pushes the chart to the cluster's registry and gives a `spec.chart` for this version.
    pub fn push(&self, ns: &Namespace) -> Value {
        let url = format!("oci://{}/{}", env("E2E_REGISTRY"), ns.name);
        let archive = ns.file(&format!("{}.tgz", self.name()), self.archive());
        ns.helm(Helm::V4, &["push", &archive, &url, "--plain-http"]).ok();
        json!({"url": url, "name": self.name(), "version": self.metadata["version"], "plainHTTP": true})
    }
}
