//! Soaks, promotion and windows without the operator. A command sits out no wait: a change that is not due yet is refused.

use std::{cell::RefCell, collections::HashMap, time::Duration};

use helm_job_api::{
    Reason, Report, duration, promotion,
    report::ChartInfo,
    set::Limits,
    source::{ChartSource, UpgradePolicy},
    text, window,
};
use jiff::Timestamp;
use job_runner_core::{Failure, Result};
use job_runner_engine::{
    input::{Declaration, Declarations},
    planning,
    render::Workspace,
    run::ReleaseRun,
    source::version::Version,
    verbs::{Verb, inspect},
};
use tokio::sync::OnceCell;

use super::needs::{Gates, Located, Unmet, not_ready};

const SKIP_HINT: &str = "run this again then; `apply --now` does not wait";

/// What the releases before one say of it.
#[derive(Clone, Default)]
struct Verdict {
    hold: Option<Failure>,
    promoted: Option<ChartInfo>,
    first_version: Option<String>,
}

/// A step or a dependency that another waits for.
struct Source<'a> {
    /// For messages.
    name: String,
    keys: &'a [String],
    limits: Limits,
}

/// What a command has made of a release.
#[derive(Clone)]
struct Ended {
    has_succeeded: bool,
    /// A plan has found that it would change.
    is_planned: bool,
    chart: Option<ChartInfo>,
}

pub struct Timing<'a> {
    all: &'a Declarations,
    gates: &'a Gates<'a>,
    verb: Verb,
    skips_waits: bool,
    ended: RefCell<HashMap<String, Ended>>,
    /// One for each wave, as its members would otherwise each look at each of another.
    verdicts: Vec<OnceCell<Result<Verdict>>>,
}

fn waiting_for(source: &str, state: &str, hint: &str) -> Failure {
    Failure::new(Reason::DependencyNotReady, format!("it waits for {source}, which {state}"), hint)
}

pub fn outside_window(declared: &Declaration) -> Option<Failure> {
    let closed = window::closed(&declared.chart.spec.windows, Timestamp::now())?;
    let hint = if closed.until().is_some() { SKIP_HINT } else { "edit them, or run `apply --now`" };
    Some(Failure::new(Reason::OutsideWindow, closed.to_string(), hint))
}

/// `None` for a range, and for a chart from git.
fn exact_version(source: &ChartSource) -> Option<String> {
    let is_exact = Version::parse(&source.version).is_some() && source.version.matches('.').count() >= 2;
    is_exact.then(|| source.version.clone())
}

impl<'a> Timing<'a> {
    pub fn new(all: &'a Declarations, gates: &'a Gates<'a>, verb: Verb, skips_waits: bool) -> Self {
        let verdicts = all.waves.iter().map(|_| OnceCell::new()).collect();
        Self { all, gates, verb, skips_waits, ended: RefCell::default(), verdicts }
    }

    pub fn note(&self, declared: &Declaration, report: &Report) {
        if declared.chart.spec.is_suspended() || self.verb == Verb::Check {
            return;
        }
        let ended = Ended {
            has_succeeded: report.outcome == helm_job_api::Outcome::Succeeded,
            is_planned: report.reason == Reason::Planned,
            chart: report.chart.as_ref().and_then(ChartInfo::exactly),
        };
        self.ended.borrow_mut().insert(declared.key(), ended);
    }

    fn ended(&self, key: &str) -> Option<Ended> {
        self.ended.borrow().get(key).cloned()
    }

    fn has_failed(&self, key: &str) -> bool {
        self.ended(key).is_some_and(|it| !it.has_succeeded)
    }

    /// The keys of the releases whose results [`Self::prepare`] goes by.
    pub fn sources_of(&self, declared: &Declaration) -> Vec<String> {
        let waves = declared.wave.map(|index| &self.all.waves[index]).into_iter();
        let is_undecided = || declared.wave.is_some_and(|index| !self.verdicts[index].initialized());
        let sources =
            waves.filter(|_| is_undecided()).flat_map(|it| it.soaks_on.iter().chain(&it.promotes_from));
        let mut keys = Vec::from_iter(sources.flat_map(|index| self.all.waves[*index].keys.clone()));
        let named = declared.chart.spec.depends_on.iter().filter(|it| it.promote || it.healthy_for.is_some());
        keys.extend(named.map(|it| it.key(declared.chart.own_namespace())));
        keys
    }

    async fn chart_of(&self, workspace: &Workspace<'_>, key: &str) -> Result<Option<ChartInfo>> {
        if let Some(ended) = self.ended(key) {
            return Ok(ended.chart);
        }
        match self.gates.locate(workspace, key).await? {
            Located::Managed(declared) => Ok(declared.chart.offered_chart()),
            Located::InFiles(declared) => {
                let workspace = &workspace.aimed_at(&declared).await?;
                Ok(Box::pin(planning::resolved_chart(&ReleaseRun::open(workspace, &declared).await?))
                    .await?
                    .exactly())
            }
            Located::Bare(_) => Ok(None),
        }
    }

