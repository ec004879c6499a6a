//! The command line.

#![allow(clippy::print_stderr, reason = "errors are for the person at the terminal")]

mod call;
mod client;
mod filter;
mod relay;
mod start;
mod stdio;

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::{Args, Parser, Subcommand};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use crate::{Auth, Config, Files, Hub, HubBuilder};

const DEFAULT_CONFIG: &str = "scp.toml";

/// An MCP hub that keeps tool results inside a token budget, without losing anything.
#[derive(Parser)]
#[command(name = "scp-hub", version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    start: start::Start,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the hub (the default)
    Start(start::Start),
    /// Serve one client on standard input and output
    Stdio(stdio::Stdio),
    /// Call a tool, and show what an agent would get
    Call(call::Call),
    /// Cut a file or a pipe to a budget, as the hub would
    Filter(filter::Filter),
}

/// What a hub serves.
#[derive(Args)]
struct Sources {
    /// The settings and servers, in TOML
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Serve this folder through read-only files__* tools
    #[arg(long, value_name = "DIR")]
    files: Option<PathBuf>,
}

impl Sources {
    fn are_given(&self) -> bool {
        self.config.is_some() || self.files.is_some()
    }

    /// A file that wasn't asked for is read only when nothing else is named: it starts processes.
    fn config(&self) -> anyhow::Result<Config> {
        match self.config.clone().or_else(|| variable("SCP_CONFIG").map(PathBuf::from)) {
            Some(path) => Ok(Config::load(path)?),
            None if self.files.is_some() => Ok(Config::default()),
            None if Path::new(DEFAULT_CONFIG).exists() => Ok(Config::load(DEFAULT_CONFIG)?),
            None => bail!(
                "there is nothing to serve: pass --files DIR or --config FILE, or write {DEFAULT_CONFIG}"
            ),
        }
    }

    fn builder(&self, config: Config) -> anyhow::Result<HubBuilder> {
        let builder = Hub::builder().config(config.with_embeddings());
        let Some(folder) = &self.files else { return Ok(builder) };
        let files = Files::open(folder)
            .with_context(|| format!("can't serve --files {}", folder.display()))?;
        Ok(builder.backend("files", files))
    }

    /// Starts a hub that opens no port. Whoever can read the config holds its tokens already.
    async fn private_hub(&self, auth: Auth) -> anyhow::Result<Hub> {
        let mut config = self.config()?;
        config.hub.auth = Default::default();
        Ok(self.builder(config)?.auth(auth).build().await?)
    }
}

/// Clients' config forms leave a variable empty rather than unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    run(cli.command.unwrap_or(Command::Start(cli.start))).unwrap_or_else(|error| {
        eprintln!("error: {}", printable(&format!("{error:#}")));
        ExitCode::from(2)
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let is_server = matches!(command, Command::Start(_) | Command::Stdio(_));
    let level = if is_server { LevelFilter::INFO } else { LevelFilter::WARN };
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::builder().with_default_directive(level.into()).from_env_lossy())
        .with_target(false)
        .with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        .with_writer(std::io::stderr)
        .init();
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Start(start) => start.run().await,
            Command::Stdio(stdio) => stdio.run().await,
            Command::Call(call) => call.run().await,
            Command::Filter(filter) => filter.run().await,
        }
    });
    // Dropping the runtime would wait without limit for a search that nobody wants any more.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    outcome
}

/// Resolves on Ctrl-C, or when asked to terminate. Children are in groups of their own, so they
/// would outlive a hub that these signals simply killed.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        Ok(async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        })
    }
    #[cfg(not(unix))]
    Ok(async { _ = tokio::signal::ctrl_c().await })
}

/// A pipe gets the exact text, so that pages can be joined, and may be closed early.
fn print(text: &str) -> std::io::Result<()> {
    let mut stdout = std::io::stdout().lock();
    let written = match stdout.is_terminal() {
        true => writeln!(stdout, "{}", printable(text).trim_end_matches('\n')),
        false => write!(stdout, "{text}"),
    };
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Keeps a backend's text from steering the terminal.
fn printable(text: &str) -> String {
    text.replace("\r\n", "\n")
        .replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}
