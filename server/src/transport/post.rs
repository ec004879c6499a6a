//! POST: Streamable HTTP in every revision, and the way in for legacy HTTP+SSE.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::sync::mpsc;

use super::connection::QUEUED_MESSAGES;
use super::{
    EVENT_STREAM, Endpoint, PROTOCOL_VERSION, Rejection, SESSION_ID, events, json_response, lists,
    mirror, query_pairs,
};
use crate::caller::Caller;
use crate::detach::Detach;
use crate::dispatch::{Exchange, Pending, Reply, Verdict};
use crate::protocol::{Malformed, Message, Payload, Request, Revision, RpcError};

/// How long the rest of an oversized message is read and discarded. A client that is still
/// sending when its connection closes sees a reset, and not the error.
pub const LINGER: Duration = Duration::from_secs(5);

impl Endpoint {
    pub(super) async fn post(
        &self,
        parts: &Parts,
        body: Body,
        mut caller: Caller,
    ) -> Result<Response, Rejection> {
        let mut payload =
            Payload::parse(read(body, self.limits.request_bytes.0).await?, self.limits.nesting.0)?;
        if let Payload::Single(Message::Request(request)) = &mut payload {
            mirror::adopt_trace(&parts.headers, request);
        }
        if let Some((_, id)) =
            query_pairs(parts).find(|(name, _)| name == events::SESSION_PARAMETER)
        {
            self.sessions.legacy_sse(&caller, &id)?.accept(payload, caller.filters).await;
            return Ok(StatusCode::ACCEPTED.into_response());
        }

        let headers = &parts.headers;
        let declared = declared_revision(headers, payload.request()).map_err(|error| {
            Malformed { id: payload.request().map(|request| request.id.clone()), error }
        })?;
        let is_modern = declared.is_some_and(Revision::is_modern);
        let opens_session =
            !is_modern && payload.request().is_some_and(|request| request.method == "initialize");
        let peer = match headers.get(SESSION_ID) {
            _ if opens_session => Some(self.sessions.open(&caller)),
            Some(id) if !is_modern => Some(self.sessions.resume(&mut caller, id)?.peer.clone()),
            _ => None,
        };
        let session_id = peer
            .as_ref()
            .filter(|_| opens_session)
            .and_then(|peer| HeaderValue::from_str(&peer.id).ok());

        let accepts_stream = || {
            !headers.contains_key(header::ACCEPT)
                || [EVENT_STREAM, "*/*"].iter().any(|kind| lists(headers, header::ACCEPT, kind))
        };
        // A session gets logs and requests for input without asking for them.
        let (outbox, notifications) = ((peer.is_some() || payload.may_stream())
            && accepts_stream())
        .then(|| mpsc::channel(QUEUED_MESSAGES))
        .unzip();
        let expects_reply = payload.request().is_some();
        let mirrored = is_modern.then(|| mirror::arguments(headers));
        let pending =
            self.dispatcher.receive(payload, Exchange { caller, peer, declared, outbox, mirrored });
        // A modern client cancels by hanging up. A legacy one may only have lost its connection.
        let pending = if is_modern { pending } else { Detach::new(pending, &self.tasks).boxed() };

        let mut response = match notifications {
            Some(notifications) => stream_if_notified(pending, notifications, expects_reply).await,
            None => single(pending.await, expects_reply),
        };
        if let Some(id) = session_id {
            response.headers_mut().insert(SESSION_ID, id);
        }
        Ok(response)
    }
}

async fn read(mut body: Body, limit: usize) -> Result<Bytes, Rejection> {
    if body.size_hint().lower() <= limit as u64 {
        match Limited::new(&mut body, limit).collect().await {
            Ok(collected) => return Ok(collected.to_bytes()),
            Err(error) if !error.is::<LengthLimitError>() => {
                return Err(Rejection::bad_request(format!("The body can't be read: {error}")));
            }
            Err(_) => {}
        }
    }
    tokio::spawn(tokio::time::timeout(LINGER, async move {
        while let Some(Ok(_)) = body.frame().await {}
    }));
    Err(Rejection::too_large(limit))
}

fn declared_revision(
    headers: &HeaderMap,
    request: Option<&Request>,
) -> Result<Option<Revision>, RpcError> {
    request.map(|request| mirror::check(headers, request)).transpose()?;
    let named = |name: &HeaderValue| {
        let name = name.to_str().unwrap_or("?");
        Revision::named(name).ok_or_else(|| RpcError::unsupported_version(name))
    };
    headers.get(PROTOCOL_VERSION).map(named).transpose()
}

fn single(reply: Option<Reply>, expects_reply: bool) -> Response {
    let status = |verdict| match verdict {
        Verdict::Answered => StatusCode::OK,
        Verdict::BadRequest => StatusCode::BAD_REQUEST,
        Verdict::NoSuchMethod => StatusCode::NOT_FOUND,
    };
    match reply {
        Some(reply) => json_response(status(reply.verdict), reply.line),
        // A cancelled request gets no response, which only a stream can carry.
        None if expects_reply => events::response(None, stream::empty()),
        None => StatusCode::ACCEPTED.into_response(),
    }
}

/// Answers in JSON, unless a notification comes first.
async fn stream_if_notified(
    mut pending: Pending,
    mut notifications: mpsc::Receiver<String>,
    expects_reply: bool,
) -> Response {
    let first = tokio::select! {
        biased;
        Some(first) = notifications.recv() => Some(first),
        reply = &mut pending => {
            if notifications.is_empty() {
                return single(reply, expects_reply);
            }
            pending = std::future::ready(reply).boxed();
            None
        }
    };
    let rest = stream::unfold(Some((pending, notifications)), async |state| {
        let (mut pending, mut notifications) = state?;
        tokio::select! {
            biased;
            Some(line) = notifications.recv() => Some((vec![line], Some((pending, notifications)))),
            reply = &mut pending => {
                let queued = std::iter::from_fn(|| notifications.try_recv().ok());
                Some((queued.chain(reply.map(|reply| reply.line)).collect(), None))
            }
        }
    });
    events::response(None, stream::iter(first).chain(rest.flat_map(stream::iter)))
}
