//! Substituting variables as Flux does: in an object's YAML, as kustomize has written it, which is then read again.

use std::collections::{BTreeSet, HashMap};

use job_runner_core::{formats::yaml, limits};
use serde_json::Value;

use crate::input::{
    Variables,
    variables::{is_name_character, split_at_brace},
};

pub(super) enum Variable {
    Text(String),
    /// It is in this object, and must not be printed.
    Secret(String),
}

pub(super) struct Scope<'a> {
    /// From the command line. They win.
    pub given: Option<&'a Variables>,
    pub values: HashMap<String, Variable>,
    /// An object with more variables that is not at hand. It is empty if no Kustomization names any.
    pub lacks: Option<String>,
}

/// One object's substitution.
struct Pass<'a> {
    scope: &'a Scope<'a>,
    doubts: BTreeSet<String>,
    /// The current scalar has a variable that must stay text, or that is not known.
    is_text: bool,
    added_bytes: usize,
}

/// Whether kustomize writes a text without quotes, so that what is put in it is read as YAML.
fn is_written_bare(text: &str) -> bool {
    let starts_oddly = text.starts_with(|first: char| "#,[]{}&*!|>'\"%@`".contains(first))
        || ["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start));
    let is_split =
        text.contains(": ") || text.contains(" #") || text.ends_with(':') || text.contains(char::is_control);
    !starts_oddly && !is_split && text.trim() == text
}

fn with_first(text: &str, change: fn(&str) -> String) -> String {
    let (first, rest) = text.split_at(text.ceil_char_boundary(1));
    change(first) + rest
}

/// What follows the name in `${NAME...}`, but for a default. `None` for a form that is not known here.
fn operate(text: &str, operation: &str) -> Option<String> {
    let is_literal = |pattern: &&str| !pattern.contains(['*', '?', '[', '\\', '$']);
    let pair = |start: &str| {
        operation.strip_prefix(start).filter(is_literal).map(|it| it.split_once('/').unwrap_or((it, "")))
    };
    Some(match operation {
        "" => text.into(),
        "^^" => text.to_uppercase(),
        ",," => text.to_lowercase(),
        "^" => with_first(text, str::to_uppercase),
        "," => with_first(text, str::to_lowercase),
        _ if operation.starts_with("/#") || operation.starts_with("/%") => return None,
        _ if let Some((old, new)) = pair("//") => text.replace(old, new),
        _ if let Some((old, new)) = pair("/") => text.replacen(old, new, 1),
        _ if let Some(start) = operation.strip_prefix('#').filter(is_literal) => {
            text.strip_prefix(start.strip_prefix('#').unwrap_or(start)).unwrap_or(text).into()
        }
        _ if let Some(end) = operation.strip_prefix('%').filter(is_literal) => {
            text.strip_suffix(end.strip_prefix('%').unwrap_or(end)).unwrap_or(text).into()
        }
        _ => {
            let mut numbers = operation.strip_prefix(':')?.splitn(2, ':').map(str::parse::<usize>);
            let (start, length) = (numbers.next()?.ok()?, numbers.next().transpose().ok()?);
            let rest = text.get(start.min(text.len())..)?;
            rest.get(..length.unwrap_or(rest.len()).min(rest.len()))?.into()
        }
    })
}

impl Pass<'_> {
    /// `Err` says why it is not known.
    fn value_of(&mut self, name: &str, has_default: bool) -> Result<String, String> {
        if let Some((text, is_quoted)) = self.scope.given.and_then(|given| given.get(name)) {
            self.is_text |= is_quoted;
            return Ok(text.replace('\n', ""));
        }
        match (self.scope.values.get(name), self.scope.lacks.as_deref()) {
            (Some(Variable::Text(text)), _) if text.contains("${") => {
                Err("has a variable of its own; pass it with --var".into())
            }
            (Some(Variable::Text(text)), _) => Ok(text.clone()),
            (Some(Variable::Secret(object)), _) => {
                Err(format!("is from {object}, and is not printed; name that in valuesFrom, with targetPath"))
            }
            (None, Some("")) if !has_default => Err("is not set; pass it with --var".into()),
            (None, Some("") | None) => Ok(String::new()),
            (None, Some(object)) => {
                Err(format!("may be from {object}, which the input lacks; pass it with --var"))
            }
        }
    }

    /// `inner` is what stands between the braces.
    fn placeholder(&mut self, inner: &str, depth: usize) -> Result<String, String> {
        let (name, operation) =
            inner.split_at(inner.find(|it| !is_name_character(it)).unwrap_or(inner.len()));
        let default = [":-", ":=", "="].iter().find_map(|start| operation.strip_prefix(start));
        let unknown = || format!("`${{{inner}}}` is a form that is not substituted here");
        if name.is_empty() || depth > limits::DEFAULT_DEPTH {
            return Err(unknown());
        }
        let text = self
            .value_of(name, default.is_some())
            .map_err(|cause| format!("the variable `{name}` {cause}"))?;
        self.added_bytes += text.len();
        match default {
            _ if self.added_bytes as u64 > limits::SUBSTITUTED_BYTES => {
                Err(limits::exceeded("what variables add", limits::SUBSTITUTED_BYTES))
            }
            Some(default) if text.is_empty() => Ok(self.expand(default, depth + 1)),
            Some(_) => Ok(text),
            None => operate(&text, operation).ok_or_else(unknown),
        }
    }

    fn expand(&mut self, mut rest: &str, depth: usize) -> String {
        let mut text = String::new();
        while let Some((before, after)) = rest.split_once('$') {
            text += before;
            let Some((inner, following)) = after.strip_prefix('{').and_then(split_at_brace) else {
                text.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
                continue;
            };
            text += &self.placeholder(inner, depth).unwrap_or_else(|doubt| {
                self.doubts.insert(doubt);
                self.is_text = true;
                format!("${{{inner}}}")
            });
            rest = following;
        }
        text + rest
    }

    fn scalar(&mut self, written: &str) -> Value {
        self.is_text = !is_written_bare(written);
        let text = self.expand(written, 0);
        if self.is_text || text == written {
            return text.into();
        }
        let read = yaml::documents(&format!("value: {text}\n")).ok().and_then(|mut all| all.pop());
        read.map(|mut it| it["value"].take()).unwrap_or_else(|| {
            self.doubts.insert(format!("`{written}` is not YAML once its variables are in it"));
            written.into()
        })
    }

    fn walk(&mut self, node: &mut Value) {
        match node {
            Value::Object(fields) => {
                *fields = std::mem::take(fields)
                    .into_iter()
                    .map(|(key, value)| (self.expand(&key, 0), value))
                    .collect();
                fields.values_mut().for_each(|child| self.walk(child));
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk(item)),
            Value::String(text) if text.contains('$') => *node = self.scalar(text),
            _ => {}
        }
    }
}

