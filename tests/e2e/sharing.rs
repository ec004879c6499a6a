//! Who shares a server's process, and when it starts and stops.

use std::collections::HashSet;

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_pool_grows_under_load_up_to_its_size() {
    let starts = Tally::new();
    let hub = fixture(&(starts.of("STARTS") + "sharing = 'pooled'\npool_size = 2")).await;
    let mut client = hub.connect(Transport::WebSocket).await;
    assert_eq!(client.report("fx__state").await["pid"], client.report("fx__state").await["pid"]);
    assert_eq!(starts.pids().len(), 1);
    for _ in 0..6 {
        client
            .start("tools/call", json!({ "name": "fx__wait", "arguments": { "millis": 500 } }))
            .await;
    }
    for _ in 0..6 {
        client.receive().await;
    }
    assert_eq!(starts.pids().len(), 2);
}

#[tokio::test]
async fn a_dedicated_process_ends_with_its_session() {
    let hub = fixture("sharing = 'dedicated'\n[hub]\nsession_timeout_secs = 3").await;
    let (mut clients, mut pids) = (Vec::new(), Vec::new());
    for transport in [Transport::Post, Transport::WebSocket, Transport::Post] {
        let mut client = hub.connect(transport).await;
        pids.push(client.report("fx__state").await["pid"].take());
        assert_eq!(Some(&client.report("fx__state").await["pid"]), pids.last());
        clients.push(client);
    }
    assert_eq!(HashSet::<_>::from_iter(&pids).len(), 3);
    // The first says goodbye, the second hangs up, and the third is never heard from again.
    clients[0].end_session().await;
    clients.remove(1);
    eventually(async || !pids.iter().any(is_running)).await;
}

#[tokio::test]
async fn an_idle_server_stops_with_its_descendants_and_keeps_its_tools() {
    let starts = Tally::new();
    let hub =
        fixture(&(starts.of("STARTS") + "idle_secs = 1\n[hub]\ntool_cache_ttl_secs = 0")).await;
    let mut client = hub.connect(Transport::Post).await;
    let grandchild = client.report("fx__spawn").await;
    eventually(async || !is_running(&grandchild) && !starts.pids().iter().any(is_running)).await;
    let started = starts.pids().len();
    assert!(client.tool_names().await.contains(&"fx__say".to_owned()));
    assert_eq!(starts.pids().len(), started);
    assert_eq!(text(&client.call("fx__say", json!({ "text": "back" })).await), "back");
}

#[tokio::test]
async fn a_lazy_server_runs_only_to_be_listed_or_called() {
    let starts = Tally::new();
    let hub = fixture(&(starts.of("STARTS") + "lazy = true")).await;
    let mut client = hub.connect(Transport::ModernPost).await;
    assert_eq!(client.report("scp_info").await["servers"][0]["state"], "idle");
    assert!(starts.pids().is_empty());
    assert!(client.tool_names().await.contains(&"fx__say".to_owned()));
    eventually(async || !is_running(&starts.pids()[0])).await;
    assert_eq!(client.report("fx__state").await["pid"], client.report("fx__state").await["pid"]);

    let mut first = fixture("lazy = true").await.connect(Transport::ModernPost).await;
    assert_eq!(text(&first.call("fx__say", json!({ "text": "hi" })).await), "hi");
}

#[tokio::test]
async fn a_server_that_dies_or_hangs_while_idle_is_replaced_and_its_list_stays_the_same() {
    let starts = Tally::new();
    let hub =
        fixture(&(starts.of("STARTS") + "timeouts = { request_secs = 1, ping_secs = 1 }")).await;
    let mut client = hub.connect(Transport::WebSocket).await;
    let tools = client.tools().await;
    kill(&starts.pids()[0]);
    eventually(async || starts.pids().len() == 2).await;
    error_text(&client.call("fx__write", json!({ "millis": 600_000 })).await);
    eventually(async || starts.pids().len() == 3 && !is_running(&starts.pids()[1])).await;
    // An announcement would come before this response, and fail the test.
    assert_eq!(client.tools().await, tools);
}

#[tokio::test]
async fn an_unannounced_change_is_found_when_the_list_expires() {
    for seconds in [0, 1] {
        let hub = fixture(&format!("[hub]\ntool_cache_ttl_secs = {seconds}")).await;
        let mut client = hub.connect(Transport::ModernPost).await;
        client.call("fx__grow", json!({ "text": "quietly" })).await;
        eventually(async || client.tool_names().await.contains(&"fx__late".to_owned())).await;
    }
}

#[tokio::test]
async fn a_slow_servers_tools_are_announced_when_they_come() {
    let config = with_fixture("slow-modern", "[hub]\nstartup_wait_secs = 1").parse().unwrap();
    let hub =
        scp_hub::Hub::builder().config(config).auth(scp_hub::Auth::None).build().await.unwrap();
    let hub = Served { url: listen(hub.router()).await + "/scp/mcp" };
    let mut client = hub.connect(Transport::WebSocket).await;
    assert_eq!(client.receive().await["method"], "notifications/tools/list_changed");
}

#[tokio::test]
async fn a_lazy_server_that_keeps_announcing_changes_is_started_once() {
    let starts = Tally::new();
    let hub = configured(&with_fixture("restless", &(starts.of("STARTS") + "lazy = true"))).await;
    hub.connect(Transport::ModernPost).await.tools().await;
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    assert_eq!(starts.pids().len(), 1);
}

#[tokio::test]
async fn a_process_that_is_starting_counts_toward_the_limit() {
    let hub = configured(&with_fixture(
        "slow-modern",
        "sharing = 'dedicated'\n[hub.limits]\nprocesses_per_server = 1",
    ))
    .await;
    let mut first = hub.connect(Transport::WebSocket).await;
    let id = first.start("tools/call", json!({ "name": "fx__say" })).await;
    first.request("ping", json!({})).await.unwrap();
    first.cancel(id).await;
    first.request("ping", json!({})).await.unwrap();
    assert!(
        error_text(&hub.connect(Transport::Post).await.call("fx__say", json!({})).await)
            .contains("busy")
    );
}
