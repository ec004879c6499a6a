//! One `[[servers]]` entry.

use std::collections::BTreeMap;
use std::path::PathBuf;

use secrecy::SecretString;
use serde::Deserialize;

use super::Seconds;
use super::load::yes;

/// An MCP server that the hub starts and speaks to over stdio.
///
/// ```
/// let server = scp_hub::ServerConfig::stdio("npx")
///     .args(["-y", "@modelcontextprotocol/server-filesystem", "."])
///     .env("NODE_ENV", "production");
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServerConfig {
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) transport: Transport,
    pub(crate) command: String,
    #[serde(default)]
    pub(crate) args: Vec<String>,
    #[serde(default, alias = "environment", deserialize_with = "super::load::secrets")]
    pub(crate) env: BTreeMap<String, SecretString>,
    #[serde(default)]
    pub(crate) inherit_env: Vec<String>,
    pub(crate) cwd: Option<PathBuf>,
    #[serde(default = "yes")]
    pub(crate) enabled: bool,
    #[serde(default = "yes")]
    pub(crate) filter: bool,
    pub(crate) name_prefix: Option<String>,
    #[serde(default)]
    pub(crate) sharing: Sharing,
    #[serde(default)]
    pub(crate) share_across_principals: bool,
    #[serde(default)]
    pub(crate) timeouts: Timeouts,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Transport {
    #[default]
    Stdio,
}

/// How one principal's clients share a server.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sharing {
    #[default]
    Shared,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Timeouts {
    pub connect_secs: Seconds,
    pub request_secs: Option<Seconds>,
}

impl Default for Timeouts {
    fn default() -> Self {
        // A cold `npx` downloads the server first.
        Self { connect_secs: Seconds::of(120), request_secs: None }
    }
}

impl ServerConfig {
    /// Returns a server that runs `command`, which is looked up in `PATH`.
    pub fn stdio(command: impl Into<String>) -> Self {
        Self {
            name: String::new(),
            transport: Transport::Stdio,
            command: command.into(),
            args: Vec::new(),
            env: BTreeMap::new(),
            inherit_env: Vec::new(),
            cwd: None,
            enabled: true,
            filter: true,
            name_prefix: None,
            sharing: Sharing::Shared,
            share_across_principals: false,
            timeouts: Timeouts::default(),
        }
    }

    /// Adds arguments for the command.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets an environment variable. Its value is treated as a secret.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into().into());
        self
    }

    /// Sets the folder that the command runs in.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cwd = Some(folder.into());
        self
    }

    /// Lets all principals use one process. Choose it only for a server that keeps no state.
    pub fn share_across_principals(mut self) -> Self {
        self.share_across_principals = true;
        self
    }
}
