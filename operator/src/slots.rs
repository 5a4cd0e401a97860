//! `--max-concurrent-jobs`: who may start a run.
//!
//! A free slot goes to the namespace with the fewest runs, then to the one served longest ago, and
//! within it to whoever came first. Checks come after all changes and take at most half the slots.
//! Runs that only wait in a shared Job take one slot between them, and none while another run there has one.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    time::Duration,
};

use helm_job_api::status::Action;
use tokio::time::Instant;

use crate::model::names::Key;

/// A run this old is mostly waiting. It lends one more slot; half of those are kept for namespaces with no run.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Change,
    Check,
}

impl From<Action> for Class {
    fn from(action: Action) -> Self {
        if action == Action::Check { Self::Check } else { Self::Change }
    }
}

pub struct Slots {
    limit: usize,
    running: BTreeMap<Key, Held>,
    /// By class and namespace. None is empty.
    lines: BTreeMap<(Class, String), Line>,
    /// Counts arrivals and starts, to order them.
    clock: u64,
}

struct Held {
    class: Class,
    since: Instant,
    /// The UID of the HelmChart, once its status has the run.
    owner: Option<String>,
    /// The shared Job that the run is in.
    job: Option<String>,
    is_waiting: bool,
}

struct Line {
    /// When it formed or was last served.
    since: u64,
    waiting: VecDeque<Key>,
}

impl Slots {
    pub fn new(limit: usize) -> Self {
        Self { limit, running: BTreeMap::new(), lines: BTreeMap::new(), clock: 0 }
    }

    /// The runs that take up a slot.
    fn counted(&self) -> Vec<(&Key, &Held)> {
        let mut runs: Vec<_> = self.running.iter().collect();
        runs.sort_by_key(|(_, held)| (held.is_waiting, held.since));
        let mut jobs = HashSet::new();
        runs.retain(|(_, held)| held.job.as_ref().is_none_or(|job| jobs.insert(job)) || !held.is_waiting);
        runs
    }

    /// Those for whom a slot is free.
    pub fn next_in_line(&self, now: Instant) -> Vec<Key> {
        let counted = self.counted();
        let lent =
            counted.iter().filter(|(_, held)| now - held.since >= LONGEST_WAIT).count().min(self.limit);
        let mut runs: HashMap<&str, usize> = HashMap::new();
        counted.iter().for_each(|(key, _)| *runs.entry(&key.namespace).or_default() += 1);
        let mut checks = counted.iter().filter(|(_, held)| held.class == Class::Check).count();
        let mut lines: Vec<_> = self
            .lines
            .iter()
            .map(|((class, namespace), line)| (*class, namespace.as_str(), line, 0))
            .collect();
        let mut next = Vec::new();
        for taken in counted.len()..self.limit + lent {
            let runs_of = |namespace: &str| runs.get(namespace).copied().unwrap_or(0);
            let may_start = |class, namespace| match class {
                Class::Change => taken < self.limit + lent / 2 || runs_of(namespace) == 0,
                Class::Check => taken < self.limit && checks < self.limit.div_ceil(2),
            };
            let open = lines.iter_mut().filter(|(class, namespace, line, served)| {
                *served < line.waiting.len() && may_start(*class, *namespace)
            });
            let Some((class, namespace, line, served)) =
                open.min_by_key(|(class, namespace, line, _)| (*class, runs_of(namespace), line.since))
            else {
                break;
            };
            next.push(line.waiting[*served].clone());
            *served += 1;
            *runs.entry(namespace).or_default() += 1;
            checks += usize::from(*class == Class::Check);
        }
        next
    }

    /// Takes a slot, or else a place in the line.
    pub fn acquire(&mut self, key: &Key, class: Class, now: Instant) -> bool {
        let place = (class, key.namespace.clone());
        if !self.is_running(key) && !self.lines.get(&place).is_some_and(|line| line.waiting.contains(key)) {
            self.leave_lines(key);
            self.clock += 1;
            let line =
                self.lines.entry(place).or_insert(Line { since: self.clock, waiting: VecDeque::new() });
            line.waiting.push_back(key.clone());
        }
        if self.next_in_line(now).contains(key) {
            self.occupy(key, class, now);
        }
        self.is_running(key)
    }

    pub fn is_running(&self, key: &Key) -> bool {
        self.running.contains_key(key)
    }

    /// Counts a run that is already under way, even beyond the limit.
    pub fn occupy(&mut self, key: &Key, class: Class, now: Instant) {
        if self.is_running(key) {
            return;
        }
        self.running
            .insert(key.clone(), Held { class, since: now, owner: None, job: None, is_waiting: false });
        self.leave_lines(key);
        self.clock += 1;
        if let Some(line) = self.lines.get_mut(&(class, key.namespace.clone())) {
            line.since = self.clock;
        }
    }

    pub fn note_owner(&mut self, key: &Key, uid: &str) {
        if let Some(held) = self.running.get_mut(key) {
            held.owner = Some(uid.into());
        }
    }

