//! A server's event streams: a request's own, the push stream, and that of legacy HTTP+SSE.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::http::{Method, StatusCode, header};
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use reqwest::{RequestBuilder, Response};
use sse_stream::{Sse, SseByteStream};
use tokio::sync::{broadcast, oneshot};
use tokio::time::{sleep, timeout};

use super::Wire;
use super::http::{Poster, body, refusal};
use crate::backend::Failure;
use crate::backend::remote::{Remote, failure};
use crate::backend::upstream::connection::{Connection, Link};
use crate::backend::upstream::settings::Settings;
use crate::backoff::Backoff;
use crate::protocol::Object;
use crate::protocol::http::EVENT_STREAM;

/// The pause before resuming a stream, unless the server names a longer one.
const SHORTEST_RETRY: Duration = Duration::from_millis(100);

/// Some servers send a stream's headers only with its first event.
const PUSH_PATIENCE: Duration = Duration::from_millis(250);

/// How long the end of a stream may lag behind its response.
const DRAIN_PATIENCE: Duration = Duration::from_secs(1);

type Events = BoxStream<'static, Result<Sse, Failure>>;

/// Where a broken stream can be taken up again.
#[derive(Default)]
struct Position {
    last_event_id: Option<String>,
    retry: Option<Duration>,
}

impl Position {
    fn take(&mut self, event: Sse, link: &Arc<Link>, parent: Option<u64>) {
        self.last_event_id = event.id.or(self.last_event_id.take());
        self.retry = event.retry.map(Duration::from_millis).or(self.retry);
        if let Some(data) = event.data.filter(|_| event.event.is_none_or(|kind| kind == "message"))
        {
            link.receive(data.into(), parent);
        }
    }

    fn request(&self, poster: &Poster) -> RequestBuilder {
        let request = poster.request(Method::GET).header(header::ACCEPT, EVENT_STREAM);
        match &self.last_event_id {
            Some(id) => request.header("last-event-id", id),
            None => request,
        }
    }
}

pub fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    response.status().is_success() && kind.is_some_and(|kind| kind.starts_with(EVENT_STREAM))
}

/// Reads request `id`'s stream up to its response, resuming it where the server allows that.
pub async fn follow(
    poster: &Poster,
    link: &Arc<Link>,
    id: u64,
    mut response: Response,
) -> Result<(), Failure> {
    let mut position = Position::default();
    loop {
        let mut stream = events(response, &link.settings);
        let broken = loop {
            match stream.next().await {
                Some(Ok(event)) if event.event.as_deref() == Some("endpoint") => {
                    return Err(Failure::Other("it speaks HTTP+SSE".into()));
                }
                Some(Ok(event)) => position.take(event, link, Some(id)),
                Some(Err(Failure::Other(cause))) => return Err(Failure::Unanswered(cause)),
                Some(Err(failure)) => break failure,
                None => break Failure::Unanswered("it closed the stream".into()),
            }
            if !link.is_awaited(id) {
                // Only a stream that is read to its end leaves its connection for the next request.
                if stream.next().now_or_never().is_none() {
                    tokio::spawn(timeout(DRAIN_PATIENCE, stream.count()));
                }
                return Ok(());
            }
        };
        if position.last_event_id.is_none() || !poster.is_initialized() {
            return Err(broken);
        }
        sleep(position.retry.unwrap_or_default().max(SHORTEST_RETRY)).await;
        response = position.request(poster).send().await.ok().filter(is_stream).ok_or(broken)?;
    }
}

/// Keeps a legacy session's GET stream open, if the server has one.
pub async fn open_push_stream(poster: Arc<Poster>, link: Arc<Link>) {
    let (tried, was_tried) = oneshot::channel::<()>();
    tokio::spawn(link.retired.clone().run_until_cancelled_owned(async move {
        let (mut position, mut backoff, mut tried) =
            (Position::default(), Backoff::new(), Some(tried));
        loop {
            let response = position.request(&poster).send().await;
            let is_first = tried.take().is_some();
            match response {
                Ok(response) if is_stream(&response) => {
                    let mut stream = events(response, &link.settings);
                    while let Some(Ok(event)) = stream.next().await {
                        position.take(event, &link, None);
                    }
                }
                Ok(response) if response.status() == StatusCode::METHOD_NOT_ALLOWED => return,
                Ok(response) if is_first && !response.status().is_server_error() => return,
                // Listing finds out whether the server or its session is gone.
                _ => {
                    position.last_event_id = None;
                    link.settings.changed.notify_one();
                }
            }
            sleep(backoff.next_pause().max(position.retry.unwrap_or_default())).await;
        }
    }));
    let _ = timeout(PUSH_PATIENCE, was_tried).await;
}

pub async fn open_legacy_sse(
    settings: &Arc<Settings>,
    remote: &Remote,
    updates: &broadcast::Sender<Object>,
) -> Result<Connection, Failure> {
    let request = remote.request(Method::GET)?.header(header::ACCEPT, EVENT_STREAM);
    let response = request.send().await.map_err(failure)?;
    if !is_stream(&response) {
        return Err(refusal(response.status(), &body(response, settings).await?, settings));
    }
    let (base, mut stream) = (response.url().clone(), events(response, settings));
    let endpoint = loop {
        let event = stream
            .next()
            .await
            .ok_or_else(|| Failure::Other("its stream names no endpoint".into()))??;
        if event.event.as_deref() == Some("endpoint") {
            break event.data.unwrap_or_default();
        }
    };
    // The server's secrets would go there.
    let url = base.join(endpoint.trim()).ok().filter(|url| url.origin() == base.origin());
    let url =
        url.ok_or_else(|| Failure::Other("its endpoint event names another origin".into()))?;
    let connection =
        Connection::new(settings, Wire::Post(Poster::new(remote, Some(url))?), updates);
    let link = connection.link.clone();
    tokio::spawn(async move {
        let read = async {
            loop {
                match stream.next().await {
                    Some(Ok(event)) => Position::default().take(event, &link, None),
                    Some(Err(failure)) => return failure.to_string(),
                    None => return "it closed the stream".to_owned(),
                }
            }
        };
        let cause = link.stop.run_until_cancelled(read).await;
        link.close(cause.as_deref().unwrap_or("it was disconnected"));
    });
    Ok(connection)
}

/// What resuming can't mend is a `Failure::Other`.
fn events(response: Response, settings: &Arc<Settings>) -> Events {
    // The parser would buffer an event of any size.
    let buffered = Arc::new(AtomicUsize::new(0));
    let (counter, settings) = (buffered.clone(), settings.clone());
    let (limit, too_long) =
        (settings.max_message_bytes, move || Failure::Other(settings.too_long()));
    let bounded = response.bytes_stream().map({
        let too_long = too_long.clone();
        move |chunk| match chunk.map_err(failure)? {
            chunk if counter.fetch_add(chunk.len(), Relaxed) <= limit => Ok(chunk),
            _ => Err(too_long()),
        }
    });
    let checked = move |event: Result<Sse, sse_stream::Error>| {
        buffered.store(0, Relaxed);
        match event {
            Ok(event) if event.data.as_ref().is_some_and(|data| data.len() > limit) => {
                Err(too_long())
            }
            Ok(event) => Ok(event),
            Err(sse_stream::Error::Body(cause)) => Err(cause
                .downcast()
                .map_or_else(|cause| Failure::Unanswered(cause.to_string()), |failure| *failure)),
            Err(cause) => Err(Failure::Other(format!("its event stream is malformed: {cause}"))),
        }
    };
    SseByteStream::new(bounded).map(checked).boxed()
}
