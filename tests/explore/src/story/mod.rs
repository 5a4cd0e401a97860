//! A story: what is done, in words that need no cluster. Playing one gives a history.

mod chart;
#[cfg(test)]
mod coverage;
mod feature;
mod generate;
mod pairs;
mod release;
mod settings;
mod spec;

use std::{collections::BTreeSet, fmt, str::FromStr};

pub use chart::{ABSENT_IMAGE, FINALIZER, chart, widget_definition};
pub use feature::*;
pub use generate::{Draft, Generator, storm};
pub use pairs::Pairs;
pub use release::Release;
use serde::{Deserialize, Serialize};
pub use spec::{Published, Site, ValuesLayer, step_name};

/// Every step has a meaning in every state, so any part of a story is a story.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Story {
    pub frames: Vec<Feature>,
    /// What each release starts with. They are named a, b, c and so on.
    pub releases: Vec<Vec<Feature>>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    #[serde(rename = "do")]
    pub feature: Feature,
    /// Counted round the releases.
    #[serde(default)]
    pub release: usize,
    #[serde(default)]
    pub then: Pace,
}

/// When the next step comes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Pace {
    /// When all is at rest, and every plan is approved.
    #[default]
    Rest,
    /// When all is at rest but for plans, which have been looked at and wait.
    Hold,
    /// As soon as helm has begun to write.
    Overlap,
}

impl Story {
    pub fn has(&self, frame: Frame) -> bool {
        self.frames.contains(&frame.into())
    }

    pub fn features(&self) -> BTreeSet<Feature> {
        let steps = self.steps.iter().map(|step| &step.feature);
        self.frames.iter().chain(self.releases.iter().flatten()).chain(steps).copied().collect()
    }

    /// Whether any release may have it at any time.
    pub fn mentions(&self, feature: impl Into<Feature>) -> bool {
        let feature = feature.into();
        self.features().into_iter().any(|mentioned| mentioned.brings(feature))
    }
}

impl FromStr for Story {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let story: Self = serde_saphyr::from_str(text).map_err(|error| error.to_string())?;
        let is_frame = |feature: &Feature| matches!(feature, Feature::Frame(_));
        let is_done = |step: &Step| !is_frame(&step.feature) && !matches!(step.feature, Feature::Place(_));
        let features = story.features();
        for one in &features {
            if let Some(other) = features.iter().find(|other| !one.goes_with(**other)) {
                return Err(format!("{one} and {other} cannot be in one story"));
            }
        }
        let is_alone = story.has(Frame::Stormy) || !features.iter().any(|feature| feature.is_cluster_wide());
        let rules = [
            (is_alone, "a fault of the whole cluster needs the frame Stormy"),
            (
                story.has(Frame::Operator) != story.has(Frame::CommandLine),
                "frames needs one of Operator and CommandLine",
            ),
            (story.has(Frame::Helm3) != story.has(Frame::Helm4), "frames needs one of Helm3 and Helm4"),
            (story.frames.iter().all(is_frame), "frames takes only frames"),
            ((1..=26).contains(&story.releases.len()), "a story has 1 to 26 releases"),
            (
                story.releases.iter().flatten().all(|it| it.is_of_release()),
                "a release starts with parts, settings, sources and places only",
            ),
            (story.steps.iter().all(is_done), "a step is no frame and no place"),
        ];
        match rules.iter().find(|(holds, _)| !holds) {
            Some((_, rule)) => Err(rule.to_string()),
            None => Ok(story),
        }
    }
}

/// YAML that reads back as the story.
impl fmt::Display for Story {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let list = |features: &[Feature]| Vec::from_iter(features.iter().map(Feature::to_string)).join(", ");
        writeln!(out, "frames: [{}]\nreleases:", list(&self.frames))?;
        for (slot, features) in self.releases.iter().enumerate() {
            writeln!(out, "  - [{}] # {}", list(features), release::letter(slot))?;
        }
        writeln!(out, "steps:{}", if self.steps.is_empty() { " []" } else { "" })?;
        for Step { feature, release, then } in &self.steps {
            writeln!(
                out,
                "  - {{do: {feature}, release: {}, then: {then:?}}}",
                release % self.releases.len()
            )?;
        }
        Ok(())
    }
}
