//! CRDs: reviewed without writing, then applied and awaited before helm needs them.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use base64::prelude::*;
use helm_job_api::{Reason, chart::CrdPolicy, names::CRD_SOURCE_ANNOTATION};
use serde_json::{Value, json};

use super::{Run, crd_safety as safety, objects::release_of};
use crate::{
    Failure, Result,
    cluster::{ApiError, FORBIDDEN_HINT, Write, collection, for_all, object_path},
    formats::manifest::{Document, apis_of, each, set_metadata, text_at},
    os::{stop, ui},
};

const GROUP: &str = "apiextensions.k8s.io";
const PLURAL: &str = "customresourcedefinitions";
const CA_BUNDLE: &str = "/spec/conversion/webhook/clientConfig/caBundle";
const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(60);

/// An object that we apply ourselves, ahead of helm.
pub struct Change {
    pub path: String,
    pub object: Value,
    pub live: Option<Value>,
}

/// Whose objects count as using a field.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Instances {
    All,
    /// For a rollback, which takes the release's own objects back too.
    OfOthers,
}

pub(super) enum Verdict {
    Apply(Box<Change>),
    Leave,
    /// Not even helm could touch it with this account.
    NoRights,
}

/// A chart's placeholder must not replace the bundle that an injector wrote.
fn keep_injected_ca(document: &mut Document, live: &Value) {
    let (Some(injected), Some(own)) = (live.pointer(CA_BUNDLE), document.value().pointer(CA_BUNDLE)) else {
        return;
    };
    let decoded = BASE64_STANDARD.decode(own.as_str().unwrap_or_default()).unwrap_or_default();
    let asks_for_injection = document.value()["metadata"]["annotations"]
        .as_object()
        .is_some_and(|all| all.keys().any(|key| key.contains("inject-ca")));
    if (asks_for_injection || !String::from_utf8_lossy(&decoded).contains("BEGIN CERTIFICATE"))
        && let Some(own) = document.edit().pointer_mut(CA_BUNDLE)
    {
        own.clone_from(injected);
    }
}

fn instances(crd: &Value, version: &str, namespace: Option<&str>) -> String {
    collection(
        &format!("{}/{version}", text_at(crd, "/spec/group")),
        text_at(crd, "/spec/names/plural"),
        namespace,
    )
}

