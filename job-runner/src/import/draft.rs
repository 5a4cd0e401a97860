//! A HelmChart in the making, with what there is to say about it.

use helm_job_api::{
    HelmChart,
    names::{API_VERSION, shorten},
    validate::{Caller, validate},
};
use job_runner_engine::source::version::Version;
use serde_json::{Value, json};

use super::{address, fields::Fields, layers::Layers};

/// Why a definition gives no HelmChart.
pub type Refusal = String;

pub struct Draft {
    metadata: Value,
    spec: Value,
    pub values: Layers,
    pub notes: Vec<String>,
    /// As it is, it would not give the same release.
    pub needs_edit: bool,
    /// ConfigMaps and Secrets that go with it.
    objects: Vec<Value>,
}

pub struct Converted {
    /// The HelmChart comes last.
    pub objects: Vec<Value>,
    pub notes: Vec<String>,
    pub needs_edit: bool,
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || *value == "" || *value == json!([]) || *value == json!({})
}

/// Whether a version names one chart for good. A variable is taken to.
pub fn is_exact(version: &str) -> bool {
    Version::parse(version).is_some() && version.matches('.').count() >= 2 || version.contains("${")
}

impl Draft {
    /// An empty namespace is left to whoever applies it.
    pub fn new(name: &str, namespace: &str, labels: &Value) -> Self {
        let mut metadata = json!({"name": name, "namespace": namespace, "labels": labels});
        metadata.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !is_unset(value)));
        let (values, notes, objects) = Default::default();
        Self { metadata, spec: json!({}), values, notes, needs_edit: false, objects }
    }

    pub fn namespace(&self) -> &str {
        self.metadata["namespace"].as_str().unwrap_or_default()
    }

    pub fn text(&self, path: &str) -> &str {
        self.peek(path).as_str().unwrap_or_default()
    }

    pub fn peek(&self, path: &str) -> &Value {
        path.split('.').fold(&self.spec, |node, key| &node[key])
    }

    fn field(&mut self, path: &str) -> &mut Value {
        path.split('.').fold(&mut self.spec, |node, key| &mut node[key])
    }

    /// Sets a field of the spec, unless the value is empty.
    pub fn set(&mut self, path: &str, value: impl Into<Value>) {
        if let Some(value) = Some(value.into()).filter(|value| !is_unset(value)) {
            *self.field(path) = value;
        }
    }

    /// For a field whose default is false.
    pub fn switch_on(&mut self, path: &str, is_on: bool) {
        self.set(path, is_on.then_some(true));
    }

    /// Adds a map to a list, without its empty fields.
    pub fn push(&mut self, path: &str, mut item: Value) {
        item.as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !is_unset(value) && *value != false));
        let list = self.field(path);
        *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
    }

    /// Sets the name and the namespace of the release, where they are not the HelmChart's own.
    pub fn release(&mut self, name: &str, namespace: &str) {
        self.set("release.name", Some(name).filter(|name| self.metadata["name"] != *name));
        self.set("release.namespace", Some(namespace).filter(|namespace| *namespace != self.namespace()));
    }

    /// For a tool that takes the newest version in a range each time. Gives whether this is a range.
    pub fn follow(&mut self, version: &str) -> bool {
        self.set("chart.version", Some(version).filter(|version| *version != "*"));
        self.set("chart.upgradePolicy", (!is_exact(version)).then_some("Newest"));
        !is_exact(version)
    }

    /// Files of the chart, which here cannot be optional.
    pub fn set_values_files(&mut self, files: Vec<String>, are_optional: bool) {
        if are_optional && !files.is_empty() {
            self.hold("each of chart.valuesFiles must exist here; remove those that the chart lacks");
        }
        self.set("chart.valuesFiles", files);
    }

    /// Adds a ConfigMap or Secret, and gives its name.
    pub fn add_object(&mut self, kind: &str, purpose: &str, section: &str, data: Value) -> String {
        let name = format!("{}-{purpose}", shorten(self.metadata["name"].as_str().unwrap_or_default(), 200));
        let mut metadata = self.metadata.clone();
        metadata["name"] = name.as_str().into();
        self.objects.push(json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, section: data}));
        name
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(address::without_secrets(&note.into()));
    }

    /// For what must be settled before the HelmChart may run.
    pub fn hold(&mut self, note: impl Into<String>) {
        self.needs_edit = true;
        self.note(note);
    }

    /// Holds it for any of these fields, each of which changes what is installed, or where.
    pub fn hold_for(&mut self, fields: &mut Fields, paths: &[&str]) {
        for path in paths {
            let value = fields.take(path);
            if !is_unset(&value) && value != false {
                self.hold(format!("{path} has no equivalent, and changes what is installed"));
            }
        }
    }

    /// YAML has made a number of a version without quotes, so that `1.10` is now `1.1`.
    pub fn hold_if_number(&mut self, fields: &Fields, path: &str) {
        if fields.peek(path).is_f64() {
            self.hold(format!("{path} has no quotes, and may have lost a 0 at its end"));
        }
    }

    /// Names every field that was not converted.
    pub fn note_left(&mut self, fields: &Fields) {
        for name in fields.with_variables() {
            self.hold(format!(
                "{name} is a variable, which cannot be carried over; import with --var or --vars"
            ));
        }
        self.notes.extend(fields.left().into_iter().map(|name| format!("{name} has no equivalent")));
    }

    /// A variable can stand for anything, so only the shape of such a HelmChart is checked.
    fn check(chart: &Value) -> Result<(), Refusal> {
        let mut typed: HelmChart = serde_path_to_error::deserialize(chart)
            .map_err(|error| format!("{} would be of the wrong type", error.path()))?;
        (typed.spec.helm_values, typed.spec.helm_values_yaml) = Default::default();
        match validate(&typed, Caller::CommandLine) {
            Err(invalid) if !json!(typed).to_string().contains("${") => {
                Err(address::without_secrets(&format!("it would be invalid: {invalid}")))
            }
            _ => Ok(()),
        }
    }

    fn remove_login_from_url(&mut self) {
        if let Some(url) = address::without_login(self.text("chart.url")) {
            self.set("chart.url", url);
            self.note("the login in its URL is left out, and must go into chart.secretRef");
        }
    }

    fn note_needs(&mut self) {
        let target = self.text("release.namespace").to_owned();
        if !target.is_empty()
            && self.peek("kubeConfig").is_null()
            && self.peek("serviceAccountName").is_null()
        {
            self.note(format!(
                "the operator installs in `{target}` only from there, or from a trusted namespace; move it there, or trust its own"
            ));
        }
        let needs_tools =
            !self.text("chart.credentialHelper").is_empty() || !self.text("chart.cosign.identity").is_empty();
        if needs_tools {
            self.note("in a Job it needs the runner image with `-cloud` after its tag, in jobVars.image");
        }
    }

    pub fn finish(mut self) -> Result<Converted, Refusal> {
        self.remove_login_from_url();
        self.note_needs();
        std::mem::take(&mut self.values).write_to(&mut self)?;
        if self.needs_edit {
            self.spec["suspend"] = true.into();
            self.note("it is suspended until that is settled");
        }
        let chart = json!({"apiVersion": API_VERSION, "kind": "HelmChart", "metadata": self.metadata, "spec": self.spec});
        Self::check(&chart)?;
        self.objects.push(chart);
        Ok(Converted { objects: self.objects, notes: self.notes, needs_edit: self.needs_edit })
    }
}
