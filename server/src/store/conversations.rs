//! What the hub knows of each session: its budget, its recent calls, and what it has been sent.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use scp_filter::{Budget, DeliveryLog};

use super::FairCache;
use super::ledger::Ledger;
use crate::caller::{Caller, Principal, SessionKey};
use crate::config::{Config, Dedup};

const RECENT_CALLS: usize = 4;

pub struct Conversation {
    pub ledger: Arc<Ledger>,
    /// Present where dedup is on.
    pub delivered: Option<DeliveryLog>,
    /// Absent where the session is a whole principal, whose calls may be unrelated.
    recent: Option<Mutex<VecDeque<String>>>,
    /// How often each tool was called, where its list adapts to that.
    pub usage: Mutex<HashMap<String, u32>>,
    pub chunks_stored: AtomicUsize,
    pub chunks_fetched: AtomicUsize,
}

impl Conversation {
    /// Remembers what a call or search was about.
    pub fn note(&self, topic: impl FnOnce() -> String) {
        if let Some(recent) = &self.recent {
            let topic = topic();
            let mut recent = recent.lock();
            recent.truncate(RECENT_CALLS - 1);
            recent.push_front(topic);
        }
    }

    /// Returns the recent topics, newest first.
    pub fn recent_topics(&self) -> Vec<String> {
        self.recent
            .as_ref()
            .map(|recent| recent.lock().iter().cloned().collect())
            .unwrap_or_default()
    }

    pub fn reset(&self) {
        self.ledger.reset();
        self.delivered.iter().for_each(DeliveryLog::clear);
        self.chunks_stored.store(0, Ordering::Relaxed);
        self.chunks_fetched.store(0, Ordering::Relaxed);
    }
}

pub struct Conversations {
    open: FairCache<SessionKey, Arc<Conversation>>,
    /// Kept apart, so that opening many sessions can't evict them. There is one for a profile at
    /// most.
    held: Mutex<HashMap<Principal, Arc<Ledger>>>,
    default_limit: Option<usize>,
    floor: Budget,
    timeout: Duration,
    dedup: Dedup,
}

impl Conversations {
    pub fn new(config: &Config) -> Self {
        let timeout = config.hub.session_timeout_secs.0;
        Self {
            open: FairCache::new(config.hub.limits.sessions.0, timeout),
            held: Mutex::default(),
            default_limit: config.hub.defaults.token_budget_per_session.map(|limit| limit.0),
            floor: config.filter.short_circuit_below_tokens,
            timeout,
            dedup: config.filter.dedup,
        }
    }

    pub fn of(&self, caller: &Caller) -> Arc<Conversation> {
        self.open.get_or_insert(&caller.principal, caller.session_key(), 1, || {
            Arc::new(self.start(caller))
        })
    }

    /// Whether the caller's profile keeps it from lifting its budget.
    pub fn holds_budget_of(&self, caller: &Caller) -> bool {
        caller.profile.as_ref().is_some_and(|profile| !profile.allow_budget_reset)
            && self.limit_of(caller).is_some()
    }

    pub fn sweep(&self) {
        self.open.sweep();
    }

    fn limit_of(&self, caller: &Caller) -> Option<usize> {
        let own = caller.profile.as_ref().and_then(|profile| profile.token_budget_per_session);
        own.map(|limit| limit.0).or(self.default_limit)
    }

    fn start(&self, caller: &Caller) -> Conversation {
        let new_ledger = || Arc::new(Ledger::new(self.limit_of(caller), self.floor, self.timeout));
        let ledger = match self.holds_budget_of(caller) {
            true => {
                self.held.lock().entry(caller.principal.clone()).or_insert_with(new_ledger).clone()
            }
            false => new_ledger(),
        };
        let dedups = match self.dedup {
            Dedup::Explicit => caller.session().is_some(),
            Dedup::Always => true,
            Dedup::Off => false,
        };
        Conversation {
            ledger,
            delivered: dedups.then(|| DeliveryLog::new(self.floor.tokens())),
            recent: (caller.session_key() != SessionKey::Principal).then(Mutex::default),
            usage: Mutex::default(),
            chunks_stored: AtomicUsize::new(0),
            chunks_fetched: AtomicUsize::new(0),
        }
    }
}
