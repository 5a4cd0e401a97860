//! Other kinds, read only as far as the operator uses them, so that no object can spoil a list or a watch.

use helm_job_api::{answer, json::Node};
use kube::{Resource, core::PartialObjectMeta};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::value::RawValue;

/// Beside `metadata`: of Jobs, pods and quotas, of bindings, and of Events.
const USED: [&str; 6] = ["status", "roleRef", "subjects", "message", "lastTimestamp", "involvedObject"];

#[derive(Clone, Debug)]
pub struct Slim<K>(pub K);

/// Asks the API server for metadata alone.
pub type Metadata<K> = Slim<PartialObjectMeta<K>>;

impl<'de, K: Resource + DeserializeOwned> Deserialize<'de> for Slim<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let node = Node::from(&*raw);
        let used = answer::decode(&answer::with_fields(node, |key| USED.contains(&key)));
        let mut object: K =
            used.map_or_else(|| serde_json::from_str("{}"), Ok).map_err(serde::de::Error::custom)?;
        *object.meta_mut() = answer::metadata(node);
        Ok(Self(object))
    }
}

/// Implements `Resource` for a type that holds one in a field.
macro_rules! resource_in_field {
    ($field:tt: $kind:ty) => {
        type DynamicType = <$kind as Resource>::DynamicType;
        type Scope = <$kind as Resource>::Scope;

        fn kind(of: &Self::DynamicType) -> std::borrow::Cow<'_, str> {
            <$kind>::kind(of)
        }
        fn group(of: &Self::DynamicType) -> std::borrow::Cow<'_, str> {
            <$kind>::group(of)
        }
        fn version(of: &Self::DynamicType) -> std::borrow::Cow<'_, str> {
            <$kind>::version(of)
        }
        fn plural(of: &Self::DynamicType) -> std::borrow::Cow<'_, str> {
            <$kind>::plural(of)
        }
        fn metadata_api() -> bool {
            <$kind>::metadata_api()
        }
        fn meta(&self) -> &kube::core::ObjectMeta {
            self.$field.meta()
        }
        fn meta_mut(&mut self) -> &mut kube::core::ObjectMeta {
            self.$field.meta_mut()
        }
    };
}
pub(super) use resource_in_field;

impl<K: Resource> Resource for Slim<K> {
    resource_in_field!(0: K);
}
