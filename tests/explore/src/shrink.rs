//! Makes a story as short as still breaks the same promise in the same way.

use std::{collections::BTreeMap, time::Instant};

use proptest::strategy::ValueTree;

use crate::story::Story;

/// The tree's first story fails. Gives the simplest that is seen to fail before the deadline.
pub fn shrink(
    mut tree: impl ValueTree<Value = Story>,
    deadline: Instant,
    mut fails: impl FnMut(&Story) -> bool,
) -> Story {
    let mut simplest = tree.current();
    // A play takes many seconds, and many simplifications change nothing.
    let mut played = BTreeMap::from([(simplest.to_string(), true)]);
    let mut has_next = tree.simplify();
    while has_next && Instant::now() < deadline {
        let story = tree.current();
        if *played.entry(story.to_string()).or_insert_with(|| fails(&story)) {
            simplest = story;
            has_next = tree.simplify();
        } else {
            has_next = tree.complicate();
        }
    }
    simplest
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::story::Generator;

    #[test]
    fn a_story_shrinks_to_what_its_failure_takes() {
        for draft in Generator::new(3).take(20) {
            let whole = draft.story();
            let (step, feature) = (whole.steps[2].feature, whole.releases[0][0]);
            let mut plays = 0;
            let simplest = shrink(draft.tree(), Instant::now() + Duration::from_secs(3600), |story| {
                plays += 1;
                story.steps.iter().any(|it| it.feature == step)
                    && story.releases.iter().flatten().any(|it| *it == feature)
            });
            assert_eq!((simplest.steps.len(), simplest.steps[0].feature), (1, step), "{simplest}");
            assert_eq!((&simplest.releases, simplest.frames.len()), (&vec![vec![feature]], 2), "{simplest}");
            assert!(plays < 50, "{plays} plays of\n{whole}");
        }
    }
}
