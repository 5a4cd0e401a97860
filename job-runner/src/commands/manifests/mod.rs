//! `manifests`: the files as objects that need nothing from this machine.

mod generated;
mod spec;

use std::collections::{HashMap, HashSet};

use generated::Generated;
use helm_job_api::{
    HelmChartSpec,
    names::{API_VERSION, shorten},
    source::DataKind::{self, ConfigMap, Secret},
};
use job_runner_core::{
    Result,
    formats::{manifest::text_at, yaml},
};
use job_runner_engine::{
    input::{
        DataRef, Declaration, Declarations, EncryptedObject, Object, Resource, ResourceBody, WRAPPED_KEY,
        data_of,
    },
    os::terminal,
    render::Workspace,
};
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};
use spec::{Rewriter, is_encrypted, warn_that_keys_are_needed, warn_without_keys};

/// What the API server sets, as in the output of `kubectl get`.
const ASSIGNED: [&str; 5] = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];

struct Output<'a> {
    workspace: &'a Workspace<'a>,
    releases: &'a [Declaration],
    decrypts: bool,
    /// For objects that name none. Unless it was asked for, that is left to whoever applies them.
    namespace: Option<String>,
    /// The encrypted objects that releases read, as text, and the name of the object that wraps each.
    wrapped: HashMap<String, String>,
    objects: Vec<Value>,
}

/// Each name of an object that the runner reads, with its kind and any namespace of its own.
fn names_read(spec: &mut HelmChartSpec) -> Vec<(DataKind, Option<String>, &mut String)> {
    let mut found = Vec::new();
    found.extend(spec.chart.secret_ref.iter_mut().map(|it| (Secret, None, &mut it.name)));
    let of_cosign =
        spec.chart.cosign.iter_mut().flat_map(|it| it.key_ref.iter_mut().chain(&mut it.trusted_root_ref));
    let keys = of_cosign
        .chain(&mut spec.chart.keyring_ref)
        .chain(spec.kube_config.as_mut().map(|it| &mut it.secret_ref));
    found.extend(keys.map(|it| (Secret, None, &mut it.name)));
    for lock in spec.post_renderers.iter_mut().filter_map(|step| step.image_lock.as_mut()) {
        found.extend(lock.secret_ref.iter_mut().map(|it| (Secret, None, &mut it.name)));
        found.extend(lock.config_map_ref.iter_mut().map(|it| (ConfigMap, None, &mut it.name)));
    }
    for source in &mut spec.values_from {
        let both = source
            .secret_ref
            .iter_mut()
            .map(|it| (Secret, it))
            .chain(source.config_map_ref.iter_mut().map(|it| (ConfigMap, it)));
        found.extend(both.map(|(kind, it)| (kind, it.namespace.clone(), &mut it.name)));
    }
    found
}

