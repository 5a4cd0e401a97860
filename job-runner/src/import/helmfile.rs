//! What `helmfile build` prints: one document for each helmfile, with its releases.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use helm_job_api::names::is_label;
use job_runner_core::formats::{
    manifest::{each, text_at},
    yaml,
};
use job_runner_engine::os::read_file;
use serde_json::{Value, json};

use super::{
    Definition,
    decrypted::{Decrypted, file_has_address, has_address},
    draft::{Draft, Refusal},
    fields::{Fields, as_text},
    layers::{typed, unescaped},
};

/// These are about helmfile's own diffs and progress, or have been expanded into other fields.
const OF_THE_TOOL: [&str; 20] = [
    "chartPath",
    "inherit",
    "valuesTemplate",
    "setTemplate",
    "verifyTemplate",
    "waitTemplate",
    "installedTemplate",
    "installed",
    "condition",
    "disableOpenAPIValidation",
    "disableValidation",
    "disableValidationOnInstall",
    "skipDeps",
    "skipRefresh",
    "waitRetries",
    "suppressDiff",
    "suppressOutputLineRegex",
    "diffArgs",
    "forceConflicts",
    "missingFileHandlerConfig",
];

/// Helm's arguments that change nothing in a release. The others may, and a value of one may be a secret.
const HARMLESS_ARGUMENTS: [&str; 8] = [
    "--debug",
    "--hide-notes",
    "--render-subchart-notes",
    "--disable-openapi-validation",
    "--reset-values",
    "--install",
    "--color",
    "--no-color",
];

pub fn is_build_output(value: &Value) -> bool {
    value["kind"].is_null() && value["filepath"].is_string()
}

fn namespace_of<'a>(state: &'a Value, release: &'a Value) -> &'a str {
    [state, release]
        .map(|it| text_at(it, "/namespace"))
        .into_iter()
        .find(|it| !it.is_empty())
        .unwrap_or_default()
}

/// Why helmfile would not install it.
pub fn why_left_out(state: &Value, release: &Value) -> Option<String> {
    let condition = as_text(&release["condition"]);
    let holds = ["", "true"].contains(&condition.as_str())
        || condition.split('.').fold(&state["renderedvalues"], |node, key| &node[key]) == true;
    let off = (release["installed"] == false).then(|| "it has `installed: false`".into());
    off.or((!holds).then(|| format!("its condition `{condition}` does not hold")))
}

/// The namespace and name of each release that is left out.
pub fn left_out(all: &[Definition]) -> HashSet<(&str, &str)> {
    let releases = all
        .iter()
        .filter(|it| is_build_output(&it.value))
        .flat_map(|it| each(&it.value["releases"]).map(|release| (&it.value, release)));
    let off = releases.filter(|(state, release)| why_left_out(state, release).is_some());
    off.map(|(state, release)| (namespace_of(state, release), text_at(release, "/name"))).collect()
}

struct Release<'a> {
    state: &'a Definition,
    fields: Fields,
    draft: Draft,
}

