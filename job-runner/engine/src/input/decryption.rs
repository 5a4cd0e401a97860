//! Finding the key to a file that sops has encrypted: an age key here, and any other through sops itself.

use std::{path::PathBuf, rc::Rc, time::Duration};

use helm_job_api::{Reason, json::Json};
use job_runner_core::{
    Failure, Result,
    formats::{sops, yaml},
    redact,
};
use tokio::process::Command;

use crate::os::{
    Cancellation,
    process::{Process, is_on_path},
    read_file,
};

/// A key service, or a person at a hardware key, may be slow.
const SOPS_TIME: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Encrypted {
    pub name: String,
    pub bytes: Rc<[u8]>,
    /// False for a document that kustomize has rewritten or that was taken out of its file. Its MAC cannot hold.
    pub is_whole: bool,
}

/// The keys that a run may use.
#[derive(Default)]
pub(super) struct Keys {
    /// The texts in the Secrets of `decryption.secretRef`.
    pub given: Vec<Vec<u8>>,
    /// What to say of those Secrets if no key fits.
    pub remarks: Vec<String>,
    /// Also this machine's keys, and its sops.
    pub uses_local: bool,
}

/// Where sops looks for age keys.
fn local_key_files() -> Vec<Vec<u8>> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let default = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    let configuration =
        variable("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(default)));
    let files = [
        variable("SOPS_AGE_KEY_FILE").map(PathBuf::from),
        configuration.map(|it| it.join("sops/age/keys.txt")),
        variable("SOPS_AGE_SSH_PRIVATE_KEY_FILE").map(PathBuf::from),
    ];
    let in_variable = variable("SOPS_AGE_KEY").map(|text| text.into_encoded_bytes());
    files
        .into_iter()
        .flatten()
        .filter(|file| file.is_file())
        .flat_map(|file| read_file(&file))
        .chain(in_variable)
        .collect()
}

impl Encrypted {
    /// `None` unless sops wrote these documents.
    pub fn of_file(name: &str, bytes: &[u8], documents: &[yaml::Located]) -> Result<Option<Self>> {
        let mut macs: Vec<_> = documents.iter().map(|document| sops::mac_of(document.json.node())).collect();
        macs.dedup();
        let file = || Self { name: name.into(), bytes: bytes.into(), is_whole: true };
        match &macs[..] {
            [] | [None] => Ok(None),
            [Some(_)] => Ok(Some(file())),
            _ => Err(file()
                .failure("sops did not write all its documents together", "keep each in a file of its own")),
        }
    }

    /// sops keeps a file that is neither YAML nor JSON as the `data` of a JSON document.
    pub fn text_of_other_format(&self, plain: &[Json], is_named_json: bool) -> Option<String> {
        let [document] = plain else { return None };
        let is_wrapped = self.is_json() && !is_named_json;
        document.node().get("data").filter(|_| is_wrapped && document.node().fields().count() == 1)?.to_text()
    }

    pub fn is_json(&self) -> bool {
        yaml::decode("", &self.bytes).is_ok_and(|text| text.trim_start().starts_with('{'))
    }

    fn failure(&self, cause: &str, hint: &str) -> Failure {
        Failure::new(Reason::DecryptionFailed, format!("cannot decrypt {}: {cause}", self.name), hint)
    }

    async fn through_sops(&self, text: &str, cancellation: &Cancellation) -> Result<Vec<Json>> {
        let (format, mut command) = (if self.is_json() { "json" } else { "yaml" }, Command::new("sops"));
        command.args(["--decrypt", "--input-type", format, "--output-type", format]);
        command.args((!self.is_whole).then_some("--ignore-mac")).arg("/dev/stdin");
        let hint = "make `sops --decrypt` work on it, or set decryption.secretRef";
        let process = Process { input: text.as_bytes(), ..Process::new(command, SOPS_TIME) };
        let finished = process.run(cancellation, Reason::DecryptionFailed, hint).await?;
        if !finished.succeeded() {
            let failure = self.failure(&format!("sops {}", finished.end), hint);
            return Err(failure.with_detail(&redact::last_lines(&finished.stderr, 20)));
        }
        Ok(yaml::load(&self.name, &finished.stdout)?.into_iter().map(|document| document.json).collect())
    }

    pub(super) async fn decrypt(&self, keys: Keys, cancellation: &Cancellation) -> Result<Vec<Json>> {
        let text = yaml::decode(&self.name, &self.bytes)?;
        let file = sops::File::parse(&text).map_err(|error| error.in_file(&self.name))?;
        let key_files =
            keys.given.into_iter().chain(keys.uses_local.then(local_key_files).into_iter().flatten());
        let mut remarks = keys.remarks;
        // A Secret may hold other things beside keys, so this matters only if no key fits.
        let as_text = |bytes: Vec<u8>| {
            yaml::decode("a key file", &bytes).map_err(|failure| remarks.push(failure.message)).ok()
        };
        let key_files: Vec<_> = key_files.filter_map(as_text).collect();
        let words = key_files.iter().flat_map(|text| text.split_whitespace());
        words.filter(|word| word.starts_with("AGE-SECRET-KEY-")).for_each(redact::register);
        let identities = Vec::from_iter(key_files.iter().flat_map(|text| sops::identities(text)));
        if let Some(key) = file.data_key(&identities) {
            let hint = "restore the file, and change it only through sops";
            return file.decrypt(&key, self.is_whole).map_err(|cause| self.failure(&cause, hint));
        }
        if keys.uses_local && is_on_path("sops") {
            let with_remarks = |failure: Failure| failure.with_detail(&remarks.join("\n"));
            return self.through_sops(&text, cancellation).await.map_err(with_remarks);
        }
        let failure = match &file.age_recipients()[..] {
            [] => self.failure(
                "no single age key opens it, and its other keys need sops",
                "for a Job, add an age recipient; on the command line, put sops on PATH",
            ),
            recipients => self.failure(
                &format!("there is no key for {}", recipients.join(" or ")),
                "name a Secret with that key, with no passphrase, in decryption.secretRef; on the command line, set SOPS_AGE_KEY_FILE or put sops on PATH",
            ),
        };
        Err(failure.with_detail(&remarks.join("\n")))
    }
}
