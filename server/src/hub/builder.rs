//! Gathers a hub's parts, checks them together, and starts it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Hub;
use crate::backend::local::{BackendRegistration, LocalTools, States, ToolRegistration};
use crate::backend::upstream::{SoleClient, Upstream};
use crate::backend::{Backend, IntoBackend, Provider, Source};
use crate::catalog::{Definition, Origin, Server};
use crate::config::{Auth, Config};
use crate::dispatch::{Dispatcher, GET_MORE, Hook, meta_definitions, own_tools};
use crate::transport::{Access, Endpoint};

/// The hub's own groups start with this, which no package name does.
const INTERNAL_GROUPS: &str = "scp::";

/// Why a hub can't be built. It says what to change.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BuildError(String);

/// Describes a [`Hub`]. Nothing is checked or started until [`build`](HubBuilder::build).
#[derive(Default)]
#[must_use]
pub struct HubBuilder {
    config: Config,
    auth: Option<Auth>,
    groups: BTreeSet<String>,
    states: States,
    backends: Vec<(String, Source)>,
    hooks: Vec<Box<dyn Hook>>,
}

impl HubBuilder {
    /// Uses these settings and servers instead of the defaults.
    pub fn config(mut self, config: Config) -> Self {
        self.config = config;
        self
    }

    /// Chooses who may call. Either this or the config's `[hub.auth]` must.
    pub fn auth(mut self, auth: Auth) -> Self {
        self.auth = Some(auth);
        self
    }

    /// Serves the [`tool`](crate::tool)s and [`backend`](macro@crate::backend)s registered in a
    /// group. Unless they name another, their group is their package's name.
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.groups.insert(group.into());
        self
    }

    /// Gives tools and backends a value to take as `State<T>`. There is one of each type.
    pub fn state<T: Clone + Send + Sync + 'static>(mut self, state: T) -> Self {
        self.states.insert(state);
        self
    }

    /// Serves a [`ServerConfig`](crate::ServerConfig) or a [`Backend`], whose tools are then named `name__tool`.
    pub fn backend(mut self, name: impl Into<String>, backend: impl IntoBackend) -> Self {
        self.backends.push((name.into(), backend.into_source()));
        self
    }

    /// Runs `hook` around each tool call. Of several, the first is the outermost.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.hooks.push(Box::new(hook));
        self
    }

    /// Checks everything, and starts the backends without waiting for them.
    pub async fn build(self) -> Result<Hub, BuildError> {
        self.assemble().await.map_err(BuildError)
    }

    async fn assemble(self) -> Result<Hub, String> {
        let Self { config, auth, groups, states, mut backends, hooks } = self;
        let auth = match (auth, config.hub.auth.choice()?) {
            (Some(auth), None) | (None, Some(auth)) => auth,
            (None, None) => return Err("choose who may call the hub: pass Auth::Tokens, Auth::FromHost or Auth::None to `auth`".into()),
            (Some(_), Some(_)) => return Err("both `auth` and the config's [hub.auth] choose who may call; keep one".into()),
        };
        let sole_client = matches!(auth, Auth::Stdio).then(SoleClient::default);
        let access = Access::new(auth, &config.hub)?;
        check_groups(&groups)?;

        let states = Arc::new(states);
        let dispatcher = Arc::new(Dispatcher::new(&config, hooks, sole_client.clone())?);
        let (own, apps) =
            (own_tools(&dispatcher)?, LocalTools::new(&Vec::from_iter(&groups), states.clone())?);
        if let Some(name) = apps
            .names()
            .find(|name| name.starts_with("tool_tool") || own.names().any(|own| own == *name))
        {
            return Err(format!("the tool {name} has the name of one of the hub's own"));
        }
        let meta = meta_definitions();
        for (origin, tools) in [(Origin::Hub, own), (Origin::App, apps)] {
            let definition = |(json, schema_uri)| {
                Definition::parse(json, false)
                    .map(|definition| definition.with_schema_uri(schema_uri))
            };
            let meta = meta.iter().filter(|_| origin == Origin::Hub).map(|json| (json, None));
            let mut definitions: Vec<Definition> =
                tools.definitions().chain(meta).map(definition).collect::<Result<_, _>>()?;
            definitions.retain(|tool| {
                config.filter.progressive_disclosure_enabled || *tool.name != *GET_MORE
            });
            dispatcher.catalog.add_fixed(
                Server { origin, ..plain_server(String::new(), Box::new(tools), &config) },
                definitions,
            );
        }

        for registered in inventory::iter::<BackendRegistration>()
            .filter(|backend| groups.contains(backend.group))
        {
            let source = (registered.make)(states.clone())
                .await
                .map_err(|cause| format!("backend {}: {cause}", registered.name))?;
            backends.push((registered.name.to_owned(), source));
        }
        let configured = config.servers.iter().filter(|server| server.enabled);
        backends
            .extend(configured.map(|server| (server.name.clone(), server.clone().into_source())));
        let mut servers = BTreeMap::new();
        for (name, source) in backends {
            if name.is_empty() {
                return Err(
                    "a server has no name; to drop the prefix of its tools, set name_prefix = \"\""
                        .into(),
                );
            }
            let server = server(&name, source, &config, &sole_client)
                .map_err(|cause| format!("server {name:?}: {cause}"))?;
            if let Some(other) = servers.insert(name, server) {
                return Err(format!("two servers are named {:?}", other.name));
            }
        }

        let hub =
            Hub { endpoint: Arc::new(Endpoint::new(dispatcher.clone(), access, &config.hub)) };
        for server in servers.into_values() {
            hub.spawn(dispatcher.catalog.add_changing(server));
        }
        hub.spawn(dispatcher.search.clone().keep_indexed());
        hub.spawn(super::sweep(Arc::downgrade(&hub.endpoint), config.hub.session_timeout_secs.0));
        Ok(hub)
    }
}

