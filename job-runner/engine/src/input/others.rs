//! What the files hold beside releases: Secrets, ConfigMaps, objects for kubectl, and files that are no manifests.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use helm_job_api::{
    json::{Json, Node},
    source::DataKind,
};
use job_runner_core::{
    Failure, Result,
    formats::{
        sops,
        yaml::{self, Located},
    },
};
use serde_json::json;

use super::{
    Coverage, DataRef, DataStore, Declaration, Encrypted, EncryptedObject, Object, Request,
    data::{Contents, data_of},
    entry::{Entry, Stream},
    files::is_hidden,
    request::{is_release, refuse_encrypted_release, refuse_lookalike},
    substitution::Treatment,
};
use crate::os::Progress;

pub(super) struct Others<'a> {
    request: &'a Request<'a>,
    default_namespace: &'a str,
    releases: &'a [Declaration],
    store: &'a mut DataStore,
    progress: &'a Progress,
    /// Each object, as text, with a key that a release reads as values.
    values_keys: HashSet<(String, String)>,
    /// Objects whose keys become a Job's programs.
    scripts: HashSet<String>,
    objects: Vec<Object>,
}

/// The local files that a release reads.
fn files_of(declared: &Declaration) -> impl Iterator<Item = PathBuf> {
    let spec = &declared.chart.spec;
    let values = spec.values_from.iter().filter_map(|source| Some(declared.beside(source.path.as_ref()?)));
    let locks = spec.post_renderers.iter().filter_map(|step| step.image_lock.as_ref()?.path.as_ref());
    values.chain(locks.map(|path| declared.locate(path)))
}

/// A manifest with a misspelt field must not pass for a values file, and values may well have a `kind` or `metadata`.
fn is_no_manifest(document: &Located) -> bool {
    let node = document.json.node();
    let usual_fields = ["kind", "metadata", "spec"].iter().filter(|key| node.get(key).is_some()).count();
    node.is_map() && node.get("apiVersion").is_none() && usual_fields < 2
}

impl<'a> Others<'a> {
    pub fn new(
        request: &'a Request<'a>,
        default_namespace: &'a str,
        releases: &'a [Declaration],
        store: &'a mut DataStore,
        progress: &'a Progress,
    ) -> Self {
        let (mut values_keys, mut scripts) = (HashSet::new(), HashSet::new());
        for chart in releases.iter().map(|declared| &declared.chart) {
            let values = chart.spec.values_from.iter().filter(|source| source.target_path.is_none());
            for (kind, object) in values.filter_map(|source| source.reference()) {
                let namespace = object.namespace.as_deref().unwrap_or(chart.own_namespace());
                let key = object.key.as_deref().unwrap_or("values.yaml");
                values_keys.insert((DataRef { kind, namespace, name: &object.name }.to_string(), key.into()));
            }
            let files = chart.spec.job_vars.files.iter().filter_map(|file| file.reference());
            scripts.extend(files.map(|(kind, object)| chart.local(kind, &object.name).to_string()));
        }
        Self {
            request,
            default_namespace,
            releases,
            store,
            progress,
            values_keys,
            scripts,
            objects: Vec::new(),
        }
    }

    /// Calls `with` on what a release would name this object by, if it is a Secret or ConfigMap.
    fn with_reference<T>(&self, entry: &Entry, with: impl FnOnce(DataRef) -> T) -> Option<T> {
        let kind = match (entry.api_version().as_str(), entry.kind().as_str()) {
            ("v1", "Secret") => DataKind::Secret,
            ("v1", "ConfigMap") => DataKind::ConfigMap,
            _ => return None,
        };
        let own = entry.namespace();
        let namespace = if own.is_empty() { self.default_namespace } else { &own };
        Some(with(DataRef { kind, namespace, name: &entry.name() }))
    }

    fn substituted(&self, entry: &Entry, is_encrypted: bool) -> Result<Option<Json>> {
        let Some(variables) = self.request.variables else { return Ok(None) };
        let in_head = |path: &[String]| match path {
            [_, field, ..]
                if field == "annotations"
                    && path.last().is_some_and(|key| key.ends_with("/last-applied-configuration")) =>
            {
                Treatment::Keep
            }
            [first, ..] if first == "metadata" => Treatment::Text,
            _ => Treatment::Keep,
        };
        let with_head = entry.substituted(variables, &in_head)?;
        let reference = self.with_reference(&entry.with(&with_head), |reference| reference.to_string());
        let rule = |path: &[String]| match (path, &reference) {
            ([first, ..], _) if first == "metadata" => in_head(path),
            (_, Some(object)) if self.scripts.contains(object) => Treatment::Keep,
            _ if is_encrypted => Treatment::Keep,
            ([_, key], Some(object)) if self.values_keys.contains(&(object.clone(), key.clone())) => {
                let text = entry.object.get(&path[0]).and_then(|data| data.get(key)).map_or("", Node::as_str);
                if sops::has_ciphertext(text) { Treatment::Keep } else { Treatment::Yaml }
            }
            (_, Some(_)) => Treatment::Text,
            (_, None) => Treatment::Free,
        };
        entry.substituted(variables, &rule).map(Some)
    }