    /// `Ok(Err(_))` says why there is none.
    async fn promoted(&self, workspace: &Workspace<'_>, source: &Source<'_>) -> Result<Result<ChartInfo>> {
        let mut found: Option<ChartInfo> = None;
        for key in source.keys.iter().filter(|key| !self.has_failed(key)) {
            let Some(chart) = self.chart_of(workspace, key).await? else {
                let hint = "pass its manifest too, or let the operator run it";
                return Ok(Err(waiting_for(&source.name, "runs a chart whose digest is not known", hint)));
            };
            if let Some(other) = found.as_ref().filter(|other| !other.has_content_of(&chart)) {
                let state =
                    format!("has members with different charts: {} and {}", other.version, chart.version);
                return Ok(Err(waiting_for(
                    &source.name,
                    &state,
                    "set its chart.version to the one to promote",
                )));
            }
            found.get_or_insert(chart);
        }
        let hint = "give it one, or remove promoteFrom";
        Ok(found.ok_or_else(|| waiting_for(&source.name, "has no member with a chart to promote", hint)))
    }

    /// When a release's soak ends, and what keeps it from being healthy now.
    async fn soak_of(
        &self,
        workspace: &Workspace<'_>,
        key: &str,
        length: Duration,
    ) -> Result<(Timestamp, Option<String>)> {
        let located = self.gates.locate(workspace, key).await?;
        let (Located::Managed(declared) | Located::InFiles(declared) | Located::Bare(declared)) = &located;
        let workspace = &workspace.aimed_at(declared).await?;
        let Some(found) = inspect::snapshot(&ReleaseRun::open(workspace, declared).await?).await? else {
            return Ok((Timestamp::MIN, Some("it is not installed".into())));
        };
        // The operator has watched it, and so knows of breaks that have left no trace.
        let end = promotion::end_of_soak(found.steady_since, length)
            .max(promotion::soak_end(&declared.chart, length));
        Ok((
            end.unwrap_or(Timestamp::MAX),
            (found.health.healthy != Some(true)).then_some(found.health.message),
        ))
    }

    async fn soak(
        &self,
        workspace: &Workspace<'_>,
        source: &Source<'_>,
        length: Duration,
    ) -> Result<Option<Failure>> {
        let (name, length_text) = (&source.name, duration::format(length));
        if source.keys.iter().any(|key| self.ended(key).is_some_and(|it| it.is_planned)) {
            let message =
                format!("it waits until {name} has changed, and has then been healthy for {length_text}");
            return Ok(Some(Failure::new(Reason::Soaking, message, SKIP_HINT)));
        }
        let (now, mut last_end, mut fit, mut causes) = (Timestamp::now(), Timestamp::MIN, 0, Vec::new());
        for key in source.keys {
            let found = match self.has_failed(key) {
                true => Ok((Timestamp::MIN, Some("it has failed".into()))),
                false => self.soak_of(workspace, key, length).await,
            };
            match found {
                Err(failure) if failure.reason == Reason::Interrupted => return Err(failure),
                Err(failure) => causes.push(format!("`{key}`: {}", failure.message)),
                // One that has only just changed may still be starting.
                Ok((end, Some(cause))) if end <= now || self.skips_waits => {
                    causes.push(format!("`{key}`: {cause}"))
                }
                Ok((end, _)) => {
                    last_end = last_end.max(end);
                    fit += 1;
                }
            }
        }
        if !source.limits.is_passed(source.keys.len(), fit, causes.len()) {
            let hint = "see to that; its soak starts once it is healthy";
            return Ok(Some(waiting_for(name, "is not healthy", hint).with_detail(&causes[0])));
        }
        let message = || {
            format!(
                "it waits until {}, when {name} will have been healthy for {length_text}",
                text::time(last_end)
            )
        };
        Ok((now < last_end).then(|| Failure::new(Reason::Soaking, message(), SKIP_HINT)))
    }

