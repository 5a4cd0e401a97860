//! Where the relative paths of a built HelmChart start: beside the file that wrote each, which may be a patch.
//!
//! Kustomize does not say who wrote a field. So the patches are applied once more here, with each path marked by its file.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use helm_job_api::{HelmChartSpec, json::Node};
use job_runner_core::{
    Failure, Result,
    formats::{
        manifest::{each, text_at},
        pointer,
        yaml::{self, UNQUOTED},
    },
};
use kube::core::SelectorExt;
use serde_json::{Value, json};

use super::{
    Built,
    tree::{Source, documents_in},
};
use crate::os::read_file;
use helm_job_api::selector;

/// Between a marked path's folder and its text.
const MARK: char = '\0';
const FILE_SCHEME: &str = "file://";

/// Each field that may name a local file, by its pointer within the spec.
fn path_fields(spec: &mut HelmChartSpec) -> Vec<(String, &mut String)> {
    let mut fields = vec![("/chart/url".to_owned(), &mut spec.chart.url)];
    for (index, source) in spec.values_from.iter_mut().enumerate() {
        fields.extend(source.path.as_mut().map(|path| (format!("/valuesFrom/{index}/path"), path)));
    }
    for (index, step) in spec.post_renderers.iter_mut().enumerate() {
        let lock = step.image_lock.as_mut().and_then(|lock| lock.path.as_mut());
        fields.extend(lock.map(|path| (format!("/postRenderers/{index}/imageLock/path"), path)));
        let program =
            step.exec.as_mut().and_then(|exec| exec.command.first_mut()).filter(|it| it.contains('/'));
        fields.extend(program.map(|path| (format!("/postRenderers/{index}/exec/command/0"), path)));
    }
    fields.retain(|(_, text)| {
        let path = text.trim_start_matches(FILE_SCHEME);
        !path.is_empty() && !path.starts_with('/') && !path.contains("://")
    });
    fields
}

/// Gives whether it has the text.
fn mark(node: &mut Value, text: &str, folder: &Path) -> bool {
    let any = |children: &mut dyn Iterator<Item = &mut Value>| {
        children.filter_map(|it| mark(it, text, folder).then_some(())).count() > 0
    };
    match node {
        Value::Object(fields) => any(&mut fields.values_mut()),
        Value::Array(items) => any(&mut items.iter_mut()),
        Value::String(own) if own == text => {
            *own = format!("{}{MARK}{text}", folder.display());
            true
        }
        _ => false,
    }
}

/// What a patch's target is compared with, at one layer.
struct Subject<'a> {
    kind: &'a str,
    /// Each that it has had.
    names: Vec<String>,
    namespaces: Vec<String>,
    /// A patch has given it a name or a namespace that is not in those.
    is_renamed: bool,
    /// As the layers before have made it.
    object: &'a Value,
    last_labels: &'a BTreeMap<String, String>,
}

/// Whether a patch is for an object. `None` if that cannot be told.
fn applies(target: &Value, subject: &Subject) -> Option<bool> {
    let fits = |field: &str, own: &[String]| match text_at(target, field) {
        "" | ".*" => Some(true),
        plain if own.iter().any(|it| it == plain) => Some(true),
        pattern if pattern.contains(['*', '+', '?', '|', '(', '[', '^', '$', '\\']) => None,
        _ => Some(false),
    };
    let fits_name = |field, own| fits(field, own).filter(|fits| *fits || !subject.is_renamed);
    let (group, version) = text_at(subject.object, "/apiVersion").split_once('/').unwrap_or_default();
    let by_labels = match text_at(target, "/labelSelector") {
        "" => Some(true),
        text => selector::parse(text).ok().and_then(|selector| {
            let now =
                serde_json::from_value(subject.object["metadata"]["labels"].clone()).unwrap_or_default();
            Some(selector.matches(&now)).filter(|fits| *fits == selector.matches(subject.last_labels))
        }),
    };
    let all = [
        fits("/group", &[group.into()]),
        fits("/version", &[version.into()]),
        fits("/kind", &[subject.kind.into()]),
        fits_name("/name", &subject.names),
        fits_name("/namespace", &subject.namespaces),
        by_labels,
        text_at(target, "/annotationSelector").is_empty().then_some(true),
    ];
    if all.contains(&Some(false)) {
        Some(false)
    } else {
        all.into_iter().collect::<Option<Vec<_>>>().map(|_| true)
    }
}

