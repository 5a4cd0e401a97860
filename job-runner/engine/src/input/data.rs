//! The Secrets and ConfigMaps that manifests refer to: from the `-f` files, else from the cluster.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap, HashSet},
    rc::Rc,
};

use base64::prelude::*;
use helm_job_api::{
    HelmChart, Reason, job_vars::FILES_FOLDER, json::Json, references::DataRef, source::DataKind,
};
use job_runner_core::{
    Failure, Result,
    address::Collection,
    formats::{digest, sops},
    redact,
};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{
    Declaration,
    decryption::{Encrypted, Keys},
};
use crate::{
    cluster::{LazyCluster, Reader, Remote},
    os::Cancellation,
};

type Labels = BTreeMap<String, String>;
pub type Data = BTreeMap<String, Vec<u8>>;

/// An object with only this key stands for the encrypted manifest in it. kubectl cannot apply that as it is.
pub const WRAPPED_KEY: &str = "sops-manifest.yaml";

#[derive(Clone)]
pub(super) enum Contents {
    Plain(Data),
    /// It is decrypted when it is needed, as a tree has others' Secrets too.
    Encrypted {
        file: Encrypted,
        document: usize,
        pointer: String,
    },
}

type Decrypted = Rc<OnceCell<Rc<[Json]>>>;

pub struct DataStore {
    pub home: LazyCluster,
    pub(super) cancellation: Cancellation,
    from_files: HashMap<String, Contents>,
    /// Of the files' Secrets, by namespace and name.
    secret_labels: BTreeMap<(String, String), Labels>,
    future_exports: HashSet<String>,
    /// Those of them that an earlier plan of this command has worked out, or found that it cannot.
    foreseen_exports: RefCell<HashMap<String, (Option<Data>, bool)>>,
    /// So that a key service is asked once for a file that releases share.
    decrypted: Rc<RefCell<HashMap<String, Decrypted>>>,
    /// By the digest of their kubeconfigs.
    remotes: RefCell<HashMap<String, Rc<Remote>>>,
    /// Once [`Self::remember_reads`] was called: each object as it was first read, or `None` if it was missing.
    first_reads: Option<RefCell<HashMap<String, Option<Data>>>>,
    /// `first_reads` answer in place of the cluster.
    repeats_reads: bool,
}

pub fn data_of(object: &Value, kind: DataKind) -> Result<Data> {
    let (encoded, plain) =
        if kind == DataKind::Secret { ("data", "stringData") } else { ("binaryData", "data") };
    let mut data = Data::new();
    for section in [encoded, plain] {
        for (key, value) in object[section].as_object().into_iter().flatten() {
            let bytes = match value.as_str().or(value.is_null().then_some("")) {
                Some(text) if section == plain => Some(text.into()),
                Some(text) => BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok(),
                None => None,
            };
            let (wanted, hint) =
                if section == plain { ("a string", "put it in quotes") } else { ("base64", "encode it") };
            data.insert(
                key.clone(),
                bytes.ok_or_else(|| Failure::invalid(format!("{section}.{key} is not {wanted}"), hint))?,
            );
        }
    }
    Ok(data)
}

/// kubectl can apply an encrypted manifest without its `sops` part.
fn refuse_ciphertext(reference: DataRef, data: Data) -> Result<Data> {
    let Some((key, _)) = data.iter().find(|(_, bytes)| bytes.starts_with(sops::CIPHERTEXT.as_bytes())) else {
        return Ok(data);
    };
    let message =
        format!("{reference} key `{key}` is ciphertext of sops, without what it takes to decrypt it");
    Err(Failure::new(
        Reason::DecryptionFailed,
        message,
        "apply it decrypted, or through `job-runner manifests`",
    ))
}

/// The Secret that a release exports to.
pub fn export_of(chart: &HelmChart) -> Option<DataRef<'_>> {
    let name = &chart.complete_export()?.via_secret;
    Some(DataRef { kind: DataKind::Secret, namespace: chart.export_namespace(), name })
}

impl DataStore {
    pub fn new(home: LazyCluster, cancellation: Cancellation) -> Self {
        Self {
            home,
            cancellation,
            from_files: HashMap::new(),
            secret_labels: BTreeMap::new(),
            future_exports: HashSet::new(),
            foreseen_exports: RefCell::default(),
            decrypted: Rc::default(),
            remotes: RefCell::default(),
            first_reads: None,
            repeats_reads: false,
        }
    }

    pub fn remember_reads(&mut self) {
        self.first_reads = Some(RefCell::default());
    }

    /// A store that gives each object as this one first read it.
    pub fn as_first_read(&self) -> Self {
        Self {
            decrypted: self.decrypted.clone(),
            first_reads: self.first_reads.clone(),
            repeats_reads: true,
            ..Self::new(self.home.clone(), self.cancellation.clone())
        }
    }

