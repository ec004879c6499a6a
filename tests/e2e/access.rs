//! Who may call, and that principals share nothing.

use scp_hub::{Auth, Hub, Profile};
use serde_json::json;

use crate::support::*;

const PROFILES: &str = "[[hub.auth.profiles]]\nname = 'a'\ntoken = 'token-a'\n[[hub.auth.profiles]]\nname = 'b'\ntoken = 'token-b'";
const A: (&str, &str) = ("authorization", "Bearer token-a");
const B: (&str, &str) = ("authorization", "bearer token-b");

on_every_transport!(only_a_known_token_gets_in);

async fn only_a_known_token_gets_in(transport: Transport) {
    let hub = fixture(PROFILES).await;
    for headers in [&[][..], &[("authorization", "Bearer token-")], &[("authorization", "token-a")]]
    {
        assert_eq!(Client::connect(&hub.url, transport, headers).await.err().unwrap().0, 401);
    }
    let params = hub.connect_with(transport, &[A]).await.call("fx__params", json!({})).await;
    assert!(!text(&params).contains("token-a"));
}

#[tokio::test]
async fn without_auth_the_host_must_be_loopback_or_listed() {
    let hub = fixture("[hub]\nallowed_hosts = ['hub.example']").await;
    for (host, status) in [
        ("localhost", 200),
        ("[::1]:80", 200),
        ("HUB.example:8", 200),
        ("evil.example", 403),
        ("localhost.evil.example", 403),
    ] {
        let origin = format!("http://{host}");
        assert_eq!(
            hub.post(&[("host", host), ("origin", &origin)], request("ping", json!({})))
                .await
                .status(),
            status,
            "{host}"
        );
    }
}

#[tokio::test]
async fn principals_share_no_result_session_or_process() {
    let hub = fixture(PROFILES).await;
    let (mut a, mut b) = (
        hub.connect_with(Transport::Post, &[A]).await,
        hub.connect_with(Transport::Post, &[B]).await,
    );
    let view = a.call("fx__write", json!({ "text": log(900) })).await;
    assert!(
        error_text(&b.call("scp_get_more", json!({ "request_id": request_id(&view) })).await)
            .contains("unknown")
    );
    assert_eq!(
        [
            a.report("fx__state").await["writes"].take(),
            b.report("fx__state").await["writes"].take()
        ],
        [1, 0]
    );

    let id = hub.open_session(&[A]).await;
    let session = ("mcp-session-id", id.as_str());
    assert_eq!(hub.post(&[B, session], request("ping", json!({}))).await.status(), 404);
}

#[tokio::test]
async fn a_server_may_opt_in_to_one_process_for_all() {
    let hub = fixture(&format!("share_across_principals = true\n{PROFILES}")).await;
    hub.connect_with(Transport::Post, &[A]).await.call("fx__write", json!({})).await;
    assert_eq!(
        hub.connect_with(Transport::Post, &[B]).await.report("fx__state").await["writes"],
        1
    );
}

#[tokio::test]
async fn processes_are_bounded_and_only_an_idle_one_makes_room() {
    let hub = fixture(&format!("[hub.limits]\nprocesses_per_server = 1\n{PROFILES}")).await;
    let (mut a, mut b) = (
        hub.connect_with(Transport::WebSocket, &[A]).await,
        hub.connect_with(Transport::Post, &[B]).await,
    );
    let id = a
        .start("tools/call", json!({ "name": "fx__wait", "arguments": { "millis": 600_000 } }))
        .await;
    let pid = a.report("fx__state").await["pid"].take();
    assert!(error_text(&b.call("fx__say", json!({})).await).contains("processes_per_server"));
    a.cancel(id).await;
    eventually(async || b.call("fx__say", json!({})).await.get("isError").is_none()).await;
    eventually(async || !is_running(&pid)).await;
}

#[tokio::test]
async fn the_builder_needs_one_sound_choice() {
    let error = async |builder: scp_hub::HubBuilder| builder.build().await.unwrap_err().to_string();
    assert!(error(Hub::builder()).await.contains("choose who may call"));
    assert!(
        error(Hub::builder().config(PROFILES.parse().unwrap()).auth(Auth::None))
            .await
            .contains("keep one")
    );
    assert!(
        error(Hub::builder().auth(Auth::Tokens(vec![Profile::new("a", "")])))
            .await
            .contains("needs a token")
    );
    let ignored = format!("hub.auth.method = 'none'\n{PROFILES}").parse().unwrap();
    assert!(error(Hub::builder().config(ignored)).await.contains("would ignore"));
    let twins = vec![Profile::new("a", "same"), Profile::new("b", "same")];
    assert!(error(Hub::builder().auth(Auth::Tokens(twins))).await.contains("a token of its own"));
}
