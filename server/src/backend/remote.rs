//! The HTTP client of one server.

use std::error::Error;
use std::net::IpAddr;
use std::sync::OnceLock;
use std::time::Duration;

use axum::http::{Method, StatusCode, header};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, RequestBuilder, Response, Url};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use crate::backend::Failure;
use crate::config::Address;

const MAX_REDIRECTS: usize = 5;

/// Node and uvicorn close an idle connection after five seconds. A call sent just then would fail
/// with its outcome unknown. Whatever serves TLS usually waits a minute or more.
const KEEP_IDLE: Duration = Duration::from_secs(4);
const KEEP_IDLE_TLS: Duration = Duration::from_secs(50);

pub type Socket = WebSocketStream<reqwest::Upgraded>;

pub struct Remote {
    pub address: Address,
    connect_timeout: Duration,
    /// Made on first use, since loading the system's certificates takes a while.
    client: OnceLock<Result<Client, String>>,
}

impl Remote {
    pub fn new(address: Address, connect_timeout: Duration) -> Self {
        Self { address, connect_timeout, client: OnceLock::new() }
    }

    pub fn client(&self) -> Result<&Client, Failure> {
        let client = self.client.get_or_init(|| self.build().map_err(cause));
        client
            .as_ref()
            .map_err(|cause| Failure::Unsent(format!("no HTTP client can be set up: {cause}")))
    }

    pub fn request(&self, method: Method) -> Result<RequestBuilder, Failure> {
        Ok(self.client()?.request(method, self.address.url.clone()))
    }

    /// Returns the socket, or else the response that refused it.
    pub async fn websocket(&self, max_bytes: usize) -> Result<Result<Socket, Response>, Failure> {
        let key = generate_key();
        let request = self
            .request(Method::GET)?
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_PROTOCOL, "mcp")
            .header(header::SEC_WEBSOCKET_KEY, &key);
        let response = request.send().await.map_err(failure)?;
        let accepted = response.headers().get(header::SEC_WEBSOCKET_ACCEPT);
        if response.status() != StatusCode::SWITCHING_PROTOCOLS
            || accepted.is_none_or(|accepted| *accepted != derive_accept_key(key.as_bytes()))
        {
            return Ok(Err(response));
        }
        let config = WebSocketConfig::default()
            .max_frame_size(Some(max_bytes))
            .max_message_size(Some(max_bytes));
        let upgraded = response.upgrade().await.map_err(failure)?;
        Ok(Ok(WebSocketStream::from_raw_socket(upgraded, Role::Client, Some(config)).await))
    }

    fn build(&self) -> reqwest::Result<Client> {
        let Address { url, headers, is_websocket } = &self.address;
        let mut builder = Client::builder()
            .user_agent(concat!("scp-hub/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers.clone())
            .connect_timeout(self.connect_timeout)
            .redirect(Policy::custom(follow_within_origin))
            .pool_idle_timeout(KEEP_IDLE_TLS);
        if url.scheme() == "http" {
            // A container without certificates can still reach such a server.
            builder = builder.tls_certs_only([]).pool_idle_timeout(KEEP_IDLE);
        }
        if is_loopback(url) {
            builder = builder.no_proxy();
        }
        if *is_websocket { builder.http1_only() } else { builder }.build()
    }
}

/// Another origin must not get the server's secrets, and other statuses would drop the body.
fn follow_within_origin(attempt: Attempt) -> reqwest::redirect::Action {
    let keeps_body = matches!(attempt.status().as_u16(), 307 | 308);
    let stays = attempt.previous().iter().all(|from| from.origin() == attempt.url().origin());
    if keeps_body && stays && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

pub fn failure(error: reqwest::Error) -> Failure {
    match error.is_connect() {
        true => Failure::Unsent(format!("it can't be reached: {}", cause(error))),
        false => Failure::Unanswered(format!("the connection was lost: {}", cause(error))),
    }
}

/// Returns the innermost cause, which is the telling one, and never holds the URL.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
