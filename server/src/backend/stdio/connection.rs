//! JSON-RPC with one process: many calls at once, under ids that the hub mints.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::codec::FramedRead;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::lines::{Line, Lines};
use super::process::{self, Pipes, Process};
use crate::backend::{Context, Failure};
use crate::config::ServerConfig;
use crate::protocol::{
    Json, Message, Object, RpcError, encode_notification, encode_request, encode_response, meta,
};

const QUEUED_MESSAGES: usize = 256;

/// How long to wait, when a process ends, for its last output and its exit status.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// Starts a server's processes, and stops them when asked or dropped.
pub struct Launcher {
    pub config: Arc<ServerConfig>,
    pub tools_changed: Arc<Notify>,
    max_message_bytes: usize,
    stop: CancellationToken,
    running: TaskTracker,
}

impl Launcher {
    pub fn new(config: ServerConfig, max_message_bytes: usize) -> Self {
        Self {
            config: Arc::new(config),
            tools_changed: Arc::default(),
            max_message_bytes,
            stop: CancellationToken::new(),
            running: TaskTracker::new(),
        }
    }

    pub fn launch(&self) -> io::Result<Connection> {
        if self.stop.is_cancelled() {
            return Err(io::Error::other("the hub has shut down"));
        }
        let (process, pipes) = Process::spawn(&self.config)?;
        let (outgoing, queue) = mpsc::channel(QUEUED_MESSAGES);
        let link = Arc::new(Link {
            config: self.config.clone(),
            tools_changed: self.tools_changed.clone(),
            max_message_bytes: self.max_message_bytes,
            outgoing,
            waiting: Mutex::new(Ok(HashMap::new())),
        });
        let stop = self.stop.child_token();
        self.running.spawn(link.clone().run(process, pipes, queue, stop.clone()));
        Ok(Connection { link, next_id: AtomicU64::new(1), _stop: stop.drop_guard() })
    }

    pub async fn stop_all(&self) {
        self.stop.cancel();
        self.running.close();
        self.running.wait().await;
    }
}

/// The callers' side of a process, which stops when this is dropped.
pub struct Connection {
    link: Arc<Link>,
    next_id: AtomicU64,
    _stop: DropGuard,
}

impl Connection {
    pub fn is_open(&self) -> bool {
        self.link.waiting.lock().is_ok()
    }