fn check_groups(chosen: &BTreeSet<String>) -> Result<(), String> {
    let of_tools = inventory::iter::<ToolRegistration>().map(|tool| tool.group);
    let registered =
        of_tools.chain(inventory::iter::<BackendRegistration>().map(|backend| backend.group));
    let known: BTreeSet<_> =
        registered.filter(|group| !group.starts_with(INTERNAL_GROUPS)).collect();
    match chosen.iter().find(|group| !known.contains(group.as_str())) {
        Some(group) => {
            Err(format!("nothing is registered in the group {group:?}; the groups are {known:?}"))
        }
        None => Ok(()),
    }
}

fn server(
    name: &str,
    source: Source,
    config: &Config,
    sole_client: &Option<SoleClient>,
) -> Result<Server, String> {
    let settings = match source {
        Source::Implemented(backend) => return Ok(plain_server(name.to_owned(), backend, config)),
        Source::Configured(settings) => settings.named(name),
    };
    Ok(Server {
        name: name.to_owned(),
        prefix: settings.name_prefix.clone().unwrap_or_else(|| name.to_owned()),
        origin: Origin::Backend,
        filter: settings.filter,
        description: settings.description.clone(),
        tags: settings.tags.clone(),
        priority: settings.priority,
        stripped_fields: settings.response_field_strip.clone(),
        provider: Provider::Upstream(Arc::new(Upstream::new(
            settings,
            &config.hub,
            sole_client.clone(),
        )?)),
    })
}

fn plain_server(name: String, backend: Box<dyn Backend>, config: &Config) -> Server {
    Server {
        prefix: name.clone(),
        name,
        origin: Origin::Backend,
        provider: Provider::Implemented(backend, config.hub.fanout_timeout_secs.0),
        filter: true,
        description: String::new(),
        tags: Vec::new(),
        priority: 0,
        stripped_fields: Default::default(),
    }
}
