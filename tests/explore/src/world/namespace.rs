//! A story's namespace, the objects that its specs refer to, and their removal.

use std::sync::{
    Once,
    atomic::{AtomicUsize, Ordering},
};

use base64::prelude::*;
use helm_job_promises::{EXPLORER_NAMESPACE, Object, PLAIN_HELM_ACCOUNT, RUNNER_ACCOUNT};
use helm_job_tests::*;
use serde_json::{Value, json};

use super::api::{call, delete, list, path, path_of, put};
use crate::story::{Frame, Part, Place, Setting, Site, ValuesLayer, widget_definition};

/// As many as the audit policy of tests/cluster/configure lists.
const NAMESPACES: usize = 500;
const REMOTE_ACCOUNT: &str = "remote";
const AGE_KEY: &str = include_str!("../../../../examples/repository/example.agekey");

/// What must never be shown.
pub struct Passwords {
    pub values: String,
    pub sealed: String,
    pub inline: String,
    pub login: String,
    pub looked_up: String,
}

/// With characters that every format escapes.
pub fn password(namespace: &str, purpose: &str) -> String {
    let digest = sha256(format!("{namespace} {purpose}").as_bytes());
    format!("Kx{}@/&<\"Zr{}", &digest[7..15], &digest[15..23])
}

impl Passwords {
    pub fn new(namespace: &str) -> Self {
        let of = |purpose| password(namespace, purpose);
        Self {
            values: of("values"),
            sealed: of("sealed"),
            inline: of("inline"),
            login: of("login"),
            looked_up: of("looked up"),
        }
    }

    pub fn all(&self) -> Vec<(String, String)> {
        let all = [
            ("values", &self.values),
            ("sealed", &self.sealed),
            ("inline", &self.inline),
            ("login", &self.login),
            ("looked-up", &self.looked_up),
        ];
        all.map(|(source, password)| (source.into(), password.clone())).into()
    }
}

fn make_administrator(binding: &str, labels: Value, namespace: &str, account: &str) {
    put("serviceaccounts", Some(namespace), &json!({"metadata": {"name": account}}));
    let binding = json!({
        "metadata": {"name": binding, "labels": labels},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": account}],
    });
    put("clusterrolebindings", None, &binding);
}

/// Creates the next namespace that is free, and gives it with its number.
pub fn create() -> (Namespace, usize) {
    static ACCOUNTS: Once = Once::new();
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    ACCOUNTS.call_once(|| {
        put("namespaces", None, &json!({"metadata": {"name": EXPLORER_NAMESPACE}}));
        for account in [RUNNER_ACCOUNT, PLAIN_HELM_ACCOUNT, REMOTE_ACCOUNT] {
            make_administrator(&format!("explorer-{account}"), json!({}), EXPLORER_NAMESPACE, account);
        }
        // Another explorer, or the last one, may be using the first numbers.
        NEXT.store(std::process::id() as usize, Ordering::Relaxed);
    });
    eventually("a free namespace", || {
        let number = NEXT.fetch_add(1, Ordering::Relaxed) % NAMESPACES;
        let name = format!("explore-{number:03}");
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        call("POST", "/api/v1/namespaces", Some(&json!({"metadata": {"name": name, "labels": labels}})))?;
        Some((Namespace { name, dir: tempfile::tempdir().unwrap() }, number))
    })
}

/// A kubeconfig with a new token of one of the explorer's accounts, and the token's id. Its namespace is not the
/// story's, so that whatever relies on that shows.
pub fn kubeconfig(account: &str) -> (String, String) {
    static ADMIN: std::sync::LazyLock<Value> = std::sync::LazyLock::new(admin_kubeconfig);
    let tokens = path("serviceaccounts", Some(EXPLORER_NAMESPACE), account) + "/token";
    let answer =
        call("POST", &tokens, Some(&json!({"spec": {"expirationSeconds": 86400}}))).expect("a token");
    let token = answer.text("/status/token");
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap();
    let claims: Value = serde_json::from_slice(&claims).unwrap();
    let mut config = ADMIN.clone();
    config["users"][0]["user"] = json!({"token": token});
    config["contexts"][0]["context"]["namespace"] = EXPLORER_NAMESPACE.into();
    (config.to_string(), claims.text("/jti").into())
}

fn encrypted(ns: &Namespace, values: &Value) -> String {
    let recipient = AGE_KEY.split_whitespace().find(|word| word.starts_with("age1")).unwrap();
    cmd("sops", &["encrypt", "--age", recipient, &ns.file("sealed.yaml", values.to_string())]).ok()
}

/// Puts an object that specs name beside every HelmChart that may name it.
pub fn provide(site: &Site, resource: &str, name: &str, mut object: Value) {
    object["metadata"] = json!({"name": name, "labels": {"story": site.namespace}});
    put(resource, Some(&site.namespace), &object);
    if site.uses_operator_namespace() {
        put(resource, Some(OPERATOR_NAMESPACE), &object);
    }
}

