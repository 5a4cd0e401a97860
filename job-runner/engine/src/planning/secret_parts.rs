//! Finding what in a plan's diffs depends on a secret: in the next revision, and in those that are in effect.

use helm_job_api::names::READS_NO_SECRET_LABEL;
use job_runner_core::{
    Result,
    formats::{
        chart::{Chart, Files},
        manifest::Document,
        yaml,
    },
    plan::{
        SecretParts,
        stand_ins::{StandIn, may_read_secret},
    },
    record::{self, History, Revision},
};
use k8s_openapi::api::core::v1::Secret;

use super::revision::{NextRevision, situation};
use crate::{
    cluster::for_all,
    os::Progress,
    render::{Inputs, Original, StandInRender, Values, has_secrets},
    run::ReleaseRun,
    secrets,
    source::{Installed, Source},
};

/// Of the revisions in effect, the newest so many are rendered again, and the deployed one.
const FAILURES_RENDERED: usize = 2;

/// What a render is compared with.
enum Counterpart {
    /// No secret went into it.
    Itself,
    Rendered(StandInRender),
    Missing,
}

/// A revision in effect.
struct Earlier {
    revision: Revision,
    /// Without subcharts, which a record does not hold.
    files: Files,
    values: Values,
    has_subcharts: bool,
}

struct Search<'a> {
    run: &'a ReleaseRun<'a>,
    history: &'a History,
}

fn any_reads_secret(files: &Files) -> bool {
    files.values().any(|content| may_read_secret(&String::from_utf8_lossy(content)))
}

impl Earlier {
    fn may_have_secrets(&self) -> bool {
        has_secrets(&self.values, &[])
            || any_reads_secret(&self.files)
            || may_read_secret(self.values.merged.as_str())
    }

    fn has_unknown_subcharts(&self) -> bool {
        let record = &self.revision.record;
        self.has_subcharts && record.label(READS_NO_SECRET_LABEL) != Some(&record.revision.to_string())
    }
}

/// A record's files, with the subcharts of another version of its chart.
fn with_subcharts(mut files: Files, donor: &Chart) -> Result<Files> {
    let mut metadata = yaml::load("Chart.yaml", files.get("Chart.yaml").map_or(&[], Vec::as_slice))?;
    let mut metadata = metadata.pop().map(|document| document.value()).unwrap_or_default();
    let of_donor =
        yaml::load("Chart.yaml", &donor.files()["Chart.yaml"])?.pop().map(|document| document.value());
    metadata["dependencies"] = of_donor.unwrap_or_default()["dependencies"].take();
    files.insert("Chart.yaml".into(), yaml::to_string(&metadata).into());
    files.retain(|path, _| !path.starts_with("requirements."));
    let is_taken = |path: &str| path.starts_with("charts/") || path == "requirements.yaml";
    files.extend(
        donor
            .files()
            .iter()
            .filter(|(path, _)| is_taken(path))
            .map(|(path, file)| (path.clone(), file.clone())),
    );
    Ok(files)
}

