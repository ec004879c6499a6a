//! The endpoint. Transports only move messages between a client and the dispatcher.

mod access;
mod connection;
mod events;
mod filters;
mod mirror;
mod post;
mod rejection;
mod sessions;
mod stdio;
mod websocket;

use std::sync::Arc;
use std::time::Duration;

pub use access::Access;
use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rejection::Rejection;
use serde_json::json;
use sessions::Sessions;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

use crate::config::{HubSection, Limits};
use crate::dispatch::Dispatcher;
use crate::protocol::Revision;
use crate::protocol::http::{EVENT_STREAM, PROTOCOL_VERSION, SESSION_ID};

pub const PATH: &str = "/scp/mcp";

pub struct Endpoint {
    pub dispatcher: Arc<Dispatcher>,
    /// Work that the app's HTTP server doesn't wait for: WebSockets, and calls whose client has no
    /// request open.
    pub tasks: TaskTracker,
    pub shutdown_timeout: Duration,
    access: Access,
    limits: Limits,
    sessions: Sessions,
    open_connections: Arc<Semaphore>,
}

impl Endpoint {
    pub fn new(dispatcher: Arc<Dispatcher>, access: Access, config: &HubSection) -> Self {
        Self {
            dispatcher,
            tasks: TaskTracker::new(),
            shutdown_timeout: config.shutdown_timeout_secs.0,
            access,
            limits: config.limits,
            sessions: Sessions::new(config),
            open_connections: Arc::new(Semaphore::new(
                config.limits.sessions.0.min(Semaphore::MAX_PERMITS),
            )),
        }
    }

    pub fn router<S: Clone + Send + Sync + 'static>(self: Arc<Self>) -> Router<S> {
        Router::new().route(
            PATH,
            axum::routing::any(async move |request: Request| {
                let (parts, body) = request.into_parts();
                self.serve(parts, body).await
            }),
        )
    }

    /// Frees what has expired.
    pub fn sweep(&self) {
        self.sessions.sweep();
        self.dispatcher.sweep();
    }

    async fn serve(self: Arc<Self>, parts: Parts, body: Body) -> Result<Response, Rejection> {
        let caller = self.access.admit(&parts)?;
        let headers = &parts.headers;
        match parts.method {
            Method::POST => self.post(&parts, body, caller).await,
            Method::GET if lists(headers, header::UPGRADE, "websocket") => {
                self.open_websocket(parts, caller)
            }
            Method::GET if lists(headers, header::ACCEPT, EVENT_STREAM) => {
                match headers.get(SESSION_ID) {
                    Some(id) => self.open_push_stream(id, caller),
                    None if headers.contains_key(PROTOCOL_VERSION) => {
                        Err(Rejection::not_allowed("Only a legacy session has a GET stream"))
                    }
                    None => self.open_legacy_sse(&parts, caller),
                }
            }
            Method::GET | Method::HEAD => Ok(status()),
            Method::DELETE => {
                let id = headers.get(SESSION_ID).ok_or_else(|| {
                    Rejection::bad_request("DELETE needs an Mcp-Session-Id header")
                })?;
                self.sessions.end(&caller, id).map(|()| StatusCode::NO_CONTENT.into_response())
            }
            _ => Err(Rejection::not_allowed("Use POST, GET or DELETE")),
        }
    }
}

fn status() -> Response {
    let status = json!({
        "name": "scp-hub",
        "version": env!("CARGO_PKG_VERSION"),
        "status": "ok",
        "protocolVersions": Revision::names(),
        "transports": ["streamable-http", "websocket", "sse"],
    });
    json_response(StatusCode::OK, status.to_string())
}

pub fn json_response(status: StatusCode, json: String) -> Response {
    let mut response = Response::new(Body::from(json));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// Whether a header's comma-separated list holds `item`, with any parameters.
fn lists(headers: &HeaderMap, name: header::HeaderName, item: &str) -> bool {
    let lists = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    lists
        .flat_map(|list| list.split([',', ';']))
        .any(|listed| listed.trim().eq_ignore_ascii_case(item))
}

fn query_pairs(parts: &Parts) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes())
}
