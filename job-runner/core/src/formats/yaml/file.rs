//! A file that a person wrote: its documents, and the line of anything in them.

use std::rc::Rc;

use helm_job_api::json::Json;
use serde_json::Value;
use serde_saphyr::granit_parser::Parser;

use super::{Error, Reader, decode, options, placeholders};
use crate::{Result, formats::pointer, limits};

pub struct Located {
    pub json: Json,
    /// The whole file, which is read again when a message needs a line.
    text: Rc<str>,
    /// How many documents come before this one.
    position: usize,
    first_line: usize,
    item_lines: Vec<usize>,
}

impl Located {
    pub fn value(&self) -> Value {
        self.json.node().to_value()
    }

    /// The line of the node at a JSON pointer, or else of its nearest parent. That of the document or of an item
    /// of a List is known; any other costs a reading of the file.
    pub fn line(&self, pointer: &str) -> usize {
        let of_item =
            || self.item_lines.get(pointer.strip_prefix("/items/")?.parse::<usize>().ok()?).copied();
        let known = if pointer.is_empty() { Some(self.first_line) } else { of_item() };
        known.or_else(|| self.search(pointer).ok()).unwrap_or(self.first_line)
    }

    /// The first line from that one on that names a variable.
    pub fn line_of_variable(&self, pointer: &str, name: &str) -> usize {
        let first = self.line(pointer);
        let names_it = |line: &str| placeholders::with_braces(line, false).contains(&format!("${{{name}"));
        first + self.text.lines().skip(first - 1).position(names_it).unwrap_or(0)
    }

    fn search(&self, pointer: &str) -> Result<usize, Error> {
        let mut reader = Reader::<_, Json>::new(Parser::new_from_str_with_options(&self.text, options()));
        for _ in 0..self.position {
            let first = reader.event()?;
            reader.skip(first)?;
        }
        let first = reader.event()?;
        reader.line_at(first, &pointer::steps(pointer))
    }
}

fn as_yaml(text: &Rc<str>, has_hidden_braces: bool) -> Result<Vec<Located>, Error> {
    let (mut reader, mut documents) =
        (Reader::new(Parser::new_from_str_with_options(text, options())), Vec::new());
    reader.has_hidden_braces = has_hidden_braces;
    while let Some(json) = reader.document()? {
        documents.push(Located {
            json,
            text: text.clone(),
            position: reader.documents_begun - 1,
            first_line: reader.document_line,
            item_lines: std::mem::take(&mut reader.item_lines),
        });
    }
    Ok(documents)
}

fn as_json(text: &str) -> Option<Vec<Located>> {
    let is_document = |json: &Json| json.node().is_map() && json.node().size().depth <= limits::NESTING;
    let unlocated =
        |json| Located { json, text: "".into(), position: 0, first_line: 1, item_lines: Vec::new() };
    serde_json::Deserializer::from_str(text)
        .into_iter()
        .map(|json| json.ok().filter(is_document).map(unlocated))
        .collect()
}

/// The documents of a file in any encoding that editors save. JSON may also come as several values in a row.
pub fn load(name: &str, bytes: &[u8]) -> Result<Vec<Located>> {
    let text: Rc<str> = decode(name, bytes)?.into();
    or_json(name, &text, as_yaml(&text, false))
}

/// The same where variables will be substituted. Scalars may start with [`placeholders::UNQUOTED`].
pub fn load_with_placeholders(name: &str, bytes: &[u8]) -> Result<Vec<Located>> {
    let text = decode(name, bytes)?;
    or_json(name, &text, as_yaml(&placeholders::hide_braces(&text).into(), true))
}

fn or_json(name: &str, text: &str, as_yaml: Result<Vec<Located>, Error>) -> Result<Vec<Located>> {
    as_yaml.or_else(|mut error| {
        // The parser names the line of the scalar before the tab.
        if error.cause.contains("a tab") {
            let has_tab = |line: &str| line.trim_start_matches(' ').starts_with('\t');
            error.line += text.lines().skip(error.line - 1).position(has_tab).unwrap_or(0);
        }
        as_json(text).ok_or_else(|| error.in_file(name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointer_gives_its_line_or_that_of_its_nearest_parent() {
        let text = "a: 1\n---\n---\nx: [1]\nitems:\n- k: 1\n\n- on:\n    a/b: 1\n";
        let document = load("f", text.as_bytes()).unwrap().remove(1);
        let pointers =
            ["", "/items", "/items/1", "/items/1/true/a~1b", "/items/1/true/other", "/x/0/below", "/y"];
        assert_eq!(pointers.map(|pointer| document.line(pointer)), [4, 5, 8, 9, 8, 4, 4]);
    }
}
