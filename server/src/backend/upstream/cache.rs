//! Recent results of one server's read-only tools.

use std::time::Duration;

use hashlink::LruCache;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::backend::{Effect, Forward};
use crate::caller::{Caller, Principal, SessionKey};
use crate::config::CacheSection;
use crate::protocol::{Json, Object, input};

/// Bounds the cache's memory, together with its number of entries.
const MAX_ENTRY_BYTES: usize = 1 << 20;

#[derive(Eq, Hash, PartialEq)]
pub struct Key(Principal, Option<SessionKey>, String);

pub struct Cache {
    lifetime: Duration,
    /// Whether each session has a server of its own, with its own state.
    is_per_session: bool,
    state: Mutex<State>,
}

struct State {
    entries: LruCache<Key, (Object, Instant)>,
    writes_running: usize,
    /// Rises whenever what was read before may have gone stale.
    generation: u64,
    stats: CacheStats,
}

#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct CacheStats {
    hits: u64,
    misses: u64,
    entries: usize,
}

pub enum Lookup<'a> {
    Hit(Object),
    Miss(Ticket<'a>),
}

/// Held while a request runs.
pub struct Ticket<'a> {
    cache: &'a Cache,
    read: Option<(Key, u64)>,
    is_write: bool,
}

impl Cache {
    pub fn new(config: &CacheSection, is_per_session: bool) -> Self {
        let state = State {
            entries: LruCache::new(config.max_entries.0),
            writes_running: 0,
            generation: 0,
            stats: CacheStats::default(),
        };
        Self {
            lifetime: Duration::from_millis(config.ttl_ms.into()),
            is_per_session,
            state: Mutex::new(state),
        }
    }

    pub fn look_up(&self, request: &Forward, caller: &Caller) -> Lookup<'_> {
        let is_write = request.effect != Effect::Read;
        let is_repeat =
            request.params.get(input::RESPONSES).or(request.params.get(input::STATE)).is_some();
        let key = (request.method == "tools/call" && !is_write && !is_repeat).then(|| {
            let session = self.is_per_session.then(|| caller.session_key());
            Key(caller.principal.clone(), session, Json::from(request.params.clone()).to_string())
        });
        let mut state = self.state.lock();
        if is_write {
            state.writes_running += 1;
            state.clear();
        }
        let found = key.as_ref().and_then(|key| state.entries.get(key));
        if let Some((result, _)) =
            found.filter(|(_, stored)| stored.elapsed() < self.lifetime).cloned()
        {
            state.stats.hits += 1;
            return Lookup::Hit(result);
        }
        state.stats.misses += u64::from(key.is_some());
        Lookup::Miss(Ticket { cache: self, read: key.map(|key| (key, state.generation)), is_write })
    }

    pub fn stats(&self) -> CacheStats {
        let state = self.state.lock();
        CacheStats { entries: state.entries.len(), ..state.stats }
    }

    pub fn clear(&self) {
        self.state.lock().clear();
    }
}

impl State {
    fn clear(&mut self) {
        self.entries.clear();
        self.generation += 1;
    }
}

impl Ticket<'_> {
    /// Keeps a result, unless a write overlapped its call.
    pub fn keep(mut self, result: &Object) {
        let mut state = self.cache.state.lock();
        if let Some((key, generation)) = self.read.take()
            && (generation, 0) == (state.generation, state.writes_running)
            && result.flag("isError") != Some(true)
            && !input::is_required(result)
            && key.2.len() + result.written_len() <= MAX_ENTRY_BYTES
        {
            state.entries.insert(key, (result.detached(), Instant::now()));
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        if self.is_write {
            let mut state = self.cache.state.lock();
            state.writes_running -= 1;
            state.clear();
        }
    }
}
