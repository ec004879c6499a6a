//! One `[[servers]]` entry.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use reqwest::Url;
use scp_filter::FieldPaths;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::guards::{BreakerSection, CacheSection, RateLimitSection, RetrySection};
use super::{Limit, Seconds};

/// An MCP server that the hub starts, or reaches at a URL.
///
/// ```
/// use scp_hub::ServerConfig;
///
/// let local = ServerConfig::stdio("npx")
///     .args(["-y", "@modelcontextprotocol/server-filesystem", "."])
///     .env("NODE_ENV", "production");
/// let remote = ServerConfig::url("https://mcp.example.com/mcp").header("X-Api-Key", "…");
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(default = "ServerConfig::blank", deny_unknown_fields)]
pub struct ServerConfig {
    pub(crate) name: String,
    transport: Option<Transport>,
    pub(crate) command: String,
    pub(crate) args: Vec<String>,
    #[serde(alias = "environment", deserialize_with = "super::load::secrets")]
    pub(crate) env: BTreeMap<String, SecretString>,
    pub(crate) inherit_env: Vec<String>,
    pub(crate) cwd: Option<PathBuf>,
    /// Many services put the key in the URL.
    #[serde(deserialize_with = "super::load::some_secret")]
    url: Option<SecretString>,
    #[serde(deserialize_with = "super::load::secrets")]
    headers: BTreeMap<String, SecretString>,
    auth: Option<StaticAuth>,
    pub(crate) enabled: bool,
    pub(crate) filter: bool,
    pub(crate) name_prefix: Option<String>,
    #[serde(alias = "label")]
    pub(crate) description: String,
    pub(crate) tags: Vec<String>,
    pub(crate) priority: i32,
    pub(crate) response_field_strip: FieldPaths,
    pub(crate) sharing: Sharing,
    pub(crate) pool_size: Limit,
    pub(crate) share_across_principals: bool,
    pub(crate) lazy: bool,
    pub(crate) idle_secs: Option<Seconds>,
    pub(crate) timeouts: Timeouts,
    pub(crate) circuit_breaker: BreakerSection,
    pub(crate) retry: Option<RetrySection>,
    pub(crate) rate_limit: Option<RateLimitSection>,
    pub(crate) cache: Option<CacheSection>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Transport {
    Stdio,
    /// Configs often name the wrong kind, so the hub finds out which it is.
    #[serde(rename = "streamable_http", alias = "http", alias = "sse")]
    Http,
    #[serde(alias = "ws")]
    Websocket,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", deny_unknown_fields)]
enum StaticAuth {
    Bearer {
        #[serde(deserialize_with = "super::load::secret")]
        token: SecretString,
    },
    Header {
        #[serde(deserialize_with = "super::load::secrets")]
        headers: BTreeMap<String, SecretString>,
    },
}

/// How one principal's clients share a server.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sharing {
    Shared,
    Pooled,
    Dedicated,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Timeouts {
    connect_secs: Option<Seconds>,
    pub request_secs: Option<Seconds>,
    pub ping_secs: Option<Seconds>,
}

/// Where a remote server is. The URL's scheme is `http` or `https`, also for a WebSocket.
#[derive(Clone)]
pub(crate) struct Address {
    pub url: Url,
    pub headers: HeaderMap,
    pub is_websocket: bool,
}

impl ServerConfig {
    /// Returns a server that runs `command`, which is looked up in `PATH`.
    pub fn stdio(command: impl Into<String>) -> Self {
        Self { command: command.into(), ..Self::blank() }
    }

    /// Returns a server at an `http`, `https`, `ws` or `wss` URL.
    pub fn url(url: impl Into<String>) -> Self {
        Self { url: Some(url.into().into()), ..Self::blank() }
    }

    /// Adds arguments for the command.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets an environment variable for the command. Its value is treated as a secret.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into().into());
        self
    }

    /// Sets the folder that the command runs in.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cwd = Some(folder.into());
        self
    }

