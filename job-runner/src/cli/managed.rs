//! The commands that act on HelmCharts and HelmPipelines in the cluster.

use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand, builder::NonEmptyStringValueParser};
use helm_job_api::{chart::Recreate, duration, selector, suspension::LONGEST_REASON};
use jiff::{RoundMode, Timestamp, TimestampRound, Unit};

use super::Output;

#[derive(Subcommand)]
pub enum ManagedCommand {
    /// List HelmCharts and HelmPipelines, and what needs attention
    #[command(
        visible_alias = "ls",
        after_help = "Examples:\n  job-runner list -A\n  job-runner list -n shop -l team=web -o json\n  job-runner list -A --image 'nginx:1.2*'"
    )]
    List {
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        filters: Filters,
        #[command(flatten)]
        format: Format,
    },
    /// Show a HelmChart with the health of its objects, or a pipeline with its steps
    #[command(
        after_help = "Examples:\n  job-runner status web -n shop\n  job-runner status hpipe/platform -o json"
    )]
    Status(Named),
    /// Print the log of a HelmChart's newest Job, or of each step's
    #[command(after_help = "Examples:\n  job-runner logs web --follow\n  job-runner logs web --failed")]
    Logs {
        #[command(flatten)]
        named: Named,
        /// Go on until the work has a result
        #[arg(short, long)]
        follow: bool,
        /// The Job of the last run that failed
        #[arg(long, conflicts_with = "follow")]
        failed: bool,
    },
    /// List the revisions of a release, with or without a HelmChart
    #[command(after_help = "Example:\n  job-runner history web -n shop")]
    History(Named),
    /// Show the plan that awaits approval, or else what a run would change now
    #[command(
        after_help = "Examples:\n  job-runner diff web -n shop\n  job-runner diff platform --exit-code"
    )]
    Diff {
        #[command(flatten)]
        named: Named,
        /// Show what `reconcile --force` would change
        #[arg(long)]
        force: bool,
        /// Show the schemas of CRDs too, and not only their versions and changed fields
        #[arg(long, help_heading = "Output")]
        full: bool,
        /// Exit with 4 if there is a change
        #[arg(long, help_heading = "Output")]
        exit_code: bool,
    },
    /// Approve the plan that awaits it, and follow the run
    #[command(after_help = "Example:\n  job-runner approve web -n shop --id 3f2a9c41d07e")]
    Approve {
        #[command(flatten)]
        named: Named,
        /// Only if this is that plan, as diff printed it
        #[arg(long)]
        id: Option<String>,
        #[command(flatten)]
        following: Following,
    },
    /// Start a run now, and follow it
    #[command(
        after_help = "Examples:\n  job-runner reconcile web -n shop\n  job-runner reconcile platform --force\n  job-runner reconcile -A -l team=web"
    )]
    Reconcile {
        #[command(flatten)]
        chosen: Chosen,
        /// Make a new revision even if nothing changed
        #[arg(long)]
        force: bool,
        /// This once, do not wait for a soak or a window
        #[arg(long)]
        now: bool,
        #[command(flatten)]
        following: Following,
    },
    /// Start no more runs; one that has started finishes
    #[command(
        after_help = "Examples:\n  job-runner suspend web -n shop\n  job-runner suspend -A --all --reason 'network work' --until 2h"
    )]
    Suspend {
        #[command(flatten)]
        chosen: Chosen,
        /// Why, for list and status to show
        #[arg(long, value_name = "TEXT", value_parser = parse_reason)]
        reason: Option<String>,
        /// Have the operator resume it then, such as 2h or 2027-03-01T08:00:00Z
        #[arg(long, value_name = "TIME|DURATION", value_parser = parse_until)]
        until: Option<Timestamp>,
    },
    /// Start runs again, and follow one that is due
    #[command(after_help = "Examples:\n  job-runner resume web -n shop\n  job-runner resume -A --all")]
    Resume {
        #[command(flatten)]
        chosen: Chosen,
        #[command(flatten)]
        following: Following,
    },
    /// Return a release, or a step's members, to an earlier revision, and suspend it so that it stays there
    #[command(
        after_help = "Examples:\n  job-runner rollback web -n shop\n  job-runner rollback web 4 --timeout 10m"
    )]
    Rollback(RollbackArgs),
}

#[derive(Args)]
pub struct Format {
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t, help_heading = "Output")]
    pub output: Output,
}

#[derive(Args)]
pub struct Named {
    /// A HelmChart, a HelmPipeline or a step; hchart/NAME, hpipe/NAME and hpipe/NAME/STEP say which
    pub name: String,
    #[command(flatten)]
    pub format: Format,
}

/// Which HelmCharts of the cluster a command is about.
#[derive(Args)]
pub struct Scope {
    /// In every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only those with these labels, such as team=web
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
}

