//! From a stream of YAML documents to objects, and back.

use std::rc::Rc;

use serde_json::{Value, json};

use super::{Document, SOURCE_ANNOTATION, annotation, helm_rewrite, set_metadata, text_at};
use crate::{
    formats::{packed::Packed, yaml},
    limits,
};

/// Splits a stream where helm does, at lines that start with `---`. Lists give their items.
pub fn parse(stream: &str) -> Result<Vec<Document>, yaml::Error> {
    documents(stream).collect()
}

/// The same, one at a time.
pub fn documents(stream: &str) -> impl Iterator<Item = Result<Document, yaml::Error>> {
    parse_lazily(stream, |text| parse_chunk(text, |_| {}))
}

/// The same for what helm hands to a post-renderer, one document at a time.
pub fn parse_from_helm(stream: &str) -> impl Iterator<Item = Result<Document, yaml::Error>> {
    let mut anchors = helm_rewrite::Anchors::default();
    parse_lazily(stream, move |text| {
        let documents = parse_chunk(text, helm_rewrite::undo)
            .or_else(|error| anchors.resolve(text).map(unwrap).ok_or(error));
        anchors.note(text);
        documents
    })
}

/// Holds all the texts of a manifest, or of a revision's hooks, to the limits together.
#[derive(Default)]
pub struct Tally {
    objects: usize,
    from_aliases: u64,
}

impl Tally {
    /// `documents` are those of `text`, packed.
    pub fn add(&mut self, text: &str, documents: &[Document]) -> Result<(), yaml::Error> {
        let lists = documents.chunk_by(share_a_list).filter_map(|items| items[0].list.as_deref());
        let size: usize = documents.iter().map(Document::size).chain(lists.map(Packed::size)).sum();
        // Without aliases, nothing grows as much by being packed.
        self.from_aliases += size.saturating_sub(4 * text.len()) as u64;
        self.objects += documents.len();
        let cause = if self.objects > limits::MANIFEST_OBJECTS {
            format!("there are more objects than the limit of {}", limits::MANIFEST_OBJECTS)
        } else if self.from_aliases > limits::ALIAS_BYTES {
            format!("aliases expand past the limit of {}", limits::show(limits::ALIAS_BYTES))
        } else {
            return Ok(());
        };
        Err(yaml::Error { line: 1, cause })
    }
}

fn share_a_list(first: &Document, second: &Document) -> bool {
    first.list.as_ref().zip(second.list.as_ref()).is_some_and(|(first, second)| Rc::ptr_eq(first, second))
}

fn parse_lazily<'a>(
    stream: &'a str,
    mut parse: impl FnMut(&'a str) -> Result<Vec<Document>, yaml::Error>,
) -> impl Iterator<Item = Result<Document, yaml::Error>> {
    let (mut start, mut tally) = (0, Tally::default());
    stream.match_indices("\n---").map(|(at, _)| at + 1).chain([stream.len()]).flat_map(move |end| {
        let (before, chunk) = stream[..end].split_at(std::mem::replace(&mut start, end));
        let counted = |mut documents: Vec<Document>| {
            documents.iter_mut().for_each(Document::pack);
            tally.add(chunk, &documents).map(|()| documents)
        };
        match parse(chunk.strip_prefix("---").unwrap_or(chunk)).and_then(counted) {
            Ok(documents) => documents.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(yaml::Error { line: before.matches('\n').count() + error.line, ..error })],
        }
    })
}

fn parse_chunk(text: &str, mend: fn(&mut Document)) -> Result<Vec<Document>, yaml::Error> {
    yaml::check_size(text)?;
    let values = yaml::documents(text)?;
    let is_alone = values.len() == 1;
    let mut documents = Vec::new();
    for value in values {
        let text = text.trim_start_matches(['\r', '\n']).into();
        let mut document = Document { text, edited: false, ..Document::new(value) };
        // Written as it is, a key that starts with dashes would be a separator.
        if !is_alone || document.text.starts_with("---") {
            document.edit();
        }
        mend(&mut document);
        documents.extend(unwrap(document));
    }
    if documents.iter().any(|document| !document.value.is_object()) {
        return Err(yaml::Error { line: 1, cause: "a document is not a Kubernetes object".into() });
    }
    Ok(documents)
}

fn is_list(value: &Value) -> bool {
    let items = value.get("items");
    value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))
        && items.is_some_and(|items| items.is_array() || items.is_null())
}

/// The document, or if it is a List, its items.
fn unwrap(mut document: Document) -> Vec<Document> {
    if !is_list(&document.value) {
        return vec![document];
    }
    let items = take_items(document.edit());
    let list = Rc::new(Packed::new(document.object()));
    let item = |mut value: Value| {
        if let Some(source) = annotation(&document.value, SOURCE_ANNOTATION).filter(|_| value.is_object()) {
            set_metadata(&mut value, "annotations", SOURCE_ANNOTATION, source);
        }
        Document { text: document.text.clone(), list: Some(list.clone()), ..Document::new(value) }
    };
    let mut items: Vec<_> = items.into_iter().map(item).collect();
    if let Some(last) = items.last_mut() {
        last.final_block = document.final_block;
    }
    items
}

