//! An app's own steps around each tool call.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;

use crate::caller::{Caller, Requester};
use crate::catalog::Tool;
use crate::config::{ScreeningSection, Target};
use crate::protocol::{Json, ToolResult};

/// Sees every call to a backend's or the app's tool, however it was made, and may change or refuse
/// it. An `Err` becomes an `isError` result with that text.
///
/// ```
/// use scp_hub::{Hook, HookedCall, async_trait};
///
/// struct OnlyAdminsWrite;
///
/// #[async_trait]
/// impl Hook for OnlyAdminsWrite {
///     async fn before(&self, call: &mut HookedCall) -> Result<(), String> {
///         let is_allowed = call.is_read_only() || call.caller().principal().name() == "admin";
///         is_allowed.then_some(()).ok_or_else(|| format!("{} is for admins.", call.name()))
///     }
/// }
/// ```
#[async_trait]
pub trait Hook: Send + Sync + 'static {
    /// Runs once the client's rules have admitted a call, and again for each round of input that
    /// the call asks for.
    async fn before(&self, _call: &mut HookedCall) -> Result<(), String> {
        Ok(())
    }

    /// Runs on the whole result, failures included, before it is trimmed and stored.
    async fn after(&self, _call: &HookedCall, _result: &mut ToolResult) -> Result<(), String> {
        Ok(())
    }
}

/// A call, as a [`Hook`] sees it.
pub struct HookedCall {
    pub(super) requester: Arc<Requester>,
    pub(super) tool: Arc<Tool>,
    /// A JSON object, without the hub's `_scp` hints. The backend gets what the hooks leave here.
    pub arguments: Json,
}

impl HookedCall {
    /// Returns the tool's canonical name, such as `git__status`.
    pub fn name(&self) -> &str {
        self.tool.name()
    }

    /// Whether the tool is marked as read-only.
    pub fn is_read_only(&self) -> bool {
        self.tool.definition.is_read_only()
    }

    /// Returns who is calling.
    pub fn caller(&self) -> &Caller {
        &self.requester.caller
    }

    pub(super) async fn before(&mut self, hooks: &[Box<dyn Hook>]) -> Result<(), String> {
        for hook in hooks {
            surviving_panic(hook.before(self), "A hook failed, so the tool was not called.")
                .await?;
        }
        Ok(())
    }

    pub(super) async fn after(&self, hooks: &[Box<dyn Hook>], result: &mut ToolResult) {
        for hook in hooks.iter().rev() {
            let panicked = "The tool ran, but a hook failed on its result.";
            if let Err(reason) = surviving_panic(hook.after(self, result), panicked).await {
                *result = ToolResult::error(reason);
            }
        }
    }
}

async fn surviving_panic(
    step: impl Future<Output = Result<(), String>>,
    reason: &str,
) -> Result<(), String> {
    AssertUnwindSafe(step).catch_unwind().await.unwrap_or_else(|_| Err(reason.to_owned()))
}

/// Applies `[screening]` to calls and results.
pub(super) struct Screen(pub ScreeningSection);

#[async_trait]
impl Hook for Screen {
    async fn before(&self, call: &mut HookedCall) -> Result<(), String> {
        match self.0.blocks(Target::Arguments, call.name(), call.arguments.as_str()) {
            true => Err(
                "The arguments match a pattern that this hub blocks, so the tool was not called."
                    .into(),
            ),
            false => Ok(()),
        }
    }

    async fn after(&self, call: &HookedCall, result: &mut ToolResult) -> Result<(), String> {
        match self.0.blocks(Target::Results, call.name(), result.to_json().as_str()) {
            true => {
                Err("The tool has run, but its result matches a pattern that this hub blocks."
                    .into())
            }
            false => Ok(()),
        }
    }
}
