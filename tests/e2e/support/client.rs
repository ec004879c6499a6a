//! One client over every transport, close enough to the wire to send what an SDK wouldn't.

use std::collections::HashMap;

use futures_util::stream::SplitSink;
use futures_util::{SinkExt, StreamExt};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use sse_stream::SseStream;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use super::{PATIENCE, header_map, http, parsed, request_id, text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Post,
    ModernPost,
    WebSocket,
    ModernWebSocket,
    Sse,
}

impl Transport {
    pub fn is_modern(self) -> bool {
        matches!(self, Self::ModernPost | Self::ModernWebSocket)
    }
}

pub fn modern_meta() -> Value {
    json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": capabilities() })
}

fn capabilities() -> Value {
    json!({ "elicitation": {}, "roots": {} })
}

/// The status and body with which a connection was refused.
pub type Refusal = (u16, String);

pub struct Client {
    transport: Transport,
    url: String,
    headers: HeaderMap,
    http: reqwest::Client,
    socket: Option<SplitSink<WebSocketStream<MaybeTlsStream<TcpStream>>, Message>>,
    deliver: mpsc::UnboundedSender<String>,
    inbox: mpsc::UnboundedReceiver<String>,
    readers: JoinSet<()>,
    posts: HashMap<u64, AbortHandle>,
    last_id: u64,
}

