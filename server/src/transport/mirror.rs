//! Reads the headers in which a request repeats its body.

use axum::http::HeaderMap;

use super::PROTOCOL_VERSION;
use crate::dispatch::Mirrored;
use crate::protocol::mirror::{self, decoded, expect};
use crate::protocol::{Json, Request, Revision, RpcError, meta};

/// Checks that a modern request's headers say what its body says.
pub fn check(headers: &HeaderMap, request: &Request) -> Result<(), RpcError> {
    // With no version in the body, that is the error to report, and the dispatcher does.
    let Some(version) = request.meta.text(meta::PROTOCOL_VERSION) else { return Ok(()) };
    expect("MCP-Protocol-Version", only(headers, PROTOCOL_VERSION), &version)?;
    if Revision::named(&version) != Some(Revision::MODERN) {
        return Err(RpcError::unsupported_version(&version));
    }
    expect("Mcp-Method", only(headers, mirror::METHOD), &request.method)?;
    mirror::name(&request.method, &request.params).map_or(Ok(()), |name| {
        expect("Mcp-Name", only(headers, mirror::NAME).and_then(decoded).as_deref(), &name)
    })
}

/// Returns the repeated arguments, which only a tool's schema can check.
pub fn arguments(headers: &HeaderMap) -> Mirrored {
    let names = headers
        .keys()
        .map(|name| name.as_str())
        .filter(|name| name.starts_with(mirror::PARAMETER_PREFIX));
    names
        .map(|name| (name.to_owned(), only(headers, name).and_then(decoded).map(String::from)))
        .collect()
}

/// Moves a trace that came in headers to where every transport carries it.
pub fn adopt_trace(headers: &HeaderMap, request: &mut Request) {
    let [parent, ..] = meta::TRACE_CONTEXT;
    if headers.contains_key(parent) && request.meta.get(parent).is_none() {
        for name in meta::TRACE_CONTEXT {
            only(headers, name).inspect(|value| request.meta.set(name, Json::string(*value)));
        }
    }
}

fn only<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let mut values = headers.get_all(name).into_iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}
