//! Reading one source of values, and decrypting it if sops wrote it.

use std::{borrow::Cow, collections::HashSet};

use helm_job_api::{
    Reason,
    json::{Json, Node},
    source::{DEFAULT_VALUES_KEY, DataKind, ValuesSource},
};
use job_runner_core::{
    Failure, Result,
    formats::{chart::Chart, sops, yaml},
    limits, redact,
};
use url::Url;

use super::Workspace;
use crate::{
    input::{DataRef, Declaration, Encrypted, ValuesFile},
    net::{
        Credentials,
        http::{self, Http},
        proxy,
    },
    os::read_file,
};

/// Stands for an export that an earlier step has yet to write.
const NOT_YET_EXPORTED: &str = "known-after-apply";

pub struct Text<'a> {
    pub name: String,
    pub bytes: Cow<'a, [u8]>,
    is_secret: bool,
    /// Its path, URL or key ends in `.json`.
    is_named_json: bool,
}

/// One document of values.
pub struct Layer {
    pub values: Json,
    /// The part of it to mask.
    pub secret: Option<Json>,
}

impl<'a> Text<'a> {
    pub fn plain(name: impl Into<String>, bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        let name: String = name.into();
        Self { is_named_json: name.ends_with(".json"), name, bytes: bytes.into(), is_secret: false }
    }

    pub(super) fn in_chart(chart: &'a Chart, path: &str) -> Result<Self> {
        let name = &chart.info.name;
        let bytes = chart.file(path).ok_or_else(|| {
            let hint = "correct chart.valuesFiles; a path starts beside Chart.yaml, and .helmignore must not list it";
            Failure::new(Reason::ValuesNotFound, format!("chart `{name}` has no file `{path}`"), hint)
        })?;
        Ok(Self::plain(format!("{name}/{path}"), bytes))
    }

    pub fn has_ciphertext(&self) -> bool {
        yaml::decode("", &self.bytes).is_ok_and(|text| sops::has_ciphertext(&text))
    }
}

pub struct Reader<'a> {
    pub declared: &'a Declaration,
    pub workspace: &'a Workspace<'a>,
}

