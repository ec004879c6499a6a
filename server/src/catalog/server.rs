//! A backend with its settings, and the work of keeping its offer up to date.

use std::sync::Arc;
use std::time::Duration;

use scp_filter::FieldPaths;
use tokio::time::sleep;

use super::{Catalog, Health, Offer};
use crate::backend::Provider;
use crate::backoff::Backoff;

/// Keeps a server that announces changes without end from taking all the hub's time.
const REDISCOVERY_PAUSE: Duration = Duration::from_millis(100);

/// Whose tools a server holds.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Origin {
    /// The hub's `scp_*` tools.
    Hub,
    /// The app's `#[tool]` functions.
    App,
    Backend,
}

pub struct Server {
    pub name: String,
    pub prefix: String,
    pub origin: Origin,
    pub provider: Provider,
    pub filter: bool,
    pub description: String,
    pub tags: Vec<String>,
    pub priority: i32,
    pub stripped_fields: FieldPaths,
}

impl Server {
    /// Returns what the operator says it is for, or else what it says itself.
    pub fn purpose<'a>(&'a self, offer: &'a Offer) -> &'a str {
        if self.description.is_empty() { &offer.instructions } else { &self.description }
    }
}

impl Catalog {
    /// Lists a server, and again whenever it may have changed.
    pub(super) async fn keep_listed(self: Arc<Self>, index: usize, server: Arc<Server>) {
        let _ = self.watch().wait_for(|all| all.members[index].health != Health::Idle).await;
        let (mut backoff, provider) = (Backoff::new(), &server.provider);
        loop {
            let is_listed = self.list(index, &server).await;
            let expired = async {
                let lifetime = self.lifetime.unwrap_or(Duration::MAX);
                sleep(lifetime).await;
                while provider.is_at_rest() {
                    sleep(lifetime).await;
                }
            };
            let changed = async { tokio::join!(provider.changed(), sleep(REDISCOVERY_PAUSE)) };
            if is_listed {
                tokio::select! {
                    () = expired => {}
                    _ = changed => {}
                }
            }
            // Also for a server that lists its tools and dies, over and over.
            if !is_listed || provider.is_down() {
                sleep(backoff.next_pause()).await;
            }
        }
    }

    /// A server that fails keeps its last offer, so that the lists don't flicker.
    pub(super) async fn list(&self, index: usize, server: &Server) -> bool {
        match server.provider.inventory().await {
            Ok(inventory) => {
                self.take_inventory(index, &inventory);
                true
            }
            Err(failure) => {
                self.take_failure(index, failure.to_string());
                false
            }
        }
    }
}
