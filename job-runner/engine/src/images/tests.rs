//! Which strings are pinned, which are refused, and which are only named.

use job_runner_core::testing::{any_value, parse};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

fn digest() -> String {
    format!("sha256:{}", "a".repeat(64))
}

fn pinned(extra_config: &str, object: Value) -> (Value, Vec<String>) {
    let (object, findings) = findings(extra_config, object);
    (object, findings.unlocked)
}

fn findings(extra_config: &str, object: Value) -> (Value, Findings) {
    let config = format!(
        "apiVersion: kbld.k14s.io/v1alpha1\nkind: Config\n{extra_config}\noverrides:\n\
         - {{image: 'nginx:1', newImage: 'r.io/nginx@{0}', preresolved: true}}\n\
         - {{image: org/app, newImage: 'r.io/app@{0}', preresolved: true}}\n\
         - {{image: 'org/db@{0}', newImage: 'r.io/db@{0}', preresolved: true}}\n\
         - {{imageRepo: redis, newImage: 'r.io/redis@{0}', preresolved: true}}",
        digest()
    );
    let mut document = Document::new(object);
    let findings = pin(&mut document, &Lock::parse("lock", config.as_bytes(), &Progress::default()).unwrap());
    (parse(&document.value().to_string().replace(&digest(), "D")), findings)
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
         {image: busybox}, {image: 'app:1@D'}]}",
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
    assert_eq!(pinned(rules, object("nginx:1", "redis:7")), (object("r.io/nginx@D", "r.io/redis@D"), vec![]));
}

#[test]
fn each_shape_is_pinned_where_that_is_safe_and_else_named() {
    for (before, after, named) in [
        ("{image: org/app}", Some("{image: r.io/app@D}"), None),
        ("{image: org/app, version: 2}", None, Some("org/app")),
        ("{spec: {version: '2', sets: [{image: org/app}]}}", None, Some("org/app")),
        ("{image: 'org/db:2@D'}", Some("{image: 'r.io/db:2@D'}"), None),
        ("{image: 'org/other:2@D', args: ['org/other@D']}", None, None),
        ("{imageName: 'nginx:1'}", Some("{imageName: 'r.io/nginx:1@D'}"), None),
        ("{imageName: 'pg:16'}", None, Some("pg:16")),
        ("{baseImage: org/app}", None, Some("org/app")),
        (
            "{volumes: [{image: {reference: 'nginx:1'}}]}",
            Some("{volumes: [{image: {reference: r.io/nginx@D}}]}"),
            None,
        ),
        ("{volumes: [{image: {reference: data}}]}", None, Some("data")),
        ("{image: {repository: nginx, tag: 1}}", None, Some("nginx:1")),
        ("{a: {registry: q.io, repository: o/b, tag: v1}}", None, Some("q.io/o/b:v1")),
        (
            "{image: {repository: nginx, tag: '1', digest: ''}}",
            Some("{image: {repository: r.io/nginx, tag: '1', digest: D}}"),
            None,
        ),
        ("{image: {repository: nginx, tag: '2', digest: D}}", None, None),
        ("{chart: {repository: 'https://a.test/b', tag: v1}}", None, None),
        ("{args: [--helper-image, 'helper:2', 'redis:6379']}", None, Some("helper:2")),
        ("{args: ['--image=org/app', --tag=2]}", None, Some("org/app")),
        ("{args: ['nginx:1$(SUFFIX)']}", None, Some("nginx:1")),
        (
            "{env: [{name: CSI_IMAGE, value: 'csi:2'}, {name: URL, value: 'http://a/b:1'}]}",
            None,
            Some("csi:2"),
        ),
        ("{kind: ConfigMap, data: {a: 'nginx:1'}}", Some("{kind: ConfigMap, data: {a: r.io/nginx@D}}"), None),
        (
            "{kind: ConfigMap, data: {a: 'b image: nginx:1 c'}}",
            Some("{kind: ConfigMap, data: {a: 'b image: r.io/nginx@D c'}}"),
            None,
        ),
        ("{kind: ConfigMap, data: {a: 'use nginx:1 or kube-system/dns:53'}}", None, Some("nginx:1")),
        ("{kind: ConfigMap, immutable: true, data: {a: 'nginx:1'}}", None, Some("nginx:1")),
        ("{version: '2', containers: [{image: org/app}]}", None, Some("org/app")),
        ("{image: {repository: nginx, tag: '1', suffix: -fips, digest: ''}}", None, Some("nginx:1")),
        (r#"{args: ['run "nginx:1"-$ARCH']}"#, None, Some("nginx:1")),
        ("{args: ['--destination=nginx:1']}", None, Some("nginx:1")),
        ("{args: ['docker://q.io/a/b:1']}", None, Some("q.io/a/b:1")),
        ("{args: ['${IMG:-q.io/a/b:stable}']}", None, Some("q.io/a/b:stable")),
        ("{extraArgs: ['--sidecar-image=nginx:1']}", None, Some("nginx:1")),
        ("{kind: Secret, stringData: {sidecarImage: 'q.io/a/b:1.0'}}", None, None),
        ("{spec: {runner: 'q.io/a/b:1.0', type: 'text/html:a'}}", None, Some("q.io/a/b:1.0")),
    ] {
        let digested = before.replace("@D", &format!("@{}", digest()));
        let (object, found) = findings("", parse(&digested));
        assert_eq!(object, parse(after.unwrap_or(before)), "{before}");
        // Strict mode refuses those that an entry would pin.
        let (named, can_be_pinned) =
            (Vec::from_iter(named.map(String::from)), ["pg:16", "data", "helper:2", "csi:2"]);
        let (unlocked, left) = named.into_iter().partition(|text| can_be_pinned.contains(&text.as_str()));
        assert_eq!((found.left, found.unlocked), (left, unlocked), "{before}");
    }
}

#[test]
fn a_recorded_look_alike_passes_unless_it_is_a_containers_image() {
    let object = parse("{containers: [{image: 'a/b:1', args: ['a/b:1', 'dns/kube:53', 'c/d:2']}]}");
    let (_, found) = findings("# not an image: a/b:1\r# not an image: dns/kube:53", object);
    assert_eq!((found.unlocked, found.left), (vec!["c/d:2".to_owned(), "a/b:1".into()], vec![]));
}

proptest! {
    #![proptest_config(job_runner_core::testing::seeded(128))]

    #[test]
    fn nothing_but_the_image_changes(rest in any_value()) {
        let lock = format!("apiVersion: kbld.k14s.io/v1alpha1\nkind: Config\noverrides: [{{image: 'a:1', newImage: 'r.io/a@{}'}}]", digest());
        let mut document = Document::new(json!({"image": "a:1", "args": rest}));
        pin(&mut document, &Lock::parse("lock", lock.as_bytes(), &Progress::default()).unwrap());
        prop_assert_eq!(document.value(), &json!({"image": format!("r.io/a@{}", digest()), "args": rest}));
    }
}
