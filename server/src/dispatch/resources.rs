//! Resources: backends' own, and the schemas of the app's tools.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::json;

use super::methods::relay;
use super::{Dispatcher, gate};
use crate::caller::{Caller, Requester};
use crate::catalog::{Member, Snapshot, Tool, keyed, qualified};
use crate::protocol::{Code, Json, Object, Request, RpcError, ToolResult, clipped, input};

const SCHEMA_TYPE: &str = "application/schema+json";

impl Dispatcher {
    pub(super) async fn listed_resources(&self, requester: &Requester) -> Vec<Json> {
        let directory = gate::directory(&self.catalog.current(), &requester.caller);
        // Resources come and go with a connection's state, and few servers announce that.
        let own_list = async |member: &Member| {
            let listed = member.server.provider.upstream()?.own_resources(requester).await?;
            Some(keyed(&listed, "uri").collect::<BTreeMap<_, _>>())
        };
        let own_lists =
            join_all(directory.0.iter().map(|member| own_list(member)).collect::<Vec<_>>()).await;
        let mut listing = self.listed_schemas(&requester.caller);
        for (Member { server, offer, .. }, own) in
            directory.0.iter().map(Arc::as_ref).zip(&own_lists)
        {
            listing.extend(own.as_ref().unwrap_or(&offer.resources.listed).iter().map(
                |(uri, entry)| {
                    shown(
                        entry,
                        "uri",
                        directory.is_contested(&server.name, uri).then_some(&server.name),
                    )
                },
            ));
        }
        listing
    }

    pub(super) fn listed_templates(&self, caller: &Caller) -> Vec<Json> {
        let directory = gate::directory(&self.catalog.current(), caller);
        let mut listing = Vec::new();
        for Member { server, offer, .. } in directory.0.iter().map(Arc::as_ref) {
            listing.extend(offer.resources.templates.iter().map(|(template, entry)| {
                shown(
                    entry,
                    "uriTemplate",
                    directory.is_template_contested(&server.name, template).then_some(&server.name),
                )
            }));
        }
        listing
    }

    pub(super) async fn read_resource(
        &self,
        request: &Request,
        requester: &Arc<Requester>,
    ) -> Result<Object, RpcError> {
        let asked = request.params.required("uri")?;
        if let Some(schema) = self.read_schema(&requester.caller, &asked) {
            return Ok(schema);
        }
        let (uri, servers) = self.find_resource(&asked, &requester.caller).await?;
        let mut first_error = None;
        // The answers to one server's questions must not be offered to the others.
        let is_guess = servers.len() > 1;
        for member in servers {
            let mut params = request.params.clone().with("uri", Json::string(&uri));
            if is_guess {
                params.remove(input::RESPONSES);
                params.remove(input::STATE);
            }
            match relay(&member.server, "resources/read", params, request, requester).await {
                Ok(result) if is_guess && input::is_required(&result) => {
                    let own = qualified(&member.server.name, clipped(&uri, 2048));
                    return Err(RpcError::invalid_params(format!(
                        "This resource needs input. Read it as {own}"
                    )));
                }
                Ok(result) if uri == asked => return Ok(result),
                Ok(result) => return Ok(with_qualified_contents(result, &member.server.name)),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        let is_missing = |error: &RpcError| {
            error.is(Code::InvalidParams)
                && error.0.object("data").is_some_and(|data| data.get("uri").is_some())
        };
        Err(first_error.filter(|error| !is_missing(error)).unwrap_or_else(|| not_found(&asked)))
    }

    /// Returns the URI as servers know it, and at least one server that may have it.
    pub(super) async fn find_resource(
        &self,
        uri: &str,
        caller: &Caller,
    ) -> Result<(String, Vec<Arc<Member>>), RpcError> {
        // A server that is still starting may claim any URI that names no other.
        let is_named = |catalog: &Snapshot| {
            let directory = gate::directory(catalog, caller);
            let route = directory.route(uri);
            route.uri != uri && !route.servers.is_empty()
        };
        if !is_named(&self.catalog.current()) {
            self.catalog.wake(None);
            self.catalog.settled(is_named).await;
        }
        let directory = gate::directory(&self.catalog.current(), caller);
        let route = directory.route(uri);
        match route.servers.len() {
            0 => Err(not_found(uri)),
            2.. if route.is_claimed => {
                let choices: Vec<_> = route
                    .servers
                    .iter()
                    .map(|member| qualified(&member.server.name, clipped(uri, 2048)))
                    .collect();
                Err(RpcError::invalid_params(format!(
                    "Several servers have this URI. Use one of: {}",
                    choices.join(", ")
                )))
            }
            _ => Ok((route.uri.to_owned(), route.servers.into_iter().cloned().collect())),
        }
    }

    /// Keeps a result's links leading to its own server, where another has the same URIs.
    pub(super) fn qualify_links(&self, result: &mut ToolResult, tool: &Tool, caller: &Caller) {
        if self
            .catalog
            .current()
            .members
            .iter()
            .filter(|member| member.offer.has("resources"))
            .nth(1)
            .is_none()
            || result
                .members
                .get("content")
                .is_none_or(|content| !content.as_str().contains("\"resource_link\""))
        {
            return;
        }
        let (directory, server) =
            (gate::directory(&self.catalog.current(), caller), &tool.server.name);
        let changed = |block: &Json| {
            let link = block
                .object()
                .filter(|block| block.text("type").as_deref() == Some("resource_link"))?;
            directory
                .is_link_contested(server, &link.text("uri")?)
                .then(|| shown(&link, "uri", Some(server)))
        };
        result.set_blocks(|blocks| {
            blocks.into_iter().map(|block| changed(&block).unwrap_or(block)).collect()
        });
    }

    fn listed_schemas(&self, caller: &Caller) -> Vec<Json> {
        let listing = |tool: &Arc<Tool>| {
            Some(json!({ "uri": tool.definition.schema_uri?, "name": tool.name(), "mimeType": SCHEMA_TYPE }).into())
        };
        gate::visible_tools(&self.catalog.current(), caller).filter_map(listing).collect()
    }

    fn read_schema(&self, caller: &Caller, uri: &str) -> Option<Object> {
        let catalog = self.catalog.current();
        let tool = catalog.tools.values().find(|tool| tool.definition.schema_uri == Some(uri))?;
        let schema = gate::find(&catalog, caller, tool.name())?.definition.input_schema.clone();
        Some(Object::default().with(
            "contents",
            json!([{ "uri": uri, "mimeType": SCHEMA_TYPE, "text": schema.as_str() }]),
        ))
    }
}

/// Returns `entry`, with the URI under `key` made to name `server` if one is given.
pub(super) fn qualify(mut entry: Object, key: &'static str, server: Option<&String>) -> Object {
    if let Some(uri) = server.zip(entry.text(key)).map(|(server, uri)| qualified(server, &uri)) {
        entry.set(key, Json::string(uri));
    }
    entry
}

fn shown(entry: &Object, key: &'static str, server: Option<&String>) -> Json {
    qualify(entry.clone(), key, server).into()
}

fn with_qualified_contents(mut result: Object, server: &String) -> Object {
    if let Some(contents) = result.get("contents").and_then(Json::elements) {
        let renamed =
            |part: Json| part.object().map_or(part, |part| shown(&part, "uri", Some(server)));
        result.set("contents", Json::array(contents.into_iter().map(renamed)));
    }
    result
}

fn not_found(uri: &str) -> RpcError {
    RpcError::new(Code::ResourceNotFound, "Resource not found")
        .with("data", json!({ "uri": clipped(uri, 2048) }))
}
