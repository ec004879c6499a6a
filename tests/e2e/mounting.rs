//! The hub inside someone else's app.

use std::time::Duration;

use axum::extract::{Request, State};
use axum::routing::get;
use axum::{Router, middleware};
use scp_hub::{Auth, Caller, Hub, Principal, tool};
use serde_json::json;
use tower_http::compression::CompressionLayer;
use tower_http::trace::TraceLayer;

use crate::support::*;

on_every_transport!(
    it_works_nested_beneath_the_apps_layers,
    open_streams_dont_block_a_graceful_shutdown
);

/// Name the caller.
#[tool(group = "mounting")]
async fn whoami(State(greeting): State<&'static str>, caller: Caller) -> String {
    format!("{greeting} {}", caller.principal().name())
}

async fn identify(mut request: Request) -> Request {
    if let Some(user) = request.headers().get("x-user").cloned() {
        request.extensions_mut().insert(Principal::new(user.to_str().unwrap()));
    }
    request
}

async fn hub_with_fixture() -> Hub {
    let hub = Hub::builder()
        .config(with_fixture("legacy", "").parse().unwrap())
        .auth(Auth::None)
        .build()
        .await
        .unwrap();
    hub.ready().await;
    hub
}

async fn it_works_nested_beneath_the_apps_layers(transport: Transport) {
    let greeter =
        Hub::builder().auth(Auth::FromHost).group("mounting").state("hello").build().await.unwrap();
    let app = Router::new()
        .route("/", get(async |State(name): State<String>| name))
        .nest("/tenants/{id}", greeter.router())
        .merge(hub_with_fixture().await.router())
        .layer(middleware::map_request(identify))
        .layer(CompressionLayer::new())
        .layer(TraceLayer::new_for_http())
        .with_state("app".to_owned());
    let origin = listen(app).await;
    assert_eq!(http().get(&origin).send().await.unwrap().text().await.unwrap(), "app");

    let nested = format!("{origin}/tenants/7/scp/mcp");
    assert_eq!(Client::connect(&nested, transport, &[]).await.err().unwrap().0, 401);
    let mut client = Client::connect(&nested, transport, &[("x-user", "u1")]).await.unwrap();
    assert_eq!(text(&client.call("whoami", json!({})).await), "hello u1");
    assert!(client.try_call("fx__say", json!({})).await.is_err());

    // Progress gets through while the call is still running, so no layer is buffering the stream.
    let mut client = Client::connect(&format!("{origin}/scp/mcp"), transport, &[]).await.unwrap();
    assert!(client.try_call("whoami", json!({})).await.is_err());
    client.start("tools/call", json!({ "name": "fx__wait", "arguments": { "millis": 600_000 }, "_meta": { "progressToken": 1 } })).await;
    assert_eq!(client.receive().await["method"], "notifications/progress");
}

async fn open_streams_dont_block_a_graceful_shutdown(transport: Transport) {
    let hub = hub_with_fixture().await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/scp/mcp", listener.local_addr().unwrap());
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let serving = tokio::spawn(
        axum::serve(listener, hub.router::<()>())
            .with_graceful_shutdown(hub.closing_on(stopped))
            .into_future(),
    );

    let mut client = Client::connect(&url, transport, &[]).await.unwrap();
    client.listen_for_changes().await;
    let pid = client.report("fx__state").await["pid"].take();
    let id = client
        .start(
            "tools/call",
            json!({ "name": "fx__wait", "arguments": { "text": "finished", "millis": 1500 } }),
        )
        .await;
    eventually(async || client.report("fx__state").await["waits"] == 1).await;

    drop(stop);
    let shutdown = async {
        serving.await.unwrap().unwrap();
        hub.shutdown().await;
    };
    tokio::time::timeout(Duration::from_secs(20), shutdown).await.unwrap();
    assert!(!is_running(&pid));
    if transport.is_modern() {
        assert!(
            client.receive().await["result"]["_meta"]["io.modelcontextprotocol/subscriptionId"]
                .is_number()
        );
    }
    let response = client.receive().await;
    assert_eq!((&response["id"], text(&response["result"])), (&json!(id), "finished"));
}

#[tokio::test]
async fn dropping_the_hub_stops_its_children_and_theirs() {
    let hub = hub_with_fixture().await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let served = Served { url: format!("http://{}/scp/mcp", listener.local_addr().unwrap()) };
    let serving = tokio::spawn(axum::serve(listener, hub.router::<()>()).into_future());
    let mut client = served.connect(Transport::ModernPost).await;
    let pids = [client.report("fx__state").await["pid"].take(), client.report("fx__spawn").await];
    assert!(pids.iter().all(is_running));
    serving.abort();
    drop((hub, client));
    eventually(async || !pids.iter().any(is_running)).await;
}

#[tokio::test]
async fn shutdown_waits_for_a_legacy_call_whose_client_hung_up() {
    let hub = hub_with_fixture().await;
    let served = Served { url: listen(hub.router()).await + "/scp/mcp" };
    let (mut client, mut observer) =
        (served.connect(Transport::Post).await, served.connect(Transport::Post).await);
    let started = std::time::Instant::now();
    client
        .start("tools/call", json!({ "name": "fx__wait", "arguments": { "millis": 1000 } }))
        .await;
    eventually(async || observer.report("fx__state").await["waits"] == 1).await;
    drop(client);
    hub.shutdown().await;
    assert!(started.elapsed() >= Duration::from_secs(1));
}
