//! The client's side of one request, over all its rounds of input.

use std::sync::Arc;

use bytestring::ByteString;
use parking_lot::Mutex;
use tokio::sync::Notify;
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
    /// Notified when a server takes back a question that the client is being asked.
    pub questions_changed: Notify,
    /// Emptied by the response, so that nothing follows it.
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    outbox: Option<Outbox>,
    held: Vec<DropGuard>,
    /// Where several calls share the progress token, how many reports they have made.
    merged_reports: Option<u64>,
}

impl Open {
    /// A client that doesn't read loses notifications, and never holds up a backend.
    fn notify(&self, method: &'static str, params: &Object) {
        if let Some(Ok(place)) = self.outbox.as_ref().map(Outbox::try_reserve) {
            place.send(encode_notification(method, params));
        }
    }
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
            questions_changed: Notify::new(),
            open: Mutex::new(Open { outbox, ..Open::default() }),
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

    pub fn notify(&self, method: &'static str, params: &Object) {
        self.open.lock().notify(method, params);
    }

    /// Makes progress count reports from now on, since that of several calls wouldn't always rise.
    pub fn merge_progress(&self) {
        self.open.lock().merged_reports.get_or_insert(0);
    }

    pub fn report_progress(&self, mut params: Object) {
        let (Some(token), mut open) = (&self.progress_token, self.open.lock()) else { return };
        if let Some(reports) = &mut open.merged_reports {
            *reports += 1;
            params.set("progress", serde_json::Value::from(*reports));
            params.remove("total");
        }
        open.notify("notifications/progress", &params.with(meta::PROGRESS_TOKEN, token.clone()));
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
