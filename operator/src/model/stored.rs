//! Our resources as the API server holds them, which may be in a shape that our types cannot read.
//! Reading one never fails, so a malformed object cannot stop the watch of the others.

use std::borrow::Cow;

use helm_job_api::{HelmChart, HelmPipeline};
use kube::{Resource, core::ObjectMeta};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

fn or_default<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

/// Drops two things that are often larger than the rest of the object.
fn slim(metadata: &mut ObjectMeta) {
    metadata.managed_fields = None;
    if let Some(annotations) = &mut metadata.annotations {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
}

macro_rules! stored {
    ($name:ident { $field:ident: $kind:ident }) => {
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name {
            /// If the spec is unreadable, this holds only its `deletionPolicy`.
            pub $field: $kind,
            /// What is wrong with the spec.
            pub unreadable: Option<String>,
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let mut object = Value::Object(Deserialize::deserialize(deserializer)?);
                let status = or_default(&object["status"].take());
                let (mut $field, unreadable) = match serde_path_to_error::deserialize(&object) {
                    Ok(readable) => (readable, None),
                    Err(error) => {
                        let mut rest =
                            $kind { metadata: or_default(&object["metadata"]), ..$kind::default() };
                        rest.spec.deletion_policy = or_default(&object["spec"]["deletionPolicy"]);
                        (rest, Some(error.to_string()))
                    }
                };
                $field.status = status;
                slim(&mut $field.metadata);
                Ok(Self { $field, unreadable })
            }
        }

        impl Resource for $name {
            type DynamicType = ();
            type Scope = <$kind as Resource>::Scope;

            fn kind(_: &()) -> Cow<'_, str> {
                $kind::kind(&())
            }
            fn group(_: &()) -> Cow<'_, str> {
                $kind::group(&())
            }
            fn version(_: &()) -> Cow<'_, str> {
                $kind::version(&())
            }
            fn plural(_: &()) -> Cow<'_, str> {
                $kind::plural(&())
            }
            fn meta(&self) -> &ObjectMeta {
                &self.$field.metadata
            }
            fn meta_mut(&mut self) -> &mut ObjectMeta {
                &mut self.$field.metadata
            }
        }
    };
}

stored!(Stored { chart: HelmChart });
stored!(StoredPipeline { pipeline: HelmPipeline });

#[cfg(test)]
mod tests {
    use helm_job_api::chart::DeletionPolicy;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unreadable_spec_keeps_what_deletion_needs_and_names_the_field() {
        let spec = json!({"chart": {"url": "x", "version": 1}, "deletionPolicy": "Orphan"});
        let object = json!({"metadata": {"name": "web"}, "spec": spec, "status": {"needsUninstall": true}});
        let Stored { chart, unreadable } = serde_json::from_value(object).unwrap();
        assert!(unreadable.unwrap().starts_with("spec.chart.version: invalid type"));
        assert_eq!((chart.name(), chart.spec.deletion_policy), ("web", Some(DeletionPolicy::Orphan)));
        assert!(chart.status.unwrap().needs_uninstall);
    }

    #[test]
    fn an_unreadable_status_reads_as_none() {
        let object = json!({"metadata": {}, "spec": {"chart": {"url": "x"}}, "status": {"phase": 1}});
        let stored: Stored = serde_json::from_value(object).unwrap();
        assert_eq!((stored.chart.status, stored.unreadable), (None, None));
    }
}
