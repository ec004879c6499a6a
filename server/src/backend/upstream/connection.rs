//! JSON-RPC on one connection: many calls at once, under ids that the hub mints.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, broadcast};
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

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
    is_cancellable: bool,
}

#[derive(Default)]
pub(super) struct CallState {
    /// Absent for the hub's own requests.
    pub context: Option<Context>,
    /// The questions yet to be put to the client.
    pub asks: Vec<Ask>,
    /// The ids of all questions that the server still waits for.
    pub unanswered: Vec<Json>,
    /// Whether its client is away, answering questions.
    pub is_parked: bool,
    /// A capability that the server wanted and the client lacks.
    pub undeclared: Option<Json>,
    /// Whether to give an interim result even without a question of its own.
    pub must_yield: bool,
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
        let call = Arc::new(Call { is_cancellable, ..Call::default() });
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
        Ok(InFlight { link: self.clone(), id, call, exchange })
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
        let (call, is_last) = (calls.open.remove(&id), calls.open.is_empty());
        if call.is_none() {
            calls.abandoned.retain(|(other, ..)| *other != id);
        }
        drop(calls);
        let outcome = outcome.map_err(|failure| match failure {
            Failure::Refused(error) => Failure::Refused(self.settings.without_secrets(error)),
            other => other,
        });
        call.inspect(|call| call.finish(outcome, is_last));
    }

    /// Fails the requests in flight.
    pub fn fail_all(&self, cause: &str) {
        let open: Vec<_> = self.calls.lock().open.keys().copied().collect();
        for call in open.into_iter().filter_map(|id| self.abandon(id)) {
            call.finish(Err(Failure::Unanswered(cause.to_owned())), true);
        }
    }

    /// Stops waiting for a call that the server hasn't answered, and tells the server so.
    fn abandon(&self, id: u64) -> Option<Arc<Call>> {
        let mut calls = self.calls.lock();
        let call = calls.open.remove(&id)?;
        if let Some(context) = &call.state.lock().context {
            let expired = calls.abandoned.partition_point(|(.., at)| at.elapsed() >= STILL_RUNNING);
            calls.abandoned.drain(..expired);
            calls.abandoned.push((id, context.requester.client(), Instant::now()));
        }
        if call.is_cancellable && calls.closed.is_none() && self.wire.cancels_by_notification() {
            let params = Object::default().with("requestId", Value::from(id));
            self.send_unawaited(encode_notification("notifications/cancelled", &params));
        }
        Some(call)
    }

    /// Fails the requests in flight and all later ones.
    pub fn close(&self, cause: &str) {
        self.calls.lock().closed.get_or_insert_with(|| cause.to_owned());
        self.retired.cancel();
        self.fail_all(cause);
    }
}

impl Call {
    /// Unless it `is_last` on its connection, a question that came with it may be another call's.
    fn finish(&self, outcome: Outcome, is_last: bool) {
        let mut state = self.state.lock();
        state.answer = Some(outcome);
        if is_last {
            state.withdraw(|_| true);
        }
        drop(state);
        self.wake.notify_one();
    }
}

impl CallState {
    /// Takes back the questions that the server no longer waits for, even from before the client.
    pub fn withdraw(&mut self, is_moot: impl Fn(&Json) -> bool) {
        let is_any = self.unanswered.extract_if(.., |id| is_moot(id)).count() > 0;
        if let Some(context) = self.context.as_ref().filter(|_| is_any && self.is_parked) {
            context.requester.questions_changed.notify_one();
        }
    }
}

/// A request that was sent. Dropping it cancels it.
pub struct InFlight {
    link: Arc<Link>,
    id: u64,
    call: Arc<Call>,
    /// Its own HTTP exchange, which runs in the caller's task.
    exchange: Option<BoxFuture<'static, ()>>,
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
        // Before the answer, since a question may be for another of the client's calls.
        if (std::mem::take(&mut state.must_yield) && state.answer.is_none())
            || !state.asks.is_empty()
        {
            state.is_parked = true;
            return Some(Event::Asked(std::mem::take(&mut state.asks)));
        }
        if std::mem::take(&mut state.is_acknowledged) {
            return Some(Event::Acknowledged);
        }
        state.answer.take().map(Event::Answered)
    }

    /// Returns an event to the front of the line.
    pub fn put_back(&self, outcome: Outcome) {
        self.call.finish(outcome, false);
    }

    pub fn undeclared_capability(&self) -> Option<Json> {
        self.call.state.lock().undeclared.take()
    }

    /// Sends what the server says from now on to the request that has taken this one over.
    pub fn hand_to(&self, context: Context) {
        let mut state = self.call.state.lock();
        (state.context, state.is_parked, state.must_yield) = (Some(context), false, false);
    }

    pub fn still_waits_for(&self, ask: &Ask) -> bool {
        self.call.state.lock().unanswered.contains(&ask.id)
    }

    pub fn note_answered(&self, ask: &Ask) {
        self.call.state.lock().unanswered.retain(|id| *id != ask.id);
    }

    /// Keeps reading its HTTP response while nobody waits for its next event.
    pub fn read_in_background(&mut self) {
        let task =
            self.exchange.take().map(|exchange| AbortOnDropHandle::new(tokio::spawn(exchange)));
        self.exchange = task.map(|task| task.map(drop).boxed());
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.link.abandon(self.id);
    }
}
