//! Reading a HelmChart or HelmPipeline without ever making a tree of its `helmValues`.

use std::borrow::Cow;

use crate::{HelmChart, HelmChartSpec, HelmPipeline, json::Node};

/// A resource that holds the specs of releases.
pub trait HoldsSpecs {
    /// Where the specs are within its own `spec`.
    fn spec_nodes(spec: Node) -> Vec<Node>;

    /// In the same order.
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

    fn specs_mut(&mut self) -> Vec<&mut HelmChartSpec> {
        self.spec.pipeline.iter_mut().map(|step| &mut step.spec).collect()
    }
}

pub struct Outline<'a> {
    /// The object, with every `helmValues` left empty.
    pub text: Cow<'a, str>,
    /// Those of each spec.
    pub values: Vec<Option<Node<'a>>>,
}

impl<'a> Outline<'a> {
    pub fn of<K: HoldsSpecs>(object: Node<'a>) -> Self {
        let specs = object.get("spec").map(K::spec_nodes).unwrap_or_default();
        let values: Vec<_> =
            specs.into_iter().map(|spec| spec.get("helmValues").filter(|values| values.is_map())).collect();
        Self { text: object.with_emptied(values.iter().flatten().copied()), values }
    }

    pub fn node(&self) -> Node<'_> {
        // Emptying maps leaves JSON.
        Node::of_valid(&self.text)
    }
}
