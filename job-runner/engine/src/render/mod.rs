//! Everything that decides a release's manifests, loaded and ready for helm.

mod chain;
mod filter;
mod gaps;
mod hook_filters;
mod hook_pins;
mod live;
mod offline;
mod patches;
mod plain;
mod stand_ins;
mod values;
mod values_sources;
mod wanted;
mod workspace;

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
};

pub use chain::load_lock;
use chain::{Chain, Processed};
use helm_job_api::{Reason, chart::CrdPolicy};
use job_runner_core::{
    Failure, Result,
    formats::{
        chart::Chart,
        digest,
        manifest::{self, Document},
        yaml,
    },
};
pub use live::{LiveRender, Rendered};
pub use stand_ins::{Original, Situation, StandInRender, has_secrets};
use tokio::process::Command;
pub use values::Values;
pub use values_sources::{Reader as ValuesReader, Text as ValuesText};
pub use wanted::Wanted;
pub use workspace::Workspace;

use crate::{
    cluster::Reader,
    helm::{self, LOCAL_TIMEOUT, Query, bridge::Intercepted},
    input::Declaration,
    os::scratch,
    source::{Installed, Source},
};

pub struct Inputs<'a> {
    pub declared: &'a Declaration,
    pub workspace: &'a Workspace<'a>,
    pub chart: Chart,
    pub values: Values,
    pub chain: Chain,
    folder: scratch::TempDir,
    /// What helm is given: the archive, or a copy whose templates are filtered.
    chart_path: PathBuf,
    filter: Filter,
    last_plain: RefCell<Option<plain::PlainRender>>,
}

#[derive(Default)]
struct Filter {
    /// Templates, as helm's `# Source:` lines name them.
    sources: Vec<String>,
    actions: String,
}

/// What `helm template` should assume about the cluster.
#[derive(Clone, Default)]
pub struct Assumptions {
    pub kube_version: Option<String>,
    pub apis: Vec<String>,
    pub is_upgrade: bool,
    /// Lets Helm 3 run `lookup`. Helm 4 cannot do that and take `apis` too.
    pub is_connected: bool,
}

impl Assumptions {
    pub async fn of(cluster: &Reader, is_upgrade: bool) -> Result<Self> {
        let (version, apis) = tokio::try_join!(cluster.version(), cluster.served_apis())?;
        Ok(Self {
            kube_version: Some(version),
            apis,
            is_upgrade,
            is_connected: !cluster.has_absent_namespace(),
        })
    }
}

/// Parses what helm rendered, and keeps its Secrets out of every message from here on.
pub fn parse_rendered(stream: &str) -> Result<Vec<Document>> {
    parse_rendered_lazily(stream).collect()
}

pub fn parse_rendered_lazily(stream: &str) -> impl Iterator<Item = Result<Document>> {
    manifest::parse_from_helm(stream).map(|parsed| {
        let document = parsed.map_err(|error| {
            let before = stream.lines().take(error.line);
            let source =
                before.filter_map(|line| line.strip_prefix("# Source: ")).last().unwrap_or("the chart");
            if error.is_past_limit() {
                let message = format!("what {source} renders is too large to be checked: {}", error.cause);
                let hint = "give the items of a large List as documents of their own, or split the chart";
                return Failure::new(Reason::ReleaseTooLarge, message, hint);
            }
            let message = format!("{source} renders invalid YAML: {}", error.cause);
            Failure::new(Reason::RenderFailed, message, "correct the template or the values")
        })?;
        document.register_if_secret();
        Ok(document)
    })
}

impl<'a> Inputs<'a> {
    pub async fn load(
        workspace: &'a Workspace<'a>,
        declared: &'a Declaration,
        installed: Installed<'_>,
    ) -> Result<Self> {
        // Where they can, wrong values show before a download.
        let values = match declared.chart.spec.chart.values_files.is_empty() {
            true => Some(Values::load(declared, workspace, None).await?),
            false => None,
        };
        let chain = Chain::load(declared, workspace).await?;
        let context = &workspace.fetch_context();
        let source = Source::open(declared, context).await?;
        let chart =
            workspace.cancellation.unless_requested(source.fetch(declared, context, installed)).await?;
        let values = match values {
            Some(values) => values,
            None => Values::load(declared, workspace, Some(&chart)).await?,
        };
        values.check_defaults(&chart, declared, &workspace.progress)?;
        let inputs = Self::of(workspace, declared, chart, values, chain)?;
        Box::pin(inputs.refuse_enabled_gaps()).await?;
        Ok(inputs)
    }

