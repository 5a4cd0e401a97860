//! Paths to a field that hold in every version of an object, as they name list items by key.

use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Key(String),
    /// The item of a list that has these fields.
    Item(Map<String, Value>),
    Index(usize),
}

/// A port's protocol is part of its key, and charts leave it to the server.
fn key_field(item: &Value, name: &str) -> Value {
    match &item[name] {
        Value::Null if name == "protocol" => "TCP".into(),
        value => value.clone(),
    }
}

impl Step {
    pub fn key(name: &str) -> Self {
        Self::Key(name.into())
    }

    /// Names `item` by these of its fields.
    pub fn item(item: &Value, names: &[String]) -> Self {
        Self::Item(names.iter().map(|name| (name.clone(), key_field(item, name))).collect())
    }

    pub fn as_key(&self) -> Option<&str> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }

    pub fn position(&self, list: &Value) -> Option<usize> {
        let items = list.as_array()?;
        match self {
            Self::Key(_) => None,
            Self::Item(fields) => items
                .iter()
                .position(|item| fields.iter().all(|(name, value)| key_field(item, name) == *value)),
            Self::Index(index) => (*index < items.len()).then_some(*index),
        }
    }

    pub fn child<'a>(&self, node: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Key(key) => node.get(key),
            _ => node.get(self.position(node)?),
        }
    }

    fn child_mut<'a>(&self, node: &'a mut Value) -> Option<&'a mut Value> {
        match self {
            Self::Key(key) => node.get_mut(key),
            _ => self.position(node).and_then(|index| node.get_mut(index)),
        }
    }
}

pub fn get<'a>(object: &'a Value, path: &[Step]) -> Option<&'a Value> {
    path.iter().try_fold(object, |node, step| step.child(node))
}

/// Sets a field, or with `None` removes it. Neither its parent nor an item of a list is created.
pub fn put(object: &mut Value, path: &[Step], value: Option<&Value>) {
    let Some((last, above)) = path.split_last() else { return };
    let Some(parent) = above.iter().try_fold(object, |node, step| step.child_mut(node)) else { return };
    let position = last.position(parent);
    match (parent, last.as_key(), position, value) {
        (Value::Object(fields), Some(key), _, Some(value)) => drop(fields.insert(key.into(), value.clone())),
        (Value::Object(fields), Some(key), _, None) => drop(fields.remove(key)),
        (Value::Array(items), _, Some(index), Some(value)) => items[index].clone_from(value),
        (Value::Array(items), _, Some(index), None) => drop(items.remove(index)),
        _ => {}
    }
}
