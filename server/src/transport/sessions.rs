//! Finds a legacy client's session again, by the id that it was given.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderValue, StatusCode};
use bytestring::ByteString;
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Rejection;
use super::connection::Connection;
use crate::caller::{Caller, ClientFilters, Peer};
use crate::config::HubSection;
use crate::store::FairCache;

type LegacySse = Arc<Mutex<HashMap<ByteString, Arc<Connection>>>>;

pub struct Sessions {
    /// Most clients never end their sessions, so a full hub ends the idlest: its client starts
    /// anew.
    streamable: FairCache<ByteString, Arc<Session>>,
    legacy_sse: LegacySse,
    timeout: Duration,
}

/// A Streamable HTTP session.
pub struct Session {
    pub peer: Arc<Peer>,
    filters: ClientFilters,
    push_stream: Mutex<Option<DropGuard>>,
}

impl Session {
    /// Returns a token that fires when the session ends, or a newer stream takes over: a message
    /// may go out on only one.
    pub fn start_push_stream(&self) -> CancellationToken {
        let token = CancellationToken::new();
        *self.push_stream.lock() = Some(token.clone().drop_guard());
        token
    }
}

impl Drop for Session {
    /// Its client's answers can no longer reach it.
    fn drop(&mut self) {
        self.peer.hung_up.cancel();
    }
}

impl Sessions {
    pub fn new(config: &HubSection) -> Self {
        let timeout = config.session_timeout_secs.0;
        Self {
            streamable: FairCache::new(config.limits.sessions.0, timeout),
            legacy_sse: Arc::default(),
            timeout,
        }
    }

    pub fn open(&self, caller: &Caller) -> Arc<Peer> {
        let peer = Peer::new(None);
        let session = Session {
            peer: peer.clone(),
            filters: caller.filters.clone(),
            push_stream: Mutex::default(),
        };
        self.streamable.get_or_insert(&caller.principal, peer.id.clone(), 1, || Arc::new(session));
        peer
    }

    /// Finds the session, and puts the caller under the filters that it was opened with.
    pub fn resume(&self, caller: &mut Caller, id: &HeaderValue) -> Result<Arc<Session>, Rejection> {
        let session = self.streamable.get(&caller.principal, text(id)).ok_or_else(unknown)?;
        caller.filters = session.filters.clone().narrowed_by(std::mem::take(&mut caller.filters));
        Ok(session)
    }

    pub fn end(&self, caller: &Caller, id: &HeaderValue) -> Result<(), Rejection> {
        let session = self.streamable.remove(&caller.principal, text(id)).ok_or_else(unknown)?;
        session.peer.cancel_all();
        session.peer.hung_up.cancel();
        Ok(())
    }

    /// Keeps a session from expiring, and resolves if it ends all the same.
    pub async fn keep_alive(&self, caller: &Caller, id: &HeaderValue) {
        while self.streamable.get(&caller.principal, text(id)).is_some() {
            tokio::time::sleep(self.timeout / 2).await;
        }
    }

    pub fn register_legacy_sse(&self, connection: Connection) -> Registration {
        let id = connection.peer.id.clone();
        self.legacy_sse.lock().insert(id.clone(), Arc::new(connection));
        Registration { open: self.legacy_sse.clone(), id }
    }

    pub fn legacy_sse(&self, caller: &Caller, id: &str) -> Result<Arc<Connection>, Rejection> {
        let open = self.legacy_sse.lock();
        open.get(id)
            .filter(|connection| connection.caller.principal == caller.principal)
            .cloned()
            .ok_or_else(unknown)
    }

    pub fn sweep(&self) {
        self.streamable.sweep();
    }
}

/// Keeps a legacy HTTP+SSE connection open to POSTs.
pub struct Registration {
    open: LegacySse,
    id: ByteString,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.open.lock().remove(&self.id);
    }
}

fn text(id: &HeaderValue) -> &str {
    id.to_str().unwrap_or_default()
}

fn unknown() -> Rejection {
    Rejection::new(StatusCode::NOT_FOUND, "The session is unknown or has ended; start a new one")
}
