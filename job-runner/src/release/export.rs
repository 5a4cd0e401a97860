//! A release's export: a Secret that lives as long as the release.

use base64::prelude::*;
use helm_job_api::{Reason, names::EXPORT_LABEL, source::DataKind};
use serde_json::{Value, json};

use super::{
    Run,
    export_template::{self, Evaluated, Lookups},
};
use crate::{
    Failure, Result,
    cluster::{Write, collection, encode, secret_path},
    input::DataRef,
    manifest::text_at,
    redact, ui,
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

    /// Templates cannot wait, so each lookup that one lacks is fetched and it is run again.
    async fn evaluate(&self, template: &str) -> Result<Value> {
        const MOST_LOOKUPS: usize = 1000;
        let mut lookups = Lookups::new();
        while lookups.len() <= MOST_LOOKUPS {
            let evaluated = export_template::evaluate(template, self.name(), self.namespace(), &lookups);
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
                        self.context.sources.key(object, &key).await.map_err(|failure| {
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

    async fn write_export(&self, name: &str, data: Value) -> Result<()> {
        let path = secret_path(self.namespace(), name);
        let Some(mut secret) = self.cluster.get(&path).await? else {
            let secret =
                json!({"metadata": {"name": name, "labels": {EXPORT_LABEL: self.name()}}, "data": data});
            return Ok(self
                .cluster
                .create(&collection("v1", "secrets", Some(self.namespace())), &secret)
                .await
                .map(drop)?);
        };
        let label = secret["metadata"]["labels"][EXPORT_LABEL].as_str();
        // Kloudlite wrote exports with no mark. One that holds just this data loses nothing by becoming ours.
        let is_unmarked_twin = label.is_none()
            && secret["data"] == data
            && super::objects::release_of(&secret).is_none()
            && secret["metadata"]["ownerReferences"].is_null()
            && self.context.inherited;
        if label != Some(self.name()) && !is_unmarked_twin {
            let message =
                format!("Secret `{}/{name}` exists and is not the export of {self}", self.namespace());
            let hint = format!(
                "choose another export.viaSecret, or hand the Secret over with the label {EXPORT_LABEL}={}",
                self.name()
            );
            return Err(failed(message, &hint).retryable(false));
        }
        if secret["data"] != data || is_unmarked_twin {
            secret["data"] = data;
            crate::manifest::set_metadata(&mut secret, "labels", EXPORT_LABEL, self.name());
            self.cluster.replace(&path, &secret).await?;
        }
        Ok(())
    }

    pub(super) async fn remove_exports(&self, except: Option<&str>) -> Result<()> {
        let query = format!("labelSelector={}", encode(&format!("{EXPORT_LABEL}={}", self.name())));
        for secret in
            self.cluster.list_metadata(&collection("v1", "secrets", Some(self.namespace())), &query).await?
        {
            let name = text_at(&secret, "/metadata/name");
            if Some(name) != except {
                self.cluster.delete(&secret_path(self.namespace(), name), Write::Real).await?;
            }
        }
        Ok(())
    }
}
