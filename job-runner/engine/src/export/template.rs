//! Kloudlite's export template: Go's text/template with `secret` and `config`, giving a flat YAML map.
//!
//! A looked-up value is printed as a placeholder and put back after the YAML is parsed, so its quotes
//! and newlines cannot change the map.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
    time::Instant,
};

use gotmpl::{
    MissingKey, Template, TemplateError, Value as GoValue,
    parse::{ListNode, Node},
    tmap,
};
use helm_job_api::source::DataKind;
use job_runner_core::{formats::yaml, limits};
use serde_json::Value;

use super::meter::{self, Meter};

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
                action.pipe.commands.push(meter::call(action.pos, HOLD, None));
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
    // By where each starts, and then the longest first.
    let places = |(index, text): (usize, &Cow<str>)| {
        Vec::from_iter(printed.match_indices(&**text).map(|(start, _)| (start, Reverse(text.len()), index)))
    };
    let distinct: BTreeMap<_, _> = texts.iter().zip(0..).filter(|(text, _)| !text.is_empty()).collect();
    let mut found: Vec<_> = distinct.into_iter().flat_map(|(text, index)| places((index, text))).collect();
    found.sort_unstable();
    let (mut held, mut copied) = (String::new(), 0);
    for (start, Reverse(length), index) in found {
        if start >= copied {
            held.extend([&printed[copied..start], &placeholder(index)]);
            copied = start + length;
        }
    }
    held + &printed[copied..]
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
    deadline: Instant,
) -> Result<Evaluated, String> {
    if source.len() as u64 > limits::EXPORT_OUTPUT_BYTES {
        return Err(limits::exceeded("it", limits::EXPORT_OUTPUT_BYTES));
    }
    let values: Vec<_> = lookups.values().cloned().collect();
    let missing = Arc::new(Mutex::new(None));
    let mut template = Template::new("export").missing_key(MissingKey::Error).max_range_iters(100_000);
    template = Meter::until(deadline).attach(template);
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
            meter::instrument(&mut tree);
            hold_output(&mut tree);
            template = template.add_parse_tree(&name, tree);
        }
    }
    let mut output = meter::Output::default();
    let ended = template.execute_template_fmt(
        &mut output,
        "export",
        &tmap! {"HelmReleaseName" => release, "HelmReleaseNamespace" => namespace},
    );
    if let Some((kind, name, key)) = missing.lock().unwrap_or_else(PoisonError::into_inner).take() {
        return Ok(Evaluated::Needs(kind, name, key));
    }
    let held_bytes =
        output.0.split(MARK).filter_map(|part| values.get(part.parse::<usize>().ok()?)).map(Vec::len);
    if (output.0.len() + held_bytes.sum::<usize>()) as u64 > limits::EXPORT_OUTPUT_BYTES {
        return Err(limits::exceeded("its output", limits::EXPORT_OUTPUT_BYTES));
    }
    ended.map_err(|error| error.to_string())?;
    let mut data = BTreeMap::new();
    for document in yaml::documents_of_text(&output.0)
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
        match evaluate(template, "db", "data", &lookups, Instant::now() + limits::EXPORT_TIME * 10)? {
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

    #[test]
    fn a_template_that_would_not_end_is_refused_by_the_name_of_a_limit() {
        let large = r#"{{ $x := printf "%60000d" 1 }}"#;
        let twice = |n: u32| {
            format!(
                r#"{{{{ define "t{n}" }}}}{0}{0}{{{{ end }}}}"#,
                format_args!(r#"{{{{ template "t{}" }}}}"#, n + 1)
            )
        };
        for (template, limit) in [
            (r#"{{ $x := "ab" }}{{ range 99 }}{{ $x = print $x $x }}{{ end }}"#.to_owned(), "16 MiB"),
            (format!("{large}{{{{ len (print{}) }}}}", " $x".repeat(100_000)), "16 MiB"),
            (format!(r#"{large}{{{{ printf "{}" $x | len }}}}"#, "%[1]s".repeat(100_000)), "16 MiB"),
            (format!(r#"{{{{ "<" {}| len }}}}"#, "| js ".repeat(99)), "16 MiB"),
            (
                (0..99).map(twice).collect::<String>() + r#"{{ define "t99" }}{{ end }}{{ template "t0" }}"#,
                "16 MiB",
            ),
            (format!("{{{{ range 99999 }}}}{}{{{{ end }}}}", "#".repeat(100_000)), "2 MiB"),
            (
                format!(r#"a: {{{{ $_ := secret "db-auth/k" }}}}{}"#, format!("{MARK}0{MARK}").repeat(9999)),
                "2 MiB",
            ),
        ] {
            let error = exported(&template, &[b'x'; 10_000]).map(drop).unwrap_err();
            assert!(error.contains(&format!("the limit of {limit}")), "{error:.200}");
        }
        let late = evaluate("a: {{ 1 }}", "db", "data", &Lookups::new(), Instant::now()).unwrap_err();
        assert!(late.contains("the limit of 10s"), "{late}");
    }

    proptest! {
        #![proptest_config(job_runner_core::testing::seeded(128))]

        #[test]
        fn a_value_arrives_byte_for_byte(secret in prop_oneof![any::<Vec<u8>>(), "[\n \"'#:\\\\a{]{0,6}".prop_map(String::into_bytes)]) {
            let template = "a: {{ secret \"db-auth/k\" }}\nb: \"<{{ secret \"db-auth/k\" }}>\"\nc: '{{ with 1 }}{{ secret \"db-auth/k\" }}{{ end }}'\n";
            let data = exported(template, &secret).unwrap();
            prop_assert_eq!((&data["a"], &data["b"], &data["c"]), (&secret, &[b"<", &secret[..], b">"].concat(), &secret));
        }
    }
}
