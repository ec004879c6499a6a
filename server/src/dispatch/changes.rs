//! Tells a client when its list of tools changes.

use std::future::ready;
use std::hash::Hash;
use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use serde_json::json;
use xxhash_rust::xxh3::Xxh3Default;

use super::{Dispatcher, Exchange, Peer, gate};
use crate::caller::Caller;
use crate::catalog::{Catalog, Snapshot};
use crate::protocol::{Object, Request, RpcError, encode_notification, meta};

const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

impl Dispatcher {
    /// Returns the notifications that a legacy session is sent unasked, starting with any change
    /// that it missed while it had no stream open.
    pub fn announcements(
        self: &Arc<Self>,
        caller: Caller,
        peer: Arc<Peer>,
    ) -> impl Stream<Item = String> + use<> {
        let changes = fingerprints(&self.catalog, caller)
            .filter(move |&listed| ready(peer.learns_of(listed)));
        changes.map(|_| encode_notification(TOOLS_CHANGED, &Object::default()))
    }

    /// Serves a modern subscription, until the hub closes its streams.
    pub(super) async fn listen(
        &self,
        request: Request,
        exchange: Exchange,
    ) -> Result<Object, RpcError> {
        let wanted = request
            .params
            .object("notifications")
            .ok_or_else(|| RpcError::invalid_params("params.notifications must be an object"))?;
        let outbox = exchange.outbox.ok_or_else(|| {
            RpcError::invalid_request("subscriptions/listen needs Accept: text/event-stream")
        })?;
        let tagged = Object::default()
            .with("_meta", Object::default().with(meta::SUBSCRIPTION_ID, request.id));
        let wants_tools = wanted.flag("toolsListChanged") == Some(true);
        let granted = if wants_tools { json!({ "toolsListChanged": true }) } else { json!({}) };

        let acknowledgement = encode_notification(
            "notifications/subscriptions/acknowledged",
            &tagged.clone().with("notifications", granted),
        );
        let mut known = fingerprint(&self.catalog.current(), &exchange.caller);
        let changes = fingerprints(&self.catalog, exchange.caller).filter(|&listed| {
            ready(wants_tools && std::mem::replace(&mut known, listed) != listed)
        });
        let messages = stream::iter([acknowledgement])
            .chain(changes.map(|_| encode_notification(TOOLS_CHANGED, &tagged)));
        messages
            .take_until(self.closing.cancelled())
            .for_each(async |message| _ = outbox.send(message).await)
            .await;
        Ok(tagged)
    }
}

/// Covers only what the caller can see, so that a change to a hidden tool leaves no trace.
pub(super) fn fingerprint(catalog: &Snapshot, caller: &Caller) -> u64 {
    let mut hasher = Xxh3Default::new();
    gate::visible_tools(catalog, caller)
        .for_each(|tool| (tool.name(), tool.definition.fingerprint).hash(&mut hasher));
    hasher.digest()
}

/// Yields the fingerprint now, and after each change to the catalog.
fn fingerprints(catalog: &Catalog, caller: Caller) -> impl Stream<Item = u64> + use<> {
    let mut catalog = catalog.watch();
    catalog.mark_changed();
    stream::unfold((catalog, caller), async |(mut catalog, caller)| {
        catalog.changed().await.ok()?;
        let listed = fingerprint(&catalog.borrow(), &caller);
        Some((listed, (catalog, caller)))
    })
}
