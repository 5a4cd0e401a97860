//! Keeping secrets out of what kustomize says. It quotes generators, patches and whole objects.

use std::path::Path;

use job_runner_core::{
    formats::manifest::each,
    redact::{self, MASK},
};

use super::tree::{Tree, documents_in};
use crate::os::read_file;

/// How kustomize writes the parts that an object's id lacks.
const ABSENT: [&str; 5] = ["[noGrp]", "[noVer]", "[noKind]", "[noName]", "[noNs]"];

/// The words around a piece of a file that kustomize repeats with no brackets.
const REPEATED: [(&str, &str); 3] =
    [("unknown anchor '", "' referenced"), ("invalid literal source ", ", expected"), ("!!str `", "` into")];

/// A plugin's error has its whole configuration, with any inline patch, and then may repeat that in other forms.
fn without_configuration(said: &str) -> String {
    let Some((before, rest)) = said.split_once("config: `\n") else { return said.into() };
    let cause = rest.split_once("\n`").and_then(|(_, after)| after.split(['\'', '"', '[', '{', '\n']).next());
    format!("{before}config {MASK}{} {MASK}", cause.unwrap_or_default().trim_end())
}

fn without_repeated(said: String, (start, end): &(&str, &str)) -> String {
    let Some((before, rest)) = said.split_once(start) else { return said };
    format!("{before}{start}{MASK}{}", rest.rfind(end).map_or("", |at| &rest[at..]))
}

pub fn without_quotations(said: &str) -> String {
    without_brackets(&REPEATED.iter().fold(without_configuration(said), without_repeated))
}

/// Masks from the first bracket to the last, as Go prints lists, maps and bytes in those. A secret may hold any.
fn without_brackets(said: &str) -> String {
    let blanked =
        ABSENT.iter().fold(said.to_owned(), |text, part| text.replace(part, &" ".repeat(part.len())));
    let Some(start) = blanked.find(['[', '{']) else { return redact::text(said) };
    let end = blanked.rfind([']', '}']).filter(|end| *end > start).map_or(said.len(), |end| end + 1);
    // The ends of a secret may lie outside.
    let masked = redact::text(said);
    let common = |one: &mut dyn Iterator<Item = char>, other: &mut dyn Iterator<Item = char>| -> usize {
        one.zip(other).take_while(|(one, other)| one == other).map(|(one, _)| one.len_utf8()).sum()
    };
    let before = common(&mut said[..start].chars(), &mut masked.chars());
    let after = common(&mut said[end..].chars().rev(), &mut masked.chars().rev());
    format!("{}[{MASK}]{}", &said[..before], &said[said.len() - after..])
}

/// Kustomize may quote a line whole, or either side of its `=` or `:`.
fn register_line(line: &str) {
    redact::register(line);
    line.split_once(['=', ':'])
        .into_iter()
        .for_each(|(_, value)| redact::register(value.trim().trim_matches(['"', '\''])));
}

fn register_file(file: &Path) {
    String::from_utf8_lossy(&read_file(file).unwrap_or_default()).lines().for_each(register_line);
}

fn register_secrets(tree: &Tree) {
    for layer in &tree.layers {
        for generator in each(&layer.value["secretGenerator"]) {
            let texts = |list: &str| each(&generator[list]).filter_map(|it| it.as_str());
            texts("literals").for_each(register_line);
            let files = texts("envs").chain(generator["env"].as_str()).chain(texts("files"));
            files.for_each(|file| register_file(&layer.folder.join(file.rsplit('=').next().unwrap_or(file))));
        }
    }
    tree.files()
        .iter()
        .flat_map(|file| documents_in(file))
        .for_each(|object| redact::register_if_secret(&object));
}

pub(super) fn without_secrets(said: &str, tree: &Tree) -> String {
    register_secrets(tree);
    without_quotations(said)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_quoted_is_masked_and_ids_stay() {
        redact::register("left{of]it");
        for (said, expected) in [
            ("no matches for Id Pod.v1.[noGrp]/a.[noNs]", "no matches for Id Pod.v1.[noGrp]/a.[noNs]"),
            ("literal sources [a=b] c]: invalid", "literal sources [***]: invalid"),
            ("Secret.v1.[noGrp]/a in {\"a\":\n1", "Secret.v1.[noGrp]/a in [***]"),
            ("source left{of]it, expected", "source [***], expected"),
            ("with config: `\npatch: a`b\n`: failure on '/a/p: x'", "with config ***: failure on ***"),
            (
                "yaml: unknown anchor 'a'b' referenced in a.yaml",
                "yaml: unknown anchor '***' referenced in a.yaml",
            ),
        ] {
            assert_eq!(without_quotations(said), expected);
        }
    }
}
