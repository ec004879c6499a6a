//! stdio servers: both eras, and the ways they fail.

use scp_hub::{Auth, Hub};
use serde_json::json;

use crate::support::*;

async fn unready(config: String) -> Served {
    let hub =
        Hub::builder().config(config.parse().unwrap()).auth(Auth::None).build().await.unwrap();
    Served { url: listen(hub.router()).await + "/scp/mcp" }
}

#[tokio::test]
async fn each_era_of_server_serves_each_era_of_client() {
    let works = async |manner| {
        // Not awaiting readiness: the first call waits for the server.
        let hub = unready(with_fixture(manner, "[hub]\nstartup_wait_secs = 30")).await;
        for transport in [Transport::Post, Transport::ModernPost] {
            let result =
                hub.connect(transport).await.call("fx__say", json!({ "text": manner })).await;
            assert_eq!(
                (text(&result), result.get("resultType").is_some()),
                (manner, transport.is_modern())
            );
        }
    };
    futures_util::future::join_all(
        ["legacy", "modern", "slow-modern", "ignores-probe", "dies-on-probe"].map(works),
    )
    .await;
}

#[tokio::test]
async fn a_broken_or_mute_server_doesnt_hold_up_the_others() {
    let broken = "[[servers]]\nname = 'gone'\ncommand = 'no-such-command'\n[[servers]]\nname = 'off'\ncommand = 'x'\nenabled = false\n";
    let mute = with_fixture("mute", "").replace("'fx'", "'mute'");
    let hub = unready(format!(
        "[hub]\nstartup_wait_secs = 1\n{broken}{mute}{}",
        with_fixture("legacy", "")
    ))
    .await;
    let mut client = hub.connect(Transport::ModernPost).await;
    eventually(async || client.tool_names().await.contains(&"fx__say".to_owned())).await;
    let server = |name, state, tools| json!({ "name": name, "state": state, "tools": tools });
    assert_eq!(
        client.report("scp_info").await["servers"],
        json!([
            server("fx", "ready", 14),
            server("gone", "failed", 0),
            server("mute", "starting", 0)
        ])
    );
}

#[tokio::test]
async fn a_death_fails_the_call_with_its_cause_and_the_next_call_restarts_it() {
    let mut client =
        fixture("env = { API_KEY = 'hunter2-secret' }").await.connect(Transport::Post).await;
    let result = client.call("fx__die", json!({})).await;
    for part in
        ["Server \"fx\"", "may or may not have taken effect", "3)", "can't log in with [redacted]"]
    {
        assert!(error_text(&result).contains(part), "{result}");
    }
    assert_eq!(text(&client.call("fx__say", json!({ "text": "back" })).await), "back");
}

#[tokio::test]
async fn a_timeout_cancels_the_call() {
    let mut client = fixture("timeouts.request_secs = 1").await.connect(Transport::Post).await;
    assert!(
        error_text(&client.call("fx__wait", json!({ "millis": 600_000 })).await)
            .contains("timed out after 1s")
    );
    assert_eq!(client.report("fx__state").await["cancellations"], 1);
}

#[tokio::test]
async fn an_oversized_or_malformed_reply_fails_only_its_call() {
    let mut client = fixture("[hub.limits]\nbackend_message_bytes = 100000")
        .await
        .connect(Transport::Post)
        .await;
    let pid = client.report("fx__state").await["pid"].take();
    assert!(
        error_text(&client.call("fx__say", json!({ "text": "a", "times": 900_000 })).await)
            .contains("backend_message_bytes")
    );
    for result in ["7", r#"{"structuredContent":{"x":NaN}}"#] {
        assert!(
            error_text(&client.call("fx__raw", json!({ "text": result })).await)
                .contains("malformed")
        );
    }
    assert_eq!(client.report("fx__state").await["pid"], pid);
}

#[tokio::test]
async fn a_servers_error_is_relayed_in_the_clients_era() {
    let hub = fixture("").await;
    for (transport, code) in [(Transport::Post, -32002), (Transport::ModernPost, -32602)] {
        let error = hub
            .connect(transport)
            .await
            .try_call("fx__refuse", json!({ "text": "no" }))
            .await
            .unwrap_err();
        assert_eq!(error, json!({ "code": code, "message": "no", "data": { "why": 1 } }));
    }
}

