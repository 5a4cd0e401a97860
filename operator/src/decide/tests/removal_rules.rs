//! Which deletions uninstall, which wait, and which hand the release over.

use helm_job_api::names::{PREDECESSORS_ANNOTATION, REMOVED_ANNOTATION};

use super::*;
use crate::{
    decide::{
        dependents::{self, Dependent},
        handover,
    },
    model::stored::StoredPipeline,
};

const UNINSTALLS: &str = "Uninstall #2 retry 0";
const LEAVES: &str = "RemoveFinalizer";

fn deleted() -> World {
    installed().record(1, State::Completed).deleted()
}

fn mark_deleted(chart: &mut HelmChart) {
    chart.metadata.deletion_timestamp = Some(Time(second(0)));
}

fn make_step(chart: &mut HelmChart) {
    let owner = json!({"apiVersion": API_VERSION, "kind": "HelmPipeline", "name": "p", "uid": "p"});
    chart.metadata.owner_references = serde_json::from_value(json!([owner])).ok();
}

impl World {
    fn step(mut self, pipeline: PipelineState) -> Self {
        make_step(&mut self.stored.chart);
        self.with(|world| world.facts.pipeline = pipeline)
    }

    fn beside(mut self, charts: Vec<Arc<Stored>>, pipelines: &[Arc<StoredPipeline>]) -> Self {
        self.facts.successors = handover::successors(
            &self.stored.chart,
            charts,
            &Vec::from_iter(pipelines.iter().map(|it| (it.clone(), Vec::new()))),
            &settings(&[]),
        );
        self
    }
}

#[test]
fn a_deletion_that_is_part_of_something_else_uninstalls_nothing() {
    check([
        (deleted(), UNINSTALLS),
        (deleted().with(|world| world.facts.is_crd_deleted = true), LEAVES),
        (deleted().ran(ScriptFailed).with(|world| world.facts.is_crd_deleted = true), LEAVES),
        (deleted().with(|world| world.stored.chart.finalizers_mut().push("orphan".into())), LEAVES),
        (deleted().with(|world| world.facts.has_orphaned_dependents = true), LEAVES),
        (deleted().step(PipelineState::Staying), LEAVES),
        (deleted().step(PipelineState::LacksStep), UNINSTALLS),
        (deleted().step(PipelineState::Deleting), UNINSTALLS),
        (
            deleted().step(PipelineState::Deleting).with(|world| world.stored.is_declared_by_user = true),
            LEAVES,
        ),
    ]);
}

fn renamed(change: impl FnOnce(&mut HelmChart)) -> Arc<Stored> {
    peer("new", json!({"release": {"name": "web"}}), change)
}

fn pipeline(release: &str, deleted_at: Option<&str>) -> Arc<StoredPipeline> {
    let step = json!({"chart": {"url": "oci://example.com/web"}, "release": {"name": release}});
    let metadata = json!({"name": "p", "namespace": "shop", "uid": "p", "deletionTimestamp": deleted_at});
    Arc::new(serde_json::from_value(json!({"metadata": metadata, "spec": {"pipeline": [step]}})).unwrap())
}

#[test]
fn a_release_is_handed_over_only_to_what_stays_and_may_have_it() {
    let elsewhere = |namespace: &'static str| {
        renamed(|chart| {
            chart.metadata.namespace = Some(namespace.into());
            chart.spec.release.namespace = Some("shop".into());
        })
    };
    check([
        (deleted().beside(vec![renamed(|_| {})], &[]), LEAVES),
        (deleted().beside(vec![renamed(mark_deleted)], &[]), UNINSTALLS),
        (deleted().beside(vec![elsewhere("system")], &[]), LEAVES),
        (deleted().beside(vec![elsewhere("stranger")], &[]), UNINSTALLS),
        (deleted().beside(vec![], &[pipeline("web", None)]), LEAVES),
        (deleted().beside(vec![], &[pipeline("web", Some("2026-01-01T00:00:00Z"))]), UNINSTALLS),
        (deleted().beside(vec![renamed(make_step)], &[pipeline("other", None)]), UNINSTALLS),
        (deleted().committed().beside(vec![renamed(|_| {})], &[]), "Abandon"),
    ]);
}

