//! A release's `postRenderers`, run in order.

use std::{
    collections::{HashMap, VecDeque},
    path::PathBuf,
    time::Duration,
};

use helm_job_api::{
    job_vars::FILES_FOLDER,
    post_render::{ImageLock, Patch},
    source::one_reference,
};
use job_runner_core::{
    Result,
    formats::{
        diff, digest,
        manifest::{self, Document},
    },
};
use serde_json::{Value, json};
use tokio::process::Command;

use super::{Workspace, filter::filter};
use crate::{
    images::{self, Lock, Pin, Unpinned},
    input::{DataRef, Declaration},
    os::{read_file, sandbox},
};

const EXEC_HINT: &str =
    "correct the program; in a Job it must be in jobVars.image, or in jobVars.files under /files";
const SANDBOX_HINT: &str = "correct the program; under approval: Manual it has no network and no token, and reads only \
    the image, /files and /tmp; see docs/concepts/approval.md";

enum Renderer {
    Patches(Vec<Patch>),
    Exec { program: PathBuf, command: Vec<String> },
    Lock { lock: Box<Lock>, strict: bool },
}

pub struct Chain {
    steps: Vec<Renderer>,
    limit: Duration,
    is_sandboxed: bool,
    /// Of hooks that the chain will not see, so that one refusal or warning lists all.
    unpinned_in_hooks: Unpinned,
}

pub struct Processed {
    pub documents: Vec<Document>,
    pub images_pinned: usize,
    /// With an `exec` step, a digest of what the chain changed. Unlike its output, that stays the same
    /// when the chart renders random values.
    pub effect: Option<String>,
}

pub async fn load_lock(
    source: &ImageLock,
    declared: &Declaration,
    workspace: &Workspace<'_>,
) -> Result<Lock> {
    let (name, bytes) =
        if let Some((kind, reference)) = one_reference(&source.secret_ref, &source.config_map_ref) {
            let object = DataRef { kind, namespace: declared.chart.own_namespace(), name: &reference.name };
            let key = reference.key.as_deref().unwrap_or("images.yml");
            (format!("{object} key `{key}`"), workspace.store.key(declared, object, key).await?)
        } else if let Some(path) = &source.path {
            (path.clone(), read_file(&declared.locate(path))?)
        } else {
            ("imageLock.inline".into(), source.inline.clone().unwrap_or_default().into())
        };
    Lock::parse(&name, &bytes, &workspace.progress)
}

/// `manifests` puts a local program among the Job's files. Its command stays as it is, as digests hold that.
fn locate_program(declared: &Declaration, path: &str) -> PathBuf {
    let (local, has_files) = (declared.locate(path), !declared.chart.spec.job_vars.files.is_empty());
    let mounted = local.file_name().map(|name| PathBuf::from(FILES_FOLDER).join(name));
    mounted.filter(|file| has_files && !local.exists() && file.exists()).unwrap_or(local)
}

impl Chain {
    pub async fn load(declared: &Declaration, workspace: &Workspace<'_>) -> Result<Self> {
        let mut steps = Vec::new();
        for renderer in &declared.chart.spec.post_renderers {
            steps.extend(
                renderer.patches.clone().filter(|patches| !patches.is_empty()).map(Renderer::Patches),
            );
            if let Some(command) = renderer.exec.as_ref().map(|exec| exec.command.clone()) {
                let program = if command[0].contains('/') {
                    locate_program(declared, &command[0])
                } else {
                    command[0].as_str().into()
                };
                steps.push(Renderer::Exec { program, command });
            }
            if let Some(source) = &renderer.image_lock {
                steps.push(Renderer::Lock {
                    lock: Box::new(load_lock(source, declared, workspace).await?),
                    strict: source.is_strict(),
                });
            }
        }
        Ok(Self {
            steps,
            limit: declared.chart.spec.step_timeout(),
            is_sandboxed: declared.request.as_ref().is_some_and(|request| request.sandboxed),
            unpinned_in_hooks: Unpinned::default(),
        })
    }

    /// What the steps will do, as far as that can be known without running them.
    pub fn identity(&self) -> Value {
        let identity = |step: &Renderer| match step {
            Renderer::Patches(patches) => json!({"patches": patches}),
            Renderer::Exec { command, .. } => json!({"exec": command}),
            Renderer::Lock { lock, strict } => json!({"lock": lock.digest, "strict": strict}),
        };
        self.steps.iter().map(identity).collect()
    }

