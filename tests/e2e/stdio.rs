//! `scp-hub stdio`: a hub of its own, and a relay to a remote one.

use std::process::Stdio;

use scp_hub::{Auth, Hub};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::Child;

use crate::support::*;

fn spawn(variables: &[(&str, &str)]) -> Child {
    let mut command = command(&std::env::temp_dir(), &["stdio"]);
    command.envs(variables.iter().copied()).env("RUST_LOG", "debug");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
}

fn numbered(id: usize, mut request: Value) -> String {
    request["id"] = id.into();
    format!("{request}\r\n")
}

#[tokio::test]
async fn it_answers_all_that_it_has_read_and_exits() {
    let (config, remote) = (tempfile::NamedTempFile::new().unwrap(), fixture(TWO_PROFILES).await);
    std::fs::write(&config, with_fixture("legacy", "")).unwrap();
    for place in [("SCP_CONFIG", config.path().to_str().unwrap()), ("SCP_ADDRESS", &remote.url)] {
        let mut hub =
            spawn(&[place, ("SCP_TOKEN", "a"), ("SCP_MCP_TOOL_VISIBILITY_DENY", "fx__write")]);
        let listen = json!({ "notifications": {}, "_meta": modern_meta() });
        let mut input = numbered(9000, request("subscriptions/listen", listen)) + "\nnot JSON\n";
        input += &numbered(0, call("fx__write", json!({})));
        input.extend(
            (1..2000).map(|id| numbered(id, call("fx__say", json!({ "text": id.to_string() })))),
        );
        input +=
            numbered(2000, call("fx__wait", json!({ "text": "2000", "millis": 300 }))).trim_end();
        let mut stdin = hub.stdin.take().unwrap();
        tokio::spawn(async move { stdin.write_all(input.as_bytes()).await });

        let output = tokio::time::timeout(PATIENCE, hub.wait_with_output()).await.unwrap().unwrap();
        assert!(output.status.success());
        let messages: Vec<Value> = str::from_utf8(&output.stdout)
            .unwrap()
            .lines()
            .map(|line| line.parse().unwrap())
            .collect();
        let is_echo = |message: &&Value| {
            message["result"]["content"][0]["text"] == *message["id"].to_string()
        };
        assert_eq!(messages.iter().filter(is_echo).count(), 2000);
        let errors: Vec<_> =
            messages.iter().filter_map(|message| message["error"]["code"].as_i64()).collect();
        assert_eq!(errors, [-32700, -32602]);
    }
}

#[tokio::test]
async fn what_keeps_it_from_serving_is_named() {
    let remote = fixture(TWO_PROFILES).await;
    for (variable, cause) in [
        (("SCP_MCP_TOOL_VISIBILTY_DENY", "a"), "variable SCP_MCP_TOOL_VISIBILTY_DENY"),
        (("SCP_TOKEN", "wrong"), "The token isn't valid"),
        (("SCP_CONFIG", "scp.toml"), "keep one"),
    ] {
        let mut relay = command(&std::env::temp_dir(), &["stdio"]);
        let output = relay.envs([("SCP_ADDRESS", &*remote.url), variable]).output().await.unwrap();
        assert!(!output.status.success() && output.stdout.is_empty());
        assert!(String::from_utf8(output.stderr).unwrap().contains(cause), "{cause}");
    }
}

#[tokio::test]
async fn the_relay_fails_what_was_in_flight_and_sets_a_new_connection_up_again() {
    let config = with_fixture("legacy", "").parse().unwrap();
    let far = serve(Hub::builder().config(config).auth(Auth::None)).await;
    let (listener, (cut, is_cut)) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), tokio::sync::oneshot::channel::<()>());
    let mut relay = spawn(&[("SCP_ADDRESS", &format!("ws://{}", listener.local_addr().unwrap()))]);
    let target = reqwest::Url::parse(&far.url).unwrap().authority().to_owned();
    tokio::spawn(async move {
        let carry = async || {
            let (mut front, mut back) = (
                listener.accept().await.unwrap().0,
                tokio::net::TcpStream::connect(&target).await.unwrap(),
            );
            tokio::io::copy_bidirectional(&mut front, &mut back).await
        };
        tokio::select! { _ = carry() => {}, _ = is_cut => {} }
        carry().await
    });

    let (mut stdin, mut lines) =
        (relay.stdin.take().unwrap(), BufReader::new(relay.stdout.take().unwrap()).lines());
    let mut next = async |key: &str, value: Value| loop {
        let line =
            tokio::time::timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap().unwrap();
        let message: Value = line.parse().unwrap();
        if message[key] == value {
            break message;
        }
    };
    let opening = request(
        "initialize",
        json!({ "protocolVersion": "2025-11-25", "capabilities": { "elicitation": {} } }),
    );
    let wait = request(
        "tools/call",
        json!({ "name": "fx__wait", "arguments": { "millis": 500 }, "_meta": { "progressToken": 1 } }),
    );
    stdin.write_all((numbered(1, opening) + &numbered(2, wait)).as_bytes()).await.unwrap();
    next("method", "notifications/progress".into()).await;
    drop(cut);
    assert!(
        next("id", 2.into()).await["error"]["message"].as_str().unwrap().contains("may or may not")
    );

    // Only an initialized session gets logs unasked.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    stdin.write_all(numbered(3, call("fx__emit", json!({}))).as_bytes()).await.unwrap();
    next("method", "notifications/message".into()).await;
    assert!(next("id", 3.into()).await["result"].is_object());
}
