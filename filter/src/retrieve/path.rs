//! Selects by JSONPath, and gives each value in the source's own text.

use std::borrow::Cow;

use foldhash::HashMap;
use serde_json::Value;
use serde_json_path::{JsonPath, PathElement};

use super::page::prefix;
use super::{Selection, SelectionError, shrink_to_fit};
use crate::layout::{json_values, minified};
use crate::{Document, View, json, markers};

/// The library needs the whole tree, at many times the size of its text.
pub const MAX_BYTES: usize = 16 << 20;

const MAX_PATH_BYTES: usize = 512;

/// Each of these multiplies the work by as much as the size of the document or of the path.
const MAX_DESCENTS: usize = 2;
const MAX_UNIONS: usize = 12;

pub fn select(
    document: &Document,
    path: &str,
    selection: &Selection<'_>,
) -> Result<View, SelectionError> {
    let path = if path.starts_with('$') {
        path.to_owned()
    } else {
        format!("${}{path}", if path.starts_with(['.', '[']) { "" } else { "." })
    };
    let refers_to_root = path.contains('?')
        && path[1..].split(['\'', '"']).step_by(2).any(|unquoted| unquoted.contains('$'));
    if path.len() > MAX_PATH_BYTES
        || path.matches("..").count() > MAX_DESCENTS
        || path.matches([',', '(', '?']).count() > MAX_UNIONS
        || refers_to_root
    {
        return Err(SelectionError::Path(format!(
            "it may have {MAX_PATH_BYTES} bytes, {MAX_DESCENTS} of `..`, {MAX_UNIONS} commas, filters and parentheses, and no `$` in a filter"
        )));
    }
    let path = JsonPath::parse(&path).map_err(|error| SelectionError::Path(error.to_string()))?;
    let text = document.text();
    let values: Vec<_> = Some(text)
        .filter(|text| text.len() <= MAX_BYTES)
        .and_then(json_values)
        .ok_or(SelectionError::NotJson)?
        .into_iter()
        .map(|span| &text[span])
        .collect();
    let source: Cow<'_, str> = if let [only] = values[..] {
        only.into()
    } else {
        format!("[{}]", values.join(",")).into()
    };
    let tree: Value = serde_json::from_str(&source).map_err(|_| SelectionError::NotJson)?;
    let found = path.query_located(&tree);

    // Written only as far as this page can reach.
    let (mut lines, mut opened) = (String::new(), Opened::default());
    let reach = selection.offset.saturating_add(selection.budget.bytes());
    let mut on_page = 0;
    for location in found.locations() {
        if lines.len() > reach || on_page >= selection.most() {
            break;
        }
        let value = location
            .iter()
            .try_fold(&*source, |outer, step| opened.child(outer, step))
            .unwrap_or_default();
        lines.extend([&location.to_string(), ": ", &minified(value), "\n"]);
        on_page += usize::from(lines.len() > selection.offset);
    }
    let start = lines.floor_char_boundary(selection.offset);
    if selection.offset > lines.len() {
        return Err(SelectionError::Offset { offset: selection.offset, end: lines.len() });
    }
    let is_all = lines.matches('\n').count() == found.len();
    Ok(shrink_to_fit(
        selection.budget,
        (lines.len() - start).min(selection.budget.bytes()),
        |bytes| {
            let shown = prefix(&lines[start..], bytes);
            let next_offset = Some(start + shown.len()).filter(|&end| end < lines.len() || !is_all);
            let text = markers::page(
                selection,
                &format!("values that match: {}", found.len()),
                next_offset,
            ) + shown;
            View { text, chunks: shown.lines().count(), next_offset, ..View::default() }
        },
    ))
}

/// The containers that have been read, by where they are, so that each is read once.
#[derive(Default)]
struct Opened<'a>(HashMap<usize, Children<'a>>);

/// An array's elements, or an object's members.
type Children<'a> = (Vec<&'a str>, HashMap<Cow<'a, str>, &'a str>);

impl<'a> Opened<'a> {
    fn child(&mut self, outer: &'a str, step: &PathElement<'_>) -> Option<&'a str> {
        let read = || {
            (
                json::elements(outer).unwrap_or_default(),
                json::members(outer).into_iter().flatten().collect(),
            )
        };
        let (elements, members) = self.0.entry(outer.as_ptr().addr()).or_insert_with(read);
        match step {
            PathElement::Name(name) => members.get(*name).copied(),
            PathElement::Index(index) => elements.get(*index).copied(),
        }
    }
}
