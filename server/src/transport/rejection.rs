//! A request refused before it reaches the dispatcher: an HTTP status, with a JSON-RPC error.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::json_response;
use crate::protocol::{Malformed, RpcError};

pub struct Rejection {
    status: StatusCode,
    malformed: Malformed,
}

impl Rejection {
    pub fn new(status: StatusCode, reason: impl Into<String>) -> Self {
        Self { status, malformed: RpcError::invalid_request(reason).into() }
    }

    pub fn bad_request(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, reason)
    }

    pub fn not_allowed(reason: &str) -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, reason)
    }

    pub fn too_large(limit: usize) -> Self {
        Self::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("The request is over {limit} bytes (hub.limits.request_bytes)"),
        )
    }

    pub fn line(self) -> String {
        self.malformed.response()
    }
}

impl From<Malformed> for Rejection {
    fn from(malformed: Malformed) -> Self {
        Self { status: StatusCode::BAD_REQUEST, malformed }
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let required = match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::METHOD_NOT_ALLOWED => Some((header::ALLOW, "GET, POST, DELETE")),
            _ => None,
        };
        let mut response = json_response(self.status, self.line());
        response
            .headers_mut()
            .extend(required.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
