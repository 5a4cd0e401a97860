//! Undoing what Helm 4 changes when it rewrites a chart's documents for a post-renderer.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{Document, Ending, SOURCE_ANNOTATION, annotation, endings, set_metadata};
use crate::formats::yaml;

/// Stands for a key that helm added, so that it hides nothing.
const SET_ASIDE: &str = "added-by-helm";

fn remove_key(node: &mut Value, key: &str) {
    match node {
        Value::Object(fields) => {
            fields.remove(key);
            fields.values_mut().for_each(|child| remove_key(child, key));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| remove_key(item, key)),
        _ => {}
    }
}

/// The text with the key that helm added for its annotation set aside. Helm does not see through a merge
/// key, so its `annotations` or `metadata` hides the merged one.
fn with_merged_metadata(document: &Document) -> Option<String> {
    let has_one_key = |node: &Value| node.as_object().is_some_and(|fields| fields.len() == 1);
    let (metadata, text) = (&document.value["metadata"], &document.text);
    if !text.contains("<<") || !has_one_key(&metadata["annotations"]) {
        return None;
    }
    let key = if has_one_key(metadata) { "metadata:" } else { "annotations:" };
    let at = text[..text.find(SOURCE_ANNOTATION)?].rfind(key)?;
    Some(format!("{}{SET_ASIDE}:{}", &text[..at], &text[at + key.len()..]))
}

/// Folded scalars gain line breaks, merged metadata is hidden, and helm's own annotation reaches every alias
/// of an anchored `annotations`.
pub(super) fn undo(document: &mut Document) {
    let Some(source) = annotation(&document.value, SOURCE_ANNOTATION).map(String::from) else { return };
    document.final_block = endings::final_block(&document.text);
    let is_folded = |line: &str| {
        line.trim_end_matches(['+', '-']).trim_end_matches(char::is_numeric).ends_with(" >")
            || line.contains(" # ") && line.contains(": >")
    };
    let has_aliases = document.text.contains('&') && document.text.contains('*');
    let unmasked = with_merged_metadata(document);
    let is_misread = !document.edited && (unmasked.is_some() || document.text.lines().any(is_folded));
    if !is_misread && !has_aliases {
        return;
    }
    let original = is_misread.then(|| yaml::before_go_wrote(unmasked.as_deref().unwrap_or(&document.text)));
    let mut value = original.flatten().unwrap_or_else(|| document.value.to_value());
    [SET_ASIDE, SOURCE_ANNOTATION].iter().for_each(|key| remove_key(&mut value, key));
    set_metadata(&mut value, "annotations", SOURCE_ANNOTATION, &source);
    document.replace(value);
}

/// Helm makes a document of each item of a List, which parts an alias from its anchor in an earlier item.
#[derive(Default)]
pub(super) struct Anchors<'a> {
    /// The texts so far that may define one.
    definers: Vec<&'a str>,
}

/// The words after `sign`, which are all the anchors or aliases of a text, and perhaps more.
fn names(text: &str, sign: char) -> impl Iterator<Item = &str> {
    let is_in_name = |character: char| character.is_alphanumeric() || "-_".contains(character);
    let after_signs = text.split(sign).skip(1);
    after_signs
        .filter_map(move |rest| rest.split(|it| !is_in_name(it)).next())
        .filter(|name| !name.is_empty())
}

impl<'a> Anchors<'a> {
    pub fn note(&mut self, text: &'a str) {
        self.definers.extend(names(text, '&').next().map(|_| text));
    }

    /// Reads a text as the last item of a list that begins with the texts whose anchors it needs.
    pub fn resolve(&self, text: &str) -> Option<Document> {
        let (mut missing, mut items): (HashSet<_>, _) = (names(text, '*').collect(), vec![text]);
        for definer in self.definers.iter().rev() {
            if names(definer, '&').filter(|name| missing.remove(name)).count() > 0 {
                let own: HashSet<_> = names(definer, '&').collect();
                missing.extend(names(definer, '*').filter(|name| !own.contains(name)));
                items.push(definer);
            }
        }
        let as_item = |text: &&str| format!("-\n  {}\n", text.trim_end_matches('\n').replace('\n', "\n  "));
        let joined: String = items.iter().rev().map(as_item).collect();
        yaml::check_size(&joined).ok()?;
        let list = yaml::documents(&joined).ok()?.pop()?;
        let mut value = list.as_array()?.last().filter(|item| item.is_object())?.clone();
        let source = annotation(&value, SOURCE_ANNOTATION).map(String::from);
        remove_key(&mut value, SOURCE_ANNOTATION);
        source.inspect(|source| set_metadata(&mut value, "annotations", SOURCE_ANNOTATION, source));
        Some(Document { final_block: endings::final_block(&joined), ..Document::new(value) })
    }
}

