//! Which releases a command is about: manifests, or `NAME CHART` with helm's flags.

use std::{
    collections::BTreeSet,
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use helm_job_api::{
    HelmChartSpec,
    chart::{CrdPolicy, OnFailure, WaitStrategy},
    post_render::{Exec, ImageLock, PostRenderer},
    source::UpgradePolicy,
};

use job_runner_core::{
    Failure, Result,
    formats::{digest, yaml},
    plan::effects::Volumes,
    redact,
};
use job_runner_engine::{
    input::{
        self, DataStore, Declaration, Declarations, Flags, Repetition, Request, Resource, ResourceBody,
        Signer, ValuesFile,
    },
    net::{Credentials, read_identity},
    os::{Progress, read_file},
};
use serde_json::json;

use super::{
    ManifestArgs,
    helm_flags::{AccessFlags, ReleaseFlags, SourceFlags, ValueFlags},
    program,
};

#[derive(clap::Args)]
pub struct Selection {
    /// The release's name, in place of -f. For template, lock and rbac, alone it names a HelmChart in the cluster
    #[arg(conflicts_with_all = ["recursive", "kustomization", "selector", "variables", "variable_files"])]
    name: Option<String>,
    /// A folder, an archive, a URL, oci://host/path, or repo/chart
    chart: Option<String>,
    #[command(flatten)]
    pub manifests: ManifestArgs,
    /// How many releases to work on at once [default: 1 for commands that write, else 4]
    #[arg(short = 'j', long, value_name = "N")]
    pub concurrency: Option<NonZeroUsize>,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    values: ValueFlags,
    #[command(flatten)]
    release: ReleaseFlags,
}

/// What a command needs of the files.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Names,
    Charts,
    /// Every object, as it was written.
    Objects,
}

impl AccessFlags {
    pub fn load(&self) -> Result<Credentials> {
        let from_stdin = self.password_stdin.then(|| read_file(Path::new("-"))).transpose()?;
        let from_stdin = from_stdin.map(|bytes| yaml::decode("--password-stdin", &bytes)).transpose()?;
        let password = from_stdin.map(|text| text.trim_end_matches(['\r', '\n']).to_owned());
        let password = password.or(self.password.clone()).unwrap_or_default();
        redact::register(&password);
        let identity = self.cert_file.as_ref().zip(self.key_file.as_ref());
        Ok(Credentials {
            login: self.username.clone().map(|username| (username, password)),
            ca: self.ca_file.as_deref().map(read_file).transpose()?,
            identity: identity.map(|(certificate, key)| read_identity(certificate, key)).transpose()?,
            skips_tls_verification: self.insecure_skip_tls_verify,
            ..Credentials::default()
        })
    }
}

/// Helm reads the file again, so it must be one that can be read twice.
fn set_file_digest(file: &Path) -> Result<String> {
    if file == Path::new("-")
        || file.starts_with("/dev")
        || file.metadata().is_ok_and(|found| !found.is_file())
    {
        return Err(Failure::invalid(
            format!("--set-file: {} is not a regular file", file.display()),
            "save it to a file, or pipe it to --values",
        ));
    }
    read_file(file).map(digest::of)
}

fn without_secrets(word: &str) -> String {
    let Some(mut url) = url::Url::parse(word).ok().filter(|url| url.has_host()) else { return word.into() };
    if url.query().is_none() && url.username().is_empty() && url.password().is_none() {
        return word.into();
    }
    url.set_query(None);
    let _ = (url.set_username(""), url.set_password(None));
    url.into()
}

fn repeated<'a>(
    flag: &'a str,
    values: impl IntoIterator<Item = &'a String> + 'a,
) -> impl Iterator<Item = String> + 'a {
    values.into_iter().map(move |value| format!("--{flag}={value}"))
}

impl Selection {
    pub fn names_nothing(&self) -> bool {
        self.name.is_none() && self.manifests.is_empty()
    }

    /// `NAME` with no `CHART`, which can stand for a HelmChart in the cluster.
    pub fn lone_name(&self) -> Option<&str> {
        self.name.as_deref().filter(|_| self.chart.is_none() && self.manifests.is_empty())
    }

    /// For a command in a hint. What may be secret is left out: logins, `--set`, `--var`, and the query of a URL.
    fn arguments(&self, namespace: Option<String>) -> Repetition {
        let (values, source) = (&self.values, &self.source);
        let mut words: Vec<_> = self.name.iter().chain(&self.chart).cloned().collect();
        words.extend(self.manifests.arguments());
        let files = values.values.iter().map(|file| ("--values", Some(file.display().to_string())));
        let named =
            [("--repo", source.repo.clone()), ("--version", source.version.clone()), ("-n", namespace)];
        for (flag, value) in files.chain(named) {
            words.extend(value.into_iter().flat_map(|value| [flag.into(), value]));
        }
        words.extend(source.plain_http.then(|| "--plain-http".into()));
        words.extend(program::cluster_flags());
        let sets = [&values.set, &values.set_string, &values.set_json, &values.set_literal, &values.set_file];
        let is_whole = sets.iter().all(|pairs| pairs.is_empty())
            && !self.manifests.has_inline_variables()
            && values.post_renderer.is_none()
            && source.credentials.username.is_none()
            && words.iter().all(|word| word != "-" && without_secrets(word) == **word);
        let words: Vec<_> = words.iter().map(|word| without_secrets(word)).collect();
        Repetition {
            words: shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default().into(),
            is_whole,
        }
    }

