//! Reads YAML into a tree that knows where each node stands in the text.
//!
//! Invariant: a node's range is exactly its own text, without the comment after it. Depth and aliases are limited.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use saphyr_parser::{Event, Parser, ScalarStyle};
use serde_json::{Map, Value};

use crate::error::Result;
use crate::text::escape;

const MOST_DEPTH: usize = 40;
/// What all aliases together may stand for, as JSON.
const MOST_ALIASED_BYTES: usize = 4 << 20;

/// A value in the text.
pub struct Node {
    /// That of a missing value is empty, and lies just after the colon or dash.
    pub range: Range<usize>,
    pub kind: Kind,
    /// It is written in brackets or braces.
    pub is_flow: bool,
}

pub enum Kind {
    /// Or an alias, with all that it stands for.
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

/// A key's text, the key and its value.
pub type Entry = (String, Node, Node);

impl Node {
    pub fn value(&self) -> Value {
        match &self.kind {
            Kind::Scalar(value) => value.clone(),
            Kind::List(items) => items.iter().map(Self::value).collect(),
            Kind::Map(entries) => {
                entries.iter().map(|(name, _, value)| (name.clone(), value.value())).collect::<Map<_, _>>().into()
            }
        }
    }

    /// Adds the ranges of all scalars in it, in their order.
    pub fn add_leaves(&self, leaves: &mut Vec<Range<usize>>) {
        match &self.kind {
            Kind::Scalar(_) => leaves.push(self.range.clone()),
            Kind::List(items) => items.iter().for_each(|item| item.add_leaves(leaves)),
            Kind::Map(entries) => {
                entries.iter().flat_map(|(_, key, value)| [key, value]).for_each(|node| node.add_leaves(leaves));
            }
        }
    }
}

/// The one document in `text`, unless there is nothing but comments.
pub fn parse(text: &str) -> Result<Option<Node>> {
    // The parser would take a NUL for the end, and hide all that follows.
    if let Some(at) = text.find('\0') {
        bail!("line {}: it has a NUL character; remove that", line_at(text, at));
    } else if text.contains('\r') && !text.contains('\n') {
        bail!("its lines end in CR alone; save it with LF or CRLF");
    }
    // The parser counts characters.
    let offsets: Vec<_> = text.char_indices().map(|(at, _)| at as u32).collect();
    let offset = |index: usize| offsets.get(index).map_or(text.len(), |at| *at as usize);
    let mut events = Vec::new();
    for event in Parser::new_from_iter(text.chars()) {
        let (event, span) = event.map_err(|fault| error!("line {}: {}", fault.marker().line(), fault.info()))?;
        if !matches!(event, Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd) {
            events.push((event, offset(span.start.index())..offset(span.end.index())));
        }
    }
    let mut reader = Reader { text, events: events.into_iter(), anchors: HashMap::new(), aliased_bytes: 0 };
    let root = reader.node(0, 0)?.ok();
    // Some people close a file with `---`, which starts an empty document.
    while let Ok(next) = reader.node(0, 0)? {
        if !next.value().is_null() {
            bail!("line {}: a second document starts; keep only one", reader.line(next.range.start));
        }
    }
    Ok(root.filter(|root| !root.range.is_empty()))
}

struct Reader<'a> {
    text: &'a str,
    events: std::vec::IntoIter<(Event<'a>, Range<usize>)>,
    anchors: HashMap<usize, (Value, usize)>,
    aliased_bytes: usize,
}

impl Reader<'_> {
    /// The node that follows the offset `after`, or else where the enclosing one ends.
    fn node(&mut self, after: usize, depth: usize) -> Result<Result<Node, usize>> {
        let Some((event, span)) = self.events.next() else { return Ok(Err(self.text.len())) };
        if depth > MOST_DEPTH {
            bail!("line {}: it is nested more than {MOST_DEPTH} levels deep", self.line(span.start));
        }
        let scalar = |range, value| Node { range, kind: Kind::Scalar(value), is_flow: false };
        let (node, anchor) = match event {
            Event::Scalar(text, style, anchor, _) => {
                let range = self.scalar_range(&text, style, span, after);
                (scalar(range, if style == ScalarStyle::Plain { plain(&text) } else { text.into() }), anchor)
            }
            Event::Alias(anchor) => {
                let known = self.anchors.get(&anchor).filter(|it| self.aliased_bytes + it.1 <= MOST_ALIASED_BYTES);
                let Some((value, bytes)) = known else {
                    bail!("line {}: the alias holds itself, or aliases stand for too much", self.line(span.start));
                };
                self.aliased_bytes += bytes;
                (scalar(span, value.clone()), 0)
            }
            Event::SequenceStart(anchor, _) => (self.collection(span, after, false, depth)?, anchor),
            Event::MappingStart(anchor, _) => (self.collection(span, after, true, depth)?, anchor),
            _ => return Ok(Err(span.start)),
        };
        if anchor > 0 {
            let value = node.value();
            if depth + depth_of(&value) > MOST_DEPTH {
                bail!("line {}: aliases nest it more than {MOST_DEPTH} levels deep", self.line(node.range.start));
            }
            let bytes = value.to_string().len();
            self.anchors.insert(anchor, (value, bytes));
        }
        Ok(Ok(node))
    }

