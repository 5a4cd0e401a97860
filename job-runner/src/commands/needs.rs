//! `dependsOn` without the operator.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap, HashSet},
    time::{Duration, Instant},
};

use helm_job_api::{
    HelmChart, Reason, conditions,
    names::FORCE_ANNOTATION,
    validate::{Caller, validate},
};
use job_runner_core::{Failure, Result, address::Collection};
use job_runner_engine::{
    input::{Declaration, Declarations},
    planning::{self, Standing},
    render::Workspace,
    run::ReleaseRun,
    verbs::{Verb, inspect},
};
use kube::ResourceExt;

const POLL: Duration = Duration::from_secs(1);

pub fn not_ready(declared: &Declaration, other: &str, state: &str) -> Failure {
    let message = format!("release `{}` was skipped, because `{other}` {state}", declared.full_release());
    Failure::new(Reason::DependencyNotReady, message, format!("see to `{other}`, then run this again"))
}

/// A dependency that is in the way.
pub struct Unmet {
    pub key: String,
    /// It follows the key.
    pub state: String,
    /// It is neither a HelmChart nor installed.
    pub is_nowhere: bool,
}

/// What a dependency's key stands for.
pub enum Located {
    InFiles(Declaration),
    /// A HelmChart in the cluster.
    Managed(Declaration),
    /// A release of that name, if anything.
    Bare(Declaration),
}

/// The dependencies of one command's releases.
pub struct Gates<'a> {
    all: &'a Declarations,
    /// Every release in the files, by its key.
    declared: HashMap<String, &'a Declaration>,
    /// Those for which this command's own result speaks, and the others once they are found to be met.
    vouched_for: RefCell<HashSet<String>>,
}

fn needs_of(chart: &HelmChart, only_healthy: bool) -> impl Iterator<Item = String> {
    let named = chart.spec.depends_on.iter().filter(move |other| other.healthy || !only_healthy);
    named.map(|other| other.key(chart.own_namespace()))
}

async fn helm_chart(workspace: &Workspace<'_>, key: &str) -> Result<Option<HelmChart>> {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    let address = Collection::of::<HelmChart>(Some(namespace)).object(name);
    Ok(workspace.store.home.get().await?.get(&address).await.ok().flatten())
}

fn standing_of_helm_chart(chart: &HelmChart) -> Standing {
    let taken = chart.status.as_ref().map_or("", |status| &status.force_token);
    let is_run_due =
        chart.annotations().get(FORCE_ANNOTATION).is_some_and(|it| !["", taken].contains(&it.as_str()));
    let is_ready =
        conditions::holds(chart, "Ready") && !is_run_due && chart.metadata.deletion_timestamp.is_none();
    match conditions::replacement(chart) {
        Some(state) => Standing::Unmet(state.into()),
        None if is_ready => Standing::Met,
        None => Standing::Unmet("is a HelmChart that is not Ready".into()),
    }
}

async fn standing_of_release(workspace: &Workspace<'_>, declared: &Declaration) -> Result<Standing> {
    let workspace = &workspace.aimed_at(declared).await?;
    Box::pin(planning::standing(&ReleaseRun::open(workspace, declared).await?)).await
}

fn bare(key: &str) -> Declaration {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    Declaration::of_release(namespace, name)
}

impl<'a> Gates<'a> {
    pub fn new(all: &'a Declarations, verb: Verb) -> Self {
        // A check that succeeds may have found anything.
        let applied = all.releases.iter().filter(|it| verb != Verb::Check && !it.chart.spec.is_suspended());
        Self {
            all,
            declared: all.all().map(|declared| (declared.key(), declared)).collect(),
            vouched_for: RefCell::new(applied.map(Declaration::key).collect()),
        }
    }

    /// For each chosen release, the chosen ones that it needs, directly or through others that are left out.
    pub fn order(&self) -> Vec<Vec<String>> {
        let mut behind = HashMap::<String, BTreeSet<String>>::new();
        let resolved = |declared: &Declaration, behind: &HashMap<String, BTreeSet<String>>| {
            let of = |need: &String| behind.get(need).cloned().unwrap_or_else(|| [need.clone()].into());
            declared.needs.iter().flat_map(of).collect::<BTreeSet<_>>()
        };
        // Each comes after those that it needs.
        for declared in &self.all.left_out {
            behind.insert(declared.key(), resolved(declared, &behind));
        }
        self.all.releases.iter().map(|declared| Vec::from_iter(resolved(declared, &behind))).collect()
    }