    async fn read(&self, cluster: &Reader, reference: DataRef<'_>) -> Result<Option<Data>> {
        let Some(first_reads) = &self.first_reads else { return stored_data(cluster, reference).await };
        if self.repeats_reads
            && let Some(first) = first_reads.borrow().get(&reference.to_string())
        {
            return Ok(first.clone());
        }
        let data = stored_data(cluster, reference).await?;
        first_reads.borrow_mut().entry(reference.to_string()).or_insert_with(|| data.clone());
        Ok(data)
    }

    pub(super) fn add(&mut self, reference: DataRef, contents: Contents, labels: Labels) {
        self.from_files.insert(reference.to_string(), contents);
        if reference.kind == DataKind::Secret {
            self.secret_labels.insert((reference.namespace.into(), reference.name.into()), labels);
        }
    }

    /// The names and labels of the files' Secrets in a namespace.
    pub(super) fn labelled_secrets(&self, namespace: &str) -> impl Iterator<Item = (String, Labels)> {
        let within = self.secret_labels.iter().filter(move |((own, _), _)| own == namespace);
        within.map(|((_, name), labels)| (name.clone(), labels.clone()))
    }

    /// The file that holds it, if that is encrypted.
    pub fn encrypted_file(&self, reference: DataRef) -> Option<&Encrypted> {
        match self.from_files.get(&reference.to_string())? {
            Contents::Encrypted { file, .. } => Some(file),
            Contents::Plain(_) => None,
        }
    }

    /// For commands that write nothing: this chart's export may be missing without harm.
    pub fn expect_export(&mut self, chart: &HelmChart) {
        self.future_exports.extend(export_of(chart).map(|secret| secret.to_string()));
    }

    /// From now on an export that was expected reads as `data`, and with `None` as missing. It `is_certain` if no
    /// revision comes before it.
    pub fn foresee_export(&self, chart: &HelmChart, data: Option<Data>, is_certain: bool) {
        if let Some(secret) = export_of(chart).filter(|secret| self.is_future_export(*secret)) {
            self.foreseen_exports.borrow_mut().insert(secret.to_string(), (data, is_certain));
        }
    }

    pub fn is_future_export(&self, reference: DataRef) -> bool {
        self.future_exports.contains(&reference.to_string())
    }

    /// Keeps what the pod was given from Secrets, its token, and any proxy's password, out of scripts' output.
    pub async fn register_job_secrets(&self, declared: &Declaration) {
        let is_in_job = declared.request.is_some();
        let vars = &declared.chart.spec.job_vars;
        let from_secrets = vars
            .env
            .iter()
            .filter(|var| var.value_from.as_ref().is_some_and(|from| from.secret_key_ref.is_some()));
        from_secrets
            .filter_map(|var| std::env::var_os(&var.name))
            .for_each(|value| redact::register(value.as_encoded_bytes()));
        for (_, proxy) in
            std::env::vars_os().filter(|(name, _)| name.to_string_lossy().to_lowercase().ends_with("_proxy"))
        {
            url::Url::parse(&proxy.to_string_lossy())
                .ok()
                .iter()
                .filter_map(url::Url::password)
                .flat_map(|password| {
                    [password.into(), percent_encoding::percent_decode_str(password).collect::<Vec<u8>>()]
                })
                .for_each(redact::register);
        }
        if is_in_job {
            std::fs::read("/var/run/secrets/kubernetes.io/serviceaccount/token")
                .into_iter()
                .for_each(redact::register);
        }
        for secret in vars.files.iter().filter(|_| is_in_job).filter_map(|file| file.secret_ref.as_ref()) {
            match self.data(declared, declared.chart.local(DataKind::Secret, &secret.name)).await {
                Ok(data) => data.values().for_each(redact::register),
                // Without the Secret's keys, any of the files may be its.
                Err(_) => std::fs::read_dir(FILES_FOLDER)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .flat_map(|file| std::fs::read(file.path()))
                    .for_each(redact::register),
            }
        }
    }

    async fn contents(&self, reference: DataRef<'_>) -> Result<Contents> {
        if let Some(contents) = self.from_files.get(&reference.to_string()) {
            return Ok(contents.clone());
        }
        let missing = |why: &str| {
            let hint = "create it, or pass its manifest with -f";
            Failure::new(Reason::ValuesNotFound, format!("{reference} {why}"), hint)
        };
        let cluster =
            self.home.get().await.map_err(|_| missing("is not in the files, and there is no cluster"))?;
        let stored = self.read(cluster, reference).await?;
        // What a first install exports may well be generated.
        let data = match self.foreseen_exports.borrow().get(&reference.to_string()) {
            Some((foreseen, is_certain)) if stored.is_some() || *is_certain => foreseen.clone(),
            _ => stored,
        };
        data.map(Contents::Plain).ok_or_else(|| missing("does not exist"))
    }

