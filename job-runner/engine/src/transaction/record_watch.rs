//! Helm reads the records for itself, after they were judged. In a guarded run, this stops it if it could find
//! another one there: an edit in between, or a Secret of any name that has a record's labels.

use std::{collections::BTreeMap, time::Duration};

use futures::StreamExt;
use helm_job_api::{Reason, release_record};
use job_runner_core::{
    Failure, Result,
    address::Collection,
    failure::Kind,
    record::{self, Revision, Status},
};
use k8s_openapi::api::core::v1::Secret;
use kube::{ResourceExt, api::WatchParams};
use serde::de::IgnoredAny;

use super::writer::Writer;
use crate::{
    cluster::{Event, labelled},
    helm::{self, Query},
    history,
    run::ReleaseRun,
};

/// Which records a helm acts on.
#[derive(Clone)]
pub(super) enum Reads {
    Newest,
    /// An upgrade.
    DeployedOrNewest,
    /// A rollback, to the Secret of this name.
    NewestAnd(String),
}

/// A Secret that helm takes for a record.
#[derive(Clone, Copy, Default)]
struct Seen {
    version: u64,
    is_deployed: bool,
    is_labelled_deployed: bool,
    is_cleared: bool,
}

/// The name of a Secret that helm could act on, and that was not judged.
fn intruder<'a>(secrets: &'a BTreeMap<String, Seen>, reads: &Reads) -> Option<&'a String> {
    let newest = secrets.values().map(|seen| seen.version).max();
    let deployed = secrets.values().filter(|seen| seen.is_labelled_deployed).map(|seen| seen.version).max();
    let is_read = |name: &String, seen: &Seen| {
        let is_newest = Some(seen.version) == newest;
        match reads {
            Reads::Newest => is_newest,
            Reads::NewestAnd(target) => is_newest || name == target,
            Reads::DeployedOrNewest => {
                is_newest && (seen.is_deployed || deployed.is_none())
                    || seen.is_labelled_deployed && Some(seen.version) == deployed
            }
        }
    };
    secrets.iter().find(|(name, seen)| is_read(name, seen) && !seen.is_cleared).map(|(name, _)| name)
}

/// `what` names a record.
pub(super) fn rewritten(run: &ReleaseRun<'_>, what: String) -> Failure {
    let message =
        format!("someone else has written {what} of {run}, and helm would act on it with this run's rights");
    let hint = "find out who wrote it; delete it if it is no revision in `helm history`, and try again";
    Failure::new(Reason::ReleaseBusy, message, hint).of_kind(Kind::Rewritten)
}

/// Notes that helm may act on a revision as it was read, or as we amend it.
pub(super) fn clear(writer: &Writer<'_>, revision: &Revision) {
    if writer.run.record_trust.is_some() {
        writer.cleared.borrow_mut().entry(revision.record.revision).or_insert_with(|| revision.body.seal());
    }
}

pub(super) struct RecordWatch<'a> {
    writer: &'a Writer<'a>,
    reads: Reads,
    secrets: BTreeMap<String, Seen>,
    version: String,
}

impl<'a> RecordWatch<'a> {
    /// Looks at the records once, before helm starts. `None` in a run that is not guarded.
    pub async fn begin(writer: &'a Writer<'a>, reads: Reads) -> Result<Option<Self>> {
        if writer.run.record_trust.is_none() {
            return Ok(None);
        }
        let mut record_watch = Self { writer, reads, secrets: BTreeMap::new(), version: String::new() };
        record_watch.list().await?;
        record_watch.check()?;
        record_watch.check_that_helm_reads_all().await.map(|()| Some(record_watch))
    }

