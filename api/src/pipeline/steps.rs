//! A pipeline's steps in order, and the HelmCharts that each stands for.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use kube_core::{ObjectMeta, SelectorExt};

use super::{
    for_each::{ForEach, MOST_MEMBERS, Member, MemberKind},
    resource::{HelmPipeline, StepSpec, step_chart_name},
};
use crate::{
    HelmChart, Reason,
    chart::KubeConfig,
    duration,
    names::shorten,
    set::Limits,
    source::{KeyRef, ValuesRef, ValuesSource},
};

/// Of the specs of one pipeline's members together.
const MOST_MEMBER_BYTES: usize = 32 << 20;

/// A step with the pipeline's defaults applied.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub name: String,
    /// Its place in `spec.pipeline`.
    pub index: usize,
    /// Names of steps, all of which come earlier in [`HelmPipeline::steps`].
    pub needs: Vec<String>,
    /// Named after its release, so that renaming or moving the step keeps it. With `for_each`, what its members share.
    pub chart: HelmChart,
    pub for_each: Option<ForEach>,
    pub healthy_for: Option<Duration>,
    pub promote_from: Option<String>,
    /// It has `for_each`, or comes after a step that has. Its pipeline then says when each of its HelmCharts may change.
    pub is_wave: bool,
    /// From [`assign_members`], by name, each with its HelmChart.
    pub members: Vec<(Member, HelmChart)>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PipelineError {
    #[error("spec.pipeline[{0}] has no release.name; set one")]
    NoReleaseName(usize),
    #[error(
        "steps `{first}` and `{second}` both install release `{release}`; remove one or rename its release"
    )]
    SameRelease { first: String, second: String, release: String },
    #[error("two steps are named `{0}`; give one another `name`")]
    SameName(String),
    #[error("step `{step}` needs `{missing}`, which is not a step of this pipeline")]
    UnknownStep { step: String, missing: String },
    #[error("steps need each other: {}; remove one of these `needs`", .0.join(" -> "))]
    Cycle(Vec<String>),
    #[error("spec.pipeline[{index}].{field}: {problem}")]
    Field { index: usize, field: String, problem: String },
}

impl PipelineError {
    pub fn reason(&self) -> Reason {
        if matches!(self, Self::Cycle(_)) { Reason::DependencyCycle } else { Reason::InvalidSpec }
    }

    fn field(index: usize, field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::Field { index, field: field.into(), problem: problem.into() }
    }
}

impl Step {
    /// Its own HelmChart, or its members'.
    pub fn charts(&self) -> impl Iterator<Item = &HelmChart> {
        let own = self.for_each.is_none().then_some(&self.chart);
        own.into_iter().chain(self.members.iter().map(|(_, chart)| chart))
    }

    pub fn limits(&self) -> Limits {
        self.for_each.as_ref().map_or(Limits::ALONE, |it| it.limits(self.members.len()))
    }
}

impl ForEach {
    /// `shared` is the chart of its step.
    fn chart_for(&self, shared: &HelmChart, member: &Member) -> HelmChart {
        let mut chart = shared.clone();
        if self.kind() == MemberKind::Cluster {
            let secret_ref = KeyRef { name: String::new(), key: self.kube_config_key.clone() };
            chart.spec.kube_config = Some(KubeConfig { secret_ref });
        }
        if !self.values_key.is_empty() {
            let secret_ref = Some(ValuesRef { key: Some(self.values_key.clone()), ..ValuesRef::default() });
            chart.spec.values_from.push(ValuesSource {
                secret_ref,
                optional: true,
                ..ValuesSource::default()
            });
        }
        chart.move_to(member, &self.values_path);
        chart
    }
}

