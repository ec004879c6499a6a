//! Answers MCP messages, whichever transport brought them.

mod budget;
mod builtin;
mod call;
mod changes;
mod gate;
mod hints;
mod methods;
mod peer;

use std::sync::Arc;

use budget::Budgets;
pub use builtin::own_tools;
use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture, join_all};
pub use peer::Peer;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::backend::Outbox;
use crate::caller::Caller;
use crate::catalog::{Catalog, Snapshot};
use crate::config::Config;
use crate::protocol::{
    Code, IMPLEMENTATION, Json, Malformed, Message, Payload, Request, Revision, RpcError,
    encode_response, meta,
};

/// What a transport knows of a payload.
#[derive(Clone)]
pub struct Exchange {
    pub caller: Caller,
    /// The connection or legacy session that it came on. A bare POST has none.
    pub peer: Option<Arc<Peer>>,
    /// The revision that came with it, outside the message.
    pub declared: Option<Revision>,
    /// Where notifications go, if the transport can send any.
    pub outbox: Option<Outbox>,
}

impl Exchange {
    fn legacy_revision(&self) -> Revision {
        self.peer
            .as_ref()
            .and_then(|peer| peer.revision())
            .or(self.declared)
            .unwrap_or(Revision::ASSUMED)
    }
}

/// The response to a payload.
pub struct Reply {
    pub line: String,
    pub verdict: Verdict,
}

/// What a transport with status codes should say of a reply.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Verdict {
    Answered,
    BadRequest,
    /// Only in the modern revision: a legacy client would take it for the end of its session.
    NoSuchMethod,
}

impl From<Malformed> for Reply {
    fn from(malformed: Malformed) -> Self {
        Self { line: malformed.response(), verdict: Verdict::BadRequest }
    }
}

/// Work that ends in a reply, or in none for notifications and cancelled requests.
pub type Pending = BoxFuture<'static, Option<Reply>>;

pub struct Dispatcher {
    pub catalog: Arc<Catalog>,
    /// Fires when open streams should end.
    pub closing: CancellationToken,
    budgets: Budgets,
    /// Until when a request waits for servers that are still starting.
    patient_until: Instant,
}

impl Dispatcher {
    pub fn new(config: &Config) -> Self {
        Self {
            catalog: Arc::new(Catalog::new(config.filter.unfiltered_tools.clone())),
            closing: CancellationToken::new(),
            budgets: Budgets::new(config),
            patient_until: Instant::now() + config.hub.startup_wait_secs.0,
        }
    }

    /// Takes a payload. What depends on the order of messages is done before this returns.
    pub fn receive(self: &Arc<Self>, payload: Payload, exchange: Exchange) -> Pending {
        match payload {
            Payload::Single(message) => self.receive_message(message, exchange),
            Payload::Batch(_) if exchange.legacy_revision() != Revision::V2025_03_26 => refused(
                RpcError::invalid_request("Only protocol version 2025-03-26 has batches").into(),
            ),
            Payload::Batch(messages) => {
                let receive = |message| match message {
                    Ok(Message::Request(request))
                        if request.method == "initialize" || request.names_its_revision() =>
                    {
                        refused(Malformed {
                            id: Some(request.id),
                            error: RpcError::invalid_request(
                                "This request can't be part of a batch",
                            ),
                        })
                    }
                    Ok(message) => self.receive_message(message, exchange.clone()),
                    Err(malformed) => refused(malformed),
                };
                let replies = join_all(messages.into_iter().map(receive));
                Box::pin(replies.map(|replies| {
                    let lines: Vec<_> =
                        replies.into_iter().flatten().map(|reply| reply.line).collect();
                    (!lines.is_empty()).then(|| Reply {
                        line: format!("[{}]", lines.join(",")),
                        verdict: Verdict::Answered,
                    })
                }))
            }
        }
    }