/// A patch with no target names its object itself.
fn own_target(patch: &Value) -> Value {
    let (metadata, api) = (&patch["metadata"], text_at(patch, "/apiVersion"));
    let group = api.split_once('/').map(|(group, _)| group);
    json!({"group": group, "kind": patch["kind"], "name": metadata["name"], "namespace": metadata["namespace"]})
}

fn renames(patch: &Value) -> bool {
    each(patch)
        .any(|step| ["/metadata", "/metadata/name", "/metadata/namespace"].contains(&text_at(step, "/path")))
}

/// One path of one built object.
struct Field<'a> {
    pointer: String,
    /// Before variables are substituted.
    written: String,
    path: &'a str,
    labels: &'a BTreeMap<String, String>,
}

impl Built {
    /// The folders of the files that may have written a field. It is empty if no file has its text.
    fn writers(&self, source: &Source, field: &Field) -> Vec<PathBuf> {
        let (mut object, mut having, mut unsure) = (source.value.clone(), Vec::new(), Vec::new());
        let home = source.file.parent().unwrap_or(Path::new(""));
        having.extend(mark(&mut object, &field.written, home).then(|| home.to_owned()));
        let or_default = |it: &String| if it.is_empty() { "default".into() } else { it.clone() };
        let mut is_renamed = false;
        for (passed, layer) in source.way.iter().map(|layer| &self.tree.layers[*layer]).enumerate() {
            for (text, given) in layer.patches() {
                let folder = text.as_ref().ok().and_then(|file| file.parent()?.canonicalize().ok());
                let folder = folder.unwrap_or_else(|| layer.folder.clone());
                for mut patch in text
                    .map_or_else(|text| yaml::documents(text).unwrap_or_default(), |file| documents_in(&file))
                {
                    let subject = Subject {
                        kind: &source.kind,
                        names: source.names[..passed + 2].into(),
                        namespaces: source.namespaces.iter().map(or_default).collect(),
                        is_renamed,
                        object: &object,
                        last_labels: field.labels,
                    };
                    let target = if given.is_null() { own_target(&patch) } else { given.clone() };
                    let applies = applies(&target, &subject);
                    is_renamed |= applies != Some(false) && renames(&patch);
                    if applies != Some(false) && mark(&mut patch, &field.written, &folder) {
                        if applies.is_none() { &mut unsure } else { &mut having }.push(folder.clone());
                    }
                    match serde_json::from_value::<json_patch::Patch>(patch.clone()) {
                        _ if applies != Some(true) => {}
                        // A step that fails here shows as a field that comes out differently.
                        Ok(steps) => {
                            steps.chunks(1).for_each(|step| _ = json_patch::patch(&mut object, step))
                        }
                        Err(_) => {
                            patch.as_object_mut().map(|fields| fields.remove("apiVersion"));
                            json_patch::merge(&mut object, &patch)
                        }
                    }
                }
            }
            is_renamed |= each(&layer.value["patches"]).any(|it| it["options"]["allowNameChange"] == true);
            let labels =
                each(&layer.value["labels"]).map(|it| &it["pairs"]).chain([&layer.value["commonLabels"]]);
            for labels in labels.filter(|it| it.is_object()) {
                json_patch::merge(&mut object, &json!({"metadata": {"labels": labels}}));
            }
            let text_of = |entry: &str| {
                read_file(&layer.folder.join(entry))
                    .map_or(entry.into(), |it| String::from_utf8_lossy(&it).into_owned())
            };
            let is_transformed =
                layer.texts("transformers").any(|entry| text_of(entry).contains(&field.written));
            unsure.extend(is_transformed.then(|| layer.folder.clone()));
        }
        let found = text_at(&object, &field.pointer).split_once(MARK).map(|(folder, _)| vec![folder.into()]);
        [found.unwrap_or(having), unsure].concat()
    }

