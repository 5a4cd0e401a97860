//! Runners, the operator and the cluster's components die in the middle of an edit.

use std::{path::Path, time::Duration};

use helm_job_promises::Object;
use helm_job_tests::*;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};

use super::{
    World,
    api::{call, delete, operator_pods, path, path_of},
    commands::Verb,
};
use crate::story::{Fault, Frame, Part, Setting};

pub const OUTAGE: Duration = Duration::from_secs(5);
const VICTIM_WAIT: Duration = Duration::from_secs(8);
/// How many releases are edited, one after another, until a fault finds a victim.
const TRIES: usize = 3;
/// In a runner's pod: signal `$0` to the runners whose parents pass the test `$1`, but to no more than `$2`.
const SIGNAL_RUNNERS: &str = r#"left=$2; for stat in /proc/[0-9]*/stat; do
    read -r pid name _ parent _ <"$stat" && [[ $name == '(job-runner)' ]] && test "$parent" $1 &&
        kill "-$0" "$pid" && echo signalled && ((--left == 0)) && break
done"#;
/// The child of the pod's init process. In a shared Job, each run is a child of that.
const MAIN: [&str; 2] = ["-eq 1", "1"];
const ONE_RUN: [&str; 2] = ["-gt 1", "1"];
const ALL: [&str; 2] = ["-ge 1", "99"];

/// Kills a component of the local cluster, which starts it again a second later.
fn kill_component(name: &str) -> Option<i32> {
    let pid: i32 =
        std::fs::read_to_string(format!("{}/run/{name}", env("CLUSTER_DIR"))).ok()?.trim().parse().ok()?;
    // Between a death and the restart, the file names a PID that is free for reuse.
    let program = std::fs::read_to_string(format!("/proc/{pid}/comm")).ok()?;
    (program.trim() == name && kill(Pid::from_raw(pid), Signal::SIGKILL).is_ok()).then_some(pid)
}

fn is_running(pod: &Value) -> bool {
    !pod.is_terminating() && pod["status"]["containerStatuses"][0]["state"]["running"].is_object()
}

fn operator() -> Option<Value> {
    poll(VICTIM_WAIT, || operator_pods().into_iter().find(is_running))
}

fn signal_runner(pod: &Value, signal: &str, whom: [&str; 2]) -> Option<()> {
    let exec = ["--request-timeout=20s", "-n", pod.text("/metadata/namespace"), "exec", pod.name(), "--"];
    let output = cmd("kubectl", &exec).args(&["bash", "-c", SIGNAL_RUNNERS, signal]).args(&whom).run();
    output.stdout.contains("signalled").then_some(())
}

fn kill_runner(pod: &Value) -> Option<()> {
    signal_runner(pod, "KILL", MAIN)
}

fn delete_at_once(pod: &Value) -> Option<()> {
    call("DELETE", &path_of("pods", pod), Some(&json!({"gracePeriodSeconds": 0}))).map(drop)
}

fn evict(pod: &Value) -> Option<()> {
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name()}});
    call("POST", &format!("{}/eviction", path_of("pods", pod)), Some(&eviction)).map(drop)
}

fn delete_job_of(pod: &Value) -> Option<()> {
    delete(&path("jobs", Some(pod.text("/metadata/namespace")), pod.label("job-name")?), "Background")
        .map(drop)
}

fn restart_api_server() -> Option<()> {
    let pid = kill_component("kube-apiserver")?;
    wait_until("the API server to die", || !Path::new(&format!("/proc/{pid}")).exists());
    // A ready server answers `ok`, which is not JSON, so kubectl asks.
    wait_until("the API server to be back", || {
        request("GET", "/version", None).is_ok()
            && cmd("kubectl", &["get", "--raw", "/readyz"]).run().code == 0
    });
    Some(())
}

impl World {
    /// Each runner's pod whose helm is in the middle of a release, with that release's HelmChart.
    fn writers(&self) -> Vec<(Value, Value)> {
        let mut charts = self.own("helmcharts");
        charts.retain(|chart| {
            chart["status"]["lastRun"]["result"].is_null()
                && self.is_being_written(&chart.declared_release().name)
        });
        let pods = if charts.is_empty() { Vec::new() } else { self.own("pods") };
        let with_pod = |chart: Value| {
            let is_its = |pod: &&Value| {
                is_running(pod) && pod.label("job-name") == chart["status"]["jobName"].as_str()
            };
            Some((pods.iter().find(is_its)?.clone(), chart.clone()))
        };
        charts.into_iter().filter_map(with_pod).collect()
    }

    fn writer(&mut self, slot: usize, is_fit: fn(&Value) -> bool) -> Option<(Value, Value)> {
        self.wait_until_writing(slot);
        let may_be_late = self.has(Frame::Stormy) || self.releases[slot].has(Setting::Follow);
        let limit = if may_be_late { VICTIM_WAIT * 2 } else { VICTIM_WAIT / 4 };
        poll(limit, || self.writers().into_iter().find(|(_, chart)| is_fit(chart)))
    }

