//! A client that costs little, since it shares its cores with the hub.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde_json::{Value, json};
use sse_stream::SseStream;
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use crate::cases::{Case, Expected, Front};

const PATH: &str = "/scp/mcp";

/// Numbers calls across all clients, so that a crossed reply is caught.
static CALLS: AtomicU64 = AtomicU64::new(1);

pub struct Client<'a> {
    case: &'a Case,
    link: Link,
    /// The request, with `NUMBER` wherever the call's number goes.
    template: String,
}

enum Link {
    Post(Poster),
    Sse(Poster, Box<SseStream<Incoming>>),
    WebSocket(Box<WebSocketStream<TcpStream>>),
}

struct Poster {
    connection: SendRequest<Full<Bytes>>,
    path: String,
    headers: HeaderMap,
}

#[derive(Deserialize)]
struct Reply<'a> {
    id: u64,
    #[serde(borrow)]
    result: Content<'a>,
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    content: [Block<'a>; 1],
}

#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow)]
    text: Cow<'a, str>,
}

impl<'a> Client<'a> {
    pub async fn connect(address: &str, case: &'a Case) -> Result<Self> {
        let mut client =
            Self { case, link: Link::open(address, case).await?, template: String::new() };
        client.aim_at(case.tool, &case.arguments)?;
        if let Some(mut arguments) = case.then_fetch.clone() {
            let reply: Value = serde_json::from_slice(
                &client.link.exchange(client.template.replace("NUMBER", "0")).await?,
            )?;
            arguments["request_id"] = reply["result"]["_meta"]["scp/result"]["request_id"].clone();
            client.aim_at("scp_get_more", &arguments)?;
        }
        Ok(client)
    }

    fn aim_at(&mut self, tool: &str, arguments: &Value) -> Result<()> {
        let mut params = json!({ "name": tool, "arguments": arguments });
        if let (Front::ModernPost, Link::Post(poster)) = (self.case.front, &mut self.link) {
            params["_meta"] = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} });
            for (name, value) in [
                ("mcp-protocol-version", "2026-07-28"),
                ("mcp-method", "tools/call"),
                ("mcp-name", tool),
            ] {
                poster.headers.insert(name, value.parse()?);
            }
        }
        self.template =
            format!(r#"{{"jsonrpc":"2.0","id":NUMBER,"method":"tools/call","params":{params}}}"#);
        Ok(())
    }

    /// Makes one call, checks its reply, and returns how long it took.
    pub async fn checked_call(&mut self) -> Result<Duration> {
        let number = CALLS.fetch_add(1, Ordering::Relaxed);
        let request = self.template.replace("NUMBER", &number.to_string());
        let started = Instant::now();
        let reply = self.link.exchange(request).await?;
        let latency = started.elapsed();

        let wrong = || format!("wrong reply: {:.300}", String::from_utf8_lossy(&reply));
        let Reply { id, result: Content { content: [Block { text }] } } =
            serde_json::from_slice(&reply).with_context(wrong)?;
        let is_right = match &self.case.expected {
            Expected::Number => text.parse() == Ok(number),
            Expected::Exactly(whole) => text == *whole,
            Expected::Holding(part) => text.starts_with("[scp: ") && text.contains(part),
        };
        ensure!(id == number && is_right, wrong());
        Ok(latency)
    }
}

impl Link {
    async fn open(address: &str, case: &Case) -> Result<Self> {
        if case.front == Front::WebSocket {
            let (socket, _) = tokio_tungstenite::client_async(
                format!("ws://{address}{PATH}"),
                dial(address).await?,
            )
            .await?;
            return Ok(Self::WebSocket(Box::new(socket)));
        }
        let mut poster = Poster::connect(address, case).await?;
        if case.front == Front::Sse {
            let mut events = SseStream::new(
                Poster::connect(address, case).await?.send("GET", String::new()).await?.into_body(),
            );
            poster.path = next_data(&mut events).await?;
            return Ok(Self::Sse(poster, Box::new(events)));
        }
        if case.front == Front::LegacyPost {
            let initialize = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}"#;
            let (parts, body) = poster.send("POST", initialize.into()).await?.into_parts();
            body.collect().await?;
            poster.headers.insert(
                "mcp-session-id",
                parts.headers.get("mcp-session-id").context("no session")?.clone(),
            );
        }
        Ok(Self::Post(poster))
    }

    async fn exchange(&mut self, request: String) -> Result<Bytes> {
        match self {
            Self::Post(poster) => {
                Ok(poster.send("POST", request).await?.collect().await?.to_bytes())
            }
            Self::Sse(poster, events) => {
                ensure!(poster.send("POST", request).await?.status() == 202);
                Ok(next_data(events).await?.into())
            }
            Self::WebSocket(socket) => {
                socket.send(Message::text(request)).await?;
                Ok(socket.next().await.context("the socket closed")??.into_data())
            }
        }
    }
}

impl Poster {
    async fn connect(address: &str, case: &Case) -> Result<Self> {
        let (connection, driver) = http1::handshake(TokioIo::new(dial(address).await?)).await?;
        tokio::spawn(driver);
        let usual = [
            ("host", address),
            ("content-type", "application/json"),
            ("accept", "application/json, text/event-stream"),
        ];
        let headers = usual
            .iter()
            .chain(case.headers)
            .map(|(name, value)| Ok((name.parse()?, value.parse()?)));
        Ok(Self { connection, path: PATH.into(), headers: headers.collect::<Result<_>>()? })
    }

    async fn send(&mut self, method: &str, body: String) -> Result<Response<Incoming>> {
        let mut request =
            Request::builder().method(method).uri(&self.path).body(Full::from(body))?;
        *request.headers_mut() = self.headers.clone();
        self.connection.ready().await?;
        Ok(self.connection.send_request(request).await?)
    }
}

async fn dial(address: &str) -> Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn next_data(events: &mut SseStream<Incoming>) -> Result<String> {
    events.next().await.context("the stream ended")??.data.context("an event has no data")
}
