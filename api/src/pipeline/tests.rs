use proptest::{collection::btree_map, prelude::*};
use serde_json::{Value, json};

use super::*;
use crate::HelmChart;

fn steps(mut steps: Value) -> Result<Vec<Step>, String> {
    for step in steps.as_array_mut().unwrap() {
        step["chart"] = json!({"url": "oci://example.com/app"});
    }
    let pipeline = json!({"metadata": {"namespace": "ns"}, "spec": {"pipeline": steps, "suspend": true}});
    serde_json::from_value::<HelmPipeline>(pipeline).unwrap().steps().map_err(|error| error.to_string())
}

#[test]
fn steps_follow_what_they_need_and_inherit_defaults() {
    let steps = steps(json!([
        {"release": {"name": "app"}, "needs": ["db"], "suspend": false},
        {"release": {"name": "db", "namespace": "data"}, "needs": [], "export": {"template": "a: b"}},
        {"release": {"name": "db"}},
    ]))
    .unwrap();
    let names: Vec<_> = steps.iter().map(|step| (step.name.as_str(), step.chart.name())).collect();
    assert_eq!(names, [("db", "db.data"), ("app", "app"), ("db.ns", "db")]);
    assert_eq!(steps[2].needs, ["db"]);
    assert_eq!(steps[0].chart.export.as_ref().unwrap().via_secret, "db-exports");
    assert!(steps[0].chart.spec.is_suspended() && !steps[1].chart.spec.is_suspended());
}

#[test]
fn impossible_pipelines_are_rejected_by_name() {
    for (pipeline, expected) in [
        (json!([{"release": {"name": "a"}, "needs": ["b"]}, {"release": {"name": "b"}}]), "a -> b -> a"),
        (json!([{"release": {"name": "a"}, "needs": ["c"]}]), "step `a` needs `c`"),
        (json!([{"release": {"name": "a"}}, {"name": "b", "release": {"name": "a"}}]), "`a` and `b` both"),
        (json!([{"release": {"name": "a"}}, {"name": "a", "release": {"name": "b"}}]), "named `a`"),
        (json!([{}]), "spec.pipeline[0] has no release.name"),
    ] {
        let error = steps(pipeline).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

fn pipeline(spec: Value) -> HelmPipeline {
    serde_json::from_value(json!({"metadata": {"namespace": "ns"}, "spec": spec})).unwrap()
}

#[test]
fn a_steps_own_field_wins_over_the_defaults_even_if_it_is_empty() {
    let defaults = json!({
        "chart": {"url": "oci://example.com/app", "version": "1.x"},
        "release": {"name": "app", "namespace": "apps"},
        "helmValues": {"a": {"b": 1, "c": 1}, "list": [1, 2]},
        "valuesFrom": [{"secretRef": {"name": "s"}}],
        "test": true,
        "suspend": true,
    });
    let step = json!({
        "chart": {"version": "2.x"},
        "release": {"name": "own"},
        "helmValues": {"a": {"c": null}, "list": [3]},
        "valuesFrom": [],
        "test": false,
    });
    let stored = json!({"chart": {"configMapRef": {"name": "c"}}, "suspend": false});
    let pipeline = pipeline(json!({"defaults": defaults, "pipeline": [step, stored]}));
    let steps = pipeline.steps().unwrap();
    let expected = json!({
        "chart": {"url": "oci://example.com/app", "version": "2.x"},
        "release": {"name": "own", "namespace": "apps"},
        "helmValues": {"a": {"b": 1, "c": null}, "list": [3]},
        "suspend": true,
    });
    assert_eq!(json!(steps[0].chart.spec), expected);
    assert_eq!(json!(steps[1].chart.spec.chart), json!({"configMapRef": {"name": "c"}}));
    assert!(steps[1].chart.spec.test && !steps[1].chart.spec.is_suspended());
    assert_eq!(pipeline.spec.removed_step(), RemovedStep::Wait);
    assert_eq!(serde_json::from_value::<HelmPipeline>(json!(pipeline)).unwrap(), pipeline);
}

#[test]
fn a_null_is_unset_but_in_the_values() {
    let defaults =
        json!({"chart": {"url": "u", "version": "1.0.0"}, "timeout": "9m", "helmValues": {"a": 1}});
    let step = json!({"release": {"name": "a"}, "chart": {"version": null}, "timeout": null, "helmValues": {"a": null}});
    let read: super::HelmPipelineSpec =
        serde_json::from_value(json!({"defaults": defaults, "pipeline": [step]})).unwrap();
    let spec = json!(read.pipeline[0].spec);
    assert_eq!(
        [&spec["chart"]["version"], &spec["timeout"], &spec["helmValues"]],
        [&json!("1.0.0"), &json!("9m"), &json!({"a": null})]
    );
}

fn values() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        Just(json!([])),
        Just(json!([1]))
    ];
    let map = |inner| btree_map("[a-c]", inner, 0..3).prop_map(Value::from_iter);
    map(leaf.prop_recursive(3, 12, 3, map).boxed())
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn maps_merge_by_key_and_all_else_is_taken_whole(own in values(), defaults in values()) {
        fn merged(below: &Value, above: &Value) -> Value {
            let (Value::Object(below), Value::Object(above)) = (below, above) else { return above.clone() };
            let mut all = below.clone();
            for (key, value) in above {
                all.insert(key.clone(), merged(below.get(key).unwrap_or(&Value::Null), value));
            }
            all.into()
        }
        let read = pipeline(json!({"defaults": {"helmValues": defaults}, "pipeline": [{"helmValues": own}]}));
        prop_assert_eq!(json!(read.spec.pipeline[0].spec.helm_values), merged(&defaults, &own));
    }
}