impl HelmChart {
    /// Makes the HelmChart of one member of a step that of another.
    pub fn move_to(&mut self, member: &Member, values_path: &str) {
        let spec = &mut self.spec;
        match &mut spec.kube_config {
            Some(config) => {
                let before = std::mem::replace(&mut config.secret_ref.name, member.name.clone());
                let own_values = spec.values_from.last_mut().and_then(|source| source.secret_ref.as_mut());
                if let Some(secret) = own_values.filter(|secret| secret.name == before) {
                    secret.name.clone_from(&member.name);
                }
                // The exports of all clusters are in one namespace.
                if let Some(export) = &mut self.export {
                    let name =
                        export.via_secret.strip_suffix(&format!(".{before}")).unwrap_or(&export.via_secret);
                    export.via_secret = shorten(&format!("{name}.{}", member.name), 253);
                }
            }
            None => spec.release.namespace = Some(member.name.clone()),
        }
        if !values_path.is_empty() {
            // Maps merge, so another member's labels have to go first.
            let emptied = values_path
                .rsplit('.')
                .fold(serde_json::Value::Null, |inner, key| serde_json::json!({key: inner}));
            spec.helm_values.merge(&(&emptied).into());
            spec.helm_values.merge(&member.values_at(values_path));
        }
        let (home, config) = (self.own_namespace(), self.spec.kube_config.as_ref());
        self.metadata.name =
            Some(step_chart_name(home, self.release_namespace(), self.release_name(), config));
    }
}

/// Gives each step with `forEach` its members. `candidates` has the Secrets or Namespaces that a step may match.
pub fn assign_members<'a>(
    steps: &mut [Step],
    candidates: impl Fn(MemberKind) -> &'a [Member],
) -> Result<(), PipelineError> {
    let own_charts = steps.iter().filter(|step| step.for_each.is_none());
    let mut taken: HashSet<_> = own_charts.map(|step| step.chart.name().to_owned()).collect();
    let (mut placed, mut count, mut bytes) = (HashSet::new(), 0, 0);
    for step in steps {
        let Some(for_each) = &step.for_each else { continue };
        let size = serde_json::to_string(&step.chart).map_or(0, |text| text.len());
        let mut members = Vec::new();
        for member in for_each.matching(candidates(for_each.kind())) {
            let chart = for_each.chart_for(&step.chart, member);
            // Two steps may read one Secret by different keys, which gives their HelmCharts different names.
            let place = (member.name.as_str(), chart.is_remote(), chart.release_namespace().to_owned());
            if !placed.insert((place, chart.release_name().to_owned()))
                || !taken.insert(chart.name().to_owned())
            {
                continue;
            }
            count += 1;
            bytes += size;
            if count > MOST_MEMBERS {
                let problem = format!(
                    "gives the pipeline more than the limit of {MOST_MEMBERS} members; split it in two"
                );
                return Err(PipelineError::field(step.index, "forEach", problem));
            }
            if bytes > MOST_MEMBER_BYTES {
                let limit = MOST_MEMBER_BYTES >> 20;
                let problem = format!(
                    "the specs of all members pass the limit of {limit} MiB; move values to valuesFrom"
                );
                return Err(PipelineError::field(step.index, "forEach", problem));
            }
            members.push((member.clone(), chart));
        }
        members.sort_by(|(one, _), (other, _)| one.name.cmp(&other.name));
        step.members = members;
    }
    Ok(())
}

/// Whether a former member of the step named `step`, whose release no step declares, keeps that release. It does unless
/// the step prunes or has another release for it, or no step that keeps its members has that release any more.
pub fn keeps_release<'a>(
    mut steps: impl Iterator<Item = &'a Step> + Clone,
    step: &str,
    member: &str,
    release: &str,
) -> bool {
    match steps.clone().find(|it| it.name == step).and_then(|step| Some((step, step.for_each.as_ref()?))) {
        Some((step, for_each)) => {
            !for_each.prune && step.members.binary_search_by(|(it, _)| it.name.as_str().cmp(member)).is_err()
        }
        // The step may have a new name.
        None => steps
            .any(|it| it.for_each.as_ref().is_some_and(|it| !it.prune) && it.chart.release_name() == release),
    }
}

