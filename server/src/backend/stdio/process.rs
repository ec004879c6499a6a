//! Starts a server's process, watches its stderr, and stops it with all its descendants.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use secrecy::ExposeSecret;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;
use tokio_util::codec::FramedRead;

use super::lines::{Line, Lines};
use crate::config::ServerConfig;
use crate::protocol::clipped;

/// What a child gets of the hub's environment, which may hold secrets meant for others.
const INHERITED: &[&str] = &[
    "HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LOGNAME",
    "PATH",
    "SHELL",
    "TERM",
    "TMPDIR",
    "TZ",
    "USER",
    "NODE_EXTRA_CA_CERTS",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "APPDATA",
    "COMSPEC",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "PATHEXT",
    "PROGRAMFILES",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "TMP",
    "USERNAME",
    "USERPROFILE",
];

/// How long a process gets to exit, after its stdin closes and again after SIGTERM.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

const STDERR_LINES_KEPT: usize = 24;
const STDERR_LINE_BYTES: usize = 64 << 10;
const QUOTED_BYTES: usize = 300;

/// Shorter values, such as `1` or `true`, are settings, and hiding them would garble the text.
const SHORTEST_SECRET: usize = 6;

/// A process group, which is killed when this is dropped.
pub struct Process {
    child: Box<dyn ChildWrapper>,
    #[cfg(unix)]
    group: Option<nix::unistd::Pid>,
}

pub struct Pipes {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

impl Process {
    pub fn spawn(config: &ServerConfig) -> io::Result<(Self, Pipes)> {
        let folder = std::path::absolute(config.cwd.as_deref().unwrap_or(".".as_ref()))?;
        if !folder.is_dir() {
            return Err(io::Error::other(format!("its cwd {} isn't a folder", folder.display())));
        }
        let set_path = config.env.iter().find(|(name, _)| {
            *name == "PATH" || (cfg!(windows) && name.eq_ignore_ascii_case("PATH"))
        });
        let path = set_path
            .map(|(_, path)| OsString::from(path.expose_secret()))
            .or_else(|| std::env::var_os("PATH"));
        // On Windows `npx` is `npx.cmd`, which only a lookup through PATHEXT finds.
        let program = which::which_in(&config.command, path, &folder).map_err(|_| {
            // Only the first word is quoted: the rest may be arguments, and those may be secrets.
            io::Error::other(match config.command.split_once(' ') {
                Some((first, _)) => {
                    format!("the command \"{first} …\" wasn't found; its arguments belong in args")
                }
                None => format!("the command {:?} wasn't found", config.command),
            })
        })?;

        let inherited =
            INHERITED.iter().copied().chain(config.inherit_env.iter().map(String::as_str));
        let mut command = Command::new(program);
        command
            .args(&config.args)
            .current_dir(folder)
            .env_clear()
            .envs(inherited.filter_map(|name| Some((name, std::env::var_os(name)?))))
            .envs(config.env.iter().map(|(name, value)| (name, value.expose_secret())))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut command = CommandWrap::from(command);
        // On Windows this also ends the job if the hub is killed.
        command.wrap(KillOnDrop);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);

        let child = command.spawn()?;
        let mut process = Self {
            #[cfg(unix)]
            group: child.id().and_then(|id| id.try_into().ok()).map(nix::unistd::Pid::from_raw),
            child,
        };
        match (
            process.child.stdin().take(),
            process.child.stdout().take(),
            process.child.stderr().take(),
        ) {
            (Some(stdin), Some(stdout), Some(stderr)) => {
                Ok((process, Pipes { stdin, stdout, stderr }))
            }
            _ => Err(io::Error::other("its pipes weren't opened")),
        }
    }

    /// Waits for the process itself, and says how it ended. Its descendants may still run.
    pub async fn exited(&mut self) -> String {
        match self.child.inner_mut().wait().await {
            Ok(status) => format!("it exited ({status})"),
            Err(error) => format!("it was lost ({error})"),
        }
    }

    /// Stops the group as the specification advises. Its stdin must be closed already.
    pub async fn stop(mut self) {
        let _ = timeout(EXIT_PATIENCE, self.exited()).await;
        #[cfg(unix)]
        if let Some(group) = self.group {
            use nix::sys::signal::{Signal, killpg};
            let _ = killpg(group, Signal::SIGTERM);
            // Under `npx` or a shell, the server isn't the leader, and may need longer than it.
            let all_gone = async {
                self.exited().await;
                while killpg(group, None).is_ok() {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            };
            let _ = timeout(EXIT_PATIENCE, all_gone).await;
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // This fails only if the whole group is gone already.
        let _ = self.child.start_kill();
    }
}

/// Logs a child's stderr until it closes, and returns the last lines.
pub async fn drain_stderr(stderr: ChildStderr, config: Arc<ServerConfig>) -> String {
    let mut lines = FramedRead::new(stderr, Lines::new(STDERR_LINE_BYTES));
    let mut tail = VecDeque::new();
    while let Some(Ok(line)) = lines.next().await {
        let Line::Whole(line) = line else { continue };
        let line = quotable(&line, &config);
        tracing::debug!(server = config.name, line, "stderr");
        if !line.is_empty() {
            tail.truncate(STDERR_LINES_KEPT - 1);
            tail.push_front(line);
        }
    }
    tail.into_iter().rev().collect::<Vec<_>>().join("\n")
}

/// Returns the start of a child's line, without the secrets that the child was given.
pub fn quotable(line: &[u8], config: &ServerConfig) -> String {
    let set = config.env.values().map(|value| value.expose_secret().to_owned());
    let inherited = config.inherit_env.iter().filter_map(|name| std::env::var(name).ok());
    let mut text = String::from_utf8_lossy(&line[..line.len().min(STDERR_LINE_BYTES)]).into_owned();
    for secret in set.chain(inherited) {
        for part in secret.lines().filter(|part| part.len() >= SHORTEST_SECRET) {
            text = text.replace(part, "[redacted]");
        }
    }
    clipped(text.trim_end(), QUOTED_BYTES).to_owned()
}
