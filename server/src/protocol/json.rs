//! JSON that is passed on as it was written.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use bytestring::ByteString;
use scp_filter::json::{self, Members};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::RpcError;

/// Valid JSON text, kept as written: with its key order, number text and unknown fields.
///
/// Make one from a [`serde_json::Value`], or parse it from a string. Clones share their memory.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Json(ByteString);

impl Json {
    /// Returns the JSON text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Deserializes the JSON.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str())
    }

    pub(crate) const fn literal(json: &'static str) -> Self {
        Self(ByteString::from_static(json))
    }

    /// Returns `json`, which is a value within `source`, without a copy.
    pub(crate) fn within(source: &ByteString, json: &str) -> Self {
        Self(source.slice_ref(json))
    }

    pub(crate) fn string(text: impl Into<String>) -> Self {
        Value::String(text.into()).into()
    }

    pub(crate) fn array(elements: impl IntoIterator<Item = Json>) -> Self {
        let elements: Vec<_> = elements.into_iter().collect();
        let texts: Vec<_> = elements.iter().map(Self::as_str).collect();
        Self(format!("[{}]", texts.join(",")).into())
    }

    /// Returns a copy that doesn't keep the rest of its message in memory.
    pub(crate) fn detached(&self) -> Self {
        Self(self.as_str().into())
    }

    pub(crate) fn text(&self) -> Option<Cow<'_, str>> {
        json::string(&self.0)
    }

    pub(crate) fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    pub(crate) fn object(&self) -> Option<Object> {
        Some(Object::within(&self.0, self.decode().ok()?))
    }

    pub(crate) fn elements(&self) -> Option<Vec<Json>> {
        Some(
            json::elements(&self.0)?
                .into_iter()
                .map(|element| Self::within(&self.0, element))
                .collect(),
        )
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self(value.to_string().into())
    }
}

impl From<Object> for Json {
    fn from(object: Object) -> Self {
        let mut text = String::with_capacity(object.written_len());
        object.write(&mut text);
        Self(text.into())
    }
}

impl FromStr for Json {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str::<&RawValue>(text).map(|raw| Self(raw.get().into()))
    }
}

impl fmt::Display for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// A JSON object opened one level deep, so that a member can change while the others stay raw.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Object(Vec<(ByteString, Json)>);

impl Object {
    pub fn within(source: &ByteString, members: Members<'_>) -> Self {
        let shared = |key| match key {
            Cow::Borrowed(key) => source.slice_ref(key),
            Cow::Owned(key) => ByteString::from(key),
        };
        Self(
            members
                .0
                .into_iter()
                .map(|(key, value)| (shared(key), Json::within(source, value)))
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn members(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.0.iter().map(|(key, value)| (&**key, value))
    }

    /// Of duplicate keys the last one counts, as in JavaScript and Python.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.0.iter().rfind(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn text(&self, key: &str) -> Option<Cow<'_, str>> {
        self.get(key)?.text()
    }

    pub fn object(&self, key: &str) -> Option<Object> {
        self.get(key)?.object()
    }

    /// Returns a member that must be a string, of a request's parameters.
    pub fn required(&self, key: &str) -> Result<Cow<'_, str>, RpcError> {
        self.text(key)
            .ok_or_else(|| RpcError::invalid_params(format!("params.{key} must be a string")))
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.decode().ok()
    }

    /// Replaces a member where it stands, or adds it at the end.
    pub fn set(&mut self, key: &'static str, value: impl Into<Json>) {
        let at = self.0.iter().position(|(name, _)| name == key).unwrap_or(self.0.len());
        self.remove(key);
        self.0.insert(at, (ByteString::from_static(key), value.into()));
    }

    pub fn with(mut self, key: &'static str, value: impl Into<Json>) -> Self {
        self.set(key, value);
        self
    }

    /// Sets a member of the object under `outer`, which is made if need be.
    pub fn set_within(&mut self, outer: &'static str, key: &'static str, value: impl Into<Json>) {
        self.set(outer, self.object(outer).unwrap_or_default().with(key, value));
    }

    pub fn remove(&mut self, key: &str) -> Option<Json> {
        self.0.extract_if(.., |(name, _)| name == key).last().map(|(_, value)| value)
    }

    /// Returns a copy that doesn't keep the rest of its message in memory.
    pub fn detached(&self) -> Self {
        self.members().map(|(key, value)| (key.to_owned(), value.detached())).collect()
    }

    pub fn written_len(&self) -> usize {
        2 + self.members().map(|(key, value)| key.len() + value.0.len() + 4).sum::<usize>()
    }

    pub fn write(&self, out: &mut String) {
        out.push('{');
        for (index, (key, value)) in self.members().enumerate() {
            if index > 0 {
                out.push(',');
            }
            if key.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
                out.push_str(Json::string(key).as_str());
            } else {
                out.extend(["\"", key, "\""]);
            }
            out.extend([":", value.as_str()]);
        }
        out.push('}');
    }
}

impl FromIterator<(String, Json)> for Object {
    fn from_iter<I: IntoIterator<Item = (String, Json)>>(members: I) -> Self {
        Self(members.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changing_one_member_leaves_the_others_as_written() {
        let json: Json =
            r#"{"z":1.10,"a":0,"q\"\n":{ "b" : 9223372036854775808 },"a":1}"#.parse().unwrap();
        let changed = Json::from(json.object().unwrap().with("a", Json::literal("2")));
        assert_eq!(changed.as_str(), r#"{"z":1.10,"a":2,"q\"\n":{ "b" : 9223372036854775808 }}"#);
    }
}