    pub fn has_exec(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Renderer::Exec { .. }))
    }

    fn locks(&self) -> impl Iterator<Item = (&Lock, bool)> {
        self.steps.iter().filter_map(|step| {
            if let Renderer::Lock { lock, strict } = step { Some((&**lock, *strict)) } else { None }
        })
    }

    pub fn has_lock(&self) -> bool {
        self.locks().next().is_some()
    }

    pub fn is_strict(&self) -> bool {
        self.locks().any(|(_, strict)| strict)
    }

    /// Each reference in a document that the locks replace, and its final replacement.
    pub(super) fn locks_would_change(&self, document: &Document) -> Vec<Pin> {
        let mut document = document.clone();
        let mut changes: Vec<Pin> = Vec::new();
        for (lock, _) in self.locks() {
            for pin in images::pin(&mut document, lock).pinned {
                let earlier: Vec<_> = changes.iter_mut().filter(|earlier| earlier.to == pin.from).collect();
                let is_new = earlier.is_empty();
                earlier.into_iter().for_each(|earlier| earlier.to.clone_from(&pin.to));
                changes.extend(is_new.then_some(pin));
            }
        }
        changes
    }

    pub(super) fn remember_unpinned(&mut self, hooks: &[Document]) {
        let mut unpinned = Unpinned::default();
        for mut hook in hooks.iter().cloned() {
            for (lock, strict) in self.locks() {
                let mut findings = images::pin(&mut hook, lock);
                findings.unlocked.retain(|_| strict);
                unpinned.add(&findings, &hook);
            }
        }
        self.unpinned_in_hooks = unpinned;
    }

    pub async fn run(&self, mut documents: Vec<Document>, workspace: &Workspace<'_>) -> Result<Processed> {
        let before = self.has_exec().then(|| documents.clone());
        let mut images_pinned = 0;
        for step in &self.steps {
            match step {
                Renderer::Lock { lock, strict } => {
                    let mut known = self.unpinned_in_hooks.clone();
                    known.unlocked.retain(|_| *strict);
                    let unpinned = std::mem::take(&mut documents).into_iter().map(Ok);
                    images_pinned +=
                        images::pin_all(unpinned, lock, &mut known, &workspace.progress, |mut pinned| {
                            pinned.pack();
                            documents.push(pinned)
                        })?;
                    images::judge_unpinned(known, lock, *strict, &workspace.progress)?;
                }
                _ if documents.is_empty() => {}
                Renderer::Patches(patches) => {
                    documents = super::patches::apply(documents, patches, self.limit, workspace).await?
                }
                Renderer::Exec { program, command } => {
                    let (mut process, _folder, hint) = if self.is_sandboxed {
                        let (process, folder) = sandbox::command(program)?;
                        (process, Some(folder), SANDBOX_HINT)
                    } else {
                        (Command::new(program), None, EXEC_HINT)
                    };
                    process.args(&command[1..]);
                    let name = format!("post-renderer `{}`", command[0]);
                    let input = manifest::join_items(&documents);
                    let mut output = filter(&name, process, &input, self.limit, hint, workspace).await?;
                    return_to_lists(&mut output, &documents);
                    documents = output;
                }
            }
        }
        let effect = before.map(|before| effect(&before, &documents));
        Ok(Processed { documents, images_pinned, effect })
    }
}

/// A program sees a List's items as documents. One that it renamed is known by its place.
fn return_to_lists(output: &mut [Document], input: &[Document]) {
    if !input.iter().any(Document::is_in_list) {
        return;
    }
    let mut by_id = HashMap::<_, VecDeque<_>>::new();
    input.iter().for_each(|document| by_id.entry(document.id("")).or_default().push_back(document));
    let keeps_places = input.iter().map(Document::kind).eq(output.iter().map(Document::kind));
    for (index, document) in output.iter_mut().enumerate() {
        let namesake = by_id.get_mut(&document.id("")).and_then(VecDeque::pop_front);
        if let Some(original) = namesake.or(input.get(index).filter(|_| keeps_places)) {
            document.share_list_with(original);
        }
    }
}

fn effect(before: &[Document], after: &[Document]) -> String {
    let by_id = |documents: &[Document]| {
        let mut objects = json!({});
        for document in documents {
            let hook = manifest::annotation(document.value(), manifest::HOOK_ANNOTATION).unwrap_or_default();
            let id = document.id("");
            objects[format!("{} {} {} {} {hook}", id.group, id.kind, id.namespace, id.name)] =
                document.object();
        }
        objects
    };
    let (before, after) = (by_id(before), by_id(after));
    let changes =
        diff::pointers(&before, &after).into_iter().map(|pointer| json!([pointer, after.pointer(&pointer)]));
    digest::of(Value::from_iter(changes).to_string())
}