/// Also those of Lists within it. An item of a `ConfigMapList` need not say that it is a ConfigMap.
fn take_items(list: &mut Value) -> Vec<Value> {
    let Value::Array(items) = list["items"].take() else { return Vec::new() };
    let mut found = Vec::new();
    for mut item in items.into_iter().filter(|item| !item.is_null()) {
        if item.is_object() && item["kind"].is_null() && item["apiVersion"].is_null() {
            item["kind"] = text_at(list, "/kind").trim_end_matches("List").into();
            item["apiVersion"] = list["apiVersion"].clone();
        }
        if is_list(&item) { found.extend(take_items(&mut item)) } else { found.push(item) }
    }
    found
}

/// A stream for helm, in which items are in their Lists again.
pub fn join<'a>(documents: impl IntoIterator<Item = &'a Document>) -> String {
    let documents: Vec<_> = documents.into_iter().collect();
    let mut stream = String::new();
    for group in documents.chunk_by(|first, second| share_a_list(first, second)) {
        let Some(list) = &group[0].list else {
            write(&mut stream, group[0]);
            continue;
        };
        let mut list = list.to_value();
        list["items"] = json!(Vec::from_iter(group.iter().map(|item| item.object())));
        if let Some(source) = group[0].annotation(SOURCE_ANNOTATION) {
            set_metadata(&mut list, "annotations", SOURCE_ANNOTATION, source);
        }
        write(&mut stream, &Document { text: group[0].text.clone(), ..Document::new(list) });
    }
    stream
}

/// A stream with each object as a document of its own.
pub fn join_items(documents: &[Document]) -> String {
    let mut stream = String::new();
    documents.iter().for_each(|document| write(&mut stream, document));
    stream
}

fn write(stream: &mut String, document: &Document) {
    stream.push_str("---\n");
    stream.push_str(&document.text);
    if document.edited {
        stream.push_str(&yaml::to_string(&document.read()));
    } else if !stream.ends_with('\n') {
        stream.push('\n');
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::any_value;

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
        let documents = parse("kind: List\nitems: [{kind: A}, {kind: BList, items: [{}]}]").unwrap();
        assert_eq!(documents.iter().map(Document::kind).collect::<Vec<_>>(), ["A", "B"]);
        assert_eq!(parse("a: 1\n---\nb: 1\nc: d: e\n").unwrap_err().line, 4);
    }

    #[test]
    fn what_would_be_a_huge_tree_is_refused_by_its_limit() {
        let with = |item: &str, count| format!("kind: A\n---\nkind: B\nx: [{}]\n", item.repeat(count));
        let aliases = format!("a: &a [{}]\nb: [{}]\n", "{},".repeat(400), "*a,".repeat(400));
        for (stream, line, cause) in [
            (with("{},", limits::DOCUMENT_MAPS), 2, "more maps than the limit of 100000"),
            (with("0,", limits::DOCUMENT_VALUES), 2, "more values than the limit of 1000000"),
            (
                format!("---\na: &a {}\nb: [{}]\n", "x".repeat(20_000), "*a,".repeat(400)).repeat(3),
                7,
                "past the limit of 16 MiB",
            ),
            (aliases, 1, "more maps than the limit of 100000"),
            ("--- {}\n".repeat(limits::MANIFEST_OBJECTS + 1), 50_001, "more objects than the limit of 50000"),
        ] {
            for error in [parse(&stream).err(), parse_from_helm(&stream).find_map(Result::err)] {
                let error = error.unwrap();
                assert!(error.line == line && error.cause.ends_with(cause), "{error:?}");
            }
        }
        assert_eq!(parse(&with("{},", limits::DOCUMENT_MAPS - 1)).unwrap().len(), 2);
    }

    #[test]
    fn only_the_list_says_whether_its_items_are_hooks() {
        let hook = "metadata: {annotations: {helm.sh/hook: test}}";
        let stream = format!(
            "kind: List\n{hook}\nitems: [{{kind: A}}]\n---\nkind: List\nitems: [{{kind: A, {hook}}}]"
        );
        assert_eq!(parse(&stream).unwrap().iter().map(Document::is_hook).collect::<Vec<_>>(), [true, false]);
    }

    #[test]
    fn a_kept_item_gets_a_list_of_its_own() {
        let mut items = parse("kind: List\nitems: [{kind: A}, {kind: B}]").unwrap();
        assert!(items[1].keep() && !items[1].keep());
        let lists = yaml::documents(&join(&items)).unwrap();
        let policies: Vec<_> = lists.iter().map(|list| annotation(list, "helm.sh/resource-policy")).collect();
        assert_eq!(policies, [None, Some("keep")]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn lists_are_joined_as_they_were_read(lists in prop::collection::vec(prop::collection::vec(any_value(), 1..3), 0..4)) {
            let list = |specs: Vec<Value>| {
                json!({"kind": "List", "items": Value::from_iter(specs.into_iter().map(|spec| json!({"kind": "A", "spec": spec})))})
            };
            let lists: Vec<_> = lists.into_iter().map(list).collect();
            let stream: String = lists.iter().map(|list| format!("---\n{}", yaml::to_string(list))).collect();
            prop_assert_eq!(yaml::documents(&join(&parse(&stream).unwrap())).unwrap(), lists);
        }
    }
}
