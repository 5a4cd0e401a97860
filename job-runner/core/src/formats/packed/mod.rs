//! An object that can be put away as bytes. A tree takes ten times the memory, and an upgrade has six versions of each
//! object.

mod bytes;

use std::{
    borrow::Cow,
    cell::OnceCell,
    ops::{Deref, DerefMut},
    rc::Rc,
};

use serde_json::Value;

use self::bytes::Bytes;

#[derive(Debug)]
struct Stored {
    whole: Bytes,
    head: Bytes,
    head_tree: OnceCell<Value>,
}

/// It dereferences to its tree, and keeps that until [`Self::pack`]. So what goes through all the objects of a release
/// takes [`Self::read`] or [`Self::head`], which keep none.
#[derive(Debug)]
pub struct Packed {
    /// One of the two is set.
    stored: Option<Rc<Stored>>,
    tree: OnceCell<Value>,
}

fn is_scalar(value: &Value) -> bool {
    !value.is_object() && !value.is_array()
}

/// Leaves out what no valid object has there, as that could be a tree of any size.
fn head_of(object: &Value) -> Value {
    let scalars_of = |map: &Value| -> Value {
        let fields = map.as_object().into_iter().flatten();
        fields.filter(|(_, field)| is_scalar(field)).map(|(key, field)| (key, field.clone())).collect()
    };
    let (given, mut metadata) = (&object["metadata"], scalars_of(&object["metadata"]));
    for key in ["labels", "annotations"].into_iter().filter(|key| given[key].is_object()) {
        metadata[key] = scalars_of(&given[key]);
    }
    if let Some(finalizers) = given["finalizers"].as_array() {
        metadata["finalizers"] = finalizers.iter().filter(|it| it.is_string()).cloned().collect();
    }
    let types = ["apiVersion", "kind"].into_iter().filter(|key| object[key].is_string());
    types.map(|key| (key, object[key].clone())).chain([("metadata", metadata)]).collect()
}

impl Packed {
    pub fn new(value: Value) -> Self {
        let mut packed = Self::from(value);
        packed.pack();
        packed
    }

    /// Drops the tree, if it is a map.
    pub fn pack(&mut self) {
        let Some(tree) = self.tree.get().filter(|tree| tree.is_object()) else { return };
        self.stored.get_or_insert_with(|| {
            Stored { whole: Bytes::of(tree), head: Bytes::of(&head_of(tree)), head_tree: OnceCell::new() }
                .into()
        });
        self.tree.take();
    }

    pub fn read(&self) -> Cow<'_, Value> {
        match (self.tree.get(), &self.stored) {
            (None, Some(stored)) => Cow::Owned(stored.whole.to_value()),
            _ => Cow::Borrowed(self),
        }
    }

    pub fn to_value(&self) -> Value {
        self.read().into_owned()
    }

    /// It has the object's `apiVersion` and `kind`, and of its `metadata` the labels, annotations, finalizers and single
    /// values. It need have nothing else.
    pub fn head(&self) -> &Value {
        let (None, Some(stored)) = (self.tree.get(), &self.stored) else { return self };
        stored.head_tree.get_or_init(|| stored.head.to_value())
    }

    pub fn is_null(&self) -> bool {
        self.tree.get().is_some_and(Value::is_null)
    }

    /// In bytes, if it is packed.
    pub fn size(&self) -> usize {
        self.stored.as_ref().map_or(0, |stored| stored.whole.size())
    }
}

impl From<Value> for Packed {
    fn from(value: Value) -> Self {
        Self { stored: None, tree: value.into() }
    }
}

impl Default for Packed {
    fn default() -> Self {
        Value::Null.into()
    }
}

impl Clone for Packed {
    fn clone(&self) -> Self {
        let tree = if self.stored.is_some() { OnceCell::new() } else { self.tree.clone() };
        Self { stored: self.stored.clone(), tree }
    }
}

impl PartialEq for Packed {
    fn eq(&self, other: &Self) -> bool {
        self.read() == other.read()
    }
}

impl Deref for Packed {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.tree.get_or_init(|| self.stored.as_ref().expect("one of the two is set").whole.to_value())
    }
}

impl DerefMut for Packed {
    fn deref_mut(&mut self) -> &mut Value {
        if let Some(stored) = self.stored.take() {
            self.tree.get_or_init(|| stored.whole.to_value());
        }
        self.tree.get_mut().expect("one of the two is set")
    }
}

#[cfg(test)]
mod tests {
    use helm_job_api::json::RESERVED_KEY;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::any_value;

    #[test]
    fn only_a_dereference_keeps_a_tree_and_a_copy_is_its_own() {
        let value = json!({"kind": "A", "metadata": {"name": "a"}, "spec": [1]});
        let packed = Packed::new(value.clone());
        assert_eq!(
            (&*packed.read(), packed.head()),
            (&value, &json!({"kind": "A", "metadata": {"name": "a"}}))
        );
        assert!(packed.tree.get().is_none());
        let mut copy = packed.clone();
        copy["metadata"]["name"] = "b".into();
        copy.pack();
        assert_eq!([&packed, &copy].map(|it| &it.head()["metadata"]["name"]), ["a", "b"]);
        assert_eq!(*packed, value);
    }

    #[test]
    fn the_head_has_no_tree_that_an_object_could_hide_there() {
        let metadata = json!({"name": "a", "labels": {"a": "b"}, "finalizers": ["f"]});
        let mut odd = json!({"kind": [{}], "metadata": metadata});
        (odd["metadata"]["x"], odd["metadata"]["labels"]["x"]) = (json!([{}]), json!({"a": 1}));
        assert_eq!(Packed::new(odd).head(), &json!({"metadata": metadata}));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn any_value_comes_back(spec in any_value(), numbers in any::<(f64, i64, u64)>()) {
            let limits = json!([u64::MAX, i64::MIN, -1, 0, 127, 128, 1.0, 1.0715660391465826e-75]);
            let value = json!({"data": {RESERVED_KEY: "1"}, "spec": spec, "numbers": numbers, "limits": limits});
            prop_assert_eq!(Packed::new(value.clone()).to_value(), value);
        }
    }
}
