//! Every server's tools, prompts and resources, under the names that clients use.

mod definition;
mod names;
mod offer;
mod resources;
mod server;
mod signature;
mod snapshot;
mod stats;

use std::sync::Arc;
use std::time::Duration;

pub use definition::{Definition, Terms};
use futures_util::future::join_all;
pub use offer::{Offer, keyed};
pub use resources::{Directory, Resources, qualified};
use scp_filter::rules::Globs;
pub use server::{Origin, Server};
pub use signature::{gist, one_line};
pub use snapshot::{Health, Member, Prompt, Snapshot, Tool};
pub use stats::{Counter, Stats};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use crate::backend::Inventory;
use crate::config::{Config, ScreeningSection};
use crate::protocol::Json;

pub struct Catalog {
    snapshot: watch::Sender<Snapshot>,
    unfiltered: Globs,
    screening: ScreeningSection,
    /// How long a list is trusted. With none, each `tools/list` asks the servers.
    lifetime: Option<Duration>,
    /// How long after a server's start requests wait for it.
    patience: Duration,
}

impl Catalog {
    pub fn new(config: &Config) -> Result<Self, String> {
        let is_unusable = |alias: &&String| {
            !names::is_valid(alias) || alias.starts_with("scp_") || alias.starts_with("tool_tool")
        };
        if let Some(alias) = config.tool_aliases.keys().find(is_unusable) {
            return Err(format!(
                "the alias {alias:?} must be a letter and then up to 47 letters, digits, _ or -, and not like the hub's own tools"
            ));
        }
        let lifetime = Duration::from_secs(config.hub.tool_cache_ttl_secs.into());
        Ok(Self {
            snapshot: watch::Sender::new(Snapshot::new(config.tool_aliases.clone())),
            unfiltered: config.filter.unfiltered_tools.clone(),
            screening: config.screening.clone(),
            lifetime: Some(lifetime).filter(|lifetime| !lifetime.is_zero()),
            patience: config.hub.startup_wait_secs.0,
        })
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
        let offer =
            Offer { tools: definitions.into_iter().map(Arc::new).collect(), ..Offer::default() };
        self.snapshot.send_modify(|snapshot| {
            let member =
                Member { offer: Arc::new(offer), ..Member::new(Arc::new(server), Health::Ready) };
            snapshot.members.push(Arc::new(member));
            snapshot.rename(&self.unfiltered);
        });
    }

    /// Adds a server, and returns the work that keeps its offer up to date.
    pub fn add_changing(self: &Arc<Self>, server: Server) -> impl Future<Output = ()> + use<> {
        let is_lazy = server.provider.upstream().is_some_and(|upstream| upstream.is_lazy());
        let (server, index) = (Arc::new(server), self.current().members.len());
        self.snapshot.send_modify(|snapshot| {
            let health = if is_lazy { Health::Idle } else { Health::Starting };
            snapshot.members.push(Arc::new(Member::new(server.clone(), health)));
            snapshot.patient_until = Some(Instant::now() + self.patience);
            snapshot.note_who_is_awaited();
        });
        self.clone().keep_listed(index, server)
    }

    /// Starts the lazy servers that were never listed and may have `name`, or else all of them.
    pub fn wake(&self, name: Option<&str>) {
        self.snapshot.send_if_modified(|snapshot| {
            let name = name.map(|name| snapshot.canonical(name).to_owned());
            let is_wanted = |member: &&mut Arc<Member>| {
                member.health == Health::Idle
                    && name.as_ref().is_none_or(|name| {
                        name.starts_with(&names::beginning(&member.server.prefix))
                    })
            };
            let wanted = snapshot.members.iter_mut().filter(is_wanted);
            let woken =
                wanted.map(|member| Arc::make_mut(member).health = Health::Starting).count();
            if woken > 0 {
                snapshot.patient_until = Some(Instant::now() + self.patience);
                snapshot.note_who_is_awaited();
            }
            woken > 0
        });
    }

    /// Waits, only while servers are starting, until `is_enough` or each has been tried.
    pub async fn settled(&self, is_enough: impl Fn(&Snapshot) -> bool) {
        let Some(deadline) = self.current().patient_until else { return };
        let mut catalog = self.watch();
        let _ =
            timeout_at(deadline, catalog.wait_for(|now| now.is_settled() || is_enough(now))).await;
    }

    /// Waits for what a list should hold.
    pub async fn complete(&self) {
        self.wake(None);
        self.settled(|_| false).await;
        if self.lifetime.is_none() {
            let members = self.current().members.clone();
            let running = members.iter().enumerate().filter(|(_, member)| {
                member.server.origin == Origin::Backend
                    && member.health == Health::Ready
                    && !member.server.provider.is_at_rest()
            });
            let lists: Vec<_> =
                running.map(|(index, member)| self.list(index, &member.server)).collect();
            let _ = timeout(self.patience, join_all(lists)).await;
        }
    }

    fn take_inventory(&self, index: usize, inventory: &Inventory) {
        let Inventory { tools, prompts, resources, templates, instructions, .. } = inventory;
        let entries = [tools, prompts, resources, templates].into_iter().flatten();
        let fingerprint = offer::fingerprint(entries.map(Json::as_str).chain([&**instructions]));
        let known = self.current().members[index].clone();
        if (known.health, known.fingerprint) == (Health::Ready, fingerprint) {
            return;
        }
        let (offer, server) =
            (Arc::new(Offer::new(inventory, &self.screening)), &known.server.name);
        tracing::info!(server, tools = offer.tools.len(), "a server listed its tools");
        for reason in offer.left_out.iter().filter(|reason| !known.offer.left_out.contains(reason))
        {
            tracing::warn!(server, reason, "left out a tool");
        }
        self.snapshot.send_modify(|snapshot| {
            let ready = Member::new(known.server.clone(), Health::Ready);
            snapshot.members[index] = Arc::new(Member { offer, fingerprint, ..ready });
            snapshot.rename(&self.unfiltered);
            snapshot.note_who_is_awaited();
        });
    }

    fn take_failure(&self, index: usize, cause: String) {
        self.snapshot.send_if_modified(|snapshot| {
            let member = Arc::make_mut(&mut snapshot.members[index]);
            let is_news = member.failure.as_ref() != Some(&cause);
            if is_news {
                tracing::warn!(server = member.server.name, cause, "a server is unavailable");
                (member.health, member.failure) = (Health::Failed, Some(cause));
                snapshot.note_who_is_awaited();
            }
            is_news
        });
    }
}
