//! Keeping two releases off one object, for as long as either run lasts.
//!
//! A run names its objects on a Lease in their namespace, and then lists the other Leases there. Of two runs that
//! overlap, at least one sees the other. It takes its own word back, and waits. The releases of one command also know
//! each other's without a Lease.

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use helm_job_api::{
    Reason, duration,
    lease::{self, Attempt, HeldLease},
    names::{RESERVES_KEY, hash},
    text::one_line,
};
use job_runner_core::{
    Failure, Result,
    address::Collection,
    api_error::{ApiError, ApiResult},
    formats::manifest::ObjectId,
    plan::reservation::{Mode, Reservation},
};
use k8s_openapi::api::coordination::v1::Lease;
use kube::core::ObjectMeta;
use tokio_util::task::AbortOnDropHandle;

use super::lease::{POLL, ReleaseLease};
use crate::{
    cluster::{in_time, labelled},
    helm,
    run::ReleaseRun,
    store,
};

/// For objects that have no namespace. Every cluster has it, and no tenant can write there.
const CLUSTER_WIDE: &str = "kube-public";
const TIME_TO_END: Duration = Duration::from_secs(5);

/// Another run that is working on one of this run's objects.
pub(super) struct Rival {
    release: String,
    namespace: String,
    /// What this run wants in that namespace.
    wanted: Reservation,
}

/// A Lease outside the release's namespace.
struct OtherLease {
    lease: Arc<HeldLease>,
    _renewal: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub(super) struct Reservations {
    /// By namespace.
    held: RefCell<BTreeMap<String, Reservation>>,
    /// The namespaces in which there was no Lease to name them on.
    unpublished: RefCell<BTreeSet<String>>,
    other_leases: RefCell<BTreeMap<String, OtherLease>>,
    /// The resourceVersions of Leases whose holders have died.
    expired: RefCell<HashSet<String>>,
    waiting_since: OnceCell<Instant>,
}

fn lease_namespace(id: &ObjectId) -> &str {
    if id.namespace.is_empty() { CLUSTER_WIDE } else { &id.namespace }
}

/// `None` if this account may not, or there is no such namespace.
fn if_possible<T>(answer: ApiResult<T>) -> Result<Option<T>> {
    match answer {
        Err(ApiError { code: 400 | 403 | 404 | 422, .. }) => Ok(None),
        other => Ok(Some(other?)),
    }
}

impl Reservations {
    async fn lease_in(
        &self,
        run: &ReleaseRun<'_>,
        own: &ReleaseLease,
        namespace: &str,
    ) -> Result<Option<Arc<HeldLease>>> {
        if namespace == run.namespace() {
            return Ok(own.held());
        }
        if let Some(other) = self.other_leases.borrow().get(namespace) {
            return Ok(Some(other.lease.clone()));
        }
        // The release is its holder, so one that an earlier run has left is free.
        let suffix = format!("-for.{}.{}", run.namespace(), run.name());
        let mut lock = store::lease_lock(run.target, namespace, &suffix, &run.declared.release());
        let Some(Attempt::Acquired(lease)) = if_possible(in_time(lock.try_acquire()).await)? else {
            return Ok(None);
        };
        let lease: Arc<HeldLease> = lease.into();
        let renewed = lease.clone();
        let _renewal = AbortOnDropHandle::new(tokio::spawn(async move { renewed.keep().await }));
        self.other_leases
            .borrow_mut()
            .insert(namespace.into(), OtherLease { lease: lease.clone(), _renewal });
        Ok(Some(lease))
    }

    async fn publish(
        &self,
        run: &ReleaseRun<'_>,
        own: &ReleaseLease,
        namespace: &str,
        reservation: &Reservation,
    ) -> Result<()> {
        let release = run.declared.release();
        let word = format!("{release} {reservation}");
        run.target
            .reservations
            .borrow_mut()
            .entry(namespace.into())
            .or_default()
            .insert(release, reservation.clone());
        match self.lease_in(run, own, namespace).await? {
            Some(lease) => {
                self.unpublished.borrow_mut().remove(namespace);
                if_possible(in_time(lease.publish(RESERVES_KEY, &word)).await)?;
            }
            None => _ = self.unpublished.borrow_mut().insert(namespace.into()),
        }
        Ok(())
    }

