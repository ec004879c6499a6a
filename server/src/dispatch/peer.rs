//! One client's connection or legacy session: its revision, and its requests in flight.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use bytestring::ByteString;
use futures_util::future::{AbortHandle, AbortRegistration, Abortable};
use parking_lot::Mutex;

use crate::protocol::{Json, Revision};

pub struct Peer {
    /// Unguessable, since it stands for the session's filters.
    pub id: ByteString,
    revision: OnceLock<Revision>,
    /// The fingerprint of the tools as the session last heard of them.
    known_tools: Mutex<Option<u64>>,
    in_flight: Mutex<InFlight>,
}

/// Keyed by a serial number, since a client may use one id for several requests at once.
#[derive(Default)]
struct InFlight {
    next_serial: u64,
    requests: HashMap<u64, (Json, AbortHandle)>,
}

impl Peer {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            id: format!("{:032x}", rand::random::<u128>()).into(),
            revision: OnceLock::new(),
            known_tools: Mutex::default(),
            in_flight: Mutex::default(),
        })
    }

    /// Returns the revision agreed in `initialize`.
    pub(super) fn revision(&self) -> Option<Revision> {
        self.revision.get().copied()
    }

    pub fn cancel_all(&self) {
        self.in_flight.lock().requests.values().for_each(|(_, handle)| handle.abort());
    }

    pub(super) fn begin(&self, revision: Revision, tools: u64) {
        self.revision.get_or_init(|| revision);
        *self.known_tools.lock() = Some(tools);
    }

    /// Notes the current tools, and returns whether they are news. Only `initialize` entitles a
    /// client to messages that it didn't ask for.
    pub(super) fn learns_of(&self, tools: u64) -> bool {
        self.known_tools
            .lock()
            .as_mut()
            .is_some_and(|known| std::mem::replace(known, tools) != tools)
    }

    /// Returns the id of the legacy session, if `initialize` has begun one.
    pub(super) fn session(&self) -> Option<ByteString> {
        self.revision().map(|_| self.id.clone())
    }

    /// Cancels a request, unless its id is ambiguous: the wrong call must not be stopped.
    pub(super) fn cancel(&self, id: &Json) {
        let in_flight = self.in_flight.lock();
        let mut matching = in_flight.requests.values().filter(|(other, _)| other == id);
        if let (Some((_, handle)), None) = (matching.next(), matching.next()) {
            handle.abort();
        }
    }

    pub(super) fn track(self: Arc<Self>, id: Json) -> Tracking {
        let (handle, registration) = AbortHandle::new_pair();
        let mut in_flight = self.in_flight.lock();
        let serial = in_flight.next_serial;
        in_flight.next_serial += 1;
        in_flight.requests.insert(serial, (id, handle));
        drop(in_flight);
        Tracking { registration, entry: Entry { peer: self, serial } }
    }
}

pub(super) struct Tracking {
    registration: AbortRegistration,
    entry: Entry,
}

impl Tracking {
    pub async fn unless_cancelled<T>(self, work: impl Future<Output = T>) -> Option<T> {
        let _entry = self.entry;
        Abortable::new(work, self.registration).await.ok()
    }
}

struct Entry {
    peer: Arc<Peer>,
    serial: u64,
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.peer.in_flight.lock().requests.remove(&self.serial);
    }
}
