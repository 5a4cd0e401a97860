//! Completion for `kubectl hchart`: one candidate on each line, and then cobra's directive.

use clap::CommandFactory;
use helm_job_api::{HelmChart, HelmPipeline};
use job_runner_core::{Result, address::Collection};
use job_runner_engine::{
    cluster::{Connection, LazyCluster},
    os::terminal,
};

use crate::cli::Cli;

const ALSO_FILES: u8 = 0;
const NO_FILES: u8 = 4;

fn value_of(words: &[String], flags: &[&str]) -> Option<String> {
    let joined = words.iter().filter_map(|word| word.split_once('='));
    let apart = words.windows(2).map(|pair| (pair[0].as_str(), pair[1].as_str()));
    joined.chain(apart).find(|(flag, _)| flags.contains(flag)).map(|(_, value)| value.into())
}

async fn names(words: &[String]) -> Result<Vec<String>> {
    let home = LazyCluster::new(Connection {
        namespace: value_of(words, &["-n", "--namespace"]),
        kube_context: value_of(words, &["--context", "--kube-context"]),
        kubeconfig: value_of(words, &["--kubeconfig"]).map(Into::into),
        ..Connection::default()
    });
    let (namespace, mut names) = (home.connection.default_namespace(), Vec::new());
    for kind in
        [Collection::of::<HelmChart>(Some(&namespace)), Collection::of::<HelmPipeline>(Some(&namespace))]
    {
        names.extend(
            home.get()
                .await?
                .list_metadata(&kind, Default::default())
                .await?
                .into_iter()
                .filter_map(|it| it.name),
        );
    }
    Ok(names)
}

pub async fn run(words: &[String]) -> Result<()> {
    let (start, before) = words.split_last().map_or(("", words), |(last, before)| (last, before));
    let mut all = Cli::command();
    all.build();
    let chosen = before.iter().find_map(|word| all.find_subcommand(word));
    let takes_files =
        chosen.is_some_and(|command| command.get_arguments().any(|it| it.get_long() == Some("filename")));
    let takes_name =
        |command: &clap::Command| !takes_files && command.get_positionals().any(|it| it.get_id() == "name");
    let candidates = match chosen {
        _ if start.starts_with('-') => {
            let flags = chosen.unwrap_or(&all).get_arguments().filter(|flag| !flag.is_hide_set());
            flags.filter_map(|flag| Some(format!("--{}", flag.get_long()?))).collect()
        }
        None => all.get_subcommands().filter(|it| !it.is_hide_set()).map(|it| it.get_name().into()).collect(),
        Some(command) if takes_name(command) => names(before).await.unwrap_or_default(),
        Some(_) => Vec::new(),
    };
    let lines: String =
        candidates.iter().filter(|it| it.starts_with(start)).map(|it| format!("{it}\n")).collect();
    terminal::data(&format!("{lines}:{}\n", if takes_files { ALSO_FILES } else { NO_FILES }))
}
