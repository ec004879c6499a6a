//! Keeps each result to its budget, stores what is left out, and counts what is delivered.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use scp_filter::{Budget, Fitted, Query, Retrieval, tokens};
use tokio::sync::Semaphore;
use tokio::task::JoinError;

use super::builtin::GET_MORE;
use super::hints::{self, Hints};
use crate::caller::{Caller, MaxTokens, Requester};
use crate::catalog::{Origin, Tool};
use crate::config::Config;
use crate::protocol::{Json, RpcError, ToolResult};
use crate::store::{Conversation, Conversations, RequestId, Results, StoredResult};

pub struct Budgets {
    pub results: Arc<Results>,
    pub conversations: Conversations,
    /// Absent if the filter is off.
    default: Option<Budget>,
    workers: Arc<Semaphore>,
}

/// A result's call, and who gets it.
pub struct Delivery {
    pub requester: Arc<Requester>,
    pub conversation: Arc<Conversation>,
    pub tool: Arc<Tool>,
    pub arguments: Json,
    pub intent: String,
}

impl Budgets {
    pub fn new(config: &Config) -> Self {
        // More than the cores, so that one huge result doesn't make every other wait.
        let workers = 2 * std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self {
            results: Arc::new(Results::new(config.hub.limits.stored_result_bytes.0)),
            conversations: Conversations::new(config),
            default: config.filter.enabled.then_some(config.hub.defaults.request_token_budget),
            workers: Arc::new(Semaphore::new(workers)),
        }
    }

    /// Returns the caller's budget for a result, or `None` if its results pass untouched.
    pub fn of_caller(&self, caller: &Caller) -> Option<Budget> {
        match caller.filters.max_tokens {
            Some(MaxTokens::Tokens(budget)) => self.default.map(|_| budget),
            Some(MaxTokens::Off) if !self.conversations.holds_budget_of(caller) => None,
            Some(MaxTokens::Off) | None => self.default,
        }
    }

    /// A model may ask for more than the hub's default, but not for more than its client has set.
    pub fn of_call(&self, caller: &Caller, tool: &Tool, hints: &Hints) -> Option<Budget> {
        let usual = self.of_caller(caller).filter(|_| tool.is_filtered)?;
        Some(match (hints.max_tokens, caller.filters.max_tokens) {
            (Some(asked), Some(MaxTokens::Tokens(ceiling))) => asked.min(ceiling),
            (asked, _) => asked.unwrap_or(usual),
        })
    }

    /// Whether a backend's error surely fits as it is, in which case it is counted.
    pub fn admit_error(&self, caller: &Caller, budget: Option<Budget>, error: &RpcError) -> bool {
        let (ledger, bytes) = (&self.conversations.of(caller).ledger, error.0.written_len());
        let fits = |granted: Budget| bytes <= granted.tokens();
        let Some(budget) = budget else {
            ledger.record(tokens::estimate(bytes));
            return true;
        };
        ledger.spend(budget, |granted| {
            (fits(granted), if fits(granted) { tokens::estimate(bytes) } else { 0 })
        })
    }

    pub async fn deliver(
        &self,
        result: ToolResult,
        budget: Option<Budget>,
        delivery: Delivery,
    ) -> Result<ToolResult, JoinError> {
        if result.is_fitted {
            return Ok(result);
        }
        let Conversation { ledger, delivered, .. } = &*delivery.conversation;
        let bytes = result.counted_bytes();
        let needs_count = |budget: &Budget| {
            bytes > budget.tokens()
                || ledger.limit.is_some()
                || delivered.as_ref().is_some_and(|log| bytes > log.min_tokens())
        };
        let Some(budget) = budget.filter(needs_count) else {
            ledger.record(tokens::estimate(bytes));
            return Ok(result);
        };
        let results = self.results.clone();
        self.off_thread(move || {
            delivery
                .conversation
                .ledger
                .spend(budget, |granted| delivery.fit(result, granted, &results))
        })
        .await
    }

    /// Runs counting and ranking where they can't hold up other clients' small calls.
    pub async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        let turn = self.workers.clone().acquire_owned().await;
        tokio::task::spawn_blocking(move || (work(), turn).0).await
    }
}

impl Delivery {
    /// Returns the result to send, with its size.
    fn fit(
        &self,
        mut result: ToolResult,
        budget: Budget,
        results: &Results,
    ) -> (ToolResult, usize) {
        let read_only = self.tool.definition.is_read_only();
        let id = RequestId::new(read_only);
        let context =
            hints::topic("", &self.arguments) + " " + &self.conversation.recent_topics().join(" ");
        let request = scp_filter::Request {
            request_id: &id.0,
            budget,
            query: Query { intent: &self.intent, context: &context },
            retrieval: match self.requester.caller.filters.denies(GET_MORE) {
                false => Retrieval::GetMore,
                true if read_only => Retrieval::CallAgain,
                true => Retrieval::Unavailable,
            },
            log: self.conversation.delivered.as_ref().filter(|_| self.may_withhold(&result)),
        };
        let fitted = scp_filter::fit(&result.content(), &request);
        let tokens = fitted.tokens();
        match fitted {
            Fitted::Whole { .. } => {}
            Fitted::TextOnly { addition, .. } => result.drop_structured(addition),
            Fitted::Trimmed { view, document } => {
                self.conversation.chunks_stored.fetch_add(document.chunk_count(), Relaxed);
                self.conversation.chunks_fetched.fetch_add(view.chunks, Relaxed);
                result.replace_text(view.text, &id.0, None);
                let stored = StoredResult {
                    document,
                    tool: self.tool.subject.clone(),
                    arguments: self.arguments.detached(),
                };
                results.insert(&self.requester.caller.principal, id, stored);
            }
        }
        (result, tokens)
    }

    /// A repeated failure is news, and a repeat that can't be fetched would be lost.
    fn may_withhold(&self, result: &ToolResult) -> bool {
        !result.is_error()
            && self.tool.server.origin != Origin::Hub
            && !self.requester.caller.filters.denies(GET_MORE)
    }
}

/// Returns the most that any one may take, if all are to fit in `total` and the small stay whole.
pub fn fair_share(sizes: impl Iterator<Item = usize>, total: usize) -> usize {
    let mut sizes: Vec<_> = sizes.collect();
    sizes.sort_unstable();
    let mut left = total;
    for (size, sharers) in sizes.iter().zip((1..=sizes.len()).rev()) {
        if *size > left / sharers {
            return left / sharers;
        }
        left -= size;
    }
    total
}
