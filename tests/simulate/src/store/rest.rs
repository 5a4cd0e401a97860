//! The store as an HTTP API.

use std::{collections::BTreeMap, sync::Arc};

use http::{Method, Uri};
use serde_json::{Value, json};

use super::{Cascade, Change, Key, Kind, Object, Refusal, Selector, Store, Written, text};
use crate::names::API_VERSION;

pub struct Request {
    pub method: Method,
    pub selector: Selector,
    pub name: Option<String>,
    pub is_status: bool,
    pub only_metadata: bool,
    /// For a watch: the version after which it begins.
    pub watch_from: Option<u64>,
    pub body: Value,
}

impl Request {
    /// Panics on a request that the fake does not know, so that none is answered by guess.
    pub fn parse(method: Method, uri: &Uri, only_metadata: bool, body: &[u8]) -> Self {
        let prefix = if uri.path().starts_with("/apis/") { 4 } else { 3 };
        let segments = Vec::from_iter(uri.path().split('/').skip(prefix));
        let (namespace, rest) = match segments.as_slice() {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(*namespace), rest),
            rest => (None, rest),
        };
        let kind = rest.first().and_then(|plural| plural.strip_suffix('s')?.parse::<Kind>().ok());
        let kind = kind.unwrap_or_else(|| panic!("the fake API server does not serve {uri}"));
        let query: BTreeMap<_, _> =
            url::form_urlencoded::parse(uri.query().unwrap_or("").as_bytes()).collect();
        let parameter = |name: &str| query.get(name).map_or("", |value| value);
        Self {
            method,
            selector: Selector::new(kind, namespace, parameter("labelSelector"), parameter("fieldSelector")),
            name: rest.get(1).map(|name| (*name).into()),
            is_status: rest.get(2) == Some(&"status"),
            only_metadata,
            watch_from: parameter("resourceVersion").parse().ok().filter(|_| parameter("watch") == "true"),
            body: if body.is_empty() {
                Value::Null
            } else {
                serde_json::from_slice(body).expect("a JSON body")
            },
        }
    }

    fn key(&self) -> Key {
        let name = self.name.as_deref().unwrap_or_else(|| text(&self.body["metadata"]["name"]));
        self.selector.kind.key(self.selector.namespace.as_deref().unwrap_or_default(), name)
    }
}

impl Refusal {
    pub fn encoded(&self) -> String {
        let Self { code, reason, message } = self;
        json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
            .to_string()
    }
}

impl Store {
    /// The body of the answer to any request but a watch. A list has one page.
    pub fn answer(&mut self, request: Request) -> Result<String, Refusal> {
        let key = request.key();
        let object = match request.method {
            Method::GET if request.name.is_none() => return Ok(self.list(&request)),
            Method::GET => self.get(&key).cloned().ok_or_else(|| Refusal::not_found(&key)),
            Method::POST => self.create(&key, request.body),
            Method::PUT => self.update(&key, request.body, request.is_status),
            Method::PATCH if request.body.is_array() => self.edit(&key, request.body),
            Method::PATCH => self.patch(&key, &request.body, request.is_status),
            Method::DELETE => {
                let cascade: Cascade = serde_json::from_value(request.body["propagationPolicy"].clone())
                    .expect("the fake API server needs a propagationPolicy");
                self.delete(&key, cascade, &request.body["preconditions"])
            }
            other => panic!("the fake API server does not know {other}"),
        };
        Ok(object?.encoded(request.only_metadata).into())
    }

    /// A JSON patch.
    fn edit(&mut self, key: &Key, operations: Value) -> Written {
        let mut json = self.get(key).ok_or_else(|| Refusal::not_found(key))?.json.clone();
        let operations: json_patch::Patch = serde_json::from_value(operations).expect("a JSON patch");
        json_patch::patch(&mut json, &operations)
            .map_err(|error| Refusal::new(422, "Invalid", error.to_string()))?;
        self.update(key, json, false)
    }

    /// What is served of our own group. A CRD that is being deleted accepts no new object.
    pub fn discovery(&self) -> String {
        let resource = |crd: &Arc<Object>| {
            let verbs = if crd.is_deleting { json!(["get"]) } else { json!(["get", "create"]) };
            let plural = crd.key.name.split('.').next();
            json!({"name": plural, "singularName": "", "kind": "", "namespaced": true, "verbs": verbs})
        };
        let resources = Vec::from_iter(self.all(Kind::CustomResourceDefinition).map(resource));
        json!({"groupVersion": API_VERSION, "resources": resources}).to_string()
    }

    fn list(&self, Request { selector, only_metadata, .. }: &Request) -> String {
        let found = self.all(selector.kind).filter(|object| selector.matches(object));
        let items = Vec::from_iter(found.map(|object| object.encoded(*only_metadata))).join(",");
        format!(r#"{{"metadata":{{"resourceVersion":"{}"}},"items":[{items}]}}"#, self.version())
    }
}

impl Change {
    /// The line that a watch gets for this, if any.
    pub fn event(&self, selector: &Selector, only_metadata: bool) -> Option<String> {
        let was_selected = self.old.as_ref().is_some_and(|old| selector.matches(old));
        let is_selected = !self.is_removal && selector.matches(&self.new);
        let kind = match (was_selected, is_selected) {
            (false, true) => "ADDED",
            (true, true) => "MODIFIED",
            (true, false) => "DELETED",
            (false, false) => return None,
        };
        Some(format!("{{\"type\":\"{kind}\",\"object\":{}}}\n", self.new.encoded(only_metadata)))
    }
}
