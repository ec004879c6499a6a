//! JSON-RPC with one process: many calls at once, under ids that the hub mints.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use scp_filter::json;
use serde_json::Value;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::DropGuard;

use super::process;
use crate::backend::{Context, Failure};
use crate::config::ServerConfig;
use crate::protocol::{
    Json, Message, Object, RpcError, encode_notification, encode_request, encode_response, meta,
};

/// The callers' side of a process, which stops when this is dropped.
pub struct Connection {
    link: Arc<Link>,
    next_id: AtomicU64,
    _stop: DropGuard,
}

impl Connection {
    pub fn new(link: Arc<Link>, stop: DropGuard) -> Self {
        Self { link, next_id: AtomicU64::new(1), _stop: stop }
    }

    pub fn is_open(&self) -> bool {
        self.link.waiting.lock().is_ok()
    }

    pub async fn notify(&self, method: &'static str) {
        // If the process is gone, the next request says why.
        let _ = self.link.outgoing.send(encode_notification(method, &Object::default())).await;
    }

    pub async fn request_unawaited(&self, method: &'static str, params: &Object) {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let _ = self.link.outgoing.send(encode_request(id, method, params)).await;
    }

    /// Sends a request. A client's call, which has a `context`, is cancelled if this is dropped.
    pub async fn request(
        &self,
        method: &'static str,
        mut params: Object,
        mut request_meta: Object,
        context: Option<Context>,
    ) -> Result<Object, Failure> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        if context.as_ref().is_some_and(Context::wants_progress) {
            request_meta.set(meta::PROGRESS_TOKEN, Value::from(id));
        }
        if !request_meta.is_empty() {
            params.set("_meta", request_meta);
        }
        let place = self.link.outgoing.reserve().await;
        let (answer, answered) = oneshot::channel();
        match &mut *self.link.waiting.lock() {
            Ok(waiting) => waiting.insert(id, Waiter { answer, context }),
            Err(cause) => return Err(Failure::Other(cause.clone())),
        };
        let _unless_answered = Abandon { link: &self.link, id };
        // With no place the process is ending, and its waiters are about to be told why.
        if let Ok(place) = place {
            place.send(encode_request(id, method, &params));
        }
        answered.await.unwrap_or_else(|_| Err(Failure::Unanswered("the hub is stopping".into())))
    }
}

struct Waiter {
    answer: oneshot::Sender<Result<Object, Failure>>,
    context: Option<Context>,
}

struct Abandon<'a> {
    link: &'a Link,
    id: u64,
}

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        if self.link.take_waiter(self.id).is_some_and(|waiter| waiter.context.is_some()) {
            let params = Object::default().with("requestId", Value::from(self.id));
            self.link.send_if_room(encode_notification("notifications/cancelled", &params));
        }
    }
}

/// What the callers share with the tasks that serve the process.
pub struct Link {
    config: Arc<ServerConfig>,
    tools_changed: Arc<Notify>,
    outgoing: mpsc::Sender<String>,
    /// Requests by id, or why the process ended.
    waiting: Mutex<Result<HashMap<u64, Waiter>, String>>,
}

impl Link {
    pub fn new(
        config: Arc<ServerConfig>,
        tools_changed: Arc<Notify>,
        outgoing: mpsc::Sender<String>,
    ) -> Self {
        Self { config, tools_changed, outgoing, waiting: Mutex::new(Ok(HashMap::new())) }
    }

    pub fn receive_line(&self, line: Bytes) {
        let malformed = match Message::parse(line.clone()) {
            Ok(message) => return self.receive(message),
            Err(malformed) => malformed.error,
        };
        if let Some(id) = replied_id(&String::from_utf8_lossy(&line)) {
            self.answer(
                id,
                Err(Failure::Unanswered(format!("its reply was malformed: {malformed}"))),
            );
        } else if !line.trim_ascii().is_empty() {
            let line = process::quotable(&line, &self.config);
            tracing::warn!(server = self.config.name, line, "skipped output that isn't JSON-RPC");
        }
    }

    /// Fails the requests in flight.
    pub fn fail_all(&self, cause: &str) {
        let waiting = self.waiting.lock().as_mut().map(std::mem::take).unwrap_or_default();
        fail(waiting, cause);
    }

    /// Fails the requests in flight and all later ones.
    pub fn close(&self, cause: &str) {
        let waiting = std::mem::replace(&mut *self.waiting.lock(), Err(cause.to_owned()));
        fail(waiting.unwrap_or_default(), cause);
    }

    fn receive(&self, message: Message) {
        match message {
            Message::Response { id, outcome } => {
                if let Some(id) = own_id(id.as_str()) {
                    self.answer(id, outcome.map_err(Failure::Refused));
                }
            }
            Message::Request(request) => {
                // The hub declares no client capability, so a ping is all that a server may ask.
                let outcome = match request.method.as_str() {
                    "ping" => Ok(Object::default()),
                    method => Err(RpcError::method_not_found(method)),
                };
                self.send_if_room(encode_response(Some(&request.id), &outcome));
            }
            Message::Notification { method, params } => match method.as_str() {
                "notifications/tools/list_changed" => self.tools_changed.notify_one(),
                "notifications/progress" => {
                    if let Some(context) =
                        params.get(meta::PROGRESS_TOKEN).and_then(|token| self.context_of(token))
                    {
                        context.relay_progress(params);
                    }
                }
                _ => {}
            },
        }
    }

    fn context_of(&self, id: &Json) -> Option<Context> {
        self.waiting.lock().as_ref().ok()?.get(&own_id(id.as_str())?)?.context.clone()
    }

    fn answer(&self, id: u64, outcome: Result<Object, Failure>) {
        if let Some(waiter) = self.take_waiter(id) {
            let _ = waiter.answer.send(outcome);
        }
    }

    fn take_waiter(&self, id: u64) -> Option<Waiter> {
        self.waiting.lock().as_mut().ok()?.remove(&id)
    }

    /// A full queue means that the process isn't reading, so waiting for room would gain nothing.
    fn send_if_room(&self, message: String) {
        let _ = self.outgoing.try_send(message);
    }
}

/// Reads an id that the hub minted. Some servers echo it as a string.
fn own_id(json: &str) -> Option<u64> {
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

fn fail(waiting: HashMap<u64, Waiter>, cause: &str) {
    for waiter in waiting.into_values() {
        let _ = waiter.answer.send(Err(Failure::Unanswered(cause.to_owned())));
    }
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
