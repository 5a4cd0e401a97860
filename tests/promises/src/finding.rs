//! A broken promise.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumIter,
)]
pub enum Promise {
    #[strum(to_string = "Nothing is lost")]
    NothingLost,
    #[strum(to_string = "Only the plan is written")]
    OnlyThePlan,
    #[strum(to_string = "One owner, one writer")]
    OneOwner,
    #[strum(to_string = "Reports are true")]
    TrueReports,
    #[strum(to_string = "No secret is shown")]
    NoSecret,
    #[strum(to_string = "It ends")]
    ItEnds,
    #[strum(to_string = "As helm does")]
    AsHelm,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    pub promise: Promise,
    /// The check's name, such as `claim-deleted`.
    pub check: String,
    /// Words for the circumstances, which tell one cause from another.
    pub given: BTreeSet<String>,
    /// What happened, with names and values.
    pub detail: String,
}

impl Finding {
    pub fn new(promise: Promise, check: &str, detail: impl Into<String>) -> Self {
        Self { promise, check: check.into(), given: BTreeSet::new(), detail: detail.into() }
    }

    #[must_use]
    pub fn given<T: Into<String>>(mut self, circumstances: impl IntoIterator<Item = T>) -> Self {
        self.given.extend(circumstances.into_iter().map(Into::into));
        self
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ({}): {}", self.promise, self.check, self.detail)
    }
}
