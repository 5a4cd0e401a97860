//! What the API server's answer to a dry run means, and whether the real write would get the same.

use helm_job_api::{HelmChartSpec, report::cut_middle};
use serde_json::Value;

use super::{Action, Effect, Forecast, Role, Terms};
use crate::{
    cluster::{ApiError, is_about_immutable_field},
    os::redact,
    release::repair::merge::Lists,
};

const LONGEST_LINE: usize = 300;

/// Kinds that decide what else is admitted.
const GATEKEEPERS: [&str; 13] = [
    "Namespace",
    "ResourceQuota",
    "LimitRange",
    "PriorityClass",
    "RuntimeClass",
    "StorageClass",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Objection {
    /// The object is valid, and the live one cannot become it.
    Immutable,
    Invalid,
    /// It does not fit the schema of server-side apply. Client-side apply allows duplicates and unknown fields.
    Schema,
    /// Its kind is not served.
    Unserved,
    /// A webhook, a policy or a quota said no, or something that it needs is taken or missing.
    Admission,
    Rights,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    pub objection: Objection,
    /// Redacted.
    pub line: String,
}

/// The server quotes the whole of an invalid value, which may be a pod template.
fn one_line(error: &ApiError) -> String {
    let causes = error.causes.iter().filter(|cause| !cause.field.is_empty()).map(|cause| {
        let without_value =
            cause.message.rsplit_once("}: ").filter(|_| cause.message.starts_with("Invalid value"));
        format!("{}: {}", cause.field, without_value.map_or(cause.message.as_str(), |(_, problem)| problem))
    });
    let causes = causes.collect::<Vec<_>>().join("; ");
    let text = redact::text(if causes.is_empty() { &error.message } else { &causes });
    cut_middle(&text.split_whitespace().collect::<Vec<_>>().join(" "), LONGEST_LINE)
}

/// What a dry run's error says of the real write.
pub fn forecast_of(error: &ApiError) -> Forecast {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| error.message.contains(phrase));
    let objection = match error.code {
        // Its namespace or its role is yet to be made, or it has changed just now.
        404 | 409 => return Forecast::Changed,
        _ if says(&["failed calling webhook", "does not support dry run"]) => {
            return Forecast::Unknown(one_line(error));
        }
        400..500 if says(&["admission webhook", "AdmissionPolicy", "already allocated"]) => {
            Objection::Admission
        }
        400 | 500 if says(&["typed patch", "typed live"]) => Objection::Schema,
        403 if error.is_about_rights() => Objection::Rights,
        403 => Objection::Admission,
        422 if is_about_immutable_field(&error.message) => Objection::Immutable,
        400 | 413 | 422 => Objection::Invalid,
        _ => return Forecast::Unknown(one_line(error)),
    };
    Forecast::Rejected(Rejection { objection, line: one_line(error) })
}

fn mentions(node: &Value, name: &str) -> bool {
    match node {
        Value::String(text) => text == name,
        Value::Array(items) => items.iter().any(|item| mentions(item, name)),
        Value::Object(fields) => fields.iter().any(|(key, child)| key != "metadata" && mentions(child, name)),
        _ => false,
    }
}

/// In lower case, the hooks and the script that come before the release's objects, and so may clear their way.
fn text_of_preparations(effects: &[Effect], terms: &Terms, spec: &HelmChartSpec) -> String {
    let hooks = effects.iter().map(|effect| &effect.subject).filter(|subject| subject.role == Role::Hook);
    let early =
        hooks.filter(|hook| hook.document.hook().runs_at(&terms.events).any(|event| event.is_early()));
    let parts = early
        .flat_map(|hook| ["spec", "data", "stringData", "rules"].map(|part| &hook.document.value()[part]));
    let mut text: String = parts.filter(|part| !part.is_null()).map(Value::to_string).collect();
    // In a real run, the script is over by now.
    text.extend(terms.is_preview.then_some(spec.pre_install.as_str()));
    text.to_lowercase()
}

