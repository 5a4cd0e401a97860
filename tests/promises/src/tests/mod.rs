//! Each check has a history that breaks its promise, and the same history with that one thing right.

mod as_helm;
mod audit;
mod commands;
mod conditions;
mod ends;
mod lost;
mod owner;
mod plan;
mod report_fields;
mod reports;
mod script;
mod secrets;

use script::*;

use crate::{Promise, judge};

/// Plays `story` with `broken` off and on. Only the second may have findings, and only of this promise and signature.
#[track_caller]
fn breaks(promise: Promise, signature: &str, story: impl Fn(&mut Script, bool)) {
    let findings = |broken| {
        let mut script = Script::new();
        story(&mut script, broken);
        let mut findings =
            Vec::from_iter(judge(&script.history).iter().map(|it| (it.promise, it.signature())));
        findings.dedup();
        findings
    };
    assert_eq!(findings(false), [], "the sound history");
    assert_eq!(findings(true), [(promise, signature.to_owned())], "the broken history");
}
