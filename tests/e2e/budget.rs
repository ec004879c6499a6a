//! Budgets for results and sessions, in all the forms that a result takes.

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::support::*;

/// Otherwise a log's repeated lines are left out, even if there is room.
const FILLING: &str = "[filter]\nstrategy = 'truncate'\n";

async fn client(more: &str, headers: &[(&str, &str)]) -> Client {
    fixture(more).await.connect_with(Transport::ModernPost, headers).await
}

async fn returning(client: &mut Client, result: impl ToString) -> Value {
    client.call("fx__raw", json!({ "text": result.to_string() })).await
}

#[test]
fn any_text_is_bounded_and_nothing_is_lost() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let hub = runtime.block_on(fixture(""));
    let config = ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let texts = prop::collection::vec("(?s).{0,40}|[a-z ]{0,200}\r?\n", 0..80)
        .prop_map(|pieces| pieces.concat());
    let property = |(original, budget): (String, usize)| {
        runtime.block_on(async {
            let mut client = hub.connect(Transport::ModernWebSocket).await;
            let result = client
                .call("fx__say", json!({ "text": original, "_scp": { "max_tokens": budget } }))
                .await;
            prop_assert!(tokens(&result) <= budget);
            match result["_meta"].get("scp/result") {
                Some(_) => prop_assert_eq!(client.original_of(&result, budget).await, original),
                None => prop_assert_eq!(text(&result), original),
            }
            Ok(())
        })
    };
    TestRunner::new(config).run(&(texts, 100..2000usize), property).unwrap();
}

#[tokio::test]
async fn both_forms_of_a_result_count() {
    let mut client = client("", &[]).await;
    let twice = |text: &str| json!({ "content": [{ "type": "text", "text": text }], "structuredContent": { "content": text } });
    assert!(returning(&mut client, twice(&log(100))).await.get("structuredContent").is_some());

    let once = returning(&mut client, twice(&log(300))).await;
    assert_eq!((text(&once), once.get("structuredContent")), (&*log(300), None));

    let view = returning(&mut client, twice(&log(900))).await;
    assert!(view.get("structuredContent").is_none() && tokens(&view) <= 4000);
    assert_eq!(client.original_of(&view, 4000).await, log(900));
}

#[tokio::test]
async fn a_view_keeps_media_and_flags_beside_it() {
    let mut client = client("", &[]).await;
    let image = json!({ "type": "image", "mimeType": "image/png", "data": "A".repeat(100_000), "text": "alt" });
    let resource =
        json!({ "type": "resource", "resource": { "uri": "a://log", "text": log(900) } });
    let result = json!({ "content": [image, { "type": "text", "text": "Failed." }, resource], "isError": true, "_meta": { "mine": 1 } });
    let view = returning(&mut client, result).await;
    assert!(error_text(&view).starts_with("[scp: partial view") && tokens(&view) <= 4000);
    assert_eq!(
        (&view["content"].as_array().unwrap()[1..], &view["_meta"]["mine"]),
        (&[image][..], &json!(1))
    );
    assert_eq!(
        client.original_of(&view, 4000).await,
        format!("Failed.\nResource a://log:\n{}", log(900))
    );
}

