//! Reads one chart's entries from a repository index, in constant memory.

use std::io::{BufRead, BufReader, Read};

use helm_job_api::json::Json;
use job_runner_core::formats::yaml;
use serde::{
    Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::granit_parser::{Event, ParseResult, Parser};

use super::skim::Skim;

type Visit<'a> = &'a mut dyn FnMut(Json);

/// Visits each entry of a chart. `Ok(false)` if the text is not an index at all.
pub fn scan(index: impl Read, chart: &str, visit: Visit) -> Result<bool, String> {
    let mut index = BufReader::with_capacity(64 << 10, index);
    let start = index.fill_buf().map_err(|error| error.to_string())?;
    let mark = if start.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 };
    let is_json = start[mark..].trim_ascii_start().starts_with(b"{");
    index.consume(mark);
    if is_json {
        let mut json = serde_json::Deserializer::from_reader(index);
        return Descend { keys: &["entries", chart], visit }
            .deserialize(&mut json)
            .map_err(|error| error.to_string());
    }
    let mut characters =
        Characters { source: Skim::new(index, chart), line: String::new(), position: 0, error: None };
    let parser = Parser::new_from_iter_with_options(&mut characters, yaml::options());
    let found = scan_yaml(&mut yaml::Reader::new(parser), chart, visit);
    characters.error.map_or(Ok(()), Err)?;
    found.map_err(|error| format!("line {}: {}", error.line, error.cause))
}

struct Characters<'a, R> {
    source: Skim<'a, R>,
    line: String,
    position: usize,
    error: Option<String>,
}

impl<R: BufRead> Iterator for Characters<'_, R> {
    type Item = char;

    fn next(&mut self) -> Option<char> {
        if self.position == self.line.len() {
            self.line.clear();
            self.position = 0;
            if let Err(error) = self.source.read(&mut self.line) {
                self.error = Some(error.to_string());
            }
        }
        self.line[self.position..].chars().next().inspect(|character| self.position += character.len_utf8())
    }
}

/// Moves on to the value of `key` in the map that starts here.
fn enter<'text>(
    reader: &mut yaml::Reader<impl Iterator<Item = ParseResult<'text>>, Json>,
    key: &str,
) -> Result<bool, yaml::Error> {
    if !matches!(reader.event()?, Event::MappingStart(..)) {
        return Ok(false);
    }
    loop {
        match reader.event()? {
            Event::MappingEnd => return Ok(false),
            Event::Scalar(text, ..) if text == key => return Ok(true),
            other => reader.skip(other)?,
        }
        let value = reader.event()?;
        reader.skip(value)?;
    }
}

fn scan_yaml<'text>(
    reader: &mut yaml::Reader<impl Iterator<Item = ParseResult<'text>>, Json>,
    chart: &str,
    visit: Visit,
) -> Result<bool, yaml::Error> {
    reader.keeps_scalars_as_text = true;
    if !enter(reader, "entries")? {
        return Ok(false);
    }
    if enter(reader, chart)? && matches!(reader.event()?, Event::SequenceStart(..)) {
        loop {
            match reader.event()? {
                Event::SequenceEnd => break,
                first => visit(reader.value(first)?),
            }
        }
    }
    Ok(true)
}

/// Follows `keys` through JSON maps and visits the list at their end. Gives whether the first key is there.
struct Descend<'a> {
    keys: &'a [&'a str],
    visit: Visit<'a>,
}

impl<'de> DeserializeSeed<'de> for Descend<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Descend<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a map of charts to their versions")
    }

    fn visit_unit<E>(self) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<bool, A::Error> {
        let mut found = false;
        while let Some(key) = map.next_key::<String>()? {
            if self.keys.first() == Some(&key.as_str()) {
                map.next_value_seed(Descend { keys: &self.keys[1..], visit: self.visit })?;
                found = true;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<bool, A::Error> {
        while let Some(entry) = entries.next_element()? {
            (self.visit)(entry);
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection, prelude::*};
    use serde_json::{Value, json};

    use super::*;

    fn entries(index: &str, chart: &str) -> Result<Option<Vec<Value>>, String> {
        let mut entries = Vec::new();
        Ok(scan(index.as_bytes(), chart, &mut |entry| entries.push(entry.node().to_value()))?
            .then_some(entries))
    }

    #[test]
    fn anchors_in_other_charts_resolve_and_versions_stay_text() {
        let index = "\u{feff}entries:\n  a:\n  - urls: &u [x]\n    description: |\n      b:\n  b:\n  - {version: 1.10, urls: *u}\n";
        assert_eq!(entries(index, "b"), Ok(Some(vec![json!({"version": "1.10", "urls": ["x"]})])));
        assert_eq!(entries("<html>hello</html>", "b"), Ok(None));
        assert!(entries("entries:\n  a: [\n", "b").unwrap_err().starts_with("line "));
    }

    #[test]
    fn a_chart_is_found_after_one_with_many_versions_or_brackets_at_the_margin() {
        for others in
            ["  - k: 1\n".repeat(500), "  - {\n    k: 1\n  }\n".repeat(2), "  - k: [\n      1\n  ]\n".into()]
        {
            let index = format!("entries:\n  a:\n{others}  b:\n  - version: 2\n");
            assert_eq!(entries(&index, "b"), Ok(Some(vec![json!({"version": "2"})])), "{index}");
        }
    }

    proptest! {
        #![proptest_config(job_runner_core::testing::seeded(64))]

        #[test]
        fn yaml_and_json_give_just_the_wanted_entries(
            charts in collection::btree_map("[ab]{1,2}", collection::vec("[0-9ab:\n é]{0,6}", 0..3), 0..5),
            wanted in "[ab]{1,2}",
        ) {
            let listed = |versions: &Vec<String>| versions.iter().map(|version| json!({"version": version})).collect::<Vec<_>>();
            let index = json!({"apiVersion": "v1", "entries": Value::from_iter(charts.iter().map(|(name, versions)| (name, listed(versions))))});
            for text in [index.to_string(), yaml::to_string(&index)] {
                prop_assert_eq!(entries(&text, &wanted), Ok(Some(charts.get(&wanted).map(listed).unwrap_or_default())));
            }
        }
    }
}
