//! What state a release is in. Pure, so that every state is one row of a table test.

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
            labels: [(INPUTS_LABEL.into(), format!("{revision}-abc"))].into(),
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
    fn an_announcement_names_one_record_and_one_operation() {
        for (status, announced, expected) in [
            ("pending-upgrade", Some("revision 2"), true),
            ("pending-upgrade", Some("revision 1"), false),
            ("uninstalling", Some("revision 2"), false),
            ("uninstalling", Some("uninstall 2"), true),
            ("pending-upgrade", None, false),
        ] {
            let history = history(&["deployed", status], json!({"info": {}}));
            assert_eq!(is_announced(&history.records[1], announced), expected, "{status} {announced:?}");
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
