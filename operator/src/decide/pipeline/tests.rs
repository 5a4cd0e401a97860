//! States of a pipeline's HelmCharts, played against its plan and its readiness.

use std::{collections::HashSet, sync::Arc};

use helm_job_api::{HelmChart, Reason, names::LAST_APPLIED_ANNOTATION};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Observed, plan, removed, status, waves::Rollout};
use crate::{
    decide::{
        conditions::Stage,
        dependencies::{LastEdit, Peers},
    },
    fixtures::{second, settings, settled},
    model::{
        kloudlite,
        names::{Key, PIPELINE_LABEL},
        stored::{Stored, StoredPipeline},
    },
};

struct World {
    stored: StoredPipeline,
    peers: Peers,
    unattended: HashSet<String>,
    handed_over: HashSet<String>,
    now: i64,
}

impl World {
    /// A step for each letter, all Ready.
    fn installed(letters: &str) -> Self {
        let metadata =
            json!({"name": "p", "namespace": "shop", "uid": "p", "labels": {"shard": "1", "app": "x"}});
        let stored = serde_json::from_value(json!({"metadata": metadata, "spec": {"pipeline": []}})).unwrap();
        Self {
            stored,
            peers: Peers::default(),
            unattended: HashSet::new(),
            handed_over: HashSet::new(),
            now: 0,
        }
        .steps(letters)
        .written()
    }

    fn written(mut self) -> Self {
        for chart in self.observe(plan::writes) {
            self.put(settled(chart, Stage::Ready, Reason::Installed));
        }
        self
    }

    fn later(self) -> Self {
        Self { now: 3, ..self }
    }

    fn suspended(mut self) -> Self {
        self.stored.pipeline.spec.suspend = Some(true);
        self
    }

    fn steps(mut self, letters: &str) -> Self {
        let step = |name: char| json!({"release": {"name": name}, "chart": {"url": "oci://example.com/app"}});
        self.stored.pipeline.spec.pipeline =
            serde_json::from_value(letters.chars().map(step).collect::<Value>()).unwrap();
        self
    }

    fn put(&mut self, chart: HelmChart) {
        self.peers.charts.insert(Key::of(&chart.metadata), Arc::new(Stored { chart, ..Stored::default() }));
    }

    fn chart(mut self, name: &str, change: impl FnOnce(&mut HelmChart)) -> Self {
        let mut chart = self.peers.charts[&Key::new("shop", name)].chart.clone();
        change(&mut chart);
        self.put(chart);
        self
    }

    fn at(self, name: &str, stage: Stage, reason: Reason) -> Self {
        self.chart(name, |chart| *chart = settled(chart.clone(), stage, reason))
    }

    /// Its status has not caught up with a changed input.
    fn outdated(self, name: &str) -> Self {
        self.chart(name, |chart| chart.status.as_mut().unwrap().last_run.as_mut().unwrap().inputs.clear())
    }

    fn deleted(mut self) -> Self {
        self.stored.pipeline.metadata.deletion_timestamp = Some(Time(second(0)));
        self
    }

    fn observe<T>(&self, ask: impl FnOnce(&Observed) -> T) -> T {
        let (steps, settings) = (&plan::steps(&self.stored), &settings(&["--selector=shard in (1,2)"]));
        ask(&Observed {
            pipeline: &self.stored.pipeline,
            status: &self.stored.pipeline.status.clone().unwrap_or_default(),
            gone_namespaces: &Default::default(),
            steps,
            peers: &self.peers,
            unattended: &self.unattended,
            handed_over: &self.handed_over,
            settings,
            now: second(self.now),
        })
    }

    /// What is written (`+`) and deleted (`-`), or else where the pipeline stands.
    fn summary(&self) -> String {
        self.observe(|observed| {
            let writes = plan::writes(observed).into_iter().map(|chart| format!("+{}", chart.name()));
            let refusal = plan::refusal(observed);
            let deletions = removed::deletions(observed, &Rollout::default(), refusal.is_none());
            let deletions: String = deletions.into_iter().map(|chart| format!("-{}", chart.name())).collect();
            match (refusal, writes.collect::<String>() + &deletions) {
                (Some(refusal), _) => format!("refused {}{deletions}", refusal.reason),
                (None, changes) if !changes.is_empty() => changes,
                _ => {
                    let readiness = status::readiness(observed, &Rollout::default());
                    format!("{:?} {}", readiness.stage, readiness.message.split(':').next().unwrap())
                }
            }
        })
    }
}

