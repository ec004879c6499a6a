//! Timeouts, the circuit breaker, retries, rate limits and the cache.

use std::time::Duration;

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn progress_extends_a_timeout() {
    let mut client = fixture("timeouts.request_secs = 2").await.connect(Transport::WebSocket).await;
    let arguments = json!({ "millis": 300, "times": 10 });
    client
        .start(
            "tools/call",
            json!({ "name": "fx__wait", "arguments": arguments, "_meta": { "progressToken": 1 } }),
        )
        .await;
    for done in 1..=12 {
        assert_eq!(client.receive().await["params"]["progress"], done);
    }
    assert!(client.receive().await["result"].get("isError").is_none());
}

#[tokio::test]
async fn the_breaker_opens_on_deaths_alone_and_closes_after_a_probe() {
    let more = "timeouts.request_secs = 1\ncircuit_breaker = { failures = 2, probe_secs = 2 }";
    let mut client = fixture(more).await.connect(Transport::Post).await;
    for _ in 0..2 {
        client.try_call("fx__refuse", json!({})).await.unwrap_err();
    }
    for _ in 0..2 {
        assert!(
            error_text(&client.call("fx__wait", json!({ "millis": 600_000 })).await)
                .contains("timed out")
        );
    }
    for _ in 0..2 {
        assert!(error_text(&client.call("fx__die", json!({})).await).contains("exited"));
    }
    let refused = client.call("fx__say", json!({})).await;
    assert!(error_text(&refused).contains("keeps failing, so the call was not sent"));
    eventually(async || client.call("fx__say", json!({})).await.get("isError").is_none()).await;
}

#[tokio::test]
async fn a_retry_never_repeats_a_write() {
    let effects = Tally::new();
    let more = effects.of("EFFECTS") + "retry = { max_attempts = 3, initial_delay_ms = 1 }";
    let mut client = fixture(&more).await.connect(Transport::Post).await;
    assert!(error_text(&client.call("fx__die", json!({})).await).contains("may or may not"));
    assert_eq!(effects.pids().len(), 1);
    error_text(&client.call("fx__crash", json!({})).await);
    assert_eq!(effects.pids().len(), 1 + 3);
}

#[tokio::test]
async fn a_server_killed_mid_call_fails_its_calls_and_serves_the_next() {
    let effects = Tally::new();
    let mut client =
        fixture(&(effects.of("EFFECTS") + "retry = {}")).await.connect(Transport::WebSocket).await;
    for _ in 0..20 {
        client
            .start("tools/call", json!({ "name": "fx__write", "arguments": { "millis": 600_000 } }))
            .await;
    }
    eventually(async || effects.pids().len() == 1).await;
    tokio::time::sleep(Duration::from_millis(200)).await;
    kill(&effects.pids()[0]);
    for _ in 0..20 {
        assert!(error_text(&client.receive().await["result"]).contains("may or may not"));
    }
    assert_eq!(client.report("fx__state").await["writes"], 0);
    assert_eq!(effects.pids().len(), 1);
}

#[tokio::test]
async fn a_rate_limit_says_when_to_come_back() {
    let mut client =
        fixture("rate_limit.requests_per_minute = 2").await.connect(Transport::Post).await;
    client.call("fx__say", json!({})).await;
    client.call("fx__say", json!({})).await;
    let refused = client.call("fx__write", json!({})).await;
    assert!(
        error_text(&refused).contains("not sent") && text(&refused).contains("retryAfterSeconds")
    );
    assert!(
        (1..=30).contains(&refused["_meta"]["scp/retry"]["retryAfterSeconds"].as_u64().unwrap())
    );
}

#[tokio::test]
async fn the_cache_holds_a_principals_reads_until_a_write() {
    let hub = fixture(&format!("share_across_principals = true\ncache = {{}}{TWO_PROFILES}")).await;
    let mut client = hub.connect_with(Transport::Post, &[("authorization", "Bearer a")]).await;
    let mut other = hub.connect_with(Transport::Post, &[("authorization", "Bearer b")]).await;
    for _ in 0..3 {
        client.call("fx__wait", json!({})).await;
    }
    assert_eq!(client.report("fx__state").await["waits"], 1);
    other.call("fx__wait", json!({})).await;
    assert_eq!(client.report("fx__state").await["waits"], 1);
    other.call("fx__write", json!({})).await;
    other.call("fx__write", json!({})).await;
    let state = client.report("fx__state").await;
    assert_eq!([&state["waits"], &state["writes"]], [2, 2]);

    let denied = [("authorization", "Bearer a"), ("x-scp-tool-visibility-deny", "fx__state")];
    hub.connect_with(Transport::Post, &denied)
        .await
        .try_call("fx__state", json!({}))
        .await
        .unwrap_err();
}

#[tokio::test]
async fn a_cached_result_expires() {
    let mut client = fixture("cache.ttl_ms = 50").await.connect(Transport::Post).await;
    client.report("fx__state").await;
    client.call("fx__wait", json!({})).await;
    eventually(async || client.report("fx__state").await["waits"] == 1).await;
}