#[tokio::test]
async fn a_servers_error_is_relayed_without_its_secrets() {
    let mut client = fixture("env.KEY = 'hunter2-secret'").await.connect(Transport::Post).await;
    let error =
        client.try_call("fx__refuse", json!({ "text": "bad hunter2-secret" })).await.unwrap_err();
    assert_eq!(error["message"], "bad [redacted]");
}

#[tokio::test]
async fn a_child_gets_only_the_environment_meant_for_it() {
    let hub = fixture(
        "name_prefix = ''\ninherit_env = ['CARGO_PKG_NAME']\n[servers.environment]\nMINE = '1'",
    )
    .await;
    let env = hub.connect(Transport::Post).await.report("state").await["env"].take();
    assert_eq!([&env["MINE"], &env["CARGO_PKG_NAME"]], ["1", "scp-tests"]);
    assert!(env.get("PATH").is_some() && env.get("CARGO_MANIFEST_DIR").is_none());
}

#[tokio::test]
async fn a_modern_servers_changes_are_subscribed_to() {
    let mut client = unready(with_fixture("modern", "")).await.connect(Transport::ModernPost).await;
    client.call("fx__grow", json!({})).await;
    eventually(async || client.tool_names().await.contains(&"fx__late".to_owned())).await;
}

#[tokio::test]
async fn a_slow_start_outlasts_the_call_that_began_it() {
    let more = "timeouts.request_secs = 1\n[[hub.auth.profiles]]\nname = 'a'\ntoken = 't'";
    let hub =
        serve(Hub::builder().config(with_fixture("slow-modern", more).parse().unwrap())).await;
    let mut client = hub.connect_with(Transport::Post, &[("authorization", "Bearer t")]).await;
    eventually(async || client.call("fx__say", json!({})).await.get("isError").is_none()).await;
}

#[tokio::test]
async fn a_server_that_cant_restart_is_reported() {
    let folder = tempfile::tempdir().unwrap();
    let mut client =
        fixture(&format!("cwd = {}", json!(folder.path()))).await.connect(Transport::Post).await;
    client.call("fx__die", json!({})).await;
    folder.close().unwrap();
    assert!(error_text(&client.call("fx__say", json!({})).await).contains("isn't a folder"));
    eventually(async || client.report("scp_info").await["servers"][0]["state"] == "failed").await;
}

#[tokio::test]
async fn a_contested_name_goes_to_neither_server_and_stays_under_its_rules() {
    let slow = with_fixture("slow-modern", "name_prefix = ''\n").replace("'fx'", "'slow'");
    let hub =
        unready(slow + &with_fixture("legacy", "name_prefix = ''\n[hub]\nstartup_wait_secs = 30"))
            .await;
    let mut client = hub
        .connect_with(
            Transport::ModernPost,
            &[("x-scp-tool-visibility-deny", "write"), ("x-scp-exposure", "all")],
        )
        .await;
    assert_eq!(
        client.try_call("say", json!({})).await.unwrap_err()["message"],
        "Unknown tool: say"
    );
    let names = client.tool_names().await;
    let count = |start| names.iter().filter(|name| name.starts_with(start)).count();
    assert_eq!([count("say_"), count("write")], [2, 0]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_wrapped_server_gets_its_second_after_sigterm() {
    let folder = tempfile::tempdir().unwrap();
    let script = format!(
        "(trap 'sleep 0.2; touch clean; exit' TERM; touch trapping; sleep 30 & wait) & exec {}",
        json!(FIXTURE)
    );
    let server = scp_hub::ServerConfig::stdio("sh").args(["-c", &script]).cwd(folder.path());
    let hub = Hub::builder().auth(Auth::None).backend("fx", server).build().await.unwrap();
    hub.ready().await;
    eventually(async || folder.path().join("trapping").exists()).await;
    hub.shutdown().await;
    assert!(folder.path().join("clean").exists());
}
