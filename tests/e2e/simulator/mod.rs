//! The simulator's fakes, held against the real things for what it relies on.

mod jobs;
mod runner;
mod store;

use helm_job_simulate::store::{Kind, Store};
use helm_job_tests::*;
use serde_json::{Value, json};

const GROUP: &str = "plugin-helm-chart.kloudlite.github.com";

fn store_with(namespace: &str) -> Store {
    let mut store = Store::default();
    store.create(&Kind::Namespace.key("", namespace), json!({})).unwrap();
    store
}

/// The events that a watch of the real cluster gives, from a version until now. `path` ends in `?` or `&`.
fn real_events(path: &str, from: &str) -> Vec<Value> {
    let path = format!("{path}watch=true&resourceVersion={from}&timeoutSeconds=1");
    cmd("kubectl", &["get", "--raw", &path])
        .ok()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Names the lines in which the two differ.
#[track_caller]
fn assert_same(fake: &[String], real: &[String]) {
    let differing = fake.iter().zip(real).filter(|(fake, real)| fake != real);
    let differing = Vec::from_iter(differing.map(|(fake, real)| format!("fake: {fake}\nreal: {real}")));
    assert!(differing.is_empty(), "{}", differing.join("\n"));
    assert_eq!(fake, real);
    assert!(!real.is_empty());
}