    async fn read(&self, store: &mut DataStore, need: Need, progress: &Progress) -> Result<Declarations> {
        let variables = self.manifests.variables()?;
        let mut request =
            Request { keeps_objects: need == Need::Objects, ..self.manifests.request(variables.as_ref()) };
        let of_flags = self
            .values
            .values
            .iter()
            .map(PathBuf::as_path)
            .chain(self.values.image_lock.as_ref().map(Path::new));
        request.other_files.extend(of_flags);
        input::read(&request, store, progress).await
    }

    /// The releases, with the flags applied to each. Only an uninstall can do without `CHART`.
    pub async fn declarations(
        &self,
        store: &mut DataStore,
        need: Need,
        progress: &Progress,
    ) -> Result<Declarations> {
        let needs_chart = need != Need::Names;
        let declarations = match (&self.name, &self.chart) {
            (None, _) if !self.names_nothing() => Box::pin(self.read(store, need, progress)).await?,
            (Some(name), chart) if chart.is_some() || !needs_chart && self.manifests.files.is_empty() => {
                let context = self.named(name, store.home.connection.default_namespace());
                let (body, metadata) =
                    (ResourceBody::Chart(context.chart.clone().into()), json!({"name": name}));
                let (releases, resources) =
                    (vec![context.clone()], vec![Resource { body, metadata, context }]);
                Declarations { releases, resources, ..Declarations::default() }
            }
            _ => {
                let hint =
                    format!("pass -f FILE, -k DIR, or NAME{}", if needs_chart { " CHART" } else { "" });
                return Err(Failure::invalid("it is not clear which release is meant", hint));
            }
        };
        self.with_flags(declarations, store)
    }

    pub fn with_flags(&self, mut declarations: Declarations, store: &DataStore) -> Result<Declarations> {
        let arguments = self.arguments(store.home.connection.namespace.clone());
        let flags = Flags { arguments, ..self.flags()? };
        let hosts: BTreeSet<_> = declarations.releases.iter().filter_map(Declaration::chart_host).collect();
        if hosts.len() > 1 && (flags.credentials.login.is_some() || flags.credentials.identity.is_some()) {
            let message = format!(
                "the login on the command line would go to several hosts: {}",
                Vec::from_iter(hosts).join(", ")
            );
            return Err(Failure::invalid(
                message,
                "use chart.secretRef or a stored login, or run once for each host",
            ));
        }
        for declared in &mut declarations.releases {
            let prunes_volumes_once = !declared.chart.spec.prune_volumes;
            self.override_spec(&mut declared.chart.spec)?;
            declared.flags = Flags { prunes_volumes_once, ..flags.clone() };
        }
        for plain in &declarations.left_out {
            let mut declared = plain.clone();
            self.override_spec(&mut declared.chart.spec)?;
            // The command's login is not meant for its host.
            declared.flags = Flags { credentials: Credentials::default(), ..flags.clone() };
            if declared.chart.spec != plain.chart.spec
                || !flags.set_args.is_empty()
                || !flags.values_files.is_empty()
            {
                declarations.left_out_with_flags.push(declared);
            }
        }
        declarations.keeps_volumes = flags.volumes == Volumes::Keep;
        declarations.skips_hooks = self.release.no_hooks;
        for resource in &mut declarations.resources {
            resource.specs_mut().into_iter().try_for_each(|spec| self.override_spec(spec))?;
            resource.context.flags = flags.clone();
        }
        Ok(declarations)
    }

    fn named(&self, name: &str, namespace: String) -> Declaration {
        let mut declared = Declaration::of_release(&namespace, name);
        let source = &mut declared.chart.spec.chart;
        source.url = self.chart.clone().unwrap_or_default();
        if let Some(repository) = &self.source.repo {
            source.name = std::mem::replace(&mut source.url, repository.clone());
        }
        source.upgrade_policy = UpgradePolicy::Newest;
        declared
    }

    fn trusted_root(&self) -> Result<Option<Vec<u8>>> {
        self.source.trusted_root.as_deref().map(read_file).transpose()
    }

    pub(super) fn signer(
        &self,
        keys: &[PathBuf],
        identity: &Option<String>,
        issuer: &Option<String>,
    ) -> Result<Option<Signer>> {
        if let Some((identity, issuer)) = identity.clone().zip(issuer.clone()) {
            let trusted_root = self.trusted_root()?;
            return Ok(Some(Signer::Keyless { identity, issuer, trusted_root }));
        }
        let read = |file: &PathBuf| Ok((file.display().to_string(), read_file(file)?));
        let texts = keys.iter().map(read).collect::<Result<Vec<_>>>()?;
        (!texts.is_empty()).then(|| Signer::with_keys(texts)).transpose()
    }