#[test]
fn a_successor_is_told_once_and_answers_for_the_release_from_then_on() {
    let notices = |world: World, successor| {
        let all = world.beside(vec![successor], &[]).observe(handover::notices);
        Value::from_iter(all.into_iter().map(|(_, annotations)| annotations))
    };
    let rerun =
        json!([{PREDECESSORS_ANNOTATION: "shop/web", FORCE_ANNOTATION: "if-needed/1970-01-01T00:00:00Z"}]);
    assert_eq!(notices(deleted(), renamed(|_| {})), rerun);
    let awaits_approval = renamed(|chart| {
        chart.spec.adopt = true;
        chart.status.as_mut().unwrap().plan = Some(Default::default());
    });
    let after_another = deleted().annotated(PREDECESSORS_ANNOTATION, "shop/first");
    assert_eq!(
        notices(after_another, awaits_approval),
        json!([{PREDECESSORS_ANNOTATION: "shop/first,shop/web"}])
    );
    let told = renamed(|chart| {
        drop(chart.annotations_mut().insert(PREDECESSORS_ANNOTATION.into(), "shop/web".into()))
    });
    assert_eq!(notices(deleted(), told), json!([]));
    let of_another =
        |world: &mut World| world.facts.records.as_mut().unwrap()[0].owner = Some("shop/old".into());
    assert_eq!(notices(deleted().with(of_another), renamed(|_| {})), json!([]));

    let heir = |world: World| world.annotated(PREDECESSORS_ANNOTATION, "shop/old");
    let refused = || heir(World::new().ran(OwnedByOther)).force("if-needed/1");
    check([
        (refused(), "Apply #2 retry 0"),
        (heir(World::new().ran(OwnedByOther)), "Apply #2 retry 0"),
        (heir(World::new()).ran(OwnedByOther), "Stalled OwnedByOther"),
        (refused().ran(Unchanged), "ForgetPredecessors"),
        (heir(World::new().record(1, State::Completed).with(of_another)).deleted(), "Uninstall #1 retry 0"),
    ]);
}

#[test]
fn a_pipeline_that_is_invalid_still_declares_its_steps_and_passes_the_notice_on() {
    let mut invalid = (*pipeline("web", None)).clone();
    invalid.pipeline.spec.pipeline[0].needs = Some(vec!["typo".into()]);
    let world = || {
        deleted().annotated(PREDECESSORS_ANNOTATION, "shop/first").beside(vec![], &[invalid.clone().into()])
    };
    check([(world(), LEAVES)]);
    let (_, annotations) = world().observe(handover::pipeline_notices).remove(0);
    invalid.pipeline.metadata.annotations = serde_json::from_value(annotations).unwrap();
    let mut step = invalid.pipeline.step_charts().next().unwrap();
    handover::inherit_predecessors(&invalid.pipeline, &mut step);
    assert_eq!(Vec::from_iter(step.predecessors()), ["shop/first"]);
}

#[test]
fn a_deletion_waits_until_it_is_known_where_another_kubeconfig_leads() {
    let through = |secret| json!({"release": {"name": "web"}, "kubeConfig": {"secretRef": {"name": secret}}});
    let before = |change: fn(&mut HelmChart)| {
        deleted().spec(through("a")).beside(vec![peer("new", through("b"), change)], &[])
    };
    check([
        (before(|chart| chart.status = None), "Waiting Progressing or Orphan"),
        (before(|chart| chart.status.as_mut().unwrap().history = vec![Default::default()]), UNINSTALLS),
    ]);
}

