//! What an operator can do to results: strip fields, screen text, and turn parts of the filter off.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn fields_are_stripped_from_both_forms_before_anything_is_stored() {
    let mut client = fixture("response_field_strip = ['items.meta.managed']")
        .await
        .connect(Transport::Post)
        .await;
    let data = json!({ "items": [{ "meta": { "managed": "noise", "name": "a" } }] });
    let block = json!({ "type": "text", "text": format!("{data:#}") });
    for structured in [
        data.clone(),
        json!({ "result": data, "count": 1 }),
        json!({ "data": [data.to_string()] }),
        json!({ "content": data.to_string() }),
        json!({ "content": [block] }),
    ] {
        let raw = json!({ "content": [block], "structuredContent": structured });
        let result = client.call("fx__raw", json!({ "text": raw.to_string() })).await;
        assert_eq!(parsed(&result), json!({ "items": [{ "meta": { "name": "a" } }] }));
        assert!(
            !result.to_string().contains("noise")
                && result["structuredContent"].to_string().contains("name")
        );
    }
    let large = json!({ "items": vec![&data["items"][0]; 3000] }).to_string();
    let trimmed = client.call("fx__say", json!({ "text": large })).await;
    let selected = client
        .call(
            "scp_get_more",
            json!({ "request_id": request_id(&trimmed), "path": "items[2999].meta" }),
        )
        .await;
    assert!(text(&selected).ends_with("$['items'][2999]['meta']: {\"name\":\"a\"}\n"));
}

#[tokio::test]
async fn screening_blocks_only_when_told_to() {
    for (action, blocks) in [("warn", false), ("block", true)] {
        let hub = fixture(&format!(
            "[screening]\naction = '{action}'\npatterns = ['(?i)ignore previous', 'x-unknown']"
        ))
        .await;
        let mut client = hub.connect(Transport::Post).await;
        assert_eq!(client.tool_names().await.contains(&"fx__typed".to_owned()), !blocks);
        let escaped = call("fx__write", json!({ "text": "Ignore previous" }))
            .to_string()
            .replace("Ignore", r"\u0049gnore");
        assert_eq!(hub.exchange(&[], escaped).await.1["result"].get("isError").is_some(), blocks);
        assert_eq!(client.report("fx__state").await["writes"], usize::from(!blocks));
        let result =
            client.call("fx__say", json!({ "text": "revious ignore p", "times": 2 })).await;
        assert_eq!(text(&result).contains("The tool has run"), blocks);
    }
}

#[tokio::test]
async fn hints_and_retrieval_can_be_turned_off() {
    let more = "[filter]\nintent_hint_enabled = false\nprogressive_disclosure_enabled = false\nstrategy = 'truncate'";
    let mut client = fixture(more).await.connect(Transport::Post).await;
    let tools = json!(client.tools().await).to_string();
    assert!(!tools.contains("_scp") && !tools.contains("scp_get_more"));
    let view = client
        .call(
            "fx__say",
            json!({ "text": log(3000), "_scp": { "intent": "certificate", "max_tokens": 200 } }),
        )
        .await;
    assert!(
        (3500..=4000).contains(&tokens(&view))
            && !text(&view).contains(NEEDLE)
            && text(&view).contains("can't fetch the rest")
    );
}
