//! Making what one run needs, and removing it afterwards.

use helm_job_api::{HelmChart, Reason, Report, status::Run};
use k8s_openapi::api::{batch::v1::Job, core::v1::Secret};
use kube::Client;

use super::{
    grants,
    objects::{MakeError, Objects},
};
use crate::{decide::rights::Rights, job::manifest, model::names, settings::Settings};

/// Creates the account, rights, input and Job of a recorded run, and gives the Job's UID.
pub async fn launch(
    client: &Client,
    settings: &Settings,
    chart: &HelmChart,
    run: &Run,
    rights: &Rights,
) -> Result<String, MakeError> {
    let (name, home) = (names::job(chart, run.number), Some(chart.own_namespace()));
    let secrets = Objects::of::<Secret>(client, home);
    let secret = manifest::input_secret(chart, run, settings);
    let (granted, input) = tokio::join!(
        grants::provide(client, chart, rights, &settings.namespace_role, &name),
        secrets.ensure(chart, &secret),
    );
    granted.and(input)?;
    Objects::of::<Job>(client, home).ensure(chart, &manifest::job(chart, run, rights, settings)).await
}

/// Revokes a run's grants and deletes its input, without which its pod can no longer start.
pub async fn clean_up(
    client: &Client,
    settings: &Settings,
    chart: &HelmChart,
    run: &Run,
) -> kube::Result<()> {
    let name = names::job(chart, run.number);
    if run.has_grants {
        grants::revoke(client, settings, &name).await?;
    }
    Objects::of::<Secret>(client, Some(chart.own_namespace())).remove(chart, &name).await
}

impl MakeError {
    /// Whether the API server said no, as opposed to being unable to answer.
    pub fn is_refusal(&self) -> bool {
        matches!(self.code(), Some(400 | 403 | 404 | 413 | 422)) || matches!(self, Self::Foreign(_))
    }

    fn code(&self) -> Option<u16> {
        match self {
            Self::Request { source, .. } if let kube::Error::Api(status) = &**source => Some(status.code),
            _ => None,
        }
    }

    pub fn report(&self) -> Report {
        let (reason, hint) = match (self, self.code()) {
            (Self::Foreign(_), _) => (Reason::PodNotStarted, "delete that object"),
            (_, Some(413 | 422)) => (Reason::InvalidSpec, "correct spec.jobVars or spec.rbac.rules"),
            (_, Some(404)) => {
                (Reason::PodNotStarted, "create the namespace, or set spec.release.createNamespace")
            }
            _ => (
                Reason::PodNotStarted,
                "check the namespace's quota, admission policies and the operator's RBAC",
            ),
        };
        Report::new(reason, format!("{self}\nhint: {hint}"))
    }
}
