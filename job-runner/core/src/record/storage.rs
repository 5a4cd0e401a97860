//! How a record is kept in its Secret: as gzipped JSON, in base64 inside the Secret's own.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use helm_job_api::{
    Reason, answer,
    json::{Json, Node},
};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube_core::ResourceExt;
use serde_json::{Value, value::RawValue};

use super::Body;
use crate::{
    Failure, Result,
    formats::{
        chart::Files,
        manifest::{self, Document},
        yaml,
    },
    limits,
};

const KEY: &str = "release";
/// As YAML. The API server stores no larger one.
const LARGEST_OBJECT: usize = 2 << 20;

/// The record's JSON, if it unpacks to no more than `limit`.
fn unpack(secret: &Secret, limit: u64) -> Result<String> {
    let read = || {
        let bytes = BASE64_STANDARD.decode(&secret.data.as_ref()?.get(KEY)?.0).ok()?;
        let mut json = Vec::new();
        if bytes.starts_with(&[0x1f, 0x8b]) {
            flate2::read::GzDecoder::new(bytes.as_slice()).take(limit + 1).read_to_end(&mut json).ok()?;
        }
        Some(if json.is_empty() { bytes } else { json })
    };
    let json = read().ok_or_else(|| unreadable(secret))?;
    if json.len() as u64 > limit {
        let message =
            limits::exceeded(format!("the release record `{}`, unpacked,", secret.name_any()), limit);
        return Err(Failure { message, ..unreadable(secret) });
    }
    String::from_utf8(json).map_err(|_| unreadable(secret))
}

fn unreadable(secret: &Secret) -> Failure {
    let message = format!("Secret `{}` is not a readable Helm release record", secret.name_any());
    let hint = "restore that Secret from a backup, or delete it if the revision is not needed";
    Failure::new(Reason::HelmFailed, message, hint).retryable(false)
}

/// Go matches keys in any case, so helm would read a `Hooks` that we pass over. It writes none.
fn has_only_helms_keys(map: Node, depth: usize) -> bool {
    map.fields().all(|(key, field)| {
        key.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase())
            && match (depth, key.as_str()) {
                (0, "info") => has_only_helms_keys(field, 1),
                (0, "hooks") => field.items().all(|hook| has_only_helms_keys(hook, 1)),
                _ => true,
            }
    })
}

pub fn decode(secret: &Secret) -> Result<Body> {
    let json = unpack(secret, limits::RECORD_BYTES)?;
    let plain = Node::parse(&json).filter(|body| has_only_helms_keys(*body, 0));
    plain.and_then(|body| serde_json::from_str(body.as_str()).ok()).ok_or_else(|| unreadable(secret))
}

/// The files of the revision's own chart. Helm stores no subchart.
pub fn chart_files(secret: &Secret) -> Result<Files> {
    let json = unpack(secret, limits::RECORD_BYTES)?;
    let chart = Node::parse(&json).and_then(|body| body.get("chart")).ok_or_else(|| unreadable(secret))?;
    let listed = ["templates", "files"].into_iter().filter_map(|key| chart.get(key)).flat_map(Node::items);
    let file = |entry: Node| {
        Some((entry.get("name")?.to_text()?, BASE64_STANDARD.decode(entry.get("data")?.to_text()?).ok()?))
    };
    let parsed =
        [("Chart.yaml", "metadata"), ("values.yaml", "values")].into_iter().filter_map(|(name, key)| {
            Some((
                name.into(),
                yaml::to_flow(&Json::normalize(chart.get(key).filter(|it| it.is_map())?)).into(),
            ))
        });
    Ok(listed.filter_map(file).chain(parsed).collect())
}

/// The hooks in another release's record that may have one of these names. Whatever that record holds, this
/// costs little.
pub fn hooks_named(secret: &Secret, names: &[&str]) -> Vec<Document> {
    let json = unpack(secret, limits::FILE_BYTES).unwrap_or_default();
    let hooks = Node::parse(&json).and_then(|body| body.get("hooks")).into_iter().flat_map(Node::items);
    let texts = hooks.filter_map(|hook| hook.get("manifest")?.to_text());
    let may_be_one =
        |text: &String| text.len() <= LARGEST_OBJECT && names.iter().any(|name| text.contains(name));
    texts
        .filter(may_be_one)
        .take(4 * names.len())
        .flat_map(|text| manifest::parse(&text).unwrap_or_default())
        .collect()
}

/// A record that is being edited. Its chart and values stay text.
pub struct Draft {
    /// Its `info`, `manifest` and `hooks`.
    pub body: Value,
    rest: BTreeMap<String, Box<RawValue>>,
}

impl Draft {
    pub fn of(secret: &Secret) -> Result<Self> {
        let json = unpack(secret, limits::RECORD_BYTES)?;
        let mut rest: BTreeMap<String, Box<RawValue>> =
            serde_json::from_str(&json).map_err(|_| unreadable(secret))?;
        let editable = ["info", "manifest", "hooks"].into_iter().filter_map(|key| rest.remove_entry(key));
        let body = editable
            .map(|(key, raw)| (key, answer::decode::<Value>(raw.get()).unwrap_or_default()))
            .collect();
        Ok(Self { body, rest })
    }

    /// Also gives the Secret the body's status as its label.
    pub fn store(mut self, secret: &mut Secret) -> std::io::Result<()> {
        for (key, field) in self.body.as_object().into_iter().flatten() {
            self.rest.insert(key.clone(), serde_json::value::to_raw_value(field)?);
        }
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
        gzip.write_all(&serde_json::to_vec(&self.rest)?)?;
        let encoded = ByteString(BASE64_STANDARD.encode(gzip.finish()?).into());
        secret.data.get_or_insert_default().insert(KEY.into(), encoded);
        secret.labels_mut().insert("status".into(), manifest::text_at(&self.body, "/info/status").into());
        Ok(())
    }
}
