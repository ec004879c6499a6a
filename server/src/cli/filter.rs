//! `scp-hub filter`.

use std::io::{IsTerminal, Read};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow, bail};
use clap::Args;
use scp_filter::rank::Engine;
use scp_filter::{Budget, Content, Fitted, Method, Query, Request, Retrieval, Strategy, View};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::{print, printable};
use crate::Config;
use crate::catalog::gist;
use crate::embedding::Embedder;

#[derive(Args)]
pub struct Filter {
    /// The text, in UTF-8. Without it, or with -, standard input
    file: Option<PathBuf>,
    /// What you need from it
    #[arg(long, short, default_value = "", hide_default_value = true)]
    intent: String,
    /// The budget, instead of hub.defaults.request_token_budget (4000)
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    /// embedding (the default), bm25, tfidf or tags
    #[arg(long, value_parser = named::<Engine>)]
    engine: Option<Engine>,
    /// hybrid (the default), top_k, summarize or truncate
    #[arg(long, value_parser = named::<Strategy>)]
    strategy: Option<Strategy>,
    /// Say on standard error why each chunk was kept
    #[arg(long)]
    explain: bool,
    /// Take the defaults from this hub's settings
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
}

fn named<T: DeserializeOwned>(name: &str) -> serde_json::Result<T> {
    serde_json::from_value(name.into())
}

impl Filter {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let config = self
            .config
            .as_ref()
            .map(Config::load)
            .transpose()?
            .unwrap_or_default()
            .with_embeddings();
        let budget = self
            .max_tokens
            .map(Budget::new)
            .transpose()?
            .unwrap_or(config.hub.defaults.request_token_budget);
        let text = self.read(config.hub.limits.backend_message_bytes.0)?;
        let engine = self.engine.or(config.filter.relevance_engine).unwrap_or_default();
        let mut model = None;
        if engine == Engine::Embedding && !self.intent.is_empty() && text.len() > budget.tokens() {
            let embedder =
                Embedder::new(&config.filter.embedding, true).map_err(|cause| anyhow!(cause))?;
            let loaded = embedder.load(&CancellationToken::new()).await;
            model = loaded
                .inspect_err(|cause| tracing::warn!(cause, "ranking by keywords"))
                .ok()
                .map(|(model, _)| model);
        }
        let request = Request {
            query: Query { intent: &self.intent, context: "" },
            method: Method {
                strategy: self.strategy.unwrap_or(config.filter.strategy),
                engine,
                model: model.as_deref(),
            },
            retrieval: Retrieval::RunAgain,
            ..Request::new("none", budget)
        };
        let Fitted::Trimmed { view, .. } =
            tokio::task::block_in_place(|| scp_filter::fit(&Content::text(&text), &request))
        else {
            if self.explain {
                eprintln!("It fits in {} tokens, so all of it was kept.", budget.tokens());
            }
            return Ok(print(&text).map(|()| ExitCode::SUCCESS)?);
        };
        print(&view.text)?;
        if self.explain {
            explain(&view, &text);
        }
        Ok(ExitCode::SUCCESS)
    }

    fn read(&self, limit: usize) -> anyhow::Result<String> {
        let (name, source): (_, Box<dyn Read>) =
            match self.file.as_ref().filter(|path| path.as_os_str() != "-") {
                Some(path) => (
                    path.display().to_string(),
                    Box::new(
                        std::fs::File::open(path)
                            .with_context(|| format!("can't read {}", path.display()))?,
                    ),
                ),
                None if std::io::stdin().is_terminal() => {
                    bail!("name a file, or pipe some text in")
                }
                None => ("the input".into(), Box::new(std::io::stdin())),
            };
        let mut bytes = Vec::new();
        source
            .take(limit as u64 + 1)
            .read_to_end(&mut bytes)
            .with_context(|| format!("can't read {name}"))?;
        if bytes.len() > limit {
            bail!("{name} is over {limit} bytes (hub.limits.backend_message_bytes)");
        }
        String::from_utf8(bytes).with_context(|| format!("{name} isn't UTF-8"))
    }
}

fn explain(view: &View, source: &str) {
    let kind = view.kind.map(|kind| format!("{kind:?}")).unwrap_or_default();
    eprintln!(
        "Read as: {kind}. Kept {} tokens, best first:\n{:>10}  words meaning  prior",
        view.tokens, "offset"
    );
    for (span, reasons) in &view.chosen {
        let why = reasons.map_or("needed by another".to_owned(), |why| {
            format!("{:5.2} {:7.2} {:6.2}", why.words, why.meaning, why.prior)
        });
        eprintln!("{:>10}  {why:20}  {}", span.start, printable(&gist(&source[span.clone()], 16)));
    }
}
