//! Actions that nobody intends.

use std::time::Duration;

use super::{delete, nth_of};
use crate::{
    cluster::{Cluster, Controller},
    history::{PodLoss, RequestFault, Watch},
    names::HELMCHART_UID,
    store::{Kind, Store, Time, items},
    world::World,
};

/// One that has not ended, if there is any.
pub fn delete_job(store: &mut Store, nth: usize) -> Option<String> {
    let jobs = Vec::from_iter(store.all(Kind::Job).cloned());
    let open =
        Vec::from_iter(jobs.iter().filter(|job| items(&job.status()["conditions"]).is_empty()).cloned());
    delete(store, &nth_of(&open, nth).or(nth_of(&jobs, nth))?.key)
}

pub fn delete_input(store: &mut Store, nth: usize) -> Option<String> {
    let inputs = store.all(Kind::Secret).filter(|secret| secret.label(HELMCHART_UID).is_some());
    let input = nth_of(&Vec::from_iter(inputs.cloned()), nth)?;
    delete(store, &input.key)
}

impl World {
    pub(super) fn lag(&mut self, watch: Watch, seconds: u64) -> Option<String> {
        self.watches.lag(watch, Duration::from_secs(seconds), self.now());
        Some(format!("the watch of {watch:?} lags by {seconds} s for a minute"))
    }

    pub(super) fn break_watch(&mut self, watch: Watch, has_expired: bool) -> Option<String> {
        self.watches.cut(watch, has_expired, &self.cluster.store);
        Some(format!("the watch of {watch:?} {}", if has_expired { "expires" } else { "breaks" }))
    }

    pub(super) fn sabotage(&mut self, after: u32, only_writes: bool, fault: RequestFault) -> Option<String> {
        self.link.traps.push((after, only_writes, fault));
        Some(format!(
            "{fault:?} awaits the operator after {after} {}",
            if only_writes { "writes" } else { "requests" }
        ))
    }

    pub(super) fn restart(&mut self, down_seconds: u64) -> Option<String> {
        self.link.crash(self.now() + Duration::from_secs(down_seconds));
        Some(format!("the operator is killed, and is back in {down_seconds} s"))
    }

    pub(super) fn lose_pod(&mut self, nth: usize, loss: PodLoss) -> Option<String> {
        let Cluster { store, runners, kubelet, .. } = &mut self.cluster;
        let pod = nth_of(&kubelet.live_pods(), nth)?;
        kubelet.lose(&pod, loss, store, runners);
        self.cluster.schedule(Controller::Kubelet, self.now());
        Some(format!("lose {} ({loss:?})", pod.key))
    }

    pub(super) fn outage(&mut self, is_remote_cluster: bool, seconds: u64) -> Option<String> {
        let until = self.now() + Duration::from_secs(seconds);
        let releases = &mut self.cluster.runners.releases;
        if is_remote_cluster {
            releases.remote_down_until = until;
            return Some(format!("the other cluster is down for {seconds} s"));
        }
        releases.source_down_until = until;
        Some(format!("the charts' source is down for {seconds} s"))
    }

    pub(super) fn add_uncounted_quota(&mut self, seconds: u64) -> Option<String> {
        self.cluster.store.quota_unknown_until = self.now() + Duration::from_secs(seconds);
        Some(format!("a new quota is not counted for {seconds} s"))
    }

    pub(super) fn deny_egress(&mut self, seconds: u64) -> Option<String> {
        self.cluster.runners.releases.egress_denied_until = self.now() + Duration::from_secs(seconds);
        Some(format!("new pods cannot reach the API server for {seconds} s"))
    }

    /// Gives the time from which the operator sees the cluster as it is.
    pub fn end_faults(&mut self) -> Time {
        let now = self.now();
        let Cluster { store, runners, kubelet, .. } = &mut self.cluster;
        store.job_quota = None;
        store.quota_unknown_until = now;
        runners.releases.source_down_until = now;
        runners.releases.remote_down_until = now;
        runners.releases.egress_denied_until = now;
        kubelet.remove_lost_nodes(store);
        self.receiver.fault = None;
        self.link.traps.clear();
        self.link.recurring = None;
        self.tell("the faults end".into());
        super::restore_receiver(&mut self.cluster.store);
        self.watches.end_lags(now).max(self.link.down_until)
    }
}