    /// `encrypted` is the object's file and its document there.
    fn add(
        &mut self,
        written: &Entry,
        encrypted: Option<(&Encrypted, usize)>,
        as_in_file: Node,
    ) -> Result<()> {
        if written.api_version().is_empty() || written.kind().is_empty() {
            let hint = "-f takes manifests; name values in valuesFrom, or pass them with NAME CHART --values";
            return Err(Failure::invalid("this document has no apiVersion or no kind", hint)
                .within(written.place("")));
        }
        refuse_lookalike(written)?;
        let substituted = self.substituted(written, encrypted.is_some())?;
        let entry = &substituted.as_ref().map_or(written.clone(), |object| written.with(object));
        let reference =
            self.with_reference(entry, |it| (it.kind, it.namespace.to_owned(), it.name.to_owned()));
        let reference =
            reference.as_ref().map(|(kind, namespace, name)| DataRef { kind: *kind, namespace, name });
        if let Some(reference) = reference {
            let contents = match encrypted {
                Some((file, document)) => {
                    Contents::Encrypted { file: file.clone(), document, pointer: entry.pointer.clone() }
                }
                None => {
                    let data = data_of(&entry.object.to_value(), reference.kind);
                    Contents::Plain(data.map_err(|failure| failure.within(entry.place("")))?)
                }
            };
            self.store.add(reference, contents, entry.labels());
        } else if !self.request.keeps_objects {
            self.progress.warn(format!(
                "{}: {} is not a release and is left for kubectl",
                entry.place(""),
                entry.kind()
            ));
        }
        if self.request.keeps_objects {
            let is_decrypted = as_in_file.as_str() != written.object.as_str();
            self.objects.push(Object {
                value: entry.without_origin(entry.object.to_value()),
                encrypted: encrypted.map(|(file, document)| EncryptedObject {
                    file: file.clone(),
                    document,
                    pointer: entry.pointer.clone(),
                    as_written: if is_decrypted {
                        as_in_file.to_value()
                    } else {
                        entry.without_origin(entry.object.to_value())
                    },
                }),
                place: entry.place(""),
                labels: entry.labels(),
                reference: reference.map(|reference| reference.to_string()),
            });
        }
        Ok(())
    }

    async fn add_encrypted(&mut self, entry: &Entry<'_>, file: &Encrypted, document: usize) -> Result<()> {
        let head = json!([entry.api_version(), entry.kind(), entry.name(), entry.namespace()]);
        // By default sops encrypts even the kind and the name.
        let plain = match sops::has_ciphertext(&head.to_string()) {
            true => Some(self.store.decrypt(&Vec::from_iter(self.releases), file).await?),
            false => None,
        };
        let readable =
            plain.as_ref().and_then(|all| all.get(document)).map_or(entry.clone(), |it| entry.with(it));
        for item in readable.flattened() {
            if is_release(&item) {
                return Err(refuse_encrypted_release(&item));
            }
            self.add(&item, Some((file, document)), entry.object)?;
        }
        Ok(())
    }

    async fn add_stream(&mut self, stream: &Stream, documents: &[Located]) -> Result<()> {
        let whole =
            stream.file().and_then(|_| Encrypted::of_file(&stream.name(), stream.bytes(), documents).ok()?);
        for (index, document) in documents.iter().enumerate() {
            let entry = Entry::whole(stream, document);
            if let Some(file) = &whole {
                self.add_encrypted(&entry, file, index).await?;
            } else if sops::mac_of(entry.object).is_some() {
                let text = yaml::to_string(&entry.without_origin(document.value()));
                let file =
                    Encrypted { name: entry.place(""), bytes: text.into_bytes().into(), is_whole: false };
                self.add_encrypted(&entry, &file, 0).await?;
            } else {
                for item in entry.flattened().iter().filter(|item| !is_release(item)) {
                    self.add(item, None, item.object)?;
                }
            }
        }
        Ok(())
    }

    pub async fn read(
        mut self,
        streams: &[(Stream, Result<Vec<Located>>)],
        objects: &mut Vec<Object>,
        coverage: &mut Coverage,
    ) -> Result<()> {
        let named =
            self.releases.iter().flat_map(files_of).chain(self.request.other_files.iter().map(Into::into));
        let named: HashSet<_> = named.flat_map(|file| file.canonicalize()).collect();
        let mut skipped: Vec<&Path> = Vec::new();
        for (stream, documents) in streams {
            let in_folder = stream.file().filter(|file| file.named_folder.is_some()).map(|file| &*file.path);
            let is_named =
                in_folder.is_some_and(|file| file.canonicalize().is_ok_and(|it| named.contains(&it)));
            let has_no_manifest = documents.as_ref().is_ok_and(|all| all.iter().all(is_no_manifest));
            match in_folder.filter(|_| is_named || has_no_manifest) {
                Some(file) => {
                    coverage.take_as_unread(file);
                    skipped.extend((!is_named && !is_hidden(file)).then_some(file));
                }
                None => self.add_stream(stream, documents.as_ref().map_err(Clone::clone)?).await?,
            }
        }
        if let [first, rest @ ..] = &skipped[..] {
            let more = if rest.is_empty() { String::new() } else { format!(" (and {} more)", rest.len()) };
            self.progress.note(format!("skipping {}{more}, which is no manifest", first.display()));
        }
        *objects = self.objects;
        Ok(())
    }
}
