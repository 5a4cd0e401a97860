//! States of a pipeline's HelmCharts, played against its plan and its readiness.

use std::sync::Arc;

use helm_job_api::{HelmChart, Reason};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Observed, plan, status};
use crate::{
    decide::{conditions::Stage, dependencies::Peers},
    fixtures::{second, settings, settled},
    model::{
        kloudlite,
        names::Key,
        stored::{Stored, StoredPipeline},
    },
};

struct World {
    stored: StoredPipeline,
    peers: Peers,
    unattended: Vec<String>,
}

impl World {
    /// A step for each letter, all Ready.
    fn installed(letters: &str) -> Self {
        let metadata =
            json!({"name": "p", "namespace": "shop", "uid": "p", "labels": {"shard": "1", "app": "x"}});
        let stored = serde_json::from_value(json!({"metadata": metadata, "spec": {"pipeline": []}})).unwrap();
        Self { stored, peers: Peers::default(), unattended: Vec::new() }.steps(letters).written()
    }

    fn written(mut self) -> Self {
        for chart in self.observe(|observed| plan::writes(observed, false)) {
            self.put(settled(chart, Stage::Ready, Reason::Installed));
        }
        self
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
        self.peers.charts.insert(Key::of(&chart.metadata), Arc::new(Stored { chart, unreadable: None }));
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
            steps,
            peers: &self.peers,
            unattended: &self.unattended,
            settings,
        })
    }

    /// What is written (`+`) and deleted (`-`), or else where the pipeline stands.
    fn summary(&self) -> String {
        self.observe(|observed| {
            let writes = plan::writes(observed, false).into_iter().map(|chart| format!("+{}", chart.name()));
            let deletions = plan::deletions(observed).into_iter().map(|chart| format!("-{}", chart.name()));
            match (plan::refusal(observed), writes.chain(deletions).collect::<String>()) {
                (Some(refusal), _) => format!("refused {}", refusal.reason),
                (None, changes) if !changes.is_empty() => changes,
                _ => {
                    let readiness = status::readiness(observed);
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
        (abc().steps("ab"), "+c-c"),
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
fn an_inherited_pipeline_makes_its_steps_even_to_delete_them() {
    let charts = World::installed("").steps("ab").deleted().observe(|observed| plan::writes(observed, true));
    assert!(charts.iter().all(|chart| kloudlite::has_finalizer(&chart.metadata)));
    assert_eq!(charts[1].spec.depends_on[0].name, "a");
    assert!(charts[1].labels().contains_key("shard") && !charts[1].labels().contains_key("app"));
}

#[test]
fn a_restored_pipeline_takes_its_steps_up_and_answers_for_their_releases() {
    let ab = || World::installed("ab");
    let disown = |chart: &mut HelmChart| chart.metadata.owner_references = None;
    let unattended = World { unattended: vec!["b".into()], ..World::installed("").steps("ab").deleted() };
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
