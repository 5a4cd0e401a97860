//! Kloudlite's export template: Go's text/template with `secret` and `config`, giving a flat YAML map.
//!
//! A looked-up value is printed as a placeholder and put back after the YAML is parsed, so its quotes
//! and newlines cannot change the map.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use gotmpl::{
    MissingKey, Template, TemplateError, Value as GoValue,
    parse::{CommandNode, Expr, ListNode, Node},
    tmap,
};
use helm_job_api::source::DataKind;
use serde_json::Value;

use crate::formats::yaml;

type Lookup = (DataKind, String, String);
pub(super) type Lookups = BTreeMap<Lookup, Vec<u8>>;

#[derive(Debug, PartialEq)]
pub(super) enum Evaluated {
    Data(BTreeMap<String, Vec<u8>>),
    /// The kind, name and key of a value to add to the lookups.
    Needs(DataKind, String, String),
}

const HOLD: &str = "holdLookups";
/// Private-use characters, which YAML takes as ordinary text in any kind of scalar.
const MARK: char = '\u{e000}';

/// Makes every action that prints end in `| holdLookups`.
fn hold_output(list: &mut ListNode) {
    for node in &mut list.nodes {
        match node {
            Node::Action(action) if action.pipe.decl.is_empty() => {
                action.pipe.commands.push(CommandNode {
                    pos: action.pos,
                    args: vec![Expr::Identifier(action.pos, HOLD.into())],
                });
            }
            Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                std::iter::once(&mut branch.body).chain(&mut branch.else_body).for_each(hold_output);
            }
            Node::List(inner) => hold_output(inner),
            _ => {}
        }
    }
}

fn hold(printed: &str, values: &[Vec<u8>]) -> String {
    let texts: Vec<_> = values.iter().map(|value| String::from_utf8_lossy(value)).collect();
    let placeholder = |index| format!("{MARK}{index}{MARK}");
    if let Some(index) = texts.iter().position(|text| text == printed) {
        return placeholder(index);
    }
    // `printf "%q"` has made it safe already.
    if serde_json::from_str::<String>(printed)
        .is_ok_and(|unquoted| texts.iter().any(|text| *text == unquoted))
    {
        return printed.into();
    }
    let mut held = String::new();
    let mut rest = printed;
    while let Some(next) = rest.chars().next() {
        let found = texts
            .iter()
            .enumerate()
            .filter(|(_, text)| !text.is_empty() && rest.starts_with(&***text))
            .max_by_key(|(_, text)| text.len());
        held += &found.map_or(next.to_string(), |(index, _)| placeholder(index));
        rest = &rest[found.map_or(next.len_utf8(), |(_, text)| text.len())..];
    }
    held
}

fn restore(text: &str, values: &[Vec<u8>]) -> Vec<u8> {
    let restored = |(position, part): (usize, &str)| {
        let held =
            part.parse::<usize>().ok().filter(|_| position % 2 == 1).and_then(|index| values.get(index));
        held.cloned().unwrap_or_else(|| part.into())
    };
    text.split(MARK).enumerate().flat_map(restored).collect()
}