    async fn verdict(
        &self,
        workspace: &Workspace<'_>,
        promotes: Option<Source<'_>>,
        soaks: Vec<(Source<'_>, Duration)>,
    ) -> Result<Verdict> {
        let mut verdict = Verdict::default();
        let mut holds = Vec::new();
        if let Some(source) = promotes.as_ref().filter(|_| self.verb == Verb::Check) {
            let message = format!("it takes its chart from {}, and a check promotes nothing", source.name);
            holds.push(Failure::new(Reason::DependencyNotReady, message, "run `apply`"));
        } else if let Some(source) = promotes {
            match self.promoted(workspace, &source).await? {
                Ok(chart) => verdict.promoted = Some(chart),
                Err(failure) => holds.push(failure),
            }
        }
        for (source, length) in &soaks {
            holds.extend(self.soak(workspace, source, *length).await?);
        }
        // What is wrong comes before what only takes time, and of two times the later.
        verdict.hold = holds.into_iter().max_by_key(|it| (it.reason != Reason::Soaking, it.message.clone()));
        Ok(verdict)
    }

    /// The version that a new member starts with: that of the first sibling that has one.
    async fn first_version(&self, workspace: &Workspace<'_>, keys: &[String]) -> Option<String> {
        for key in keys {
            let declared = self.gates.declared(key)?;
            let source = &declared.chart.spec.chart;
            if exact_version(source).is_some()
                || source.git.is_some()
                || source.upgrade_policy == UpgradePolicy::Newest
            {
                return None;
            }
            let history = super::sets::history(workspace, declared).await.ok();
            if let Some(history) = history.filter(|it| it.completed_inputs().is_some()) {
                return Some(history.body.chart.metadata.version.clone());
            }
        }
        None
    }

    async fn verdict_on_wave(
        &self,
        workspace: &Workspace<'_>,
        declared: &Declaration,
        index: usize,
    ) -> Result<Verdict> {
        let (waves, wave) = (&self.all.waves, &self.all.waves[index]);
        // Only a step that this command does not apply, as it is suspended, takes any requests.
        for &need in wave.needs.iter().chain(&wave.soaks_on).filter(|it| waves[**it].step.for_each.is_some())
        {
            if let Some(Unmet { key, state, .. }) =
                self.gates.first_unmet_of(workspace, &waves[need].keys).await?
            {
                return Ok(Verdict { hold: Some(not_ready(declared, &key, &state)), ..Verdict::default() });
            }
        }
        let source = |index: usize| Source {
            name: format!("step `{}`", waves[index].step.name),
            keys: &waves[index].keys,
            limits: waves[index].limits,
        };
        let soaks = wave.soaks_on.iter().filter_map(|&other| Some((source(other), wave.step.healthy_for?)));
        let mut verdict = self.verdict(workspace, wave.promotes_from.map(source), soaks.collect()).await?;
        if wave.step.for_each.is_some() && wave.promotes_from.is_none() {
            verdict.first_version = self.first_version(workspace, &wave.keys).await;
        }
        Ok(verdict)
    }

    async fn verdict_on_dependencies(
        &self,
        workspace: &Workspace<'_>,
        declared: &Declaration,
    ) -> Result<Verdict> {
        let chart = &declared.chart;
        let all = Vec::from_iter(
            chart.spec.depends_on.iter().map(|other| (other, [other.key(chart.own_namespace())])),
        );
        let source =
            |keys| Source { name: format!("`{}`", <[String]>::join(keys, "")), keys, limits: Limits::ALONE };
        let promotes = all.iter().find(|(other, _)| other.promote).map(|(_, keys)| source(keys));
        let soaks = all.iter().filter_map(|(other, keys)| Some((source(keys), other.soak()?)));
        self.verdict(workspace, promotes, soaks.collect()).await
    }

    /// The release with the chart that it promotes, and with what it waits for. Its sources have had their turn.
    pub async fn prepare(&self, workspace: &Workspace<'_>, declared: &Declaration) -> Result<Declaration> {
        let of_wave = match declared.wave {
            Some(index) => self.verdicts[index]
                .get_or_init(|| self.verdict_on_wave(workspace, declared, index))
                .await
                .clone()?,
            None => Verdict::default(),
        };
        let of_dependencies = self.verdict_on_dependencies(workspace, declared).await?;
        let outside = outside_window(declared);
        let mut holds = Vec::from_iter([of_wave.hold, of_dependencies.hold, outside].into_iter().flatten());
        for skipped in holds.extract_if(.., |hold| self.skips_waits && hold.reason.is_timed_wait()) {
            workspace.progress.warn(format!("--now skips this: {}", skipped.message));
        }
        let mut prepared = self.all.with_installed_chart(declared);
        if let Some(chart) = of_wave.promoted.or(of_dependencies.promoted) {
            prepared.chart.spec.chart = declared.chart.spec.chart.clone();
            prepared.chart.spec.chart.pin(&chart);
        } else if self.all.promotes(declared)
            && declared.chart.spec.chart.git.is_some()
            && self.verb != Verb::Check
        {
            // No record names its commit, so there is no telling whether it has anything to change.
            holds.first().cloned().map_or(Ok(()), Err)?;
        }
        prepared.hold = holds.into_iter().next();
        // With nothing to promote, a plan shows the version that the file names.
        let own = || {
            exact_version(&declared.chart.spec.chart).filter(|_| prepared.chart.spec.chart.version.is_empty())
        };
        prepared.first_version = of_wave.first_version.or_else(own);
        Ok(prepared)
    }
}
