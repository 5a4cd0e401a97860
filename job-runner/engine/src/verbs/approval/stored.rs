//! A plan's masked diff, as the run that made it leaves it for `job-runner diff`.

use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use helm_job_api::{
    HelmChart,
    names::{hash, plan_secret},
};
use job_runner_core::{Result, address::Address, api_error::ApiResult, formats::digest, limits, redact};
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::Reader,
    planning::Change,
    transaction::{self, Writer},
};

const KEY: &str = "plan.json.gz";
const LEFT_OUT: &str = "  this diff is too large to keep; `job-runner plan` shows it\n";

/// Clusters store this, so only add optional fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredPlan {
    pub message: String,
    pub warnings: Vec<String>,
    pub changes: Vec<Change>,
}

fn digest_of(packed: &[u8]) -> String {
    hash(&digest::of(packed), 32)
}

impl StoredPlan {
    pub(super) fn new(message: &str, warnings: Vec<String>, changes: Vec<Change>) -> Self {
        Self { message: redact::text(message), warnings, changes }
    }

    /// Leaves the longest diffs out until the rest fits a Secret.
    fn pack(mut self) -> std::io::Result<Vec<u8>> {
        loop {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
            encoder.write_all(&serde_json::to_vec(&self)?)?;
            let (packed, longest) =
                (encoder.finish()?, self.changes.iter().map(|it| it.diff.len()).max().unwrap_or(0));
            if packed.len() <= limits::STORED_PLAN_BYTES || longest <= LEFT_OUT.len() {
                return Ok(packed);
            }
            self.changes
                .iter_mut()
                .filter(|it| it.diff.len() > longest / 2)
                .for_each(|it| it.diff = LEFT_OUT.into());
        }
    }

    fn unpack(packed: &[u8]) -> Option<Self> {
        let mut text = Vec::new();
        GzDecoder::new(packed).take(limits::MANIFEST_BYTES).read_to_end(&mut text).ok()?;
        serde_json::from_slice(&text).ok()
    }

    /// Gives the digest that status names it by.
    pub(super) async fn keep(self, writer: &Writer<'_>) -> Result<String> {
        let packed = self.pack()?;
        transaction::keep_plan(writer, KEY, &packed).await.map(|()| digest_of(&packed))
    }

    /// `None` unless the Secret holds exactly what has this digest, so nobody can show one plan for another.
    pub async fn read(cluster: &Reader, chart: &HelmChart, digest: &str) -> ApiResult<Option<Self>> {
        let secret: Option<Secret> =
            cluster.get(&Address::secret(chart.own_namespace(), &plan_secret(chart.name()))).await?;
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
            serde_json::from_str(include_str!("../../../../../tests/stored/v2/plan.json")).unwrap();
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
        let packed = StoredPlan::new("m", Vec::new(), vec![change(&noise), change("+a")]).pack().unwrap();
        let back = StoredPlan::unpack(&packed).unwrap();
        assert_eq!(Vec::from_iter(back.changes.iter().map(|it| &*it.diff)), [LEFT_OUT, "+a"]);
    }
}
