//! The client's side of one request, over all its rounds of input.

use std::sync::Arc;

use bytestring::ByteString;
use parking_lot::Mutex;
use tokio_util::sync::DropGuard;

use super::{Caller, Outbox, Peer, Principal};
use crate::protocol::{Json, Level, Object, Revision, encode_notification, input, meta};

pub struct Requester {
    pub caller: Caller,
    /// The connection or legacy session that it came on. A bare POST has none.
    pub peer: Option<Arc<Peer>>,
    pub revision: Revision,
    /// The kinds of input that the client can give.
    pub capabilities: Json,
    /// What the client asked for, if it did.
    pub log_level: Option<Level>,
    pub progress_token: Option<Json>,
    /// Emptied by the response, so that nothing follows it.
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    outbox: Option<Outbox>,
    held: Vec<DropGuard>,
}

/// What shows two requests to be from one client.
#[derive(Clone, Eq, PartialEq)]
pub enum ClientId {
    Peer(ByteString),
    Named(Principal, ByteString),
}

impl Requester {
    /// Takes from `request_meta` what is between the client and the hub.
    pub fn new(
        caller: Caller,
        peer: Option<Arc<Peer>>,
        outbox: Option<Outbox>,
        revision: Revision,
        request_meta: &mut Object,
    ) -> Self {
        request_meta.remove(meta::PROTOCOL_VERSION);
        request_meta.remove(meta::CLIENT_INFO);
        let declared = request_meta.remove(meta::CLIENT_CAPABILITIES);
        let level = request_meta.remove(meta::LOG_LEVEL).and_then(|level| level.decode().ok());
        let (capabilities, log_level) = match (&peer, revision.is_modern()) {
            (_, true) => (Some(input::relayed(declared.as_ref())), level),
            (Some(peer), false) => (peer.capabilities().cloned(), *peer.log_level.lock()),
            (None, false) => (None, None),
        };
        Self {
            caller,
            peer,
            revision,
            capabilities: capabilities.unwrap_or(Json::literal("{}")),
            log_level,
            progress_token: request_meta.remove(meta::PROGRESS_TOKEN).filter(|_| outbox.is_some()),
            open: Mutex::new(Open { outbox, held: Vec::new() }),
        }
    }

    pub fn client(&self) -> Option<ClientId> {
        let named = || {
            Some(ClientId::Named(
                self.caller.principal.clone(),
                self.caller.filters.session.clone()?,
            ))
        };
        self.peer.as_ref().map(|peer| ClientId::Peer(peer.id.clone())).or_else(named)
    }

    /// Returns the lowest level of log message to send. A legacy session gets them unasked.
    pub fn logs_from(&self) -> Option<Level> {
        self.log_level.or(self.caller.legacy_session.as_ref().map(|_| Level::Info))
    }

    pub fn outbox(&self) -> Option<Outbox> {
        self.open.lock().outbox.clone()
    }

    /// A client that doesn't read loses notifications, and never holds up a backend.
    pub fn notify(&self, method: &'static str, params: &Object) {
        if let Some(Ok(place)) = self.open.lock().outbox.as_ref().map(Outbox::try_reserve) {
            place.send(encode_notification(method, params));
        }
    }

    /// Keeps `guard` until the request ends.
    pub fn hold(&self, guard: DropGuard) {
        self.open.lock().held.push(guard);
    }

    /// Returns what ends the request when it is dropped.
    pub fn ending(&self) -> impl Drop {
        struct Ending<'a>(&'a Requester);
        impl Drop for Ending<'_> {
            fn drop(&mut self) {
                *self.0.open.lock() = Open::default();
            }
        }
        Ending(self)
    }
}
