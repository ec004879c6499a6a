//! Each kind of bad input gets its error on every transport, and the hub goes on.

use serde_json::{Value, json};

use crate::support::*;

on_every_transport!(
    malformed_messages_get_their_errors,
    unknown_methods_and_bad_params_get_their_errors,
    a_malformed_filter_refuses_the_connection,
    a_foreign_origin_is_forbidden,
    an_oversized_message_is_refused,
    no_text_escapes_the_budget,
);

async fn malformed_messages_get_their_errors(transport: Transport) {
    let mut client = fixture("").await.connect(transport).await;
    let deep = format!(
        r#"{{"jsonrpc":"2.0","id":7,"method":"ping","params":{{"a":{}{}}}}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    for (message, code, id) in [
        ("{", -32700, Value::Null),
        ("", -32700, Value::Null),
        (r#"{"jsonrpc":"2.0","id":1,"method":"ping"} x"#, -32700, Value::Null),
        ("42", -32600, Value::Null),
        ("[]", -32600, Value::Null),
        (r#"{"id":"a","method":"ping"}"#, -32600, json!("a")),
        (r#"{"jsonrpc":"2.0","id":2}"#, -32600, json!(2)),
        (r#"{"jsonrpc":"2.0","id":3,"method":5}"#, -32600, json!(3)),
        (r#"{"jsonrpc":"2.0","id":4,"method":"ping","params":[]}"#, -32600, json!(4)),
        (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, -32600, Value::Null),
        (r#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#, -32600, Value::Null),
        (&deep, -32600, json!(7)),
    ] {
        client.send(message).await;
        let response = client.receive().await;
        assert_eq!(
            (&response["error"]["code"], &response["id"]),
            (&json!(code), &id),
            "{message:.80}"
        );
    }
    assert_eq!(text(&client.call("fx__say", json!({ "text": "[".repeat(500) })).await).len(), 500);
}

async fn unknown_methods_and_bad_params_get_their_errors(transport: Transport) {
    let mut client = fixture("").await.connect(transport).await;
    for (method, params, code) in [
        ("no/such", json!({}), -32601),
        ("tools/list", json!({ "cursor": "x" }), -32602),
        ("tools/call", json!({}), -32602),
        ("tools/call", json!({ "name": "fx__say", "arguments": [] }), -32602),
        ("tools/call", json!({ "name": "fx__say", "Name": "write" }), -32602),
        ("tools/call", json!({ "name": "fx__say", "argumentſ": {} }), -32602),
    ] {
        assert_eq!(
            client.request(method, params.clone()).await.unwrap_err()["code"],
            code,
            "{params}"
        );
    }
    for hints in [
        json!(5),
        json!({ "max_tokens": 1 }),
        json!({ "max_tokens": -1 }),
        json!({ "intnet": "x" }),
    ] {
        assert!(
            error_text(&client.call("fx__write", json!({ "_scp": hints })).await)
                .starts_with("Invalid _scp")
        );
    }
    assert_eq!(client.report("fx__state").await["writes"], 0);
}

async fn a_malformed_filter_refuses_the_connection(transport: Transport) {
    let hub = fixture("").await;
    for (name, value) in [
        ("X-SCP-Tool-Visibility-Deny", "a["),
        ("X-SCP-Tool-Visibility-Allow", ""),
        ("X-SCP-Tool-Callable-Deny", "{"),
        ("X-SCP-Tool-Callable-Allow", "{}"),
        ("X-SCP-Tool-Callable-Allow", r#"{"*": {"a": 1}}"#),
        ("X-SCP-Max-Tokens", "0"),
        ("X-SCP-Max-Tokens", "lots"),
        ("X-SCP-Tool-Visibility-Denny", "a"),
    ] {
        let (status, body) =
            Client::connect(&hub.url, transport, &[(name, value)]).await.err().unwrap();
        assert!(status == 400 && body.contains(name), "{name}: {status} {body}");
    }
    let (status, body) =
        Client::connect(&format!("{}?tool-callable-deny=%7B", hub.url), transport, &[])
            .await
            .err()
            .unwrap();
    assert!(status == 400 && body.contains("query parameter tool-callable-deny"), "{body}");
    hub.connect(transport).await;
}

async fn a_foreign_origin_is_forbidden(transport: Transport) {
    let hub = fixture("[hub]\nallowed_origins = ['https://app.example']").await;
    for origin in
        ["https://evil.example", "null", "http://127.0.0.1:1", "https://app.example.evil.example"]
    {
        let (status, body) =
            Client::connect(&hub.url, transport, &[("origin", origin)]).await.err().unwrap();
        assert!(status == 403 && body.contains("allowed_origins"), "{origin}: {status} {body}");
    }
    for origin in ["https://app.example", hub.url.trim_end_matches("/scp/mcp")] {
        hub.connect_with(transport, &[("origin", origin)]).await;
    }
}

async fn an_oversized_message_is_refused(transport: Transport) {
    let hub = fixture("").await;
    let mut client = hub.connect(transport).await;
    client.send(" ".repeat((16 << 20) + 1)).await;
    let error = client.receive().await["error"].take();
    assert_eq!(
        error,
        json!({ "code": -32600, "message": "The request is over 16777216 bytes (hub.limits.request_bytes)" })
    );

    let mut client = hub.connect(transport).await;
    let request = client.envelope("tools/list", json!({})).to_string();
    client.send(" ".repeat((16 << 20) - request.len()) + &request).await;
    assert!(client.receive().await["result"]["tools"].is_array());
}

async fn no_text_escapes_the_budget(transport: Transport) {
    let mut client = fixture("").await.connect(transport).await;
    let one_line = json!((0..3000).map(|id| json!({ "id": id })).collect::<Vec<_>>()).to_string();
    for (unit, times) in [
        (&*one_line, 1),
        ("日本語の文章", 5000),
        ("👩‍👩‍👧", 3000),
        ("a", 1 << 20),
        (" ", 1 << 20),
        ("<|endoftext|>", 3000),
    ] {
        let view = client.call("fx__say", json!({ "text": unit, "times": times })).await;
        assert!(
            text(&view).starts_with("[scp: partial view") && tokens(&view) <= 4000,
            "{unit:.20}"
        );
    }
}
