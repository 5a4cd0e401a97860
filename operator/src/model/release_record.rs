//! The little that the operator keeps of Helm's release records. It all comes from their labels.

use helm_job_api::{
    HelmChart,
    names::CHART_ANNOTATION,
    release_record::{self, Record, Status, owner_identity},
    report::ChartInfo,
};
use kube::core::ObjectMeta;

use super::names::Key;

#[derive(Clone, Debug, PartialEq)]
pub struct RecordView {
    pub revision: u32,
    pub status: Status,
    /// Deployed by a run of job-runner that succeeded.
    pub is_completed: bool,
    pub owner: Option<String>,
    /// Known only of a rollback on request.
    pub chart: Option<Box<ChartInfo>>,
}

impl RecordView {
    pub fn of(metadata: ObjectMeta) -> Self {
        let noted = metadata.annotations.as_ref().and_then(|all| all.get(CHART_ANNOTATION));
        // Anyone who can write Secrets can put anything there.
        let chart = noted.filter(|text| text.len() <= 512).and_then(|text| serde_json::from_str(text).ok());
        let record = metadata.labels.and_then(Record::from_labels).unwrap_or_default();
        let (is_completed, owner) = (record.completed_inputs().is_some(), record.owner());
        Self { revision: record.revision, status: record.status, is_completed, owner, chart }
    }
}

pub fn newest(records: &[RecordView]) -> Option<&RecordView> {
    records.iter().max_by_key(|record| record.revision)
}

/// The newest record, unless the release was uninstalled and only its history kept.
pub fn live(records: &[RecordView]) -> Option<&RecordView> {
    newest(records).filter(|record| record.status != Status::Uninstalled)
}

/// Whether these are the records of a release that belongs to the HelmChart, or was handed over to it.
pub fn belong_to(records: &[RecordView], chart: &HelmChart) -> bool {
    let owner = newest(records).and_then(|record| record.owner.as_deref());
    owner.is_some_and(|owner| {
        owner == owner_identity(chart) || chart.predecessors().any(|other| other == owner)
    })
}

/// What the keys of a release's records start with.
pub fn prefix(release: &Key) -> Key {
    Key::new(&release.namespace, &release_record::name_prefix(&release.name))
}

/// The release that a record's Secret belongs to.
pub fn release_of(secret: &Key) -> Option<Key> {
    Some(Key::new(&secret.namespace, release_record::release_of(&secret.name)?))
}
