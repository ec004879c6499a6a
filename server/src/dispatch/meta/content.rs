//! The modes for resources and prompts, which many clients don't show their model.

use super::{Errand, Fault, Outcome};
use crate::caller::Subject;
use crate::catalog::{gist, one_line};
use crate::dispatch::gate;
use crate::protocol::{Json, Object, Request, RpcError, ToolResult, input, text_block};

const LINES_PER_PAGE: usize = 40;
const DESCRIPTION_TOKENS: usize = 30;

impl Errand<'_> {
    pub(super) async fn list_resources(&self) -> Result<Outcome, Fault> {
        self.hub.catalog.complete().await;
        let entries = [
            self.hub.listed_resources(self.requester).await,
            self.hub.listed_templates(self.caller()),
        ]
        .concat();
        let line = |entry: Object| {
            let uri = entry.text("uri").or(entry.text("uriTemplate")).unwrap_or_default();
            format!(
                "{} {}",
                one_line(&uri),
                gist(
                    &entry.text("description").or(entry.text("name")).unwrap_or_default(),
                    DESCRIPTION_TOKENS
                )
            )
        };
        self.lines(
            entries.iter().filter_map(Json::object).map(line),
            "resources",
            self.resource_subjects(),
        )
    }

    pub(super) async fn list_prompts(&self) -> Result<Outcome, Fault> {
        self.hub.catalog.complete().await;
        let prompts: Vec<_> =
            gate::visible_prompts(&self.hub.catalog.current(), self.caller()).cloned().collect();
        let argument = |argument: Object| {
            one_line(&argument.text("name").unwrap_or_default())
                + if argument.flag("required") == Some(true) { "" } else { "?" }
        };
        let lines = prompts.iter().map(|prompt| {
            let arguments =
                prompt.definition.get("arguments").and_then(Json::elements).unwrap_or_default();
            let arguments: Vec<_> =
                arguments.iter().filter_map(Json::object).map(argument).collect();
            let description = gist(
                &prompt.definition.text("description").unwrap_or_default(),
                DESCRIPTION_TOKENS,
            );
            format!("{}({}) {description}", prompt.subject.name, arguments.join(", "))
        });
        self.lines(lines, "prompts", prompts.iter().map(|prompt| prompt.subject.clone()).collect())
    }

    pub(super) async fn read_resource(&self) -> Result<Outcome, Fault> {
        let uri = self
            .arguments
            .required("uri", r#"{"mode": "read_resource", "uri": "…"}; list_resources has them"#)?;
        let request = self.inner_request(Object::default().with("uri", Json::string(uri)));
        let outcome = self.hub.read_resource(&request, self.requester).await;
        let embedded = |resource: Json| {
            vec![
                Object::default()
                    .with("type", Json::string("resource"))
                    .with("resource", resource)
                    .into(),
            ]
        };
        as_result(outcome, "contents", embedded, self.resource_subjects())
    }

    pub(super) async fn get_prompt(&self) -> Result<Outcome, Fault> {
        let name = self.arguments.required(
            "tool_name",
            r#"{"mode": "get_prompt", "tool_name": "server__prompt", "tool_args": {}}"#,
        )?;
        let params = Object::default()
            .with("name", Json::string(&name))
            .with("arguments", self.arguments.tool_args()?);
        let outcome = self.hub.get_prompt(&self.inner_request(params), self.requester).await;
        let blocks = |message: Json| {
            let message = message.object().unwrap_or_default();
            let role =
                text_block(format!("[{}]", gist(&message.text("role").unwrap_or_default(), 4)));
            [role].into_iter().chain(message.get("content").cloned()).collect()
        };
        let subject =
            self.hub.catalog.current().prompts.get(&name).map(|prompt| prompt.subject.clone());
        as_result(outcome, "messages", blocks, subject.into_iter().collect())
    }

    /// Returns a request with `params`, and with the answers that the outer one brings.
    fn inner_request(&self, mut params: Object) -> Request {
        for key in [input::RESPONSES, input::STATE] {
            self.request.params.get(key).inspect(|value| params.set(key, (*value).clone()));
        }
        Request { params, ..self.request.clone() }
    }

    fn resource_subjects(&self) -> Vec<Subject> {
        let directory = gate::directory(&self.hub.catalog.current(), self.caller());
        directory.0.iter().map(|member| member.resources_subject.clone()).collect()
    }

    fn lines(
        &self,
        lines: impl Iterator<Item = String>,
        kind: &str,
        mentions: Vec<Subject>,
    ) -> Result<Outcome, Fault> {
        let words = self
            .arguments
            .text("query")?
            .or(self.arguments.text("tool_filter")?)
            .unwrap_or_default()
            .to_lowercase();
        let lines: Vec<_> = lines
            .filter(|line| words.split_whitespace().all(|word| line.to_lowercase().contains(word)))
            .collect();
        let (page, footer) = self.page(&lines, LINES_PER_PAGE, kind)?;
        Ok(Outcome::text(
            page.iter().map(|line| format!("{}\n", line.trim_end())).collect::<String>()
                + &format!("[{footer}]"),
            mentions,
        ))
    }
}

/// Makes a tool's result of the list under `key`.
fn as_result(
    outcome: Result<Object, RpcError>,
    key: &str,
    blocks: impl Fn(Json) -> Vec<Json>,
    mentions: Vec<Subject>,
) -> Result<Outcome, Fault> {
    let result = match outcome {
        Ok(result) if input::is_required(&result) => ToolResult::interim(result),
        Ok(result) => ToolResult::blocks(
            result.get(key).and_then(Json::elements).into_iter().flatten().flat_map(blocks),
        ),
        Err(error) if error.is_for_client() => return Err(error.into()),
        Err(error) => ToolResult::error(error.to_string()),
    };
    Ok(Outcome::Answer(result, mentions))
}
