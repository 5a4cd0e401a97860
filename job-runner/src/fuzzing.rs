//! What must hold of the parsers written here, whatever their input. `tests/fuzz` searches for input on which it
//! does not; what it has found stays in [`SEEDS`].

use job_runner_core::formats::{manifest, yaml};
use job_runner_engine::{
    registry::Reference,
    source::{
        scan_index,
        version::{Range, Version},
    },
};
use serde_json::{Value, json};

/// Each target, with input to start from.
pub const SEEDS: [(&str, &[&str]); 5] = [
    (
        "yaml",
        &[
            "a: &x {b: [1, 0x1F, 1e3, ~]}\nc: {<<: *x, ? d : !!binary aGk=}\n---\ne: >+\n  f\n   g\nh: \"\\e\\u2028\"\n",
            "{\"a\": 1}{}",
            "44444444444444444444444444444444444444444444444444444444: 1}",
        ],
    ),
    (
        "index",
        &[
            "entries:\n  a:\n  - version: &v 1.0\n    urls: [x]\n  - k: |\n      b:\n  b:\n  - version: *v\n",
            r#"{"entries": {"b": [{"version": "1"}]}}"#,
        ],
    ),
    ("range", &[">=1.2.3-rc.1, <2 || ~0.x ^v3 - 4\n1.2.3+b"]),
    (
        "reference",
        &[
            "[::1]:5000/a/b_c:1.0@sha256:0000000000000000000000000000000000000000000000000000000000000000",
            "nginx",
            "2:+0/0",
        ],
    ),
    (
        "manifest",
        &[
            "---\n# Source: a\nkind: List\nitems:\n- &a {kind: A, metadata: {name: a}}\n- *a\n---\nkind: B\nmetadata:\n  <<: &m {a: b}\n  \
           annotations:\n    postrenderer.helm.sh/postrender-filename: a\ndata: >\n  x\n   y\n---\nb: *m\n",
            "------: a\nkind: b",
        ],
    ),
];

/// Both readers agree, and both writers write what reads back.
fn check_yaml(bytes: &[u8]) {
    let Ok(documents) = yaml::load("f", bytes) else { return };
    let trees = yaml::documents(&yaml::decode("f", bytes).unwrap()).ok();
    for (index, document) in documents.iter().enumerate() {
        assert!(document.line("/a/0") >= 1);
        if let Some(trees) = &trees {
            assert_eq!(document.json.as_str(), trees[index].to_string());
            let same = |text: String| is_same(&yaml::documents(&text).unwrap()[0], &trees[index]);
            assert!(same(yaml::to_string(&trees[index])) && same(yaml::to_flow(&document.json)));
        }
    }
}

/// As to Go, a large whole float and the integer that it is printed as are one number.
fn is_same(one: &Value, other: &Value) -> bool {
    let is_number = |pointer: &String| {
        let [one, other] = [one, other].map(|value| value.pointer(pointer).and_then(Value::as_f64));
        one.is_some() && one == other
    };
    job_runner_core::formats::diff::pointers(one, other).iter().all(is_number)
}

/// Skimming finds what parsing the whole index does.
fn check_index(text: &str) {
    let mut entries = Vec::new();
    let scanned = scan_index(text.as_bytes(), "b", &mut |entry| entries.push(entry.node().to_value()));
    // Of two keys of one name a parser keeps the last, and a scan the first; a scan follows no alias to a list.
    let is_unambiguous =
        ["entries", "b"].iter().all(|key| text.matches(key).count() == 1) && !text.contains('\\');
    let is_block = text.starts_with("entries:\n") && !text.contains("<<") && text.contains("b:\n");
    if let Ok([whole]) = yaml::documents_of_text(text).as_deref()
        && let Some(wanted) =
            whole["entries"]["b"].as_array().filter(|_| is_unambiguous && is_block && !text.contains('*'))
    {
        assert_eq!((scanned, &entries), (Ok(true), wanted));
    }
}

/// A version is in the range that names it, and an alternative only adds to a range.
fn check_range(text: &str) {
    let (range, written) = text.split_once('\n').unwrap_or((text, "1.2.3"));
    let (parsed, Some(version)) = (Range::parse(range), Version::parse(written)) else { return };
    assert!(Range::parse(written).unwrap().allows(&version));
    if let Some(parsed) = parsed.ok().filter(|_| !range.is_empty()) {
        assert!(
            Range::parse(&format!("{range} || =0.0.1")).unwrap().allows(&version) >= parsed.allows(&version)
        );
    }
}

/// The canonical spelling names the same image, and is safe in a URL and in a template.
fn check_reference(text: &str) {
    let Some(reference) = Reference::parse(text) else { return };
    let canonical = reference.canonical();
    assert_eq!(Reference::parse(&canonical).map(|again| again.canonical()).as_ref(), Some(&canonical));
    assert!(canonical.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/@[]".contains(&byte)));
    assert!(reference.repository.split('/').all(|part| part != ".."));
}

/// Joining what was split gives the same objects, whether or not they were edited.
fn check_manifest(text: &str) {
    let objects =
        |documents: &[manifest::Document]| json!(Vec::from_iter(documents.iter().map(|it| it.value())));
    manifest::parse_from_helm(text).flatten().for_each(|document| drop(document.object()));
    let Ok(mut documents) = manifest::parse(text) else { return };
    for _ in 0..2 {
        let again = manifest::parse(&manifest::join_items(&documents)).unwrap();
        assert!(is_same(&objects(&again), &objects(&documents)));
        documents.iter_mut().for_each(|document| _ = document.keep());
    }
    assert_eq!(manifest::parse(&manifest::join(&documents)).unwrap().len(), documents.len());
}

/// Panics if the input shows a fault.
pub fn check(target: &str, bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    match target {
        "yaml" => check_yaml(bytes),
        "index" => check_index(&text),
        "range" => check_range(&text),
        "reference" => check_reference(&text),
        "manifest" => check_manifest(&text),
        _ => panic!("there is no target `{target}`"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_seed_passes() {
        for (target, seeds) in super::SEEDS {
            seeds.iter().for_each(|seed| super::check(target, seed.as_bytes()));
        }
    }
}
