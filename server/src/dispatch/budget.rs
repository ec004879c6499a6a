//! Keeps each result to its budget, stores what is left out, and counts what is delivered.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use scp_filter::{Budget, Document, Fitted, Method, Query, Retrieval, tokens};
use tokio::sync::Semaphore;

use super::builtin::GET_MORE;
use super::call::Call;
use super::hints;
use crate::caller::{Caller, MaxTokens, Requester, Subject};
use crate::catalog::{Origin, Tool};
use crate::config::{Config, FilterSection};
use crate::protocol::{Code, Json, RpcError, ToolResult};
use crate::search::Search;
use crate::store::{Conversation, Conversations, RequestId, Results, StoredResult};

pub struct Budgets {
    pub fitter: Arc<Fitter>,
    pub conversations: Conversations,
    /// Absent if the filter is off.
    default: Option<Budget>,
    workers: Arc<Semaphore>,
}

/// A result, its call, and who gets it.
pub struct Delivery {
    pub result: ToolResult,
    /// Absent if it passes untouched.
    pub budget: Option<Budget>,
    pub requester: Arc<Requester>,
    pub conversation: Arc<Conversation>,
    pub tool: Arc<Tool>,
    pub arguments: Json,
    pub intent: String,
    /// What else the result tells of.
    pub mentions: Vec<Subject>,
}

impl Budgets {
    pub fn new(config: &Config, search: Arc<Search>) -> Self {
        // More than the cores, so that one huge result doesn't make every other wait.
        let workers = 2 * std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self {
            fitter: Arc::new(Fitter {
                results: Results::new(config.hub.limits.stored_result_bytes.0),
                settings: config.filter.clone(),
                search,
            }),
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
    pub fn of_call(&self, caller: &Caller, call: &Call) -> Option<Budget> {
        let usual = self.of_caller(caller).filter(|_| call.tool.is_filtered)?;
        Some(
            match (
                call.hints.as_ref().ok().and_then(|hints| hints.max_tokens),
                caller.filters.max_tokens,
            ) {
                (Some(asked), Some(MaxTokens::Tokens(ceiling))) => asked.min(ceiling),
                (asked, _) => asked.unwrap_or(usual),
            },
        )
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

    pub async fn deliver(&self, delivery: Delivery) -> Result<ToolResult, RpcError> {
        let Delivery { result, budget, conversation, .. } = &delivery;
        let Conversation { ledger, delivered, .. } = &**conversation;
        if result.is_fitted {
            return Ok(delivery.result);
        }
        let bytes = result.counted_bytes();
        let needs_count = |budget: &Budget| {
            bytes > budget.tokens()
                || ledger.limit.is_some()
                || delivered.as_ref().is_some_and(|log| bytes > log.min_tokens())
        };
        let Some(budget) = budget.filter(needs_count) else {
            ledger.record(tokens::estimate(bytes));
            return Ok(delivery.whole(tokens::estimate(bytes)));
        };
        let (fitter, ledger) = (self.fitter.clone(), ledger.clone());
        self.off_thread(move || ledger.spend(budget, |granted| fitter.fit(delivery, granted))).await
    }

    /// Runs counting and ranking where they can't hold up other clients' small calls.
    pub async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, RpcError> {
        let turn = self.workers.clone().acquire_owned().await;
        let outcome = tokio::task::spawn_blocking(move || (work(), turn).0).await;
        outcome.map_err(|cause| {
            RpcError::new(Code::Internal, format!("The tool ran, but its result was lost: {cause}"))
        })
    }
}

/// The part of the work that blocks.
pub struct Fitter {
    pub results: Results,
    pub settings: FilterSection,
    search: Arc<Search>,
}

impl Fitter {
    pub fn method(&self) -> Method<'_> {
        let FilterSection { strategy, relevance_engine, .. } = self.settings;
        Method {
            strategy,
            engine: relevance_engine.unwrap_or_default(),
            model: self.search.model().map(Arc::as_ref),
        }
    }

    /// Whether the caller can get what a view leaves out.
    pub fn can_fetch(&self, caller: &Caller) -> bool {
        self.settings.progressive_disclosure_enabled && !caller.filters.denies(GET_MORE)
    }

    /// Returns the result to send, with its size.
    pub fn fit(&self, mut delivery: Delivery, budget: Budget) -> (ToolResult, usize) {
        let Delivery { requester, conversation, tool, result, .. } = &delivery;
        let id = RequestId::new(tool.definition.is_read_only() || tool.is_meta());
        let context =
            hints::topic("", &delivery.arguments) + " " + &conversation.recent_topics().join(" ");
        let can_fetch = self.can_fetch(&requester.caller);
        let request = scp_filter::Request {
            request_id: &id.0,
            budget,
            query: Query { intent: &delivery.intent, context: &context },
            method: self.method(),
            retrieval: match can_fetch {
                true => Retrieval::GetMore,
                false if id.is_of_read_only_call() && self.settings.intent_hint_enabled => {
                    Retrieval::CallAgain
                }
                false => Retrieval::Unavailable,
            },
            log: conversation.delivered.as_ref().filter(|_| can_fetch && delivery.may_withhold()),
        };
        let fitted = scp_filter::fit(&result.content(), &request);
        let tokens = fitted.tokens();
        match fitted {
            Fitted::Whole { .. } => {}
            Fitted::TextOnly { addition, .. } => delivery.result.drop_structured(addition),
            Fitted::Trimmed { view, document } => {
                conversation.chunks_fetched.fetch_add(view.chunks, Relaxed);
                delivery.result.replace_text(view.text, &id.0, None);
                return (self.store(delivery, id, document, tokens), tokens);
            }
        }
        (delivery.whole(tokens), tokens)
    }

    /// Stores all of a result's text, and returns its other blocks with the id to fetch it by.
    pub fn set_aside(&self, mut delivery: Delivery) -> (ToolResult, String) {
        let id = RequestId::new(delivery.tool.definition.is_read_only());
        let (document, name) = (Document::new(delivery.result.content().joined()), id.0.clone());
        delivery.result.replace_text(String::new(), &name, None);
        delivery.result.set_blocks(|mut blocks| blocks.split_off(1));
        (self.store(delivery, id, document, 0), name)
    }

    fn store(
        &self,
        delivery: Delivery,
        id: RequestId,
        document: Document,
        delivered: usize,
    ) -> ToolResult {
        let Delivery { result, requester, conversation, tool, arguments, mentions, .. } = delivery;
        conversation.chunks_stored.fetch_add(document.chunk_count(), Relaxed);
        tool.stats
            .tokens_received
            .add(document.estimated_tokens(document.text().len()).max(delivered));
        tool.stats.tokens_delivered.add(delivered);
        let stored = StoredResult {
            document,
            tool: tool.subject.clone(),
            arguments: arguments.detached(),
            mentions,
        };
        if self.settings.progressive_disclosure_enabled {
            self.results.insert(&requester.caller.principal, id, stored);
        }
        result
    }
}

impl Delivery {
    pub fn whole(self, tokens: usize) -> ToolResult {
        self.tool.stats.tokens_received.add(tokens);
        self.tool.stats.tokens_delivered.add(tokens);
        self.result
    }

    /// A repeated failure is news.
    fn may_withhold(&self) -> bool {
        !self.result.is_error() && self.tool.server.origin != Origin::Hub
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
