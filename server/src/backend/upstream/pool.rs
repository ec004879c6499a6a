//! Decides which callers share a connection.

use std::sync::Arc;

use hashlink::LinkedHashMap;
use parking_lot::Mutex;

use super::handshake::Owner;
use super::session::Session;
use super::settings::Settings;
use super::slot::{Lease, Slot};
use crate::backend::Failure;
use crate::caller::{Principal, Requester, SessionKey};
use crate::config::Sharing;

/// No connection crosses principals, since a server may keep state between calls.
#[derive(Clone, Eq, Hash, PartialEq)]
struct Key {
    principal: Principal,
    session: Option<SessionKey>,
    /// Which of a pool's connections.
    index: usize,
}

/// The connection that lists the server. On a hub without auth, it takes the calls too.
const LISTER: Key = Key { principal: Principal::ANONYMOUS, session: None, index: 0 };

pub struct Pool {
    settings: Arc<Settings>,
    /// Least recently used first.
    slots: Mutex<LinkedHashMap<Key, Arc<Slot>>>,
}

impl Pool {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, slots: Mutex::default() }
    }

    pub fn lister(&self) -> Result<Lease, Failure> {
        self.take(&mut self.slots.lock(), LISTER, || None).map(Slot::lease_unnoticed)
    }

    pub fn running_lister(&self) -> Option<Arc<Session>> {
        self.slots.lock().get(&LISTER)?.running()
    }

    /// Whether the connection that lists the server was stopped for want of use.
    pub fn is_at_rest(&self) -> bool {
        self.slots.lock().get(&LISTER).is_none_or(|slot| slot.is_at_rest())
    }

    /// Returns the requester's slot, unless it has none yet.
    pub fn existing(&self, requester: &Requester) -> Option<Arc<Slot>> {
        self.slots.lock().get(&self.key(requester)).cloned()
    }

    pub fn lease(&self, requester: &Requester) -> Result<Lease, Failure> {
        let (mut key, config) = (self.key(requester), &self.settings.config);
        let mut slots = self.slots.lock();
        if config.sharing == Sharing::Pooled {
            // The first of the least busy, so that a pool grows only under load.
            let load = |&index: &usize| {
                slots.get(&Key { index, ..key.clone() }).map_or(0, |slot| slot.load())
            };
            let size = config.pool_size.0.min(self.settings.max_connections);
            key.index = (0..size).min_by_key(load).unwrap_or(0);
        }
        let is_owned =
            key.session.as_ref().is_some_and(|session| *session != SessionKey::Principal);
        // A named session outlasts the connection that it began on.
        let ends_with_peer = matches!(key.session, Some(SessionKey::Legacy(_)));
        let owner =
            || is_owned.then(|| Owner { ends_with_peer, ..Owner::of(requester.peer.as_ref()) });
        self.take(&mut slots, key, owner).map(Slot::lease)
    }

    fn key(&self, requester: &Requester) -> Key {
        let (config, caller) = (&self.settings.config, &requester.caller);
        let is_dedicated =
            config.sharing == Sharing::Dedicated && self.settings.sole_client.is_none();
        Key {
            principal: if config.share_across_principals && !is_dedicated {
                Principal::ANONYMOUS
            } else {
                caller.principal.clone()
            },
            session: is_dedicated.then(|| caller.session_key()),
            index: 0,
        }
    }

    fn take(
        &self,
        slots: &mut LinkedHashMap<Key, Arc<Slot>>,
        key: Key,
        owner: impl FnOnce() -> Option<Owner>,
    ) -> Result<Arc<Slot>, Failure> {
        if let Some(slot) = slots.to_back(&key) {
            return Ok(slot.clone());
        }
        slots.retain(|key, slot| *key == LISTER || slot.is_in_use() || slot.running().is_some());
        let limit = self.settings.max_connections;
        if slots.len() >= limit {
            let idle = slots.iter().find(|(_, slot)| !slot.is_in_use()).map(|(key, _)| key.clone());
            let setting =
                if self.settings.remote.is_some() { "sessions" } else { "processes_per_server" };
            let full = || {
                Failure::Other(format!(
                    "all {limit} of its connections are busy (hub.limits.{setting})"
                ))
            };
            slots.remove(&idle.ok_or_else(full)?);
        }
        let slot = Slot::new(self.settings.clone(), key == LISTER, owner());
        slots.insert(key, slot.clone());
        Ok(slot)
    }
}