    /// Whether the run under this name is of another HelmChart than the one that has the name now.
    pub fn is_of_predecessor(&self, key: &Key, uid: &str) -> bool {
        self.running.get(key).and_then(|held| held.owner.as_ref()).is_some_and(|owner| owner != uid)
    }

    /// Says which shared Job a run under way is in, and whether it only waits there.
    pub fn locate(&mut self, key: &Key, job: Option<&str>, is_waiting: bool) {
        if let Some(held) = self.running.get_mut(key) {
            (held.job, held.is_waiting) = (job.map(Into::into), is_waiting);
        }
    }

    /// Gives up a slot or a place in the line.
    pub fn release(&mut self, key: &Key) {
        self.running.remove(key);
        self.leave_lines(key);
    }

    fn leave_lines(&mut self, key: &Key) {
        for place in [Class::Change, Class::Check].map(|class| (class, key.namespace.clone())) {
            let Some(line) = self.lines.get_mut(&place) else { continue };
            line.waiting.retain(|waiting| waiting != key);
            if line.waiting.is_empty() {
                self.lines.remove(&place);
            }
        }
    }

    /// How many of a class are running, and how many are waiting.
    pub fn count(&self, class: Class) -> (usize, usize) {
        let lines = self.lines.iter().filter(|((of, _), _)| *of == class);
        (
            self.counted().iter().filter(|(_, held)| held.class == class).count(),
            lines.map(|(_, line)| line.waiting.len()).sum(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays words such as `a1` (namespace `a` asks), `a1?` (for a check), `a1!` (is found running),
    /// `a1=` (works in its namespace's shared Job), `a1~` (waits there), `-a1` (leaves) and
    /// `+` (half a minute passes). Gives who is running and who may start.
    fn play(limit: usize, script: &str) -> String {
        let (mut slots, mut now) = (Slots::new(limit), Instant::now());
        let key = |word: &str| Key::new(&word[..1], &word[..2]);
        for word in script.split(' ') {
            match word.as_bytes() {
                [b'+'] => now += LONGEST_WAIT,
                [b'-', ..] => slots.release(&key(&word[1..])),
                [.., b'!'] => slots.occupy(&key(word), Class::Change, now),
                [.., state @ (b'=' | b'~')] => slots.locate(&key(word), Some(&word[..1]), *state == b'~'),
                [.., b'?'] => drop(slots.acquire(&key(word), Class::Check, now)),
                _ => drop(slots.acquire(&key(word), Class::Change, now)),
            }
        }
        let mut running: Vec<_> = slots.running.keys().map(|key| key.name.as_str()).collect();
        running.sort_unstable();
        let next: Vec<_> = slots.next_in_line(now).into_iter().map(|key| key.name).collect();
        format!("{} > {}", running.join(" "), next.join(" ")).trim().into()
    }

    #[test]
    fn slots_are_shared_fairly() {
        for (why, limit, script, expected) in [
            ("first come", 1, "a1 a2 a3 -a1 a1 a3", "> a2"),
            ("leaving passes the turn on", 1, "a1 a2 a3 -a1 -a2", "> a3"),
            ("runs found at start-up count", 1, "a1! a2! a3 -a1", "a2 >"),
            ("fewest runs first", 2, "a1 a2 a3 a4 b1 -a1", "a2 > b1"),
            ("namespaces take turns", 1, "a1 a2 a3 b1 b2 -a1 a2 -a2 b1 -b1", "> a3"),
            ("several free slots are shared", 3, "c1 c2 c3 a1 a2 a3 b1 -c1 -c2 -c3", "> a1 b1 a2"),
            ("changes pass checks", 1, "a1 b1? a2 -a1", "> a2"),
            ("checks leave half free", 4, "a1? a2? a3? a4", "a1 a2 a4 >"),
            ("a check becomes a change", 1, "a1 a2? a3? a3 -a1", "> a3"),
            ("young runs lend nothing", 2, "a1 a2 b1", "a1 a2 >"),
            ("old runs lend one each to others", 2, "a1 a2 a3 b1 b2 c1? d1 e1 +", "a1 a2 > b1 d1"),
            ("a busy namespace borrows half", 4, "a1 a2 a3 a4 a5 a6 a7 +", "a1 a2 a3 a4 > a5 a6"),
            ("and never the other half", 2, "a1 a2 + a3 + a4 b1", "a1 a2 a3 b1 >"),
            ("waiting runs share a slot", 2, "a1 a2 a3 a4 a1~ a2~", "a1 a2 > a3"),
            ("and need none beside one at work", 2, "a1 a2 a3 a4 a1~ a2=", "a1 a2 > a3"),
            ("but each Job keeps one", 2, "a1 b1 a2 a1~ b1~", "a1 b1 >"),
            ("never more than twice the limit", 1, "a1 + b1 + c1", "a1 b1 >"),
        ] {
            assert_eq!(play(limit, script), expected, "{why}");
        }
    }
}
