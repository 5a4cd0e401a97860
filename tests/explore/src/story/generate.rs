//! Stories from a seed.
//!
//! Each story draws on a few features only, so that those meet often. They are chosen for the pairs that no earlier
//! story of the seed was given.

use std::collections::BTreeSet;

use proptest::{
    collection::vec,
    prelude::*,
    sample::{select, subsequence},
    strategy::ValueTree,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};
use sha2::{Digest, Sha256};

use super::{Action, Fault, Feature, Frame, Pace, Pairs, Part, Place, Setting, Source, Step, Story, Trouble};

/// How many candidates compete for each place in a story.
const CANDIDATES: usize = 3;

type IsOfGroup = fn(&Feature) -> bool;

/// How many of each group a story draws on. Fewer than one is drawn for that share of the stories.
const SHARES: [(f64, IsOfGroup); 9] = [
    (1.8, |feature| matches!(feature, Feature::Frame(_))),
    (3.5, |feature| matches!(feature, Feature::Part(_))),
    (3.5, |feature| matches!(feature, Feature::Setting(_))),
    (0.6, |feature| matches!(feature, Feature::Source(_))),
    (0.8, |feature| matches!(feature, Feature::Place(_))),
    (1.2, |feature| matches!(feature, Feature::Defect(_))),
    (4.0, |feature| matches!(feature, Feature::Action(_))),
    (0.4, |feature| matches!(feature, Feature::Trouble(_))),
    (0.3, |feature| matches!(feature, Feature::Fault(_))),
];

/// The features that the rest of the product is built round. They are in many stories, whatever pairs are met.
const CENTRAL: [(f64, Feature); 9] = [
    (0.35, Feature::Setting(Setting::Approval)),
    (0.7, Feature::Frame(Frame::PlanFirst)),
    (0.25, Feature::Place(Place::Step)),
    (0.25, Feature::Place(Place::Needs)),
    (0.3, Feature::Part(Part::Password)),
    (0.15, Feature::Place(Place::EachCluster)),
    (0.2, Feature::Place(Place::EachNamespace)),
    (0.1, Feature::Place(Place::Soaks)),
    (0.1, Feature::Place(Place::Promotes)),
];

fn runner(seed: u64, purpose: &str) -> TestRunner {
    let bytes = Sha256::digest(format!("{seed} {purpose}"));
    TestRunner::new_with_rng(Config::default(), TestRng::from_seed(RngAlgorithm::ChaCha, &bytes))
}

fn draw<S: Strategy>(runner: &mut TestRunner, strategy: S) -> S::Value {
    strategy.new_tree(runner).expect("no strategy here rejects a value").current()
}

/// What a story is generated from.
#[derive(Clone)]
pub struct Draft {
    seed: u64,
    /// Its place among the stories of its seed, from 1.
    pub number: usize,
    features: BTreeSet<Feature>,
}

impl Draft {
    /// The story, and the ways to make it simpler.
    pub fn tree(&self) -> impl ValueTree<Value = Story> + use<> {
        let those = |is_wanted: IsOfGroup| Vec::from_iter(self.features.iter().copied().filter(is_wanted));
        let fixed = those(|it| {
            matches!(it, Feature::Frame(Frame::Operator | Frame::CommandLine | Frame::Helm3 | Frame::Helm4))
        });
        let mut frames = those(|feature| matches!(feature, Feature::Frame(_)));
        frames.retain(|frame| !fixed.contains(frame));
        let of_release = those(|feature| feature.is_of_release());
        let toggled =
            those(|feature| matches!(feature, Feature::Part(_) | Feature::Setting(_) | Feature::Source(_)));
        let done = those(|feature| !feature.is_of_release() && !matches!(feature, Feature::Frame(_)));

        let deed = prop_oneof![12 => select(done), 4 => select(toggled), 1 => Just(Action::Edit.into())];
        let pace = prop_oneof![5 => Just(Pace::Rest), 2 => Just(Pace::Hold), 3 => Just(Pace::Overlap)];
        let step = (deed.no_shrink(), (0..6usize).no_shrink(), pace);
        let steps = vec(step.prop_map(|(feature, release, then)| Step { feature, release, then }), 6..=9);
        let needs_three = self.features.contains(&Frame::Selector.into());
        let needs_two =
            [Place::Needs.into(), Place::Step.into(), Part::Shared.into(), Part::SharedClaim.into()]
                .iter()
                .chain(&[
                    Frame::Parallel.into(),
                    Frame::OneFile.into(),
                    Fault::KillOneRun.into(),
                    Fault::EndCrowdedJob.into(),
                ])
                .any(|feature| self.features.contains(feature));
        let fewest = if needs_three { 3 } else { 1 + usize::from(needs_two) };
        let releases = vec(most_of(of_release, 0.8), fewest..=fewest.max(2));

        let story = (shrinkable(steps), shrinkable(releases), most_of(frames, 1.0));
        let story = story.prop_map(move |(steps, mut releases, frames)| {
            if releases.is_empty() {
                releases.push(Vec::new());
            }
            Story { frames: [fixed.clone(), frames].concat(), releases, steps }
        });
        story
            .new_tree(&mut runner(self.seed, &format!("story {}", self.number)))
            .expect("nothing is rejected")
    }

