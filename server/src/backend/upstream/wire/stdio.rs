//! Starts a server's process, and moves lines between it and its connection until it ends.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::maybe_done;
use tokio::process::ChildStdout;
use tokio::sync::broadcast;
use tokio::time::timeout;
use tokio_util::codec::FramedRead;
use tokio_util::task::AbortOnDropHandle;

use super::Wire;
use super::process::{self, Process};
use crate::backend::Failure;
use crate::backend::upstream::connection::{Connection, Link};
use crate::backend::upstream::settings::Settings;
use crate::lines::{Line, Lines, write_lines};
use crate::protocol::Object;

/// How long to wait, when a process ends, for its last output and its exit status.
const LAST_WORDS: Duration = Duration::from_millis(200);

pub fn launch(
    settings: &Arc<Settings>,
    updates: &broadcast::Sender<Object>,
) -> Result<Connection, Failure> {
    let (mut process, pipes) =
        Process::spawn(&settings.config).map_err(|error| Failure::Unsent(error.to_string()))?;
    let (wire, queue) = Wire::queue();
    let connection = Connection::new(settings, wire, updates);
    let link = connection.link.clone();

    // Tasks of their own, so that each message doesn't poll all that is only waited for below.
    let mut writer = spawn(write_lines(pipes.stdin, queue));
    let mut reader = maybe_done(spawn(read_all(pipes.stdout, link.clone())));
    let stderr = spawn(process::drain_stderr(pipes.stderr, settings.clone()));
    settings.running.spawn(async move {
        let was_stopped = tokio::select! {
            () = link.stop.cancelled() => true,
            _ = &mut reader => false,
            _ = &mut writer => false,
            _ = process.exited() => false,
        };
        drop(writer);
        if was_stopped {
            link.close("it was stopped");
        } else {
            let (exit, tail, _) = tokio::join!(
                timeout(LAST_WORDS, process.exited()),
                timeout(LAST_WORDS, stderr),
                timeout(LAST_WORDS, &mut reader)
            );
            let exit = exit.unwrap_or_else(|_| "it closed its pipes".to_owned());
            tracing::warn!(
                server = link.settings.config.name,
                cause = exit,
                "a server's process ended"
            );
            match tail {
                Ok(Ok(tail)) if !tail.is_empty() => {
                    link.close(&format!("{exit}. Its stderr ended with:\n{tail}"))
                }
                _ => link.close(&exit),
            }
        }
        process.stop().await;
    });
    Ok(connection)
}

fn spawn<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> AbortOnDropHandle<T> {
    AbortOnDropHandle::new(tokio::spawn(work))
}

async fn read_all(stdout: ChildStdout, link: Arc<Link>) {
    let mut lines = FramedRead::new(stdout, Lines::new(link.settings.max_message_bytes));
    while let Some(Ok(line)) = lines.next().await {
        match line {
            Line::Whole(line) => link.receive(line, None),
            // Its id was never read, so any of the calls may be the one that it answered.
            Line::TooLong => link.fail_all(&link.settings.too_long()),
        }
    }
}
