//! From parser events to values, within the limits on nesting and aliases.

use std::collections::HashMap;

use base64::prelude::*;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, ParseResult, ScalarStyle, Tag};

use super::{Error, pointer_step, scalar};
use crate::limits;

pub struct Reader<Events> {
    events: Events,
    line: usize,
    /// Each anchor's value, weight and depth.
    anchors: HashMap<usize, (Value, u64, usize)>,
    alias_weight: u64,
    pub keeps_scalars_as_text: bool,
    pub(super) undoes_go_folding: bool,
    /// When set, collects the line of each node by JSON pointer.
    pub(super) lines: Option<HashMap<String, usize>>,
}

/// A value's size for the alias limit, and its depth.
fn measure(value: &Value) -> (u64, usize) {
    let add = |(weight, depth): (u64, usize), (key, child): (usize, &Value)| {
        let (child_weight, child_depth) = measure(child);
        (weight + key as u64 + child_weight, depth.max(child_depth + 1))
    };
    match value {
        Value::Array(items) => items.iter().map(|item| (0, item)).fold((16, 0), add),
        Value::Object(fields) => fields.iter().map(|(key, child)| (key.len(), child)).fold((16, 0), add),
        other => (16 + other.as_str().map_or(0, str::len) as u64, 0),
    }
}

impl<'text, Events: Iterator<Item = ParseResult<'text>>> Reader<Events> {
    pub fn new(events: Events) -> Self {
        Self {
            events,
            line: 1,
            anchors: HashMap::new(),
            alias_weight: 0,
            keeps_scalars_as_text: false,
            undoes_go_folding: false,
            lines: None,
        }
    }

    pub fn error(&self, cause: impl Into<String>) -> Error {
        Error { line: self.line, cause: cause.into() }
    }

