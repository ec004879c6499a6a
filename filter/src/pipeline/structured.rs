//! Finds what a result's structured form says that its blocks don't.

use std::cell::LazyCell;
use std::collections::HashSet;

use serde_json::Value;

use super::Part;
use crate::json;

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
            || json::string(json).is_some_and(|text| texts.contains(&*text))
            || parsed(json).is_some_and(|value| {
                text_of_block(&value).is_some_and(|text| texts.contains(text))
                    || values.contains(&value)
            })
    };
    let is_repeated = |json: &str| {
        is_a_block(json)
            || json::elements(json)
                .is_some_and(|list| !list.is_empty() && list.into_iter().all(is_a_block))
    };

    if is_repeated(structured) {
        return None;
    }
    let Some(members) = json::members(structured) else {
        return Some(structured.to_owned());
    };
    let missing: Vec<_> = members.iter().filter(|(_, value)| !is_repeated(value)).collect();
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

fn parsed(json: &str) -> Option<Value> {
    serde_json::from_str(json).ok()
}

fn text_of_block(value: &Value) -> Option<&str> {
    value["text"].as_str().filter(|_| {
        value["type"] == "text" && value.as_object().is_some_and(|block| block.len() == 2)
    })
}