    pub fn story(&self) -> Story {
        self.tree().current()
    }
}

/// Each with that probability. It shrinks to none.
fn most_of(features: Vec<Feature>, probability: f64) -> impl Strategy<Value = Vec<Feature>> {
    let maybe =
        |feature| proptest::bool::weighted(probability).prop_map(move |is_in| is_in.then_some(feature));
    Vec::from_iter(features.into_iter().map(maybe))
        .prop_map(|features| features.into_iter().flatten().collect())
}

/// Lets a list shrink below the length that it is generated with: first by whole items, the last first.
fn shrinkable<T: Clone + std::fmt::Debug>(
    list: impl Strategy<Value = Vec<T>>,
) -> impl Strategy<Value = Vec<T>> {
    const LONGEST: usize = 9;
    ([proptest::bool::weighted(1.0); LONGEST], list).prop_map(|(is_kept, items)| {
        let from_last = items.into_iter().rev().zip(is_kept);
        let mut kept: Vec<_> = from_last.filter_map(|(item, is_kept)| is_kept.then_some(item)).collect();
        kept.reverse();
        kept
    })
}

pub struct Generator {
    seed: u64,
    number: usize,
    planned: Pairs,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { seed, number: 0, planned: Pairs::default() }
    }

    fn choose(&self, runner: &mut TestRunner) -> BTreeSet<Feature> {
        // In turn, so that the shortest round has all four.
        let way = [Frame::Operator, Frame::CommandLine][self.number % 2];
        let helm = [Frame::Helm4, Frame::Helm3][self.number / 2 % 2];
        let mut chosen = BTreeSet::<Feature>::from([way.into(), helm.into()]);
        let fits = |feature: Feature, chosen: &BTreeSet<Feature>| {
            !feature.is_cluster_wide()
                && !chosen.contains(&feature)
                && chosen.iter().all(|it| it.goes_with(feature))
        };
        for (share, feature) in CENTRAL {
            if draw(runner, proptest::bool::weighted(share)) && fits(feature, &chosen) {
                chosen.insert(feature);
            }
        }
        for (share, is_of_group) in SHARES {
            let mut count =
                share as usize + usize::from(draw(runner, proptest::bool::weighted(share.fract())));
            if way == Frame::Operator && is_of_group(&way.into()) {
                // The operator has few frames, and each of them is in a story's way.
                count = usize::from(draw(runner, proptest::bool::weighted(0.12)));
            }
            for _ in 0..count {
                let pool = Vec::from_iter(
                    Feature::all().into_iter().filter(is_of_group).filter(|it| fits(*it, &chosen)),
                );
                let candidates = draw(runner, vec(select(pool), CANDIDATES));
                let new_pairs = |candidate: &Feature| {
                    chosen.iter().filter(|it| !self.planned.has(**it, *candidate)).count()
                };
                chosen.extend(candidates.into_iter().max_by_key(new_pairs));
            }
        }
        let mut needed = Feature::all();
        needed.retain(|feature| chosen.iter().any(|it| it.brings(*feature)) && feature.goes_with(way.into()));
        needed.into_iter().collect()
    }
}

impl Iterator for Generator {
    type Item = Draft;

