//! Takes what a server sends, and finds who it is for.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use scp_filter::json;

use super::connection::{Call, Link};
use crate::backend::{Context, Failure};
use crate::caller::{Peer, Requester};
use crate::protocol::{
    Code, Json, Level, Message, Object, Request, RpcError, encode_response, input, meta,
};

/// How long a cancelled call counts as in flight, unless the server answers it. What the server
/// asks meanwhile may be for that call, and must not reach another client.
pub const STILL_RUNNING: Duration = Duration::from_secs(30);

const MAX_ASKS_PER_CALL: usize = 64;
const SKIPPED_LINES_LOGGED: usize = 10;

/// A legacy server's request for input. Dropping it refuses it.
pub struct Ask {
    pub kind: input::Kind,
    pub params: Object,
    pub id: Json,
    /// Absent once it is answered.
    link: Option<Arc<Link>>,
}

impl Ask {
    pub fn answer(&mut self, answer: &Result<Object, RpcError>) {
        if let Some(link) = self.link.take() {
            link.send_unawaited(encode_response(Some(&self.id), answer));
        }
    }

    /// Drops a question that the server has taken back.
    pub fn forget(&mut self) {
        self.link = None;
    }

    fn refuse(mut self, reason: &str) {
        self.answer(&Err(RpcError::new(Code::MethodNotFound, reason)));
    }
}

impl Drop for Ask {
    fn drop(&mut self) {
        self.answer(&Err(RpcError::new(Code::Internal, "The client didn't answer")));
    }
}

impl Link {
    /// `parent` is the request on whose own stream the message came.
    pub fn receive(self: &Arc<Self>, bytes: Bytes, parent: Option<u64>) {
        match Message::parse(bytes.clone()) {
            Ok(Message::Response { id, outcome }) => {
                // An error may name no request, as when the server couldn't read it.
                if let Some(id) = own_id(id.as_str()).or(parent) {
                    self.answer(id, outcome.map_err(Failure::Refused));
                }
            }
            Ok(Message::Request(request)) => self.take_request(request, parent),
            Ok(Message::Notification { method, params }) => {
                self.take_notification(&method, params, parent)
            }
            Err(_) if bytes.trim_ascii().is_empty() => {}
            Err(malformed) => match replied_id(&String::from_utf8_lossy(&bytes)) {
                Some(id) => {
                    let cause = format!("its reply was malformed: {}", malformed.error);
                    self.answer(id, Err(Failure::Unanswered(cause)));
                }
                None if self.skipped_lines.fetch_add(1, Relaxed) < SKIPPED_LINES_LOGGED => {
                    let (server, line) =
                        (&self.settings.config.name, self.settings.quotable(&bytes));
                    tracing::warn!(server, line, "skipped output that isn't JSON-RPC");
                }
                None => {}
            },
        }
    }

    fn take_request(self: &Arc<Self>, request: Request, parent: Option<u64>) {
        let Request { id, method, mut params, meta } = request;
        let Some(kind) = input::Kind::of_method(&method) else {
            let outcome = match method.as_str() {
                "ping" => Ok(Object::default()),
                method => Err(RpcError::method_not_found(method)),
            };
            return self.send_unawaited(encode_response(Some(&id), &outcome));
        };
        if !meta.is_empty() {
            params.set("_meta", meta);
        }
        let mut ask = Ask { kind, params, id, link: Some(self.clone()) };
        if kind == input::Kind::Roots && self.owner.get().is_none() {
            return ask.refuse("Roots aren't relayed on a connection that clients share");
        }
        let unsupported = format!("The client doesn't support this {}", kind.method());
        if let Some((call, context)) = self.addressee(parent) {
            let mut state = call.state.lock();
            if let Some(needed) = kind.undeclared(&ask.params, &context.requester.capabilities) {
                state.undeclared = Some(needed);
                ask.refuse(&unsupported);
            } else if state.unanswered.len() < MAX_ASKS_PER_CALL {
                state.unanswered.push(ask.id.clone());
                state.asks.push(ask);
                call.wake.notify_one();
                drop(state);
                if parent.is_none() {
                    self.yield_all_of(&context.requester);
                }
            }
        } else if let Some(owner) = self.legacy_owner() {
            if owner
                .capabilities()
                .is_none_or(|declared| kind.undeclared(&ask.params, declared).is_some())
            {
                return ask.refuse(&unsupported);
            }
            tokio::spawn(self.retired.clone().run_until_cancelled_owned(async move {
                let answer = owner.ask(None, kind, &ask.params).await;
                ask.answer(&answer);
            }));
        } else {
            ask.refuse("The hub can't tell which client this is for. Try again, or set sharing = \"dedicated\"");
        }
    }

