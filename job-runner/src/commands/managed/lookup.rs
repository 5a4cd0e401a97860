//! Finding what a name or a scope means, and saying why if it means nothing.

use std::collections::HashMap;

use helm_job_api::{
    HelmChart, HelmPipeline, Reason,
    names::{API_VERSION, PIPELINE_LABEL, is_dns_label, is_dns_subdomain, label_value},
    status::StepStatus,
    validate::{Caller, validate},
};
use job_runner_core::{
    Failure, Result,
    address::Collection,
    api_error::{ApiError, ApiResult},
};
use job_runner_engine::{
    cluster::{LazyCluster, Reader, for_all},
    history,
    input::{Declaration, Declarations},
    os::Progress,
};
use kube::{Resource, api::ListParams};
use serde::de::DeserializeOwned;

use super::{
    Session, for_user,
    target::{Target, pipeline_of},
};
use crate::cli::{Scope, program};

#[derive(Clone, Copy, PartialEq)]
enum Kinds {
    Chart,
    Pipeline,
    Either,
}

/// What `history` and `rollback` act on.
pub enum Subject {
    Managed(Target),
    /// No HelmChart has it, as far as this user can see.
    Release(Box<Declaration>),
}

impl Subject {
    /// The step with `forEach` that this is, or that is all of its pipeline.
    pub fn as_step_with_members(&self) -> Option<Target> {
        let Self::Managed(target) = self else { return None };
        let step = match &Vec::from_iter(target.step_statuses())[..] {
            [only] => Target::of_step(target.pipeline()?.clone(), &only.name),
            _ => target.clone(),
        };
        step.for_each().is_some().then_some(step)
    }
}

/// The pipeline's argument and the step's name in `hpipe/NAME/STEP`.
fn split_step(argument: &str) -> Option<(&str, &str)> {
    let (at, _) = argument.match_indices('/').nth(1)?;
    Some((&argument[..at], &argument[at + 1..]))
}

pub fn namespace(home: &LazyCluster) -> Result<String> {
    let namespace = home.connection.default_namespace();
    match is_dns_label(&namespace) {
        true => Ok(namespace),
        false => Err(Failure::invalid(format!("`{namespace}` is not a valid namespace"), "correct -n")),
    }
}

fn parse(argument: &str) -> Result<(Kinds, &str)> {
    let (kind, name) = argument.split_once('/').unwrap_or(("", argument));
    let kinds = match kind.to_lowercase().split('.').next().unwrap_or_default().trim_end_matches('s') {
        "" if !argument.contains('/') => Kinds::Either,
        "hchart" | "helmchart" => Kinds::Chart,
        "hpipe" | "helmpipeline" => Kinds::Pipeline,
        _ => {
            let hint =
                "write NAME, hchart/NAME, hpipe/NAME or hpipe/NAME/STEP, and give the namespace with -n";
            return Err(Failure::invalid(format!("`{kind}` is not a kind"), hint));
        }
    };
    match is_dns_subdomain(name) {
        true => Ok((kinds, name)),
        false => Err(Failure::invalid(
            format!("`{name}` is not a valid name"),
            "use lower-case letters, digits, `-` and `.`",
        )),
    }
}

pub(super) fn deleted(target: &Target) -> Failure {
    let hint = format!("`{} list -n {}` shows what there is", program::name(), target.namespace());
    Failure::invalid(format!("{target} has been deleted"), hint)
}

async fn require_crds(cluster: &Reader) -> Result<()> {
    if cluster.resource(API_VERSION, "HelmChart").await?.is_some() {
        return Ok(());
    }
    let hint =
        "check the context, or install the operator; apply, plan, history and rollback work without it";
    Err(Failure::invalid("this cluster has no HelmChart CRD, so the operator is not installed", hint))
}

async fn in_scope<K>(cluster: &Reader, namespace: &str, scope: &Scope) -> Result<Vec<K>>
where
    K: Resource<DynamicType = ()> + DeserializeOwned,
{
    require_crds(cluster).await?;
    let params = ListParams { label_selector: scope.selector.clone(), ..ListParams::default() };
    let all = Collection::of::<K>(Some(namespace).filter(|_| !scope.all_namespaces));
    cluster.list(&all, params).await.map_err(|error| match error {
        ApiError { code: 400, message, .. } => {
            Failure::invalid(message, "correct the selector; it is like team=web,tier!=db")
        }
        error => error.into(),
    })
}

