//! Carries a stdio client's messages to a remote hub over a WebSocket, which it opens again when
//! it breaks.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{anyhow, bail};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_tungstenite::tungstenite::Message as Frame;
use tokio_util::codec::FramedRead;

use super::client::{remote_hub, why_refused};
use crate::backend::remote::{Remote, Socket};
use crate::backoff::Backoff;
use crate::caller::{ClientFilters, Source};
use crate::config::Limits;
use crate::lines::{Line, Lines, write_lines};
use crate::protocol::{
    Code, Json, Malformed, Message, Object, Payload, Request, RpcError, encode_notification,
    encode_response,
};

/// How long a request waits for the hub to come back.
const PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// The hub pings every 30 seconds, so a connection this quiet has died unnoticed.
const SILENCE: Duration = Duration::from_secs(75);

const QUEUED_MESSAGES: usize = 1024;

/// Under the hub's limit for one connection.
const MAX_IN_FLIGHT: usize = 1000;

/// The id of requests that are repeated on a new connection, whose responses nobody waits for.
const REPEATED: &str = "scp-relay";

pub async fn run(address: &str) -> anyhow::Result<()> {
    let filters = ClientFilters::written_in_environment();
    ClientFilters::parse(Source::Environment, &filters)?;
    let remote = remote_hub(address, true, &filters)?;
    let (to_hub, input) = mpsc::channel(QUEUED_MESSAGES);
    let (output, mut to_client) = mpsc::channel(QUEUED_MESSAGES);
    tokio::spawn(read_input(to_hub, output.downgrade()));
    let relay = Relay {
        remote,
        input,
        output,
        in_flight: HashMap::new(),
        standing: BTreeMap::new(),
        questions: Vec::new(),
        held: None,
    };
    let write =
        write_lines(tokio::io::stdout(), stream::poll_fn(|context| to_client.poll_recv(context)));
    let relaying = tokio::spawn(relay.run());
    match write.await {
        Ok(()) => relaying.await?,
        Err(_) => Ok(()),
    }
}

/// A line from the client, and when it came.
struct Sent(Bytes, Instant);

async fn read_input(to_hub: mpsc::Sender<Sent>, output: mpsc::WeakSender<String>) {
    let limit = Limits::default().backend_message_bytes.0;
    let mut lines = FramedRead::new(tokio::io::stdin(), Lines::new(limit));
    while let Some(Ok(line)) = lines.next().await {
        match (line, output.upgrade()) {
            (Line::Whole(line), _) if line.trim_ascii().is_empty() => {}
            (Line::Whole(line), _) => _ = to_hub.send(Sent(line, Instant::now())).await,
            (Line::TooLong, Some(output)) => {
                let error = RpcError::invalid_request(format!("The request is over {limit} bytes"));
                let _ = output.send(Malformed::from(error).response()).await;
            }
            (Line::TooLong, None) => return,
        }
    }
}

struct Relay {
    remote: Remote,
    input: mpsc::Receiver<Sent>,
    output: mpsc::Sender<String>,
    /// How many requests await a response, by their id.
    in_flight: HashMap<String, usize>,
    /// The messages that set the connection up, in the order in which a new one needs them.
    standing: BTreeMap<(u8, String), String>,
    /// The ids of the hub's requests that the client hasn't answered.
    questions: Vec<Json>,
    /// A line that waits for the connection.
    held: Option<Sent>,
}

impl Relay {
    async fn run(mut self) -> anyhow::Result<()> {
        let (mut backoff, mut last_cause) = (Backoff::new(), None);
        loop {
            let cause = match timeout(PATIENCE, self.connect())
                .await
                .unwrap_or(Ok(Err("it doesn't answer".into())))?
            {
                Ok(socket) => match self.carry(socket).await {
                    Ok(()) => return Ok(()),
                    Err(cause) => self.give_up_on_connection(cause.to_string()).await?,
                },
                Err(cause) => cause,
            };
            if last_cause.replace(cause.clone()).as_ref() != Some(&cause) {
                tracing::warn!(cause, "no connection to the hub; trying again");
            }
            if !self.pause(backoff.next_pause().min(LONGEST_PAUSE), &cause).await {
                return Ok(());
            }
        }
    }

    /// Returns the socket, or why there is none for now.
    async fn connect(&self) -> anyhow::Result<Result<Socket, String>> {
        Ok(match self.remote.websocket(usize::MAX).await {
            Ok(Ok(socket)) => Ok(socket),
            Ok(Err(response)) if response.status().is_server_error() => {
                Err(why_refused(response).await)
            }
            // Trying again won't mend a token, a filter or a path.
            Ok(Err(response)) => {
                bail!("the hub refused the connection: {}", why_refused(response).await)
            }
            Err(failure) => Err(failure.to_string()),
        })
    }

    /// Ends all that was in flight either way, and returns `cause`.
    async fn give_up_on_connection(&mut self, cause: String) -> anyhow::Result<String> {
        for id in std::mem::take(&mut self.questions) {
            self.output
                .send(encode_notification(
                    "notifications/cancelled",
                    &Object::default().with("requestId", id),
                ))
                .await?;
        }
        let lost = format!(
            "The connection to the hub was lost, so the request may or may not have taken effect: {cause}"
        );
        for (id, count) in std::mem::take(&mut self.in_flight) {
            for _ in 0..count {
                self.fail(&id.parse()?, &lost).await;
            }
        }
        Ok(cause)
    }

