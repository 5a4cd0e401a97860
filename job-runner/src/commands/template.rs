//! `template`.

use crate::{
    Result,
    cli::RenderArgs,
    formats::manifest,
    input::Declaration,
    os::ui,
    render::{Inputs, context::Context},
};

/// Prints nothing unless every release renders.
pub async fn run(context: &Context, declarations: &[Declaration], args: &RenderArgs) -> Result<()> {
    let mut output = String::new();
    for declared in declarations {
        output += &manifest::join(
            &Inputs::load(context, declared, None).await?.render_offline(args.assumptions()).await?,
        );
    }
    ui::data(&output)
}
