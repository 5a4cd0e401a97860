//! The one Deployment of a release in the home cluster, which has the release's name.

use serde_json::json;

use super::Releases;
use crate::{
    declared::Release,
    store::{Kind, Store},
};

impl Release {
    pub fn is_healthy(&self, store: &Store, releases: &Releases) -> bool {
        self.newest(store).is_some_and(|newest| newest.status() == "deployed")
            && !releases.unhealthy.contains(self)
    }

    /// Makes it as healthy as the release is, or deletes it if that is gone.
    pub fn update_workload(&self, store: &mut Store, releases: &Releases) {
        let key = Kind::Deployment.key(&self.namespace, &self.name);
        if self.is_remote() {
            return;
        }
        if self.newest(store).is_none() {
            return store.discard(&key);
        }
        let marks =
            json!({"meta.helm.sh/release-name": self.name, "meta.helm.sh/release-namespace": self.namespace});
        let available = u8::from(self.is_healthy(store, releases));
        let workload = json!({
            "metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": marks},
            "spec": {"replicas": 1},
            "status": {"replicas": 1, "updatedReplicas": 1, "availableReplicas": available},
        });
        // Its namespace may be on its way out.
        let _ = store.patch(&key, &workload, false).or_else(|_| store.create(&key, workload));
    }
}
