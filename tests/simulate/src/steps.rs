//! What a HelmPipeline declares, read from its JSON: its steps with their defaults, and their members.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    declared::Declared,
    names::{MEMBERSHIP, RING, SITES},
    store::{Kind, Object, Store, items, text},
};

pub struct Step<'a> {
    pub name: String,
    /// With the defaults.
    pub spec: &'a Value,
    /// The indexes of the steps that it needs directly.
    pub needs: Vec<usize>,
    /// It has `forEach`, or needs a step that is a wave.
    pub is_wave: bool,
    /// The step itself, or one for each member.
    pub releases: Vec<Declared<'a>>,
}

pub fn name_of(step: &Value) -> &str {
    step["name"].as_str().unwrap_or(text(&step["release"]["name"]))
}

/// A number, or a share of `total`.
fn limit(value: &Value, total: usize) -> Option<usize> {
    let share = || Some(total * value.as_str()?.strip_suffix('%')?.parse::<usize>().ok()? / 100);
    value.as_u64().map(|count| count as usize).or_else(share)
}

impl<'a> Step<'a> {
    pub fn fans_out(&self) -> bool {
        !self.spec["forEach"].is_null()
    }

    pub fn max_parallel(&self, members: usize) -> usize {
        limit(&self.spec["forEach"]["maxParallel"], members).unwrap_or(members / 4).max(1)
    }

    pub fn max_failed(&self, members: usize) -> usize {
        limit(&self.spec["forEach"]["maxFailed"], members).unwrap_or(0)
    }

    pub fn promotes(&self) -> bool {
        !self.spec["promoteFrom"].is_null()
    }

    /// What a HelmChart of this step must have as the step has it.
    pub fn content_of(&self, declared: Declared) -> Value {
        declared.shared_content(self.is_wave && self.promotes())
    }

    pub fn content(&self) -> Value {
        self.content_of(Declared { namespace: "", name: "", spec: self.spec, member: None })
    }
}

fn matches<'a>(for_each: &Value, home: &str, store: &'a Store) -> Vec<&'a Object> {
    let (kind, namespace, selector) = match for_each.get("clusters") {
        Some(selector) => (Kind::Secret, home, selector),
        None => (Kind::Namespace, "", &for_each["namespaces"]),
    };
    let sites = SITES.iter().filter_map(|name| store.get(&kind.key(namespace, name))).map(|site| &**site);
    sites.filter(|it| !it.is_deleting && it.label(RING) == selector["matchLabels"][RING].as_str()).collect()
}

/// In the order of the spec, which no history makes differ from that of `needs`.
pub fn of<'a>(pipeline: &'a Object, store: &'a Store) -> Vec<Step<'a>> {
    let namespace = &pipeline.key.namespace;
    let declared =
        |spec: &'a Value, member| Declared { namespace, name: text(&spec["release"]["name"]), spec, member };
    let singles = pipeline.steps().iter().filter(|spec| spec["forEach"].is_null());
    let mut taken = BTreeSet::from_iter(singles.map(|spec| declared(spec, None).release()));
    let mut steps: Vec<Step> = Vec::new();
    for spec in pipeline.steps() {
        let mut releases = vec![declared(spec, None)];
        if let Some(for_each) = spec.get("forEach") {
            releases =
                matches(for_each, namespace, store).into_iter().map(|it| declared(spec, Some(it))).collect();
            releases.retain(|it| taken.insert(it.release()));
        }
        let needs = match spec.get("needs") {
            Some(named) => (0..steps.len())
                .filter(|&it| items(named).contains(&steps[it].name.as_str().into()))
                .collect(),
            None => Vec::from_iter(steps.len().checked_sub(1)),
        };
        let is_wave = !spec["forEach"].is_null() || needs.iter().any(|&index| steps[index].is_wave);
        let mut name = name_of(spec).to_owned();
        if spec["name"].is_null()
            && steps.iter().any(|it| it.spec["name"].is_null() && name_of(it.spec) == name)
        {
            let release = declared(spec, None).release();
            name = [Some(name), Some(release.namespace), release.cluster]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(".");
        }
        steps.push(Step { name, spec, needs, is_wave, releases });
    }
    steps
}

/// One for each step with no `forEach`, and for each member.
pub fn releases<'a>(pipeline: &'a Object, store: &'a Store) -> impl Iterator<Item = Declared<'a>> {
    of(pipeline, store).into_iter().flat_map(|step| step.releases)
}

/// The indexes of all that a step needs, directly or not.
pub fn before(steps: &[Step], index: usize) -> BTreeSet<usize> {
    steps[index].needs.iter().flat_map(|&need| before(steps, need).into_iter().chain([need])).collect()
}

/// What the pipeline has noted on a HelmChart of a wave, or null.
pub fn membership(chart: &Object) -> Value {
    chart.annotation(MEMBERSHIP).and_then(|noted| serde_json::from_str(noted).ok()).unwrap_or_default()
}
