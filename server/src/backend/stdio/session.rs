//! MCP with one process, in whichever era it speaks. Nothing above this sees the difference.

use std::time::Duration;

use tokio::time::timeout;

use super::connection::Connection;
use super::launcher::Launcher;
use crate::backend::{BackendError, Context, Failure, ToolCall};
use crate::protocol::{Code, IMPLEMENTATION, Json, Object, Revision, ToolResult, meta};

/// Some legacy servers ignore what comes before `initialize`. A server that is only slow to start
/// loses nothing by this wait running out, since it still gets to refuse `initialize`.
const PROBE_PATIENCE: Duration = Duration::from_secs(2);

/// Ends a list whose cursors go round in a circle.
const MAX_PAGES: usize = 1000;

pub struct Session {
    connection: Connection,
    is_modern: bool,
}

impl Session {
    pub async fn open(launcher: &Launcher) -> Result<Self, BackendError> {
        let patience = launcher.config.timeouts.connect_secs.0;
        let late = |_| {
            BackendError::new(format!(
                "it didn't start within {patience:?} (timeouts.connect_secs)"
            ))
        };
        // No call has been sent yet, so whatever went wrong, the outcome isn't in doubt.
        let session = timeout(patience, Self::detect_era(launcher))
            .await
            .map_err(late)?
            .map_err(BackendError::new)?;
        if session.is_modern {
            // A modern server announces changes only to subscribers. One that has none just
            // refuses.
            let params = Object::default()
                .with("notifications", Json::literal(r#"{"toolsListChanged":true}"#))
                .with("_meta", with_envelope(Object::default()));
            session.connection.request_unawaited("subscriptions/listen", &params).await;
        }
        Ok(session)
    }

    async fn detect_era(launcher: &Launcher) -> Result<Self, BackendError> {
        let mut connection = launcher.launch()?;
        if timeout(PROBE_PATIENCE, speaks_modern(&connection)).await == Ok(true) {
            return Ok(Self { connection, is_modern: true });
        }
        let mut initialized = initialize(&connection).await;
        if initialized.is_err() && !connection.is_open() {
            // The probe may be what killed it.
            connection = launcher.launch()?;
            initialized = initialize(&connection).await;
        }
        match initialized {
            Ok(()) => Ok(Self { connection, is_modern: false }),
            Err(Failure::Refused(_)) if speaks_modern(&connection).await => {
                Ok(Self { connection, is_modern: true })
            }
            Err(failure) => Err(BackendError(failure)),
        }
    }

    pub fn is_open(&self) -> bool {
        self.connection.is_open()
    }

    pub async fn tools(&self) -> Result<Vec<Json>, BackendError> {
        let (mut tools, mut params) = (Vec::new(), Object::default());
        for _ in 0..MAX_PAGES {
            let page = match self
                .request("tools/list", params.clone(), Object::default(), None)
                .await
            {
                Err(Failure::Refused(error)) if error.is(Code::MethodNotFound) => return Ok(tools),
                page => page.map_err(BackendError)?,
            };
            let listed = page.get("tools").and_then(Json::elements);
            tools.extend(
                listed.ok_or_else(|| {
                    BackendError::new("its tools/list result has no list of tools")
                })?,
            );
            match page.get("nextCursor").filter(|cursor| cursor.text().is_some()) {
                // A server that means "no more" by an empty cursor answers it with the same page.
                Some(cursor) if params.get("cursor") != Some(cursor) => {
                    params.set("cursor", cursor.clone())
                }
                _ => return Ok(tools),
            }
        }
        Err(BackendError::new(format!("its tool list has over {MAX_PAGES} pages")))
    }

    pub async fn call(&self, call: ToolCall, context: Context) -> Result<ToolResult, BackendError> {
        let params =
            call.params.with("name", Json::string(&*call.name)).with("arguments", call.arguments);
        let result = self.request("tools/call", params, call.meta, Some(context)).await;
        result.map(ToolResult::from_members).map_err(BackendError)
    }

    async fn request(
        &self,
        method: &'static str,
        params: Object,
        request_meta: Object,
        context: Option<Context>,
    ) -> Result<Object, Failure> {
        if !self.is_modern {
            return self.connection.request(method, params, request_meta, context).await;
        }
        self.connection
            .request(method, params, with_envelope(request_meta), context)
            .await
            .map(without_envelope)
    }
}

fn with_envelope(request_meta: Object) -> Object {
    request_meta
        .with(meta::PROTOCOL_VERSION, Json::string(Revision::MODERN.name()))
        .with(meta::CLIENT_CAPABILITIES, Json::literal("{}"))
        .with(meta::CLIENT_INFO, IMPLEMENTATION)
}

fn without_envelope(mut result: Object) -> Object {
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

async fn speaks_modern(connection: &Connection) -> bool {
    match connection
        .request("server/discover", Object::default(), with_envelope(Object::default()), None)
        .await
    {
        Ok(discovery) => {
            let versions = discovery
                .get("supportedVersions")
                .and_then(|versions| versions.decode::<Vec<String>>().ok());
            versions.is_some_and(|versions| {
                versions.iter().any(|version| version == Revision::MODERN.name())
            })
        }
        Err(Failure::Refused(error)) => {
            error.is(Code::HeaderMismatch) || error.is(Code::MissingCapability)
        }
        Err(_) => false,
    }
}

async fn initialize(connection: &Connection) -> Result<(), Failure> {
    let params = Object::default()
        .with("protocolVersion", Json::string(Revision::NEWEST_LEGACY.name()))
        .with("capabilities", Json::literal("{}"))
        .with("clientInfo", IMPLEMENTATION);
    let result = connection.request("initialize", params, Object::default(), None).await?;
    let version = result.text("protocolVersion").unwrap_or_default();
    if Revision::named(&version).is_none() {
        return Err(Failure::Other(format!("it speaks the unknown protocol version {version:?}")));
    }
    connection.notify("notifications/initialized").await;
    Ok(())
}
