//! What makes a type a Kubernetes resource of our group.

use schemars::{Schema, SchemaGenerator, json_schema};

/// Implements `kube_core::Resource`. The derive cannot, because `export` stands beside `spec`.
macro_rules! namespaced_resource {
    ($type:ident, $plural:literal) => {
        impl kube_core::Resource for $type {
            type DynamicType = ();
            type Scope = kube_core::NamespaceResourceScope;

            fn kind(_: &()) -> std::borrow::Cow<'_, str> {
                stringify!($type).into()
            }
            fn group(_: &()) -> std::borrow::Cow<'_, str> {
                $crate::names::GROUP.into()
            }
            fn version(_: &()) -> std::borrow::Cow<'_, str> {
                "v1".into()
            }
            fn plural(_: &()) -> std::borrow::Cow<'_, str> {
                $plural.into()
            }
            fn meta(&self) -> &kube_core::ObjectMeta {
                &self.metadata
            }
            fn meta_mut(&mut self) -> &mut kube_core::ObjectMeta {
                &mut self.metadata
            }
        }
    };
}
pub(crate) use namespaced_resource;

pub(crate) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares a struct of a resource: camelCase, and every field but those after `required` optional
/// and left out when empty. Leaving them out keeps digests of old specs stable as fields are added.
macro_rules! fields {
    ($(#[$meta:meta])* pub struct $name:ident {
        $(required { $($(#[$required_meta:meta])* pub $required:ident: $required_type:ty,)* })?
        $($(#[$field_meta:meta])* pub $field:ident: $type:ty,)*
    }) => {
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$meta])*
        #[serde(rename_all = "camelCase")]
        pub struct $name {
            $($($(#[$required_meta])* pub $required: $required_type,)*)?
            $(
                $(#[$field_meta])*
                #[serde(default, skip_serializing_if = "crate::resource::is_default")]
                pub $field: $type,
            )*
        }
    };
}
pub(crate) use fields;

/// Declares an enum of a resource.
macro_rules! choices {
    ($(#[$meta:meta])* pub enum $name:ident { $($body:tt)* }) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema, strum::Display, strum::EnumString)]
        $(#[$meta])*
        pub enum $name { $($body)* }
    };
}
pub(crate) use choices;

/// A resource as JSON, with its `apiVersion` and `kind`. This makes no tree of its values.
pub fn to_manifest<K: kube_core::Resource<DynamicType = ()> + serde::Serialize>(object: &K) -> String {
    let fields = serde_json::to_string(object).expect("a resource is JSON");
    format!(r#"{{"apiVersion":"{}","kind":"{}",{}"#, K::api_version(&()), K::kind(&()), &fields[1..])
}