#[test]
fn a_pipeline_writes_what_changed_and_names_the_step_in_turn() {
    let abc = || World::installed("abc");
    let failed = |world: World, name| world.at(name, Stage::Stalled, Reason::NotReady);
    let mark_deleted = |chart: &mut HelmChart| chart.metadata.deletion_timestamp = Some(Time(second(0)));
    for (world, expected) in [
        (World::installed("").steps("ab"), "+a+b"),
        (abc(), "Ready 3 of 3 steps are Ready"),
        (abc().steps("bac"), "+b+a+c"),
        (abc().chart("b", |chart| chart.spec.test = true), "+b"),
        (abc().outdated("c"), "Waiting step `c`"),
        (failed(abc(), "b"), "Stalled step `b`"),
        (failed(abc(), "b").outdated("b"), "Waiting step `b`"),
        (failed(abc(), "c").outdated("a"), "Waiting step `a`"),
        (abc().steps("ab"), "+c"),
        (failed(abc().steps("ab").written(), "b"), "Stalled step `b`"),
        (abc().steps("ab").suspended().written(), "Suspended removing HelmChart `c`"),
        (abc().steps("ab").written().chart("c", mark_deleted), "+c"),
        (
            abc().chart("b", |chart| (chart.metadata.owner_references, chart.metadata.labels) = (None, None)),
            "refused OwnedByOther",
        ),
        (abc().steps("aa"), "refused InvalidSpec"),
        (abc().steps("aB"), "refused InvalidSpec"),
        (abc().steps("abcd").deleted(), "-a-b-c"),
    ] {
        assert_eq!(world.summary(), expected);
    }
}

#[test]
fn removed_steps_go_one_by_one_and_dependents_first() {
    let only_a = || World::installed("abc").steps("a").written();
    let deleted_at = |stage, reason| {
        let world = only_a().later().chart("c", |chart| chart.spec.suspend = None).at("c", stage, reason);
        world.chart("c", |chart| chart.metadata.deletion_timestamp = Some(Time(second(0))))
    };
    let moved = |world: World| World { handed_over: ["c".into()].into(), ..world };
    let taken_name =
        |chart: &mut HelmChart| (chart.metadata.owner_references, chart.metadata.labels) = (None, None);
    let mut still_needed = only_a().later();
    still_needed.stored.pipeline.spec.pipeline[0].spec.depends_on =
        serde_json::from_value(json!([{"name": "c"}])).unwrap();
    for (world, expected) in [
        (only_a(), "Waiting removing HelmChart `c`"),
        (only_a().later(), "-c"),
        (deleted_at(Stage::Stalled, Reason::ScriptFailed), "Stalled removing HelmChart `c`"),
        (deleted_at(Stage::Suspended, Reason::AwaitingApproval), "-b"),
        (only_a().later().at("a", Stage::Stalled, Reason::NotReady), "Stalled step `a`"),
        (still_needed.written(), "Stalled removing HelmChart `c`"),
        (moved(only_a().at("a", Stage::Stalled, Reason::NotReady)), "-c"),
        (moved(only_a().chart("a", taken_name)), "refused OwnedByOther-c"),
    ] {
        assert_eq!(world.summary(), expected);
    }
}

#[test]
fn a_step_that_someone_has_applied_becomes_theirs_when_it_is_removed() {
    let spec = json!({"chart": {"url": "oci://example.com/app"}, "wait": false});
    let applied = |labels| json!({"metadata": {"labels": labels}, "spec": spec}).to_string();
    let last_applied = |labels| json!({"annotations": {LAST_APPLIED_ANNOTATION: applied(labels)}});
    let fields = json!({"f:spec": {"f:chart": {}}});
    let entry = |operation| json!({"managedFields": [{"manager": "flux", "operation": operation, "fieldsV1": fields}]});
    for (traces, is_theirs, wait) in [
        (last_applied(json!({})), true, Some(false)),
        (entry("Apply"), true, None),
        (last_applied(json!({PIPELINE_LABEL: "p"})), false, None),
        (entry("Update"), false, None),
    ] {
        let mut world = World::installed("ab").steps("a");
        let key = Key::new("shop", "b");
        let mut object = json!(world.peers.charts[&key].chart);
        object["metadata"].as_object_mut().unwrap().extend(traces.as_object().unwrap().clone());
        world.peers.charts.insert(key, Arc::new(serde_json::from_str(&object.to_string()).unwrap()));
        let written = world.observe(plan::writes).remove(0);
        let is_free = [
            written.owner_references().is_empty(),
            written.spec.depends_on.is_empty(),
            !written.spec.is_suspended(),
        ];
        assert_eq!((is_free, written.spec.wait), ([is_theirs; 3], wait), "{traces}");
        assert_eq!(written.spec.release.name.as_deref(), Some("b"));
    }
}

