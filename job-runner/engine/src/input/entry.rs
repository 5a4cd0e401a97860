//! One object of a file, and its place there.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    rc::Rc,
};

use helm_job_api::{
    HelmChartSpec,
    json::{Json, Node},
    outline::{HoldsSpecs, Outline},
};
use job_runner_core::{Failure, Result, formats::yaml::Located};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    Place,
    files::{self, ManifestFile, display_name},
    kustomize::{Built, ORIGIN_ANNOTATION},
    schema,
    substitution::{Rule, substitute},
    variables::{Problem, Variables},
};

/// What entries are read from.
pub(super) enum Stream {
    File(ManifestFile, Rc<[u8]>),
    Built(Box<Built>),
}

impl Stream {
    pub fn name(&self) -> String {
        match self {
            Self::File(file, _) => display_name(&file.path),
            Self::Built(built) => format!("the output of kustomize for {}", built.folder.display()),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::File(_, bytes) => bytes,
            Self::Built(built) => &built.manifests,
        }
    }

    pub fn file(&self) -> Option<&ManifestFile> {
        if let Self::File(file, _) = self { Some(file) } else { None }
    }

    pub fn kustomization(&self) -> Option<PathBuf> {
        if let Self::Built(built) = self { Some(built.folder.clone()) } else { None }
    }
}

#[derive(Clone)]
pub(super) struct Entry<'a> {
    pub stream: &'a Stream,
    document: &'a Located,
    /// Of the object within its document.
    pub pointer: String,
    pub object: Node<'a>,
}

impl<'a> Entry<'a> {
    pub fn whole(stream: &'a Stream, document: &'a Located) -> Self {
        Self { stream, document, pointer: String::new(), object: document.json.node() }
    }

    /// The same, once it is decrypted or has its variables.
    pub fn with<'b>(&self, object: &'b Json) -> Entry<'b>
    where
        'a: 'b,
    {
        Entry { object: object.node(), ..self.clone() }
    }

    /// The items of a List, or else the entry itself.
    pub fn flattened(self) -> Vec<Self> {
        let is_list =
            |items: &Node| self.kind().ends_with("List") && (items.is_list() || items.as_str() == "null");
        let Some(items) = self.object.get("items").filter(is_list) else { return vec![self] };
        let item = |(index, object)| Self { pointer: format!("/items/{index}"), object, ..self.clone() };
        items.items().enumerate().map(item).collect()
    }

    fn text(&self, path: &[&str]) -> String {
        let node = path.iter().try_fold(self.object, |node, key| node.get(key));
        node.and_then(Node::to_text).unwrap_or_default()
    }

    pub fn api_version(&self) -> String {
        self.text(&["apiVersion"])
    }

    pub fn kind(&self) -> String {
        self.text(&["kind"])
    }

    pub fn name(&self) -> String {
        self.text(&["metadata", "name"])
    }

    pub fn namespace(&self) -> String {
        self.text(&["metadata", "namespace"])
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        let labels = self.object.get("metadata").and_then(|metadata| metadata.get("labels"));
        let label =
            |(key, value): (String, Node)| (key, value.to_text().unwrap_or_else(|| value.as_str().into()));
        labels.into_iter().flat_map(Node::fields).map(label).collect()
    }

    /// A part of the object, which has `metadata`, without what our own kustomization added.
    pub fn without_origin(&self, mut value: Value) -> Value {
        let annotations = value.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
        if let Some(annotations) = annotations.filter(|_| self.stream.file().is_none()) {
            annotations.remove(ORIGIN_ANNOTATION);
            if annotations.is_empty() {
                value["metadata"].as_object_mut().map(|metadata| metadata.remove("annotations"));
            }
        }
        value
    }

    pub fn file(&self) -> Option<PathBuf> {
        match self.stream {
            Stream::File(file, _) => Some(file.path.clone()),
            Stream::Built(built) => built.origin_of(self.object),
        }
    }

    /// What kustomize makes with no word of its file counts as the kustomization's own.
    pub fn declared_at(&self) -> Place {
        let named =
            self.stream.file().and_then(|file| file.named_folder.clone()).or(self.stream.kustomization());
        let kustomization = self.stream.kustomization().and_then(|folder| files::kustomization_in(&folder));
        // Stdin and a shell's pipe are no files.
        let file =
            self.file().filter(|file| file.is_file() && !file.starts_with("/dev")).or(kustomization.clone());
        file.map(|file| Place::of(&file, named.as_deref(), kustomization.as_deref())).unwrap_or_default()
    }

    pub fn folder(&self) -> PathBuf {
        let of_file = self.file().and_then(|file| file.parent().map(Path::to_owned));
        of_file.or(self.stream.kustomization()).unwrap_or_default()
    }

    pub fn place(&self, pointer: &str) -> String {
        match (self.stream, self.file()) {
            (Stream::Built(_), Some(file)) => format!("{}, as kustomize builds it", file.display()),
            _ => format!(
                "{}:{}",
                self.stream.name(),
                self.document.line(&format!("{}{pointer}", self.pointer))
            ),
        }
    }

    /// Kustomize does not say which patch or generator's file a text is from, so those near by are searched.
    fn place_of_variable(&self, pointer: &str, name: &str) -> String {
        let Some(kustomization) = self.stream.kustomization() else {
            let line = self.document.line_of_variable(&format!("{}{pointer}", self.pointer), name);
            return format!("{}:{line}", self.stream.name());
        };
        let found = files::search(vec![self.folder(), kustomization], &format!("${{{name}}}"));
        found.map_or_else(|| self.place(pointer), |(file, line)| format!("{}:{line}", file.display()))
    }

    pub fn substituted(&self, variables: &Variables, rule: Rule) -> Result<Json> {
        substitute(variables, self.object, rule).map_err(|(pointer, Problem { variable, failure })| {
            failure.within(self.place_of_variable(&pointer, &variable))
        })
    }

    /// Does for a built object's specs, which are at these pointers, what kustomize cannot. Gives the file behind each
    /// relative path.
    pub fn finish_build(
        &self,
        specs: &mut [(String, &mut HelmChartSpec)],
    ) -> Result<BTreeMap<String, PathBuf>> {
        let Stream::Built(built) = self.stream else { return Ok(BTreeMap::new()) };
        let renamed = specs.iter_mut().try_for_each(|(_, spec)| built.rename_references(self.object, spec));
        let located = renamed.and_then(|()| built.locate_paths(self.object, &self.labels(), specs));
        located.map_err(|failure| failure.within(self.place("")))
    }

    pub fn typed<T: DeserializeOwned + HoldsSpecs>(&self, schema: &Value, namespace: &str) -> Result<T> {
        let outline = Outline::of::<T>(self.object);
        let mut value = schema::conform(outline.node(), schema)
            .map_err(|problem| problem.failure.within(self.place(&problem.pointer)))?;
        let name = self.name();
        if name.is_empty() {
            return Err(Failure::invalid("metadata.name is missing or is not text", "give it a name")
                .within(self.place("/metadata")));
        }
        value["metadata"] = json!({"name": name, "namespace": namespace});
        let mut typed: T = serde_json::from_value(value).map_err(|error| {
            Failure::invalid(error.to_string(), "see docs/reference/helmchart.md").within(self.place(""))
        })?;
        outline.restore_values(&mut typed, Json::of_part);
        Ok(typed)
    }
}