    fn take_notification(&self, method: &str, params: Object, parent: Option<u64>) {
        match method {
            "notifications/progress" => {
                let call = params.get(meta::PROGRESS_TOKEN).and_then(|token| self.call(token));
                if let Some(context) = call.and_then(|call| call.state.lock().context.clone()) {
                    context.relay_progress(params);
                }
            }
            "notifications/message" => {
                let level = params.get("level").and_then(|level| level.decode().ok());
                let is_wanted = |from: Option<Level>| {
                    from.is_some_and(|from| level.unwrap_or(Level::Info) >= from)
                };
                match (self.addressee(parent), self.legacy_owner()) {
                    (Some((_, context)), _) if is_wanted(context.requester.logs_from()) => {
                        context.requester.notify("notifications/message", &params);
                    }
                    (None, Some(owner))
                        if is_wanted(owner.log_level.lock().or(Some(Level::Info))) =>
                    {
                        owner.notify("notifications/message", &params);
                    }
                    _ => {}
                }
            }
            "notifications/elicitation/complete" => {
                let caller =
                    self.addressee(parent).and_then(|(_, context)| context.requester.peer.clone());
                if let Some(peer) =
                    caller.filter(|peer| peer.revision().is_some()).or_else(|| self.legacy_owner())
                {
                    peer.notify("notifications/elicitation/complete", &params);
                }
            }
            "notifications/subscriptions/acknowledged" => {
                let id = params
                    .object("_meta")
                    .and_then(|tags| tags.get(meta::SUBSCRIPTION_ID).cloned());
                if let Some(call) = id.and_then(|id| self.call(&id)) {
                    call.state.lock().is_acknowledged = true;
                    call.wake.notify_one();
                }
            }
            "notifications/resources/updated" => _ = self.updates.send(params.detached()),
            "notifications/cancelled" => {
                params.get("requestId").into_iter().for_each(|id| self.withdraw(id))
            }
            _ if method.ends_with("/list_changed") && !self.stop.is_cancelled() => {
                self.settings.changed.notify_one()
            }
            _ => {}
        }
    }

    /// A batch asks its client only once none of its calls is running, and the one that is waiting
    /// for the answer may be any of them.
    fn yield_all_of(&self, requester: &Arc<Requester>) {
        for call in self.calls.lock().open.values() {
            let mut state = call.state.lock();
            if !state.is_parked
                && state
                    .context
                    .as_ref()
                    .is_some_and(|context| Arc::ptr_eq(&context.requester, requester))
            {
                state.must_yield = true;
                call.wake.notify_one();
            }
        }
    }

    fn withdraw(&self, question: &Json) {
        self.calls
            .lock()
            .open
            .values()
            .for_each(|call| call.state.lock().withdraw(|id| id == question));
    }

    fn call(&self, id: &Json) -> Option<Arc<Call>> {
        self.calls.lock().open.get(&own_id(id.as_str())?).cloned()
    }

    fn legacy_owner(&self) -> Option<Arc<Peer>> {
        self.owner.get()?.upgrade().filter(|owner| owner.revision().is_some())
    }

    /// Returns the call that a message belongs to. If nothing names it, that is the newest call
    /// that isn't parked, provided that all in flight are one client's.
    fn addressee(&self, parent: Option<u64>) -> Option<(Arc<Call>, Context)> {
        let calls = self.calls.lock();
        let of_client = |call: &Arc<Call>| Some((call.clone(), call.state.lock().context.clone()?));
        if let Some(known) = parent.and_then(|id| of_client(calls.open.get(&id)?)) {
            return Some(known);
        }
        let open: Vec<_> =
            calls.open.iter().filter_map(|(id, call)| Some((id, of_client(call)?))).collect();
        let (_, newest) =
            open.iter().max_by_key(|(id, (call, _))| (!call.state.lock().is_parked, **id))?;
        let (requester, client) = (&newest.1.requester, newest.1.requester.client());
        let is_same = |other: &Arc<Requester>| {
            Arc::ptr_eq(other, requester) || (client.is_some() && other.client() == client)
        };
        let mut given_up = calls.abandoned.iter().filter(|(.., at)| at.elapsed() < STILL_RUNNING);
        let is_certain = open.iter().all(|(_, (_, context))| is_same(&context.requester))
            && given_up.all(|(_, other, _)| client.is_some() && *other == client);
        is_certain.then(|| newest.clone())
    }
}

/// Reads an id that the hub minted. Some servers echo it as a string.
pub fn own_id(json: &str) -> Option<u64> {
    json.trim_matches('"').parse().ok()
}

/// Returns the request that a malformed line answers, going by what can be read of it.
///
/// Python writes `NaN` and `Infinity`, which aren't JSON. A log line or a server's request may have
/// an id too.
fn replied_id(line: &str) -> Option<u64> {
    let (mut id, mut is_json_rpc, mut is_request) = (None, false, false);
    json::for_each_child(
        &line.replace("NaN", "0").replace("Infinity", "0"),
        |key, value| match key.as_deref() {
            Some("id") => id = own_id(value),
            Some("jsonrpc") => is_json_rpc = true,
            Some("method") => is_request = true,
            _ => {}
        },
    );
    id.filter(|_| is_json_rpc && !is_request)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_malformed_reply_names_a_request() {
        let lines = [
            r#"{"result":{"a":[NaN,-Infinity]},"id":3,"jsonrpc":"2.0"}"#,
            r#"{"jsonrpc":"2.0","id":3,"result":{"cut"#,
            r#"{"jsonrpc":"2.0","id":3,"method":7}"#,
            r#"{"id":3,"level":"info"}"#,
        ];
        assert_eq!(lines.map(replied_id), [Some(3), Some(3), None, None]);
    }
}
