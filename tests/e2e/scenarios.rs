//! What a client can count on, whichever way it connects.

use serde_json::json;

use crate::support::*;

on_every_transport!(
    tools_are_listed_sorted_from_every_page,
    a_large_result_is_bounded_and_nothing_is_lost,
    a_result_that_fits_arrives_as_sent,
    arguments_reach_the_backend_as_written,
    concurrent_calls_get_their_own_replies,
    progress_arrives_before_the_result,
    a_cancel_reaches_the_backend,
    a_changed_list_is_announced,
    a_partial_view_is_not_written_back,
);

async fn tools_are_listed_sorted_from_every_page(transport: Transport) {
    let mut client = fixture("").await.connect(transport).await;
    assert_eq!(
        client.tool_names().await.join(" "),
        "fx__ask fx__crash fx__die fx__emit fx__grow fx__params fx__raw fx__refuse fx__say fx__spawn fx__state fx__typed fx__wait \
         fx__write scp_budget scp_budget_reset scp_get_more scp_info"
    );
    let typed = client.tool("fx__typed").await;
    assert_eq!(
        (&typed["x-unknown"], &typed["inputSchema"]["$defs"]),
        (&json!(1), &json!({ "a": {} }))
    );
    assert!(typed.get("outputSchema").is_none());
    assert_eq!(
        typed["inputSchema"]["properties"]["_scp"]["properties"]["intent"]["type"],
        "string"
    );
    assert_eq!(client.tool("fx__write").await["inputSchema"], json!({ "type": "object" }));
}

async fn a_large_result_is_bounded_and_nothing_is_lost(transport: Transport) {
    let mut client = fixture("").await.connect(transport).await;
    let log = log(3000);
    let view = client
        .call("fx__say", json!({ "text": log, "_scp": { "intent": "expired certificates" } }))
        .await;
    assert!(text(&view).starts_with("[scp: partial view, ") && text(&view).contains(NEEDLE));
    assert!(tokens(&view) <= 4000);
    assert_eq!(client.original_of(&view, 4000).await, log);

    for selector in
        [json!({ "query": "gateway" }), json!({ "grep": "ERR.R" }), json!({ "lines": "1500-1501" })]
    {
        let mut arguments = selector.clone();
        arguments["request_id"] = request_id(&view).into();
        let more = client.call("scp_get_more", arguments).await;
        assert!(text(&more).contains(NEEDLE) && tokens(&more) < 500, "{selector}: {more}");
    }
}

async fn a_result_that_fits_arrives_as_sent(transport: Transport) {
    let mut client = fixture("").await.connect(transport).await;
    let members = r#""z":1.10,"content":[{"text":"\u00e9","type":"text","x":[ ]},{"type":"image","data":"AA==","mimeType":"image/png"}],"isError":true,"structuredContent":{"n":9223372036854775807123}"#;
    client
        .start(
            "tools/call",
            json!({ "name": "fx__raw", "arguments": { "text": format!("{{{members}}}") } }),
        )
        .await;
    let response = client.receive_raw().await;
    assert!(response.contains(members), "{response}");
}

async fn arguments_reach_the_backend_as_written(transport: Transport) {
    let mut client = fixture("").await.connect(transport).await;
    let params = json!({ "name": "fx__params", "arguments": "ARGUMENTS", "extra": 1, "_meta": { "traceparent": "t" } });
    let arguments = "{\"z\":1.10,\"_scp\":{\"intent\":\"x\"},\"a\":[\n12345678901234567890123]}";
    let request =
        client.envelope("tools/call", params).to_string().replace("\"ARGUMENTS\"", arguments);
    client.send(request).await;
    assert_eq!(
        text(&client.receive().await["result"]),
        r#"{"arguments":{"z":1.10,"a":[ 12345678901234567890123]},"extra":1,"name":"params","_meta":{"traceparent":"t"}}"#
    );
}

async fn concurrent_calls_get_their_own_replies(transport: Transport) {
    let hub = fixture("").await;
    // Both clients use the same ids, and a call that never ends is in the way.
    let mut clients = [hub.connect(transport).await, hub.connect(transport).await];
    for (index, client) in clients.iter_mut().enumerate() {
        client
            .start("tools/call", json!({ "name": "fx__wait", "arguments": { "millis": 600_000 } }))
            .await;
        for id in 3..23 {
            let arguments = json!({ "text": format!("{index}/{id}"), "millis": 60 - 2 * id });
            assert_eq!(
                client
                    .start("tools/call", json!({ "name": "fx__wait", "arguments": arguments }))
                    .await,
                id
            );
        }
    }
    for (index, client) in clients.iter_mut().enumerate() {
        for _ in 3..23 {
            let response = client.receive().await;
            assert_eq!(text(&response["result"]), format!("{index}/{}", response["id"]));
        }
    }
}

async fn progress_arrives_before_the_result(transport: Transport) {
    let mut client = fixture("").await.connect(transport).await;
    client.start("tools/call", json!({ "name": "fx__wait", "arguments": { "text": "done" }, "_meta": { "progressToken": "mine" } })).await;
    for progress in [1, 2] {
        assert_eq!(
            client.receive().await["params"],
            json!({ "progressToken": "mine", "progress": progress })
        );
    }
    assert_eq!(text(&client.receive().await["result"]), "done");
}

async fn a_cancel_reaches_the_backend(transport: Transport) {
    let mut client = fixture("").await.connect(transport).await;
    let id = client
        .start("tools/call", json!({ "name": "fx__wait", "arguments": { "millis": 600_000 } }))
        .await;
    eventually(async || client.report("fx__state").await["waits"] == 1).await;
    client.cancel(id).await;
    eventually(async || client.report("fx__state").await["cancellations"] == 1).await;
}

async fn a_changed_list_is_announced(transport: Transport) {
    let hub = fixture("").await;
    let mut client = hub.connect(transport).await;
    let mut blind =
        hub.connect_with(transport, &[("x-scp-tool-visibility-deny", "fx__late")]).await;
    client.listen_for_changes().await;
    blind.listen_for_changes().await;
    hub.post(&[], call("fx__grow", json!({}))).await;
    assert_eq!(client.receive().await["method"], "notifications/tools/list_changed");
    assert_eq!(text(&client.call("fx__late", json!({ "text": "here" })).await), "here");
    // An announcement would arrive before this response, and fail the request.
    assert!(!blind.tool_names().await.contains(&"fx__late".to_owned()));
}

async fn a_partial_view_is_not_written_back(transport: Transport) {
    let mut client = fixture("").await.connect(transport).await;
    let view = client.call("fx__say", json!({ "text": log(1000) })).await;
    let without_notice = text(&view).split_once('\n').unwrap().1;
    for written in [text(&view), without_notice] {
        assert!(
            error_text(&client.call("fx__write", json!({ "text": written })).await)
                .contains("allow_markers")
        );
    }
    assert_eq!(client.report("fx__state").await["writes"], 0);
    assert!(
        client.call("fx__say", json!({ "text": without_notice })).await.get("isError").is_none()
    );
    client
        .call("fx__write", json!({ "text": without_notice, "_scp": { "allow_markers": true } }))
        .await;
    assert_eq!(client.report("fx__state").await["writes"], 1);
}
