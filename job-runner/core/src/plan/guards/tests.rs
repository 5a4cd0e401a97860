//! From observed facts to verdicts, with no cluster: each rule is a row.

use helm_job_api::{HelmChartSpec, Reason};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use super::{
    Keep::{self, *},
    Ruling,
    Verdict::{self, Allow, InPlace, Refuse, Wait},
    judge::{Refusal, judge},
};
use crate::{
    address::Collection,
    formats::manifest::{Document, Event},
    plan::effects::{
        self, Action, Dependent, DryRunOutcome, Facts,
        Operation::{self, *},
        Owner, Role, Subject, Terms, Volumes,
        rejection::{Objection, Rejection},
    },
    record::Phase,
    testing::parse,
};

const CLAIM: &str = "v1 PersistentVolumeClaim";
const VOLUME: &str = "v1 PersistentVolume";
const NAMESPACE: &str = "v1 Namespace";
const CRD: &str = "apiextensions.k8s.io/v1 CustomResourceDefinition";
const SECRET: &str = "v1 Secret";
const JOB: &str = "batch/v1 Job";
const SET: &str = "apps/v1 StatefulSet";

const RUNS_HOOKS: [Operation; 5] = [Install, Upgrade, Rollback, Test, Uninstall];
const DELETES: [Operation; 4] = [Install, Upgrade, Rollback, Uninstall];

/// An object named `it` that exists and is this release's. `kind` is an API version and a kind.
fn found(kind: &str, role: Role) -> Subject {
    let (version, kind) = kind.split_once(' ').unwrap();
    let mut object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": "it", "uid": "1"}});
    if role == Role::Hook {
        object["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-install"});
    }
    let document = Document::new(object.clone());
    Subject {
        address: Some(Collection::of::<ConfigMap>(Some("ns")).object("it")),
        wanted: if matches!(role, Role::Dropped | Role::Leftover) { Value::Null } else { object.clone() }
            .into(),
        live: Some(object.into()),
        ..Subject::new(document.clone(), document.id("ns"), role)
    }
}

fn of_other(subject: Subject) -> Subject {
    Subject { owner: Owner::Release("ns/other".into()), ..subject }
}

fn of_stranger(subject: Subject) -> Subject {
    Subject { owner: Owner::Stranger("no release".into()), ..subject }
}

fn rejected(subject: Subject, objection: Objection) -> Subject {
    Subject {
        dry_run: DryRunOutcome::Rejected(Rejection { objection, line: "spec.x: no".into() }),
        ..subject
    }
}

fn spec(fields: &str) -> HelmChartSpec {
    serde_json::from_value(parse(&format!("{{chart: {{name: c, url: u}}, {fields}}}"))).unwrap()
}

fn terms(operation: Operation) -> Terms {
    Terms { operation, events: vec![Event::PreInstall], ..Terms::default() }
}

type Row = (String, Action, Verdict);

fn verdicts_on(facts: Facts, terms: &Terms, fields: &str) -> Vec<Row> {
    let spec = spec(fields);
    let effects = effects::derive(facts, terms, &spec);
    effects.iter().map(|it| (it.subject.id.name.clone(), it.action, judge(it, terms, &spec))).collect()
}

fn verdicts(facts: Facts, operation: Operation, fields: &str) -> Vec<Row> {
    verdicts_on(facts, &terms(operation), fields)
}

#[track_caller]
fn holds(subject: Subject, operations: &[Operation], fields: &str, expected: Verdict) {
    for operation in operations {
        let facts = Facts { subjects: vec![subject.clone()], ..Facts::default() };
        let verdict = verdicts(facts, *operation, fields).remove(0).2;
        assert_eq!(
            verdict, expected,
            "{:?} {} at {operation:?} with {{{fields}}}",
            subject.role, subject.document
        );
    }
}

/// The verdicts at an uninstall that was told what to do with claims.
fn at_uninstall(volumes: Volumes, facts: Facts, fields: &str) -> Vec<Verdict> {
    let rows = verdicts_on(facts, &Terms { volumes, ..terms(Uninstall) }, fields);
    rows.into_iter().map(|(_, _, verdict)| verdict).collect()
}

