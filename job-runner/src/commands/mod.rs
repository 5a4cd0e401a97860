//! One file for each command.

mod batch;
mod complete;
mod dropped;
mod import;
mod lock;
mod managed;
mod manifests;
mod needs;
mod outdated;
mod plan;
mod post_render;
mod rbac;
pub mod requested;
mod schema;
mod sets;
mod side_by_side;
mod template;
mod timing;

use clap::CommandFactory;
use helm_job_api::{
    RunRequest,
    validate::{Caller, validate, validate_release},
};
use job_runner_core::{Failure, Result, health::Checks, plan::effects::Volumes};
use job_runner_engine::{
    cluster::LazyCluster,
    helm::Helm,
    input::{DataStore, Declarations},
    os::{Cancellation, Progress, terminal},
    render::Workspace,
    verbs::Verb,
};

use self::{sets::Inventory, side_by_side::SideBySide};
use crate::{
    bundle::{self, Destination},
    cli::{BundleCommand, Cli, Command, InventoryArgs, Need, PlanArgs, Scope, Selection, program},
    output::reporter::Reporter,
    shared_job,
};

/// The exit code of `plan --exit-code` and `lock --check` when they find changes.
const CHANGES_FOUND: u8 = 4;

/// Gives the exit code.
pub async fn run(
    cli: Cli,
    request: Option<RunRequest>,
    cancellation: &Cancellation,
    reporter: &Reporter,
) -> Result<u8> {
    let (connection, progress) = (cli.connection(), &reporter.progress);
    let mut store = DataStore::new(LazyCluster::new(connection.clone()), cancellation.clone());
    if let Some(request) = &request {
        if request.input.is_some() {
            progress.note(format!("{}{}", managed::FIRST_LINE, env!("CARGO_PKG_VERSION")));
        }
        if let Some(inbox) = &request.inbox {
            let deliver = |report| reporter.deliver_summary(report);
            return shared_job::run(request, inbox, &store.home, cancellation, progress, deliver).await;
        }
        if let Some(input) = &request.input {
            cancellation.unless_requested(shared_job::claim(store.home.get().await?, input)).await?;
        }
    }
    let mut declarations = read_declarations(&cli.command, request.as_ref(), &mut store, progress).await?;
    for declared in &mut declarations.releases {
        if let Some(request) = &request {
            requested::attach(request, declared, &mut store).await;
        }
        store.register_job_secrets(declared).await;
    }
    let helm = Helm::new(connection, cancellation.clone());
    let workspace = &Workspace {
        helm,
        store: &store,
        downloads: &Default::default(),
        progress: progress.clone(),
        cancellation: cancellation.clone(),
        remote: None,
    };
    if let Command::Uninstall(_) = &cli.command {
        declarations.releases.reverse();
        // Not so for the operator's uninstall: that follows a deletion, which nobody may have meant.
        for declared in &mut declarations.releases {
            if declared.flags.volumes == Volumes::AsDeclared {
                declared.flags.volumes = Volumes::Delete;
            }
        }
    }
    if let Command::Apply { inventory, .. } | Command::Plan(PlanArgs { inventory, .. }) = &cli.command {
        let key = inventory_key(inventory, &store);
        declarations.releases.iter_mut().for_each(|declared| declared.flags.inventory.clone_from(&key));
    }
    let (all, mut code) =
        (&SideBySide { workspace, releases: &declarations.releases, width: cli.concurrency() }, 0);
    let skips_waits = matches!(cli.command, Command::Apply { now: true, .. });
    let act = async |verb, inventory: Option<&Inventory<'_>>| {
        batch::run(all, &declarations, inventory, verb, skips_waits, reporter).await
    };
    match cli.command {
        Command::Apply { force, inventory, run, .. } => {
            let inventory = open_inventory(&inventory, &run.selection, &declarations, &store).await?;
            return act(Verb::Apply { force }, inventory.as_ref()).await;
        }
        Command::Uninstall(_) => return act(Verb::Uninstall, None).await,
        Command::Check(_) => return act(Verb::Check, None).await,
        Command::Run { .. } => {
            let request = request.as_ref().expect("this command has a request");
            return act(requested::verb(request), None).await;
        }
        Command::Plan(args) => {
            let inventory = open_inventory(&args.inventory, &args.selection, &declarations, &store).await?;
            return plan::run(all, &declarations, inventory.as_ref(), &args, reporter).await;
        }
        Command::Manifests { decrypt, selection } => {
            manifests::run(workspace, declarations, selection.manifests.selector.as_ref(), decrypt).await?
        }
        Command::Import { mut manifests, more } => {
            manifests.files.extend(more);
            import::run(workspace, &manifests).await?
        }
        Command::Schema { kind } => schema::run(kind)?,
        Command::Managed(command) => return managed::run(workspace, &command, reporter).await,
        Command::Complete { words } => complete::run(&words).await?,
        Command::Template(args) => template::run(all, &args).await?,
        Command::Lock(args) => code = cancellation.unless_requested(lock::run(all, &args)).await?,
        Command::PostRender { image_lock, allow_unlocked } => {
            post_render::run(&image_lock, !allow_unlocked, progress)?
        }
        Command::Bundle(BundleCommand::Pack { out, render }) => {
            let assumptions = render.assumptions();
            let survey = async |declared, workspace: &Workspace<'_>| {
                bundle::survey(workspace, declared, &assumptions).await
            };
            cancellation
                .unless_requested(async { bundle::pack(all.collect(survey).await?, &out, progress).await })
                .await?;
        }
        Command::Bundle(BundleCommand::Push(args)) => {
            let credentials = args.credentials.load()?;
            let destination =
                Destination { registry: &args.registry, plain_http: args.plain_http, credentials };
            cancellation
                .unless_requested(bundle::push(&args.tar, destination, args.lock_out.as_deref(), progress))
                .await?;
        }
        Command::Outdated { output, .. } => {
            return cancellation.unless_requested(outdated::run(all, output, reporter)).await;
        }
        Command::Rbac { service_account, render } => {
            rbac::run(all, &render, service_account.as_deref()).await?
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), program::file(), &mut script);
            terminal::data(&String::from_utf8_lossy(&script))?;
        }
    }
    reporter.done(if code == 0 { "done" } else { "changes were found" });
    Ok(code)
}