#[test]
fn an_inherited_pipeline_makes_its_steps_even_to_delete_them() {
    let mut world = World::installed("").steps("ab").deleted();
    world.stored.pipeline.status.get_or_insert_default().inherited = true;
    let charts = world.observe(plan::writes);
    assert!(charts.iter().all(|chart| kloudlite::has_finalizer(&chart.metadata)));
    assert_eq!(charts[1].spec.depends_on[0].name, "a");
    assert!(charts[1].labels().contains_key("shard") && !charts[1].labels().contains_key("app"));
}

#[test]
fn a_restored_pipeline_takes_its_steps_up_and_answers_for_their_releases() {
    let ab = || World::installed("ab");
    let disown = |chart: &mut HelmChart| chart.metadata.owner_references = None;
    let unattended = World { unattended: ["b".into()].into(), ..World::installed("").steps("ab").deleted() };
    for (world, expected) in [
        (ab().chart("b", disown), "+b"),
        (ab().chart("b", disown).written(), "Ready 2 of 2 steps are Ready"),
        (ab().chart("b", disown).steps("a"), "Ready 1 of 1 steps are Ready"),
        (ab().chart("b", |chart| chart.owner_references_mut()[0].uid = "old".into()), "refused Progressing"),
        (
            ab().chart("b", |chart| chart.owner_references_mut()[0] = Default::default()),
            "refused OwnedByOther",
        ),
        (unattended, "+b"),
        (ab().chart("b", disown).deleted(), "refused OwnedByOther"),
    ] {
        assert_eq!(world.summary(), expected);
    }
}

#[test]
fn a_removed_step_still_needs_what_it_did_through_one_that_has_moved() {
    let world = World { handed_over: ["b".into()].into(), ..World::installed("abc").steps("") }.written();
    let needs = &world.peers.charts[&Key::new("shop", "c")].chart.spec.depends_on;
    assert_eq!(Vec::from_iter(needs.iter().map(|need| &need.name)), ["b", "a"]);
}

#[test]
fn an_edit_has_reached_a_step_once_it_is_read_and_unless_it_is_refused() {
    let last_edit = |observed_generation: i64, stalled: &str, edit: Option<(usize, &str, &str)>| {
        let mut world = World::installed("ab");
        let mut pipeline = json!(world.stored.pipeline);
        pipeline["metadata"]["generation"] = json!(2);
        let condition = json!({
            "type": "Stalled", "status": stalled, "reason": "", "message": "", "lastTransitionTime": Time(second(0)),
        });
        pipeline["status"] = json!({"observedGeneration": observed_generation, "conditions": [condition]});
        if let Some((step, field, value)) = edit {
            pipeline["spec"]["pipeline"][step][field] = json!(value);
        }
        world.stored = serde_json::from_value(pipeline).unwrap();
        plan::last_edit(&world.stored, &[&world.peers.charts[&Key::new("shop", "a")].chart])
    };
    assert_eq!(last_edit(1, "False", None), LastEdit::Unread);
    assert_eq!(last_edit(2, "False", None), LastEdit::PassedOn(2));
    assert_eq!(last_edit(2, "True", None), LastEdit::PassedOn(2));
    assert_eq!(last_edit(2, "True", Some((1, "timeout", "1m"))), LastEdit::PassedOn(2));
    assert_eq!(last_edit(2, "True", Some((0, "timeout", "1m"))), LastEdit::Refused);
    assert_eq!(last_edit(2, "True", Some((1, "timeout", "0s"))), LastEdit::Refused);
}
