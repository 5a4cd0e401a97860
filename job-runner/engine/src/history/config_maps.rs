//! Releases that helm keeps in ConfigMaps (`HELM_DRIVER=configmap`). To us, and to helm without that variable, they
//! would seem not to be installed.

use helm_job_api::release_record;
use job_runner_core::{
    Failure, Result,
    address::Collection,
    api_error::unless_forbidden,
    failure::Kind,
    record::{Record, Status, record_in},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::ObjectMeta;

use crate::cluster::{Reader, labelled};

/// A jq program that makes a Secret of each record.
const AS_SECRETS: &str = r#".items[] | {apiVersion, kind: "Secret", type: "helm.sh/release.v1", metadata: (.metadata | {name, namespace, labels}), stringData: .data}"#;

fn is_installed_by(config_maps: &[ObjectMeta], name: &str) -> bool {
    let records = config_maps.iter().filter_map(|metadata| record_in(metadata, name));
    let newest: Option<Record> = records.max_by_key(|record| record.revision);
    newest.is_some_and(|record| record.status != Status::Uninstalled)
}

/// `false` also if the account may not list ConfigMaps.
pub async fn is_in_config_maps(cluster: &Reader, namespace: &str, name: &str) -> Result<bool> {
    let config_maps = Collection::of::<ConfigMap>(Some(namespace));
    let listed = cluster.list_metadata(&config_maps, labelled(&release_record::selector(name))).await;
    Ok(unless_forbidden(listed)?.is_some_and(|found| is_installed_by(&found, name)))
}

pub fn stored_in_config_maps(namespace: &str, name: &str) -> Failure {
    let message = format!(
        "release `{namespace}/{name}` has its records in ConfigMaps, and only releases stored in Secrets are supported"
    );
    let records = format!("configmaps -n {namespace} -l {}", release_record::selector(name));
    let hint = format!(
        "stop setting HELM_DRIVER for it, and move its records: \
         `kubectl get {records} -o json | jq '{AS_SECRETS}' | kubectl create -f - && kubectl delete {records}`"
    );
    Failure::invalid(message, hint).of_kind(Kind::StoredInConfigMaps)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_record_says_whether_the_release_is_installed() {
        let record = |(name, revision, status): &(&str, u32, &str)| ObjectMeta {
            name: Some(format!("sh.helm.release.v1.{name}.v{revision}")),
            labels: Some(
                [("version".into(), revision.to_string()), ("status".into(), status.to_string())].into(),
            ),
            ..ObjectMeta::default()
        };
        for (records, expected) in [
            (&[][..], false),
            (&[("app", 1, "deployed")], true),
            (&[("app", 1, "failed")], true),
            (&[("app", 10, "uninstalled"), ("app", 9, "superseded")], false),
            (&[("app", 1, "uninstalled"), ("app", 2, "pending-install")], true),
            (&[("copy-of-app", 1, "deployed")], false),
        ] {
            assert_eq!(
                is_installed_by(&Vec::from_iter(records.iter().map(record)), "app"),
                expected,
                "{records:?}"
            );
        }
    }
}
