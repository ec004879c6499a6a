//! `scp-hub call`.

use std::process::ExitCode;

use anyhow::{Context, anyhow, bail};
use clap::Args;
use scp_filter::Part;
use serde_json::{Value, json};

use super::client::{Client, remote_hub};
use super::{Sources, print, stop_signal};
use crate::Auth;
use crate::protocol::{Json, Object, ToolResult, clipped};

/// With --config or --files, a hub is started for this one call. Otherwise it goes to the hub that
/// is running, where scp_get_more can then fetch the rest.
#[derive(Args)]
pub struct Call {
    /// The tool's name, such as files__read
    tool: String,
    /// Each is name=value, name:=JSON, or a JSON object
    arguments: Vec<String>,
    /// What you need from the result
    #[arg(long, short)]
    intent: Option<String>,
    /// The budget for the result, from 100 to 20000
    #[arg(long, value_name = "N")]
    max_tokens: Option<u32>,
    /// Print the whole result as JSON
    #[arg(long)]
    json: bool,
    /// The running hub's endpoint. Its token, if any, is read from SCP_TOKEN
    #[arg(long, env = "SCP_ADDRESS", default_value = "http://127.0.0.1:3100/scp/mcp")]
    url: String,
    #[command(flatten)]
    sources: Sources,
}

impl Call {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let result = match self.sources.are_given() {
            true => self.call_own_hub().await?,
            false => {
                self.call(&Client::Running(Box::new(remote_hub(&self.url, false, &[])?))).await?
            }
        };
        self.print(&result)?;
        Ok(ExitCode::from(u8::from(result.is_error())))
    }

    async fn call_own_hub(&self) -> anyhow::Result<ToolResult> {
        let stop = stop_signal()?;
        let hub = self.sources.private_hub(Auth::None).await?;
        let client = Client::Own(hub.clone());
        let result = tokio::select! {
            result = self.call(&client) => result,
            () = stop => Err(anyhow!("interrupted")),
        };
        hub.shutdown().await;
        result
    }

    async fn call(&self, client: &Client) -> anyhow::Result<ToolResult> {
        let arguments = self.arguments(&self.properties(client).await.unwrap_or_default())?;
        match call(client, &self.tool, arguments.into()).await {
            Err(error) if error.to_string().starts_with("Unknown tool") => {
                // The meta tool's answer to the same name has suggestions.
                let asked = json!({ "mode": "describe", "tool_name": self.tool });
                let answer = call(client, "tool_tool", asked.into())
                    .await
                    .ok()
                    .map(|result| result.content().joined());
                let answer: Option<Value> =
                    answer.map(|text| text.parse().unwrap_or(Value::String(text)));
                match answer {
                    Some(Value::String(reason)) => {
                        bail!("{}", reason.replace("mode=list", "`tool_tool mode=list query=…`"))
                    }
                    Some(tool) => bail!("{error}. Did you mean {}?", tool["name"]),
                    None => Err(error),
                }
            }
            outcome => outcome,
        }
    }

    /// Returns the tool's parameters, listed or not, unless the hub hides the tool that tells them.
    async fn properties(&self, client: &Client) -> Option<Value> {
        let asked = json!({ "tool_name": self.tool, "_scp": { "max_tokens": 20_000 } });
        let schema = call(client, "scp_schema", asked.into()).await.ok()?.content().joined();
        schema.parse::<Value>().ok()?.get_mut("properties").map(Value::take)
    }

    fn arguments(&self, properties: &Value) -> anyhow::Result<Object> {
        let json = |text: &str| {
            text.parse::<Json>().with_context(|| format!("{:?} isn't JSON", clipped(text, 80)))
        };
        let takes_json =
            |name: &str| properties[name]["type"].as_str().is_some_and(|kind| kind != "string");
        let mut members = Vec::new();
        for argument in &self.arguments {
            match argument.split_once('=') {
                _ if argument.trim_start().starts_with('{') => {
                    let object = json(argument)?.object().unwrap_or_default();
                    members.extend(
                        object.members().map(|(name, value)| (name.to_owned(), value.clone())),
                    );
                }
                Some((name, text)) if name.ends_with(':') || takes_json(name) => {
                    members.push((name.trim_end_matches(':').to_owned(), json(text)?))
                }
                Some((name, text)) => members.push((name.to_owned(), Json::string(text))),
                None => bail!("expected name=value, name:=JSON or a JSON object, not {argument:?}"),
            }
        }
        let mut arguments = Object::from_iter(members);
        if let Some(intent) = &self.intent {
            arguments.set_within("_scp", "intent", Json::string(intent));
        }
        if let Some(tokens) = self.max_tokens {
            arguments.set_within("_scp", "max_tokens", Value::from(tokens));
        }
        Ok(arguments)
    }

    fn print(&self, result: &ToolResult) -> std::io::Result<()> {
        let describe = |part| match part {
            Part::Text { text, .. } => text,
            Part::Media(json) => {
                format!("[a block that isn't text, {} bytes; see --json]", json.len()).into()
            }
        };
        let texts = match (self.json, result.parts()) {
            (true, _) => vec![Json::from(result.members.clone()).to_string().into()],
            (false, parts) if parts.is_empty() => {
                result.structured().map(Into::into).into_iter().collect()
            }
            (false, parts) => parts.into_iter().map(describe).collect(),
        };
        print(&texts.join("\n"))?;
        if self.sources.are_given()
            && result.members.object("_meta").is_some_and(|meta| meta.get("scp/result").is_some())
        {
            eprintln!(
                "note: this request_id ends with this command. To fetch more, start a hub and call it without --files or --config."
            );
        }
        Ok(())
    }
}

async fn call(client: &Client, tool: &str, arguments: Json) -> anyhow::Result<ToolResult> {
    let params = Object::default().with("name", Json::string(tool)).with("arguments", arguments);
    client.ask("tools/call", &params).await.map(ToolResult::from_members)
}
