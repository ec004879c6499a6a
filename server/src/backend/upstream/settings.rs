//! What all of one server's connections share.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, SetOnce};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::backend::remote::Remote;
use crate::caller::Peer;
use crate::config::{HubSection, ServerConfig, Sharing};
use crate::protocol::{Json, RpcError, clipped};

const QUOTED_BYTES: usize = 300;

/// Shorter values, such as `1` or `true`, are settings, and hiding them would garble the text.
const SHORTEST_SECRET: usize = 6;

/// The one client of a hub on stdio, from its first request on.
pub type SoleClient = Arc<SetOnce<Arc<Peer>>>;

pub struct Settings {
    pub config: ServerConfig,
    /// Absent for a command.
    pub remote: Option<Remote>,
    pub sole_client: Option<SoleClient>,
    pub request_timeout: Duration,
    pub idle_timeout: Option<Duration>,
    pub max_message_bytes: usize,
    pub max_connections: usize,
    /// Notified when the server should be listed again.
    pub changed: Notify,
    pub stop: CancellationToken,
    /// The work of closing connections in good order.
    pub running: TaskTracker,
    secrets: Vec<String>,
}

impl Settings {
    pub fn new(
        config: ServerConfig,
        hub: &HubSection,
        sole_client: Option<SoleClient>,
    ) -> Result<Self, String> {
        let remote =
            config.address()?.map(|address| Remote::new(address, config.connect_timeout()));
        let abandoned = (config.sharing == Sharing::Dedicated).then_some(hub.session_timeout_secs);
        let limit =
            if remote.is_some() { hub.limits.sessions } else { hub.limits.processes_per_server };
        Ok(Self {
            remote,
            sole_client,
            request_timeout: config.timeouts.request_secs.unwrap_or(hub.fanout_timeout_secs).0,
            idle_timeout: config.idle_secs.or(abandoned).map(|idle| idle.0),
            max_message_bytes: hub.limits.backend_message_bytes.0,
            max_connections: limit.0,
            changed: Notify::new(),
            stop: CancellationToken::new(),
            running: TaskTracker::new(),
            secrets: config.secrets(),
            config,
        })
    }

    /// Returns the start of something that the server wrote, without the secrets it was given.
    pub fn quotable(&self, bytes: &[u8]) -> String {
        let text = self.redacted(&String::from_utf8_lossy(&bytes[..bytes.len().min(64 << 10)]));
        clipped(text.trim_end(), QUOTED_BYTES).to_owned()
    }

    /// Servers quote the key that they refuse.
    pub fn without_secrets(&self, error: RpcError) -> RpcError {
        let redacted = |(key, value): (&str, &Json)| {
            Some((key.to_owned(), self.redacted(value.as_str()).parse().ok()?))
        };
        if self.secrets.is_empty() {
            error
        } else {
            RpcError(error.0.members().filter_map(redacted).collect())
        }
    }

    fn redacted(&self, text: &str) -> String {
        let parts = self.secrets.iter().flat_map(|secret| secret.lines());
        let parts = parts.filter(|part| part.len() >= SHORTEST_SECRET);
        parts.fold(text.to_owned(), |text, part| text.replace(part, "[redacted]"))
    }

    pub fn too_long(&self) -> String {
        format!(
            "it sent a message of over {} bytes (hub.limits.backend_message_bytes)",
            self.max_message_bytes
        )
    }
}
