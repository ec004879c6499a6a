//! Reads one level of raw JSON at a time, leaving the values as they were written.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// An object's keys and raw values, in source order and with any duplicates.
#[derive(Debug, Default)]
pub struct Members<'a>(pub Vec<(Cow<'a, str>, &'a str)>);

/// Returns the members of `json`, if it is an object.
pub fn members(json: &str) -> Option<Vec<(Cow<'_, str>, &str)>> {
    serde_json::from_str::<Members>(json).ok().map(|members| members.0)
}

/// Returns the value under `key`. Of duplicates the last one counts, as in JavaScript and Python.
pub fn member<'a>(members: &[(Cow<'_, str>, &'a str)], key: &str) -> Option<&'a str> {
    members.iter().rfind(|(name, _)| name == key).map(|&(_, value)| value)
}

/// Returns the raw elements of `json`, if it is an array.
pub fn elements(json: &str) -> Option<Vec<&str>> {
    let elements: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    Some(elements.into_iter().map(RawValue::get).collect())
}

/// Visits an object's members or an array's elements as they are read, up to any syntax error.
pub fn for_each_child<'a>(json: &'a str, visit: impl FnMut(Option<Cow<'a, str>>, &'a str)) {
    let _ = serde_json::Deserializer::from_str(json).deserialize_any(Children(visit));
}

/// Returns the text of `json`, if it is a string.
///
/// JavaScript servers that cut a string inside an emoji send half a surrogate pair. That becomes
/// U+FFFD instead of hiding the whole string from the budget.
pub fn string(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if !inner.contains('\\') {
        return Some(Cow::Borrowed(inner));
    }
    serde_json::Deserializer::from_str(json).deserialize_bytes(LossyText).ok().map(Cow::Owned)
}

/// Returns the text of each key and string in `json`, at any depth.
pub fn strings(mut json: &str) -> impl Iterator<Item = Cow<'_, str>> {
    std::iter::from_fn(move || {
        let rest = &json[json.find('"')?..];
        let (literal, after) = rest.split_at(length_of_value(rest));
        json = after;
        string(literal)
    })
}

/// Returns how long the first value is, in text that is known to be JSON.
pub(crate) fn length_of_value(json: &str) -> usize {
    let bytes = json.as_bytes();
    let mut at = 1;
    match bytes.first() {
        Some(b'"') => loop {
            match bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
                Some(found) if bytes[at + found] == b'"' => return at + found + 1,
                Some(found) => at += found + 2,
                None => return json.len(),
            }
        },
        Some(b'{' | b'[') => {
            let first = serde_json::Deserializer::from_str(json).into_iter::<&RawValue>().next();
            first.and_then(Result::ok).map_or(json.len(), |value| value.get().len())
        }
        _ => bytes.iter().position(|byte| b",]} \t\r\n".contains(byte)).unwrap_or(json.len()),
    }
}

struct LossyText;

impl Visitor<'_> for LossyText {
    type Value = String;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut members = Vec::new();
        deserializer.deserialize_map(Children(|key: Option<_>, value| {
            members.push((key.unwrap_or_default(), value))
        }))?;
        Ok(Self(members))
    }
}

struct Children<F>(F);

impl<'de, F: FnMut(Option<Cow<'de, str>>, &'de str)> Visitor<'de> for Children<F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            self.0(string(key.get()), value.get());
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut seq: A) -> Result<(), A::Error> {
        while let Some(element) = seq.next_element::<&RawValue>()? {
            self.0(None, element.get());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_keep_order_duplicates_and_number_text() {
        let found = members(r#"{"b": 1.50, "\u0061": [ 1 ], "b": 1e400}"#).unwrap();
        assert_eq!(found, [("b".into(), "1.50"), ("a".into(), "[ 1 ]"), ("b".into(), "1e400")]);
    }

    #[test]
    fn half_a_surrogate_pair_keeps_the_rest_of_the_string() {
        let text = string(r#""cut \ud83d here\n""#).unwrap();
        assert!(text.starts_with("cut \u{fffd}") && text.ends_with(" here\n"));
    }
}
