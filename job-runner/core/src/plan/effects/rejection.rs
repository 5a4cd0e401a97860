//! What the API server's answer to a dry run means.

use helm_job_api::report::cut_middle;

use super::DryRunOutcome;
use crate::{
    api_error::{ApiError, is_about_immutable_field},
    redact,
};

const LONGEST_LINE: usize = 300;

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
    /// Another Service has its port or address.
    Allocated,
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
pub fn outcome_of(error: &ApiError) -> DryRunOutcome {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| error.message.contains(phrase));
    let objection = match error.code {
        // Its namespace or its role is yet to be made, or it has changed just now.
        404 | 409 => return DryRunOutcome::Changed,
        _ if says(&["failed calling webhook", "does not support dry run"]) => {
            return DryRunOutcome::Unknown(one_line(error));
        }
        400..500 if says(&["admission webhook", "AdmissionPolicy"]) => Objection::Admission,
        400..500 if says(&["already allocated"]) => Objection::Allocated,
        400 | 500 if says(&["typed patch", "typed live"]) => Objection::Schema,
        500 if says(&["failed to convert new object"]) => Objection::Invalid,
        403 if error.is_about_rights() => Objection::Rights,
        403 => Objection::Admission,
        422 if is_about_immutable_field(&error.message) => Objection::Immutable,
        400 | 413 | 422 => Objection::Invalid,
        _ => return DryRunOutcome::Unknown(one_line(error)),
    };
    DryRunOutcome::Rejected(Rejection { objection, line: one_line(error) })
}

#[cfg(test)]
mod tests {
    use super::{Objection::*, *};

    #[test]
    fn only_a_verdict_on_the_object_is_a_rejection() {
        for (code, message, expected) in [
            (422, r#"Job.batch "a" is invalid: spec.template: field is immutable"#, Some(Immutable)),
            (422, r#"Service "a" is invalid: spec.ports: Required value"#, Some(Invalid)),
            (422, "Invalid value: 30080: provided port is already allocated", Some(Allocated)),
            (400, r#"admission webhook "w" denied the request: no"#, Some(Admission)),
            (403, r#"pods "a" is forbidden: exceeded quota: q"#, Some(Admission)),
            (403, r#"User "u" cannot patch resource "jobs" in API group "batch""#, Some(Rights)),
            (500, "failed to create typed patch object: .spec.x: field not declared", Some(Schema)),
            (
                500,
                "failed to convert new object (n/a) to proper version: quantities must match",
                Some(Invalid),
            ),
            (500, r#"Internal error occurred: failed calling webhook "w": connection refused"#, None),
            (400, r#"admission webhook "w" does not support dry run"#, None),
            (404, r#"namespaces "later" not found"#, None),
            (503, "the server is currently unable to handle the request", None),
        ] {
            let found = match outcome_of(&ApiError::new(code, message)) {
                DryRunOutcome::Rejected(rejection) => Some(rejection.objection),
                _ => None,
            };
            assert_eq!(found, expected, "{message}");
        }
    }
}