    fn of(
        workspace: &'a Workspace<'a>,
        declared: &'a Declaration,
        chart: Chart,
        values: Values,
        chain: Chain,
    ) -> Result<Self> {
        let folder = scratch::folder()?;
        let chart_path = folder.path().join("chart.tgz");
        std::fs::write(&chart_path, &chart.archive)?;
        scratch::write(&folder.path().join("values.yaml"), yaml::to_flow(&values.merged))?;
        let (filter, last_plain) = Default::default();
        Ok(Self { declared, workspace, chart, values, chain, folder, chart_path, filter, last_plain })
    }

    /// Release records store this, so a change to its form would re-run every release.
    pub fn digest(&self) -> String {
        let (spec, flags) = (&self.declared.chart.spec, &self.declared.flags);
        let parts = (
            &self.chart.info.digest,
            &self.values.merged,
            self.declared.render_args(),
            &flags.set_files_digest,
            self.chain.identity(),
            [&spec.pre_install, &spec.post_install],
            spec.crds.policy,
            spec.test,
        );
        digest::of(serde_json::to_vec(&parts).expect("the parts are JSON"))
    }

    /// From now on, passes the output of these templates through Go template actions that edit `$text`.
    fn filter_templates<'s>(
        &mut self,
        sources: impl IntoIterator<Item = &'s str>,
        actions: &str,
    ) -> Result<()> {
        self.filter.sources.extend(sources.into_iter().map(String::from));
        self.filter.actions += actions;
        self.chart_path = self.folder.path().join("filtered");
        Ok(self.chart.write_filtered(&self.chart_path, &self.filter.sources, &self.filter.actions)?)
    }

    /// Whether a line of the chart or its values passes a test. A file that only helm reads may hold anything.
    pub(crate) fn may_have_line(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        let (flags, values) = (&self.declared.flags, yaml::to_flow(&self.values.merged));
        let mut texts = self.chart.texts().chain(flags.set_args.iter().chain([&values]).map(Into::into));
        !flags.set_files_digest.is_empty() || texts.any(|text| text.lines().any(&is_wanted))
    }

    /// Adds the chart and its values to a command that already names the release.
    pub fn add_chart(&self, command: &mut Command) {
        self.add_chart_at(&self.chart_path, command);
    }

    fn add_chart_at(&self, path: &Path, command: &mut Command) {
        command.arg(path);
        helm::tuning::collect_garbage_less(
            command,
            self.chart.unpacked_size() + self.values.merged.as_str().len(),
        );
        self.add_values(command);
    }

    fn add_values(&self, command: &mut Command) {
        command.arg("--values").arg(self.folder.path().join("values.yaml")).args(self.declared.render_args());
    }

    async fn run_template(&self, mut command: Command, assumptions: &Assumptions) -> Result<String> {
        command.args(assumptions.kube_version.iter().flat_map(|version| ["--kube-version", version]));
        command.args(assumptions.apis.iter().flat_map(|api| ["--api-versions", api]));
        command.args(assumptions.is_upgrade.then_some("--is-upgrade"));
        let finished = self.workspace.helm.run(command, LOCAL_TIMEOUT).await?;
        if !finished.succeeded() {
            return Err(helm::classify(&finished, false));
        }
        Ok(String::from_utf8_lossy(&finished.stdout).into_owned())
    }

    /// The chart's own output, hooks included, before any post-renderer.
    pub async fn template(&self, assumptions: &Assumptions) -> Result<Vec<Document>> {
        let asks_server = assumptions.is_connected && !self.workspace.helm.is_v4().await?;
        self.helm_template(assumptions, asks_server).await
    }

    /// The same with `lookup` on either helm. Helm 4 then assumes no API, and fails on a kind that is not served.
    async fn template_with_lookups(&self, assumptions: &Assumptions) -> Result<Vec<Document>> {
        self.helm_template(assumptions, true).await
    }

    async fn helm_template(&self, assumptions: &Assumptions, asks_server: bool) -> Result<Vec<Document>> {
        let mut command = self.workspace.helm.release_command(Query::Template, &self.declared.chart);
        self.add_chart(&mut command);
        command.args(asks_server.then_some("--dry-run=server"));
        parse_rendered(&self.run_template(command, assumptions).await?)
    }

    fn dry_run_command(&self, chart: &Path, is_upgrade: bool) -> Command {
        let query = if is_upgrade { Query::DryRunUpgrade } else { Query::DryRunInstall };
        let mut command = self.workspace.helm.release_command(query, &self.declared.chart);
        self.add_chart_at(chart, &mut command);
        command
    }

    /// For another chart, which takes no values and needs no cluster.
    fn client_dry_run_command(&self, chart: &Path) -> Command {
        let mut command = self.workspace.helm.release_command(Query::ClientDryRun, &self.declared.chart);
        command.arg(chart);
        command
    }

    /// What an install or upgrade would hand to the post-renderers now. On Helm 3 that has no hooks.
    pub async fn dry_run(&self, is_upgrade: bool) -> Result<Vec<Document>> {
        self.intercept(self.dry_run_command(&self.chart_path, is_upgrade)).await
    }

    async fn intercept(&self, command: Command) -> Result<Vec<Document>> {
        match self.workspace.helm.run_intercepted(command, LOCAL_TIMEOUT, async |stream| Err(stream)).await? {
            (_, Intercepted::Withheld(stream)) => parse_rendered(&stream),
            (finished, _) => Err(helm::classify(&finished, false)),
        }
    }

    /// Runs the post-renderers on [`Self::template`]'s output, as far as this helm would.
    pub async fn post_render_template(&self, documents: Vec<Document>) -> Result<Processed> {
        let is_v4 = self.workspace.helm.is_v4().await?;
        let (seen, hooks): (Vec<_>, Vec<_>) =
            documents.into_iter().partition(|document| is_v4 || !document.is_hook());
        let mut processed = self.chain.run(seen, self.workspace).await?;
        processed.documents.extend(hooks);
        Ok(processed)
    }

    /// The objects in the crds/ folders of the chart and its enabled subcharts.
    pub async fn crd_folder_objects(&self, kube_version: Option<String>) -> Result<Vec<Document>> {
        if self.declared.chart.spec.crds.policy == CrdPolicy::Skip {
            return Ok(Vec::new());
        }
        let enabled = if self.chart.has_conditional_crds() {
            Some(self.enabled_crd_markers(kube_version).await?)
        } else {
            None
        };
        let mut documents = Vec::new();
        for (index, (path, content)) in self.chart.crd_files().enumerate() {
            if enabled.as_ref().is_none_or(|markers| markers.contains(&format!("#crd {index}\n"))) {
                let parsed = manifest::parse(&yaml::decode(path, content)?);
                documents.extend(
                    parsed
                        .map_err(|error| Failure { reason: Reason::RenderFailed, ..error.in_file(path) })?,
                );
            }
        }
        Ok(documents)
    }

    async fn enabled_crd_markers(&self, kube_version: Option<String>) -> Result<String> {
        let outline = scratch::folder()?;
        self.chart.write_outline(outline.path())?;
        self.render_outline(outline.path(), &Assumptions { kube_version, ..Assumptions::default() }).await
    }

    async fn render_outline(&self, folder: &Path, assumptions: &Assumptions) -> Result<String> {
        let mut command = self.workspace.helm.release_command(Query::Template, &self.declared.chart);
        command.arg("--include-crds").arg(folder);
        self.add_values(&mut command);
        Ok(self.run_template(command, assumptions).await? + "\n")
    }
}
