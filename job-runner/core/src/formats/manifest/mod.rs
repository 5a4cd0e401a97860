//! Rendered manifests, document by document. A document that nothing edits keeps its exact text.

mod endings;
mod helm_rewrite;
mod hook;
mod stream;

use std::{borrow::Cow, rc::Rc};

pub use endings::Ending;
pub use helm_job_api::json::{each, text_at};
pub use helm_job_api::names::{RELEASE_NAME_ANNOTATION, RELEASE_NAMESPACE_ANNOTATION};
use helm_job_api::text::one_line;
pub use helm_rewrite::restore;
pub use hook::{Event, Hook};
use serde_json::{Value, json};
pub use stream::{Tally, documents, join, join_items, parse, parse_from_helm};

use super::packed::Packed;

/// Helm's own field manager, so that helm never conflicts with what we wrote.
pub const FIELD_MANAGER: &str = "helm";
pub const KEEP_ANNOTATION: &str = "helm.sh/resource-policy";
pub const HOOK_ANNOTATION: &str = "helm.sh/hook";
/// Helm 4 adds this before post-rendering and removes it after.
pub const SOURCE_ANNOTATION: &str = "postrenderer.helm.sh/postrender-filename";

#[derive(Clone, Debug)]
pub struct Document {
    value: Packed,
    /// The text as it came, or after an edit only its leading comments.
    text: Rc<str>,
    edited: bool,
    /// The List that this is an item of, without its items. Helm reads hooks and policies from the List alone.
    list: Option<Rc<Packed>>,
    /// See [`Self::final_block`].
    final_block: Option<String>,
}

/// What tells one object of a release from another, whatever its API version.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Deserialize, serde::Serialize)]
pub struct ObjectId {
    pub kind: String,
    pub name: String,
    pub namespace: String,
    pub group: String,
}

impl ObjectId {
    /// Of a kind in the core API group.
    pub fn core(kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.into(), name: name.into(), namespace: namespace.into(), group: String::new() }
    }
}

