//! The methods that the hub serves, and the answers to those that only describe it.

use serde_json::json;

use super::{Dispatcher, Exchange, builtin, gate};
use crate::caller::Caller;
use crate::catalog::Origin;
use crate::protocol::{Code, IMPLEMENTATION, Json, Object, Request, Revision, RpcError, clipped};

const CAPABILITIES: Json = Json::literal(r#"{"tools":{"listChanged":true},"resources":{}}"#);

const SCHEMA_TYPE: &str = "application/schema+json";

impl Dispatcher {
    pub(super) async fn run_method(
        &self,
        request: Request,
        exchange: Exchange,
        revision: Revision,
    ) -> Result<Object, RpcError> {
        let (caller, params) = (&exchange.caller, &request.params);
        let description = match (request.method.as_str(), revision.is_modern()) {
            ("tools/call", _) => return self.call_tool(request, exchange, revision).await,
            ("subscriptions/listen", true) => {
                return Box::pin(self.listen(request, exchange)).await;
            }
            ("ping", false) => Object::default(),
            ("initialize", false) => self
                .introduction(caller)
                .with("protocolVersion", Json::string(revision.name()))
                .with("serverInfo", IMPLEMENTATION),
            ("server/discover", true) => {
                self.introduction(caller).with("supportedVersions", json!(Revision::names()))
            }
            ("tools/list", _) => {
                self.await_servers(|_| false).await;
                only_page(params, "tools", self.listed_tools(caller, revision))?
            }
            ("resources/list", _) => only_page(params, "resources", self.listed_schemas(caller))?,
            ("resources/templates/list", _) => {
                only_page(params, "resourceTemplates", Json::literal("[]"))?
            }
            ("resources/read", _) => self.read_schema(caller, params)?,
            (method, _) => return Err(RpcError::method_not_found(method)),
        };
        // Each of these depends on the caller's filters, and is cheap to ask for again.
        Ok(match revision.is_modern() {
            true => description
                .with("ttlMs", Json::literal("0"))
                .with("cacheScope", Json::literal(r#""private""#)),
            false => description,
        })
    }

    fn introduction(&self, caller: &Caller) -> Object {
        let introduction = Object::default().with("capabilities", CAPABILITIES);
        if self.budgets.of_caller(caller).is_none() {
            return introduction;
        }
        let mut instructions =
            "A large tool result arrives as a partial view that starts with \"[scp:\". \
            Its source is intact, so never write a view back. To get the part you need, add \
            \"_scp\": {\"intent\": \"what you are looking for\"} to the call's arguments."
                .to_owned();
        if !caller.filters.denies(builtin::GET_MORE) {
            instructions.push_str(" scp_get_more fetches the rest without running the tool again.");
        }
        introduction.with("instructions", Json::string(instructions))
    }

    fn listed_tools(&self, caller: &Caller, revision: Revision) -> Json {
        let has_budget = self.budgets.of_caller(caller).is_some();
        let catalog = self.catalog.current();
        Json::array(gate::visible_tools(&catalog, caller).map(|tool| {
            let may_be_trimmed =
                has_budget && tool.is_filtered && tool.server.origin != Origin::Hub;
            tool.definition.listing(tool.name(), may_be_trimmed, revision)
        }))
    }

    fn listed_schemas(&self, caller: &Caller) -> Json {
        let catalog = self.catalog.current();
        Json::array(gate::visible_tools(&catalog, caller).filter_map(|tool| {
            Some(json!({ "uri": tool.definition.schema_uri?, "name": tool.name(), "mimeType": SCHEMA_TYPE }).into())
        }))
    }

    fn read_schema(&self, caller: &Caller, params: &Object) -> Result<Object, RpcError> {
        let uri = params
            .text("uri")
            .ok_or_else(|| RpcError::invalid_params("params.uri must be a string"))?;
        let catalog = self.catalog.current();
        let tool = gate::visible_tools(&catalog, caller)
            .find(|tool| tool.definition.schema_uri == Some(&uri));
        let missing = || {
            RpcError::new(Code::ResourceNotFound, "Resource not found")
                .with("data", json!({ "uri": clipped(&uri, 2048) }))
        };
        let schema = tool.ok_or_else(missing)?.definition.input_schema.as_str();
        Ok(Object::default()
            .with("contents", json!([{ "uri": uri, "mimeType": SCHEMA_TYPE, "text": schema }])))
    }
}

/// The hub's lists have one page, so no cursor is one of its own.
fn only_page(params: &Object, key: &'static str, list: Json) -> Result<Object, RpcError> {
    match params.text("cursor") {
        Some(_) => Err(RpcError::invalid_params("Invalid cursor")),
        None => Ok(Object::default().with(key, list)),
    }
}
