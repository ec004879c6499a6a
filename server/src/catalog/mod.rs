//! Every server's tools, under the names that clients call.

mod definition;
mod names;
mod server;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
pub use definition::Definition;
use scp_filter::rules::Globs;
pub use server::{Origin, Server};
use tokio::sync::watch;

use crate::caller::Subject;
use crate::protocol::Json;

/// Keeps a server that announces changes without end from taking all the hub's time.
const REDISCOVERY_PAUSE: Duration = Duration::from_millis(100);

/// A tool that can be called.
pub struct Tool {
    pub subject: Subject,
    pub definition: Arc<Definition>,
    pub server: Arc<Server>,
    /// Whether its results are kept to a budget.
    pub is_filtered: bool,
}

impl Tool {
    /// Returns the canonical name.
    pub fn name(&self) -> &str {
        &self.subject.name
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Starting,
    Ready,
    Failed,
}

pub struct Member {
    pub server: Arc<Server>,
    pub health: Health,
    definitions: Vec<Arc<Definition>>,
}

#[derive(Default)]
pub struct Snapshot {
    pub tools: BTreeMap<String, Arc<Tool>>,
    pub members: Vec<Member>,
    /// How the names begin that servers yet to be tried may claim.
    awaited_prefixes: Vec<String>,
}

impl Snapshot {
    /// Whether each server has been tried.
    pub fn is_settled(&self) -> bool {
        self.awaited_prefixes.is_empty()
    }

    /// Whether the tool's name is its own for good, whichever server connects next.
    pub fn has_final_name(&self, tool: &Tool) -> bool {
        tool.server.origin != Origin::Backend
            || !self.awaited_prefixes.iter().any(|prefix| tool.name().starts_with(prefix))
    }

    fn note_who_is_awaited(&mut self) {
        let starting = self.members.iter().filter(|member| member.health == Health::Starting);
        self.awaited_prefixes =
            starting.map(|member| names::beginning(&member.server.prefix)).collect();
    }
}

pub struct Catalog {
    snapshot: watch::Sender<Snapshot>,
    unfiltered: Globs,
}

impl Catalog {
    pub fn new(unfiltered: Globs) -> Self {
        Self { snapshot: watch::Sender::default(), unfiltered }
    }

    /// Returns the catalog as it is. It can't change while this is held.
    pub fn current(&self) -> watch::Ref<'_, Snapshot> {
        self.snapshot.borrow()
    }

    pub fn watch(&self) -> watch::Receiver<Snapshot> {
        self.snapshot.subscribe()
    }

    /// Adds a server whose tools are known and never change.
    pub fn add_fixed(&self, server: Server, definitions: Vec<Definition>) {
        let index = self.add(Arc::new(server));
        self.update(index, Some(definitions));
    }

    /// Adds a server, and returns the work that keeps its tools up to date.
    pub fn add_changing(self: &Arc<Self>, server: Server) -> impl Future<Output = ()> + use<> {
        let (catalog, server) = (self.clone(), Arc::new(server));
        let index = self.add(server.clone());
        let backoff = ExponentialBuilder::new().with_jitter().without_max_times();
        async move {
            let (mut pauses, mut last_cause) = (backoff.build(), None);
            loop {
                match server.tools().await {
                    Ok(tools) => {
                        tracing::info!(
                            server = server.name,
                            tools = tools.len(),
                            "a server listed its tools"
                        );
                        catalog.update(index, Some(valid_definitions(&server.name, &tools)));
                        (pauses, last_cause) = (backoff.build(), None);
                        tokio::join!(
                            server.backend.tools_changed(),
                            tokio::time::sleep(REDISCOVERY_PAUSE)
                        );
                    }
                    Err(error) => {
                        let cause = error.to_string();
                        if last_cause.replace(cause.clone()).as_ref() != Some(&cause) {
                            tracing::warn!(server = server.name, cause, "a server is unavailable");
                        }
                        catalog.update(index, None);
                        tokio::time::sleep(pauses.next().unwrap_or_default()).await;
                    }
                }
            }
        }
    }

    fn add(&self, server: Arc<Server>) -> usize {
        let mut index = 0;
        self.snapshot.send_modify(|snapshot| {
            index = snapshot.members.len();
            snapshot.members.push(Member {
                server,
                health: Health::Starting,
                definitions: Vec::new(),
            });
            snapshot.note_who_is_awaited();
        });
        index
    }

    /// A server that fails keeps its last tools, so that the list doesn't flicker.
    fn update(&self, index: usize, definitions: Option<Vec<Definition>>) {
        self.snapshot.send_modify(|snapshot| {
            let member = &mut snapshot.members[index];
            member.health = if definitions.is_some() { Health::Ready } else { Health::Failed };
            if let Some(definitions) = definitions {
                member.definitions = definitions.into_iter().map(Arc::new).collect();
                snapshot.tools = self.named_tools(&snapshot.members);
            }
            snapshot.note_who_is_awaited();
        });
    }

    fn named_tools(&self, members: &[Member]) -> BTreeMap<String, Arc<Tool>> {
        let all: Vec<_> = members
            .iter()
            .flat_map(|member| {
                member.definitions.iter().map(|definition| (&member.server, definition))
            })
            .collect();
        let claims: Vec<_> = all
            .iter()
            .map(|(server, definition)| names::Claim {
                server: &server.name,
                prefix: &server.prefix,
                tool: &definition.name,
                is_reserved: server.origin != Origin::Backend,
            })
            .collect();
        let tools = all.iter().zip(&claims).zip(names::assign(&claims)).map(
            |((&(server, definition), claim), name)| {
                let is_own = server.origin == Origin::Hub;
                let tool = Tool {
                    is_filtered: is_own || (server.filter && !self.unfiltered.matches(&name)),
                    subject: Subject {
                        plain_name: Some(claim.plain_name()).filter(|plain| *plain != name),
                        name: name.clone(),
                        survives_allow_list: is_own && definition.is_read_only(),
                    },
                    definition: definition.clone(),
                    server: server.clone(),
                };
                (name, Arc::new(tool))
            },
        );
        tools.collect()
    }
}

/// One invalid definition would make a client reject the whole list.
fn valid_definitions(server: &str, tools: &[Json]) -> Vec<Definition> {
    let mut by_name = BTreeMap::new();
    for tool in tools {
        match Definition::parse(tool) {
            Ok(definition) => _ = by_name.entry(definition.name.clone()).or_insert(definition),
            Err(reason) => tracing::warn!(server, reason, "left out a tool"),
        }
    }
    by_name.into_values().collect()
}
