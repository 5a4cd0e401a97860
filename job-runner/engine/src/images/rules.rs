//! kbld's search rules: where else to look for images, and how to replace them.

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    key_matcher: Option<KeyMatcher>,
    value_matcher: Option<ValueMatcher>,
    update_strategy: Option<Strategy>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct KeyMatcher {
    name: String,
    path: Vec<PathPart>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "a path part must be a key, {index: N} or {allIndexes: true}")]
enum PathPart {
    Key(String),
    Index {
        index: usize,
    },
    AllIndexes {
        #[serde(rename = "allIndexes")]
        all: bool,
    },
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ValueMatcher {
    image: String,
    image_repo: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Strategy {
    EntireValue {},
    None {},
    Json { search_rules: Vec<Rule> },
    Yaml { search_rules: Vec<Rule> },
}

/// One step from the root of a document.
#[derive(Clone, Copy)]
pub enum Segment<'a> {
    Key(&'a str),
    Index(usize),
}

/// The text before any tag or digest.
pub fn repository_of(image: &str) -> &str {
    let name = image.split('@').next().unwrap_or(image);
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(repository, _)| repository)
}

impl Rule {
    pub fn for_key(name: &str) -> Self {
        Self { key_matcher: Some(KeyMatcher { name: name.into(), path: Vec::new() }), ..Self::default() }
    }

    pub fn parse(value: &Value) -> Result<Self, String> {
        let rule = Self::deserialize(value).map_err(|error| error.to_string())?;
        let matches_keys =
            rule.key_matcher.as_ref().is_some_and(|key| !key.name.is_empty() || !key.path.is_empty());
        let matches_values = rule
            .value_matcher
            .as_ref()
            .is_some_and(|value| !value.image.is_empty() || !value.image_repo.is_empty());
        if matches_keys || matches_values {
            Ok(rule)
        } else {
            Err("it needs a keyMatcher or a valueMatcher".into())
        }
    }

    pub fn strategy(&self) -> &Strategy {
        self.update_strategy.as_ref().unwrap_or(&Strategy::EntireValue {})
    }

    pub fn matches(&self, path: &[Segment], text: &str) -> bool {
        let key_matches = |key: &KeyMatcher| match path.last() {
            _ if key.name.is_empty() => {
                key.path.len() == path.len()
                    && key.path.iter().zip(path).all(|(part, step)| part.matches(*step))
            }
            Some(Segment::Key(name)) => *name == key.name,
            _ => false,
        };
        let value_matches = |value: &ValueMatcher| {
            if value.image.is_empty() { repository_of(text) == value.image_repo } else { text == value.image }
        };
        self.key_matcher.as_ref().is_none_or(key_matches)
            && self.value_matcher.as_ref().is_none_or(value_matches)
    }
}

impl PathPart {
    fn matches(&self, step: Segment) -> bool {
        match (self, step) {
            (Self::Key(key), Segment::Key(name)) => key == name,
            (Self::Index { index }, Segment::Index(position)) => *index == position,
            (Self::AllIndexes { all }, Segment::Index(_)) => *all,
            _ => false,
        }
    }
}
