//! Where objects are in the API.

use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube_core::{ApiResource, DynamicObject, Request, Resource};

/// The objects of one resource, in one namespace or in all.
#[derive(Clone, Debug, PartialEq)]
pub struct Collection(String);

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub collection: Collection,
    pub name: String,
}

impl Collection {
    pub fn of<K: Resource<DynamicType = ()>>(namespace: Option<&str>) -> Self {
        Self(K::url_path(&(), namespace))
    }

    pub fn new(api_version: &str, plural: &str, namespace: Option<&str>) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource {
            group: group.into(),
            version: version.into(),
            api_version: api_version.into(),
            kind: String::new(),
            plural: plural.into(),
        };
        Self(DynamicObject::url_path(&resource, namespace))
    }

    pub fn path(&self) -> &str {
        &self.0
    }

    pub fn is_in_namespace(&self) -> bool {
        matches!(
            Vec::from_iter(self.0.split('/'))[..],
            ["", "api", _, "namespaces", _, _] | ["", "apis", _, _, "namespaces", _, _]
        )
    }

    pub fn object(self, name: &str) -> Address {
        Address { collection: self, name: name.into() }
    }

    pub fn request(&self) -> Request {
        Request::new(&self.0)
    }
}

impl Address {
    pub fn namespace(name: &str) -> Self {
        Collection::of::<Namespace>(None).object(name)
    }

    pub fn secret(namespace: &str, name: &str) -> Self {
        Collection::of::<Secret>(Some(namespace)).object(name)
    }
}
