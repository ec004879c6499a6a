//! MCP on one connection, in whichever era it speaks. Nothing above this sees the difference.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::timeout;

use super::connection::{Connection, InFlight, Link, Outcome};
use super::handshake::{Greeted, with_envelope};
use super::parked::unknown_state;
use super::subscriptions::Subscribed;
use crate::backend::{Context, Failure, Forward, Inventory};
use crate::protocol::{Code, Json, Level, Object, input, meta};

/// Ends a list whose cursors go round in a circle.
const MAX_PAGES: usize = 1000;

/// For what a server can be used without: its prompts and resources, a ping, a log level.
pub const SHORT_PATIENCE: Duration = Duration::from_secs(5);

pub struct Session {
    connection: Connection,
    pub is_modern: bool,
    pub capabilities: Object,
    instructions: String,
    /// What a legacy server was last told.
    log_level: Mutex<Option<Level>>,
    pub(super) subscribed: tokio::sync::Mutex<Subscribed>,
}

impl Session {
    pub fn new(Greeted { connection, is_modern, introduction }: Greeted) -> Self {
        Self {
            connection,
            is_modern,
            capabilities: introduction.object("capabilities").unwrap_or_default(),
            instructions: introduction.text("instructions").unwrap_or_default().trim().to_owned(),
            log_level: Mutex::default(),
            subscribed: tokio::sync::Mutex::default(),
        }
    }

    pub fn link(&self) -> &Arc<Link> {
        &self.connection.link
    }

    pub fn is_open(&self) -> bool {
        !self.link().retired.is_cancelled()
    }

    /// Sends a client's request.
    pub async fn start(
        &self,
        mut request: Forward,
        context: &Context,
    ) -> Result<InFlight, Failure> {
        let requester = &context.requester;
        if self.is_modern {
            refuse_failed_input(&request.params)?;
            request = with_envelope(request, requester.capabilities.clone());
            if let Some(level) = requester.logs_from() {
                request.meta.set(meta::LOG_LEVEL, level);
            }
        } else {
            // The state is from before the hub restarted, and the server would run the call again.
            if request.params.text(input::STATE).is_some() {
                return Err(unknown_state());
            }
            request.params.remove(input::RESPONSES);
            if let Some(level) = requester.log_level {
                Box::pin(self.log_from(level)).await;
            }
        }
        self.link().start(request, Some(context.clone())).await
    }

    /// Takes from a result what is between the server and the hub.
    pub fn without_envelope(&self, mut result: Object) -> Object {
        if !self.is_modern {
            return result;
        }
        if result.text("resultType").is_some_and(|kind| kind == "complete") {
            result.remove("resultType");
        }
        if let Some(mut result_meta) = result.object("_meta")
            && result_meta.remove(meta::SERVER_INFO).is_some()
        {
            if result_meta.is_empty() {
                result.remove("_meta");
            } else {
                result.set("_meta", result_meta);
            }
        }
        result
    }

    /// Returns the result of one of the hub's own requests.
    pub async fn request(&self, method: &'static str, params: Object) -> Outcome {
        let request = Forward::reading(method, params);
        let request =
            if self.is_modern { with_envelope(request, Json::literal("{}")) } else { request };
        self.link().request(request).await
    }

    /// Whether the server answers at all, if only with an error.
    pub async fn answers_ping(&self) -> bool {
        let method = if self.is_modern { "server/discover" } else { "ping" };
        let outcome = timeout(SHORT_PATIENCE, self.request(method, Object::default())).await;
        matches!(outcome, Ok(Ok(_) | Err(Failure::Refused(_) | Failure::Other(_))))
    }

    /// Lowers a legacy server's level to the lowest that a client wants. The hub filters the rest.
    pub async fn log_from(&self, level: Level) {
        let level = level.min(Level::Info);
        let is_news = self.log_level.lock().is_none_or(|told| level < told);
        if is_news && !self.is_modern && self.capabilities.get("logging").is_some() {
            let request = self.request("logging/setLevel", Object::default().with("level", level));
            let _ = timeout(SHORT_PATIENCE, request).await;
            *self.log_level.lock() = Some(level);
        }
    }

