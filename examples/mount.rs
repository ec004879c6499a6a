//! Mounts the hub in an app, with tools of the app's own.
//!
//!     cargo run -p scp-examples --example mount

#![allow(clippy::print_stdout, reason = "an example shows its results")]

use std::sync::{Arc, Mutex, PoisonError};

use axum::Router;
use axum::routing::get;
use schemars::JsonSchema;
use scp_hub::{Auth, Hub, State, tool};
use serde::Deserialize;
use serde_json::{Value, json};

type Notes = Arc<Mutex<Vec<String>>>;

#[derive(Deserialize, JsonSchema)]
struct Note {
    /// What to remember.
    text: String,
}

/// Save a note, and return how many there are.
#[tool(group = "notes", kind = command)]
async fn save_note(State(notes): State<Notes>, note: Note) -> usize {
    let mut notes = notes.lock().unwrap_or_else(PoisonError::into_inner);
    notes.push(note.text);
    notes.len()
}

/// List the saved notes.
#[tool(group = "notes", kind = view)]
async fn notes(State(notes): State<Notes>) -> Vec<String> {
    notes.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let app = Router::new().route("/", get(async || "The app's own page"));
    let hub =
        Hub::builder().auth(Auth::None).group("notes").state(Notes::default()).build().await?;
    let app = app.merge(hub.router());

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/scp/mcp", listener.local_addr()?);
    // A real app would wait for a signal here. This one stops when its client is done.
    let (done, stop) = tokio::sync::oneshot::channel::<()>();
    let server = axum::serve(listener, app).with_graceful_shutdown(hub.closing_on(stop));
    let client = async {
        let _done = done;
        call(&url, "command_save_note", json!({ "text": "water the plants" })).await?;
        call(&url, "view_notes", json!({})).await
    };
    let (served, notes) = tokio::join!(server.into_future(), client);
    hub.shutdown().await;
    served?;
    anyhow::ensure!(notes? == r#"["water the plants"]"#);
    Ok(())
}

async fn call(url: &str, name: &str, arguments: Value) -> anyhow::Result<String> {
    let params = json!({ "name": name, "arguments": arguments });
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let client = reqwest::Client::builder().no_proxy().build()?;
    let response: Value = client.post(url).json(&request).send().await?.json().await?;
    let text = response["result"]["content"][0]["text"].as_str().unwrap_or_default();
    println!("{name}: {text}");
    Ok(text.to_owned())
}
