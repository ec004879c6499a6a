//! Visibility and callability, from headers and from the URL.

use serde_json::json;

use crate::support::*;

on_every_transport!(
    a_hidden_tool_looks_like_a_missing_one,
    the_layers_compose_and_deny_wins,
    query_parameters_only_narrow_headers,
    a_stored_result_passes_the_same_gate,
);

const ALLOW: &str = "x-scp-tool-visibility-allow";
const DENY: &str = "x-scp-tool-visibility-deny";

async fn a_hidden_tool_looks_like_a_missing_one(transport: Transport) {
    let mut client = fixture("").await.connect_with(transport, &[(DENY, "fx__*")]).await;
    for name in ["fx__say", "fx__nope"] {
        let error = client.try_call(name, json!({ "_scp": 5 })).await.unwrap_err();
        assert_eq!(error, json!({ "code": -32602, "message": format!("Unknown tool: {name}") }));
    }
    let info = client.report("scp_info").await;
    assert_eq!((&info["servers"], &info["tools"]), (&json!([]), &json!(0)));
    assert!(client.tool_names().await.iter().all(|name| name.starts_with("scp_")));
}

async fn the_layers_compose_and_deny_wins(transport: Transport) {
    let headers = [
        (ALLOW, "fx__s*"),
        (ALLOW, "fx__write"),
        (DENY, "*spawn, scp_info"),
        ("x-scp-tool-callable-allow", r#"{"fx__write": {"text": ["a", "b"]}}"#),
        ("x-scp-tool-callable-allow", r#"{"fx__write": {"text": ["c"]}}"#),
        ("x-scp-tool-callable-deny", r#"{"fx__*": {"text": ["b", "\u00e9"]}}"#),
    ];
    let mut client = fixture("").await.connect_with(transport, &headers).await;
    assert_eq!(
        client.tool_names().await,
        ["fx__say", "fx__state", "fx__write", "scp_budget", "scp_get_more"]
    );
    for (tool, arguments) in [
        ("fx__write", json!({ "text": "b" })),
        ("fx__write", json!({ "text": "d" })),
        ("fx__write", json!({})),
        ("fx__say", json!({ "text": "é" })),
    ] {
        assert!(error_text(&client.call(tool, arguments).await).contains("\"text\""));
    }
    for allowed in ["a", "c"] {
        assert_eq!(text(&client.call("fx__write", json!({ "text": allowed })).await), allowed);
    }
    assert_eq!(client.report("fx__state").await["writes"], 2);
}

async fn query_parameters_only_narrow_headers(transport: Transport) {
    let url = format!(
        "{}?app=1&tool-visibility-allow=fx__say,fx__write&tool-visibility-deny=scp_*&max-tokens=off",
        fixture("").await.url
    );
    let mut client =
        Client::connect(&url, transport, &[(ALLOW, "fx__s*"), ("x-scp-max-tokens", "200")])
            .await
            .unwrap();
    assert_eq!(client.tool_names().await, ["fx__say"]);
    let view =
        client.call("fx__say", json!({ "text": log(100), "_scp": { "max_tokens": 5000 } })).await;
    assert!(tokens(&view) <= 200);
    assert!(text(&view).contains("call again") && !text(&view).contains("scp_get_more"));
}

async fn a_stored_result_passes_the_same_gate(transport: Transport) {
    let hub = fixture("").await;
    let mut client = hub.connect(transport).await;
    let read = client.call("fx__say", json!({ "text": "secret\n", "times": 9000 })).await;
    let written = client.call("fx__write", json!({ "text": "secret\n", "times": 9000 })).await;
    let stale = client.call("scp_get_more", json!({ "request_id": "req_r0" })).await;
    assert!(error_text(&stale).contains("Call the original tool again"));

    for rule in [(DENY, "fx__*"), ("x-scp-tool-callable-deny", r#"{"fx__*": {"times": [9000]}}"#)] {
        let mut narrow = hub.connect_with(transport, &[rule]).await;
        assert_eq!(
            narrow.call("scp_get_more", json!({ "request_id": request_id(&read) })).await,
            stale
        );
        let refusal =
            narrow.call("scp_get_more", json!({ "request_id": request_id(&written) })).await;
        assert!(error_text(&refusal).contains("don't repeat it"));
    }
}

#[tokio::test]
async fn filters_sent_when_a_session_opens_hold_for_it() {
    let hub = fixture("").await;
    let id = hub.open_session(&[(DENY, "fx__write")]).await;
    let session = ("mcp-session-id", id.as_str());
    for (headers, tool, is_hidden) in [
        (vec![session], "fx__write", true),
        (vec![session, (ALLOW, "*")], "fx__write", true),
        (vec![session, (DENY, "fx__say")], "fx__say", true),
        (vec![session], "fx__say", false),
    ] {
        let (_, response) = hub.exchange(&headers, call(tool, json!({}))).await;
        assert_eq!(response["error"]["code"] == -32602, is_hidden, "{headers:?}");
    }
}

#[tokio::test]
async fn the_hubs_own_trimmed_result_survives_an_allow_list() {
    let hub = fixture(
        &(0..5)
            .map(|n| with_fixture("legacy", "").replace("'fx'", &format!("'s{n}'")))
            .collect::<String>(),
    )
    .await;
    let mut client = hub.connect_with(Transport::Post, &[(ALLOW, "*__say")]).await;
    let view = client.call("scp_info", json!({ "_scp": { "max_tokens": 100 } })).await;
    assert!(client.original_of(&view, 4000).await.contains("\"s4\""));
}

#[tokio::test]
async fn only_an_allow_rule_aimed_at_scp_get_more_binds_it() {
    let hub = fixture("").await;
    for (rule, is_refused) in
        [(r#"{"*": {"times": [9000]}}"#, false), (r#"{"scp_get_more": {"limit": [1]}}"#, true)]
    {
        let mut client =
            hub.connect_with(Transport::Post, &[("x-scp-tool-callable-allow", rule)]).await;
        let view = client.call("fx__say", json!({ "text": "row\n", "times": 9000 })).await;
        let page = client.call("scp_get_more", json!({ "request_id": request_id(&view) })).await;
        assert_eq!(page["isError"] == true, is_refused, "{rule}");
    }
}
