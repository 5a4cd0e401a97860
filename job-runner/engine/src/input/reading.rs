//! Reading the files of a command. Releases come first, as they say what the other files and objects are for.

use std::collections::HashMap;

use helm_job_api::{HelmChart, HelmPipeline, Reason, crd, pipeline::Step};
use job_runner_core::{
    Failure, Result,
    formats::{sops, yaml},
};
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};

use super::{
    DataStore, Declaration, Declarations, Pipeline, Resource, ResourceBody, Wave,
    entry::{Entry, Stream},
    files::{self, display_name},
    kustomize,
    others::Others,
    request::{Request, is_release, refuse_encrypted_release},
    substitution,
    waves::{self, Unexpanded},
};
use crate::{
    cluster::Connection,
    os::{Progress, read_file},
};

struct Releases<'a> {
    request: &'a Request<'a>,
    connection: &'a Connection,
    default_namespace: String,
    schemas: HashMap<String, Value>,
    found: Declarations,
    unexpanded: Vec<Unexpanded>,
}

impl Releases<'_> {
    fn namespace_of(&self, entry: &Entry) -> Result<String> {
        match (entry.namespace(), &self.connection.namespace) {
            (own, _) if own.is_empty() => Ok(self.default_namespace.clone()),
            (own, Some(flag)) if own != *flag => {
                let message = format!("the namespace is `{own}`, but -n says `{flag}`");
                Err(Failure::invalid(message, "leave out one of the two")
                    .within(entry.place("/metadata/namespace")))
            }
            (own, _) => Ok(own),
        }
    }

    fn is_chosen(&self, declared: &Declaration) -> bool {
        self.request.selector.is_none_or(|selector| selector.matches(&declared.labels))
    }

    fn declare(&mut self, context: &Declaration, chart: HelmChart, mut needs: Vec<String>) {
        needs.extend(chart.spec.depends_on.iter().map(|other| other.key(chart.own_namespace())));
        self.found.releases.push(Declaration { chart, needs, ..context.clone() });
    }

    fn declare_steps(&mut self, entry: &Entry, context: &Declaration, pipeline: &HelmPipeline) -> Result<()> {
        let steps = pipeline.steps().map_err(|error| {
            Failure::new(error.reason(), error.to_string(), "correct the pipeline's steps")
                .within(entry.place(""))
        })?;
        let context = Declaration { pipeline: Some(context.key()), ..context.clone() };
        let is_chosen = self.is_chosen(&context);
        self.found.pipelines.push(Pipeline {
            key: context.key(),
            removed_step: pipeline.spec.removed_step(),
            is_chosen,
        });
        let single = steps.iter().filter(|step| step.for_each.is_none());
        let key = |step: &Step| format!("{}/{}", step.chart.own_namespace(), step.chart.name());
        let keys = Vec::from_iter(single.map(|step| (&step.name, key(step))));
        let rolls_out = waves::rolls_out(&steps);
        for step in &steps {
            let needs = keys.iter().filter(|(name, _)| step.needs.contains(name)).map(|(_, key)| key.clone());
            // Until it is expanded, this stands for the step's members.
            let membership = rolls_out.then(|| (step.name.clone(), String::new()));
            self.declare(&Declaration { membership, ..context.clone() }, step.chart.clone(), needs.collect());
        }
        self.unexpanded.extend(rolls_out.then_some(Unexpanded { context, steps, is_chosen }));
        Ok(())
    }

    fn add(&mut self, written: &Entry) -> Result<()> {
        let (kind, is_chart) = (written.kind(), written.kind() == "HelmChart");
        let make = if is_chart { crd::schema::<HelmChart> } else { crd::schema::<HelmPipeline> };
        self.schemas.entry(kind.clone()).or_insert_with(make);
        let schema = &self.schemas[&kind];
        let rule = |path: &[String]| substitution::in_resource(path, schema);
        let substituted = self.request.variables.map(|it| written.substituted(it, &rule)).transpose()?;
        let entry = &substituted.as_ref().map_or(written.clone(), |object| written.with(object));
        let namespace = self.namespace_of(entry)?;
        let mut context = Declaration {
            origin: entry.place(""),
            folder: written.folder(),
            place: entry.declared_at(),
            labels: entry.labels(),
            ..Declaration::of_release(&namespace, &entry.name())
        };
        let is_kept = self.request.keeps_objects && self.is_chosen(&context);
        let body = if is_chart {
            let mut chart: HelmChart = entry.typed(schema, &namespace)?;
            context.located = written.finish_build(&mut [("/spec".into(), &mut chart.spec)])?.into();
            let body = is_kept.then(|| ResourceBody::Chart(chart.clone().into()));
            self.declare(&context, chart, Vec::new());
            body
        } else {
            let mut pipeline: HelmPipeline = entry.typed(schema, &namespace)?;
            let steps = pipeline.spec.pipeline.iter_mut().enumerate();
            let mut specs =
                Vec::from_iter(steps.map(|(at, step)| (format!("/spec/pipeline/{at}"), &mut step.spec)));
            context.located = written.finish_build(&mut specs)?.into();
            self.declare_steps(entry, &context, &pipeline)?;
            is_kept.then(|| ResourceBody::Pipeline(pipeline.into()))
        };
        self.found.resources.extend(body.map(|body| {
            let head = json!({"metadata": entry.object.get("metadata").map(|it| it.to_value())});
            Resource { body, metadata: entry.without_origin(head)["metadata"].take(), context }
        }));
        Ok(())
    }

    /// Gives whether the documents hold anything else.
    fn add_all(&mut self, stream: &Stream, documents: &[yaml::Located]) -> Result<bool> {
        let mut has_others = false;
        for document in documents {
            for entry in Entry::whole(stream, document).flattened() {
                if let Some(origin) = entry.file().filter(|_| stream.file().is_none()) {
                    self.found.coverage.add_read(&origin);
                }
                match (is_release(&entry), sops::mac_of(document.json.node())) {
                    (true, Some(_)) => return Err(refuse_encrypted_release(&entry)),
                    (true, None) => self.add(&entry)?,
                    (false, _) => has_others = true,
                }
            }
        }
        Ok(has_others)
    }
}

