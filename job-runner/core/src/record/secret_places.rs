//! Which of a revision's values came from Secrets. Its record holds them all alike, so labels say it.

use std::collections::HashMap;

use helm_job_api::{
    json::{Json, MapBuilder, Node},
    names::{SECRET_FILTER_LABEL, SECRET_PATHS_LABEL, SECRET_VALUES_LABEL},
};
use sha2::{Digest, Sha256};

use super::Record;
use crate::formats::pointer;

/// In hex, it fits a label.
const FILTER_BYTES: usize = 30;

/// The values that are declared now.
#[derive(Clone, Copy)]
pub struct Declared<'a> {
    pub all: Node<'a>,
    pub secret: Node<'a>,
}

/// The bits that stand for a place in the filter, each as its byte and its mask.
fn bits(place: &str) -> [(usize, u8); 3] {
    let digest = Sha256::digest(place);
    [0, 2, 4].map(|at| (usize::from(digest[at]) % FILTER_BYTES, 1 << (digest[at + 1] % 8)))
}

fn add_to_filter(node: Node, place: &str, filter: &mut [u8]) {
    node.fields().for_each(|(key, child)| add_to_filter(child, &pointer::child(place, &key), filter));
    if !node.is_map() {
        bits(place).into_iter().for_each(|(byte, bit)| filter[byte] |= bit);
    }
}

fn digest_of_places(secret: Node) -> String {
    fn walk(node: Node, hasher: &mut Sha256) {
        for (key, child) in node.fields() {
            hasher.update(format!("{key:?}("));
            walk(child, hasher);
            hasher.update(")");
        }
    }
    let mut hasher = Sha256::new();
    walk(secret, &mut hasher);
    hex::encode(&hasher.finalize()[..8])
}

/// For a revision whose values have this secret part.
pub fn labels(secret: Node) -> [(&'static str, Option<String>); 3] {
    let mut filter = [0; FILTER_BYTES];
    add_to_filter(secret, "", &mut filter);
    let labels = [
        (SECRET_VALUES_LABEL, "true".into()),
        (SECRET_PATHS_LABEL, digest_of_places(secret)),
        (SECRET_FILTER_LABEL, hex::encode(filter)),
    ];
    labels.map(|(key, value)| (key, secret.fields().next().map(|_| value)))
}

/// `now` and `secret` are what is declared at the same place. `may_differ` tells where a value that is not as it is now
/// may have been a secret.
fn select(
    earlier: Node,
    now: Option<Node>,
    secret: Option<Node>,
    place: &str,
    may_differ: &dyn Fn(&str) -> bool,
) -> Option<Json> {
    if secret.is_some_and(|secret| !secret.is_map() || !earlier.is_map()) {
        return Some(Json::of_part(earlier));
    }
    if !earlier.is_map() {
        let differs = now.is_none_or(|now| now.as_str() != earlier.as_str());
        return (differs && may_differ(place)).then(|| Json::of_part(earlier));
    }
    let now: HashMap<_, _> = now.into_iter().flat_map(Node::fields).collect();
    let secret: HashMap<_, _> = secret.into_iter().flat_map(Node::fields).collect();
    let mut part = MapBuilder::default();
    for (key, child) in earlier.fields() {
        let found = select(
            child,
            now.get(&key).copied(),
            secret.get(&key).copied(),
            &pointer::child(place, &key),
            may_differ,
        );
        found.inspect(|found| part.insert(&key, found));
    }
    Some(part.finish()).filter(|part| *part != Json::default())
}

/// The part of a revision's values that may have come from Secrets, or is where Secrets give them now. With
/// `names_secrets` and nothing declared at hand, a record with no labels may have had them too.
pub fn in_revision(
    record: &Record,
    values: impl FnOnce() -> Json,
    now: Option<Declared>,
    names_secrets: bool,
) -> Json {
    let has_same_places =
        now.is_some_and(|now| record.label(SECRET_PATHS_LABEL) == Some(&digest_of_places(now.secret)));
    let had_others =
        !has_same_places && (record.label(SECRET_VALUES_LABEL).is_some() || now.is_none() && names_secrets);
    if !had_others && now.is_none_or(|now| now.secret.fields().next().is_none()) {
        return Json::default();
    }
    let filter = record.label(SECRET_FILTER_LABEL).and_then(|text| hex::decode(text).ok());
    let filter = filter.filter(|filter| filter.len() == FILTER_BYTES);
    let may_differ = |place: &str| {
        had_others
            && filter
                .as_ref()
                .is_none_or(|filter| bits(place).iter().all(|(byte, bit)| filter[*byte] & bit != 0))
    };
    select(values().node(), now.map(|it| it.all), now.map(|it| it.secret), "", &may_differ)
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_revision_s_secrets_are_known_with_or_without_the_values_and_the_filter() {
        let (secret, earlier) =
            (json!({"db": {"password": "old"}}), json!({"db": {"password": "old", "host": "a"}, "tag": 1}));
        let all = labels(Json::from(&secret).node()).map(|(key, value)| (key.to_owned(), value.unwrap()));
        let rotated =
            [json!({"db": {"password": "new", "host": "b"}, "tag": 1}), json!({"db": {"password": "new"}})];
        let moved = [json!({"db": {"host": "b"}, "tag": 1, "token": "t"}), json!({"token": "t"})];
        for (label_count, now, expected) in [
            (3, Some(&rotated), &secret),
            (3, Some(&moved), &secret),
            (3, None, &secret),
            (2, Some(&moved), &json!({"db": {"password": "old", "host": "a"}})),
            (2, None, &earlier),
            (0, Some(&rotated), &secret),
            (0, None, &json!({})),
        ] {
            let record = Record { labels: all[..label_count].iter().cloned().collect(), ..Record::default() };
            let now = now.map(|both: &[Value; 2]| both.each_ref().map(Json::from));
            let declared =
                now.as_ref().map(|[all, secret]| Declared { all: all.node(), secret: secret.node() });
            let found = in_revision(&record, || Json::from(&earlier), declared, false);
            assert_eq!(&found.node().to_value(), expected, "{label_count} labels, {now:?}");
        }
    }
}