impl Release<'_> {
    /// From the working folder if it is in there, as the output is likely to be saved there.
    fn path(&self, path: &str) -> String {
        let whole = self.state.file.parent().unwrap_or(Path::new("")).join(path);
        let here = std::env::current_dir().unwrap_or_default();
        Path::new(".")
            .join(PathBuf::from_iter(whole.strip_prefix(here).unwrap_or(&whole).components()))
            .display()
            .to_string()
    }

    fn repository(&mut self, entry: &Value, name: &str) {
        let mut fields = Fields::new(&format!("repositories[{}]", text_at(entry, "/name")), entry.clone());
        let (url, is_oci) = (fields.text("url"), fields.is_on("oci"));
        self.draft
            .set("chart.url", if is_oci && !url.contains("://") { format!("oci://{url}") } else { url });
        self.draft.set("chart.name", name);
        for (theirs, ours) in [
            ("plainHttp", "plainHTTP"),
            ("skipTLSVerify", "insecureSkipTLSVerify"),
            ("passCredentials", "passCredentials"),
        ] {
            self.draft.switch_on(&format!("chart.{ours}"), fields.is_on(theirs));
        }
        let mut given = vec!["username", "password", "caFile", "certFile", "keyFile"];
        given.retain(|field| !fields.text(field).is_empty());
        if !given.is_empty() {
            self.draft.note(format!(
                "its repository's {} must go into chart.secretRef, or a login that helm has stored",
                given.join(", ")
            ));
        }
        fields.pass_over(&["name"]);
        self.draft.note_left(&fields);
    }

    fn chart(&mut self) {
        let chart = [self.fields.text("chart"), self.fields.text("directory")].concat();
        let (alias, name) = chart.split_once('/').unwrap_or_default();
        let version = Some(self.fields.text("version")).filter(|it| !it.is_empty());
        let version = version.or(self.fields.is_on("devel").then(|| ">0.0.0-0".into())).unwrap_or_default();
        if let Some(address) = chart.strip_prefix("git::") {
            let (address, query) = address.split_once('?').unwrap_or((address, ""));
            let (url, path) = address
                .rsplit_once('@')
                .filter(|(url, _)| url.matches('/').count() > 2)
                .or_else(|| address.rsplit_once("//").filter(|(url, _)| !url.ends_with(':')))
                .unwrap_or((address, ""));
            if query.contains("sshkey=") {
                self.draft.note("the sshkey in its address is left out, and must go into chart.secretRef");
            }
            let reference = query.split('&').find_map(|pair| pair.strip_prefix("ref="));
            self.draft.set("chart.url", url);
            self.draft.set("chart.git.ref", reference.unwrap_or("HEAD"));
            self.draft.set("chart.git.path", path);
            return self.draft.set("chart.upgradePolicy", "Newest");
        }
        match each(&self.state.value["repositories"]).find(|entry| entry["name"] == alias) {
            Some(entry) => self.repository(entry, name),
            None if chart.contains("://") => self.draft.set("chart.url", chart.as_str()),
            None if chart.starts_with(['.', '/'])
                || alias.is_empty()
                || Path::new(&self.path(&chart)).exists() =>
            {
                return self.draft.set("chart.url", self.path(&chart));
            }
            None => {
                self.draft.note(format!(
                    "`{alias}` is not among its repositories, so only `helm repo add` can say where it is"
                ));
                self.draft.set("chart.url", chart.as_str());
            }
        }
        let (version, digest) = version.split_once('@').unwrap_or((&version, ""));
        self.draft.set("chart.digest", digest);
        self.draft.follow(version);
    }

    fn values(&mut self) {
        let optional = !["", "Error"].contains(&self.fields.text("missingFileHandler").as_str());
        let prefix = self.fields.text("valuesPathPrefix");
        for list in ["values", "secrets"] {
            for item in each(&self.fields.take(list)) {
                match item.as_str() {
                    Some(file) if file.ends_with(".gotmpl") || file.contains("://") || file.contains('*') => {
                        self.draft.hold(format!("{list}: `{file}` is one that only helmfile can read; use `helmfile build --embed-values`"));
                    }
                    Some(file) => {
                        let path = self.path(&format!("{prefix}{file}"));
                        if read_file(path.as_ref()).is_ok_and(|bytes| file_has_address(&bytes)) {
                            self.draft.hold(format!(
                                "{list}: `{file}` has `ref+` addresses, which nothing resolves here"
                            ));
                        }
                        self.draft.values.add_reference(json!({"path": path, "optional": optional}));
                    }
                    None if !item["sops"].is_null() || list == "secrets" => {
                        self.draft.hold("secrets: an embedded file cannot be decrypted; name the file in valuesFrom[].path, after all other values");
                    }
                    None => {
                        if has_address(&item.to_string()) {
                            self.draft
                                .hold(format!("{list} has `ref+` addresses, which nothing resolves here"));
                        }
                        self.draft.values.add_map(item.clone());
                    }
                }
            }
        }
    }

    fn assignments(&mut self) {
        for (list, is_text) in [("set", false), ("setString", true)] {
            let read = |value: &Value| {
                let text = unescaped(&as_text(value), false).concat();
                if is_text { text.into() } else { typed(&text) }
            };
            for item in each(&self.fields.take(list)) {
                let name = text_at(item, "/name");
                match (text_at(item, "/file"), &item["values"], as_text(&item["value"])) {
                    _ if has_address(&item.to_string()) => self
                        .draft
                        .hold(format!("{list}: `{name}` is a `ref+` address, which nothing resolves here")),
                    (.., value) if !value.is_empty() => self.draft.values.assign(name, read(&item["value"])),
                    ("", Value::Array(items), _) => {
                        self.draft.values.assign(name, items.iter().map(read).collect())
                    }
                    // helmfile skips an empty value.
                    ("", ..) => {}
                    (file, ..) if file.contains("://") => self
                        .draft
                        .hold(format!("{list}: `{name}` is from `{file}`, which only helmfile can read")),
                    (file, ..) => {
                        self.draft.values.add_reference(json!({"path": self.path(file), "targetPath": name}))
                    }
                }
            }
        }
    }

    fn post_renderers(&mut self) {
        let mut patches = Vec::new();
        for list in ["strategicMergePatches", "jsonPatches"] {
            for item in each(&self.fields.take(list)) {
                match (item.is_string(), list) {
                    (true, _) => self.draft.hold(format!(
                        "{list}: put the text of `{}` in postRenderers[].patches",
                        as_text(item)
                    )),
                    (_, "jsonPatches") => patches
                        .push(json!({"patch": yaml::to_readable(&item["patch"]), "target": item["target"]})),
                    _ => patches.push(json!({"patch": yaml::to_readable(item)})),
                }
            }
        }
        if !patches.is_empty() {
            self.draft.push("postRenderers", json!({"patches": patches}));
        }
        let (program, args) = (self.fields.text("postRenderer"), self.fields.take("postRendererArgs"));
        if !program.is_empty() {
            let program = if program.contains('/') { self.path(&program) } else { program };
            let command: Vec<_> = [program].into_iter().chain(each(&args).map(as_text)).collect();
            self.draft.push("postRenderers", json!({"exec": {"command": command}}));
        }
    }

    fn behaviour(&mut self) {
        let Self { fields, draft, state } = self;
        let rolls_back = fields.is_on("atomic") | fields.is_on("rollbackOnFailure");
        let waits = fields.is_on("wait") || rolls_back;
        draft.set("onFailure", rolls_back.then_some("Rollback"));
        draft.set("wait", waits);
        draft.switch_on("waitForJobs", fields.is_on("waitForJobs") && waits);
        draft.set(
            "timeout",
            fields.number("timeout").filter(|seconds| *seconds > 0).map(|seconds| format!("{seconds}s")),
        );
        draft.switch_on("release.createNamespace", fields.switch("createNamespace") != Some(false));
        draft.set("release.maxHistory", fields.number("historyMax"));
        draft.set("release.description", fields.text("description"));
        draft.set("crds.policy", if fields.is_on("skipCRDs") { "Skip" } else { "Create" });
        draft.set("serverSide", fields.text("serverSide").parse::<bool>().ok());
        for (theirs, ours) in [
            ("takeOwnership", "adopt"),
            ("enableDNS", "enableDNS"),
            ("skipSchemaValidation", "skipSchemaValidation"),
            ("insecureSkipTLSVerify", "chart.insecureSkipTLSVerify"),
            ("plainHttp", "chart.plainHTTP"),
        ] {
            draft.switch_on(ours, fields.is_on(theirs));
        }
        ["verify", "force", "recreatePods", "cleanupOnFail", "devel", "deleteWait"]
            .iter()
            .for_each(|it| fields.accept(it, false));
        draft.hold_for(fields, &["reuseValues", "transformers", "dependencies", "forceNamespace", "env"]);
        for list in ["args", "syncArgs", "templateArgs"] {
            let given = fields.take(list);
            let words =
                Vec::from_iter(each(&given).chain(Some(&given).filter(|it| it.is_string())).map(as_text))
                    .join(" ");
            let flags = words
                .split_whitespace()
                .filter(|word| word.starts_with('-') && !HARMLESS_ARGUMENTS.contains(word));
            for flag in flags.filter_map(|word| word.split('=').next()) {
                let flag = if flag.starts_with("--") { flag } else { &flag[..flag.ceil_char_boundary(2)] };
                draft.hold(format!(
                    "{list}: `{flag}` may change what is installed; put it in the field for that"
                ));
            }
        }
        if !state.value["kubeVersion"].is_null() || !state.value["apiVersions"].is_null() {
            draft.note("kubeVersion and apiVersions have no equivalent");
        }
        if !fields.take("hooks").is_null() || !state.value["hooks"].is_null() {
            draft.note("hooks have no equivalent; preInstall and postInstall run only around a change, and are no templates");
        }
        fields.pass_over(&OF_THE_TOOL);
    }

    /// A release's own context wins over its environment's, and that over the default. The output does not say which
    /// environment it is of.
    fn context(&mut self, release: &Value) {
        let (state, default) = (&self.state.value, self.fields.text("kubeContext"));
        let context_of =
            |it: &Value| Some(text_at(it, "/kubeContext").to_owned()).filter(|it| !it.is_empty());
        let environments = state["environments"].as_object().into_iter().flatten();
        let possible: Vec<_> = match context_of(state).or(context_of(release)) {
            Some(own) => vec![("it".into(), own)],
            None => environments
                .filter_map(|(name, it)| Some((format!("environment `{name}`"), context_of(it)?)))
                .chain((!default.is_empty()).then(|| ("helmDefaults".into(), default)))
                .collect(),
        };
        if possible.iter().any(|(_, context)| Some(context) == self.state.kube_context.as_ref()) {
            return;
        }
        for (holder, context) in possible {
            self.draft.hold(format!(
                "{holder} has a kubeContext: import and apply it with --kube-context {context}, or name its kubeconfig in kubeConfig.secretRef"
            ));
        }
    }

    fn needs(&mut self, left_out: &HashSet<(&str, &str)>) {
        for need in each(&self.fields.take("needs")).map(as_text) {
            let (home, mut parts) = (self.draft.namespace().to_owned(), need.rsplit('/'));
            let (name, namespace) = (parts.next().unwrap_or_default(), parts.next().unwrap_or(&home));
            if !left_out.contains(&(namespace, name)) {
                self.draft.push(
                    "dependsOn",
                    json!({"name": name, "namespace": Some(namespace).filter(|it| *it != home)}),
                );
            }
        }
    }
}

