//! One client's connection or legacy session: what it agreed to, and what is in flight either way.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use bytestring::ByteString;
use futures_util::future::{AbortHandle, AbortRegistration, Abortable};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::protocol::{
    Code, Json, Level, Object, Revision, RpcError, encode_notification, encode_request, input,
};

/// The queue of messages on their way to one client.
pub type Outbox = mpsc::Sender<String>;

const MAX_QUESTIONS: usize = 1024;

type Answer = Result<Object, RpcError>;

pub struct Peer {
    /// Unguessable, since it stands for the session's filters.
    pub id: ByteString,
    /// Fires when the client can send nothing more.
    pub hung_up: CancellationToken,
    /// Fires when the client goes on from `initialize`. Until then it must be sent nothing else.
    pub is_greeted: CancellationToken,
    pub roots_changed: watch::Sender<()>,
    /// As `logging/setLevel` set it.
    pub log_level: Mutex<Option<Level>>,
    /// The fingerprints of the lists, as the session last heard of them.
    pub known_lists: Mutex<Option<[u64; 3]>>,
    /// The tasks that relay each resource's updates, by its URI.
    pub subscriptions: Mutex<HashMap<String, AbortOnDropHandle<()>>>,
    /// Where messages go that belong to no request.
    pub push: Mutex<Option<Outbox>>,
    agreement: OnceLock<(Revision, Json)>,
    in_flight: Mutex<InFlight>,
}

#[derive(Default)]
struct InFlight {
    next_serial: u64,
    /// Keyed by a serial number, since a client may use one id for several requests at once.
    requests: HashMap<u64, (Json, AbortHandle)>,
    questions: HashMap<u64, oneshot::Sender<Answer>>,
}

impl InFlight {
    fn serial(&mut self) -> u64 {
        self.next_serial += 1;
        self.next_serial
    }
}

impl Peer {
    pub fn new(push: Option<Outbox>) -> Arc<Self> {
        Arc::new(Self {
            id: format!("{:032x}", rand::random::<u128>()).into(),
            hung_up: CancellationToken::new(),
            roots_changed: watch::Sender::default(),
            log_level: Mutex::default(),
            known_lists: Mutex::default(),
            subscriptions: Mutex::default(),
            push: Mutex::new(push),
            agreement: OnceLock::new(),
            // At random, so that an answer meant for an earlier connection fits no question.
            in_flight: Mutex::new(InFlight {
                next_serial: rand::random_range(0..1 << 30),
                ..InFlight::default()
            }),
            is_greeted: CancellationToken::new(),
        })
    }

    /// Records what `initialize` agreed on.
    pub fn begin(&self, revision: Revision, params: &Object) {
        self.agreement.get_or_init(|| (revision, input::relayed(params.get("capabilities"))));
    }

    pub fn revision(&self) -> Option<Revision> {
        self.agreement.get().map(|(revision, _)| *revision)
    }

    pub fn capabilities(&self) -> Option<&Json> {
        self.agreement.get().map(|(_, capabilities)| capabilities)
    }

    /// Returns the id of the legacy session, if `initialize` has begun one.
    pub fn session(&self) -> Option<ByteString> {
        self.revision().map(|_| self.id.clone())
    }

    /// Sends a notification outside any request. A client that doesn't read loses it.
    pub fn notify(&self, method: &'static str, params: &Object) {
        if let Some(push) = self.push.lock().as_ref().filter(|_| self.is_greeted.is_cancelled()) {
            let _ = push.try_send(encode_notification(method, params));
        }
    }

    /// Asks a legacy client for input, on a request's `outbox` or else on the push stream.
    ///
    /// Dropping this withdraws the question.
    pub async fn ask(&self, outbox: Option<Outbox>, kind: input::Kind, params: &Object) -> Answer {
        let gone = || RpcError::new(Code::Internal, "The client has no stream open, or has left");
        let outbox = outbox.filter(|outbox| !outbox.is_closed());
        let outbox = outbox.or_else(|| self.push.lock().clone()).ok_or_else(gone)?;
        let (answer, answered) = oneshot::channel();
        let id = {
            let mut in_flight = self.in_flight.lock();
            if in_flight.questions.len() >= MAX_QUESTIONS {
                return Err(RpcError::new(
                    Code::Internal,
                    "The client has too many questions open",
                ));
            }
            let id = in_flight.serial();
            in_flight.questions.insert(id, answer);
            id
        };
        let _unless_answered = Withdraw { peer: self, outbox: &outbox, id };
        let exchange = async {
            self.is_greeted.cancelled().await;
            outbox.send(encode_request(id, kind.method(), params)).await.ok()?;
            answered.await.ok()
        };
        self.hung_up.run_until_cancelled(exchange).await.flatten().ok_or_else(gone)?
    }

    pub fn take_answer(&self, id: &Json, answer: Answer) {
        let question = id.decode().ok().and_then(|id| self.in_flight.lock().questions.remove(&id));
        if let Some(question) = question {
            let _ = question.send(answer);
        }
    }

    /// Cancels a request, unless its id is ambiguous: the wrong call must not be stopped.
    pub fn cancel(&self, id: &Json) {
        let in_flight = self.in_flight.lock();
        let mut matching = in_flight.requests.values().filter(|(other, _)| other == id);
        if let (Some((_, handle)), None) = (matching.next(), matching.next()) {
            handle.abort();
        }
    }

    pub fn cancel_all(&self) {
        self.in_flight.lock().requests.values().for_each(|(_, handle)| handle.abort());
    }

    pub fn track(self: Arc<Self>, id: Json) -> Tracking {
        let (handle, registration) = AbortHandle::new_pair();
        let mut in_flight = self.in_flight.lock();
        let serial = in_flight.serial();
        in_flight.requests.insert(serial, (id, handle));
        drop(in_flight);
        Tracking { registration, entry: Entry { peer: self, serial } }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.hung_up.cancel();
    }
}

struct Withdraw<'a> {
    peer: &'a Peer,
    outbox: &'a Outbox,
    id: u64,
}

impl Drop for Withdraw<'_> {
    fn drop(&mut self) {
        if self.peer.in_flight.lock().questions.remove(&self.id).is_some() {
            let params = Object::default().with("requestId", Value::from(self.id));
            let _ = self.outbox.try_send(encode_notification("notifications/cancelled", &params));
        }
    }
}

pub struct Tracking {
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
