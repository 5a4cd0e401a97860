//! Histories written by hand.

use std::collections::BTreeMap;

use base64::prelude::*;
use flate2::{Compression, write::GzEncoder};
use jiff::Timestamp;
pub use serde_json::{Value, json};

pub use crate::*;

pub const NAMESPACE: &str = "shop";
pub const PASSWORD: &str = "Kx0123456789 @/&Zr9876543210";

pub fn object(kind: &str, name: &str, release: &str, fields: Value) -> Value {
    let annotations =
        json!({"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": NAMESPACE});
    let metadata = json!({"name": name, "namespace": NAMESPACE, "annotations": annotations});
    merged(json!({"kind": kind, "metadata": metadata}), fields)
}

/// The ConfigMap that every release has.
pub fn settings(release: &str, greeting: &str) -> Value {
    object("ConfigMap", release, release, json!({"data": {"greeting": greeting}}))
}

pub fn hook(kind: &str, name: &str, events: &str, fields: Value) -> Value {
    let labels = json!({INSTANCE_LABEL: "a"});
    let metadata = json!({"name": name, "namespace": NAMESPACE, "labels": labels, "annotations": {"helm.sh/hook": events}});
    merged(json!({"kind": kind, "metadata": metadata}), fields)
}

pub fn merged(mut base: Value, more: Value) -> Value {
    let Value::Object(fields) = more else { return more };
    for (key, value) in fields {
        base[&key] = merged(base[&key].take(), value);
    }
    base
}

pub fn condition(kind: &str, status: &str, reason: &str) -> Value {
    json!({"type": kind, "status": status, "reason": reason, "observedGeneration": 1})
}

pub fn report(release: &str, outcome: &str, reason: &str) -> Value {
    let release = json!({"namespace": NAMESPACE, "name": release});
    json!({"version": 1, "outcome": outcome, "reason": reason, "message": "so\nhint: go on", "release": release})
}

pub fn pod_ending_with(report: Value) -> Value {
    let status = json!({"containerStatuses": [{"state": {"terminated": {"message": report.to_string()}}}]});
    json!({"kind": "Pod", "metadata": {"name": "pod", "namespace": NAMESPACE}, "status": status})
}

pub struct Script {
    pub history: History,
    /// Who writes.
    pub actor: Actor,
    pub program: &'static str,
    stored: BTreeMap<Key, Value>,
    /// By release: its newest revision.
    revisions: BTreeMap<String, u64>,
}

impl Script {
    pub fn new() -> Self {
        let history = History {
            secrets: vec![("values".into(), PASSWORD.into())],
            given: ["Helm4".into()].into(),
            ..History::default()
        };
        Self {
            history,
            actor: Actor::Person,
            program: "helm",
            stored: BTreeMap::new(),
            revisions: BTreeMap::new(),
        }
    }

    pub fn note(&mut self, event: Event) {
        self.history.entries.push((Timestamp::UNIX_EPOCH, event));
    }

    pub fn by(&mut self, actor: Actor) -> &mut Self {
        self.actor = actor;
        self
    }

    pub fn rest(&mut self, stage: Stage) {
        self.note(Event::Rest(stage));
    }

    pub fn trouble(&mut self, passes: bool) {
        self.note(Event::TroubleBegan { name: "Trouble".into(), passes });
    }

    pub fn declare(&mut self, release: &str, objects: &[Value], change: impl FnOnce(&mut Declaration)) {
        let release = Release::new(NAMESPACE, release);
        let reference = Some(objects.to_vec());
        let mut declaration =
            Declaration { release, reference, is_sound: true, spec: json!({}), ..Declaration::default() };
        change(&mut declaration);
        self.note(Event::Acted { action: "Edit".into(), neutral: false });
        self.note(Event::Declared(declaration));
    }

    fn write(&mut self, key: Key, stored: Option<Value>) {
        let (actor, program) = (self.actor.clone(), self.program.into());
        self.note(Event::Write(Write { actor, program, key, is_delete: stored.is_none(), stored }));
    }

    fn key_of(object: &Value) -> Key {
        Key::of_manifest(object, &Release::new(NAMESPACE, ""))
    }

    /// Merges it into the object that is there.
    pub fn put(&mut self, object: &Value) -> Value {
        let key = Self::key_of(object);
        let version = (self.history.entries.len() + 1).to_string();
        let before =
            self.stored.remove(&key).unwrap_or(json!({"metadata": {"uid": version, "generation": 1}}));
        let stored =
            merged(merged(before, object.clone()), json!({"metadata": {"resourceVersion": version}}));
        self.stored.insert(key.clone(), stored.clone());
        self.write(key, Some(stored.clone()));
        stored
    }

    pub fn delete(&mut self, object: &Value) {
        self.stored.remove(&Self::key_of(object));
        self.write(Self::key_of(object), None);
    }

    fn record_named(release: &str, revision: u64) -> Value {
        json!({"kind": "Secret", "metadata": {"name": format!("{release}.v{revision}"), "namespace": NAMESPACE}})
    }

