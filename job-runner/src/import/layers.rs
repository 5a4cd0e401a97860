//! Another tool's values, in its order, and how that order is kept in ours.

use helm_job_api::json::Json;
use job_runner_core::formats::yaml;
use serde_json::{Value, json};

/// Why a definition gives no HelmChart.
pub type Refusal = String;

pub(super) enum Layer {
    /// YAML, whose comments are worth keeping.
    Text(String),
    Map(Value),
    /// An entry of `valuesFrom`.
    Reference(Value),
}

#[derive(Default)]
pub struct Layers {
    /// Lowest first.
    pub(super) layers: Vec<Layer>,
    /// What `--set` and `--set-string` put over them all.
    pub(super) assignments: Vec<(String, Value)>,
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

pub(super) fn merged(layers: &[Layer]) -> Result<Json, Refusal> {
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

pub(super) fn as_text(layers: &[Layer]) -> Result<String, Refusal> {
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
}