    fn flags(&self) -> Result<Flags> {
        let (source, values, release) = (&self.source, &self.values, &self.release);
        if self.name.is_some() && !self.manifests.files.is_empty() && !values.values.is_empty() {
            return Err(Failure::invalid(
                "values files are given with both -f and --values",
                "use one of the two, so that their order is clear",
            ));
        }
        let values_files = self.manifests.files.iter().filter(|_| self.name.is_some()).chain(&values.values);
        let set_files =
            values.set_file.iter().flat_map(|pairs| pairs.split(',')).filter_map(|pair| pair.split_once('='));
        let set_files =
            set_files.map(|(_, file)| set_file_digest(file.as_ref())).collect::<Result<String>>()?;
        let sets = [
            ("set", &values.set),
            ("set-string", &values.set_string),
            ("set-json", &values.set_json),
            ("set-literal", &values.set_literal),
            ("set-file", &values.set_file),
        ];
        let default_keyring = || std::env::home_dir().unwrap_or_default().join(".gnupg/pubring.gpg");
        Ok(Flags {
            values_files: values_files.map(|file| ValuesFile::read(file)).collect::<Result<_>>()?,
            set_args: sets.into_iter().flat_map(|(flag, pairs)| repeated(flag, pairs)).collect(),
            set_files_digest: set_files,
            plain_http: source.plain_http,
            trusts_records: release.trust_records,
            inventory: None,
            volumes: if release.prune_volumes == Some(false) { Volumes::Keep } else { Volumes::AsDeclared },
            prunes_volumes_once: false,
            lacks_pre_uninstall: false,
            arguments: Repetition::default(),
            credentials: source.credentials.load()?,
            signer: self.signer(&source.cosign_key, &source.cosign_identity, &source.cosign_issuer)?,
            trusted_root: self.trusted_root()?,
            wants_provenance: false,
            keyring: source.keyring.clone().or_else(|| source.verify.then(default_keyring)),
        })
    }

    fn override_spec(&self, spec: &mut HelmChartSpec) -> Result<()> {
        let (source, values, release) = (&self.source, &self.values, &self.release);
        if let Some(version) = &source.version {
            spec.chart.version.clone_from(version);
        } else if source.devel && spec.chart.version.is_empty() {
            spec.chart.version = ">0.0.0-0".into();
        }
        spec.chart.plain_http |= source.plain_http;
        spec.release.create_namespace |= release.create_namespace;
        spec.chart.pass_credentials |= source.pass_credentials;
        spec.skip_schema_validation |= values.skip_schema_validation;
        spec.enable_dns |= values.enable_dns;
        let of_helm = || std::env::var("HELM_MAX_HISTORY").ok()?.parse().ok();
        spec.release.max_history = release.history_max.or(spec.release.max_history).or_else(of_helm);
        spec.release.description =
            release.description.clone().unwrap_or(std::mem::take(&mut spec.release.description));
        spec.release.labels.extend(release.labels.clone());
        spec.wait_for_jobs |= release.wait_for_jobs;
        spec.wait_strategy = match release.wait.as_deref() {
            Some("legacy") => Some(WaitStrategy::Legacy),
            Some("watcher") => Some(WaitStrategy::Watcher),
            _ => spec.wait_strategy,
        };
        spec.server_side =
            release.server_side.as_ref().map_or(spec.server_side, |choice| choice.parse().ok());
        spec.wait = release.wait.as_deref().map(|wait| !["false", "hookOnly"].contains(&wait)).or(spec.wait);
        spec.timeout = release.timeout.clone().or(spec.timeout.take());
        spec.chart_hooks = release.no_hooks.then_some(false).or(spec.chart_hooks);
        spec.test |= release.test;
        spec.adopt |= release.take_ownership;
        spec.crds.allow_unsafe |= release.allow_unsafe_crds;
        spec.prune_volumes = release.prune_volumes.unwrap_or(spec.prune_volumes);
        spec.recreate.extend(release.recreate.clone());
        if release.rollback_on_failure {
            spec.on_failure = OnFailure::Rollback;
        }
        if release.skip_crds {
            spec.crds.policy = CrdPolicy::Skip;
        }
        // A flag's path is relative to the working folder, not to a manifest.
        let from_here = |path: &String| Ok::<_, Failure>(std::path::absolute(path)?.display().to_string());
        if let Some(program) = &values.post_renderer {
            let program = if program.contains('/') && self.name.is_none() {
                from_here(program)?
            } else {
                program.clone()
            };
            let command = std::iter::once(program).chain(values.post_renderer_args.clone()).collect();
            spec.post_renderers
                .push(PostRenderer { exec: Some(Exec { command }), ..PostRenderer::default() });
        }
        if let Some(path) = &values.image_lock {
            let path = if self.name.is_none() { from_here(path)? } else { path.clone() };
            let lock =
                ImageLock { path: Some(path), strict: Some(!values.allow_unlocked), ..ImageLock::default() };
            spec.post_renderers.push(PostRenderer { image_lock: Some(lock), ..PostRenderer::default() });
        }
        Ok(())
    }
}
