//! Asks a hub, running elsewhere or started for the occasion.

use anyhow::{Context, anyhow, bail};
use axum::body::Body;
use axum::http::{Request, Response, Uri, header};
use hyper::service::Service;
use hyper_util::rt::TokioExecutor;
use hyper_util::service::TowerToHyperService;

use crate::Hub;
use crate::protocol::{Message, Object, Revision, encode_request};
use crate::transport::PATH;

pub enum Client {
    Own(Hub),
    Running(Uri),
}

impl Client {
    pub async fn ask(&self, method: &'static str, params: &Object) -> anyhow::Result<Object> {
        let body = Body::from(encode_request(1, method, params));
        let request = Request::post(PATH)
            .header(header::CONTENT_TYPE, "application/json")
            .header("mcp-protocol-version", Revision::NEWEST_LEGACY.name())
            .body(body)?;
        let response = match self {
            Self::Own(hub) => {
                hub.ready().await;
                TowerToHyperService::new(hub.router::<()>()).call(request).await?
            }
            Self::Running(url) => send(request, url).await?,
        };
        let status = response.status();
        match Message::parse(axum::body::to_bytes(response.into_body(), usize::MAX).await?) {
            Ok(Message::Response { outcome, .. }) => outcome.map_err(|error| anyhow!("{error}")),
            _ => bail!(
                "the address answered {status}, and not as an MCP endpoint; a hub's ends in {PATH}"
            ),
        }
    }
}

async fn send(mut request: Request<Body>, url: &Uri) -> anyhow::Result<Response<Body>> {
    if url.scheme_str() != Some("http") {
        bail!("the hub's address must start with http://, and {url} doesn't");
    }
    *request.uri_mut() = url.clone();
    if let Ok(token) = std::env::var("SCP_TOKEN") {
        let value = format!("Bearer {}", token.trim())
            .parse()
            .context("SCP_TOKEN can't be sent in a header")?;
        request.headers_mut().insert(header::AUTHORIZATION, value);
    }
    let client = hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build_http();
    match client.request(request).await {
        Ok(response) => Ok(response.map(Body::new)),
        Err(error) if error.is_connect() => {
            bail!("no hub answers at {url}: start one, or pass --files or --config to this command")
        }
        Err(error) => {
            Err(error).context("the hub hung up, so a call may or may not have taken effect")
        }
    }
}
