//! The last answer that the HelmChart CRD is not being deleted. To give one, the API server decodes the whole CRD.

use std::{collections::HashSet, sync::Mutex, time::Duration};

use tokio::time::Instant;

/// A CRD's deletion comes before that of its objects. So an answer holds for each HelmChart that was being deleted when
/// it was asked for, and a burst of deletions shares it.
#[derive(Default)]
pub struct LastingCrd(Mutex<Option<(Instant, HashSet<String>)>>);

/// A HelmChart whose uninstall has yet to begin is also spared if the CRD is deleted later.
const HOLDS_FOR: Duration = Duration::from_secs(1);

impl LastingCrd {
    pub fn holds_for(&self, uid: &str, now: Instant) -> bool {
        let answer = self.0.lock().unwrap();
        answer
            .as_ref()
            .is_some_and(|(asked_at, deleted)| now - *asked_at < HOLDS_FOR && deleted.contains(uid))
    }

    /// `deleted` are the UIDs of the HelmCharts that were being deleted before `asked_at`.
    pub fn note(&self, asked_at: Instant, deleted: HashSet<String>) {
        *self.0.lock().unwrap() = Some((asked_at, deleted));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_holds_for_a_moment_and_not_for_a_later_deletion() {
        let (crd, now) = (LastingCrd::default(), Instant::now());
        assert!(!crd.holds_for("early", now));
        crd.note(now, ["early".into()].into());
        assert!(crd.holds_for("early", now + HOLDS_FOR / 2));
        assert!(!crd.holds_for("late", now) && !crd.holds_for("early", now + HOLDS_FOR));
    }
}
