//! The command line.

mod helm_flags;
mod managed;
mod manifest_flags;
pub mod program;
mod selection;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use helm_flags::AccessFlags;
use job_runner_engine::{cluster::Connection, images::Format, input::Signer, render::Assumptions};
pub use managed::{Filters, Following, ManagedCommand, RollbackArgs, Scope};
pub use manifest_flags::ManifestArgs;
pub use selection::{Need, Selection};

/// Each keeps a helm in memory.
const READERS: usize = 4;

/// Installs, upgrades and inspects Helm releases. Applies CRDs first, and keeps data unless told otherwise.
#[derive(Parser)]
#[command(
    name = "job-runner",
    version,
    after_help = "\
Examples:
  job-runner apply -f app.yaml
  job-runner apply web oci://registry.example.com/charts/web --version 1.2.3 --values prod.yaml
  job-runner plan -f releases/ --exit-code
  job-runner list -A

Exit codes:
  0 done   1 failed   2 invalid input   3 refused by a guard, or awaiting approval   4 changes found"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Write the first failure, or else the last report, as JSON to this file
    #[arg(long, global = true, value_name = "PATH", help_heading = "Output")]
    pub report: Option<PathBuf>,
    /// The helm program
    #[arg(
        long,
        global = true,
        env = "HELM_BIN",
        default_value = "helm",
        value_name = "PATH",
        help_heading = "Cluster"
    )]
    pub helm: PathBuf,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's own account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, visible_alias = "context", env = "HELM_KUBECONTEXT", value_name = "NAME")]
    kube_context: Option<String>,
    /// The namespace of manifests that name none [default: $HELM_NAMESPACE, or the context's]
    #[arg(short, long, global = true)]
    namespace: Option<String>,
}

impl Cli {
    pub fn connection(&self) -> Connection {
        let ClusterArgs { kubeconfig, kube_context, namespace } = self.cluster.clone();
        Connection { kubeconfig, kube_context, namespace, helm: self.helm.clone(), ..Connection::default() }
    }

    /// How many releases to work on at once. Commands that write keep to the order of the files unless asked.
    pub fn concurrency(&self) -> usize {
        let (selection, default) = match &self.command {
            Command::Apply { run, .. }
            | Command::Uninstall(run)
            | Command::Check(run)
            | Command::Run { run, .. } => (&run.selection, 1),
            Command::Plan(PlanArgs { selection, .. })
            | Command::Manifests { selection, .. }
            | Command::Outdated { selection, .. } => (selection, READERS),
            Command::Template(render)
            | Command::Rbac { render, .. }
            | Command::Lock(LockArgs { render, .. }) => (&render.selection, READERS),
            Command::Bundle(BundleCommand::Pack { render, .. }) => (&render.selection, READERS),
            Command::PostRender { .. }
            | Command::Managed(_)
            | Command::Complete { .. }
            | Command::Bundle(BundleCommand::Push(_))
            | Command::Schema { .. }
            | Command::Import { .. }
            | Command::Completions { .. } => {
                return 1;
            }
        };
        selection.concurrency.map_or(default, Into::into)
    }

