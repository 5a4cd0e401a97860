//! Rendered manifests, document by document. A document that nothing edits keeps its exact text.

use serde_json::{Value, json};

use crate::formats::yaml;

pub const KEEP_ANNOTATION: &str = "helm.sh/resource-policy";
pub const HOOK_ANNOTATION: &str = "helm.sh/hook";
pub const RELEASE_NAME_ANNOTATION: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE_ANNOTATION: &str = "meta.helm.sh/release-namespace";
/// Helm 4 adds this before post-rendering and removes it after.
pub const SOURCE_ANNOTATION: &str = "postrenderer.helm.sh/postrender-filename";

#[derive(Clone, Debug)]
pub struct Document {
    value: Value,
    /// The text as it came, or after an edit only its leading comments.
    text: String,
    edited: bool,
}

/// What tells one object of a release from another, whatever its API version.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId {
    pub kind: String,
    pub name: String,
    pub namespace: String,
    pub group: String,
}

/// Splits a stream where helm does, at lines that start with `---`. Lists give their items.
pub fn parse(stream: &str) -> Result<Vec<Document>, yaml::Error> {
    parse_lazily(stream).collect()
}

/// The same, one document at a time.
pub fn parse_lazily(stream: &str) -> impl Iterator<Item = Result<Document, yaml::Error>> {
    let mut start = 0;
    stream.match_indices("\n---").map(|(at, _)| at + 1).chain([stream.len()]).flat_map(move |end| {
        let (before, chunk) = stream[..end].split_at(std::mem::replace(&mut start, end));
        match parse_chunk(chunk.strip_prefix("---").unwrap_or(chunk)) {
            Ok(documents) => documents.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(yaml::Error { line: before.matches('\n').count() + error.line, ..error })],
        }
    })
}

fn parse_chunk(text: &str) -> Result<Vec<Document>, yaml::Error> {
    let values = yaml::documents(text)?;
    let is_whole = values.len() == 1 && !is_list(&values[0]);
    let document = |value: Value| {
        if !value.is_object() {
            return Err(yaml::Error { line: 1, cause: "a document is not a Kubernetes object".into() });
        }
        let mut document =
            Document { value, text: text.trim_start_matches(['\r', '\n']).into(), edited: false };
        if !is_whole {
            document.edit();
        }
        Ok(document)
    };
    values.into_iter().flat_map(items).map(document).collect()
}

pub fn is_list(value: &Value) -> bool {
    let items = value.get("items");
    value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))
        && items.is_some_and(|items| items.is_array() || items.is_null())
}

fn items(mut value: Value) -> Vec<Value> {
    if !is_list(&value) {
        return vec![value];
    }
    let Value::Array(mut listed) = value["items"].take() else { return Vec::new() };
    // Helm's uninstall reads the list's own policy, and that must still hold for its items.
    if let Some(policy) = annotation(&value, KEEP_ANNOTATION) {
        listed
            .iter_mut()
            .filter(|item| item.is_object())
            .for_each(|item| set_metadata(item, "annotations", KEEP_ANNOTATION, policy));
    }
    listed.into_iter().filter(|item| !item.is_null()).flat_map(items).collect()
}

pub fn join<'a>(documents: impl IntoIterator<Item = &'a Document>) -> String {
    let mut stream = String::new();
    for document in documents {
        stream.push_str("---\n");
        stream.push_str(&document.text);
        if document.edited {
            stream.push_str(&yaml::to_string(&document.value));
        } else if !stream.ends_with('\n') {
            stream.push('\n');
        }
    }
    stream
}

