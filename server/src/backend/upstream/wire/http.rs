//! Messages by POST: Streamable HTTP in both eras, and the way out for legacy HTTP+SSE.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use bytes::{Bytes, BytesMut};
use reqwest::{Client, RequestBuilder, Response, Url};
use tokio::sync::{Semaphore, broadcast};
use tokio::time::timeout;

use super::{QUEUED_MESSAGES, Wire, events};
use crate::backend::remote::{Remote, failure};
use crate::backend::upstream::connection::{Connection, Link};
use crate::backend::upstream::inbound::own_id;
use crate::backend::upstream::settings::Settings;
use crate::backend::{Failure, Forward};
use crate::protocol::http::{PROTOCOL_VERSION, SESSION_ID};
use crate::protocol::{Message, Object, Revision, encode_request, meta, mirror};

/// For a notification or a response, which a server only has to accept.
const DELIVERY_PATIENCE: Duration = Duration::from_secs(10);
const FAREWELL_PATIENCE: Duration = Duration::from_secs(1);

pub struct Poster {
    client: Client,
    url: Url,
    /// On legacy HTTP+SSE, the URL names the session.
    is_session_url: bool,
    session: OnceLock<HeaderValue>,
    /// As `initialize` agreed on it.
    revision: OnceLock<Revision>,
    deliveries: Arc<Semaphore>,
}

pub fn open_streamable(
    settings: &Arc<Settings>,
    remote: &Remote,
    updates: &broadcast::Sender<Object>,
) -> Result<Connection, Failure> {
    let poster = Poster::new(remote, None)?;
    let connection = Connection::new(settings, Wire::Post(poster.clone()), updates);
    let link = connection.link.clone();
    settings.running.spawn(async move {
        link.stop.cancelled().await;
        link.close("it was disconnected");
        if poster.session.get().is_some() {
            let _ = timeout(FAREWELL_PATIENCE, poster.request(Method::DELETE).send()).await;
        }
    });
    Ok(connection)
}

impl Poster {
    pub fn new(remote: &Remote, session_url: Option<Url>) -> Result<Arc<Self>, Failure> {
        Ok(Arc::new(Self {
            client: remote.client()?.clone(),
            is_session_url: session_url.is_some(),
            url: session_url.unwrap_or_else(|| remote.address.url.clone()),
            session: OnceLock::new(),
            revision: OnceLock::new(),
            deliveries: Arc::new(Semaphore::new(QUEUED_MESSAGES)),
        }))
    }

    pub fn agree_on(&self, revision: Revision) {
        self.revision.get_or_init(|| revision);
    }

    pub fn is_initialized(&self) -> bool {
        self.revision.get().is_some()
    }

    /// Whether the server may have a GET stream for what belongs to no request.
    pub fn may_push(&self) -> bool {
        self.is_initialized() && !self.is_session_url
    }

    pub fn request(&self, method: Method) -> RequestBuilder {
        let mut request = self.client.request(method, self.url.clone());
        if let Some(session) = self.session.get() {
            request = request.header(SESSION_ID, session);
        }
        match self.revision.get() {
            Some(revision) => request.header(PROTOCOL_VERSION, revision.name()),
            None => request,
        }
    }

    /// Returns the headers that repeat a request's body.
    pub fn headers_for(&self, request: &Forward) -> HeaderMap {
        let mut headers = HeaderMap::new();
        let mut set = |name: HeaderName, value: &str| {
            headers.extend(HeaderValue::from_str(value).ok().map(|value| (name, value)));
        };
        for name in meta::TRACE_CONTEXT {
            request.meta.text(name).inspect(|value| set(HeaderName::from_static(name), value));
        }
        if let Some(version) = request.meta.text(meta::PROTOCOL_VERSION) {
            set(HeaderName::from_static(PROTOCOL_VERSION), &version);
            set(HeaderName::from_static(mirror::METHOD), request.method);
            if let Some(name) = mirror::name(request.method, &request.params) {
                set(HeaderName::from_static(mirror::NAME), &mirror::encoded(&name));
            }
            for parameter in request.mirrored.iter().flat_map(|all| all.iter()) {
                let value = request.params.get("arguments").and_then(|all| parameter.value_in(all));
                value.inspect(|value| set(parameter.header.clone(), &mirror::encoded(value)));
            }
        }
        headers
    }