    pub fn prints_json(&self) -> bool {
        match &self.command {
            Command::Apply { run, .. }
            | Command::Uninstall(run)
            | Command::Check(run)
            | Command::Run { run, .. } => run.output == Output::Json,
            Command::Outdated { output, .. } => *output == Output::Json,
            Command::Plan(plan) => plan.output == PlanOutput::Json,
            Command::Managed(command) => command.output() == Output::Json,
            _ => false,
        }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Install or upgrade releases; with unchanged inputs, only put back what is missing
    #[command(after_help = "\
Examples:
  job-runner apply -f app.yaml -f secrets.yaml -n shop
  job-runner apply -f releases/ -j 10
  job-runner apply -R -f releases/ --var ENV=prod --inventory prod --prune
  job-runner apply web ./chart --set replicas=3 --image-lock images.yml
  job-runner apply nats nats/nats --version '~1.2' --create-namespace -n nats")]
    Apply {
        /// Make a new revision even if nothing changed
        #[arg(long)]
        force: bool,
        /// This once, do not stop for a soak or a window
        #[arg(long)]
        now: bool,
        #[command(flatten)]
        inventory: InventoryArgs,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Uninstall releases, last first; CRDs and namespaces stay
    #[command(
        after_help = "Examples:\n  job-runner uninstall -f app.yaml\n  job-runner uninstall web -n shop"
    )]
    Uninstall(RunArgs),
    /// Compare live objects with their release, as spec.interval does
    #[command(after_help = "Example:\n  job-runner check -f app.yaml --output json")]
    Check(RunArgs),
    /// Show what apply would change, with every guard checked; change nothing
    #[command(after_help = "\
Examples:
  job-runner plan -f app.yaml --exit-code
  job-runner plan -f releases/ --output markdown > comment.md")]
    Plan(PlanArgs),
    #[command(flatten)]
    Managed(ManagedCommand),
    /// Print the final manifests; needs no cluster, but to list the members of a forEach
    #[command(after_help = "Example:
  job-runner template -f app.yaml --kube-version 1.34.0")]
    Template(RenderArgs),
    /// Print the files as objects for kubectl or a GitOps tool; local files become ConfigMaps and Secrets
    #[command(after_help = "Example:
  job-runner manifests -R -f releases/ --var ENV=prod | kubectl apply -f -")]
    Manifests {
        /// Print what sops has encrypted as plain Secrets
        #[arg(long)]
        decrypt: bool,
        #[command(flatten)]
        selection: Selection,
    },
    /// Convert the releases of Flux, k3s, Argo CD or helmfile to HelmCharts, on stdout
    #[command(after_help = "\
Examples:
  job-runner import -R -f clusters/prod > releases.yaml
  kubectl get -A -o yaml helmreleases,helmrepositories,gitrepositories,ocirepositories | job-runner import -f -
  helmfile -e prod build | job-runner import -f -")]
    Import {
        #[command(flatten)]
        manifests: ManifestArgs,
        /// Further files, as from a shell's pattern after -f
        #[arg(value_name = "FILE")]
        more: Vec<PathBuf>,
    },
    /// Print a JSON Schema for editors
    #[command(after_help = "Example:\n  job-runner schema HelmChart > helmchart.json")]
    Schema {
        /// The kind to describe [default: either]
        #[arg(value_enum, ignore_case = true)]
        kind: Option<SchemaKind>,
    },
    /// Resolve every image to a digest and write an image lock
    #[command(after_help = "\
Examples:
  job-runner lock -f app.yaml --out images.yml
  job-runner lock -f app.yaml --out images.yml --check
  job-runner lock -f app.yaml --out images.yml --image-key cosign.pub")]
    Lock(LockArgs),
    /// Pin the images of manifests from stdin, as a post-renderer for plain helm
    #[command(after_help = "Example:
  helm template web ./chart | job-runner post-render --image-lock images.yml")]
    PostRender {
        /// The lock to pin with
        #[arg(long, value_name = "FILE")]
        image_lock: PathBuf,
        /// Only warn about images that the lock lacks
        #[arg(long)]
        allow_unlocked: bool,
    },
    /// Carry charts and their images to another registry in one file
    #[command(
        subcommand,
        after_help = "\
Examples:
  job-runner bundle pack -f app.yaml --out app.tar
  job-runner bundle push app.tar registry.site.example/mirror --lock-out images.yml"
    )]
    Bundle(BundleCommand),
    /// List each release's installed version, the newest in its range, and the newest
    #[command(after_help = "\
With no files it looks at the cluster's HelmCharts.

Examples:
  job-runner outdated -f releases/
  job-runner outdated -A")]
    Outdated {
        /// How to print the result
        #[arg(short, long, value_enum, default_value_t, help_heading = "Output")]
        output: Output,
        /// With no files: in every namespace
        #[arg(short = 'A', long)]
        all_namespaces: bool,
        #[command(flatten)]
        selection: Selection,
    },
    /// Print the account and the least roles that can install, upgrade and uninstall these charts
    #[command(after_help = "Example:
  job-runner rbac -f app.yaml --service-account deployer > rbac.yaml")]
    Rbac {
        /// The account's name [default: spec.serviceAccountName, or RELEASE-deployer]
        #[arg(long, value_name = "NAME")]
        service_account: Option<String>,
        #[command(flatten)]
        render: RenderArgs,
    },
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(job-runner completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// For the operator: do what a request asks for with one HelmChart
    #[command(name = helm_job_api::request::COMMAND, hide = true)]
    Run {
        #[arg(long, value_name = "FILE")]
        request: PathBuf,
        #[command(flatten)]
        run: RunArgs,
    },
    /// For kubectl: what the last of these words could be
    #[command(name = program::COMPLETE_VERB, hide = true)]
    Complete {
        #[arg(last = true)]
        words: Vec<String>,
    },
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Output {
    #[default]
    Text,
    Json,
}

#[derive(Args)]
pub struct InventoryArgs {
    /// Record these releases as the set NAME, in a Secret of the default namespace
    #[arg(long = "inventory", id = "inventory", value_name = "NAME", value_parser = parse_inventory)]
    pub name: Option<String>,
    /// Uninstall the members of that set that the files no longer hold
    #[arg(long, requires = "inventory", conflicts_with = "name")]
    pub prune: bool,
}

fn parse_inventory(name: &str) -> Result<String, &'static str> {
    let is_valid = helm_job_api::names::is_dns_subdomain(name) && name.len() <= 200;
    is_valid.then(|| name.into()).ok_or("use up to 200 lower-case letters, digits, `-` and `.`")
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SchemaKind {
    #[value(name = "HelmChart", alias = "hchart")]
    Chart,
    #[value(name = "HelmPipeline", alias = "hpipe")]
    Pipeline,
}

#[derive(Args)]
pub struct RunArgs {
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t, help_heading = "Output")]
    pub output: Output,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum PlanOutput {
    #[default]
    Text,
    Json,
    Markdown,
}

