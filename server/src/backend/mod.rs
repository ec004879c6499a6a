//! Whatever serves tools to the hub: MCP servers, `#[tool]` functions, or an app's own type.

mod context;
mod files;
pub mod local;
mod provider;
pub mod remote;
pub mod upstream;

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
pub use context::Context;
pub use files::Files;
pub use provider::{Effect, Forward, Inventory, Provider};

use crate::config::ServerConfig;
use crate::protocol::{Json, RpcError, ToolResult};

/// A source of tools. The hub names them `backend__tool`, gates each call and budgets each result.
///
/// ```
/// use scp_hub::{Backend, BackendError, Context, Json, ToolCall, ToolResult, async_trait};
///
/// struct Echo;
///
/// #[async_trait]
/// impl Backend for Echo {
///     async fn tools(&self) -> Result<Vec<Json>, BackendError> {
///         Ok(vec![r#"{"name": "echo", "inputSchema": {"type": "object"}}"#.parse()?])
///     }
///
///     async fn call(&self, call: ToolCall, _: Context) -> Result<ToolResult, BackendError> {
///         Ok(ToolResult::text(call.arguments().as_str()))
///     }
/// }
/// ```
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// Returns MCP `Tool` objects. After an error the hub asks again, with growing pauses.
    async fn tools(&self) -> Result<Vec<Json>, BackendError>;

    /// Runs a tool. The future is dropped if the call is cancelled or times out.
    async fn call(&self, call: ToolCall, context: Context) -> Result<ToolResult, BackendError>;

    /// Resolves when [`tools`](Backend::tools) should be read again. By default it never does.
    async fn tools_changed(&self) {
        std::future::pending().await
    }

    /// Releases what the backend holds, when the hub is [shut down](crate::Hub::shutdown).
    async fn shutdown(&self) {}
}

/// A call that has passed the hub's gate.
#[derive(Debug)]
pub struct ToolCall {
    pub(crate) name: String,
    pub(crate) arguments: Json,
}

impl ToolCall {
    /// Returns the tool's name, as the backend listed it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the arguments: a JSON object, without the hub's `_scp` hints.
    pub fn arguments(&self) -> &Json {
        &self.arguments
    }
}

/// Why a backend couldn't answer. Any error converts into it, and the model reads its message.
#[derive(Debug)]
pub struct BackendError(String);

impl BackendError {
    /// Returns an error with this message.
    pub fn new(message: impl fmt::Display) -> Self {
        Self(format!("{message:#}"))
    }
}

impl<E: std::error::Error> From<E> for BackendError {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}

impl fmt::Display for BackendError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Why a request to a backend has no result.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The server's own JSON-RPC error, which is relayed.
    #[error("{0}")]
    Refused(RpcError),
    /// The server couldn't be reached, so the request had no effect.
    #[error("{0}")]
    Unsent(String),
    /// No answer, for a reason that may have come after the request took effect.
    #[error("{0}")]
    Unanswered(String),
    #[error("it timed out after {0:.0?}")]
    TimedOut(Duration),
    /// The hub didn't send it, and would after this long.
    #[error("{0}")]
    Later(&'static str, Duration),
    #[error("{0}")]
    Other(String),
}

/// A [`ServerConfig`], or a type that implements [`Backend`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a backend",
    note = "return a `ServerConfig` or a type that implements `Backend`, or a `Result` of either"
)]
pub trait IntoBackend {
    #[doc(hidden)]
    fn into_source(self) -> Source;
}

#[doc(hidden)]
pub enum Source {
    Configured(Box<ServerConfig>),
    Implemented(Box<dyn Backend>),
}

impl IntoBackend for ServerConfig {
    fn into_source(self) -> Source {
        Source::Configured(Box::new(self))
    }
}

#[diagnostic::do_not_recommend]
impl<B: Backend> IntoBackend for B {
    fn into_source(self) -> Source {
        Source::Implemented(Box::new(self))
    }
}