impl Client {
    pub async fn connect(
        url: &str,
        transport: Transport,
        headers: &[(&str, &str)],
    ) -> Result<Self, Refusal> {
        let (deliver, inbox) = mpsc::unbounded_channel();
        let mut client = Self {
            transport,
            url: url.to_owned(),
            headers: header_map(headers),
            http: http(),
            socket: None,
            deliver,
            inbox,
            readers: JoinSet::new(),
            posts: HashMap::new(),
            last_id: 0,
        };
        match transport {
            Transport::WebSocket | Transport::ModernWebSocket => client.open_socket().await?,
            Transport::Sse => {
                client.open_event_stream().await?;
                let endpoint = client.receive_raw().await;
                client.url = reqwest::Url::parse(url).unwrap().join(&endpoint).unwrap().into();
            }
            Transport::Post | Transport::ModernPost => {}
        }
        let opening = match transport.is_modern() {
            true => client.envelope("server/discover", json!({})),
            false => client.envelope(
                "initialize",
                json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities() }),
            ),
        };
        if matches!(transport, Transport::Post | Transport::ModernPost) {
            let response = accepted(client.post(opening.to_string()).send().await.unwrap()).await?;
            if let Some(id) = response.headers().get("mcp-session-id") {
                client.headers.insert("mcp-session-id", id.clone());
            }
        } else {
            client.send(opening).await;
            assert!(client.receive().await["result"]["capabilities"].is_object());
        }
        Ok(client)
    }

    async fn open_socket(&mut self) -> Result<(), Refusal> {
        let mut request = self.url.replacen("http", "ws", 1).into_client_request().unwrap();
        request.headers_mut().extend(self.headers.clone());
        request.headers_mut().insert("sec-websocket-protocol", "mcp".parse().unwrap());
        let (sink, mut frames) = match tokio_tungstenite::connect_async(request).await {
            Ok((socket, _)) => socket.split(),
            Err(Error::Http(response)) => {
                return Err((
                    response.status().as_u16(),
                    String::from_utf8(response.into_body().unwrap()).unwrap(),
                ));
            }
            Err(error) => panic!("{error}"),
        };
        let deliver = self.deliver.clone();
        self.readers.spawn(async move {
            while let Some(Ok(Message::Text(text))) = frames.next().await {
                let _ = deliver.send(text.to_string());
            }
        });
        self.socket = Some(sink);
        Ok(())
    }

    async fn open_event_stream(&mut self) -> Result<(), Refusal> {
        let request = self
            .http
            .get(&self.url)
            .headers(self.headers.clone())
            .header("accept", "text/event-stream");
        let response = accepted(request.send().await.unwrap()).await?;
        self.readers.spawn(forward(response, self.deliver.clone()));
        Ok(())
    }

    fn post(&self, body: String) -> reqwest::RequestBuilder {
        let mut request = self
            .http
            .post(&self.url)
            .headers(self.headers.clone())
            .header("accept", "application/json, text/event-stream");
        if self.transport == Transport::ModernPost {
            let message: Value = serde_json::from_str(&body).unwrap_or_default();
            let name = message["params"]["name"].as_str().or(message["params"]["uri"].as_str());
            for (header, value) in [
                ("mcp-protocol-version", Some("2026-07-28")),
                ("mcp-method", message["method"].as_str()),
                ("mcp-name", name),
            ] {
                request = request.header(header, value.unwrap_or_default());
            }
        }
        request.body(body)
    }

    pub fn envelope(&mut self, method: &str, mut params: Value) -> Value {
        if self.transport.is_modern() {
            for (key, value) in modern_meta().as_object().unwrap() {
                params["_meta"][key] = value.clone();
            }
        }
        self.last_id += 1;
        json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params })
    }

    pub async fn send(&mut self, message: impl ToString) {
        if let Some(socket) = &mut self.socket {
            return socket.send(Message::text(message.to_string())).await.unwrap();
        }
        let (response, deliver) = (self.post(message.to_string()).send(), self.deliver.clone());
        let post = self.readers.spawn(async { forward(response.await.unwrap(), deliver).await });
        self.posts.insert(self.last_id, post);
    }

    pub async fn receive_raw(&mut self) -> String {
        tokio::time::timeout(PATIENCE, self.inbox.recv()).await.unwrap().unwrap()
    }

    pub async fn receive(&mut self) -> Value {
        serde_json::from_str(&self.receive_raw().await).unwrap()
    }

    /// Sends a request without waiting for its response, and returns its id.
    pub async fn start(&mut self, method: &str, params: Value) -> u64 {
        let request = self.envelope(method, params);
        self.send(request).await;
        self.last_id
    }

    pub async fn cancel(&mut self, id: u64) {
        match self.transport {
            Transport::ModernPost => self.posts[&id].abort(),
            _ => self.send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } })).await,
        }
    }

    pub async fn end_session(&self) {
        self.http.delete(&self.url).headers(self.headers.clone()).send().await.unwrap();
    }

    /// Makes a call, and gives each request for input the result of `answer`, as its era does.
    pub async fn call_answering(
        &mut self,
        mut params: Value,
        mut answer: impl AsyncFnMut(&Value) -> Value,
    ) -> Value {
        self.start("tools/call", params.clone()).await;
        loop {
            let mut message = self.receive().await;
            if message.get("method").is_some() {
                assert!(!self.transport.is_modern(), "{message}");
                let result = answer(&message).await;
                self.send(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result })).await;
            } else if let Some(questions) = message["result"]["inputRequests"].as_object() {
                assert!(self.transport.is_modern(), "{message}");
                for (key, question) in questions {
                    params["inputResponses"][key] = answer(question).await;
                }
                params["requestState"] = message["result"]["requestState"].clone();
                self.start("tools/call", params.clone()).await;
            } else {
                return message["result"].take();
            }
        }
    }

    pub async fn listen_for_changes(&mut self) {
        if self.transport.is_modern() {
            self.start(
                "subscriptions/listen",
                json!({ "notifications": { "toolsListChanged": true } }),
            )
            .await;
            assert_eq!(
                self.receive().await["params"]["notifications"],
                json!({ "toolsListChanged": true })
            );
        } else if self.transport == Transport::Post {
            self.open_event_stream().await.unwrap();
        }
    }

    /// Returns the result or the error. Any other message before it fails the test.
    pub async fn request(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        let id = self.start(method, params).await;
        let mut response = self.receive().await;
        assert_eq!(response["id"], id, "{response}");
        response.get_mut("result").map(Value::take).ok_or_else(|| response["error"].take())
    }

    pub async fn try_call(&mut self, name: &str, arguments: Value) -> Result<Value, Value> {
        self.request("tools/call", json!({ "name": name, "arguments": arguments })).await
    }

    pub async fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.try_call(name, arguments).await.unwrap()
    }

    /// Calls a tool that takes nothing and answers in JSON.
    pub async fn report(&mut self, name: &str) -> Value {
        parsed(&self.call(name, json!({})).await)
    }

    pub async fn tools(&mut self) -> Vec<Value> {
        self.request("tools/list", json!({})).await.unwrap()["tools"].as_array().unwrap().clone()
    }

    pub async fn tool(&mut self, name: &str) -> Value {
        self.tools().await.into_iter().find(|tool| tool["name"] == name).unwrap()
    }

    pub async fn tool_names(&mut self) -> Vec<String> {
        self.tools().await.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Joins the pages of a trimmed result, each of which must fit `budget`.
    pub async fn original_of(&mut self, trimmed: &Value, budget: usize) -> String {
        let (mut joined, mut offset) = (String::new(), json!(0));
        while !offset.is_null() {
            let arguments = json!({ "request_id": request_id(trimmed), "offset": offset, "_scp": { "max_tokens": budget } });
            let page = self.call("scp_get_more", arguments).await;
            assert!(super::tokens(&page) <= budget);
            joined.push_str(text(&page).split_once('\n').unwrap().1);
            offset = page["_meta"]["scp/result"]["next_offset"].clone();
        }
        joined
    }
}

async fn accepted(response: reqwest::Response) -> Result<reqwest::Response, Refusal> {
    match response.status().as_u16() {
        200 => Ok(response),
        status => Err((status, response.text().await.unwrap())),
    }
}

async fn forward(response: reqwest::Response, deliver: mpsc::UnboundedSender<String>) {
    if response.headers().get("content-type").is_some_and(|kind| kind == "text/event-stream") {
        let mut events = Box::pin(SseStream::from_bytes_stream(response.bytes_stream()));
        while let Some(Ok(event)) = events.next().await {
            event.data.map(|data| deliver.send(data));
        }
    } else if response.status() != 202 {
        let _ = deliver.send(response.text().await.unwrap());
    }
}
