//! `#[tool]` and `#[backend]`.

use std::sync::Arc;

use schemars::JsonSchema;
use scp_hub::{
    Auth, Backend, BackendError, Context, Hub, HubBuilder, Json, ServerConfig, State, ToolCall,
    ToolResult, async_trait, backend, tool,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Notify;

use crate::support::*;

#[derive(Deserialize, JsonSchema)]
struct Division {
    /// What to divide.
    dividend: i64,
    divisor: Option<i64>,
}

#[derive(Serialize)]
struct Quotient {
    whole: i64,
    remainder: i64,
}

/// Divide two numbers.
///
/// The divisor is 1 unless given.
#[tool(kind = query)]
async fn quotient(Division { dividend, divisor }: Division) -> anyhow::Result<Quotient> {
    let divisor = divisor.unwrap_or(1);
    let whole = dividend
        .checked_div(divisor)
        .ok_or(anyhow::anyhow!("division by zero").context("no quotient"))?;
    Ok(Quotient { whole, remainder: dividend % divisor })
}

/// Panic.
#[tool(kind = command, name = "explode")]
async fn panics() {
    panic!("boom");
}

/// Report progress, and say when the call is cancelled.
#[tool]
async fn patient(context: Context, State(noticed): State<Arc<Notify>>) -> ToolResult {
    context.progress(1.0, Some(2.0), Some("waiting"));
    context.cancelled().await;
    tokio::task::yield_now().await;
    noticed.notify_one();
    ToolResult::text("cancelled")
}

/// Clash with `quotient`.
#[tool(group = "clashing")]
async fn query_quotient() {}

/// Clash with the hub.
#[tool(group = "usurping")]
async fn scp_info() {}

/// Take a bare number.
#[tool(group = "scalar")]
async fn scalar(_: i32) {}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "turn")]
enum Switch {
    On,
    Off,
}

/// Take one of two shapes.
#[tool(group = "union")]
async fn switch(_: Switch) {}

#[backend(group = "backends", name = "fx")]
fn configured() -> ServerConfig {
    ServerConfig::stdio(FIXTURE).args(["modern"])
}

struct Repeater(usize);

#[async_trait]
impl Backend for Repeater {
    async fn tools(&self) -> Result<Vec<Json>, BackendError> {
        Ok(vec![json!({ "name": "repeat.text" }).into()])
    }

    async fn call(&self, call: ToolCall, _: Context) -> Result<ToolResult, BackendError> {
        Ok(ToolResult::text(format!("{} {}\n", call.name(), call.arguments()).repeat(self.0)))
    }
}

#[backend(group = "backends")]
async fn own(State(times): State<usize>) -> Result<Repeater, &'static str> {
    if times == 0 { Err("nothing to repeat") } else { Ok(Repeater(times)) }
}

fn builder() -> HubBuilder {
    Hub::builder().auth(Auth::None)
}

fn with_own_tools(noticed: Arc<Notify>) -> HubBuilder {
    builder().group(env!("CARGO_PKG_NAME")).state(noticed)
}

#[tokio::test]
async fn a_tool_is_described_by_its_doc_comment_type_and_kind() {
    let hub = serve(with_own_tools(Arc::default())).await;
    let mut client = hub.connect_with(Transport::Post, &[("x-scp-max-tokens", "off")]).await;
    let schema = json!({
        "type": "object",
        "properties": {
            "dividend": { "type": "integer", "format": "int64", "description": "What to divide." },
            "divisor": { "type": "integer", "format": "int64" },
        },
        "required": ["dividend"],
    });
    let expected = json!({
        "name": "query_quotient",
        "description": "Divide two numbers.\n\nThe divisor is 1 unless given.",
        "inputSchema": schema,
        "annotations": { "readOnlyHint": true },
    });
    assert_eq!(client.tool("query_quotient").await, expected);
    assert_eq!(
        client.tool("command_explode").await["annotations"],
        json!({ "readOnlyHint": false })
    );

    let read = client
        .request("resources/read", json!({ "uri": "scp://schema/query/quotient" }))
        .await
        .unwrap();
    assert_eq!(read["contents"][0]["text"], schema.to_string());
}

