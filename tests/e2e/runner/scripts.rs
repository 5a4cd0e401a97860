//! What a script does by accident, and a reader that does not read.

use std::io::Read;

use helm_job_tests::*;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::stage::*;

/// preInstall leaves a process behind that prints, and calls kubectl once postInstall asks for it.
fn a_clumsy_script_does_no_harm(stage: &Stage, spec: Value) {
    let pre_install = r#"
        test "$(ls -A "$(dirname "$0")")" = preInstall
        rm -rf ./* "${TMPDIR:-$HOME}"/* "$(dirname "$0")"/*
        echo junk | tee kubeconfig values.yaml report "$(dirname "$0")/kubeconfig"
        (
            until [ -e asked ]; do echo tunnel; echo tunnel >&2; sleep 0.05; done
            echo late words; kubectl create configmap from-background; touch answered
        ) &"#;
    let post_install = "touch asked; until [ -e answered ]; do sleep 0.05; done";
    let scripts = json!({"preInstall": pre_install, "postInstall": post_install, "timeout": "1m"});
    let (chart, spec) = (Chart::settings("demo"), merged(spec, scripts));
    let log = if stage.in_job {
        stage.apply(&chart, spec, 0, "Installed");
        stage.log()
    } else {
        let folder = stage.ns.path("work");
        std::fs::create_dir(&folder).unwrap();
        let output = stage.command("apply", &chart, spec).dir(&folder).env("TMPDIR", &folder).run();
        output.reports(0, "Installed");
        output.stderr
    };
    assert_contains!(log, "preInstall: late words");
}

#[test]
fn a_script_acts_in_the_releases_namespace_and_its_processes_last_for_the_run() {
    let stage = Stage::alone(Helm::V4);
    a_clumsy_script_does_no_harm(&stage, json!({}));
    stage.ns.object("configmaps", "from-background");
}

#[test]
fn the_same_holds_in_job_for_a_release_in_another_namespace() {
    let _operator = shared_operator();
    for dedicated in [true, false] {
        let stage = Stage::new(Way { helm: Helm::V4, in_job: true });
        let other = Namespace::restricted();
        let spec = json!({"release": {"namespace": other.name}, "jobVars": {"dedicated": dedicated}});
        a_clumsy_script_does_no_harm(&stage, merged(stage.as_cluster_admin(), spec));
        other.object("configmaps", "from-background");
    }
}

/// Starts an apply whose stdout and stderr go to a pipe, and gives the end that nobody reads yet.
fn apply_into_pipe(stage: &Stage, spec: Value) -> (Running, std::fs::File) {
    let manifest = stage.ns.file("app.yaml", stage.manifest(&Chart::settings("demo"), spec).to_string());
    let pipe = stage.ns.path("pipe");
    cmd("mkfifo", &[&pipe]).ok();
    let apply = r#"exec job-runner apply -f "$1" -n "$2" -o json --report "$3" >"$0" 2>&1"#;
    let running =
        cmd("bash", &["-c", apply, &pipe, &manifest, &stage.ns.name, &stage.ns.path("report")]).spawn();
    (running, std::fs::File::open(pipe).unwrap())
}

fn await_report(stage: &Stage) -> Value {
    eventually("the report", || serde_json::from_slice(&std::fs::read(stage.ns.path("report")).ok()?).ok())
}

#[test]
fn a_reader_that_pauses_holds_up_no_run_and_misses_nothing() {
    let stage = Stage::alone(Helm::V4);
    let (running, mut pipe) = apply_into_pipe(&stage, json!({"preInstall": "seq 30000"}));
    assert_eq!(await_report(&stage)["reason"], "Installed");
    assert!(stage.ns.list("leases").is_empty());

    let mut printed = String::new();
    pipe.read_to_string(&mut printed).unwrap();
    let numbers = printed.lines().filter_map(|line| line.strip_prefix("preInstall: ")?.parse::<u32>().ok());
    assert!(numbers.eq(1..=30000));
    assert_eq!(yaml(printed.lines().last().unwrap())["reason"], "Installed");
    running.wait().exits(0);
}

#[test]
fn a_script_without_end_and_a_reader_that_never_reads_hold_up_no_deadline_and_no_signal() {
    let stage = Stage::alone(Helm::V4);
    let (mut running, _pipe) = apply_into_pipe(&stage, json!({"preInstall": "yes", "timeout": "1s"}));
    assert_contains!(await_report(&stage)["message"], "preInstall did not finish within 1s");
    running.signal(Signal::SIGTERM);
    wait_until("the command to end", || running.has_ended());
    running.wait().exits(1);
    assert!(stage.revisions().is_empty() && stage.ns.list("leases").is_empty());
}