#[test]
fn the_later_steps_are_those_that_need_it_in_the_end() {
    let step =
        |name, needs: &[&str]| json!({"chart": {"url": "u"}, "release": {"name": name}, "needs": needs});
    let steps = [step("c", &["b"]), step("a", &[]), step("b", &["a"]), step("x", &[])];
    let pipeline = serde_json::from_value(json!({"metadata": {}, "spec": {"pipeline": steps}})).unwrap();
    let later = dependents::later_steps(&pipeline, "a");
    assert_eq!(Vec::from_iter(later.iter().map(|key| &key.name)), ["b", "c"]);
}

fn has_run(chart: &mut HelmChart, release: Option<helm_job_api::report::ReleaseInfo>) {
    let status = chart.status.as_mut().unwrap();
    (status.needs_uninstall, status.release) = (true, release);
}

fn make_restored_remote(chart: &mut HelmChart) {
    chart.spec.kube_config = serde_json::from_value(json!({"secretRef": {"name": "edge"}})).unwrap();
    chart.status = None;
}

fn make_part_of_web(chart: &mut HelmChart) {
    let marks = json!({"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": "shop"});
    chart.metadata.annotations = serde_json::from_value(marks).unwrap();
}

#[test]
fn a_release_stays_while_one_that_depends_on_it_is_installed() {
    let app = |change: fn(&mut HelmChart)| peer("app", depending_on("web"), change);
    let record = RecordView {
        revision: 1,
        status: Status::Deployed,
        is_completed: true,
        chart: None,
        owner: Some("shop/app".into()),
    };
    let before = |stored, records| {
        deleted().at(9999).with(|world| world.facts.dependents.push(Dependent { stored, records }))
    };
    let before_installed = || before(app(|_| {}), Some(vec![record.clone()]));
    let waits = "Waiting DependencyNotReady or Orphan";
    check([
        (before_installed(), waits),
        (before(app(|chart| chart.status = None), Some(vec![record.clone()])), waits),
        (before(app(|chart| has_run(chart, Some(Default::default()))), None), waits),
        (before(app(|chart| has_run(chart, None)), None), waits),
        (before(app(make_restored_remote), None), waits),
        (before(app(|chart| chart.status = None), None), UNINSTALLS),
        (before(app(|chart| chart.status.as_mut().unwrap().lacks_release = true), None), UNINSTALLS),
        (before(app(make_part_of_web), Some(vec![record.clone()])), UNINSTALLS),
        (before(app(|_| {}), Some(Vec::new())), UNINSTALLS),
        (before(app(mark_deleted), Some(Vec::new())), waits),
        (before(app(make_step), Some(Vec::new())).step(PipelineState::Deleting), waits),
        (before_installed().spec(depending_on("app")).upstream(app(|_| {})), UNINSTALLS),
        (before_installed().spec(json!({"deletionPolicy": "Orphan", "dependsOn": [{"name": "db"}]})), LEAVES),
        (before_installed().with(|world| world.facts.namespace_terminating = true), LEAVES),
        (before_installed().with(|world| world.facts.is_crd_deleted = true), LEAVES),
    ]);
}

#[test]
fn a_removed_manual_step_is_planned_until_its_pipeline_goes_or_has_it_again() {
    let lost = || installed().edit(json!({"approval": "Manual"})).deleted().step(PipelineState::LacksStep);
    let planned = || lost().annotated(REMOVED_ANNOTATION, "now").planned("a");
    let without_note = |world: &mut World| world.stored.chart.annotations_mut().clear();
    check([
        (lost(), "Waiting Progressing"),
        (planned().at(9999), "Suspended AwaitingApproval"),
        (planned().approved(), "Uninstall #3 retry 0 approved"),
        (planned().step(PipelineState::Staying).voided(), LEAVES),
        (planned().step(PipelineState::Deleting).with(without_note).voided(), "Uninstall #3 retry 0"),
    ]);
}