impl Output<'_> {
    fn push(&mut self, mut object: Value, is_namespaced: bool) {
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.retain(|key, _| !ASSIGNED.contains(&key.as_str()));
            if let Some(namespace) = self.namespace.as_deref().filter(|_| is_namespaced) {
                metadata.entry("namespace").or_insert(namespace.into());
            }
        }
        self.objects.push(object);
    }

    /// The first release whose runner reads it.
    fn reader_of(&self, object: &Object) -> Option<&Declaration> {
        let is_it = |reference: &DataRef| Some(reference.to_string()) == object.reference;
        let reads_it = |declared: &&Declaration| {
            let mut spec = declared.chart.spec.clone();
            names_read(&mut spec).into_iter().any(|(kind, namespace, name)| {
                is_it(&DataRef {
                    kind,
                    namespace: namespace.as_deref().unwrap_or(declared.chart.own_namespace()),
                    name,
                })
            })
        };
        self.releases.iter().find(reads_it)
    }

    async fn decrypted(&self, object: &Object, encrypted: &EncryptedObject) -> Result<Value> {
        let plain = self.workspace.store.decrypt(&Vec::from_iter(self.releases), &encrypted.file).await?;
        let document = plain.get(encrypted.document).map(|it| it.node().to_value()).unwrap_or_default();
        let mut value = document.pointer(&encrypted.pointer).cloned().unwrap_or_default();
        // They may have had variables.
        for (key, text) in ["name", "namespace"].map(|key| (key, &object.value["metadata"][key])) {
            value["metadata"]
                .as_object_mut()
                .filter(|_| text.is_string())
                .map(|it| it.insert(key.into(), text.clone()));
        }
        Ok(value)
    }

    /// As kustomize's generators make of an encrypted file.
    fn warn_of_encrypted_keys(&self, object: &Object) {
        let kind = if object.value["kind"] == "Secret" { Secret } else { ConfigMap };
        let data = object.reference.as_ref().and_then(|_| data_of(&object.value, kind).ok());
        for (key, _) in data.iter().flatten().filter(|(_, bytes)| is_encrypted(bytes)) {
            if let Some(reader) = self.reader_of(object) {
                warn_that_keys_are_needed(reader, &format!("{}: `{key}`", object.place), self.workspace);
            }
        }
    }

    async fn add_object(&mut self, object: &Object) -> Result<()> {
        let progress = &self.workspace.progress;
        let is_namespaced = !super::rbac::seems_cluster_wide(text_at(&object.value, "/kind"));
        let Some(encrypted) = &object.encrypted else {
            self.warn_of_encrypted_keys(object);
            self.push(object.value.clone(), is_namespaced);
            return Ok(());
        };
        match self.reader_of(object).filter(|_| encrypted.pointer.is_empty()) {
            _ if self.decrypts => self.push(self.decrypted(object, encrypted).await?, is_namespaced),
            Some(reader) => {
                warn_without_keys(reader, &object.place, self.workspace);
                let (head, kind) = (&object.value["metadata"], text_at(&object.value, "/kind"));
                let name = format!("{}-encrypted", shorten(text_at(head, "/name"), 240));
                progress.note(format!(
                    "{}: only Jobs can read it from {kind} `{name}`; a pod needs --decrypt",
                    object.place
                ));
                let mut wrapper = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
                head["namespace"]
                    .as_str()
                    .into_iter()
                    .for_each(|it| wrapper["metadata"]["namespace"] = it.into());
                wrapper[if kind == "Secret" { "stringData" } else { "data" }] =
                    json!({WRAPPED_KEY: yaml::to_string(&encrypted.as_written)});
                self.wrapped.insert(object.reference.clone().unwrap_or_default(), name);
                self.push(wrapper, true);
            }
            None => {
                progress.warn(format!(
                    "{} stays encrypted, so kubectl cannot apply it; Flux can, or pass --decrypt",
                    object.place
                ));
                self.objects.extend(
                    (!self.objects.contains(&encrypted.as_written)).then(|| encrypted.as_written.clone()),
                );
            }
        }
        Ok(())
    }

    async fn add_resource(&mut self, mut resource: Resource) -> Result<()> {
        let (context, workspace) = (resource.context.clone(), self.workspace);
        let (home, written) =
            (context.chart.own_namespace(), resource.metadata["namespace"].as_str().map(String::from));
        let mut generated = Generated {
            owner: context.chart.name(),
            namespace: written.as_deref(),
            progress: &workspace.progress,
            objects: Vec::new(),
        };
        let default_files = match &resource.body {
            ResourceBody::Pipeline(pipeline) => pipeline.spec.job_vars.clone(),
            ResourceBody::Chart(_) => Default::default(),
        };
        for spec in resource.specs_mut() {
            let mut declared = context.clone();
            declared.chart.spec =
                HelmChartSpec { job_vars: spec.job_vars.clone().over(&default_files), ..spec.clone() };
            let mut rewriter = Rewriter {
                declared: &declared,
                workspace,
                decrypts: self.decrypts,
                generated: &mut generated,
            };
            let in_place = |failure: job_runner_core::Failure| {
                if context.origin.is_empty() { failure } else { failure.within(&context.origin) }
            };
            rewriter.rewrite(spec).await.map_err(in_place)?;
            for (kind, namespace, name) in names_read(spec) {
                let reference =
                    DataRef { kind, namespace: namespace.as_deref().unwrap_or(home), name }.to_string();
                self.wrapped.get(&reference).into_iter().for_each(|wrapper| name.clone_from(wrapper));
            }
        }
        generated.objects.into_iter().for_each(|object| self.push(object, true));
        let (kind, mut object) = match &resource.body {
            ResourceBody::Chart(chart) => ("HelmChart", json!(chart)),
            ResourceBody::Pipeline(pipeline) => ("HelmPipeline", json!(pipeline)),
        };
        (object["apiVersion"], object["kind"], object["metadata"]) =
            (API_VERSION.into(), kind.into(), resource.metadata);
        self.push(object, true);
        Ok(())
    }
}

/// Prints nothing unless all of it can be printed.
pub async fn run(
    workspace: &Workspace<'_>,
    all: Declarations,
    selector: Option<&Selector>,
    decrypts: bool,
) -> Result<()> {
    let Declarations { releases, resources, objects, .. } = all;
    let namespace = workspace.store.home.connection.asked_namespace();
    let mut output = Output {
        workspace,
        releases: &releases,
        decrypts,
        namespace,
        wrapped: HashMap::new(),
        objects: Vec::new(),
    };
    let referred_to =
        releases.iter().flat_map(|it| [it.chart.read_by_runner(), it.chart.given_to_pod()].concat());
    let referred_to: HashSet<_> = referred_to.map(|reference| reference.to_string()).collect();
    for object in &objects {
        let is_referred_to =
            object.reference.as_ref().is_some_and(|reference| referred_to.contains(reference));
        if is_referred_to || selector.is_none_or(|selector| selector.matches(&object.labels)) {
            output.add_object(object).await?;
        }
    }
    for resource in resources {
        output.add_resource(resource).await?;
    }
    if releases.iter().any(|it| it.flags.credentials.login.is_some() || it.flags.credentials.ca.is_some()) {
        workspace
            .progress
            .warn("credentials from the command line are not printed; a Job needs chart.secretRef");
    }
    output.objects.sort_by_key(|object| object["kind"] != "Namespace");
    terminal::data(&String::from_iter(
        output.objects.iter().map(|object| format!("---\n{}", yaml::to_readable(object))),
    ))
}