/// Whether something else in the run may change the server's mind.
fn may_pass(
    rejected: &Effect,
    rejection: &Rejection,
    effects: &[Effect],
    terms: &Terms,
    preparations: &str,
) -> bool {
    let document = &rejected.subject.document;
    let is_custom = rejected.subject.lists() == Lists::Whole;
    let prepares = |words: &[&str]| words.iter().any(|word| preparations.contains(&word.to_lowercase()));
    let mut others = effects
        .iter()
        .filter(|other| other.action != Action::Unchanged && other.subject.id != rejected.subject.id);
    let is_needed = |Effect { action, subject }: &Effect| {
        let name = subject.document.name();
        let is_new = *action == Action::Create;
        GATEKEEPERS.contains(&subject.document.kind())
            || rejection.line.contains(name) && (is_new || name != document.name())
            || is_new && mentions(document.value(), name)
            || subject.document.kind() == "Service" && document.kind() == "Service"
    };
    match rejection.objection {
        Objection::Immutable => prepares(&["delete"]) && prepares(&[document.name(), document.kind()]),
        Objection::Invalid | Objection::Schema => {
            terms.follows_dependencies
                || is_custom && (terms.follows_changes || prepares(&["crd", "CustomResourceDefinition"]))
        }
        // Helm needs the kind before it runs any hook.
        Objection::Unserved => terms.is_preview && (terms.follows_changes || prepares(&["kubectl", "helm"])),
        Objection::Admission => {
            let lacks_something =
                ["not found", "not exist"].iter().any(|phrase| rejection.line.contains(phrase));
            // A release that has a policy of its own may change the policy's code or parameters.
            let has_policy = effects.iter().any(|other| {
                ["Admission", "Webhook"].iter().any(|word| other.subject.document.kind().contains(word))
            });
            terms.follows_changes
                || has_policy
                || lacks_something && !preparations.is_empty()
                || others.any(is_needed)
        }
        Objection::Rights => {
            terms.is_preview || others.any(|other| other.subject.id.group == "rbac.authorization.k8s.io")
        }
    }
}

/// Turns each rejection that may rest on something else in the run into an open question.
pub(super) fn doubt_dependent(effects: &mut [Effect], terms: &Terms, spec: &HelmChartSpec) {
    let preparations = std::cell::OnceCell::new();
    for index in 0..effects.len() {
        let effect = &effects[index];
        let Forecast::Rejected(rejection) = &effect.subject.forecast else { continue };
        let preparations = preparations.get_or_init(|| text_of_preparations(effects, terms, spec));
        let is_deletion_or_recreation = matches!(effect.action, Action::Delete | Action::Replace);
        if !is_deletion_or_recreation && may_pass(effect, rejection, effects, terms, preparations) {
            effects[index].subject.forecast = Forecast::Unknown(rejection.line.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Objection::*, *};

    #[test]
    fn only_a_verdict_on_the_object_is_a_rejection() {
        for (code, message, expected) in [
            (422, r#"Job.batch "a" is invalid: spec.template: field is immutable"#, Some(Immutable)),
            (422, r#"Service "a" is invalid: spec.ports: Required value"#, Some(Invalid)),
            (422, "Invalid value: 30080: provided port is already allocated", Some(Admission)),
            (400, r#"admission webhook "w" denied the request: no"#, Some(Admission)),
            (403, r#"pods "a" is forbidden: exceeded quota: q"#, Some(Admission)),
            (403, r#"User "u" cannot patch resource "jobs" in API group "batch""#, Some(Rights)),
            (500, "failed to create typed patch object: .spec.x: field not declared", Some(Schema)),
            (500, r#"Internal error occurred: failed calling webhook "w": connection refused"#, None),
            (400, r#"admission webhook "w" does not support dry run"#, None),
            (404, r#"namespaces "later" not found"#, None),
            (503, "the server is currently unable to handle the request", None),
        ] {
            let found = match forecast_of(&ApiError::new(code, message)) {
                Forecast::Rejected(rejection) => Some(rejection.objection),
                _ => None,
            };
            assert_eq!(found, expected, "{message}");
        }
    }
}
