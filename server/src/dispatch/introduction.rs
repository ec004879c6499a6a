//! What the hub says of itself and its servers when a client connects.

use std::fmt::Write;

use super::{Dispatcher, builtin, gate};
use crate::caller::Caller;
use crate::catalog::Member;
use crate::protocol::{Json, Object, clipped};

/// Fixed, since servers come and go while a client's session lasts.
const CAPABILITIES: Json = Json::literal(
    r#"{"tools":{"listChanged":true},"prompts":{"listChanged":true},"resources":{"subscribe":true,"listChanged":true},"completions":{},"logging":{}}"#,
);

/// For all servers' instructions together: clients put them into every prompt.
const INSTRUCTION_BYTES: usize = 12_000;

/// Less would say nothing, so with very many servers the long ones are left out.
const SHORTEST_CUT: usize = 200;

impl Dispatcher {
    pub(super) async fn introduction(&self, caller: &Caller) -> Object {
        self.catalog.settled(|_| false).await;
        let mut instructions = String::new();
        if self.budgets.of_caller(caller).is_some() {
            instructions.push_str(
                "A large tool result arrives as a partial view that starts with \"[scp:\". \
                Its source is intact, so never write a view back. To get the part you need, add \
                \"_scp\": {\"intent\": \"what you are looking for\"} to the call's arguments.",
            );
            if !caller.filters.denies(builtin::GET_MORE) {
                instructions
                    .push_str(" scp_get_more fetches the rest without running the tool again.");
            }
        }
        let catalog = self.catalog.current();
        let servers = gate::visible_servers(&catalog, caller).map(|(member, _)| member);
        add_instructions_of(
            servers.filter(|member| !member.offer.instructions.is_empty()).collect(),
            &mut instructions,
        );
        let introduction = Object::default().with("capabilities", CAPABILITIES);
        match instructions.trim() {
            "" => introduction,
            text => introduction.with("instructions", Json::string(text)),
        }
    }
}

fn add_instructions_of(servers: Vec<&Member>, instructions: &mut String) {
    let share = super::budget::fair_share(
        servers.iter().map(|member| member.offer.instructions.len()),
        INSTRUCTION_BYTES,
    );
    for Member { server, offer, .. } in servers {
        let kept = clipped(&offer.instructions, share);
        let is_cut = kept.len() < offer.instructions.len();
        if is_cut && share < SHORTEST_CUT {
            continue;
        }
        let naming = match server.prefix.as_str() {
            "" => String::new(),
            prefix => format!(", whose tools are named {prefix}__…"),
        };
        let _ = write!(
            instructions,
            "\n\nFrom the server {}{naming}:\n{kept}{}",
            server.name,
            if is_cut { "…" } else { "" }
        );
    }
}
