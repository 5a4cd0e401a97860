mod pitfalls;

use std::{collections::BTreeSet, process::Command};

use clap::ValueEnum;
use helm_job_api::{
    crd::schema,
    names::hash,
    pipeline::{ForEach, HelmPipelineSpec, StepSpec},
};
use helm_job_operator::deliberate::{Fault, switch_on};
use serde_json::Value;
use strum::IntoEnumIterator;

use crate::{
    history::{Action, ActionKind, History, Ring, Setting, Target, generate::Generator},
    play::play,
    search::{Tally, search, shrink},
};

const ROUND: u64 = 40;

fn history(seed: u64) -> History {
    Generator::default().tree(seed).current()
}

#[test]
fn a_seeded_round_keeps_the_promises() {
    let tally = search(1, 2, || (), |seed, _| seed <= ROUND);
    assert!(tally.failures.is_empty(), "see each with `make simulate SEED=N`: {:#?}", tally.failures);
    assert_eq!(tally.histories, ROUND);
    assert!(tally.runs as u64 > 5 * ROUND, "the histories do too little: {} runs", tally.runs);
}

#[test]
fn histories_that_once_failed_pass() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/histories")).unwrap();
    let paths = Vec::from_iter(files.map(|file| file.unwrap().path()));
    assert!(!paths.is_empty());
    for path in paths {
        let history = History::from_yaml(&std::fs::read_to_string(&path).unwrap()).unwrap();
        let played = play(&history, false);
        assert_eq!(played.failure(), None, "{}:\n{}", path.display(), played.story.join("\n"));
        assert_eq!(played.actions, history.steps.len(), "a step of {} does nothing", path.display());
    }
}

fn expected_check(fault: Fault) -> &'static str {
    match fault {
        Fault::RunNotReadAgain => "result-untrue",
        Fault::RecordsNotReadAgain => "drift-untrue",
        Fault::GrantNotRevoked => "grant-outlives-run",
        Fault::ReportDeletedEarly => "report-lost",
        Fault::DependencyNotAwaited => "closed-gate",
        Fault::DependentNotAwaited => "dependency-uninstalled-first",
        Fault::OrphanMarkerIgnored => "uninstalled-unasked",
        Fault::SuccessorIgnored => "declared-release-uninstalled",
        Fault::SecretChangeMissed => "ready-for-old-inputs",
        Fault::AnyPlanApproved => "unapproved-plan",
        Fault::AccountNotRemoved => "leftover",
        Fault::ValuesInJob => "values-shown",
        Fault::EarlierWaveNotAwaited => "wave-out-of-order",
        Fault::TurnNotAwaited => "too-many-at-once",
        Fault::SoakIgnored => "soak-skipped",
        Fault::WindowIgnored => "outside-window",
    }
}

/// Where its search begins, to save time. When the generator changes, the search just takes longer.
fn first_seed(fault: Fault) -> u64 {
    match fault {
        Fault::TurnNotAwaited => 258,
        Fault::SecretChangeMissed => 58,
        Fault::AnyPlanApproved => 31,
        Fault::WindowIgnored => 12,
        _ => 1,
    }
}

/// The first seed from there whose history fails the fault's check.
fn catch(fault: Fault) -> Option<u64> {
    let caught = |tally: &Tally| {
        tally
            .failures
            .iter()
            .find(|(_, finding)| finding.check == expected_check(fault))
            .map(|(seed, _)| *seed)
    };
    let goes_on = |seed, tally: &Tally| seed < first_seed(fault) + 300 && caught(tally).is_none();
    caught(&search(first_seed(fault), 2, || switch_on(Some(fault)), goes_on))
}

#[test]
fn the_search_catches_each_deliberate_fault() {
    for &fault in Fault::value_variants() {
        let seed = catch(fault).unwrap_or_else(|| panic!("{fault:?} was not caught"));
        println!("{fault:?}: {} at seed {seed}", expected_check(fault));
        // It passes without the fault. For the first seeds, the seeded round shows that.
        if seed > ROUND {
            assert_eq!(play(&history(seed), false).failure(), None, "without {fault:?}");
        }
    }
}

