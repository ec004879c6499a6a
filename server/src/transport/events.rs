//! Server-sent events: a session's push stream, and legacy HTTP+SSE.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::OriginalUri;
use axum::http::HeaderValue;
use axum::http::request::Parts;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::mpsc;

use super::connection::QUEUED_MESSAGES;
use super::{Endpoint, Rejection};
use crate::caller::Caller;

/// Marks the POSTs of a legacy HTTP+SSE client.
pub const SESSION_PARAMETER: &str = "sessionId";

/// Streams `messages`, after an `opening` event if there is one.
pub fn response(
    opening: Option<Event>,
    messages: impl Stream<Item = String> + Send + 'static,
) -> Response {
    let events = stream::iter(opening)
        .chain(messages.map(|line| Event::default().event("message").data(line)));
    let events = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default());
    ([("x-accel-buffering", "no")], events).into_response()
}

impl Endpoint {
    pub(super) fn open_push_stream(
        self: Arc<Self>,
        id: &HeaderValue,
        mut caller: Caller,
    ) -> Result<Response, Rejection> {
        let session = self.sessions.resume(&mut caller, id)?;
        let replaced = session.start_push_stream();
        let announcements = self.dispatcher.announcements(caller.clone(), session.peer.clone());
        let (push, mut pushed) = mpsc::channel(QUEUED_MESSAGES);
        *session.peer.push.lock() = Some(push);
        let messages = stream::select(
            announcements,
            stream::poll_fn(move |context| pushed.poll_recv(context)),
        );
        let id = id.clone();
        let ended = async move {
            tokio::select! {
                () = replaced.cancelled() => {}
                () = self.dispatcher.closing.cancelled() => {}
                () = self.sessions.keep_alive(&caller, &id) => {}
            }
        };
        // Some clients and proxies don't report a response until its body has begun.
        Ok(response(Some(Event::default().comment("open")), messages.take_until(ended)))
    }

    pub(super) fn open_legacy_sse(
        self: Arc<Self>,
        parts: &Parts,
        caller: Caller,
    ) -> Result<Response, Rejection> {
        let (connection, outgoing) = self.connect(caller)?;
        // Under `nest`, only the original URI has the whole path. Its query may be the app's own
        // way to identify the caller, so the POSTs keep it.
        let uri = parts.extensions.get::<OriginalUri>().map_or(&parts.uri, |original| &original.0);
        let kept =
            uri.query().unwrap_or_default().split('&').filter(|pair| {
                !pair.is_empty() && pair.split('=').next() != Some(SESSION_PARAMETER)
            });
        let kept: String = kept.flat_map(|pair| ["&", pair]).collect();
        let url = format!("{}?{SESSION_PARAMETER}={}{kept}", uri.path(), connection.peer.id);

        let registration = self.sessions.register_legacy_sse(connection);
        let outgoing = outgoing.inspect(move |_| _ = &registration);
        Ok(response(Some(Event::default().event("endpoint").data(url)), outgoing))
    }
}
