//! Makes one result of a batch's, within one budget.
//!
//! Small results stay whole, and the large ones share the rest equally. Each of those is stored
//! under an id of its own.

use scp_filter::{Budget, tokens};
use serde_json::json;

use crate::caller::Caller;
use crate::dispatch::budget::{Delivery, Fitter, fair_share};
use crate::protocol::{Json, Object, ToolResult, clipped, text_block};
use crate::store::Conversation;

/// The most that a heading takes beside its call's id, when it holds a request's id too.
const HEADING_TOKENS: usize = 30;

pub struct Item {
    pub id: String,
    pub state: State,
}

pub enum State {
    Waiting,
    /// With its interim result.
    Asking(Object),
    Done(Box<Delivery>),
    /// With why it couldn't be made.
    Unrun(String),
}

impl State {
    pub fn is_success(&self) -> bool {
        matches!(self, Self::Done(delivery) if !delivery.result.is_error())
    }

    /// A later round may come under narrower filters.
    pub fn hide_unless_visible_to(&mut self, caller: &Caller) {
        if matches!(self, Self::Done(delivery) if !caller.filters.shows(&delivery.tool.subject)) {
            *self = Self::Unrun("It has run, but its tool is now hidden.".into());
        }
    }

    fn word(&self) -> &'static str {
        match self {
            Self::Waiting => "skipped",
            _ if self.is_success() => "ok",
            _ => "error",
        }
    }
}

/// Refuses a batch whose budget couldn't even say what became of each call.
pub fn check_room<'a>(
    ids: impl Iterator<Item = &'a String>,
    budget: Option<Budget>,
) -> Result<(), String> {
    let needed = room_for_headings(ids);
    match budget.map(Budget::tokens).filter(|&tokens| tokens < needed) {
        Some(tokens) => Err(format!(
            "No call was run: this batch needs a budget of {needed} tokens, and has {tokens}. Send fewer calls, or raise max_tokens."
        )),
        None => Ok(()),
    }
}

fn room_for_headings<'a>(ids: impl Iterator<Item = &'a String>) -> usize {
    ids.map(|id| HEADING_TOKENS + id.len()).sum()
}

pub fn even_share(budget: Budget, calls: usize) -> Budget {
    Budget::at_least((budget.tokens() / calls).saturating_sub(2 * HEADING_TOKENS))
}

pub fn join(
    items: Vec<Item>,
    budget: Option<Budget>,
    conversation: &Conversation,
    fitter: &Fitter,
) -> ToolResult {
    let (result, tokens) = match budget {
        Some(budget) => {
            return conversation
                .ledger
                .spend(budget, |granted| within(items, granted.tokens(), fitter));
        }
        None => within(items, usize::MAX, fitter),
    };
    conversation.ledger.record(tokens);
    result
}

/// Returns the result, with its size.
fn within(mut items: Vec<Item>, total: usize, fitter: &Fitter) -> (ToolResult, usize) {
    let count = |text: &str| {
        if total == usize::MAX {
            tokens::estimate(text.len())
        } else {
            tokens::count_within(text, total).unwrap_or(total)
        }
    };
    let sizes: Vec<_> = items
        .iter_mut()
        .map(|item| match &mut item.state {
            State::Done(delivery) => {
                delivery.result.flatten();
                match delivery.budget {
                    Some(_) => delivery.result.content().tokens_within(total).unwrap_or(usize::MAX),
                    None => 0,
                }
            }
            State::Unrun(reason) => count(reason),
            State::Waiting | State::Asking(_) => 0,
        })
        .collect();
    // With room to spare, as clients join the blocks with line breaks.
    let headings: usize = items.iter().map(|item| count(&heading(item)) + 2).sum();
    let mut share = fair_share(sizes.iter().copied(), total.saturating_sub(headings));
    if share < Budget::MIN.tokens() && sizes.iter().any(|&size| size > share) {
        // No view fits, so the headings must have room for the ids to fetch the results by.
        let room = total.saturating_sub(room_for_headings(items.iter().map(|item| &item.id)));
        share = fair_share(sizes.iter().copied(), room).min(Budget::MIN.tokens() - 1);
    }

    let (mut blocks, mut reports, mut spent) = (Vec::new(), Vec::new(), 0);
    let is_error = !items.iter().any(|item| item.state.is_success());
    for (item, size) in items.into_iter().zip(sizes) {
        let mut report = json!({ "call_id": item.id, "status": item.state.word() });
        let mut title = heading(&item);
        let (result, tokens) = match (item.state, Budget::new(share)) {
            (State::Done(delivery), _) if size <= share => {
                let counted = match (delivery.result.is_fitted, delivery.budget) {
                    (true, _) => 0,
                    (false, Some(_)) => size,
                    (false, None) => tokens::estimate(delivery.result.counted_bytes()),
                };
                (delivery.whole(counted), counted)
            }
            // A page has no text of its own to store, and is fetched again as easily.
            (State::Done(delivery), _) if delivery.result.is_fitted => {
                title.insert_str(title.len() - 1, "; its page doesn't fit here");
                (ToolResult::blocks([]), 0)
            }
            (State::Done(delivery), Ok(share)) => fitter.fit(*delivery, share),
            (State::Done(delivery), Err(_)) => {
                let can_fetch = fitter.can_fetch(&delivery.requester.caller);
                let (media, id) = fitter.set_aside(*delivery);
                let place = if can_fetch {
                    format!("; text at scp_get_more request_id={id}")
                } else {
                    "; text left out".into()
                };
                title.insert_str(title.len() - 1, &place);
                (media, 0)
            }
            (State::Unrun(reason), _) if size <= share => (ToolResult::text(reason), size),
            // No token is shorter than a byte.
            (State::Unrun(reason), _) => (ToolResult::text(clipped(&reason, share)), share),
            (State::Waiting | State::Asking(_), _) => (ToolResult::blocks([]), 0),
        };
        if let Some(handle) =
            result.members.object("_meta").and_then(|meta| meta.object("scp/result"))
        {
            report["request_id"] = json!(handle.text("request_id"));
        }
        spent += tokens + count(&title);
        blocks.extend([text_block(title)].into_iter().chain(result.into_blocks()));
        reports.push(report);
    }
    let mut result = ToolResult { is_fitted: true, ..ToolResult::blocks(blocks) };
    result.members.set_within("_meta", "scp/batch", json!(reports));
    if is_error {
        result.members.set("isError", Json::literal("true"));
    }
    (result, spent)
}

fn heading(item: &Item) -> String {
    format!("[call {}: {}]", item.id, item.state.word())
}
