//! The fields of a live object that every operation leaves alone, while the chart's own value has not changed:
//! autoscaled replicas, an injected `caBundle`, a blank that a program has filled in, and what `drift.ignore` names.

mod node;
mod rule;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

use self::node::Node;
use super::field_path::{self, Step};
use crate::formats::manifest::Document;

/// What the rule goes by. The chart's objects are as the API server would store them.
pub struct Evidence<'a> {
    pub document: &'a Document,
    pub wanted: &'a Value,
    /// As the revision that was last applied in full has it.
    pub settled: Option<&'a Value>,
    /// As each revision in effect has it, whether it was applied or not.
    pub previous: Vec<&'a Value>,
    /// With its `managedFields`.
    pub live: &'a Value,
    /// JSON pointers. The empty one is the whole object.
    pub ignored: Vec<&'a str>,
    /// Where its replicas are, if an autoscaler targets it.
    pub autoscaled: Option<Vec<Step>>,
    pub is_server_side: bool,
    /// Hooks run between now and the write.
    pub follows_hooks: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Preserved {
    fields: Vec<Vec<Step>>,
    /// What a write can leave out, and so cannot race for. A field is not among these if it is in a list or map that
    /// is merged as one value and has to change.
    omissible: Vec<Vec<Step>>,
}

/// A Secret's `stringData` would overrule its `data`, and a `data` that is missing may be taken as deleted.
fn put(object: &mut Value, path: &[Step], value: Option<&Value>) {
    let is_secret_data = object["kind"] == "Secret" && path[0].as_key() == Some("data");
    if is_secret_data {
        field_path::put(object, &[&[Step::key("stringData")], &path[1..]].concat(), None);
        if object["data"].is_null() {
            object["data"] = json!({});
        }
    }
    field_path::put(object, path, value);
}

impl Preserved {
    pub fn find(evidence: &Evidence<'_>) -> Self {
        let ignored: Vec<_> =
            evidence.ignored.iter().map(|it| node::steps_of(it, evidence.document)).collect();
        let nodes = rule::preserved(evidence, Node::root(evidence, &ignored));
        let mut found =
            Self { fields: nodes.iter().map(|node| node.path.clone()).collect(), ..Self::default() };
        if found.is_empty() {
            return found;
        }
        let mut carried = evidence.wanted.clone();
        found.carry(&mut carried, evidence.live);
        for unit in nodes.iter().map(Node::unit) {
            let is_as_live = field_path::get(&carried, unit) == field_path::get(evidence.live, unit);
            if is_as_live && !found.omissible.iter().any(|known| known == unit) {
                found.omissible.push(unit.into());
            }
        }
        found
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    pub fn omissible(&self) -> &[Vec<Step>] {
        &self.omissible
    }

    /// Gives a chart's object the live values.
    pub fn carry(&self, object: &mut Value, live: &Value) {
        // From the end, as removing an item moves those after it.
        for path in self.fields.iter().rev() {
            put(object, path, field_path::get(live, path));
        }
    }

    /// Gives an object the chart's values of what need not be sent.
    pub fn put_back(&self, object: &mut Value, chart: &Value) {
        self.omissible.iter().for_each(|path| put(object, path, field_path::get(chart, path)));
    }

    /// Takes out of a chart's object what need not be sent.
    pub fn omit(&self, object: &mut Value) {
        self.omissible.iter().for_each(|path| put(object, path, None));
    }
}