impl Scope<'_> {
    /// Gives why each placeholder that is left as it is could not be filled in.
    pub fn substitute(&self, object: &mut Value) -> BTreeSet<String> {
        let mut pass = Pass { scope: self, doubts: BTreeSet::new(), is_text: false, added_bytes: 0 };
        pass.walk(object);
        pass.doubts
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn substituted(written: &str, text: &str, lacks: Option<&str>) -> (Value, String) {
        let values =
            [("X".into(), Variable::Text(text.into())), ("S".into(), Variable::Secret("Secret `s`".into()))];
        let mut value = json!(written);
        let doubts =
            Scope { given: None, values: values.into(), lacks: lacks.map(Into::into) }.substitute(&mut value);
        (value, String::from_iter(doubts))
    }

    #[test]
    fn a_bare_scalar_is_read_again_and_any_other_stays_text() {
        for (written, text, expected) in [
            ("${X}", "[a, b]", json!(["a", "b"])),
            ("${X}", "{zone: a}", json!({"zone": "a"})),
            ("${X}", "no", json!(false)),
            ("${X}", "'1'", json!("1")),
            ("${UNSET}", "", Value::Null),
            ("${X}0", "8", json!(80)),
            ("*.${X}", "1", json!("*.1")),
            ("a: ${X}\n", "[b]", json!("a: [b]\n")),
            ("$$2y$$10 $X $${X}", "1", json!("$2y$10 $X ${X}")),
            ("${UNSET:=${X}}-${X:-b}-${X^}-${X/b/c}-${X%b}-${X:1:1}", "ab", json!("ab-ab-Ab-ac-a-b")),
        ] {
            assert_eq!(substituted(written, text, None), (expected, String::new()), "{written}");
        }
    }

    #[test]
    fn what_is_secret_or_not_known_is_left_and_named() {
        for (written, lacks, expected) in [
            ("${S:=a}", None, "the variable `S` is from Secret `s`"),
            ("${Y:=a}", Some("ConfigMap `c`"), "the variable `Y` may be from ConfigMap `c`"),
            ("${Y}", Some(""), "the variable `Y` is not set"),
            ("${X%%*b}", None, "`${X%%*b}` is a form"),
            ("${X}", None, "`${X}` is not YAML"),
        ] {
            let (value, doubts) = substituted(written, "a: b", lacks);
            assert!(value == written && doubts.starts_with(expected), "{value}: {doubts}");
        }
    }

    proptest! {
        #![proptest_config(job_runner_core::testing::seeded(256))]

        #[test]
        fn doubled_dollars_give_any_text_back(text in "\\*[${}Xé:/#%^,1 ]{0,12}") {
            prop_assert_eq!(substituted(&text.replace('$', "$$"), "", None), (json!(text), String::new()));
            prop_assert!(substituted(&text, "é", None).0.is_string());
        }
    }
}
