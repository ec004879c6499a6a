//! What `tools/list` holds.

use serde_json::{Value, json};

use crate::support::*;

async fn names(hub: &Served, headers: &[(&str, &str)]) -> String {
    hub.connect_with(Transport::ModernPost, headers).await.tool_names().await.join(" ")
}

const OWN: &str = "scp_budget scp_budget_reset scp_get_more scp_info";

#[tokio::test]
async fn each_mode_lists_its_tools() {
    let config = "tool_index.max_tools_exposed = 2\nhub.defaults.exposure.always_include = ['undo']\ntool_aliases.undo = 'shop__refund'";
    let hub = serve(with_shop(config)).await;
    let mode = |mode| [("x-scp-exposure", mode)];
    assert_eq!(names(&hub, &[]).await, "scp_get_more tool_tool tool_tool_read undo");
    assert_eq!(names(&hub, &mode("single")).await, "tool_tool");
    assert_eq!(
        names(&hub, &mode("all")).await,
        format!("depot__find_order {OWN} shop__find_order shop__refund undo")
    );
    assert_eq!(
        names(&hub, &mode("ranked")).await,
        format!("depot__find_order {OWN} shop__find_order tool_tool undo")
    );
    // Few enough are left, and the alias goes with its tool.
    assert_eq!(
        names(&hub, &[("x-scp-tool-visibility-deny", "*refund")]).await,
        format!("depot__find_order {OWN} shop__find_order")
    );
    assert!(
        names(&hub, &[("x-scp-tool-visibility-deny", "tool_tool*")]).await.contains("shop__refund")
    );
    assert_eq!(hub.post(&mode("some"), request("tools/list", json!({}))).await.status(), 400);
}

#[tokio::test]
async fn thousands_of_tools_cost_under_a_thousand_tokens() {
    let mut builder = with_shop("");
    for number in 0..300 {
        builder = builder.backend(format!("regional-data-server-{number}"), many_tools(8));
    }
    let mut client = serve(builder).await.connect(Transport::ModernPost).await;
    let listed = Value::from(client.tools().await).to_string();
    assert!(
        tokens(&json!({ "content": [{ "text": listed }] })) <= 1000
            && listed.contains("regional-data-server-0,")
    );
    let hits = client
        .call("tool_tool", json!({ "mode": "list", "query": "detailed report", "page_size": 5 }))
        .await;
    assert!(tokens(&hits) <= 400 && text(&hits).lines().count() == 6);
    assert_eq!(text(&client.call("regional-data-server-7__report_3", json!({})).await), "report_3");
}

#[tokio::test]
async fn the_meta_tool_says_what_it_reaches() {
    let hub = serve(with_shop("hub.defaults.exposure.mode = 'single'")).await;
    let all = hub.connect(Transport::Post).await.tool("tool_tool").await;
    assert!(
        all["description"]
            .as_str()
            .unwrap()
            .ends_with("depot (find_order), shop (find_order refund)")
    );
    assert_eq!(all["annotations"], json!({ "readOnlyHint": false, "destructiveHint": true }));
    let narrowed = hub
        .connect_with(Transport::Post, &[("x-scp-tool-visibility-allow", "depot__*")])
        .await
        .tool("tool_tool")
        .await;
    assert!(
        !narrowed.to_string().contains("shop") && narrowed["annotations"]["readOnlyHint"] == true
    );
}

#[tokio::test]
async fn a_ranked_list_follows_only_a_legacy_sessions_calls() {
    let hub =
        serve(with_shop("tool_index.max_tools_exposed = 1\nhub.defaults.exposure.mode = 'ranked'"))
            .await;
    for transport in [Transport::WebSocket, Transport::ModernWebSocket] {
        let mut client = hub.connect(transport).await;
        client.start("tools/call", json!({ "name": "shop__refund" })).await;
        if !transport.is_modern() {
            assert_eq!(client.receive().await["method"], "notifications/tools/list_changed");
        }
        client.receive().await;
        assert_eq!(
            client.tool_names().await.contains(&"shop__refund".to_owned()),
            !transport.is_modern()
        );
    }
}

#[tokio::test]
async fn the_reductions_shorten_the_list_and_keep_all_callable() {
    let config = "[hub.defaults.exposure]\nstrip_input_schema = true\nmax_description_chars = 5\ndeduplicate_identical_schemas = true\ninject_tool_catalog = true";
    let mut client = serve(with_shop(config)).await.connect(Transport::ModernPost).await;
    assert_eq!(
        client.tool_names().await.join(" "),
        format!("depot__find_order {OWN} scp_schema shop__refund")
    );
    let tool = client.tool("depot__find_order").await;
    assert_eq!(
        [&tool["description"], &tool["inputSchema"]],
        [&json!("Looks…"), &json!({ "type": "object", "properties": {} })]
    );
    assert!(client.tool("shop__refund").await.get("title").is_none());
    assert_eq!(
        parsed(&client.call("scp_schema", json!({ "tool_name": "shop__find_order" })).await)["required"],
        json!(["id"])
    );
    assert_eq!(
        text(&client.call("shop__find_order", json!({ "zone": "north" })).await),
        "find_order"
    );
    let introduction = client.request("server/discover", json!({})).await.unwrap();
    assert!(
        introduction["instructions"]
            .as_str()
            .unwrap()
            .ends_with("- `shop__refund`: Gives money back")
    );
}

#[tokio::test]
async fn a_listed_argument_must_be_mirrored() {
    let mut client = serve(with_shop("")).await.connect(Transport::ModernPost).await;
    assert_eq!(
        client.try_call("shop__find_order", json!({ "zone": "north" })).await.unwrap_err()["code"],
        -32020
    );
}
