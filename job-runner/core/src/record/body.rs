//! What a release record holds.

use base64::{Engine, prelude::BASE64_STANDARD};
use helm_job_api::report::ChartInfo;
use helm_job_api::{Reason, json::Json, release_record::Status};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use super::originals;
use crate::{
    Failure, Result,
    formats::{
        digest,
        manifest::{self, Document, Event, ObjectId},
        null_as_empty, yaml,
    },
};

/// The fields that we read.
#[derive(Default, Deserialize)]
pub struct Body {
    #[serde(default)]
    name: String,
    #[serde(default)]
    namespace: String,
    /// The revision. Helm goes by this, not by the label.
    #[serde(default)]
    pub version: u64,
    pub info: Info,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub chart: StoredChart,
    /// The user's values.
    #[serde(default)]
    config: Option<Box<RawValue>>,
    #[serde(default)]
    manifest: String,
    #[serde(default, deserialize_with = "null_as_empty")]
    #[serde(rename = "hooks")]
    pub hook_entries: Vec<HookEntry>,
    #[serde(default)]
    apply_method: String,
    /// From the Secret's annotation, not from helm.
    #[serde(skip)]
    pub crd_names: Vec<String>,
    /// The same.
    #[serde(skip)]
    pub ignored_fields: Vec<helm_job_api::chart::DriftIgnore>,
    /// The same.
    #[serde(skip)]
    pub rollback_due: Option<RollbackDue>,
    /// The same.
    #[serde(skip)]
    pub is_wait_due: bool,
}

/// The note on a revision whose run had `onFailure: Rollback` and was superseded. Clusters store this.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollbackDue {
    /// What the revision found and did not make, which a rollback must not delete.
    pub taken_over: Vec<ObjectId>,
}

