//! Helm's release records: one Secret for each revision, holding gzipped JSON.

pub(super) mod state;

use std::{
    collections::BTreeMap,
    io::{Read, Write},
};

use base64::prelude::*;
use helm_job_api::Reason;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Failure, Result,
    cluster::{Cluster, collection, labelled, secret_path},
    formats::manifest::{self, Document, each, text_at},
    limits,
    os::redact,
};

pub const DEPLOYED: &str = "deployed";
pub const FAILED: &str = "failed";
pub const UNINSTALLING: &str = "uninstalling";
pub const UNINSTALLED: &str = "uninstalled";

/// Labels to set, or with `None` to remove.
pub type LabelChanges = BTreeMap<&'static str, Option<String>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub revision: u32,
    pub status: String,
    pub labels: BTreeMap<String, String>,
    pub path: String,
}

/// What a record holds.
#[derive(Default)]
pub struct Body(pub Value);

#[derive(Default)]
pub struct History {
    /// Oldest first.
    pub records: Vec<Record>,
    /// Of the newest record.
    pub body: Body,
}

fn unreadable(path: &str) -> Failure {
    let name = path.rsplit('/').next().unwrap_or(path);
    let hint = "restore that Secret from a backup, or delete it if the revision is not needed";
    Failure::new(Reason::HelmFailed, format!("Secret `{name}` is not a readable Helm release record"), hint)
        .retryable(false)
}

pub(super) fn unix_seconds(time: &Value) -> Option<i64> {
    time.as_str()?.parse::<jiff::Timestamp>().ok().map(jiff::Timestamp::as_second)
}

fn decode(secret: &Value) -> Option<Value> {
    let bytes =
        BASE64_STANDARD.decode(BASE64_STANDARD.decode(secret["data"]["release"].as_str()?).ok()?).ok()?;
    let mut json = Vec::new();
    if bytes.starts_with(&[0x1f, 0x8b]) {
        flate2::read::GzDecoder::new(bytes.as_slice())
            .take(2 * limits::MANIFEST_BYTES)
            .read_to_end(&mut json)
            .ok()?;
    }
    serde_json::from_slice::<Value>(if json.is_empty() { &bytes } else { &json })
        .ok()
        .filter(|body| body["info"].is_object())
}

impl Record {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    /// Whether a helm is writing this revision, or died doing so.
    pub fn is_unfinished(&self) -> bool {
        self.status.starts_with("pending-") || self.status == UNINSTALLING
    }

    async fn fetch(&self, cluster: &Cluster) -> Result<Option<(Value, Value)>> {
        let Some(secret) = cluster.get(&self.path).await? else { return Ok(None) };
        let body = decode(&secret).ok_or_else(|| unreadable(&self.path))?;
        Ok(Some((secret, body)))
    }

    /// Empty if the record has just been deleted.
    pub async fn body(&self, cluster: &Cluster) -> Result<Body> {
        Ok(Body(self.fetch(cluster).await?.map(|(_, body)| body).unwrap_or_default()))
    }

    /// Edits the body, unless another writer has moved the record on. Only under the release's Lease.
    pub async fn edit(&self, cluster: &Cluster, change: impl FnOnce(&mut Value)) -> Result<()> {
        let found =
            self.fetch(cluster).await?.filter(|(_, body)| body["info"]["status"] == self.status.as_str());
        let Some((mut secret, mut body)) = found else { return Ok(()) };
        change(&mut body);
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
        gzip.write_all(body.to_string().as_bytes())?;
        secret["data"]["release"] = BASE64_STANDARD.encode(BASE64_STANDARD.encode(gzip.finish()?)).into();
        secret["metadata"]["labels"]["status"] = body["info"]["status"].clone();
        cluster.replace(&self.path, &secret).await?;
        Ok(())
    }

    pub async fn set_manifest(&self, cluster: &Cluster, documents: &[Document]) -> Result<()> {
        self.edit(cluster, |body| body["manifest"] = manifest::join(documents).into()).await
    }

    pub fn has_labels(&self, labels: &LabelChanges) -> bool {
        labels.iter().all(|(key, value)| self.label(key) == value.as_deref())
    }

    pub async fn set_labels(&self, cluster: &Cluster, labels: &LabelChanges) -> Result<()> {
        if !self.has_labels(labels) {
            cluster.merge_patch(&self.path, &json!({"metadata": {"labels": labels}})).await?;
        }
        Ok(())
    }
}

impl Body {
    pub fn chart_name(&self) -> &str {
        text_at(&self.0, "/chart/metadata/name")
    }

    pub fn chart_version(&self) -> &str {
        text_at(&self.0, "/chart/metadata/version")
    }

    pub fn was_written_by_install(&self) -> bool {
        self.0["info"]["first_deployed"] == self.0["info"]["last_deployed"]
    }

    /// When helm last did something for this revision, in Unix seconds. The record's time labels do not
    /// tell: helm copies them from the revision before.
    pub fn last_activity(&self) -> i64 {
        let of_hooks = each(&self.0["hooks"])
            .flat_map(|hook| [&hook["last_run"]["started_at"], &hook["last_run"]["completed_at"]]);
        let times = of_hooks.chain([&self.0["info"]["last_deployed"], &self.0["info"]["deleted"]]);
        times.filter_map(unix_seconds).max().unwrap_or(0)
    }

