//! The local files of a kustomization, for what kustomize does not tell. One that cannot be read is for kustomize to
//! refuse.

use std::{
    cell::OnceCell,
    collections::HashMap,
    path::{Component, Path, PathBuf},
};

use helm_job_api::json::Node;
use job_runner_core::formats::{
    manifest::{each, text_at},
    yaml,
};
use serde_json::{Value, json};

use crate::{input::files::kustomization_in, os::read_file};

/// A generated name ends in a dash and a hash.
const HASH_LENGTH: usize = 11;

/// One use of a kustomization. A base that two overlays list has two.
pub(super) struct Layer {
    /// With its links followed, as are all paths here.
    pub folder: PathBuf,
    pub value: Value,
    parent: Option<usize>,
    components: Vec<usize>,
}

#[derive(PartialEq)]
pub(super) struct Identity {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// An object as a file or a generator gives it.
pub(super) struct Source {
    pub kind: String,
    pub file: PathBuf,
    /// Only of a HelmChart or a HelmPipeline.
    pub value: Value,
    /// The layers that act on it, in order.
    pub way: Vec<usize>,
    /// As it is written, and after each layer.
    pub names: Vec<String>,
    pub namespaces: Vec<String>,
    is_generated: bool,
}

pub struct Tree {
    /// The outermost first.
    pub(super) layers: Vec<Layer>,
    /// Each file of objects, with its layer.
    resources: Vec<(PathBuf, usize)>,
    /// Kustomize's origins join paths as text, so `link/..` is wrong there.
    real_paths: HashMap<PathBuf, PathBuf>,
    sources: OnceCell<Vec<Source>>,
}

/// As Go cleans a path: `a/..` is dropped before any link is followed.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir { _ = clean.pop() } else { clean.push(part) }
    }
    clean
}

pub(super) fn documents_in(file: &Path) -> Vec<Value> {
    let documents = read_file(file).and_then(|bytes| yaml::load("", &bytes)).unwrap_or_default();
    documents.iter().map(yaml::Located::value).collect()
}

impl Identity {
    pub fn of(object: Node) -> Self {
        let text = |node: Option<Node>| node.and_then(Node::to_text).unwrap_or_default();
        let in_metadata = |key| text(object.get("metadata").and_then(|metadata| metadata.get(key)));
        Self {
            kind: text(object.get("kind")),
            namespace: in_metadata("namespace"),
            name: in_metadata("name"),
        }
    }
}

impl Source {
    pub fn gives(&self, built: &Identity) -> bool {
        let rest = self.names.last().and_then(|name| built.name.strip_prefix(name));
        let is_hash = |rest: &str| self.is_generated && rest.len() == HASH_LENGTH && rest.starts_with('-');
        self.kind == built.kind
            && self.namespaces.last() == Some(&built.namespace)
            && rest.is_some_and(|rest| rest.is_empty() || is_hash(rest))
    }
}

impl Layer {
    pub fn texts<'a>(&'a self, list: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        each(&self.value[list]).filter_map(Value::as_str)
    }

    /// Each patch's file or its own text, with its target.
    pub fn patches(&self) -> Vec<(Result<PathBuf, &str>, &Value)> {
        let file = |text: &str| Some(self.folder.join(text)).filter(|file| file.is_file());
        let merges = self.texts("patchesStrategicMerge").map(|text| (file(text).ok_or(text), &Value::Null));
        let entries = each(&self.value["patches"]).chain(each(&self.value["patchesJson6902"]));
        merges
            .chain(entries.map(|it| (file(text_at(it, "/path")).ok_or(text_at(it, "/patch")), &it["target"])))
            .collect()
    }
}

impl Tree {
    /// Of a kustomization that is not in `folder`, and whose paths start there.
    pub fn of(folder: &Path, kustomization: Value) -> Self {
        let (layers, resources, real_paths, sources) = Default::default();
        let mut tree = Self { layers, resources, real_paths, sources };
        tree.add(
            Layer { folder: folder.into(), value: kustomization, parent: None, components: Vec::new() },
            folder,
        );
        tree
    }

    pub fn of_folder(folder: &Path) -> Self {
        Self::of(folder, json!({"resources": ["."]}))
    }