    /// Sends request `id`, and hands what comes back to the link.
    pub async fn exchange(
        &self,
        link: &Arc<Link>,
        id: u64,
        line: String,
        headers: HeaderMap,
    ) -> Result<(), Failure> {
        // Only the reply to `initialize` names the session.
        let is_opening = !self.is_initialized() && !headers.contains_key(PROTOCOL_VERSION);
        let response = self.post(line).headers(headers).send().await.map_err(failure)?;
        if !response.status().is_success() {
            return Err(self.rejection(link, id, response).await);
        }
        if let Some(session) = response.headers().get(SESSION_ID).filter(|_| is_opening) {
            self.session.get_or_init(|| session.clone());
        }
        if self.is_session_url || response.status() == StatusCode::ACCEPTED {
            // Reading it to the end keeps the connection for the next request.
            return body(response, &link.settings).await.map(drop);
        }
        if events::is_stream(&response) {
            return events::follow(self, link, id, response).await;
        }
        let reply = body(response, &link.settings).await?;
        link.receive(reply.clone(), Some(id));
        if link.is_awaited(id) {
            let reply = link.settings.quotable(&reply);
            return Err(Failure::Unanswered(format!(
                "its reply isn't a JSON-RPC response: {reply:?}"
            )));
        }
        Ok(())
    }

    pub async fn deliver(&self, line: String) {
        let _ = timeout(DELIVERY_PATIENCE, self.post(line).send()).await;
    }

    pub fn deliver_unawaited(self: &Arc<Self>, line: String) {
        let (poster, turn) = (self.clone(), self.deliveries.clone().try_acquire_owned());
        if let (Ok(turn), Ok(runtime)) = (turn, tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { (poster.deliver(line).await, turn).0 });
        }
    }

    fn post(&self, line: String) -> RequestBuilder {
        self.request(Method::POST)
            .header(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .header(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"))
            .body(line)
    }

    /// The specification says 404 for that, but many servers say 400, which may also follow a call
    /// that has run. Then only a ping can tell.
    async fn has_lost_session(&self, status: StatusCode, settings: &Settings) -> bool {
        if status != StatusCode::BAD_REQUEST {
            return status == StatusCode::NOT_FOUND;
        }
        let ping =
            self.post(encode_request(0, "ping", &Object::default())).timeout(DELIVERY_PATIENCE);
        let Ok(response) = ping.send().await else { return false };
        let is_rejected = matches!(response.status().as_u16(), 400 | 404);
        is_rejected
            && body(response, settings)
                .await
                .is_ok_and(|text| String::from_utf8_lossy(&text).to_lowercase().contains("session"))
    }

    async fn rejection(&self, link: &Link, id: u64, response: Response) -> Failure {
        let status = response.status();
        let text = body(response, &link.settings).await.unwrap_or_default();
        let (is_about_request, error) = match Message::parse(text.clone()) {
            Ok(Message::Response { id: named, outcome: Err(error) }) => {
                (own_id(named.as_str()) == Some(id), Some(error))
            }
            _ => (false, None),
        };
        if (self.is_session_url || self.session.get().is_some())
            && self.has_lost_session(status, &link.settings).await
        {
            link.retired.cancel();
            return Failure::Unsent(format!("it has forgotten its session (HTTP {status})"));
        }
        match error.filter(|_| !matches!(status.as_u16(), 401 | 403)) {
            Some(error) if is_about_request || status == StatusCode::BAD_REQUEST => {
                Failure::Refused(error)
            }
            _ => refusal(status, &text, &link.settings),
        }
    }
}

/// Describes a response that isn't MCP's.
pub fn refusal(status: StatusCode, text: &[u8], settings: &Settings) -> Failure {
    let advice = match status.as_u16() {
        401 | 403 => " (check its auth and headers)",
        _ if status.is_redirection() => {
            " (the hub follows only 307 and 308 within one origin; set the new url)"
        }
        _ => "",
    };
    let quoted = settings.quotable(text).split_whitespace().collect::<Vec<_>>().join(" ");
    let cause = format!("it answered HTTP {status}{advice} {quoted}").trim_end().to_owned();
    if status.is_server_error() { Failure::Unanswered(cause) } else { Failure::Other(cause) }
}

pub async fn body(mut response: Response, settings: &Settings) -> Result<Bytes, Failure> {
    let too_long = || Failure::Unanswered(settings.too_long());
    let announced = usize::try_from(response.content_length().unwrap_or(0)).ok();
    let announced =
        announced.filter(|&bytes| bytes <= settings.max_message_bytes).ok_or_else(too_long)?;
    let mut body = BytesMut::with_capacity(announced);
    while let Some(chunk) = response.chunk().await.map_err(failure)? {
        if body.len() + chunk.len() > settings.max_message_bytes {
            return Err(too_long());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.freeze())
}