    /// Also gives what that one needs.
    async fn standing(&self, workspace: &Workspace<'_>, key: &str) -> Result<(Standing, Vec<String>)> {
        if let Some(chart) = helm_chart(workspace, key).await? {
            let standing = standing_of_helm_chart(&chart);
            // The files may be ahead of the cluster.
            if !matches!(standing, Standing::Met) || !self.declared.contains_key(key) {
                return Ok((standing, needs_of(&chart, false).collect()));
            }
        }
        let Some(declared) = self.declared.get(key) else {
            return Ok((standing_of_release(workspace, &bare(key)).await?, Vec::new()));
        };
        if let Err(invalid) = validate(&declared.chart, Caller::CommandLine) {
            return Ok((Standing::Unmet(format!("is invalid: {invalid}")), Vec::new()));
        }
        let mut standing = standing_of_release(workspace, &self.all.with_installed_chart(declared)).await?;
        // It may have been applied with this command's flags, or without them.
        if matches!(standing, Standing::Unmet(_))
            && let Some(with_flags) = self.all.left_out_with_flags.iter().find(|other| other.key() == key)
        {
            standing = standing_of_release(workspace, &self.all.with_installed_chart(with_flags)).await?;
        }
        Ok((standing, declared.needs.clone()))
    }

    /// Of all that a release depends on and this command does not apply, the first that is in the way.
    pub async fn first_unmet(
        &self,
        workspace: &Workspace<'_>,
        declared: &Declaration,
    ) -> Result<Option<Unmet>> {
        self.first_unmet_of(workspace, &declared.needs).await
    }

    pub async fn first_unmet_of(&self, workspace: &Workspace<'_>, needs: &[String]) -> Result<Option<Unmet>> {
        let mut ahead = needs.to_vec();
        let mut seen = HashSet::new();
        while let Some(key) = ahead.pop() {
            if self.vouched_for.borrow().contains(&key) || !seen.insert(key.clone()) {
                continue;
            }
            match self.standing(workspace, &key).await? {
                (Standing::Met, needs) => ahead.extend(needs),
                (Standing::Unmet(state), _) => return Ok(Some(Unmet { key, state, is_nowhere: false })),
                (Standing::NotInstalled, _) => {
                    let state = "is neither a Ready HelmChart nor a deployed release".into();
                    return Ok(Some(Unmet { key, state, is_nowhere: true }));
                }
            }
        }
        self.vouched_for.borrow_mut().extend(seen);
        Ok(None)
    }

    pub fn declared(&self, key: &str) -> Option<&'a Declaration> {
        self.declared.get(key).copied()
    }

    pub async fn locate(&self, workspace: &Workspace<'_>, key: &str) -> Result<Located> {
        Ok(match self.declared(key) {
            Some(declared) => Located::InFiles(self.all.with_installed_chart(declared)),
            None => match helm_chart(workspace, key).await? {
                Some(chart) => Located::Managed(Declaration { chart, ..bare(key) }),
                None => Located::Bare(bare(key)),
            },
        })
    }

    /// What keeps a dependency from being healthy now.
    async fn shortfall(&self, workspace: &Workspace<'_>, key: &str) -> Result<Option<String>> {
        let (Located::InFiles(other) | Located::Managed(other) | Located::Bare(other)) =
            &self.locate(workspace, key).await?;
        let workspace = &workspace.aimed_at(other).await?;
        let run = ReleaseRun::open(workspace, other).await?;
        Ok(match inspect::snapshot(&run).await? {
            Some(found) => (found.health.healthy != Some(true)).then_some(found.health.message),
            None => Some("it is not installed".into()),
        })
    }

    /// Waits, for at most `timeout`, for the dependencies that must be healthy.
    pub async fn pass(&self, workspace: &Workspace<'_>, declared: &Declaration) -> Result<()> {
        if let Some(Unmet { key, state, .. }) = self.first_unmet(workspace, declared).await? {
            return Err(not_ready(declared, &key, &state));
        }
        let started = Instant::now();
        for key in needs_of(&declared.chart, true) {
            while let Some(cause) = self.shortfall(workspace, &key).await? {
                if started.elapsed() > declared.chart.spec.step_timeout() {
                    return Err(not_ready(declared, &key, "is not healthy").with_detail(&cause));
                }
                workspace.progress.waiting(format!(
                    "waiting for `{key}` to be healthy: {}",
                    cause.lines().next().unwrap_or_default()
                ));
                workspace.cancellation.pause(POLL).await?;
            }
            workspace.progress.stop_waiting();
        }
        Ok(())
    }
}