impl HelmPipeline {
    /// The steps, each after those it needs and otherwise as written. None has members yet.
    pub fn steps(&self) -> Result<Vec<Step>, PipelineError> {
        let mut steps: Vec<Step> = Vec::new();
        let (mut named_by_default, mut names) = (HashSet::new(), HashSet::new());
        let mut by_chart = HashMap::<String, String>::new();
        for (index, step) in self.spec.pipeline.iter().enumerate() {
            let release = step.spec.release.name.as_ref().ok_or(PipelineError::NoReleaseName(index))?;
            let chart = self.chart_of(step, release);
            let mut name = step.name.clone().unwrap_or_else(|| release.clone());
            if let Some(twin) = by_chart.get(chart.name()).filter(|_| step.for_each.is_none()) {
                let release = format!("{}/{release}", chart.release_namespace());
                return Err(PipelineError::SameRelease { first: twin.clone(), second: name, release });
            }
            // Kloudlite's steps have no names, and may use one release name in several namespaces.
            if step.name.is_none() && !named_by_default.insert(release) && step.for_each.is_none() {
                name = match chart.is_remote() {
                    true => chart.name().into(),
                    false => format!("{release}.{}", chart.release_namespace()),
                };
            }
            if !names.insert(name.clone()) {
                return Err(PipelineError::SameName(name));
            }
            match &step.for_each {
                Some(for_each) => for_each.check(&step.spec).map_err(|(field, problem)| {
                    PipelineError::field(index, format!("forEach{field}"), problem)
                })?,
                None => _ = by_chart.insert(chart.name().into(), name.clone()),
            }
            let previous = || steps.last().map(|step| step.name.clone()).into_iter().collect();
            let (mut needs, mut seen) = (step.needs.clone().unwrap_or_else(previous), HashSet::new());
            needs.retain(|need: &String| seen.insert(need.clone()));
            steps.push(Step {
                name,
                index,
                healthy_for: healthy_for(index, step, &needs)?,
                needs,
                chart,
                for_each: step.for_each.clone(),
                promote_from: step.promote_from.clone(),
                is_wave: step.for_each.is_some(),
                members: Vec::new(),
            });
        }
        let mut steps = in_order(steps, &names)?;
        mark_waves(&mut steps);
        (0..steps.len()).try_for_each(|at| check_promotion(&steps[at], &steps[..at]))?;
        Ok(steps)
    }

    /// The HelmCharts of the steps that name one release, whatever else is wrong with the spec.
    pub fn step_charts(&self) -> impl Iterator<Item = HelmChart> {
        let single = self.spec.pipeline.iter().filter(|step| step.for_each.is_none());
        single.filter_map(|step| Some(self.chart_of(step, step.spec.release.name.as_ref()?)))
    }

    /// The HelmCharts that its steps have for one Secret or Namespace, whatever else is wrong with the spec. A selector
    /// that cannot be read may be meant to match.
    pub fn member_charts(&self, kind: MemberKind, member: &Member) -> Vec<HelmChart> {
        let chart = |step: &StepSpec| {
            let for_each = step.for_each.as_ref().filter(|it| it.kind() == kind)?;
            for_each.selector().is_none_or(|selector| selector.matches(&member.labels)).then_some(())?;
            Some(for_each.chart_for(&self.chart_of(step, step.spec.release.name.as_ref()?), member))
        };
        self.spec.pipeline.iter().filter_map(chart).collect()
    }

    /// The place in `spec.pipeline` of the step whose own HelmChart has this name.
    pub fn index_of_step(&self, helm_chart: &str) -> Option<usize> {
        let home = self.metadata.namespace.as_deref().unwrap_or("default");
        self.spec.pipeline.iter().position(|step| {
            let (release, cluster) = (&step.spec.release, step.spec.kube_config.as_ref());
            let namespace = release.namespace.as_deref().unwrap_or(home);
            let is_it = |name: &String| step_chart_name(home, namespace, name, cluster) == helm_chart;
            step.for_each.is_none() && release.name.as_ref().is_some_and(is_it)
        })
    }

    /// Whether a HelmChart of this name is one of the steps. A step that names no release may be any.
    pub fn has_step(&self, helm_chart: &str) -> bool {
        self.spec.pipeline.iter().any(|step| step.spec.release.name.is_none())
            || self.index_of_step(helm_chart).is_some()
    }

    /// Whether a step installs a release of this name for each of its members.
    pub fn fans_out(&self, release: &str) -> bool {
        let is_it =
            |step: &StepSpec| step.for_each.is_some() && step.spec.release.name.as_deref() == Some(release);
        self.spec.pipeline.iter().any(is_it)
    }

    /// Whether one of its HelmCharts is still a step or a member. A member is until the pipeline has noted otherwise.
    pub fn declares(&self, chart: &HelmChart) -> bool {
        let is_member = || chart.membership().is_some_and(|it| !it.member.is_empty() && !it.left);
        self.has_step(chart.name())
            || self.fans_out(chart.release_name()) && !chart.is_removed_step() && is_member()
    }

