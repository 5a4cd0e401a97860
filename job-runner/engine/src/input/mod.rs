//! From `-f` files and kustomizations to the releases of a run, in the order they can be installed.

mod coverage;
mod credentials;
mod data;
mod decryption;
pub mod definitions;
mod entry;
mod files;
mod job_environment;
mod kustomize;
mod objects;
mod others;
mod reading;
mod request;
mod schema;
mod signer;
mod substitution;
mod tools;
mod variables;
mod waves;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    rc::Rc,
};

pub use coverage::{Coverage, Place};
pub use credentials::credentials;
pub use data::{DataStore, WRAPPED_KEY, data_of, export_of, remote_key};
pub use decryption::Encrypted;
pub use helm_job_api::references::DataRef;
use helm_job_api::{
    HelmChart, ReleaseId, RunRequest, chart::KubeConfig, pipeline::RemovedStep, source::ChartSource,
};
pub use job_environment::digest as job_environment;
use job_runner_core::{Failure, Result, plan::effects::Volumes};
pub use kustomize::{without_dots, without_quotations};
pub use objects::{EncryptedObject, Object, Resource, ResourceBody};
pub use reading::read;
pub use request::Request;
pub use signer::Signer;
pub use tools::find_tool;
pub use variables::Variables;
pub use waves::Wave;

use crate::{net::Credentials, os::read_file};

/// One release to act on.
#[derive(Clone, Default)]
pub struct Declaration {
    pub chart: HelmChart,
    /// Where it was declared, for messages; empty for `NAME CHART`.
    pub origin: String,
    /// The folder of its manifest.
    pub folder: PathBuf,
    /// Under `-k`, the file behind each of its relative paths.
    pub located: Rc<BTreeMap<String, PathBuf>>,
    pub place: Place,
    /// Of its HelmChart or HelmPipeline.
    pub labels: BTreeMap<String, String>,
    /// Someone else may have written it, so it gets nothing of this machine's: no file and no key.
    pub is_from_cluster: bool,
    pub flags: Flags,
    /// `namespace/name` of the HelmCharts that must succeed first.
    pub needs: Vec<String>,
    /// `namespace/name` of its HelmPipeline.
    pub pipeline: Option<String>,
    /// The index of its step in [`Declarations::waves`].
    pub wave: Option<usize>,
    /// For a member of a step with `forEach`: the names of that step, and of its Secret or Namespace.
    pub membership: Option<(String, String)>,
    /// Why no revision may be made now. A release that has nothing to change does not mind.
    pub hold: Option<Failure>,
    /// The version that a first install takes if its range allows, as its siblings have that.
    pub first_version: Option<String>,
    /// Set for a release that is removed because this no longer declares it.
    pub removed_from: Option<Set>,
    /// Set in a run that the operator started.
    pub request: Option<RunRequest>,
    /// Beside that: what [`job_environment`] gave when the run began.
    pub job_environment: String,
}

/// A HelmPipeline in the files, even one with no steps.
pub struct Pipeline {
    /// `namespace/name`.
    pub key: String,
    pub removed_step: RemovedStep,
    /// By the selector, if there is one.
    pub is_chosen: bool,
}

/// What a command is about.
#[derive(Default)]
pub struct Declarations {
    pub releases: Vec<Declaration>,
    pub pipelines: Vec<Pipeline>,
    pub waves: Vec<Wave>,
    /// In the files, and not chosen by the selector.
    pub left_out: Vec<Declaration>,
    /// Those of them that the command's flags would change, as they would be.
    pub left_out_with_flags: Vec<Declaration>,
    pub coverage: Coverage,
    /// `--prune-volumes=false` and `--no-hooks`, which also hold for the releases that the files no longer have.
    pub keeps_volumes: bool,
    pub skips_hooks: bool,
    /// Only if [`Request::keeps_objects`]: the chosen HelmCharts and HelmPipelines, and all else in the files.
    pub resources: Vec<Resource>,
    pub objects: Vec<Object>,
}

impl Declarations {
    pub fn chosen_pipelines(&self) -> impl Iterator<Item = &Pipeline> {
        self.pipelines.iter().filter(|pipeline| pipeline.is_chosen)
    }

    pub fn promotes(&self, declared: &Declaration) -> bool {
        declared.chart.spec.promoting_dependency().is_some()
            || declared.wave.is_some_and(|it| self.waves[it].promotes_from.is_some())
    }

