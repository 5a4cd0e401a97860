//! A HelmChart in the making, with what there is to say about it.

use helm_job_api::{
    HelmChart,
    names::{API_VERSION, shorten},
    validate::{Caller, validate},
};
use job_runner_core::formats::value_path::{self, Segment};
use job_runner_engine::source::version::Version;
use serde_json::{Value, json};

pub use super::layers::Refusal;
use super::{
    address,
    fields::Fields,
    layers::{Layer, Layers, as_text, merged},
};

/// From here on helm prints a number from a file as 1e+06, and one from `--set` as it is.
const LARGE: i64 = 1_000_000;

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

const SUSPENDED: &str = "it is suspended until that is settled";

impl Converted {
    pub fn chart(&self) -> &Value {
        self.objects.last().unwrap_or(&Value::Null)
    }

    pub(super) fn key(&self) -> String {
        ["namespace", "name"].map(|it| self.chart()["metadata"][it].to_string()).concat()
    }

    pub(super) fn hold(&mut self, note: String) {
        self.notes.retain(|note| note != SUSPENDED);
        self.notes.extend([note, SUSPENDED.into()]);
        self.needs_edit = true;
        self.objects.last_mut().into_iter().for_each(|chart| chart["spec"]["suspend"] = true.into());
    }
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
        let note = address::without_secrets(&note.into());
        self.notes.extend((!self.notes.contains(&note)).then_some(note));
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
        let elsewhere =
            self.peek("dependsOn").as_array().into_iter().flatten().find_map(|it| it["namespace"].as_str());
        if let Some(other) = elsewhere.map(String::from) {
            self.note(format!(
                "dependsOn: the operator looks into `{other}` only from a trusted namespace; trust its own"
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
            self.note(SUSPENDED);
        }
        let chart = json!({"apiVersion": API_VERSION, "kind": "HelmChart", "metadata": self.metadata, "spec": self.spec});
        Self::check(&chart)?;
        self.objects.push(chart);
        Ok(Converted { objects: self.objects, notes: self.notes, needs_edit: self.needs_edit })
    }
}

impl Layers {
    /// Our inline values win over `valuesFrom`, so those that must not go into a ConfigMap. Gives the others.
    fn write_references(layers: Vec<Layer>, draft: &mut Draft) -> Result<Vec<Layer>, Refusal> {
        let mut inline = Vec::new();
        for (index, layer) in layers.into_iter().enumerate() {
            let Layer::Reference(entry) = layer else {
                inline.push(layer);
                continue;
            };
            if !inline.is_empty() && entry["targetPath"].is_null() {
                let data = json!({"values.yaml": as_text(&std::mem::take(&mut inline))?});
                let name = draft.add_object("ConfigMap", &format!("values-{index}"), "data", data);
                draft.push("valuesFrom", json!({"configMapRef": {"name": name}}));
            }
            draft.push("valuesFrom", entry);
        }
        Ok(inline)
    }

    fn write_to(self, draft: &mut Draft) -> Result<(), Refusal> {
        let has_references = self.layers.iter().any(|layer| matches!(layer, Layer::Reference(_)))
            || !draft.peek("chart.valuesFiles").is_null();
        let mut inline = Self::write_references(self.layers, draft)?;
        // An index changes one item of the list that the values below it have.
        let has_index = self.assignments.iter().any(|(path, _)| path.contains('['));
        let mut text = String::new();
        if !has_index && matches!(inline.first(), Some(Layer::Text(_))) {
            text = as_text(&[inline.remove(0)])?;
        }
        let mut values = merged(&inline)?;
        for (name, value) in self.assignments {
            let path =
                value_path::parse(&name).map_err(|_| format!("`{name}` is not a path in the values"))?;
            if has_references && path.iter().any(|step| matches!(step, Segment::Index(_))) {
                draft.hold(format!(
                    "`{name}` was one item of a list; if a values file has that list, it now replaces it"
                ));
            }
            if value.as_i64().is_some_and(|number| number.unsigned_abs() >= LARGE as u64) {
                draft.hold(format!(
                    "`{name}` is so large that a template may print it as 1e+06; if so, put it in quotes"
                ));
            }
            value_path::set(&mut values, &path, value);
        }
        // kubectl drops a null from helmValues.
        if values.node().tokens().any(|token| token == "null") {
            let both = [Layer::Text(text), Layer::Map(std::mem::take(&mut values).node().to_value())];
            text = as_text(&both)?;
        }
        draft.set("helmValuesYAML", text);
        draft.set("helmValues", values.node().to_value());
        Ok(())
    }
}
