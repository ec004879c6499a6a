//! JSON-RPC on one connection: many calls at once, under ids that the hub mints.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, broadcast};
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::inbound::{Ask, STILL_RUNNING};
use super::settings::Settings;
use super::wire::Wire;
use crate::backend::{Context, Failure, Forward};
use crate::caller::{ClientId, Peer};
use crate::protocol::{Json, Object, encode_notification, encode_request, meta};

pub type Outcome = Result<Object, Failure>;

/// A link, which stops when this is dropped.
pub struct Connection {
    pub link: Arc<Link>,
    _stop: DropGuard,
}

impl Connection {
    pub fn new(settings: &Arc<Settings>, wire: Wire, updates: &broadcast::Sender<Object>) -> Self {
        let link = Link {
            settings: settings.clone(),
            wire,
            updates: updates.clone(),
            owner: OnceLock::new(),
            stop: settings.stop.child_token(),
            retired: CancellationToken::new(),
            calls: Mutex::default(),
            skipped_lines: AtomicUsize::new(0),
            next_id: AtomicU64::new(1),
        };
        Self { _stop: link.stop.clone().drop_guard(), link: Arc::new(link) }
    }
}

/// What the callers share with the tasks that serve the wire.
pub struct Link {
    pub settings: Arc<Settings>,
    pub wire: Wire,
    /// The parameters of each `notifications/resources/updated`.
    pub updates: broadcast::Sender<Object>,
    /// The client that has this connection to itself, if one has.
    pub owner: OnceLock<Weak<Peer>>,
    pub stop: CancellationToken,
    /// Fires when new requests need a new connection.
    pub retired: CancellationToken,
    pub(super) calls: Mutex<Calls>,
    pub(super) skipped_lines: AtomicUsize,
    next_id: AtomicU64,
}

#[derive(Default)]
pub(super) struct Calls {
    pub open: HashMap<u64, Arc<Call>>,
    /// Clients' calls that were given up, and that the server may still be working on.
    pub abandoned: Vec<(u64, Option<ClientId>, Instant)>,
    /// Why the connection ended.
    closed: Option<String>,
}

#[derive(Default)]
pub(super) struct Call {
    pub state: Mutex<CallState>,
    pub wake: Notify,
}

#[derive(Default)]
pub(super) struct CallState {
    /// Absent for the hub's own requests.
    pub context: Option<Context>,
    pub asks: Vec<Ask>,
    /// A capability that the server wanted and the client lacks.
    pub undeclared: Option<Json>,
    pub is_acknowledged: bool,
    answer: Option<Outcome>,
}

impl Link {
    /// Sends a request. A client's has a `context`.
    pub async fn start(
        self: &Arc<Self>,
        mut request: Forward,
        context: Option<Context>,
    ) -> Result<InFlight, Failure> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        if context.as_ref().is_some_and(Context::wants_progress) {
            request.meta.set(meta::PROGRESS_TOKEN, Value::from(id));
        }
        let departure = self.wire.prepare(&request).await;
        if !request.meta.is_empty() {
            request.params.set("_meta", request.meta);
        }
        let is_cancellable = context.is_some() || request.method == "subscriptions/listen";
        let call = Arc::new(Call::default());
        call.state.lock().context = context;
        {
            let mut calls = self.calls.lock();
            if let Some(cause) = &calls.closed {
                return Err(Failure::Unsent(cause.clone()));
            }
            calls.open.insert(id, call.clone());
        }
        let exchange =
            departure.send(self, id, encode_request(id, request.method, &request.params));
        Ok(InFlight { link: self.clone(), id, call, exchange, is_cancellable })
    }

    /// Returns the result of one of the hub's own requests.
    pub async fn request(self: &Arc<Self>, request: Forward) -> Outcome {
        let mut call = self.start(request, None).await?;
        loop {
            if let Event::Answered(outcome) = call.next().await {
                return outcome;
            }
        }
    }

    pub fn is_awaited(&self, id: u64) -> bool {
        self.calls.lock().open.contains_key(&id)
    }

    pub fn answer(&self, id: u64, outcome: Outcome) {
        let mut calls = self.calls.lock();
        let call = calls.open.remove(&id);
        if call.is_none() {
            calls.abandoned.retain(|(other, ..)| *other != id);
        }
        drop(calls);
        call.inspect(|call| call.finish(outcome));
    }

    /// Fails the requests in flight.
    pub fn fail_all(&self, cause: &str) {
        let open = std::mem::take(&mut self.calls.lock().open);
        open.values().for_each(|call| call.finish(Err(Failure::Unanswered(cause.to_owned()))));
    }

    /// Fails the requests in flight and all later ones.
    pub fn close(&self, cause: &str) {
        self.calls.lock().closed.get_or_insert_with(|| cause.to_owned());
        self.retired.cancel();
        self.fail_all(cause);
    }
}

impl Call {
    fn finish(&self, outcome: Outcome) {
        self.state.lock().answer = Some(outcome);
        self.wake.notify_one();
    }
}

/// A request that was sent. Dropping it cancels it.
pub struct InFlight {
    link: Arc<Link>,
    id: u64,
    call: Arc<Call>,
    /// Its own HTTP exchange, which runs in the caller's task.
    exchange: Option<BoxFuture<'static, ()>>,
    is_cancellable: bool,
}

pub enum Event {
    Answered(Outcome),
    Asked(Vec<Ask>),
    Acknowledged,
}

impl InFlight {
    pub async fn next(&mut self) -> Event {
        loop {
            if let Some(event) = self.take_event() {
                return event;
            }
            let Some(exchange) = &mut self.exchange else {
                self.call.wake.notified().await;
                continue;
            };
            tokio::select! {
                biased;
                () = exchange => self.exchange = None,
                () = self.call.wake.notified() => {}
            }
        }
    }

    fn take_event(&self) -> Option<Event> {
        let mut state = self.call.state.lock();
        // A question may be for another of the client's calls, which would wait for ever.
        if !state.asks.is_empty() {
            return Some(Event::Asked(std::mem::take(&mut state.asks)));
        }
        if std::mem::take(&mut state.is_acknowledged) {
            return Some(Event::Acknowledged);
        }
        state.answer.take().map(Event::Answered)
    }

    /// Returns an event to the front of the line.
    pub fn put_back(&self, outcome: Outcome) {
        self.call.finish(outcome);
    }

    pub fn undeclared_capability(&self) -> Option<Json> {
        self.call.state.lock().undeclared.take()
    }

    /// Sends what the server says from now on to the request that has taken this one over.
    pub fn hand_to(&self, context: Context) {
        self.call.state.lock().context = Some(context);
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let mut calls = self.link.calls.lock();
        if calls.open.remove(&self.id).is_none() {
            return;
        }
        if let Some(context) = &self.call.state.lock().context {
            let expired = calls.abandoned.partition_point(|(.., at)| at.elapsed() >= STILL_RUNNING);
            calls.abandoned.drain(..expired);
            calls.abandoned.push((self.id, context.requester.client(), Instant::now()));
        }
        drop(calls);
        if self.is_cancellable && self.link.wire.cancels_by_notification() {
            let params = Object::default().with("requestId", Value::from(self.id));
            self.link.send_unawaited(encode_notification("notifications/cancelled", &params));
        }
    }
}
