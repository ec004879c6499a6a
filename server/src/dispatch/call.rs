//! `tools/call`: the one path from a client's request to a backend and back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;

use super::budget::Delivery;
use super::gate::{Permit, Refused};
use super::hints::{self, Hints};
use super::{Dispatcher, GET_MORE, HookedCall, Mirrored, gate};
use crate::backend::{Context, Failure};
use crate::caller::{Caller, Requester};
use crate::catalog::{Origin, Snapshot, Tool};
use crate::protocol::{Json, Object, Request, RpcError, ToolResult, clipped, input, mirror};

const SIGNATURE_TOKENS: usize = 200;

/// A call to a tool that the caller can see, however it was named.
pub(super) struct Call {
    pub tool: Arc<Tool>,
    /// Without the hints.
    pub arguments: Json,
    pub hints: Result<Hints, String>,
    /// Whether it came through a meta tool, where a backend's error is for the model to read.
    pub is_inner: bool,
}

impl Call {
    pub fn admit(&self, caller: &Caller) -> Result<Permit<'_>, Refused> {
        let hints = self.hints.as_ref().map_err(|reason| Refused::Hints(reason.clone()))?;
        gate::admit(caller, &self.tool, &self.arguments, hints)
    }
}

impl Dispatcher {
    pub(super) async fn call_tool(
        &self,
        request: &Request,
        requester: &Arc<Requester>,
        mirrored: Option<&Mirrored>,
    ) -> Result<Object, RpcError> {
        let arguments = arguments_of(&request.params)?;
        let tool = self.resolve(&requester.caller, &request.params.required("name")?).await?;
        mirrored
            .map(|mirrored| self.check_mirrored(mirrored, &tool, &arguments, requester))
            .transpose()?;
        let call = self.call_of(tool, arguments);
        let delivery = match call.tool.is_meta() {
            true => Box::pin(self.run_meta(call, request, requester)).await?,
            false => self.execute(call, request, requester).await?,
        };
        self.budgets.deliver(delivery).await.map(|result| result.members)
    }

    pub(super) fn call_of(&self, tool: Arc<Tool>, mut arguments: Json) -> Call {
        let hints = Hints::take(&mut arguments).map(|hints| self.heeded(hints));
        Call { hints, tool, arguments, is_inner: false }
    }

    /// Leave to write markers isn't about the budget, and holds even where hints are off.
    pub(super) fn heeded(&self, hints: Hints) -> Hints {
        match self.budgets.fitter.settings.intent_hint_enabled {
            true => hints,
            false => Hints { allow_markers: hints.allow_markers, ..Hints::default() },
        }
    }

    /// Takes a call through the gate to its result, which is yet to be fitted.
    pub(super) async fn execute(
        &self,
        call: Call,
        request: &Request,
        requester: &Arc<Requester>,
    ) -> Result<Delivery, RpcError> {
        let (caller, tool) = (&requester.caller, &call.tool);
        let mut result = match call.admit(caller) {
            Ok(permit) => self.forward(permit, &call, request, requester).await?,
            Err(refused) => ToolResult::error(refused.to_string()),
        };
        self.qualify_links(&mut result, tool, caller);
        let delivery = self.delivery(result, call, requester);
        delivery.conversation.note(|| hints::topic(&delivery.intent, &delivery.arguments));
        self.note_use(&delivery);
        Ok(delivery)
    }

    pub(super) fn delivery(
        &self,
        mut result: ToolResult,
        call: Call,
        requester: &Arc<Requester>,
    ) -> Delivery {
        result.adapt_to(requester.revision);
        Delivery {
            result,
            budget: self.budgets.of_call(&requester.caller, &call),
            conversation: self.budgets.conversations.of(&requester.caller),
            requester: requester.clone(),
            tool: call.tool,
            arguments: call.arguments,
            intent: call.hints.unwrap_or_default().intent,
            mentions: Vec::new(),
        }
    }

