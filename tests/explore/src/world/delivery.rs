//! Telling the product what the story now declares: by objects in the cluster, or by files and `apply`.

use helm_job_promises::{Declaration, Event, Object, Release as ReleaseId, Wish};
use helm_job_tests::{Chart, collection};
use serde_json::{Value, json};

use super::{
    World,
    api::{call, delete, path_of},
    commands::Verb,
};
use crate::story::{Defect, Frame, Place, Published, Release, Setting, Source, chart};

/// What was last published for a slot.
#[derive(Clone)]
pub struct Shipped {
    archive: Vec<u8>,
    source: Option<Source>,
    has_submodule: bool,
    version: usize,
    published: Published,
}

pub fn resource_of(manifest: &Value) -> &'static str {
    if manifest["kind"] == "HelmPipeline" { "helmpipelines" } else { "helmcharts" }
}

/// What `kubectl apply` would send: all that is wanted, and null for what only the last manifest had.
fn patch_between(last: &Value, wanted: &Value) -> Value {
    let (Some(last), Some(wanted)) = (last.as_object(), wanted.as_object()) else { return wanted.clone() };
    let removed = last.keys().map(|key| (key.clone(), Value::Null));
    let kept = wanted
        .iter()
        .map(|(key, value)| (key.clone(), patch_between(last.get(key).unwrap_or(&Value::Null), value)));
    Value::Object(removed.chain(kept).collect())
}

impl World {
    /// A release that promotes gets the chart of the one before it.
    pub(super) fn take_promoted_chart(&mut self, slot: usize) {
        if self.releases[slot].promotes() {
            let before = self.releases[slot - 1].clone();
            self.releases[slot].take_chart_of(&before);
        }
    }

    /// A chart that differs from the last one, or comes from elsewhere, gets a new version.
    fn publish(&mut self, slot: usize) -> Published {
        self.take_promoted_chart(slot);
        if self.releases[slot].promotes() {
            return self.publish(slot - 1);
        }
        let is_same = |shipped: &Shipped, release: &Release, chart: &Chart| {
            shipped.archive == chart.archive()
                && shipped.source == release.source()
                && shipped.has_submodule == release.is(Defect::Submodule)
        };
        let release = &mut self.releases[slot];
        if let Some(shipped) = self.shipped.get(&slot) {
            if is_same(shipped, release, &chart(release, &self.site)) {
                return shipped.published.clone();
            }
            release.version = shipped.version + 1;
        }
        let chart = chart(release, &self.site);
        let published = self.sources.publish(&self.ns, &self.site, release, &chart);
        let (archive, source, version) = (chart.archive(), release.source(), release.version);
        let has_submodule = release.is(Defect::Submodule);
        self.shipped
            .insert(slot, Shipped { archive, source, has_submodule, version, published: published.clone() });
        published
    }

    fn id_of(&self, release: &Release) -> ReleaseId {
        ReleaseId::new(&self.site.namespace, &release.name)
    }

    pub(super) fn note_declaration(&mut self, declaration: Declaration) {
        self.declared.insert(declaration.release.name.clone(), declaration.clone());
        self.note(Event::Declared(declaration));
    }

    pub(super) fn note_wish(&mut self, name: &str, wish: Wish) {
        if let Some(last) = self.declared.get(name).filter(|last| last.wish != wish) {
            self.note_declaration(Declaration { wish, ..last.clone() });
        }
    }

    /// Publishes the charts, records what has changed, and gives the manifests.
    fn declare(&mut self) -> Vec<Value> {
        let mut specs = Vec::new();
        for slot in 0..self.releases.len() {
            let published = self.publish(slot);
            let release = self.releases[slot].clone();
            let spec = self.site.spec(&release, &self.releases, &published);
            specs.push(spec.clone());
            if !release.is_declared() {
                continue;
            }
            self.met.extend(release.features());
            let dependency = self.site.dependency(&release, &self.releases);
            let depends_on = Vec::from_iter(dependency.map(|before| self.id_of(before)));
            let inputs = json!([spec, release.version, self.passwords.values, release.excuses(), depends_on]);
            let is_declared =
                self.declared.get(&release.name).is_some_and(|last| last.wish == Wish::Installed);
            if self.inputs.insert(slot, inputs.clone()) == Some(inputs) && is_declared {
                continue;
            }
            self.note_declaration(Declaration {
                release: self.id_of(&release),
                wish: Wish::Installed,
                spec,
                depends_on,
                reference: self.reference(&release),
                is_sound: release.defect.is_none(),
                excuses: release.excuses(),
                features: release.features().iter().map(ToString::to_string).collect(),
            });
        }
        self.site.manifests(&self.releases, &specs, self.pipeline)
    }

    /// What should become of a release that is no longer declared.
    pub(super) fn wish_of_retired(&self, slot: usize) -> Wish {
        let release = &self.releases[slot];
        let is_in_set = release.has(Place::Step) || self.has(Frame::CommandLine);
        let has_toggled_policy =
            self.site.story.steps.iter().any(|step| step.feature == Setting::Orphan.into());
        match (release.has(Setting::Orphan), is_in_set) {
            _ if has_toggled_policy && (is_in_set || release.home > 0) => Wish::Either,
            (true, _) => Wish::Orphaned,
            _ if release.was_orphaned => Wish::Either,
            (false, true) => Wish::Dropped,
            (false, false) => Wish::Deleted,
        }
    }

