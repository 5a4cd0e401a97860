//! A rollback that the operator is asked for: the value of the rollback annotation, and what status says of it.

use crate::{
    HelmChart, HelmChartSpec, duration,
    names::{ROLLBACK_REQUEST_ANNOTATION, hash},
    status::HelmChartStatus,
};
pub use crate::{rollback_request::RollbackRequest, status::RollbackStatus};

const PREVIOUS: &str = "previous";
const LONGEST_TEXT: usize = 4096;

/// How status names the value of an annotation.
pub fn token(text: &str) -> String {
    hash(text, 16)
}

impl RollbackRequest {
    /// A revision, `previous`, or the JSON of a request.
    pub fn parse(text: &str) -> Result<Self, String> {
        let unreadable = || {
            format!(
                "the annotation {ROLLBACK_REQUEST_ANNOTATION} is neither a revision nor `{PREVIOUS}`, nor as job-runner writes it"
            )
        };
        let request = match text.trim() {
            PREVIOUS => Some(Self::default()),
            json if json.starts_with('{') => Self::from_json(json),
            number => {
                number.parse().ok().filter(|it| *it > 0).map(|revision| Self { revision, ..Self::default() })
            }
        };
        request.filter(|it| i32::try_from(it.revision.max(it.after_run)).is_ok()).ok_or_else(unreadable)
    }

    /// A misspelt `revision` must not mean the previous one, so an unknown field is refused.
    fn from_json(text: &str) -> Option<Self> {
        let text = Some(text).filter(|text| text.len() <= LONGEST_TEXT)?;
        let given: serde_json::Map<_, _> = serde_json::from_str(text).ok()?;
        let schema = crate::crd::schema::<Self>();
        let request: Self = serde_json::from_str(text).ok()?;
        let is_valid = given.keys().all(|key| schema["properties"].get(key).is_some())
            && request.timeout.as_deref().is_none_or(|timeout| duration::parse(timeout).is_some());
        is_valid.then_some(request)
    }

    /// Whether it is an old one that has come back, as from a backup.
    pub fn is_outdated(&self, chart: &HelmChart, status: &HelmChartStatus) -> bool {
        !self.uid.is_empty()
            && (chart.metadata.uid.as_ref() != Some(&self.uid) || status.last_rollback_run > self.after_run)
    }

    /// Gives a spec its options.
    pub fn adjust(&self, spec: &mut HelmChartSpec) {
        spec.timeout = self.timeout.clone().or(spec.timeout.take());
        spec.wait = self.no_wait.then_some(false).or(spec.wait);
        spec.chart_hooks = self.no_hooks.then_some(false).or(spec.chart_hooks);
        spec.prune_volumes |= self.prune_volumes;
        spec.crds.allow_unsafe |= self.allow_unsafe_crds;
        spec.recreate.extend(self.recreate.clone());
        // To take a release from its owner is for an apply.
        spec.adopt = false;
    }
}

impl HelmChart {
    /// The value of the annotation.
    pub fn rollback_request(&self) -> Option<&str> {
        self.annotation(ROLLBACK_REQUEST_ANNOTATION).filter(|text| !text.is_empty())
    }

    /// What status says of the request with this value, once the operator has seen it.
    pub fn rollback_status(&self, request: &str) -> Option<&RollbackStatus> {
        self.status.as_ref()?.rollback.as_deref().filter(|it| it.token == token(request))
    }

    /// Whether a rollback is asked for, and has not ended.
    pub fn awaits_rollback(&self) -> bool {
        self.rollback_request()
            .is_some_and(|text| self.rollback_status(text).is_none_or(|it| it.result.is_none()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::recreate::Recreate;

    #[test]
    fn only_what_surely_names_a_revision_is_read() {
        for (text, revision) in
            [("4", 4), (" 4\n", 4), ("previous", 0), (r#"{"revision":2,"noWait":true}"#, 2)]
        {
            assert_eq!(RollbackRequest::parse(text).map(|it| it.revision), Ok(revision), "{text}");
        }
        for text in ["0", "-1", "true", "v4", "4294967295", r#"{"revison":2}"#, r#"{"timeout":"soon"}"#, "{"]
        {
            assert!(RollbackRequest::parse(text).unwrap_err().contains("neither a revision"), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn what_the_command_line_writes_is_read(revision in 0..1000u32, id in ".{0,40}", no_wait: bool, kind in "\\w{1,9}") {
            let recreate = vec![Recreate { kind, name: String::new() }];
            let request = RollbackRequest { revision, id, no_wait, recreate, ..RollbackRequest::default() };
            prop_assert_eq!(RollbackRequest::parse(&serde_json::to_string(&request).unwrap()), Ok(request));
        }
    }
}
