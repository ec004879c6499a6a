//! Connects to a server, and finds out which transport and era it speaks.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::broadcast;
use tokio::time::timeout;

use super::connection::{Connection, Link, Outcome};
use super::settings::Settings;
use super::wire;
use crate::backend::{Failure, Forward};
use crate::caller::Peer;
use crate::protocol::{Code, IMPLEMENTATION, Json, Object, Revision, encode_notification, meta};

/// Some legacy servers ignore what comes before `initialize`. A server that is only slow to start
/// loses nothing by this wait running out, since it still gets to refuse `initialize`.
const PROBE_PATIENCE: Duration = Duration::from_secs(2);

/// A legacy server is told once what its clients can do, before it has any. Roots are left out,
/// since a server replaces its allowed folders with them.
const OF_ANY_CLIENT: Json = Json::literal(r#"{"elicitation":{"form":{},"url":{}},"sampling":{}}"#);

/// The client that has a connection to itself.
#[derive(Clone)]
pub struct Owner {
    pub peer: Weak<Peer>,
    /// Absent for a modern client, which declares them anew in each request.
    pub capabilities: Option<Json>,
    pub ends_with_peer: bool,
}

impl Owner {
    pub fn of(peer: Option<&Arc<Peer>>) -> Self {
        Self {
            peer: peer.map(Arc::downgrade).unwrap_or_default(),
            capabilities: peer.and_then(|peer| peer.capabilities().cloned()),
            ends_with_peer: false,
        }
    }
}

pub struct Greeted {
    pub connection: Connection,
    pub is_modern: bool,
    /// The result of `server/discover` or `initialize`.
    pub introduction: Object,
}

pub struct Handshake<'a> {
    pub settings: &'a Arc<Settings>,
    pub updates: &'a broadcast::Sender<Object>,
    pub owner: Option<Owner>,
}

