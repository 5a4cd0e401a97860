//! The little that the operator keeps of Helm's release records. It all comes from their labels.

use helm_job_api::names::INPUTS_LABEL;
use kube::core::ObjectMeta;

use crate::model::names::Key;

const PREFIX: &str = "sh.helm.release.v1.";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record {
    pub revision: u32,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// Deployed by a run of job-runner that succeeded.
    Completed,
    /// Deployed, failed or superseded in any other way.
    Other,
    /// A helm is writing it, or died doing so.
    Unfinished,
    Uninstalled,
}

impl Record {
    pub fn of(metadata: &ObjectMeta) -> Self {
        let label =
            |key| metadata.labels.as_ref().and_then(|labels| labels.get(key)).map_or("", String::as_str);
        // Helm copies labels to the next revision, so ours names the revision that it was put on.
        let is_completed =
            label(INPUTS_LABEL).split_once('-').is_some_and(|(own, _)| own == label("version"));
        let state = match label("status") {
            "deployed" if is_completed => State::Completed,
            "uninstalled" => State::Uninstalled,
            status if status == "uninstalling" || status.starts_with("pending-") => State::Unfinished,
            _ => State::Other,
        };
        Self { revision: label("version").parse().unwrap_or(0), state }
    }
}

/// What the names of a release's records start with. Those of `name.v2` do too.
pub fn prefix(release: &Key) -> Key {
    Key::new(&release.namespace, &format!("{PREFIX}{}.v", release.name))
}

/// The release that a record's Secret belongs to.
pub fn release_of(secret: &Key) -> Option<Key> {
    let (name, _) = secret.name.strip_prefix(PREFIX)?.rsplit_once(".v")?;
    Some(Key::new(&secret.namespace, name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_label_of_its_own_revision_marks_a_record_as_completed() {
        for (status, inputs, expected) in [
            ("deployed", "12-abc", State::Completed),
            ("deployed", "1-abc", State::Other),
            ("deployed", "", State::Other),
            ("failed", "12-abc", State::Other),
            ("pending-rollback", "3-abc", State::Unfinished),
            ("uninstalling", "12-abc", State::Unfinished),
            ("uninstalled", "12-abc", State::Uninstalled),
        ] {
            let metadata = json!({"labels": {"status": status, "version": "12", INPUTS_LABEL: inputs}});
            let record = Record::of(&serde_json::from_value(metadata).unwrap());
            assert_eq!(record, Record { revision: 12, state: expected }, "{status} {inputs}");
        }
        assert_eq!(release_of(&Key::new("a", "sh.helm.release.v1.db.v2.v7")), Some(Key::new("a", "db.v2")));
    }
}
