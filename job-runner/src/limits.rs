//! Limits on input, far above what real charts bring. docs/command-line.md lists them.

/// A manifest, values or lock file.
pub const FILE_BYTES: u64 = 32 << 20;
/// A rendered release, and a chart archive as downloaded.
pub const MANIFEST_BYTES: u64 = 128 << 20;
/// A chart with its subcharts, unpacked. Helm has the same limit.
pub const UNPACKED_CHART_BYTES: u64 = 100 << 20;
pub const INDEX_BYTES: u64 = 1 << 30;
pub const NESTING: usize = 120;
/// What aliases may add to one YAML file, counting 16 bytes for each node.
pub const ALIAS_BYTES: u64 = 16 << 20;

pub fn show(bytes: u64) -> String {
    format!("{} MiB", bytes >> 20)
}
