//! A manifest that was altered for helm, with comments that lead back to the chart's own values.
//!
//! Helm stores what it is given. The comments are stored with it, so a record reads as the chart's even if the run
//! dies before it has put that back. Clusters may then keep them, so their form may not change.

use base64::prelude::*;
use json_patch::Patch;
use serde::{Deserialize, Serialize};

use crate::formats::{
    manifest::{self, Document},
    yaml,
};

/// Followed by an [`Original`], as JSON in base64.
const COMMENT: &str = "# job-runner-original: ";

#[derive(Deserialize, Serialize)]
struct Original {
    object: [String; 4],
    /// From the altered object to the chart's. It holds only values of the latter.
    patch: Patch,
}

fn identity(document: &Document) -> [String; 4] {
    [document.group(), document.kind(), document.namespace_or(""), document.name()].map(String::from)
}

pub fn is_altered(manifest: &str) -> bool {
    manifest.lines().any(|line| line.starts_with(COMMENT))
}

/// A manifest of the documents, each as `alter` gives it, if it does.
pub fn join<'a>(
    documents: impl IntoIterator<Item = &'a Document>,
    alter: impl Fn(&Document) -> Option<Document>,
) -> String {
    let documents: Vec<_> = documents.into_iter().collect();
    let altered: Vec<_> =
        documents.iter().map(|own| alter(own).filter(|altered| altered.read() != own.read())).collect();
    let given: Vec<_> =
        altered.iter().zip(&documents).map(|(altered, own)| altered.as_ref().unwrap_or(own)).collect();
    let Some(mut first) = altered.iter().position(Option::is_some) else { return manifest::join(given) };
    // Helm 4 keeps a comment at the head of a document, and a List is one document.
    while first > 0 && given[first].is_in_list() && given[first - 1].is_in_list() {
        first -= 1;
    }
    let mut head = String::from("---\n");
    for (altered, own) in altered.iter().zip(&documents) {
        let Some(altered) = altered else { continue };
        let original =
            Original { object: identity(own), patch: json_patch::diff(&altered.object(), &own.object()) };
        let encoded = BASE64_STANDARD.encode(serde_json::json!(original).to_string());
        head.extend([COMMENT, &encoded, "\n"]);
    }
    let before = manifest::join(given[..first].iter().copied());
    let rest = manifest::join(given[first..].iter().copied()).replacen("---\n", &head, 1);
    // Helm 4 takes a List apart if it is the only document, and loses its comments.
    format!("{before}{rest}---\n")
}

fn original_in(line: &str) -> Option<Original> {
    serde_json::from_slice(&BASE64_STANDARD.decode(line.strip_prefix(COMMENT)?.trim_end()).ok()?).ok()
}

/// The documents of a stored manifest, with the chart's own values.
pub fn parse(manifest: &str) -> Result<Vec<Document>, yaml::Error> {
    if !is_altered(manifest) {
        return manifest::parse(manifest);
    }
    let (comments, rest): (Vec<_>, Vec<_>) =
        manifest.split_inclusive('\n').partition(|line| line.starts_with(COMMENT));
    let mut originals: Vec<_> = comments.into_iter().filter_map(original_in).collect();
    let mut documents = manifest::parse(&rest.concat())?;
    for document in &mut documents {
        let object = identity(document);
        let Some(index) = originals.iter().position(|original| original.object == object) else { continue };
        let mut restored = document.clone();
        let is_patched = json_patch::patch(restored.edit(), &originals.remove(index).patch).is_ok();
        // Helm acts on the object that the text names, so a forged comment must not show us another.
        if is_patched && identity(&restored) == object {
            *document = restored;
            document.pack();
        }
    }
    Ok(documents)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::any_value;

    fn with(document: &Document, key: &str, value: &Value) -> Option<Document> {
        let mut altered = document.clone();
        altered.edit()[key] = value.clone();
        Some(altered)
    }

    #[test]
    fn a_stored_comment_gives_the_charts_value() {
        let original = r#"{"object":["apps","Deployment","","web"],"patch":[{"op":"add","path":"/spec/replicas","value":1}]}"#;
        let stored = format!(
            "---\n# Source: a\n# job-runner-original: {}\n{}",
            BASE64_STANDARD.encode(original),
            "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {}}"
        );
        let restored = parse(&stored).unwrap();
        assert_eq!(
            (restored[0].source(), &restored[0].value()["spec"]),
            (Some("a"), &json!({"replicas": 1}))
        );
        assert!(is_altered(&stored) && !is_altered(&manifest::join(&restored)));
    }

    #[test]
    fn a_comment_cannot_make_an_object_another() {
        let original =
            r#"{"object":["","Namespace","","a"],"patch":[{"op":"replace","path":"/kind","value":"Pod"}]}"#;
        let forged = format!(
            "{COMMENT}{}\n{{kind: Namespace, metadata: {{name: a}}}}",
            BASE64_STANDARD.encode(original)
        );
        assert_eq!(parse(&forged).unwrap()[0].kind(), "Namespace");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn whatever_was_altered_reads_as_the_original(own in any_value(), given in any_value(), in_list: bool) {
            let objects = ["a", "b"].map(|name| json!({"kind": "A", "metadata": {"name": name}, "spec": own}));
            let stream = match in_list {
                true => yaml::to_string(&json!({"kind": "List", "items": objects})),
                false => objects.iter().map(|object| format!("---\n{}", yaml::to_string(object))).collect(),
            };
            let documents = manifest::parse(&stream).unwrap();
            let alter = |document: &Document| with(document, "spec", &given).filter(|it| it.name() == "b");
            let altered = join(&documents, alter);
            prop_assert_eq!(&manifest::parse(&altered).unwrap()[1].value()["spec"].clone(), &given);
            let restored = parse(&altered).unwrap();
            prop_assert_eq!(manifest::join(&restored), manifest::join(&documents));
            prop_assert_eq!(join(&restored, alter), altered);
        }
    }
}
