//! Prompts, and the completion of their arguments and those of resource templates.

use std::sync::Arc;

use super::methods::relay;
use super::{Dispatcher, gate};
use crate::caller::{Caller, Requester};
use crate::catalog::{Prompt, Snapshot};
use crate::protocol::{Json, Object, Request, Revision, RpcError, as_known_to, clipped};

impl Dispatcher {
    pub(super) fn listed_prompts(&self, caller: &Caller) -> Json {
        let listing = |prompt: &Arc<Prompt>| {
            prompt.definition.clone().with("name", Json::string(&prompt.subject.name)).into()
        };
        Json::array(gate::visible_prompts(&self.catalog.current(), caller).map(listing))
    }

    pub(super) async fn get_prompt(
        &self,
        request: &Request,
        requester: &Arc<Requester>,
    ) -> Result<Object, RpcError> {
        gate::check_spelling(&request.params, "name")?;
        let (prompt, params) = self.find_prompt(&request.params, &requester.caller).await?;
        let mut result = relay(&prompt.server, "prompts/get", params, request, requester).await?;
        if requester.revision < Revision::V2025_06_18
            && let Some(messages) = result.get("messages").and_then(Json::elements)
        {
            let adapted = |message: &Json| {
                let message = message.object()?;
                let content = as_known_to(requester.revision, message.get("content")?)?;
                Some(message.with("content", content).into())
            };
            result.set(
                "messages",
                Json::array(
                    messages.into_iter().map(|message| adapted(&message).unwrap_or(message)),
                ),
            );
        }
        Ok(result)
    }

    pub(super) async fn complete(
        &self,
        request: &Request,
        requester: &Arc<Requester>,
    ) -> Result<Object, RpcError> {
        let reference = request.params.object("ref").unwrap_or_default();
        gate::check_spelling(&request.params, "ref")?;
        ["type", "name"].iter().try_for_each(|key| gate::check_spelling(&reference, key))?;
        let (server, offer, reference) = match reference.text("type").as_deref() {
            Some("ref/prompt") => {
                let (prompt, reference) = self.find_prompt(&reference, &requester.caller).await?;
                (prompt.server.clone(), prompt.offer.clone(), reference)
            }
            Some("ref/resource") => {
                let (uri, servers) =
                    self.find_resource(&reference.required("uri")?, &requester.caller).await?;
                let first = &servers[0];
                (
                    first.server.clone(),
                    first.offer.clone(),
                    reference.clone().with("uri", Json::string(uri)),
                )
            }
            _ => {
                return Err(RpcError::invalid_params(
                    "params.ref.type must be ref/prompt or ref/resource",
                ));
            }
        };
        // Servers of the first revision had no way to declare it.
        match relay(
            &server,
            "completion/complete",
            request.params.clone().with("ref", reference),
            request,
            requester,
        )
        .await
        {
            Err(_) if !offer.has("completions") => {
                Ok(Object::default().with("completion", Json::literal(r#"{"values":[]}"#)))
            }
            outcome => outcome,
        }
    }

    /// Returns the prompt that `naming` names, and `naming` with the server's own name for it.
    async fn find_prompt(
        &self,
        naming: &Object,
        caller: &Caller,
    ) -> Result<(Arc<Prompt>, Object), RpcError> {
        let name = naming.required("name")?;
        let find = |catalog: &Snapshot| {
            gate::visible_prompts(catalog, caller)
                .find(|prompt| prompt.subject.name == name)
                .cloned()
        };
        self.catalog.wake(Some(&name));
        self.catalog.settled(|catalog| find(catalog).is_some() && catalog.is_final(&name)).await;
        let prompt = find(&self.catalog.current());
        let prompt = prompt.ok_or_else(|| {
            RpcError::invalid_params(format!("Unknown prompt: {}", clipped(&name, 128)))
        })?;
        let own_name = Json::string(prompt.definition.text("name").unwrap_or_default());
        Ok((prompt, naming.clone().with("name", own_name)))
    }
}