    pub(super) fn retire(&mut self, slot: usize) {
        self.retire_as(slot, self.wish_of_retired(slot));
    }

    pub(super) fn retire_as(&mut self, slot: usize, wish: Wish) {
        self.releases[slot].wish = wish;
        self.releases[slot].was_orphaned |= !wish.must_go();
        self.note_wish(&self.releases[slot].name.clone(), wish);
    }

    /// With `again`, also what has not changed. What is new comes before what goes, as a hand-over needs.
    fn sync(&mut self, manifests: &[Value], again: bool, propagation: &str) {
        let path = |manifest: &Value| path_of(resource_of(manifest), manifest);
        let sent = std::mem::replace(&mut self.sent, manifests.to_vec());
        for manifest in manifests {
            match sent.iter().find(|last| path(last) == path(manifest)) {
                Some(last) if last == manifest && !again => {}
                Some(last) => _ = call("PATCH", &path(manifest), Some(&patch_between(last, manifest))),
                None => {
                    let namespace = manifest.text("/metadata/namespace");
                    call("POST", &collection(resource_of(manifest), Some(namespace)), Some(manifest));
                }
            }
        }
        for last in sent.iter().filter(|last| manifests.iter().all(|manifest| path(manifest) != path(last))) {
            if last["kind"] == "HelmPipeline" {
                // What the pipeline has not removed yet now goes with it, and its name is not free at once.
                let dropped = self.declared.iter().filter(|(_, declared)| declared.wish == Wish::Dropped);
                for name in Vec::from_iter(dropped.map(|(name, _)| name.clone())) {
                    self.note_wish(&name, Wish::Deleted);
                }
                self.pipeline +=
                    usize::from(manifests.iter().all(|manifest| manifest["kind"] != "HelmPipeline"));
            }
            delete(&path(last), propagation);
        }
        self.recorder().note_activity();
    }

    fn write_files(&mut self, manifests: &[Value]) {
        let folder = self.ns.path("releases");
        let _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir(&folder).unwrap();
        for manifest in manifests {
            let mut text = serde_json::to_string_pretty(manifest).unwrap();
            for release in self.releases.iter().filter(|_| self.has(Frame::Variables)) {
                text = text.replace(&release.greeting(), &format!("${{EDIT_{}}}", release.slot));
            }
            self.ns.file(&format!("releases/{}.yaml", manifest.name()), text);
        }
        if self.has(Frame::Kustomize) {
            let files = Vec::from_iter(manifests.iter().map(|manifest| format!("{}.yaml", manifest.name())));
            self.ns.file("releases/kustomization.yaml", json!({"resources": files}).to_string());
        }
    }

    /// The arguments that choose releases from the files: all, or as the story's frames have it for this slot.
    pub(super) fn selection(&self, slot: Option<usize>) -> Vec<String> {
        let target = slot.map(|slot| &self.releases[slot]).filter(|release| release.is_declared());
        let mut arguments = match target {
            _ if self.has(Frame::Kustomize) => vec!["-k".into(), "releases".into()],
            Some(release) if self.has(Frame::OneFile) && !release.has(Place::Step) => {
                vec!["-f".into(), format!("releases/{}.yaml", self.site.home(release).1)]
            }
            _ => vec!["-f".into(), "releases".into()],
        };
        if self.has(Frame::Selector) && target.is_some_and(|release| release.slot != 1) {
            arguments.push("--selector=slot!=1".into());
        }
        for release in self.releases.iter().filter(|_| self.has(Frame::Variables)) {
            arguments.push(format!("--var=EDIT_{}={}", release.slot, release.greeting()));
        }
        if self.has(Frame::Parallel) {
            arguments.push("-j3".into());
        }
        arguments
    }

    /// Starts `apply`, and does not wait for it.
    pub(super) fn apply(&mut self, slot: Option<usize>, more: &[&str]) {
        if !self.releases.iter().any(Release::is_declared) {
            return;
        }
        let mut arguments = self.selection(slot);
        arguments.extend(
            ["-o", "json", "--inventory", "set", "--prune"].iter().chain(more).map(ToString::to_string),
        );
        if self.has(Frame::PlanFirst) && self.running.is_empty() {
            self.run(Verb::Plan, &[&arguments[..], &["--exit-code".into()]].concat());
        }
        let id = self.start(Verb::Apply, &arguments);
        self.last_apply = Some((id, slot));
    }

    pub(super) fn deliver(&mut self, slot: Option<usize>) {
        self.deliver_with(slot, false, "Background");
    }

    pub(super) fn deliver_with(&mut self, slot: Option<usize>, again: bool, propagation: &str) {
        let manifests = self.declare();
        self.write_files(&manifests);
        if self.has(Frame::Operator) {
            self.sync(&manifests, again, propagation);
        } else {
            self.apply(slot, &[]);
        }
    }
}
