//! Which records `maxHistory` removes. Helm spares only the deployed one, and trims no install.

use super::{Record, Status};

/// As under helm, a new revision leaves the one before it, whatever the limit. 0 is no limit.
fn most_records(max_history: u32) -> usize {
    if max_history == 0 { usize::MAX } else { max_history.max(2) as usize }
}

/// The revisions to delete from `records`, oldest first. The newest, the deployed and the `needed` ones stay.
pub fn excess(records: &[Record], needed: &[u32], max_history: u32) -> Vec<u32> {
    let earlier = records.split_last().map_or(&[][..], |(_, earlier)| earlier);
    let may_go = |record: &&Record| record.status != Status::Deployed && !needed.contains(&record.revision);
    let count = records.len().saturating_sub(most_records(max_history));
    earlier.iter().filter(may_go).take(count).map(|record| record.revision).collect()
}

/// The `--history-max` with which helm, as it adds a revision, stops short of the `needed` records.
pub fn limit_for_helm(records: &[Record], needed: &[u32], max_history: u32) -> u32 {
    let is_at_risk = |record: &Record| record.status != Status::Deployed && needed.contains(&record.revision);
    let Some(oldest) = records.iter().position(is_at_risk).filter(|_| max_history > 0) else {
        return max_history;
    };
    let removable = records[..oldest].iter().filter(|record| record.status != Status::Deployed).count();
    max_history.max((records.len() + 1 - removable) as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One letter for each revision, from 1: deployed, superseded or failed.
    fn records(statuses: &str) -> Vec<Record> {
        let record = |(revision, letter)| {
            let status = match letter {
                'd' => Status::Deployed,
                's' => Status::Superseded,
                _ => Status::Failed,
            };
            Record { revision, status, ..Record::default() }
        };
        (1..).zip(statuses.chars()).map(record).collect()
    }

    #[test]
    fn the_oldest_records_go_that_nothing_needs() {
        for (statuses, needed, max_history, expected) in [
            ("sssd", &[][..], 3, &[1][..]),
            ("sssd", &[], 0, &[]),
            ("sssd", &[], 1, &[1, 2]),
            ("ffff", &[], 2, &[1, 2]),
            ("dfff", &[], 2, &[2, 3]),
            ("ssssd", &[1], 3, &[2, 3]),
            ("dfff", &[2, 3], 2, &[]),
        ] {
            assert_eq!(excess(&records(statuses), needed, max_history), expected, "{statuses} {needed:?}");
        }
    }

    #[test]
    fn helm_trims_up_to_the_oldest_record_that_is_needed() {
        for (statuses, needed, max_history, expected) in [
            ("ssd", &[3][..], 3, 3),
            ("sssd", &[1], 4, 5),
            ("sssd", &[2], 4, 4),
            ("sdff", &[2, 3, 4], 2, 4),
            ("sssd", &[1], 0, 0),
        ] {
            assert_eq!(
                limit_for_helm(&records(statuses), needed, max_history),
                expected,
                "{statuses} {needed:?}"
            );
        }
    }
}
