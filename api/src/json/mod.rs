//! JSON kept as text. Values can have any shape, and a tree of `{"a":0}`s is a hundred times their size.

mod node;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use node::{Node, Size};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

/// How deep a file or a release's values may nest.
pub const NESTING: usize = 120;
/// serde_json takes a map with this key for a message of its own, so values cannot have it.
pub const RESERVED_KEY: &str = "$serde_json::private::RawValue";

/// A value as `serde_json::Value` would print it: with sorted keys and no spaces. Stored digests are of this
/// text. The default is an empty map.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Json(String);

impl Default for Json {
    fn default() -> Self {
        Self("{}".into())
    }
}

impl From<&Value> for Json {
    fn from(value: &Value) -> Self {
        Self(value.to_string())
    }
}

impl Json {
    pub fn node(&self) -> Node<'_> {
        Node::of_valid(&self.0)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Of any JSON. What is deeper than [`NESTING`] is left out.
    pub fn normalize(node: Node) -> Self {
        serde_json::from_str(&node.cut_at(NESTING + 1)).unwrap_or_default()
    }

    /// A part of another `Json`.
    pub fn of_part(node: Node) -> Self {
        Self(node.as_str().into())
    }

    /// Maps merge by key; anything else in `over` replaces, `null` too.
    pub fn merge(&mut self, over: &Self) {
        let mut merged = String::with_capacity(self.0.len() + over.0.len());
        write_merged(&mut merged, self.node(), over.node());
        self.0 = merged;
    }
}

fn write_key(out: &mut String, key: &str) {
    if !out.ends_with('{') {
        out.push(',');
    }
    *out += &Value::from(key).to_string();
    out.push(':');
}

fn write_merged(out: &mut String, base: Node, over: Node) {
    if !base.is_map() || !over.is_map() {
        return out.push_str(over.as_str());
    }
    out.push('{');
    for (key, below, above) in side_by_side(base, over) {
        write_key(out, &key);
        match (below, above) {
            (Some(below), Some(above)) => write_merged(out, below, above),
            _ => out.extend(below.or(above).map(Node::as_str)),
        }
    }
    out.push('}');
}

/// The keys of two parts of a [`Json`] in order, with what each has for them.
pub fn side_by_side<'a>(
    left: Node<'a>,
    right: Node<'a>,
) -> impl Iterator<Item = (String, Option<Node<'a>>, Option<Node<'a>>)> {
    let (mut left, mut right) = (left.fields().peekable(), right.fields().peekable());
    std::iter::from_fn(move || {
        let key = left.peek().into_iter().chain(right.peek()).map(|(key, _)| key).min()?.clone();
        let has_it = |(own, _): &(String, Node)| *own == key;
        let (one, other) = (left.next_if(has_it), right.next_if(has_it));
        Some((key, one.map(|field| field.1), other.map(|field| field.1)))
    })
}

#[derive(Default)]
pub struct ListBuilder(String);

impl ListBuilder {
    pub fn push(&mut self, item: &Json) {
        self.0.push(if self.0.is_empty() { '[' } else { ',' });
        self.0 += &item.0;
    }

    pub fn finish(self) -> Json {
        Json(if self.0.is_empty() { "[]".into() } else { self.0 + "]" })
    }
}

/// Of two values for one key, the later stays.
#[derive(Default)]
pub struct MapBuilder {
    /// Each key, followed by its value.
    text: String,
    /// The place of a key, and the end of its value.
    entries: Vec<(Range<usize>, usize)>,
}

impl MapBuilder {
    pub fn insert(&mut self, key: &str, value: &Json) {
        let start = self.text.len();
        self.text.extend([key, &value.0]);
        self.entries.push((start..start + key.len(), self.text.len()));
    }

    pub fn finish(self) -> Json {
        let Self { text, mut entries } = self;
        let key = |entry: &(Range<usize>, usize)| &text[entry.0.clone()];
        entries.sort_unstable_by_key(|entry| (key(entry), std::cmp::Reverse(entry.1)));
        entries.dedup_by_key(|entry| key(entry));
        let mut out = String::from("{");
        for (key, end) in entries {
            write_key(&mut out, &text[key.clone()]);
            out += &text[key.end..end];
        }
        Json(out + "}")
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, scalar: $type) -> Result<Json, E> {
            Ok((&Value::from(scalar)).into())
        }
    )*};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Json;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("any JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok((&Value::Null).into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Json, A::Error> {
        let mut list = ListBuilder::default();
        while let Some(item) = items.next_element()? {
            list.push(&item);
        }
        Ok(list.finish())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Json, A::Error> {
        let mut map = MapBuilder::default();
        while let Some((key, value)) = fields.next_entry::<String, Json>()? {
            map.insert(&key, &value);
        }
        Ok(map.finish())
    }
}

/// The string at a pointer, or an empty one.
pub fn text_at<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The items of a value that should be a list.
pub fn each(value: &Value) -> std::slice::Iter<'_, Value> {
    value.as_array().map_or(&[][..], Vec::as_slice).iter()
}