impl Search<'_> {
    async fn counterpart(
        &self,
        inputs: &Inputs<'_>,
        files: Files,
        values: &Values,
        set_args: &[String],
    ) -> Counterpart {
        let original = Original { files, values, set_args, situation: situation(self.history) };
        let render = Box::pin(inputs.render_with_stand_ins(&original, self.run.target)).await;
        render.map_or(Counterpart::Missing, Counterpart::Rendered)
    }

    async fn of_next(&self, inputs: &Inputs<'_>) -> Counterpart {
        let set_args = &inputs.declared.flags.set_args;
        if !inputs.may_read_secret() && !has_secrets(&inputs.values, set_args) {
            return Counterpart::Itself;
        }
        self.counterpart(inputs, inputs.chart.files().clone(), &inputs.values, set_args).await
    }

    async fn read(&self, record: &record::Record, now: Option<&Values>) -> Result<Earlier> {
        let (cluster, history) = (self.run.target, self.history);
        let revision = history.open(cluster, record).await?;
        let secret: Option<Secret> = cluster.get(&history.address_of(record)).await?;
        let files = secret.and_then(|secret| record::chart_files(&secret).ok()).unwrap_or_default();
        let values = Values {
            merged: revision.body.values(),
            secret: secrets::values_of(self.run, record, &revision.body, now),
        };
        let hooks = revision.hooks.iter().map(|hook| &hook.document);
        let has_subcharts = revision
            .objects
            .iter()
            .chain(hooks)
            .any(|it| it.source().is_some_and(|path| path.contains("/charts/")))
            || files
                .get("Chart.yaml")
                .is_some_and(|text| String::from_utf8_lossy(text).contains("\"dependencies\""));
        Ok(Earlier { revision, files, values, has_subcharts })
    }

    /// The chart that a revision was made from, if its source still has it.
    async fn published(&self, revision: &Revision, inputs: &Inputs<'_>) -> Option<Chart> {
        let (mut declared, wanted) = (inputs.declared.clone(), &revision.body.chart.metadata);
        let is_it =
            |chart: &Chart| (&chart.info.name, &chart.info.version) == (&wanted.name, &wanted.version);
        (declared.chart.spec.chart.version, declared.chart.spec.chart.digest) =
            (wanted.version.clone(), None);
        let workspace = inputs.workspace.for_run(Progress::silent());
        let context = workspace.fetch_context();
        let source =
            Source::open(&declared, &context).await.ok().filter(|source| source.chart_name().is_some())?;
        if is_it(&inputs.chart) {
            return Some(inputs.chart.clone());
        }
        source.fetch(&declared, &context, Installed::default()).await.ok().filter(is_it)
    }

    async fn of_earlier(&self, earlier: &Earlier, inputs: Option<&Inputs<'_>>) -> Counterpart {
        let (Revision { record, is_foreign, .. }, may_have_secrets) =
            (&earlier.revision, earlier.may_have_secrets());
        if !may_have_secrets && !earlier.has_unknown_subcharts() {
            return Counterpart::Itself;
        }
        let is_rendered = Some(record) == self.history.deployed()
            || (self.history.revision() - record.revision) as usize <= FAILURES_RENDERED;
        let Some(inputs) = inputs.filter(|_| is_rendered) else { return Counterpart::Missing };
        // A tenant's templates are not run.
        let is_whole = !is_foreign && !earlier.has_subcharts;
        let published =
            if is_whole { None } else { Box::pin(self.published(&earlier.revision, inputs)).await };
        let files = match published {
            Some(chart) if !may_have_secrets && !any_reads_secret(chart.files()) => {
                return Counterpart::Itself;
            }
            Some(chart) => chart.files().clone(),
            None if is_whole => earlier.files.clone(),
            None if *is_foreign => inputs.chart.files().clone(),
            None => with_subcharts(earlier.files.clone(), &inputs.chart).unwrap_or_default(),
        };
        self.counterpart(inputs, files, &earlier.values, &[]).await
    }

    /// Where a render with stand-ins lacks an object or a key, these tell what can still be shown.
    fn add_public(&self, parts: &mut SecretParts, inputs: Option<&Inputs<'_>>, earlier: &[Earlier]) {
        parts.add_public_text(&format!("{} {}", self.run.name(), self.run.namespace()));
        let files = inputs.map(|it| it.chart.files()).into_iter().chain(earlier.iter().map(|it| &it.files));
        files
            .flat_map(Files::values)
            .for_each(|content| parts.add_public_text(&String::from_utf8_lossy(content)));
        // A record lacks the files of subcharts. Their paths often have the words of their objects' names.
        for Revision { objects, body, .. } in earlier.iter().map(|it| &it.revision) {
            let of_hooks = body.hook_entries.iter().map(|hook| hook.path.as_str());
            objects
                .iter()
                .filter_map(Document::source)
                .chain(of_hooks)
                .for_each(|path| parts.add_public_text(path));
        }
        for Values { merged, secret } in
            inputs.map(|it| &it.values).into_iter().chain(earlier.iter().map(|it| &it.values))
        {
            let plain = StandIn::Opaque.for_values(merged, secret);
            parts.add_public_text(plain.as_str());
            plain.node().leaves().for_each(|leaf| parts.add_plain_value(&leaf));
        }
    }

    async fn compare(
        &self,
        inputs: Option<&Inputs<'_>>,
        next: Option<&[Document]>,
        earlier: &[Earlier],
    ) -> Result<SecretParts> {
        let of_next = async {
            let (inputs, documents) = inputs.zip(next)?;
            Some((documents.to_vec(), self.of_next(inputs).await))
        };
        let of_earlier = for_all(earlier, async |it: &Earlier| {
            let documents = [it.revision.objects.clone(), it.revision.hook_documents()].concat();
            Result::<_>::Ok((documents, self.of_earlier(it, inputs).await))
        });
        let (of_next, of_earlier) = tokio::join!(of_next, of_earlier);
        let (mut parts, renders) =
            (SecretParts::default(), Vec::from_iter(of_next.into_iter().chain(of_earlier?)));
        if renders.iter().all(|(_, other)| matches!(other, Counterpart::Itself)) {
            return Ok(parts);
        }
        self.add_public(&mut parts, inputs, earlier);
        for (documents, other) in renders {
            match other {
                Counterpart::Itself => parts.add_plain(&documents),
                Counterpart::Rendered(render) => parts.add(&documents, &render.documents, render.kind),
                Counterpart::Missing => parts.add(&documents, &[], StandIn::Opaque),
            }
        }
        Ok(parts)
    }

    async fn in_effect(&self, now: Option<&Values>) -> Result<Vec<Earlier>> {
        for_all(self.history.in_effect(), async |record| self.read(record, now).await).await
    }
}

pub(super) async fn of_revision(
    run: &ReleaseRun<'_>,
    history: &History,
    next: &NextRevision<'_>,
) -> Result<SecretParts> {
    let (search, inputs) = (Search { run, history }, &next.render.inputs);
    let listed = next.listed.as_ref().map(|(documents, _)| documents.as_slice());
    search.compare(Some(inputs), listed, &search.in_effect(Some(&inputs.values)).await?).await
}

/// A correction has no inputs of its own. They are loaded only if there may be a secret.
pub(super) async fn of_correction(run: &ReleaseRun<'_>, history: &History) -> Result<SecretParts> {
    let (search, workspace) = (Search { run, history }, run.workspace.for_run(Progress::silent()));
    let now = Values::load(run.declared, &workspace, None).await.ok();
    let earlier = search.in_effect(now.as_ref()).await?;
    if !earlier.iter().any(|it| it.may_have_secrets() || it.has_unknown_subcharts()) {
        return Ok(SecretParts::default());
    }
    let chart = &history.body.chart.metadata;
    let installed = Installed {
        chart: Some((&chart.name, &chart.version)),
        commit: history.installed_commit(),
        stays: true,
    };
    let inputs = Inputs::load(&workspace, run.declared, installed).await.ok();
    search.compare(inputs.as_ref(), None, &earlier).await
}