/// Reads the releases, and gives the files' Secrets and ConfigMaps to `store`.
pub async fn read(request: &Request<'_>, store: &mut DataStore, progress: &Progress) -> Result<Declarations> {
    let connection = &store.home.connection.clone();
    let (default_namespace, schemas, found) =
        (connection.default_namespace(), HashMap::new(), Default::default());
    let mut releases =
        Releases { request, connection, default_namespace, schemas, found, unexpanded: Vec::new() };
    let load = if request.variables.is_some() { yaml::load_with_placeholders } else { yaml::load };
    let (mut rest, mut advice) = (Vec::new(), Vec::new());
    // Gives whether the stream holds anything.
    let mut take = |releases: &mut Releases, stream: Stream| {
        let documents = load(&stream.name(), stream.bytes());
        let is_filled = !documents.as_ref().is_ok_and(Vec::is_empty);
        let kustomization = stream.kustomization().and_then(|folder| files::kustomization_in(&folder));
        if let Some(file) = stream.file().map(|file| file.path.clone()).or(kustomization) {
            releases.found.coverage.add_read(&file);
            if !is_filled {
                releases.found.coverage.add_if_blank(&file, stream.bytes());
            }
        }
        if documents.as_ref().map_or(Ok(true), |documents| releases.add_all(&stream, documents))? {
            rest.push((stream, documents));
        }
        Result::<_>::Ok(is_filled)
    };
    if let Some(folder) = request.kustomization {
        let built = kustomize::build(folder, &store.cancellation, progress).await?;
        releases.found.coverage.add_argument(folder, false)?;
        if !take(&mut releases, Stream::Built(built.into()))? {
            releases.found.coverage.empty.push(folder.display().to_string());
        }
    }
    for path in request.paths {
        let ((files, skipped), mut is_filled) = (files::expand(path, request.is_recursive)?, false);
        advice.extend(skipped);
        for file in files {
            let bytes = read_file(&file.path)?;
            is_filled |= take(&mut releases, Stream::File(file, bytes.into()))?;
        }
        releases.found.coverage.add_argument(path, !request.is_recursive)?;
        releases.found.coverage.empty.extend((!is_filled).then(|| display_name(path)));
    }
    let Releases { mut found, default_namespace, unexpanded, .. } = releases;
    let is_empty = found.releases.is_empty() && found.pipelines.is_empty();
    advice.iter().filter(|_| !is_empty).for_each(|line| progress.warn(line));
    Others::new(request, &default_namespace, &found.releases, store, progress)
        .read(&rest, &mut found.objects, &mut found.coverage)
        .await?;
    if is_empty {
        let usual = "pass a manifest with -f, or NAME CHART with --values";
        let hint = if advice.is_empty() { usual.into() } else { advice.join("; ") };
        return Err(Failure::invalid("the files hold no HelmChart or HelmPipeline", hint));
    }
    // `manifests` prints pipelines as they are, and needs no cluster.
    if !request.keeps_objects {
        for pipeline in unexpanded {
            pipeline.expand(&mut found, store).await?;
        }
    }
    choose(Declarations { releases: in_order(found.releases, &found.waves)?, ..found }, request.selector)
}