    fn collection(&mut self, span: Range<usize>, after: usize, is_map: bool, depth: usize) -> Result<Node> {
        let is_flow = !span.is_empty() && self.text[span.start..].starts_with(if is_map { '{' } else { '[' });
        let (mut children, mut end) = (Vec::new(), if is_flow { span.start + 1 } else { after });
        let closing = loop {
            match self.node(end, depth + 1)? {
                Ok(child) => {
                    end = child.range.end;
                    children.push(child);
                }
                Err(closing) => break closing,
            }
        };
        let first = children.first().map_or(span.start, |child| child.range.start);
        let range = match is_flow {
            true => span.start..self.sign(end..closing + 1, if is_map { '}' } else { ']' }).map_or(end, |at| at + 1),
            false if is_map => first..end,
            false => self.sign(after..first, '-').unwrap_or(first)..end,
        };
        if !is_map {
            return Ok(Node { range, kind: Kind::List(children), is_flow });
        }
        let (mut entries, mut names, mut children) = (Vec::new(), HashSet::new(), children.into_iter());
        while let Some((key, value)) = children.next().zip(children.next()) {
            let name = text_of(&key.value());
            if !names.insert(name.clone()) {
                bail!("line {}: the key {} comes twice", self.line(key.range.start), escape::shortened(&name, 60));
            }
            entries.push((name, key, value));
        }
        Ok(Node { range, kind: Kind::Map(entries), is_flow })
    }

    /// The parser's spans take in what follows quotes and blocks, and put a missing value at the next token.
    fn scalar_range(&self, value: &str, style: ScalarStyle, span: Range<usize>, after: usize) -> Range<usize> {
        let written = self.text.get(span.clone()).unwrap_or_default();
        match style {
            ScalarStyle::Plain if value.is_empty() || (value == "~" && written != "~") => {
                let rest = after..self.text.len();
                let sign = outside_comments(self.text, rest).find(|(_, c)| !c.is_whitespace());
                let at = sign.filter(|(_, c)| matches!(c, ':' | '-')).map_or(after, |(at, _)| at + 1);
                at..at
            }
            ScalarStyle::Plain => span,
            ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted => span.start..span.start + quoted_length(written),
            ScalarStyle::Literal | ScalarStyle::Folded if value.trim().is_empty() => {
                let mut header = outside_comments(self.text, after..span.end).filter(|(_, c)| !c.is_whitespace());
                let start = header.find(|(_, c)| matches!(c, '|' | '>')).map_or(after, |(at, _)| at);
                start..start + self.text[start..].find(char::is_whitespace).unwrap_or(self.text.len() - start)
            }
            ScalarStyle::Literal | ScalarStyle::Folded => span.start..span.start + written.trim_end().len(),
        }
    }

    fn sign(&self, range: Range<usize>, sign: char) -> Option<usize> {
        outside_comments(self.text, range).find(|(_, c)| *c == sign).map(|(at, _)| at)
    }

    fn line(&self, offset: usize) -> usize {
        line_at(self.text, offset)
    }
}

/// The line of an offset, from 1.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text[..offset].matches('\n').count()
}

/// The characters of a stretch between scalars, with their offsets.
pub fn outside_comments(text: &str, range: Range<usize>) -> impl Iterator<Item = (usize, char)> {
    let mut is_comment = false;
    let all = text[range.start..].char_indices().map(move |(at, c)| (range.start + at, c));
    all.take_while(move |(at, _)| *at < range.end).filter(move |(_, c)| {
        is_comment = (is_comment || *c == '#') && *c != '\n';
        !is_comment
    })
}

fn quoted_length(written: &str) -> usize {
    let (bytes, mut at) = (written.as_bytes(), 1);
    while at < bytes.len() {
        match (bytes[0], bytes[at], bytes.get(at + 1)) {
            (b'"', b'\\', _) | (b'\'', b'\'', Some(b'\'')) => at += 2,
            (quote, byte, _) if quote == byte => return at + 1,
            _ => at += 1,
        }
    }
    bytes.len()
}

/// What is not null, a flag or a whole number in its usual spelling stays text.
fn plain(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => text.parse::<i64>().ok().filter(|number| number.to_string() == text).map_or(text.into(), Value::from),
    }
}

/// A scalar as text. Null is empty.
pub fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn depth_of(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth_of).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth_of).max().unwrap_or(0),
        _ => 0,
    }
}