    fn chart_of(&self, step: &StepSpec, release: &str) -> HelmChart {
        let own_namespace = self.metadata.namespace.as_deref().unwrap_or("default");
        let defaults = &self.spec;
        let mut spec = step.spec.clone();
        let namespace = spec.release.namespace.get_or_insert_with(|| own_namespace.to_owned());
        let name = step_chart_name(own_namespace, namespace, release, spec.kube_config.as_ref());
        spec.job_vars = spec.job_vars.over(&defaults.job_vars);
        spec.rbac.scope = spec.rbac.scope.or(defaults.rbac.scope);
        if spec.rbac.rules.is_empty() {
            spec.rbac.rules.clone_from(&defaults.rbac.rules);
        }
        spec.service_account_name = spec.service_account_name.or(defaults.service_account_name.clone());
        spec.deletion_policy = spec.deletion_policy.or(defaults.default_deletion_policy());
        spec.suspend = spec.suspend.or(defaults.default_suspend());
        let mut export = step.export.clone().filter(|export| !export.template.is_empty());
        if let Some(export) = export.as_mut().filter(|export| export.via_secret.is_empty()) {
            export.via_secret = format!("{release}-exports");
        }
        let metadata = ObjectMeta {
            name: Some(name),
            namespace: Some(own_namespace.to_owned()),
            ..ObjectMeta::default()
        };
        HelmChart { metadata, spec, export, status: None }
    }
}

fn healthy_for(index: usize, step: &StepSpec, needs: &[String]) -> Result<Option<Duration>, PipelineError> {
    let Some(text) = &step.healthy_for else { return Ok(None) };
    if needs.is_empty() {
        let problem =
            "is about the steps that this one needs, and it needs none; put it on the step that is to wait";
        return Err(PipelineError::field(index, "healthyFor", problem));
    }
    let problem = || format!("`{text}` is not a duration between 1ms and a year, such as 90s, 5m or 1h");
    duration::parse(text).map(Some).ok_or_else(|| PipelineError::field(index, "healthyFor", problem()))
}

fn in_order(steps: Vec<Step>, names: &HashSet<String>) -> Result<Vec<Step>, PipelineError> {
    for step in &steps {
        if let Some(missing) = step.needs.iter().find(|need| !names.contains(*need)) {
            return Err(PipelineError::UnknownStep { step: step.name.clone(), missing: missing.clone() });
        }
    }
    crate::set::by_needs(steps, |step| step.name.clone(), |step| &step.needs).map_err(PipelineError::Cycle)
}

fn mark_waves(in_order: &mut [Step]) {
    let mut waves = HashSet::new();
    for step in in_order {
        step.is_wave |= step.needs.iter().any(|need| waves.contains(need));
        waves.extend(step.is_wave.then(|| step.name.clone()));
    }
}

fn check_promotion(step: &Step, before: &[Step]) -> Result<(), PipelineError> {
    let refuse = |field, problem: String| Err(PipelineError::field(step.index, field, problem));
    let promotes_otherwise = step.chart.spec.promoting_dependency().is_some();
    if promotes_otherwise && step.for_each.is_some() {
        return refuse(
            "dependsOn",
            "`promote` cannot stand beside forEach; use a step and promoteFrom".into(),
        );
    }
    let Some(source) = &step.promote_from else { return Ok(()) };
    let mut needed: HashSet<_> = step.needs.iter().collect();
    let mut found = None;
    for other in before.iter().rev() {
        if needed.contains(&other.name) {
            needed.extend(&other.needs);
            found = found.or(Some(other).filter(|other| other.name == *source));
        }
    }
    let is_git = |step: &Step| step.chart.spec.chart.git.is_some();
    match found {
        None => {
            refuse("promoteFrom", format!("`{source}` is not a step that this one needs, directly or not"))
        }
        Some(_) if promotes_otherwise => {
            refuse("promoteFrom", "cannot stand beside dependsOn[].promote".into())
        }
        Some(other) if is_git(other) != is_git(step) => refuse(
            "promoteFrom",
            format!("either both this step and `{source}` take their chart from git, or neither"),
        ),
        Some(_) => Ok(()),
    }
}