/// A time that is not set is missing or empty.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Info {
    pub status: Status,
    pub first_deployed: Option<String>,
    pub last_deployed: Option<String>,
    pub description: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StoredChart {
    #[serde(deserialize_with = "null_as_empty")]
    pub metadata: ChartMetadata,
    #[serde(deserialize_with = "null_as_empty")]
    files: Vec<ChartFile>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChartMetadata {
    pub name: String,
    pub version: String,
    pub app_version: String,
}

#[derive(Deserialize)]
struct ChartFile {
    name: String,
    data: Option<String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct HookEntry {
    pub name: String,
    pub kind: String,
    /// Its template.
    pub path: String,
    pub manifest: String,
    /// Helm goes by these, not by the manifest's annotations.
    #[serde(deserialize_with = "null_as_empty")]
    pub events: Vec<String>,
    weight: i64,
    #[serde(deserialize_with = "null_as_empty")]
    delete_policies: Vec<String>,
    #[serde(skip_serializing)]
    last_run: HookRun,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HookRun {
    phase: Phase,
}

impl HookEntry {
    /// The events at which helm runs it from the record, and not from a new render.
    pub fn stored_events(&self) -> Vec<Event> {
        let is_rendered_anew = |event: &Event| {
            matches!(event, Event::PreInstall | Event::PostInstall | Event::PreUpgrade | Event::PostUpgrade)
        };
        self.events
            .iter()
            .filter_map(|event| event.parse().ok())
            .filter(|event| !is_rendered_anew(event))
            .collect()
    }
}

/// How far a hook got in one revision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Phase {
    #[default]
    #[serde(rename = "")]
    NotRun,
    Succeeded,
    /// It failed, or helm stopped waiting for it.
    #[serde(other)]
    Unsuccessful,
}

pub struct StoredHook {
    pub document: Document,
    pub phase: Phase,
}

fn unreadable(error: yaml::Error) -> Failure {
    if error.is_past_limit() {
        let message =
            format!("the release's stored objects or hooks are too large to be checked: {}", error.cause);
        let hint =
            "upgrade it with plain helm to a chart within the limit, or remove it with `helm uninstall`";
        return Failure::new(Reason::ReleaseTooLarge, message, hint).retryable(false);
    }
    let message =
        format!("line {} of the release's stored manifest cannot be read: {}", error.line, error.cause);
    Failure::new(Reason::HelmFailed, message, "look at it with `helm get manifest`").retryable(false)
}

/// A stored manifest or hook, with the chart's own values. Its Secrets are kept out of every message from here on.
pub fn parse_stored(text: &str) -> Result<Vec<Document>> {
    let documents = originals::parse(text).map_err(unreadable)?;
    documents.iter().for_each(Document::register_if_secret);
    Ok(documents)
}

impl Body {
    /// A comment, before an empty first line and each line of a manifest that is hidden from helm.
    pub const HIDDEN_LINE: &str = "#hidden ";

    pub fn is_hidden(&self) -> bool {
        self.manifest.strip_prefix(Self::HIDDEN_LINE).is_some_and(|rest| rest.starts_with('\n'))
    }

    pub fn chart_info(&self) -> ChartInfo {
        let ChartMetadata { name, version, app_version } = &self.chart.metadata;
        ChartInfo {
            name: name.clone(),
            version: version.clone(),
            app_version: app_version.clone(),
            ..Default::default()
        }
    }

    pub fn was_written_by_install(&self) -> bool {
        self.info.first_deployed == self.info.last_deployed
    }

    /// For a rollback, the revision that it returned to. Helm says so nowhere else.
    pub fn rolled_back_to(&self) -> Option<u32> {
        self.info.description.as_ref()?.strip_prefix("Rollback to ")?.parse().ok()
    }

    /// Of a revision that has failed. After a wait, helm describes a rollback as it does an install, and not as an upgrade.
    pub fn may_be_of_rollback(&self) -> bool {
        let text = self.info.description.as_deref().unwrap_or_default();
        text.starts_with("Rollback ") || text.starts_with("Release \"") || text.ends_with("pending-rollback")
    }

    pub fn uses_server_side_apply(&self) -> bool {
        self.apply_method == "ssa"
    }

    /// Whether it has this manifest and, if any are given, these hooks.
    pub fn is_as(&self, manifest: &str, hooks: Option<&[HookEntry]>) -> bool {
        self.manifest == manifest && hooks.is_none_or(|hooks| json!(hooks) == json!(self.hook_entries))
    }

    /// Whether its manifest is still as it was altered for helm.
    pub fn is_altered(&self) -> bool {
        originals::is_altered(&self.manifest)
    }

    pub fn is_of(&self, namespace: &str, release: &str) -> bool {
        self.namespace == namespace && self.name == release
    }

    /// The user's values.
    pub fn values(&self) -> Json {
        self.config.as_deref().map(|raw| Json::normalize(raw.into())).unwrap_or_default()
    }

    /// A digest of what helm would act on. Running hooks, rolling back and uninstalling leave it as it is.
    /// Clusters store it, so its form may not change.
    pub fn seal(&self) -> String {
        let of_hook = |hook: &HookEntry| {
            // Helm writes its default in when the hook runs.
            let is_default = hook.delete_policies == ["before-hook-creation"];
            let policies = if is_default { &[][..] } else { &hook.delete_policies };
            json!([digest::of(&hook.manifest), hook.name, hook.kind, hook.events, hook.weight, policies])
                .to_string()
        };
        let mut hooks: Vec<_> = self.hook_entries.iter().map(of_hook).collect();
        hooks.sort();
        let ChartMetadata { name, version, .. } = &self.chart.metadata;
        let parts: Value =
            json!([self.name, self.namespace, name, version, digest::of(&self.manifest), hooks]);
        helm_job_api::names::hash(&parts.to_string(), 64)
    }

    /// The Secrets among its objects and hooks, at a small part of the cost of reading them all.
    pub fn secrets(&self) -> impl Iterator<Item = Document> {
        let texts =
            self.manifest.split("\n---").chain(self.hook_entries.iter().map(|hook| hook.manifest.as_str()));
        let documents = texts
            .filter(|text| text.contains("Secret"))
            .flat_map(|text| manifest::parse(text).unwrap_or_default());
        documents.filter(|document| document.is(("", "Secret")))
    }

    pub fn objects(&self) -> Result<Vec<Document>> {
        parse_stored(&self.manifest)
    }

    /// Each object and hook, holding one at a time.
    pub fn visit_documents(&self, mut visit: impl FnMut(Document)) -> Result<()> {
        for text in [&self.manifest].into_iter().chain(self.hook_entries.iter().map(|hook| &hook.manifest)) {
            if originals::is_altered(text) {
                parse_stored(text)?.into_iter().for_each(&mut visit);
                continue;
            }
            for document in manifest::documents(text) {
                visit(document.map_err(unreadable)?);
            }
        }
        Ok(())
    }

    /// Fails past a limit, as helm would run a hook that we cannot see. One that is no YAML it would not.
    pub fn all_hooks(&self) -> Result<Vec<StoredHook>> {
        let (mut hooks, mut tally) = (Vec::new(), manifest::Tally::default());
        for HookEntry { manifest, last_run, .. } in &self.hook_entries {
            let documents = match parse_stored(manifest) {
                Err(failure) if failure.reason == Reason::ReleaseTooLarge => return Err(failure),
                parsed => parsed.unwrap_or_default(),
            };
            tally.add(manifest, &documents).map_err(unreadable)?;
            hooks
                .extend(documents.into_iter().map(|document| StoredHook { document, phase: last_run.phase }));
        }
        Ok(hooks)
    }

    /// For what only explains or waits. None past a limit.
    pub fn hooks(&self) -> Vec<StoredHook> {
        self.all_hooks().unwrap_or_default()
    }

    /// The CRDs in the revision's crds/ folders. Without our annotation, those of subcharts are not known.
    pub fn folder_crds(&self) -> Vec<String> {
        if !self.crd_names.is_empty() {
            return self.crd_names.clone();
        }
        let files = self.chart.files.iter().filter(|file| file.name.starts_with("crds/"));
        let texts = files
            .filter_map(|file| String::from_utf8(BASE64_STANDARD.decode(file.data.as_ref()?).ok()?).ok());
        let documents = texts.flat_map(|text| manifest::parse(&text).unwrap_or_default());
        documents.filter(Document::is_crd).map(|crd| crd.name().into()).collect()
    }
}
