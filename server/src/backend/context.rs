//! What a running tool knows of its call.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use scp_filter::Budget;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::Failure;
use crate::caller::{Caller, Requester};
use crate::protocol::{Json, Object};

/// Progress extends a timeout up to this many times its length, so that every call ends.
const LONGEST_EXTENSION: u32 = 24;

/// The caller of a tool, the way to report progress to it, and whether it still waits.
#[derive(Clone)]
pub struct Context {
    pub(crate) requester: Arc<Requester>,
    pub(crate) cancellation: CancellationToken,
    /// What the caller asked this result to fit, if anything.
    pub(crate) budget: Option<Budget>,
    last_progress: Option<Arc<Mutex<Instant>>>,
}

impl Context {
    pub(crate) fn new(requester: &Arc<Requester>, budget: Option<Budget>) -> Self {
        Self {
            requester: requester.clone(),
            cancellation: CancellationToken::new(),
            budget,
            last_progress: requester
                .progress_token
                .as_ref()
                .map(|_| Arc::new(Instant::now().into())),
        }
    }

    /// Returns who is calling.
    pub fn caller(&self) -> &Caller {
        &self.requester.caller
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
        self.last_progress.is_some()
    }

    pub(crate) fn relay_progress(&self, params: Object) {
        if let Some(last) = &self.last_progress {
            *last.lock() = Instant::now();
            self.requester.report_progress(params);
        }
    }

    /// Runs `work` until `patience` has passed without progress.
    pub(crate) async fn within<T>(
        &self,
        patience: Duration,
        work: impl Future<Output = T>,
    ) -> Result<T, Failure> {
        let (started, mut work) = (Instant::now(), pin!(work));
        let mut deadline = started + patience;
        loop {
            if let Ok(outcome) = timeout_at(deadline, &mut work).await {
                return Ok(outcome);
            }
            let heard = self.last_progress.as_ref().map_or(started, |last| *last.lock());
            let extended = (heard + patience).min(started + patience * LONGEST_EXTENSION);
            if extended <= deadline {
                return Err(Failure::TimedOut(deadline - started));
            }
            deadline = extended;
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Context").field("caller", self.caller()).finish_non_exhaustive()
    }
}