#[test]
fn a_failure_shrinks_to_a_few_steps_that_replay() {
    let check = expected_check(Fault::ValuesInJob);
    let seed = catch(Fault::ValuesInJob).unwrap();
    switch_on(Some(Fault::ValuesInJob));
    let shrunk = History::from_yaml(&shrink(seed, check).to_yaml()).unwrap();
    let played = play(&shrunk, false);
    switch_on(None);
    assert!(shrunk.steps.len() <= 2, "{shrunk:#?}");
    assert_eq!(played.failure().map(|finding| finding.check.as_str()), Some(check));
}

/// Of every request of a history, with its time, its body and the status of its answer.
fn digest(seed: u64) -> String {
    let played = play(&history(seed), true);
    assert!(played.story.len() as u64 > played.requests && played.requests > 100);
    hash(&played.story.join("\n"), 32)
}

#[test]
fn a_seed_fixes_every_request() {
    const IS_CHILD: &str = "SIMULATE_PRINT_DIGESTS";
    let digests = [1, 2, 3].map(digest);
    if std::env::var_os(IS_CHILD).is_some() {
        return println!("{digests:?}");
    }
    assert_eq!(BTreeSet::from_iter(&digests).len(), digests.len());
    assert_eq!(digest(1), digests[0]);
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", "tests::a_seed_fixes_every_request", "--nocapture"]).env(IS_CHILD, "yes");
    let printed = String::from_utf8(child.output().unwrap().stdout).unwrap();
    assert!(printed.contains(&format!("{digests:?}")), "another process gives no {digests:?}:\n{printed}");
}

fn generated_actions() -> Vec<Action> {
    let generator = Generator::default();
    (1..=200).flat_map(|seed| generator.tree(seed).current().steps).map(|step| step.action).collect()
}

#[test]
fn every_action_is_generated() {
    let generated = BTreeSet::from_iter(generated_actions().iter().map(ActionKind::from));
    assert_eq!(generated, BTreeSet::from_iter(ActionKind::iter()));
}

/// The fields that no history sets, and why the operator's passes cannot depend on them in a way of their own.
const NOT_GENERATED: [(&str, &[&str]); 3] = [
    (
        "only the runner reads it; to the operator it is a part of the inputs, as helmValues is",
        &[
            "chartHooks",
            "crds",
            "enableDNS",
            "healthChecks",
            "helmValuesYAML",
            "postInstall",
            "preInstall",
            "pruneVolumes",
            "recreate",
            "serverSide",
            "skipSchemaValidation",
            "test",
            "wait",
            "waitForJobs",
            "waitStrategy",
        ],
    ),
    ("the same, and it refers to objects as valuesFrom does", &["decryption", "postRenderers"]),
    ("as preUninstall", &["postUninstall"]),
];

fn fields_of(object: &Value) -> BTreeSet<String> {
    object.as_object().unwrap().keys().cloned().collect()
}

#[test]
fn every_field_is_generated_or_named() {
    let mut of_steps = BTreeSet::from(["needs".to_owned()]);
    let mut of_pipelines = BTreeSet::from(["pipeline".to_owned()]);
    let mut of_for_each = BTreeSet::new();
    let fields = |setting: &Setting| fields_of(&setting.patch("a"));
    let spec = |target: Target| fields_of(&target.spec(None));
    for action in generated_actions() {
        match action {
            Action::Create { target, settings, .. } => {
                of_steps.extend(settings.iter().flat_map(fields).chain(spec(target)))
            }
            Action::CreateRollout { over, waves, .. } => {
                let step = over.selecting(Ring::Canary);
                let patches =
                    waves.iter().flat_map(|it| &it.settings).filter_map(|it| it.patch(&step, Some("a")));
                for patch in patches.chain([step.clone()]) {
                    of_steps.extend(fields_of(&patch));
                    of_for_each.extend(patch.get("forEach").iter().flat_map(|it| fields_of(it)));
                }
                of_pipelines.insert("defaults".into());
            }
            Action::EditPipeline { setting, .. } => of_pipelines.extend(fields(&setting)),
            _ => {}
        }
    }
    for name in NOT_GENERATED.iter().flat_map(|(_, names)| *names) {
        assert!(of_steps.insert((*name).into()), "`{name}` is generated");
    }
    assert_eq!(of_steps, fields_of(&schema::<StepSpec>()["properties"]));
    assert_eq!(of_for_each, fields_of(&schema::<ForEach>()["properties"]));
    assert_eq!(of_pipelines, fields_of(&schema::<HelmPipelineSpec>()["properties"]));
}