fn only(subject: Subject) -> Facts {
    Facts { subjects: vec![subject], ..Facts::default() }
}

fn kept(keep: Keep) -> Verdict {
    Verdict::Keep(keep)
}

#[test]
fn only_an_explicit_uninstall_or_prune_volumes_deletes_data() {
    for kind in [CLAIM, VOLUME] {
        let dropped = || only(found(kind, Role::Dropped));
        holds(found(kind, Role::Dropped), &DELETES, "", kept(HoldsData));
        assert_eq!(at_uninstall(Volumes::Delete, dropped(), ""), [Allow]);
        assert_eq!(at_uninstall(Volumes::Keep, dropped(), "pruneVolumes: true"), [kept(HoldsData)]);
        holds(found(kind, Role::Dropped), &DELETES, "pruneVolumes: true", Allow);
        // A failed revision had it, and an uninstall by plain helm would leave it too.
        holds(found(kind, Role::Leftover), &DELETES, "", kept(HoldsData));
        assert_eq!(at_uninstall(Volumes::Delete, only(found(kind, Role::Leftover)), ""), [kept(HoldsData)]);
        holds(found(kind, Role::Hook), &RUNS_HOOKS, "", kept(HoldsData));
        holds(found(kind, Role::Hook), &[Upgrade, Rollback], "pruneVolumes: true", Allow);
        holds(found(kind, Role::Hook), &[Install, Test], "pruneVolumes: true", kept(HoldsData));
    }
    holds(found(SECRET, Role::Dropped), &DELETES, "", Allow);
    holds(found(SECRET, Role::Leftover), &DELETES, "", Allow);
}

#[test]
fn nothing_deletes_a_namespace_or_a_crd() {
    let everything = "pruneVolumes: true, adopt: true, crds: {allowUnsafe: true}";
    for kind in [NAMESPACE, CRD] {
        holds(found(kind, Role::Dropped), &DELETES, everything, kept(HoldsObjects));
        holds(found(kind, Role::Leftover), &DELETES, everything, kept(HoldsObjects));
        holds(found(kind, Role::Hook), &RUNS_HOOKS, everything, InPlace);
        holds(of_other(found(kind, Role::Hook)), &RUNS_HOOKS, everything, kept(Foreign));
    }
}

#[test]
fn nothing_deletes_what_is_another_releases() {
    for fields in ["", "adopt: true"] {
        holds(of_other(found(SECRET, Role::Dropped)), &DELETES, fields, kept(Foreign));
        holds(of_stranger(found(SECRET, Role::Leftover)), &DELETES, fields, kept(Foreign));
        holds(of_other(found(SECRET, Role::Hook)), &RUNS_HOOKS, fields, Refuse(Refusal::ForeignHook));
        holds(of_other(found(SECRET, Role::Object)), &[Correct], fields, kept(Foreign));
        holds(of_stranger(found(SECRET, Role::Export)), &[Export], fields, Refuse(Refusal::ForeignExport));
    }
    let immutable = rejected(of_other(found(JOB, Role::Object)), Objection::Immutable);
    holds(immutable, &[Upgrade], "adopt: true, recreate: [{kind: Job}]", Refuse(Refusal::ForeignObject));
}

#[test]
fn taking_an_object_over_must_be_asked_for() {
    for subject in [of_other(found(SECRET, Role::Object)), of_stranger(found(SECRET, Role::Object))] {
        holds(subject.clone(), &[Install, Upgrade, Rollback], "", Refuse(Refusal::ForeignObject));
        holds(subject, &[Install, Upgrade, Rollback], "adopt: true", Allow);
    }
    holds(of_stranger(found(SECRET, Role::Hook)), &RUNS_HOOKS, "", Refuse(Refusal::ForeignHook));
    holds(of_stranger(found(SECRET, Role::Hook)), &RUNS_HOOKS, "adopt: true", Allow);
}

