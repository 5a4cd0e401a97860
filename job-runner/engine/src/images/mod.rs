//! Image locks: replacing the images in manifests with locked digests, with no network.

mod lock;
mod rules;
mod search;
mod shapes;

use std::collections::BTreeSet;

use helm_job_api::Reason;
use job_runner_core::{Failure, Result, formats::manifest::Document};
pub use lock::{Format, LOOK_ALIKE, Lock, is_kbld_document};
pub use search::{Place, Sighting, visit_images};

use crate::{os::Progress, registry::Reference};

/// A reference that was replaced.
#[derive(Clone)]
pub struct Pin {
    pub from: String,
    pub to: String,
    pub place: Place,
}

#[derive(Default)]
pub struct Findings {
    pub pinned: Vec<Pin>,
    /// Strict mode refuses these.
    pub unlocked: Vec<String>,
    /// These stay as they are too, and only get a warning.
    pub left: Vec<String>,
}

/// The images that were not pinned, each with its object.
#[derive(Clone, Default)]
pub struct Unpinned {
    pub unlocked: BTreeSet<String>,
    pub left: BTreeSet<String>,
}

impl Unpinned {
    pub fn add(&mut self, findings: &Findings, document: &Document) {
        let placed = |image| format!("{image} in {document}");
        self.unlocked.extend(findings.unlocked.iter().map(placed));
        self.left.extend(findings.left.iter().map(placed));
    }
}

pub fn warn_of_left(left: &BTreeSet<String>, progress: &Progress) {
    if !left.is_empty() {
        let lines: String = left.iter().map(|line| format!("\n  {line}")).collect();
        progress.warn(format!(
            "these look like images and are not pinned; no lock can do that safely, so they need a digest in the chart's \
             values:{lines}"
        ));
    }
}

/// The lock's entry for it. An entry for a whole repository counts only where the text is surely an image.
fn entry_for<'a>(lock: &'a Lock, found: Sighting) -> Option<&'a str> {
    match found.place {
        Place::Image => lock.replacement(found.text),
        _ => lock.exact_replacement(found.text),
    }
}

/// A replacement with the tag that the chart wrote, where the chart wrote a digest too or the tag is read.
fn with_tag(new: &str, old: &Reference, found: Sighting) -> Option<String> {
    let (new, tag) = (Reference::parse(new).filter(|new| new.tag.is_none())?, old.tag.as_ref()?);
    let is_same_image = old.digest == new.digest;
    if is_same_image && old.name() == new.name() {
        return Some(found.text.into());
    }
    (is_same_image || found.place == Place::Field)
        .then(|| Some(format!("{}:{tag}@{}", new.name(), new.digest.as_ref()?)))?
}

pub fn pin(document: &mut Document, lock: &Lock) -> Findings {
    let mut findings = Findings::default();
    let mut value = document.read().into_owned();
    visit_images(&mut value, &lock.rules, &mut |found| {
        let (entry, old) = (entry_for(lock, found), Reference::parse(found.text));
        let new = match (entry.filter(|_| found.place != Place::Unsafe), old) {
            (Some(new), old) => old.and_then(|old| with_tag(new, &old, found)).unwrap_or_else(|| new.into()),
            // kbld spells out a digest that no entry matches.
            (None, Some(old @ Reference { digest: Some(_), tag: None, .. }))
                if found.place == Place::Image =>
            {
                old.canonical()
            }
            (None, Some(Reference { digest: Some(_), .. })) => return None,
            (None, _) => {
                if !found.is_certain() && lock.look_alikes.contains(found.text) {
                    return None;
                }
                let list = if found.is_required(lock) { &mut findings.unlocked } else { &mut findings.left };
                let is_known = entry.is_some() && found.text.contains([':', '/']);
                list.extend((found.is_likely || is_known).then(|| found.text.into()));
                return None;
            }
        };
        findings.pinned.extend((new != found.text).then(|| Pin {
            from: found.text.into(),
            to: new.clone(),
            place: found.place,
        }));
        Some(new)
    });
    if !findings.pinned.is_empty() {
        document.set(value);
    }
    findings
}

/// Hands each pinned document to `keep`, adds what it cannot pin to `unpinned`, and gives the number of references pinned.
pub fn pin_all(
    documents: impl Iterator<Item = Result<Document>>,
    lock: &Lock,
    unpinned: &mut Unpinned,
    progress: &Progress,
    mut keep: impl FnMut(Document),
) -> Result<usize> {
    let mut pinned = 0;
    for document in documents {
        let mut document = document?;
        if is_kbld_document(document.own_head()) {
            progress.warn(
                "the chart renders kbld configuration; it is not obeyed, and is left out of the release",
            );
            continue;
        }
        let findings = pin(&mut document, lock);
        pinned += findings.pinned.len();
        unpinned.add(&findings, &document);
        keep(document);
    }
    Ok(pinned)
}

/// Warns of what was not pinned, or in strict mode refuses it.
pub fn judge_unpinned(unpinned: Unpinned, lock: &Lock, strict: bool, progress: &Progress) -> Result<()> {
    warn_of_left(&unpinned.left, progress);
    if unpinned.unlocked.is_empty() {
        return Ok(());
    }
    let hint =
        "save what `job-runner lock` prints as the lock, or set imageLock.strict: false (--allow-unlocked)";
    let failure =
        Failure::new(Reason::ImageNotLocked, format!("these images are not in {}:", lock.name), hint);
    let failure = failure.with_detail(&Vec::from_iter(unpinned.unlocked).join("\n"));
    if strict {
        return Err(failure);
    }
    progress.warn(failure.message);
    Ok(())
}

#[cfg(test)]
mod tests;
