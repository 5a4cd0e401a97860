//! `import`.

mod rights;

use helm_job_api::{Reason, text::one_line};
use job_runner_core::{Failure, Result, formats::yaml};
use job_runner_engine::{
    input::definitions::{self, Foreign},
    os::terminal,
    render::Workspace,
};
use kube::core::SelectorExt;

use crate::{
    cli::ManifestArgs,
    import::{self, Converted, Definition, Item, Outcome},
};

fn comment(text: &str) -> String {
    format!("# {}\n", one_line(&helm_job_api::text::plain(text)))
}

#[derive(Default)]
struct Tally {
    converted: usize,
    to_edit: usize,
    refused: usize,
}

impl Tally {
    /// Gives the item's part of the output.
    fn show(&mut self, Item { subject, outcome }: Item, workspace: &Workspace<'_>) -> String {
        let progress = &workspace.progress;
        let Converted { objects, notes, needs_edit } = match outcome {
            Outcome::Converted(converted) => converted,
            Outcome::LeftOut(cause) => {
                progress.note(format!("{subject} is left out: {cause}"));
                return comment(&format!("{subject} is left out: {cause}"));
            }
            Outcome::Refused(cause) => {
                self.refused += 1;
                progress.warn(format!("{subject} is not converted: {cause}"));
                return comment(&format!("{subject} is NOT CONVERTED: {cause}"));
            }
        };
        (self.converted, self.to_edit) = (self.converted + 1, self.to_edit + usize::from(needs_edit));
        notes.iter().for_each(|note| progress.warn(format!("{subject}: {note}")));
        let mut documents: Vec<_> = objects.iter().map(yaml::to_readable).collect();
        documents.last_mut().into_iter().for_each(|chart| {
            chart.insert_str(0, &String::from_iter(notes.iter().map(|note| comment(note))))
        });
        documents.iter().flat_map(|text| ["---\n", text]).collect()
    }
}

fn is_chosen(item: &Item, args: &ManifestArgs) -> bool {
    let (Some(selector), Outcome::Converted(converted)) = (&args.selector, &item.outcome) else {
        return true;
    };
    let labels = serde_json::from_value(converted.chart()["metadata"]["labels"].clone()).ok();
    selector.matches(&labels.unwrap_or_default())
}

/// Prints all that it can convert, and then fails if there is more.
pub async fn run(workspace: &Workspace<'_>, args: &ManifestArgs) -> Result<()> {
    let (progress, variables) = (&workspace.progress, args.variables()?);
    let found =
        definitions::read(&args.request(variables.as_ref()), &workspace.cancellation, progress).await?;
    let connection = &workspace.store.home.connection;
    let definition = |Foreign { value, file, place, doubts, .. }| Definition {
        value,
        file,
        place,
        doubts,
        default_namespace: connection.namespace.clone().unwrap_or_default(),
        kube_context: connection.kube_context.clone(),
    };
    let definitions: Vec<_> = found.documents.into_iter().map(definition).collect();
    let mut tally = Tally::default();
    let unread = |cause| Item { subject: "a file with a release".into(), outcome: Outcome::Refused(cause) };
    let items = import::convert(&definitions).into_iter().chain(found.unread.into_iter().map(unread));
    let mut chosen: Vec<_> = items.filter(|item| is_chosen(item, args)).collect();
    let unchecked =
        workspace.cancellation.unless_requested(rights::note_needs(&mut chosen, workspace)).await?;
    let output: String = chosen.into_iter().map(|item| tally.show(item, workspace)).collect();
    let Tally { converted, to_edit, refused } = tally;
    if converted + refused == 0 {
        let message = "the input holds no Flux HelmRelease, k3s HelmChart, Argo CD Application with a chart, or release of helmfile";
        return Err(Failure::invalid(
            message,
            "pass their files with -f; for helmfile, pass what `helmfile build` prints",
        ));
    }
    terminal::data(&output)?;
    if !unchecked.is_empty() {
        progress.note(format!(
            "these charts could not be rendered here, so `job-runner rbac` must tell whether their Jobs need more rights: {}",
            unchecked.join(", ")
        ));
    }
    progress.note(format!(
        "converted {converted} of {}; {to_edit} of them need an edit, and are suspended",
        converted + refused
    ));
    match refused {
        0 => Ok(()),
        _ => Err(Failure::new(
            Reason::InvalidSpec,
            format!("{refused} could not be converted"),
            "the warnings say why; the others are printed",
        )),
    }
}
