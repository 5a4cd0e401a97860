//! Which features have been in one story.

use std::collections::BTreeSet;

use super::Feature;

#[derive(Default)]
pub struct Pairs(BTreeSet<(Feature, Feature)>);

fn ordered(one: Feature, other: Feature) -> (Feature, Feature) {
    (one.min(other), one.max(other))
}

impl Pairs {
    pub fn add(&mut self, features: &BTreeSet<Feature>) {
        for one in features {
            self.0.extend(features.range(one..).skip(1).map(|other| (*one, *other)));
        }
    }

    pub fn has(&self, one: Feature, other: Feature) -> bool {
        self.0.contains(&ordered(one, other))
    }

    /// Of the pairs that can be in one story, those that have been and those that have not.
    pub fn met_and_unmet(&self) -> (Vec<String>, Vec<String>) {
        let mut features = Feature::all();
        features.retain(|feature| !feature.is_cluster_wide());
        let (mut met, mut unmet) = (Vec::new(), Vec::new());
        for (index, one) in features.iter().enumerate() {
            for other in features[index + 1..].iter().filter(|other| one.goes_with(**other)) {
                let list = if self.has(*one, *other) { &mut met } else { &mut unmet };
                list.push(format!("{one} {other}"));
            }
        }
        (met, unmet)
    }
}
