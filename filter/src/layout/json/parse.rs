//! Reads JSON into a flat tree of places in its text.

use serde_json::value::RawValue;

use crate::json::length_of_value;
use crate::layout::grain;
use crate::layout::lines::sentence_starts;
use crate::pipeline::Span;

/// Anything deeper is one value.
const MAX_DEPTH: usize = 24;

/// A list of plain values is shown in runs of this size, and a longer string in sentences.
const RUN_BYTES: usize = 160;
const STRING_BYTES: usize = 400;

/// For a title or a code fence around the JSON.
const MAX_FRAME_BYTES: usize = 300;

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Shape {
    /// One value, or some that follow each other. Only these are shown.
    Leaf,
    Object,
    Array,
    /// A long string, whose children are its parts.
    Text,
}

pub struct Node {
    /// With its quotes. Empty for an element.
    pub key: Span,
    pub value: Span,
    pub shape: Shape,
    pub parent: usize,
    /// Its place among its parent's values, how many it stands for, and how many it holds.
    pub index: usize,
    pub run: usize,
    pub length: usize,
    /// The node after its last descendant.
    pub end: usize,
}

/// Returns the nodes in source order. The first holds the text's values: one, or JSON Lines.
pub fn parse(text: &str) -> Option<Vec<Node>> {
    let values = values(text)?;
    let mut parser = Parser {
        text,
        at: 0,
        nodes: Vec::with_capacity(text.len().min(4 << 20) / 40),
        grain: grain(text),
    };
    parser.open(0..0, 0, 0, Shape::Array);
    let mut previous = None;
    for (index, value) in values.iter().enumerate() {
        parser.at = value.start;
        previous = Some(parser.value(value.start..value.start, (0, index, previous), 0));
    }
    let (end, value) = (parser.nodes.len(), values.first()?.start..values.last()?.end);
    parser.nodes[0] = Node { end, value, length: values.len(), key: 0..0, ..parser.nodes[0] };
    Some(parser.nodes)
}

pub fn values(text: &str) -> Option<Vec<Span>> {
    let opening = &text[..text.floor_char_boundary(MAX_FRAME_BYTES)];
    let line_starts = opening.match_indices('\n').map(|(at, _)| at + 1);
    let skip =
        |at: usize| text.len() - text[at..].trim_start_matches('\u{feff}').trim_start().len();
    let start = [0]
        .into_iter()
        .chain(line_starts)
        .map(skip)
        .find(|&at| text[at..].starts_with(['{', '[']))?;
    let span = |value: &RawValue| {
        let start = value.get().as_ptr().addr() - text.as_ptr().addr();
        start..start + value.get().len()
    };
    let stream = serde_json::Deserializer::from_str(&text[start..]).into_iter::<&RawValue>();
    let values: Vec<_> = stream
        .map_while(Result::ok)
        .take_while(|value| value.get().starts_with(['{', '[']))
        .map(span)
        .collect();
    let end = values.last()?.end;
    (text[end..].trim().len() <= MAX_FRAME_BYTES && end - start > text.len() / 2).then_some(values)
}

/// Takes text that is known to be JSON.
struct Parser<'a> {
    text: &'a str,
    at: usize,
    nodes: Vec<Node>,
    grain: usize,
}

impl Parser<'_> {
    fn open(&mut self, key: Span, parent: usize, index: usize, shape: Shape) -> usize {
        let end = self.nodes.len() + 1;
        self.nodes.push(Node {
            key,
            value: self.at..self.at,
            shape,
            parent,
            index,
            run: 1,
            length: 0,
            end,
        });
        end - 1
    }

    fn peek(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(b'}')
    }

    fn skip_between(&mut self) {
        while matches!(self.peek(), b' ' | b'\t' | b'\r' | b'\n' | b',' | b':') {
            self.at += 1;
        }
    }

    /// Returns the node that holds the value.
    fn value(
        &mut self,
        key: Span,
        (parent, index, previous): (usize, usize, Option<usize>),
        depth: usize,
    ) -> usize {
        let (start, opening) = (self.at, self.peek());
        let node = self.open(key, parent, index, Shape::Leaf);
        match opening {
            b'{' | b'[' if depth < MAX_DEPTH => self.children(node, opening == b'{', depth),
            _ => self.at = start + length_of_value(&self.text[start..]),
        }
        let size = self.at - start;
        let is_plain_list = opening == b'['
            && size <= RUN_BYTES
            && self.nodes[node + 1..].iter().all(|child| child.shape == Shape::Leaf);
        if size <= self.grain || is_plain_list {
            self.nodes.truncate(node + 1);
        } else if self.nodes.len() == node + 1 && size > STRING_BYTES {
            self.parts(node, start..self.at);
        }
        let end = self.nodes.len();
        self.nodes[node].shape = match opening {
            _ if end == node + 1 => Shape::Leaf,
            _ if self.nodes[node].shape == Shape::Text => Shape::Text,
            b'{' => Shape::Object,
            _ => Shape::Array,
        };
        (self.nodes[node].value.end, self.nodes[node].end) = (self.at, end);
        previous.filter(|&previous| self.join(previous, node)).unwrap_or(node)
    }

    fn children(&mut self, node: usize, has_keys: bool, depth: usize) {
        self.at += 1;
        let mut previous = None;
        loop {
            self.skip_between();
            if matches!(self.peek(), b'}' | b']') {
                self.at += 1;
                return;
            }
            let key = self.at
                ..self.at + if has_keys { length_of_value(&self.text[self.at..]) } else { 0 };
            self.at = key.end;
            self.skip_between();
            previous = Some(self.value(key, (node, self.nodes[node].length, previous), depth + 1));
            self.nodes[node].length += 1;
        }
    }

    fn parts(&mut self, node: usize, whole: Span) {
        let starts = sentence_starts(self.text, whole.clone(), self.grain.max(STRING_BYTES / 5));
        let mut from = whole.start;
        for (index, to) in starts.chain([whole.end]).enumerate() {
            let part = self.open(from..from, node, index, Shape::Leaf);
            self.nodes[part].value = std::mem::replace(&mut from, to)..to;
            (self.nodes[node].length, self.nodes[node].shape) = (index + 1, Shape::Text);
        }
    }

    /// Makes a small value part of the one before it.
    fn join(&mut self, previous: usize, node: usize) -> bool {
        let (before, this) = (&self.nodes[previous], &self.nodes[node]);
        let most = if this.key.is_empty() { self.grain.max(RUN_BYTES) } else { self.grain };
        let fits = before.shape == Shape::Leaf
            && this.shape == Shape::Leaf
            && this.value.end - before.value.start <= most;
        if fits {
            (self.nodes[previous].value.end, self.nodes[previous].run) =
                (self.at, self.nodes[previous].run + 1);
            self.nodes.pop();
        }
        fits
    }
}
