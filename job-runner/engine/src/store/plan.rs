//! The Secret beside a HelmChart that holds the plan which awaits approval, or is being carried out.

use std::io::{Read, Write};

use base64::prelude::*;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use helm_job_api::{
    HelmChart, Reason,
    names::{API_VERSION, PLAN_SECRET_TYPE, hash, plan_secret},
};
use job_runner_core::{
    Failure, Result,
    address::Address,
    api_error::ApiResult,
    formats::digest,
    limits,
    plan::{Allowance, Change},
};
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::access::StoreAccess;
use crate::cluster::{self, Reader};

const KEY: &str = "plan.json.gz";
const LEFT_OUT: &str = "  this diff is too large to keep; `job-runner plan --full` shows it\n";

/// Clusters store this, so only add optional fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredPlan {
    pub message: String,
    pub warnings: Vec<String>,
    pub changes: Vec<Change>,
    /// A plan of format 2 has neither of these.
    pub allowance: Option<Allowance>,
    /// A digest of the release's newest record.
    pub release: String,
}

fn address(chart: &HelmChart) -> Address {
    Address::secret(chart.own_namespace(), &plan_secret(chart.name()))
}

fn digest_of(packed: &[u8]) -> String {
    hash(&digest::of(packed), 32)
}

impl StoredPlan {
    /// Leaves the longest diffs out until the rest fits a Secret. Those with the schemas of CRDs go first.
    fn pack(mut self) -> std::io::Result<Vec<u8>> {
        loop {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
            encoder.write_all(&serde_json::to_vec(&self)?)?;
            let packed = encoder.finish()?;
            let has_schemas = self.changes.iter().any(|it| it.full_diff.len() > LEFT_OUT.len());
            let mut diffs = Vec::from_iter(
                self.changes.iter_mut().map(|it| if has_schemas { &mut it.full_diff } else { &mut it.diff }),
            );
            let longest = diffs.iter().map(|diff| diff.len()).max().unwrap_or(0);
            if packed.len() <= limits::STORED_PLAN_BYTES || longest <= LEFT_OUT.len() {
                return Ok(packed);
            }
            for diff in diffs.iter_mut().filter(|diff| diff.len() > longest / 2) {
                **diff = LEFT_OUT.into();
            }
        }
    }

    fn unpack(packed: &[u8]) -> Option<Self> {
        let mut text = Vec::new();
        GzDecoder::new(packed).take(limits::MANIFEST_BYTES).read_to_end(&mut text).ok()?;
        serde_json::from_slice(&text).ok()
    }

    /// Gives the digest that status names it by. `uid` is the HelmChart's.
    pub(crate) async fn keep(self, home: &Reader, chart: &HelmChart, uid: &str) -> Result<String> {
        let packed = self.pack()?;
        let address = address(chart);
        let owner = json!({"apiVersion": API_VERSION, "kind": "HelmChart", "name": chart.name(), "uid": uid});
        let secret = json!({
            "metadata": {"name": address.name, "ownerReferences": [owner]},
            "type": PLAN_SECRET_TYPE,
            "data": {KEY: BASE64_STANDARD.encode(&packed)},
        });
        let change = match home.get::<Value>(&address).await? {
            None => cluster::Change::Create(&secret),
            Some(found) if found["type"] == PLAN_SECRET_TYPE => cluster::Change::Replace(&secret),
            Some(_) => {
                let message = format!("Secret `{}` is someone else's", address.name);
                return Err(Failure::new(Reason::OwnedByOther, message, "rename it"));
            }
        };
        home.commit_own(&StoreAccess::grant(), &address, change).await?;
        Ok(digest_of(&packed))
    }

    /// One that stays is never shown, and goes with its HelmChart.
    pub(crate) async fn forget(home: &Reader, chart: &HelmChart) {
        let address = address(chart);
        if let Ok(Some(found)) = home.get::<Value>(&address).await
            && found["type"] == PLAN_SECRET_TYPE
        {
            let deletion = cluster::Change::delete(found["metadata"]["uid"].as_str());
            let _ = home.commit_own(&StoreAccess::grant(), &address, deletion).await;
        }
    }

    /// `None` unless the Secret holds exactly what has this digest, so nobody can show one plan for another.
    pub async fn read(cluster: &Reader, chart: &HelmChart, digest: &str) -> ApiResult<Option<Self>> {
        let secret: Option<Secret> = cluster.get(&address(chart)).await?;
        let packed = secret
            .and_then(|secret| secret.data?.remove(KEY))
            .filter(|packed| digest_of(&packed.0) == digest);
        Ok(packed.and_then(|packed| Self::unpack(&packed.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_of_format_2_opens_under_the_digest_that_status_has() {
        let secret: Secret =
            serde_json::from_str(include_str!("../../../../tests/stored/v2/plan.json")).unwrap();
        let packed = &secret.data.unwrap()[KEY].0;
        assert_eq!(digest_of(packed), "b605564e2597b89575a1bf632d56f492");
        let plan = StoredPlan::unpack(packed).unwrap();
        assert!(plan.message.starts_with("upgrade release `stored-v2/web`"), "{}", plan.message);
        assert_eq!(plan.changes[0].title(str::to_owned), "update ConfigMap web");
        assert!(plan.changes[0].diff.contains("+  greeting: second"), "{}", plan.changes[0].diff);
    }

    #[test]
    fn only_a_diff_that_does_not_fit_is_left_out() {
        let noise: String = (0..40_000).map(|number| hash(&number.to_string(), 64)).collect();
        let change = |diff: &str| serde_json::from_value(serde_json::json!({"diff": diff})).unwrap();
        let packed = StoredPlan { changes: vec![change(&noise), change("+a")], ..StoredPlan::default() }
            .pack()
            .unwrap();
        let back = StoredPlan::unpack(&packed).unwrap();
        assert_eq!(Vec::from_iter(back.changes.iter().map(|it| &*it.diff)), [LEFT_OUT, "+a"]);
    }
}
