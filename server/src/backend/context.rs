//! What a running tool knows of its call.

use std::sync::{Arc, Weak};

use scp_filter::Budget;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::caller::Caller;
use crate::protocol::{Json, Object, encode_notification, meta};

/// The queue of messages on their way to one client.
pub type Outbox = mpsc::Sender<String>;

/// Where a call's progress goes, and under which of the client's tokens.
#[derive(Debug)]
pub struct ProgressRoute {
    pub token: Json,
    pub outbox: Outbox,
}

/// The caller of a tool, the way to report progress to it, and whether it still waits.
#[derive(Clone, Debug)]
pub struct Context {
    pub(crate) caller: Arc<Caller>,
    /// Dies with the call, so that no progress follows the response.
    pub(crate) progress: Weak<ProgressRoute>,
    pub(crate) cancellation: CancellationToken,
    /// What the caller asked this result to fit, if anything.
    pub(crate) budget: Option<Budget>,
}

impl Context {
    /// Returns who is calling.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// Reports progress, if the client asked for it. `done` must rise from report to report.
    pub fn progress(&self, done: f64, total: Option<f64>, message: Option<&str>) {
        let mut params = Object::default().with("progress", Value::from(done));
        if let Some(total) = total {
            params.set("total", Value::from(total));
        }
        if let Some(message) = message {
            params.set("message", Json::string(message));
        }
        self.relay_progress(params);
    }

    /// Whether the client has cancelled the call, or it has timed out.
    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    /// Resolves once the call [is cancelled](Context::is_cancelled).
    pub async fn cancelled(&self) {
        self.cancellation.cancelled().await;
    }

    pub(crate) fn wants_progress(&self) -> bool {
        self.progress.strong_count() > 0
    }

    pub(crate) fn relay_progress(&self, params: Object) {
        // A client that doesn't read loses reports, and never holds up a backend.
        if let Some(route) = self.progress.upgrade()
            && let Ok(place) = route.outbox.try_reserve()
        {
            let params = params.with(meta::PROGRESS_TOKEN, route.token.clone());
            place.send(encode_notification("notifications/progress", &params));
        }
    }
}
