//! What the hub says of itself and its servers when a client connects.

use std::fmt::Write;
use std::sync::Arc;

use super::{Dispatcher, gate};
use crate::caller::Caller;
use crate::catalog::{Member, Origin, Tool, gist};
use crate::protocol::{Json, Object, clipped};

/// Fixed, since servers come and go while a client's session lasts.
const CAPABILITIES: Json = Json::literal(
    r#"{"tools":{"listChanged":true},"prompts":{"listChanged":true},"resources":{"subscribe":true,"listChanged":true},"completions":{},"logging":{}}"#,
);

/// For all servers' instructions together: clients put them into every prompt.
const INSTRUCTION_BYTES: usize = 12_000;

const CATALOG_LINE_TOKENS: usize = 20;

/// Less would say nothing, so with very many servers they are left to the `status` mode.
const SHORTEST_CUT: usize = 200;

impl Dispatcher {
    pub(super) async fn introduction(&self, caller: &Caller) -> Object {
        self.catalog.settled(|_| false).await;
        let mut instructions = String::new();
        let fitter = &self.budgets.fitter;
        let sentences = [
            (
                true,
                "A large tool result arrives as a partial view that starts with \"[scp:\". Its source is intact, so never write a view back.",
            ),
            (
                fitter.settings.intent_hint_enabled,
                r#" To get the part you need, add "_scp": {"intent": "what you are looking for"} to the call's arguments."#,
            ),
            (
                fitter.can_fetch(caller),
                " scp_get_more fetches the rest without running the tool again: from a gap's offset, or by query, grep, lines or path.",
            ),
        ];
        let has_budget = self.budgets.of_caller(caller).is_some();
        instructions.extend(
            sentences
                .into_iter()
                .filter(|(holds, _)| has_budget && *holds)
                .map(|(_, sentence)| sentence),
        );
        let catalog = self.catalog.current();
        let servers = gate::visible_servers(&catalog, caller).map(|(member, _)| member);
        add_instructions_of(
            servers.filter(|member| !member.offer.instructions.is_empty()).collect(),
            &mut instructions,
        );
        if self.exposure.settings.inject_tool_catalog {
            add_catalog(
                gate::visible_tools(&catalog, caller)
                    .filter(|tool| tool.server.origin != Origin::Hub)
                    .collect(),
                &mut instructions,
            );
        }
        let introduction = Object::default().with("capabilities", CAPABILITIES);
        match instructions.trim() {
            "" => introduction,
            text => introduction.with("instructions", Json::string(text)),
        }
    }
}

fn add_instructions_of(servers: Vec<&Member>, instructions: &mut String) {
    let section = |Member { server, offer, .. }: &Member| {
        let naming = match server.prefix.as_str() {
            "" => String::new(),
            prefix => format!(", whose tools are named {prefix}__…"),
        };
        format!(
            "\n\nFrom the server {}{naming}:\n{}",
            server.name,
            clipped(&offer.instructions, INSTRUCTION_BYTES)
        )
    };
    let sections: Vec<_> = servers.into_iter().map(section).collect();
    let share = super::budget::fair_share(sections.iter().map(String::len), INSTRUCTION_BYTES);
    for section in sections.iter().filter(|_| share >= SHORTEST_CUT) {
        instructions
            .extend([clipped(section, share), if section.len() > share { "…" } else { "" }]);
    }
}

fn add_catalog(tools: Vec<&Arc<Tool>>, instructions: &mut String) {
    let end = instructions.len() + INSTRUCTION_BYTES;
    instructions.push_str("\n\n## Tools\n");
    for (index, tool) in tools.iter().enumerate() {
        if instructions.len() > end {
            let _ = write!(instructions, "\nAnd {} more.", tools.len() - index);
            break;
        }
        let _ = write!(
            instructions,
            "\n- `{}`: {}",
            tool.name(),
            gist(&tool.definition.description(), CATALOG_LINE_TOKENS)
        );
    }
}