    /// The releases that overlap with `wanted`, each with the resourceVersion of its Lease if it is known by one.
    async fn overlapping(
        &self,
        run: &ReleaseRun<'_>,
        namespace: &str,
        wanted: &Reservation,
    ) -> Result<Vec<(String, Option<String>)>> {
        let leases = Collection::of::<Lease>(Some(namespace));
        let listed = if_possible(run.target.list_metadata(&leases, labelled(RESERVES_KEY)).await)?;
        let by_lease = |lease: ObjectMeta| {
            let version =
                lease.resource_version.filter(|version| !self.expired.borrow().contains(version))?;
            let (release, theirs) = lease.annotations.as_ref()?.get(RESERVES_KEY)?.split_once(' ')?;
            wanted.overlaps(&Reservation::parse(theirs)).then(|| (release.to_owned(), Some(version)))
        };
        let in_command = run.target.reservations.borrow();
        let beside =
            in_command.get(namespace).into_iter().flatten().filter(|(_, theirs)| wanted.overlaps(theirs));
        let mut found: Vec<_> = beside.map(|(release, _)| (release.clone(), None)).collect();
        found.extend(listed.into_iter().flatten().filter_map(by_lease));
        found.retain(|(release, _)| *release != run.declared.release());
        Ok(found)
    }

    /// Adds to what the run has reserved. If another run is in the way, this one is left with nothing.
    pub async fn reserve(
        &self,
        run: &ReleaseRun<'_>,
        own: &ReleaseLease,
        objects: impl IntoIterator<Item = (ObjectId, Mode)>,
    ) -> Result<Option<Rival>> {
        let mut changed = BTreeSet::new();
        if own.held().is_some() {
            changed.extend(self.unpublished.borrow().get(run.namespace()).cloned());
        }
        for (id, mode) in objects {
            let namespace = lease_namespace(&id);
            let is_valid = helm_job_api::names::is_dns_subdomain(namespace) && !id.name.is_empty();
            if is_valid && self.held.borrow_mut().entry(namespace.into()).or_default().add(&id, mode) {
                changed.insert(namespace.to_owned());
            }
        }
        for namespace in changed {
            let wanted = self.held.borrow()[&namespace].clone();
            self.publish(run, own, &namespace, &wanted).await?;
            if let Some((release, _)) = self.overlapping(run, &namespace, &wanted).await?.pop() {
                for namespace in self.held.take().into_keys() {
                    self.publish(run, own, &namespace, &Reservation::default()).await?;
                }
                self.unpublished.take();
                return Ok(Some(Rival { release, namespace, wanted }));
            }
        }
        Ok(None)
    }

    pub fn has(&self, id: &ObjectId, mode: Mode) -> bool {
        self.held.borrow().get(lease_namespace(id)).is_some_and(|held| held.has(id, mode))
    }

    /// Waits until a rival has ended or given way. Its own timeouts bound that, so this run's `timeout` does not.
    pub async fn outwait(&self, run: &ReleaseRun<'_>, rival: Rival) -> Result<()> {
        let Rival { release, namespace, wanted } = rival;
        let shown = one_line(&release);
        let longest = helm::backstop(run.spec().step_timeout());
        let mut unchanged_since = None;
        loop {
            let found = self.overlapping(run, &namespace, &wanted).await?;
            let Some((_, version)) = found.into_iter().find(|(other, _)| *other == release) else { break };
            unchanged_since.take_if(|(seen, _)| *seen != version);
            let (_, since) = unchanged_since.get_or_insert((version.clone(), Instant::now()));
            if since.elapsed() > lease::DURATION {
                self.expired.borrow_mut().extend(version);
            }
            if self.waiting_since.get_or_init(Instant::now).elapsed() > longest {
                let waited = duration::format(longest);
                let message =
                    format!("release `{shown}` was still working on an object of {run} after {waited}");
                return Err(Failure::new(
                    Reason::ReleaseBusy,
                    message,
                    "try again, or order the two with dependsOn",
                ));
            }
            run.progress()
                .waiting(format!("waiting for release `{shown}`, which is working on the same objects"));
            run.cancellation().pause(POLL).await?;
        }
        run.progress().stop_waiting();
        run.target.forget_resources();
        // Two runs that have both given way must not come back at the same moment.
        let random = hash(&format!("{run} {}", jiff::Timestamp::now()), 2);
        run.cancellation()
            .pause(Duration::from_millis(u64::from_str_radix(&random, 16).unwrap_or_default()))
            .await
    }

    /// A Lease that stays is passed over once it has expired.
    pub async fn end(&self, run: &ReleaseRun<'_>) {
        for by_release in run.target.reservations.borrow_mut().values_mut() {
            by_release.remove(&run.declared.release());
        }
        let leases = self.other_leases.take();
        let releases = futures::future::join_all(leases.values().map(|other| other.lease.release()));
        let _ = tokio::time::timeout(TIME_TO_END, releases).await;
    }
}