    pub fn mark(&mut self, release: &str, revision: u64, status: &str) {
        self.put(&merged(
            Self::record_named(release, revision),
            json!({"metadata": {"labels": {"status": status}}}),
        ));
    }

    pub fn delete_record(&mut self, release: &str, revision: u64) {
        self.delete(&Self::record_named(release, revision));
    }

    /// Makes the next record, whose chart's version is `1.REVISION.0`.
    pub fn begin(&mut self, release: &str, objects: &[Value]) -> u64 {
        let revision = *self.revisions.entry(release.into()).and_modify(|last| *last += 1).or_insert(1);
        let manifest: String = objects.iter().map(|object| format!("---\n{object}\n")).collect();
        let body =
            json!({"manifest": manifest, "chart": {"metadata": {"version": format!("1.{revision}.0")}}});
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        serde_json::to_writer(&mut gzip, &body).unwrap();
        let data = BASE64_STANDARD.encode(BASE64_STANDARD.encode(gzip.finish().unwrap()));
        let labels = json!({"owner": "helm", "name": release, "version": revision.to_string(), "status": "pending-upgrade"});
        self.put(&merged(
            Self::record_named(release, revision),
            json!({"metadata": {"labels": labels}, "data": {"release": data}}),
        ));
        revision
    }

    /// What helm writes for a revision that ends with this status.
    pub fn revise(&mut self, release: &str, objects: &[Value], status: &str) {
        let revision = self.begin(release, objects);
        objects.iter().for_each(|object| _ = self.put(object));
        self.mark(release, revision, status);
    }

    pub fn uninstall(&mut self, release: &str, objects: &[Value]) {
        let newest = self.revisions.remove(release).unwrap();
        self.mark(release, newest, "uninstalling");
        objects.iter().for_each(|object| self.delete(object));
        (1..=newest).for_each(|revision| self.delete_record(release, revision));
    }

    /// Gives the command's id.
    pub fn start(&mut self, verb: &str) -> String {
        self.start_with(verb, &[])
    }

    pub fn start_with(&mut self, verb: &str, arguments: &[&str]) -> String {
        let id = self.history.entries.len().to_string();
        let arguments = arguments.iter().map(|argument| argument.to_string()).collect();
        self.note(Event::Started(Command { id: id.clone(), verb: verb.into(), arguments }));
        self.actor = Actor::Command(id.clone());
        id
    }

    pub fn finish(&mut self, id: String, report: &Value) {
        let code = Some(i32::from(report["outcome"] != "Succeeded"));
        self.note(Event::Finished(Output {
            id,
            code,
            stdout: report.to_string(),
            stderr: if code == Some(0) { "" } else { "error" }.into(),
            report: json!({"outcome": report["outcome"]}).to_string(),
        }));
    }

    pub fn command(&mut self, verb: &str, report: &Value, work: impl FnOnce(&mut Self)) {
        let id = self.start(verb);
        work(self);
        self.finish(id, report);
    }

    pub fn apply(&mut self, release: &str, objects: &[Value]) {
        self.command("apply", &report(release, "Succeeded", "Upgraded"), |it| {
            it.revise(release, objects, "deployed")
        });
    }

    /// Declares and applies a release, and rests.
    pub fn install(&mut self, release: &str, objects: &[Value]) {
        self.declare(release, objects, |_| ());
        self.apply(release, objects);
        self.rest(Stage::Midway);
    }

    /// Changes the HelmChart that has its release's name.
    pub fn chart(&mut self, release: &str, fields: Value) -> Value {
        let chart = json!({"kind": "HelmChart", "metadata": {"name": release, "namespace": NAMESPACE}});
        self.by(Actor::Operator).put(&merged(chart, fields))
    }

    /// A run of the operator's.
    pub fn run(&mut self, release: &str, action: &str, reason: &str, work: impl FnOnce(&mut Self)) {
        let number = self.history.entries.len();
        let started =
            json!({"lastRun": {"number": number, "action": action, "result": null}, "conditions": []});
        self.chart(release, json!({"status": started}));
        work(self.by(Actor::Job("pod".into())));
        let succeeded = ["Installed", "Upgraded", "Unchanged", "Uninstalled"].contains(&reason);
        let ready = condition("Ready", if succeeded { "True" } else { "False" }, reason);
        let stalled = condition("Stalled", if reason == "Unauthorized" { "True" } else { "False" }, reason);
        let result = json!({"reason": reason, "succeeded": succeeded});
        let revision = self.revisions.get(release).copied();
        let status = json!({"lastRun": {"result": result}, "conditions": [ready, stalled], "release": {"revision": revision}});
        self.chart(release, json!({"status": status}));
    }

    /// As `install`, through the operator.
    pub fn manage(&mut self, release: &str, objects: &[Value], spec: Value) {
        self.declare(release, objects, |declared| declared.spec = spec.clone());
        self.chart(release, json!({"spec": spec}));
        self.run(release, "Apply", "Installed", |it| it.revise(release, objects, "deployed"));
        self.rest(Stage::Midway);
    }
}
