//! The checks that every use of a tool passes, written once.

use std::collections::HashMap;
use std::sync::Arc;

use scp_filter::rules::Refusal;
use unicase::UniCase;

use super::hints::Hints;
use crate::backend::{Context, Failure, Forward};
use crate::caller::Caller;
use crate::catalog::{Directory, Member, Origin, Prompt, Snapshot, Tool};
use crate::protocol::{Json, Object, Request, RpcError};
use crate::store::StoredResult;

pub fn visible_tools<'a>(
    catalog: &'a Snapshot,
    caller: &'a Caller,
) -> impl Iterator<Item = &'a Arc<Tool>> {
    catalog.tools.values().filter(|tool| caller.filters.shows(&tool.subject))
}

pub fn visible_prompts<'a>(
    catalog: &'a Snapshot,
    caller: &'a Caller,
) -> impl Iterator<Item = &'a Arc<Prompt>> {
    catalog.prompts.values().filter(|prompt| caller.filters.shows(&prompt.subject))
}

/// Returns the servers whose resources the caller can see.
pub fn directory(catalog: &Snapshot, caller: &Caller) -> Directory {
    let is_shown = |member: &&Arc<Member>| {
        member.offer.has("resources") && caller.filters.shows(&member.resources_subject)
    };
    Directory(catalog.members.iter().filter(is_shown).cloned().collect())
}

/// Returns the backends, each with its number of visible tools. To a client with a filter, one
/// without any doesn't exist.
pub fn visible_servers<'a>(
    catalog: &'a Snapshot,
    caller: &'a Caller,
) -> impl Iterator<Item = (&'a Member, usize)> {
    let mut counts = HashMap::<&str, usize>::new();
    visible_tools(catalog, caller)
        .for_each(|tool| *counts.entry(&tool.server.name).or_default() += 1);
    let backends = catalog.members.iter().filter(|member| member.server.origin == Origin::Backend);
    backends.filter_map(move |member| {
        let tools = counts.get(&*member.server.name).copied();
        Some((&**member, tools.or(caller.filters.hides_nothing().then_some(0))?))
    })
}

/// Makes sure that a backend can't read another value for `key` than the gate does.
///
/// Go servers match keys in any case, and parsers differ on which duplicate counts.
pub fn check_spelling(params: &Object, key: &str) -> Result<(), RpcError> {
    let spellings = params.members().filter(|(other, _)| UniCase::new(*other) == UniCase::new(key));
    if spellings.count() > usize::from(params.get(key).is_some()) {
        return Err(RpcError::invalid_params(format!(
            "params must spell \"{key}\" in lower case, and once"
        )));
    }
    Ok(())
}

/// Returns nothing for a hidden tool, just as for a missing one.
pub fn find(catalog: &Snapshot, caller: &Caller, name: &str) -> Option<Arc<Tool>> {
    catalog
        .tools
        .get(catalog.canonical(name))
        .filter(|tool| caller.filters.shows(&tool.subject))
        .cloned()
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

/// Leave to call a tool. Only [`admit`] makes one.
pub struct Permit<'a>(&'a Tool);

/// Checks a call to a tool that [`find`] returned.
pub fn admit<'a>(
    caller: &Caller,
    tool: &'a Tool,
    arguments: &Json,
    hints: &Hints,
) -> Result<Permit<'a>, Refused> {
    caller.filters.check_arguments(&tool.subject, arguments.as_str())?;
    // A meta tool's call is checked as that of the tool it reaches.
    if !tool.definition.is_read_only()
        && !tool.is_meta()
        && !hints.allow_markers
        && scp_filter::holds_marker(arguments.as_str())
    {
        return Err(Refused::WriteBack);
    }
    Ok(Permit(tool))
}

/// Whether the caller could make the call that gave this result.
pub fn may_fetch(caller: &Caller, stored: &StoredResult) -> bool {
    stored.mentions.iter().chain([&stored.tool]).all(|subject| caller.filters.shows(subject))
        && caller.filters.check_arguments(&stored.tool, stored.arguments.as_str()).is_ok()
}

impl Permit<'_> {
    /// Sends the call, with the request's other parameters.
    pub async fn send(
        self,
        arguments: Json,
        request: &Request,
        context: Context,
    ) -> Result<Object, Failure> {
        let Tool { definition, server, .. } = self.0;
        let mut params = request
            .params
            .clone()
            .with("name", Json::string(&*definition.name))
            .with("arguments", arguments);
        // A task's result would come later, past the budget. The hub offers no tasks, so the call
        // runs plainly.
        params.remove("task");
        let forward = Forward {
            method: "tools/call",
            params,
            meta: request.meta.clone(),
            effect: definition.effect,
            mirrored: definition.mirrored.clone(),
        };
        server.provider.send(forward, context).await
    }
}
