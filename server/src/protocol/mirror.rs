//! The HTTP headers in which a modern request repeats its body, for proxies to route by.

use std::borrow::Cow;

use axum::http::HeaderName;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::{Code, Json, Object, RpcError};

pub const METHOD: &str = "mcp-method";
pub const NAME: &str = "mcp-name";
pub const PARAMETER_PREFIX: &str = "mcp-param-";

const ANNOTATION: &str = "x-mcp-header";

/// Returns what `Mcp-Name` repeats.
pub fn name<'a>(method: &str, params: &'a Object) -> Option<Cow<'a, str>> {
    match method {
        "tools/call" | "prompts/get" => params.text("name"),
        "resources/read" => params.text("uri"),
        _ => None,
    }
}

pub fn encoded(text: &str) -> Cow<'_, str> {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim() == text
        && base64_in(text).is_none();
    if is_plain {
        text.into()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text)).into()
    }
}

pub fn decoded(value: &str) -> Option<Cow<'_, str>> {
    match base64_in(value) {
        Some(encoded) => {
            String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned)
        }
        None => Some(Cow::Borrowed(value)),
    }
}

fn base64_in(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

pub fn expect(header: &str, mirrored: Option<&str>, in_body: &str) -> Result<(), RpcError> {
    let fault = match mirrored {
        Some(mirrored) if mirrored == in_body => return Ok(()),
        Some(_) => "differs from the body",
        None => "is missing or malformed",
    };
    Err(RpcError::new(Code::HeaderMismatch, format!("The {header} header {fault}")))
}

/// An argument that its tool's schema wants in a header too.
#[derive(Debug)]
pub struct Parameter {
    pub header: HeaderName,
    path: Vec<String>,
}

impl Parameter {
    /// Returns a schema's parameters, or which rule its annotations break.
    pub fn all_in(schema: &Json) -> Result<Vec<Self>, &'static str> {
        let mut found = Vec::new();
        if schema.as_str().contains(ANNOTATION) {
            let schema = schema.decode().map_err(|_| "its schema nests too deeply")?;
            collect(&schema, Some(Vec::new()), &mut found)?;
        }
        Ok(found)
    }

    /// Returns the text to mirror, which an absent or null argument doesn't have.
    pub fn value_in(&self, arguments: &Json) -> Option<String> {
        let member = |json: Json, key: &String| json.object()?.get(key).cloned();
        let value = self.path.iter().try_fold(arguments.clone(), member)?;
        match value.decode().ok()? {
            Value::String(text) => Some(text),
            Value::Bool(_) => Some(value.to_string()),
            Value::Number(_) => Some(value.as_str().trim_end_matches(".0").to_owned()),
            _ => None,
        }
    }
}

/// `path` is absent below anything but `properties`, where no annotation may stand.
fn collect(
    schema: &Value,
    path: Option<Vec<String>>,
    found: &mut Vec<Parameter>,
) -> Result<(), &'static str> {
    if let Some(name) = schema.get(ANNOTATION) {
        let header = name.as_str().filter(|name| !name.is_empty());
        let header = header.and_then(|name| format!("{PARAMETER_PREFIX}{name}").parse().ok());
        let header: HeaderName = header.ok_or("an x-mcp-header isn't a header's name")?;
        let path = path.clone().filter(|path| !path.is_empty());
        let path = path.ok_or("an x-mcp-header isn't reached through properties alone")?;
        let types =
            schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), |all| all);
        let mut types = types.iter().map(Value::as_str).filter(|kind| *kind != Some("null"));
        if !matches!(
            (types.next(), types.next()),
            (Some(Some("string" | "integer" | "boolean")), None)
        ) {
            return Err("an x-mcp-header isn't on a string, an integer or a boolean");
        }
        if found.iter().any(|other| other.header == header) {
            return Err("two properties have one x-mcp-header");
        }
        found.push(Parameter { header, path });
    }
    for (keyword, inner) in schema.as_object().into_iter().flatten() {
        match (keyword.as_str(), inner) {
            ("const" | "default" | "enum" | "examples", _) => {}
            ("properties", Value::Object(properties)) => {
                for (name, property) in properties {
                    let deeper = path.as_ref().map(|path| [path, &vec![name.clone()][..]].concat());
                    collect(property, deeper, found)?;
                }
            }
            (_, Value::Array(all)) => all.iter().try_for_each(|one| collect(one, None, found))?,
            _ => collect(inner, None, found)?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_text_survives_a_header() {
        for text in ["us west", " padded", "世界", "a\r\nb: c", "=?base64?YQ==?=", ""] {
            let value = encoded(text);
            assert!(value.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
            assert_eq!(decoded(&value).unwrap(), text);
        }
    }

    #[test]
    fn annotations_count_only_below_properties() {
        let marked = json!({ "type": "integer", "x-mcp-header": "Zone" });
        let nested = json!({ "properties": { "a": { "properties": { "b": marked } } } });
        let found = Parameter::all_in(&nested.into()).unwrap();
        assert_eq!(found[0].header, "mcp-param-zone");
        assert_eq!(found[0].value_in(&json!({ "a": { "b": 7 } }).into()).unwrap(), "7");
        assert!(
            Parameter::all_in(&json!({ "properties": { "a": { "items": marked } } }).into())
                .is_err()
        );
    }
}