    /// Each file that a field may mean. `source` is `None` for an object of another repository.
    fn meanings(&self, source: Option<&Source>, field: &Field) -> Vec<PathBuf> {
        let way = source.map_or_else(|| vec![0], |source| source.way.clone());
        let home = source.and_then(|source| source.file.parent());
        let folders = Vec::from_iter(
            home.into_iter().chain(way.iter().map(|it| self.tree.layers[*it].folder.as_path())),
        );
        let writers = source.map(|source| self.writers(source, field)).unwrap_or_default();
        let writers = if writers.is_empty() { folders.iter().map(PathBuf::from).collect() } else { writers };
        let from = |writer: &PathBuf| {
            let places = [writer.as_path()].into_iter().chain(folders.iter().copied());
            places.map(|folder| self.shown(folder).join(field.path)).find(|file| file.exists())
        };
        let found: Vec<_> = writers.iter().filter_map(from).collect();
        if found.is_empty() { vec![self.shown(&writers[0]).join(field.path)] } else { found }
    }

    fn locate(&self, sources: &[&Source], field: &Field) -> Result<PathBuf> {
        let sources =
            if sources.is_empty() { vec![None] } else { sources.iter().copied().map(Some).collect() };
        let mut files: Vec<_> = sources.into_iter().flat_map(|source| self.meanings(source, field)).collect();
        files.sort_by_key(|file| !file.exists());
        let first = files.remove(0);
        let is_same = |other: &PathBuf| {
            first.canonicalize().ok() == other.canonicalize().ok()
                || first.is_file() && other.is_file() && read_file(&first).ok() == read_file(other).ok()
        };
        let Some(other) = files.iter().find(|other| other.exists() && !is_same(other)) else {
            return Ok(first);
        };
        let message =
            format!("`{}` may mean {} or {}, which differ", field.path, first.display(), other.display());
        Err(Failure::invalid(message, "give the two different names"))
    }

    /// The file behind each relative path of an object's specs, which are at these pointers. A path that two files
    /// have written with different meanings is spelt anew.
    pub(in crate::input) fn locate_paths(
        &self,
        object: Node,
        labels: &BTreeMap<String, String>,
        specs: &mut [(String, &mut HelmChartSpec)],
    ) -> Result<BTreeMap<String, PathBuf>> {
        let (mut located, sources) =
            (BTreeMap::<String, PathBuf>::new(), std::cell::LazyCell::new(|| self.sources_of(object)));
        for (start, spec) in specs {
            for (within, text) in path_fields(spec) {
                let at = |pointer: &str| {
                    pointer::steps(pointer).iter().try_fold(object, |node, step| {
                        node.get(step).or_else(|| node.items().nth(step.parse().ok()?))
                    })
                };
                let [own, default] =
                    [start.as_str(), "/spec/defaults"].map(|start| format!("{start}{within}"));
                let pointer = if at(&own).is_none() && at(&default).is_some() { default } else { own };
                let node = at(&pointer);
                let written =
                    node.and_then(Node::to_text).unwrap_or_default().trim_start_matches(UNQUOTED).into();
                let mut path = text.trim_start_matches(FILE_SCHEME).to_owned();
                let file = self.locate(&sources, &Field { pointer, written, path: &path, labels })?;
                while located.get(&path).is_some_and(|known| *known != file) {
                    path.insert_str(0, "./");
                    text.clone_from(&path);
                }
                located.insert(path, file);
            }
        }
        Ok(located)
    }
}
