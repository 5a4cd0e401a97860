//! Moving a CRD's objects out of versions that the chart drops. The API server keeps a stored version until that is done.

use std::time::{Duration, Instant};

use helm_job_api::Reason;
use job_runner_core::{
    Failure, Result,
    address::Collection,
    api_error::{ApiError, forbidden},
    formats::manifest::{each, text_at},
    plan::effects::{Subject, Terms, crd_safety as safety},
};
use serde_json::{Value, json};

use super::{server_side, writer::Writer};
use crate::cluster::Change;

const STORING_TIMEOUT: Duration = Duration::from_secs(60);

/// The chart's CRD with the dropped versions still in it, and with `column` on the version that it stores.
fn interim(live: &Value, wanted: &Value, dropped: &[&str], column: &str) -> Value {
    let new = each(&wanted["spec"]["versions"]).cloned().map(|mut version| {
        if version["storage"] == true {
            version["served"] = true.into();
            version["additionalPrinterColumns"] =
                json!([{"name": column, "type": "string", "jsonPath": ".metadata.name"}]);
        }
        version
    });
    let old = dropped.iter().filter_map(|name| safety::version(live, name)).cloned().map(|mut version| {
        version["storage"] = false.into();
        version
    });
    let mut interim = wanted.clone();
    interim["spec"]["versions"] = new.chain(old).collect();
    interim
}

/// The API server changes how it stores a kind a moment after the CRD is written, and discovery may be ahead of it.
/// Until then a new version lists nothing, and a write goes to the old one. A table's columns change at that moment.
async fn await_column(writer: &Writer<'_>, objects: &Collection, column: &str) -> Result<()> {
    let (run, started) = (writer.run, Instant::now());
    loop {
        match run.target.columns(objects).await {
            Ok(columns) if columns.iter().any(|name| name == column) => return Ok(()),
            Ok(_) | Err(ApiError { code: 404, .. }) => {}
            Err(error) => return Err(error.into()),
        }
        if started.elapsed() > STORING_TIMEOUT.min(run.spec().step_timeout()) {
            let message =
                "the API server did not begin to store the new version in time, so no object was moved";
            return Err(Failure::new(Reason::NotReady, message, "`kubectl describe crd` shows why"));
        }
        run.cancellation().pause((started.elapsed() / 4).max(Duration::from_millis(10))).await?;
    }
}

pub(super) async fn retire(writer: &Writer<'_>, crd: &Subject, terms: &Terms) -> Result<()> {
    let (Some(live), Some(storage)) = (&crd.live, safety::storage_version(&crd.wanted)) else {
        return Ok(());
    };
    let dropped = safety::dropped_versions(live, &crd.wanted);
    if dropped.is_empty() {
        return Ok(());
    }
    // A plan lets a missing right pass where the chart has roles, but those come after its CRDs.
    if let Some(line) = writer.run.target.lack_of_right_to_migrate(&crd.wanted).await? {
        return Err(forbidden(line).within(&crd.document));
    }
    let version = text_at(storage, "/name");
    let column = format!("Moving to {version}");
    server_side::write(writer, crd, &interim(live, &crd.wanted, &dropped, &column), terms).await?;
    let objects = |namespace: Option<&str>| safety::instances(&crd.wanted, version, namespace);
    await_column(writer, &objects(None), &column).await.map_err(|failure| failure.within(&crd.document))?;
    for object in writer.run.target.list_metadata(&objects(None), Default::default()).await? {
        let address = objects(object.namespace.as_deref()).object(&object.name.unwrap_or_default());
        match writer.try_write(&address, Change::Merge(&json!({}))).await? {
            // It has been deleted since.
            Ok(_) | Err(ApiError { code: 404, .. }) => {}
            Err(error) => return Err(error.of_write()),
        }
    }
    let moved = json!({"status": {"storedVersions": [version]}});
    writer.write_to(crd, Change::MergeStatus(&moved)).await.map(drop)
}
