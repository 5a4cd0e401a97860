//! Whether the record of a revision will fit in its Secret, before helm tries to store it.

use std::io::Write;

use base64::prelude::*;
use flate2::{Compression, write::GzEncoder};
use helm_job_api::{Reason, json::Json};
use serde_json::{Value, json};

use super::go_gzip;
use crate::{
    Failure, Result,
    formats::{
        chart::Chart,
        manifest::{self, Document},
        yaml,
    },
    limits,
};

pub const TOO_LARGE_HINT: &str = "Helm stores the chart and its manifests in one Secret of at most 1 MiB; split the chart, \
    or leave files out with .helmignore";
/// The record is not quite the text that is measured here, and what helm can store must not be refused.
const TOLERANCE: u64 = limits::OBJECT_DATA_BYTES / 200;

/// What helm stores of a chart: no subchart, its values without comments, and each other file in base64.
fn stored_chart(chart: &Chart) -> Value {
    let mut files = Vec::new();
    let mut values = Vec::new();
    for (path, content) in chart.files() {
        match path.as_str() {
            "Chart.yaml" | "Chart.lock" => {}
            "values.yaml" => {
                values = yaml::documents_of_text(&String::from_utf8_lossy(content)).unwrap_or_default()
            }
            _ if path.starts_with("charts/") => {}
            _ => files.push(json!({"name": path, "data": BASE64_STANDARD.encode(content)})),
        }
    }
    json!({"metadata": chart.metadata, "files": files, "values": values})
}

/// In base64, as the Secret holds it. zlib is quicker, and will do far from the limit.
fn packed_size(record: &str) -> std::io::Result<u64> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(record.as_bytes())?;
    let rough = gzip.finish()?.len() as u64 * 4 / 3;
    let is_close = rough.abs_diff(limits::OBJECT_DATA_BYTES) < limits::OBJECT_DATA_BYTES / 5;
    Ok(if is_close { go_gzip::size(record.as_bytes()) * 4 / 3 } else { rough })
}

/// Refuses a revision whose record cannot be stored. `documents` are its objects and hooks.
pub fn check<'a>(
    chart: &Chart,
    values: &Json,
    documents: impl IntoIterator<Item = &'a Document>,
) -> Result<()> {
    let manifest = manifest::join(documents);
    // Twice in base64, and with every character escaped.
    let at_most = 3 * (chart.unpacked_size() + values.as_str().len() + manifest.len()) as u64;
    if at_most < limits::OBJECT_DATA_BYTES {
        return Ok(());
    }
    let record = format!("{}{}{}", stored_chart(chart), values.as_str(), json!(manifest));
    let size = packed_size(&record)?;
    if size <= limits::OBJECT_DATA_BYTES + TOLERANCE {
        return Ok(());
    }
    let record = format!("the release's record, of about {} KiB when packed,", size >> 10);
    Err(Failure::new(
        Reason::ReleaseTooLarge,
        limits::exceeded(record, limits::OBJECT_DATA_BYTES),
        TOO_LARGE_HINT,
    ))
}

#[cfg(test)]
mod tests {
    use helm_job_api::names::hash;

    use super::*;

    #[test]
    fn only_what_helm_stores_counts_and_only_when_packed() {
        let noise: String = (0..30_000).map(|number| hash(&number.to_string(), 64)).collect();
        let object = Document::new(json!({"kind": "ConfigMap", "data": {"v": noise}}));
        let values = Json::from(&json!({"v": noise}));
        let none = Json::default();
        let comment = format!("# {noise}");
        let repeated = "a".repeat(4 << 20);
        for (path, content, values, objects, fits) in [
            ("files/blob", &noise, &none, None, false),
            ("crds/blob", &noise, &none, None, false),
            ("files/blob", &repeated, &none, None, true),
            ("charts/sub/blob", &noise, &none, None, true),
            ("values.yaml", &comment, &none, None, true),
            ("values.yaml", &comment, &values, None, false),
            ("values.yaml", &comment, &none, Some(&object), false),
        ] {
            let files = [("Chart.yaml".into(), b"name: c".into()), (path.into(), content.clone().into())];
            let refusal = check(&Chart::from_files(&files.into()).unwrap(), values, objects).err();
            assert_eq!(refusal.map(|it| it.reason), (!fits).then_some(Reason::ReleaseTooLarge), "{path}");
        }
    }
}
