use proptest::{collection, prelude::*};
use serde_json::json;

use super::*;

fn any_value() -> impl Strategy<Value = Value> {
    let text = prop_oneof!["[a-c]", "[ a\n\"\\\\{}\\[\\],:é\u{0}]{0,6}"];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i32>().prop_map(|number| Value::from(f64::from(number) + 0.5)),
        text.clone().prop_map(Value::from),
    ];
    leaf.prop_recursive(5, 48, 4, move |inner| {
        prop_oneof![
            collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            collection::vec((text.clone(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn merged(base: &Value, over: &Value) -> Value {
    let (Some(below), Some(above)) = (base.as_object(), over.as_object()) else { return over.clone() };
    let replaced = above.iter().map(|(key, value)| (key.clone(), merged(&base[key], value)));
    below.clone().into_iter().chain(replaced).collect()
}

#[test]
fn keys_are_sorted_and_the_last_of_two_stays() {
    let json: Json = serde_json::from_str(r#"{ "b": 1, "\u0061": 1e2, "b": [ ], "": {} }"#).unwrap();
    assert_eq!(json.as_str(), r#"{"":{},"a":100.0,"b":[]}"#);
}

#[test]
fn text_of_any_depth_is_measured_and_cut() {
    let text = format!("{}0{}", r#"[{"a":"#.repeat(50_000), "}]".repeat(50_000));
    let node = Node::parse(&text).unwrap();
    assert_eq!(node.size(), Size { nodes: 150_001, depth: 100_000 });
    assert_eq!(node.cut_at(3), r#"[{"a":[]}]"#);
    assert_eq!(Vec::from_iter(node.leaves()), [json!(0)]);
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn the_text_is_that_of_a_value(value in any_value()) {
        let spaced = format!("{value:#}");
        let node = Node::parse(&spaced).unwrap();
        prop_assert_eq!(Json::normalize(node).0, value.to_string());
        prop_assert_eq!(node.to_value(), value);
    }

    #[test]
    fn the_later_layer_wins_and_the_rest_stays(base in any_value(), over in any_value()) {
        let mut json = Json::from(&base);
        json.merge(&(&over).into());
        prop_assert_eq!(json.0, merged(&base, &over).to_string());
    }

    #[test]
    fn a_cut_leaves_json_of_that_depth(value in any_value(), limit in 1..5usize) {
        let json = Json::from(&value);
        let cut = json.node().cut_at(limit);
        prop_assert_eq!(Node::parse(&cut).unwrap().size().depth, json.node().size().depth.min(limit));
    }
}
