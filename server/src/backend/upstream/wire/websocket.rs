//! A server on a WebSocket: one message a frame.

use std::sync::Arc;

use futures_util::StreamExt;
use tokio::sync::broadcast;
use tokio_tungstenite::tungstenite::{Error, Message};

use super::Wire;
use super::http::{body, refusal};
use crate::backend::Failure;
use crate::backend::remote::Remote;
use crate::backend::upstream::connection::Connection;
use crate::backend::upstream::settings::Settings;
use crate::protocol::Object;

pub async fn open_websocket(
    settings: &Arc<Settings>,
    remote: &Remote,
    updates: &broadcast::Sender<Object>,
) -> Result<Connection, Failure> {
    let (sink, mut frames) = match remote.websocket(settings.max_message_bytes).await? {
        Ok(socket) => socket.split(),
        Err(response) => {
            return Err(refusal(response.status(), &body(response, settings).await?, settings));
        }
    };
    let (wire, queue) = Wire::queue();
    let connection = Connection::new(settings, wire, updates);
    let link = connection.link.clone();
    tokio::spawn(async move {
        let read = async {
            while let Some(frame) = frames.next().await {
                if let frame @ (Message::Text(_) | Message::Binary(_)) = frame? {
                    link.receive(frame.into_data(), None);
                }
            }
            Ok(())
        };
        let ending = tokio::select! {
            ending = read => ending,
            ending = queue.map(|line| Ok(Message::text(line))).forward(sink) => ending,
            () = link.stop.cancelled() => Ok(()),
        };
        link.close(&match ending {
            Ok(()) => "the connection was closed".to_owned(),
            Err(Error::Capacity(_)) => link.settings.too_long(),
            Err(error) => format!("the connection was lost: {error}"),
        });
    });
    Ok(connection)
}