impl Run<'_> {
    /// An empty name means all.
    pub(super) async fn may_write_crd(&self, name: &str) -> Result<bool> {
        Ok(self.cluster.may("patch", GROUP, PLURAL, name).await?)
    }

    /// Decides about one CRD. `templated` ones belong to the release, and `crds.policy` is not about them.
    pub(super) async fn review_crd(
        &self,
        document: &mut Document,
        templated: bool,
        may_write_all: bool,
    ) -> Result<Verdict> {
        let name = document.name().to_owned();
        let path = object_path(document.api_version(), PLURAL, None, &name);
        if document.api_version() != format!("{GROUP}/v1") || name.is_empty() {
            let message = format!(
                "{document} has no name, or is not of {GROUP}/v1, the only version that clusters serve"
            );
            return Err(Failure::new(Reason::RenderFailed, message, "use a newer version of the chart"));
        }
        let may_write = may_write_all || self.may_write_crd(&name).await?;
        let live = match self.cluster.get(&path).await {
            Ok(live) if may_write => live,
            Ok(_) | Err(ApiError { code: 403, .. }) => {
                return self.go_without_rights(document, templated).await;
            }
            Err(error) => return Err(error.into()),
        };
        if let Some(live) = &live {
            if !templated && self.chart().spec.crds.policy == CrdPolicy::Create {
                return Ok(Verdict::Leave);
            }
            if let Some(other) =
                release_of(live).filter(|_| !templated && !self.owns(live) && !self.chart().spec.adopt)
            {
                ui::warn(format!("{document} belongs to release `{other}` and is left as it is"));
                return Ok(Verdict::Leave);
            }
            keep_injected_ca(document, live);
            if !self.chart().spec.crds.allow_unsafe {
                self.check_safety(live, document.value(), Instances::All).await?;
            }
        }
        // Also on one from crds/: the last revision may have had it as a template, which helm now drops.
        document.keep();
        let mut object = document.object();
        object.as_object_mut().map(|fields| fields.remove("status"));
        if templated {
            self.mark_as_own(&mut object);
        } else {
            set_metadata(&mut object, "annotations", CRD_SOURCE_ANNOTATION, &self.declared.release());
        }
        Ok(Verdict::Apply(Box::new(Change { path, object, live })))
    }

    async fn go_without_rights(&self, document: &Document, templated: bool) -> Result<Verdict> {
        for api in apis_of(document.value()).iter().step_by(2) {
            let (api_version, kind) = api.rsplit_once('/').unwrap_or_default();
            if self.cluster.resource(api_version, kind).await?.is_none() {
                let message = format!(
                    "this account may not apply {document}, and the cluster does not serve {kind} in {api_version}"
                );
                return Err(Failure::new(
                    Reason::Forbidden,
                    message,
                    format!("have an administrator apply the CRD, or {FORBIDDEN_HINT}"),
                ));
            }
        }
        if templated || self.chart().spec.crds.policy != CrdPolicy::Create {
            ui::warn(
                "this account may not apply CRDs; the cluster serves the chart's kinds, but perhaps with older schemas",
            );
        }
        Ok(Verdict::NoRights)
    }

    pub(super) async fn check_safety(&self, live: &Value, new: &Value, counted: Instances) -> Result<()> {
        let dropped = safety::dropped_versions(live, new);
        let mut problems: Vec<_> = dropped
            .iter()
            .map(|version| format!("it drops version {version}, in which objects may be stored"))
            .collect();
        let scopes = [live, new].map(|crd| text_at(crd, "/spec/scope"));
        if scopes[0] != scopes[1] {
            problems.push(format!("it changes scope from {} to {}", scopes[0], scopes[1]));
        }
        for narrowing in safety::narrowings(live, new) {
            let mut reported = BTreeSet::new();
            let check = |object: Value| {
                if counted == Instances::OfOthers && self.owns(&object) {
                    return;
                }
                let mut pruned = BTreeSet::new();
                safety::pruned_fields(&object, narrowing.schema, "", &mut pruned);
                let name = format!(
                    "{}/{}",
                    text_at(&object, "/metadata/namespace"),
                    text_at(&object, "/metadata/name")
                );
                let fresh = pruned.into_iter().filter(|field| reported.insert(field.clone()));
                problems.extend(fresh.map(|field| {
                    format!("it removes {}, which `{}` uses", &field[1..], name.trim_start_matches('/'))
                }));
            };
            match self.cluster.visit(&instances(live, narrowing.version, None), check).await {
                Err(ApiError { code: 403, .. }) => {
                    let fields: Vec<_> = narrowing.removed.iter().map(|field| &field[1..]).collect();
                    problems.push(format!(
                        "it removes {}, and this account may not list the objects to see if they use that",
                        fields.join(", ")
                    ));
                }
                other => other?,
            }
        }
        if problems.is_empty() {
            return Ok(());
        }
        problems.dedup();
        let message = format!("the change to CRD `{}` could lose data:", text_at(live, "/metadata/name"));
        let hint = "migrate the objects first, or set crds.allowUnsafe: true to accept the loss";
        Err(Failure::new(Reason::UnsafeCRDChange, message, hint).with_detail(&problems.join("\n")))
    }

    /// Applies the changes, and waits until the cluster serves every new kind.
    pub(super) async fn apply_ahead(&self, changes: &[&Change]) -> Result<()> {
        let apply = async |change: &Change| {
            self.changed.set(true);
            let name = format!(
                "{} `{}`",
                text_at(&change.object, "/kind"),
                text_at(&change.object, "/metadata/name")
            );
            self.retire_versions(change).await.map_err(|failure| failure.within(&name))?;
            self.cluster
                .apply(&change.path, &change.object, Write::Real)
                .await
                .map(drop)
                .map_err(|error| Failure::from(error).within(&name))
        };
        for_all(changes.iter().copied(), apply).await?;
        let wanted: Vec<_> = changes.iter().flat_map(|change| apis_of(&change.object)).collect();
        if wanted.is_empty() {
            return Ok(());
        }
        self.cluster.forget_resources();
        self.await_apis(&wanted).await
    }

    /// Discovery lists a kind only once its CRD is Established, and discovery is what helm asks.
    async fn await_apis(&self, wanted: &[String]) -> Result<()> {
        let started = Instant::now();
        loop {
            let served = self.cluster.served_apis().await?;
            self.cluster.forget_resources();
            let Some(missing) = wanted.iter().find(|api| !served.contains(api)) else { return Ok(()) };
            if started.elapsed() > ESTABLISH_TIMEOUT.min(self.chart().spec.step_timeout()) {
                let hint = "`kubectl describe crd` shows why, such as a name that another CRD uses";
                return Err(Failure::new(
                    Reason::NotReady,
                    format!("the CRD of {missing} was not Established in time"),
                    hint,
                ));
            }
            stop::pause((started.elapsed() / 4).max(Duration::from_millis(10))).await?;
        }
    }

    /// The API server keeps a stored version until its objects are rewritten in another, so do that first.
    async fn retire_versions(&self, Change { path, object, live }: &Change) -> Result<()> {
        let (Some(live), Some(storage)) = (live, safety::storage_version(object)) else { return Ok(()) };
        let dropped = safety::dropped_versions(live, object);
        if dropped.is_empty() {
            return Ok(());
        }
        let mut interim = object.clone();
        let old =
            dropped.iter().filter_map(|name| safety::version(live, name)).cloned().map(|mut version| {
                version["storage"] = false.into();
                version
            });
        interim["spec"]["versions"] = each(&object["spec"]["versions"]).cloned().chain(old).collect();
        self.cluster.apply(path, &interim, Write::Real).await?;
        self.await_apis(&apis_of(&interim)).await?;
        let version = text_at(storage, "/name");
        for instance in self.cluster.list_metadata(&instances(object, version, None), "").await? {
            let collection = instances(object, version, instance["metadata"]["namespace"].as_str());
            self.cluster
                .merge_patch(&format!("{collection}/{}", text_at(&instance, "/metadata/name")), &json!({}))
                .await?;
        }
        self.cluster
            .merge_patch(&format!("{path}/status"), &json!({"status": {"storedVersions": [version]}}))
            .await?;
        Ok(())
    }
}
