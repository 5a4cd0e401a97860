//! A Kubernetes Lease as a lock, for leader election and for one writer per release.
//!
//! Every write carries a resourceVersion. A lease counts as expired only after this process has seen
//! it unchanged for its whole duration, so clocks need not agree.

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{
    Api, Client,
    api::{DeleteParams, ObjectMeta, PostParams, Preconditions},
};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout_at},
};

/// A lease that is unchanged for this long has no holder.
pub const DURATION: Duration = Duration::from_secs(15);
const RENEW_EVERY: Duration = Duration::from_secs(3);
/// Shorter than `DURATION`, so that a cut-off holder stops before another starts.
const GIVE_UP_AFTER: Duration = Duration::from_secs(11);
/// From the start of a renewal. The rest of `DURATION` is for a write that is already on its way.
const SAFE_FOR: Duration = Duration::from_secs(13);

pub struct LeaseLock {
    api: Api<Lease>,
    name: String,
    holder: String,
    /// Another holder's resourceVersion, and when it was first seen.
    seen: Option<(String, Instant)>,
    saw_renewal: bool,
    has_tried: bool,
}

pub enum Attempt {
    Acquired(Box<HeldLease>),
    HeldBy(String),
}

pub struct HeldLease {
    api: Api<Lease>,
    name: String,
    holder: String,
    acquired: Instant,
    /// As this holder last wrote it, unless a write has failed since. The lock serialises its writes.
    written: Mutex<Option<Lease>>,
    /// The annotations of an expired holder, which stay on the lease until they are replaced.
    pub inherited: BTreeMap<String, String>,
}

type Edit<'a> = &'a (dyn Fn(&mut ObjectMeta) + Sync);

fn now() -> Option<MicroTime> {
    Some(MicroTime(jiff::Timestamp::now()))
}

fn holder_of(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

fn is_conflict(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 409)
}

impl LeaseLock {
    /// `holder` must be unique to this process.
    pub fn new(client: Client, namespace: &str, name: &str, holder: &str) -> Self {
        Self {
            api: Api::namespaced(client, namespace),
            name: name.into(),
            holder: holder.into(),
            seen: None,
            saw_renewal: false,
            has_tried: false,
        }
    }

    /// Takes the lease if it is free or expired. Call it again to wait.
    pub async fn try_acquire(&mut self) -> kube::Result<Attempt> {
        // Most often there is none, and then one request does.
        if !std::mem::replace(&mut self.has_tried, true)
            && let Ok(taken @ Attempt::Acquired(_)) = self.take(None, Instant::now()).await
        {
            return Ok(taken);
        }
        let started = Instant::now();
        self.take(self.api.get_opt(&self.name).await?, started).await
    }

    async fn take(&mut self, found: Option<Lease>, acquired: Instant) -> kube::Result<Attempt> {
        let mut lease = match found {
            Some(lease) if !self.is_free(&lease) => return Ok(Attempt::HeldBy(holder_of(&lease).into())),
            Some(lease) => lease,
            None => Lease {
                metadata: ObjectMeta { name: Some(self.name.clone()), ..Default::default() },
                spec: None,
            },
        };
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.holder.clone()),
            lease_duration_seconds: Some(DURATION.as_secs() as i32),
            acquire_time: now(),
            renew_time: now(),
            ..LeaseSpec::default()
        });
        let written = match lease.metadata.resource_version {
            Some(_) => self.api.replace(&self.name, &PostParams::default(), &lease).await,
            None => self.api.create(&PostParams::default(), &lease).await,
        };
        match written {
            Ok(lease) => Ok(Attempt::Acquired(Box::new(HeldLease {
                api: self.api.clone(),
                name: self.name.clone(),
                holder: self.holder.clone(),
                acquired,
                inherited: lease.metadata.annotations.clone().unwrap_or_default(),
                written: Mutex::new(Some(lease)),
            }))),
            Err(error) if is_conflict(&error) => Ok(Attempt::HeldBy("another process".into())),
            Err(error) => Err(error),
        }
    }

    /// Whether the lease has changed between attempts, which shows that its holder is alive.
    pub fn saw_renewal(&self) -> bool {
        self.saw_renewal
    }

    fn is_free(&mut self, lease: &Lease) -> bool {
        let version = lease.metadata.resource_version.clone().unwrap_or_default();
        self.saw_renewal |= self.seen.take_if(|(seen, _)| *seen != version).is_some();
        let (_, since) = self.seen.get_or_insert((version, Instant::now()));
        holder_of(lease).is_empty() || holder_of(lease) == self.holder || since.elapsed() >= DURATION
    }
}

