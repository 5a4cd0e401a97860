//! Finding what in a plan's diffs depends on a secret: in the next revision, and in those that are in effect.

use helm_job_api::names::LOOKUP_LABEL;
use job_runner_core::{
    Result,
    formats::{
        chart::{Chart, Files},
        manifest::Document,
        yaml,
    },
    plan::{SecretParts, stand_ins::StandIn},
    record::{self, History, Revision, state::State},
};
use k8s_openapi::api::core::v1::Secret;

use super::revision::{NextRevision, has_unfinished_revision};
use crate::{
    cluster::for_all,
    os::Progress,
    render::{Inputs, Original, StandInRender, Values, may_call_lookup},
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

/// A revision that a secret may have gone into, or not.
struct Earlier {
    revision: Revision,
    files: Files,
    values: Values,
    looks_up: bool,
}

struct Search<'a> {
    run: &'a ReleaseRun<'a>,
    history: &'a History,
}

fn has_subcharts(files: &Files) -> bool {
    let lists_some =
        |name| files.get(name).is_some_and(|text| String::from_utf8_lossy(text).contains("dependencies"));
    files.keys().any(|path| path.starts_with("charts/")) || lists_some("Chart.yaml")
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
    fn original<'v>(
        &self,
        files: Files,
        values: &'v Values,
        set_args: &'v [String],
        looks_up: bool,
    ) -> Original<'v> {
        let is_upgrade = State::of(self.history).is_upgraded_next();
        Original {
            files,
            values,
            set_args,
            looks_up,
            is_upgrade,
            has_unfinished_revision: has_unfinished_revision(self.history),
        }
    }

    /// With `is_exact`, the chart is the one that was rendered, so it shows whether that read a Secret.
    async fn counterpart(&self, inputs: &Inputs<'_>, original: Original<'_>, is_exact: bool) -> Counterpart {
        match Box::pin(inputs.render_with_stand_ins(&original, self.run.target)).await {
            Some(render) if is_exact && !render.has_asked_for_secret && !original.has_secret_values() => {
                Counterpart::Itself
            }
            Some(render) => Counterpart::Rendered(render),
            None => Counterpart::Missing,
        }
    }

    async fn of_next(&self, inputs: &Inputs<'_>) -> Counterpart {
        let original = self.original(
            Files::new(),
            &inputs.values,
            &inputs.declared.flags.set_args,
            inputs.may_look_up(),
        );
        if !original.looks_up && !original.has_secret_values() {
            return Counterpart::Itself;
        }
        self.counterpart(inputs, Original { files: inputs.chart.files().clone(), ..original }, true).await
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
        let looks_up = record.label(LOOKUP_LABEL).is_some()
            || may_call_lookup(values.merged.as_str())
            || files.values().any(|content| may_call_lookup(&String::from_utf8_lossy(content)));
        Ok(Earlier { revision, files, values, looks_up })
    }

    fn may_have_secrets(&self, Earlier { values, looks_up, .. }: &Earlier) -> bool {
        *looks_up || self.original(Files::new(), values, &[], false).has_secret_values()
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
        // A record from before the label cannot tell of its subcharts, but the chart at hand has much the same ones.
        let looks_up = earlier.looks_up || inputs.is_some_and(Inputs::may_look_up);
        if !looks_up && !self.may_have_secrets(earlier) {
            return Counterpart::Itself;
        }
        let newest = self.history.revision();
        let record = &earlier.revision.record;
        let is_rendered = Some(record) == self.history.deployed()
            || (newest - record.revision) as usize <= FAILURES_RENDERED;
        let Some(inputs) = inputs.filter(|_| is_rendered) else { return Counterpart::Missing };
        // A tenant's templates are not run.
        let is_whole = !earlier.revision.is_foreign
            && !has_subcharts(&earlier.files)
            && !has_subcharts(inputs.chart.files());
        let published =
            if is_whole { None } else { Box::pin(self.published(&earlier.revision, inputs)).await };
        let files = match &published {
            Some(chart) => chart.files().clone(),
            None if earlier.revision.is_foreign => inputs.chart.files().clone(),
            None => with_subcharts(earlier.files.clone(), &inputs.chart).unwrap_or_default(),
        };
        self.counterpart(
            inputs,
            self.original(files, &earlier.values, &[], looks_up),
            is_whole || published.is_some(),
        )
        .await
    }

    /// Where a render with stand-ins lacks an object or a key, these tell what can still be shown.
    fn add_public(&self, parts: &mut SecretParts, inputs: Option<&Inputs<'_>>, earlier: &[Earlier]) {
        parts.add_public_text(&format!("{} {}", self.run.name(), self.run.namespace()));
        let files = inputs.map(|it| it.chart.files()).into_iter().chain(earlier.iter().map(|it| &it.files));
        files
            .flat_map(Files::values)
            .for_each(|content| parts.add_public_text(&String::from_utf8_lossy(content)));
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
    if !earlier.iter().any(|it| search.may_have_secrets(it) || has_subcharts(&it.files)) {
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
