//! `tools/call`: the one path from a client's request to a backend and back.

use std::sync::Arc;

use scp_filter::Budget;
use tokio_util::sync::CancellationToken;
use unicase::UniCase;

use super::budget::Delivery;
use super::gate::{Permit, Refused};
use super::hints::{self, Hints};
use super::{Dispatcher, Exchange, gate};
use crate::backend::{BackendError, Context, Failure, Outbox, ProgressRoute};
use crate::caller::Caller;
use crate::catalog::{Origin, Snapshot, Tool};
use crate::protocol::{Code, Json, Object, Request, Revision, RpcError, ToolResult, clipped, meta};

impl Dispatcher {
    pub(super) async fn call_tool(
        &self,
        request: Request,
        exchange: Exchange,
        revision: Revision,
    ) -> Result<Object, RpcError> {
        let caller = Arc::new(exchange.caller);
        let mut arguments = arguments_of(&request.params)?;
        let tool = self.resolve(&caller, &request.params).await?;
        let (hints, unreadable) = match Hints::take(&mut arguments) {
            Ok(hints) => (hints, None),
            Err(reason) => (Hints::default(), Some(Refused::Hints(reason))),
        };
        let budget = self.budgets.of_call(&caller, &tool, &hints);

        let admitted = match unreadable {
            Some(refused) => Err(refused),
            None => gate::admit(&caller, &tool, &arguments, &hints),
        };
        let mut result = match admitted {
            Ok(permit) => match forward(permit, request, exchange.outbox, &caller, budget).await {
                Ok(result) => result,
                Err(BackendError(Failure::Refused(error)))
                    if self.budgets.admit_error(&caller, budget, &error) =>
                {
                    return Err(error);
                }
                Err(BackendError(failure)) => failure_result(failure, &tool),
            },
            Err(refused) => ToolResult::error(refused.to_string()),
        };
        if result.requires_input() && !revision.is_modern() {
            result = ToolResult::error(format!(
                "{} needs further input, which the hub can't relay to this client.",
                tool.name()
            ));
        }
        result.adapt_to(revision);

        let conversation = self.budgets.conversations.of(&caller);
        conversation.note(|| hints::topic(&hints.intent, &arguments));
        let delivery = Delivery { caller, conversation, tool, arguments, intent: hints.intent };
        let delivered = self.budgets.deliver(result, budget, delivery).await;
        delivered.map(|result| result.members).map_err(|cause| {
            RpcError::new(Code::Internal, format!("The tool ran, but its result was lost: {cause}"))
        })
    }

    async fn resolve(&self, caller: &Caller, params: &Object) -> Result<Arc<Tool>, RpcError> {
        let name = params
            .text("name")
            .ok_or_else(|| RpcError::invalid_params("params.name must be a string"))?;
        let find = |catalog: &Snapshot| gate::find(catalog, caller, &name);
        let find_for_good =
            |catalog: &Snapshot| find(catalog).filter(|tool| catalog.has_final_name(tool));
        if let Some(tool) = find_for_good(&self.catalog.current()) {
            return Ok(tool);
        }
        Box::pin(self.await_servers(|catalog| find_for_good(catalog).is_some())).await;
        find(&self.catalog.current()).ok_or_else(|| {
            RpcError::invalid_params(format!("Unknown tool: {}", clipped(&name, 128)))
        })
    }
}

/// Returns the arguments, having made sure that a backend can't read another call than the gate.
fn arguments_of(params: &Object) -> Result<Json, RpcError> {
    // Go servers match keys in any case, and parsers differ on which duplicate counts.
    for checked in ["name", "arguments"] {
        let spellings =
            params.members().filter(|(key, _)| UniCase::new(*key) == UniCase::new(checked));
        if spellings.count() > usize::from(params.get(checked).is_some()) {
            return Err(RpcError::invalid_params(format!(
                "params must spell \"{checked}\" in lower case, and once"
            )));
        }
    }
    match params.get("arguments").filter(|arguments| arguments.as_str() != "null") {
        None => Ok(Json::literal("{}")),
        Some(arguments) if arguments.is_object() => Ok(arguments.clone()),
        Some(_) => Err(RpcError::invalid_params("params.arguments must be an object")),
    }
}

/// Sends the call on, without what is between the client and the hub.
async fn forward(
    permit: Permit<'_>,
    request: Request,
    outbox: Option<Outbox>,
    caller: &Arc<Caller>,
    budget: Option<Budget>,
) -> Result<ToolResult, BackendError> {
    let Request { mut params, meta: mut request_meta, .. } = request;
    // A task's result would come later, past the budget. The hub offers no tasks, so the call runs
    // plainly.
    params.remove("task");
    for key in
        [meta::PROTOCOL_VERSION, meta::CLIENT_CAPABILITIES, meta::CLIENT_INFO, meta::LOG_LEVEL]
    {
        request_meta.remove(key);
    }
    let token = request_meta.remove(meta::PROGRESS_TOKEN);
    let progress =
        token.zip(outbox).map(|(token, outbox)| Arc::new(ProgressRoute { token, outbox }));
    let context = Context {
        caller: caller.clone(),
        progress: progress.as_ref().map(Arc::downgrade).unwrap_or_default(),
        cancellation: CancellationToken::new(),
        budget,
    };
    permit.send(params, request_meta, context).await
}

/// Tells the model of a backend's failure.
fn failure_result(failure: Failure, tool: &Tool) -> ToolResult {
    let who = match tool.server.origin {
        Origin::Backend => format!("Server {:?}", tool.server.name),
        Origin::Hub | Origin::App => format!("Tool {}", tool.name()),
    };
    ToolResult::error(match failure {
        // Clients show errors to the model too, and only a result can be trimmed and stored.
        Failure::Refused(error) => {
            let data = error.0.get("data").map(|data| format!("\n{data}")).unwrap_or_default();
            format!("{who} answered with an error: {error}{data}")
        }
        Failure::Unanswered(cause) if !tool.definition.is_read_only() => {
            format!("{who} gave no answer, so the call may or may not have taken effect: {cause}")
        }
        Failure::Unanswered(cause) | Failure::Other(cause) => format!("{who} failed: {cause}"),
    })
}
