//! A server's requests for input, in all four pairs of eras.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

const ELICIT: &str = "elicitation/create";

fn asking(method: &str, millis: u64) -> Value {
    json!({ "name": "fx__ask", "arguments": { "text": method, "millis": millis } })
}

async fn unasked(client: &mut Client, params: Value) -> Value {
    client.call_answering(params, async |question| panic!("asked {question}")).await
}

on_every_transport!(either_era_is_answered_and_waiting_isnt_a_timeout);

async fn either_era_is_answered_and_waiting_isnt_a_timeout(transport: Transport) {
    let works = async |manner| {
        let hub = configured(&with_fixture(manner, "timeouts.request_secs = 2")).await;
        let answer = json!({ "action": "accept", "content": { "name": manner } });
        let slowly = async |question: &Value| {
            assert_eq!([&question["method"], &question["params"]["message"]], [ELICIT, "Name?"]);
            tokio::time::sleep(Duration::from_millis(2200)).await;
            answer.clone()
        };
        let result = hub.connect(transport).await.call_answering(asking(ELICIT, 0), slowly).await;
        assert_eq!(parsed(&result), answer);
    };
    tokio::join!(works("legacy"), works("modern"));
}

#[tokio::test]
async fn a_question_that_may_be_for_another_client_reaches_none() {
    let hub = fixture("").await;
    let (mut busy, mut asker) =
        (hub.connect(Transport::WebSocket).await, hub.connect(Transport::Post).await);
    let id = busy
        .start("tools/call", json!({ "name": "fx__wait", "arguments": { "millis": 600_000 } }))
        .await;
    eventually(async || asker.report("fx__state").await["waits"] == 1).await;
    assert!(text(&unasked(&mut asker, asking(ELICIT, 0)).await).contains("which client"));

    // A server may go on with a call that was cancelled.
    busy.cancel(id).await;
    eventually(async || asker.report("fx__state").await["cancellations"] == 1).await;
    assert!(text(&unasked(&mut asker, asking(ELICIT, 0)).await).contains("which client"));
    let own =
        busy.call_answering(asking(ELICIT, 0), async |_| json!({ "action": "decline" })).await;
    assert_eq!(parsed(&own)["action"], "decline");
}

#[tokio::test]
async fn a_client_is_asked_only_what_it_declared() {
    for manner in ["legacy", "modern"] {
        let mut client = configured(&with_fixture(manner, "")).await.connect(Transport::Post).await;
        assert!(
            text(&unasked(&mut client, asking("sampling/createMessage", 0)).await)
                .contains("doesn't support")
        );
    }
}

#[tokio::test]
async fn a_legacy_server_gets_roots_only_on_a_dedicated_connection() {
    let mut shared = fixture("").await.connect(Transport::Post).await;
    assert!(text(&unasked(&mut shared, asking("roots/list", 0)).await).contains("clients share"));
    let mut own = fixture("sharing = 'dedicated'").await.connect(Transport::Post).await;
    let result =
        own.call_answering(asking("roots/list", 0), async |_| json!({ "roots": [] })).await;
    assert_eq!(parsed(&result), json!({ "roots": [] }));
}

#[tokio::test]
async fn a_state_opens_its_call_once_and_only_for_its_principal() {
    let hub = fixture(TWO_PROFILES).await;
    let mut owner = hub.connect_with(Transport::ModernPost, &[("authorization", "Bearer a")]).await;
    let mut other = hub.connect_with(Transport::ModernPost, &[("authorization", "Bearer b")]).await;
    let mut repeat = asking(ELICIT, 0);
    repeat["requestState"] =
        owner.request("tools/call", repeat.clone()).await.unwrap()["requestState"].take();
    let asked_again = owner.request("tools/call", repeat.clone()).await.unwrap();
    assert_eq!(asked_again["inputRequests"]["input_1"]["method"], ELICIT);

    repeat["requestState"] = asked_again["requestState"].clone();
    repeat["inputResponses"] = json!({ "input_1": { "action": "cancel" } });
    assert_eq!(other.request("tools/call", repeat.clone()).await.unwrap_err()["code"], -32602);
    assert_eq!(
        parsed(&owner.request("tools/call", repeat.clone()).await.unwrap())["action"],
        "cancel"
    );
    for state in [repeat["requestState"].take(), "scp_parked_by_an_earlier_hub".into()] {
        repeat["requestState"] = state;
        assert_eq!(owner.request("tools/call", repeat.clone()).await.unwrap_err()["code"], -32602);
    }
}

#[tokio::test]
async fn a_clients_error_or_cancellation_reaches_a_legacy_server() {
    let mut client = fixture("").await.connect(Transport::WebSocket).await;
    client.start("tools/call", asking(ELICIT, 0)).await;
    let (question, error) = (client.receive().await, json!({ "code": -1, "message": "Declined" }));
    client.send(json!({ "jsonrpc": "2.0", "id": question["id"], "error": error })).await;
    assert_eq!(parsed(&client.receive().await["result"]), error);

    let id = client.start("tools/call", asking(ELICIT, 0)).await;
    let question = client.receive().await;
    client.cancel(id).await;
    assert_eq!(client.receive().await["params"]["requestId"], question["id"]);
    eventually(async || client.report("fx__state").await["cancellations"] == 1).await;
}

#[tokio::test]
async fn a_server_that_asks_in_a_circle_is_stopped() {
    let mut client = configured(&with_fixture("modern", "")).await.connect(Transport::Sse).await;
    let result =
        client.call_answering(asking(ELICIT, 0), async |_| json!({ "action": "again" })).await;
    assert!(error_text(&result).contains("over 10 times"));
}

#[tokio::test]
async fn a_question_is_taken_back_when_its_server_withdraws_it_or_dies() {
    let hub = fixture("").await;
    let (mut client, mut other) =
        (hub.connect(Transport::WebSocket).await, hub.connect(Transport::Post).await);
    for (withdraws, outcome) in [(true, "never mind"), (false, "exited")] {
        let mut params = asking(ELICIT, 500);
        params["arguments"]["withdraw"] = withdraws.into();
        client.start("tools/call", params).await;
        let question = client.receive().await;
        if !withdraws {
            other.call("fx__die", json!({})).await;
        }
        assert_eq!(client.receive().await["params"]["requestId"], question["id"]);
        assert!(text(&client.receive().await["result"]).contains(outcome));
    }
}

#[tokio::test]
async fn a_call_that_failed_on_anothers_oversized_reply_still_counts_as_in_flight() {
    let hub = fixture("[hub.limits]\nbackend_message_bytes = 100000").await;
    let (mut first, mut second) =
        (hub.connect(Transport::WebSocket).await, hub.connect(Transport::Post).await);
    first
        .start("tools/call", json!({ "name": "fx__wait", "arguments": { "millis": 600_000 } }))
        .await;
    eventually(async || second.report("fx__state").await["waits"] == 1).await;
    second.call("fx__say", json!({ "text": "a", "times": 200_000 })).await;
    assert!(text(&unasked(&mut second, asking(ELICIT, 0)).await).contains("which client"));
}
