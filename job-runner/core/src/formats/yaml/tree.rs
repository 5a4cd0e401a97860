//! From parser events to values, within the limits on nesting and aliases.

use std::collections::HashMap;

use base64::prelude::*;
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, ParseResult, ScalarStyle, Tag};

use super::{Error, build::Build, placeholders, scalar};
use crate::limits;

pub struct Reader<Events, T> {
    events: Events,
    line: usize,
    /// Each anchor's value, weight and depth.
    anchors: HashMap<usize, (T, u64, usize)>,
    alias_weight: u64,
    pub keeps_scalars_as_text: bool,
    pub(super) undoes_go_folding: bool,
    pub(super) has_hidden_braces: bool,
    /// Counts empty ones too.
    pub(super) documents_begun: usize,
    pub(super) document_line: usize,
    /// The line of each item in a document's own `items`.
    pub(super) item_lines: Vec<usize>,
    is_at_items: bool,
}

impl<'text, Events: Iterator<Item = ParseResult<'text>>, T: Build> Reader<Events, T> {
    pub fn new(events: Events) -> Self {
        Self {
            events,
            line: 1,
            anchors: HashMap::new(),
            alias_weight: 0,
            keeps_scalars_as_text: false,
            undoes_go_folding: false,
            has_hidden_braces: false,
            documents_begun: 0,
            document_line: 1,
            item_lines: Vec::new(),
            is_at_items: false,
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
    pub fn document(&mut self) -> Result<Option<T>, Error> {
        loop {
            let first = self.event()?;
            if matches!(first, Event::StreamEnd) {
                return Ok(None);
            }
            (self.document_line, self.documents_begun) = (self.line, self.documents_begun + 1);
            if let Some(document) = Some(self.value(first)?).filter(|document| !document.is_null()) {
                return Ok(Some(document));
            }
        }
    }

    /// Reads the node that starts with `first`.
    pub fn value(&mut self, first: Event<'text>) -> Result<T, Error> {
        self.node(first, 0)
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

    fn node(&mut self, first: Event<'text>, depth: usize) -> Result<T, Error> {
        let anchor = first.anchor_id();
        let value = match first {
            Event::Scalar(text, style, _, tag) => T::scalar(self.scalar(&text, style, tag.as_deref())?),
            Event::Alias(id) => self.alias(id, depth)?,
            _ if depth >= limits::NESTING => return Err(self.too_deep()),
            Event::SequenceStart(..) => self.sequence(depth + 1)?,
            Event::MappingStart(..) => self.mapping(depth + 1)?,
            _ => return Err(self.error("expected a value")),
        };
        if let Some(anchor) = anchor {
            let (weight, depth) = value.measure();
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

    fn alias(&mut self, id: usize, depth: usize) -> Result<T, Error> {
        let &(_, weight, height) =
            self.anchors.get(&id).ok_or_else(|| self.error("an alias contains itself"))?;
        if depth + height > limits::NESTING {
            return Err(self.too_deep());
        }
        self.charge(weight)?;
        Ok(self.anchors[&id].0.clone())
    }

    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, Error> {
        if self.has_hidden_braces && text.contains('$') {
            return Ok(placeholders::with_braces(text, style == ScalarStyle::Plain && tag.is_none()).into());
        }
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

    fn sequence(&mut self, depth: usize) -> Result<T, Error> {
        let (mut items, notes_lines) = (T::List::default(), std::mem::take(&mut self.is_at_items));
        loop {
            match self.event()? {
                Event::SequenceEnd => return Ok(T::list(items)),
                first => {
                    self.item_lines.extend(notes_lines.then_some(self.line));
                    T::push(&mut items, self.node(first, depth)?);
                }
            }
        }
    }

    fn key(&mut self, first: Event<'text>, depth: usize) -> Result<String, Error> {
        match self.node(first, depth)?.into_scalar() {
            Some(Value::String(key)) => Ok(key),
            Some(key @ (Value::Bool(_) | Value::Number(_))) => Ok(key.to_string()),
            _ => Err(self.error("a key must be text; is a template or a `{` left unquoted?")),
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<T, Error> {
        let mut fields = T::Map::default();
        loop {
            let first = self.event()?;
            let is_merge = match &first {
                Event::MappingEnd => return Ok(T::map(fields)),
                Event::Scalar(text, style, _, tag) => {
                    text == "<<"
                        && tag.as_ref().map_or(*style == ScalarStyle::Plain, |tag| tag.suffix() == "merge")
                }
                _ => false,
            };
            let key = self.key(first, depth)?;
            let first = self.event()?;
            self.is_at_items = depth == 1 && key == "items" && matches!(first, Event::SequenceStart(..));
            let value = self.node(first, depth)?;
            if !is_merge || T::KEEPS_MERGE_KEYS {
                T::insert(&mut fields, key, value);
            } else if !value.into_items().into_iter().rev().all(|source| source.merge_into(&mut fields)) {
                return Err(self.error("`<<` takes a map or a list of maps"));
            }
        }
    }

    /// Reads on to the node at a path below the one that starts with `first`, and gives its line, or else that of
    /// its nearest parent. A field's line is its key's.
    pub(super) fn line_at(&mut self, mut first: Event<'text>, path: &[String]) -> Result<usize, Error> {
        let mut line = self.line;
        for step in path {
            let (is_map, mut index) = (matches!(first, Event::MappingStart(..)), 0usize);
            if !is_map && !matches!(first, Event::SequenceStart(..)) {
                break;
            }
            loop {
                first = self.event()?;
                if matches!(first, Event::MappingEnd | Event::SequenceEnd) {
                    return Ok(line);
                }
                let (start, mut name) = (self.line, index.to_string());
                if is_map {
                    name = self.key(first, 0)?;
                    first = self.event()?;
                }
                if name == *step {
                    line = start;
                    break;
                }
                self.skip(first.clone())?;
                index += 1;
            }
        }
        Ok(line)
    }
}
