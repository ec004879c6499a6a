//! The hub's own tools.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::str::FromStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use schemars::JsonSchema;
use scp_filter::{Method, Selection, Selector, Strategy};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::{Dispatcher, gate, hints};
use crate::backend::Context;
use crate::backend::local::{Extract, FromStates, Invocation, LocalTools, States};
use crate::caller::Caller;
use crate::catalog::Origin;
use crate::protocol::{Revision, ToolResult, clipped};
use crate::store::RequestId;
use crate::{State, tool};

pub const GET_MORE: &str = "scp_get_more";
pub const SCHEMA: &str = "scp_schema";

pub fn own_tools(dispatcher: &Arc<Dispatcher>) -> Result<LocalTools, String> {
    let mut states = States::new();
    // Weak, since the dispatcher's catalog holds these tools.
    states.insert(Arc::downgrade(dispatcher));
    LocalTools::new(&["scp::hub"], Arc::new(states))
}

struct Core(Arc<Dispatcher>);

impl Extract<()> for Core {
    fn extract(invocation: &Invocation) -> Result<Self, String> {
        let State(dispatcher) = State::<Weak<Dispatcher>>::from_states(&invocation.states)?;
        dispatcher.upgrade().map(Self).ok_or_else(|| "The hub has stopped.".to_owned())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GetMore {
    request_id: String,
    /// Where to start, as a gap marker or the last page names it. Default 0.
    #[serde(default, deserialize_with = "text_or_number")]
    offset: Option<usize>,
    /// The most chunks or matches to return.
    #[serde(default, deserialize_with = "text_or_number")]
    limit: Option<usize>,
    /// Return the parts that best match these words.
    query: Option<String>,
    /// Return the lines that match this regular expression.
    grep: Option<String>,
    /// Return these lines, such as "120-180".
    #[serde(default, deserialize_with = "text_or_number")]
    lines: Option<String>,
    /// Return what this JSONPath selects.
    path: Option<String>,
}

/// Models put numbers in quotes, and leave them off a single line's number.
fn text_or_number<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    value: D,
) -> Result<Option<T>, D::Error> {
    let text = match Value::deserialize(value)? {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    };
    (!text.is_empty()).then(|| text.parse().map_err(serde::de::Error::custom)).transpose()
}

impl GetMore {
    fn selector<'a>(&'a self, method: Method<'a>) -> Result<Selector<'a>, String> {
        // Models fill optional arguments with empty strings.
        let given = |text: &'a Option<String>| text.as_deref().filter(|text| !text.is_empty());
        let query = given(&self.query)
            .map(|query| Selector::Query(query, Method { strategy: Strategy::TopK, ..method }));
        let others = [
            given(&self.grep).map(Selector::Grep),
            given(&self.lines).map(Selector::Lines),
            given(&self.path).map(Selector::Path),
        ];
        match query.into_iter().chain(others.into_iter().flatten()).collect::<Vec<_>>()[..] {
            [] => Ok(Selector::All),
            [only] => Ok(only),
            _ => Err("Give at most one of query, grep, lines and path.".to_owned()),
        }
    }
}

/// Get more of a result that came as a partial view: exact pages, or by query, grep, lines or path.
#[tool(group = "scp::hub", read_only)]
async fn scp_get_more(
    Core(hub): Core,
    context: Context,
    wanted: GetMore,
) -> Result<ToolResult, String> {
    let caller = context.caller();
    let id = RequestId(wanted.request_id.trim().to_owned());
    let stored = hub
        .budgets
        .fitter
        .results
        .get(&caller.principal, &id)
        .filter(|stored| gate::may_fetch(caller, stored));
    let stored = stored.ok_or_else(|| match id.is_of_read_only_call() {
        true => "This request_id is unknown or has expired, and retrying won't help. Call the original tool again.",
        false => "This request_id is unknown or has expired, and retrying won't help. The original call has run: don't repeat it for its output, since it may have had an effect.",
    })?;

    let conversation = hub.budgets.conversations.of(caller);
    let source = hub.catalog.current().tools.get(&stored.tool.name).cloned();
    let fitter = hub.budgets.fitter.clone();
    let page = hub.budgets.off_thread(move || {
        let selector = wanted.selector(fitter.method())?;
        let limit = wanted.limit.and_then(NonZeroUsize::new);
        let view =
            conversation.ledger.spend(context.budget.unwrap_or(hints::MAX_TOKENS), |budget| {
                let selection = Selection {
                    request_id: &id.0,
                    budget,
                    selector,
                    offset: wanted.offset.unwrap_or(0),
                    limit,
                };
                let view = scp_filter::retrieve(&stored.document, &selection);
                let tokens = view.as_ref().map_or(0, |view| view.tokens);
                (view, tokens)
            });
        let view = view
            .map_err(|error| format!("Invalid arguments: {}", clipped(&error.to_string(), 400)))?;
        conversation.chunks_fetched.fetch_add(view.chunks, Relaxed);
        source.inspect(|tool| tool.stats.tokens_fetched_later.add(view.tokens));
        let mut page = ToolResult::blocks([]);
        page.replace_text(view.text, &id.0, view.next_offset);
        Ok(page)
    });
    page.await.map_err(|error| error.to_string())?
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Schema {
    tool_name: String,
}

/// Get a tool's whole input schema. Do so before calling one that is listed without parameters.
#[tool(group = "scp::hub", read_only)]
async fn scp_schema(
    Core(hub): Core,
    caller: Caller,
    Schema { tool_name }: Schema,
) -> Result<String, String> {
    Ok(hub.find_by_any_name(&caller, &tool_name, None).await?.definition.input_schema.to_string())
}

/// Show the hub's version, and its servers with their state and number of tools.
#[tool(group = "scp::hub", read_only)]
async fn scp_info(Core(hub): Core, caller: Caller) -> Value {
    let catalog = hub.catalog.current();
    let servers = gate::visible_servers(&catalog, &caller).map(|(member, tools)| {
        json!({ "name": member.server.name, "state": member.health, "tools": tools })
    });
    let tools =
        gate::visible_tools(&catalog, &caller).filter(|tool| tool.server.origin != Origin::Hub);
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "protocol_versions": Revision::names(),
        "extensions": [],
        "servers": servers.collect::<Vec<_>>(),
        "tools": tools.count(),
    })
}

/// Show this session's token budget and what it has spent.
#[tool(group = "scp::hub", read_only)]
async fn scp_budget(Core(hub): Core, caller: Caller) -> Value {
    let conversation = hub.budgets.conversations.of(&caller);
    let (total, spent) = (conversation.ledger.limit, conversation.ledger.spent());
    json!({
        "budget_total": total,
        "budget_remaining": total.map(|total| total.saturating_sub(spent)),
        "tokens_spent": spent,
        "request_token_budget": hub.budgets.of_caller(&caller).map(|budget| budget.tokens()),
        "strategy": hub.budgets.fitter.settings.strategy,
        "chunks_stored": conversation.chunks_stored.load(Relaxed),
        "chunks_fetched": conversation.chunks_fetched.load(Relaxed),
    })
}

/// Refill this session's token budget, and forget which text it has been sent.
#[tool(group = "scp::hub")]
async fn scp_budget_reset(Core(hub): Core, caller: Caller) -> Result<&'static str, &'static str> {
    if hub.budgets.conversations.holds_budget_of(&caller) {
        return Err("This profile's budget can't be reset. It refills by itself in time.");
    }
    hub.budgets.conversations.of(&caller).reset();
    Ok("The budget is reset.")
}