/// A user who may list only HelmCharts gets those, and a warning.
pub(super) async fn all_in_scope(
    session: &Session<'_>,
    scope: &Scope,
) -> Result<(Vec<HelmChart>, Vec<HelmPipeline>)> {
    let charts = in_scope(session.cluster, &session.namespace, scope).await?;
    match in_scope(session.cluster, &session.namespace, scope).await {
        Err(failure) if failure.reason == Reason::Forbidden => {
            session.progress().warn(format!("pipelines are left out: {}", failure.message));
            Ok((charts, Vec::new()))
        }
        pipelines => Ok((charts, pipelines?)),
    }
}

/// Where a scope looks. It follows "in".
pub(super) fn place(session: &Session<'_>, scope: &Scope) -> String {
    if scope.all_namespaces { "any namespace".into() } else { format!("namespace `{}`", session.namespace) }
}

/// The cluster's HelmCharts, for a command that otherwise reads files.
pub async fn declarations(home: &LazyCluster, scope: &Scope, progress: &Progress) -> Result<Declarations> {
    let mut found = Declarations::default();
    for chart in in_scope(home.get().await?, &namespace(home)?, scope).await.map_err(for_user)? {
        let declared = Declaration::of_stored(chart);
        // Nobody's HelmChart may name a path on this machine.
        match validate(&declared.chart, Caller::Operator) {
            Ok(()) => found.releases.push(declared),
            Err(invalid) => progress.warn(format!("{} is left out: {invalid}", declared.origin)),
        }
    }
    Ok(found)
}

/// Whoever wrote the HelmChart must get no use of this machine from it.
pub(super) fn refuse_what_only_a_job_may_do(chart: &HelmChart) -> Result<()> {
    validate(chart, Caller::Operator)
        .map_err(|invalid| Failure::invalid(invalid.to_string(), "correct that field"))?;
    let renderers = || chart.spec.post_renderers.iter();
    let fields = [
        ("an exec post-renderer", renderers().any(|it| it.exec.is_some())),
        (
            "imageLock.path",
            renderers().filter_map(|it| it.image_lock.as_ref()).any(|lock| lock.path.is_some()),
        ),
        ("enableDNS", chart.spec.enable_dns),
    ];
    let Some((field, _)) = fields.into_iter().find(|(_, is_used)| *is_used) else { return Ok(()) };
    let hint = "read its manifest and pass it with -f; for a plan, approval: Manual has a Job make it";
    Err(Failure::invalid(format!("it has {field}, which would act on this machine"), hint))
}

/// One HelmChart in the cluster, for a command that renders it here.
pub async fn declaration(home: &LazyCluster, argument: &str) -> Result<Declarations> {
    let (kinds, name) = parse(argument)?;
    let namespace = namespace(home)?;
    if kinds == Kinds::Pipeline {
        return Err(Failure::invalid("this takes one release, and not a pipeline", "name one of its steps"));
    }
    let get = async |cluster: &Reader, name: &str| {
        let found = cluster.get(&Collection::of::<HelmChart>(Some(&namespace)).object(name)).await;
        found.map_err(|error| for_user(error.into()))
    };
    let mut found = None;
    if let Ok(cluster) = home.get().await {
        found = get(cluster, name).await?;
        if found.is_none()
            && let [(_, step)] = &steps_named(cluster, &namespace, name).await[..]
            && is_dns_subdomain(step)
        {
            found = get(cluster, step).await?;
        }
    }
    let chart = found.ok_or_else(|| {
        let message = format!(
            "it is not clear which release is meant: namespace `{namespace}` has no HelmChart `{name}`"
        );
        Failure::invalid(message, "pass -f FILE, -k DIR, or NAME CHART")
    })?;
    refuse_what_only_a_job_may_do(&chart)?;
    Ok(Declarations { releases: vec![Declaration::of_stored(chart)], ..Declarations::default() })
}

/// The pipelines that have a step of this name, each with the name of that one's HelmChart, if it has just one.
async fn steps_named(cluster: &Reader, namespace: &str, name: &str) -> Vec<(HelmPipeline, String)> {
    let all = Collection::of::<HelmPipeline>(Some(namespace));
    let pipelines: Vec<HelmPipeline> = cluster.list(&all, ListParams::default()).await.unwrap_or_default();
    let with_step = |pipeline: HelmPipeline| {
        let helm_chart =
            pipeline.status.as_ref()?.steps.iter().find(|step| step.name == name)?.helm_chart.clone();
        Some((pipeline, helm_chart))
    };
    pipelines.into_iter().filter_map(with_step).collect()
}

