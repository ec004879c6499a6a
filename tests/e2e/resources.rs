//! Resources, prompts, logs and instructions.

use serde_json::{Value, json};

use crate::support::*;

const NOTE: &str = "fx://note";

async fn two_servers() -> Served {
    let named = |name: &str, manner| {
        with_fixture(manner, &format!("env.NAME = '{name}'\n"))
            .replace("'fx'", &format!("'{name}'"))
    };
    configured(&(named("a", "legacy") + &named("b", "modern"))).await
}

async fn listed(client: &mut Client, method: &str, list: &str, key: &str) -> Vec<Value> {
    let result = client.request(method, json!({})).await.unwrap();
    result[list].as_array().unwrap().iter().map(|entry| entry[key].clone()).collect()
}

async fn read(client: &mut Client, uri: &str) -> Result<Value, Value> {
    let mut result = client.request("resources/read", json!({ "uri": uri })).await?;
    assert_eq!(result["contents"][0]["uri"], uri);
    Ok(result["contents"][0]["text"].take())
}

#[tokio::test]
async fn a_uri_names_its_server_only_where_two_have_it() {
    let mut client = two_servers().await.connect(Transport::ModernPost).await;
    assert_eq!(
        listed(&mut client, "resources/list", "resources", "uri").await,
        ["scp://server/a/fx://note", "fx://of-a", "scp://server/b/fx://note", "fx://of-b"]
    );
    assert_eq!(
        listed(&mut client, "resources/templates/list", "resourceTemplates", "uriTemplate").await
            [1],
        "scp://server/b/fx://rows/{id}"
    );
    for (uri, server) in
        [("scp://server/a/fx://note", "a"), ("scp://server/b/fx://rows/7", "b"), ("fx://of-b", "b")]
    {
        assert_eq!(read(&mut client, uri).await.unwrap(), server);
    }
    let ambiguous = read(&mut client, NOTE).await.unwrap_err();
    assert!(ambiguous["message"].as_str().unwrap().contains("scp://server/b/fx://note"));
    assert_eq!(
        client.call("b__emit", json!({})).await["content"][0]["uri"],
        "scp://server/b/fx://note"
    );
}

#[tokio::test]
async fn a_hidden_server_leaves_no_trace_in_prompts_resources_or_instructions() {
    let hub = two_servers().await;
    let mut client =
        hub.connect_with(Transport::ModernPost, &[("x-scp-tool-visibility-deny", "a__*")]).await;
    assert_eq!(
        listed(&mut client, "resources/list", "resources", "uri").await,
        [NOTE, "fx://of-b"]
    );
    assert_eq!(read(&mut client, NOTE).await.unwrap(), "b");
    assert_eq!(
        read(&mut client, "scp://server/a/fx://note").await.unwrap_err()["message"],
        "Resource not found"
    );

    assert_eq!(listed(&mut client, "prompts/list", "prompts", "name").await, ["b__greet"]);
    let prompt = client.request("prompts/get", json!({ "name": "b__greet" })).await.unwrap();
    assert_eq!(prompt["messages"][0]["content"]["text"], "greet");
    let reference = json!({ "ref": { "type": "ref/prompt", "name": "a__greet" } });
    for (method, params) in
        [("prompts/get", json!({ "name": "a__greet" })), ("completion/complete", reference)]
    {
        assert_eq!(
            client.request(method, params).await.unwrap_err()["message"],
            "Unknown prompt: a__greet"
        );
    }

    let introduction = client.request("server/discover", json!({})).await.unwrap();
    let instructions = introduction["instructions"].as_str().unwrap();
    assert!(
        instructions.ends_with("named b__…:\nCall say to hear an echo.")
            && !instructions.contains("a__")
    );
}

on_every_transport!(
    a_subscription_outlasts_a_restart_and_ends_with_its_client,
    logs_reach_their_client_from_its_level
);

async fn a_subscription_outlasts_a_restart_and_ends_with_its_client(transport: Transport) {
    for manner in ["legacy", "modern"] {
        let hub = configured(&with_fixture(manner, "")).await;
        let (mut client, mut other) =
            (hub.connect(transport).await, hub.connect(Transport::ModernPost).await);
        let wanted = json!({ "notifications": { "resourceSubscriptions": [NOTE] } });
        let mut id = 0;
        if transport.is_modern() {
            id = client.start("subscriptions/listen", wanted.clone()).await;
            assert_eq!(client.receive().await["params"]["notifications"], wanted["notifications"]);
        } else {
            client.listen_for_changes().await;
            client.request("resources/subscribe", json!({ "uri": NOTE })).await.unwrap();
        }
        for _ in 0..2 {
            other.call("fx__emit", json!({})).await;
            assert_eq!(client.receive().await["params"]["uri"], NOTE);
            other.call("fx__die", json!({})).await;
        }
        match transport.is_modern() {
            true => client.cancel(id).await,
            false => {
                drop(client.request("resources/unsubscribe", json!({ "uri": NOTE })).await.unwrap())
            }
        }
        eventually(async || other.report("fx__state").await["subscribed"] == false).await;
    }
}

async fn logs_reach_their_client_from_its_level(transport: Transport) {
    let mut client = fixture("").await.connect(transport).await;
    for (level, expected) in [("error", &["error"][..]), ("debug", &["debug", "error"])] {
        if !transport.is_modern() {
            client.request("logging/setLevel", json!({ "level": level })).await.unwrap();
        }
        client.start("tools/call", json!({ "name": "fx__emit", "_meta": { "io.modelcontextprotocol/logLevel": level } })).await;
        for level in expected {
            assert_eq!(client.receive().await["params"]["data"], *level);
        }
        assert!(client.receive().await["result"].is_object());
    }
}

#[tokio::test]
async fn a_flood_of_logs_costs_no_reply() {
    let mut client = fixture("").await.connect(Transport::WebSocket).await;
    let id = client
        .start("tools/call", json!({ "name": "fx__emit", "arguments": { "times": 20_000 } }))
        .await;
    while client.receive().await["id"] != id {}
    assert_eq!(text(&client.call("fx__say", json!({ "text": "calm" })).await), "calm");
}
