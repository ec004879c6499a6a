//! One client on the process's standard input and output.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::timeout;
use tokio_util::codec::FramedRead;

use super::connection::Connection;
use super::{Endpoint, Rejection};
use crate::caller::{Caller, ClientFilters, Principal, Source};
use crate::lines::{Line, Lines, write_lines};
use crate::protocol::Payload;

/// A script may pipe in more requests than can run at once. Waiting any longer for room would hold
/// up the cancellations behind them.
const ROOM_PATIENCE: Duration = Duration::from_secs(5);

impl Endpoint {
    pub async fn serve_stdio(self: &Arc<Self>) -> io::Result<()> {
        let filters =
            ClientFilters::parse(Source::Environment, &ClientFilters::written_in_environment());
        let filters =
            filters.map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
        let caller = Caller {
            principal: Principal::ANONYMOUS,
            profile: None,
            filters,
            legacy_session: None,
        };
        let (connection, outgoing) =
            self.connect(caller).map_err(|full| io::Error::other(full.line()))?;

        let read = async {
            self.read_requests(&connection).await?;
            connection.peer.hung_up.cancel();
            connection.finished().await;
            // No message is empty, so this marks the end, behind every reply.
            let _ = connection.outbox.send(String::new()).await;
            std::future::pending().await
        };
        let outgoing = outgoing.take_while(|line| std::future::ready(!line.is_empty()));
        let outcome = tokio::select! {
            outcome = read => outcome,
            outcome = write_lines(tokio::io::stdout(), outgoing) => outcome,
        };
        // A client that has gone away is an ordinary end.
        outcome.or_else(
            |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
        )
    }

    async fn read_requests(&self, connection: &Connection) -> io::Result<()> {
        let limit = self.limits.request_bytes.0;
        let mut lines = FramedRead::new(tokio::io::stdin(), Lines::new(limit));
        while let Some(line) = lines.next().await {
            let payload = match line? {
                Line::Whole(line) if line.trim_ascii().is_empty() => continue,
                Line::Whole(line) => {
                    Payload::parse(line, self.limits.nesting.0).map_err(Rejection::from)
                }
                Line::TooLong => Err(Rejection::too_large(limit)),
            };
            match payload {
                Ok(payload) => {
                    if payload.request().is_some() {
                        let _ = timeout(ROOM_PATIENCE, connection.has_room()).await;
                    }
                    connection.accept(payload, ClientFilters::default()).await;
                }
                Err(rejection) => _ = connection.outbox.send(rejection.line()).await,
            }
        }
        Ok(())
    }
}
