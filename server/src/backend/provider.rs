//! The two kinds of backend, as the rest of the hub uses them.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;

use super::upstream::Upstream;
use super::{Backend, BackendError, Context, Failure, ToolCall};
use crate::protocol::{Json, Object, mirror};

pub enum Provider {
    /// Tools in this process, and how long a call may take.
    Implemented(Box<dyn Backend>, Duration),
    Upstream(Arc<Upstream>),
}

/// All that a backend offers, as it listed it.
#[derive(Default)]
pub struct Inventory {
    pub tools: Vec<Json>,
    pub prompts: Vec<Json>,
    pub resources: Vec<Json>,
    pub templates: Vec<Json>,
    pub capabilities: Object,
    pub instructions: String,
    /// Whether calls repeat their marked arguments in headers.
    pub mirrors_arguments: bool,
}

/// A client's request that has passed the gate, in the backend's own names.
#[derive(Clone)]
pub struct Forward {
    pub method: &'static str,
    pub params: Object,
    pub meta: Object,
    pub effect: Effect,
    pub mirrored: Option<Arc<[mirror::Parameter]>>,
}

/// What a request may do, going by its tool's annotations.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Effect {
    Read,
    IdempotentWrite,
    Write,
}

impl Forward {
    pub fn reading(method: &'static str, params: Object) -> Self {
        Self { method, params, meta: Object::default(), effect: Effect::Read, mirrored: None }
    }
}

impl Provider {
    pub fn upstream(&self) -> Option<&Arc<Upstream>> {
        match self {
            Self::Implemented(..) => None,
            Self::Upstream(upstream) => Some(upstream),
        }
    }

    pub async fn inventory(&self) -> Result<Inventory, Failure> {
        match self {
            Self::Implemented(backend, _) => Ok(Inventory {
                tools: surviving_panic(backend.tools()).await?,
                ..Inventory::default()
            }),
            Self::Upstream(upstream) => upstream.inventory().await,
        }
    }

    /// Resolves when the inventory should be read again.
    pub async fn changed(&self) {
        match self {
            Self::Implemented(backend, _) => backend.tools_changed().await,
            Self::Upstream(upstream) => upstream.changed().await,
        }
    }

    /// Whether listing it would start a server that was stopped for want of use.
    pub fn is_at_rest(&self) -> bool {
        self.upstream().is_some_and(|upstream| upstream.is_at_rest())
    }

    /// Whether listing it would replace a connection that has ended by itself.
    pub fn is_down(&self) -> bool {
        self.upstream().is_some_and(|upstream| upstream.is_down())
    }

    pub async fn send(&self, forward: Forward, context: Context) -> Result<Object, Failure> {
        let (backend, patience) = match self {
            Self::Implemented(backend, patience) => (backend, *patience),
            Self::Upstream(upstream) => return upstream.send(forward, context).await,
        };
        let call = ToolCall {
            name: forward.params.text("name").unwrap_or_default().into_owned(),
            arguments: forward.params.get("arguments").cloned().unwrap_or(Json::literal("{}")),
        };
        let cancel_unless_finished = context.cancellation.clone().drop_guard();
        let outcome =
            context.within(patience, surviving_panic(backend.call(call, context.clone()))).await?;
        cancel_unless_finished.disarm();
        outcome.map(|result| result.members)
    }

    pub async fn shutdown(&self) {
        match self {
            Self::Implemented(backend, _) => backend.shutdown().await,
            Self::Upstream(upstream) => upstream.shutdown().await,
        }
    }
}

/// A panic's message goes to the app's panic hook and not to the client, since it may hold
/// anything.
async fn surviving_panic<T>(
    work: impl Future<Output = Result<T, BackendError>>,
) -> Result<T, Failure> {
    match AssertUnwindSafe(work).catch_unwind().await {
        Ok(outcome) => outcome.map_err(|error| Failure::Other(error.0)),
        Err(_) => Err(Failure::Unanswered("it panicked".into())),
    }
}
