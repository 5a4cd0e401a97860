//! `template`.

use crate::{
    Result,
    cli::RenderArgs,
    formats::manifest,
    input::Declaration,
    os::terminal,
    render::{Inputs, Workspace},
};

/// Prints nothing unless every release renders.
pub async fn run(workspace: &Workspace<'_>, declarations: &[Declaration], args: &RenderArgs) -> Result<()> {
    let mut output = String::new();
    for declared in declarations {
        output += &manifest::join(
            &Inputs::load(workspace, declared, None).await?.render_offline(args.assumptions()).await?,
        );
    }
    terminal::data(&output)
}