impl Session<'_> {
    async fn get<K>(&self, name: &str, is_wanted: bool) -> ApiResult<Option<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        if is_wanted {
            self.cluster.get(&Collection::of::<K>(Some(&self.namespace)).object(name)).await
        } else {
            Ok(None)
        }
    }

    /// A right to read one kind is enough if that has the name. A pipeline stands before its own step.
    async fn look_up(&self, kinds: Kinds, name: &str) -> Result<Option<Target>> {
        let chart = self.get::<HelmChart>(name, kinds != Kinds::Pipeline);
        match tokio::join!(chart, self.get::<HelmPipeline>(name, kinds != Kinds::Chart)) {
            (Ok(Some(chart)), Ok(Some(_))) if pipeline_of(&chart).is_none_or(|owner| owner.name != name) => {
                Err(Failure::invalid(
                    format!("both a HelmChart and a HelmPipeline are named `{name}`"),
                    format!("write hchart/{name} or hpipe/{name}"),
                ))
            }
            (_, Ok(Some(pipeline))) => Ok(Some(pipeline.into())),
            (Ok(Some(chart)), Ok(None) | Err(ApiError { code: 403, .. })) => Ok(Some(chart.into())),
            (Err(error), _) | (_, Err(error)) => Err(error.into()),
            (Ok(None), Ok(None)) if kinds == Kinds::Pipeline => Ok(None),
            (Ok(None), Ok(None)) => self.step_named(name).await,
        }
    }

    /// The HelmChart of a step, whose own name is that of its release, or else the step itself.
    async fn step_named(&self, name: &str) -> Result<Option<Target>> {
        let mut found = steps_named(self.cluster, &self.namespace, name).await;
        if found.len() > 1 {
            let arguments =
                Vec::from_iter(found.into_iter().map(|(it, _)| Target::of_step(it, name).argument()));
            let message = format!("several pipelines have a step `{name}`");
            return Err(Failure::invalid(message, format!("write one of {}", arguments.join(", "))));
        }
        let Some((pipeline, helm_chart)) = found.pop() else { return Ok(None) };
        let chart = self.get::<HelmChart>(&helm_chart, is_dns_subdomain(&helm_chart)).await?;
        Ok(Some(chart.map_or_else(|| Target::of_step(pipeline, name), Target::from)))
    }

    async fn find_step(&self, pipeline: &str, name: &str) -> Result<Target> {
        let Target::Pipeline(pipeline) = Box::pin(self.find(pipeline)).await? else {
            return Err(Failure::invalid("only a HelmPipeline has steps", "write hpipe/NAME/STEP"));
        };
        let whole = Target::Pipeline(pipeline.clone());
        let step = Target::of_step(*pipeline, name);
        if step.step_index().is_none() && step.step_status().is_none() {
            return Err(Failure::invalid(
                format!("{whole} has no step `{name}`"),
                format!("see {}", whole.command("status")),
            ));
        }
        let helm_chart = step.step_status().map_or("", |it| &it.helm_chart);
        Ok(self.get::<HelmChart>(helm_chart, is_dns_subdomain(helm_chart)).await?.map_or(step, Target::from))
    }

    async fn hint_for(&self, name: &str) -> String {
        let (here, mut names) = (Some(self.namespace.as_str()), Vec::new());
        for kind in [Collection::of::<HelmChart>(here), Collection::of::<HelmPipeline>(here)] {
            let found = self.cluster.list_metadata(&kind, ListParams::default()).await.unwrap_or_default();
            names.extend(found.into_iter().filter_map(|it| it.name));
        }
        let (all, named) = (
            Collection::of::<HelmChart>(None),
            ListParams::default().fields(&format!("metadata.name={name}")),
        );
        let namesakes = self.cluster.list_metadata(&all, named).await.unwrap_or_default();
        let elsewhere = namesakes.into_iter().filter_map(|it| it.namespace).find(|it| *it != self.namespace);
        let distance = |other: &&String| strsim::damerau_levenshtein(other, name);
        match (names.iter().filter(|other| distance(other) <= 2).min_by_key(distance), elsewhere) {
            (Some(same), _) if same == name => {
                "it is of the other kind; leave the part before the `/` out".into()
            }
            (Some(near), _) => format!("did you mean `{near}`?"),
            (None, Some(namespace)) => format!("there is one in namespace `{namespace}`; add -n {namespace}"),
            (None, None) => format!("`{} list -A` shows what there is", program::name()),
        }
    }

    async fn not_found(&self, what: &str, name: &str) -> Failure {
        Failure::invalid(
            format!("{what} `{name}` was not found in namespace `{}`", self.namespace),
            self.hint_for(name).await,
        )
    }

    pub(super) async fn find(&self, argument: &str) -> Result<Target> {
        if let Some((pipeline, step)) = split_step(argument) {
            return self.find_step(pipeline, step).await;
        }
        let (kinds, name) = parse(argument)?;
        if let Some(target) = self.look_up(kinds, name).await? {
            return Ok(target);
        }
        require_crds(self.cluster).await?;
        let what = match kinds {
            Kinds::Chart => "HelmChart",
            Kinds::Pipeline => "HelmPipeline",
            Kinds::Either => "HelmChart or HelmPipeline",
        };
        Err(self.not_found(what, name).await)
    }

    /// Also takes the name of a release, which stands for its HelmChart if it has one.
    pub(super) async fn find_release(&self, argument: &str) -> Result<Subject> {
        if argument.contains('/') {
            return self.find(argument).await.map(Subject::Managed);
        }
        let (kinds, name) = parse(argument)?;
        match self.look_up(kinds, name).await {
            Ok(Some(target)) => return Ok(Subject::Managed(target)),
            Err(failure) if failure.reason != Reason::Forbidden => return Err(failure),
            _ => {}
        }
        let history = history::load(self.cluster, &self.namespace, name).await?;
        let Some(newest) = history.last() else {
            if history::is_in_config_maps(self.cluster, &self.namespace, name).await? {
                return Err(history::stored_in_config_maps(&self.namespace, name));
            }
            return Err(self.not_found("HelmChart or release", name).await);
        };
        if let Some((namespace, label)) =
            newest.owner().as_ref().and_then(|owner| owner.split_once('/')).filter(|(it, _)| is_dns_label(it))
        {
            let charts = self
                .cluster
                .list::<HelmChart>(&Collection::of::<HelmChart>(Some(namespace)), ListParams::default())
                .await;
            let is_owner = |chart: &HelmChart| {
                label_value(chart.name()) == label
                    && (chart.release_namespace(), chart.release_name()) == (&self.namespace, name)
            };
            if let Some(chart) = charts.unwrap_or_default().into_iter().find(is_owner) {
                return Ok(Subject::Managed(chart.into()));
            }
        }
        Ok(Subject::Release(Declaration::of_release(&self.namespace, name).into()))
    }

    /// `None` once it is gone.
    pub(super) async fn reread(&self, target: &Target) -> Result<Option<Target>> {
        let found = match target {
            Target::Chart(_) => self.cluster.get::<HelmChart>(&target.address()).await?.map(Target::from),
            Target::Pipeline(_) => {
                self.cluster.get::<HelmPipeline>(&target.address()).await?.map(Target::from)
            }
            Target::Step(_) => {
                let pipeline = self.cluster.get::<HelmPipeline>(&target.address()).await?;
                pipeline.zip(target.step_name()).map(|(pipeline, name)| Target::of_step(pipeline, name))
            }
        };
        Ok(found.filter(|found| found.metadata().uid == target.metadata().uid))
    }

    pub(super) async fn refresh(&self, target: &Target) -> Result<Target> {
        self.reread(target).await?.ok_or_else(|| deleted(target))
    }

    /// The HelmChart itself, or those that a pipeline's steps have so far, in order.
    pub(super) async fn charts_of(&self, target: &Target) -> Result<Vec<HelmChart>> {
        if let Some(chart) = target.chart() {
            return Ok(vec![chart.clone()]);
        }
        let all = Collection::of::<HelmChart>(Some(target.namespace()));
        let mut members = HashMap::<_, Vec<_>>::new();
        if target.step_statuses().any(|step| step.members.is_some()) {
            let own =
                ListParams::default().labels(&format!("{PIPELINE_LABEL}={}", label_value(target.name())));
            for chart in self.cluster.list::<HelmChart>(&all, own).await? {
                if let Some(membership) = chart.membership().filter(|it| !it.member.is_empty()) {
                    members.entry(membership.step).or_default().push(chart);
                }
            }
        }
        let get = async |step: &StepStatus| match is_dns_subdomain(&step.helm_chart) {
            true => self.cluster.get::<HelmChart>(&all.clone().object(&step.helm_chart)).await,
            false => Ok(None),
        };
        let mut found = Vec::new();
        for (step, chart) in target.step_statuses().zip(for_all(target.step_statuses(), get).await?) {
            found.extend(chart.into_iter().chain(members.remove(&step.name).into_iter().flatten()));
        }
        found.retain(|chart| {
            pipeline_of(chart).is_some_and(|owner| Some(&owner.uid) == target.metadata().uid.as_ref())
        });
        Ok(found)
    }
}
