//! A rollback on request.

use std::time::Duration;

use helm_job_api::Reason;
use serde_json::json;

use super::{Deed, Releases, Run, Stage, records::Record};
use crate::{
    names::{INPUTS, UNFINISHED},
    store::{Store, number},
};

const WAIT: Duration = Duration::from_secs(2);

impl Run {
    /// `None` if the run goes on.
    pub(super) fn roll_back(&mut self, store: &mut Store, releases: &mut Releases) -> Option<Reason> {
        let release = self.declared().release();
        let mut records = release.records(store);
        let Some(newest) = records.last().cloned() else { return Some(Reason::InvalidSpec) };
        if self.has_other_owner(&newest, store) {
            return Some(Reason::OwnedByOther);
        }
        let asked = number(&self.request["rollback"]["revision"]) as u32;
        if asked == 0 && newest.is_completed() && self.request["interruptedAt"] == newest.revision() {
            self.rolled_back_to = newest.revision();
            return Some(Reason::Unchanged);
        }
        records.retain(|it| match asked {
            0 => it.revision() < newest.revision() && ["deployed", "superseded"].contains(&it.status()),
            _ => it.revision() == asked,
        });
        let Some(target) = records.pop() else { return Some(Reason::InvalidSpec) };
        if !self.take_lease(store, releases) {
            return self.give_up(store);
        }
        if newest.status().starts_with("pending") {
            newest.relabel(store, json!({"status": "failed"}));
        }
        let labels = json!({INPUTS: target.0.label(INPUTS), UNFINISHED: null});
        let Ok(record) = release.begin_revision(store, &target.contents(), &labels) else {
            return Some(Reason::Forbidden);
        };
        releases.deeds.push((self.index, Deed::Wrote));
        self.rolled_back_to = target.revision();
        self.due = store.now + WAIT;
        self.stage = Stage::Returning(Record(record));
        None
    }

    pub(super) fn finish_rollback(&self, record: &Record, store: &mut Store) -> Reason {
        if store.current(&record.0).is_none() {
            return Reason::HelmFailed;
        }
        self.declared().release().mark_deployed(store, record);
        Reason::Done
    }
}
