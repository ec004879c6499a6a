//! How much each tool is used, and what its budget saves.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: impl TryInto<u64>) {
        self.0.fetch_add(amount.try_into().unwrap_or(0), Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Tokens that weren't counted for a budget are estimated.
#[derive(Default)]
pub struct Stats {
    pub calls: Counter,
    pub errors: Counter,
    pub microseconds: Counter,
    pub tokens_received: Counter,
    pub tokens_delivered: Counter,
    pub tokens_fetched_later: Counter,
}
