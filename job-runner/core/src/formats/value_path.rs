//! A place in a release's values, as `--set` and `targetPath` name it.

use helm_job_api::json::{Json, ListBuilder, MapBuilder, Node};
use serde_json::Value;

use crate::{Failure, Result, limits};

#[derive(Debug, PartialEq)]
pub enum Segment {
    Key(String),
    Index(usize),
}

/// A path as `--set` writes it: `a.b[0].c\.d`.
pub fn parse(path: &str) -> Result<Vec<Segment>> {
    let invalid = || {
        let hint = r"write it as db.hosts[0].name, with \. for a dot inside a key";
        Failure::invalid(format!("targetPath `{path}` is not a path"), hint)
    };
    let mut steps = Vec::new();
    let mut characters = path.chars().peekable();
    loop {
        let mut key = String::new();
        while let Some(character) = characters.next_if(|c| !".[".contains(*c)) {
            key.push(if character == '\\' { characters.next().ok_or_else(invalid)? } else { character });
        }
        steps.push(Some(key).filter(|key| !key.is_empty()).map(Segment::Key).ok_or_else(invalid)?);
        while characters.next_if_eq(&'[').is_some() {
            let digits: String = std::iter::from_fn(|| characters.next_if(char::is_ascii_digit)).collect();
            characters.next_if_eq(&']').ok_or_else(invalid)?;
            steps.push(Segment::Index(digits.parse::<u16>().map_err(|_| invalid())?.into()));
        }
        match characters.next() {
            None if steps.len() <= limits::NESTING => return Ok(steps),
            Some('.') => {}
            _ => return Err(invalid()),
        }
    }
}

/// `node` with a value put at a path. What is in its way is replaced, and a short list is filled with nulls.
fn with_value_at(node: Option<Node>, path: &[Segment], value: &Json) -> Json {
    let Some((step, rest)) = path.split_first() else { return value.clone() };
    match step {
        Segment::Key(key) => {
            let mut map = MapBuilder::default();
            node.into_iter()
                .flat_map(Node::fields)
                .for_each(|(key, child)| map.insert(&key, &Json::of_part(child)));
            map.insert(key, &with_value_at(node.and_then(|node| node.get(key)), rest, value));
            map.finish()
        }
        Segment::Index(index) => {
            let (mut list, mut items) = (ListBuilder::default(), node.into_iter().flat_map(Node::items));
            let null = Json::from(&Value::Null);
            (0..*index).for_each(|_| list.push(&items.next().map_or_else(|| null.clone(), Json::of_part)));
            list.push(&with_value_at(items.next(), rest, value));
            items.for_each(|item| list.push(&Json::of_part(item)));
            list.finish()
        }
    }
}

pub fn set(values: &mut Json, path: &[Segment], value: impl Into<Value>) {
    *values = with_value_at(Some(values.node()), path, &(&value.into()).into());
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_target_path_sets_one_place() {
        let mut values = Json::from(&json!({"a": {"kept": 1, "b": "replaced"}}));
        set(&mut values, &parse(r"a.b[1].c\.d").unwrap(), "x");
        assert_eq!(values.node().to_value(), json!({"a": {"kept": 1, "b": [null, {"c.d": "x"}]}}));
        for path in ["", "a.", ".a", "a[", "a[x]", "a[1]b", "a[99999999]", "a\\"] {
            assert_eq!(parse(path).unwrap_err().reason, helm_job_api::Reason::InvalidSpec, "{path}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn any_key_can_be_escaped(keys in proptest::collection::vec("[a.\\[\\]\\\\,= ]{1,5}", 1..4)) {
            let escaped: Vec<String> = keys.iter().map(|key| key.chars().flat_map(|c| ['\\', c]).collect()).collect();
            prop_assert_eq!(parse(&escaped.join(".")).unwrap(), keys.into_iter().map(Segment::Key).collect::<Vec<_>>());
        }
    }
}
