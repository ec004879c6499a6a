//! A model behind OpenAI's embeddings API, which Ollama and llama.cpp serve too.

use std::time::Duration;

use axum::http::{Method, header};
use parking_lot::Mutex;
use scp_filter::rank::{Embedding, Model, unit_length};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::json;
use tokio::runtime::Handle;
use tokio::time::Instant;

use crate::backend::remote::{Remote, cause};
use crate::config::{EmbeddingSection, ServerConfig};
use crate::protocol::clipped;

const OLLAMA: &str = "http://localhost:11434";
const USUAL_MODEL: &str = "nomic-embed-text";

/// After a failure, so that not every search waits for the timeout.
const REST: Duration = Duration::from_secs(30);

/// Servers refuse a text of more tokens than their model reads, which may be 512, and a token may
/// be one byte.
const MAX_TEXT_BYTES: usize = 500;

pub struct Endpoint {
    remote: Remote,
    model: String,
    timeout: Duration,
    runtime: Handle,
    failed: Mutex<Option<Instant>>,
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<Datum>,
}

#[derive(Deserialize)]
struct Datum {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Endpoint {
    /// Returns nothing if the config asks for no endpoint.
    pub fn new(config: &EmbeddingSection) -> Result<Option<Self>, String> {
        let Some(base) = config.endpoint.as_deref().or(config.model.as_ref().map(|_| OLLAMA))
        else {
            return Ok(None);
        };
        if config.model_path.is_some() {
            return Err("model_path is for a model in this process, and endpoint and model for one elsewhere; keep one".into());
        }
        let mut server = ServerConfig::url(base);
        if let Some(key) = &config.api_key {
            server = server.header("authorization", format!("Bearer {}", key.expose_secret()));
        }
        let Some(mut address) = server.address()? else { return Ok(None) };
        let path = match address.url.path().trim_end_matches('/') {
            "" => "/v1/embeddings".to_owned(),
            path => format!("{}/embeddings", path.trim_end_matches("/embeddings")),
        };
        address.url.set_path(&path);
        Ok(Some(Self {
            remote: Remote::new(address, config.timeout_secs.0),
            model: config.model.clone().unwrap_or_else(|| USUAL_MODEL.into()),
            timeout: config.timeout_secs.0,
            runtime: Handle::current(),
            failed: Mutex::default(),
        }))
    }

    /// Differs when the model does, even behind one address and name.
    pub async fn identity(&self) -> Result<String, String> {
        let probe = unit_length(self.request(&["ready"]).await?.concat());
        Ok(format!(
            "{} {} {} {:.2?}",
            self.remote.address.url,
            self.model,
            probe.len(),
            &probe[..probe.len().min(4)]
        ))
    }

    async fn request(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, String> {
        let input: Vec<_> = texts.iter().map(|text| clipped(text, MAX_TEXT_BYTES)).collect();
        let request = self.remote.request(Method::POST).map_err(|failure| failure.to_string())?;
        let request =
            request.timeout(self.timeout).header(header::CONTENT_TYPE, "application/json");
        let request = request.body(json!({ "model": self.model, "input": input }).to_string());
        let body = async { request.send().await?.error_for_status()?.bytes().await };
        let body = body
            .await
            .map_err(|error| format!("the embedding endpoint failed: {}", cause(error)))?;
        let reply = serde_json::from_slice::<Reply>(&body)
            .ok()
            .filter(|reply| reply.data.len() == texts.len());
        let mut data =
            reply.ok_or("the embedding endpoint's reply doesn't hold a vector for each text")?.data;
        data.sort_by_key(|datum| datum.index);
        Ok(data.into_iter().map(|datum| datum.embedding).collect())
    }
}

impl Model for Endpoint {
    fn embed(&self, texts: &[&str]) -> Option<Vec<Embedding>> {
        if self.failed.lock().is_some_and(|failed| failed.elapsed() < REST) {
            return None;
        }
        let outcome = self.runtime.block_on(self.request(texts));
        let failed_before =
            std::mem::replace(&mut *self.failed.lock(), outcome.is_err().then(Instant::now));
        if let (Err(cause), None) = (&outcome, failed_before) {
            tracing::warn!(cause, "ranking by keywords until the embedding endpoint is back");
        }
        outcome
            .ok()
            .map(|all| all.into_iter().map(|vector| Embedding::new(vector, Vec::new())).collect())
    }

    /// Whoever sets one up for text in another script has chosen it for that.
    fn is_multilingual(&self) -> bool {
        true
    }
}
