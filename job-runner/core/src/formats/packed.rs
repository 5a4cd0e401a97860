//! An object that can be put away as text. A tree takes ten times the memory, and an upgrade has six versions of each
//! object.

use std::{
    borrow::Cow,
    cell::OnceCell,
    ops::{Deref, DerefMut},
    rc::Rc,
};

use helm_job_api::{answer, json::Node};
use serde_json::Value;

#[derive(Debug)]
struct Text {
    json: Box<str>,
    head: OnceCell<Value>,
}

/// It dereferences to its tree, and keeps that until [`Self::pack`]. So what goes through all the objects of a release
/// takes [`Self::read`] or [`Self::head`], which keep none.
#[derive(Debug)]
pub struct Packed {
    /// One of the two is set.
    text: Option<Rc<Text>>,
    tree: OnceCell<Value>,
}

fn parse(json: &str) -> Value {
    serde_json::from_str(json).expect("it was read back when it was packed")
}

impl Packed {
    pub fn new(value: Value) -> Self {
        let mut packed = Self::from(value);
        packed.pack();
        packed
    }

    /// Drops the tree, unless it is no map or its text would read back otherwise, as a long float can.
    pub fn pack(&mut self) {
        if self.text.is_none() && self.is_object() {
            let json = self.to_string();
            let is_exact = serde_json::from_str::<Value>(&json).is_ok_and(|again| again == **self);
            self.text = is_exact.then(|| Text { json: json.into(), head: OnceCell::new() }.into());
        }
        if self.text.is_some() {
            self.tree.take();
        }
    }

    pub fn read(&self) -> Cow<'_, Value> {
        match (self.tree.get(), &self.text) {
            (None, Some(text)) => Cow::Owned(parse(&text.json)),
            _ => Cow::Borrowed(self),
        }
    }

    pub fn to_value(&self) -> Value {
        self.read().into_owned()
    }

    /// It has the object's `apiVersion`, `kind` and `metadata`, and need have nothing else.
    pub fn head(&self) -> &Value {
        let (None, Some(text)) = (self.tree.get(), &self.text) else { return self };
        text.head.get_or_init(|| {
            let object = Node::parse(&text.json).expect("it was read back when it was packed");
            parse(&answer::with_fields(object, |key| ["apiVersion", "kind", "metadata"].contains(&key)))
        })
    }

    pub fn is_null(&self) -> bool {
        self.tree.get().is_some_and(Value::is_null)
    }

    /// Of its text, if it is packed.
    pub fn size(&self) -> usize {
        self.text.as_ref().map_or(0, |text| text.json.len())
    }
}

impl From<Value> for Packed {
    fn from(value: Value) -> Self {
        Self { text: None, tree: value.into() }
    }
}

impl Default for Packed {
    fn default() -> Self {
        Value::Null.into()
    }
}

impl Clone for Packed {
    fn clone(&self) -> Self {
        let tree = if self.text.is_some() { OnceCell::new() } else { self.tree.clone() };
        Self { text: self.text.clone(), tree }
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
        self.tree.get_or_init(|| parse(&self.text.as_ref().expect("one of the two is set").json))
    }
}

impl DerefMut for Packed {
    fn deref_mut(&mut self) -> &mut Value {
        if let Some(text) = self.text.take() {
            self.tree.get_or_init(|| parse(&text.json));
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
    fn a_key_that_serde_json_takes_for_its_own_stays() {
        let value = json!({"data": {RESERVED_KEY: "1"}});
        assert_eq!(Packed::new(value.clone()).to_value(), value);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn any_value_comes_back(spec in any_value(), metadata in any_value(), float in any::<f64>()) {
            let value = json!({"metadata": metadata, "spec": spec, "float": float});
            let packed = Packed::new(value.clone());
            prop_assert_eq!(&packed.head()["metadata"], &value["metadata"]);
            prop_assert_eq!(packed.to_value(), value);
        }
    }
}