    pub fn uses_server_side_apply(&self) -> bool {
        self.0["apply_method"] == "ssa"
    }

    fn parse(text: &str) -> Result<Vec<Document>> {
        let documents = manifest::parse(text).map_err(|error| {
            let message = format!(
                "line {} of the release's stored manifest cannot be read: {}",
                error.line, error.cause
            );
            Failure::new(Reason::HelmFailed, message, "look at it with `helm get manifest`").retryable(false)
        })?;
        documents.iter().for_each(|document| redact::register_if_secret(document.value()));
        Ok(documents)
    }

    pub fn documents(&self) -> Result<Vec<Document>> {
        Self::parse(text_at(&self.0, "/manifest"))
    }

    /// Each hook, with the phase of its last run: empty, `Running`, `Succeeded`, `Failed` or `Unknown`.
    pub fn hooks(&self) -> Vec<(Document, &str)> {
        let parsed = |hook| {
            Some((Self::parse(text_at(hook, "/manifest")).ok()?.pop()?, text_at(hook, "/last_run/phase")))
        };
        each(&self.0["hooks"]).filter_map(parsed).collect()
    }

    /// Whether the chart's own crds/ folder mentions a CRD. Records do not keep subcharts.
    pub fn had_crd_file_with(&self, name: &str) -> bool {
        let files =
            each(&self.0["chart"]["files"]).filter(|file| text_at(file, "/name").starts_with("crds/"));
        files
            .filter_map(|file| BASE64_STANDARD.decode(text_at(file, "/data")).ok())
            .any(|data| String::from_utf8_lossy(&data).contains(name))
    }
}

impl History {
    pub async fn load(cluster: &Cluster, namespace: &str, name: &str) -> Result<Self> {
        let query = labelled(&format!("owner=helm,name={name}"));
        let record = |secret: Value| {
            let labels = BTreeMap::<String, String>::deserialize(&secret["metadata"]["labels"]).ok()?;
            let path = secret_path(namespace, text_at(&secret, "/metadata/name"));
            Some(Record {
                revision: labels.get("version")?.parse().ok()?,
                status: labels.get("status")?.clone(),
                labels,
                path,
            })
        };
        let secrets = cluster.list_metadata(&collection("v1", "secrets", Some(namespace)), &query).await?;
        let mut records: Vec<_> = secrets.into_iter().filter_map(record).collect();
        records.sort_by_key(|record| record.revision);
        let Some(last) = records.last_mut() else { return Ok(Self::default()) };
        let body = last.body(cluster).await?;
        // Helm believes the body, not the label.
        if let Some(status) = body.0["info"]["status"].as_str() {
            last.status = status.into();
        }
        Ok(Self { records, body })
    }

    pub fn last(&self) -> Option<&Record> {
        self.records.last()
    }

    /// The newest record, unless the release was uninstalled and only its history kept.
    pub fn live(&self) -> Option<&Record> {
        self.last().filter(|record| record.status != UNINSTALLED)
    }

    pub fn revision(&self) -> u32 {
        self.last().map_or(0, |record| record.revision)
    }

    pub fn deployed(&self) -> Option<&Record> {
        self.records.iter().rfind(|record| record.status == DEPLOYED)
    }

    /// The record that helm compares an upgrade with.
    pub fn base(&self) -> Option<&Record> {
        self.deployed().or(self.live())
    }

    pub fn installed_chart(&self) -> Option<(&str, &str)> {
        self.live().map(|_| (self.body.chart_name(), self.body.chart_version()))
    }

    pub async fn documents_of(&self, record: &Record, cluster: &Cluster) -> Result<Vec<Document>> {
        if Some(record) == self.last() {
            self.body.documents()
        } else {
            record.body(cluster).await?.documents()
        }
    }

    /// The revisions before the newest whose objects may exist, unless the newest replaced them.
    pub fn earlier_in_effect(&self) -> &[Record] {
        let earlier = self.records.split_last().map_or(&[][..], |(_, earlier)| earlier);
        // A revision that succeeded has superseded the deployed one and removed what it dropped.
        let was_replaced = earlier.iter().all(|record| record.status != DEPLOYED)
            && earlier.iter().any(|record| record.status == "superseded");
        if was_replaced { &[] } else { in_effect(earlier) }
    }

    /// Every revision whose objects may exist: the last deployed one and the failures since.
    pub fn in_effect(&self) -> &[Record] {
        in_effect(&self.records)
    }
}

fn in_effect(records: &[Record]) -> &[Record] {
    let last_with =
        |statuses: &[&str]| records.iter().rposition(|record| statuses.contains(&record.status.as_str()));
    // A failed rollback supersedes the failed revision and leaves the deployed one as it is.
    let start = last_with(&[DEPLOYED, UNINSTALLED]).or_else(|| last_with(&["superseded"]));
    &records[start.map_or(0, |at| at + usize::from(records[at].status == UNINSTALLED))..]
}
