//! Serves `#[tool]` functions.

mod extract;
mod returned;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
pub use extract::{Extract, FromStates, Invocation, States};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
pub use returned::{Infallible, Returned, Serialized};
use serde_json::json;
use tokio_util::task::TaskTracker;

use super::{Backend, BackendError, Context, Source, ToolCall};
use crate::detach::Detach;
use crate::protocol::{Json, Object, ToolResult};

/// How long a cancelled tool may go on, to finish a write or clean up.
const CANCELLATION_GRACE: Duration = Duration::from_secs(30);

/// Checks that a parameter can be supplied, and returns its schema if it is the arguments.
type Declare = fn(&States) -> Result<Option<Json>, String>;

/// What `#[tool]` registers.
#[doc(hidden)]
pub struct ToolRegistration {
    pub group: &'static str,
    pub name: &'static str,
    pub doc_lines: &'static [&'static str],
    pub read_only: Option<bool>,
    pub schema_uri: Option<&'static str>,
    pub parameters: &'static [Declare],
    pub run: fn(Invocation) -> BoxFuture<'static, Result<ToolResult, String>>,
}

/// What `#[backend]` registers.
#[doc(hidden)]
pub struct BackendRegistration {
    pub group: &'static str,
    pub name: &'static str,
    pub make: fn(Arc<States>) -> BoxFuture<'static, Result<Source, String>>,
}

inventory::collect!(ToolRegistration);
inventory::collect!(BackendRegistration);

impl ToolRegistration {
    fn definition(&self, states: &States) -> Result<Json, String> {
        let schemas: Vec<_> =
            self.parameters.iter().map(|declare| declare(states)).collect::<Result<_, _>>()?;
        let schema = schemas.into_iter().flatten().next();
        let lines: Vec<_> =
            self.doc_lines.iter().map(|line| line.strip_prefix(' ').unwrap_or(line)).collect();
        let mut definition = Object::default()
            .with("name", Json::string(self.name))
            .with("description", Json::string(lines.join("\n").trim()))
            .with(
                "inputSchema",
                schema.unwrap_or(Json::literal(r#"{"type":"object","properties":{}}"#)),
            );
        if let Some(read_only) = self.read_only {
            definition.set("annotations", json!({ "readOnlyHint": read_only }));
        }
        Ok(definition.into())
    }
}

/// The registered tools of some groups.
pub struct LocalTools {
    by_name: HashMap<&'static str, (&'static ToolRegistration, Json)>,
    states: Arc<States>,
    running: TaskTracker,
}

impl LocalTools {
    /// Fails on a duplicate name, and on a tool whose state is missing.
    pub fn new(groups: &[impl AsRef<str>], states: Arc<States>) -> Result<Self, String> {
        let mut by_name = HashMap::new();
        let is_chosen =
            |tool: &&ToolRegistration| groups.iter().any(|group| group.as_ref() == tool.group);
        for tool in inventory::iter::<ToolRegistration>().filter(is_chosen) {
            let definition =
                tool.definition(&states).map_err(|cause| format!("tool {}: {cause}", tool.name))?;
            if let Some((other, _)) = by_name.insert(tool.name, (tool, definition)) {
                return Err(format!(
                    "two tools are named {}, in the groups {:?} and {:?}",
                    tool.name, other.group, tool.group
                ));
            }
        }
        Ok(Self { by_name, states, running: TaskTracker::new() })
    }

    /// Returns each tool's definition, with the URI under which its schema is a resource.
    pub fn definitions(&self) -> impl Iterator<Item = (&Json, Option<&'static str>)> {
        self.by_name.values().map(|(tool, definition)| (definition, tool.schema_uri))
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.by_name.keys().copied()
    }
}

#[async_trait]
impl Backend for LocalTools {
    async fn tools(&self) -> Result<Vec<Json>, BackendError> {
        Ok(self.definitions().map(|(definition, _)| definition.clone()).collect())
    }

    async fn call(&self, call: ToolCall, context: Context) -> Result<ToolResult, BackendError> {
        let (tool, _) =
            self.by_name.get(call.name()).ok_or_else(|| BackendError::new("no such tool"))?;
        let cancellation = context.cancellation.clone();
        let run = (tool.run)(Invocation {
            arguments: call.arguments,
            context,
            states: self.states.clone(),
        });
        let grace_over =
            cancellation.cancelled_owned().then(|()| tokio::time::sleep(CANCELLATION_GRACE));
        let outcome = Box::pin(async {
            tokio::select! {
                biased;
                outcome = run => outcome,
                () = grace_over => Err("cancelled".to_owned()),
            }
        });
        Ok(Detach::new(outcome, &self.running).await.unwrap_or_else(ToolResult::error))
    }

    async fn shutdown(&self) {
        self.running.close();
        let _ = tokio::time::timeout(CANCELLATION_GRACE, self.running.wait()).await;
    }
}