#[test]
fn a_crd_change_that_loses_data_is_refused_in_every_role() {
    for role in [Role::Object, Role::Definition, Role::Hook] {
        let lossy = Subject { losses: vec!["a field in use".into()], ..found(CRD, role) };
        holds(lossy.clone(), &[Install, Upgrade, Rollback], "", Refuse(Refusal::UnsafeCrd));
        holds(lossy.clone(), &[Correct], "", kept(Uncorrectable(Refusal::UnsafeCrd)));
        let allowed = if role == Role::Hook { InPlace } else { Allow };
        holds(lossy, &[Upgrade, Correct], "crds: {allowUnsafe: true}", allowed);
    }
}

#[test]
fn a_running_hook_is_awaited_and_a_generated_one_is_not_made_anew() {
    for role in [Role::Hook, Role::EarlierHook] {
        holds(Subject { is_at_work: true, ..found(JOB, role) }, &RUNS_HOOKS, "", Wait);
        holds(found(JOB, role), &RUNS_HOOKS, "", Allow);
    }
    let made = |kind| Subject { attempt: Phase::Succeeded, ..found(kind, Role::Hook) };
    holds(made(SECRET), &[Install, Upgrade], "", kept(AlreadyMade));
    let nothing_generated = Subject { after: Some(made(SECRET).wanted), ..made(SECRET) };
    holds(nothing_generated.clone(), &[Install, Upgrade], "", Allow);
    holds(Subject { is_generated: true, ..nothing_generated }, &[Install, Upgrade], "", kept(AlreadyMade));
    let going = serde_json::json!({"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}});
    for kind in [SECRET, CLAIM] {
        holds(Subject { live: Some(going.clone().into()), ..made(kind) }, &[Install, Upgrade], "", Allow);
    }
    holds(made(JOB), &[Install, Upgrade], "", Allow);
    holds(found(SECRET, Role::Hook), &[Upgrade], "", Allow);
}

#[test]
fn what_the_server_would_reject_is_refused_unless_it_may_be_recreated() {
    for (objection, refusal) in [
        (Objection::Immutable, Refusal::Immutable),
        (Objection::Invalid, Refusal::Rejected),
        (Objection::Admission, Refusal::Rejected),
        (Objection::Rights, Refusal::Forbidden),
        (Objection::Unserved, Refusal::Unserved),
    ] {
        let subject = rejected(found(JOB, Role::Object), objection);
        holds(subject.clone(), &[Upgrade], "recreate: [{kind: Job, name: other}]", Refuse(refusal));
        let with_recreate = if objection == Objection::Immutable { Allow } else { Refuse(refusal) };
        holds(subject, &[Upgrade], "recreate: [{kind: Job}]", with_recreate);
    }
}

#[test]
fn a_rejection_that_an_earlier_object_may_lift_is_none() {
    let needs_quota = rejected(found(JOB, Role::Object), Objection::Admission);
    let with = |kind| {
        let facts =
            Facts { subjects: vec![needs_quota.clone(), found(kind, Role::Object)], ..Facts::default() };
        verdicts(facts, Upgrade, "").remove(0).2
    };
    assert_eq!(with("v1 ResourceQuota"), Allow);
    assert_eq!(with(SECRET), Refuse(Refusal::Rejected));
}

#[test]
fn an_immutable_field_is_let_pass_only_if_a_hook_may_delete_the_object() {
    let hook = |kind, fields: &str| {
        let mut hook = found(kind, Role::Hook);
        hook.document.edit().as_object_mut().unwrap().append(parse(fields).as_object_mut().unwrap());
        Subject { live: None, ..hook }
    };
    let job = |spec| hook(JOB, &format!("spec: {{{spec}}}"));
    let role = |resource| {
        hook(
            "rbac.authorization.k8s.io/v1 Role",
            &format!("rules: [{{verbs: [delete], resources: [{resource}]}}]"),
        )
    };
    let script = |text| hook("v1 ConfigMap", &format!("data: {{run: {text}}}"));
    for (hooks, may_pass) in [
        (vec![job("command: kubectl delete statefulset db")], true),
        (vec![job("volume: it"), script("kubectl delete statefulset db")], true),
        (vec![job("serviceAccountName: a"), role("statefulsets")], true),
        (vec![job("serviceAccountName: a"), role("secrets")], false),
        (vec![job("command: DELETE FROM statefulsets")], false),
        (vec![script("kubectl delete statefulset db"), role("statefulsets")], false),
    ] {
        let mut set = rejected(found(SET, Role::Object), Objection::Immutable);
        set.document.edit()["metadata"]["name"] = "db".into();
        let facts = Facts { subjects: [vec![set], hooks].concat(), ..Facts::default() };
        let expected = if may_pass { Allow } else { Refuse(Refusal::Immutable) };
        assert_eq!(verdicts(facts, Upgrade, "").remove(0).2, expected);
    }
}

/// A StatefulSet of three pods with this retention policy, and their claims.
fn stateful(role: Role, policy: &str, replicas: u32) -> Facts {
    let set = |replicas| {
        parse(&format!(
            "{{metadata: {{name: it, uid: '1'}}, spec: {{replicas: {replicas}, \
             persistentVolumeClaimRetentionPolicy: {{{policy}}}, volumeClaimTemplates: [{{metadata: {{name: data}}}}]}}}}"
        ))
    };
    let wanted = if role == Role::Object { set(replicas) } else { Value::Null };
    let claim = |name| Dependent {
        kind: "PersistentVolumeClaim",
        metadata: serde_json::from_value(json!({"name": name, "namespace": "ns"})).unwrap(),
        ancestors: Vec::new(),
    };
    let claims = ["data-it-0", "data-it-1", "data-it-2", "data-it-too-0"].map(claim).into();
    Facts {
        subjects: vec![Subject { live: Some(set(3).into()), wanted: wanted.into(), ..found(SET, role) }],
        claims,
        ..Facts::default()
    }
}

#[test]
fn claims_that_a_retention_policy_would_take_along_are_effects_too() {
    let of_claims = |facts, operation, fields| {
        let rows = verdicts(facts, operation, fields).into_iter().skip(1);
        rows.map(|(name, _, verdict)| (name.strip_prefix("data-it-").unwrap().parse().unwrap(), verdict))
            .collect()
    };
    let (dropped, scaled) = (Role::Dropped, Role::Object);
    for (role, policy, operation, fields, ordinals, verdict) in [
        (dropped, "whenDeleted: Delete", Upgrade, "", &[0, 1, 2][..], kept(HoldsData)),
        (dropped, "whenDeleted: Delete", Rollback, "", &[0, 1, 2], kept(HoldsData)),
        (dropped, "whenDeleted: Delete", Upgrade, "pruneVolumes: true", &[0, 1, 2], Allow),
        (dropped, "whenDeleted: Delete", Uninstall, "", &[0, 1, 2], kept(HoldsData)),
        (dropped, "whenDeleted: Delete", Uninstall, "pruneVolumes: true", &[0, 1, 2], Allow),
        (dropped, "whenScaled: Delete", Upgrade, "", &[], Allow),
        (scaled, "whenScaled: Delete", Upgrade, "", &[1, 2], kept(HoldsData)),
        (scaled, "whenScaled: Delete", Correct, "pruneVolumes: true", &[1, 2], kept(HoldsData)),
        (scaled, "whenDeleted: Delete", Upgrade, "", &[], Allow),
    ] {
        let found: Vec<(u32, Verdict)> = of_claims(stateful(role, policy, 1), operation, fields);
        let expected: Vec<_> = ordinals.iter().map(|ordinal| (*ordinal, verdict.clone())).collect();
        assert_eq!(found, expected, "{role:?} with {policy} at {operation:?} with {{{fields}}}");
    }
}

#[test]
fn a_policy_that_starts_to_delete_catches_the_claims_of_surplus_pods() {
    for (has_surplus_pods, kept_claims) in [(true, 2), (false, 0)] {
        let mut facts = stateful(Role::Object, "whenScaled: Delete", 1);
        facts.subjects[0].live =
            Some(stateful(Role::Object, "whenScaled: Retain", 1).subjects.remove(0).wanted);
        facts.subjects[0].has_surplus_pods = has_surplus_pods;
        let rows = verdicts(facts, Upgrade, "");
        assert_eq!(rows.iter().filter(|row| row.2 == kept(HoldsData)).count(), kept_claims);
    }
}

#[test]
fn only_the_word_keep_keeps_what_an_upgrade_drops() {
    for (policy, expected) in [("keep", kept(Asked)), ("delete", Allow), ("", Allow)] {
        let mut dropped = found(SECRET, Role::Dropped);
        dropped.live.as_mut().unwrap()["metadata"]["annotations"] =
            json!({"helm.sh/resource-policy": policy});
        holds(dropped, &[Upgrade, Rollback], "", expected);
    }
}

#[test]
fn claims_that_cannot_be_seen_are_not_let_go() {
    let mut set = stateful(Role::Dropped, "whenDeleted: Delete", 0).subjects.remove(0);
    set.has_hidden_claims = true;
    holds(set.clone(), &[Upgrade, Rollback, Uninstall], "", Refuse(Refusal::HiddenClaims));
    holds(set.clone(), &[Upgrade, Uninstall], "pruneVolumes: true", Allow);
    assert_eq!(at_uninstall(Volumes::Delete, only(set), ""), [Allow]);
}

#[test]
fn a_secret_stays_with_the_claim_of_the_workload_that_reads_it() {
    let facts = |claim: &str| {
        let mut facts = stateful(Role::Dropped, "", 0);
        facts.claims.retain(|it| it.id().name == claim);
        facts.subjects[0].live = Some(
            parse(
                "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: it, uid: '1'}, spec: {\
             volumeClaimTemplates: [{metadata: {name: data}}], \
             template: {spec: {containers: [{name: db, envFrom: [{secretRef: {name: it}}]}]}}}}",
            )
            .into(),
        );
        let mut unread = found(SECRET, Role::Dropped);
        unread.id.name = "unread".into();
        facts.subjects.splice(0..0, [found(SECRET, Role::Dropped), unread]);
        facts
    };
    for (claim, volumes, fields, expected) in [
        ("data-it-0", Volumes::AsDeclared, "", kept(HoldsData)),
        ("data-it-0", Volumes::Keep, "pruneVolumes: true", kept(HoldsData)),
        ("data-it-0", Volumes::AsDeclared, "pruneVolumes: true", Allow),
        ("data-it-0", Volumes::Delete, "", Allow),
        ("data-it-too-0", Volumes::AsDeclared, "", Allow),
    ] {
        let found = at_uninstall(volumes, facts(claim), fields);
        assert_eq!(found[..2], [expected, Allow], "{claim} with {volumes:?} and {{{fields}}}");
    }
    assert_eq!(verdicts(facts("data-it-0"), Upgrade, "")[0].2, kept(HoldsData));
}

#[test]
fn the_foremost_refusal_is_reported_and_a_running_hook_holds_everything_back() {
    let rule = |subjects| {
        let effects = effects::derive(Facts { subjects, ..Facts::default() }, &terms(Upgrade), &spec(""));
        Ruling::of(effects, terms(Upgrade), &spec(""), "ns/app")
    };
    let immutable = rejected(found(JOB, Role::Object), Objection::Immutable);
    let failure = rule(vec![immutable.clone()]).err().unwrap();
    assert_eq!(failure.reason, Reason::ImmutableField);
    assert!(failure.hint.contains("--recreate Job/it"), "{}", failure.hint);
    let failure = rule(vec![immutable, of_other(found(SECRET, Role::Object))]).err().unwrap();
    assert_eq!(failure.reason, Reason::OwnedByOther);

    let running = Subject { is_at_work: true, ..found(JOB, Role::Hook) };
    assert!(rule(vec![running]).unwrap().awaited_hook().is_some());
    assert!(rule(vec![found(JOB, Role::Hook)]).unwrap().awaited_hook().is_none());
}
