//! `tool_tool` and its read-only twin, through which all other tools are found and called.

mod arguments;
mod batch;
mod content;
mod definition;
mod find;
mod joined;
mod report;

use std::sync::Arc;

use arguments::Arguments;
pub use batch::Batches;
use definition::MODES;
pub use definition::{listing, meta_definitions};

use super::Dispatcher;
use super::budget::Delivery;
use super::call::Call;
use super::hints::Hints;
use crate::caller::{Caller, Requester, Subject};
use crate::catalog::Tool;
use crate::protocol::{Json, Request, RpcError, ToolResult, clipped, nests_deeper_than};

pub const TOOL_TOOL: &str = "tool_tool";
pub const TOOL_TOOL_READ: &str = "tool_tool_read";

const ARGUMENTS: [&str; 14] = [
    "mode",
    "query",
    "tool_filter",
    "upstream_filter",
    "page",
    "page_size",
    "tool_name",
    "tool_args",
    "upstream_hint",
    "calls",
    "batch_mode",
    "intent",
    "max_tokens",
    "uri",
];

/// One call of a meta tool.
struct Errand<'a> {
    hub: &'a Dispatcher,
    request: &'a Request,
    requester: &'a Arc<Requester>,
    /// With `intent` and `max_tokens` in its hints.
    outer: &'a Call,
    arguments: Arguments,
}

enum Outcome {
    /// The hub's own answer, and what it tells of.
    Answer(ToolResult, Vec<Subject>),
    /// Another tool's result.
    Relayed(Box<Delivery>),
}

impl Outcome {
    fn text(text: String, mentions: Vec<Subject>) -> Self {
        Self::Answer(ToolResult::text(text), mentions)
    }
}

enum Fault {
    /// For the model, which can mend its call.
    Usage(String),
    Protocol(RpcError),
}

impl From<String> for Fault {
    fn from(reason: String) -> Self {
        Self::Usage(reason)
    }
}

impl From<RpcError> for Fault {
    fn from(error: RpcError) -> Self {
        Self::Protocol(error)
    }
}

impl Dispatcher {
    pub(super) async fn run_meta(
        &self,
        mut call: Call,
        request: &Request,
        requester: &Arc<Requester>,
    ) -> Result<Delivery, RpcError> {
        let outcome = async {
            call.admit(&requester.caller).map_err(|refused| refused.to_string())?;
            let arguments = Arguments::new(&call.arguments, &ARGUMENTS)?;
            call.hints = Ok(self
                .heeded(arguments.hints()?)
                .or(call.hints.as_ref().map_err(String::clone)?));
            Errand { hub: self, request, requester, outer: &call, arguments }.run().await
        };
        let (result, mentions) = match outcome.await {
            Ok(Outcome::Relayed(delivery)) => return Ok(*delivery),
            Ok(Outcome::Answer(result, mentions)) => (result, mentions),
            Err(Fault::Usage(reason)) => (ToolResult::error(reason), Vec::new()),
            Err(Fault::Protocol(error)) => return Err(error),
        };
        Ok(Delivery { mentions, ..self.delivery(result, call, requester) })
    }
}

impl Errand<'_> {
    async fn run(&self) -> Result<Outcome, Fault> {
        let mode =
            self.arguments.required("mode", r#"{"mode": "list", "query": "read a file"}"#)?;
        match mode.as_str() {
            "call" => {
                let call = self.inner_call(&self.arguments).await?;
                Ok(Outcome::Relayed(Box::new(
                    self.hub.execute(call, self.request, self.requester).await?,
                )))
            }
            "list" => self.list().await,
            "describe" => {
                let tool = self.named_tool(&self.arguments).await?;
                Ok(Outcome::text(
                    Json::from(tool.definition.whole(tool.name())).to_string(),
                    vec![tool.subject.clone()],
                ))
            }
            "call_batch" => self.call_batch().await,
            "status" => self.status().await,
            "metrics" => self.metrics(),
            "list_resources" => self.list_resources().await,
            "read_resource" => self.read_resource().await,
            "list_prompts" => self.list_prompts().await,
            "get_prompt" => self.get_prompt().await,
            other => Err(format!(
                "Unknown mode {:?}. Use one of: {}.",
                clipped(other, 64),
                MODES.join(", ")
            )
            .into()),
        }
    }

    fn caller(&self) -> &Caller {
        &self.requester.caller
    }

    fn is_read_only(&self) -> bool {
        self.outer.tool.definition.is_read_only()
    }

    async fn named_tool(&self, arguments: &Arguments) -> Result<Arc<Tool>, String> {
        let name =
            arguments.required("tool_name", r#"{"tool_name": "server__tool", "tool_args": {}}"#)?;
        let tool = self
            .hub
            .find_by_any_name(self.caller(), &name, arguments.text("upstream_hint")?.as_deref())
            .await?;
        if tool.is_meta() {
            return Err(format!(
                "{} can't be reached through itself. Name the tool that you want.",
                tool.name()
            ));
        }
        if self.is_read_only() && !tool.definition.is_read_only() {
            return Err(format!(
                "{} isn't marked read-only, so it needs {TOOL_TOOL}.",
                tool.name()
            ));
        }
        Ok(tool)
    }

    async fn inner_call(&self, arguments: &Arguments) -> Result<Call, String> {
        let (tool_args, beside) = (arguments.tool_args()?, self.hub.heeded(arguments.hints()?));
        // As a string, they have passed the transport's check unseen.
        if nests_deeper_than(tool_args.as_str(), self.hub.max_nesting) {
            return Err(format!("tool_args nests deeper than {} levels.", self.hub.max_nesting));
        }
        let call = self.hub.call_of(self.named_tool(arguments).await?, tool_args);
        let outer = self.outer.hints.as_ref().map_err(String::clone)?;
        Ok(Call {
            hints: call.hints.map(|inside: Hints| inside.or(&beside).or(outer)),
            is_inner: true,
            ..call
        })
    }
}