/// One by its name, or many.
#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true).multiple(true))]
pub struct Chosen {
    /// A HelmChart, a HelmPipeline or a step; hchart/NAME, hpipe/NAME and hpipe/NAME/STEP say which
    #[arg(group = "which", conflicts_with_all = ["selector", "all"])]
    pub name: Option<String>,
    /// Every HelmChart and HelmPipeline with these labels, such as team=web
    #[arg(short = 'l', long, group = "which", value_parser = parse_selector)]
    pub selector: Option<String>,
    /// Every HelmChart and HelmPipeline
    #[arg(long, group = "which")]
    pub all: bool,
    /// With --selector or --all: in every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    pub all_namespaces: bool,
    #[command(flatten)]
    pub format: Format,
}

impl Chosen {
    pub fn scope(&self) -> Scope {
        Scope { all_namespaces: self.all_namespaces, selector: self.selector.clone() }
    }
}

/// A release is listed if it passes all of them, or if that cannot be told.
#[derive(Args)]
pub struct Filters {
    /// Only releases with such an image, as in nginx, 'nginx:1.2*' or '*/redis:*'
    #[arg(long, value_name = "GLOB", value_parser = NonEmptyStringValueParser::new())]
    pub image: Option<String>,
    /// Only releases of this chart, as in redis or 'redis@<19'
    #[arg(long, value_name = "NAME[@RANGE]", value_parser = NonEmptyStringValueParser::new())]
    pub chart: Option<String>,
    /// Only releases with an API that their cluster calls deprecated, or no longer serves
    #[arg(long)]
    pub deprecated: bool,
}

#[derive(Args)]
pub struct Following {
    /// Return once the request is made
    #[arg(long)]
    pub no_wait: bool,
    /// Stop following after this long; the run goes on [default: as long as a run is under way]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
}

#[derive(Args)]
pub struct RollbackArgs {
    #[command(flatten)]
    pub named: Named,
    /// The revision to return to [default: the newest earlier revision that worked]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pub revision: Option<u32>,
    /// Do it on this machine, with your own rights, and not in a Job of the operator's
    #[arg(long)]
    local: bool,
    /// The limit for each wait and hook [default: the HelmChart's, or 5m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// Do not wait until objects are ready
    #[arg(long)]
    pub no_wait: bool,
    /// Skip the chart's hooks
    #[arg(long)]
    pub no_hooks: bool,
    /// Let it delete a PersistentVolumeClaim or volume that the earlier revision lacks
    #[arg(long)]
    pub prune_volumes: bool,
    /// Permit a CRD change that can lose data
    #[arg(long)]
    pub allow_unsafe_crds: bool,
    /// Delete and create these objects when an immutable field changes
    #[arg(long, value_name = "KIND[/NAME]", value_parser = parse_recreate)]
    pub recreate: Vec<Recreate>,
    /// Act on release records that a namespace's own users may have written, as plain helm does; implies --local
    #[arg(long)]
    pub trust_records: bool,
}

impl RollbackArgs {
    /// A Job may have more rights than the user, so it trusts no record on their word.
    pub fn is_local(&self) -> bool {
        self.local || self.trust_records
    }
}

fn parse_selector(text: &str) -> Result<String, &'static str> {
    selector::parse(text).map(|_| text.into())
}

fn parse_reason(text: &str) -> Result<String, String> {
    match text.chars().count() > LONGEST_REASON {
        true => Err(format!("it has more than {LONGEST_REASON} characters")),
        false => Ok(text.trim().into()),
    }
}

fn parse_until(text: &str) -> Result<Timestamp, &'static str> {
    let now = Timestamp::now();
    let time = duration::parse(text).map(|left| now + left).or_else(|| text.parse().ok());
    let time = time.ok_or(
        "write a duration of at most a year, such as 90m or 48h, or a time with its zone, such as 2027-03-01T08:00:00Z",
    )?;
    let whole = time.round(TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Ceil));
    whole.ok().filter(|_| time > now).ok_or("that time has passed")
}

fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    duration::parse(text).ok_or("write it as 90s, 5m or 1h")
}

pub(super) fn parse_recreate(rule: &str) -> Result<Recreate, std::convert::Infallible> {
    let (kind, name) = rule.split_once('/').unwrap_or((rule, ""));
    Ok(Recreate { kind: kind.into(), name: name.into() })
}

impl ManagedCommand {
    pub fn output(&self) -> Output {
        match self {
            Self::List { format, .. } => format.output,
            Self::Suspend { chosen, .. } | Self::Resume { chosen, .. } | Self::Reconcile { chosen, .. } => {
                chosen.format.output
            }
            Self::Status(named)
            | Self::History(named)
            | Self::Logs { named, .. }
            | Self::Diff { named, .. }
            | Self::Approve { named, .. }
            | Self::Rollback(RollbackArgs { named, .. }) => named.format.output,
        }
    }
}