    /// The pod of any run that is writing, an uninstall included.
    fn victim(&mut self, slot: usize) -> Option<Value> {
        self.writer(slot, |_| true).map(|(pod, _)| pod)
    }

    /// Edits all that take seconds to install, and gives a pod that is writing more than one release.
    fn crowded_runner(&mut self) -> Option<Value> {
        self.releases
            .iter_mut()
            .filter(|release| release.has(Part::Workload))
            .for_each(|release| release.edit());
        self.deliver(None);
        poll(VICTIM_WAIT, || {
            let pods: Vec<_> = self.writers().into_iter().map(|(pod, _)| pod).collect();
            pods.iter().find(|pod| pods.iter().filter(|other| other == pod).count() > 1).cloned()
        })
    }

    /// Applies a HelmChart's last spec as its Job would, scripts and all, and waits for the end of that.
    fn compete(&mut self, chart: &Value) {
        let file = self.ns.file("rival.json", chart.to_string());
        let request = self.ns.request_file(json!({"forced": true}));
        self.run(Verb::Apply, &["-f", &file, "-o", "json", "--request", &request]);
    }

    pub(super) fn await_registry(&mut self) {
        if let Some(outage) = self.registry_outage.take() {
            outage.join().unwrap();
            let is_up = || cmd("crane", &["catalog", "--insecure", &env("E2E_REGISTRY")]).run().code == 0;
            wait_until("the registry to be back", is_up);
        }
    }

    fn take_registry_away(&mut self) -> Option<()> {
        self.await_registry();
        poll(VICTIM_WAIT, || kill_component("docker-registry"))?;
        let keep_down = || _ = poll(OUTAGE, || kill_component("docker-registry").and(None::<()>));
        self.registry_outage = Some(std::thread::spawn(keep_down));
        Some(())
    }

    fn signal_command(&mut self, slot: usize, signal: Signal) -> Option<()> {
        self.wait_until_writing(slot);
        self.running
            .iter()
            .rfind(|started| started.id.is_some())
            .map(|started| started.process.signal(signal))
    }

    /// `None` if there was no victim to be had.
    fn strike(&mut self, fault: Fault, slot: usize) -> Option<()> {
        match fault {
            Fault::KillRunner if self.has(Frame::CommandLine) => self.signal_command(slot, Signal::SIGKILL),
            Fault::InterruptRunner if self.has(Frame::CommandLine) => {
                self.signal_command(slot, Signal::SIGTERM)
            }
            Fault::KillRunner => kill_runner(&self.victim(slot)?),
            Fault::InterruptRunner => signal_runner(&self.victim(slot)?, "TERM", MAIN),
            Fault::KillOneRun => signal_runner(&self.crowded_runner()?, "KILL", ONE_RUN),
            Fault::EndCrowdedJob => {
                let ways = [kill_runner, delete_at_once, evict, delete_job_of];
                ways[slot % ways.len()](&self.crowded_runner()?)
            }
            Fault::DeleteRunnerPod => delete_at_once(&self.victim(slot)?),
            Fault::EvictRunnerPod => evict(&self.victim(slot)?),
            Fault::DeleteJob => delete_job_of(&self.victim(slot)?),
            Fault::RivalRunner => {
                self.writer(slot, |chart| !chart.is_terminating()).map(|(_, chart)| self.compete(&chart))
            }
            Fault::PauseRunner => {
                let (pod, chart) = self.writer(slot, |chart| !chart.is_terminating())?;
                signal_runner(&pod, "STOP", ALL)?;
                self.compete(&chart);
                signal_runner(&pod, "CONT", ALL)
            }
            Fault::DeleteOperatorPod => delete_at_once(&operator()?),
            Fault::KillOperator => {
                let pod = operator()?;
                kill(Pid::from_raw(operator_pid(&pod)?), Signal::SIGKILL).ok()?;
                // The kubelet would wait longer before each restart.
                delete_at_once(&pod)
            }
            Fault::RegistryOutage => self.take_registry_away(),
            // It may have stored what it had no time to log.
            Fault::RestartApiServer => restart_api_server().map(|()| self.take_snapshot()),
        }
    }

    /// Gives whether the fault found a victim.
    pub(super) fn inflict(&mut self, fault: Fault, slot: usize) -> bool {
        self.note_trouble(fault, true);
        let count = self.releases.len();
        let mut slots = Vec::from_iter((slot..slot + count).map(|slot| slot % count));
        // A release with a workload is written for seconds.
        slots.sort_by_key(|slot| !self.releases[*slot].has(Part::Workload));
        let tries = if self.has(Frame::Stormy) { TRIES } else { 1 };
        slots.into_iter().take(tries).any(|slot| {
            let release = &mut self.releases[slot];
            if release.has(Setting::Follow) && release.is_declared() && release.defect.is_none() {
                // The run to be hit is then an interval's check.
                release.version += 1;
            } else {
                release.edit();
            }
            self.deliver(Some(slot));
            self.strike(fault, slot).is_some()
        })
    }
}
