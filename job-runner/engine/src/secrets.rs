//! Learning a release's secrets, before anything is printed or run that could show one.

use helm_job_api::json::Json;
use job_runner_core::{
    Result,
    address::Address,
    record::{
        Body, History, Record,
        secret_places::{self, Declared},
    },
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

/// The part of a revision's values that may be secret.
pub fn values_of(run: &ReleaseRun<'_>, record: &Record, body: &Body, now: Option<&Values>) -> Json {
    let now = now.map(|now| Declared { all: now.merged.node(), secret: now.secret.node() });
    let names_secrets = run.spec().values_from.iter().any(|source| source.secret_ref.is_some());
    secret_places::in_revision(record, || body.values(), now, names_secrets)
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
        redact::register_leaves(values_of(run, record, &body, now).node());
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