/// For each document, the same one in another render. Only templates with a List or a final block are searched.
fn counterparts<'a>(documents: &[Document], plain: &'a [Document]) -> Vec<Option<&'a Document>> {
    let with_block = documents.iter().filter(|document| document.final_block.is_some());
    let in_list = plain.iter().filter(|document| document.is_in_list());
    let mut by_source: HashMap<_, _> =
        with_block.chain(in_list).map(|document| (document.source(), Vec::new())).collect();
    for document in plain {
        by_source.entry(document.source()).and_modify(|candidates| candidates.push(document));
    }
    // A chart may render other values, and even other names, each time. An item out of its List seems to be no hook.
    let likenesses: [fn(&Document, &Document) -> bool; 5] = [
        |one, other| one.name() == other.name() && one.object() == other.object(),
        |one, other| one.name() == other.name() && one.id("") == other.id("") && one.hook() == other.hook(),
        |one, other| one.name() == other.name() && one.id("") == other.id(""),
        |one, other| one.kind() == other.kind() && one.hook() == other.hook(),
        |one, other| one.kind() == other.kind(),
    ];
    let mut found = vec![None; documents.len()];
    for is_like in likenesses {
        for (document, counterpart) in documents.iter().zip(&mut found) {
            if counterpart.is_none()
                && let Some(candidates) = by_source.get_mut(&document.source())
                && let Some(at) = candidates.iter().position(|candidate| is_like(document, candidate))
            {
                *counterpart = Some(candidates.remove(at));
            }
        }
    }
    found
}

/// Undoes what helm changed without a trace: it took items out of their Lists, and changed how final blocks end.
/// `plain` is the same release, rendered with no post-renderer. Names the documents whose ending that does not show.
pub fn restore(documents: &mut [Document], plain: &[Document], ending: Ending) -> Vec<String> {
    let counterparts = counterparts(documents, plain);
    let mut unknown = Vec::new();
    for (document, counterpart) in documents.iter_mut().zip(counterparts) {
        if let Some(counterpart) = counterpart {
            document.share_list_with(counterpart);
        }
        if !document.restore_ending(counterpart, ending) {
            unknown.push(document.to_string());
        }
    }
    unknown
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::manifest::{parse, parse_from_helm};

    #[test]
    fn items_find_their_list_again_whatever_their_names() {
        let plain = "# Source: a\nkind: List\nmetadata: {annotations: {helm.sh/hook: test}}\n\
            items: [{kind: Job, metadata: {name: random1}}]\n---\n# Source: a\n{kind: Job, metadata: {name: fixed}}";
        let job = |name, source| {
            format!(
                "---\nkind: Job\nmetadata: {{name: {name}, annotations: {{{SOURCE_ANNOTATION}: {source}}}}}\n"
            )
        };
        let mut documents =
            parse(&[job("random1", "b"), job("fixed", "a"), job("random2", "a")].concat()).unwrap();
        restore(&mut documents, &parse(plain).unwrap(), Ending::AfterLastLine);
        assert_eq!(documents.iter().map(Document::is_hook).collect::<Vec<_>>(), [false, false, true]);
    }

    #[test]
    fn an_alias_finds_its_anchor_in_an_earlier_item() {
        let stream = "a: &x 1\n---\nb: &y [*x]\n---\nc: &z 3\n---\nd: *y\ntext: |\n  one\n";
        let last = parse_from_helm(stream).last().unwrap().unwrap();
        assert_eq!(last.object(), serde_json::json!({"d": [1], "text": "one\n"}));
        assert!(parse_from_helm("a: *unknown").next().unwrap().is_err());
    }

    #[test]
    fn merged_annotations_are_not_hidden_by_helms_own() {
        let stream = format!(
            "kind: Job\nmetadata:\n  !!merge <<: {{annotations: {{helm.sh/hook: test}}}}\n  name: a\n  annotations:\n    {SOURCE_ANNOTATION}: a\n"
        );
        let document = parse_from_helm(&stream).next().unwrap().unwrap();
        assert_eq!((document.is_hook(), document.name(), document.source()), (true, "a", Some("a")));
    }
}
