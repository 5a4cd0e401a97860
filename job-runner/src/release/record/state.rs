//! What a release needs next. Pure, so that every state is one row of a table test.

use std::time::Duration;

use helm_job_api::names::INPUTS_LABEL;

use super::{DEPLOYED, History, Record, UNINSTALLING};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// Also after a failed install: an upgrade would never run the install hooks.
    Install,
    Upgrade,
}

pub fn operation(history: &History) -> Operation {
    let ever_deployed = history.records.iter().any(|record| record.status == "superseded");
    match history.live() {
        None => Operation::Install,
        Some(_) if history.deployed().is_some() => Operation::Upgrade,
        Some(_) if history.body.was_written_by_install() || !ever_deployed => Operation::Install,
        Some(_) => Operation::Upgrade,
    }
}

/// The value of the inputs label. It names the revision because helm copies labels to the next one.
pub fn inputs_label(revision: u32, inputs: &str, effect: Option<&str>) -> String {
    let start = |digest: &str, length| digest.trim_start_matches("sha256:")[..length].to_owned();
    let effect = effect.map(|effect| format!("-{}", start(effect, 16))).unwrap_or_default();
    format!("{revision}-{}{effect}", start(inputs, 32))
}

/// The inputs label of a revision that a whole run of ours succeeded with.
pub fn completed_label(record: &Record) -> Option<&str> {
    let is_own = |label: &&str| label.starts_with(&format!("{}-", record.revision));
    record.label(INPUTS_LABEL).filter(is_own).filter(|_| record.status == DEPLOYED)
}

/// How a Lease's holder announces the record it is about to write.
pub fn announcement(revision: u32, is_uninstall: bool) -> String {
    format!("{} {revision}", if is_uninstall { "uninstall" } else { "revision" })
}

/// Whether an unfinished record is the one that a Lease's holder announced.
pub fn is_announced(record: &Record, announced: Option<&str>) -> bool {
    announced == Some(&announcement(record.revision, record.status == UNINSTALLING))
}

/// Whether nobody can still be writing the newest record. `dead_holder` is what the Lease's expired
/// holder announced; plain helm holds no Lease, so its record counts as dead only by age.
pub fn writer_is_gone(history: &History, dead_holder: Option<&str>, now: i64, timeout: Duration) -> bool {
    history.last().is_some_and(|record| is_announced(record, dead_holder))
        || now - history.body.last_activity() > timeout.as_secs() as i64
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::Body, *};

    fn record(revision: u32, status: &str, labels: &[(&str, &str)]) -> Record {
        let labels = labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        Record { revision, status: status.into(), labels, path: String::new() }
    }

    #[test]
    fn only_a_release_that_never_worked_is_installed() {
        for (statuses, by_install, expected) in [
            (&[][..], false, Operation::Install),
            (&["failed"], true, Operation::Install),
            (&["failed", "failed"], false, Operation::Install),
            (&["superseded", "uninstalled"], false, Operation::Install),
            (&["superseded", "failed"], true, Operation::Install),
            (&["superseded", "failed"], false, Operation::Upgrade),
            (&["deployed"], true, Operation::Upgrade),
            (&["deployed", "failed"], false, Operation::Upgrade),
        ] {
            let records =
                (1..).zip(statuses).map(|(revision, status)| record(revision, status, &[])).collect();
            let body = Body(json!({"info": {"first_deployed": true, "last_deployed": by_install}}));
            assert_eq!(operation(&History { records, body }), expected, "{statuses:?}");
        }
    }

    #[test]
    fn a_label_copied_to_a_later_revision_does_not_count() {
        let labels = [(INPUTS_LABEL, "1-abc")];
        assert_eq!(completed_label(&record(1, "deployed", &labels)), Some("1-abc"));
        assert_eq!(completed_label(&record(11, "deployed", &labels)), None);
        assert_eq!(completed_label(&record(1, "failed", &labels)), None);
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
            // Helm copies the time labels from one revision to the next, so only the body tells.
            let records = vec![record(2, status, &[("modifiedAt", "1")])];
            let info = json!({"last_deployed": "1970-01-01T00:00:10Z", "deleted": ""});
            let body = Body(
                json!({"info": info, "hooks": [{"last_run": {"started_at": "1970-01-01T01:01:40.5+01:00"}}]}),
            );
            let found = writer_is_gone(&History { records, body }, dead_holder, now, Duration::from_secs(60));
            assert_eq!(found, gone, "{status} {dead_holder:?} {now}");
        }
    }

    #[test]
    fn the_deployed_revision_stays_in_effect_after_a_failed_rollback() {
        for (statuses, expected) in [
            (&["superseded", "deployed", "superseded", "failed"][..], &[2, 3, 4][..]),
            (&["superseded", "uninstalled", "failed"], &[3]),
            (&["deployed", "uninstalled"], &[]),
            (&["failed", "failed"], &[1, 2]),
        ] {
            let records =
                (1..).zip(statuses).map(|(revision, status)| record(revision, status, &[])).collect();
            let history = History { records, body: Body::default() };
            assert_eq!(
                history.in_effect().iter().map(|record| record.revision).collect::<Vec<_>>(),
                expected
            );
        }
    }
}
