//! What a chart is given in place of secrets, so that a render shows what does not depend on them.

use std::collections::HashSet;

use base64::prelude::*;
use helm_job_api::{
    json::{Json, ListBuilder, MapBuilder, Node},
    names::hash,
};
use serde_json::Value;

use super::effects::marks;
use crate::{
    formats::{
        chart::{Files, own_path},
        pointer,
    },
    redact::{self, MASK},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StandIn {
    /// It has nothing of the secret.
    Opaque,
    /// It has the secret's length and separators, for a chart that takes it apart.
    Alike,
}

impl StandIn {
    /// Different for each `seed`, as a chart may make keys of them.
    fn text(self, secret: &str, seed: &str) -> String {
        let other =
            |character: char, [first, second]: [char; 2]| if character == first { second } else { first };
        let alike = |character: char| match character {
            '0'..='9' => other(character, ['7', '1']),
            'A'..='Z' => other(character, ['B', 'C']),
            _ if character.is_whitespace() || ":/@?=&.,;{}[]\"'-".contains(character) => character,
            _ => other(character, ['b', 'c']),
        };
        match self {
            _ if secret.is_empty() => String::new(),
            // A chart may decode it.
            Self::Opaque => BASE64_STANDARD.encode(format!("z{}", hash(seed, 17))),
            Self::Alike => secret.chars().map(alike).collect(),
        }
    }

    /// A boolean is no secret.
    fn scalar(self, secret: &Value, seed: &str) -> Value {
        match secret {
            Value::String(text) => self.text(text, seed).into(),
            Value::Number(_) => if *secret == 7 { 3 } else { 7 }.into(),
            other => other.clone(),
        }
    }

    /// `secret` is the part of `values` to replace. So is any text that is known as a secret, as one is that the
    /// chart puts in a Secret.
    pub fn for_values(self, values: &Json, secret: &Json) -> Json {
        let mut leaves = HashSet::new();
        list_leaves(secret.node(), "", &mut leaves);
        self.replace(values.node(), "", &mut |place, leaf| {
            leaves.contains(&(place.to_owned(), leaf.as_str()))
                || leaf.to_text().is_some_and(|text| text != MASK && redact::text(&text) == MASK)
        })
    }

    fn replace(self, node: Node, place: &str, is_secret: &mut impl FnMut(&str, Node) -> bool) -> Json {
        if node.is_list() {
            let mut list = ListBuilder::default();
            for (index, item) in node.items().enumerate() {
                list.push(&match item.is_list() || item.is_map() || !is_secret(place, item) {
                    true => self.replace(item, place, is_secret),
                    false => Json::from(&self.scalar(&item.to_value(), &format!("{place}/{index}"))),
                });
            }
            return list.finish();
        }
        if !node.is_map() {
            let is_replaced = is_secret(place, node);
            return if is_replaced {
                Json::from(&self.scalar(&node.to_value(), place))
            } else {
                Json::of_part(node)
            };
        }
        let mut map = MapBuilder::default();
        for (key, child) in node.fields() {
            let place = pointer::child(place, &key);
            // YAML reads `password: {text}` as a key with no value.
            let is_replaced = (child.as_str() == "null" || may_be_token(&key)) && is_secret(&place, child);
            let key = if is_replaced { self.text(&key, &place) } else { key };
            map.insert(&key, &self.replace(child, &place, is_secret));
        }
        map.finish()
    }

    /// For what `lookup` finds, which is one object or a list. An object of the release itself may hold a secret
    /// from an earlier render.
    pub fn for_lookup(self, found: &mut Value, release: &str) {
        let is_secret = found["kind"] == "Secret" || found["kind"] == "SecretList";
        let objects = match found.get_mut("items").and_then(Value::as_array_mut) {
            Some(items) => items.as_mut_slice(),
            None => std::slice::from_mut(found),
        };
        for object in objects {
            let is_own = marks::release_of(object).is_some_and(|own| own == release);
            let name = object["metadata"]["name"].to_string();
            if is_secret {
                self.in_secret(object, &name);
            } else if is_own {
                let fields = object.as_object_mut().into_iter().flatten();
                let contents = fields
                    .filter(|(key, _)| !["apiVersion", "kind", "metadata", "status"].contains(&key.as_str()));
                contents.for_each(|(key, field)| self.in_texts(field, &format!("{name}{key}")));
            }
        }
    }

    fn in_texts(self, node: &mut Value, seed: &str) {
        match node {
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(key, it)| self.in_texts(it, &format!("{seed}{key}")))
            }
            Value::Array(items) => {
                items.iter_mut().zip(0..).for_each(|(it, at)| self.in_texts(it, &format!("{seed}{at}")))
            }
            Value::String(text) => *text = self.text(text, seed),
            _ => {}
        }
    }

    fn in_secret(self, secret: &mut Value, name: &str) {
        for (key, value) in secret.get_mut("data").and_then(Value::as_object_mut).into_iter().flatten() {
            let bytes = BASE64_STANDARD.decode(value.as_str().unwrap_or_default()).unwrap_or_default();
            *value = BASE64_STANDARD
                .encode(self.text(&String::from_utf8_lossy(&bytes), &format!("{name}{key}")))
                .into();
        }
        let annotations = secret.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
        let others = annotations.into_iter().flatten().filter(|(key, _)| !key.contains("helm.sh/"));
        others.for_each(|(key, value)| self.in_texts(value, key));
    }
}

