//! A backend with its settings, and the guards around every use of it.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;

use crate::backend::{Backend, BackendError, Context, Failure, ToolCall};
use crate::protocol::{Json, ToolResult};

/// Whose tools a server holds.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Origin {
    /// The hub's `scp_*` tools.
    Hub,
    /// The app's `#[tool]` functions.
    App,
    Backend,
}

pub struct Server {
    pub name: String,
    pub prefix: String,
    pub origin: Origin,
    pub backend: Box<dyn Backend>,
    pub filter: bool,
    pub timeout: Duration,
}

impl Server {
    pub async fn tools(&self) -> Result<Vec<Json>, BackendError> {
        surviving_panic(self.backend.tools()).await
    }

    pub async fn call(&self, call: ToolCall, context: Context) -> Result<ToolResult, BackendError> {
        let cancel_unless_finished = context.cancellation.clone().drop_guard();
        let outcome =
            tokio::time::timeout(self.timeout, surviving_panic(self.backend.call(call, context)))
                .await;
        let outcome = outcome.map_err(|_| {
            BackendError(Failure::Unanswered(format!("it timed out after {:?}", self.timeout)))
        })?;
        cancel_unless_finished.disarm();
        outcome
    }
}

/// A panic's message goes to the app's panic hook and not to the client, since it may hold
/// anything.
async fn surviving_panic<T>(
    work: impl Future<Output = Result<T, BackendError>>,
) -> Result<T, BackendError> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(BackendError(Failure::Unanswered("it panicked".into()))))
}