    pub async fn notify(&self, method: &'static str) {
        // If the process is gone, the next request says why.
        let _ = self.link.outgoing.send(encode_notification(method, &Object::default())).await;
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

/// What the callers share with the task that serves the process.
struct Link {
    config: Arc<ServerConfig>,
    tools_changed: Arc<Notify>,
    max_message_bytes: usize,
    outgoing: mpsc::Sender<String>,
    /// Requests by id, or why the process ended.
    waiting: Mutex<Result<HashMap<u64, Waiter>, String>>,
}

impl Link {
    async fn run(
        self: Arc<Self>,
        mut process: Process,
        pipes: Pipes,
        queue: mpsc::Receiver<String>,
        stop: CancellationToken,
    ) {
        let stderr = AbortOnDropHandle::new(tokio::spawn(process::drain_stderr(
            pipes.stderr,
            self.config.clone(),
        )));
        let mut stdout = FramedRead::new(pipes.stdout, Lines::new(self.max_message_bytes));
        // Tasks of their own, so that a message doesn't also poll all that is only waited for here.
        let mut writer = AbortOnDropHandle::new(tokio::spawn(write_all(pipes.stdin, queue)));
        let link = self.clone();
        let mut reader =
            AbortOnDropHandle::new(tokio::spawn(async move { link.read_all(&mut stdout).await }));
        let was_stopped = tokio::select! {
            () = stop.cancelled() => true,
            _ = &mut reader => false,
            _ = &mut writer => false,
            _ = process.exited() => false,
        };
        drop(writer);
        let mut cause = "it was stopped".to_owned();
        if !was_stopped {
            let rest = async {
                if !reader.is_finished() {
                    let _ = (&mut reader).await;
                }
            };
            let (exit, tail, _) = tokio::join!(
                timeout(LAST_WORDS, process.exited()),
                timeout(LAST_WORDS, stderr),
                timeout(LAST_WORDS, rest)
            );
            cause = exit.unwrap_or_else(|_| "it closed its pipes".to_owned());
            if let Ok(Ok(tail)) = tail
                && !tail.is_empty()
            {
                cause = format!("{cause}. Its stderr ended with:\n{tail}");
            }
            tracing::warn!(server = self.config.name, cause, "a server's process ended");
        }
        let waiting = std::mem::replace(&mut *self.waiting.lock(), Err(cause.clone()));
        fail_all(waiting.unwrap_or_default(), &cause);
        process.stop().await;
    }

    async fn read_all(&self, stdout: &mut FramedRead<ChildStdout, Lines>) {
        while let Some(Ok(line)) = stdout.next().await {
            match line {
                Line::Whole(line) => match Message::parse(line.clone()) {
                    Ok(message) => self.receive(message),
                    Err(malformed) => {
                        // Only a line that claims to be JSON-RPC is a reply: a JSON log line may have an id too.
                        let id = malformed
                            .id
                            .filter(|_| memchr::memmem::find(&line, br#""jsonrpc""#).is_some());
                        match id {
                            Some(id) => self.answer(
                                &id,
                                Err(Failure::Unanswered(format!(
                                    "its reply was malformed: {}",
                                    malformed.error
                                ))),
                            ),
                            None if line.trim_ascii().is_empty() => {}
                            None => tracing::warn!(
                                server = self.config.name,
                                line = process::quotable(&line, &self.config),
                                "skipped output that isn't JSON-RPC"
                            ),
                        }
                    }
                },
                // Its id was never read, so any of the calls may be the one that it answered.
                Line::TooLong => {
                    let waiting =
                        self.waiting.lock().as_mut().map(std::mem::take).unwrap_or_default();
                    fail_all(
                        waiting,
                        &format!(
                            "it sent a message of over {} bytes (hub.limits.backend_message_bytes)",
                            self.max_message_bytes
                        ),
                    );
                }
            }
        }
    }

    fn receive(&self, message: Message) {
        match message {
            Message::Response { id, outcome } => {
                self.answer(&id, outcome.map_err(Failure::Refused))
            }
            Message::Request(request) => {
                // The hub declares no client capability, so a ping is all that a server may ask.
                let outcome = if request.method == "ping" {
                    Ok(Object::default())
                } else {
                    Err(RpcError::method_not_found(&request.method))
                };
                self.send_if_room(encode_response(Some(&request.id), &outcome));
            }
            Message::Notification { method, params } => match method.as_str() {
                "notifications/tools/list_changed" => self.tools_changed.notify_one(),
                "notifications/progress" => {
                    let id = params.get(meta::PROGRESS_TOKEN).and_then(own_id);
                    let context = id.and_then(|id| {
                        self.waiting.lock().as_ref().ok()?.get(&id)?.context.clone()
                    });
                    context.inspect(|context| context.relay_progress(params.clone()));
                }
                _ => {}
            },
        }
    }

    fn answer(&self, id: &Json, outcome: Result<Object, Failure>) {
        if let Some(waiter) = own_id(id).and_then(|id| self.take_waiter(id)) {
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
fn own_id(id: &Json) -> Option<u64> {
    id.as_str().trim_matches('"').parse().ok()
}

fn fail_all(waiting: HashMap<u64, Waiter>, cause: &str) {
    for waiter in waiting.into_values() {
        let _ = waiter.answer.send(Err(Failure::Unanswered(cause.to_owned())));
    }
}

/// Writes all that is queued with one system call.
async fn write_all(stdin: ChildStdin, mut queue: mpsc::Receiver<String>) -> io::Result<()> {
    let mut stdin = BufWriter::with_capacity(64 << 10, stdin);
    let mut messages = Vec::new();
    while queue.recv_many(&mut messages, QUEUED_MESSAGES).await > 0 {
        for message in messages.drain(..) {
            stdin.write_all(message.as_bytes()).await?;
            stdin.write_all(b"\n").await?;
        }
        stdin.flush().await?;
    }
    Ok(())
}