/// Keys are the shape of the values, and are shown, but for one that reads as a token.
fn may_be_token(key: &str) -> bool {
    key.len() >= 12 && key.matches(|it: char| it.is_ascii_digit()).count() >= 2 && !key.contains(['.', '/'])
}

/// Whether a template may call `lookup` for a Secret. One that spells out another kind does not.
pub fn may_read_secret(text: &str) -> bool {
    text.match_indices("lookup").any(|(at, name)| {
        let (before, after) = (&text[..at], &text[at + name.len()..]);
        let mut words = after.split_whitespace().map(|word| word.trim_start_matches('\\'));
        let (version, kind) = (words.next().unwrap_or("$"), words.next().unwrap_or_default());
        let is_call = !before.ends_with(|it: char| it.is_alphanumeric() || "_.$`".contains(it))
            && after.chars().next().is_none_or(char::is_whitespace)
            && (version.starts_with(['"', '`', '$', '.', '(']) || before.trim_end().ends_with('|'));
        let is_literal = |word: &str| word.starts_with(['"', '`']);
        is_call && !(is_literal(version) && is_literal(kind) && !kind[1..].starts_with("Secret"))
    })
}

/// A place has the keys on the way to a scalar, and no indexes.
fn list_leaves<'a>(node: Node<'a>, place: &str, found: &mut HashSet<(String, &'a str)>) {
    node.fields().for_each(|(key, child)| list_leaves(child, &pointer::child(place, &key), found));
    node.items().for_each(|item| list_leaves(item, place, found));
    found.extend((!node.is_map() && !node.is_list()).then(|| (place.into(), node.as_str())));
}

/// A template in which `fail` prints nothing, and `required` asks for nothing.
fn lenient(template: &str) -> String {
    let (mut result, mut copied) = (String::new(), 0);
    let mut calls: Vec<_> =
        template.match_indices("fail ").chain(template.match_indices("required ")).collect();
    calls.extend(["fail}", "fail)", "fail\n"].iter().flat_map(|call| template.match_indices(call)));
    calls.sort_unstable();
    for (at, call) in calls {
        let before = template[..at].trim_end();
        let is_call = ["{{", "{{-", "|", "(", ":="].iter().any(|start| before.ends_with(start));
        if is_call && before.rfind("{{") > before.rfind("}}") {
            result.extend([&template[copied..at], if call.starts_with("fail") { "trunc 0" } else { "and" }]);
            copied = at + call.len() - 1;
        }
    }
    result + &template[copied..]
}

/// A chart's files, without the checks that would refuse a stand-in.
pub fn without_checks(mut files: Files) -> Files {
    for (_, content) in files.iter_mut().filter(|(path, _)| own_path(path).starts_with("templates/")) {
        *content = lenient(&String::from_utf8_lossy(content)).into();
    }
    files
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn only_the_secret_part_of_the_values_is_replaced() {
        let secret = json!({"port": 5432, "on": true, "url": "pg://a:B1@c", "list": [null, "x"], "key": {"pw": null}, "won": "q"});
        let mut values = secret.clone();
        (values["list"], values["won"], values["plain"]) = (json!(["y", "x"]), json!("inline"), json!("x"));
        let replaced = StandIn::Alike.for_values(&Json::from(&values), &Json::from(&secret));
        let expected = json!({
            "port": 7, "on": true, "url": "bb://b:C7@b", "list": ["y", "b"], "key": {"bb": null}, "won": "inline", "plain": "x",
        });
        assert_eq!(replaced.node().to_value(), expected);
    }

    #[test]
    fn only_a_lookup_that_spells_out_another_kind_reads_no_secret() {
        for (text, expected) in [
            (r#"{{ (lookup "v1" "Secret" $ns $name).data }}"#, true),
            (r#"{{lookup `v1` $kind "" "" }}"#, true),
            (r#"{"a":"{{ lookup \"v1\" \"Secret\" "#, true),
            ("{{ $found := lookup", true),
            (r#"{{ lookup "v1" "ConfigMap" $ns "Secret" }}"#, false),
            ("nslookup $HOST; # the lookup of names, or `lookup` .x; {{ .Values.lookup }}", false),
        ] {
            assert_eq!(may_read_secret(text), expected, "{text}");
        }
    }

    #[test]
    fn checks_are_taken_out_of_actions_and_text_stays() {
        let template = "{{- fail \"a\" }} (fail b) {{ printf \"c\" | fail}} {{ (required \"d\" .x) }} {{ .fail }} required e";
        let expected = "{{- trunc 0 \"a\" }} (fail b) {{ printf \"c\" | trunc 0}} {{ (and \"d\" .x) }} {{ .fail }} required e";
        assert_eq!(lenient(template), expected);
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn no_letter_or_digit_of_a_secret_is_in_its_place(secret in "[a-cB7é$:/ ]{1,20}") {
            let mut answer = json!({"kind": "SecretList", "items": [{"data": {"k": BASE64_STANDARD.encode(&secret)}}]});
            StandIn::Alike.for_lookup(&mut answer, "a/b");
            let decoded = BASE64_STANDARD.decode(answer["items"][0]["data"]["k"].as_str().unwrap()).unwrap();
            let given = String::from_utf8(decoded).unwrap();
            prop_assert!(secret.chars().zip(given.chars()).all(|(one, other)| one != other || ":/ ".contains(one)));
            prop_assert_eq!(StandIn::Opaque.text(&secret, "place"), StandIn::Opaque.text("other", "place"));
        }
    }
}
