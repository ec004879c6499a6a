//! An agent on a WebSocket asks for part of a large file, and then fetches more of it.
//!
//!     cargo run -p scp-examples --example websocket_agent

#![allow(clippy::print_stdout, reason = "an example shows its results")]

use anyhow::Context;
use futures_util::{SinkExt, StreamExt};
use scp_hub::{Auth, Files, Hub};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::tungstenite::{ClientRequestBuilder, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async};

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let files = Files::open(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))?;
    let hub = Hub::builder().auth(Auth::None).backend("files", files).build().await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("ws://{}/scp/mcp", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, hub.router::<()>()).into_future());

    let request = ClientRequestBuilder::new(url.parse()?).with_sub_protocol("mcp");
    let (mut socket, _) = connect_async(request).await?;

    let hints = json!({ "intent": "When does the patent license terminate?", "max_tokens": 400 });
    let view = call(&mut socket, "files__read", json!({ "path": "LICENSE-APACHE", "_scp": hints }))
        .await?;
    anyhow::ensure!(view.to_string().contains("shall terminate"));

    let request_id = &view["_meta"]["scp/result"]["request_id"];
    let more =
        call(&mut socket, "scp_get_more", json!({ "request_id": request_id, "grep": "Version" }))
            .await?;
    anyhow::ensure!(more.to_string().contains("January 2004"));
    Ok(())
}

/// The hub needs no handshake, so a call can be the first message.
async fn call(socket: &mut Socket, name: &str, arguments: Value) -> anyhow::Result<Value> {
    let params = json!({ "name": name, "arguments": arguments });
    let request = json!({ "jsonrpc": "2.0", "id": name, "method": "tools/call", "params": params });
    socket.send(Message::text(request.to_string())).await?;
    loop {
        if let Message::Text(text) = socket.next().await.context("the hub hung up")?? {
            let result = serde_json::from_str::<Value>(&text)?["result"].take();
            println!(
                "> {name} {arguments}\n{}",
                result["content"][0]["text"].as_str().unwrap_or_default()
            );
            return Ok(result);
        }
    }
}
