//! The settings of `scp.toml`, parsed into types.

mod auth;
mod guards;
mod load;
mod screening;
mod server;
mod tools;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use auth::AuthSection;
pub use auth::{Auth, Profile};
pub(crate) use guards::{BreakerSection, CacheSection, RetryOn, RetrySection};
pub use load::ConfigError;
use scp_filter::rank::Engine;
use scp_filter::rules::Globs;
use scp_filter::{Budget, Strategy};
pub(crate) use screening::{ScreeningSection, Target};
use serde::Deserialize;
pub use server::ServerConfig;
pub(crate) use server::{Address, Sharing};
pub(crate) use tools::{EmbeddingSection, ExposureSection, IndexSection, Mode};

/// A hub's settings: [load](Config::load) them from `scp.toml`, or parse them from a string.
///
/// ```
/// let config: scp_hub::Config = "hub.defaults.request_token_budget = 2000".parse()?;
/// # Ok::<(), scp_hub::ConfigError>(())
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub(crate) hub: HubSection,
    pub(crate) admin: AdminSection,
    pub(crate) filter: FilterSection,
    pub(crate) screening: ScreeningSection,
    pub(crate) tool_index: IndexSection,
    pub(crate) tool_aliases: BTreeMap<String, String>,
    pub(crate) servers: Vec<ServerConfig>,
}

impl Config {
    /// Ranks by meaning too, wherever the config names no engine, as the binary does. Unless
    /// `[filter.embedding]` says otherwise, that downloads a model of 23 MB once.
    pub fn with_embeddings(mut self) -> Self {
        self.tool_index.engine.get_or_insert(Engine::Embedding);
        self.filter.relevance_engine.get_or_insert(Engine::Embedding);
        self
    }
}

/// A time that is neither zero nor long enough to overflow a clock.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(from = "NonZeroU32")]
pub(crate) struct Seconds(pub Duration);

impl From<NonZeroU32> for Seconds {
    fn from(seconds: NonZeroU32) -> Self {
        Self::of(seconds.get().into())
    }
}

impl Seconds {
    const fn of(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

/// A limit. Zero is refused, since people write it to mean "unlimited".
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(from = "NonZeroUsize")]
pub(crate) struct Limit(pub usize);

impl From<NonZeroUsize> for Limit {
    fn from(limit: NonZeroUsize) -> Self {
        Self(limit.get())
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HubSection {
    pub listen_address: IpAddr,
    pub listen_port: u16,
    pub allowed_origins: Vec<String>,
    pub allowed_hosts: Vec<String>,
    pub session_timeout_secs: Seconds,
    pub fanout_timeout_secs: Seconds,
    pub tool_cache_ttl_secs: u32,
    pub max_batch_size: Limit,
    pub startup_wait_secs: Seconds,
    pub shutdown_timeout_secs: Seconds,
    pub auth: AuthSection,
    pub defaults: Defaults,
    pub limits: Limits,
}

impl Default for HubSection {
    fn default() -> Self {
        Self {
            listen_address: Ipv4Addr::LOCALHOST.into(),
            listen_port: 3100,
            allowed_origins: Vec::new(),
            allowed_hosts: Vec::new(),
            session_timeout_secs: Seconds::of(3600),
            fanout_timeout_secs: Seconds::of(300),
            tool_cache_ttl_secs: 300,
            max_batch_size: Limit(10),
            startup_wait_secs: Seconds::of(10),
            shutdown_timeout_secs: Seconds::of(30),
            auth: AuthSection::default(),
            defaults: Defaults::default(),
            limits: Limits::default(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Defaults {
    pub request_token_budget: Budget,
    pub token_budget_per_session: Option<Limit>,
    pub exposure: ExposureSection,
}

impl Default for Defaults {
    fn default() -> Self {
        Self {
            request_token_budget: Budget::at_least(4000),
            token_budget_per_session: None,
            exposure: ExposureSection::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    pub request_bytes: Limit,
    pub backend_message_bytes: Limit,
    pub stored_result_bytes: Limit,
    pub nesting: Limit,
    pub sessions: Limit,
    pub processes_per_server: Limit,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_bytes: Limit(16 << 20),
            backend_message_bytes: Limit(64 << 20),
            stored_result_bytes: Limit(256 << 20),
            nesting: Limit(128),
            sessions: Limit(10_000),
            processes_per_server: Limit(32),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AdminSection {
    pub listen_address: IpAddr,
    pub port: u16,
}

impl Default for AdminSection {
    fn default() -> Self {
        Self { listen_address: Ipv4Addr::LOCALHOST.into(), port: 3101 }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FilterSection {
    pub enabled: bool,
    pub short_circuit_below_tokens: Budget,
    pub dedup: Dedup,
    pub unfiltered_tools: Globs,
    pub relevance_engine: Option<Engine>,
    pub embedding: EmbeddingSection,
    #[serde(alias = "budget_strategy")]
    pub strategy: Strategy,
    pub progressive_disclosure_enabled: bool,
    pub intent_hint_enabled: bool,
}

impl Default for FilterSection {
    fn default() -> Self {
        Self {
            enabled: true,
            short_circuit_below_tokens: Budget::at_least(500),
            dedup: Dedup::Explicit,
            unfiltered_tools: Globs::default(),
            relevance_engine: None,
            embedding: EmbeddingSection::default(),
            strategy: Strategy::Hybrid,
            progressive_disclosure_enabled: true,
            intent_hint_enabled: true,
        }
    }
}

/// In which sessions text that was already sent is withheld.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Dedup {
    Explicit,
    Always,
    Off,
}
