//! Installs and upgrades.

use std::time::Duration;

use helm_job_api::Reason;
use serde_json::json;

use super::{
    Deed, MOMENT, Releases, Run, Stage,
    records::{Contents, Record},
};
use crate::{
    names::{INPUTS, UNFINISHED},
    store::{Key, Kind, Store, number, text},
};

impl Run {
    pub(super) fn version(&self, releases: &Releases) -> String {
        match self.declared().follows_newest() {
            true => format!("1.0.{}", releases.newest_patch),
            false => text(&self.declared().spec["chart"]["version"]).into(),
        }
    }

    fn outcome(&self) -> &str {
        let (values, release) = (&self.declared().spec["helmValues"], self.declared().release());
        let is_struck = values["failsIn"] == release.cluster.unwrap_or(release.namespace);
        if is_struck { "unready" } else { text(&values["outcome"]) }
    }

    /// `None` if the run goes on.
    pub(super) fn apply(&mut self, store: &mut Store, releases: &mut Releases) -> Option<Reason> {
        let release = self.declared().release();
        let newest = release.newest(store);
        if self.is_owned_by_other(newest.as_ref(), store) {
            return Some(Reason::OwnedByOther);
        }
        if store.now < releases.source_down_until {
            return Some(Reason::SourceUnreachable);
        }
        let Some(values) = self.declared().content(store) else { return Some(Reason::ValuesNotFound) };
        let chart = self.declared().chart_name().into();
        let mut contents = Contents { chart, version: self.version(releases), values };
        if let Some(cleared) = self.request["clearedVersion"].as_str()
            && let Some(deployed) = release
                .deployed(store)
                .map(|record| record.contents().version)
                .or((!cleared.is_empty()).then(|| cleared.into()))
            && ![cleared, &deployed].contains(&contents.version.as_str())
        {
            self.following.held_back = std::mem::replace(&mut contents.version, deployed);
        }
        if self.declared().spec["chart"]["digest"].as_str().is_some_and(|it| it != contents.chart_digest()) {
            return Some(Reason::VerificationFailed);
        }
        self.contents = Some(contents.clone());
        if self.outcome() == "invalid" {
            return Some(Reason::RenderFailed);
        }
        let current = newest.as_ref().filter(|record| record.is_completed() && record.contents() == contents);
        let is_own = newest.as_ref().and_then(Record::owner) == Some(self.declared().identity());
        let is_settled = current.is_some() && is_own;
        if !is_settled && self.awaits_approval(&contents.digest(), newest.as_ref()) {
            return Some(Reason::AwaitingApproval);
        }
        if is_settled && !self.is_forced {
            return Some(self.export(store, Reason::Unchanged));
        }
        if !self.take_lease(store, releases) {
            return self.give_up(store);
        }
        releases.deeds.push((self.index, Deed::Wrote));
        if let Some(record) = current.filter(|_| !self.is_forced) {
            record.relabel(store, self.owner_labels(Some(record)));
            return Some(self.export(store, Reason::Unchanged));
        }
        self.begin_revision(&contents, newest.as_ref(), store)
    }

    fn begin_revision(
        &mut self,
        contents: &Contents,
        newest: Option<&Record>,
        store: &mut Store,
    ) -> Option<Reason> {
        let release = self.declared().release();
        if let Some(dead) = newest.filter(|record| record.status().starts_with("pending")) {
            dead.relabel(store, json!({"status": "failed"}));
        }
        if !release.is_remote() && self.declared().spec["release"]["createNamespace"] == true {
            let _ = store.create(&Kind::Namespace.key("", &release.namespace), json!({}));
        }
        let mut labels = self.owner_labels(newest);
        labels[UNFINISHED] = (newest.map_or(0, Record::revision) + 1).to_string().into();
        let Ok(record) = release.begin_revision(store, contents, &labels) else {
            return Some(Reason::Forbidden);
        };
        let takes = Duration::from_secs(number(&self.declared().spec["helmValues"]["seconds"])) + MOMENT;
        self.due = store.now + if self.outcome() == "unready" { self.timeout() } else { takes };
        self.stage = Stage::Waiting(Record(record));
        None
    }

    pub(super) fn finish_revision(
        &mut self,
        record: &Record,
        store: &mut Store,
        releases: &mut Releases,
    ) -> Reason {
        let release = self.declared().release();
        if store.current(&record.0).is_none() {
            return Reason::HelmFailed;
        }
        let before = release.deployed(store);
        if self.outcome() == "unready" {
            record.relabel(store, json!({"status": "failed"}));
            let Some(good) = before.filter(|_| self.declared().spec["onFailure"] == "Rollback") else {
                return Reason::NotReady;
            };
            let labels = json!({UNFINISHED: (record.revision() + 1).to_string()});
            let Ok(again) = release.begin_revision(store, &good.contents(), &labels) else {
                return Reason::NotReady;
            };
            release.mark_deployed(store, &Record(again));
            return Reason::RolledBack;
        }
        release.mark_deployed(store, record);
        let inputs = format!("{}-{}", record.revision(), record.contents().digest());
        record.relabel(store, json!({INPUTS: inputs, UNFINISHED: null}));
        releases.edited_by_hand.remove(&release);
        self.export(store, if before.is_some() { Reason::Upgraded } else { Reason::Installed })
    }

    /// Writes the export, if there is one, and gives the reason that the run then ends with.
    fn export(&self, store: &mut Store, reason: Reason) -> Reason {
        let Some(key) = self.export_key() else { return reason };
        let exported = self.declared().spec["helmValues"]["edit"].to_string();
        let secret = json!({"stringData": {"values.yaml": exported}});
        let written = match store.get(&key) {
            Some(_) => store.patch(&key, &secret, false),
            None => store.create(&key, secret),
        };
        written.map_or(Reason::ExportFailed, |_| reason)
    }

    pub(super) fn export_key(&self) -> Option<Key> {
        let release = self.declared().release();
        let namespace = if release.is_remote() { self.declared().namespace } else { &release.namespace };
        Some(Kind::Secret.key(namespace, self.chart["export"]["viaSecret"].as_str()?))
    }
}
