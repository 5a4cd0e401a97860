//! `template`.

use job_runner_core::{Result, formats::manifest};
use job_runner_engine::{
    os::terminal,
    render::{Inputs, Workspace},
};

use super::side_by_side::SideBySide;
use crate::cli::RenderArgs;

/// Prints nothing unless every release renders.
pub async fn run(all: &SideBySide<'_>, args: &RenderArgs) -> Result<()> {
    let render = async |declared, workspace: &Workspace<'_>| {
        let mut inputs = Inputs::load(workspace, declared, Default::default()).await?;
        Ok(manifest::join(&inputs.render_offline(args.assumptions()).await?))
    };
    terminal::data(&all.collect(render).await?.concat())
}
