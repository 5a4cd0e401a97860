//! Where a chart and its values come from.

use crate::resource::{choices, fields};

pub const DEFAULT_VALUES_KEY: &str = "values.yaml";

fields! {
    /// The chart to install.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "has(self.url) != has(self.configMapRef)",
        "message": "url is required, or else configMapRef",
    }]))]
    pub struct ChartSource {
        /// A repository, `oci://host/path`, a .tgz URL, or with `git` a git repository. The command line also takes a path.
        #[schemars(length(min = 1))]
        pub url: String,
        /// Take the chart from the git repository at `url`, over https, http or ssh.
        pub git: Option<GitSource>,
        /// A ConfigMap with the chart's archive (default key chart.tgz), in place of `url`.
        pub config_map_ref: Option<KeyRef>,
        /// Values files inside the chart, which its .helmignore must not list. Later entries win.
        #[schemars(length(max = 100))]
        pub values_files: Vec<String>,
        /// The chart's name; appended to an oci:// url. Omit it if the url names the chart.
        pub name: String,
        /// A version or a Helm range, in quotes. Absent means the latest.
        pub version: String,
        /// OnChange (default) keeps the installed version while it satisfies `version`. Newest follows the range.
        pub upgrade_policy: UpgradePolicy,
        /// SHA-256 of the chart archive, or of its OCI manifest; a mismatch is refused.
        #[schemars(pattern(r"^sha256:[0-9a-f]{64}$"))]
        pub digest: Option<String>,
        /// A Secret with username and password, .dockerconfigjson, ca.crt, or tls.crt and tls.key. For git, also
        /// bearerToken, or identity and known_hosts.
        pub secret_ref: Option<NameRef>,
        /// A Secret with a GPG keyring (default key pubring.gpg) that must verify the chart's .prov file.
        pub keyring_ref: Option<KeyRef>,
        /// The signature that an OCI chart must have.
        pub cosign: Option<Box<Cosign>>,
        /// Log in to the chart's OCI registry with the program docker-credential-NAME, such as ecr-login.
        pub credential_helper: String,
        /// Reach an OCI registry without TLS.
        #[serde(rename = "plainHTTP")]
        pub plain_http: bool,
        /// Accept any certificate from the chart's source.
        #[serde(rename = "insecureSkipTLSVerify")]
        pub insecure_skip_tls_verify: bool,
        /// Send the login to other hosts that the repository's index names for the chart.
        pub pass_credentials: bool,
    }
}

fields! {
    /// Either `keyRef`, or for a keyless signature `identity` and `issuer`.
    pub struct Cosign {
        /// A Secret with a public key. With no `key`, any of its keys that end in .pub will do.
        pub key_ref: Option<KeyRef>,
        /// The signer's e-mail address or URI. If it starts with ^, a regular expression.
        pub identity: String,
        /// The OIDC issuer that vouched for the identity. If it starts with ^, a regular expression.
        pub issuer: String,
        /// A Secret with Sigstore's trusted root (default key trusted_root.json), in place of fetching the public one.
        pub trusted_root_ref: Option<KeyRef>,
    }
}

fields! {
    /// With neither `ref` nor `semver`, the default branch.
    pub struct GitSource {
        /// A branch, a tag or a commit. A branch that moves is followed as `upgradePolicy` says.
        #[serde(rename = "ref")]
        pub reference: String,
        /// A Helm range over the repository's tags, in place of `ref`.
        pub semver: String,
        /// The chart's folder or archive. Default the repository's root.
        pub path: String,
    }
}

fields! {
    pub struct Decryption {
        /// A Secret whose keys hold age identities, or ssh keys with no passphrase.
        pub secret_ref: Option<NameRef>,
    }
}

choices! {
    pub enum UpgradePolicy { #[default] OnChange, Newest }
}

fields! {
    pub struct NameRef {
        required {
            #[schemars(length(min = 1, max = 253))]
            pub name: String,
        }
    }
}

fields! {
    /// One key of an object in the HelmChart's namespace.
    pub struct KeyRef {
        required {
            #[schemars(length(min = 1, max = 253))]
            pub name: String,
        }
        pub key: Option<String>,
    }
}

fields! {
    pub struct ValuesRef {
        required {
            #[schemars(length(min = 1, max = 253))]
            pub name: String,
        }
        pub key: Option<String>,
        pub namespace: Option<String>,
    }
}

fields! {
    /// Values from exactly one of a Secret, a ConfigMap and a file.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "(has(self.secretRef) ? 1 : 0) + (has(self.configMapRef) ? 1 : 0) + (has(self.path) ? 1 : 0) == 1",
        "message": "set exactly one of secretRef and configMapRef, or on the command line, path",
    }]))]
    pub struct ValuesSource {
        /// The default key is values.yaml, and the default namespace the HelmChart's.
        pub secret_ref: Option<ValuesRef>,
        /// As secretRef.
        pub config_map_ref: Option<ValuesRef>,
        /// A file, relative to the manifest. For the command line only; `job-runner manifests` makes an object of it.
        pub path: Option<String>,
        /// Put the key's text, as one string, at this path, such as db.hosts[0]. Wins over all other values.
        pub target_path: Option<String>,
        /// Go on if the object, key or file is missing.
        pub optional: bool,
    }
}

/// The two kinds of object that a HelmChart can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, strum::Display)]
pub enum DataKind {
    Secret,
    ConfigMap,
}

/// The one reference that is set, or `None` if both or neither are.
pub fn one_reference<'a, T>(secret: &'a Option<T>, config_map: &'a Option<T>) -> Option<(DataKind, &'a T)> {
    match (secret, config_map) {
        (Some(secret), None) => Some((DataKind::Secret, secret)),
        (None, Some(config_map)) => Some((DataKind::ConfigMap, config_map)),
        _ => None,
    }
}

impl ValuesSource {
    pub fn reference(&self) -> Option<(DataKind, &ValuesRef)> {
        one_reference(&self.secret_ref, &self.config_map_ref)
    }
}
