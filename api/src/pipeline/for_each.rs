//! `forEach`: which clusters or namespaces a step is for, and how many of them may change or fail at once.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString};
use kube_core::{Expression, Selector, SelectorExt};
use serde_json::json;

use crate::{
    HelmChartSpec,
    json::Json,
    names::{HELMCHART_LABEL, is_label},
    resource::fields,
    set::Limits,
};

/// Of one pipeline.
pub const MOST_MEMBERS: usize = 2000;
const DEFAULT_PARALLEL_PERCENT: usize = 25;
const LONGEST_VALUES_PATH: usize = 20;

fields! {
    /// Either `clusters` or `namespaces`. What two steps of one release both match belongs to the first.
    pub struct ForEach {
        /// A label selector for kubeconfig Secrets in the pipeline's namespace.
        pub clusters: Option<LabelSelector>,
        /// A label selector for namespaces. In a trusted namespace.
        pub namespaces: Option<LabelSelector>,
        /// The key of each Secret that has its kubeconfig. Default value.
        pub kube_config_key: Option<String>,
        /// Put each member's `name` and `labels` at this place in the values, such as global.member.
        pub values_path: String,
        /// A key that a member's Secret may have, with values for it alone. It comes last in valuesFrom.
        pub values_key: String,
        /// How many members change at once: a number, or a share such as 10%. Default 25%, and at least 1.
        pub max_parallel: Option<IntOrString>,
        /// How many members may fail, as a number or a share. Past this, no further one starts. Default 0.
        pub max_failed: Option<IntOrString>,
        /// Uninstall the release of a member that no longer matches. By default it stays, and is listed.
        pub prune: bool,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberKind {
    /// A Secret with a kubeconfig.
    Cluster,
    Namespace,
}

/// A Secret or a Namespace, which a selector may match.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    pub name: String,
    pub labels: BTreeMap<String, String>,
}

impl Member {
    /// Whether a Secret with these labels is one that the operator has made for a run.
    pub fn is_bookkeeping(labels: &BTreeMap<String, String>) -> bool {
        labels.contains_key(HELMCHART_LABEL)
    }

    /// Values with this member at a path.
    pub(super) fn values_at(&self, path: &str) -> Json {
        let own = json!({"name": self.name, "labels": self.labels});
        (&path.rsplit('.').fold(own, |inner, key| json!({key: inner}))).into()
    }
}

/// A field of `forEach`, and what is wrong with it.
type Problem = (&'static str, String);

fn selector(written: &LabelSelector, kind: MemberKind) -> Result<Selector, String> {
    let selector = Selector::try_from(written.clone()).map_err(|_| {
        "each of matchExpressions needs the operator In or NotIn with values, or Exists or DoesNotExist with none"
    })?;
    let mut names_a_label = false;
    for expression in written.match_expressions.iter().flatten() {
        let takes_values = ["In", "NotIn"].contains(&expression.operator.as_str());
        if takes_values == expression.values.as_ref().is_none_or(Vec::is_empty) {
            let wanted = if takes_values { "needs values" } else { "takes no values" };
            return Err(format!("the operator {} {wanted}", expression.operator));
        }
    }
    for expression in selector.clone() {
        let (key, values) = match &expression {
            Expression::In(key, values) | Expression::NotIn(key, values) => (key, Vec::from_iter(values)),
            Expression::Equal(key, value) | Expression::NotEqual(key, value) => (key, vec![value]),
            Expression::Exists(key) | Expression::DoesNotExist(key) => (key, Vec::new()),
        };
        if !is_label(key, "") {
            return Err(format!("`{key}` is not a valid key of a label"));
        }
        if let Some(value) = values.iter().find(|value| !is_label(key, value)) {
            return Err(format!("`{value}` is not a valid value of a label"));
        }
        names_a_label |=
            matches!(expression, Expression::In(..) | Expression::Equal(..) | Expression::Exists(_));
    }
    match kind {
        MemberKind::Cluster if !names_a_label => {
            Err("must name a label that the Secrets have, or every Secret would count as a cluster".into())
        }
        MemberKind::Namespace if selector.selects_all() => {
            Err("is empty; for every namespace, ask that the label kubernetes.io/metadata.name Exists".into())
        }
        _ => Ok(selector),
    }
}

/// A number, or that share of `total` rounded down.
fn count(limit: &IntOrString, total: usize) -> Option<usize> {
    match limit {
        IntOrString::Int(number) => (*number).try_into().ok(),
        IntOrString::String(text) => match text.strip_suffix('%') {
            Some(percent) => percent.parse::<usize>().ok().filter(|it| *it <= 100).map(|it| total * it / 100),
            None => text.parse().ok(),
        },
    }
}

fn is_secret_key(key: &str) -> bool {
    (1..=253).contains(&key.len())
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

impl ForEach {
    pub fn kind(&self) -> MemberKind {
        if self.clusters.is_some() { MemberKind::Cluster } else { MemberKind::Namespace }
    }

    fn checked_selector(&self) -> Result<Selector, Problem> {
        let (field, written) = match (&self.clusters, &self.namespaces) {
            (Some(clusters), None) => (".clusters", clusters),
            (None, Some(namespaces)) => (".namespaces", namespaces),
            _ => return Err(("", "set exactly one of clusters and namespaces".into())),
        };
        selector(written, self.kind()).map_err(|problem| (field, problem))
    }

    /// `None` for one that [`crate::HelmPipeline::steps`] refuses.
    pub fn selector(&self) -> Option<Selector> {
        self.checked_selector().ok()
    }

    /// Those of the candidates that match.
    pub fn matching<'a>(&self, candidates: &'a [Member]) -> impl Iterator<Item = &'a Member> + use<'a> {
        let selector = self.selector();
        candidates
            .iter()
            .filter(move |it| selector.as_ref().is_some_and(|selector| selector.matches(&it.labels)))
    }

    pub fn limits(&self, total: usize) -> Limits {
        let of = |limit: &Option<IntOrString>| count(limit.as_ref()?, total);
        Limits {
            max_parallel: of(&self.max_parallel).unwrap_or(total * DEFAULT_PARALLEL_PERCENT / 100).max(1),
            max_failed: of(&self.max_failed).unwrap_or(0),
        }
    }

    /// `spec` is the step's.
    pub(super) fn check(&self, spec: &HelmChartSpec) -> Result<(), Problem> {
        let require =
            |holds: bool, field, problem: &str| if holds { Ok(()) } else { Err((field, problem.into())) };
        self.checked_selector()?;
        require(
            spec.kube_config.is_none(),
            "",
            "cannot stand beside kubeConfig; forEach.clusters sets that",
        )?;
        if self.kind() == MemberKind::Namespace {
            let is_unset = spec.release.namespace.is_none();
            require(is_unset, ".namespaces", "cannot stand beside release.namespace, which it sets")?;
            require(
                self.values_key.is_empty(),
                ".valuesKey",
                "needs `clusters`, as a namespace has no keys",
            )?;
            require(self.kube_config_key.is_none(), ".kubeConfigKey", "needs `clusters`")?;
        }
        let no_key = "is not the key of a Secret; use letters, digits, `-`, `_` and `.`";
        require(self.values_key.is_empty() || is_secret_key(&self.values_key), ".valuesKey", no_key)?;
        require(self.kube_config_key.as_deref().is_none_or(is_secret_key), ".kubeConfigKey", no_key)?;
        let keys = Vec::from_iter(self.values_path.split('.'));
        let is_plain = |key: &&str| !key.is_empty() && !key.contains(['[', ']', '\\', ' ']);
        require(
            self.values_path.is_empty() || keys.len() <= LONGEST_VALUES_PATH && keys.iter().all(is_plain),
            ".valuesPath",
            "must be keys with dots between them, such as global.member",
        )?;
        let is_at_least = |limit: &Option<IntOrString>, least| {
            limit.as_ref().is_none_or(|limit| count(limit, 100).is_some_and(|count| count >= least))
        };
        require(
            is_at_least(&self.max_parallel, 1),
            ".maxParallel",
            "must be a number from 1, or 1% to 100%",
        )?;
        require(is_at_least(&self.max_failed, 0), ".maxFailed", "must be a number from 0, or 0% to 100%")
    }
}
