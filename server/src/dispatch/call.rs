//! `tools/call`: the one path from a client's request to a backend and back.

use std::sync::Arc;
use std::time::Duration;

use scp_filter::Budget;
use serde_json::json;

use super::budget::Delivery;
use super::gate::{Permit, Refused};
use super::hints::{self, Hints};
use super::{Dispatcher, HookedCall, Mirrored, gate};
use crate::backend::{Context, Failure};
use crate::caller::{Caller, Requester};
use crate::catalog::{Origin, Snapshot, Tool};
use crate::protocol::{Code, Json, Object, Request, RpcError, ToolResult, clipped, input, mirror};

impl Dispatcher {
    pub(super) async fn call_tool(
        &self,
        request: &Request,
        requester: &Arc<Requester>,
        mirrored: Option<&Mirrored>,
    ) -> Result<Object, RpcError> {
        let caller = &requester.caller;
        let mut arguments = arguments_of(&request.params)?;
        let tool = self.resolve(caller, &request.params.required("name")?).await?;
        mirrored.map(|mirrored| check_mirrored(mirrored, &tool, &arguments)).transpose()?;
        let (hints, unreadable) = match Hints::take(&mut arguments) {
            Ok(hints) => (hints, None),
            Err(reason) => (Hints::default(), Some(Refused::Hints(reason))),
        };
        let budget = self.budgets.of_call(caller, &tool, &hints);

        let admitted =
            unreadable.map_or_else(|| gate::admit(caller, &tool, &arguments, &hints), Err);
        let mut result = match admitted {
            Ok(permit) => {
                let call = HookedCall {
                    requester: requester.clone(),
                    tool: tool.clone(),
                    arguments: arguments.clone(),
                };
                self.forward(permit, call, request, budget).await?
            }
            Err(refused) => ToolResult::error(refused.to_string()),
        };
        if input::is_required(&result.members) {
            return Ok(result.members);
        }
        self.qualify_links(&mut result, &tool, caller);
        result.adapt_to(requester.revision);

        let conversation = self.budgets.conversations.of(caller);
        conversation.note(|| hints::topic(&hints.intent, &arguments));
        let delivery = Delivery {
            requester: requester.clone(),
            conversation,
            tool,
            arguments,
            intent: hints.intent,
        };
        let delivered = self.budgets.deliver(result, budget, delivery).await;
        delivered.map(|result| result.members).map_err(|cause| {
            RpcError::new(Code::Internal, format!("The tool ran, but its result was lost: {cause}"))
        })
    }

    /// Sends an admitted call through the hooks to its backend.
    async fn forward(
        &self,
        permit: Permit<'_>,
        mut call: HookedCall,
        request: &Request,
        budget: Option<Budget>,
    ) -> Result<ToolResult, RpcError> {
        let hooks = if call.tool.server.origin == Origin::Hub { &[] } else { &self.hooks[..] };
        if let Err(reason) = call.before(hooks).await {
            return Ok(ToolResult::error(reason));
        }
        let context = Context::new(&call.requester, budget);
        let mut result = match permit.send(call.arguments.clone(), request, context).await {
            Ok(result) if input::is_required(&result) => {
                return Ok(ToolResult::from_members(input::interim_part(result)));
            }
            Ok(result) => ToolResult::from_members(result),
            // A hook sees only results, so with one, only what a client acts on stays an error.
            Err(Failure::Refused(error))
                if (hooks.is_empty()
                    || error.is(Code::MissingCapability)
                    || error.is(Code::UrlElicitationRequired))
                    && self.budgets.admit_error(call.caller(), budget, &error) =>
            {
                return Err(error);
            }
            Err(failure) => failure_result(failure, &call.tool),
        };
        call.after(hooks, &mut result).await;
        Ok(result)
    }

    async fn resolve(&self, caller: &Caller, name: &str) -> Result<Arc<Tool>, RpcError> {
        let find = |catalog: &Snapshot| gate::find(catalog, caller, name);
        let find_for_good =
            |catalog: &Snapshot| find(catalog).filter(|tool| catalog.has_final_name(tool));
        if let Some(tool) = find_for_good(&self.catalog.current()) {
            return Ok(tool);
        }
        self.catalog.wake(Some(name));
        Box::pin(self.catalog.settled(|catalog| find_for_good(catalog).is_some())).await;
        find(&self.catalog.current()).ok_or_else(|| {
            RpcError::invalid_params(format!("Unknown tool: {}", clipped(name, 128)))
        })
    }
}

fn arguments_of(params: &Object) -> Result<Json, RpcError> {
    gate::check_spelling(params, "name")?;
    gate::check_spelling(params, "arguments")?;
    match params.get("arguments").filter(|arguments| arguments.as_str() != "null") {
        None => Ok(Json::literal("{}")),
        Some(arguments) if arguments.is_object() => Ok(arguments.clone()),
        Some(_) => Err(RpcError::invalid_params("params.arguments must be an object")),
    }
}

/// A proxy in front of the hub may have routed or admitted the call by these headers.
fn check_mirrored(mirrored: &Mirrored, tool: &Tool, arguments: &Json) -> Result<(), RpcError> {
    for parameter in tool.definition.mirrored.iter().flat_map(|all| all.iter()) {
        let name = parameter.header.as_str();
        let sent = mirrored.iter().find(|(header, _)| header == name);
        match (sent, parameter.value_in(arguments)) {
            (None, None) => {}
            (sent, in_body) => mirror::expect(
                name,
                sent.and_then(|(_, value)| value.as_deref()),
                &in_body.unwrap_or_default(),
            )?,
        }
    }
    Ok(())
}

pub(super) fn retry_after(wait: Duration) -> Json {
    json!({ "retryAfterSeconds": wait.as_millis().div_ceil(1000).max(1) }).into()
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
        Failure::Later(cause, wait) => {
            let wait = retry_after(wait);
            let mut result =
                ToolResult::error(format!("{who} {cause}, so the call was not sent. {wait}"));
            result.members.set_within("_meta", "scp/retry", wait);
            return result;
        }
        Failure::Unanswered(_) | Failure::TimedOut(_) if !tool.definition.is_read_only() => {
            format!("{who} gave no answer, so the call may or may not have taken effect: {failure}")
        }
        Failure::Unsent(cause) => {
            format!("{who} is unavailable, so the call was not sent: {cause}")
        }
        failure => format!("{who} failed: {failure}"),
    })
}
