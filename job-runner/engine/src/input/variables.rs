//! `--var` and `--vars`, and what `${NAME}` in one text becomes.

use std::{
    cell::Cell,
    collections::HashMap,
    path::{Path, PathBuf},
};

use helm_job_api::Reason;
use job_runner_core::{
    Failure, Result,
    formats::{sops, yaml},
    limits,
};
use serde_json::Value;

use crate::os;

struct Variable {
    text: String,
    /// Its file has it in quotes, so it never becomes a number or a boolean.
    is_quoted: bool,
}

#[derive(Default)]
pub struct Variables {
    values: HashMap<String, Variable>,
    added_bytes: Cell<u64>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Problem {
    pub variable: String,
    pub failure: Box<Failure>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Expanded {
    pub text: String,
    pub is_quoted: bool,
}

pub(super) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn is_name(text: &str) -> bool {
    text.chars().all(is_name_character) && text.starts_with(|c: char| !c.is_ascii_digit())
}

/// What is inside a `${` that came just before `text`, and what follows its `}`.
pub(super) fn split_at_brace(text: &str) -> Option<(&str, &str)> {
    let mut depth = 1;
    let is_last = |character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        depth == 0
    };
    text.split_once(is_last)
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    is_name(name.trim()).then(|| (name.trim(), value))
}

/// What follows a `=`, and whether it was in quotes.
fn without_comment(value: &str) -> (&str, bool) {
    let starts_comment = |at: &usize| value[..*at].ends_with([' ', '\t']);
    let ends = value.match_indices('#').map(|(at, _)| at).filter(starts_comment).chain([value.len()]);
    let mut texts = ends.map(|end| value[..end].trim()).peekable();
    let bare = texts.peek().copied().unwrap_or_default();
    let quoted =
        texts.find_map(|text| ['"', '\''].into_iter().find_map(|it| text.strip_prefix(it)?.strip_suffix(it)));
    (quoted.unwrap_or(bare), quoted.is_some())
}

/// Lines of `NAME=VALUE`. Nothing in a value is special but the quotes around it, and a comment after it.
fn assignments<'t>(
    file: &str,
    lines: impl Iterator<Item = (usize, &'t str)>,
) -> Result<Vec<(String, Variable)>> {
    let read = |(number, line)| {
        let (name, value) = assignment(line).ok_or_else(|| {
            Failure::invalid(format!("{file}:{number}: this is not NAME=VALUE"), "correct that line")
        })?;
        let (text, is_quoted) = without_comment(value);
        Ok((name.into(), Variable { text: text.into(), is_quoted }))
    };
    lines.map(read).collect()
}

/// A map, or a ConfigMap's data. Each scalar is taken as it is written, so `1.10` stays `1.10`.
fn mapping(file: &str, text: &str) -> Result<Vec<(String, Variable)>> {
    let read =
        |read: fn(&str) -> Result<Vec<Value>, yaml::Error>| read(text).map_err(|error| error.in_file(file));
    let malformed = |problem: String| {
        Failure::invalid(format!("{file}: {problem}"), "write NAME: VALUE or NAME=VALUE on each line")
    };
    let mut found = Vec::new();
    for (written, typed) in read(yaml::documents_of_text)?.iter().zip(&read(yaml::documents)?) {
        let is_config_map = written["kind"] == "ConfigMap" && written["apiVersion"] == "v1";
        let (written, typed) =
            if is_config_map { (&written["data"], &typed["data"]) } else { (written, typed) };
        for (name, value) in written.as_object().ok_or_else(|| malformed("it is not a map".into()))? {
            let text = typed[name].is_null().then_some("").or(value.as_str()).filter(|_| is_name(name));
            let text = text.ok_or_else(|| malformed(format!("`{name}` is not a variable with one value")))?;
            // A ConfigMap has to quote its numbers.
            found.push((
                name.clone(),
                Variable { text: text.into(), is_quoted: !is_config_map && typed[name].is_string() },
            ));
        }
    }
    Ok(found)
}

fn read_file(path: &Path) -> Result<Vec<(String, Variable)>> {
    let file = path.display().to_string();
    let text = yaml::decode(&file, &os::read_file(path)?)?;
    if sops::has_ciphertext(&text) {
        let message = format!("{file} is encrypted, and variables go into manifests as plain text");
        return Err(Failure::new(
            Reason::DecryptionFailed,
            message,
            "keep secrets in an encrypted values file",
        ));
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let lines = (1..).zip(text.lines().map(str::trim));
    let mut lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).peekable();
    match lines
        .peek()
        .is_some_and(|(_, line)| line.split_once('=').is_some_and(|(name, _)| !name.contains([':', '{'])))
    {
        true => assignments(&file, lines),
        false => mapping(&file, &text),
    }
}

impl Variables {
    /// Later ones win, and each `NAME=VALUE` over all files.
    pub fn load(files: &[PathBuf], pairs: &[String]) -> Result<Self> {
        let mut variables = Self::default();
        for file in files {
            variables.values.extend(read_file(file)?);
        }
        for pair in pairs {
            let (name, text) = pair.split_once('=').filter(|(name, _)| is_name(name)).ok_or_else(|| {
                Failure::invalid("a --var is not NAME=VALUE", "a name has letters, digits and `_`")
            })?;
            variables.values.insert(name.into(), Variable { text: text.into(), is_quoted: false });
        }
        Ok(variables)
    }