    /// Answers each request in a payload with `error`. Its notifications still take effect.
    pub fn turn_away(
        self: &Arc<Self>,
        payload: Payload,
        exchange: Exchange,
        error: &RpcError,
    ) -> Pending {
        let unless_request = |message| match message {
            Message::Request(request) => {
                Err(Malformed { id: Some(request.id), error: error.clone() })
            }
            other => Ok(other),
        };
        match payload {
            Payload::Single(message) => unless_request(message)
                .map_or_else(refused, |other| self.receive_message(other, exchange)),
            Payload::Batch(messages) => {
                let messages = messages.into_iter().map(|message| message.and_then(unless_request));
                self.receive(Payload::Batch(messages.collect()), exchange)
            }
        }
    }

    /// Frees what has expired.
    pub fn sweep(&self) {
        self.budgets.results.sweep();
        self.budgets.conversations.sweep();
    }

    fn receive_message(self: &Arc<Self>, message: Message, exchange: Exchange) -> Pending {
        match message {
            Message::Request(request) => return self.receive_request(request, exchange),
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                if let (Some(peer), Some(id)) = (&exchange.peer, params.get("requestId")) {
                    peer.cancel(id);
                }
            }
            Message::Notification { .. } | Message::Response { .. } => {}
        }
        Box::pin(future::ready(None))
    }

    fn receive_request(self: &Arc<Self>, request: Request, mut exchange: Exchange) -> Pending {
        let revision = if request.names_its_revision()
            || exchange.declared.is_some_and(Revision::is_modern)
        {
            match Revision::of_modern(&request.meta) {
                Ok(revision) => revision,
                Err(error) => return refused(Malformed { id: Some(request.id), error }),
            }
        } else if request.method == "initialize" {
            let revision = Revision::negotiate(&request.params);
            if let Some(peer) = &exchange.peer {
                peer.begin(
                    revision,
                    changes::fingerprint(&self.catalog.current(), &exchange.caller),
                );
            }
            revision
        } else {
            exchange.caller.legacy_session = exchange.peer.as_ref().and_then(|peer| peer.session());
            exchange.legacy_revision()
        };
        let tracking = exchange.peer.take().map(|peer| peer.track(request.id.clone()));
        let answer = self.clone().answer(request, exchange, revision);
        match tracking {
            Some(tracking) => Box::pin(tracking.unless_cancelled(answer)),
            None => Box::pin(answer.map(Some)),
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request,
        exchange: Exchange,
        revision: Revision,
    ) -> Reply {
        let id = request.id.clone();
        let mut outcome = self
            .run_method(request, exchange, revision)
            .await
            .map_err(|error| error.for_revision(revision));
        let verdict = match &mut outcome {
            _ if !revision.is_modern() => Verdict::Answered,
            Ok(result) => {
                if result.get("resultType").is_none() {
                    result.set("resultType", Json::literal(r#""complete""#));
                }
                result.set_within("_meta", meta::SERVER_INFO, IMPLEMENTATION);
                Verdict::Answered
            }
            Err(error) if error.is(Code::MethodNotFound) => Verdict::NoSuchMethod,
            Err(error) if error.is(Code::MissingCapability) => Verdict::BadRequest,
            Err(_) => Verdict::Answered,
        };
        Reply { line: encode_response(Some(&id), &outcome), verdict }
    }

    /// Waits, during start-up only, until `is_enough` or each server has been tried.
    async fn await_servers(&self, is_enough: impl Fn(&Snapshot) -> bool) {
        let mut catalog = self.catalog.watch();
        let enough = catalog.wait_for(|snapshot| snapshot.is_settled() || is_enough(snapshot));
        let _ = tokio::time::timeout_at(self.patient_until, enough).await;
    }
}

impl Drop for Dispatcher {
    /// Ends the tasks that watch the servers, and with those the servers' processes.
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

fn refused(malformed: Malformed) -> Pending {
    Box::pin(future::ready(Some(malformed.into())))
}
