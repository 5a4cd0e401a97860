//! What a release record holds: gzipped JSON, in base64 inside the Secret's own.

use std::io::{Read, Write};

use base64::prelude::*;
use helm_job_api::{Reason, release_record::Status};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Failure, Result,
    formats::{
        manifest::{self, Document},
        null_as_empty,
    },
    limits,
    os::redact,
};

const KEY: &str = "release";

/// The fields that we read. An edit goes through a `Value`, so that the others survive it.
#[derive(Default, Deserialize)]
pub struct Body {
    pub info: Info,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub chart: StoredChart,
    /// The user's values.
    #[serde(default)]
    pub config: Value,
    #[serde(default)]
    manifest: String,
    #[serde(default, deserialize_with = "null_as_empty")]
    hooks: Vec<HookEntry>,
    #[serde(default)]
    apply_method: String,
    /// From the Secret's annotation, not from helm.
    #[serde(skip)]
    pub crd_names: Vec<String>,
}

/// A time that is not set is missing or empty.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Info {
    pub status: Status,
    first_deployed: Option<String>,
    last_deployed: Option<String>,
    deleted: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StoredChart {
    #[serde(deserialize_with = "null_as_empty")]
    pub metadata: ChartMetadata,
    #[serde(deserialize_with = "null_as_empty")]
    files: Vec<ChartFile>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChartMetadata {
    pub name: String,
    pub version: String,
    pub app_version: String,
}

#[derive(Deserialize)]
struct ChartFile {
    name: String,
    data: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HookEntry {
    manifest: String,
    last_run: HookRun,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HookRun {
    started_at: Option<String>,
    completed_at: Option<String>,
    phase: Phase,
}

/// How far a hook got in one revision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Phase {
    #[default]
    #[serde(rename = "")]
    NotRun,
    Succeeded,
    /// It failed, or helm stopped waiting for it.
    #[serde(other)]
    Unsuccessful,
}

pub struct StoredHook {
    pub document: Document,
    pub phase: Phase,
}

pub fn decode<T: DeserializeOwned>(secret: &Secret) -> Result<T> {
    let read = || {
        let bytes = BASE64_STANDARD.decode(&secret.data.as_ref()?.get(KEY)?.0).ok()?;
        let mut json = Vec::new();
        if bytes.starts_with(&[0x1f, 0x8b]) {
            flate2::read::GzDecoder::new(bytes.as_slice())
                .take(2 * limits::MANIFEST_BYTES)
                .read_to_end(&mut json)
                .ok()?;
        }
        serde_json::from_slice(if json.is_empty() { &bytes } else { &json }).ok()
    };
    read().ok_or_else(|| {
        let name = secret.metadata.name.as_deref().unwrap_or_default();
        let hint = "restore that Secret from a backup, or delete it if the revision is not needed";
        Failure::new(
            Reason::HelmFailed,
            format!("Secret `{name}` is not a readable Helm release record"),
            hint,
        )
        .retryable(false)
    })
}

/// Also gives the Secret the body's status as its label.
pub fn encode(secret: &mut Secret, body: &Value) -> std::io::Result<()> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    gzip.write_all(body.to_string().as_bytes())?;
    secret
        .data
        .get_or_insert_default()
        .insert(KEY.into(), ByteString(BASE64_STANDARD.encode(gzip.finish()?).into()));
    let status = manifest::text_at(body, "/info/status");
    secret.metadata.labels.get_or_insert_default().insert("status".into(), status.into());
    Ok(())
}

/// A stored manifest or hook. Its Secrets are kept out of every message from here on.
pub fn parse_stored(text: &str) -> Result<Vec<Document>> {
    let documents = manifest::parse(text).map_err(|error| {
        let message =
            format!("line {} of the release's stored manifest cannot be read: {}", error.line, error.cause);
        Failure::new(Reason::HelmFailed, message, "look at it with `helm get manifest`").retryable(false)
    })?;
    documents.iter().for_each(|document| redact::register_if_secret(document.value()));
    Ok(documents)
}

impl Body {
    pub fn was_written_by_install(&self) -> bool {
        self.info.first_deployed == self.info.last_deployed
    }

    /// When helm last did something for this revision, in Unix seconds. The record's time labels do not
    /// tell: helm copies them from the revision before.
    pub fn last_activity(&self) -> i64 {
        let of_hooks =
            self.hooks.iter().flat_map(|hook| [&hook.last_run.started_at, &hook.last_run.completed_at]);
        let times = of_hooks.chain([&self.info.last_deployed, &self.info.deleted]).flatten();
        times.filter_map(|time| time.parse().ok()).map(jiff::Timestamp::as_second).max().unwrap_or(0)
    }

    pub fn uses_server_side_apply(&self) -> bool {
        self.apply_method == "ssa"
    }

    pub fn objects(&self) -> Result<Vec<Document>> {
        parse_stored(&self.manifest)
    }

    pub fn hooks(&self) -> Vec<StoredHook> {
        let mut hooks = Vec::new();
        for HookEntry { manifest, last_run } in &self.hooks {
            let documents = parse_stored(manifest).unwrap_or_default();
            hooks
                .extend(documents.into_iter().map(|document| StoredHook { document, phase: last_run.phase }));
        }
        hooks
    }

    /// The CRDs in the revision's crds/ folders. Without our annotation, those of subcharts are not known.
    pub fn folder_crds(&self) -> Vec<String> {
        if !self.crd_names.is_empty() {
            return self.crd_names.clone();
        }
        let files = self.chart.files.iter().filter(|file| file.name.starts_with("crds/"));
        let texts = files
            .filter_map(|file| String::from_utf8(BASE64_STANDARD.decode(file.data.as_ref()?).ok()?).ok());
        let documents = texts.flat_map(|text| manifest::parse(&text).unwrap_or_default());
        documents.filter(Document::is_crd).map(|crd| crd.name().into()).collect()
    }
}
