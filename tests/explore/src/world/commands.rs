//! Starting job-runner, each time with a token of its own, and recording what it prints.

use std::time::Duration;

use helm_job_promises::{Command, Event, Output, RUNNER_ACCOUNT};
use helm_job_tests::{Running, eventually, poll};
use nix::sys::signal::Signal;

use super::{World, namespace::kubeconfig};

/// Past this, a command counts as hung. It is longer than any chain of a story's timeouts.
const LIMIT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    Apply,
    Uninstall,
    Check,
    Plan,
    List,
    Status,
    Logs,
    History,
    Diff,
    Approve,
    Reconcile,
    Suspend,
    Resume,
    Rollback,
    Template,
    Manifests,
    Lock,
    Outdated,
    Rbac,
}

/// job-runner, or plain helm, in the background.
pub struct Started {
    /// `None` for plain helm.
    pub id: Option<String>,
    pub process: Running,
}

impl World {
    pub(super) fn start<T: AsRef<str>>(&mut self, verb: Verb, arguments: &[T]) -> String {
        let arguments = Vec::from_iter(arguments.iter().map(AsRef::as_ref));
        let (config, id) = kubeconfig(RUNNER_ACCOUNT);
        // A request names its verb itself.
        let word = if arguments.contains(&"--request") { "run".into() } else { verb.to_string() };
        let command = self.ns.job_runner(self.helm(), &[&word]).args(&arguments);
        let command = command.args(&["--report", &self.ns.path(&format!("commands/{id}.json"))]);
        let command =
            command.env("KUBECONFIG", self.ns.file(&format!("commands/{id}"), config)).dir(&self.ns.dir);
        let arguments = arguments.into_iter().map(String::from).collect();
        self.note(Event::Started(Command { id: id.clone(), verb: verb.to_string(), arguments }));
        self.running.push(Started { id: Some(id.clone()), process: command.spawn() });
        id
    }

    /// Records those that have ended.
    pub(super) fn reap(&mut self) {
        let ended: Vec<_> = self.running.extract_if(.., |started| started.process.has_ended()).collect();
        for Started { id, process } in ended {
            let output = process.wait();
            let Some(id) = id else { continue };
            let report =
                std::fs::read_to_string(self.ns.path(&format!("commands/{id}.json"))).unwrap_or_default();
            let code = Some(output.code).filter(|code| *code >= 0);
            self.note(Event::Finished(Output {
                id,
                code,
                stdout: output.stdout,
                stderr: output.stderr,
                report,
            }));
        }
    }

    fn wait_for(&mut self, is_awaited: impl Fn(&Started) -> bool) {
        let have_ended = |world: &mut Self| {
            world.reap();
            (!world.running.iter().any(&is_awaited)).then_some(())
        };
        if poll(LIMIT, || have_ended(self)).is_none() {
            self.running
                .iter()
                .filter(|started| is_awaited(started))
                .for_each(|it| it.process.signal(Signal::SIGKILL));
            eventually("a killed command to end", || have_ended(self));
        }
    }

    pub(super) fn wait_for_commands(&mut self) {
        self.wait_for(|_| true);
    }

    pub(super) fn run<T: AsRef<str>>(&mut self, verb: Verb, arguments: &[T]) {
        let id = Some(self.start(verb, arguments));
        self.wait_for(|started| started.id == id);
    }

    /// On all in the story's own namespace. Other stories share the operator's.
    pub(super) fn run_on_all(&mut self, verb: Verb, more: &[&str]) {
        self.run(verb, &[&["--all", "-o", "json"], more].concat());
    }

    /// Runs a command on the HelmChart of this namespace and name.
    pub(super) fn run_on(&mut self, verb: Verb, (namespace, name): &(String, String), more: &[&str]) {
        self.run(verb, &[&[&format!("hchart/{name}"), "-n", namespace, "-o", "json"], more].concat());
    }
}
