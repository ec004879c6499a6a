//! `call_batch`.

use serde_json::{Value, json};

use crate::support::*;

fn item(name: &str, arguments: Value) -> Value {
    json!({ "tool_name": name, "tool_args": arguments })
}

fn statuses(result: &Value) -> Vec<&str> {
    result["_meta"]["scp/batch"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["status"].as_str().unwrap())
        .collect()
}

#[tokio::test]
async fn calls_share_one_budget_and_each_stays_retrievable() {
    let mut client = fixture("").await.connect(Transport::Post).await;
    let image = json!({ "type": "image", "mimeType": "image/png", "data": "AA==" });
    let structured =
        json!({ "content": [image], "structuredContent": { "total": 9007199254740993u64 } });
    let calls = [
        item("say", json!({ "text": log(900) })),
        item("say", json!({ "text": "small" })),
        item("say", json!({ "text": log(3000) })),
        item("raw", json!({ "text": structured.to_string() })),
    ];
    for budget in [160, 250, 400, 1000, 4000] {
        let result = client.call("tool_tool", json!({ "mode": "call_batch", "calls": calls, "intent": "certificate", "max_tokens": budget })).await;
        let whole = result.to_string();
        assert!(tokens(&result) <= budget && statuses(&result) == ["ok"; 4], "{budget}: {whole}");
        assert!(
            whole.contains("small")
                && whole.contains("9007199254740993")
                && result["content"].as_array().unwrap().contains(&image)
        );
        assert!(budget < 400 || whole.matches(NEEDLE).count() == 2, "{budget}: {whole}");
        for (index, lines) in [(0, 900), (2, 3000)] {
            let handle = &result["_meta"]["scp/batch"][index];
            assert!(result["content"].to_string().contains(handle["request_id"].as_str().unwrap()));
            assert_eq!(
                client.original_of(&json!({ "_meta": { "scp/result": handle } }), 20_000).await,
                log(lines)
            );
        }
    }
    let refused = client
        .call("tool_tool", json!({ "mode": "call_batch", "calls": calls, "max_tokens": 100 }))
        .await;
    assert!(error_text(&refused).starts_with("No call was run"));
}

#[tokio::test]
async fn a_sequence_stops_at_its_first_failure() {
    let mut client = fixture("").await.connect(Transport::Post).await;
    let calls = [item("write", json!({})), item("refuse", json!({})), item("write", json!({}))];
    for (mode, expected, writes) in
        [("sequential", ["ok", "error", "skipped"], 1), ("parallel", ["ok", "error", "ok"], 3)]
    {
        let result = client
            .call("tool_tool", json!({ "mode": "call_batch", "batch_mode": mode, "calls": calls }))
            .await;
        assert_eq!(statuses(&result), expected);
        assert_eq!(client.report("fx__state").await["writes"], writes);
    }
}

#[tokio::test]
async fn progress_of_parallel_calls_keeps_rising() {
    let mut client = fixture("").await.connect(Transport::WebSocket).await;
    let arguments = json!({ "mode": "call_batch", "calls": [item("wait", json!({})), item("wait", json!({}))] });
    client
        .start(
            "tools/call",
            json!({ "name": "tool_tool", "arguments": arguments, "_meta": { "progressToken": 1 } }),
        )
        .await;
    for done in 1..=4 {
        assert_eq!(client.receive().await["params"]["progress"], done);
    }
}

on_every_transport!(asking_for_input_runs_no_finished_call_again);

async fn asking_for_input_runs_no_finished_call_again(transport: Transport) {
    for (manner, mode) in [
        ("legacy", "parallel"),
        ("legacy", "sequential"),
        ("modern", "parallel"),
        ("modern", "sequential"),
    ] {
        let mut client = configured(&with_fixture(manner, "")).await.connect(transport).await;
        let ask = item("ask", json!({ "text": "elicitation/create" }));
        let arguments = json!({ "mode": "call_batch", "batch_mode": mode, "calls": [item("write", json!({})), ask, ask, item("write", json!({}))] });
        let result = client
            .call_answering(
                json!({ "name": "tool_tool", "arguments": arguments }),
                async |_| json!({ "action": "decline" }),
            )
            .await;
        assert_eq!(
            (statuses(&result), result.to_string().matches("decline").count()),
            (vec!["ok"; 4], 2)
        );
        assert_eq!(client.report("fx__state").await["writes"], 2);
    }
}

#[tokio::test]
async fn a_question_that_cant_be_put_costs_only_its_own_call() {
    let mut client = configured(&with_fixture("modern", "")).await.connect(Transport::Post).await;
    let calls =
        [item("write", json!({})), item("ask", json!({ "text": "sampling/createMessage" }))];
    assert_eq!(
        statuses(&client.call("tool_tool", json!({ "mode": "call_batch", "calls": calls })).await),
        ["ok", "error"]
    );
}

#[tokio::test]
async fn a_page_gets_no_second_id() {
    let mut client = fixture("").await.connect(Transport::Post).await;
    let trimmed = client.call("fx__say", json!({ "text": log(3000) })).await;
    let page = item("scp_get_more", json!({ "request_id": request_id(&trimmed) }));
    for budget in [150, 1000] {
        let result = client
            .call(
                "tool_tool",
                json!({ "mode": "call_batch", "calls": [page, page], "max_tokens": budget }),
            )
            .await;
        let whole = result.to_string();
        assert!(
            tokens(&result) <= budget
                && whole.matches("req_").count() == whole.matches(request_id(&trimmed)).count(),
            "{whole}"
        );
    }
}
