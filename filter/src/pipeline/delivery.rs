//! Remembers what a conversation has been sent, so that it isn't sent twice.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Content, Span};

/// Forgetting is safe: the text is only sent again.
const MAX_SPANS: usize = 4096;

const WHOLE: Span = 0..usize::MAX;

/// The parts of recent results that one conversation has been sent.
#[derive(Debug)]
pub struct DeliveryLog {
    sent: Mutex<VecDeque<(u128, Span)>>,
    min_tokens: usize,
}

impl DeliveryLog {
    /// Returns an empty log. Results of up to `min_tokens` are repeated all the same, since a
    /// notice would save little.
    pub fn new(min_tokens: usize) -> Self {
        Self { sent: Mutex::default(), min_tokens }
    }

    /// Returns the size up to which a result is never withheld.
    pub fn min_tokens(&self) -> usize {
        self.min_tokens
    }

    /// Forgets everything.
    pub fn clear(&self) {
        self.sent().clear();
    }

    fn sent(&self) -> MutexGuard<'_, VecDeque<(u128, Span)>> {
        self.sent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What has been sent of one result. With no log, that is nothing.
#[derive(Default)]
pub(super) struct Seen<'a> {
    entry: Option<(&'a DeliveryLog, u128)>,
    spans: Vec<Span>,
}

impl<'a> Seen<'a> {
    pub fn in_log(log: Option<&'a DeliveryLog>, content: &Content<'_>) -> Self {
        let Some(log) = log else { return Self::default() };
        let fingerprint = content.fingerprint();
        let sent = log.sent();
        let spans = sent.iter().filter(|(of, _)| *of == fingerprint).map(|(_, span)| span.clone());
        Self { entry: Some((log, fingerprint)), spans: spans.collect() }
    }

    pub fn covers(&self, span: &Span) -> bool {
        self.spans.iter().any(|seen| seen.start <= span.start && span.end <= seen.end)
    }

    /// Whether a result of this size has been sent whole, and is worth withholding.
    pub fn is_repeat(&self, tokens: usize) -> bool {
        self.entry.is_some_and(|(log, _)| tokens > log.min_tokens) && self.covers(&WHOLE)
    }

    pub fn record_whole(&self) {
        self.record([WHOLE]);
    }

    pub fn record(&self, spans: impl IntoIterator<Item = Span>) {
        let Some((log, fingerprint)) = self.entry else { return };
        let mut sent = log.sent();
        sent.extend(
            spans.into_iter().filter(|span| !self.covers(span)).map(|span| (fingerprint, span)),
        );
        let excess = sent.len().saturating_sub(MAX_SPANS);
        sent.drain(..excess);
    }
}
