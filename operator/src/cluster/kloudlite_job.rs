//! Finding a Job that Kloudlite's operator still has running.

use k8s_openapi::api::batch::v1::Job;
use kube::{Api, Client, ResourceExt, core::ObjectMeta};

use crate::model::{names::Key, slim::Slim, views::JobView};

/// The name of an unfinished Job that Kloudlite started for this HelmChart or HelmPipeline. Its helm
/// holds no Lease, so nothing else keeps a runner from writing beside it.
pub async fn running(client: &Client, owner: &ObjectMeta) -> kube::Result<Option<String>> {
    let Key { namespace, name } = Key::of(owner);
    let jobs = Api::<Slim<Job>>::namespaced(client.clone(), &namespace);
    for name in [format!("{name}-helmchart-job"), format!("helm-job-{name}"), format!("{name}-pipeline-job")]
    {
        let is_owned =
            |job: &Job| job.owner_references().iter().any(|by| Some(&by.uid) == owner.uid.as_ref());
        if jobs
            .get_opt(&name)
            .await?
            .map(|Slim(job)| job)
            .filter(is_owned)
            .is_some_and(|job| JobView::of(job).ended.is_none())
        {
            return Ok(Some(name));
        }
    }
    Ok(None)
}
