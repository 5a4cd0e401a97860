//! Another tool's values, in its order, and how that order is kept in ours.

use helm_job_api::json::Json;
use job_runner_core::formats::{
    value_path::{self, Segment},
    yaml,
};
use serde_json::{Value, json};

use super::draft::{Draft, Refusal};

/// From here on helm prints a number from a file as 1e+06, and one from `--set` as it is.
const LARGE: i64 = 1_000_000;

enum Layer {
    /// YAML, whose comments are worth keeping.
    Text(String),
    Map(Value),
    /// An entry of `valuesFrom`.
    Reference(Value),
}

#[derive(Default)]
pub struct Layers {
    /// Lowest first.
    layers: Vec<Layer>,
    /// What `--set` and `--set-string` put over them all.
    assignments: Vec<(String, Value)>,
}

/// As `--set` reads a value.
pub fn typed(text: &str) -> Value {
    let is_number = text == "0" || !text.starts_with('0');
    match text.to_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        _ => text.parse::<i64>().ok().filter(|_| is_number).map_or(text.into(), Value::from),
    }
}

/// Helm drops each backslash, and takes what follows it as it is. Gives the parts between the other commas, if `splits`.
pub fn unescaped(text: &str, splits: bool) -> Vec<String> {
    let (mut parts, mut part, mut characters) = (Vec::new(), String::new(), text.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => part.extend(characters.next()),
            ',' if splits => parts.push(std::mem::take(&mut part)),
            _ => part.push(character),
        }
    }
    parts.into_iter().chain([part]).collect()
}

/// A value for `--set`, or with `is_text` for `--set-string`, from a tool that escapes commas outside `{a,b}`.
pub fn assigned(text: &str, is_text: bool, splits_lists: bool) -> Value {
    let read = |text: String| if is_text { text.into() } else { typed(&text) };
    match text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
        Some(list) => unescaped(list, splits_lists).into_iter().map(read).collect(),
        None => read(unescaped(text, false).concat()),
    }
}

fn merged(layers: &[Layer]) -> Result<Json, Refusal> {
    let mut all = Json::default();
    for layer in layers {
        let documents = match layer {
            Layer::Text(text) => {
                yaml::documents(text).map_err(|it| format!("line {} of its values: {}", it.line, it.cause))?
            }
            Layer::Map(map) => vec![map.clone()],
            Layer::Reference(_) => Vec::new(),
        };
        for document in documents {
            all.merge(&Json::from(
                Some(&document).filter(|it| it.is_object()).ok_or("its values are not a map")?,
            ));
        }
    }
    Ok(all)
}

fn as_text(layers: &[Layer]) -> Result<String, Refusal> {
    let all = merged(layers)?;
    Ok(if let [Layer::Text(text)] = layers {
        text.clone()
    } else {
        yaml::to_readable(&all.node().to_value())
    })
}

impl Layers {
    pub fn add_text(&mut self, text: String) {
        self.layers.extend((!text.trim().is_empty()).then_some(Layer::Text(text)));
    }

    pub fn add_map(&mut self, map: Value) {
        self.layers.extend((!map.is_null() && map != json!({})).then_some(Layer::Map(map)));
    }

    pub fn add_reference(&mut self, entry: Value) {
        self.layers.push(Layer::Reference(entry));
    }

    pub fn assign(&mut self, path: &str, value: Value) {
        self.assignments.push((path.into(), value));
    }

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

    pub(super) fn write_to(self, draft: &mut Draft) -> Result<(), Refusal> {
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
