//! Label selectors, as kubectl takes them.

use std::collections::BTreeSet;

use kube_core::{Expression, Selector};

fn word(text: &str) -> Option<String> {
    let text = text.trim();
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)).then(|| text.into())
}

fn key(text: &str) -> Option<String> {
    word(text).filter(|key| !key.is_empty())
}

fn requirement(text: &str) -> Option<Expression> {
    if let Some((start, list)) = text.split_once('(') {
        let values = list.strip_suffix(')')?.split(',').map(word).collect::<Option<BTreeSet<_>>>()?;
        return match start.trim_end().rsplit_once(' ')? {
            (name, "in") => Some(Expression::In(key(name)?, values)),
            (name, "notin") => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    if let Some((name, value)) = text.split_once("!=") {
        return Some(Expression::NotEqual(key(name)?, word(value)?));
    }
    if let Some((name, value)) = text.split_once("==").or(text.split_once('=')) {
        return Some(Expression::Equal(key(name)?, word(value)?));
    }
    match text.strip_prefix('!') {
        Some(name) => key(name).map(Expression::DoesNotExist),
        None => key(text).map(Expression::Exists),
    }
}

/// An empty one is refused: it is mostly an unset variable, and would choose everything.
pub fn parse(text: &str) -> Result<Selector, &'static str> {
    let mut is_in_list = false;
    let separates = |character| {
        is_in_list = character == '(' || is_in_list && character != ')';
        character == ',' && !is_in_list
    };
    let requirements: Option<_> = text.split(separates).map(str::trim).map(requirement).collect();
    requirements.ok_or("write it like team=web,tier!=db or 'env in (dev,prod)'")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_form_is_read() {
        let selector = parse("a=1, b==2,c != ,x.io/d,!e,f in (1, 2),g notin(3)").unwrap();
        assert_eq!(selector.to_string(), "a=1,b=2,c!=,x.io/d,!e,f in (1,2),g notin (3)");
        for text in ["", "a,", "=1", "a=b=c", "a in 1", "a on (1)", "a in (1", "a b"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn what_is_read_is_read_again_from_its_own_text(text in "(a|b|=|!|,| in \\(| |\\)){1,8}") {
            if let Ok(selector) = parse(&text) {
                prop_assert_eq!(parse(&selector.to_string()), Ok(selector));
            }
        }
    }
}
