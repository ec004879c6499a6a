//! One place for a connection: opened on demand, and again after it ends.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio::time::Instant;

use super::handshake::{Handshake, Owner};
use super::session::Session;
use super::settings::Settings;
use super::supervisor;
use crate::backend::Failure;
use crate::backoff::Backoff;
use crate::protocol::Object;

/// A subscriber that falls further behind loses the oldest.
const QUEUED_UPDATES: usize = 64;

/// All who need the connection meanwhile wait for this one attempt.
type Opening = Shared<BoxFuture<'static, Result<Arc<Session>, Failure>>>;

pub struct Slot {
    pub settings: Arc<Settings>,
    pub is_lister: bool,
    pub owner: Option<Owner>,
    pub updates: broadcast::Sender<Object>,
    pub restarts: Mutex<Backoff>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    opening: Option<Opening>,
    leases: usize,
    /// Those of the leases that are for clients' requests.
    calls: usize,
    /// When a client's request last ended.
    last_used: Option<Instant>,
    /// How many subscribers each URI has.
    subscribers: BTreeMap<String, usize>,
}

impl State {
    fn is_in_use(&self) -> bool {
        self.leases > 0 || !self.subscribers.is_empty()
    }
}

impl Slot {
    pub fn new(settings: Arc<Settings>, is_lister: bool, owner: Option<Owner>) -> Arc<Self> {
        let (updates, restarts) =
            (broadcast::Sender::new(QUEUED_UPDATES), Mutex::new(Backoff::new()));
        Arc::new(Self { settings, is_lister, owner, updates, restarts, state: Mutex::default() })
    }

    pub fn lease(self: Arc<Self>) -> Lease {
        self.state.lock().calls += 1;
        let mut lease = self.lease_unnoticed();
        lease.is_use = true;
        lease
    }

    /// For the hub's own requests, which don't keep a server from counting as idle.
    pub fn lease_unnoticed(self: Arc<Self>) -> Lease {
        self.state.lock().leases += 1;
        Lease { slot: self, is_use: false }
    }

    pub fn load(&self) -> usize {
        self.state.lock().calls
    }

    pub fn is_in_use(&self) -> bool {
        self.state.lock().is_in_use()
    }

    pub fn is_at_rest(&self) -> bool {
        self.state.lock().opening.is_none()
    }

    pub fn last_used(&self) -> Option<Instant> {
        self.state.lock().last_used
    }

    pub fn running(&self) -> Option<Arc<Session>> {
        let state = self.state.lock();
        state.opening.as_ref()?.peek()?.as_ref().ok().filter(|session| session.is_open()).cloned()
    }

    /// Stops the connection, unless it is in use. The next request opens it again.
    pub fn rest(&self) -> bool {
        let mut state = self.state.lock();
        let is_free = !state.is_in_use();
        let stopped = state.opening.take_if(|_| is_free);
        drop((state, stopped));
        is_free
    }

    pub async fn session(self: &Arc<Self>) -> Result<Arc<Session>, Failure> {
        let opening = {
            let mut state = self.state.lock();
            match state.opening.as_ref().map(|opening| (opening, opening.peek())) {
                Some((_, Some(Ok(session)))) if session.is_open() => return Ok(session.clone()),
                Some((opening, None)) => opening.clone(),
                _ => {
                    // A process that is starting counts toward the limit, even if its caller gives up.
                    state.leases += 1;
                    state
                        .opening
                        .insert(Self::open(Lease { slot: self.clone(), is_use: false }))
                        .clone()
                }
            }
        };
        opening.await
    }

    pub fn subscribed_uris(&self) -> BTreeSet<String> {
        self.state.lock().subscribers.keys().cloned().collect()
    }

    /// Counts a subscriber to `uri`, until the subscription is dropped.
    pub fn subscription(self: &Arc<Self>, uri: &str) -> Subscription {
        *self.state.lock().subscribers.entry(uri.to_owned()).or_default() += 1;
        Subscription { slot: self.clone(), uri: uri.to_owned() }
    }

    fn open(slot: Lease) -> Opening {
        let opening = async move {
            let handshake = Handshake {
                settings: &slot.settings,
                updates: &slot.updates,
                owner: slot.owner.clone(),
            };
            let session = Arc::new(Session::new(handshake.run().await?));
            let _ = session.subscribe_to(|| slot.subscribed_uris()).await;
            tokio::spawn(supervisor::supervise(&slot, &session));
            Ok(session)
        };
        // A task of its own too, so that a call that gives up doesn't end a slow start.
        let opening = opening.boxed().shared();
        tokio::spawn(opening.clone().map(drop));
        opening
    }
}

/// Keeps a slot from being stopped or evicted.
pub struct Lease {
    slot: Arc<Slot>,
    is_use: bool,
}

impl Deref for Lease {
    type Target = Arc<Slot>;

    fn deref(&self) -> &Arc<Slot> {
        &self.slot
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.slot.state.lock();
        state.leases -= 1;
        if self.is_use {
            state.calls -= 1;
            state.last_used = Some(Instant::now());
        }
    }
}

pub struct Subscription {
    slot: Arc<Slot>,
    uri: String,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut state = self.slot.state.lock();
        state.subscribers.entry(self.uri.clone()).and_modify(|count| *count -= 1);
        state.subscribers.retain(|_, count| *count > 0);
        drop(state);
        if let (Some(session), Ok(runtime)) =
            (self.slot.running(), tokio::runtime::Handle::try_current())
        {
            let slot = self.slot.clone();
            runtime.spawn(async move { session.subscribe_to(|| slot.subscribed_uris()).await });
        }
    }
}