#[derive(Args)]
pub struct PlanArgs {
    /// A diff, a report for each release, or a pull-request comment
    #[arg(short, long, value_enum, default_value_t, help_heading = "Output")]
    pub output: PlanOutput,
    /// Show what `apply --force` would change, also if the inputs are those of the deployed revision
    #[arg(long)]
    pub force: bool,
    /// Show the schemas of CRDs too, and not only their versions and changed fields
    #[arg(long, help_heading = "Output")]
    pub full: bool,
    /// Exit with 4 if apply would change anything
    #[arg(long, help_heading = "Output")]
    pub exit_code: bool,
    #[command(flatten)]
    pub inventory: InventoryArgs,
    #[command(flatten)]
    pub selection: Selection,
}

/// For commands that render without a cluster.
#[derive(Args)]
pub struct RenderArgs {
    /// The Kubernetes version that templates see
    #[arg(long, value_name = "VERSION")]
    pub kube_version: Option<String>,
    /// Further APIs that templates see, such as monitoring.coreos.com/v1
    #[arg(short, long, value_name = "API", value_delimiter = ',')]
    pub api_versions: Vec<String>,
    #[command(flatten)]
    pub selection: Selection,
}

impl RenderArgs {
    pub fn assumptions(&self) -> Assumptions {
        let (kube_version, apis) = (self.kube_version.clone(), self.api_versions.clone());
        Assumptions { kube_version, apis, ..Assumptions::default() }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LockFormat {
    Imgpkg,
    Kbld,
}

impl From<LockFormat> for Format {
    fn from(format: LockFormat) -> Self {
        match format {
            LockFormat::Imgpkg => Self::Imgpkg,
            LockFormat::Kbld => Self::Kbld,
        }
    }
}

#[derive(Args)]
pub struct LockArgs {
    /// The lock to write or check [default: the manifest's imageLock.path, else stdout]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// The lock's format [default: that of the existing lock, else imgpkg]
    #[arg(long, value_enum)]
    pub format: Option<LockFormat>,
    /// Write nothing, and exit with 4 if lock would add an image; with --update, also if a tag has moved
    #[arg(long)]
    pub check: bool,
    /// Resolve every tag again, and drop entries that are no longer used
    #[arg(long)]
    pub update: bool,
    /// A public key that must have signed every image; any one of several will do
    #[arg(long, value_name = "FILE", conflicts_with = "image_identity")]
    image_key: Vec<PathBuf>,
    /// Who must have signed every image without a key; from ^ on, a regular expression
    #[arg(long, value_name = "NAME", requires = "image_issuer")]
    image_identity: Option<String>,
    /// The OIDC issuer of that identity
    #[arg(long, value_name = "URL", requires = "image_identity")]
    image_issuer: Option<String>,
    #[command(flatten)]
    pub render: RenderArgs,
}

impl LockArgs {
    pub fn image_signer(&self) -> job_runner_core::Result<Option<Signer>> {
        self.render.selection.signer(&self.image_key, &self.image_identity, &self.image_issuer)
    }
}

#[derive(Subcommand)]
pub enum BundleCommand {
    /// Write the charts and all their images to one tar in OCI layout
    Pack {
        /// The file to write
        #[arg(long, value_name = "TAR")]
        out: PathBuf,
        #[command(flatten)]
        render: Box<RenderArgs>,
    },
    /// Copy a bundle to a registry, and write the lock that points there
    Push(Box<PushArgs>),
}

#[derive(Args)]
pub struct PushArgs {
    /// What `bundle pack` wrote
    pub tar: PathBuf,
    /// A host, and optionally a path that every repository goes under
    pub registry: String,
    /// Where to write the relocated lock [default: stdout]
    #[arg(long, value_name = "FILE")]
    pub lock_out: Option<PathBuf>,
    /// Allow a registry without TLS
    #[arg(long)]
    pub plain_http: bool,
    #[command(flatten)]
    pub credentials: AccessFlags,
}
