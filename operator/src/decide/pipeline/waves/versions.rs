//! Which chart a wave takes: the one that it promotes, or the newer version that the steps before it have reached.

use std::collections::BTreeSet;

use helm_job_api::{pipeline::Step, report::ChartInfo, text};

use crate::decide::following;

/// What the members that speak for a step run.
#[derive(Clone, Debug, Default)]
pub enum Offer {
    /// It has no members, or none that speaks for it.
    #[default]
    Nothing,
    /// It has not passed yet.
    NotYet,
    One(ChartInfo),
    /// It follows the step's name.
    Unclear(String),
}

impl Offer {
    /// Each is the chart of one member, if that is known.
    pub fn of(charts: impl Iterator<Item = Option<ChartInfo>>) -> Self {
        let mut distinct: Vec<ChartInfo> = Vec::new();
        for chart in charts {
            let Some(chart) = chart else {
                return Self::Unclear("runs a chart whose digest is not known\nhint: reconcile it".into());
            };
            if distinct.len() < 4 && !distinct.iter().any(|other| other.has_content_of(&chart)) {
                distinct.push(chart);
            }
        }
        if distinct.len() < 2 {
            return distinct.pop().map_or(Self::Nothing, Self::One);
        }
        let described = |it: &ChartInfo| format!("{} ({})", it.version, text::abridged(&it.digest, 22));
        Self::Unclear(format!(
            "has members with different charts: {}\nhint: unless they are still finding a newer version, set its \
             chart.version to the one to promote",
            Vec::from_iter(distinct.iter().map(described)).join(", ")
        ))
    }
}

/// For a step under `upgradePolicy: Newest`: the versions that the steps before it run, of those that follow its chart too.
#[derive(Default)]
pub struct Followed {
    follows: bool,
    before: BTreeSet<String>,
}

impl Followed {
    /// `before` has every member of the steps that this one needs, directly or not.
    pub fn new<'a>(step: &Step, before: impl Iterator<Item = (&'a Step, Option<&'a str>)>) -> Self {
        if !step.is_wave || step.promote_from.is_some() || !step.chart.spec.follows_versions() {
            return Self::default();
        }
        let leads = |other: &Step| {
            let spec = &other.chart.spec;
            let follows = spec.follows_versions() && spec.interval.is_some() || other.promote_from.is_some();
            follows && following::has_same_chart(&step.chart, &other.chart)
        };
        let versions = before.filter(|(other, _)| leads(other)).filter_map(|(_, version)| version);
        Self { follows: true, before: versions.map(String::from).collect() }
    }

    /// Whether a member is to take this version, which it has held back.
    pub fn clears(&self, held_back: &str) -> bool {
        self.follows
            && !held_back.is_empty()
            && self.before.iter().all(|its| following::has_reached(its, held_back))
    }

    /// For the turn of a member that has a release.
    pub fn cleared(&self, held_back: &str) -> Option<String> {
        if self.clears(held_back) {
            Some(held_back.into())
        } else {
            (!self.before.is_empty()).then(String::new)
        }
    }

    /// For a first install that has no sibling to go by.
    pub fn oldest(&self) -> Option<String> {
        following::oldest(self.before.iter().map(String::as_str)).map(Into::into)
    }
}
