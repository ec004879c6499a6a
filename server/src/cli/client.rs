//! Asks a hub, running elsewhere or started for the occasion.

use anyhow::{anyhow, bail};
use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, Method, Request, header};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;

use super::variable;
use crate::backend::remote::Remote;
use crate::protocol::http::PROTOCOL_VERSION;
use crate::protocol::{Message, Object, Revision, encode_request};
use crate::transport::PATH;
use crate::{Hub, ServerConfig};

pub enum Client {
    Own(Hub),
    Running(Box<Remote>),
}

impl Client {
    pub async fn ask(&self, method: &'static str, params: &Object) -> anyhow::Result<Object> {
        let body = encode_request(1, method, params);
        let mut headers = HeaderMap::new();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(PROTOCOL_VERSION, HeaderValue::from_static(Revision::NEWEST_LEGACY.name()));
        let (status, reply) = match self {
            Self::Own(hub) => {
                hub.ready().await;
                let mut request = Request::post(PATH).body(Body::from(body))?;
                *request.headers_mut() = headers;
                let response = TowerToHyperService::new(hub.router::<()>()).call(request).await?;
                (response.status(), axum::body::to_bytes(response.into_body(), usize::MAX).await?)
            }
            Self::Running(remote) => {
                let response =
                    remote.request(Method::POST)?.headers(headers).body(body).send().await;
                let response = response.map_err(|error| match error.is_connect() {
                    true => anyhow!(error).context(
                        "no hub answers: start one, or pass --files or --config to this command",
                    ),
                    false => anyhow!(error)
                        .context("the hub hung up, so a call may or may not have taken effect"),
                })?;
                (response.status(), response.bytes().await?)
            }
        };
        match Message::parse(reply) {
            Ok(Message::Response { outcome, .. }) => outcome.map_err(|error| anyhow!("{error}")),
            _ => bail!(
                "the address answered {status}, and not as an MCP endpoint; a hub's ends in {PATH}"
            ),
        }
    }
}

/// Returns the hub at `address`, to be reached with `SCP_TOKEN` and these filters.
pub fn remote_hub(
    address: &str,
    is_websocket: bool,
    filters: &[(String, Vec<u8>)],
) -> anyhow::Result<Remote> {
    let mut config = ServerConfig::url(address.trim());
    if let Some(token) = variable("SCP_TOKEN") {
        config = config.header("authorization", format!("Bearer {}", token.trim()));
    }
    for (name, value) in filters {
        config = config
            .header(format!("x-scp-{name}"), str::from_utf8(value)?.replace(['\r', '\n'], " "));
    }
    let found =
        config.address().map_err(|cause| anyhow!("can't use the hub's address: {cause}"))?;
    let mut address = found.ok_or_else(|| anyhow!("the hub's address is empty"))?;
    address.is_websocket = is_websocket;
    if address.url.path() == "/" {
        address.url.set_path(PATH);
    }
    Ok(Remote::new(address, config.connect_timeout()))
}

pub async fn why_refused(response: reqwest::Response) -> String {
    let status = response.status();
    match response.bytes().await.map(Message::parse) {
        Ok(Ok(Message::Response { outcome: Err(error), .. })) => format!("{error} (HTTP {status})"),
        _ => format!("HTTP {status}; a hub's address ends in {PATH}"),
    }
}
