//! Chunks JSON between values, so that a record stays whole, minified or not.

use serde_json::value::RawValue;

use super::{Chunker, MAX_BYTES, MAX_PATH_BYTES, Span};
use crate::json;

/// Each level is scanned once more, so deeper values are cut as text.
const MAX_DEPTH: usize = 12;

/// Returns the array or object that `text` is, if it is one.
pub fn root(text: &str) -> Option<&str> {
    let text = text.trim_start_matches('\u{feff}').trim_start();
    text.starts_with(['{', '[']).then(|| serde_json::from_str(text).ok().map(RawValue::get))?
}

impl<'a> Chunker<'a> {
    pub(super) fn json(&mut self, root: &'a str) {
        let span = self.span_of(root);
        self.lines(0..span.start, None);
        self.value(root, "$", 0);
        self.lines(span.end..self.text.len(), None);
    }

    fn value(&mut self, value: &'a str, path: &str, depth: usize) {
        let span = self.span_of(value);
        if depth >= MAX_DEPTH || !value.starts_with(['{', '[']) {
            return self.lines(span, Some(path));
        }
        let mut index = 0;
        let mut previous_end = None;
        let mut after_large = false;
        json::for_each_child(value, |key, child| {
            let child_span = self.span_of(child);
            let start = previous_end.map_or(span.start, |end| self.after_separator(end));
            let is_large = child.len() > MAX_BYTES;
            let child_path = || extended(path, key.as_deref(), index);
            if index > 0 && (after_large || self.is_full_before(&(start..child_span.end))) {
                // A member shows its own key, but an element doesn't show its index.
                self.cut(start, Some(&if key.is_some() { path.to_owned() } else { child_path() }));
            }
            if is_large {
                self.value(child, &child_path(), depth + 1);
            }
            (previous_end, after_large) = (Some(child_span.end), is_large);
            index += 1;
        });
        if index == 0 {
            self.lines(span, Some(path));
        }
    }

    fn span_of(&self, value: &'a str) -> Span {
        let start = value.as_ptr().addr() - self.text.as_ptr().addr();
        start..start + value.len()
    }

    /// Skips the comma after a value, and its line break, so that the next one keeps its indent.
    fn after_separator(&self, end: usize) -> usize {
        let rest = self.text[end..].trim_start_matches([' ', '\t']);
        let rest = rest.strip_prefix(',').unwrap_or(rest).trim_start_matches(['\r', '\n']);
        self.text.len() - rest.len()
    }
}

fn extended(path: &str, key: Option<&str>, index: usize) -> String {
    let is_name =
        |key: &str| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || c == '_');
    let longer = match key {
        _ if path.ends_with('…') => return path.to_owned(),
        Some(key) if is_name(key) => format!("{path}.{key}"),
        Some(key) => format!("{path}[{}]", serde_json::Value::from(key)),
        None => format!("{path}[{index}]"),
    };
    if longer.len() > MAX_PATH_BYTES { format!("{path}…") } else { longer }
}