impl Handshake<'_> {
    pub async fn run(mut self) -> Result<Greeted, Failure> {
        if let Some(client) = &self.settings.sole_client {
            let client = self.settings.stop.run_until_cancelled(client.wait()).await;
            self.owner = client.map(|client| Owner::of(Some(client)));
        }
        if self.settings.stop.is_cancelled() {
            return Err(Failure::Unsent("the hub has shut down".into()));
        }
        let patience = self.settings.config.connect_timeout();
        let late = format!("it didn't start or answer within {patience:?} (timeouts.connect_secs)");
        // No call has been sent yet, so whatever went wrong, its outcome isn't in doubt.
        match timeout(patience, self.find_transport()).await {
            Ok(greeted) => greeted.map_err(|failure| Failure::Unsent(failure.to_string())),
            Err(_) => Err(Failure::Unsent(late)),
        }
    }

    async fn find_transport(&self) -> Result<Greeted, Failure> {
        let first = self.find_era().await;
        let Some(remote) =
            self.settings.remote.as_ref().filter(|remote| !remote.address.is_websocket)
        else {
            return first;
        };
        if matches!(first, Ok(_) | Err(Failure::Unsent(_))) {
            return first;
        }
        match wire::open_legacy_sse(self.settings, remote, self.updates).await {
            Ok(connection) => {
                let introduction = self.initialize(&connection.link).await?;
                Ok(Greeted { connection, is_modern: false, introduction })
            }
            Err(second) => first.map_err(|first| match (first.to_string(), second.to_string()) {
                (first, second) if first == second => Failure::Other(first),
                (first, second) => {
                    Failure::Other(format!("as Streamable HTTP, {first}; as HTTP+SSE, {second}"))
                }
            }),
        }
    }

    async fn connect(&self) -> Result<Connection, Failure> {
        let Self { settings, updates, .. } = self;
        match &settings.remote {
            None => wire::launch(settings, updates),
            Some(remote) if remote.address.is_websocket => {
                wire::open_websocket(settings, remote, updates).await
            }
            Some(remote) => wire::open_streamable(settings, remote, updates),
        }
    }

    async fn find_era(&self) -> Result<Greeted, Failure> {
        let mut connection = self.connect().await?;
        if let Ok(Some(introduction)) = timeout(PROBE_PATIENCE, discover(&connection.link)).await {
            return Ok(Greeted { connection, is_modern: true, introduction });
        }
        let mut initialized = self.initialize(&connection.link).await;
        if initialized.is_err() && connection.link.retired.is_cancelled() {
            // The probe may be what ended it.
            connection = self.connect().await?;
            initialized = self.initialize(&connection.link).await;
        }
        match initialized {
            Ok(introduction) => Ok(Greeted { connection, is_modern: false, introduction }),
            Err(refused @ Failure::Refused(_)) => {
                let introduction = discover(&connection.link).await.ok_or(refused)?;
                Ok(Greeted { connection, is_modern: true, introduction })
            }
            Err(failure) => Err(failure),
        }
    }

    async fn initialize(&self, link: &Arc<Link>) -> Outcome {
        let capabilities = match &self.owner {
            Some(Owner { capabilities: Some(declared), .. }) => declared.clone(),
            Some(_) => {
                OF_ANY_CLIENT.object().unwrap_or_default().with("roots", Json::literal("{}")).into()
            }
            None => OF_ANY_CLIENT,
        };
        if let Some(owner) = &self.owner {
            link.owner.get_or_init(|| owner.peer.clone());
        }
        let params = Object::default()
            .with("protocolVersion", Json::string(Revision::NEWEST_LEGACY.name()))
            .with("capabilities", capabilities)
            .with("clientInfo", IMPLEMENTATION);
        let result = link.request(Forward::reading("initialize", params)).await?;
        let version = result.text("protocolVersion").unwrap_or_default();
        let unknown = || {
            Failure::Other(format!(
                "it speaks the unknown protocol version {:?}",
                self.settings.quotable(version.as_bytes())
            ))
        };
        let revision = Revision::named(&version).ok_or_else(unknown)?;
        link.wire.poster().inspect(|poster| poster.agree_on(revision));
        link.send(encode_notification("notifications/initialized", &Object::default())).await;
        if let Some(poster) = link.wire.poster().filter(|poster| poster.may_push()) {
            wire::open_push_stream(poster.clone(), link.clone()).await;
        }
        Ok(result.detached())
    }
}

/// Adds what every modern request must say.
pub fn with_envelope(mut request: Forward, capabilities: Json) -> Forward {
    request.meta = request
        .meta
        .with(meta::PROTOCOL_VERSION, Json::literal(r#""2026-07-28""#))
        .with(meta::CLIENT_CAPABILITIES, capabilities)
        .with(meta::CLIENT_INFO, IMPLEMENTATION);
    request
}

/// Returns the server's introduction, if it speaks the modern revision.
async fn discover(link: &Arc<Link>) -> Option<Object> {
    let probe = || {
        link.request(with_envelope(
            Forward::reading("server/discover", Object::default()),
            Json::literal("{}"),
        ))
    };
    let has_modern = |versions: Option<&Json>| {
        let versions = versions.and_then(|versions| versions.decode::<Vec<String>>().ok());
        versions.is_some_and(|all| all.iter().any(|version| version == Revision::MODERN.name()))
    };
    let outcome = match probe().await {
        Err(Failure::Refused(error))
            if error.is(Code::UnsupportedVersion)
                && error.0.object("data").is_some_and(|data| has_modern(data.get("supported"))) =>
        {
            probe().await
        }
        outcome => outcome,
    };
    match outcome {
        Ok(discovery) => {
            has_modern(discovery.get("supportedVersions")).then(|| discovery.detached())
        }
        Err(Failure::Refused(error)) => (error.is(Code::HeaderMismatch)
            || error.is(Code::MissingCapability))
        .then(Object::default),
        Err(_) => None,
    }
}
