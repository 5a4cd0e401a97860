//! What this account may do.

use helm_job_api::Reason;
use job_runner_core::{
    Failure, address::Collection, api_error::ApiResult, failure::Kind, formats::manifest::text_at,
};
use k8s_openapi::api::{
    authentication::v1::SelfSubjectReview,
    authorization::v1::{
        ResourceAttributes, ResourceRule, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
        SelfSubjectRulesReview, SelfSubjectRulesReviewSpec,
    },
};
use serde_json::{Value, json};

use super::{Reader, STARTUP};

pub struct Rules(Vec<ResourceRule>);

impl Rules {
    /// On every object of a resource.
    pub fn allow(&self, verb: &str, group: &str, resource: &str) -> bool {
        let has = |listed: &[String], wanted| listed.iter().any(|it| it == wanted || it == "*");
        self.0.iter().any(|rule| {
            has(&rule.verbs, verb)
                && has(rule.api_groups.as_deref().unwrap_or_default(), group)
                && has(rule.resources.as_deref().unwrap_or_default(), resource)
                && rule.resource_names.as_ref().is_none_or(Vec::is_empty)
        })
    }
}

impl Reader {
    /// Whether this account may use a verb on a resource, or `resource/subresource`, in the whole cluster. An empty name
    /// means all.
    pub async fn may(&self, verb: &str, group: &str, resource: &str, name: &str) -> ApiResult<bool> {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let [verb, group, resource, subresource, name] =
            [verb, group, resource, subresource, name].map(|text| Some(text.into()));
        self.review(ResourceAttributes { verb, group, resource, subresource, name, ..Default::default() })
            .await
    }

    /// What keeps this account from moving a CRD's objects out of a stored version, as a line for a message.
    pub async fn lack_of_right_to_migrate(&self, crd: &Value) -> ApiResult<Option<String>> {
        let [group, plural, name] =
            ["/spec/group", "/spec/names/plural", "/metadata/name"].map(|pointer| text_at(crd, pointer));
        for (verb, group, resource, name) in [
            ("list", group, plural, ""),
            ("patch", group, plural, ""),
            ("patch", "apiextensions.k8s.io", "customresourcedefinitions/status", name),
        ] {
            if !self.may(verb, group, resource, name).await? {
                return Ok(Some(format!(
                    "to drop a stored version, the account must be able to {verb} {resource} in the whole cluster"
                )));
            }
        }
        Ok(None)
    }

    /// Whether this account may use a verb on one Secret. No rule can limit `create` by name.
    pub async fn may_on_secret(&self, verb: &str, namespace: &str, name: &str) -> ApiResult<bool> {
        let [verb, resource, namespace, name] =
            [verb, "secrets", namespace, if verb == "create" { "" } else { name }]
                .map(|text| Some(text.into()));
        self.review(ResourceAttributes { verb, resource, namespace, name, ..Default::default() }).await
    }

    /// What this account may do in a namespace. Empty unless the API server knows all of that, as with RBAC alone.
    pub async fn rules_in(&self, namespace: &str) -> Rules {
        let spec = SelfSubjectRulesReviewSpec { namespace: Some(namespace.into()) };
        let question = json!(SelfSubjectRulesReview { spec, ..Default::default() }).to_string();
        let reviews = Collection::of::<SelfSubjectRulesReview>(None).request();
        let ask = async { self.send(reviews.create(&Default::default(), question.into())?).await };
        let status = ask.await.ok().and_then(|review: SelfSubjectRulesReview| review.status);
        Rules(status.filter(|it| !it.incomplete).map(|it| it.resource_rules).unwrap_or_default())
    }

    /// The name that the API server knows this account by.
    pub async fn own_name(&self) -> ApiResult<String> {
        let reviews = Collection::of::<SelfSubjectReview>(None).request();
        let question = json!(SelfSubjectReview::default()).to_string();
        let review: SelfSubjectReview =
            self.send(reviews.create(&Default::default(), question.into())?).await?;
        Ok(review.status.and_then(|status| status.user_info?.username).unwrap_or_default())
    }

    async fn review(&self, attributes: ResourceAttributes) -> ApiResult<bool> {
        let spec =
            SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
        let question = json!(SelfSubjectAccessReview { spec, ..Default::default() }).to_string();
        let reviews = Collection::of::<SelfSubjectAccessReview>(None).request();
        let review: SelfSubjectAccessReview =
            self.send(reviews.create(&Default::default(), question.into())?).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }

    /// Gives a failure a hint that fits a pod. Makes a refusal retryable that would otherwise stall a HelmChart for
    /// good, and that another Job may not meet.
    pub async fn as_seen_from_job(&self, failure: Failure) -> Failure {
        match &failure.kind {
            Kind::TokenRejected => {
                let hint = "the Job's pod or account was deleted, or the API server was starting; another run gets a new token";
                Failure { hint: hint.into(), retryable: true, ..failure }
            }
            Kind::NoAnswer => {
                let hint = "if the API server is up, let the Job's pod reach it: under a default-deny NetworkPolicy it \
                    needs an egress rule for the addresses and ports of `kubectl get endpointslice kubernetes -n default`";
                Failure { hint: hint.into(), ..failure }
            }
            Kind::Denied(access) if failure.reason == Reason::Forbidden => {
                tokio::time::sleep(STARTUP).await;
                let hint = "the API server refused this only for a moment; try again";
                match self.review((**access).clone()).await {
                    Ok(false) => failure,
                    _ => Failure::new(Reason::ClusterUnreachable, failure.message, hint),
                }
            }
            _ => failure,
        }
    }
}
