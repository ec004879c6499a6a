//! Tells a client when its list of tools changes.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::{Dispatcher, Exchange};
use crate::caller::Caller;
use crate::protocol::{Object, Request, Revision, RpcError, encode_notification, meta};

const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

impl Dispatcher {
    /// Returns the notifications that a legacy session is sent unasked.
    pub fn announcements(self: &Arc<Self>, caller: Caller) -> impl Stream<Item = String> + use<> {
        tool_changes(self.clone(), caller)
            .map(|()| encode_notification(TOOLS_CHANGED, &Object::default()))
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
        let changes =
            tool_changes(self, exchange.caller).filter(|()| std::future::ready(wants_tools));
        let messages = stream::iter([acknowledgement])
            .chain(changes.map(|()| encode_notification(TOOLS_CHANGED, &tagged)));
        messages
            .take_until(self.closing.cancelled())
            .for_each(async |message| _ = outbox.send(message).await)
            .await;
        Ok(tagged)
    }
}

/// Yields only when the caller's own list differs: a change to a hidden tool leaves no trace.
fn tool_changes<D: std::ops::Deref<Target = Dispatcher>>(
    dispatcher: D,
    caller: Caller,
) -> impl Stream<Item = ()> {
    let fingerprint = |dispatcher: &Dispatcher, caller: &Caller| {
        xxh3_64(dispatcher.listed_tools(caller, Revision::MODERN).as_str().as_bytes())
    };
    let catalog = dispatcher.catalog.watch();
    let listed = fingerprint(&dispatcher, &caller);
    stream::unfold(
        (dispatcher, caller, catalog, listed),
        move |(dispatcher, caller, mut catalog, before)| async move {
            loop {
                catalog.changed().await.ok()?;
                let listed = fingerprint(&dispatcher, &caller);
                if listed != before {
                    return Some(((), (dispatcher, caller, catalog, listed)));
                }
            }
        },
    )
}
