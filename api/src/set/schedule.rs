//! Whose turn it is. A member's turn comes once all that it needs have had theirs, and it may act only if they
//! all succeeded.

use std::collections::BTreeSet;

use super::order::resolve;

/// Members are known by their indexes.
#[derive(Default)]
pub struct Schedule {
    due: BTreeSet<usize>,
    unmet: Vec<usize>,
    followers: Vec<Vec<usize>>,
    blockers: Vec<Option<usize>>,
}

impl Schedule {
    /// Each pair is a member, and one that must wait for it.
    fn of_pairs(count: usize, pairs: impl Iterator<Item = (usize, usize)>) -> Self {
        let mut unmet = vec![0; count];
        let mut followers = vec![Vec::new(); count];
        for (first, then) in pairs {
            unmet[then] += 1;
            followers[first].push(then);
        }
        let due = (0..count).filter(|index| unmet[*index] == 0).collect();
        Self { due, unmet, followers, blockers: vec![None; count] }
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
        Self::of_pairs(count, std::iter::empty())
    }

    /// Each member is its key, and the keys of those that it needs.
    pub fn for_apply(members: &[(String, &[String])]) -> Self {
        Self::of_pairs(members.len(), Self::needs(members).map(|(member, need)| (need, member)))
    }

    /// Dependents go first.
    pub fn for_uninstall(members: &[(String, &[String])]) -> Self {
        Self::of_pairs(members.len(), Self::needs(members))
    }

    /// The first member whose turn has come, and has not been taken.
    pub fn take_turn(&mut self) -> Option<usize> {
        self.due.pop_first()
    }

    /// The first member that this one had to wait for, and that did not succeed.
    pub fn blocker(&self, member: usize) -> Option<usize> {
        self.blockers[member]
    }

    pub fn finish(&mut self, member: usize, has_succeeded: bool) {
        for &follower in &self.followers[member] {
            if !has_succeeded && self.blockers[follower].is_none_or(|other| member < other) {
                self.blockers[follower] = Some(member);
            }
            self.unmet[follower] -= 1;
            if self.unmet[follower] == 0 {
                self.due.insert(follower);
            }
        }
    }
}
