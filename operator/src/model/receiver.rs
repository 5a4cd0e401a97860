//! Who gets notifications. Only the operator's flag names them, so no tenant chooses an address.

use std::collections::{BTreeMap, HashSet};

use helm_job_api::{
    names::{is_dns_label, is_dns_subdomain},
    selector,
};
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;

/// Each pending notice names its receivers.
const MOST_RECEIVERS: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Format {
    #[default]
    CloudEvents,
    Slack,
}

#[derive(Clone, Debug)]
pub struct Receiver {
    pub name: String,
    /// In the operator's namespace.
    pub secret: String,
    pub format: Format,
    /// Empty for all.
    namespaces: Vec<String>,
    selector: Selector,
}

#[derive(Clone, Debug, Default)]
pub struct Receivers(pub Vec<Receiver>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SecretRef {
    name: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Written {
    name: String,
    secret_ref: SecretRef,
    #[serde(default)]
    format: Format,
    #[serde(default)]
    namespaces: Vec<String>,
    #[serde(default)]
    selector: String,
}

impl Written {
    /// An error starts with the field's name.
    fn checked(self) -> Result<Receiver, String> {
        let Self { name, secret_ref: SecretRef { name: secret }, format, namespaces, selector } = self;
        if !is_dns_label(&name) {
            return Err("name: expected lower-case letters, digits and `-`".into());
        }
        if !is_dns_subdomain(&secret) {
            return Err("secretRef.name: expected the name of a Secret".into());
        }
        if let Some(index) = namespaces.iter().position(|name| !is_dns_label(name)) {
            return Err(format!("namespaces[{index}]: expected the name of a namespace"));
        }
        let selector = match selector.trim() {
            "" => Selector::default(),
            text => selector::parse(text).map_err(|advice| format!("selector: {advice}"))?,
        };
        Ok(Receiver { name, secret, format, namespaces, selector })
    }
}

impl Receivers {
    /// A list in JSON.
    pub fn parse(text: &str) -> Result<Self, String> {
        let written: Vec<Written> = serde_path_to_error::deserialize(
            &mut serde_json::Deserializer::from_str(text),
        )
        .map_err(|error| {
            format!("notifications{}: {}", error.path().to_string().trim_start_matches('.'), error.inner())
        })?;
        if written.len() > MOST_RECEIVERS {
            return Err(format!("notifications: there are more than the limit of {MOST_RECEIVERS}"));
        }
        let mut names = HashSet::new();
        let check = |(index, written): (usize, Written)| {
            let checked = match names.insert(written.name.clone()) {
                true => written.checked(),
                false => Err("name: another receiver has it too".into()),
            };
            checked.map_err(|problem| format!("notifications[{index}].{problem}"))
        };
        written.into_iter().enumerate().map(check).collect::<Result<_, _>>().map(Self)
    }

    /// The names of those that an object concerns.
    pub fn of(&self, namespace: &str, labels: &BTreeMap<String, String>) -> Vec<String> {
        let is_concerned = |it: &&Receiver| {
            (it.namespaces.is_empty() || it.namespaces.iter().any(|own| own == namespace))
                && it.selector.matches(labels)
        };
        self.0.iter().filter(is_concerned).map(|it| it.name.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_receiver_gets_its_own_namespaces_and_labels() {
        let all = json!([
            {"name": "all", "secretRef": {"name": "a"}},
            {"name": "prod", "secretRef": {"name": "a"}, "format": "Slack", "namespaces": ["shop"], "selector": "tier=prod"},
        ]);
        let (all, prod) =
            (Receivers::parse(&all.to_string()).unwrap(), [("tier".into(), "prod".into())].into());
        assert_eq!(all.of("shop", &prod), ["all", "prod"]);
        assert_eq!(all.of("other", &prod), ["all"]);
        assert_eq!(all.of("shop", &BTreeMap::new()), ["all"]);
    }

    #[test]
    fn a_wrong_setting_is_named() {
        for (field, value, said) in [
            ("format", json!("Teams"), "notifications[1].format: unknown variant"),
            ("url", json!("https://example.com"), "notifications[1].url: unknown field"),
            ("name", json!("first"), "notifications[1].name: another"),
            ("name", json!("On Call"), "notifications[1].name: expected"),
            ("secretRef", json!({}), "notifications[1].secretRef: missing field `name`"),
            ("namespaces", json!(["*"]), "notifications[1].namespaces[0]: expected"),
            ("selector", json!("a b"), "notifications[1].selector: write it"),
        ] {
            let mut all = json!([{"name": "first", "secretRef": {"name": "a"}}, {"name": "b", "secretRef": {"name": "a"}}]);
            all[1][field] = value;
            let error = Receivers::parse(&all.to_string()).unwrap_err();
            assert!(error.starts_with(said), "{error}");
        }
    }
}
