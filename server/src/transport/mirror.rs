//! The headers in which a modern request repeats its body, for proxies to route by.

use std::borrow::Cow;

use axum::http::HeaderMap;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::PROTOCOL_VERSION;
use crate::protocol::{Code, Request, Revision, RpcError, meta};

/// Checks that the headers say what the body says.
pub fn check(headers: &HeaderMap, request: &Request) -> Result<(), RpcError> {
    // With no version in the body, that is the error to report, and the dispatcher does.
    let Some(version) = request.meta.text(meta::PROTOCOL_VERSION) else { return Ok(()) };
    let mirrored = |name| {
        let mut values = headers.get_all(name).into_iter();
        values.next().filter(|_| values.next().is_none())?.to_str().ok()
    };
    expect("MCP-Protocol-Version", mirrored(PROTOCOL_VERSION), &version)?;
    if Revision::named(&version) != Some(Revision::MODERN) {
        return Err(RpcError::unsupported_version(&version));
    }
    expect("Mcp-Method", mirrored("mcp-method"), &request.method)?;
    let name = match request.method.as_str() {
        "tools/call" | "prompts/get" => request.params.text("name"),
        "resources/read" => request.params.text("uri"),
        _ => None,
    };
    name.map_or(Ok(()), |name| {
        expect("Mcp-Name", mirrored("mcp-name").and_then(decoded).as_deref(), &name)
    })
}

fn expect(header: &str, mirrored: Option<&str>, in_body: &str) -> Result<(), RpcError> {
    match mirrored {
        Some(mirrored) if mirrored == in_body => Ok(()),
        Some(_) => Err(RpcError::new(
            Code::HeaderMismatch,
            format!("The {header} header differs from the body"),
        )),
        None => Err(RpcError::new(
            Code::HeaderMismatch,
            format!("The {header} header is missing or malformed"),
        )),
    }
}

fn decoded(value: &str) -> Option<Cow<'_, str>> {
    match value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => {
            String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned)
        }
        None => Some(Cow::Borrowed(value)),
    }
}
