//! Making what one run needs, and removing it afterwards.

use helm_job_api::{HelmChart, Reason, Report, names::plan_secret, status::Run};
use k8s_openapi::api::{batch::v1::Job, core::v1::Secret};
use kube::{Client, api::Preconditions};

use super::{
    grants,
    objects::{MakeError, Objects},
    quota, site,
};
use crate::{
    context::Context,
    decide::rights::Rights,
    deliberate::fault,
    job::manifest::{self, Site},
    model::{
        names::{self, Key},
        views::InputView,
    },
};

fn rights_at(site: &Site, rights: &Rights) -> Rights {
    if site.namespace_awaits_approval { rights.clone().without_new_namespace() } else { rights.clone() }
}

/// Creates the account, rights, input and Job of a recorded run, and gives the Job's UID.
pub async fn launch(
    context: &Context,
    chart: &HelmChart,
    run: &Run,
    rights: &Rights,
) -> Result<String, MakeError> {
    let Context { client, settings, signer, .. } = context;
    let (home, role) = (Some(chart.own_namespace()), &settings.namespace_role);
    let site = site::look_up(context, chart, run, rights).await?;
    let grant = async {
        grants::provide_account(client, chart, run, rights, role).await?;
        grants::provide(client, chart, run, &rights_at(&site, rights), role).await
    };
    let (secrets, secret) =
        (Objects::of::<Secret>(client, home), manifest::input_secret(chart, run, &site, settings, signer));
    let (granted, input) = tokio::join!(grant, secrets.ensure(&secret));
    granted.and(input)?;
    Objects::of::<Job>(client, home).ensure(&manifest::job(chart, run, rights, &site, settings)).await
}

/// Gives a recorded run to a shared Job that exists. The input comes last, as it starts the run.
pub async fn give(context: &Context, chart: &HelmChart, run: &Run, rights: &Rights) -> Result<(), MakeError> {
    let Context { client, settings, signer, .. } = context;
    let site = site::look_up(context, chart, run, rights).await?;
    grants::provide(client, chart, run, &rights_at(&site, rights), &settings.namespace_role).await?;
    let secrets = Objects::of::<Secret>(client, Some(chart.own_namespace()));
    secrets.ensure(&manifest::input_secret(chart, run, &site, settings, signer)).await.map(drop)
}

/// Deletes an input unless the runner has written to it since it was seen, which is a conflict.
pub async fn withdraw(client: &Client, chart: &HelmChart, input: &InputView) -> kube::Result<()> {
    let as_seen =
        Preconditions { uid: Some(input.uid.clone()), resource_version: Some(input.version.clone()) };
    Objects::of::<Secret>(client, Some(chart.own_namespace())).delete_if(&input.name, as_seen).await
}

pub async fn revoke_grants(context: &Context, chart: &HelmChart, run: &Run) -> kube::Result<()> {
    fault!(GrantNotRevoked, return Ok(()));
    if !run.has_grants {
        return Ok(());
    }
    grants::revoke(&context.client, &context.settings, &names::run(chart, run.number)).await
}

/// Without its input, a run can no longer start. In a shared Job, it is also stopped.
pub async fn remove_input(client: &Client, chart: &HelmChart, run: &Run) -> kube::Result<()> {
    let secrets = Objects::of::<Secret>(client, Some(chart.own_namespace()));
    secrets.remove(names::uid(chart), &names::run(chart, run.number)).await
}

/// The operator may create Secrets and not change them, so the signal is one of its own.
pub async fn signal(context: &Context, chart: &HelmChart, name: &str) -> Result<(), MakeError> {
    let home = chart.own_namespace();
    context.cache.secrets.anticipate(Key::new(home, name), Default::default());
    let signal = Secret { metadata: names::metadata(chart, Some(home), name), ..Secret::default() };
    Objects::of::<Secret>(&context.client, Some(home)).ensure(&signal).await.map(drop)
}

/// Status may not know of a signal, as its write comes second and can be lost. The cache then does.
pub async fn remove_signals(context: &Context, chart: &HelmChart, run: &Run) -> kube::Result<()> {
    let secrets = Objects::of::<Secret>(&context.client, Some(chart.own_namespace()));
    for (is_recorded, name) in [
        (run.superseded, names::supersede_signal(chart, run)),
        (run.rereads, names::reread_signal(chart, run)),
    ] {
        let key = Key::new(chart.own_namespace(), &name);
        if is_recorded || context.cache.secrets.get(&key).is_some() {
            secrets.remove(names::uid(chart), &name).await?;
            context.cache.secrets.forget(&key);
        }
    }
    Ok(())
}

/// Only a run under `approval: Manual` removes the diff of an earlier plan.
pub async fn remove_stale_plan(context: &Context, chart: &HelmChart) -> kube::Result<()> {
    let key = Key::new(chart.own_namespace(), &plan_secret(chart.name()));
    if chart.spec.needs_approval() || context.cache.secrets.get(&key).is_none() {
        return Ok(());
    }
    let secrets = Objects::of::<Secret>(&context.client, Some(&key.namespace));
    match secrets.metadata_of(&key.name).await? {
        Some(found)
            if found.owner_references.iter().flatten().any(|owner| owner.uid == names::uid(chart)) =>
        {
            secrets.delete(&key.name, &found.uid.unwrap_or_default()).await
        }
        _ => Ok(()),
    }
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

    pub fn is_by_quota(&self) -> bool {
        self.code() == Some(403) && quota::has_refused(&self.to_string())
    }

    pub fn report(&self) -> Report {
        let (reason, hint) = match (self, self.code()) {
            (Self::Foreign(_), _) => (Reason::PodNotStarted, "delete that object"),
            (Self::NoApiServer(_), _) => (Reason::PodNotStarted, "set the operator's --api-server"),
            (Self::Request { object, .. }, Some(413 | 422)) if object.starts_with("Secret ") => (
                Reason::InvalidSpec,
                "a run's input holds the spec, and at most 1 MiB; move helmValues into Secrets or ConfigMaps in valuesFrom",
            ),
            (_, Some(413 | 422)) => (Reason::InvalidSpec, "correct spec.jobVars or spec.rbac.rules"),
            (_, Some(404)) => {
                (Reason::PodNotStarted, "create the namespace, or set spec.release.createNamespace")
            }
            _ if self.is_by_quota() => (
                Reason::PodNotStarted,
                "make room under that quota, or raise it; Kubernetes may take minutes to count a change",
            ),
            _ => (Reason::PodNotStarted, "check the namespace's admission policies and the operator's RBAC"),
        };
        Report::new(reason, format!("{self}\nhint: {hint}"))
    }
}
