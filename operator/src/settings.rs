//! The operator's flags and environment.

use std::{collections::BTreeMap, num::NonZeroUsize};

use helm_job_api::{chart::Scope, names::is_dns_label};

const DEFAULT_RUNNER: &str = concat!("localhost/job-runner:", env!("CARGO_PKG_VERSION"));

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

    /// How many Jobs may run at once
    #[arg(long, value_name = "COUNT", default_value = "10")]
    pub max_concurrent_jobs: NonZeroUsize,

    /// Where /healthz and /readyz are served; 0 turns them off
    #[arg(long, value_name = "ADDRESS", default_value = ":8081")]
    pub health_probe_bind_address: String,

    /// The proxy variables of Jobs.
    #[arg(skip)]
    pub proxy: BTreeMap<String, String>,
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
        self.proxy = proxy_variables(variable);
        self
    }

    pub fn runner_image(&self) -> &str {
        self.runner_image.as_deref().unwrap_or(DEFAULT_RUNNER)
    }

    pub fn trusts(&self, namespace: &str) -> bool {
        self.trusted_namespaces.iter().flatten().any(|trusted| trusted == "*" || trusted == namespace)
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
