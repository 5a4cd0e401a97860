//! Label and field selectors.

use super::{Kind, Object};

/// Which objects a list or a watch is about.
#[derive(Clone, Debug)]
pub struct Selector {
    pub kind: Kind,
    pub namespace: Option<String>,
    labels: Vec<Requirement>,
    fields: Vec<Requirement>,
}

#[derive(Clone, Debug)]
struct Requirement {
    key: String,
    /// `None` asks only that the key is there.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl Requirement {
    fn parse(term: &str) -> Self {
        let new = |key: &str, values: &str, is_negated| Self {
            key: key.trim().into(),
            values: Some(values.split(',').map(|value| value.trim().into()).collect()),
            is_negated,
        };
        if let Some((key, values)) = term.split_once(" in ") {
            new(key, values.trim_matches([' ', '(', ')']), false)
        } else if let Some((key, value)) = term.split_once("!=") {
            new(key, value, true)
        } else if let Some((key, value)) = term.split_once('=') {
            new(key, value, false)
        } else {
            let key = term.strip_prefix('!').unwrap_or(term);
            assert!(!key.contains([' ', '!']), "the fake API server cannot read the selector `{term}`");
            Self { key: key.into(), values: None, is_negated: key != term }
        }
    }

    fn admits(&self, found: Option<&str>) -> bool {
        let is_listed = |found| self.values.as_ref().is_none_or(|values| values.iter().any(|it| it == found));
        found.is_some_and(is_listed) != self.is_negated
    }
}

fn requirements(selector: &str) -> Vec<Requirement> {
    let mut is_in_list = false;
    let terms = selector.split(|letter| {
        is_in_list = letter == '(' || is_in_list && letter != ')';
        letter == ',' && !is_in_list
    });
    terms.filter(|term| !term.is_empty()).map(Requirement::parse).collect()
}

impl Selector {
    pub fn new(kind: Kind, namespace: Option<&str>, labels: &str, fields: &str) -> Self {
        Self {
            kind,
            namespace: namespace.map(Into::into),
            labels: requirements(labels),
            fields: requirements(fields),
        }
    }

    pub fn matches(&self, object: &Object) -> bool {
        let field = |path: &str| path.split('.').fold(&object.json, |value, key| &value[key]).as_str();
        object.key.kind == self.kind
            && self.namespace.as_ref().is_none_or(|namespace| *namespace == object.key.namespace)
            && self.labels.iter().all(|label| label.admits(object.label(&label.key)))
            && self.fields.iter().all(|wanted| wanted.admits(field(&wanted.key)))
    }
}