/// The string at a pointer, or an empty one.
pub fn text_at<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The items of a value that should be a list.
pub fn each(value: &Value) -> std::slice::Iter<'_, Value> {
    value.as_array().map_or(&[][..], Vec::as_slice).iter()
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
        Self { value, text: String::new(), edited: true }
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The document will be written out from its value.
    pub fn edit(&mut self) -> &mut Value {
        if !std::mem::replace(&mut self.edited, true) {
            self.text =
                self.text.split_inclusive('\n').take_while(|line| line.starts_with("# Source: ")).collect();
        }
        &mut self.value
    }

    /// Takes a new value, and keeps the text if it is the same.
    pub fn replace(&mut self, value: Value) {
        if value != self.value {
            *self.edit() = value;
        }
    }

    /// The object as the API server should get it.
    pub fn object(&self) -> Value {
        let mut object = self.value.clone();
        if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations")
            && annotations.remove(SOURCE_ANNOTATION).is_some()
            && annotations.is_empty()
        {
            object["metadata"].as_object_mut().map(|metadata| metadata.remove("annotations"));
        }
        object
    }

    /// Undoes what Helm 4 changed by rewriting the document for the post-renderer: folded scalars gain line
    /// breaks, and its own annotation reaches every alias of an anchored `annotations`.
    pub fn undo_helm_rewrite(&mut self) {
        fn remove(node: &mut Value) {
            match node {
                Value::Object(fields) => {
                    fields.remove(SOURCE_ANNOTATION);
                    fields.values_mut().for_each(remove);
                }
                Value::Array(items) => items.iter_mut().for_each(remove),
                _ => {}
            }
        }
        let Some(source) = annotation(&self.value, SOURCE_ANNOTATION).map(String::from) else { return };
        let is_folded = |line: &str| {
            line.trim_end_matches(['+', '-']).trim_end_matches(char::is_numeric).ends_with(" >")
                || line.contains(" # ") && line.contains(": >")
        };
        let has_aliases = self.text.contains('&') && self.text.contains('*');
        if !self.edited
            && self.text.lines().any(is_folded)
            && let Some(original) = yaml::before_go_wrote(&self.text)
        {
            self.replace(original);
        }
        if has_aliases {
            let mut value = self.value.clone();
            remove(&mut value);
            set_metadata(&mut value, "annotations", SOURCE_ANNOTATION, &source);
            self.replace(value);
        }
    }

    /// The template that `helm template` says this came from.
    pub fn source(&self) -> Option<&str> {
        self.text.lines().next()?.strip_prefix("# Source: ")
    }

    pub fn api_version(&self) -> &str {
        text_at(&self.value, "/apiVersion")
    }

    pub fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub fn kind(&self) -> &str {
        text_at(&self.value, "/kind")
    }

    pub fn name(&self) -> &str {
        text_at(&self.value, "/metadata/name")
    }

    pub fn namespace_or<'a>(&'a self, default: &'a str) -> &'a str {
        Some(text_at(&self.value, "/metadata/namespace")).filter(|own| !own.is_empty()).unwrap_or(default)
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

    pub fn is_crd(&self) -> bool {
        self.kind() == "CustomResourceDefinition" && self.group() == "apiextensions.k8s.io"
    }

    pub fn is_namespace(&self) -> bool {
        self.kind() == "Namespace" && self.group().is_empty()
    }

    /// Whether deleting this would delete other objects with it.
    pub fn holds_other_objects(&self) -> bool {
        self.is_crd() || self.is_namespace()
    }

    pub fn is_hook(&self) -> bool {
        annotation(&self.value, HOOK_ANNOTATION).is_some()
    }

    /// Whether this is a hook for an event such as `install`, before or after it.
    pub fn is_hook_for(&self, event: &str) -> bool {
        annotation(&self.value, HOOK_ANNOTATION).is_some_and(|events| events.contains(event))
    }

    /// Helm's uninstall spares an object with any policy, however it is spelt.
    pub fn is_kept(&self) -> bool {
        annotation(&self.value, KEEP_ANNOTATION).is_some()
    }

    /// Whether the document is no longer the text it was read from, as an item of a list is not.
    pub fn is_edited(&self) -> bool {
        self.edited
    }

    /// Tells helm never to delete this object.
    pub fn keep(&mut self) {
        if annotation(&self.value, KEEP_ANNOTATION) != Some("keep") {
            set_metadata(self.edit(), "annotations", KEEP_ANNOTATION, "keep");
        }
    }
}

impl std::fmt::Display for Document {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} `{}`", self.kind(), self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn untouched_documents_keep_their_text_and_edited_ones_their_source() {
        let untouched = "---\n# Source: a\nkind:   A # note\nx: &a no\nb: |+\n  t\n\n";
        let mut documents =
            parse(&format!("{untouched}---\n# only a comment\n---\n# Source: b\nkind: B\nmetadata:\n"))
                .unwrap();
        documents[1].keep();
        let edited =
            "---\n# Source: b\nkind: B\nmetadata:\n  annotations:\n    helm.sh/resource-policy: keep\n";
        assert_eq!(join(&documents), format!("{untouched}{edited}"));
    }

    #[test]
    fn lists_give_their_items_and_errors_their_line() {
        let documents = parse("kind: List\nitems: [{kind: A}, {kind: BList, items: [{kind: B}]}]").unwrap();
        assert_eq!(documents.iter().map(Document::kind).collect::<Vec<_>>(), ["A", "B"]);
        assert_eq!(parse("a: 1\n---\nb: 1\nc: d: e\n").unwrap_err().line, 4);
    }
}
