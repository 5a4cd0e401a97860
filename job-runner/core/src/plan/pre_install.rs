//! Which refusals stop a run before its `preInstall`. A script may be there to clear one, as by labelling an object.

use helm_job_api::Reason;

use crate::{Failure, failure::Kind};

/// kubectl's verbs for an object that exists, and signs of a program that could do anything.
const SIGNS_OF_CHANGE: [&str; 12] = [
    "annotate", "apply", "delete", "edit", "label", "patch", "replace", "helm", "curl", "./", "/files/",
    ".sh",
];

/// `failure` is that of a render, or of its guards, from before the script.
pub fn outlasts_script(failure: &Failure, script: &str) -> bool {
    match failure.reason {
        Reason::ReleaseTooLarge | Reason::ImageNotLocked => true,
        // The guards have allowed for a script that deletes the other Service.
        _ if failure.kind == Kind::Allocated => true,
        Reason::OwnedByOther | Reason::UnsafeCRDChange | Reason::ImmutableField | Reason::ApplyFailed => {
            !SIGNS_OF_CHANGE.iter().any(|sign| script.contains(sign))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_script_that_may_clear_a_refusal_runs_in_spite_of_it() {
        for (reason, kind, script, expected) in [
            (Reason::OwnedByOther, Kind::Other, "kubectl create job backup --from=cronjob/backup", true),
            (Reason::OwnedByOther, Kind::Other, "kubectl annotate cm a meta.helm.sh/release-name=a", false),
            (Reason::ImmutableField, Kind::Other, "/files/prepare", false),
            (Reason::ApplyFailed, Kind::Allocated, "kubectl apply -f -", true),
            (Reason::ReleaseTooLarge, Kind::Other, "kubectl delete cm a", true),
            (Reason::RenderFailed, Kind::Other, "kubectl create secret generic a", false),
        ] {
            let failure = Failure::new(reason, "", "").of_kind(kind);
            assert_eq!(outlasts_script(&failure, script), expected, "{reason} {script}");
        }
    }
}
