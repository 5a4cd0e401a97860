//! Whose turn it is. A member's turn comes once all that it needs have had theirs, and it may act only if they
//! all succeeded.

use std::collections::{BTreeSet, VecDeque};

use super::order::resolve;

/// How many members of a wave may act at once, and how many may fail before no further one starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub max_parallel: usize,
    pub max_failed: usize,
}

impl Limits {
    pub const ALONE: Self = Self { max_parallel: 1, max_failed: 0 };

    pub fn is_halted(self, failed: usize) -> bool {
        failed > self.max_failed
    }

    /// Whether what comes after a wave may go on, once each member has had its turn. It takes one that has succeeded.
    pub fn is_passed(self, total: usize, succeeded: usize, failed: usize) -> bool {
        !self.is_halted(failed) && (total == 0 || succeeded > 0)
    }
}

/// Members that others wait for together.
#[derive(Clone, Debug)]
pub struct Wave {
    pub members: Vec<usize>,
    /// The waves that it waits for.
    pub needs: Vec<usize>,
    pub limits: Limits,
}

/// Why a member may not act.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blocker {
    /// One that it had to wait for has not succeeded.
    Member(usize),
    /// This wave, its own or an earlier one, has too many that have not.
    Wave(usize),
}

#[derive(Default)]
struct Progress {
    acting: usize,
    succeeded: usize,
    failed: usize,
    /// Their turn has come, but for `max_parallel`.
    held: VecDeque<usize>,
}

/// Members are known by their indexes. Each wave has two more, for its start and its end, so that the members of one
/// need not each wait for each of another.
#[derive(Default)]
pub struct Schedule {
    due: BTreeSet<usize>,
    unmet: Vec<usize>,
    followers: Vec<Vec<usize>>,
    blockers: Vec<Option<Blocker>>,
    wave_of: Vec<Option<usize>>,
    waves: Vec<(Wave, Progress)>,
}

impl Schedule {
    /// Each pair is a member, and one that must wait for it.
    fn of_pairs(count: usize, pairs: impl Iterator<Item = (usize, usize)>, waves: Vec<Wave>) -> Self {
        let nodes = count + 2 * waves.len();
        let (start, end) = (|wave| count + 2 * wave, |wave| count + 2 * wave + 1);
        let mut pairs = Vec::from_iter(pairs);
        let mut wave_of = vec![None; count];
        for (index, wave) in waves.iter().enumerate() {
            pairs.push((start(index), end(index)));
            pairs.extend(wave.needs.iter().map(|&need| (end(need), start(index))));
            for &member in &wave.members {
                pairs.extend([(start(index), member), (member, end(index))]);
                wave_of[member] = Some(index);
            }
        }
        let mut unmet = vec![0; nodes];
        let mut followers = vec![Vec::new(); nodes];
        for (first, then) in pairs {
            unmet[then] += 1;
            followers[first].push(then);
        }
        let due = (0..nodes).filter(|index| unmet[*index] == 0).collect();
        let waves = waves.into_iter().map(|wave| (wave, Progress::default())).collect();
        Self { due, unmet, followers, blockers: vec![None; nodes], wave_of, waves }
    }

    /// Each member, and one that it needs.
    fn needs(members: &[(String, &[String])]) -> impl Iterator<Item = (usize, usize)> {
        let needs =
            resolve(members.iter().map(|(key, _)| key.as_str()), members.iter().map(|(_, needs)| *needs));
        needs
            .into_iter()
            .enumerate()
            .flat_map(|(member, all)| all.into_iter().map(move |need| (member, need)))
    }

    pub fn unordered(count: usize) -> Self {
        Self::of_pairs(count, std::iter::empty(), Vec::new())
    }

    /// Each member is its key, and the keys of those that it needs.
    pub fn for_apply(members: &[(String, &[String])], waves: Vec<Wave>) -> Self {
        Self::of_pairs(members.len(), Self::needs(members).map(|(member, need)| (need, member)), waves)
    }

    /// Dependents and later waves go first. A member that fails stops the rest.
    pub fn for_uninstall(members: &[(String, &[String])], mut waves: Vec<Wave>) -> Self {
        let needs = Vec::from_iter(waves.iter_mut().map(|wave| std::mem::take(&mut wave.needs)));
        for (later, needs) in needs.into_iter().enumerate() {
            waves[later].limits.max_failed = 0;
            needs.into_iter().for_each(|earlier| waves[earlier].needs.push(later));
        }
        Self::of_pairs(members.len(), Self::needs(members), waves)
    }

    /// For the start or the end of a wave.
    fn pass_bound(&mut self, node: usize) {
        let offset = node - self.wave_of.len();
        let (wave, progress) = &self.waves[offset / 2];
        let has_failed = offset % 2 == 1
            && !wave.limits.is_passed(wave.members.len(), progress.succeeded, progress.failed);
        self.release(node, self.blockers[node].or(has_failed.then_some(Blocker::Wave(offset / 2))));
    }

    /// The first member whose turn has come, and has not been taken.
    pub fn take_turn(&mut self) -> Option<usize> {
        loop {
            while let Some(&bound) = self.due.last().filter(|node| **node >= self.wave_of.len()) {
                self.due.remove(&bound);
                self.pass_bound(bound);
            }
            let member = self.due.pop_first()?;
            let Some(index) = self.wave_of[member] else { return Some(member) };
            let (wave, progress) = &mut self.waves[index];
            if progress.acting == wave.limits.max_parallel {
                progress.held.push_back(member);
                continue;
            }
            progress.acting += 1;
            if wave.limits.is_halted(progress.failed) {
                self.blockers[member].get_or_insert(Blocker::Wave(index));
            }
            return Some(member);
        }
    }

    /// The first of what this member had to wait for, and that did not succeed.
    pub fn blocker(&self, member: usize) -> Option<Blocker> {
        self.blockers[member]
    }

    pub fn finish(&mut self, member: usize, has_succeeded: bool) {
        if let Some(index) = self.wave_of[member] {
            let progress = &mut self.waves[index].1;
            progress.acting -= 1;
            *(if has_succeeded { &mut progress.succeeded } else { &mut progress.failed }) += 1;
            self.due.extend(progress.held.pop_front());
        }
        self.release(member, (!has_succeeded).then_some(Blocker::Member(member)));
    }

    fn release(&mut self, node: usize, blocker: Option<Blocker>) {
        let members = self.wave_of.len();
        for &follower in &self.followers[node] {
            // A wave's end goes by its counts.
            if node >= members || follower < members {
                self.blockers[follower] = self.blockers[follower].into_iter().chain(blocker).min();
            }
            self.unmet[follower] -= 1;
            if self.unmet[follower] == 0 {
                self.due.insert(follower);
            }
        }
    }
}
