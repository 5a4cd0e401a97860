//! The images and the APIs of a revision, for status and for `list`.

use std::collections::BTreeSet;

use helm_job_api::{names::CONTENTS_ANNOTATION, release_record::Record, report::Contents, text::one_line};
use job_runner_core::{
    Result,
    formats::manifest::Document,
    record::{Body, History},
    redact,
};
use kube::api::Patch;
use serde_json::json;

use crate::{
    images::{Place, visit_images},
    run::ReleaseRun,
    secrets,
    store::{self, OwnKind},
};

/// Nothing in them is masked.
pub fn of(revision: u32, body: &Body) -> Result<Contents> {
    let (mut images, mut apis) = (BTreeSet::new(), BTreeSet::new());
    body.visit_documents(|mut document: Document| {
        apis.insert(format!("{}/{}", document.api_version(), document.kind()));
        if document.is_crd() || document.is(("", "Secret")) {
            return;
        }
        visit_images(document.edit(), &[], &mut |found| {
            // An argument or a setting may hold an image that an operator starts, or any other address.
            if found.is_certain() || found.is_named && found.is_likely && found.place != Place::Image {
                images.insert(found.text.to_owned());
            }
            None
        });
    })?;
    Ok(Contents {
        revision,
        images: images.into_iter().collect(),
        apis: apis.into_iter().collect(),
        is_on_input: false,
    })
}

/// The revision's secrets are learnt, so that [`masked`] hides them.
pub async fn of_record(run: &ReleaseRun<'_>, history: &History, record: &Record) -> Result<Contents> {
    secrets::learn_of(run, history, record, None).await;
    of(record.revision, &*history.body_of(run.target, record).await?)
}

pub fn masked(text: &str) -> String {
    one_line(&redact::text(text))
}

/// Whether the operator lacks those of this revision.
pub(crate) fn are_wanted(run: &ReleaseRun<'_>, revision: u32) -> bool {
    run.request().is_some_and(|request| request.contents_revision != revision)
}

/// Adds them to the report of a run in a Job. Where that fails, status says that they are not known. They take no room
/// from a cause, a drift or a warning, so only a run that `has_deployed` may have them in the report itself.
pub(crate) async fn report(run: &ReleaseRun<'_>, found: Contents, has_deployed: bool) {
    let Some(request) = run.request() else { return };
    let [images, apis] = [&found.images, &found.apis]
        .map(|all| Vec::from_iter(BTreeSet::from_iter(all.iter().map(|it| masked(it)))));
    let contents = Contents { images, apis, ..found };
    let text = json!(contents).to_string();
    let has_room = has_deployed && run.report().warnings.is_empty();
    if text.len() <= Contents::BYTES_IN_REPORT && (has_room || request.contents_secret.is_empty()) {
        run.report().contents = Some(contents);
    } else if text.len() <= Contents::MOST_BYTES && !request.contents_secret.is_empty() {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {CONTENTS_ANNOTATION: text}}}));
        let namespace = run.chart().own_namespace();
        if store::patch(run.home, OwnKind::RunInput, namespace, &request.contents_secret, &patch)
            .await
            .is_ok()
        {
            let revision = contents.revision;
            run.report().contents = Some(Contents { revision, is_on_input: true, ..Contents::default() });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_images_of_objects_and_hooks_are_found_and_other_addresses_are_not() {
        let manifest = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      initContainers: [{image: busybox}]
      containers:
        - image: ghcr.io/shop/web:1.2
          args: [--sidecar-image=quay.io/shop/proxy:3, --upstream=kube-system/dns:53]
---
apiVersion: example.com/v1beta1
kind: Database
metadata: {name: db}
spec: {image: 'postgres:17', logo: {image: logo.png}}
---
apiVersion: v1
kind: Secret
metadata: {name: hidden}
stringData: {image: 'private/thing:1'}
";
        let hook =
            "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{image: 'migrate:2'}]}}";
        let body = json!({"info": {}, "manifest": manifest, "hooks": [{"manifest": hook}]}).to_string();
        let found = of(3, &serde_json::from_str(&body).unwrap()).unwrap();
        assert_eq!(
            found.images,
            ["busybox", "ghcr.io/shop/web:1.2", "migrate:2", "postgres:17", "quay.io/shop/proxy:3"]
        );
        assert_eq!(found.apis, ["apps/v1/Deployment", "example.com/v1beta1/Database", "v1/Pod", "v1/Secret"]);
    }
}
