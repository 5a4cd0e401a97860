//! What a run needs before it writes: rights, the release's ownership, an approval and the Lease.

use std::time::Duration;

use helm_job_api::{Reason, names::hash, report::PlanInfo, status::Action};
use serde_json::{Value, json};

use super::{Releases, Run, records::Record};
use crate::{
    names::{OWNER, OWNER_NAMESPACE, TAKEN_FROM, UNFINISHED},
    store::{Kind, Object, Store, items, number, text},
};

impl Run {
    fn is_bound_by(&self, binding: &Object) -> bool {
        let home = self.declared().namespace;
        items(&binding.json["subjects"])
            .iter()
            .any(|it| it["name"] == *self.account && it["namespace"] == home)
    }

    fn is_cluster_admin(&self, store: &Store) -> bool {
        self.declared().has_given_account()
            || store.all(Kind::ClusterRoleBinding).any(|it| self.is_bound_by(it))
    }

    /// Any binding counts: the fake does not read roles.
    fn may_enter(&self, store: &Store, namespace: &str) -> bool {
        store.starting_with(Kind::RoleBinding.key(namespace, "")).any(|binding| self.is_bound_by(binding))
            || self.is_cluster_admin(store)
    }

    /// Why the run cannot reach its release.
    pub(super) fn obstacle(&self, store: &Store, releases: &Releases) -> Option<Reason> {
        let declared = self.declared();
        let release = declared.release();
        let is_apply = matches!(self.action, Action::Apply | Action::Check);
        let mut namespaces = vec![declared.namespace.to_owned()];
        if !release.is_remote() && self.request["namespaceAwaitsApproval"] != true {
            namespaces.push(release.namespace.clone());
        }
        namespaces.extend(declared.values_from().filter(|_| is_apply).map(|key| key.namespace));
        let needs_cluster = is_apply && !release.is_remote() && declared.spec["rbac"]["scope"] == "Cluster";
        let has_rights = store.get(&Kind::ServiceAccount.key(declared.namespace, &self.account)).is_some()
            && namespaces.iter().all(|namespace| self.may_enter(store, namespace))
            && (!needs_cluster || self.is_cluster_admin(store));
        if !has_rights {
            return Some(Reason::Forbidden);
        }
        (release.is_remote() && store.now < releases.remote_down_until).then_some(Reason::ClusterUnreachable)
    }

    pub(super) fn has_predecessor(&self, owner: &str) -> bool {
        items(&self.request["predecessors"]).iter().any(|other| other == owner)
    }

    pub(super) fn has_other_owner(&self, newest: &Record, store: &Store) -> bool {
        let may_exist = |owner: &String| {
            let (namespace, name) = owner.split_once('/').unwrap_or_default();
            !self.may_enter(store, namespace) || store.get(&Kind::HelmChart.key(namespace, name)).is_some()
        };
        let other = newest.owner().filter(|owner| *owner != self.declared().identity());
        other.is_some_and(|owner| !self.has_predecessor(&owner) && may_exist(&owner))
    }

    pub(super) fn is_owned_by_other(&self, newest: Option<&Record>, store: &Store) -> bool {
        let declared = self.declared();
        let identity = declared.identity();
        let Some(record) = newest.filter(|record| record.owner().as_ref() != Some(&identity)) else {
            return false;
        };
        if declared.spec["adopt"] == true && record.0.label(TAKEN_FROM) != Some(&hash(&identity, 32)) {
            return false;
        }
        self.has_other_owner(record, store)
            || declared.spec["adopt"] != true && record.contents().chart != declared.chart_name()
    }

    /// The labels that say whose the release is after this run.
    pub(super) fn owner_labels(&self, newest: Option<&Record>) -> Value {
        let declared = self.declared();
        let mut labels = json!({OWNER: declared.name, OWNER_NAMESPACE: declared.namespace});
        if let Some(owner) = newest.and_then(Record::owner).filter(|owner| *owner != declared.identity()) {
            let is_taken = declared.spec["adopt"] == true && !self.has_predecessor(&owner);
            labels[TAKEN_FROM] = json!(is_taken.then(|| hash(&owner, 32)));
        }
        labels
    }

    /// Whether the run must stop at its plan, which then goes into the report. `inputs` says what it would do.
    pub(super) fn awaits_approval(&mut self, inputs: &str, newest: Option<&Record>) -> bool {
        if self.declared().spec["approval"] != "Manual" {
            return false;
        }
        let revision = newest.map_or(0, Record::revision);
        let plan = PlanInfo {
            update: 1,
            revision,
            inputs: hash(inputs, 32),
            digest: hash(&format!("{inputs} {revision} {:?}", newest.map(Record::status)), 32),
            ..PlanInfo::default()
        };
        let approval = &self.request["approval"];
        let approved = &approval["plan"];
        let is_continued = match u64::from(revision).cmp(&number(&approved["revision"])) {
            std::cmp::Ordering::Less => false,
            std::cmp::Ordering::Equal => approval["isRetry"] == true,
            std::cmp::Ordering::Greater => {
                newest.is_some_and(|record| record.0.label(UNFINISHED) == Some(&revision.to_string()))
            }
        };
        if approved["digest"] == *plan.digest || approved["inputs"] == *plan.inputs && is_continued {
            return false;
        }
        self.plan = Some(plan);
        true
    }

    pub(super) fn timeout(&self) -> Duration {
        helm_job_api::duration::parse(text(&self.declared().spec["timeout"])).expect("a spec has a timeout")
    }

    /// If the Lease is another run's, this one tries again in a second.
    pub(super) fn take_lease(&mut self, store: &Store, releases: &mut Releases) -> bool {
        self.due = store.now + Duration::from_secs(1);
        *releases.leases.entry(self.declared().release()).or_insert(self.index) == self.index
    }

    /// How a run ends that has waited long enough for the Lease.
    pub(super) fn give_up(&self, store: &Store) -> Option<Reason> {
        (store.now > self.started + self.timeout()).then_some(Reason::ReleaseBusy)
    }
}
