//! The `scp-hub` command.

use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::*;

/// Returns the exit code, stdout and stderr.
async fn run(folder: &Path, args: &[&str]) -> (i32, String, String) {
    let output =
        tokio::time::timeout(PATIENCE, command(folder, args).output()).await.unwrap().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

struct Started {
    process: Child,
    hub: Served,
    admin: String,
    curl_body: String,
}

async fn start(folder: &Path, args: &[&str]) -> Started {
    let mut process = command(folder, args)
        .args(["--port", "0", "--admin-port", "0"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
    let mut last_word =
        async || lines.next_line().await.unwrap().unwrap().rsplit(' ').next().unwrap().to_owned();
    let (url, health, _, body) =
        (last_word().await, last_word().await, last_word().await, last_word().await);
    Started {
        process,
        hub: Served { url },
        admin: health.replace("/health", ""),
        curl_body: body.replace('\'', ""),
    }
}

#[tokio::test]
async fn it_serves_a_folder_to_the_printed_curl_line_and_to_call() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("app.log"), log(3000)).unwrap();
    let started = start(folder.path(), &["--files", "."]).await;
    assert_eq!(text(&started.hub.exchange(&[], &started.curl_body).await.1["result"]), "app.log\n");

    let call = async |args: &[&str]| {
        run(folder.path(), &[&["call", "--url", &started.hub.url], args].concat()).await
    };
    let (code, view, _) = call(&[
        "files__read",
        "path=app.log",
        "--intent",
        "certificate",
        "--max-tokens",
        "300",
        "--json",
    ])
    .await;
    let view: Value = serde_json::from_str(&view).unwrap();
    assert!(code == 0 && text(&view).contains(NEEDLE) && tokens(&view) <= 300);

    let id = json!({ "request_id": request_id(&view) }).to_string();
    let (_, page, _) = call(&["scp_get_more", &id, "lines=1500-1600", "limit=1"]).await;
    assert!(page.contains(NEEDLE) && !page.contains("01600"), "{page}");
    assert_eq!(call(&["files__read", "path=nope"]).await.0, 1);
    assert_eq!(call(&["files__list", "depth=1"]).await.1, "app.log\n");
    let (code, _, error) = call(&["read"]).await;
    assert!(
        code == 2 && error.starts_with(r#"error: Unknown tool: read. Did you mean "files__read"?"#),
        "{error}"
    );
}

#[tokio::test]
async fn call_can_start_a_hub_of_its_own() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("hub.toml"), with_fixture("modern", "")).unwrap();
    let (code, state, _) = run(folder.path(), &["call", "fx__state", "--config", "hub.toml"]).await;
    assert!(code == 0 && !is_running(&serde_json::from_str::<Value>(&state).unwrap()["pid"]));
}

#[tokio::test]
async fn it_is_healthy_at_once_and_ready_when_each_server_was_tried() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("scp.toml"),
        with_fixture("mute", "timeouts.connect_secs = 3"),
    )
    .unwrap();
    let started = start(folder.path(), &["start"]).await;
    let get = async |path| http().get(format!("{}/{path}", started.admin)).send().await.unwrap();
    assert_eq!([get("ready").await.status(), get("health").await.status()], [503, 200]);
    eventually(async || get("ready").await.status() == 200).await;
    assert_eq!(get("health").await.json::<Value>().await.unwrap()["status"], "degraded");
}

#[cfg(unix)]
#[tokio::test]
async fn no_descendant_outlives_it_however_it_ends() {
    tokio::join!(end_by("-TERM"), end_by("-KILL"));
}

#[cfg(unix)]
async fn end_by(signal: &str) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("scp.toml"), with_fixture("legacy", "")).unwrap();
    let mut started = start(folder.path(), &["--config", "scp.toml"]).await;
    let mut client = started.hub.connect(Transport::Sse).await;
    client.start("tools/call", json!({ "name": "fx__spawn" })).await;
    let mut response = client.receive().await;
    // The server's tools may be announced first.
    while response.get("id").is_none() {
        response = client.receive().await;
    }
    let grandchild = parsed(&response["result"]);
    Command::new("kill")
        .arg(signal)
        .arg(started.process.id().unwrap().to_string())
        .status()
        .await
        .unwrap();
    let status = tokio::time::timeout(PATIENCE, started.process.wait()).await.unwrap().unwrap();
    assert_eq!(status.success(), signal == "-TERM");
    eventually(async || !is_running(&grandchild)).await;
}

#[tokio::test]
async fn what_keeps_it_from_starting_is_named() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("open.toml"), "hub.listen_address = '0.0.0.0'").unwrap();
    std::fs::write(folder.path().join("typo.toml"), "\n[hubb]").unwrap();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for (args, cause) in [
        (&[][..], "nothing to serve"),
        (&["--config", "open.toml"], "method = \"none\""),
        (&["--config", "typo.toml"], "typo.toml:2: "),
        (&["--config", "gone.toml"], "can't read gone.toml"),
        (&["--files", "gone", "--port", "0", "--admin-port", "0"], "can't serve --files gone"),
        (&["--files", ".", "--port", &port], "hub.listen_port"),
        (&["call", "--files", ".", "files__read", "oops"], "expected name=value"),
    ] {
        let (code, _, error) = run(folder.path(), args).await;
        assert!(code == 2 && error.contains(cause), "{args:?}: {error}");
    }
}

#[tokio::test]
async fn filter_cuts_a_file_and_explains_itself() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("app.log"), log(3000)).unwrap();
    std::fs::write(folder.path().join("image.png"), b"\x89PNG").unwrap();
    let (code, view, why) = run(
        folder.path(),
        &["filter", "app.log", "-i", "certificate", "--max-tokens", "200", "--explain"],
    )
    .await;
    assert!(
        code == 0
            && view.contains(NEEDLE)
            && tokens(&json!({ "content": [{ "text": view }] })) <= 200
    );
    assert!(
        why.split_once("Read as: Log").unwrap().1.lines().nth(2).unwrap().contains("1.00"),
        "{why}"
    );
    assert_eq!(
        run(folder.path(), &["filter", "app.log", "--max-tokens", "90000"]).await.1,
        log(3000)
    );
    assert!(run(folder.path(), &["filter", "image.png"]).await.2.contains("image.png isn't UTF-8"));
}
