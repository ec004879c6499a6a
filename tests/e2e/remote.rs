//! Servers at a URL: another hub, rmcp, and one that misbehaves.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{any, post};
use rmcp::ServiceExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpClientTransport, StreamableHttpService};
use scp_hub::{Auth, Hub, ServerConfig};
use serde_json::{Value, json};

use crate::support::*;

fn at(url: &str, more: &str) -> String {
    format!("[[servers]]\nname = 'far'\nurl = '{url}'\n{more}")
}

#[tokio::test]
async fn a_hub_serves_a_hub_with_its_own_token() {
    for scheme in ["http", "ws"] {
        let url = fixture(TWO_PROFILES).await.url.replace("http", scheme);
        let hub = configured(&at(&url, "auth = { type = 'bearer', token = 'b' }")).await;
        let mut client = hub
            .connect_with(
                Transport::Post,
                &[("authorization", "Bearer mine"), ("traceparent", "00-1-2-01")],
            )
            .await;
        assert_eq!(
            client.report("far__fx__params").await["_meta"],
            json!({ "traceparent": "00-1-2-01" })
        );
        let asking =
            json!({ "name": "far__fx__ask", "arguments": { "text": "elicitation/create" } });
        assert_eq!(
            parsed(&client.call_answering(asking, async |_| json!({ "action": "decline" })).await)
                ["action"],
            "decline"
        );

        let before = client.report("far__fx__state").await;
        let id = client
            .start(
                "tools/call",
                json!({ "name": "far__fx__wait", "arguments": { "millis": 600_000 } }),
            )
            .await;
        eventually(async || client.report("far__fx__state").await["waits"] != before["waits"])
            .await;
        client.cancel(id).await;
        eventually(async || {
            client.report("far__fx__state").await["cancellations"] != before["cancellations"]
        })
        .await;
    }
}

#[derive(Clone)]
struct Greeter;

#[rmcp::tool_router]
impl Greeter {
    #[rmcp::tool(description = "Says hello")]
    fn hello(&self) -> String {
        "hello".into()
    }
}

#[rmcp::tool_handler]
impl rmcp::ServerHandler for Greeter {}

#[tokio::test]
async fn an_rmcp_client_reaches_an_rmcp_server() {
    let service = StreamableHttpService::new(
        || Ok(Greeter),
        Arc::new(LocalSessionManager::default()),
        Default::default(),
    );
    let url = listen(Router::new().nest_service("/mcp", service)).await + "/mcp";
    let hub = serve(Hub::builder().auth(Auth::None).backend("far", ServerConfig::url(url))).await;
    let client = ().serve(StreamableHttpClientTransport::from_uri(hub.url)).await.unwrap();
    assert!(client.list_all_tools().await.unwrap().iter().any(|tool| tool.name == "far__hello"));
    let result =
        client.call_tool(rmcp::model::CallToolRequestParams::new("far__hello")).await.unwrap();
    assert_eq!(text(&json!(result)), "hello");
}

/// A legacy server whose one tool does what its argument says.
#[derive(Default)]
struct Unruly {
    /// Sessions with a lower number are forgotten.
    first_valid: AtomicUsize,
    sessions: AtomicUsize,
    calls: AtomicUsize,
}

async fn unruly(State(server): State<Arc<Unruly>>, headers: HeaderMap, body: String) -> Response {
    let request: Value = serde_json::from_str(&body).unwrap();
    let reply = |result: Value| {
        json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }).to_string()
    };
    let events = |text: String| ([("content-type", "text/event-stream")], text).into_response();
    let session =
        headers.get("mcp-session-id").map(|id| id.to_str().unwrap().parse::<usize>().unwrap());
    match (request["method"].as_str().unwrap(), session) {
        ("initialize", _) => {
            let id = server.sessions.fetch_add(1, SeqCst).to_string();
            ([("mcp-session-id", id)], reply(json!({ "protocolVersion": "2025-06-18" })))
                .into_response()
        }
        (_, None) => StatusCode::BAD_REQUEST.into_response(),
        (_, Some(id)) if id < server.first_valid.load(SeqCst) => {
            StatusCode::NOT_FOUND.into_response()
        }
        ("tools/list", _) => reply(json!({ "tools": [{ "name": "do" }] })).into_response(),
        ("tools/call", _) => {
            server.calls.fetch_add(1, SeqCst);
            match request["params"]["arguments"]["what"].as_str().unwrap_or_default() {
                "html" => "<html>".into_response(),
                "flood" => "a".repeat(200_000).into_response(),
                "flood events" => events(format!("data: {}", "a".repeat(20_000_000))),
                "hang up" => events(": bye\n\n".into()),
                "regret" => {
                    (StatusCode::BAD_REQUEST, "Paid, but the session didn't close").into_response()
                }
                "crash" => StatusCode::BAD_GATEWAY.into_response(),
                "quote" => {
                    (StatusCode::UNAUTHORIZED, format!("{:?} is wrong", headers["x-key"].to_str()))
                        .into_response()
                }
                "move" => Redirect::temporary("http://127.0.0.1:1/mcp").into_response(),
                _ => reply(json!({ "content": [{ "type": "text", "text": "done" }] }))
                    .into_response(),
            }
        }
        _ => StatusCode::ACCEPTED.into_response(),
    }
}

