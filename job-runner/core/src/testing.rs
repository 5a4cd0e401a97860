//! What the unit tests of all three crates share.

use proptest::{collection, prelude::*};
use serde_json::Value;

use crate::formats::yaml::documents;

/// Settings that make a property test quick and the same on every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

pub fn parse(text: &str) -> Value {
    documents(text).unwrap().remove(0)
}

pub fn any_value() -> impl Strategy<Value = Value> {
    let text = prop_oneof![
        "[a-c]",
        "(on|no|y|~|null|<<|=|0755|1_0|1e3|0x1F|.5|.inf|1:30|2001-01-01|-|---|a: b|a #b)",
        "[ a\n\t\"'\\\\$#:{é🦀\u{0}\u{7f}\u{85}\u{2028}\u{feff}]{0,8}",
    ];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i32>().prop_map(|n| Value::from(f64::from(n) + 0.5)),
        text.clone().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 4, move |inner| {
        prop_oneof![
            collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            collection::vec((text.clone(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}
