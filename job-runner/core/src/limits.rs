//! Limits on input, far above what real charts bring. docs/reference/inputs.md lists them.

use std::time::Duration;

pub use helm_job_api::json::NESTING;

/// A manifest, values or lock file.
pub const FILE_BYTES: u64 = 32 << 20;
pub const VALUES_DOCUMENTS: usize = 1000;
/// All the values of a release, merged.
pub const VALUES_BYTES: u64 = 128 << 20;
/// A rendered release, and a chart archive as downloaded.
pub const MANIFEST_BYTES: u64 = 128 << 20;
/// Of one manifest, rendered or stored.
pub const MANIFEST_OBJECTS: usize = 50_000;
/// Of one YAML document that is read as a tree, in which a map takes 640 bytes and any other value 32. The API server
/// takes no object of more than 3 MiB.
pub const DOCUMENT_MAPS: usize = 100_000;
pub const DOCUMENT_VALUES: usize = 1_000_000;
/// A release record, unpacked.
pub const RECORD_BYTES: u64 = 256 << 20;
/// A chart with its subcharts, unpacked. Helm has the same limit.
pub const UNPACKED_CHART_BYTES: u64 = 100 << 20;
/// Helm 3 has this limit for every file of a chart.
pub const CHART_YAML_BYTES: u64 = 5 << 20;
pub const SUBCHART_DEPTH: usize = 16;
/// Of one chart folder, whose dependencies are fetched.
pub const INCOMPLETE_SUBCHARTS: usize = 256;
pub const INDEX_BYTES: u64 = 1 << 30;
/// What aliases may add to one YAML file, counting 16 bytes for each node.
pub const ALIAS_BYTES: u64 = 16 << 20;
/// Finding and downloading a chart may take `timeout`, or this if that is less.
pub const SHORTEST_FETCH: Duration = Duration::from_secs(30);
/// Of a registry's list of tags or referrers. Together they may have [`FILE_BYTES`].
pub const LIST_PAGES: usize = 2000;
/// Of one chart or image.
pub const SIGNATURES: usize = 200;
pub const SIGNATURE_BYTES: u64 = 1 << 20;
/// The text of all the values that one pass of an export template makes and hands on.
pub const EXPORT_WORK_BYTES: u64 = 16 << 20;
/// Of all its passes, without the lookups between them.
pub const EXPORT_TIME: Duration = Duration::from_secs(10);
/// An export template, and its output with what it looked up. A Secret holds 1 MiB.
pub const EXPORT_OUTPUT_BYTES: u64 = 2 << 20;

/// What variables may add to the manifests of one command.
pub const SUBSTITUTED_BYTES: u64 = 128 << 20;
/// Of defaults within defaults, as in `${A:-${B}}`.
pub const DEFAULT_DEPTH: usize = 8;
/// The files of a commit that a chart is taken from.
pub const CHECKOUT_BYTES: u64 = 1 << 30;
/// What the API server takes in one ConfigMap or Secret.
pub const OBJECT_DATA_BYTES: u64 = 1 << 20;

/// One CEL expression of a health check, and the time that it has for one object.
pub const EXPRESSION_BYTES: u64 = 4 << 10;
pub const EXPRESSION_TIME: Duration = Duration::from_secs(10);
/// A plan's diffs, compressed. A Secret holds 1 MiB.
pub const STORED_PLAN_BYTES: usize = 900 << 10;

pub fn show(bytes: u64) -> String {
    match bytes.trailing_zeros() {
        30.. => format!("{} GiB", bytes >> 30),
        20.. => format!("{} MiB", bytes >> 20),
        10.. => format!("{} KiB", bytes >> 10),
        _ => format!("{bytes} bytes"),
    }
}

/// How every refusal for size reads.
pub fn exceeded(what: impl std::fmt::Display, limit: u64) -> String {
    format!("{what} is larger than the limit of {}", show(limit))
}
