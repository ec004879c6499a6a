//! Watches one open connection: pings it, stops it when idle, and replaces it when it dies.

use std::future::pending;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::connection::Link;
use super::session::Session;
use super::slot::Slot;
use crate::protocol::{Object, encode_notification};

const PING_INTERVAL: Duration = Duration::from_secs(30);
const MISSED_PINGS_ALLOWED: usize = 1;

/// How soon to look again at a connection that should stop, but is in use.
const RECHECK: Duration = Duration::from_millis(250);

/// Holds neither strongly, since dropping them is what stops a server.
pub fn supervise(slot: &Arc<Slot>, session: &Arc<Session>) -> impl Future<Output = ()> + use<> {
    let (link, weak_slot, session) =
        (session.link().clone(), Arc::downgrade(slot), Arc::downgrade(session));
    let owner = slot.owner.as_ref().filter(|owner| owner.ends_with_peer);
    let owner_left = owner.map(|owner| owner.peer.upgrade().map(|peer| peer.hung_up.clone()));
    async move {
        let released = async {
            match owner_left {
                Some(Some(left)) => left.cancelled().await,
                Some(None) => {}
                None => pending().await,
            }
            while weak_slot.upgrade().is_some_and(|slot| !slot.rest()) {
                sleep(RECHECK).await;
            }
        };
        tokio::select! {
            biased;
            () = link.stop.cancelled() => return,
            () = released => return,
            _ = rest_when_idle(&weak_slot, link.settings.idle_timeout) => return,
            () = link.retired.cancelled() => {}
            _ = ping(&weak_slot, &session, &link) => {}
            _ = relay_roots_changes(&link) => {}
        }
        link.settings.stop.run_until_cancelled(replace(&weak_slot)).await;
    }
}

async fn rest_when_idle(slot: &Weak<Slot>, patience: Option<Duration>) -> Option<()> {
    let Some(patience) = patience else { return pending().await };
    let opened = Instant::now();
    loop {
        let due = slot.upgrade()?.last_used().map_or(opened, |used| used.max(opened)) + patience;
        if due <= Instant::now() && slot.upgrade()?.rest() {
            return Some(());
        }
        sleep_until(due.max(Instant::now() + RECHECK)).await;
    }
}

/// Resolves when the server is given up.
async fn ping(slot: &Weak<Slot>, session: &Weak<Session>, link: &Link) -> Option<()> {
    let interval = link.settings.config.timeouts.ping_secs.map_or(PING_INTERVAL, |secs| secs.0);
    let mut missed = 0;
    while missed <= MISSED_PINGS_ALLOWED {
        sleep(interval).await;
        // A server with one thread answers nothing while it works.
        let is_fine = slot.upgrade()?.load() > 0
            || session.upgrade()?.answers_ping().await
            || slot.upgrade()?.load() > 0;
        missed = if is_fine { 0 } else { missed + 1 };
    }
    tracing::warn!(server = link.settings.config.name, "a server stopped answering pings");
    link.close("it stopped answering pings");
    link.stop.cancel();
    Some(())
}

async fn relay_roots_changes(link: &Link) {
    if let Some(mut changes) =
        link.owner.get().and_then(Weak::upgrade).map(|peer| peer.roots_changed.subscribe())
    {
        while changes.changed().await.is_ok() {
            link.send(encode_notification("notifications/roots/list_changed", &Object::default()))
                .await;
        }
    }
    pending().await
}

/// Reopens a connection that is needed before the next call: for its lists, or its subscribers.
async fn replace(slot: &Weak<Slot>) -> Option<()> {
    if let Some(slot) = slot.upgrade().filter(|slot| slot.is_lister && !slot.settings.config.lazy) {
        slot.settings.changed.notify_one();
    }
    while !slot.upgrade()?.subscribed_uris().is_empty() {
        let pause = slot.upgrade()?.restarts.lock().next_pause();
        sleep(pause).await;
        slot.upgrade()?.session().await.err()?;
    }
    None
}
