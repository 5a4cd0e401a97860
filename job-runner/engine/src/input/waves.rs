//! The steps of a pipeline that rolls out: their members, and what each waits for.

use std::collections::{BTreeMap, HashMap};

use helm_job_api::{
    HelmChart,
    pipeline::{Member, MemberKind, Step, assign_members},
    set::Limits,
};
use job_runner_core::{Failure, Result, address::Collection};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::ListParams;

use super::{DataStore, Declaration, Declarations};

/// One step of a pipeline that has `forEach`, `healthyFor` or `promoteFrom`. Others are known by their indexes.
pub struct Wave {
    /// Without its members' HelmCharts.
    pub step: Step,
    /// `namespace/name` of its pipeline.
    pub pipeline: String,
    pub needs: Vec<usize>,
    /// Those that `healthyFor` is about. One with no members stands for those that it needs.
    pub soaks_on: Vec<usize>,
    /// The same for `promoteFrom`.
    pub promotes_from: Option<usize>,
    pub limits: Limits,
    /// The keys of its releases.
    pub keys: Vec<String>,
}

/// A pipeline's steps, until the Secrets of all files are known.
pub(super) struct Unexpanded {
    pub context: Declaration,
    pub steps: Vec<Step>,
    pub is_chosen: bool,
}

pub(super) fn rolls_out(steps: &[Step]) -> bool {
    steps.iter().any(|step| step.is_wave || step.healthy_for.is_some() || step.promote_from.is_some())
}

/// All that some step may match. A Secret in the files stands in place of the cluster's.
async fn candidates(kind: MemberKind, home: &str, steps: &[Step], store: &DataStore) -> Result<Vec<Member>> {
    let mut found = BTreeMap::new();
    for step in steps {
        let Some(selector) =
            step.for_each.as_ref().filter(|it| it.kind() == kind).and_then(|it| it.selector())
        else {
            continue;
        };
        let params = ListParams::default().labels_from(&selector);
        let (collection, params, field) = match kind {
            MemberKind::Cluster => {
                (Collection::of::<Secret>(Some(home)), params.fields("type!=helm.sh/release.v1"), "clusters")
            }
            MemberKind::Namespace => (Collection::of::<Namespace>(None), params, "namespaces"),
        };
        let listed = async { Ok(store.home.get().await?.list_metadata(&collection, params).await?) }.await;
        let listed = listed.map_err(|failure: Failure| {
            failure
                .within(format!("cannot list the members of spec.pipeline[{}].forEach.{field}", step.index))
        })?;
        let staying =
            listed.into_iter().filter(|it| kind == MemberKind::Cluster || it.deletion_timestamp.is_none());
        found.extend(staying.map(|it| (it.name.unwrap_or_default(), it.labels.unwrap_or_default())));
    }
    found.extend(store.labelled_secrets(home).filter(|_| kind == MemberKind::Cluster));
    found.retain(|_, labels| !Member::is_bookkeeping(labels));
    Ok(found.into_iter().map(|(name, labels)| Member { name, labels }).collect())
}

fn key(chart: &HelmChart) -> String {
    format!("{}/{}", chart.own_namespace(), chart.name())
}

impl Unexpanded {
    /// Adds the pipeline's waves to `found`, and puts the members of each step in place of what stood for them.
    pub async fn expand(self, found: &mut Declarations, store: &DataStore) -> Result<()> {
        let Self { context, mut steps, is_chosen } = self;
        // Whoever applies a part of a tree need not have the rights for the rest.
        if is_chosen {
            let home = context.chart.own_namespace();
            let within = |failure: Failure| failure.within(&context.origin);
            let secrets = candidates(MemberKind::Cluster, home, &steps, store).await.map_err(within)?;
            let namespaces = candidates(MemberKind::Namespace, home, &steps, store).await.map_err(within)?;
            assign_members(
                &mut steps,
                |kind| if kind == MemberKind::Cluster { &secrets } else { &namespaces },
            )
            .map_err(|error| within(Failure::invalid(error.to_string(), "correct the pipeline's steps")))?;
        }
        let (mut index_of, mut charts_of) = (HashMap::<String, usize>::new(), HashMap::new());
        for mut step in steps {
            let waves = &mut found.waves;
            let needs = Vec::from_iter(step.needs.iter().map(|name| index_of[name]));
            let source = step.promote_from.as_ref().map(|name| index_of[name]);
            let mut soaks_on = Vec::new();
            for &other in needs.iter().chain(&source) {
                soaks_on.extend(if waves[other].keys.is_empty() {
                    waves[other].soaks_on.clone()
                } else {
                    vec![other]
                });
            }
            soaks_on.sort_unstable();
            soaks_on.dedup();
            let promotes_from =
                source.map(|it| waves[it].promotes_from.filter(|_| waves[it].keys.is_empty()).unwrap_or(it));
            let (limits, keys) = (step.limits(), step.charts().map(key).collect());
            let own = step.for_each.is_none().then(|| (step.chart.clone(), None));
            let members = step
                .members
                .iter_mut()
                .map(|(member, chart)| (std::mem::take(chart), Some(member.name.clone())));
            charts_of.insert(step.name.clone(), Vec::from_iter(own.into_iter().chain(members)));
            index_of.insert(step.name.clone(), waves.len());
            waves.push(Wave { step, pipeline: context.key(), needs, soaks_on, promotes_from, limits, keys });
        }
        for declared in std::mem::take(&mut found.releases) {
            let is_own = declared.wave.is_none() && declared.pipeline == context.pipeline;
            let Some((step, _)) = declared.membership.clone().filter(|_| is_own) else {
                found.releases.push(declared);
                continue;
            };
            for (chart, member) in charts_of.remove(&step).unwrap_or_default() {
                let (wave, membership) = (Some(index_of[&step]), member.map(|member| (step.clone(), member)));
                found.releases.push(Declaration { chart, wave, membership, ..declared.clone() });
            }
        }
        Ok(())
    }
}