    /// `written` is its folder as kustomize's origins have it.
    fn add(&mut self, layer: Layer, written: &Path) {
        let (index, folder) = (self.layers.len(), layer.folder.clone());
        let lists = ["resources", "bases", "components"];
        let entries: Vec<_> =
            lists.iter().flat_map(|list| layer.texts(list).map(move |it| (list, it.to_owned()))).collect();
        self.layers.push(layer);
        for (list, entry) in entries {
            let (path, written) = (folder.join(&entry), without_dots(&written.join(&entry)));
            let Ok(real) = path.canonicalize() else { continue };
            if real.is_file() {
                // A link to a file is where it stands.
                let real = path.parent().and_then(|it| it.canonicalize().ok()).zip(path.file_name());
                let real = real.map_or(path.clone(), |(parent, name)| parent.join(name));
                self.real_paths.insert(written, real.clone());
                self.resources.push((real, index));
                continue;
            }
            let is_cycle = self.holders(index).any(|holder| holder > 0 && self.layers[holder].folder == real);
            let Some(file) = kustomization_in(&real).filter(|_| !is_cycle) else { continue };
            self.real_paths.insert(written.join(file.file_name().unwrap_or_default()), file.clone());
            let component = (*list == "components").then_some(self.layers.len());
            self.layers[index].components.extend(component);
            let value = documents_in(&file).pop().unwrap_or_default();
            self.add(Layer { folder: real, value, parent: Some(index), components: Vec::new() }, &written);
        }
    }

    /// A layer, and those that list it.
    fn holders(&self, layer: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(layer), |layer| self.layers[*layer].parent)
    }

    /// A layer's components act before it does, each on what was there before it.
    pub(super) fn way_from(&self, start: usize) -> Vec<usize> {
        fn add(tree: &Tree, layer: usize, after: usize, way: &mut Vec<usize>) {
            let components = tree.layers[layer].components.iter().filter(|component| **component > after);
            components.for_each(|component| add(tree, *component, 0, way));
            way.push(layer);
        }
        let mut way = Vec::new();
        for layer in self.holders(start) {
            let after = way.last().copied().unwrap_or_default();
            add(self, layer, after, &mut way);
        }
        way
    }

    pub fn root(&self) -> &Path {
        &self.layers[0].folder
    }

    pub fn outermost(&self) -> &Value {
        &self.layers[0].value
    }

    /// That of the root folder itself.
    pub fn own_kustomization(&self) -> &Value {
        self.layers[1..]
            .iter()
            .find(|layer| layer.folder == self.root())
            .map_or(&Value::Null, |layer| &layer.value)
    }

    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.layers.iter().map(|layer| layer.folder.as_path())
    }

    pub fn real_path_of(&self, origin: &Path) -> PathBuf {
        let written = without_dots(origin);
        self.real_paths.get(&written).cloned().unwrap_or(written)
    }

    /// The kustomizations, their objects and their patches.
    pub fn files(&self) -> Vec<PathBuf> {
        let patches = self
            .layers
            .iter()
            .flat_map(Layer::patches)
            .filter_map(|(file, _)| file.ok()?.canonicalize().ok());
        self.real_paths.values().cloned().chain(patches).collect()
    }

    fn source(&self, object: &Value, head: &Value, file: &Path, layer: usize) -> Source {
        let way = self.way_from(layer);
        let (mut names, mut namespaces) =
            (vec![text_at(head, "/name").to_owned()], vec![text_at(head, "/namespace").to_owned()]);
        for value in way.iter().map(|layer| &self.layers[*layer].value) {
            names.push(
                [text_at(value, "/namePrefix"), &names[names.len() - 1], text_at(value, "/nameSuffix")]
                    .concat(),
            );
            namespaces.extend(value["namespace"].as_str().map(String::from));
        }
        let (kind, is_generated) = (text_at(object, "/kind").to_owned(), object["metadata"].is_null());
        let value = if kind.starts_with("Helm") { object.clone() } else { Value::Null };
        Source { kind, file: file.into(), value, way, names, namespaces, is_generated }
    }

    pub(super) fn sources(&self) -> &[Source] {
        self.sources.get_or_init(|| {
            let mut sources = Vec::new();
            for (file, layer) in &self.resources {
                for document in &documents_in(file) {
                    let objects = each(&document["items"]).chain([document]);
                    sources
                        .extend(objects.map(|object| self.source(object, &object["metadata"], file, *layer)));
                }
            }
            for (index, layer) in self.layers.iter().enumerate() {
                let file = kustomization_in(&layer.folder).unwrap_or_default();
                for (list, kind) in [("configMapGenerator", "ConfigMap"), ("secretGenerator", "Secret")] {
                    let generators = each(&layer.value[list]);
                    sources
                        .extend(generators.map(|it| self.source(&json!({"kind": kind}), it, &file, index)));
                }
            }
            sources
        })
    }
}
