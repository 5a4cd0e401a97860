//! Learning a release's secrets, before anything is printed or run that could show one.

use helm_job_api::names::{SECRET_PATHS_LABEL, SECRET_VALUES_LABEL};
use job_runner_core::{
    Result,
    address::Address,
    record::{Body, History, Record},
    redact,
};
use serde_json::Value;

use crate::{cluster::for_all, render::Values, run::ReleaseRun};

/// Those whose objects may exist, whichever operation comes next.
fn in_effect(history: &History) -> Vec<&Record> {
    let mut records = [history.in_effect(), history.in_effect_at_uninstall()].concat();
    records.sort_by_key(|record| record.revision);
    records.dedup();
    records
}

fn learn_values(run: &ReleaseRun<'_>, record: &Record, body: &Body, now: Option<&Values>) {
    let had_secrets = record.label(SECRET_VALUES_LABEL).is_some();
    let paths = now.and_then(Values::secret_paths);
    match now {
        // Which of its values came from Secrets is not known, so any that differs may have.
        Some(now)
            if had_secrets
                && record.label(SECRET_PATHS_LABEL).is_none_or(|it| Some(it) != paths.as_deref()) =>
        {
            let earlier = body.values();
            now.register_changed(&earlier);
            now.register_earlier_secrets(&earlier);
        }
        Some(now) if paths.is_some() => now.register_earlier_secrets(&body.values()),
        None if had_secrets || run.spec().values_from.iter().any(|source| source.secret_ref.is_some()) => {
            redact::register_leaves(body.values().node());
        }
        _ => {}
    }
}

/// The Secrets, and the values from Secrets, of every revision in effect. `now` are the declared values, if they
/// can be had. A record that cannot be read is for the operation itself to refuse.
pub async fn learn(run: &ReleaseRun<'_>, history: &History, now: Option<&Values>) {
    for record in in_effect(history) {
        learn_of(run, history, record, now).await;
    }
}

/// The same of one revision.
pub async fn learn_of(run: &ReleaseRun<'_>, history: &History, record: &Record, now: Option<&Values>) {
    if let Ok(body) = history.body_of(run.target, record).await {
        body.secrets().for_each(|secret| redact::register_if_secret(secret.value()));
        learn_values(run, record, &body, now);
    }
}

/// The same for an operation that needs no values, and goes on if they are gone.
pub async fn learn_without_inputs(run: &ReleaseRun<'_>, history: &History) {
    learn(run, history, Values::load(run.declared, run.workspace, None).await.ok().as_ref()).await;
}

/// What the release's Secrets hold now, which a hook, a controller or a person may have put there.
pub async fn learn_live(run: &ReleaseRun<'_>) -> Result<()> {
    let (history, mut addresses) = (run.history().await?, Vec::new());
    for record in in_effect(&history) {
        let body = history.body_of(run.target, record).await?;
        for secret in body.secrets() {
            redact::register_if_secret(secret.value());
            addresses.push(Address::secret(secret.namespace_or(run.namespace()), secret.name()));
        }
    }
    // What this account cannot read, its scripts cannot either.
    let read = async |address: &Address| {
        run.target.get::<Value>(address).await.ok().flatten().inspect(redact::register_if_secret);
        Ok(())
    };
    for_all(&addresses, read).await.map(drop)
}
