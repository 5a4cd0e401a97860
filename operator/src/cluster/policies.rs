//! Whether the admission policies are installed that approvals rest on.

use std::time::Duration;

use helm_job_api::answer;
use kube::{Client, core::Request};
use serde_json::Value;
use tokio::time::{Instant, sleep};

/// Refuses an `approved-by` that is not the caller's name.
const OF_NAMES: &str = "helm-job-operator-approvers";
/// Demands the verb `approve`.
const OF_VERB: &str = "helm-job-operator-approve-verb";
/// Helm creates the policies after the Deployment.
const INSTALL_TIME: Duration = Duration::from_secs(10);

#[derive(PartialEq)]
enum State {
    Enforced,
    Missing,
    /// The operator may not read it, as with `watchNamespace`.
    Hidden,
}

async fn state(client: &Client, name: &str) -> kube::Result<State> {
    let get = async |resource: &str| {
        let request = Request::new(format!("/apis/admissionregistration.k8s.io/v1/{resource}"))
            .get(name, &Default::default());
        client.request::<Value>(request.map_err(kube::Error::BuildRequest)?).await
    };
    let denies = |binding: &Value| {
        binding["spec"]["policyName"] == name
            && helm_job_api::json::each(&binding["spec"]["validationActions"]).any(|action| action == "Deny")
    };
    match async {
        get("validatingadmissionpolicies").await.and(get("validatingadmissionpolicybindings").await)
    }
    .await
    {
        Ok(binding) if denies(&binding) => Ok(State::Enforced),
        Ok(_) => Ok(State::Missing),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(State::Missing),
        Err(kube::Error::Api(status)) if status.code == 403 => Ok(State::Hidden),
        Err(error) => Err(error),
    }
}

pub async fn are_names_checked(client: &Client) -> kube::Result<bool> {
    Ok(state(client, OF_NAMES).await? == State::Enforced)
}

/// For `--require-approve-verb`. Only admission can enforce that, so without its policies the operator does not start.
pub async fn require_verb(client: &Client) -> Result<(), String> {
    let started = Instant::now();
    for name in [OF_NAMES, OF_VERB] {
        let problem = loop {
            let problem = match state(client, name).await {
                Ok(State::Enforced) => break None,
                Ok(State::Missing) => "is not installed with a binding that denies".into(),
                Ok(State::Hidden) => "is not one that this operator may read".into(),
                Err(error) => format!("cannot be read: {}", answer::cause(&error)),
            };
            if started.elapsed() > INSTALL_TIME {
                break Some(problem);
            }
            sleep(Duration::from_millis(500)).await;
        };
        if let Some(problem) = problem {
            return Err(format!(
                "approvals.requireVerb (--require-approve-verb) needs the ValidatingAdmissionPolicy `{name}`, which \
                 {problem}\nhint: install the chart without watchNamespace, or leave requireVerb off"
            ));
        }
    }
    Ok(())
}
