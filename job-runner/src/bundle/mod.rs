//! Bundles: charts and their images in one tar, as an OCI image layout.
//!
//! `index.json` has one entry for each chart, one for each image as the manifests spell it, and one for each
//! manifest with cosign signatures of those.

mod archive;
mod pack;
mod push;
mod writer;

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use job_runner_engine::os::{Progress, terminal};
pub use pack::{pack, survey};
pub use push::{Destination, push};

// Annotations in index.json. Bundles outlive releases, so none may change.
const REF_NAME: &str = "org.opencontainers.image.ref.name";
/// On an image: the reference that the relocated lock replaces.
const ORIGINAL: &str = "kbld.carvel.dev/id";
/// On every entry: its repository below the destination's path.
const REPOSITORY: &str = "plugin-helm-chart.kloudlite.github.com/repository";
/// On a chart: its version.
const CHART_VERSION: &str = "plugin-helm-chart.kloudlite.github.com/chart-version";
/// On signatures in cosign 2's format: the digest that they are for.
const SIGNATURES_OF: &str = "plugin-helm-chart.kloudlite.github.com/signatures-of";
/// On a signature in cosign 3's: the same.
const REFERRER_OF: &str = "plugin-helm-chart.kloudlite.github.com/referrer-of";
/// On the index: a lock with no entries, whose format and search rules the relocated lock keeps.
const LOCK: &str = "plugin-helm-chart.kloudlite.github.com/lock";

/// Indexes hold manifests, and in rare cases further indexes.
const INDEX_DEPTH: usize = 4;

/// A bar on a terminal; elsewhere one line for each blob that takes a while.
fn transfer_bar(progress: &Progress, label: &str, bytes: u64) -> ProgressBar {
    if !terminal::is_live() {
        if bytes >= 1 << 20 {
            progress.note(format!("  {label}: {}", HumanBytes(bytes)));
        }
        return ProgressBar::hidden();
    }
    let style =
        ProgressStyle::with_template("  {msg} {wide_bar} {bytes}/{total_bytes}").expect("a valid template");
    let bar = terminal::live_line();
    bar.set_length(bytes);
    bar.with_style(style).with_message(label.to_owned()).with_finish(indicatif::ProgressFinish::AndClear)
}