    /// Sends an admitted call through the hooks to its backend.
    async fn forward(
        &self,
        permit: Permit<'_>,
        call: &Call,
        request: &Request,
        requester: &Arc<Requester>,
    ) -> Result<ToolResult, RpcError> {
        let Call { tool, arguments, .. } = call;
        let hooks = if tool.server.origin == Origin::Hub { &[] } else { &self.hooks[..] };
        let mut hooked = HookedCall {
            requester: requester.clone(),
            tool: tool.clone(),
            arguments: arguments.clone(),
        };
        if let Err(reason) = hooked.before(hooks).await {
            return Ok(ToolResult::error(reason));
        }
        let (budget, started) = (self.budgets.of_call(&requester.caller, call), Instant::now());
        let outcome =
            permit.send(hooked.arguments.clone(), request, Context::new(requester, budget)).await;
        let outcome = match outcome {
            Ok(result) if input::is_required(&result) => return Ok(ToolResult::interim(result)),
            outcome => outcome
                .map(ToolResult::from_members)
                .map_err(|failure| with_signature_in_error(failure, call)),
        };
        tool.stats.calls.add(1);
        tool.stats.microseconds.add(started.elapsed().as_micros());
        tool.stats.errors.add(outcome.as_ref().map_or(true, ToolResult::is_error));
        let mut result = match outcome {
            Ok(mut result) => {
                result.is_fitted = tool.server.origin == Origin::Hub
                    && tool.name() == GET_MORE
                    && !result.is_error();
                result.strip(&tool.server.stripped_fields);
                if let Some(advice) = result.is_error().then(|| expected_signature(call)).flatten()
                {
                    result.add_text(advice);
                }
                result
            }
            // Hooks and models see only results, so for them only what a client acts on stays an
            // error.
            Err(Failure::Refused(error))
                if ((hooks.is_empty() && !call.is_inner) || error.is_for_client())
                    && self.budgets.admit_error(&requester.caller, budget, &error) =>
            {
                return Err(error);
            }
            Err(failure) => failure_result(failure, tool),
        };
        hooked.after(hooks, &mut result).await;
        Ok(result)
    }

    /// A proxy in front of the hub may have routed or admitted the call by these headers. A client
    /// that wasn't shown the schema can't know to send them.
    fn check_mirrored(
        &self,
        mirrored: &Mirrored,
        tool: &Tool,
        arguments: &Json,
        requester: &Requester,
    ) -> Result<(), RpcError> {
        for parameter in tool.definition.mirrored.iter().flat_map(|all| all.iter()) {
            let (name, in_body) = (parameter.header.as_str(), parameter.value_in(arguments));
            let sent = mirrored.iter().find(|(header, _)| header == name);
            if sent.is_some() || (in_body.is_some() && self.lists_schema_of(tool, requester)) {
                mirror::expect(
                    name,
                    sent.and_then(|(_, value)| value.as_deref()),
                    &in_body.unwrap_or_default(),
                )?;
            }
        }
        Ok(())
    }

    pub(super) async fn resolve(&self, caller: &Caller, name: &str) -> Result<Arc<Tool>, RpcError> {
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

/// Schemas are often wrong, so arguments are judged only once their call has failed.
fn expected_signature(Call { tool, arguments, .. }: &Call) -> Option<String> {
    let signature =
        Some(tool.definition.signature()).filter(|signature| signature.is_broken_by(arguments))?;
    Some(format!(
        "The arguments don't fit the tool's schema. Expected: {}{}",
        tool.name(),
        signature.line(SIGNATURE_TOKENS)
    ))
}

fn with_signature_in_error(failure: Failure, call: &Call) -> Failure {
    let Failure::Refused(error) = failure else { return failure };
    Failure::Refused(match expected_signature(call) {
        Some(advice) => error.clone().with("message", Json::string(format!("{error}\n{advice}"))),
        None => error,
    })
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
        Failure::Refused(error) => format!("{who} answered with an error: {}", error.with_data()),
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
