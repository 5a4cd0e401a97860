//! Kubeconfig files, read and merged as client-go does.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use base64::prelude::*;
use job_runner_core::formats::yaml;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::os::read_file;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Kubeconfig {
    pub current_context: Option<String>,
    clusters: Vec<Entry>,
    users: Vec<Entry>,
    contexts: Vec<Entry>,
}

/// Of any of the three lists.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Entry {
    name: String,
    cluster: Server,
    user: User,
    context: Context,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Context {
    pub cluster: String,
    pub user: String,
    pub namespace: Option<String>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Server {
    pub server: Option<String>,
    pub tls_server_name: Option<String>,
    pub insecure_skip_tls_verify: bool,
    pub certificate_authority: Option<PathBuf>,
    pub certificate_authority_data: Option<String>,
    pub proxy_url: Option<String>,
    pub extensions: Vec<Value>,
}

/// A file that cannot be read stays a path, for whoever needs it to report.
fn embed(data: &mut Option<String>, file: &mut Option<PathBuf>) {
    if data.is_none() {
        *data = file.as_ref().and_then(|file| std::fs::read(file).ok()).map(|it| BASE64_STANDARD.encode(it));
    }
    if data.is_some() {
        *file = None;
    }
}

impl Server {
    pub fn embed_files(&mut self) {
        embed(&mut self.certificate_authority_data, &mut self.certificate_authority);
    }

    /// In PEM; `None` if the entry names no authority.
    pub fn ca(&self) -> Result<Option<Vec<u8>>, String> {
        content(
            "certificate-authority",
            self.certificate_authority_data.as_deref(),
            self.certificate_authority.as_deref(),
        )
    }
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    pub client_certificate: Option<PathBuf>,
    pub client_certificate_data: Option<String>,
    pub client_key: Option<PathBuf>,
    pub client_key_data: Option<String>,
    pub token: Option<String>,
    #[serde(rename = "tokenFile")]
    pub token_file: Option<PathBuf>,
    pub username: Option<String>,
    pub password: Option<String>,
    #[serde(rename = "as")]
    pub as_user: Option<String>,
    pub as_uid: Option<String>,
    pub as_groups: Option<Vec<String>>,
    pub as_user_extra: Option<HashMap<String, Vec<String>>>,
    #[serde(skip_serializing)]
    pub auth_provider: Option<AuthProvider>,
    pub exec: Option<Plugin>,
}

impl User {
    /// All but `tokenFile`, whose token is replaced from time to time.
    pub fn embed_files(&mut self) {
        embed(&mut self.client_certificate_data, &mut self.client_certificate);
        embed(&mut self.client_key_data, &mut self.client_key);
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct AuthProvider {
    pub name: String,
    pub config: HashMap<String, String>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Plugin {
    pub api_version: String,
    pub command: PathBuf,
    pub args: Vec<Option<String>>,
    pub env: Vec<Variable>,
    pub install_hint: Option<String>,
    pub provide_cluster_info: bool,
    pub interactive_mode: String,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

/// To Go, a field that is null or empty is not set.
fn drop_unset(node: &mut Value) {
    match node {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null() && field != "");
            fields.iter_mut().filter(|(key, _)| *key != "extension").for_each(|(_, field)| drop_unset(field));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        _ => {}
    }
}

/// The content of `field-data`, else of the file that `field` names.
pub fn content(field: &str, data: Option<&str>, file: Option<&Path>) -> Result<Option<Vec<u8>>, String> {
    let decode = |data: &str| BASE64_STANDARD.decode(data.replace(['\r', '\n'], ""));
    let read = |file| {
        std::fs::read(file).map_err(|error| format!("{field}: cannot read {}: {error}", Path::display(file)))
    };
    match data {
        Some(data) => decode(data).map(Some).map_err(|_| format!("{field}-data is not base64")),
        None => file.map(read).transpose(),
    }
}

fn named<'a>(entries: &'a [Entry], name: &str) -> Option<&'a Entry> {
    entries.iter().find(|entry| entry.name == name)
}

impl Kubeconfig {
    /// Errors name a line or a field, and quote nothing.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, String> {
        let documents = yaml::load(name, bytes).map_err(|failure| failure.message)?;
        let Some(mut document) = documents.first().map(|document| document.value()) else {
            return Ok(Self::default());
        };
        drop_unset(&mut document);
        serde_path_to_error::deserialize(document)
            .map_err(|error| format!("{name} is not a kubeconfig: `{}` has the wrong type", error.path()))
    }

    /// A path in a kubeconfig is relative to that file. A bare command is looked for on PATH.
    fn resolve_paths(&mut self, folder: &Path) {
        let of_servers = self.clusters.iter_mut().flat_map(|entry| &mut entry.cluster.certificate_authority);
        let of_users = self.users.iter_mut().flat_map(|Entry { user, .. }| {
            let command =
                user.exec.as_mut().map(|plugin| &mut plugin.command).filter(|it| it.components().count() > 1);
            [user.client_certificate.as_mut(), user.client_key.as_mut(), user.token_file.as_mut(), command]
        });
        of_servers.chain(of_users.flatten()).for_each(|path| *path = folder.join(&*path));
    }

    /// Of two entries with one name, and of two current contexts, the first counts.
    pub fn load(files: &[PathBuf]) -> Result<Self, String> {
        let mut merged = Self::default();
        for file in files {
            let bytes = read_file(file).map_err(|failure| failure.message)?;
            let mut next = Self::parse(&file.display().to_string(), &bytes)?;
            next.resolve_paths(file.parent().unwrap_or(file));
            merged.current_context = merged.current_context.or(next.current_context);
            merged.clusters.extend(next.clusters);
            merged.users.extend(next.users);
            merged.contexts.extend(next.contexts);
        }
        Ok(merged)
    }

    /// These hide any entries of the same names.
    pub fn make_current(&mut self, name: &str, context: Context, server: Server, user: User) {
        self.current_context = Some(name.into());
        self.clusters.insert(0, Entry { name: context.cluster.clone(), cluster: server, ..Entry::default() });
        self.users.insert(0, Entry { name: context.user.clone(), user, ..Entry::default() });
        self.contexts.insert(0, Entry { name: name.into(), context, ..Entry::default() });
    }

    pub fn has_auth_provider(&self) -> bool {
        self.users.iter().any(|entry| entry.user.auth_provider.is_some())
    }

    /// As one file. A user with an auth-provider is left out: its login would be renewed in the copy alone, and so
    /// be lost.
    pub fn to_text(&self) -> serde_json::Result<String> {
        let list = |entries: &[Entry], key: &str, part: fn(&Entry) -> serde_json::Result<Value>| {
            let mut seen = HashSet::new();
            let counted =
                entries.iter().filter(|entry| seen.insert(&entry.name) && entry.user.auth_provider.is_none());
            counted
                .map(|entry| Ok(json!({"name": entry.name, key: part(entry)?})))
                .collect::<serde_json::Result<Value>>()
        };
        Ok(yaml::to_string(&json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": self.current_context,
            "clusters": list(&self.clusters, "cluster", |entry| serde_json::to_value(&entry.cluster))?,
            "users": list(&self.users, "user", |entry| serde_json::to_value(&entry.user))?,
            "contexts": list(&self.contexts, "context", |entry| serde_json::to_value(&entry.context))?,
        })))
    }

    /// The one asked for, else the current one, if there is one.
    pub fn context(&self, asked: Option<&str>) -> Result<Option<&Context>, String> {
        let Some(name) = asked.or(self.current_context.as_deref()) else { return Ok(None) };
        let entry =
            named(&self.contexts, name).ok_or_else(|| format!("the kubeconfig has no context `{name}`"))?;
        Ok(Some(&entry.context))
    }

    pub fn only_context(&self) -> Option<&Context> {
        self.contexts.first().filter(|_| self.contexts.len() == 1).map(|entry| &entry.context)
    }

    pub fn server(&self, name: &str) -> Server {
        named(&self.clusters, name).map(|entry| entry.cluster.clone()).unwrap_or_default()
    }

    /// One that is missing is anonymous.
    pub fn user(&self, name: &str) -> User {
        named(&self.users, name).map(|entry| entry.user.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_fields_are_unset_and_paths_are_beside_their_file() {
        let text = "current-context: ''\nclusters: null\nusers:\n- name: u\n  user: {token: '', tokenFile: t, client-key: /k, \
                    exec: {command: ./login, args: [''], env: [{name: A, value: ''}]}}\n- {name: v, user: {exec: {command: aws}}}";
        let mut config = Kubeconfig::parse("f", text.as_bytes()).unwrap();
        config.resolve_paths(Path::new("/home"));
        let (user, plugin) = (config.user("u"), |name| config.user(name).exec.unwrap());
        assert!(config.context(None).unwrap().is_none() && user.token.is_none());
        assert_eq!(
            [user.token_file.unwrap(), user.client_key.unwrap()],
            ["/home/t", "/k"].map(PathBuf::from)
        );
        assert_eq!([plugin("u").command, plugin("v").command], ["/home/login", "aws"].map(PathBuf::from));
        assert_eq!((plugin("u").args.len(), plugin("u").env.len()), (1, 1));
    }

    #[test]
    fn an_error_names_the_field_and_not_its_value() {
        let problem = Kubeconfig::parse("f", b"users: [{user: {as-groups: hunter2}}]").err().unwrap();
        assert_eq!(problem, "f is not a kubeconfig: `users[0].user.as-groups` has the wrong type");
    }
}
