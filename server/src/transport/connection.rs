//! A client that stays connected, with many calls at once and one stream of messages back.

use std::sync::Arc;

use axum::http::StatusCode;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, TryAcquireError, mpsc};

use super::{Endpoint, Rejection};
use crate::caller::{Caller, ClientFilters, Outbox, Peer};
use crate::dispatch::Exchange;
use crate::protocol::{Payload, RpcError};

pub const QUEUED_MESSAGES: usize = 64;

/// Further requests are refused. Making them wait would hold up the cancellations behind them.
const MAX_CALLS: u32 = 1024;

pub struct Connection {
    pub caller: Caller,
    pub peer: Arc<Peer>,
    pub outbox: Outbox,
    endpoint: Arc<Endpoint>,
    calls: Arc<Semaphore>,
    _place: OwnedSemaphorePermit,
}

impl Endpoint {
    /// Returns a connection and the messages to send on it. Dropping those cancels its calls.
    ///
    /// The messages end when the hub closes its streams and the calls in flight are answered.
    pub(super) fn connect(
        self: &Arc<Self>,
        caller: Caller,
    ) -> Result<(Connection, impl Stream<Item = String> + use<>), Rejection> {
        let full = |_| {
            Rejection::new(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("{} connections are open (hub.limits.sessions)", self.limits.sessions.0),
            )
        };
        let place = self.open_connections.clone().try_acquire_owned().map_err(full)?;
        let (outbox, mut queue) = mpsc::channel(QUEUED_MESSAGES);
        let (peer, calls) =
            (Peer::new(Some(outbox.clone())), Arc::new(Semaphore::new(MAX_CALLS as usize)));

        let mut drained = self.clone().drained(calls.clone()).boxed().fuse();
        let replies = stream::poll_fn(move |context| {
            if drained.poll_unpin(context).is_ready() {
                queue.close();
            }
            queue.poll_recv(context)
        });
        let announcements = self.dispatcher.announcements(caller.clone(), peer.clone());
        let outgoing = stream::select(
            replies,
            announcements.take_until(self.dispatcher.closing.clone().cancelled_owned()),
        );
        Ok((
            Connection { caller, peer, outbox, endpoint: self.clone(), calls, _place: place },
            outgoing,
        ))
    }

    async fn drained(self: Arc<Self>, calls: Arc<Semaphore>) {
        self.dispatcher.closing.cancelled().await;
        let _all = tokio::time::timeout(self.shutdown_timeout, calls.acquire_many(MAX_CALLS)).await;
        calls.close();
    }
}

impl Connection {
    /// Starts on a payload, under the connection's filters and any `further` ones.
    pub async fn accept(&self, payload: Payload, further: ClientFilters) {
        let turn = self.turn_for(&payload);
        let mut caller = self.caller.clone();
        caller.filters = caller.filters.narrowed_by(further);
        let outbox = self.outbox.clone();
        let exchange = Exchange {
            caller,
            peer: Some(self.peer.clone()),
            declared: None,
            outbox: Some(outbox.clone()),
            mirrored: None,
        };
        let dispatcher = &self.endpoint.dispatcher;
        let Ok(turn) = turn else {
            let reason = format!(
                "Not run: {MAX_CALLS} requests are in flight on this connection, or the hub is stopping"
            );
            let pending =
                dispatcher.turn_away(payload, exchange, &RpcError::invalid_request(reason));
            if let Some(reply) = pending.await {
                let _ = outbox.send(reply.line).await;
            }
            return;
        };
        let pending = dispatcher.receive(payload, exchange);

        self.endpoint.tasks.spawn(async move {
            tokio::select! {
                biased;
                reply = pending => if let Some(reply) = reply {
                    let _ = outbox.send(reply.line).await;
                },
                () = outbox.closed() => {}
            }
            drop(turn);
        });
    }

    /// Resolves when another request would be accepted.
    pub async fn has_room(&self) {
        let _ = self.calls.acquire().await;
    }

    /// Resolves when every request has been answered.
    pub async fn finished(&self) {
        let _ = self.calls.acquire_many(MAX_CALLS).await;
    }

    fn turn_for(&self, payload: &Payload) -> Result<OwnedSemaphorePermit, TryAcquireError> {
        let requests = match payload {
            Payload::Batch(messages) => u32::try_from(messages.len()).unwrap_or(MAX_CALLS),
            Payload::Single(_) => u32::from(payload.request().is_some()),
        };
        self.calls.clone().try_acquire_many_owned(requests)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.peer.hung_up.cancel();
    }
}
