//! Running programs.

use std::{
    ffi::OsStr,
    io::{Seek, Write},
    process::{Child, Command, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tempfile::NamedTempFile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helm {
    V3,
    V4,
}

impl Helm {
    pub fn program(self) -> &'static str {
        if self == Self::V3 { "helm3" } else { "helm" }
    }

    /// The runner image that holds this helm.
    pub fn runner_image(self) -> String {
        crate::env(if self == Self::V3 { "E2E_RUNNER_HELM3_IMAGE" } else { "E2E_RUNNER_IMAGE" })
    }

    pub fn other(self) -> Self {
        if self == Self::V3 { Self::V4 } else { Self::V3 }
    }
}

pub struct Cmd(Command);

pub fn cmd(program: &str, args: &[&str]) -> Cmd {
    let mut command = Command::new(program);
    command.args(args).stdin(Stdio::null());
    Cmd(command)
}

impl Cmd {
    pub fn args(mut self, args: &[&str]) -> Self {
        self.0.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn dir(mut self, dir: impl AsRef<std::path::Path>) -> Self {
        self.0.current_dir(dir);
        self
    }

    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref()).unwrap();
        file.rewind().unwrap();
        self.0.stdin(file);
        self
    }

    #[track_caller]
    pub fn spawn(mut self) -> Running {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        self.0.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let command = format!("{:?}", self.0);
        let child = self.0.spawn().unwrap_or_else(|error| panic!("cannot start {command}: {error}"));
        Running { command, child, stdout, stderr }
    }

    #[track_caller]
    pub fn run(self) -> Output {
        self.spawn().wait()
    }

    /// Runs, asserts exit code 0, and gives stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        self.run().exits(0).stdout
    }
}

/// A started program; it is killed when this is dropped.
pub struct Running {
    command: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned()
}

impl Running {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id() as i32), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn stderr_so_far(&self) -> String {
        text_of(&self.stderr)
    }

    pub fn wait(mut self) -> Output {
        let code = self.child.wait().unwrap().code().unwrap_or(-1);
        Output {
            command: self.command.clone(),
            code,
            stdout: text_of(&self.stdout),
            stderr: text_of(&self.stderr),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Output {
    command: String,
    /// -1 if a signal ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{}\nexit {}\n--- stdout\n{}--- stderr\n{}",
            self.command, self.code, self.stdout, self.stderr
        )
    }
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self}");
        self
    }

    /// The release's name and the reason of each report on stdout.
    pub fn report_summaries(&self) -> Vec<String> {
        let summary = |line| {
            let report: Value = serde_json::from_str(line).unwrap();
            [&report["release"]["name"], &report["reason"]].map(|it| it.as_str().unwrap()).join(" ")
        };
        self.stdout.lines().map(summary).collect()
    }

    /// Asserts the exit code and the reason of the last report on stdout, and gives that report.
    #[track_caller]
    pub fn reports(&self, code: i32, reason: &str) -> Value {
        let report: Value =
            serde_json::from_str(self.stdout.lines().last().unwrap_or_default()).unwrap_or_default();
        assert_eq!((self.code, report["reason"].as_str()), (code, Some(reason)), "{self}");
        report
    }
}
