//! Walking JSON text without building a tree of it, and so at any depth and in no memory.

use std::{borrow::Cow, ops::Range};

use serde_json::{Value, value::RawValue};

/// One value within valid JSON text.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    text: &'a str,
    /// Where it starts in the outermost value.
    offset: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    /// Maps, lists, keys and scalars.
    pub nodes: usize,
    /// 0 for a scalar.
    pub depth: usize,
}

/// The places of brackets, commas, colons, strings and other scalars.
struct Tokens<'a> {
    bytes: &'a [u8],
    at: usize,
}

/// The place after the quote that closes a string. `at` is within it.
fn string_end(bytes: &[u8], mut at: usize) -> usize {
    loop {
        match bytes[at] {
            b'"' => return at + 1,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

impl Iterator for Tokens<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        let bytes = self.bytes;
        while bytes.get(self.at)?.is_ascii_whitespace() {
            self.at += 1;
        }
        let start = self.at;
        self.at += 1;
        match bytes[start] {
            b'[' | b']' | b'{' | b'}' | b',' | b':' => {}
            b'"' => self.at = string_end(bytes, self.at),
            _ => {
                while !matches!(bytes.get(self.at), None | Some(b',' | b']' | b'}' | 0..=b' ')) {
                    self.at += 1;
                }
            }
        }
        Some(start..self.at)
    }
}

impl Tokens<'_> {
    /// The place of the whole value that starts with `first`.
    fn value_from(&mut self, first: Range<usize>) -> Range<usize> {
        let mut depth = usize::from(matches!(self.bytes[first.start], b'[' | b'{'));
        let mut at = first.end;
        while depth > 0 {
            at += 1;
            match self.bytes[at - 1] {
                b'"' => at = string_end(self.bytes, at),
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => {}
            }
        }
        self.at = at;
        first.start..at
    }
}

impl<'a> From<&'a RawValue> for Node<'a> {
    fn from(raw: &'a RawValue) -> Self {
        Self::of_valid(raw.get())
    }
}

impl<'a> Node<'a> {
    pub(crate) fn of_valid(text: &'a str) -> Self {
        Self { text, offset: 0 }
    }

    /// `None` unless the text is JSON.
    pub fn parse(text: &'a str) -> Option<Self> {
        serde_json::from_str::<serde::de::IgnoredAny>(text).ok().map(|_| Self::of_valid(text.trim_ascii()))
    }

    pub fn as_str(self) -> &'a str {
        self.text
    }

    pub fn is_map(self) -> bool {
        self.text.starts_with('{')
    }

    pub fn is_list(self) -> bool {
        self.text.starts_with('[')
    }

    fn scan(self) -> Tokens<'a> {
        Tokens { bytes: self.text.as_bytes(), at: 0 }
    }

    fn part(self, place: Range<usize>) -> Self {
        Self { offset: self.offset + place.start, text: &self.text[place] }
    }

    /// Each bracket, comma, colon, key and scalar, as it is written.
    pub fn tokens(self) -> impl Iterator<Item = &'a str> {
        self.scan().map(move |place| &self.text[place])
    }

    /// A list's items, or a map's keys and values in turn.
    fn children(self) -> impl Iterator<Item = Self> {
        let mut tokens = self.scan();
        tokens.next();
        std::iter::from_fn(move || {
            let first = tokens.find(|token| !b",:]}".contains(&self.text.as_bytes()[token.start]))?;
            Some(self.part(tokens.value_from(first)))
        })
    }

    /// Nothing, unless this is a list.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.is_list().then(|| self.children()).into_iter().flatten()
    }

    /// Nothing, unless this is a map.
    pub fn fields(self) -> impl Iterator<Item = (String, Self)> {
        let mut children = self.is_map().then(|| self.children()).into_iter().flatten();
        std::iter::from_fn(move || Some((children.next()?.to_text().unwrap_or_default(), children.next()?)))
    }

    pub fn get(self, key: &str) -> Option<Self> {
        let mut children = self.is_map().then(|| self.children())?;
        loop {
            let name = children.next()?;
            let value = children.next()?;
            let is_key = match &name.text[1..name.text.len() - 1] {
                escaped if escaped.contains('\\') => name.to_text().unwrap_or_default() == key,
                plain => plain == key,
            };
            if is_key {
                return Some(value);
            }
        }
    }

    /// The content of a string.
    pub fn to_text(self) -> Option<String> {
        serde_json::from_str(self.text).ok()
    }

    /// Every scalar in it that is not a key.
    pub fn leaves(self) -> impl Iterator<Item = Value> {
        let mut tokens = self.tokens().peekable();
        std::iter::from_fn(move || {
            loop {
                let token = tokens.find(|token| !token.starts_with(['[', ']', '{', '}', ',', ':']))?;
                if tokens.peek() != Some(&":") {
                    return Some(serde_json::from_str(token).unwrap_or_default());
                }
            }
        })
    }

    pub fn size(self) -> Size {
        let (mut size, mut depth) = (Size::default(), 0);
        for token in self.tokens() {
            match token {
                "[" | "{" => (depth, size.nodes) = (depth + 1, size.nodes + 1),
                "]" | "}" => depth -= 1,
                "," | ":" => {}
                _ => size.nodes += 1,
            }
            size.depth = size.depth.max(depth);
        }
        size
    }

    /// The text with these maps and lists, which are in it and in order, left empty.
    pub fn with_emptied(self, parts: impl IntoIterator<Item = Self>) -> Cow<'a, str> {
        let (mut text, mut copied) = (String::new(), 0);
        for part in parts {
            let start = part.offset - self.offset;
            text += &self.text[copied..=start];
            copied = start + part.text.len() - 1;
        }
        if copied == 0 { self.text.into() } else { (text + &self.text[copied..]).into() }
    }

    /// The text with the maps and lists at this depth left empty.
    pub fn cut_at(self, limit: usize) -> Cow<'a, str> {
        let (mut tokens, mut depth, mut deepest) = (self.scan(), 0, Vec::new());
        while let Some(token) = tokens.next() {
            match self.text.as_bytes()[token.start] {
                b'[' | b'{' if depth + 1 >= limit => deepest.push(self.part(tokens.value_from(token))),
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => {}
            }
        }
        self.with_emptied(deepest)
    }

    /// Only for a node of a depth that recursion can take. A tree can be a hundred times its text.
    pub fn to_value(self) -> Value {
        match () {
            () if self.is_map() => self.fields().map(|(key, child)| (key, child.to_value())).collect(),
            () if self.is_list() => self.items().map(Self::to_value).collect(),
            () => serde_json::from_str(self.text).unwrap_or_default(),
        }
    }
}
