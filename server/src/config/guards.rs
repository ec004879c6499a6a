//! What protects a server from its callers, and them from it.

use std::num::NonZeroU32;

use serde::Deserialize;

use super::{Limit, Seconds};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RetrySection {
    pub max_attempts: Limit,
    pub initial_delay_ms: u32,
    pub backoff_factor: f32,
    pub retry_on: Vec<RetryOn>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RetryOn {
    Transport,
    Timeout,
}

impl Default for RetrySection {
    fn default() -> Self {
        Self {
            max_attempts: Limit(3),
            initial_delay_ms: 200,
            backoff_factor: 2.0,
            retry_on: vec![RetryOn::Transport, RetryOn::Timeout],
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RateLimitSection {
    pub requests_per_minute: NonZeroU32,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CacheSection {
    pub enabled: bool,
    pub ttl_ms: u32,
    pub max_entries: Limit,
}

impl Default for CacheSection {
    fn default() -> Self {
        Self { enabled: true, ttl_ms: 60_000, max_entries: Limit(256) }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct BreakerSection {
    pub failures: Limit,
    pub probe_secs: Seconds,
}

impl Default for BreakerSection {
    fn default() -> Self {
        Self { failures: Limit(5), probe_secs: Seconds::of(30) }
    }
}