#[tokio::test]
async fn a_hidden_tools_schema_is_no_resource() {
    let hub = serve(with_own_tools(Arc::default())).await;
    for (transport, code) in [(Transport::Post, -32002), (Transport::ModernPost, -32602)] {
        let mut client =
            hub.connect_with(transport, &[("x-scp-tool-visibility-deny", "query_*")]).await;
        let listed = client.request("resources/list", json!({})).await.unwrap()["resources"].take();
        assert_eq!(
            listed,
            json!([{ "uri": "scp://schema/command/explode", "name": "command_explode", "mimeType": "application/schema+json" }])
        );
        assert_eq!(
            client
                .request("resources/read", json!({ "uri": "scp://schema/query/quotient" }))
                .await
                .unwrap_err()["code"],
            code
        );
    }
}

#[tokio::test]
async fn values_errors_and_panics_become_results() {
    let mut client =
        serve(with_own_tools(Arc::default())).await.connect(Transport::WebSocket).await;
    assert!(error_text(&client.call("command_explode", json!({})).await).ends_with("it panicked"));
    assert_eq!(
        text(&client.call("query_quotient", json!({ "dividend": 7, "divisor": 2 })).await),
        r#"{"whole":3,"remainder":1}"#
    );
    assert_eq!(
        error_text(&client.call("query_quotient", json!({ "dividend": 7, "divisor": 0 })).await),
        "no quotient: division by zero"
    );
    assert!(
        error_text(&client.call("query_quotient", json!({ "dividend": "7" })).await)
            .starts_with("Invalid arguments: dividend")
    );
}

#[tokio::test]
async fn a_tool_reports_progress_and_sees_its_cancellation() {
    let noticed = Arc::new(Notify::new());
    let hub = serve(with_own_tools(noticed.clone())).await;
    for transport in [Transport::Post, Transport::ModernPost] {
        let mut client = hub.connect(transport).await;
        let id = client
            .start("tools/call", json!({ "name": "patient", "_meta": { "progressToken": 9 } }))
            .await;
        assert_eq!(
            client.receive().await["params"],
            json!({ "progressToken": 9, "progress": 1.0, "total": 2.0, "message": "waiting" })
        );
        client.cancel(id).await;
        tokio::time::timeout(PATIENCE, noticed.notified()).await.unwrap();
    }
}

#[tokio::test]
async fn registered_backends_are_named_gated_and_budgeted() {
    let mut client =
        serve(builder().group("backends").state(2000usize)).await.connect(Transport::Post).await;
    assert_eq!(text(&client.call("fx__say", json!({ "text": "hi" })).await), "hi");
    let view =
        client.call("own__repeat_text", json!({ "a": 1, "_scp": { "max_tokens": 200 } })).await;
    assert!(text(&view).contains("repeat.text {\"a\":1}\n") && tokens(&view) <= 200);
}

#[tokio::test]
async fn linking_a_tool_doesnt_serve_it() {
    let mut client = serve(builder()).await.connect(Transport::Post).await;
    assert_eq!(
        client.tool_names().await,
        ["scp_budget", "scp_budget_reset", "scp_get_more", "scp_info"]
    );
}

#[tokio::test]
async fn mistakes_fail_the_build() {
    for (builder, cause) in [
        (with_own_tools(Arc::default()).group("clashing"), "two tools are named query_quotient"),
        (builder().group("usurping"), "one of the hub's own"),
        (
            builder().group("backends").state(1usize).backend("own", Repeater(1)),
            "two servers are named \"own\"",
        ),
        (builder().group("backends").state(0usize), "backend own: nothing to repeat"),
        (builder().group("backends"), "backend own: it takes State<usize>"),
        (builder().group("mounting"), "tool whoami: it takes State<&str>"),
        (builder().group("scalar"), "must be a struct"),
        (builder().group("union"), "must be a struct"),
        (builder().group("typo"), "nothing is registered in the group \"typo\""),
    ] {
        let error = builder.build().await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn misuse_is_a_compile_error_at_the_users_token() {
    trybuild::TestCases::new().compile_fail("ui/syntax.rs");
}

#[rustversion::attr(
    not(stable(1.95)),
    ignore = "the expected output quotes rustc 1.95's own wording"
)]
#[test]
fn a_wrong_type_is_a_compile_error_at_the_users_token() {
    trybuild::TestCases::new().compile_fail("ui/types.rs");
}
