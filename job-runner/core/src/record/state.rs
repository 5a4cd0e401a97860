//! What state a release is in. Pure, so that every state is one row of a table test.

use std::time::Duration;

use super::{History, Record, Status};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Absent,
    /// Every revision has failed. The next is an install too: an upgrade would never run the install hooks.
    NeverWorked,
    Installed,
    /// It has worked, and its newest revision has not.
    UpgradeFailed,
}

impl State {
    pub fn of(history: &History) -> Self {
        let ever_deployed = history.records.iter().any(|record| record.status == Status::Superseded);
        let has_worked =
            history.deployed().is_some() || ever_deployed && !history.body.was_written_by_install();
        match history.live() {
            None => Self::Absent,
            Some(_) if !has_worked => Self::NeverWorked,
            Some(last) if last.status == Status::Deployed => Self::Installed,
            Some(_) => Self::UpgradeFailed,
        }
    }

    pub fn is_upgraded_next(self) -> bool {
        matches!(self, Self::Installed | Self::UpgradeFailed)
    }

    pub fn has_failed(self) -> bool {
        matches!(self, Self::NeverWorked | Self::UpgradeFailed)
    }
}

/// The value of the inputs label. It names the revision because helm copies labels to the next one.
pub fn inputs_label(revision: u32, inputs: &str, effect: Option<&str>) -> String {
    let start = |digest: &str, length| digest.trim_start_matches("sha256:")[..length].to_owned();
    let effect = effect.map(|effect| format!("-{}", start(effect, 16))).unwrap_or_default();
    format!("{revision}-{}{effect}", start(inputs, 32))
}

/// How a Lease's holder announces the record it is about to write.
pub fn announcement(revision: u32, is_uninstall: bool) -> String {
    format!("{} {revision}", if is_uninstall { "uninstall" } else { "revision" })
}

/// Whether an unfinished record is the one that a Lease's holder announced.
pub fn is_announced(record: &Record, announced: Option<&str>) -> bool {
    announced == Some(&announcement(record.revision, record.status == Status::Uninstalling))
}

/// Whether nobody can still be writing the newest record. `dead_holder` is what the Lease's expired
/// holder announced; plain helm holds no Lease, so its record counts as dead only by age.
pub fn writer_is_gone(history: &History, dead_holder: Option<&str>, now: i64, timeout: Duration) -> bool {
    history.last().is_some_and(|record| is_announced(record, dead_holder))
        || now - history.body.last_activity() > timeout.as_secs() as i64
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use helm_job_api::names::INPUTS_LABEL;
    use serde_json::{Value, json};

    use super::*;

    fn history(statuses: &[&str], body: Value) -> History {
        let record = |(revision, status): (u32, &&str)| Record {
            revision,
            status: status.parse().unwrap(),
            // Helm copies the time labels from one revision to the next, so only the body tells its age.
            labels: [(INPUTS_LABEL.into(), format!("{revision}-abc")), ("modifiedAt".into(), "1".into())]
                .into(),
        };
        let records = (1..).zip(statuses).map(record).collect();
        History { records, body: Rc::new(serde_json::from_value(body).unwrap()), ..History::default() }
    }

    #[test]
    fn only_a_release_that_never_worked_is_installed() {
        for (statuses, by_install, expected) in [
            (&[][..], false, State::Absent),
            (&["failed"], true, State::NeverWorked),
            (&["failed", "failed"], false, State::NeverWorked),
            (&["superseded", "uninstalled"], false, State::Absent),
            (&["superseded", "failed"], true, State::NeverWorked),
            (&["superseded", "failed"], false, State::UpgradeFailed),
            (&["deployed"], true, State::Installed),
            (&["deployed", "failed"], false, State::UpgradeFailed),
        ] {
            let info =
                json!({"first_deployed": "then", "last_deployed": if by_install { "then" } else { "now" }});
            assert_eq!(State::of(&history(statuses, json!({"info": info}))), expected, "{statuses:?}");
        }
    }

    #[test]
    fn a_release_with_two_deployed_revisions_is_not_as_a_run_left_it() {
        let completed =
            |statuses| history(statuses, json!({"info": {}})).completed_inputs().map(String::from);
        assert_eq!(completed(&["superseded", "deployed"]).as_deref(), Some("2-abc"));
        assert_eq!(completed(&["deployed", "deployed"]), None);
    }

    #[test]
    fn a_writer_is_gone_by_its_lease_or_by_age() {
        for (status, dead_holder, now, gone) in [
            ("pending-upgrade", Some("revision 2"), 100, true),
            ("pending-upgrade", Some("revision 1"), 100, false),
            ("uninstalling", Some("revision 2"), 100, false),
            ("uninstalling", Some("uninstall 2"), 100, true),
            ("pending-upgrade", None, 160, false),
            ("pending-upgrade", None, 161, true),
        ] {
            let info = json!({"last_deployed": "1970-01-01T00:00:10Z", "deleted": ""});
            let hooks =
                json!([{"last_run": {"started_at": "1970-01-01T01:01:40.5+01:00", "phase": "Running"}}]);
            let history = history(&["deployed", status], json!({"info": info, "hooks": hooks}));
            assert_eq!(
                writer_is_gone(&history, dead_holder, now, Duration::from_secs(60)),
                gone,
                "{status} {dead_holder:?} {now}"
            );
        }
    }

    #[test]
    fn every_deployed_revision_and_the_failures_since_are_in_effect() {
        for (statuses, expected) in [
            (&["superseded", "deployed", "superseded", "failed"][..], &[2, 3, 4][..]),
            (&["superseded", "uninstalled", "failed"], &[3]),
            (&["deployed", "uninstalled"], &[]),
            (&["failed", "failed"], &[1, 2]),
            (&["deployed", "superseded", "deployed"], &[1, 3]),
        ] {
            let history = history(statuses, json!({"info": {}}));
            assert_eq!(
                history.in_effect().iter().map(|record| record.revision).collect::<Vec<_>>(),
                expected
            );
        }
    }
}
