//! A HelmChart as the API server holds it, which may be one that our types cannot read.

use std::borrow::Cow;

use helm_job_api::{HelmChart, HelmChartSpec};
use kube::{Resource, core::ObjectMeta};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

/// Reading one never fails, so a malformed object cannot stop the watch of the others.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    /// If the spec is unreadable, this holds only its `deletionPolicy`.
    pub chart: HelmChart,
    /// What is wrong with the spec.
    pub unreadable: Option<String>,
}

fn or_default<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

impl<'de> Deserialize<'de> for Stored {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut object = Value::Object(Deserialize::deserialize(deserializer)?);
        let status = or_default(&object["status"].take());
        let (mut chart, unreadable) = match serde_path_to_error::deserialize(&object) {
            Ok(chart) => (chart, None),
            Err(error) => {
                let deletion_policy = or_default(&object["spec"]["deletionPolicy"]);
                let spec = HelmChartSpec { deletion_policy, ..HelmChartSpec::default() };
                let chart =
                    HelmChart { metadata: or_default(&object["metadata"]), spec, ..HelmChart::default() };
                (chart, Some(error.to_string()))
            }
        };
        chart.status = status;
        // These two are often larger than the rest of the object.
        chart.metadata.managed_fields = None;
        if let Some(annotations) = &mut chart.metadata.annotations {
            annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        }
        Ok(Self { chart, unreadable })
    }
}

impl Resource for Stored {
    type DynamicType = ();
    type Scope = <HelmChart as Resource>::Scope;

    fn kind(_: &()) -> Cow<'_, str> {
        HelmChart::kind(&())
    }
    fn group(_: &()) -> Cow<'_, str> {
        HelmChart::group(&())
    }
    fn version(_: &()) -> Cow<'_, str> {
        HelmChart::version(&())
    }
    fn plural(_: &()) -> Cow<'_, str> {
        HelmChart::plural(&())
    }
    fn meta(&self) -> &ObjectMeta {
        &self.chart.metadata
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.chart.metadata
    }
}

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