    /// The next event that is part of the data.
    pub fn event(&mut self) -> Result<Event<'text>, Error> {
        loop {
            match self.events.next() {
                None => return Ok(Event::StreamEnd),
                Some(Err(error)) => {
                    return Err(Error { line: error.marker().line().max(1), cause: error.info() });
                }
                Some(Ok((event, span))) => {
                    self.line = span.start.line();
                    if event.is_node()
                        || matches!(event, Event::MappingEnd | Event::SequenceEnd | Event::StreamEnd)
                    {
                        return Ok(event);
                    }
                }
            }
        }
    }

    /// The next document that is not empty.
    pub fn document(&mut self) -> Result<Option<Value>, Error> {
        loop {
            match self.event()? {
                Event::StreamEnd => return Ok(None),
                first => match self.node(first, "", 0)? {
                    Value::Null => self.lines.iter_mut().for_each(HashMap::clear),
                    value => return Ok(Some(value)),
                },
            }
        }
    }

    /// Reads the node that starts with `first`.
    pub fn value(&mut self, first: Event<'text>) -> Result<Value, Error> {
        self.node(first, "", 0)
    }

    /// Passes over the node that starts with `first`, keeping only what has an anchor.
    pub fn skip(&mut self, mut event: Event<'text>) -> Result<(), Error> {
        let mut depth = 0usize;
        loop {
            match event {
                _ if event.anchor_id().is_some() => drop(self.value(event)?),
                Event::MappingStart(..) | Event::SequenceStart(..) => depth += 1,
                Event::MappingEnd | Event::SequenceEnd => depth = depth.saturating_sub(1),
                Event::StreamEnd => return Err(self.error("the text ends too early")),
                _ => {}
            }
            if depth == 0 {
                return Ok(());
            }
            event = self.event()?;
        }
    }

    fn too_deep(&self) -> Error {
        self.error(format!("values are nested deeper than the limit of {}", limits::NESTING))
    }

    fn node(&mut self, first: Event<'text>, pointer: &str, depth: usize) -> Result<Value, Error> {
        if let Some(lines) = &mut self.lines {
            lines.entry(pointer.to_owned()).or_insert(self.line);
        }
        let anchor = first.anchor_id();
        let value = match first {
            Event::Scalar(text, style, _, tag) => self.scalar(&text, style, tag.as_deref())?,
            Event::Alias(id) => self.alias(id, depth)?,
            _ if depth >= limits::NESTING => return Err(self.too_deep()),
            Event::SequenceStart(..) => self.sequence(pointer, depth + 1)?,
            Event::MappingStart(..) => self.mapping(pointer, depth + 1)?,
            _ => return Err(self.error("expected a value")),
        };
        if let Some(anchor) = anchor {
            let (weight, depth) = measure(&value);
            self.charge(weight)?;
            self.anchors.insert(anchor, (value.clone(), weight, depth));
        }
        Ok(value)
    }

    fn charge(&mut self, weight: u64) -> Result<(), Error> {
        self.alias_weight += weight;
        if self.alias_weight > limits::ALIAS_BYTES {
            return Err(
                self.error(format!("aliases expand past the limit of {}", limits::show(limits::ALIAS_BYTES)))
            );
        }
        Ok(())
    }

    fn alias(&mut self, id: usize, depth: usize) -> Result<Value, Error> {
        let &(_, weight, height) =
            self.anchors.get(&id).ok_or_else(|| self.error("an alias contains itself"))?;
        if depth + height > limits::NESTING {
            return Err(self.too_deep());
        }
        self.charge(weight)?;
        Ok(self.anchors[&id].0.clone())
    }

    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, Error> {
        let resolved = || scalar::resolve(text).map_err(|cause| self.error(cause));
        let suffix = tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default());
        match suffix.as_deref() {
            None if style == ScalarStyle::Folded && self.undoes_go_folding => {
                Ok(scalar::without_added_breaks(text).into())
            }
            None if style != ScalarStyle::Plain => Ok(text.into()),
            None if self.keeps_scalars_as_text && !text.is_empty() && text != "~" => Ok(text.into()),
            None => resolved(),
            Some("int" | "float" | "bool" | "null") => Some(resolved()?)
                .filter(|value| !value.is_string())
                .ok_or_else(|| self.error("a value does not fit its tag")),
            Some("binary") => BASE64_STANDARD
                .decode(text.split_whitespace().collect::<String>())
                .map(|bytes| String::from_utf8_lossy(&bytes).into())
                .map_err(|_| self.error("a !!binary value is not base64")),
            Some(_) => Ok(text.into()),
        }
    }

    fn child_pointer(&self, parent: &str, key: &str) -> String {
        if self.lines.is_some() { pointer_step(parent, key) } else { String::new() }
    }

    fn sequence(&mut self, pointer: &str, depth: usize) -> Result<Value, Error> {
        let mut items = Vec::new();
        loop {
            match self.event()? {
                Event::SequenceEnd => return Ok(items.into()),
                first => items.push(self.node(
                    first,
                    &self.child_pointer(pointer, &items.len().to_string()),
                    depth,
                )?),
            }
        }
    }

    fn mapping(&mut self, pointer: &str, depth: usize) -> Result<Value, Error> {
        let mut fields = Map::new();
        loop {
            let first = self.event()?;
            let is_merge = match &first {
                Event::MappingEnd => return Ok(fields.into()),
                Event::Scalar(text, style, _, tag) => {
                    text == "<<"
                        && tag.as_ref().map_or(*style == ScalarStyle::Plain, |tag| tag.suffix() == "merge")
                }
                _ => false,
            };
            let key = match self.node(first, pointer, depth)? {
                Value::String(key) => key,
                key @ (Value::Bool(_) | Value::Number(_)) => key.to_string(),
                _ => return Err(self.error("a key must be text; is a template or a `{` left unquoted?")),
            };
            let child = self.child_pointer(pointer, &key);
            if let Some(lines) = &mut self.lines {
                lines.insert(child.clone(), self.line);
            }
            let first = self.event()?;
            match self.node(first, &child, depth)? {
                value if !is_merge => drop(fields.insert(key, value)),
                Value::Array(sources) => {
                    sources.into_iter().rev().try_for_each(|map| self.merge(&mut fields, map))?
                }
                source => self.merge(&mut fields, source)?,
            }
        }
    }

    fn merge(&self, fields: &mut Map<String, Value>, source: Value) -> Result<(), Error> {
        let Value::Object(source) = source else {
            return Err(self.error("`<<` takes a map or a list of maps"));
        };
        fields.extend(source);
        Ok(())
    }
}
