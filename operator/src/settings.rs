//! The operator's flags and environment.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroUsize,
    time::Duration,
};

use helm_job_api::{
    chart::Scope,
    crd, duration,
    job_vars::{JobVars, REFUSED_ID},
    names::is_dns_label,
};
use serde_json::Value;

use crate::model::receiver::Receivers;

/// The release workflow builds with the image that it publishes.
const DEFAULT_RUNNER: &str = match option_env!("HELM_JOB_DEFAULT_RUNNER_IMAGE") {
    Some(published) => published,
    None => concat!("localhost/job-runner:", env!("CARGO_PKG_VERSION")),
};
/// The chart sets this to `watchNamespace`. `kubectl apply` replaces a container's flags, and keeps its variables.
const INSTALLED_FOR: &str = "HELM_JOB_INSTALLED_FOR";

#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// The image of Jobs [default: $HELM_JOB_RUNNER_IMAGE, else the runner of this version]
    #[arg(long, env = "HELM_JOB_IMAGE", value_name = "IMAGE")]
    runner_image: Option<String>,

    /// Namespaces whose HelmCharts may reach beyond them, or `*`; empty for none [default: the operator's own]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = trusted_namespace)]
    trusted_namespaces: Option<Vec<String>>,

    /// The scope of a HelmChart in a trusted namespace that sets none: Namespace or Cluster
    #[arg(long, value_name = "SCOPE", default_value = "Namespace")]
    pub default_scope: Scope,

    /// The ClusterRole that a Job is given in its namespace
    #[arg(long, value_name = "NAME", default_value = "admin")]
    pub namespace_role: String,

    /// Let HelmCharts with the same rights and pod settings share a Job
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set)]
    #[arg(default_value = "true", default_missing_value = "true")]
    pub share_jobs: bool,

    /// How long a shared Job with nothing to do waits for another run
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = job_linger)]
    pub job_linger: Duration,

    /// How many Jobs, and how many runs in them, may be at work at once
    #[arg(long, value_name = "COUNT", default_value = "10")]
    pub max_concurrent_jobs: NonZeroUsize,

    /// The longest that any Job may last, whatever its spec.timeout
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = max_timeout)]
    pub max_timeout: Duration,

    /// A YAML file of jobVars, for whatever a HelmChart leaves unset
    #[arg(long, value_name = "FILE", value_parser = job_vars_file)]
    pub default_job_vars: Option<JobVars>,

    /// The receivers of notifications: the chart's value `notifications`, as JSON
    #[arg(long, value_name = "JSON", default_value = "[]", hide_default_value = true, value_parser = Receivers::parse)]
    pub notifications: Receivers,

    /// Start only if the admission policy is installed by which to approve takes the RBAC verb `approve`
    #[arg(long)]
    pub require_approve_verb: bool,

    /// Where Jobs with `bootstrap` reach the API server [default: the first endpoint of the Service `kubernetes`]
    #[arg(long, value_name = "HOST:PORT", value_parser = api_server)]
    pub api_server: Option<ApiServer>,

    /// Watch only this namespace, which needs no cluster-wide rights [default: all]
    #[arg(long, value_name = "NAME", value_parser = watched_namespace)]
    watch_namespace: Option<String>,

    /// Handle only HelmCharts and HelmPipelines with these labels, as in `kubectl get -l` [default: all]
    #[arg(long, value_name = "SELECTOR")]
    pub selector: Option<String>,

    /// Give a login in the proxy's URL to the Jobs of all namespaces, and not only to those of trusted ones
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set)]
    #[arg(default_value = "false", default_missing_value = "true")]
    share_proxy_login: bool,

    /// Act only while holding the Lease `helm-job-operator` in the operator's namespace
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set)]
    #[arg(default_value = "false", default_missing_value = "true")]
    pub leader_elect: bool,

    /// How log lines are written
    #[arg(long, value_name = "FORMAT", default_value = "json")]
    pub log_format: LogFormat,

    /// Where /metrics is served, over plain HTTP; 0 turns it off
    #[arg(long, value_name = "ADDRESS", default_value = "0")]
    pub metrics_bind_address: String,

    /// Where /healthz and /readyz are served; 0 turns them off
    #[arg(long, value_name = "ADDRESS", default_value = ":8081")]
    pub health_probe_bind_address: String,

    /// The proxy variables of Jobs.
    #[arg(skip)]
    pub proxy: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ApiServer {
    pub host: String,
    pub port: u16,
}

fn api_server(text: &str) -> Result<ApiServer, &'static str> {
    let parse = |(host, port): (&str, &str)| {
        let host =
            Some(host.trim_matches(['[', ']'])).filter(|host| !host.is_empty() && !host.contains('/'))?;
        Some(ApiServer { host: host.into(), port: port.parse().ok()? })
    };
    text.rsplit_once(':').and_then(parse).ok_or("expected a host and a port, such as 192.0.2.1:6443")
}

fn max_timeout(text: &str) -> Result<Duration, &'static str> {
    let limit = duration::parse(text).filter(|limit| limit.as_secs() > 0);
    limit.ok_or("expected a duration between 1s and a year, such as 30m")
}

