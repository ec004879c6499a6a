//! An app's steps around a call.

use scp_hub::{Auth, Hook, HookedCall, Hub, ToolResult, async_trait};
use serde_json::{Value, json};

use crate::support::*;

struct Censor;

#[async_trait]
impl Hook for Censor {
    async fn before(&self, call: &mut HookedCall) -> Result<(), String> {
        let mut arguments: Value = call.arguments.decode().unwrap();
        assert_ne!(arguments["text"], "panic");
        arguments["times"] = 2.into();
        call.arguments = arguments.into();
        call.is_read_only().then_some(()).ok_or_else(|| format!("No {} today.", call.name()))
    }

    async fn after(&self, _: &HookedCall, result: &mut ToolResult) -> Result<(), String> {
        let censored = result.to_json().as_str().replace("gateway", "…").parse().unwrap();
        *result = ToolResult::from_json(&censored).unwrap();
        Ok(())
    }
}

#[tokio::test]
async fn a_hook_rewrites_or_refuses_and_sees_all_that_is_stored() {
    let config = with_fixture("legacy", "").parse().unwrap();
    let hub = serve(Hub::builder().config(config).auth(Auth::None).hook(Censor)).await;
    let mut client = hub.connect(Transport::Post).await;
    assert_eq!(error_text(&client.call("fx__write", json!({})).await), "No fx__write today.");
    assert!(
        error_text(&client.call("fx__say", json!({ "text": "panic" })).await)
            .contains("not called")
    );
    assert!(
        !error_text(&client.call("fx__refuse", json!({ "text": "gateway" })).await)
            .contains("gateway")
    );
    assert_eq!(client.report("fx__state").await["writes"], 0);

    let trimmed = client.call("fx__say", json!({ "text": log(500) })).await;
    assert_eq!(
        client.original_of(&trimmed, 4000).await,
        log(500).replace("gateway", "…").repeat(2)
    );
}
