//! Sealing the records that a guarded run writes, so that a later run can tell them from a tenant's.

use helm_job_api::names::COMMIT_LABEL;
use job_runner_core::{
    Result,
    record::{LabelChanges, Unsealed, commit_seal},
};

use super::writer::Writer;

/// Of the revision that last worked, and of the failures since.
const MOST_SEALS: usize = 16;
async fn update_own(
    writer: &Writer<'_>,
    change: impl Fn(Option<Vec<String>>) -> Option<Vec<String>>,
) -> Result<()> {
    let Some(record_trust) = &writer.run.record_trust else { return Ok(()) };
    record_trust.sealed.replace_with(|sealed| change(Some(std::mem::take(sealed))).unwrap_or_default());
    let Some(list) = &record_trust.list else { return Ok(()) };
    list.update(writer.run.target, change)
        .await
        .map_err(|failure| failure.within("cannot keep the seals of the release's records"))
}

pub(super) async fn add(writer: &Writer<'_>, seal: &str) -> Result<()> {
    update_own(writer, |seals| {
        let mut seals = seals.unwrap_or_default();
        seals.extend(Some(seal.to_owned()).filter(|seal| !seals.contains(seal)));
        if seals.len() > MOST_SEALS {
            seals.remove(MOST_SEALS / 2);
        }
        Some(seals)
    })
    .await
}

/// Once a revision has worked, no earlier one may be passed off as current.
pub(super) async fn keep_only(writer: &Writer<'_>, revision: u32) -> Result<()> {
    let Some(own) = writer.cleared.borrow().get(&revision).cloned() else { return Ok(()) };
    update_own(writer, |_| Some(vec![own.clone()])).await
}

/// Vouches for the commit in these labels, if there is one, and for no other.
pub(super) async fn seal_commit(writer: &Writer<'_>, labels: &LabelChanges) -> Result<()> {
    let Some(Some(commit)) = labels.get(COMMIT_LABEL) else { return Ok(()) };
    let others = |seals: Vec<String>| seals.into_iter().filter(|seal| !seal.starts_with(&commit_seal("")));
    update_own(writer, |seals| Some([commit_seal(commit)].into_iter().chain(others(seals?)).collect())).await
}

pub(super) async fn remove_all(writer: &Writer<'_>) -> Result<()> {
    update_own(writer, |_| None).await
}

/// For a release with no seals yet: seals what is believed of it now, so that nothing written later is. This comes before
/// the run's first write, and after all that may refuse it.
pub(super) async fn seal_what_is_there(writer: &Writer<'_>) -> Result<()> {
    let run = writer.run;
    if writer.has_sealed.replace(true) {
        return Ok(());
    }
    let Some(record_trust) = run.record_trust.as_ref().filter(|record_trust| record_trust.list.is_some())
    else {
        return Ok(());
    };
    if record_trust.trust(run.target).await?.unsealed == Unsealed::Foreign {
        return Ok(());
    }
    let (history, mut seals) = (run.history().await?, Vec::new());
    for record in history.in_effect() {
        let body = history.body_of(run.target, record).await?;
        seals.extend(history.is_own(record, &body).then(|| body.seal()));
    }
    seals.extend(
        history.last_own(run.target).await.map(|(_, body)| body.seal()).filter(|it| !seals.contains(it)),
    );
    seals.extend(history.installed_commit().map(|installed| commit_seal(installed.commit)));
    update_own(writer, |found| found.or_else(|| history.last().map(|_| seals.clone()))).await
}
