//! Plays stories side by side, and shrinks those that fail.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Mutex,
    time::{Duration, Instant},
};

use helm_job_promises::Known;

use crate::{
    outcome::Outcome,
    shrink::shrink,
    story::{Draft, Feature, Frame, Story},
    world::{self, Played},
};

pub struct Entry {
    pub name: String,
    pub story: Story,
    pub draft: Option<Draft>,
}

pub struct Search<'a> {
    pub known: &'a Known,
    pub workers: usize,
}

/// A fault mix in which faults find nothing to hit shows nothing.
fn too_few_faults(story: &Story, played: &Played) -> Option<String> {
    let is_fault = |feature: &Feature| matches!(feature, Feature::Fault(_));
    let faults = story.steps.iter().filter(|step| is_fault(&step.feature)).count();
    let missed = Vec::from_iter(played.missed.iter().copied().filter(is_fault));
    if !story.has(Frame::Stormy) {
        return None;
    }
    println!("{} steps, and {} of {faults} faults found a victim", story.steps.len(), faults - missed.len());
    (missed.len() * 3 > faults).then(|| format!("too many faults found no victim: {missed:?}"))
}

impl Search<'_> {
    fn side_by_side<T>(&self, work: impl Iterator<Item = T> + Send, each: impl Fn(T) + Sync) {
        let work = Mutex::new(work);
        let next = || work.lock().unwrap().next();
        std::thread::scope(|scope| {
            for _ in 0..self.workers {
                scope.spawn(|| std::iter::from_fn(next).for_each(&each));
            }
        });
    }

    /// A panic's own message has been printed by then.
    fn try_to_play(&self, story: &Story, sought: Option<&str>) -> Option<Played> {
        catch_unwind(AssertUnwindSafe(|| world::play(story, self.known, sought))).ok()
    }

    pub fn play(&self, entries: impl Iterator<Item = Entry> + Send, outcome: &mut Outcome) {
        let outcome = Mutex::new(outcome);
        self.side_by_side(entries, |Entry { name, story, draft }| {
            let start = Instant::now();
            let played = self.try_to_play(&story, None);
            let mut outcome = outcome.lock().unwrap();
            let Some(played) = played else {
                return outcome.errors.push(format!("{name} could not be played to its end:\n{story}"));
            };
            outcome.errors.extend(too_few_faults(&story, &played));
            let had = outcome.add(&name, &story, draft.as_ref(), &played);
            println!("{name} {:4.0} s  {had}", start.elapsed().as_secs_f64());
        });
    }

    /// Within that time in all.
    pub fn shrink_failures(&self, time: Duration, outcome: &mut Outcome) {
        let deadline = Instant::now() + time;
        self.side_by_side(outcome.failures.iter_mut(), |(signature, failure)| {
            let Some(draft) = &failure.draft else { return };
            let fails = |story: &Story| {
                let mut findings =
                    self.try_to_play(story, Some(signature)).into_iter().flat_map(|it| it.findings);
                let same =
                    findings.find(|it| it.signature() == *signature && self.known.cause_of(it).is_none());
                same.is_some()
            };
            failure.story = shrink(draft.tree(), deadline, fails);
        });
    }
}