fn job_linger(text: &str) -> Result<Duration, &'static str> {
    let is_zero = ["0", "0s"].contains(&text);
    is_zero
        .then_some(Duration::ZERO)
        .or_else(|| duration::parse(text))
        .ok_or("expected a duration, such as 5s")
}

fn watched_namespace(name: &str) -> Result<String, &'static str> {
    (name.is_empty() || is_dns_label(name))
        .then(|| name.to_owned())
        .ok_or("expected the name of one namespace")
}

fn job_vars_file(path: &str) -> Result<JobVars, String> {
    job_vars(&std::fs::read_to_string(path).map_err(|error| format!("cannot read it: {error}"))?)
}

fn job_vars(text: &str) -> Result<JobVars, String> {
    // Only the first line: the rest quotes the file, which may hold a password.
    let not_yaml =
        |error: serde_saphyr::Error| error.to_string().lines().next().unwrap_or_default().to_owned();
    // A parser that reports comments gives up on a long block of them.
    let options = serde_saphyr::options! { emit_comments: false };
    let value: Value = serde_saphyr::from_str_with_options(text, options).map_err(not_yaml)?;
    if let Some(field) = unknown_field(&value, &crd::schema::<JobVars>()) {
        return Err(format!(
            "`{field}` is not a field of jobVars; see `kubectl explain helmchart.spec.jobVars`"
        ));
    }
    let vars: Option<JobVars> = serde_path_to_error::deserialize(value)
        .map_err(|error| format!("`{}` has the wrong type, or lacks a required field", error.path()))?;
    let vars = vars.unwrap_or_default();
    match vars.security_context.refused_field() {
        Some(field) => Err(format!("`securityContext.{field}` {REFUSED_ID}")),
        None => Ok(vars),
    }
}

fn unknown_field(value: &Value, schema: &Value) -> Option<String> {
    if let Value::Array(items) = value {
        return items.iter().find_map(|item| unknown_field(item, &schema["items"]));
    }
    let known = schema["properties"].as_object()?;
    value.as_object()?.iter().find_map(|(name, field)| match known.get(name) {
        Some(schema) => unknown_field(field, schema).map(|inner| format!("{name}.{inner}")),
        None => Some(name.clone()),
    })
}

fn trusted_namespace(name: &str) -> Result<String, &'static str> {
    let name = name.trim();
    let valid = name.is_empty() || name == "*" || is_dns_label(name);
    valid.then(|| name.to_owned()).ok_or("expected a namespace's name, or `*` for all")
}

impl Settings {
    /// Fills in what depends on where the operator runs.
    pub fn with_environment(mut self, own_namespace: &str) -> Self {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        self.trusted_namespaces.get_or_insert_with(|| vec![own_namespace.to_owned()]);
        self.runner_image = self.runner_image.or_else(|| variable("HELM_JOB_RUNNER_IMAGE"));
        self.watch_namespace.take_if(|name| name.is_empty());
        self.selector.take_if(|selector| selector.trim().is_empty());
        self.proxy = proxy_variables(variable);
        self
    }

    /// Fails in the pod of a release for one namespace that `install.yaml` was applied over.
    pub fn check_install(&self) -> Result<(), String> {
        match std::env::var(INSTALLED_FOR) {
            Ok(namespace) if self.watched_namespace() != Some(&namespace) => Err(format!(
                "this Deployment belongs to a Helm release with `watchNamespace: {namespace}`, and its flags were \
                 overwritten\nhint: after `kubectl apply`, run `kubectl delete -f install.yaml -l \
                 app.kubernetes.io/name=helm-job-operator`; then upgrade or uninstall the release"
            )),
            _ => Ok(()),
        }
    }

    pub fn runner_image(&self) -> &str {
        self.runner_image.as_deref().unwrap_or(DEFAULT_RUNNER)
    }

    pub fn watched_namespace(&self) -> Option<&str> {
        self.watch_namespace.as_deref()
    }

    pub fn watches(&self, namespace: &str) -> bool {
        self.watched_namespace().is_none_or(|watched| watched == namespace)
    }

    /// Whether `--selector` mentions a label.
    pub fn selects_by(&self, label: &str) -> bool {
        let mut words =
            self.selector.iter().flat_map(|text| text.split([' ', ',', '=', '!', '(', ')', '<', '>']));
        words.any(|word| word == label)
    }

    /// The namespaces to list, for what may speak for a HelmChart in `home`. `None` stands for all.
    pub fn home_and_trusted<'a>(&'a self, home: &'a str) -> BTreeSet<Option<&'a str>> {
        if self.trusts("*") {
            return [self.watched_namespace()].into();
        }
        let trusted =
            self.trusted_namespaces.iter().flatten().filter(|name| !name.is_empty() && self.watches(name));
        trusted.map(String::as_str).chain([home]).map(Some).collect()
    }