async fn serve_unruly() -> (Arc<Unruly>, String) {
    let server = Arc::new(Unruly::default());
    let app = Router::new()
        .route("/mcp/", post(unruly))
        .route("/mcp", any(async || Redirect::temporary("/mcp/")));
    (server.clone(), listen(app.with_state(server)).await)
}

#[tokio::test]
async fn a_forgotten_session_is_opened_once_for_all_and_each_call_runs_once() {
    let (server, origin) = serve_unruly().await;
    let mut client =
        configured(&at(&format!("{origin}/mcp"), "")).await.connect(Transport::WebSocket).await;
    server.first_valid.store(1, SeqCst);
    for _ in 0..20 {
        client.start("tools/call", json!({ "name": "far__do" })).await;
    }
    for _ in 0..20 {
        assert_eq!(text(&client.receive().await["result"]), "done");
    }
    assert_eq!([server.sessions.load(SeqCst), server.calls.load(SeqCst)], [2, 20]);
}

#[tokio::test]
async fn a_bad_reply_fails_its_call_once_and_says_whether_it_may_have_run() {
    let (server, origin) = serve_unruly().await;
    let more = "headers.X-Key = 'hunter2-secret'\nretry = {}\ncircuit_breaker.failures = 9\n[hub.limits]\nbackend_message_bytes = 100000";
    let mut client =
        configured(&at(&format!("{origin}/mcp/"), more)).await.connect(Transport::Post).await;
    let cases = [
        ("html", "<html>", true),
        ("flood", "backend_message_bytes", true),
        ("flood events", "backend_message_bytes", true),
        ("hang up", "closed the stream", true),
        ("crash", "502", true),
        ("regret", "Paid", false),
        ("quote", "[redacted]", false),
        ("move", "within one origin", false),
    ];
    for (what, cause, may_have_run) in cases {
        let result = client.call("far__do", json!({ "what": what })).await;
        assert!(
            error_text(&result).contains(cause) && text(&result).contains("\"far\""),
            "{result}"
        );
        assert_eq!(text(&result).contains("may or may not"), may_have_run, "{result}");
    }
    assert_eq!(server.calls.load(SeqCst), cases.len());
}

#[tokio::test]
async fn the_proxy_variables_are_followed() {
    let ((_, proxy), folder) = (serve_unruly().await, tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("hub.toml"), at("http://server.invalid/mcp/", "")).unwrap();
    let mut call = command(folder.path(), &["call", "far__do", "--config", "hub.toml"]);
    call.envs(["HTTP_PROXY", "http_proxy"].map(|name| (name, &proxy)))
        .env_remove("NO_PROXY")
        .env_remove("no_proxy");
    assert_eq!(call.output().await.unwrap().stdout, b"done");
}

#[tokio::test]
async fn keys_that_dont_belong_together_are_refused() {
    for (keys, cause) in [
        ("", "needs a command or a url"),
        ("command = 'x'\nurl = 'http://localhost'", "both"),
        ("command = 'x'\nheaders.a = 'b'", "need a url"),
        ("url = 'localhost:80/hunter2'", "must start with"),
        ("url = 'http://localhost'\nheaders.a = \"hunter2\\nb: c\"", "the header \"a\""),
    ] {
        let config = format!("[[servers]]\nname = 'far'\n{keys}").parse().unwrap();
        let error =
            Hub::builder().config(config).auth(Auth::None).build().await.unwrap_err().to_string();
        assert!(
            error.starts_with("server \"far\": ")
                && error.contains(cause)
                && !error.contains("hunter2"),
            "{error}"
        );
    }
}