#[tokio::test]
async fn text_in_odd_places_is_bounded_too() {
    let mut client = client("", &[]).await;
    let large = json!(log(900)).to_string();
    for result in [
        format!(r#"{{"content":{large}}}"#),
        format!(r#"{{"content":[{large}]}}"#),
        format!(r#"{{"toolResult":{large}}}"#),
        format!(r#"{{"content":[],"structuredContent":{{}},"toolResult":{{"a":{large}}}}}"#),
        format!(r#"{{"content":[{{"type":"text","text":[{large}]}}]}}"#),
        format!(r#"{{"content":[{{"type":"text","text":"\ud83d{}}}]}}"#, &large[1..]),
        format!(r#"{{"content":[],"structuredContent":{{"log":{large}}}}}"#),
        json!({ "content": vec![json!({ "type": "text", "text": "ab" }); 5000] }).to_string(),
    ] {
        let view = returning(&mut client, &result).await;
        assert!(view.get("toolResult").is_none());
        assert!(
            text(&view).starts_with("[scp: partial view") && tokens(&view) <= 4000,
            "{result:.60}"
        );
    }
    let error = client.call("fx__refuse", json!({ "text": log(900) })).await;
    assert!(error_text(&error).starts_with("[scp: partial view") && tokens(&error) <= 4000);
}

#[tokio::test]
async fn the_hubs_own_tools_keep_to_the_budget() {
    let mut client = client("", &[("x-scp-max-tokens", "100")]).await;
    let view = client.call("fx__say", json!({ "text": log(900) })).await;
    let id = request_id(&view);
    for arguments in [
        json!({ "request_id": id, "grep": "(語".repeat(900) }),
        json!({ "request_id": id, log(50): 1 }),
    ] {
        let result = client.call("scp_get_more", arguments).await;
        assert!(result["isError"] == true && tokens(&result) <= 100, "{result}");
    }
    assert!(tokens(&client.call("fx__say", json!({ "_scp": { "𒀀".repeat(99): 1 } })).await) <= 100);
    assert!(tokens(&client.call("scp_info", json!({})).await) <= 100);
}

#[tokio::test]
async fn a_model_may_ask_for_up_to_20_000_tokens() {
    let mut client = client(FILLING, &[]).await;
    for hints in [json!({ "max_tokens": 1_000_000 }), json!(r#"{"max_tokens": 20000}"#)] {
        let view = client.call("fx__say", json!({ "text": log(4000), "_scp": hints })).await;
        assert!((19_000..=20_000).contains(&tokens(&view)));
    }
}

#[tokio::test]
async fn each_switch_restores_the_plain_behaviour() {
    for (config, headers) in [
        ("filter = false", &[][..]),
        ("[filter]\nunfiltered_tools = ['*__typed']", &[]),
        ("[filter]\nenabled = false", &[]),
        ("", &[("x-scp-max-tokens", "off")]),
    ] {
        let mut client = client(config, headers).await;
        let listed = client.tool("fx__typed").await;
        assert!(
            listed.get("outputSchema").is_some()
                && listed["inputSchema"]["properties"].get("_scp").is_none()
        );
        assert_eq!(
            text(&client.call("fx__typed", json!({ "text": log(900) })).await),
            log(900),
            "{config}"
        );
    }
}

#[tokio::test]
async fn a_spent_session_budget_shrinks_results_until_it_is_reset() {
    let hub = fixture(&format!("{FILLING}[hub.defaults]\ntoken_budget_per_session = 5000")).await;
    let mut client = hub.connect(Transport::Post).await;
    let large = json!({ "text": log(2000) });
    let mut spent = 0;
    for expected in [3800..=4000, 800..=1200, 300..=500, 300..=500] {
        let view = client.call("fx__say", large.clone()).await;
        assert_eq!(text(&view).contains("budget is running out"), spent > 0);
        let size = tokens(&view);
        assert!(expected.contains(&size), "{size}");
        spent += size;
    }
    let budget = client.report("scp_budget").await;
    assert_eq!(
        [&budget["budget_total"], &budget["budget_remaining"], &budget["tokens_spent"]],
        [5000, 0, spent]
    );
    let (stored, fetched) =
        (budget["chunks_stored"].as_u64().unwrap(), budget["chunks_fetched"].as_u64().unwrap());
    assert!(0 < fetched && fetched < stored);

    let mut other = hub.connect(Transport::Post).await;
    assert!(tokens(&other.call("fx__say", large.clone()).await) > 3800);
    client.call("scp_budget_reset", json!({})).await;
    assert!(tokens(&client.call("fx__say", large).await) > 3800);
}

#[tokio::test]
async fn a_held_budget_survives_resets_off_and_new_sessions() {
    let hub = fixture("[[hub.auth.profiles]]\nname = 'a'\ntoken = 't'\ntoken_budget_per_session = 1000\nallow_budget_reset = false").await;
    let token = ("authorization", "Bearer t");
    let large = json!({ "text": log(2000) });
    let mut client = hub.connect_with(Transport::Post, &[token]).await;
    client.call("fx__say", large.clone()).await;
    assert!(
        error_text(&client.call("scp_budget_reset", json!({})).await).contains("can't be reset")
    );
    for escape in [("x-scp-max-tokens", "off"), ("x-scp-session", "fresh")] {
        let mut client = hub.connect_with(Transport::Post, &[token, escape]).await;
        assert!(tokens(&client.call("fx__say", large.clone()).await) <= 500);
        assert!(tokens(&client.call("fx__refuse", json!({ "text": log(90) })).await) <= 500);
    }
}

#[tokio::test]
async fn only_a_named_session_is_spared_repeats() {
    let hub = fixture("").await;
    let medium = json!({ "text": log(200) });
    for (headers, withholds) in [(&[][..], false), (&[("x-scp-session", "chat")], true)] {
        let mut client = hub.connect_with(Transport::Post, headers).await;
        assert_eq!(text(&client.call("fx__say", medium.clone()).await), log(200));
        let again = client.call("fx__say", medium.clone()).await;
        assert_eq!(text(&again) != log(200), withholds);
        if withholds {
            assert!(text(&again).contains("Same result as before") && tokens(&again) < 100);
            assert_eq!(client.original_of(&again, 4000).await, log(200));
        }
    }
}

#[tokio::test]
async fn with_no_intent_a_sessions_recent_calls_stand_in() {
    let hub = fixture("").await;
    for (transport, remembers) in [(Transport::Post, true), (Transport::ModernPost, false)] {
        let mut client = hub.connect(transport).await;
        client.call("fx__say", json!({ "text": "certificate" })).await;
        // In a log, a failure would be shown anyway.
        let table = format!(
            "at,level,message\n{}",
            log(3000).replace(" INFO ", ",a,").replace(" ERROR ", ",a,")
        );
        assert_eq!(
            text(&client.call("fx__say", json!({ "text": table })).await).contains(NEEDLE),
            remembers
        );
    }
}

#[tokio::test]
async fn a_view_keeps_what_its_one_source_said_of_itself() {
    let mut client = client("", &[]).await;
    let annotations = json!({ "audience": ["user"] });
    let resource = json!({ "uri": "a://log", "mimeType": "text/plain", "text": log(900) });
    let block = json!({ "type": "resource", "resource": resource, "annotations": annotations });
    let view =
        returning(&mut client, json!({ "content": [block], "structuredContent": null })).await;
    assert_eq!(view["content"][0]["annotations"], annotations);
    assert_eq!(
        view["_meta"]["scp/result"]["resource"],
        json!({ "uri": "a://log", "mimeType": "text/plain" })
    );
    assert_eq!(client.original_of(&view, 4000).await, log(900));
}

#[tokio::test]
async fn arguments_are_taken_as_models_write_them() {
    let mut client = client("[filter]\nunfiltered_tools = ['*get*']", &[]).await;
    let view = client.call("fx__say", json!({ "text": log(900), "_scp": "" })).await;
    let id = request_id(&view);
    let line = client
        .call(
            "scp_get_more",
            json!({ "request_id": id, "lines": 450, "offset": "", "query": "", "grep": null }),
        )
        .await;
    assert!(text(&line).ends_with(&format!("]\n00450 ERROR {NEEDLE}\n")));
    let page = client.call("scp_get_more", json!({ "request_id": id, "offset": "6" })).await;
    assert!(text(&page).contains("]\nINFO") && tokens(&page) <= 4000);
}

#[tokio::test]
async fn a_page_is_counted_once() {
    let mut client = client("", &[]).await;
    let view = client.call("fx__say", json!({ "text": log(3000) })).await;
    let page = client.call("scp_get_more", json!({ "request_id": request_id(&view) })).await;
    assert_eq!(client.report("scp_budget").await["tokens_spent"], tokens(&view) + tokens(&page));
}
