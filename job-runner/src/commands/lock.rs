//! `lock`.

use std::{collections::BTreeMap, path::PathBuf};

use helm_job_api::Reason;
use job_runner_core::{Failure, Result};
use job_runner_engine::{
    images::Lock,
    input::Declaration,
    os::{Progress, output_file, read_file},
    render::{self, Wanted, Workspace},
};

use super::{CHANGES_FOUND, side_by_side::SideBySide};
use crate::cli::LockArgs;

/// The lock to start from, and the file it is in. It need not exist yet.
async fn existing(
    workspace: &Workspace<'_>,
    declarations: &[Declaration],
    args: &LockArgs,
) -> Result<(Lock, Option<PathBuf>)> {
    let mut declared: Vec<_> =
        declarations.iter().filter_map(|declared| Some((declared, declared.first_lock()?))).collect();
    let path_of = |declared: &Declaration, path: &str| {
        Some(declared.locate(path)).filter(|found| found.exists()).unwrap_or_else(|| declared.beside(path))
    };
    declared.dedup_by_key(|(declared, lock)| {
        (lock.path.as_deref().map(|path| path_of(declared, path)), (*lock).clone())
    });
    let path = match (&args.out, &declared[..]) {
        (Some(path), _) => Some(path.clone()),
        (None, []) => None,
        (None, [(declared, lock)]) if lock.path.is_some() => {
            lock.path.as_deref().map(|path| path_of(declared, path))
        }
        (None, [(declared, lock)]) => {
            return match render::load_lock(lock, declared, workspace).await {
                Err(failure) if failure.reason == Reason::ValuesNotFound => Ok((Lock::default(), None)),
                found => Ok((found?, None)),
            };
        }
        (None, _) => {
            return Err(Failure::invalid(
                "the releases use different locks",
                "lock one at a time, or name one lock with --out",
            ));
        }
    };
    if args.check && path.is_none() {
        return Err(Failure::invalid("there is no lock to check", "name it with --out"));
    }
    match path.as_ref().filter(|path| path.metadata().is_ok_and(|file| file.len() > 0)) {
        Some(file) => {
            Ok((Lock::parse(&file.display().to_string(), &read_file(file)?, &workspace.progress)?, path))
        }
        None => Ok((Lock::default(), path)),
    }
}

pub async fn run(all: &SideBySide<'_>, args: &LockArgs) -> Result<u8> {
    let (progress, assumptions) = (&all.workspace.progress, args.render.assumptions());
    let signer = args.image_signer()?;
    let (mut lock, path) = existing(all.workspace, all.releases, args).await?;
    let find = async |declared, workspace: &Workspace<'_>| {
        Ok(Wanted::of(workspace, declared, &assumptions, &lock).await?.0)
    };
    let wanted = all.collect(find).await?.into_iter().fold(Wanted::default(), Wanted::and);
    let old = lock.entries();
    if !args.update {
        old.keys()
            .filter(|image| !wanted.contains(image))
            .for_each(|image| progress.note(format!("{image} is no longer used; --update drops it")));
    }
    let verify = async |entries: &BTreeMap<String, String>| match &signer {
        Some(signer) => wanted.verify(entries, signer, &all.workspace.cancellation).await,
        None => Ok(()),
    };
    if args.check && !args.update {
        verify(&old).await?;
        return Ok(verdict(
            progress,
            wanted
                .missing(&lock, progress)
                .await?
                .iter()
                .map(|image| format!("{image} is not locked"))
                .collect(),
        ));
    }
    let only_look_alikes = Lock::of_look_alikes(lock.look_alikes.clone());
    let (mut entries, known) =
        if args.update { (Default::default(), &only_look_alikes) } else { (old.clone(), &lock) };
    let resolved = wanted.resolve(known, progress).await?;
    entries.extend(resolved.entries);
    let mut look_alikes = resolved.look_alikes;
    // Like entries, those of other releases or other values stay.
    look_alikes
        .extend(lock.look_alikes.iter().filter(|text| !args.update && !wanted.contains(text)).cloned());
    verify(&entries).await?;
    if args.check {
        let differing =
            old.keys().chain(entries.keys()).filter(|image| old.get(*image) != entries.get(*image));
        let differing = differing.chain(look_alikes.symmetric_difference(&lock.look_alikes));
        let problems: std::collections::BTreeSet<_> =
            differing.map(|image| format!("the entry for {image} would change")).collect();
        return Ok(verdict(progress, problems.into_iter().collect()));
    }
    let format = args.format.map_or(lock.format, Into::into);
    // An unchanged file keeps its comments.
    let is_changed = entries != old || look_alikes != lock.look_alikes || format != lock.format;
    if is_changed || lock.name.is_empty() || path.is_none() {
        lock.look_alikes = look_alikes;
        output_file::write_text(path.as_deref(), &lock.write(&entries, format)?)?;
    }
    progress.note(format!("{} images are locked", entries.len()));
    Ok(0)
}

fn verdict(progress: &Progress, problems: Vec<String>) -> u8 {
    problems.iter().for_each(|problem| progress.note(problem));
    progress.note(if problems.is_empty() {
        "the lock is up to date"
    } else {
        "the lock is stale; run this again without --check"
    });
    if problems.is_empty() { 0 } else { CHANGES_FOUND }
}
