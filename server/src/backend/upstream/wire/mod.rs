//! The ways to reach a server. They only move messages.

mod events;
mod http;
mod process;
mod stdio;
mod websocket;

use std::sync::Arc;

use axum::http::HeaderMap;
pub use events::{open_legacy_sse, open_push_stream};
use futures_util::future::BoxFuture;
use futures_util::{Stream, stream};
pub use http::{Poster, open_streamable};
pub use stdio::launch;
use tokio::sync::mpsc;
pub use websocket::open_websocket;

use super::connection::Link;
use crate::backend::Forward;

const QUEUED_MESSAGES: usize = 1024;

pub enum Wire {
    /// A pipe or a WebSocket, which a task of its own writes to.
    Queue(mpsc::Sender<String>),
    /// One POST for each message.
    Post(Arc<Poster>),
}

/// All that a request needs in order to be sent without waiting.
pub enum Departure<'a> {
    /// With no place the connection is ending, and its calls are about to be told why.
    Queue(Option<mpsc::Permit<'a, String>>),
    Post(Arc<Poster>, HeaderMap),
}

impl Wire {
    fn queue() -> (Self, impl Stream<Item = String> + Unpin) {
        let (sender, mut queue) = mpsc::channel(QUEUED_MESSAGES);
        (Self::Queue(sender), stream::poll_fn(move |context| queue.poll_recv(context)))
    }

    pub fn poster(&self) -> Option<&Arc<Poster>> {
        match self {
            Self::Queue(_) => None,
            Self::Post(poster) => Some(poster),
        }
    }

    pub async fn prepare(&self, request: &Forward) -> Departure<'_> {
        match self {
            Self::Queue(queue) => Departure::Queue(queue.reserve().await.ok()),
            Self::Post(poster) => Departure::Post(poster.clone(), poster.headers_for(request)),
        }
    }

    /// On modern HTTP, closing the response is what cancels.
    pub fn cancels_by_notification(&self) -> bool {
        self.poster().is_none_or(|poster| poster.is_initialized())
    }
}

impl Departure<'_> {
    /// Returns the work that is left to do, if any.
    pub fn send(self, link: &Arc<Link>, id: u64, line: String) -> Option<BoxFuture<'static, ()>> {
        match self {
            Self::Queue(place) => {
                place?.send(line);
                None
            }
            Self::Post(poster, headers) => {
                let link = link.clone();
                Some(Box::pin(async move {
                    if let Err(failure) = poster.exchange(&link, id, line, headers).await {
                        link.answer(id, Err(failure));
                    }
                }))
            }
        }
    }
}

impl Link {
    /// Sends a notification or a response. If the server is gone, the next request says why.
    pub async fn send(&self, line: String) {
        match &self.wire {
            Wire::Queue(queue) => _ = queue.send(line).await,
            Wire::Post(poster) => poster.deliver(line).await,
        }
    }

    /// A full queue means that the server isn't reading, so waiting for room would gain nothing.
    pub fn send_unawaited(&self, line: String) {
        match &self.wire {
            Wire::Queue(queue) => _ = queue.try_send(line),
            Wire::Post(poster) => poster.deliver_unawaited(line),
        }
    }
}
