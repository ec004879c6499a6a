//! MCP's messages, with payloads kept as raw JSON.

mod error;
pub mod input;
mod json;
mod level;
mod message;
pub mod mirror;
mod result;
mod revision;

pub use error::{Code, RpcError};
pub use json::{Json, Object};
pub use level::Level;
pub use message::{
    Malformed, Message, Payload, Request, encode_notification, encode_request, encode_response,
    nests_deeper_than,
};
pub use result::{ToolResult, as_known_to, text_block};
pub use revision::Revision;

/// The keys that the modern revision reserves in `_meta`.
pub mod meta {
    pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
    pub const PROGRESS_TOKEN: &str = "progressToken";
    /// W3C trace context, which has the same names in HTTP headers.
    pub const TRACE_CONTEXT: [&str; 3] = ["traceparent", "tracestate", "baggage"];
}

/// The names of HTTP headers and media types that both sides of the hub use.
pub mod http {
    pub const SESSION_ID: &str = "mcp-session-id";
    pub const PROTOCOL_VERSION: &str = "mcp-protocol-version";
    pub const EVENT_STREAM: &str = "text/event-stream";
}

/// How the hub introduces itself, to clients and to backends.
pub const IMPLEMENTATION: Json =
    Json::literal(concat!(r#"{"name":"scp-hub","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#));

/// Returns at most `bytes` from the start of text that came from outside, to quote it.
pub fn clipped(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
