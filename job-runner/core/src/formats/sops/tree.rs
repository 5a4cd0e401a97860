//! A document with its keys in the file's order, which is the order that sops authenticates.

use helm_job_api::json::Json;
use serde_json::Value;

use crate::formats::yaml::Build;

#[derive(Clone)]
pub(super) enum Tree {
    Scalar(Value),
    Items(Vec<Tree>),
    Fields(Vec<(String, Tree)>),
}

impl Tree {
    pub(super) fn into_value(self) -> Value {
        match self {
            Self::Scalar(value) => value,
            Self::Items(items) => items.into_iter().map(Self::into_value).collect(),
            Self::Fields(fields) => {
                fields.into_iter().map(|(key, child)| (key, child.into_value())).collect()
            }
        }
    }
}

impl Build for Tree {
    /// sops counts `<<` in the path of each value under it.
    const KEEPS_MERGE_KEYS: bool = true;
    type List = Vec<Self>;
    type Map = Vec<(String, Self)>;

    fn scalar(value: Value) -> Self {
        Self::Scalar(value)
    }

    fn push(list: &mut Self::List, item: Self) {
        list.push(item);
    }

    fn list(list: Self::List) -> Self {
        Self::Items(list)
    }

    fn insert(map: &mut Self::Map, key: String, value: Self) {
        map.push((key, value));
    }

    fn map(map: Self::Map) -> Self {
        Self::Fields(map)
    }

    fn into_scalar(self) -> Option<Value> {
        if let Self::Scalar(value) = self { Some(value) } else { None }
    }

    fn is_null(&self) -> bool {
        matches!(self, Self::Scalar(Value::Null))
    }

    fn into_items(self) -> Vec<Self> {
        if let Self::Items(items) = self { items } else { vec![self] }
    }

    fn merge_into(self, map: &mut Self::Map) -> bool {
        let Self::Fields(fields) = self else { return false };
        map.extend(fields);
        true
    }

    fn measure(&self) -> (u64, usize) {
        Json::from(&self.clone().into_value()).measure()
    }
}
