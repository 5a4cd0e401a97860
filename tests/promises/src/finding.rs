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
    /// The circumstances, which tell one cause from another: features such as `Approval`, and facts of the check's
    /// own such as `kind:secret`.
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

    #[must_use]
    pub fn fact(self, name: &str, value: impl fmt::Display) -> Self {
        self.given([format!("{name}:{value}")])
    }

    /// The check and its facts. Findings that share these count as the same while a history shrinks.
    pub fn signature(&self) -> String {
        let facts = self.given.iter().filter(|word| word.contains(':'));
        Vec::from_iter([&self.check].into_iter().chain(facts).map(String::as_str)).join(" ")
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ({}): {}", self.promise, self.check, self.detail)
    }
}
