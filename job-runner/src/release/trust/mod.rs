//! Telling a run's own records from those of a tenant, who can write them too and has fewer rights.
//!
//! Helm keeps its records in the release's namespace. A run that could lend its rights to that namespace's users
//! therefore keeps a seal of each record that it writes on a shelf that they cannot reach.

mod shelf;
mod tenants;
pub mod whereabouts;

use std::cell::RefCell;

use helm_job_api::HelmChart;
pub use shelf::Shelf;

use super::record::{Trust, Unsealed};
use crate::cluster::{ApiResult, Cluster, unless_forbidden};

pub const TRUST_ADVICE: &str = "on the command line, --trust-records acts on it in full";

pub struct Guard {
    /// `None` if this account can write none.
    pub shelf: Option<Shelf>,
    before_sealing: Unsealed,
    /// What this run has sealed, for when there is no shelf.
    pub sealed: RefCell<Vec<String>>,
}

async fn has_seals(cluster: &Cluster, shelf: Option<&Shelf>) -> ApiResult<bool> {
    let Some(shelf) = shelf else { return Ok(false) };
    Ok(unless_forbidden(shelf.read(cluster).await)?.is_some_and(|contents| contents.entries.is_some()))
}

impl Guard {
    /// `None` if the run has nothing to lend, or nobody to lend it to. `last_revision` is the operator's word on
    /// the newest revision that a run of the HelmChart has seen; the command line has none.
    pub async fn find(
        cluster: &Cluster,
        chart: &HelmChart,
        last_revision: Option<u32>,
    ) -> ApiResult<Option<Self>> {
        let (at_home, on_namespace, is_in_job) = (
            Shelf::at_home(chart),
            Shelf::on_namespace(chart),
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
        let mut shelves: Vec<_> = at_home.into_iter().chain([on_namespace]).collect();
        if is_sealed_on_namespace && !is_sealed_at_home {
            shelves.reverse();
        }
        let before_sealing = match (has_tenants, last_revision) {
            (Some(false), _) => Unsealed::Own,
            (_, Some(up_to_revision)) => Unsealed::OwnIfLabelled { up_to_revision },
            (_, None) => Unsealed::OwnIfLabelledAndLocal,
        };
        let guard = |shelf| Self { shelf, before_sealing, sealed: RefCell::default() };
        for shelf in shelves {
            if shelf.is_writable(cluster).await? {
                return Ok(Some(guard(Some(shelf))));
            }
        }
        // Nothing shows that an account at home in this namespace is more than one of its tenants.
        Ok((is_away && has_tenants != Some(false)).then(|| guard(None)))
    }

    pub async fn trust(&self, cluster: &Cluster) -> ApiResult<Trust> {
        let shelved = match &self.shelf {
            Some(shelf) => shelf.read(cluster).await?.entries,
            None => None,
        };
        Ok(match shelved {
            Some(seals) => Trust { seals, unsealed: Unsealed::Foreign },
            None => Trust { seals: self.sealed.borrow().clone(), unsealed: self.before_sealing },
        })
    }
}
