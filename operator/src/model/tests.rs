//! Whatever the API server returns affects only the object that it is in.

use helm_job_api::{chart::DeletionPolicy, json::Node};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Event, Pod, Secret},
};
use kube::{
    ResourceExt,
    core::{DynamicObject, ObjectList, WatchEvent},
};
use proptest::{collection, prelude::*, test_runner::RngSeed};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    release_record::RecordView,
    slim::{Metadata, Slim},
    stored::{Stored, StoredPipeline},
    views::{JobView, PodView},
};
use crate::{decide::pipeline::plan, fixtures};

fn nested(depth: usize) -> String {
    format!("{}0{}", r#"{"a":"#.repeat(depth), "}".repeat(depth))
}

fn with_spec<K: DeserializeOwned>(fields: &str) -> K {
    let text =
        format!(r#"{{"metadata":{{"name":"web"}},"spec":{{{fields}}},"status":{{"needsUninstall":true}}}}"#);
    serde_json::from_str(&text).unwrap()
}

#[test]
fn an_unreadable_spec_names_the_cause_and_keeps_what_deletion_needs() {
    let many = format!("[{}{{}}]", "{},".repeat(100_000));
    for (fields, problem, bars_uninstall) in [
        (
            format!(r#""helmValues":{}"#, nested(5000)),
            "helmValues: nested deeper than the limit of 120",
            false,
        ),
        (format!(r#""jobVars":{{"tolerations":{many}}}"#), "spec: has more than the limit of 100000", false),
        (r#""retries":"hunter2""#.into(), "spec.retries: has the wrong type", false),
        (r#""release":{"name":1}"#.into(), "spec.release.name: has the wrong type", true),
    ] {
        let rest = r#""chart":{"url":"x"},"deletionPolicy":"Orphan","preUninstall":"true""#;
        let Stored { chart, unreadable, .. } = with_spec(&format!("{fields},{rest}"));
        let found = unreadable.unwrap();
        assert!(found.problem.starts_with(problem) && !found.problem.contains("hunter2"), "{found:?}");
        assert_eq!(found.bars_uninstall, bars_uninstall, "{found:?}");
        assert_eq!((chart.name(), chart.spec.deletion_policy), ("web", Some(DeletionPolicy::Orphan)));
        assert!(chart.spec.pre_uninstall == "true" && chart.status.unwrap().needs_uninstall);
    }
}

#[test]
fn a_pipelines_values_reach_their_steps_and_its_defaults_count_for_each() {
    let step = |name: &str, values: &str| {
        format!(r#"{{"chart":{{"url":"x"}},"release":{{"name":"{name}"}}{values}}}"#)
    };
    let steps = [step("a", ""), step("b", r#","helmValues":{"z": 1, "a": [ ]}"#)].join(",");
    let StoredPipeline { pipeline, .. } = with_spec(&format!(r#""pipeline":[{steps}]"#));
    let values = pipeline.spec.pipeline.iter().map(|step| step.spec.helm_values.as_str());
    assert_eq!(Vec::from_iter(values), ["{}", r#"{"a":[],"z":1}"#]);

    let (steps, image) = (vec![step("a", ""); 200].join(","), "x".repeat(100_000));
    let stored: StoredPipeline =
        with_spec(&format!(r#""pipeline":[{steps}],"jobVars":{{"image":"{image}"}}"#));
    assert!(stored.unreadable.unwrap().problem.contains("limit of 8 MiB"));
}

#[test]
fn only_metadata_is_asked_for_where_no_more_is_kept() {
    assert!(<Metadata<Secret> as kube::Resource>::metadata_api());
}

#[test]
fn an_unreadable_status_reads_as_none() {
    let stored: Stored =
        serde_json::from_value(json!({"spec": {"chart": {"url": "x"}}, "status": {"conditions": 1}}))
            .unwrap();
    assert_eq!((stored.chart.status, stored.unreadable), (None, None));
}

/// JSON that Go reads, and that may fit none of our types.
fn oddity() -> impl Strategy<Value = String> {
    let fixed = [
        "null",
        "[]",
        "[null]",
        "4294967296",
        "-1",
        "1e308",
        "18446744073709551616",
        r#""""#,
        r#""\ud800""#,
        r#""9999-12-31T23:59:59Z""#,
        r#""292277026596-12-04T15:30:07Z""#,
        r#"{"$serde_json::private::RawValue":"{"}"#,
    ];
    prop_oneof![3 => prop::sample::select(fixed.to_vec()).prop_map(String::from), 1 => (100..400usize).prop_map(nested)]
}

fn pointers(value: &Value, pointer: &str, found: &mut Vec<String>) {
    let fields = value.as_object().into_iter().flatten().map(|(key, child)| (key.replace('/', "~1"), child));
    let items =
        value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.to_string(), item));
    for (step, child) in fields.chain(items) {
        found.push(format!("{pointer}/{step}"));
        pointers(child, &format!("{pointer}/{step}"), found);
    }
}

/// An object with the fields of every kind that is read, some of which are replaced by oddities.
fn odd_object() -> impl Strategy<Value = String> {
    let time = "2024-01-01T00:00:00Z";
    let condition = json!({"type": "Complete", "status": "True", "lastTransitionTime": time});
    let step =
        json!({"chart": {"url": "oci://a/b"}, "release": {"name": "a"}, "helmValues": {"a": {"b": 1}}});
    let mut object = json!({
        "metadata": {
            "name": "odd", "deletionTimestamp": time, "generation": 1, "labels": {"version": "1", "status": "x"},
            "ownerReferences": [{"apiVersion": "v1", "kind": "Job", "name": "j", "uid": "u"}],
            "managedFields": [{"time": time, "fieldsV1": {}}],
        },
        "spec": step,
        "status": {"conditions": [condition], "containerStatuses": [{"name": "runner", "state": {"running": {}}}]},
        "export": {"template": ""}, "lastTimestamp": time, "subjects": [{"name": "a"}],
    });
    object["spec"]["pipeline"] = json!([object["spec"]]);
    object["spec"]["jobVars"] = json!({"resources": {"limits": {"memory": 1}}});
    let mut places = Vec::new();
    pointers(&object, "", &mut places);
    places.retain(|place| !["/metadata", "/metadata/name"].contains(&place.as_str()));
    collection::vec((prop::sample::select(places), oddity()), 1..6).prop_map(move |changes| {
        let mut object = object.clone();
        for (index, (place, _)) in changes.iter().enumerate() {
            object.pointer_mut(place).into_iter().for_each(|node| *node = format!("@{index}").into());
        }
        let put = |text: String, (index, (_, odd)): (usize, &(String, String))| {
            text.replace(&format!("\"@{index}\""), odd)
        };
        changes.iter().enumerate().fold(object.to_string(), put)
    })
}

/// Reads the object in a list, between two others, and as a watch event.
fn read<K: kube::Resource + Clone + DeserializeOwned>(object: &str) -> K {
    let mut defuser = super::reserved_key::Defuser::default();
    let pieces = object.as_bytes().chunks(7).flat_map(|piece| defuser.pass(piece.to_vec().into()));
    let object = String::from_utf8(pieces.collect()).unwrap();
    let other = json!(fixtures::chart(json!({})));
    let list: ObjectList<K> =
        serde_json::from_str(&format!(r#"{{"items":[{other},{object},{other}]}}"#)).unwrap();
    assert_eq!(Vec::from_iter(list.iter().map(K::name_any)), ["web", "odd", "web"]);
    match serde_json::from_str(&format!(r#"{{"type":"ADDED","object":{object}}}"#)).unwrap() {
        WatchEvent::Added(object) => object,
        other => panic!("{other:?}"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(256) })]

    #[test]
    fn any_object_is_read_and_so_are_its_neighbours(object in odd_object()) {
        prop_assert!(Node::parse(&object).is_some());
        let stored = read::<Stored>(&object);
        prop_assert!(serde_json::to_string(&stored.chart).is_ok());
        prop_assert!(plan::steps(&read::<StoredPipeline>(&object)).map_or(true, |steps| steps.len() <= 1));
        prop_assert_eq!(JobView::of(read::<Slim<Job>>(&object).0).name, "odd");
        prop_assert_eq!(PodView::of(read::<Slim<Pod>>(&object).0).name, "odd");
        prop_assert!(RecordView::of(read::<Metadata<Secret>>(&object).0.metadata).revision <= 1);
        read::<Slim<Event>>(&object);
        read::<Slim<DynamicObject>>(&object);
    }
}