pub fn furnish(ns: &Namespace, site: &Site, passwords: &Passwords) {
    let secret =
        |end: &str, data: Value| provide(site, "secrets", &site.name(end), json!({"stringData": data}));
    let mut values = json!({"password": passwords.values});
    if site.story.mentions(Setting::Sops) {
        values["sealed"] = encrypted(ns, &json!({"sealed": passwords.sealed})).into();
        secret("age", json!({"keys": AGE_KEY}));
    }
    secret("values", values);
    secret("login", json!({"username": "reader", "password": passwords.login}));
    let layer = json!({"data": {"values": ValuesLayer::ConfigMap.values().to_string()}});
    provide(site, "configmaps", &site.name("values"), layer);
    ns.file("values.yaml", ValuesLayer::File.values().to_string());
    let looked_up = json!({"name": "site"});
    put("configmaps", Some(&ns.name), &json!({"metadata": looked_up, "data": {"zone": "zone-000"}}));
    put(
        "secrets",
        Some(&ns.name),
        &json!({"metadata": looked_up, "stringData": {"token": passwords.looked_up}}),
    );
    if site.story.mentions(Place::KubeConfig) {
        secret("kubeconfig", json!({"config": kubeconfig(REMOTE_ACCOUNT).0, "values": "{site: own}"}));
        let label = json!({"metadata": {"labels": {"cluster": ns.name}}});
        call("PATCH", &path("secrets", Some(&ns.name), &site.name("kubeconfig")), Some(&label));
    }
    if site.needs_cluster_rights() {
        make_administrator(&site.name("deployer"), json!({"story": ns.name}), &ns.name, "deployer");
    }
    if site.story.has(Frame::Tenant) {
        ns.admit_tenant();
    }
    if site.has_few_rights() {
        put("customresourcedefinitions", None, &widget_definition(site, false));
    }
    if site.story.has(Frame::OneJob) {
        let hooks = if site.story.mentions(Part::HookJob) { 2 * site.story.releases.len() } else { 0 };
        set_quota(&ns.name, "standing", "count/jobs.batch", 1 + hooks);
    }
}

/// Waits until it is enforced.
pub fn set_quota(namespace: &str, name: &str, resource: &str, limit: usize) {
    let quota = json!({"metadata": {"name": name}, "spec": {"hard": {resource: limit.to_string()}}});
    put("resourcequotas", Some(namespace), &quota);
    wait_until("the quota to be counted", || {
        let quota = call("GET", &path("resourcequotas", Some(namespace), name), None).unwrap_or_default();
        quota["status"]["used"][resource].is_string()
    });
}

/// Removes what the deletion of the story's namespace does not, or what would hold that up.
pub fn clear(site: &Site) {
    let own = format!("story={}", site.namespace);
    let is_own = |object: &Value| object.name().contains(&site.namespace);
    let release = |resource: &str, object: &Value| {
        delete(&path_of(resource, object), "Background");
        call("PATCH", &path_of(resource, object), Some(&json!({"metadata": {"finalizers": null}})));
    };
    for resource in ["helmpipelines", "helmcharts"] {
        let trusted = list(resource, Some(OPERATOR_NAMESPACE), "");
        trusted.iter().filter(|object| is_own(object)).for_each(|object| release(resource, object));
    }
    for map in list("configmaps", Some(&site.namespace), "") {
        if !map.items("/metadata/finalizers").is_empty() {
            release("configmaps", &map);
        }
    }
    let widgets = format!("{}/v1/widgets", site.group());
    list(&widgets, Some(&site.namespace), "").iter().for_each(|widget| release(&widgets, widget));
    for (resource, labels) in
        [("namespaces", "app.kubernetes.io/managed-by=Helm"), ("customresourcedefinitions", "")]
    {
        let is_needed = resource == "namespaces" || site.needs_cluster_rights();
        for object in is_needed.then(|| list(resource, None, labels)).iter().flatten().filter(|it| is_own(it))
        {
            delete(&path_of(resource, object), "Background");
        }
    }
    for resource in ["persistentvolumes", "clusterrolebindings", "mutatingwebhookconfigurations"] {
        list(resource, None, &own)
            .iter()
            .for_each(|object| _ = delete(&path_of(resource, object), "Background"));
    }
    for namespace in [OPERATOR_NAMESPACE, EXPLORER_NAMESPACE] {
        for resource in ["configmaps", "secrets"] {
            for object in list(resource, Some(namespace), "owner!=helm").iter().filter(|it| is_own(it)) {
                delete(&path_of(resource, object), "Background");
            }
        }
    }
}