impl Reader<'_> {
    fn local_file(&self, path: &str) -> Result<Text<'static>> {
        let (file, progress) = (self.declared.beside(path), &self.workspace.progress);
        if path.contains("${") && !file.exists() {
            progress.warn(format!("`{path}` has a variable, which only --var and --vars fill in"));
        }
        if self.declared.is_from_cluster || matches!(file.try_exists(), Ok(false)) {
            let hint =
                "correct valuesFrom; its path starts beside the manifest, and `optional` lets it be missing";
            return Err(Failure::new(
                Reason::ValuesNotFound,
                format!("{} does not exist", file.display()),
                hint,
            ));
        }
        Ok(Text::plain(file.display().to_string(), read_file(&file)?))
    }

    async fn key(&self, source: &ValuesSource) -> Result<Text<'static>> {
        let Some((kind, reference)) = source.reference() else { return Ok(Text::plain("", Vec::new())) };
        let (store, home) = (self.workspace.store, self.declared.chart.own_namespace());
        let data = DataRef {
            kind,
            namespace: reference.namespace.as_deref().unwrap_or(home),
            name: &reference.name,
        };
        let key = reference.key.as_deref().unwrap_or(DEFAULT_VALUES_KEY);
        let name = format!("{data} key `{key}`");
        let bytes = match store.key(self.declared, data, key).await {
            Err(failure) if failure.reason == Reason::ValuesNotFound && store.is_future_export(data) => {
                self.workspace
                    .progress
                    .warn(format!("{name} is exported by an earlier step and is not known yet"));
                source.target_path.as_ref().map_or("", |_| NOT_YET_EXPORTED).into()
            }
            found => found?,
        };
        let is_secret = kind == DataKind::Secret || store.encrypted_file(data).is_some();
        Ok(Text { name, bytes: bytes.into(), is_secret, is_named_json: key.ends_with(".json") })
    }

    /// `None` if it is optional and missing.
    pub async fn source(&self, source: &ValuesSource) -> Result<Option<Text<'static>>> {
        let text = match &source.path {
            Some(path) => self.local_file(path),
            None => self.key(source).await,
        };
        match text {
            Err(failure) if failure.reason == Reason::ValuesNotFound && source.optional => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn file<'f>(&self, file: &'f ValuesFile) -> Result<Text<'f>> {
        Ok(match file {
            ValuesFile::Read(name, bytes) => Text::plain(name, bytes),
            ValuesFile::AtUrl(url) => Text::plain(http::shown(url), download(url, self.workspace).await?),
        })
    }

    pub async fn documents(&self, text: Text<'_>) -> Result<Vec<Layer>> {
        let (name, documents) = (&text.name, yaml::load(&text.name, &text.bytes));
        let is_values = documents.as_ref().is_ok_and(|all| all.iter().all(|it| it.json.node().is_map()));
        if !is_values && text.has_ciphertext() {
            let cause = documents.err().map(|failure| failure.message).unwrap_or_default();
            return Err(unknown_format(name).with_detail(&cause));
        }
        let documents = documents?;
        // Each is merged with all before it, so their number multiplies the work.
        if documents.len() > limits::VALUES_DOCUMENTS {
            let message = format!("{name} has more than the limit of {} documents", limits::VALUES_DOCUMENTS);
            return Err(Failure::invalid(message, "check that this is a values file"));
        }
        if let Some(other) = documents.iter().find(|document| !document.json.node().is_map()) {
            let message = format!("{name}:{}: values must be a map of keys", other.line(""));
            return Err(Failure::invalid(
                message,
                "to use the text as one value, set targetPath (--set-file)",
            ));
        }
        let Some(file) = Encrypted::of_file(name, &text.bytes, &documents)? else {
            if text.is_secret {
                let written = yaml::decode(name, &text.bytes)?;
                documents.iter().for_each(|document| register_bare_keys(document.json.node(), &written));
            }
            let layer = |it: yaml::Located| Layer {
                secret: text.is_secret.then(|| it.json.clone()),
                values: it.json,
            };
            return Ok(documents.into_iter().map(layer).collect());
        };
        let plain = self.workspace.store.decrypt(&[self.declared], &file).await?;
        if let Some(inner) = file.text_of_other_format(&plain, text.is_named_json) {
            return Box::pin(
                self.documents(Text { is_secret: true, ..Text::plain(name, inner.into_bytes()) }),
            )
            .await;
        }
        let layer = |(encrypted, plain): (&yaml::Located, &Json)| Layer {
            values: plain.clone(),
            secret: Some(sops::secret_part(encrypted.json.node(), plain.node())),
        };
        Ok(documents.iter().zip(&*plain).map(layer).collect())
    }

    /// The whole text as one value, and whether that is a secret.
    pub async fn one_value(&self, text: Text<'_>) -> Result<(String, bool)> {
        let name = &text.name;
        if !text.has_ciphertext() {
            let not_text =
                |_| Failure::invalid(format!("{name} is not UTF-8 text"), "store it as base64 text");
            return Ok((String::from_utf8(text.bytes.to_vec()).map_err(not_text)?, text.is_secret));
        }
        let documents = yaml::load(name, &text.bytes).unwrap_or_default();
        let file = Encrypted::of_file(name, &text.bytes, &documents)?.ok_or_else(|| unknown_format(name))?;
        let plain = self.workspace.store.decrypt(&[self.declared], &file).await?;
        plain.iter().for_each(|document| redact::register_leaves(document.node()));
        // Written here, so that it is the same whichever program has decrypted it.
        let write = |it: &Json| {
            if file.is_json() { it.as_str().into() } else { yaml::to_string(&it.node().to_value()) }
        };
        let written = || Vec::from_iter(plain.iter().map(write)).join("---\n");
        Ok((file.text_of_other_format(&plain, text.is_named_json).unwrap_or_else(written), true))
    }
}

/// YAML reads `password: {text}` as a key with no value. A key that was meant as one has a colon.
fn register_bare_keys(values: Node, written: &str) {
    let without_colon: HashSet<_> = written.split(['{', ',', '}']).map(str::trim).collect();
    let tokens = || values.tokens();
    let keys = tokens().zip(tokens().skip(2)).filter(|(_, value)| *value == "null");
    let keys = keys.filter_map(|(key, _)| serde_json::from_str::<String>(key).ok());
    keys.filter(|key| without_colon.contains(key.as_str())).for_each(redact::register);
}

fn unknown_format(name: &str) -> Failure {
    let message = format!(
        "cannot decrypt {name}: it has ciphertext of sops, and is not YAML or JSON as sops writes them"
    );
    Failure::new(
        Reason::DecryptionFailed,
        message,
        "restore the file; encrypt a dotenv or INI file with --input-type binary",
    )
}

/// As in helm, with no login but the URL's own.
async fn download(url: &Url, workspace: &Workspace<'_>) -> Result<Vec<u8>> {
    let http = Http::new(url.clone(), Credentials::default(), &workspace.progress);
    proxy::login(url).into_iter().for_each(|(_, password)| redact::register(password));
    let fetch = async { http::body(http.get(url, ("accept", "*/*")).await?, limits::FILE_BYTES).await };
    workspace.cancellation.unless_requested(fetch).await.map_err(|failure| match failure.reason {
        Reason::ChartNotFound => {
            Failure::new(Reason::ValuesNotFound, failure.message, "check the URL of the values")
        }
        _ => failure,
    })
}
