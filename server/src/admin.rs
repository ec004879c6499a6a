//! The admin port: probes for whatever runs the hub.

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use serde_json::json;

use crate::Hub;
use crate::catalog::{Health, Origin};
use crate::transport::json_response;

pub fn router(hub: Hub) -> Router {
    Router::new().route("/health", get(health)).route("/ready", get(ready)).with_state(hub)
}

/// Always 200, since restarting the hub wouldn't mend a backend. Anyone may ask, so it names none.
async fn health(State(hub): State<Hub>) -> Response {
    let catalog = hub.endpoint.dispatcher.catalog.current();
    let count = |health| {
        catalog
            .members
            .iter()
            .filter(|member| member.server.origin == Origin::Backend && member.health == health)
            .count()
    };
    let [idle, starting, ready, failed] =
        [Health::Idle, Health::Starting, Health::Ready, Health::Failed].map(count);
    let report = json!({
        "status": if failed > 0 { "degraded" } else { "ok" },
        "servers": { "idle": idle, "starting": starting, "ready": ready, "failed": failed },
    });
    json_response(StatusCode::OK, report.to_string())
}

async fn ready(State(hub): State<Hub>) -> Response {
    let dispatcher = &hub.endpoint.dispatcher;
    let is_ready = dispatcher.search.is_ready() && !dispatcher.closing.is_cancelled();
    let status = if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    json_response(status, json!({ "ready": is_ready }).to_string())
}