    /// For a command that installs nothing: each release that promotes asks for the version that its source does.
    pub fn as_if_promoted(mut self) -> Self {
        for index in 0..self.releases.len() {
            if let Some(source) = self.first_source(&self.releases[index]).cloned() {
                self.releases[index].chart.spec.chart.take_version_of(&source);
            }
        }
        self
    }

    /// The chart at the start of a release's chain of promotions, if the files have that.
    fn first_source<'a>(&'a self, declared: &'a Declaration) -> Option<&'a ChartSource> {
        let mut wave = declared.wave.and_then(|it| self.waves[it].promotes_from).map(|it| &self.waves[it]);
        while let Some(earlier) = wave.and_then(|it| it.promotes_from) {
            wave = Some(&self.waves[earlier]);
        }
        let chart = wave.map_or(&declared.chart, |wave| &wave.step.chart);
        let Some(key) = chart.spec.promoting_dependency().map(|it| it.key(chart.own_namespace())) else {
            return wave.map(|_| &chart.spec.chart);
        };
        let source = self.all().find(|other| other.key() == key)?;
        self.first_source(source).or(Some(&source.chart.spec.chart))
    }

    /// A release that promotes has no version of its own, so until it is given one it keeps what it has.
    pub fn with_installed_chart(&self, declared: &Declaration) -> Declaration {
        let mut kept = declared.clone();
        let spec = &mut kept.chart.spec;
        if self.promotes(declared) {
            spec.chart.upgrade_policy = Default::default();
            spec.chart.version.clear();
            spec.chart.digest = None;
        }
        kept
    }

    /// Every release in the files, chosen or not.
    pub fn all(&self) -> impl Iterator<Item = &Declaration> + Clone {
        self.releases.iter().chain(&self.left_out)
    }
}

pub enum ValuesFile {
    /// With its name. It is read at once, as stdin or a pipe can be read only once.
    Read(String, Vec<u8>),
    AtUrl(url::Url),
}

impl ValuesFile {
    pub fn read(file: &Path) -> Result<Self> {
        match url::Url::parse(&file.to_string_lossy()) {
            Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok(Self::AtUrl(url)),
            _ => Ok(Self::Read(file.display().to_string(), read_file(file)?)),
        }
    }
}

/// What only the command line can say about a release.
#[derive(Clone, Default)]
pub struct Flags {
    pub values_files: Rc<[ValuesFile]>,
    /// `--set` and its kin. Helm parses them, so that they mean exactly what they mean to helm.
    pub set_args: Vec<String>,
    /// A digest of the files behind `--set-file`.
    pub set_files_digest: String,

    pub credentials: Credentials,
    /// Unlike `chart.plainHTTP`, also for the registries of images.
    pub plain_http: bool,
    pub keyring: Option<PathBuf>,
    /// Stands in place of `chart.cosign`.
    pub signer: Option<Signer>,
    /// Stands in place of `chart.cosign.trustedRootRef`.
    pub trusted_root: Option<Vec<u8>>,
    /// Fetch the chart's .prov file even with no keyring, to pass it on.
    pub wants_provenance: bool,
    /// Act on the release's records whoever wrote them.
    pub trusts_records: bool,
    /// `namespace/name` of the inventory that the release is applied in.
    pub inventory: Option<String>,
    /// For an uninstall.
    pub volumes: Volumes,
    /// `pruneVolumes` is from `--prune-volumes`, and so holds for this command alone.
    pub prunes_volumes_once: bool,
    pub arguments: Repetition,
    /// Its set's list says that it has a `preUninstall`, which is not at hand.
    pub lacks_pre_uninstall: bool,
}

/// A pipeline or an inventory, as `namespace/name`.
#[derive(Clone, Debug)]
pub enum Set {
    Pipeline(String),
    Inventory(String),
}

impl Declaration {
    /// A release that is known only by its name.
    pub fn of_release(namespace: &str, name: &str) -> Self {
        let mut chart = HelmChart::default();
        (chart.metadata.name, chart.metadata.namespace) = (Some(name.into()), Some(namespace.into()));
        Self { chart, ..Self::default() }
    }