fn choose(mut all: Declarations, selector: Option<&Selector>) -> Result<Declarations> {
    let Some(selector) = selector else { return Ok(all) };
    all.left_out = all.releases.extract_if(.., |declared| !selector.matches(&declared.labels)).collect();
    if all.releases.is_empty() && all.chosen_pipelines().next().is_none() {
        let message = format!("no HelmChart or HelmPipeline in the files has the labels `{selector}`");
        return Err(Failure::invalid(message, "correct -l; it looks at metadata.labels"));
    }
    Ok(all)
}

/// A release, or the start or the end of a wave.
struct Node {
    key: String,
    needs: Vec<String>,
    release: Option<Declaration>,
}

/// As written, but each after those of the run that it needs.
fn in_order(declarations: Vec<Declaration>, waves: &[Wave]) -> Result<Vec<Declaration>> {
    let mut seen = HashMap::new();
    let stands_for_members =
        |declared: &&Declaration| declared.membership.is_some() && declared.wave.is_none();
    for declared in declarations.iter().filter(|declared| !stands_for_members(declared)) {
        if let Some(twin) = seen.insert(declared.release_id(), declared) {
            let message = format!(
                "{} and {} both declare release `{}`",
                twin.origin,
                declared.origin,
                declared.release()
            );
            return Err(Failure::invalid(message, "remove one, or rename its release"));
        }
    }
    let end = |index: usize| format!("step `{}` of {}", waves[index].step.name, waves[index].pipeline);
    let start = |index: usize| format!("the start of {}", end(index));
    let mut nodes = Vec::new();
    for declared in declarations {
        let needs = declared.needs.iter().cloned().chain(declared.wave.map(start)).collect();
        let key = if stands_for_members(&&declared) { String::new() } else { declared.key() };
        nodes.push(Node { key, needs, release: Some(declared) });
    }
    for (index, wave) in waves.iter().enumerate() {
        nodes.push(Node {
            key: start(index),
            needs: wave.needs.iter().copied().map(end).collect(),
            release: None,
        });
        nodes.push(Node {
            key: end(index),
            needs: [&wave.keys[..], &[start(index)]].concat(),
            release: None,
        });
    }
    let ordered =
        helm_job_api::set::by_needs(nodes, |node| node.key.clone(), |node| &node.needs).map_err(|cycle| {
            let message = format!("these depend on each other: {}", cycle.join(" -> "));
            Failure::new(Reason::DependencyCycle, message, "remove one of their dependsOn entries")
        })?;
    Ok(ordered.into_iter().filter_map(|node| node.release).collect())
}
