//! What differs between the protocol's revisions, as seen over HTTP.

use serde_json::{Value, json};

use crate::support::*;

const VERSION: &str = "mcp-protocol-version";
const MODERN: (&str, &str) = (VERSION, "2026-07-28");

fn modern(method: &str, mut params: Value) -> Value {
    params["_meta"] = modern_meta();
    request(method, params)
}

#[tokio::test]
async fn initialize_agrees_on_a_legacy_revision() {
    let hub = fixture("").await;
    let same =
        ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"].map(|version| (version, version));
    for (asked, agreed) in
        same.into_iter().chain([("2026-07-28", "2025-11-25"), ("1999", "2025-11-25")])
    {
        let (_, response) =
            hub.exchange(&[], request("initialize", json!({ "protocolVersion": asked }))).await;
        assert_eq!(response["result"]["protocolVersion"], agreed);
    }
}

#[tokio::test]
async fn a_bare_post_works_and_leaves_no_session() {
    let hub = fixture("").await;
    let response =
        hub.post(&[], format!("\u{feff}{:#}\r\n", call("fx__say", json!({ "text": "hi" })))).await;
    assert!(!response.headers().contains_key("mcp-session-id"));
    assert_eq!(
        response.json::<Value>().await.unwrap()["result"],
        json!({ "content": [{ "type": "text", "text": "hi" }] })
    );
    assert_eq!(
        hub.post(&[], json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))
            .await
            .status(),
        202
    );
    assert_eq!(hub.exchange(&[], request("no/such", json!({}))).await.0, 200);
    assert_eq!(hub.exchange(&[(VERSION, "1999")], request("ping", json!({}))).await.0, 400);
}

#[tokio::test]
async fn a_session_ends_on_delete_and_when_the_hub_is_full() {
    let hub = fixture("[hub.limits]\nsessions = 2").await;
    let mut ids = Vec::new();
    for _ in 0..3 {
        ids.push(hub.open_session(&[]).await);
    }
    let ping = async |id: &str| {
        hub.post(&[("mcp-session-id", id)], request("ping", json!({}))).await.status()
    };
    assert_eq!([ping(&ids[0]).await, ping(&ids[1]).await], [404, 200]);

    let stream = http()
        .get(&hub.url)
        .header("mcp-session-id", &ids[1])
        .header("accept", "text/event-stream")
        .send()
        .await
        .unwrap();
    assert_eq!(
        http().delete(&hub.url).header("mcp-session-id", &ids[1]).send().await.unwrap().status(),
        204
    );
    assert_eq!(ping(&ids[1]).await, 404);
    assert!(stream.text().await.is_ok(), "the push stream didn't end");

    let _open = [hub.connect(Transport::WebSocket).await, hub.connect(Transport::Sse).await];
    assert_eq!(Client::connect(&hub.url, Transport::WebSocket, &[]).await.err().unwrap().0, 503);
}

#[tokio::test]
async fn get_is_negotiated() {
    let hub = fixture("").await;
    let status: Value = http().get(&hub.url).send().await.unwrap().json().await.unwrap();
    assert_eq!(
        (&status["status"], status["protocolVersions"].as_array().unwrap().len()),
        (&json!("ok"), 5)
    );
    let stream =
        http().get(&hub.url).header("accept", "text/event-stream").header(MODERN.0, MODERN.1);
    assert_eq!(stream.send().await.unwrap().status(), 405);
    assert_eq!(http().put(&hub.url).send().await.unwrap().status(), 405);
}

#[tokio::test]
async fn modern_results_carry_their_envelope() {
    let mut client = fixture("").await.connect(Transport::ModernPost).await;
    for method in ["server/discover", "tools/list", "resources/list", "resources/templates/list"] {
        let result = client.request(method, json!({})).await.unwrap();
        assert_eq!(
            [&result["resultType"], &result["cacheScope"], &result["ttlMs"]],
            [&json!("complete"), &json!("private"), &json!(0)]
        );
        assert_eq!(result["_meta"]["io.modelcontextprotocol/serverInfo"]["name"], "scp-hub");
    }
    assert_eq!(client.call("fx__say", json!({})).await["resultType"], "complete");
}

