//! WebSocket: one JSON-RPC message a frame, under the subprotocol `mcp`.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Request, header};
use axum::response::Response;
use futures_util::{SinkExt, Stream, StreamExt, stream};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::connection::Connection;
use super::post::LINGER;
use super::{Endpoint, Rejection, lists};
use crate::caller::{Caller, ClientFilters};
use crate::config::Limits;
use crate::protocol::{Code, Malformed, Payload, RpcError};

/// The library's default, 128 KiB, would be most of what an idle client costs.
const READ_BUFFER_BYTES: usize = 4 << 10;

/// Keeps proxies from closing an idle connection, and finds clients that have vanished.
const PING_INTERVAL: Duration = Duration::from_secs(30);

/// How long a client gets to answer an orderly close.
const CLOSE_PATIENCE: Duration = Duration::from_secs(1);

type Socket = WebSocketStream<TokioIo<Upgraded>>;

impl Endpoint {
    pub(super) fn open_websocket(
        self: Arc<Self>,
        mut parts: Parts,
        caller: Caller,
    ) -> Result<Response, Rejection> {
        let upgrade = parts
            .extensions
            .remove::<OnUpgrade>()
            .ok_or_else(|| Rejection::bad_request("This server can't upgrade connections"))?;
        let request = Request::from_parts(parts, ());
        let mut response = create_response_with_body(&request, Body::empty)
            .map_err(|error| Rejection::bad_request(error.to_string()))?;
        if lists(request.headers(), header::SEC_WEBSOCKET_PROTOCOL, "mcp") {
            response
                .headers_mut()
                .insert(header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static("mcp"));
        }
        let (connection, outgoing) = self.connect(caller)?;
        let limits = self.limits;
        self.tasks.spawn(async move {
            let Ok(upgraded) = upgrade.await else { return };
            let max_bytes = Some(limits.request_bytes.0);
            let config = WebSocketConfig::default()
                .read_buffer_size(READ_BUFFER_BYTES)
                .max_frame_size(max_bytes)
                .max_message_size(max_bytes);
            let socket = WebSocketStream::from_raw_socket(
                TokioIo::new(upgraded),
                Role::Server,
                Some(config),
            )
            .await;
            serve(socket, &connection, outgoing, limits).await;
        });
        Ok(response)
    }
}

async fn serve(
    socket: Socket,
    connection: &Connection,
    outgoing: impl Stream<Item = String>,
    limits: Limits,
) {
    let (mut sink, mut frames) = socket.split();
    let receive = async {
        loop {
            let data = match frames.next().await? {
                Ok(message @ (Message::Text(_) | Message::Binary(_))) => message.into_data(),
                Ok(_) => continue,
                Err(Error::Capacity(_)) => {
                    return Some((
                        CloseCode::Size,
                        Some(Rejection::too_large(limits.request_bytes.0).line()),
                    ));
                }
                Err(Error::Utf8(cause)) => {
                    return Some((
                        CloseCode::Invalid,
                        Some(
                            Malformed::from(RpcError::new(
                                Code::Parse,
                                format!("Parse error: {cause}"),
                            ))
                            .response(),
                        ),
                    ));
                }
                Err(_) => return None,
            };
            match Payload::parse(data, limits.nesting.0) {
                Ok(payload) => connection.accept(payload, ClientFilters::default()).await,
                Err(malformed) => _ = connection.outbox.send(malformed.response()).await,
            }
        }
    };
    let pings = stream::repeat(())
        .then(|()| tokio::time::sleep(PING_INTERVAL))
        .map(|()| Some(Message::Ping(Default::default())));
    let messages = outgoing.map(|line| Some(Message::text(line))).chain(stream::iter([None]));
    let mut messages = Box::pin(
        stream::select(messages, pings).scan((), |(), message| std::future::ready(message.map(Ok))),
    );

    let ending = tokio::select! {
        ending = receive => ending,
        sent = sink.send_all(&mut messages) => sent.ok().map(|()| (CloseCode::Away, None)),
    };
    drop(messages);
    if let (Some((code, error)), Ok(socket)) = (ending, sink.reunite(frames)) {
        let patience = if error.is_some() { LINGER } else { CLOSE_PATIENCE };
        let _ = timeout(patience, close(socket, code, error)).await;
    }
}

async fn close(mut socket: Socket, code: CloseCode, error: Option<String>) -> Result<(), Error> {
    if let Some(error) = error {
        socket.feed(Message::text(error)).await?;
    }
    socket.close(Some(CloseFrame { code, reason: Default::default() })).await?;
    // Read as bytes, since after a bad frame the rest can't be framed.
    socket.get_mut().shutdown().await?;
    tokio::io::copy(socket.get_mut(), &mut tokio::io::sink()).await?;
    Ok(())
}