fn member(name: &str, ring: &str) -> Member {
    Member {
        name: name.into(),
        labels: [("ring".to_owned(), ring.to_owned()), (name.into(), "own".into())].into(),
    }
}

fn with_members(steps: Value, candidates: &[Member]) -> Result<Vec<Step>, String> {
    let defaults = json!({"chart": {"url": "oci://example.com/app"}, "release": {"name": "app"}});
    let mut steps =
        pipeline(json!({"defaults": defaults, "pipeline": steps})).steps().map_err(|it| it.to_string())?;
    assign_members(&mut steps, |_| candidates).map_err(|it| it.to_string())?;
    Ok(steps)
}

#[test]
fn a_member_belongs_to_the_first_step_that_matches_it() {
    let any = json!({"matchExpressions": [{"key": "ring", "operator": "Exists"}]});
    let steps = json!([
        {"name": "db", "release": {"name": "db"}},
        {"name": "canary", "forEach": {"namespaces": {"matchLabels": {"ring": "canary"}}}},
        {"name": "rest", "forEach": {"namespaces": any}},
        {"name": "special", "release": {"namespace": "c"}},
    ]);
    let steps =
        with_members(steps, &[member("a", "prod"), member("b", "canary"), member("c", "prod")]).unwrap();
    let found =
        steps.iter().map(|step| (step.is_wave, Vec::from_iter(step.charts().map(HelmChart::name)).join(" ")));
    let expected = [(false, "db"), (true, "app.b"), (true, "app.a"), (true, "app.c")];
    assert_eq!(Vec::from_iter(found), expected.map(|(is_wave, names)| (is_wave, names.to_owned())));
}

#[test]
fn each_cluster_gets_its_kubeconfig_values_and_export() {
    let clusters = json!({"matchLabels": {"ring": "prod"}});
    let for_each =
        json!({"clusters": clusters, "valuesPath": "global.site", "valuesKey": "v", "kubeConfigKey": "k"});
    let step =
        json!({"forEach": for_each, "helmValues": {"global": {"a": 1}}, "export": {"template": "a: b"}});
    let steps = with_members(json!([step]), &[member("one", "prod"), member("two", "prod")]).unwrap();
    let [(_, one), (second, two)] = &steps[0].members[..] else { panic!() };
    assert_eq!((two.name(), &*two.export.as_ref().unwrap().via_secret), ("app.ns.two-k", "app-exports.two"));
    let site = json!({"name": "two", "labels": {"ring": "prod", "two": "own"}});
    let spec = json!(two.spec);
    assert_eq!(spec["helmValues"], json!({"global": {"a": 1, "site": site}}));
    assert_eq!(spec["valuesFrom"], json!([{"secretRef": {"name": "two", "key": "v"}, "optional": true}]));
    let mut moved = one.clone();
    moved.move_to(second, "global.site");
    assert_eq!(&moved, two);
}