pub fn convert(
    state: &Definition,
    release: &Value,
    left_out: &HashSet<(&str, &str)>,
    decrypted: &Decrypted,
) -> Result<Draft, Refusal> {
    let mut merged = state.value["helmDefaults"].as_object().cloned().unwrap_or_default();
    merged.extend(release.as_object().ok_or("it is not a map")?.clone());
    let withheld = decrypted.withhold(&mut merged);
    let mut fields = Fields::new("", merged.into());
    let namespace = Some(namespace_of(&state.value, release))
        .filter(|it| !it.is_empty())
        .unwrap_or(&state.default_namespace);
    let labels = fields.take("labels").as_object().cloned().unwrap_or_default();
    let labels = labels.into_iter().map(|(key, value)| (key, as_text(&value)));
    let (valid, invalid): (Vec<_>, Vec<_>) = labels.partition(|(key, value)| is_label(key, value));
    let mut draft = Draft::new(&fields.text("name"), namespace, &Value::from_iter(valid));
    // helmfile itself adds `chart`, with the end of the chart's address.
    for (key, _) in invalid.iter().filter(|(key, _)| key != "chart") {
        draft.note(format!("labels: `{key}` is left out, as Kubernetes would refuse it"));
    }
    fields.pass_over(&["namespace"]);
    for field in withheld {
        draft.hold(format!(
            "{field} has what helmfile decrypted, and is not printed; give it through valuesFrom"
        ));
    }
    let (written, mut release) = (release, Release { state, fields, draft });
    release.context(written);
    for step in
        [Release::chart, Release::values, Release::assignments, Release::post_renderers, Release::behaviour]
    {
        step(&mut release);
    }
    release.needs(left_out);
    release.draft.note_left(&release.fields);
    Ok(release.draft)
}