    /// A variable's text, and whether its file has it in quotes.
    pub(super) fn get(&self, name: &str) -> Option<(&str, bool)> {
        self.values.get(name).map(|variable| (variable.text.as_str(), variable.is_quoted))
    }

    fn placeholder(&self, name: &str, operation: &str, depth: usize) -> Result<Option<Expanded>, Problem> {
        let problem = |message: String, hint: String| Problem {
            variable: name.into(),
            failure: Failure::invalid(message, hint).into(),
        };
        let escape = format!("write $${{{name}}} for the text itself");
        let (variable, default) =
            (self.values.get(name), operation.strip_prefix(":-").or(operation.strip_prefix(":=")));
        match (variable, default) {
            _ if depth > limits::DEFAULT_DEPTH => Err(problem(
                format!("defaults are nested deeper than the limit of {}", limits::DEFAULT_DEPTH),
                "simplify it".into(),
            )),
            (_, Some(default)) if variable.is_none_or(|it| it.text.is_empty()) => {
                self.expand_at(default, depth + 1).map(Some)
            }
            // Another program's, as in Grafana's `${__field.name}`.
            (None, None) if operation.starts_with(['.', '[', ' ']) => Ok(None),
            (_, None) if !operation.is_empty() => Err(problem(
                format!("`${{{name}{operation}}}` is neither ${{NAME}} nor ${{NAME:-default}}"),
                format!("use one of those, or {escape}"),
            )),
            (None, _) => Err(problem(
                format!("the variable `{name}` is not set"),
                format!("pass --var {name}=VALUE, give it a default as in ${{{name}:-text}}, or {escape}"),
            )),
            (Some(Variable { text, is_quoted }), _) => {
                self.added_bytes.update(|before| before + text.len() as u64);
                if self.added_bytes.get() > limits::SUBSTITUTED_BYTES {
                    let message = limits::exceeded("what variables add", limits::SUBSTITUTED_BYTES);
                    return Err(problem(message, "put large values in a values file".into()));
                }
                Ok(Some(Expanded { text: text.clone(), is_quoted: *is_quoted }))
            }
        }
    }

    fn expand_at(&self, mut rest: &str, depth: usize) -> Result<Expanded, Problem> {
        let mut all = Expanded { text: String::new(), is_quoted: false };
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                all.text.extend([before, "${"]);
                rest = after;
                continue;
            }
            let Some((inner, following)) = split_at_brace(after) else { break };
            let (name, operation) =
                inner.split_at(inner.find(|c| !is_name_character(c)).unwrap_or(inner.len()));
            all.text += before;
            match if is_name(name) { self.placeholder(name, operation, depth)? } else { None } {
                Some(value) => {
                    (all.text, all.is_quoted) = (all.text + &value.text, all.is_quoted || value.is_quoted)
                }
                None => all.text.extend(["${", inner, "}"]),
            }
            rest = following;
        }
        all.text += rest;
        Ok(all)
    }

    /// What a variable holds is never looked at again.
    pub(super) fn expand(&self, text: &str) -> Result<Expanded, Problem> {
        self.expand_at(text, 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::scratch;

    #[test]
    fn a_comment_starts_after_a_blank_and_outside_quotes() {
        for (written, expected) in [
            (r#""a #b" # c"#, ("a #b", true)),
            (" # none", ("", false)),
            ("a\t# c", ("a", false)),
            ("#fff", ("#fff", false)),
            ("it's # 'c'", ("it's", false)),
        ] {
            assert_eq!(without_comment(written), expected, "{written}");
        }
    }

    #[test]
    fn only_the_two_forms_are_replaced() {
        let variables = Variables::load(&[], &["A=${B}".into(), "EMPTY=".into()]).unwrap();
        for (text, expected) in [
            ("x${A}y${EMPTY}", Ok("x${B}y")),
            ("${B:-a: {b}} ${EMPTY:=c} ${B:-${A}} ${B:-}", Ok("a: {b} c ${B} ")),
            (
                "$A $$ $${B} ${1} ${} ${__field.name} ${{ x }} ${A",
                Ok("$A $$ ${B} ${1} ${} ${__field.name} ${{ x }} ${A"),
            ),
            ("${B}", Err("the variable `B` is not set")),
            ("${A/x/y}", Err("`${A/x/y}` is neither ${NAME} nor ${NAME:-default}")),
            (
                &format!("{}{}", "${B:-".repeat(99), "}".repeat(99)),
                Err("defaults are nested deeper than the limit of 8"),
            ),
        ] {
            let found = variables.expand(text).map(|it| it.text).map_err(|it| it.failure.message);
            assert_eq!(found.as_deref().map_err(String::as_str), expected, "{text}");
        }
    }

    #[test]
    fn a_file_may_be_yaml_a_config_map_or_assignments() {
        let folder = scratch::folder().unwrap();
        for text in [
            "\u{feff}# c\r\nA: 1.10\r\nB: 'x #y' # c\r\n",
            r#"{"A": "1.10", "B": "x #y"}"#,
            "apiVersion: v1\nkind: ConfigMap\ndata: {A: '1.10', B: 'x #y'}",
            "# c\r\nexport A=1.10 # c\r\n\r\nB = \"x #y\"\r\n",
        ] {
            std::fs::write(folder.path().join("vars"), text).unwrap();
            let variables = Variables::load(&[folder.path().join("vars")], &[]).unwrap();
            assert_eq!(variables.expand("${A}|${B}").unwrap().text, "1.10|x #y", "{text}");
        }
    }
}
