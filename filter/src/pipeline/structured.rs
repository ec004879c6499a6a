//! Finds what a result's structured form says that its blocks don't.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::Part;
use crate::json;

/// A shorter member may equal a block by chance, and then its key is what it says.
const SHORTEST_COPY: usize = 64;

/// Numbers with this many digits may differ and still be the same float.
const FLOAT_DIGITS: usize = 16;

/// Returns the JSON of `structured` without what repeats `parts`, or `None` if nothing is left.
///
/// Servers repeat themselves in a few ways: the text is the JSON, or a member holds the text, its
/// JSON, or a list with an element for each block.
pub fn missing_from(parts: &[Part<'_>], structured: &str) -> Option<String> {
    let texts: HashSet<&str> = parts.iter().map(source).collect();
    let values =
        LazyCell::new(|| texts.iter().filter_map(|text| parsed(text)).collect::<HashSet<_>>());
    let is_a_block = |json: &str| {
        texts.contains(json)
            || json::string(json)
                .or_else(|| text_of_block(json))
                .is_some_and(|text| texts.contains(&*text))
            || (!values.is_empty() && parsed(json).is_some_and(|value| values.contains(&value)))
    };
    let is_repeated = |json: &str| {
        is_a_block(json)
            || json::elements(json)
                .is_some_and(|list| !list.is_empty() && list.into_iter().all(is_a_block))
    };

    if structured == "null" || is_repeated(structured) {
        return None;
    }
    let Some(members) = json::members(structured) else {
        return Some(structured.to_owned());
    };
    let may_be_copy = |value: &str| members.len() == 1 || value.len() >= SHORTEST_COPY;
    let missing: Vec<_> =
        members.iter().filter(|(_, value)| !(may_be_copy(value) && is_repeated(value))).collect();
    if missing.is_empty() {
        return None;
    }
    if missing.len() == members.len() {
        return Some(structured.to_owned());
    }
    let written: Vec<_> =
        missing.iter().map(|(key, value)| format!("{}:{value}", Value::from(&**key))).collect();
    Some(format!("{{{}}}", written.join(",")))
}

fn source<'a>(part: &'a Part<'_>) -> &'a str {
    match part {
        Part::Text { text, .. } => text,
        Part::Media(json) => json,
    }
}

/// Returns JSON in a form that compares by value, with its long numbers as written.
fn parsed(json: &str) -> Option<(Value, BTreeSet<&str>)> {
    let numbers = json.split(|c: char| !c.is_ascii_digit() && c != '.');
    Some((
        serde_json::from_str(json).ok()?,
        numbers.filter(|number| number.len() >= FLOAT_DIGITS).collect(),
    ))
}

fn text_of_block(json: &str) -> Option<Cow<'_, str>> {
    let members = json::members(json).filter(|members| members.len() == 2)?;
    let member = |key| json::member(&members, key);
    json::string(member("text")?).filter(|_| member("type") == Some(r#""text""#))
}
