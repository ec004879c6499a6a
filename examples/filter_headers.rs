//! Three clients of one hub, each under its own filter headers, try to read the same file.
//!
//!     cargo run -p scp-examples --example filter_headers

#![allow(clippy::print_stdout, reason = "an example shows its results")]

use scp_hub::{Auth, Files, Hub};
use serde_json::{Value, json};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let files = Files::open(env!("CARGO_MANIFEST_DIR"))?;
    let hub = Hub::builder().auth(Auth::None).backend("files", files).build().await?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/scp/mcp", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, hub.router::<()>()).into_future());

    let client = reqwest::Client::builder().no_proxy().build()?;
    let params = json!({ "name": "files__read", "arguments": { "path": "mount.rs" } });
    let read = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    for (header, value, expected) in [
        ("X-SCP-Tool-Visibility-Allow", "files__list, files__grep", "Unknown tool"),
        ("X-SCP-Tool-Callable-Allow", r#"{"files__read": {"path": ["Cargo.toml"]}}"#, "Refused"),
        ("X-SCP-Max-Tokens", "200", "[scp: partial view"),
    ] {
        let response: Value =
            client.post(&url).header(header, value).json(&read).send().await?.json().await?;
        let answer = response["error"]["message"]
            .as_str()
            .or(response["result"]["content"][0]["text"].as_str());
        let answer = answer.unwrap_or_default();
        println!("> {header}: {value}\n{answer}\n");
        anyhow::ensure!(answer.starts_with(expected));
    }
    Ok(())
}
