//! `template`.

use crate::{
    Result,
    cli::RenderArgs,
    formats::manifest,
    input::Target,
    os::ui,
    render::{Inputs, context::Context},
};

/// Prints nothing unless every release renders.
pub async fn run(context: &Context, targets: &[Target], args: &RenderArgs) -> Result<()> {
    let mut output = String::new();
    for target in targets {
        output +=
            &manifest::join(&Inputs::load(context, target, None).await?.render_offline(args.into()).await?);
    }
    ui::data(&output)
}