    fn next(&mut self) -> Option<Draft> {
        self.number += 1;
        let features = self.choose(&mut runner(self.seed, &format!("features {}", self.number)));
        let draft = Draft { seed: self.seed, number: self.number, features };
        self.planned.add(&draft.story().features());
        Some(draft)
    }
}

/// One round of the fault mix: each step, and how often it comes.
const STORM: [(Feature, usize); 19] = [
    (Feature::Fault(Fault::DeleteOperatorPod), 2),
    (Feature::Fault(Fault::KillOperator), 1),
    (Feature::Fault(Fault::RivalRunner), 2),
    (Feature::Fault(Fault::PauseRunner), 1),
    (Feature::Fault(Fault::KillRunner), 3),
    (Feature::Fault(Fault::KillOneRun), 1),
    (Feature::Fault(Fault::EndCrowdedJob), 3),
    (Feature::Fault(Fault::DeleteRunnerPod), 2),
    (Feature::Fault(Fault::EvictRunnerPod), 2),
    (Feature::Fault(Fault::DeleteJob), 2),
    (Feature::Fault(Fault::RegistryOutage), 1),
    (Feature::Fault(Fault::RestartApiServer), 1),
    (Feature::Trouble(Trouble::SourceAway), 1),
    (Feature::Action(Action::Restore), 3),
    (Feature::Action(Action::RenameObjects), 3),
    (Feature::Action(Action::HandOver), 1),
    (Feature::Action(Action::Remove), 2),
    (Feature::Action(Action::RemoveInForeground), 1),
    (Feature::Part(Part::Claim), 1),
];

/// The fault mix: one long story over many releases, in which nothing comes to rest.
pub fn storm(seed: u64, length: Option<usize>) -> Story {
    let round: Vec<_> = STORM.into_iter().flat_map(|(feature, count)| vec![feature; count]).collect();
    let length = length.unwrap_or(round.len());
    let settings: Vec<Feature> =
        vec![Part::Claim.into(), Part::HookSecret.into(), Part::Extra.into(), Setting::Scripts.into()];
    let with = |more: &[Feature]| [&settings[..], more].concat();
    let mut releases = vec![
        with(&[
            Place::Trusted.into(),
            Part::CrdTemplate.into(),
            Part::OwnNamespace.into(),
            Part::Database.into(),
        ]),
        with(&[Setting::Dedicated.into(), Part::Password.into()]),
    ];
    // A long story needs more releases, or all would be waiting for a retry and no fault find a victim.
    for _ in 0..(length / 50).clamp(1, 3) {
        releases.extend(vec![with(&[Part::Workload.into(), Source::Oci.into()]); 3]);
        releases.extend(vec![with(&[Place::Step.into(), Place::Needs.into()]); 2]);
    }
    let mut runner = runner(seed, "storm");
    let mut steps = Vec::new();
    while steps.len() < length {
        for feature in draw(&mut runner, subsequence(round.clone(), round.len()).prop_shuffle()) {
            steps.push(Step { feature, release: draw(&mut runner, 0..releases.len()), then: Pace::Overlap });
        }
    }
    steps.truncate(length);
    Story { frames: vec![Frame::Operator.into(), Frame::Helm4.into(), Frame::Stormy.into()], releases, steps }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stories(seed: u64, count: usize) -> Vec<Story> {
        Generator::new(seed).take(count).map(|draft| draft.story()).collect()
    }

    #[test]
    fn a_seed_fixes_the_stories_and_each_reads_back() {
        assert_eq!(stories(7, 20), stories(7, 20));
        assert_ne!(stories(7, 20), stories(8, 20));
        for story in stories(7, 20).into_iter().chain([storm(7, None)]) {
            let read: Story = story.to_string().parse().unwrap();
            assert_eq!(read.to_string(), story.to_string());
        }
    }

    #[test]
    fn every_feature_is_generated_and_most_pairs_soon_meet() {
        let mut pairs = Pairs::default();
        let mut seen = storm(1, None).features();
        for story in stories(1, 400) {
            pairs.add(&story.features());
            seen.extend(story.features());
        }
        assert_eq!(Vec::from_iter(Feature::all().into_iter().filter(|it| !seen.contains(it))), []);
        let (met, unmet) = pairs.met_and_unmet();
        assert!(met.len() > 4 * unmet.len(), "{} pairs met, {} not", met.len(), unmet.len());
    }
}