    /// A HelmChart that is in the cluster.
    pub fn of_stored(mut chart: HelmChart) -> Self {
        chart.spec.chart = chart.chart_to_run();
        Self {
            origin: format!("HelmChart `{}/{}`", chart.own_namespace(), chart.name()),
            chart,
            is_from_cluster: true,
            ..Self::default()
        }
    }

    pub fn key(&self) -> String {
        format!("{}/{}", self.chart.own_namespace(), self.chart.name())
    }

    pub fn release_id(&self) -> ReleaseId {
        ReleaseId::of(&self.chart)
    }

    /// `namespace/name` of the release.
    pub fn release(&self) -> String {
        self.release_id().within_cluster().to_string()
    }

    /// The same, with its cluster if that is another.
    pub fn full_release(&self) -> String {
        self.release_id().to_string()
    }

    /// For a release in another cluster, `namespace/name` of its kubeconfig.
    pub fn cluster(&self) -> Option<String> {
        self.release_id().cluster.map(|cluster| cluster.to_string())
    }

    pub fn release_as_json(&self) -> serde_json::Value {
        let (name, namespace) = (self.chart.release_name(), self.chart.release_namespace());
        let mut release = serde_json::json!({"name": name, "namespace": namespace});
        if let Some(cluster) = self.cluster() {
            release["cluster"] = cluster.into();
        }
        release
    }

    /// A release that is known only by its [`Self::full_release`] and the [`Self::key`] of its HelmChart.
    pub fn of_listed(key: &str, full_release: &str) -> Self {
        let release = ReleaseId::parse(full_release);
        let (home, name) = key.split_once('/').unwrap_or_default();
        let mut declared = Self::of_release(home, name);
        let spec = &mut declared.chart.spec;
        spec.release.namespace = Some(release.namespace);
        spec.release.name = Some(release.name);
        spec.kube_config = release.cluster.map(|cluster| KubeConfig::of_cluster_name(&cluster.name));
        declared
    }

    /// For a release that is to be removed: where it no longer is.
    pub fn former_place(&self) -> &'static str {
        match self.removed_from {
            Some(Set::Inventory(_)) => "in the files",
            _ if self.chart.noted_membership().is_some_and(|it| !it.member.is_empty()) => {
                "a member of a step"
            }
            _ => "a step",
        }
    }

    /// Whether only the release's name is at hand, and not the spec that it was applied with.
    pub fn lacks_spec(&self) -> bool {
        self.origin.is_empty()
    }

    /// Whether a later removal, which has no spec, may delete PersistentVolumeClaims and volumes.
    pub fn prunes_volumes_when_removed(&self) -> bool {
        self.chart.spec.prune_volumes && !self.flags.prunes_volumes_once
    }

    /// The host and port in the chart's URL.
    pub fn chart_host(&self) -> Option<&str> {
        self.chart.spec.chart.url.split_once("://")?.1.split('/').next()?.rsplit('@').next()
    }

    /// Helm's flags that change what is rendered. Digests hold them in this order.
    pub fn render_args(&self) -> Vec<&str> {
        let spec = &self.chart.spec;
        let switches =
            [(spec.skip_schema_validation, "--skip-schema-validation"), (spec.enable_dns, "--enable-dns")];
        let switches = switches.into_iter().filter_map(|(is_on, flag)| is_on.then_some(flag));
        self.flags.set_args.iter().map(String::as_str).chain(switches).collect()
    }

    pub fn first_lock(&self) -> Option<&helm_job_api::post_render::ImageLock> {
        self.chart.spec.post_renderers.iter().find_map(|step| step.image_lock.as_ref())
    }

    /// A path in a manifest is beside the file that wrote it.
    pub fn beside(&self, path: &str) -> PathBuf {
        let folder = if self.folder == Path::new("") { Path::new(".") } else { &self.folder };
        self.located.get(path).cloned().unwrap_or_else(|| folder.join(path))
    }

    /// A chart, a lock or a program may also be in the working folder.
    pub fn locate(&self, path: &str) -> PathBuf {
        Some(self.beside(path)).filter(|beside| beside.exists()).unwrap_or_else(|| path.into())
    }
}

/// How another command names the same releases.
#[derive(Clone, Debug, Default)]
pub struct Repetition {
    /// Quoted for a shell.
    pub words: Rc<str>,
    /// No input had to be left out of them.
    pub is_whole: bool,
}