    /// Sets a header for each request to the URL. Its value is treated as a secret.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into().into());
        self
    }

    /// Says what the server is for, to help the model find its tools.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.description = description.into();
        self
    }

    /// Lets all principals use one connection. Choose it only for a server that keeps no state.
    pub fn share_across_principals(mut self) -> Self {
        self.share_across_principals = true;
        self
    }

    fn blank() -> Self {
        Self {
            name: String::new(),
            transport: None,
            command: String::new(),
            args: Vec::new(),
            env: BTreeMap::new(),
            inherit_env: Vec::new(),
            cwd: None,
            url: None,
            headers: BTreeMap::new(),
            auth: None,
            enabled: true,
            filter: true,
            name_prefix: None,
            description: String::new(),
            tags: Vec::new(),
            priority: 0,
            response_field_strip: FieldPaths::default(),
            sharing: Sharing::Shared,
            pool_size: Limit(3),
            share_across_principals: false,
            lazy: false,
            idle_secs: None,
            timeouts: Timeouts::default(),
            circuit_breaker: BreakerSection::default(),
            retry: None,
            rate_limit: None,
            cache: None,
        }
    }

    pub(crate) fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    pub(crate) fn connect_timeout(&self) -> Duration {
        // A cold `npx` downloads the server first.
        let usual = Seconds::of(if self.url.is_some() { 10 } else { 120 });
        self.timeouts.connect_secs.unwrap_or(usual).0
    }

    /// Checks that the keys belong together, and returns the address unless it is a command.
    pub(crate) fn address(&self) -> Result<Option<Address>, String> {
        if self.retry.as_ref().is_some_and(|retry| !(1.0..=100.0).contains(&retry.backoff_factor)) {
            return Err("retry.backoff_factor must be from 1 to 100".into());
        }
        let is_for_command = !(self.args.is_empty()
            && self.env.is_empty()
            && self.inherit_env.is_empty()
            && self.cwd.is_none());
        let url = match (self.command.is_empty(), &self.url, self.transport) {
            (false, Some(_), _) => Err("it has both a command and a url; keep one"),
            (true, None, _) => Err("it needs a command or a url"),
            (true, _, Some(Transport::Stdio)) => Err("the stdio transport needs a command"),
            (false, _, Some(Transport::Http | Transport::Websocket)) => {
                Err("its transport needs a url")
            }
            (false, ..) if self.written_headers().next().is_some() => {
                Err("headers and auth need a url; a command gets its secrets through env")
            }
            (true, ..) if is_for_command => {
                Err("args, env and cwd need a command; a url gets its secrets through headers")
            }
            (_, url, _) => Ok(url),
        }?;
        let Some(url) = url else { return Ok(None) };
        let unusable = "its url must start with http://, https://, ws:// or wss://";
        let mut url =
            Url::parse(url.expose_secret()).map_err(|error| format!("{unusable}: {error}"))?;
        let (scheme, is_websocket) = match (url.scheme(), self.transport) {
            ("ws", _) | ("http", Some(Transport::Websocket)) => ("http", true),
            ("wss", _) | ("https", Some(Transport::Websocket)) => ("https", true),
            ("http", _) => ("http", false),
            ("https", _) => ("https", false),
            _ => return Err(unusable.into()),
        };
        url.set_scheme(scheme).map_err(|()| unusable)?;
        let headers = self.written_headers().map(|(name, value)| {
            let mut value = HeaderValue::from_str(value.trim()).ok();
            value.iter_mut().for_each(|value| value.set_sensitive(true));
            name.parse::<HeaderName>().ok().zip(value).ok_or_else(|| {
                format!("the header {name:?} has characters that HTTP doesn't allow")
            })
        });
        Ok(Some(Address { url, headers: headers.collect::<Result<_, _>>()?, is_websocket }))
    }

    /// Returns all that the server was given and that must not be quoted.
    pub(crate) fn secrets(&self) -> Vec<String> {
        let mut secrets: Vec<_> =
            self.env.values().map(|value| value.expose_secret().to_owned()).collect();
        secrets.extend(self.inherit_env.iter().filter_map(|name| std::env::var(name).ok()));
        for (_, value) in self.written_headers() {
            // A server may quote the token without its scheme.
            secrets.extend(value.split_whitespace().last().map(str::to_owned));
        }
        if let Some(url) = self.url.as_ref().and_then(|url| Url::parse(url.expose_secret()).ok()) {
            let is_long = |part: &&str| part.len() >= 16;
            secrets.extend(
                url.path()
                    .split('/')
                    .filter(is_long)
                    .chain(url.query())
                    .chain(url.password())
                    .map(str::to_owned),
            );
            secrets.extend(url.query_pairs().map(|(_, value)| value.into_owned()));
        }
        secrets
    }

    fn written_headers(&self) -> impl Iterator<Item = (&str, String)> {
        let (bearer, more) = match &self.auth {
            Some(StaticAuth::Bearer { token }) => (Some(token), None),
            Some(StaticAuth::Header { headers }) => (None, Some(headers)),
            None => (None, None),
        };
        let named = self.headers.iter().chain(more.into_iter().flatten());
        named.map(|(name, value)| (name.as_str(), value.expose_secret().to_owned())).chain(
            bearer
                .map(|token| ("authorization", format!("Bearer {}", token.expose_secret().trim()))),
        )
    }
}
