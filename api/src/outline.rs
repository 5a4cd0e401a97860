//! Reading a HelmChart or HelmPipeline without ever making a tree of its `helmValues`.

use std::borrow::Cow;

use crate::{
    HelmChart, HelmChartSpec, HelmPipeline,
    json::{Json, Node},
};

/// A resource that holds the specs of releases.
pub trait HoldsSpecs {
    /// Where the specs are within its own `spec`.
    fn spec_nodes(spec: Node) -> Vec<Node>;

    /// Where the defaults of those are.
    fn defaults_node(_spec: Node) -> Option<Node> {
        None
    }

    /// In the order of [`Self::spec_nodes`].
    fn specs_mut(&mut self) -> Vec<&mut HelmChartSpec>;
}

impl HoldsSpecs for HelmChart {
    fn spec_nodes(spec: Node) -> Vec<Node> {
        vec![spec]
    }

    fn specs_mut(&mut self) -> Vec<&mut HelmChartSpec> {
        vec![&mut self.spec]
    }
}

impl HoldsSpecs for HelmPipeline {
    fn spec_nodes(spec: Node) -> Vec<Node> {
        spec.get("pipeline").into_iter().flat_map(Node::items).collect()
    }

    fn defaults_node(spec: Node) -> Option<Node> {
        spec.get("defaults")
    }

    fn specs_mut(&mut self) -> Vec<&mut HelmChartSpec> {
        self.spec.pipeline.iter_mut().map(|step| &mut step.spec).collect()
    }
}

pub struct Outline<'a> {
    /// The object, with every `helmValues` left empty.
    pub text: Cow<'a, str>,
    /// Those of each spec.
    pub values: Vec<Option<Node<'a>>>,
    pub default_values: Option<Node<'a>>,
}

impl<'a> Outline<'a> {
    pub fn of<K: HoldsSpecs>(object: Node<'a>) -> Self {
        let values_of = |spec: Node<'a>| spec.get("helmValues").filter(|values| values.is_map());
        let specs = object.get("spec").map(K::spec_nodes).unwrap_or_default();
        let values: Vec<_> = specs.into_iter().map(values_of).collect();
        let default_values = object.get("spec").and_then(K::defaults_node).and_then(values_of);
        let mut parts = Vec::from_iter(values.iter().flatten().copied().chain(default_values));
        parts.sort_by_key(|part| part.as_str().as_ptr());
        Self { text: object.with_emptied(parts), values, default_values }
    }

    /// Gives the specs of the object that was read from [`Self::text`] their values, each over the defaults.
    pub fn restore_values(&self, object: &mut impl HoldsSpecs, read: fn(Node) -> Json) {
        let defaults = self.default_values.map(read);
        for (spec, values) in object.specs_mut().into_iter().zip(&self.values) {
            spec.helm_values = values.map(read).unwrap_or_default();
            if let Some(mut merged) = defaults.clone() {
                merged.merge(&spec.helm_values);
                spec.helm_values = merged;
            }
        }
    }

    pub fn node(&self) -> Node<'_> {
        // Emptying maps leaves JSON.
        Node::of_valid(&self.text)
    }
}
