//! The checks that every use of a tool passes, written once.

use std::sync::Arc;

use scp_filter::rules::Refusal;

use super::hints::Hints;
use crate::backend::{BackendError, Context, ToolCall};
use crate::caller::Caller;
use crate::catalog::{Snapshot, Tool};
use crate::protocol::{Json, Object, ToolResult};
use crate::store::StoredResult;

pub fn visible_tools<'a>(
    catalog: &'a Snapshot,
    caller: &'a Caller,
) -> impl Iterator<Item = &'a Arc<Tool>> {
    catalog.tools.values().filter(|tool| caller.filters.shows(&tool.subject))
}

/// Returns nothing for a hidden tool, just as for a missing one.
pub fn find(catalog: &Snapshot, caller: &Caller, name: &str) -> Option<Arc<Tool>> {
    catalog.tools.get(name).filter(|tool| caller.filters.shows(&tool.subject)).cloned()
}

/// Why a call to a visible tool was not sent.
#[derive(Debug, thiserror::Error)]
pub enum Refused {
    #[error("Refused by this client's rules: {0}.")]
    ByRule(#[from] Refusal),
    #[error(
        "Refused: the arguments hold an [scp: …] marker, so they come from a partial view, and \
         writing it would destroy the text left out. Use the full text. If the marker is meant, \
         add \"_scp\": {{\"allow_markers\": true}}."
    )]
    WriteBack,
    #[error(r#"Invalid _scp, so the tool was not called: {0}. Example: {{"intent": "…"}}"#)]
    Hints(String),
}

/// Leave to call a tool with these arguments. Only [`admit`] makes one.
pub struct Permit<'a> {
    tool: &'a Tool,
    arguments: &'a Json,
}

/// Checks a call to a tool that [`find`] returned.
pub fn admit<'a>(
    caller: &Caller,
    tool: &'a Tool,
    arguments: &'a Json,
    hints: &Hints,
) -> Result<Permit<'a>, Refused> {
    caller.filters.check_arguments(&tool.subject, arguments.as_str())?;
    if !tool.definition.is_read_only()
        && !hints.allow_markers
        && scp_filter::holds_marker(arguments.as_str())
    {
        return Err(Refused::WriteBack);
    }
    Ok(Permit { tool, arguments })
}

/// Whether the caller could make the call that gave this result.
pub fn may_fetch(caller: &Caller, stored: &StoredResult) -> bool {
    caller.filters.shows(&stored.tool)
        && caller.filters.check_arguments(&stored.tool, stored.arguments.as_str()).is_ok()
}

impl Permit<'_> {
    pub async fn send(
        self,
        params: Object,
        meta: Object,
        context: Context,
    ) -> Result<ToolResult, BackendError> {
        let call = ToolCall {
            name: self.tool.definition.name.clone(),
            arguments: self.arguments.clone(),
            params,
            meta,
        };
        self.tool.server.call(call, context).await
    }
}