/// The `group/version` and `group/version/Kind` that a CRD serves.
pub fn apis_of(crd: &Value) -> Vec<String> {
    let served = each(&crd["spec"]["versions"]).filter(|version| version["served"] == true);
    let versions =
        served.map(|version| format!("{}/{}", text_at(crd, "/spec/group"), text_at(version, "/name")));
    versions.flat_map(|api| [format!("{api}/{}", text_at(crd, "/spec/names/kind")), api]).collect()
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

/// Sets a label or an annotation, replacing a `metadata` or a section that is not a map.
pub fn set_metadata(object: &mut Value, section: &str, key: &str, value: &str) {
    let mut node = object;
    for step in ["metadata", section, key] {
        if !node.is_object() {
            *node = json!({});
        }
        node = &mut node[step];
    }
    *node = value.into();
}

impl Document {
    pub fn new(value: Value) -> Self {
        Self { value: value.into(), text: Rc::default(), edited: true, list: None, final_block: None }
    }

    /// The document keeps the tree. See [`Packed`].
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The same for one look.
    pub fn read(&self) -> Cow<'_, Value> {
        self.value.read()
    }

    pub fn pack(&mut self) {
        self.value.pack();
    }

    /// Roughly, in bytes.
    pub fn size(&self) -> usize {
        self.value.size()
    }

    /// Keeps a Secret's data out of every message from here on.
    pub fn register_if_secret(&self) {
        if self.kind() == "Secret" {
            crate::redact::register_if_secret(&self.read());
        }
    }

    /// See [`Packed::head`].
    pub fn own_head(&self) -> &Value {
        self.value.head()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        annotation(self.value.head(), key)
    }

    /// The document will be written out from its value.
    pub fn edit(&mut self) -> &mut Value {
        self.drop_text();
        &mut self.value
    }

    /// Takes a new value, which stays a tree until [`Self::pack`].
    pub fn set(&mut self, value: Value) {
        self.drop_text();
        self.value = value.into();
    }

    fn drop_text(&mut self) {
        if !std::mem::replace(&mut self.edited, true) {
            let sources = self.text.split_inclusive('\n').take_while(|line| line.starts_with("# Source: "));
            self.text = String::from_iter(sources).into();
        }
    }

    /// Takes a new value, and keeps the text if it is the same.
    pub fn replace(&mut self, value: Value) {
        if value != *self.read() {
            self.set(value);
            self.pack();
        }
    }

    /// The object as the API server should get it.
    pub fn object(&self) -> Value {
        let mut object = self.value.to_value();
        if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations")
            && annotations.remove(SOURCE_ANNOTATION).is_some()
            && annotations.is_empty()
        {
            object["metadata"].as_object_mut().map(|metadata| metadata.remove("annotations"));
        }
        object
    }

    /// The template that helm says this came from.
    pub fn source(&self) -> Option<&str> {
        self.annotation(SOURCE_ANNOTATION).or_else(|| self.text.lines().next()?.strip_prefix("# Source: "))
    }

    pub fn is_in_list(&self) -> bool {
        self.list.is_some()
    }

    /// Makes this an item of the List that `other` is in, or of none.
    pub fn share_list_with(&mut self, other: &Self) {
        self.list.clone_from(&other.list);
        if self.is_in_list() {
            self.edit();
        }
    }

    /// What helm reads its own annotations from.
    fn head(&self) -> &Value {
        self.list.as_deref().unwrap_or(&self.value).head()
    }

    pub fn api_version(&self) -> &str {
        text_at(self.value.head(), "/apiVersion")
    }

    pub fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub fn kind(&self) -> &str {
        text_at(self.value.head(), "/kind")
    }

    /// Its `generateName`.
    pub fn name_prefix(&self) -> &str {
        text_at(self.value.head(), "/metadata/generateName")
    }

    pub fn name(&self) -> &str {
        text_at(self.value.head(), "/metadata/name")
    }

    pub fn namespace_or<'a>(&'a self, default: &'a str) -> &'a str {
        Some(text_at(self.value.head(), "/metadata/namespace"))
            .filter(|own| !own.is_empty())
            .unwrap_or(default)
    }

    pub fn id(&self, release_namespace: &str) -> ObjectId {
        let namespace = if self.holds_other_objects() { "" } else { self.namespace_or(release_namespace) };
        ObjectId {
            kind: self.kind().into(),
            name: self.name().into(),
            namespace: namespace.into(),
            group: self.group().into(),
        }
    }

    pub fn is(&self, (group, kind): (&str, &str)) -> bool {
        self.kind() == kind && self.group() == group
    }

    pub fn is_crd(&self) -> bool {
        self.is(("apiextensions.k8s.io", "CustomResourceDefinition"))
    }

    pub fn is_namespace(&self) -> bool {
        self.is(("", "Namespace"))
    }

    /// Whether deleting this would delete other objects with it.
    pub fn holds_other_objects(&self) -> bool {
        self.is_crd() || self.is_namespace()
    }

    /// Whether this is a PersistentVolume or a PersistentVolumeClaim.
    pub fn holds_data(&self) -> bool {
        self.is(("", "PersistentVolumeClaim")) || self.is(("", "PersistentVolume"))
    }

    pub fn is_secret_or_config_map(&self) -> bool {
        self.is(("", "Secret")) || self.is(("", "ConfigMap"))
    }

    pub fn is_hook(&self) -> bool {
        annotation(self.head(), HOOK_ANNOTATION).is_some()
    }

    /// When this runs as a hook. It never does if it is none.
    pub fn hook(&self) -> Hook {
        Hook::of(self.head())
    }

    /// Helm's uninstall keeps an object with any policy, however it is spelt.
    pub fn is_kept(&self) -> bool {
        [self.head(), self.value.head()].iter().any(|object| annotation(object, KEEP_ANNOTATION).is_some())
    }

    /// Tells helm never to delete this object. Gives whether that is a change.
    pub fn keep(&mut self) -> bool {
        let lacks_it = |object: &Value| annotation(object, KEEP_ANNOTATION) != Some("keep");
        let is_change = lacks_it(self.value.head()) || lacks_it(self.head());
        if is_change {
            set_metadata(self.edit(), "annotations", KEEP_ANNOTATION, "keep");
            // The item leaves its List for one of its own.
            self.list.iter_mut().for_each(|list| {
                set_metadata(Rc::<Packed>::make_mut(list), "annotations", KEEP_ANNOTATION, "keep")
            });
            self.pack();
        }
        is_change
    }
}

impl std::fmt::Display for Document {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (self.name(), self.name_prefix()) {
            ("", prefix) if !prefix.is_empty() => {
                write!(f, "{} `{}*`", one_line(self.kind()), one_line(prefix))
            }
            (name, _) => write!(f, "{} `{}`", one_line(self.kind()), one_line(name)),
        }
    }
}
