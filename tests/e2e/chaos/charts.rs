//! The campaign's charts.
//!
//! What must last has `-life-N-` in its name, where N is new each time a subject is created. So a Secret that
//! goes while its life lasts was lost, and not uninstalled.

use helm_job_tests::*;
use serde_json::json;

/// The label of the Secrets that hooks make.
pub const HOOK_MADE: &str = "made-by=hook";
const OF_THIS_LIFE: &str = "{{ .Release.Name }}-life-{{ .Values.life }}";

fn if_set(value: &str, template: &str) -> String {
    format!("{{{{ if .Values.{value} }}}}\n{template}\n{{{{ end }}}}")
}

/// The name of the ConfigMap that a release has until another takes it over.
pub fn giveaway(release: &str, number: impl std::fmt::Display) -> String {
    format!("{release}-giveaway-{number}")
}

/// A ConfigMap with the greeting, one to give away, and a password that an install hook generates.
fn base(name: &str) -> Chart {
    let login = format!(
        "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {OF_THIS_LIFE}-login\n  labels: {{made-by: hook}}\n  \
         annotations: {{helm.sh/hook: pre-install}}\nstringData:\n  password: x{{{{ randAlpha 20 }}}}"
    );
    let giveaway = giveaway("{{ .Release.Name }}", "{{ .Values.giveaway }}");
    Chart::settings(name)
        .template("login", if_set("life", &login))
        .template("giveaway", format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {giveaway}"))
}

fn claim_name() -> String {
    format!("{OF_THIS_LIFE}-{{{{ .Values.claim }}}}")
}

pub fn settings() -> Chart {
    base("settings").template("claim", if_set("claim", &claim(&claim_name())))
}

pub fn web() -> Chart {
    base("web")
        .template("web", deployment("{{ .Release.Name }}", &busybox(), "sleep 9999 # {{ .Values.greeting }}"))
}

pub fn stateful(owned: &str) -> Chart {
    let schema = json!({"openAPIV3Schema": {"type": "object", "description": "{{ .Values.greeting }}"}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{owned}.test")},
        "spec": {
            "group": format!("{owned}.test"), "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let set = stateful_set(&claim_name(), 1, "whenDeleted: Delete");
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": owned}});
    base("stateful")
        .template("crd", crd.to_string())
        .template("claim", claim("data"))
        .template("set", if_set("claim", &set))
        .template("namespace", namespace.to_string())
}