#[tokio::test]
async fn modern_faults_have_their_codes_and_statuses() {
    let hub = fixture("").await;
    let (calling, listing) = (("mcp-method", "tools/call"), ("mcp-method", "tools/list"));
    let say = modern("tools/call", json!({ "name": "fx__say" }));
    let list = modern("tools/list", json!({}));
    let future: Value =
        serde_json::from_str(&list.to_string().replace("2026-07-28", "2099-01-01")).unwrap();
    let no_capabilities = request(
        "tools/list",
        json!({ "_meta": { "io.modelcontextprotocol/protocolVersion": "2026-07-28" } }),
    );
    for (headers, body, status, code) in [
        (vec![MODERN, listing], &request("tools/list", json!({})), 400, json!(-32602)),
        (vec![MODERN, listing], &no_capabilities, 400, json!(-32602)),
        (vec![listing], &list, 400, json!(-32020)),
        (vec![MODERN], &list, 400, json!(-32020)),
        (vec![MODERN, calling], &list, 400, json!(-32020)),
        (vec![MODERN, calling, ("mcp-name", "fx__write")], &say, 400, json!(-32020)),
        (vec![(VERSION, "2099-01-01"), listing], &future, 400, json!(-32022)),
        (vec![MODERN, ("mcp-method", "ping")], &modern("ping", json!({})), 404, json!(-32601)),
        (
            vec![MODERN, ("mcp-method", "initialize")],
            &modern("initialize", json!({})),
            404,
            json!(-32601),
        ),
        (
            vec![MODERN, calling, ("mcp-name", "x")],
            &modern("tools/call", json!({ "name": "x" })),
            200,
            json!(-32602),
        ),
        (
            vec![
                MODERN,
                calling,
                ("mcp-name", "=?base64?ZnhfX3NheQ==?="),
                ("mcp-session-id", "stale"),
            ],
            &say,
            200,
            Value::Null,
        ),
    ] {
        let (actual, response) = hub.exchange(&headers, body).await;
        assert_eq!(
            (actual, &response["error"]["code"], &response["id"]),
            (status, &code, &json!(1)),
            "{headers:?} {body}"
        );
    }
}

#[tokio::test]
async fn only_2025_03_26_has_batches() {
    let hub = fixture("").await;
    let batch =
        json!([call("fx__say", json!({ "text": "a" })), { "jsonrpc": "2.0", "method": "x" }, 7]);
    let (status, replies) = hub.exchange(&[], &batch).await;
    assert_eq!((status, replies.as_array().unwrap().len()), (200, 2));
    assert_eq!((text(&replies[0]["result"]), &replies[1]["error"]["code"]), ("a", &json!(-32600)));
    assert_eq!(hub.exchange(&[(VERSION, "2025-06-18")], &batch).await.0, 400);
}

#[tokio::test]
async fn content_that_a_revision_lacks_becomes_text() {
    let hub = fixture("").await;
    let result = json!({
        "content": [{ "type": "audio", "data": "AA==", "mimeType": "audio/wav" }, { "type": "resource_link", "uri": "a://b", "name": "b" }],
        "structuredContent": [1],
    });
    for (version, kinds) in [
        ("2024-11-05", ["text", "text"]),
        ("2025-03-26", ["audio", "text"]),
        ("2025-06-18", ["audio", "resource_link"]),
    ] {
        let (_, response) = hub
            .exchange(&[(VERSION, version)], call("fx__raw", json!({ "text": result.to_string() })))
            .await;
        let result = &response["result"];
        assert_eq!([0, 1].map(|index| result["content"][index]["type"].as_str().unwrap()), kinds);
        assert!(
            result.get("structuredContent").is_none()
                && result["content"][1].to_string().contains("a://b")
        );
        assert_eq!(result["content"][2]["text"], "[1]");
    }
}

#[tokio::test]
async fn a_legacy_client_that_hangs_up_has_not_cancelled() {
    let hub = fixture("").await;
    let mut observer = hub.connect(Transport::Post).await;
    let mut client = hub.connect(Transport::Post).await;
    client
        .start("tools/call", json!({ "name": "fx__wait", "arguments": { "millis": 600_000 } }))
        .await;
    eventually(async || observer.report("fx__state").await["waits"] == 1).await;
    drop(client);
    observer.call("fx__wait", json!({ "millis": 200 })).await;
    assert_eq!(observer.report("fx__state").await["cancellations"], 0);
}

#[tokio::test]
async fn a_change_missed_between_streams_is_announced() {
    let mut client = fixture("").await.connect(Transport::Post).await;
    client.call("fx__grow", json!({})).await;
    eventually(async || client.try_call("fx__late", json!({})).await.is_ok()).await;
    client.listen_for_changes().await;
    assert_eq!(client.receive().await["method"], "notifications/tools/list_changed");
}

#[tokio::test]
async fn a_full_connection_refuses_calls_and_still_takes_cancellations() {
    let hub = fixture("").await;
    let mut client = hub.connect(Transport::WebSocket).await;
    let wait = json!({ "name": "fx__wait", "arguments": { "millis": 600_000 } });
    let mut id = 0;
    for _ in 0..1024 {
        id = client.start("tools/call", wait.clone()).await;
    }
    assert_eq!(client.request("ping", json!({})).await.unwrap_err()["code"], -32600);
    client.cancel(id).await;
    eventually(async || client.request("ping", json!({})).await.is_ok()).await;
}