    /// With the keys that these releases name.
    pub async fn decrypt(&self, readers: &[&Declaration], file: &Encrypted) -> Result<Rc<[Json]>> {
        let named = readers.iter().map(|it| &it.chart).filter_map(|chart| {
            Some(chart.local(DataKind::Secret, &chart.spec.decryption.secret_ref.as_ref()?.name))
        });
        let named: BTreeMap<_, _> = named.map(|secret| (secret.to_string(), secret)).collect();
        let mut keys = Keys { uses_local: readers.iter().all(|it| !it.is_from_cluster), ..Keys::default() };
        let request =
            format!("{:?}", (digest::of(&file.bytes), file.is_whole, named.keys(), keys.uses_local));
        let decrypt = async {
            let mut may_pass = false;
            for secret in named.into_values() {
                match self.contents(secret).await {
                    Ok(Contents::Plain(data)) => {
                        keys.given.extend(data.into_values());
                        keys.remarks.push(format!("no age key in {secret} fits"));
                    }
                    Ok(Contents::Encrypted { .. }) => {
                        keys.remarks.push(format!("{secret} is itself encrypted"))
                    }
                    Err(failure) => {
                        may_pass |= failure.retryable;
                        keys.remarks.push(failure.message);
                    }
                }
            }
            let plain = file.decrypt(keys, &self.cancellation).await;
            plain.map(Into::into).map_err(|failure| if may_pass { failure.retryable(true) } else { failure })
        };
        let answer = self.decrypted.borrow_mut().entry(request).or_default().clone();
        answer.get_or_try_init(|| decrypt).await.cloned()
    }

    /// A missing object is `ValuesNotFound`.
    pub async fn data(&self, reader: &Declaration, reference: DataRef<'_>) -> Result<Data> {
        let (file, document, pointer) = match self.contents(reference).await? {
            Contents::Encrypted { file, document, pointer } => (file, document, pointer),
            Contents::Plain(data) => match data.get(WRAPPED_KEY).filter(|_| data.len() == 1) {
                Some(bytes) => {
                    let file =
                        Encrypted { name: reference.to_string(), bytes: bytes[..].into(), is_whole: false };
                    (file, 0, String::new())
                }
                None => return refuse_ciphertext(reference, data),
            },
        };
        let plain = self.decrypt(&[reader], &file).await?;
        let document = plain.get(document).map(|it| it.node().to_value()).unwrap_or_default();
        let data = data_of(document.pointer(&pointer).unwrap_or(&Value::Null), reference.kind);
        let data = data.map_err(|failure| failure.within(&file.name))?;
        data.values().for_each(redact::register);
        Ok(data)
    }

    /// The cluster that a release's `kubeConfig` names, if it has one.
    pub async fn remote(&self, declared: &Declaration) -> Result<Option<Rc<Remote>>> {
        let Some((secret, config)) =
            declared.chart.kubeconfig_secret().zip(declared.chart.spec.kube_config.as_ref())
        else {
            return Ok(None);
        };
        let bytes =
            self.key(declared, secret, config.key()).await.map_err(|it| it.within("spec.kubeConfig"))?;
        let (name, digest) = (format!("the kubeconfig in {secret}"), digest::of(&bytes));
        if let Some(open) = self.remotes.borrow().get(&digest) {
            return Ok(Some(open.clone()));
        }
        let opened = Box::pin(Remote::open(&name, &bytes, &self.home.connection)).await?;
        Ok(Some(self.remotes.borrow_mut().entry(digest).or_insert(opened.into()).clone()))
    }

    /// The cluster that has a release.
    pub async fn target(&self, declared: &Declaration) -> Result<Reader> {
        match self.remote(declared).await? {
            Some(remote) => Ok(remote.cluster.clone()),
            None => self.home.get().await.cloned(),
        }
    }

    /// A missing key is `ValuesNotFound` too.
    pub async fn key(&self, reader: &Declaration, reference: DataRef<'_>, key: &str) -> Result<Vec<u8>> {
        take_key(self.data(reader, reference).await?, reference, key)
    }
}

async fn stored_data(cluster: &Reader, reference: DataRef<'_>) -> Result<Option<Data>> {
    let plural = if reference.kind == DataKind::Secret { "secrets" } else { "configmaps" };
    let address = Collection::new("v1", plural, Some(reference.namespace)).object(reference.name);
    cluster.get(&address).await?.map(|object| data_of(&object, reference.kind)).transpose()
}

/// From another cluster than the HelmChart's, for which the files do not speak.
pub async fn remote_key(cluster: &Reader, reference: DataRef<'_>, key: &str) -> Result<Vec<u8>> {
    let missing = || {
        Failure::new(
            Reason::ValuesNotFound,
            format!("{reference} does not exist in the release's cluster"),
            "check its name",
        )
    };
    take_key(stored_data(cluster, reference).await?.ok_or_else(missing)?, reference, key)
}

fn take_key(mut data: Data, reference: DataRef, key: &str) -> Result<Vec<u8>> {
    data.remove(key).ok_or_else(|| {
        let keys = data.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let hint = format!("add the key, or name one that it has: [{keys}]");
        Failure::new(Reason::ValuesNotFound, format!("{reference} has no key `{key}`"), hint)
    })
}
