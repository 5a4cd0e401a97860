//! The Secrets and ConfigMaps that manifests refer to: from the `-f` files, else from the cluster.

use std::collections::{BTreeMap, HashMap, HashSet};

use base64::prelude::*;
use helm_job_api::{HelmChart, Reason, json::Node, references::DataRef, source::DataKind};
use serde_json::Value;

use crate::{
    Failure, Result,
    cluster::{Collection, LazyCluster},
    formats::manifest::text_at,
    os::redact,
};

pub type Data = BTreeMap<String, Vec<u8>>;

pub struct DataStore {
    pub home: LazyCluster,
    from_files: HashMap<String, Data>,
    future_exports: HashSet<String>,
}

fn data_of(object: &Value, kind: DataKind) -> Result<Data> {
    let (encoded, plain) =
        if kind == DataKind::Secret { ("data", "stringData") } else { ("binaryData", "data") };
    let mut data = Data::new();
    for section in [encoded, plain] {
        for (key, value) in object[section].as_object().into_iter().flatten() {
            let bytes = match value.as_str().or(value.is_null().then_some("")) {
                Some(text) if section == plain => Some(text.into()),
                Some(text) => BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok(),
                None => None,
            };
            let (wanted, hint) =
                if section == plain { ("a string", "put it in quotes") } else { ("base64", "encode it") };
            data.insert(
                key.clone(),
                bytes.ok_or_else(|| Failure::invalid(format!("{section}.{key} is not {wanted}"), hint))?,
            );
        }
    }
    Ok(data)
}

impl DataStore {
    pub fn new(home: LazyCluster) -> Self {
        Self { home, from_files: HashMap::new(), future_exports: HashSet::new() }
    }

    pub(super) fn add(&mut self, object: Node, namespace: &str) -> Result<()> {
        let object = &object.to_value();
        let kind = if object["kind"] == "Secret" { DataKind::Secret } else { DataKind::ConfigMap };
        let reference = DataRef { kind, namespace, name: text_at(object, "/metadata/name") };
        self.from_files.insert(reference.to_string(), data_of(object, kind)?);
        Ok(())
    }

    /// For commands that write nothing: this chart's export may be missing without harm.
    pub fn expect_export(&mut self, chart: &HelmChart) {
        if let Some(export) = chart.complete_export() {
            let secret = DataRef {
                kind: DataKind::Secret,
                namespace: chart.release_namespace(),
                name: &export.via_secret,
            };
            self.future_exports.insert(secret.to_string());
        }
    }

    pub fn is_future_export(&self, reference: DataRef) -> bool {
        self.future_exports.contains(&reference.to_string())
    }

    /// Keeps what the pod was given from Secrets, its token, and any proxy's password, out of scripts' output.
    pub async fn register_job_secrets(&self, chart: &HelmChart, is_in_job: bool) {
        let vars = &chart.spec.job_vars;
        let from_secrets = vars
            .env
            .iter()
            .filter(|var| var.value_from.as_ref().is_some_and(|from| from.secret_key_ref.is_some()));
        from_secrets
            .filter_map(|var| std::env::var_os(&var.name))
            .for_each(|value| redact::register(value.as_encoded_bytes()));
        for (_, proxy) in
            std::env::vars_os().filter(|(name, _)| name.to_string_lossy().to_lowercase().ends_with("_proxy"))
        {
            url::Url::parse(&proxy.to_string_lossy())
                .ok()
                .iter()
                .filter_map(url::Url::password)
                .flat_map(|password| {
                    [password.into(), percent_encoding::percent_decode_str(password).collect::<Vec<u8>>()]
                })
                .for_each(redact::register);
        }
        if is_in_job {
            std::fs::read("/var/run/secrets/kubernetes.io/serviceaccount/token")
                .into_iter()
                .for_each(redact::register);
        }
        for secret in vars.files.iter().filter(|_| is_in_job).filter_map(|file| file.secret_ref.as_ref()) {
            match self
                .data(DataRef {
                    kind: DataKind::Secret,
                    namespace: chart.own_namespace(),
                    name: &secret.name,
                })
                .await
            {
                Ok(data) => data.values().for_each(redact::register),
                // Without the Secret's keys, any of the files may be its.
                Err(_) => std::fs::read_dir("/files")
                    .into_iter()
                    .flatten()
                    .flatten()
                    .flat_map(|file| std::fs::read(file.path()))
                    .for_each(redact::register),
            }
        }
    }

    /// A missing object is `ValuesNotFound`.
    pub async fn data(&self, reference: DataRef<'_>) -> Result<Data> {
        if let Some(data) = self.from_files.get(&reference.to_string()) {
            return Ok(data.clone());
        }
        let missing = |why: &str| {
            let hint = "create it, or pass its manifest with -f";
            Failure::new(Reason::ValuesNotFound, format!("{reference} {why}"), hint)
        };
        let cluster =
            self.home.get().await.map_err(|_| missing("is not in the files, and there is no cluster"))?;
        let plural = if reference.kind == DataKind::Secret { "secrets" } else { "configmaps" };
        match cluster
            .get(&Collection::new("v1", plural, Some(reference.namespace)).object(reference.name))
            .await?
        {
            Some(object) => data_of(&object, reference.kind),
            None => Err(missing("does not exist")),
        }
    }

    /// A missing key is `ValuesNotFound` too.
    pub async fn key(&self, reference: DataRef<'_>, key: &str) -> Result<Vec<u8>> {
        let mut data = self.data(reference).await?;
        data.remove(key).ok_or_else(|| {
            let keys = data.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            let hint = format!("add the key, or name one that it has: [{keys}]");
            Failure::new(Reason::ValuesNotFound, format!("{reference} has no key `{key}`"), hint)
        })
    }
}
