//! A release's export: a Secret that lives as long as the release.

mod template;

use base64::prelude::*;
use helm_job_api::{Reason, names::EXPORT_LABEL, source::DataKind};
use serde_json::{Value, json};

use self::template::{Evaluated, Lookups};
use super::Run;
use crate::{
    Failure, Result,
    cluster::{Write, collection, labelled, secret_path},
    formats::manifest::text_at,
    input::DataRef,
    os::{redact, ui},
};

fn failed(message: impl Into<String>, hint: &str) -> Failure {
    Failure::new(Reason::ExportFailed, message, hint)
}

impl Run<'_> {
    /// Writes the export, and removes one that is no longer declared.
    pub(super) async fn export(&self) -> Result<()> {
        let export = self.chart().complete_export();
        if export.is_none() && self.chart().export.as_ref().is_some_and(|half| *half != Default::default()) {
            ui::warn("export needs both viaSecret and template, and is skipped");
        }
        if let Some(export) = export {
            let data =
                self.evaluate(&export.template).await.map_err(|failure| failure.within("export.template"))?;
            self.write_export(&export.via_secret, data).await?;
        }
        self.remove_exports(export.map(|export| export.via_secret.as_str())).await
    }

    /// The export's Secret now and as an apply would leave it, by name, where they differ.
    pub(super) async fn export_changes(&self) -> Result<Vec<(String, [Option<Value>; 2])>> {
        let shown = |data: &Value| Some(json!({"kind": "Secret", "data": data}));
        let export = self.chart().complete_export();
        let stale = self.exports_except(export.map(|export| export.via_secret.as_str())).await?;
        let mut changes: Vec<_> = stale.into_iter().map(|name| (name, [shown(&json!({})), None])).collect();
        if let Some(export) = export {
            let data = self.evaluate(&export.template).await?;
            let live = self.own_export(&export.via_secret, &data).await?;
            changes.push((
                export.via_secret.clone(),
                [live.and_then(|live| shown(&live["data"])), shown(&data)],
            ));
        }
        changes.retain(|(_, [before, after])| before != after);
        Ok(changes)
    }

    /// Templates cannot wait, so each lookup that one lacks is fetched and it is run again.
    async fn evaluate(&self, template: &str) -> Result<Value> {
        const MOST_LOOKUPS: usize = 1000;
        let mut lookups = Lookups::new();
        while lookups.len() <= MOST_LOOKUPS {
            let evaluated = template::evaluate(template, self.name(), self.namespace(), &lookups);
            match evaluated.map_err(|cause| {
                failed(cause, "correct the template; it must give a flat YAML map").retryable(false)
            })? {
                Evaluated::Data(data) => {
                    return Ok(data
                        .into_iter()
                        .map(|(key, value)| (key, BASE64_STANDARD.encode(value)))
                        .collect());
                }
                Evaluated::Needs(kind, name, key) => {
                    let object = DataRef { kind, namespace: self.namespace(), name: &name };
                    let value =
                        self.context.store.key(object, &key).await.map_err(|failure| {
                            match failure.reason {
                                Reason::ValuesNotFound => failed(failure.message, &failure.hint),
                                _ => failure,
                            }
                        })?;
                    if kind == DataKind::Secret {
                        redact::register(&value);
                    }
                    lookups.insert((kind, name, key), value);
                }
            }
        }
        Err(failed(format!("it reads more than {MOST_LOOKUPS} keys"), "export fewer").retryable(false))
    }

    /// The Secret if it exists; it must be this release's.
    async fn own_export(&self, name: &str, data: &Value) -> Result<Option<Value>> {
        let Some(secret) = self.cluster.get(&secret_path(self.namespace(), name)).await? else {
            return Ok(None);
        };
        let label = secret["metadata"]["labels"][EXPORT_LABEL].as_str();
        // Kloudlite wrote exports with no mark. One that holds just this data loses nothing by becoming ours.
        let is_unmarked = label.is_none()
            && super::objects::release_of(&secret).is_none()
            && secret["metadata"]["ownerReferences"].is_null();
        if label == Some(self.name()) || self.context.inherited && is_unmarked && secret["data"] == *data {
            return Ok(Some(secret));
        }
        let message = format!("Secret `{}/{name}` exists and is not the export of {self}", self.namespace());
        let hint = format!(
            "choose another export.viaSecret, or hand the Secret over with the label {EXPORT_LABEL}={}",
            self.name()
        );
        Err(failed(message, &hint).retryable(false))
    }

    async fn write_export(&self, name: &str, data: Value) -> Result<()> {
        let live = self.own_export(name, &data).await?;
        let mut secret = live.clone().unwrap_or_else(|| json!({"metadata": {"name": name}}));
        secret["data"] = data;
        crate::formats::manifest::set_metadata(&mut secret, "labels", EXPORT_LABEL, self.name());
        match live {
            None => drop(
                self.cluster.create(&collection("v1", "secrets", Some(self.namespace())), &secret).await?,
            ),
            Some(live) if live != secret => {
                drop(self.cluster.replace(&secret_path(self.namespace(), name), &secret).await?)
            }
            Some(_) => {}
        }
        Ok(())
    }

    async fn exports_except(&self, except: Option<&str>) -> Result<Vec<String>> {
        let query = labelled(&format!("{EXPORT_LABEL}={}", self.name()));
        let secrets =
            self.cluster.list_metadata(&collection("v1", "secrets", Some(self.namespace())), &query).await?;
        Ok(secrets
            .iter()
            .map(|secret| text_at(secret, "/metadata/name"))
            .filter(|name| Some(*name) != except)
            .map(Into::into)
            .collect())
    }

    pub(super) async fn remove_exports(&self, except: Option<&str>) -> Result<()> {
        for name in self.exports_except(except).await? {
            self.cluster.delete(&secret_path(self.namespace(), &name), Write::Real).await?;
        }
        Ok(())
    }
}
