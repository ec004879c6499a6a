//! An MCP hub that keeps tool results inside a token budget, without losing anything.
//!
//! It mounts in an axum app and serves `/scp/mcp` over POST, WebSocket and SSE, or serves stdio.
//!
//! ```no_run
//! use scp_hub::{Auth, Hub, ServerConfig, tool};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Greet {
//!     name: String,
//! }
//!
//! /// Greet someone.
//! #[tool(group = "app", kind = query)]
//! async fn greeting(Greet { name }: Greet) -> String {
//!     format!("Hello, {name}!")
//! }
//!
//! # async fn run(app: axum::Router) -> Result<(), Box<dyn std::error::Error>> {
//! let git = ServerConfig::stdio("uvx").args(["mcp-server-git"]);
//! let hub = Hub::builder().auth(Auth::None).group("app").backend("git", git).build().await?;
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
//! axum::serve(listener, app.merge(hub.router()))
//!     .with_graceful_shutdown(hub.closing_on(tokio::signal::ctrl_c()))
//!     .await?;
//! hub.shutdown().await;
//! # Ok(())
//! # }
//! ```
//!
//! The library installs no subscriber or signal handler, opens no port and downloads nothing.

// Lets the hub's own tools use the macros, which name this crate.
extern crate self as scp_hub;

// A module imports only from those below it.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

#[cfg(feature = "cli")]
mod admin;

mod hub;

mod transport;

mod dispatch;

mod search;

mod catalog;
mod embedding;

mod backend;
mod store;

mod caller;

mod backoff;
mod config;
mod detach;
mod lines;
mod protocol;

pub use async_trait::async_trait;
pub use axum::extract::State;
pub use backend::{Backend, BackendError, Context, Files, IntoBackend, ToolCall};
pub use caller::{Caller, Principal};
pub use config::{Auth, Config, ConfigError, Profile, ServerConfig};
pub use dispatch::{Hook, HookedCall};
pub use hub::{BuildError, Hub, HubBuilder};
pub use protocol::{Json, ToolResult};
/// The function may be async, may take `State<T>`, and returns a [`ServerConfig`], a type that
/// implements [`Backend`], or a `Result` of either. It runs when a hub that serves its group is
/// built.
///
/// | Option | Default | |
/// |---|---|---|
/// | `name = "…"` | the function's name | The prefix of its tools |
/// | `group = "…"` | the package's name | What [`HubBuilder::group`] chooses it by |
///
/// ```
/// #[scp_hub::backend]
/// fn git() -> scp_hub::ServerConfig {
///     scp_hub::ServerConfig::stdio("uvx").args(["mcp-server-git"])
/// }
/// ```
pub use scp_macros::backend;
/// Its doc comment is the description. It takes, in any order, [`State<T>`], [`Caller`],
/// [`Context`], and one type that derives `Deserialize` and `JsonSchema`: the arguments.
///
/// It returns a [`ToolResult`], anything that is `Serialize` (a string is sent as it is, the rest
/// as JSON), or a `Result` of either, whose error becomes an `isError` result. A panic fails only
/// that call. A cancelled call has 30 seconds to finish before it is dropped.
///
/// | Option | Default | |
/// |---|---|---|
/// | `kind = query`, `view`, `report` or `command` | none | Prefixes the name, marks all but `command` read-only, and serves the schema as `scp://schema/<kind>/<name>` |
/// | `read_only` | not marked | For a tool without a kind |
/// | `name = "…"` | the function's name | |
/// | `group = "…"` | the package's name | What [`HubBuilder::group`] chooses it by |
///
/// ```
/// use scp_hub::{Caller, Context, State, tool};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Find {
///     /// Part of a title.
///     text: String,
/// }
///
/// /// Find books by title.
/// #[tool(kind = query)]
/// async fn books(State(all): State<Vec<String>>, context: Context, find: Find) -> Vec<String> {
///     context.progress(1.0, Some(2.0), Some("searching"));
///     all.into_iter().filter(|title| title.contains(&find.text)).collect()
/// }
/// ```
pub use scp_macros::tool;

/// What the macros' output refers to.
#[doc(hidden)]
pub mod __private {
    pub use inventory;

    pub use crate::backend::local::{
        BackendRegistration, Extract, FromStates, Infallible, Returned, Serialized,
        ToolRegistration,
    };
}
