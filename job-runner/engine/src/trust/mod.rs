//! Telling a run's own records from those of a tenant, who can write them too and has fewer rights.
//!
//! Helm keeps its records in the release's namespace. A run that could lend its rights to that namespace's users
//! therefore keeps a seal of each record that it writes on a list that they cannot reach.

pub mod cluster_identity;
mod tenants;

use std::cell::RefCell;

use helm_job_api::HelmChart;
use job_runner_core::{
    api_error::{ApiResult, unless_forbidden},
    record::{Trust, Unsealed},
};

use crate::{cluster::Reader, store::StoredList};

pub const TRUST_ADVICE: &str = "on the command line, --trust-records acts on it in full";

pub struct RecordTrust {
    /// `None` if this account can write none.
    pub list: Option<StoredList>,
    before_sealing: Unsealed,
    /// What this run has sealed, for when there is no list.
    pub sealed: RefCell<Vec<String>>,
}

async fn has_seals(cluster: &Reader, list: Option<&StoredList>) -> ApiResult<bool> {
    let Some(list) = list else { return Ok(false) };
    Ok(unless_forbidden(list.read(cluster).await)?.is_some_and(|contents| contents.entries.is_some()))
}

impl RecordTrust {
    /// `None` if the run has nothing to lend, or nobody to lend it to. `last_revision` is the operator's word on
    /// the newest revision that a run of the HelmChart has seen; the command line has none.
    pub async fn find(
        cluster: &Reader,
        chart: &HelmChart,
        last_revision: Option<u32>,
    ) -> ApiResult<Option<Self>> {
        let (at_home, on_namespace, is_in_job) = (
            StoredList::at_home(chart),
            StoredList::on_namespace(chart),
            last_revision.is_some() && !chart.is_remote(),
        );
        // Whoever can write Secrets beside a Job can have its account's token anyway.
        if is_in_job && at_home.is_none() {
            return Ok(None);
        }
        let (is_sealed_at_home, is_sealed_on_namespace, has_tenants) = tokio::try_join!(
            has_seals(cluster, at_home.as_ref()),
            has_seals(cluster, Some(&on_namespace)),
            tenants::exist(cluster, chart.release_namespace()),
        )?;
        if !(is_in_job || is_sealed_at_home || is_sealed_on_namespace || has_tenants == Some(true)) {
            return Ok(None);
        }
        let is_away = at_home.is_some();
        let mut lists: Vec<_> = at_home.into_iter().chain([on_namespace]).collect();
        if is_sealed_on_namespace && !is_sealed_at_home {
            lists.reverse();
        }
        let before_sealing = match (has_tenants, last_revision) {
            (Some(false), _) => Unsealed::Own,
            (_, Some(up_to_revision)) => Unsealed::OwnIfLabelled { up_to_revision },
            (_, None) => Unsealed::OwnIfLabelledAndLocal,
        };
        let record_trust = |list| Self { list, before_sealing, sealed: RefCell::default() };
        for list in lists {
            if list.is_writable(cluster).await? {
                return Ok(Some(record_trust(Some(list))));
            }
        }
        // Nothing shows that an account at home in this namespace is more than one of its tenants.
        Ok((is_away && has_tenants != Some(false)).then(|| record_trust(None)))
    }

    pub async fn trust(&self, cluster: &Reader) -> ApiResult<Trust> {
        let stored = match &self.list {
            Some(list) => list.read(cluster).await?.entries,
            None => None,
        };
        Ok(match stored {
            Some(seals) => Trust { seals, unsealed: Unsealed::Foreign },
            None => Trust { seals: self.sealed.borrow().clone(), unsealed: self.before_sealing },
        })
    }
}
