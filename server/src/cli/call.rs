//! `scp-hub call`.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Context, anyhow, bail};
use axum::body::Body;
use axum::http::{Request, Response, Uri, header};
use clap::Args;
use hyper::service::Service;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use hyper_util::service::TowerToHyperService;
use scp_filter::Part;
use serde_json::Value;

use super::{Sources, printable, stop_signal};
use crate::Auth;
use crate::protocol::{Json, Message, Object, Revision, ToolResult, clipped, encode_request};
use crate::transport::PATH;

/// With --config or --files, a hub is started for this one call. Otherwise it goes to the hub that
/// is running, where scp_get_more can then fetch the rest.
#[derive(Args)]
pub struct Call {
    /// The tool's name, such as files__read
    tool: String,
    /// Each is name=text, name:=JSON, or a JSON object
    arguments: Vec<String>,
    /// What you need from the result
    #[arg(long, short)]
    intent: Option<String>,
    /// The budget for the result
    #[arg(long, value_name = "N")]
    max_tokens: Option<u32>,
    /// Print the whole result as JSON
    #[arg(long)]
    json: bool,
    /// The running hub's endpoint. Its token, if any, is read from SCP_TOKEN
    #[arg(long, env = "SCP_ADDRESS", default_value = "http://127.0.0.1:3100/scp/mcp")]
    url: Uri,
    #[command(flatten)]
    sources: Sources,
}

impl Call {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let params = Object::default()
            .with("name", Json::string(&self.tool))
            .with("arguments", self.arguments()?);
        let body = Body::from(encode_request(1, "tools/call", &params));
        let request = Request::builder()
            .method("POST")
            .header(header::CONTENT_TYPE, "application/json")
            .header("mcp-protocol-version", Revision::NEWEST_LEGACY.name());
        let response = match self.sources.are_given() {
            true => self.ask_own_hub(request.uri(PATH).body(body)?).await?,
            false => self.ask_running_hub(request.uri(&self.url).body(body)?).await?,
        };

        let status = response.status();
        let result =
            match Message::parse(axum::body::to_bytes(response.into_body(), usize::MAX).await?) {
                Ok(Message::Response { outcome, .. }) => {
                    ToolResult::from_members(outcome.map_err(|error| anyhow!("{error}"))?)
                }
                _ => bail!("{} answered {status}, and not as an MCP endpoint", self.url),
            };
        match self.print(&result) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(ExitCode::from(u8::from(result.is_error()))),
        }
    }

    fn arguments(&self) -> anyhow::Result<Object> {
        let mut members = Vec::new();
        for argument in &self.arguments {
            let json = |text: &str| {
                text.parse::<Json>().with_context(|| format!("{:?} isn't JSON", clipped(text, 80)))
            };
            match argument.split_once('=') {
                _ if argument.trim_start().starts_with('{') => {
                    let object = json(argument)?.object().unwrap_or_default();
                    members.extend(
                        object.members().map(|(name, value)| (name.to_owned(), value.clone())),
                    );
                }
                Some((name, text)) => members.push(match name.strip_suffix(':') {
                    Some(name) => (name.to_owned(), json(text)?),
                    None => (name.to_owned(), Json::string(text)),
                }),
                None => bail!("expected name=text, name:=JSON or a JSON object, not {argument:?}"),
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

    async fn ask_running_hub(&self, mut request: Request<Body>) -> anyhow::Result<Response<Body>> {
        if self.url.scheme_str() != Some("http") {
            bail!("the hub's address must start with http://, and {} doesn't", self.url);
        }
        if let Ok(token) = std::env::var("SCP_TOKEN") {
            let value = format!("Bearer {}", token.trim())
                .parse()
                .context("SCP_TOKEN can't be sent in a header")?;
            request.headers_mut().insert(header::AUTHORIZATION, value);
        }
        let response = Client::builder(TokioExecutor::new()).build_http().request(request).await;
        let unreachable = || {
            format!(
                "no hub answers at {}: start one with `scp-hub --files DIR`, or pass --files or --config to this command",
                self.url
            )
        };
        Ok(response.with_context(unreachable)?.map(Body::new))
    }

    async fn ask_own_hub(&self, request: Request<Body>) -> anyhow::Result<Response<Body>> {
        // Whoever can read the config holds its tokens already, and no port is opened.
        let mut config = self.sources.config()?;
        config.hub.auth = Default::default();
        let stop = stop_signal()?;
        let hub = self.sources.builder(config)?.auth(Auth::None).build().await?;
        let call = async {
            hub.ready().await;
            TowerToHyperService::new(hub.router::<()>()).call(request).await
        };
        let response = tokio::select! {
            Ok(response) = call => Ok(response),
            () = stop => Err(anyhow!("interrupted")),
        };
        hub.shutdown().await;
        response
    }

    fn print(&self, result: &ToolResult) -> std::io::Result<()> {
        let mut stdout = std::io::stdout().lock();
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
        let text = texts.join("\n");
        // A pipe gets the exact text, so that pages can be joined.
        if stdout.is_terminal() {
            writeln!(stdout, "{}", printable(&text).trim_end_matches('\n'))?;
        } else {
            write!(stdout, "{text}")?;
        }
        if self.sources.are_given()
            && result.members.object("_meta").is_some_and(|meta| meta.get("scp/result").is_some())
        {
            eprintln!(
                "note: this request_id ends with this command. To fetch more, start a hub and call it without --files or --config."
            );
        }
        stdout.flush()
    }
}
