//! Helm's records of a release.

use std::collections::BTreeSet;

use base64::prelude::*;
use flate2::read::GzDecoder;
use serde_json::Value;

use crate::Object;

#[derive(Clone, Copy)]
pub struct Record<'a>(pub &'a Value);

impl<'a> Record<'a> {
    pub fn of(object: &'a Value) -> Option<Self> {
        (object.label("owner") == Some("helm")).then_some(Self(object))
    }

    pub fn revision(self) -> u64 {
        self.0.label("version").and_then(|text| text.parse().ok()).unwrap_or_default()
    }

    pub fn status(self) -> &'a str {
        self.0.label("status").unwrap_or_default()
    }

    pub fn is_deployed(self) -> bool {
        self.status() == "deployed"
    }

    /// Null if it cannot be read.
    pub fn body(self) -> Value {
        let read = || {
            let text = BASE64_STANDARD.decode(self.0.text("/data/release")).ok()?;
            serde_json::from_reader(GzDecoder::new(&BASE64_STANDARD.decode(text).ok()?[..])).ok()
        };
        read().unwrap_or_default()
    }

    /// Without the hooks.
    pub fn objects(self) -> Vec<Value> {
        serde_saphyr::from_multiple(self.body().text("/manifest")).unwrap_or_default()
    }

    pub fn objects_and_hooks(self) -> Vec<Value> {
        let body = self.body();
        let hooks =
            body.items("/hooks").iter().filter_map(|it| serde_saphyr::from_str(it.text("/manifest")).ok());
        self.objects().into_iter().chain(hooks).collect()
    }

    /// Of its pods' containers.
    pub fn images(self) -> BTreeSet<String> {
        let objects = self.objects_and_hooks();
        let containers = objects.iter().flat_map(|object| {
            [object.items("/spec/containers"), object.items("/spec/template/spec/containers")]
                .into_iter()
                .flatten()
        });
        containers.map(|container| container.text("/image").into()).collect()
    }

    pub fn chart_version(self) -> String {
        self.body().text("/chart/metadata/version").into()
    }
}
