//! Starts a server's processes, and moves lines between each one and its connection until it ends.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::maybe_done;
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{Notify, mpsc};
use tokio::time::timeout;
use tokio_util::codec::FramedRead;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::connection::{Connection, Link};
use super::lines::{Line, Lines};
use super::process::{self, Process};
use crate::config::ServerConfig;

const QUEUED_MESSAGES: usize = 1024;

/// How long to wait, when a process ends, for its last output and its exit status.
const LAST_WORDS: Duration = Duration::from_millis(200);

pub struct Launcher {
    pub config: Arc<ServerConfig>,
    pub tools_changed: Arc<Notify>,
    pub stop: CancellationToken,
    max_message_bytes: usize,
    running: TaskTracker,
}

impl Launcher {
    pub fn new(config: ServerConfig, max_message_bytes: usize) -> Self {
        Self {
            config: Arc::new(config),
            tools_changed: Arc::default(),
            stop: CancellationToken::new(),
            max_message_bytes,
            running: TaskTracker::new(),
        }
    }

    pub fn launch(&self) -> io::Result<Connection> {
        if self.stop.is_cancelled() {
            return Err(io::Error::other("the hub has shut down"));
        }
        let (mut process, pipes) = Process::spawn(&self.config)?;
        let (outgoing, queue) = mpsc::channel(QUEUED_MESSAGES);
        let link = Arc::new(Link::new(self.config.clone(), self.tools_changed.clone(), outgoing));
        let stop = self.stop.child_token();
        let connection = Connection::new(link.clone(), stop.clone().drop_guard());

        // Tasks of their own, so that each message doesn't poll all that is only waited for below.
        let mut writer = spawn(write_all(pipes.stdin, queue));
        let mut reader =
            maybe_done(spawn(read_all(pipes.stdout, link.clone(), self.max_message_bytes)));
        let stderr = spawn(process::drain_stderr(pipes.stderr, self.config.clone()));
        let config = self.config.clone();
        self.running.spawn(async move {
            let was_stopped = tokio::select! {
                () = stop.cancelled() => true,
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
                tracing::warn!(server = config.name, cause = exit, "a server's process ended");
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

    pub async fn stop_all(&self) {
        self.stop.cancel();
        self.running.close();
        self.running.wait().await;
    }
}

fn spawn<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> AbortOnDropHandle<T> {
    AbortOnDropHandle::new(tokio::spawn(work))
}

async fn read_all(stdout: ChildStdout, link: Arc<Link>, max_bytes: usize) {
    let mut lines = FramedRead::new(stdout, Lines::new(max_bytes));
    while let Some(Ok(line)) = lines.next().await {
        match line {
            Line::Whole(line) => link.receive_line(line),
            // Its id was never read, so any of the calls may be the one that it answered.
            Line::TooLong => link.fail_all(&format!(
                "it sent a message of over {max_bytes} bytes (hub.limits.backend_message_bytes)"
            )),
        }
    }
}

/// Writes all that is queued with one system call.
async fn write_all(stdin: ChildStdin, mut queue: mpsc::Receiver<String>) -> io::Result<()> {
    let mut stdin = BufWriter::with_capacity(64 << 10, stdin);
    let mut messages = Vec::new();
    while queue.recv_many(&mut messages, QUEUED_MESSAGES).await > 0 {
        for message in messages.drain(..) {
            stdin.write_all(message.as_bytes()).await?;
            stdin.write_all(b"\n").await?;
        }
        stdin.flush().await?;
    }
    Ok(())
}
