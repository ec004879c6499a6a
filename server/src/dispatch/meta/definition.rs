//! How the meta tools describe themselves. Clients put this into every prompt, so it is short, and
//! changes only with the servers.

use std::cmp::Reverse;

use scp_filter::tokens::rough_count;
use serde_json::{Value, json};

use super::{TOOL_TOOL, TOOL_TOOL_READ};
use crate::caller::Caller;
use crate::catalog::{Member, Origin, Snapshot, Tool, gist, one_line};
use crate::dispatch::budget::fair_share;
use crate::dispatch::gate;
use crate::protocol::Json;

pub const MODES: [&str; 10] = [
    "list",
    "describe",
    "call",
    "call_batch",
    "status",
    "metrics",
    "list_resources",
    "read_resource",
    "list_prompts",
    "get_prompt",
];

/// With this, the three tools that stand for a large catalog stay under 1,000 tokens.
const SERVER_TOKENS: usize = 300;

const PURPOSE_TOKENS: std::ops::RangeInclusive<usize> = 6..=60;

pub fn meta_definitions() -> [Json; 2] {
    let (text, number, object) =
        (json!({ "type": "string" }), json!({ "type": "integer" }), json!({ "type": "object" }));
    let tool = |name, description, modes: &[&str], more: Value| {
        let mut properties = json!({
            "mode": { "type": "string", "enum": modes },
            "query": text,
            "page": number,
            "tool_name": text,
            "tool_args": { "type": "object", "additionalProperties": true },
            "intent": text,
        });
        for (name, schema) in more.as_object().into_iter().flatten() {
            properties[name] = schema.clone();
        }
        let schema = json!({ "type": "object", "properties": properties, "required": ["mode"] });
        json!({ "name": name, "description": description, "inputSchema": schema, "annotations": { "readOnlyHint": name == TOOL_TOOL_READ } }).into()
    };
    let item = json!({ "type": "object", "properties": { "call_id": text, "tool_name": text, "tool_args": object, "intent": text } });
    let more = json!({
        "tool_filter": text,
        "upstream_filter": text,
        "page_size": number,
        "upstream_hint": text,
        "calls": { "type": "array", "items": item },
        "batch_mode": { "type": "string", "enum": ["parallel", "sequential"] },
        "max_tokens": number,
        "uri": text,
    });
    let description = "Finds and calls the tools of the servers below. First use mode=list with a query that says what you \
        want to do; each hit is name(parameters), which are strings unless typed. Then use mode=call with tool_name and \
        tool_args, and an intent that says what you need from the result. describe gives a whole schema. scp_get_more \
        can be called this way too.";
    let of_twin = "The same as tool_tool, but only for read-only tools. Prefer it for those.";
    [
        tool(TOOL_TOOL, description, &MODES, more),
        tool(TOOL_TOOL_READ, of_twin, &MODES[..3], json!({})),
    ]
}

/// Returns a meta tool's entry in one caller's list.
pub fn listing(tool: &Tool, catalog: &Snapshot, caller: &Caller) -> Json {
    let definition = tool.definition.whole(tool.name());
    let has_twin = gate::find(catalog, caller, TOOL_TOOL);
    if let (TOOL_TOOL_READ, Some(_)) = (tool.name(), &has_twin) {
        return definition.into();
    }
    let whole = catalog.tools.get(TOOL_TOOL).map_or(&tool.definition, |whole| &whole.definition);
    let description = format!("{}\nServers: {}", whole.description(), servers(catalog, caller));
    let may_write = tool.name() == TOOL_TOOL
        && gate::visible_tools(catalog, caller)
            .any(|other| !other.is_meta() && !other.definition.is_read_only());
    let annotations = json!({ "readOnlyHint": !may_write, "destructiveHint": may_write });
    definition
        .with("description", Json::string(description))
        .with("annotations", annotations)
        .into()
}

/// Says what each server is for, or with many, names those that matter most.
fn servers(catalog: &Snapshot, caller: &Caller) -> String {
    let mut servers: Vec<_> = gate::visible_servers(catalog, caller).collect();
    let of_app = gate::visible_tools(catalog, caller)
        .filter(|tool| tool.server.origin == Origin::App)
        .count();
    servers.extend(
        catalog
            .members
            .iter()
            .filter(|member| member.server.origin == Origin::App)
            .map(|member| (&**member, of_app)),
    );
    servers.retain(|(_, tools)| *tools > 0);
    servers.sort_by_key(|(member, tools)| (Reverse(member.server.priority), Reverse(*tools)));

    let name = |member: &Member| {
        if member.server.name.is_empty() {
            "this app".to_owned()
        } else {
            one_line(&member.server.name)
        }
    };
    let mut room = SERVER_TOKENS;
    let fitting = servers.iter().map_while(|(member, _)| {
        room = room.checked_sub(rough_count(&name(member)) + 2)?;
        Some(*member)
    });
    let mut named: Vec<_> = fitting.collect();
    named.sort_by_key(|member| &member.server.name);
    let purposes: Vec<_> = named
        .iter()
        .map(|member| gist(&purpose(member, catalog, caller), *PURPOSE_TOKENS.end()))
        .collect();
    let share = fair_share(purposes.iter().map(|purpose| rough_count(purpose)), room);

    let mut parts: Vec<_> = match share >= *PURPOSE_TOKENS.start() {
        true => named
            .iter()
            .zip(&purposes)
            .map(|(member, purpose)| format!("{} ({})", name(member), gist(purpose, share)))
            .collect(),
        false => named.iter().map(|member| name(member)).collect(),
    };
    parts.extend(
        (named.len() < servers.len()).then(|| format!("and {} more", servers.len() - named.len())),
    );
    parts.join(", ")
}

/// A server's own words seldom say as much in a line as the names of its tools.
fn purpose(member: &Member, catalog: &Snapshot, caller: &Caller) -> String {
    let own = gate::visible_tools(catalog, caller)
        .filter(|tool| std::sync::Arc::ptr_eq(&tool.server, &member.server));
    let names: Vec<_> = own.map(|tool| &*tool.definition.name).collect();
    let sample: Vec<_> = names.iter().copied().step_by(names.len().div_ceil(16).max(1)).collect();
    match member.server.description.as_str() {
        "" => member
            .server
            .tags
            .iter()
            .map(String::as_str)
            .chain(sample)
            .collect::<Vec<_>>()
            .join(" "),
        description => description.to_owned(),
    }
}
