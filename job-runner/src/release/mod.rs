//! Acting on one Helm release: one file for each verb, and one for each guard or repair that they use.
//!
//! ```text
//! apply: observe ─ unchanged? ─ lease ─ repair ─ preInstall ─ helm ─ test ─ postInstall ─ label ─ export
//!                                                              └ post-render ─ review ─ commit ┘
//! ```

mod apply;
mod check;
mod crds;
mod diagnose;
mod drift;
mod export;
mod guards;
mod leftovers;
mod lock;
mod objects;
mod plan;
mod record;
mod repair;
mod review;
mod rollback;
mod scripts;
mod uninstall;
mod write;

use std::cell::{Cell, RefCell};

pub use apply::apply;
pub use check::check;
use diagnose::hooks;
use guards::{crd_safety, owner};
use helm_job_api::{HelmChart, Reason, Report, report::ReleaseInfo};
pub use owner::pipeline_label;
pub use plan::{Preview, preview};
pub use record::History;
use record::state;
use review::{Review, Reviewer};
use state::Operation;
pub use uninstall::uninstall;

use crate::{
    Failure, Result,
    cluster::{Cluster, secret_path},
    input::Declaration,
    render::context::Context,
};

/// One release being acted on, and what its report will say.
pub struct Run<'a> {
    pub context: &'a Context,
    pub declared: &'a Declaration,
    pub cluster: &'a Cluster,
    pub report: &'a RefCell<Report>,
    /// Set before the first write to an object, a record or a CRD. After it, no failure is "nothing changed".
    pub changed: &'a Cell<bool>,
    lock: RefCell<lock::Lock>,
}

/// How a run succeeded.
pub struct Done(pub Reason, pub String);

impl<'a> Run<'a> {
    pub async fn new(
        context: &'a Context,
        declared: &'a Declaration,
        report: &'a RefCell<Report>,
        changed: &'a Cell<bool>,
    ) -> Result<Self> {
        if let Some(driver) = std::env::var("HELM_DRIVER")
            .ok()
            .filter(|driver| !["", "secret", "secrets"].contains(&driver.as_str()))
        {
            let message =
                format!("HELM_DRIVER is `{driver}`, and only releases stored in Secrets are supported");
            return Err(Failure::invalid(message, "unset HELM_DRIVER"));
        }
        Ok(Self {
            context,
            declared,
            cluster: context.cluster().await?,
            report,
            changed,
            lock: RefCell::default(),
        })
    }

    pub fn chart(&self) -> &HelmChart {
        &self.declared.chart
    }

    pub fn name(&self) -> &str {
        self.chart().release_name()
    }

    pub fn namespace(&self) -> &str {
        self.chart().release_namespace()
    }

    /// A revision that helm has just written, for labelling without another read.
    fn record_of(&self, revision: u32) -> record::Record {
        let path = secret_path(self.namespace(), &format!("sh.helm.release.v1.{}.v{revision}", self.name()));
        record::Record { revision, path, ..Default::default() }
    }

    /// Reads the release's records, and notes the newest revision for the report.
    pub async fn history(&self) -> Result<History> {
        let history = History::load(self.cluster, self.namespace(), self.name()).await?;
        let (name, namespace) = (self.name().into(), self.namespace().into());
        self.report.borrow_mut().release =
            Some(ReleaseInfo { name, namespace, revision: history.revision() });
        Ok(history)
    }
}

impl std::fmt::Display for Run<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "release `{}`", self.declared.release())
    }
}
