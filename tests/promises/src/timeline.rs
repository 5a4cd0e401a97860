//! A history in order, from which the cluster at any moment can be read.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    Actor, Declaration, Event, Finding, GENERATED_KEY, History, Key, Object, Promise, Release, Write,
    change::{Change, Moment},
    record::Record,
    run::{self, Execution, Outcome, Run},
};

type Versions<'a> = Vec<(Moment, Option<Cow<'a, Value>>)>;

pub struct Timeline<'a> {
    pub history: &'a History,
    pub events: Vec<&'a Event>,
    times: Vec<Timestamp>,
    pub changes: Vec<Change<'a>>,
    pub executions: Vec<Execution<'a>>,
    /// By their ends.
    pub runs: Vec<Run>,
    declarations: Vec<(Moment, &'a Declaration)>,
    versions: BTreeMap<Key, Versions<'a>>,
}

/// Requests may arrive in one order and be stored in another. The resourceVersion and the UID tell.
fn is_news(versions: &Versions, object: &Value) -> bool {
    let Some(newest) = versions.iter().rev().find_map(|(_, object)| object.as_deref()) else { return true };
    let is_gone = versions.last().is_some_and(|(_, object)| object.is_none());
    let is_back = is_gone && newest["metadata"]["uid"] == object["metadata"]["uid"];
    object.version() > newest.version() && !is_back
}

impl<'a> Timeline<'a> {
    pub fn new(history: &'a History) -> Self {
        let mut entries = Vec::from_iter(&history.entries);
        entries.sort_by_key(|(time, _)| *time);
        let (times, events): (Vec<_>, Vec<_>) =
            entries.into_iter().map(|(time, event)| (*time, event)).unzip();
        let mut timeline = Self {
            history,
            events: events.clone(),
            times,
            changes: Vec::new(),
            executions: run::executions(&events),
            runs: Vec::new(),
            declarations: Vec::new(),
            versions: BTreeMap::new(),
        };
        for (at, event) in events.into_iter().enumerate() {
            match event {
                Event::Write(write) => timeline.add_write(at, write),
                Event::Snapshot { version, kinds, objects } => {
                    timeline.add_snapshot(at, *version, kinds, objects)
                }
                Event::Declared(declaration) => timeline.declarations.push((at, declaration)),
                _ => {}
            }
        }
        timeline.runs = run::runs(&timeline.changes, &timeline.executions, timeline.end());
        timeline
    }

    fn add_write(&mut self, at: Moment, write: &'a Write) {
        let versions = self.versions.entry(write.key.clone()).or_default();
        if write.stored.as_ref().is_some_and(|stored| !is_news(versions, stored)) {
            return;
        }
        let before = versions.last().and_then(|(_, object)| object.clone());
        let after = write.stored.as_ref().map(|stored| match &before {
            Some(before) if stored["kind"] == "PartialObjectMetadata" => {
                let mut whole = Value::clone(before);
                whole["metadata"] = stored["metadata"].clone();
                Cow::Owned(whole)
            }
            _ => Cow::Borrowed(stored),
        });
        if before.is_none() && after.is_none() {
            return;
        }
        versions.push((at, after.clone()));
        let release = after.as_deref().or(before.as_deref()).and_then(Object::release);
        self.changes.push(Change {
            at,
            actor: write.actor.clone(),
            program: write.program.clone(),
            key: write.key.clone(),
            is_delete: write.is_delete,
            before,
            after,
            release,
        });
    }

    /// Mends what the log lacks, as after an API server was killed.
    fn add_snapshot(&mut self, at: Moment, version: u64, kinds: &[String], objects: &'a [(Key, Value)]) {
        for (key, object) in objects {
            let versions = self.versions.entry(key.clone()).or_default();
            if is_news(versions, object) {
                versions.push((at, Some(Cow::Borrowed(object))));
            }
        }
        let listed: BTreeSet<_> = objects.iter().map(|(key, _)| key).collect();
        for (key, versions) in &mut self.versions {
            let known = versions.last().and_then(|(_, object)| object.as_deref());
            let should_be_listed =
                kinds.contains(&key.kind) && known.is_some_and(|it| it.version() <= version);
            if should_be_listed && !listed.contains(key) {
                // Nothing but the product would delete these, and their loss must not pass unseen.
                let holds_data = key.is("persistentvolumeclaim")
                    || known.is_some_and(|it| it["data"][GENERATED_KEY].is_string());
                self.changes.extend(holds_data.then(|| Change {
                    at,
                    actor: Actor::Job("not logged".into()),
                    program: String::new(),
                    key: key.clone(),
                    is_delete: true,
                    before: known.cloned().map(Cow::Owned),
                    after: None,
                    release: known.and_then(Object::release),
                }));
                versions.push((at, None));
            }
        }
    }

