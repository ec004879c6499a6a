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

use crate::backend::upstream::settings::Settings;
use crate::config::ServerConfig;
use crate::lines::{Line, Lines};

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

/// A process group, which is killed when this is dropped.
pub struct Process {
    child: Box<dyn ChildWrapper>,
    #[cfg(unix)]
    group: Option<nix::unistd::Pid>,
    #[cfg(unix)]
    watchdog: Option<tokio::process::Child>,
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
        #[cfg(unix)]
        let group = child.id().and_then(|id| id.try_into().ok());
        let mut process = Self {
            #[cfg(unix)]
            group: group.map(nix::unistd::Pid::from_raw),
            #[cfg(unix)]
            watchdog: group.and_then(|group| watchdog(group).ok()),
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
                if let Some(watchdog) = &mut self.watchdog {
                    let _ = watchdog.kill().await;
                }
                while killpg(group, None).is_ok() {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            };
            let _ = timeout(EXIT_PATIENCE, all_gone).await;
        }
    }
}

/// Ends a process group if the hub is killed, which the watchdog notices by its input closing.
///
/// Only Linux can ask the kernel for this, and then only for a direct child.
#[cfg(unix)]
fn watchdog(group: i32) -> io::Result<tokio::process::Child> {
    Command::new("/bin/sh")
        .args(["-c", "read _; trap '' TERM; kill -TERM 0; sleep 1; kill -KILL 0"])
        .process_group(group)
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
}

impl Drop for Process {
    fn drop(&mut self) {
        // This fails only if the whole group is gone already.
        let _ = self.child.start_kill();
    }
}

/// Logs a child's stderr until it closes, and returns the last lines.
pub async fn drain_stderr(stderr: ChildStderr, settings: Arc<Settings>) -> String {
    let mut lines = FramedRead::new(stderr, Lines::new(STDERR_LINE_BYTES));
    let mut tail = VecDeque::new();
    while let Some(Ok(line)) = lines.next().await {
        let Line::Whole(line) = line else { continue };
        let line = settings.quotable(&line);
        tracing::debug!(server = settings.config.name, line, "stderr");
        if !line.is_empty() {
            tail.truncate(STDERR_LINES_KEPT - 1);
            tail.push_front(line);
        }
    }
    tail.into_iter().rev().collect::<Vec<_>>().join("\n")
}
