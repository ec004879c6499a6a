//! The methods that the hub serves.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::json;

use super::{Dispatcher, Mirrored, changes};
use crate::backend::{Context, Failure, Forward};
use crate::caller::Requester;
use crate::catalog::Server;
use crate::protocol::{Code, IMPLEMENTATION, Json, Object, Request, Revision, RpcError, input};

impl Dispatcher {
    pub(super) async fn run_method(
        self: &Arc<Self>,
        request: &Request,
        requester: &Arc<Requester>,
        mirrored: Option<&Mirrored>,
    ) -> Result<Object, RpcError> {
        match request.method.as_str() {
            "tools/call" => self.call_tool(request, requester, mirrored).await,
            // Boxed, so that a call doesn't carry the state of every other method.
            _ => Box::pin(self.run_other_method(request, requester)).await,
        }
    }

    async fn run_other_method(
        &self,
        request: &Request,
        requester: &Arc<Requester>,
    ) -> Result<Object, RpcError> {
        let (Requester { caller, revision, .. }, params) = (&**requester, &request.params);
        if request.method.ends_with("/list") {
            // The hub's lists have one page, since many clients read no more.
            if params.text("cursor").is_some() {
                return Err(RpcError::invalid_params("Invalid cursor"));
            }
            self.catalog.complete().await;
        }
        let page = |key, list| Object::default().with(key, list);
        let mut cacheable = match (request.method.as_str(), revision.is_modern()) {
            ("ping", false) => Object::default(),
            ("initialize", false) => {
                let introduction = self.introduction(caller).await;
                if let Some(peer) = &requester.peer {
                    *peer.known_lists.lock() = Some(self.fingerprints(caller, *revision));
                }
                introduction
                    .with("protocolVersion", Json::string(revision.name()))
                    .with("serverInfo", IMPLEMENTATION)
            }
            ("server/discover", true) => {
                self.introduction(caller).await.with("supportedVersions", json!(Revision::names()))
            }
            ("tools/list", _) => {
                page("tools", self.listing(&self.catalog.current(), caller, *revision).json.clone())
            }
            ("prompts/list", _) => page("prompts", self.listed_prompts(caller)),
            ("resources/list", _) => {
                page("resources", Json::array(self.listed_resources(requester).await))
            }
            ("resources/templates/list", _) => {
                page("resourceTemplates", Json::array(self.listed_templates(caller)))
            }
            ("resources/read", _) => self.read_resource(request, requester).await?,
            ("prompts/get", _) => return self.get_prompt(request, requester).await,
            ("completion/complete", _) => return self.complete(request, requester).await,
            ("subscriptions/listen", true) => return self.listen(request, requester).await,
            ("resources/subscribe", false) => return self.subscribe(params, requester).await,
            ("resources/unsubscribe", false) => return changes::unsubscribe(params, requester),
            ("logging/setLevel", false) => return self.set_log_level(params, requester).await,
            (method, _) => return Err(RpcError::method_not_found(method)),
        };
        // Each of these depends on the caller's filters. The hub's own are cheap to ask for again.
        let lifetime = cacheable.remove("ttlMs").unwrap_or(Json::literal("0"));
        cacheable.remove("cacheScope");
        Ok(match revision.is_modern() && !input::is_required(&cacheable) {
            true => {
                cacheable.with("ttlMs", lifetime).with("cacheScope", Json::literal(r#""private""#))
            }
            false => cacheable,
        })
    }

    async fn set_log_level(
        &self,
        params: &Object,
        requester: &Requester,
    ) -> Result<Object, RpcError> {
        let level = params.get("level").and_then(|level| level.decode().ok());
        let level = level.ok_or_else(|| {
            RpcError::invalid_params("params.level must be a log level, such as \"info\"")
        })?;
        requester.peer.as_ref().inspect(|peer| *peer.log_level.lock() = Some(level));
        let members = self.catalog.current().members.clone();
        let upstreams = members.iter().filter_map(|member| member.server.provider.upstream());
        join_all(upstreams.map(|upstream| upstream.log_from(requester, level)).collect::<Vec<_>>())
            .await;
        Ok(Object::default())
    }
}

/// Sends on a request that only reads, with `params` in the server's own names.
pub(super) async fn relay(
    server: &Server,
    method: &'static str,
    params: Object,
    request: &Request,
    requester: &Arc<Requester>,
) -> Result<Object, RpcError> {
    let forward = Forward { meta: request.meta.clone(), ..Forward::reading(method, params) };
    server
        .provider
        .send(forward, Context::new(requester, None))
        .await
        .map_err(|failure| error_of(server, failure))
}

pub(super) fn error_of(server: &Server, failure: Failure) -> RpcError {
    match failure {
        Failure::Refused(error) => error,
        Failure::Later(cause, wait) => {
            let message = format!("Server {:?} {cause}, so the request was not sent", server.name);
            RpcError::new(Code::Internal, message).with("data", super::call::retry_after(wait))
        }
        failure => {
            RpcError::new(Code::Internal, format!("Server {:?} failed: {failure}", server.name))
        }
    }
}