    /// The proxy variables of a Job, which its namespace's users can read.
    pub fn proxy_for(&self, namespace: &str) -> BTreeMap<String, String> {
        let has_login = self.share_proxy_login || self.trusts(namespace);
        let given = |url: &String| if has_login { url.clone() } else { without_login(url) };
        self.proxy.iter().map(|(name, url)| (name.clone(), given(url))).collect()
    }

    pub fn trusts_any(&self) -> bool {
        self.trusted_namespaces.iter().flatten().any(|trusted| !trusted.is_empty())
    }

    pub fn trusts(&self, namespace: &str) -> bool {
        self.trusted_namespaces.iter().flatten().any(|trusted| trusted == "*" || trusted == namespace)
    }
}

/// A proxy's address may lack a scheme, and its password may have any character unescaped.
fn without_login(address: &str) -> String {
    let Some((before, host)) = address.rsplit_once('@') else { return address.into() };
    match before.split_once("://").filter(|(scheme, _)| scheme.chars().all(char::is_alphanumeric)) {
        Some((scheme, _)) => format!("{scheme}://{host}"),
        None => host.into(),
    }
}

/// The operator's proxy variables in both cases, as tools disagree, with the API server exempt.
fn proxy_variables(variable: impl Fn(&str) -> Option<String>) -> BTreeMap<String, String> {
    let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
    let mut found: Vec<_> = ["HTTP_PROXY", "HTTPS_PROXY"]
        .into_iter()
        .filter_map(|name| Some((name, either_case(name)?)))
        .collect();
    if !found.is_empty() {
        let exempt = [
            either_case("NO_PROXY"),
            variable("KUBERNETES_SERVICE_HOST"),
            Some("kubernetes.default.svc".into()),
        ];
        found.push(("NO_PROXY", exempt.into_iter().flatten().collect::<Vec<_>>().join(",")));
    }
    found
        .into_iter()
        .flat_map(|(name, value)| [(name.to_lowercase(), value.clone()), (name.to_owned(), value)])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::settings;

    #[test]
    fn only_the_operators_namespace_is_trusted_unless_the_flag_says_otherwise() {
        for (flags, expected) in [
            (&[][..], [true, false]),
            (&["--trusted-namespaces="], [false, false]),
            (&["--trusted-namespaces=a,shop"], [false, true]),
            (&["--trusted-namespaces=*"], [true, true]),
        ] {
            assert_eq!(["system", "shop"].map(|name| settings(flags).trusts(name)), expected, "{flags:?}");
        }
    }

    #[test]
    fn default_job_vars_are_checked_by_name_and_never_quoted() {
        assert_eq!(job_vars("nodeSelector: {pool: ops}").unwrap().node_selector["pool"], "ops");
        assert!(
            job_vars(&format!("labels:\n{}  a: b", "  # c: d\n".repeat(500)))
                .is_ok_and(|vars| vars.labels["a"] == "b")
        );
        assert_eq!(job_vars("# none\n").unwrap(), JobVars::default());
        for (text, expected) in [
            ("nodeSelecter: {}", "`nodeSelecter` is not a field"),
            ("tolerations: [{kee: canary}]", "`tolerations.kee` is not a field"),
            ("securityContext: {runAsUser: 0}", "`securityContext.runAsUser` must be from 1"),
            ("securityContext: {privileged: true}", "`securityContext.privileged` is not a field"),
            ("env: canary", "`env` has the wrong type"),
            ("env: [canary", "line 1"),
        ] {
            let error = job_vars(text).unwrap_err();
            assert!(error.contains(expected) && !error.contains("canary"), "{error}");
        }
    }

    #[test]
    fn a_proxy_login_reaches_only_trusted_namespaces_unless_it_is_shared() {
        for (address, bare) in [
            ("http://me:p@ss/word@proxy.test:3128", "http://proxy.test:3128"),
            ("me:a://b@proxy.test:3128", "proxy.test:3128"),
            ("socks5://proxy.test", "socks5://proxy.test"),
        ] {
            let given = |flags, namespace| {
                let settings =
                    Settings { proxy: [("HTTP_PROXY".into(), address.into())].into(), ..settings(flags) };
                settings.proxy_for(namespace)["HTTP_PROXY"].clone()
            };
            assert_eq!(given(&[], "shop"), bare);
            assert_eq!([given(&[], "system"), given(&["--share-proxy-login"], "shop")], [address; 2]);
        }
    }

    #[test]
    fn a_proxy_is_passed_on_with_the_api_server_exempt() {
        let from = |pairs: &[(&str, &str)]| {
            proxy_variables(|name| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned()))
        };
        let host = ("KUBERNETES_SERVICE_HOST", "10.96.0.1");
        assert!(from(&[host]).is_empty());
        let variables = from(&[host, ("https_proxy", "http://proxy.test"), ("NO_PROXY", ".corp")]);
        assert_eq!(variables["HTTPS_PROXY"], "http://proxy.test");
        assert_eq!(variables["no_proxy"], ".corp,10.96.0.1,kubernetes.default.svc");
        assert_eq!(variables.len(), 4);
    }
}
