//! What the reader builds: a tree that can be edited, or text, which takes a small part of the memory.

use helm_job_api::json::{Json, ListBuilder, MapBuilder};
use serde_json::{Map, Value};

pub trait Build: Clone {
    /// `<<` is then a key like any other.
    const KEEPS_MERGE_KEYS: bool = false;
    type List: Default;
    type Map: Default;

    fn scalar(value: Value) -> Self;
    fn push(list: &mut Self::List, item: Self);
    fn list(list: Self::List) -> Self;
    fn insert(map: &mut Self::Map, key: String, value: Self);
    fn map(map: Self::Map) -> Self;

    /// `None` for a list or a map.
    fn into_scalar(self) -> Option<Value>;
    fn is_null(&self) -> bool;
    /// The items of a list, or else the value alone.
    fn into_items(self) -> Vec<Self>;
    /// Inserts the fields of a map. False if this is none.
    fn merge_into(self, map: &mut Self::Map) -> bool;
    /// Its size for the alias limit, and its depth.
    fn measure(&self) -> (u64, usize);
}

impl Build for Value {
    type List = Vec<Value>;
    type Map = Map<String, Value>;

    fn scalar(value: Value) -> Self {
        value
    }
    fn push(list: &mut Self::List, item: Self) {
        list.push(item);
    }
    fn list(list: Self::List) -> Self {
        list.into()
    }
    fn insert(map: &mut Self::Map, key: String, value: Self) {
        map.insert(key, value);
    }
    fn map(map: Self::Map) -> Self {
        map.into()
    }

    fn into_scalar(self) -> Option<Value> {
        (!self.is_array() && !self.is_object()).then_some(self)
    }

    fn is_null(&self) -> bool {
        Value::is_null(self)
    }

    fn into_items(self) -> Vec<Self> {
        if let Value::Array(items) = self { items } else { vec![self] }
    }

    fn merge_into(self, map: &mut Self::Map) -> bool {
        let Value::Object(fields) = self else { return false };
        map.extend(fields);
        true
    }

    fn measure(&self) -> (u64, usize) {
        Json::from(self).measure()
    }
}

impl Build for Json {
    type List = ListBuilder;
    type Map = MapBuilder;

    fn scalar(value: Value) -> Self {
        (&value).into()
    }
    fn push(list: &mut Self::List, item: Self) {
        list.push(&item);
    }
    fn list(list: Self::List) -> Self {
        list.finish()
    }
    fn insert(map: &mut Self::Map, key: String, value: Self) {
        map.insert(&key, &value);
    }
    fn map(map: Self::Map) -> Self {
        map.finish()
    }

    fn into_scalar(self) -> Option<Value> {
        let node = Some(self.node()).filter(|node| !node.is_list() && !node.is_map())?;
        // serde_json reads a long float only roughly.
        Some(match node.to_value() {
            rough if rough.is_f64() => node.as_str().parse::<f64>().map_or(rough, Value::from),
            exact => exact,
        })
    }

    fn is_null(&self) -> bool {
        self.as_str() == "null"
    }

    fn into_items(self) -> Vec<Self> {
        if self.node().is_list() { self.node().items().map(Json::of_part).collect() } else { vec![self] }
    }

    fn merge_into(self, map: &mut Self::Map) -> bool {
        self.node().fields().for_each(|(key, value)| map.insert(&key, &Json::of_part(value)));
        self.node().is_map()
    }

    fn measure(&self) -> (u64, usize) {
        let weigh = |token: &str| match token.as_bytes()[0] {
            b']' | b'}' | b',' => 0,
            // The string before it was a key, and no node.
            b':' => -16,
            b'"' => 14 + token.len() as i64,
            _ => 16,
        };
        (self.node().tokens().map(weigh).sum::<i64>() as u64, self.node().size().depth)
    }
}