#[test]
fn limits_are_rounded_down_and_let_one_member_go() {
    for (for_each, total, expected) in [
        (json!({}), 3, (1, 0)),
        (json!({}), 1000, (250, 0)),
        (json!({"maxParallel": "10%", "maxFailed": "10%"}), 29, (2, 2)),
        (json!({"maxParallel": 7, "maxFailed": "2"}), 3, (7, 2)),
    ] {
        let limits = serde_json::from_value::<ForEach>(for_each).unwrap().limits(total);
        assert_eq!((limits.max_parallel, limits.max_failed), expected);
    }
}

#[test]
fn a_bad_roll_out_is_refused_by_its_field() {
    let ring = json!({"matchLabels": {"ring": "prod"}});
    let expression = |operator: &str, values: Value| json!({"forEach": {"clusters": {"matchExpressions": [{"key": "a", "operator": operator, "values": values}]}}});
    let many = Vec::from_iter((0..=MOST_MEMBERS).map(|index| member(&format!("m{index}"), "prod")));
    for (mut step, expected) in [
        (json!({"forEach": {}}), "forEach: set exactly one"),
        (json!({"forEach": {"clusters": ring, "namespaces": ring}}), "forEach: set exactly one"),
        (json!({"forEach": {"clusters": {}}}), "forEach.clusters: must name a label"),
        (json!({"forEach": {"namespaces": {}}}), "forEach.namespaces: is empty"),
        (json!({"forEach": {"clusters": {"matchLabels": {"a b": "c"}}}}), "forEach.clusters: `a b`"),
        (json!({"forEach": {"clusters": {"matchLabels": {"a": "b,c"}}}}), "forEach.clusters: `b,c`"),
        (expression("Like", json!(["b"])), "forEach.clusters: each of"),
        (expression("In", json!([])), "forEach.clusters: the operator In needs"),
        (expression("Exists", json!(["b"])), "forEach.clusters: the operator Exists takes"),
        (expression("NotIn", json!(["b"])), "forEach.clusters: must name a label"),
        (
            json!({"forEach": {"clusters": ring}, "kubeConfig": {"secretRef": {"name": "a"}}}),
            "forEach: cannot",
        ),
        (
            json!({"forEach": {"namespaces": ring}, "release": {"namespace": "a"}}),
            "forEach.namespaces: cannot",
        ),
        (json!({"forEach": {"namespaces": ring, "valuesKey": "a"}}), "forEach.valuesKey: needs"),
        (json!({"forEach": {"clusters": ring, "valuesPath": "a..b"}}), "forEach.valuesPath"),
        (json!({"forEach": {"clusters": ring, "maxParallel": 0}}), "forEach.maxParallel"),
        (json!({"forEach": {"clusters": ring, "maxFailed": "101%"}}), "forEach.maxFailed"),
        (json!({"forEach": {"clusters": ring}}), "forEach: gives the pipeline more than the limit of 2000"),
        (json!({"forEach": {"clusters": ring}, "helmValuesYAML": "a".repeat(1 << 20)}), "forEach: the specs"),
        (json!({"promoteFrom": "nowhere"}), "promoteFrom: `nowhere` is not"),
        (json!({"promoteFrom": "second"}), "promoteFrom: `second` is not"),
        (json!({"promoteFrom": "first", "needs": []}), "promoteFrom: `first` is not"),
        (json!({"promoteFrom": "first", "chart": {"git": {}}}), "promoteFrom: either both"),
        (json!({"healthyFor": "0s"}), "healthyFor: `0s`"),
        (json!({"healthyFor": "1h", "needs": []}), "healthyFor: is about"),
    ] {
        step["name"] = "second".into();
        let error =
            with_members(json!([{"name": "first", "release": {"name": "db"}}, step]), &many).unwrap_err();
        assert!(error.starts_with(&format!("spec.pipeline[1].{expected}")), "{error}");
    }
}
