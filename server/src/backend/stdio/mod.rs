//! MCP servers that run as child processes.

mod connection;
mod launcher;
mod lines;
mod process;
mod session;

use std::sync::Arc;

use async_trait::async_trait;
use hashlink::LinkedHashMap;
use launcher::Launcher;
use parking_lot::Mutex;
use session::Session;

use super::{Backend, BackendError, Context, ToolCall};
use crate::caller::Principal;
use crate::config::{Limits, ServerConfig, Sharing, Transport};
use crate::protocol::{Json, ToolResult};

/// A principal's process, once started. Holding the lock is what makes only one caller start it.
type Slot = Arc<tokio::sync::Mutex<Option<Arc<Session>>>>;

/// A server with a process for each principal, since a server may keep state between calls.
pub struct StdioBackend {
    launcher: Arc<Launcher>,
    /// Least recently used first. The anonymous principal's process also lists the tools.
    slots: Mutex<LinkedHashMap<Principal, Slot>>,
    max_processes: usize,
}

impl StdioBackend {
    pub fn new(config: ServerConfig, limits: &Limits) -> Self {
        let ServerConfig { transport: Transport::Stdio, sharing: Sharing::Shared, .. } = config;
        Self {
            launcher: Arc::new(Launcher::new(config, limits.backend_message_bytes.0)),
            slots: Mutex::default(),
            max_processes: limits.processes_per_server.0,
        }
    }

    /// Returns the principal's slot. While a clone of it lives, its process isn't evicted.
    fn slot(&self, principal: &Principal) -> Result<Slot, BackendError> {
        let owner = if self.launcher.config.share_across_principals {
            &Principal::ANONYMOUS
        } else {
            principal
        };
        let mut slots = self.slots.lock();
        if let Some(slot) = slots.to_back(owner) {
            return Ok(slot.clone());
        }
        if slots.len() >= self.max_processes {
            let idle = slots
                .iter()
                .find(|(_, slot)| Arc::strong_count(slot) == 1)
                .map(|(owner, _)| owner.clone());
            let full = || {
                BackendError::new(format!(
                    "all {} of its processes are busy (hub.limits.processes_per_server)",
                    self.max_processes
                ))
            };
            slots.remove(&idle.ok_or_else(full)?);
        }
        Ok(slots.entry(owner.clone()).or_insert_with(Slot::default).clone())
    }

    /// Returns the slot's session, starting the process if it isn't running.
    async fn session(&self, slot: &Slot) -> Result<Arc<Session>, BackendError> {
        let mut slot = slot.clone().lock_owned().await;
        if let Some(session) = slot.as_ref().filter(|session| session.is_open()) {
            return Ok(session.clone());
        }
        // In a task of its own, so that a call that gives up doesn't end a slow start.
        let launcher = self.launcher.clone();
        let start = tokio::spawn(async move {
            let session = Session::open(&launcher).await.map(Arc::new);
            // After a death the tools may differ, or the server may be failing.
            if slot.is_some() {
                launcher.tools_changed.notify_one();
            }
            *slot = session.as_ref().ok().cloned();
            session
        });
        start.await?
    }
}

impl Drop for StdioBackend {
    fn drop(&mut self) {
        self.launcher.stop.cancel();
    }
}

#[async_trait]
impl Backend for StdioBackend {
    async fn tools(&self) -> Result<Vec<Json>, BackendError> {
        let slot = self.slot(&Principal::ANONYMOUS)?;
        let session = self.session(&slot).await?;
        let patience = self.launcher.config.timeouts.connect_secs.0;
        let late = |_| {
            BackendError::new(format!(
                "it didn't list its tools within {patience:?} (timeouts.connect_secs)"
            ))
        };
        tokio::time::timeout(patience, session.tools()).await.map_err(late)?
    }

    async fn call(&self, call: ToolCall, context: Context) -> Result<ToolResult, BackendError> {
        let slot = self.slot(context.caller().principal())?;
        self.session(&slot).await?.call(call, context).await
    }

    async fn tools_changed(&self) {
        self.launcher.tools_changed.notified().await;
    }

    async fn shutdown(&self) {
        self.launcher.stop_all().await;
    }
}
