//! Flux's `verify`, which is on an OCIRepository or beside a chart's name.

use crate::import::{draft::Draft, fields::Fields};

/// Flux finds an expression anywhere in the text. Ours must start with `^`.
fn anchored(expression: &str) -> String {
    if expression.starts_with('^') { expression.into() } else { format!("^.*(?:{expression})") }
}

/// `at` is the path of the field. What cannot be verified in the same way does not run.
pub(super) fn convert(fields: &mut Fields, at: &str, draft: &mut Draft) {
    if !fields.has(at) {
        return;
    }
    let mut verify = Fields::new("", fields.take(at));
    let is_cosign = ["", "cosign"].contains(&verify.text("provider").as_str())
        && draft.text("chart.url").starts_with("oci://");
    match (verify.text("secretRef.name"), &verify.items("matchOIDCIdentity")[..]) {
        (secret, _) if is_cosign && !secret.is_empty() => {
            draft.note(format!("verify: Secret `{secret}` must be in the HelmChart's namespace"));
            draft.set("chart.cosign.keyRef.name", secret);
        }
        (_, [only]) if is_cosign => {
            draft.set("chart.cosign.identity", anchored(&verify.text(&format!("{only}.subject"))));
            draft.set("chart.cosign.issuer", anchored(&verify.text(&format!("{only}.issuer"))));
        }
        _ => draft.hold(format!(
            "{at}: chart.cosign takes a key, or one identity, for an OCI chart; set it, or do without"
        )),
    }
}
