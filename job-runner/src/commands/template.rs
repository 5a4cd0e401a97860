//! `template`.

use crate::{Result, cli::RenderArgs, context::Context, input::Target, manifest, render::Inputs, ui};

/// Prints nothing unless every release renders.
pub async fn run(context: &Context, targets: &[Target], args: &RenderArgs) -> Result<()> {
    let mut output = String::new();
    for target in targets {
        output +=
            &manifest::join(&Inputs::load(context, target, None).await?.render_offline(args.into()).await?);
    }
    ui::data(&output)
}
