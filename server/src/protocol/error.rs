//! JSON-RPC errors.

use std::fmt;

use serde_json::json;

use super::{Json, Object, Revision, clipped};

/// The error codes that the hub sends or acts on.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Code {
    Parse = -32700,
    InvalidRequest = -32600,
    MethodNotFound = -32601,
    InvalidParams = -32602,
    Internal = -32603,
    /// Legacy only.
    ResourceNotFound = -32002,
    HeaderMismatch = -32020,
    MissingCapability = -32021,
    UnsupportedVersion = -32022,
    /// Legacy only.
    UrlElicitationRequired = -32042,
}

/// An error object. A backend's is kept whole.
#[derive(Clone, Debug)]
pub struct RpcError(pub Object);

impl RpcError {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self(Object::default()).with_code(code).with("message", Json::string(message))
    }

    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidRequest, message)
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidParams, message)
    }

    pub fn method_not_found(method: &str) -> Self {
        Self::new(Code::MethodNotFound, format!("Method not found: {}", clipped(method, 128)))
    }

    pub fn missing_capability(required: Json) -> Self {
        let message = format!("This needs a capability that the client didn't declare: {required}");
        Self::new(Code::MissingCapability, message)
            .with("data", Object::default().with("requiredCapabilities", required))
    }

    pub fn unsupported_version(requested: &str) -> Self {
        let data = json!({ "supported": Revision::names(), "requested": clipped(requested, 128) });
        Self::new(Code::UnsupportedVersion, "Unsupported protocol version").with("data", data)
    }

    pub fn with(self, key: &'static str, value: impl Into<Json>) -> Self {
        Self(self.0.with(key, value))
    }

    fn with_code(self, code: Code) -> Self {
        self.with("code", json!(code as i32))
    }

    pub fn is(&self, code: Code) -> bool {
        self.0.get("code").and_then(|code| code.decode().ok()) == Some(code as i32)
    }

    /// Returns all that it says, for a model to read.
    pub fn with_data(&self) -> String {
        self.0.get("data").map_or_else(|| self.to_string(), |data| format!("{self}\n{data}"))
    }

    /// Whether it asks the client itself for something, rather than telling of a failure.
    pub fn is_for_client(&self) -> bool {
        self.is(Code::MissingCapability) || self.is(Code::UrlElicitationRequired)
    }

    /// Replaces the codes that the modern revision withdrew.
    pub fn for_revision(self, revision: Revision) -> Self {
        if revision.is_modern() && self.is(Code::ResourceNotFound) {
            self.with_code(Code::InvalidParams)
        } else if revision.is_modern() && self.is(Code::UrlElicitationRequired) {
            self.with_code(Code::Internal)
        } else {
            self
        }
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.text("message").unwrap_or_default())
    }
}
