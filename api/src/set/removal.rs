//! What becomes of the members that a set no longer declares.

use std::collections::{HashMap, HashSet};

use super::order::{resolve, sort};

/// What hints that one member may have taken the place of another. A field is empty if it is not known.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub pipeline: String,
    pub file: String,
    pub chart: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Applied,
    /// It has failed, or is still to be done.
    Pending,
    /// It is not applied, and nothing waits for it: it is suspended, or was not chosen.
    Skipped,
}

/// A member that stays in the set.
#[derive(Clone, Debug)]
pub struct Declared {
    /// `namespace/name` of its HelmChart.
    pub key: String,
    pub needs: Vec<String>,
    pub origin: Origin,
    pub progress: Progress,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    Removable,
    /// Its removal has begun and has not succeeded.
    Leaving,
    /// It has `deletionPolicy: Orphan`.
    Orphaned,
    Suspended,
    /// It may still be declared where nobody has looked, for this cause.
    InDoubt(String),
    /// This run is not about it.
    OutOfScope,
    /// It is gone, or is someone else's now.
    NotOurs,
}

/// A member that is no longer declared.
#[derive(Clone, Debug)]
pub struct Removed {
    pub key: String,
    pub needs: Vec<String>,
    pub origin: Origin,
    pub standing: Standing,
}

/// Why a member stays for now. Each text but that of `InDoubt` is another member's key.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Hold {
    #[error("{0}")]
    InDoubt(String),
    #[error("it is suspended")]
    Suspended,
    #[error("`{0}`, which stays, depends on it")]
    NeededBy(String),
    #[error("`{0}` was not applied, and may be what replaces it")]
    NotReplaced(String),
    #[error("`{0}` has not succeeded")]
    Awaits(String),
    #[error("`{0}` must be removed first")]
    Behind(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Uninstall,
    /// It stays installed, and leaves the set.
    Orphan,
    /// It only leaves the set, at once.
    Forget,
    /// It stays in the set, with nothing to tell.
    Untouched,
    Stay(Hold),
}

fn likenesses<'a>(key: &'a str, origin: &'a Origin) -> impl Iterator<Item = (usize, &'a str)> {
    [key, &origin.pipeline, &origin.file, &origin.chart]
        .into_iter()
        .enumerate()
        .filter(|(_, it)| !it.is_empty())
}

/// The fate of each, as far as the other removed members have no part in it.
fn own_fates(declared: &[Declared], removed: &[Removed]) -> Vec<Fate> {
    // A release that was renamed leaves its key, and so its dependents, to its successor.
    let declared_keys: HashSet<_> = declared.iter().map(|member| &member.key).collect();
    let mut dependents = HashMap::new();
    let mut skipped = HashMap::new();
    for member in declared.iter().rev() {
        let needs = member.needs.iter().filter(|need| !declared_keys.contains(need));
        dependents.extend(needs.map(|need| (need, &member.key)));
        if member.progress == Progress::Skipped {
            skipped.extend(likenesses(&member.key, &member.origin).map(|likeness| (likeness, &member.key)));
        }
    }
    let fate = |member: &Removed| {
        let replacement = likenesses(&member.key, &member.origin).find_map(|likeness| skipped.get(&likeness));
        match (&member.standing, dependents.get(&member.key), replacement) {
            (Standing::OutOfScope, ..) => Fate::Untouched,
            (Standing::NotOurs, ..) => Fate::Forget,
            (Standing::InDoubt(cause), ..) => Fate::Stay(Hold::InDoubt(cause.clone())),
            (Standing::Orphaned, ..) => Fate::Orphan,
            (Standing::Suspended, ..) => Fate::Stay(Hold::Suspended),
            (_, Some(&dependent), _) => Fate::Stay(Hold::NeededBy(dependent.clone())),
            (_, _, Some(&replacement)) => Fate::Stay(Hold::NotReplaced(replacement.clone())),
            (Standing::Removable | Standing::Leaving, None, None) => Fate::Uninstall,
        }
    };
    removed.iter().map(fate).collect()
}

/// What a member that stays installed depends on stays too.
fn hold_dependencies(fates: &mut [Fate], removed: &[Removed], needs: &[Vec<usize>]) {
    let stays = |index: &usize| !matches!(fates[*index], Fate::Uninstall | Fate::Forget);
    let mut staying: Vec<_> = (0..fates.len()).filter(stays).collect();
    while let Some(member) = staying.pop() {
        for &need in &needs[member] {
            if fates[need] == Fate::Uninstall {
                fates[need] = Fate::Stay(Hold::NeededBy(removed[member].key.clone()));
                staying.push(need);
            }
            // Outside the set, nothing would tell the next run what the orphan depends on.
            if fates[member] == Fate::Orphan && matches!(fates[need], Fate::Stay(_)) {
                fates[member] = Fate::Untouched;
            }
        }
    }
}

/// The index and the fate of each removed member, in the order in which they go: each before those that it depends
/// on, and otherwise the last of `removed` first. Nothing goes while a declared member is pending, or behind a
/// removal that has not succeeded.
pub fn fates(declared: &[Declared], removed: &[Removed]) -> Vec<(usize, Fate)> {
    let needs = resolve(removed.iter().map(|it| it.key.as_str()), removed.iter().map(|it| &it.needs[..]));
    let mut fates = own_fates(declared, removed);
    hold_dependencies(&mut fates, removed, &needs);

    let pending = declared.iter().find(|member| member.progress == Progress::Pending);
    let mut obstacle = pending.map(|member| Hold::Awaits(member.key.clone()));
    let mut ordered = Vec::new();
    for index in sort(&needs).order.into_iter().rev() {
        let fate = match (&fates[index], &obstacle) {
            (Fate::Uninstall | Fate::Orphan, Some(hold)) => Fate::Stay(hold.clone()),
            (fate, _) => fate.clone(),
        };
        if removed[index].standing == Standing::Leaving {
            obstacle.get_or_insert_with(|| Hold::Behind(removed[index].key.clone()));
        }
        ordered.push((index, fate));
    }
    ordered
}
