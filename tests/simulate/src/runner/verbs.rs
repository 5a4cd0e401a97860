//! Interval checks and uninstalls.

use helm_job_api::{Reason, report::DriftInfo};
use serde_json::json;

use super::{Deed, MOMENT, Releases, Run, Stage, records::Record};
use crate::{names::FAILING_SCRIPT, store::Store};

impl Run {
    /// `None` if the run goes on.
    pub(super) fn check(&mut self, store: &mut Store, releases: &mut Releases) -> Option<Reason> {
        let release = self.declared().release();
        let newest = release.newest(store);
        if self.is_owned_by_other(newest.as_ref(), store) {
            return Some(Reason::OwnedByOther);
        }
        self.following.is_unknown = store.now < releases.source_down_until;
        let corrects = self.declared().drift_mode() == "Correct";
        let completed = newest.as_ref().filter(|record| record.is_completed());
        let applies = completed.map_or(corrects, |record| {
            self.declared().follows_newest()
                && store.now >= releases.source_down_until
                && record.contents().version != self.version(releases)
        });
        if applies {
            match self.apply(store, releases) {
                Some(Reason::Unchanged) => {}
                ending => return ending,
            }
        }
        let is_edited = releases.edited_by_hand.contains(&release);
        if self.declared().drift_mode() == "Ignore" || completed.is_some() && !is_edited {
            return Some(Reason::Unchanged);
        }
        self.drift = Some(DriftInfo { message: "it differs".into(), corrected: false });
        if corrects {
            if self.awaits_approval("correction", newest.as_ref()) {
                return Some(Reason::AwaitingApproval);
            }
            releases.edited_by_hand.remove(&release);
            self.drift = Some(DriftInfo { message: "it differed".into(), corrected: true });
        }
        Some(Reason::Unchanged)
    }

    /// `None` if the run goes on.
    pub(super) fn uninstall(&mut self, store: &mut Store, releases: &mut Releases) -> Option<Reason> {
        let is_own = |record: &Record| {
            record.owner().is_some_and(|it| it == self.declared().identity() || self.has_predecessor(&it))
        };
        let newest = self.declared().release().newest(store);
        if newest.as_ref().is_some_and(|record| !is_own(record)) {
            return Some(Reason::Unchanged);
        }
        if !self.take_lease(store, releases) {
            return self.give_up(store);
        }
        let Some(newest) = newest else { return Some(Reason::Unchanged) };
        if self.awaits_approval("uninstall", Some(&newest)) {
            return Some(Reason::AwaitingApproval);
        }
        if self.declared().spec["preUninstall"] == FAILING_SCRIPT {
            return Some(Reason::ScriptFailed);
        }
        newest.relabel(store, json!({"status": "uninstalling"}));
        releases.deeds.push((self.index, Deed::Uninstalled));
        self.stage = Stage::Removing;
        self.due = store.now + MOMENT;
        None
    }

    pub(super) fn finish_removal(&self, store: &mut Store, releases: &mut Releases) -> Reason {
        let release = self.declared().release();
        if let Some(export) = self.export_key() {
            store.discard(&export);
        }
        release.purge(store);
        releases.edited_by_hand.remove(&release);
        releases.unhealthy.remove(&release);
        Reason::Uninstalled
    }
}