impl HeldLease {
    /// Renews the lease and returns only when it is lost; the caller must then stop writing.
    pub async fn keep(&self) {
        self.keep_with(|_| {}).await;
    }

    /// When the holder must have stopped writing, unless the lease is renewed.
    pub fn first_deadline(&self) -> Instant {
        self.acquired + SAFE_FOR
    }

    /// As [`Self::keep`], and gives `extend` the new deadline after each renewal.
    pub async fn keep_with(&self, mut extend: impl FnMut(Instant)) {
        let mut renewed = self.acquired;
        loop {
            sleep(RENEW_EVERY).await;
            let started = Instant::now();
            match timeout_at(renewed + GIVE_UP_AFTER, self.update(&|_| {})).await {
                Ok(Ok(true)) => {
                    renewed = started;
                    extend(renewed + SAFE_FOR);
                }
                Ok(Err(error)) if renewed.elapsed() + RENEW_EVERY < GIVE_UP_AFTER => {
                    tracing::warn!(
                        lease = self.name,
                        error = crate::answer::cause(&error),
                        "cannot renew the lease"
                    );
                }
                _ => return,
            }
        }
    }

    /// Leaves a note for whoever takes over if this holder dies. False if the lease is lost.
    pub async fn annotate(&self, key: &str, value: &str) -> kube::Result<bool> {
        self.update(&|meta| drop(meta.annotations.get_or_insert_default().insert(key.into(), value.into())))
            .await
    }

    /// The same, with a label of that key, by which others can list it.
    pub async fn publish(&self, key: &str, value: &str) -> kube::Result<bool> {
        let change = |meta: &mut ObjectMeta| {
            meta.labels.get_or_insert_default().insert(key.into(), "true".into());
            meta.annotations.get_or_insert_default().insert(key.into(), value.into());
        };
        self.update(&change).await
    }

    /// Deletes the lease, if it is still ours, so that the next holder need not wait.
    pub async fn release(&self) -> kube::Result<()> {
        let delete = async |lease: Lease| {
            let ObjectMeta { resource_version, uid, .. } = lease.metadata;
            let params = DeleteParams::default().preconditions(Preconditions { resource_version, uid });
            self.api.delete(&self.name, &params).await.map(drop)
        };
        let mut written = self.written.lock().await;
        if let Some(lease) = written.take()
            && delete(lease).await.is_ok()
        {
            return Ok(());
        }
        let Some(lease) = self.read().await? else { return Ok(()) };
        delete(lease).await
    }

    async fn read(&self) -> kube::Result<Option<Lease>> {
        Ok(self.api.get_opt(&self.name).await?.filter(|lease| holder_of(lease) == self.holder))
    }

    async fn replace(&self, mut lease: Lease, change: Edit<'_>) -> kube::Result<Lease> {
        lease.spec.get_or_insert_default().renew_time = now();
        change(&mut lease.metadata);
        self.api.replace(&self.name, &PostParams::default(), &lease).await
    }

    /// The UID in what was last written keeps this from making a lease anew that someone has deleted.
    async fn update(&self, change: Edit<'_>) -> kube::Result<bool> {
        let mut written = self.written.lock().await;
        if let Some(lease) = written.take() {
            *written = self.replace(lease, change).await.ok();
        }
        if written.is_none()
            && let Some(lease) = self.read().await?
        {
            *written = Some(self.replace(lease, change).await?);
        }
        Ok(written.is_some())
    }
}
