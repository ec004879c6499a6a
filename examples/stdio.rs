//! An app's tools on stdio, narrowed through environment variables.
//!
//! Run plainly, it plays the client: it starts itself with `serve`, as an MCP client would.

#![allow(clippy::print_stdout, reason = "only the client prints")]

use std::process::Stdio;

use anyhow::{Context, ensure};
use scp_hub::{Auth, Hub, tool};
use tokio::io::AsyncWriteExt;

/// Say what the shop sells.
#[tool(group = "shop", kind = query)]
async fn stock() -> [&'static str; 2] {
    ["tea", "cake"]
}

/// Close the shop for good.
#[tool(group = "shop", kind = command)]
async fn close() {}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    if std::env::args().nth(1).as_deref() == Some("serve") {
        let hub = Hub::builder().auth(Auth::Stdio).group("shop").build().await?;
        hub.serve_stdio().await?;
        hub.shutdown().await;
        return Ok(());
    }

    let mut server = tokio::process::Command::new(std::env::current_exe()?)
        .arg("serve")
        .env("SCP_MCP_TOOL_VISIBILITY_DENY", "command_*")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let requests = concat!(
        r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"query_stock"}}"#,
        "\n",
        r#"{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"command_close"}}"#,
    );
    server.stdin.take().context("no pipe")?.write_all(requests.as_bytes()).await?;
    let responses = String::from_utf8(server.wait_with_output().await?.stdout)?;
    print!("{responses}");
    ensure!(responses.contains("cake") && responses.contains("Unknown tool: command_close"));
    Ok(())
}