    pub async fn inventory(&self) -> Result<Inventory, Failure> {
        let (tools, prompts, resources, templates) = tokio::join!(
            self.tools(),
            self.optional_list("prompts", "prompts/list", "prompts"),
            self.resources(),
            self.optional_list("resources", "resources/templates/list", "resourceTemplates"),
        );
        Ok(Inventory {
            tools: tools?,
            prompts: prompts.unwrap_or_default(),
            resources: resources.unwrap_or_default(),
            templates: templates.unwrap_or_default(),
            capabilities: self.capabilities.clone(),
            instructions: self.instructions.clone(),
            mirrors_arguments: self.is_modern && self.link().wire.poster().is_some(),
        })
    }

    pub async fn resources(&self) -> Option<Vec<Json>> {
        self.optional_list("resources", "resources/list", "resources").await
    }

    /// Some servers have tools without declaring them.
    async fn tools(&self) -> Result<Vec<Json>, Failure> {
        let (mut tools, patience) = (Vec::new(), self.link().settings.config.connect_timeout());
        let is_declared = self.capabilities.get("tools").is_some();
        match timeout(patience, self.list("tools/list", "tools", &mut tools)).await {
            Ok(Ok(())) => Ok(tools),
            Ok(Err(Failure::Refused(_) | Failure::Other(_))) if !is_declared => Ok(tools),
            Ok(Err(failure)) => Err(failure),
            Err(_) => Err(Failure::Other(format!(
                "it didn't list its tools within {patience:?} (timeouts.connect_secs)"
            ))),
        }
    }

    /// Returns as much of a list as comes in time, or nothing if it failed from the start.
    async fn optional_list(
        &self,
        capability: &str,
        method: &'static str,
        key: &str,
    ) -> Option<Vec<Json>> {
        let mut items = Vec::new();
        if self.capabilities.get(capability).is_some() {
            let listed = timeout(SHORT_PATIENCE, self.list(method, key, &mut items)).await;
            if let Err(cause) = listed.unwrap_or(Err(Failure::TimedOut(SHORT_PATIENCE))) {
                let (server, cause) = (&self.link().settings.config.name, cause.to_string());
                tracing::warn!(server, method, cause, "a list is incomplete");
                return Some(items).filter(|items| !items.is_empty());
            }
        }
        Some(items)
    }

    async fn list(
        &self,
        method: &'static str,
        key: &str,
        items: &mut Vec<Json>,
    ) -> Result<(), Failure> {
        let (mut params, mut bytes) = (Object::default(), 0);
        for _ in 0..MAX_PAGES {
            let page = match self.request(method, params.clone()).await {
                Err(Failure::Refused(error)) if error.is(Code::MethodNotFound) => return Ok(()),
                page => page?,
            };
            bytes += page.written_len();
            if bytes > self.link().settings.max_message_bytes {
                return Err(Failure::Other(self.link().settings.too_long()));
            }
            let listed = page.get(key).and_then(Json::elements);
            items.extend(listed.ok_or_else(|| {
                Failure::Other(format!("its {method} result has no list of {key}"))
            })?);
            match page.get("nextCursor").filter(|cursor| cursor.text().is_some()) {
                // A server that means "no more" by an empty cursor answers it with the same page.
                Some(cursor) if params.get("cursor") != Some(cursor) => {
                    params.set("cursor", cursor.clone())
                }
                _ => return Ok(()),
            }
        }
        Err(Failure::Other(format!("its {method} result has over {MAX_PAGES} pages")))
    }
}

/// A modern server can't be told that a legacy client answered with an error.
fn refuse_failed_input(params: &Object) -> Result<(), Failure> {
    let responses = params.object(input::RESPONSES).unwrap_or_default();
    match responses.members().find_map(|(_, response)| response.object()?.object(input::FAILED)) {
        Some(error) => Err(Failure::Other(format!(
            "it needs input that the client didn't give: {}",
            error.text("message").unwrap_or_default()
        ))),
        None => Ok(()),
    }
}
