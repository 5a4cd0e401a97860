//! The causes that are known and not yet mended. Any other finding fails a search.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::{Finding, Promise};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cause {
    pub name: String,
    pub cause: String,
    pub signs: Vec<Sign>,
}

/// One way in which a cause shows.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sign {
    pub promise: Promise,
    pub check: String,
    /// A finding must have all of these circumstances.
    #[serde(default)]
    pub given: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Known(pub Vec<Cause>);

impl Cause {
    pub fn explains(&self, finding: &Finding) -> bool {
        self.signs.iter().any(|sign| {
            sign.promise == finding.promise
                && sign.check == finding.check
                && sign.given.is_subset(&finding.given)
        })
    }
}

impl Known {
    /// The contents of `tests/known-causes.yaml`.
    pub fn listed() -> Self {
        let text = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../known-causes.yaml"));
        serde_saphyr::from_str(&text.expect("tests/known-causes.yaml")).expect("a list of causes")
    }

    pub fn cause_of(&self, finding: &Finding) -> Option<&Cause> {
        self.0.iter().find(|cause| cause.explains(finding))
    }
}