    /// Turns away what has waited too long. Returns whether the client is still there.
    async fn pause(&mut self, pause: Duration, cause: &str) -> bool {
        sleep(pause).await;
        while let Some(sent) = self.held.take().or_else(|| self.input.try_recv().ok()) {
            if sent.1.elapsed() < PATIENCE {
                self.held = Some(sent);
                return true;
            }
            for message in messages(&sent.0) {
                if let Message::Request(request) = message {
                    self.fail(&request.id, &format!("The request was not sent, since there is no connection to the hub: {cause}")).await;
                }
            }
        }
        !self.input.is_closed()
    }

    /// Returns once the client's input has ended and is answered, or with why the socket broke.
    async fn carry(&mut self, socket: Socket) -> anyhow::Result<()> {
        // Written by a task of its own, or a full socket would keep this one from reading.
        let (sink, mut frames) = socket.split();
        let (to_hub, mut queue) = mpsc::channel(QUEUED_MESSAGES);
        let queued = stream::poll_fn(move |context| queue.poll_recv(context));
        let _writer =
            tokio_util::task::AbortOnDropHandle::new(tokio::spawn(queued.map(Ok).forward(sink)));
        for line in self.standing.values() {
            to_hub.send(Frame::text(line.as_str())).await?;
        }
        if self.standing.keys().any(|(rank, _)| *rank == 0) {
            for list in [
                "notifications/tools/list_changed",
                "notifications/prompts/list_changed",
                "notifications/resources/list_changed",
            ] {
                self.output.send(encode_notification(list, &Object::default())).await?;
            }
        }
        if let Some(Sent(line, _)) = self.held.take() {
            self.note_sent(&line);
            to_hub.send(frame(line)).await?;
        }
        let (mut has_input, mut heard) = (true, Instant::now());
        while has_input || !self.in_flight.is_empty() {
            let has_room = self.in_flight.len() < MAX_IN_FLIGHT && to_hub.capacity() > 0;
            tokio::select! {
                sent = self.input.recv(), if has_input && has_room => match sent {
                    Some(Sent(line, _)) => {
                        self.note_sent(&line);
                        to_hub.send(frame(line)).await?;
                    }
                    None => has_input = false,
                },
                _ = to_hub.reserve(), if to_hub.capacity() == 0 => {}
                frame = frames.next() => {
                    heard = Instant::now();
                    if let Frame::Text(line) = frame.ok_or_else(|| anyhow!("it was closed"))??
                        && self.note_received(line.clone().into())
                    {
                        self.output.send(line.to_string()).await?;
                    }
                }
                () = sleep_until(heard + SILENCE) => bail!("it fell silent"),
            }
        }
        Ok(())
    }

    fn note_sent(&mut self, line: &Bytes) {
        for message in messages(line) {
            match message {
                Message::Request(request) if request.method == "subscriptions/listen" => {
                    self.standing.insert(
                        (3, request.id.to_string()),
                        String::from_utf8_lossy(line).into_owned(),
                    );
                }
                Message::Request(request) => {
                    *self.in_flight.entry(request.id.to_string()).or_default() += 1;
                    self.note_setup(&request);
                }
                Message::Response { id, .. } => self.questions.retain(|question| *question != id),
                Message::Notification { method, .. } if method == "notifications/initialized" => {
                    self.standing.insert((0, method), String::from_utf8_lossy(line).into_owned());
                }
                Message::Notification { method, params } if method == "notifications/cancelled" => {
                    params.get("requestId").inspect(|id| self.settle(id));
                }
                _ => {}
            }
        }
    }

    fn note_setup(&mut self, Request { method, params, .. }: &Request) {
        let uri = params.text("uri").unwrap_or_default().into_owned();
        let rank = match method.as_str() {
            "initialize" => 0,
            "logging/setLevel" => 1,
            "resources/subscribe" => 2,
            "resources/unsubscribe" => return drop(self.standing.remove(&(2, uri))),
            _ => return,
        };
        let line = format!(
            r#"{{"jsonrpc":"2.0","id":"{REPEATED}","method":"{method}","params":{}}}"#,
            Json::from(params.clone())
        );
        self.standing.insert((rank, uri), line);
    }

    /// Returns whether the line is for the client.
    fn note_received(&mut self, line: Bytes) -> bool {
        let mut is_for_client = true;
        for message in messages(&line) {
            match message {
                Message::Response { id, .. } => {
                    is_for_client = id.text().as_deref() != Some(REPEATED);
                    self.settle(&id);
                }
                Message::Request(question) => self.questions.push(question.id),
                Message::Notification { params, .. } => {
                    self.questions.retain(|id| Some(id) != params.get("requestId"))
                }
            }
        }
        is_for_client
    }

    fn settle(&mut self, id: &Json) {
        self.standing.remove(&(3, id.to_string()));
        if let Some(count @ 2..) = self.in_flight.remove(id.as_str()) {
            self.in_flight.insert(id.to_string(), count - 1);
        }
    }

    async fn fail(&self, id: &Json, reason: &str) {
        let _ = self
            .output
            .send(encode_response(Some(id), &Err(RpcError::new(Code::Internal, reason))))
            .await;
    }
}

/// What isn't a message goes to the hub all the same, which says what is wrong with it.
fn messages(line: &Bytes) -> Vec<Message> {
    match Payload::parse(line.clone(), usize::MAX) {
        Ok(Payload::Single(message)) => vec![message],
        Ok(Payload::Batch(messages)) => messages.into_iter().flatten().collect(),
        Err(_) => Vec::new(),
    }
}

fn frame(line: Bytes) -> Frame {
    line.clone().try_into().map_or(Frame::Binary(line), Frame::Text)
}
