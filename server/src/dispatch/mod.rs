//! Answers MCP messages, whichever transport brought them.

mod budget;
mod builtin;
mod call;
mod changes;
mod exposure;
mod gate;
mod hints;
mod hooks;
mod input;
mod introduction;
mod meta;
mod methods;
mod prompts;
mod resources;

use std::sync::Arc;

use budget::Budgets;
pub use builtin::{GET_MORE, own_tools};
use exposure::Exposure;
use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture, join_all};
pub use hooks::{Hook, HookedCall};
pub use meta::meta_definitions;
use tokio_util::sync::CancellationToken;

use crate::backend::upstream::SoleClient;
use crate::caller::{Caller, Outbox, Peer, Requester};
use crate::catalog::Catalog;
use crate::config::Config;
use crate::protocol::meta::SERVER_INFO;
use crate::protocol::{
    Code, IMPLEMENTATION, Json, Malformed, Message, Payload, Request, Revision, RpcError,
    encode_response,
};
use crate::search::Search;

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
    /// The arguments that it repeated outside the message, if its transport does that.
    pub mirrored: Option<Mirrored>,
}

/// Values by the names of their headers. One that is malformed has none.
pub type Mirrored = Vec<(String, Option<String>)>;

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
    pub search: Arc<Search>,
    budgets: Budgets,
    exposure: Exposure,
    batches: meta::Batches,
    max_nesting: usize,
    hooks: Vec<Box<dyn Hook>>,
    sole_client: Option<SoleClient>,
}

impl Dispatcher {
    pub fn new(
        config: &Config,
        mut hooks: Vec<Box<dyn Hook>>,
        sole_client: Option<SoleClient>,
    ) -> Result<Self, String> {
        if !config.screening.patterns.is_empty() {
            hooks.insert(0, Box::new(hooks::Screen(config.screening.clone())));
        }
        let catalog = Arc::new(Catalog::new(config)?);
        let search = Arc::new(Search::new(config, catalog.clone())?);
        Ok(Self {
            catalog,
            closing: CancellationToken::new(),
            budgets: Budgets::new(config, search.clone()),
            search,
            max_nesting: config.hub.limits.nesting.0,
            exposure: Exposure::new(config)?,
            batches: meta::Batches::new(config),
            hooks,
            sole_client,
        })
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
        self.budgets.fitter.results.sweep();
        self.budgets.conversations.sweep();
        self.batches.sweep();
    }

    fn receive_message(self: &Arc<Self>, message: Message, exchange: Exchange) -> Pending {
        let is_new =
            |peer: &&Arc<Peer>| peer.revision().is_some() && !peer.is_greeted.is_cancelled();
        exchange.peer.as_ref().filter(is_new).inspect(|peer| peer.is_greeted.cancel());
        match (message, exchange.peer.as_deref()) {
            (Message::Request(request), _) => return self.receive_request(request, exchange),
            (Message::Notification { method, params }, Some(peer)) => match method.as_str() {
                "notifications/cancelled" => {
                    _ = params.get("requestId").inspect(|id| peer.cancel(id))
                }
                "notifications/roots/list_changed" => peer.roots_changed.send_replace(()),
                _ => {}
            },
            (Message::Response { id, outcome }, Some(peer)) => peer.take_answer(&id, outcome),
            (_, None) => {}
        }
        Box::pin(future::ready(None))
    }

    fn receive_request(self: &Arc<Self>, mut request: Request, mut exchange: Exchange) -> Pending {
        let revision = if request.names_its_revision()
            || exchange.declared.is_some_and(Revision::is_modern)
        {
            match Revision::of_modern(&request.meta) {
                Ok(revision) => revision,
                Err(error) => return refused(Malformed { id: Some(request.id), error }),
            }
        } else if request.method == "initialize" {
            let revision = Revision::negotiate(&request.params);
            exchange.peer.as_ref().inspect(|peer| peer.begin(revision, &request.params));
            revision
        } else {
            exchange.caller.legacy_session = exchange.peer.as_ref().and_then(|peer| peer.session());
            exchange.legacy_revision()
        };
        let Exchange { caller, peer, outbox, mirrored, .. } = exchange;
        if let (Some(sole), Some(peer), false) =
            (&self.sole_client, &peer, request.method == "ping")
        {
            let _ = sole.set(peer.clone());
        }
        let tracking = peer.clone().map(|peer| peer.track(request.id.clone()));
        let requester = Requester::new(caller, peer, outbox, revision, &mut request.meta);
        let answer = self.clone().answer(request, Arc::new(requester), mirrored);
        match tracking {
            Some(tracking) => Box::pin(tracking.unless_cancelled(answer)),
            None => Box::pin(answer.map(Some)),
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request,
        requester: Arc<Requester>,
        mirrored: Option<Mirrored>,
    ) -> Reply {
        let (id, revision, _ending) = (request.id.clone(), requester.revision, requester.ending());
        let outcome = self.run_with_input(request, &requester, mirrored.as_ref()).await;
        let mut outcome = outcome.map_err(|error| error.for_revision(revision));
        let verdict = match &mut outcome {
            _ if !revision.is_modern() => Verdict::Answered,
            Ok(result) => {
                if result.get("resultType").is_none() {
                    result.set("resultType", Json::literal(r#""complete""#));
                }
                result.set_within("_meta", SERVER_INFO, IMPLEMENTATION);
                Verdict::Answered
            }
            Err(error) if error.is(Code::MethodNotFound) => Verdict::NoSuchMethod,
            Err(error) if error.is(Code::MissingCapability) || error.is(Code::HeaderMismatch) => {
                Verdict::BadRequest
            }
            Err(_) => Verdict::Answered,
        };
        Reply { line: encode_response(Some(&id), &outcome), verdict }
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