    /// Helm passes over a record that it cannot read, for one that we took to be out of its reach.
    async fn check_that_helm_reads_all(&self) -> Result<()> {
        if self.secrets.values().all(|seen| seen.is_cleared) {
            return Ok(());
        }
        let (run, count) = (self.writer.run, self.secrets.len());
        let mut command = run.workspace.helm.command(Query::History);
        command.args([run.name(), "--namespace", run.namespace()]);
        command.arg(format!("--max={}", count + 1));
        let finished = run.workspace.helm.run(command, helm::LOCAL_TIMEOUT).await?;
        if !finished.succeeded() {
            return Err(helm::classify(&finished, true));
        }
        match serde_json::from_slice::<Vec<IgnoredAny>>(&finished.stdout) {
            Ok(revisions) if revisions.len() == count => Ok(()),
            _ => Err(rewritten(run, "an unreadable record".into())),
        }
    }

    /// Helm may read one that we cannot.
    fn note(&mut self, secret: &Secret) {
        let is_labelled_deployed = secret.labels().get("status").is_some_and(|status| status == "deployed");
        let unreadable =
            Seen { version: u64::MAX, is_deployed: true, is_labelled_deployed, is_cleared: false };
        let seen = record::decode(secret).map_or(unreadable, |body| {
            let seal = body.seal();
            let is_cleared = self.writer.cleared.borrow().values().any(|cleared| *cleared == seal);
            Seen {
                version: body.version,
                is_deployed: body.info.status == Status::Deployed,
                is_labelled_deployed,
                is_cleared,
            }
        });
        self.secrets.insert(secret.name_any(), seen);
    }

    fn check(&self) -> Result<()> {
        intruder(&self.secrets, &self.reads)
            .map_or(Ok(()), |name| Err(rewritten(self.writer.run, format!("the record `{name}`"))))
    }

    async fn list(&mut self) -> Result<()> {
        let run = self.writer.run;
        let params = labelled(&release_record::selector(run.name())).limit(history::PAGE_SIZE);
        self.secrets.clear();
        let secrets = Collection::of::<Secret>(Some(run.namespace()));
        self.version = run.target.visit(&secrets, params, |secret| self.note(&secret)).await?;
        Ok(())
    }

    async fn follow(&mut self) -> Result<()> {
        let run = self.writer.run;
        let params = WatchParams::default().labels(&release_record::selector(run.name()));
        let secrets = Collection::of::<Secret>(Some(run.namespace()));
        if let Ok(events) = run.target.changes::<Secret>(&secrets, &params, &self.version).await {
            let mut events = std::pin::pin!(events);
            while let Some(event) = events.next().await {
                match event {
                    Event::Written(secret) => self.note(&secret),
                    Event::Deleted(secret) => drop(self.secrets.remove(&secret.name_any())),
                }
                self.check()?;
            }
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        if self.list().await.is_ok() { self.check() } else { Ok(()) }
    }

    /// Returns only when helm must be stopped.
    pub async fn keep(record_watch: Option<Self>) -> Failure {
        let Some(mut record_watch) = record_watch else { return std::future::pending().await };
        loop {
            if let Err(failure) = record_watch.follow().await {
                return failure;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_record_that_helm_would_read_must_have_been_judged() {
        let seen = |version, is_deployed, is_cleared| Seen {
            version,
            is_deployed,
            is_labelled_deployed: is_deployed,
            is_cleared,
        };
        let own = seen(2, true, true);
        // For an uninstall, an upgrade, and a rollback to the other one.
        for (own, other, expected) in [
            (own, seen(1, false, false), [false, false, true]),
            (own, seen(1, true, false), [false, false, true]),
            (own, seen(2, true, false), [true, true, true]),
            (own, seen(3, false, false), [true, false, true]),
            (own, Seen { is_deployed: true, ..seen(3, false, false) }, [true, true, true]),
            (seen(2, false, true), seen(1, true, false), [false, true, true]),
            (seen(2, false, true), seen(3, false, false), [true, true, true]),
            (own, seen(3, true, true), [false, false, false]),
        ] {
            let secrets = BTreeMap::from([("own".into(), own), ("other".into(), other)]);
            let all = [Reads::Newest, Reads::DeployedOrNewest, Reads::NewestAnd("other".into())];
            assert_eq!(all.map(|reads| intruder(&secrets, &reads).is_some()), expected);
        }
    }
}
