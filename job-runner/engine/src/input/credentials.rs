//! The credentials that a release declares for its chart's source.

use helm_job_api::source::DataKind;
use job_runner_core::{Failure, Result, redact};

use super::{DataStore, Declaration, find_tool};
use crate::net::{Credentials, helper_program};

/// The flags' settings, then those of `chart.secretRef`.
pub async fn credentials(declared: &Declaration, store: &DataStore) -> Result<Credentials> {
    let source = &declared.chart.spec.chart;
    // Someone else's HelmChart must not send this machine's cloud login to a host of their choice.
    let helper = Some(&source.credential_helper).filter(|name| !name.is_empty() && !declared.is_from_cluster);
    let given = declared.flags.credentials.clone().or(Credentials {
        helper: helper.map(|name| find_tool(&helper_program(name), "chart.credentialHelper")).transpose()?,
        skips_tls_verification: source.insecure_skip_tls_verify,
        passes_login_on: source.pass_credentials,
        ..Credentials::default()
    });
    let Some(reference) = &source.secret_ref else { return Ok(given) };
    let secret = declared.chart.local(DataKind::Secret, &reference.name);
    let data = store.data(declared, secret).await?;
    let invalid = |problem: &str| {
        let hint = match source.git {
            Some(_) => "give it username and password, or for ssh, identity and known_hosts",
            None => "give it username and password, .dockerconfigjson, ca.crt, or tls.crt and tls.key",
        };
        Failure::invalid(format!("{secret} {problem}"), hint)
    };
    let pair = |first, second| match (data.get(first), data.get(second)) {
        (Some(first), Some(second)) => Ok(Some([first.clone(), second.clone()])),
        (None, None) => Ok(None),
        (None, Some(_)) if first == "username" && data.contains_key("identity") => {
            Err(invalid("has a passphrase for its ssh key, and only a key without one can be used"))
        }
        _ => Err(invalid(&format!("has only one of `{first}` and `{second}`"))),
    };
    // `echo` and editors leave a newline at the end.
    let line = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).trim_end_matches(['\r', '\n']).to_owned();
    // Flux's names come first, and then those of Kubernetes and Argo CD.
    let of_git =
        |keys: &[&str]| keys.iter().find_map(|key| data.get(*key)).filter(|_| source.git.is_some()).cloned();
    let docker_config = data.get(".dockerconfigjson").map(|json| serde_json::from_slice(json));
    let credentials = Credentials {
        login: pair("username", "password")?.map(|pair| pair.map(line).into()),
        docker_config: docker_config
            .transpose()
            .map_err(|_| invalid("has a .dockerconfigjson that is not JSON"))?,
        ca: data.get("ca.crt").cloned().or_else(|| of_git(&["caFile"])),
        bearer_token: of_git(&["bearerToken"]).map(line),
        ssh_key: of_git(&["identity", "ssh-privatekey", "sshPrivateKey"]),
        known_hosts: of_git(&["known_hosts"]),
        identity: pair("tls.crt", "tls.key")?.map(|pair| pair.join(&b'\n')),
        ..Credentials::default()
    };
    if credentials.login.is_none()
        && credentials.docker_config.is_none()
        && credentials.ca.is_none()
        && credentials.identity.is_none()
        && credentials.bearer_token.is_none()
        && credentials.ssh_key.is_none()
        && credentials.known_hosts.is_none()
    {
        return Err(invalid("has no credentials and no CA"));
    }
    credentials.login.iter().for_each(|(_, password)| redact::register(password));
    credentials.bearer_token.iter().for_each(redact::register);
    credentials.ssh_key.iter().for_each(redact::register);
    Ok(given.or(credentials))
}
