//! A backend with its settings, and the work of keeping its offer up to date.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::{Catalog, Health};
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
}

impl Catalog {
    /// Lists a server, and again whenever it may have changed.
    pub(super) async fn keep_listed(self: Arc<Self>, index: usize, server: Arc<Server>) {
        let _ = self.watch().wait_for(|all| all.members[index].health != Health::Idle).await;
        let (mut backoff, provider) = (Backoff::new(), &server.provider);
        loop {
            let is_listed = self.list(index, &server).await;
            let due = async {
                match self.lifetime {
                    _ if !is_listed => sleep(backoff.next_pause()).await,
                    Some(lifetime) => {
                        backoff = Backoff::new();
                        sleep(lifetime).await;
                        while provider.is_at_rest() {
                            sleep(lifetime).await;
                        }
                    }
                    None => std::future::pending().await,
                }
            };
            let changed = async { tokio::join!(provider.changed(), sleep(REDISCOVERY_PAUSE)) };
            tokio::select! {
                () = due => {}
                _ = changed => {}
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