    pub fn end(&self) -> Moment {
        self.events.len()
    }

    pub fn time(&self, at: Moment) -> Timestamp {
        self.times[at.min(self.times.len() - 1)]
    }

    pub fn milliseconds(&self, span: Range<Moment>) -> u64 {
        self.time(span.end).as_millisecond().abs_diff(self.time(span.start).as_millisecond())
    }

    fn at_moment<'b>(versions: &'b Versions, at: Moment) -> Option<&'b Value> {
        versions[..versions.partition_point(|(written, _)| *written < at)].last()?.1.as_deref()
    }

    pub fn object(&self, key: &Key, at: Moment) -> Option<&Value> {
        Self::at_moment(self.versions.get(key)?, at)
    }

    pub fn objects(&self, at: Moment) -> impl Iterator<Item = (&Key, &Value)> {
        self.versions.iter().filter_map(move |(key, versions)| Some((key, Self::at_moment(versions, at)?)))
    }

    pub fn objects_of_kind(&self, kind: &str, at: Moment) -> Vec<&Value> {
        let of_kind = self.versions.range(Key::new(kind, "", "")..).take_while(|(key, _)| key.is(kind));
        of_kind.filter_map(|(_, versions)| Self::at_moment(versions, at)).collect()
    }

    /// Oldest first.
    pub fn records(&self, release: &Release, at: Moment) -> Vec<Record<'_>> {
        let mut records: Vec<_> =
            self.objects_of_kind("secret", at).into_iter().filter_map(Record::of).collect();
        records.retain(|record| record.0.release().as_ref() == Some(release));
        records.sort_by_key(|record| record.revision());
        records
    }

    pub fn newest_record(&self, release: &Release, at: Moment) -> Option<Record<'_>> {
        self.records(release, at).pop()
    }

    pub fn deployed_record(&self, release: &Release, at: Moment) -> Option<Record<'_>> {
        self.records(release, at).into_iter().rfind(|record| record.is_deployed())
    }

    pub fn helm_charts(&self, release: &Release, at: Moment) -> Vec<&Value> {
        let mut charts = self.objects_of_kind("helmchart", at);
        charts.retain(|chart| chart.declared_release() == *release);
        charts
    }

    pub fn changes_in(&self, span: Range<Moment>) -> &[Change<'a>] {
        let position = |at| self.changes.partition_point(|change| change.at < at);
        &self.changes[position(span.start.min(span.end))..position(span.end)]
    }

    /// The changes of a release's objects, hooks and records.
    pub fn changes_of(&self, release: &Release, span: Range<Moment>) -> Vec<&Change<'a>> {
        self.changes_in(span).iter().filter(|change| change.is_of(release)).collect()
    }

    pub fn is_touched_by_hand(&self, release: &Release, span: Range<Moment>) -> bool {
        let was_of =
            |change: &Change| change.before.as_deref().and_then(Object::release).as_ref() == Some(release);
        self.changes_in(span)
            .iter()
            .any(|change| change.actor.is_human() && (change.is_of(release) || was_of(change)))
    }

    pub fn has_plain_helm_run(&self, release: &Release, span: Range<Moment>) -> bool {
        self.changes_of(release, span)
            .iter()
            .any(|change| change.actor == Actor::PlainHelm && change.record().is_some())
    }

    /// Whether a person has written it, or plain helm has acted on its release since it was made.
    pub fn is_left_by_others(&self, key: &Key, release: &Release, at: Moment) -> bool {
        let changes = Vec::from_iter(self.changes_in(0..at).iter().filter(|change| change.key == *key));
        let made = changes.iter().rfind(|change| change.creates()).map_or(0, |change| change.at);
        changes.iter().any(|change| change.actor.is_human()) || self.has_plain_helm_run(release, made..at)
    }

    /// Whether runs of two releases have been under way at once before this moment.
    fn have_releases_overlapped(&self, at: Moment) -> bool {
        let runs = Vec::from_iter(self.runs.iter().filter(|run| run.may_write() && run.span.start < at));
        let overlap = |one: &Run, other: &Run| {
            let is_in_turn = one.command.is_some()
                && one.command == other.command
                && !self.history.given.contains("Parallel");
            one.release != other.release && one.span.contains(&other.span.start) && !is_in_turn
        };
        runs.iter().any(|one| runs.iter().any(|other| overlap(one, other)))
    }

    pub fn runs_of(&self, release: &Release) -> Vec<&Run> {
        self.runs.iter().filter(|run| run.release == *release).collect()
    }

    /// Whether nothing else acted on the release while this run did.
    pub fn is_alone(&self, run: &Run) -> bool {
        let overlaps = |span: &Range<Moment>| span.start < run.span.end && run.span.start < span.end;
        let is_rival = |other: &Run| !std::ptr::eq(other, run) && other.may_write() && overlaps(&other.span);
        // A command that was killed leaves no report, and so no run.
        let is_killed = |other: &Execution| other.output.is_none_or(|output| output.code.is_none());
        !self.is_touched_by_hand(&run.release, run.span.clone())
            && !self.runs_of(&run.release).into_iter().any(is_rival)
            && !self.executions.iter().any(|other| is_killed(other) && overlaps(&other.span))
    }

    /// As [`Self::is_alone`], and with no trouble either.
    pub fn is_undisturbed(&self, run: &Run) -> bool {
        self.is_alone(run) && self.troubles(run.span.clone()).is_empty()
    }

    /// Whether anything has happened that can leave a release other than its last apply made it.
    pub fn may_have_drifted(&self, release: &Release, at: Moment) -> bool {
        let is_other = |change: &&Change| change.actor == Actor::Controller || change.is_by_script();
        let is_upsetting = |run: &&Run| {
            run.span.start < at
                && (run.verb == "rollback" || matches!(run.outcome, Outcome::Failed | Outcome::Unknown))
        };
        self.is_touched_by_hand(release, 0..at)
            || self.changes_of(release, 0..at).iter().any(is_other)
            || self.changes_in(0..at).iter().any(|change| {
                change.before.as_deref().and_then(Object::owner).as_ref() == Some(release)
                    && !change.is_of(release)
            })
            || !self.troubles(0..at).is_empty()
            || self.runs_of(release).iter().any(is_upsetting)
            || self.deployed_record(release, at).is_none()
    }

    pub fn releases(&self) -> Vec<&Release> {
        let mut releases: Vec<_> = self.declarations.iter().map(|(_, declared)| &declared.release).collect();
        releases.sort();
        releases.dedup();
        releases
    }

    /// The one in force, and since when.
    pub fn declaration(&self, release: &Release, at: Moment) -> Option<(Moment, &'a Declaration)> {
        self.declarations
            .iter()
            .rfind(|(since, declared)| *since < at && declared.release == *release)
            .copied()
    }

    /// All that were in force at some time of the span.
    pub fn declarations(&self, release: &Release, span: Range<Moment>) -> Vec<&'a Declaration> {
        let later = self
            .declarations
            .iter()
            .filter(|(at, declared)| span.contains(at) && declared.release == *release);
        self.declaration(release, span.start).iter().chain(later).map(|(_, declared)| *declared).collect()
    }

    /// The last moment before this one at which nothing was under way.
    pub fn last_rest(&self, at: Moment) -> Moment {
        self.events[..at].iter().rposition(|event| matches!(event, Event::Rest(_))).unwrap_or_default()
    }

    /// Those that lasted into the span: their names, and whether they pass.
    pub fn troubles(&self, span: Range<Moment>) -> Vec<(&'a str, bool)> {
        let mut troubles = Vec::new();
        for (at, event) in self.events[..span.end].iter().enumerate() {
            match event {
                Event::TroubleBegan { name, passes } => troubles.push((name.as_str(), *passes)),
                Event::TroubleEnded if at < span.start => troubles.clear(),
                _ => {}
            }
        }
        troubles
    }

    /// All that were taken before this moment.
    pub fn actions(&self, at: Moment) -> impl Iterator<Item = &'a String> {
        self.events[..at].iter().filter_map(|event| match event {
            Event::Acted { action, .. } => Some(action),
            _ => None,
        })
    }

    /// A finding about a release, with its features, the troubles and the actions so far as circumstances.
    pub fn finding(
        &self,
        promise: Promise,
        check: &str,
        release: &Release,
        at: Moment,
        detail: String,
    ) -> Finding {
        let since = self.last_rest(at);
        let features =
            self.declarations(release, since..at).into_iter().flat_map(|declared| &declared.features);
        let troubles = self.troubles(since..at).into_iter().map(|(name, _)| name);
        Finding::new(promise, check, format!("{release}, at {at}: {detail}"))
            .given(features)
            .given(troubles)
            .given(self.actions(at))
            .given(self.have_releases_overlapped(at).then_some("ReleasesOverlap"))
    }
}
