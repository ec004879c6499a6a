//! The hub as an app sees it.

mod builder;

use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::Router;
pub use builder::{BuildError, HubBuilder};
use futures_util::future::join_all;

use crate::transport::Endpoint;

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// A running hub. Clones share it.
///
/// Its servers stop when the last clone and the last router are dropped, or on [`Hub::shutdown`].
#[derive(Clone)]
pub struct Hub {
    pub(crate) endpoint: Arc<Endpoint>,
}

impl Hub {
    /// Starts describing a hub.
    pub fn builder() -> HubBuilder {
        HubBuilder::default()
    }

    /// Returns a router that serves `/scp/mcp`, to merge or nest into an app with any state.
    pub fn router<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        self.endpoint.clone().router()
    }

    /// Serves one client on standard input and output, under the filters that the `SCP_MCP_*`
    /// variables set. At the end of its input it answers what it has read, and returns.
    ///
    /// Nothing else may write to standard output meanwhile. Call [`Hub::shutdown`] afterwards.
    pub async fn serve_stdio(&self) -> std::io::Result<()> {
        self.endpoint.serve_stdio().await
    }

    /// Resolves once each backend has listed its tools or failed to and the search index is built,
    /// or the hub is closing.
    pub async fn ready(&self) {
        let dispatcher = &self.endpoint.dispatcher;
        dispatcher.closing.run_until_cancelled(dispatcher.search.ready()).await;
    }

    /// Returns `signal`, made to end the hub's open streams too. Give it to axum's
    /// `with_graceful_shutdown`, which would otherwise wait for clients to hang up.
    ///
    /// A stream ends once its calls in flight are answered, or after `shutdown_timeout_secs`.
    pub fn closing_on<F: Future>(&self, signal: F) -> impl Future<Output = ()> + use<F> {
        let closing = self.endpoint.dispatcher.closing.clone();
        async move {
            signal.await;
            closing.cancel();
        }
    }

    /// Ends open streams, waits for the calls on them, and stops the backends in good order.
    pub async fn shutdown(&self) {
        let Endpoint { dispatcher, tasks, shutdown_timeout, .. } = &*self.endpoint;
        dispatcher.closing.cancel();
        tasks.close();
        let _ = tokio::time::timeout(*shutdown_timeout, tasks.wait()).await;
        let members = dispatcher.catalog.current().members.clone();
        join_all(
            members.iter().map(|member| member.server.provider.shutdown()).collect::<Vec<_>>(),
        )
        .await;
    }

    /// Runs `work` until the hub closes or is dropped.
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.endpoint.dispatcher.closing.clone().run_until_cancelled_owned(work));
    }
}

impl std::fmt::Debug for Hub {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Hub").finish_non_exhaustive()
    }
}

async fn sweep(endpoint: Weak<Endpoint>, session_timeout: Duration) {
    while endpoint.upgrade().inspect(|endpoint| endpoint.sweep()).is_some() {
        tokio::time::sleep(SWEEP_INTERVAL.min(session_timeout)).await;
    }
}