pub(super) fn evaluate(
    source: &str,
    release: &str,
    namespace: &str,
    lookups: &Lookups,
) -> Result<Evaluated, String> {
    let values: Vec<_> = lookups.values().cloned().collect();
    let missing = Arc::new(Mutex::new(None));
    let mut template = Template::new("export").missing_key(MissingKey::Error).max_range_iters(100_000);
    for (function, kind) in [("secret", DataKind::Secret), ("config", DataKind::ConfigMap)] {
        let (lookups, missing) = (lookups.clone(), missing.clone());
        template = template.func(function, move |args| {
            let address = if let [GoValue::String(address)] = args { address.split_once('/') } else { None };
            let (name, key) = address
                .filter(|(name, key)| helm_job_api::names::is_dns_subdomain(name) && !key.contains('/'))
                .ok_or_else(|| TemplateError::Exec(format!("{function} takes one argument, \"name/key\"")))?;
            let lookup = (kind, name.to_owned(), key.to_owned());
            let value =
                lookups.get(&lookup).map(|value| GoValue::String(String::from_utf8_lossy(value).into()));
            value.ok_or_else(|| {
                *missing.lock().unwrap_or_else(PoisonError::into_inner) = Some(lookup);
                TemplateError::Exec("not looked up yet".into())
            })
        });
    }
    let held = values.clone();
    template = template.func(HOLD, move |args| {
        Ok(GoValue::String(hold(&args.first().map(ToString::to_string).unwrap_or_default(), &held).into()))
    });
    template = template.parse(source).map_err(|error| error.to_string())?;
    for name in template.templates().into_iter().map(String::from).collect::<Vec<_>>() {
        if let Some(mut tree) = template.lookup(&name).cloned() {
            hold_output(&mut tree);
            template = template.add_parse_tree(&name, tree);
        }
    }
    let output = template.execute_template_to_string(
        "export",
        &tmap! {"HelmReleaseName" => release, "HelmReleaseNamespace" => namespace},
    );
    if let Some((kind, name, key)) = missing.lock().unwrap_or_else(PoisonError::into_inner).take() {
        return Ok(Evaluated::Needs(kind, name, key));
    }
    let output = output.map_err(|error| error.to_string())?;
    let mut data = BTreeMap::new();
    for document in yaml::documents_of_text(&output)
        .map_err(|error| format!("line {} of its output: {}", error.line, error.cause))?
    {
        let Value::Object(fields) = document else { return Err("its output is not a map".into()) };
        for (key, value) in fields {
            let key = String::from_utf8_lossy(&restore(&key, &values)).into_owned();
            let text = value
                .as_str()
                .or(value.is_null().then_some(""))
                .ok_or_else(|| format!("the value of `{key}` is not text"))?;
            data.insert(key, restore(text, &values));
        }
    }
    Ok(Evaluated::Data(data))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn exported(template: &str, secret: &[u8]) -> Result<BTreeMap<String, Vec<u8>>, String> {
        let lookups = Lookups::from([((DataKind::Secret, "db-auth".into(), "k".into()), secret.to_vec())]);
        match evaluate(template, "db", "data", &lookups)? {
            Evaluated::Data(data) => Ok(data),
            needs => Err(format!("{needs:?}")),
        }
    }

    #[test]
    fn functions_see_the_real_value() {
        let template = r#"{{ $s := secret (printf "%s-auth/k" .HelmReleaseName) -}}
url: "db://u:{{ urlquery $s }}@{{ .HelmReleaseNamespace }}"
quoted: {{ printf "%q" $s }}
same: {{ if eq $s "a \"b\"" }}yes{{ end }}
port: 0755"#;
        let data = exported(template, b"a \"b\"").unwrap();
        let texts: Vec<_> = data.values().map(|value| String::from_utf8_lossy(value)).collect();
        assert_eq!(texts, ["0755", "a \"b\"", "yes", "db://u:a+%22b%22@data"]);
    }

    #[test]
    fn mistakes_are_errors() {
        for (template, expected) in [
            ("a: {{ .Values.x }}", "Values"),
            (r#"a: {{ secret "nokey" }}"#, "name/key"),
            (r#"a: {{ config "c/k" }}"#, "Needs(ConfigMap"),
            ("a: [b]", "`a` is not text"),
            ("a: {{ nope }}", "nope"),
        ] {
            let error = exported(template, b"").unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn a_value_arrives_byte_for_byte(secret in prop_oneof![any::<Vec<u8>>(), "[\n \"'#:\\\\a{]{0,6}".prop_map(String::into_bytes)]) {
            let template = "a: {{ secret \"db-auth/k\" }}\nb: \"<{{ secret \"db-auth/k\" }}>\"\nc: '{{ with 1 }}{{ secret \"db-auth/k\" }}{{ end }}'\n";
            let data = exported(template, &secret).unwrap();
            prop_assert_eq!((&data["a"], &data["b"], &data["c"]), (&secret, &[b"<", &secret[..], b">"].concat(), &secret));
        }
    }
}