fn inventory_key(args: &InventoryArgs, store: &DataStore) -> Option<String> {
    args.name.as_ref().map(|name| format!("{}/{name}", store.home.connection.default_namespace()))
}

async fn open_inventory<'a>(
    args: &InventoryArgs,
    selection: &'a Selection,
    declarations: &'a Declarations,
    store: &'a DataStore,
) -> Result<Option<Inventory<'a>>> {
    let Some(key) = inventory_key(args, store) else { return Ok(None) };
    let (cluster, selector) = (store.home.get().await?, selection.manifests.selector.as_ref());
    Ok(Some(Inventory { key, prunes: args.prune, selector, declarations, cluster }))
}

async fn read_declarations(
    command: &Command,
    request: Option<&RunRequest>,
    store: &mut DataStore,
    progress: &Progress,
) -> Result<Declarations> {
    let previewed = match command {
        Command::Apply { run, .. } | Command::Check(run) => {
            return select(&run.selection, Some(Caller::CommandLine), store, progress).await;
        }
        Command::Run { run, .. } => {
            return select(&run.selection, request.and_then(requested::chart_reader), store, progress).await;
        }
        Command::Uninstall(run) => return select(&run.selection, None, store, progress).await,
        Command::Outdated { selection, all_namespaces, .. } if selection.names_nothing() => {
            let selector = selection.manifests.selector.as_ref().map(ToString::to_string);
            return managed::declarations(
                &store.home,
                &Scope { all_namespaces: *all_namespaces, selector },
                progress,
            )
            .await;
        }
        Command::Outdated { all_namespaces: true, .. } => {
            return Err(Failure::invalid(
                "-A chooses among the cluster's HelmCharts",
                "leave it out, or the files",
            ));
        }
        Command::Manifests { selection, .. } => {
            let declarations = selection.declarations(store, Need::Objects, progress).await?;
            return check(declarations, Some(Caller::CommandLine)).await;
        }
        Command::Outdated { selection, .. } => {
            return Ok(select(selection, Some(Caller::CommandLine), store, progress).await?.as_if_promoted());
        }
        Command::PostRender { .. }
        | Command::Managed(_)
        | Command::Complete { .. }
        | Command::Bundle(BundleCommand::Push(_))
        | Command::Schema { .. }
        | Command::Import { .. }
        | Command::Completions { .. } => {
            return Ok(Declarations::default());
        }
        Command::Plan(args) => &args.selection,
        Command::Template(render) | Command::Rbac { render, .. } => &render.selection,
        Command::Lock(args) => &args.render.selection,
        Command::Bundle(BundleCommand::Pack { render, .. }) => &render.selection,
    };
    if matches!(command, Command::Template(_) | Command::Rbac { .. } | Command::Lock(_))
        && let Some(name) = previewed.lone_name()
    {
        return previewed.with_flags(managed::declaration(&store.home, name).await?, store);
    }
    // These commands install nothing, so exports may not exist yet.
    let declarations = select(previewed, Some(Caller::CommandLine), store, progress).await?;
    declarations.releases.iter().for_each(|declared| store.expect_export(&declared.chart));
    Ok(if matches!(command, Command::Plan(_)) { declarations } else { declarations.as_if_promoted() })
}

/// With no `chart_reader`, only its name matters.
async fn select(
    selection: &Selection,
    chart_reader: Option<Caller>,
    store: &mut DataStore,
    progress: &Progress,
) -> Result<Declarations> {
    let need = if chart_reader.is_some() { Need::Charts } else { Need::Names };
    let declarations = check(selection.declarations(store, need, progress).await?, chart_reader).await?;
    let is_chosen = |key: &str| declarations.chosen_pipelines().any(|it| it.key == key);
    for wave in declarations.waves.iter().filter(|wave| wave.keys.is_empty() && is_chosen(&wave.pipeline)) {
        progress.warn(format!("step `{}` of pipeline `{}` has no members", wave.step.name, wave.pipeline));
    }
    Ok(declarations)
}

/// Every release is validated before any is touched.
async fn check(declarations: Declarations, chart_reader: Option<Caller>) -> Result<Declarations> {
    for declared in &declarations.releases {
        let checked = chart_reader
            .map_or_else(|| validate_release(&declared.chart), |caller| validate(&declared.chart, caller));
        checked.map_err(|invalid| match declared.origin.as_str() {
            "" => Failure::invalid(invalid.problem, "correct the command line"),
            origin => match declared.wave.map(|wave| &declarations.waves[wave].step.name) {
                Some(step) => Failure::invalid(
                    format!("step `{step}`: {invalid}"),
                    "correct that field, there or in `defaults`",
                ),
                None => Failure::invalid(invalid.to_string(), "correct that field"),
            }
            .within(origin),
        })?;
        // In a Job the plan refuses a bad expression, so that a rollback that is due still follows.
        if chart_reader == Some(Caller::CommandLine) {
            let checks = Checks::compile(&declared.chart.spec.health_checks).await;
            checks.map_err(|failure| failure.within(&declared.origin))?;
        }
    }
    Ok(declarations)
}
