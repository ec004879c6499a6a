//! The catalog at one moment.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use scp_filter::rules::Globs;
use tokio::time::Instant;

use super::names::{self, Claim};
use super::{Definition, Offer, Origin, Server, Stats};
use crate::caller::Subject;
use crate::protocol::Object;

/// A tool that can be called.
pub struct Tool {
    pub subject: Subject,
    pub definition: Arc<Definition>,
    pub server: Arc<Server>,
    /// Whether its results are kept to a budget.
    pub is_filtered: bool,
    pub offer: Arc<Offer>,
    pub stats: Arc<Stats>,
    line: OnceLock<String>,
}

impl Tool {
    /// Returns the canonical name.
    pub fn name(&self) -> &str {
        &self.subject.name
    }

    /// Returns what a search shows of it.
    pub fn line(&self) -> &str {
        self.line.get_or_init(|| self.definition.line(self.name()))
    }

    /// Whether it is one of the tools through which the others are found and called.
    pub fn is_meta(&self) -> bool {
        self.server.origin == Origin::Hub && self.name().starts_with("tool_tool")
    }
}

pub struct Prompt {
    pub subject: Subject,
    /// As the server listed it.
    pub definition: Object,
    pub server: Arc<Server>,
    pub offer: Arc<Offer>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    /// Lazy, and not needed so far.
    Idle,
    Starting,
    Ready,
    Failed,
}

#[derive(Clone)]
pub struct Member {
    pub server: Arc<Server>,
    pub health: Health,
    /// Why it couldn't be listed.
    pub failure: Option<String>,
    pub offer: Arc<Offer>,
    /// What rules call all its resources.
    pub resources_subject: Subject,
    /// Of the inventory that the offer came from.
    pub(super) fingerprint: u64,
}

impl Member {
    pub(super) fn new(server: Arc<Server>, health: Health) -> Self {
        let named = |prefix| {
            Claim { server: &server.name, prefix, tool: "resources", is_reserved: false }
                .plain_name()
        };
        let by_name = named(&server.name);
        let name = if server.prefix.is_empty() { by_name.clone() } else { named(&server.prefix) };
        let plain_name = Some(by_name).filter(|plain| *plain != name);
        let resources_subject = Subject { name, plain_name, survives_allow_list: false };
        Self {
            server,
            health,
            failure: None,
            offer: Arc::default(),
            resources_subject,
            fingerprint: 0,
        }
    }
}

#[derive(Default)]
pub struct Snapshot {
    /// Rises whenever an offer changes.
    pub version: u64,
    pub tools: BTreeMap<String, Arc<Tool>>,
    pub prompts: BTreeMap<String, Arc<Prompt>>,
    pub members: Vec<Arc<Member>>,
    /// Further names for tools. A tool's own name comes first.
    pub aliases: BTreeMap<String, String>,
    /// Until when a request waits for servers that are still starting.
    pub(super) patient_until: Option<Instant>,
    /// How the names begin that servers yet to be tried may claim.
    awaited_prefixes: Vec<String>,
}

impl Snapshot {
    pub(super) fn new(aliases: BTreeMap<String, String>) -> Self {
        Self { aliases, ..Self::default() }
    }

    /// Returns the name that `name` stands for.
    pub fn canonical<'a>(&'a self, name: &'a str) -> &'a str {
        self.aliases
            .get(name)
            .filter(|_| !self.tools.contains_key(name))
            .map_or(name, |target| target)
    }

    /// Whether each server has been tried, or isn't needed yet.
    pub fn is_settled(&self) -> bool {
        self.awaited_prefixes.is_empty()
    }

    /// Whether the tool's name is its own for good, whichever server connects next.
    pub fn has_final_name(&self, tool: &Tool) -> bool {
        tool.server.origin != Origin::Backend || self.is_final(tool.name())
    }

    /// Whether no server that is still starting could claim this name.
    pub fn is_final(&self, name: &str) -> bool {
        !self.awaited_prefixes.iter().any(|prefix| name.starts_with(prefix))
    }

    pub(super) fn note_who_is_awaited(&mut self) {
        let starting = self.members.iter().filter(|member| member.health == Health::Starting);
        self.awaited_prefixes =
            starting.map(|member| names::beginning(&member.server.prefix)).collect();
    }

    /// Names every tool and prompt anew, since a newcomer may contest a name.
    pub(super) fn rename(&mut self, unfiltered: &Globs) {
        let tools =
            named(&self.members, |offer| offer.tools.iter().map(|tool| (&*tool.name, tool)));
        let tools = tools.map(|(subject, member, definition)| {
            let (server, is_own) = (member.server.clone(), member.server.origin == Origin::Hub);
            let tool = Tool {
                is_filtered: is_own || (server.filter && !unfiltered.matches(&subject.name)),
                stats: self
                    .tools
                    .get(&subject.name)
                    .map(|known| known.stats.clone())
                    .unwrap_or_default(),
                subject,
                definition: definition.clone(),
                server,
                offer: member.offer.clone(),
                line: OnceLock::new(),
            };
            let survives_allow_list = tool.is_meta() || (is_own && definition.is_read_only());
            let tool = Tool { subject: Subject { survives_allow_list, ..tool.subject }, ..tool };
            (tool.name().to_owned(), Arc::new(tool))
        });
        self.tools = tools.collect();
        let prompts = named(&self.members, |offer| {
            offer.prompts.iter().map(|(name, prompt)| (&**name, prompt))
        });
        let prompts = prompts.map(|(subject, member, definition)| {
            let (server, offer) = (member.server.clone(), member.offer.clone());
            (
                subject.name.clone(),
                Arc::new(Prompt { subject, definition: definition.clone(), server, offer }),
            )
        });
        self.prompts = prompts.collect();
        self.version += 1;
    }
}

/// Gives a name to each entry that `entries` finds in an offer.
fn named<'a, T, I: Iterator<Item = (&'a str, T)>>(
    members: &'a [Arc<Member>],
    entries: impl Fn(&'a Offer) -> I,
) -> impl Iterator<Item = (Subject, &'a Member, T)> {
    let (mut claims, mut owners) = (Vec::new(), Vec::new());
    for member in members {
        let Server { name, prefix, origin, .. } = &*member.server;
        for (tool, entry) in entries(&member.offer) {
            claims.push(Claim {
                server: name,
                prefix,
                tool,
                is_reserved: *origin != Origin::Backend,
            });
            owners.push((&**member, entry));
        }
    }
    names::assign(&claims).into_iter().zip(claims).zip(owners).map(
        |((name, claim), (member, entry))| {
            let plain_name = Some(claim.plain_name()).filter(|plain| *plain != name);
            (Subject { name, plain_name, survives_allow_list: false }, member, entry)
        },
    )
}
