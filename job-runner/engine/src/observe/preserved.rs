//! Gathering what it takes to tell which fields of a live object are left alone.

use std::collections::HashMap;

use job_runner_core::{
    Result,
    address::Collection,
    api_error::unless_forbidden,
    formats::manifest::{Document, each},
    plan::effects::{Intent, Operation, Role, Subject},
    record::{Past, Status},
    repair::{
        autoscalers::{self, Autoscalers},
        drift, field_owners,
        field_path::Step,
        merge::Lists,
        preserved::{Evidence, Preserved},
    },
};
use k8s_openapi::{
    api::autoscaling::v1::HorizontalPodAutoscaler,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{cluster::Reader, run::ReleaseRun};

#[derive(Default)]
struct InNamespace {
    own: Autoscalers,
    /// Listed when first needed. `None` if the account may not.
    listed: OnceCell<Option<Vec<Value>>>,
}

/// The autoscalers in each of a release's namespaces.
pub struct Scaling(HashMap<String, InNamespace>);

impl Scaling {
    pub fn of(subjects: &[Subject]) -> Self {
        let mut namespaces = HashMap::<_, InNamespace>::new();
        for Subject { id, document, role, .. } in subjects.iter().filter(|it| !it.id.namespace.is_empty()) {
            let own = &mut namespaces.entry(id.namespace.clone()).or_default().own;
            match role {
                _ if !autoscalers::is_autoscaler(document) => {}
                Role::Object => own.wanted.push(document.clone()),
                Role::Dropped | Role::Leftover if !document.is_kept() => own.removed.push(document.clone()),
                _ => {}
            }
        }
        Self(namespaces)
    }

    /// Where an object's replicas are, if an autoscaler targets it.
    async fn autoscaled(
        &self,
        cluster: &Reader,
        subject: &Subject,
        live: &Value,
    ) -> Result<Option<Vec<Step>>> {
        let Subject { id, document, .. } = subject;
        let Some(found) = self.0.get(&id.namespace).filter(|_| autoscalers::may_be_scaled(document)) else {
            return Ok(None);
        };
        let hpas = Collection::of::<HorizontalPodAutoscaler>(Some(&id.namespace));
        let list = async || unless_forbidden(cluster.list(&hpas, Default::default()).await);
        let listed = found.listed.get_or_try_init(list).await?;
        if !found.own.target(document, live, listed.as_deref()) {
            return Ok(None);
        }
        if let Some((path, _)) = field_owners::scaled(live) {
            return Ok(Some(path));
        }
        let declared = declared_replicas(cluster, document).await?;
        let path = declared.as_deref().unwrap_or(".spec.replicas");
        Ok(Some(path.split('.').skip(1).map(Step::key).collect()))
    }
}

/// A custom resource's `specReplicasPath`, if the account may read its CRD.
async fn declared_replicas(cluster: &Reader, document: &Document) -> Result<Option<String>> {
    let resource = cluster.resource(document.api_version(), document.kind()).await?;
    let Some(resource) = resource.filter(|_| Lists::of(document) == Lists::Whole) else { return Ok(None) };
    let name = format!("{}.{}", resource.plural, document.group());
    let address = Collection::of::<CustomResourceDefinition>(None).object(&name);
    let crd: Value = unless_forbidden(cluster.get(&address).await)?.flatten().unwrap_or_default();
    let version = document.api_version().rsplit('/').next();
    let declared = each(&crd["spec"]["versions"]).find(|it| it["name"].as_str() == version);
    Ok(declared.and_then(|it| it["subresources"]["scale"]["specReplicasPath"].as_str()).map(String::from))
}

/// The object as the revision that was last applied in full has it, or else as the oldest that has it at all.
fn settled<'a>(past: &Past, subject: &'a Subject) -> Option<&'a Value> {
    let is_base_deployed = past.base.as_ref().is_some_and(|base| base.record.status == Status::Deployed);
    // A foreign record must not pass a change of the chart's off as none.
    let has_own_instead = past.last_own.as_ref().is_some_and(|own| own.record.status == Status::Superseded);
    let (base, oldest) = (subject.base.as_deref(), subject.others.first().map(|it| &**it));
    if is_base_deployed && !has_own_instead { base.or(oldest) } else { oldest.or(base) }
}

/// Finds the fields that are left alone, and gives `wanted` their live values. `live` still has its `managedFields`.
pub async fn inspect(
    run: &ReleaseRun<'_>,
    intent: &Intent<'_>,
    scaling: &Scaling,
    live: &Value,
    subject: &mut Subject,
) -> Result<()> {
    let Subject { document, wanted, role, .. } = &*subject;
    // Any other hook is made anew.
    let is_updated =
        matches!(role, Role::Object | Role::Definition) || *role == Role::Hook && document.is_crd();
    if !is_updated {
        return Ok(());
    }
    let wanted: &Value = wanted;
    let is_check = intent.terms.operation == Operation::Correct;
    let runs_early = |hook: &Document| hook.hook().runs_at(&intent.terms.events).any(|it| it.is_early());
    let evidence = Evidence {
        document,
        wanted,
        settled: if is_check { Some(wanted) } else { settled(intent.past, subject) },
        previous: if is_check { vec![wanted] } else { subject.previous() },
        live,
        ignored: drift::ignored(&run.spec().drift.ignore, document).unwrap_or(vec![""]),
        autoscaled: scaling.autoscaled(run.target, subject, live).await?,
        is_server_side: subject.is_server_side,
        follows_hooks: intent.hooks.iter().any(runs_early),
    };
    subject.preserved = Preserved::find(&evidence);
    subject.preserved.carry(&mut subject.wanted, live);
    Ok(())
}
