//! The name that the program was started by. Linked as `kubectl-hchart`, it is a plugin of kubectl.

use std::{ffi::OsString, path::Path};

use clap::CommandFactory;

use super::Cli;

const OWN: &str = "job-runner";
const PLUGIN_FILE: &str = "kubectl-hchart";
/// kubectl runs a file of this name to complete the plugin's arguments.
const COMPLETER_FILE: &str = "kubectl_complete-hchart";
pub const COMPLETE_VERB: &str = "__complete";

fn is_started_as(file: &str) -> bool {
    std::env::args_os()
        .next()
        .is_some_and(|path| Path::new(&path).file_name().is_some_and(|name| name == file))
}

pub fn is_completer() -> bool {
    is_started_as(COMPLETER_FILE)
}

/// What the user types.
pub fn name() -> &'static str {
    if is_started_as(PLUGIN_FILE) { "kubectl hchart" } else { OWN }
}

/// The value of a flag, read without clap so that a bad command line is reported too.
pub fn flag(args: &[OsString], names: &[&str]) -> Option<String> {
    let is_renderers = |index: usize| index > 0 && args[index - 1] == "--post-renderer-args";
    let own = args.iter().enumerate().filter(|(index, _)| !is_renderers(*index));
    let args: Vec<_> = own.map(|(_, arg)| arg.to_string_lossy()).collect();
    args.iter().enumerate().rev().find_map(|(index, arg)| {
        let (name, rest) = names.iter().find_map(|name| Some((name, arg.strip_prefix(name)?)))?;
        match rest.strip_prefix('=') {
            Some(value) => Some(value.into()),
            None if rest.is_empty() => args.get(index + 1).map(ToString::to_string),
            None => (!name.starts_with("--")).then(|| rest.into()),
        }
    })
}

/// Those with which this command chose its cluster, for a command in a hint.
pub fn cluster_flags() -> Vec<String> {
    let args = Vec::from_iter(std::env::args_os());
    let flags = [&["--kubeconfig"][..], &["--context", "--kube-context"]];
    flags.iter().filter_map(|names| Some(format!("{}={}", names[0], flag(&args, names)?))).collect()
}

pub fn file() -> &'static str {
    if is_started_as(PLUGIN_FILE) { PLUGIN_FILE } else { OWN }
}

fn with_own_examples(command: clap::Command) -> clap::Command {
    let examples = command.get_after_help().map(|text| text.to_string().replace(OWN, name()));
    examples.into_iter().fold(command, clap::Command::after_help).mut_subcommands(with_own_examples)
}

/// The command line, with help under that name.
pub fn command() -> clap::Command {
    if name() == OWN { Cli::command() } else { with_own_examples(Cli::command()).bin_name(name()) }
}
