//! Image locks: replacing the images in manifests with locked digests, with no network.

mod lock;
mod rules;
mod search;

use std::collections::BTreeSet;

use helm_job_api::Reason;
pub use lock::{Format, Lock, is_kbld_document};
pub use search::{Place, visit_images};

use crate::{Failure, Result, formats::manifest::Document, os::Progress, registry::Reference};

#[derive(Default)]
pub struct Findings {
    /// Each reference that was replaced, and by what.
    pub pinned: Vec<(String, String)>,
    pub unlocked: Vec<String>,
}

pub fn pin(document: &mut Document, lock: &Lock) -> Findings {
    let mut findings = Findings::default();
    let mut value = document.value().clone();
    visit_images(&mut value, &lock.rules, &mut |image, place| {
        let reference = Reference::parse(image);
        let replacement = match (place, &reference) {
            (Place::Argument, _) => lock.exact_replacement(image).map(String::from),
            _ => lock.replacement(image).map(String::from).or_else(|| {
                // kbld spells out a digest that no entry matches.
                reference.as_ref().filter(|reference| reference.digest.is_some()).map(Reference::canonical)
            }),
        };
        match &replacement {
            Some(new) if new != image => findings.pinned.push((image.into(), new.clone())),
            None if place.is_surely_image(image) => findings.unlocked.push(image.into()),
            _ => {}
        }
        replacement
    });
    document.replace(value);
    findings
}

/// Hands each pinned document to `keep`, and gives the number of references pinned. `unlocked` starts with
/// those found elsewhere.
pub fn pin_all(
    documents: impl Iterator<Item = Result<Document>>,
    lock: &Lock,
    strict: bool,
    mut unlocked: BTreeSet<String>,
    progress: &Progress,
    mut keep: impl FnMut(Document),
) -> Result<usize> {
    let mut pinned = 0;
    for document in documents {
        let mut document = document?;
        if is_kbld_document(document.value()) {
            progress.warn(
                "the chart renders kbld configuration; it is not obeyed, and is left out of the release",
            );
            continue;
        }
        let findings = pin(&mut document, lock);
        pinned += findings.pinned.len();
        unlocked.extend(findings.unlocked.iter().map(|image| format!("{image} in {document}")));
        keep(document);
    }
    if unlocked.is_empty() {
        return Ok(pinned);
    }
    let hint = "add them with `job-runner lock`, or set imageLock.strict: false";
    let failure =
        Failure::new(Reason::ImageNotLocked, format!("these images are not in {}:", lock.name), hint);
    let failure = failure.with_detail(&Vec::from_iter(unlocked).join("\n"));
    if strict {
        return Err(failure);
    }
    progress.warn(failure.message);
    Ok(pinned)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::formats::yaml::tests::{any_value, parse};

    fn digest() -> String {
        format!("sha256:{}", "a".repeat(64))
    }

    fn pinned(extra_config: &str, object: Value) -> (Value, Vec<String>) {
        let config = format!(
            "apiVersion: kbld.k14s.io/v1alpha1\nkind: Config\n{extra_config}\noverrides:\n\
             - {{image: 'nginx:1', newImage: 'r.io/nginx@{0}', preresolved: true}}\n\
             - {{imageRepo: redis, newImage: 'r.io/redis@{0}', preresolved: true}}",
            digest()
        );
        let mut document = Document::new(object);
        let findings =
            pin(&mut document, &Lock::parse("lock", config.as_bytes(), &Progress::default()).unwrap());
        (parse(&document.value().to_string().replace(&digest(), "D")), findings.unlocked)
    }

    #[test]
    fn images_are_pinned_wherever_they_are_and_other_text_is_not() {
        let object = parse(&format!(
            "metadata: {{labels: {{image: redis}}}}\ndata: {{image: img/logo.png}}\nother: [{{image: 'a b'}}, {{image: word}}]\n\
             spec: {{image: 'redis:7', sidecar: {{image: 'org/new:1'}}, containers: [\
             {{image: 'docker.io/library/nginx:1', args: ['--a=nginx:1,nginx:10', 'redis:6379'], env: [{{value: 'nginx:1'}}]}},\
             {{image: busybox}}, {{image: 'app:1@{}'}}]}}",
            digest()
        ));
        let expected = parse(
            "metadata: {labels: {image: redis}}\ndata: {image: img/logo.png}\nother: [{image: 'a b'}, {image: word}]\n\
             spec: {image: r.io/redis@D, sidecar: {image: 'org/new:1'}, containers: [\
             {image: r.io/nginx@D, args: ['--a=r.io/nginx@D,nginx:10', 'redis:6379'], env: [{value: r.io/nginx@D}]},\
             {image: busybox}, {image: index.docker.io/library/app@D}]}",
        );
        assert_eq!(pinned("", object), (expected, vec!["busybox".into(), "org/new:1".into()]));
    }

    #[test]
    fn search_rules_match_by_key_path_and_value_and_look_inside_strings() {
        let rules = "keys: [imageName]\nsearchRules:\n\
            - {keyMatcher: {path: [list, {index: 1}, x]}}\n\
            - {keyMatcher: {path: [skip, {allIndexes: true}, image]}, updateStrategy: {none: {}}}\n\
            - {valueMatcher: {imageRepo: redis}}\n\
            - {keyMatcher: {name: conf}, updateStrategy: {json: {searchRules: [{keyMatcher: {name: i}}]}}}";
        let object = |nginx: &str, redis: &str| {
            json!({"imageName": nginx, "list": [{"x": "nginx:1"}, {"x": nginx}], "skip": [{"image": "nginx:1"}],
                   "any": redis, "conf": json!({"i": nginx, "image": "nginx:1"}).to_string()})
        };
        assert_eq!(
            pinned(rules, object("nginx:1", "redis:7")),
            (object("r.io/nginx@D", "r.io/redis@D"), vec![])
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn nothing_but_the_image_changes(rest in any_value()) {
            let lock = format!("apiVersion: kbld.k14s.io/v1alpha1\nkind: Config\noverrides: [{{image: 'a:1', newImage: 'r.io/a@{}'}}]", digest());
            let mut document = Document::new(json!({"image": "a:1", "args": rest}));
            pin(&mut document, &Lock::parse("lock", lock.as_bytes(), &Progress::default()).unwrap());
            prop_assert_eq!(document.value(), &json!({"image": format!("r.io/a@{}", digest()), "args": rest}));
        }
    }
}
