//! The Secret beside a HelmChart that holds its plan for `job-runner diff`. Writing it is no change to the release.

use base64::prelude::*;
use helm_job_api::{
    Reason,
    names::{API_VERSION, PLAN_SECRET_TYPE, plan_secret},
};
use job_runner_core::{Failure, Result, address::Address};
use serde_json::{Value, json};

use super::Writer;
use crate::cluster::Change;

fn address(writer: &Writer<'_>) -> Address {
    let chart = writer.run.chart();
    Address::secret(chart.own_namespace(), &plan_secret(chart.name()))
}

pub async fn keep_plan(writer: &Writer<'_>, key: &str, packed: &[u8]) -> Result<()> {
    let (run, address) = (writer.run, address(writer));
    let uid = run.request().map(|request| &request.uid);
    let owner =
        json!({"apiVersion": API_VERSION, "kind": "HelmChart", "name": run.chart().name(), "uid": uid});
    let secret = json!({
        "metadata": {"name": address.name, "ownerReferences": [owner]},
        "type": PLAN_SECRET_TYPE,
        "data": {key: BASE64_STANDARD.encode(packed)},
    });
    let change = match run.home.get::<Value>(&address).await? {
        None => Change::Create(&secret),
        Some(found) if found["type"] == PLAN_SECRET_TYPE => Change::Replace(&secret),
        Some(_) => {
            return Err(Failure::new(
                Reason::OwnedByOther,
                format!("Secret `{}` is someone else's", address.name),
                "rename it",
            ));
        }
    };
    Ok(run.home.commit(&address, change).await.map(drop)?)
}

/// One that stays is never shown, and goes with its HelmChart.
pub async fn forget_plan(writer: &Writer<'_>) {
    let (home, address) = (writer.run.home, address(writer));
    if let Ok(Some(found)) = home.get::<Value>(&address).await
        && found["type"] == PLAN_SECRET_TYPE
    {
        let _ = home.commit(&address, Change::delete(found["metadata"]["uid"].as_str())).await;
    }
}
