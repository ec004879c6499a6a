//! A hub on a free port, and what the tests say about results.

mod catalog;
mod client;

use std::time::Duration;

use axum::Router;
pub use catalog::{many_tools, with_shop};
pub use client::{Client, Transport, modern_meta};
use scp_hub::{Auth, Hub, HubBuilder};
use serde_json::{Value, json};
use sysinfo::{Pid, ProcessStatus, ProcessesToUpdate, System};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub const FIXTURE: &str = env!("CARGO_BIN_EXE_fixture");

/// Makes a test of each scenario for each transport.
macro_rules! on_every_transport {
    ($($scenario:ident),+ $(,)?) => {
        on_every_transport!(@on post Post: $($scenario)+);
        on_every_transport!(@on modern_post ModernPost: $($scenario)+);
        on_every_transport!(@on websocket WebSocket: $($scenario)+);
        on_every_transport!(@on modern_websocket ModernWebSocket: $($scenario)+);
        on_every_transport!(@on sse Sse: $($scenario)+);
    };
    (@on $module:ident $transport:ident: $($scenario:ident)+) => {
        mod $module {
            $(#[tokio::test]
            async fn $scenario() {
                super::$scenario(crate::support::Transport::$transport).await;
            })+
        }
    };
}

/// A config with the fixture as the server `fx`, which `more` may add keys and tables to.
pub fn with_fixture(manner: &str, more: &str) -> String {
    format!("[[servers]]\nname = 'fx'\ncommand = {}\nargs = ['{manner}']\n{more}", json!(FIXTURE))
}

pub async fn fixture(more: &str) -> Served {
    configured(&with_fixture("legacy", more)).await
}

pub async fn configured(config: &str) -> Served {
    let builder = Hub::builder().config(config.parse().unwrap());
    serve(if config.contains("hub.auth") { builder } else { builder.auth(Auth::None) }).await
}

pub const TWO_PROFILES: &str = "\n[[hub.auth.profiles]]\nname = 'a'\ntoken = 'a'\n[[hub.auth.profiles]]\nname = 'b'\ntoken = 'b'";

/// A file to which the fixture adds its process's id, at each start or each effect.
pub struct Tally(tempfile::NamedTempFile);

impl Tally {
    pub fn new() -> Self {
        Self(tempfile::NamedTempFile::new().unwrap())
    }

    /// Returns the server's key that makes it count `STARTS` or `EFFECTS`.
    pub fn of(&self, what: &str) -> String {
        format!("env.{what} = {}\n", json!(self.0.path()))
    }

    pub fn pids(&self) -> Vec<Value> {
        std::fs::read_to_string(&self.0)
            .unwrap()
            .lines()
            .map(|line| line.parse().unwrap())
            .collect()
    }
}

pub fn command(folder: &std::path::Path, args: &[&str]) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_hub"));
    command.args(args).current_dir(folder).kill_on_drop(true);
    // No model, whatever this machine has or can reach.
    command
        .env("HF_HUB_OFFLINE", "1")
        .envs(["XDG_CACHE_HOME", "LOCALAPPDATA"].map(|name| (name, folder.join(".cache"))));
    for name in ["SCP_CONFIG", "SCP_ADDRESS", "SCP_TOKEN"] {
        command.env_remove(name);
    }
    command
}

pub async fn serve(builder: HubBuilder) -> Served {
    let hub = builder.build().await.unwrap();
    hub.ready().await;
    Served { url: listen(hub.router()).await + "/scp/mcp" }
}

pub async fn listen(app: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    origin
}

pub struct Served {
    pub url: String,
}

impl Served {
    pub async fn connect(&self, transport: Transport) -> Client {
        self.connect_with(transport, &[]).await
    }

    pub async fn connect_with(&self, transport: Transport, headers: &[(&str, &str)]) -> Client {
        Client::connect(&self.url, transport, headers).await.unwrap()
    }

    /// A bare POST, as from curl.
    pub async fn post(&self, headers: &[(&str, &str)], body: impl ToString) -> reqwest::Response {
        http()
            .post(&self.url)
            .headers(header_map(headers))
            .body(body.to_string())
            .send()
            .await
            .unwrap()
    }

    /// Opens a legacy session, and returns its id.
    pub async fn open_session(&self, headers: &[(&str, &str)]) -> String {
        let opened = self.post(headers, request("initialize", json!({}))).await;
        opened.headers()["mcp-session-id"].to_str().unwrap().to_owned()
    }

    pub async fn exchange(&self, headers: &[(&str, &str)], body: impl ToString) -> (u16, Value) {
        let response = self.post(headers, body).await;
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    }
}

pub fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().timeout(PATIENCE).build().unwrap()
}

pub fn header_map(headers: &[(&str, &str)]) -> reqwest::header::HeaderMap {
    headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

pub fn request(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}

pub fn call(name: &str, arguments: Value) -> Value {
    request("tools/call", json!({ "name": name, "arguments": arguments }))
}

pub fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {result}"))
}

pub fn parsed(result: &Value) -> Value {
    serde_json::from_str(text(result)).unwrap()
}

/// Returns the text of an `isError` result.
pub fn error_text(result: &Value) -> &str {
    assert_eq!(result["isError"], true, "{result}");
    text(result)
}

pub fn request_id(result: &Value) -> &str {
    result["_meta"]["scp/result"]["request_id"]
        .as_str()
        .unwrap_or_else(|| panic!("not trimmed: {result}"))
}

/// Counts all that a model may be shown of a result, with the reference tokenizer.
pub fn tokens(result: &Value) -> usize {
    let blocks = result["content"].as_array().unwrap().iter();
    let texts =
        blocks.filter_map(|block| block["text"].as_str().or(block["resource"]["text"].as_str()));
    let structured = result.get("structuredContent").map(Value::to_string);
    texts
        .chain(structured.as_deref())
        .map(|text| tiktoken_rs::o200k_base_singleton().count_ordinary(text))
        .sum()
}

pub const NEEDLE: &str = "the payment gateway certificate expired on Tuesday";

/// A log of about eleven tokens a line, with `NEEDLE` in the middle.
pub fn log(lines: usize) -> String {
    let line = |number| match number == lines / 2 {
        true => format!("{number:05} ERROR {NEEDLE}\n"),
        false => format!("{number:05} INFO worker {} finished a job\n", number % 7),
    };
    (1..=lines).map(line).collect()
}

pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let poll = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.unwrap();
}

pub fn is_running(pid: &Value) -> bool {
    let (pid, mut system) = (Pid::from(pid.as_u64().unwrap() as usize), System::new().unwrap());
    system.refresh_processes(ProcessesToUpdate::Some(&[pid]), true);
    system.process(pid).is_some_and(|process| process.status() != ProcessStatus::Zombie)
}

pub fn kill(pid: &Value) {
    let (pid, mut system) = (Pid::from(pid.as_u64().unwrap() as usize), System::new().unwrap());
    system.refresh_processes(ProcessesToUpdate::Some(&[pid]), true);
    let _ = system.process(pid).unwrap().kill();
}
