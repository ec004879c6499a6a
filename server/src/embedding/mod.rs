//! The embedding model: one in this process, or one behind an HTTP endpoint.

mod cache;
#[cfg(feature = "model")]
mod download;
mod endpoint;
#[cfg(feature = "model")]
mod local;
#[cfg(feature = "model")]
mod words;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub use cache::VectorCache;
use endpoint::Endpoint;
use etcetera::BaseStrategy;
use scp_filter::rank::Model;
use tokio_util::sync::CancellationToken;

use crate::config::EmbeddingSection;

pub struct Embedder {
    config: EmbeddingSection,
    endpoint: Option<Arc<Endpoint>>,
    /// Whether it ranks results too, which takes a vector for each word.
    #[cfg_attr(not(feature = "model"), expect(dead_code))]
    reads_results: bool,
    loaded: OnceLock<Arc<dyn Model>>,
}

impl Embedder {
    pub fn new(config: &EmbeddingSection, reads_results: bool) -> Result<Self, String> {
        let endpoint =
            Endpoint::new(config).map_err(|cause| format!("filter.embedding: {cause}"))?;
        if endpoint.is_none() && !cfg!(feature = "model") {
            return Err("the embedding engine needs filter.embedding.endpoint, or the cargo feature `model`".into());
        }
        Ok(Self {
            config: config.clone(),
            endpoint: endpoint.map(Arc::new),
            reads_results,
            loaded: OnceLock::new(),
        })
    }

    /// Returns the model, once it is loaded.
    pub fn model(&self) -> Option<&Arc<dyn Model>> {
        self.loaded.get()
    }

    /// Loads the model, and returns it with the cache of its vectors.
    #[cfg_attr(not(feature = "model"), expect(unused_variables))]
    pub async fn load(
        &self,
        stop: &CancellationToken,
    ) -> Result<(Arc<dyn Model>, VectorCache), String> {
        let (model, identity): (Arc<dyn Model>, _) = match &self.endpoint {
            Some(endpoint) => (endpoint.clone(), endpoint.identity().await?),
            #[cfg(feature = "model")]
            None => self.load_local(stop.clone()).await?,
            #[cfg(not(feature = "model"))]
            None => return Err("this build has no model".into()),
        };
        let folder = self.cache_folder().filter(|_| self.config.cache_embeddings);
        let cache = blocking(move || VectorCache::open(folder, &identity)).await?;
        Ok((self.loaded.get_or_init(|| model).clone(), cache))
    }

    #[cfg(feature = "model")]
    async fn load_local(
        &self,
        stop: CancellationToken,
    ) -> Result<(Arc<dyn Model>, String), String> {
        let folder = match (&self.config.model_path, self.cache_folder()) {
            (Some(folder), _) => folder.clone(),
            (None, Some(cache)) => download::default_model(&cache).await?,
            (None, None) => {
                return Err("there is no cache folder (filter.embedding.cache_path)".into());
            }
        };
        let (cache, reads_results) =
            (self.cache_folder().filter(|_| self.config.cache_embeddings), self.reads_results);
        blocking(move || {
            let model = local::Local::load(&folder)?;
            if reads_results {
                model
                    .learn_words(cache.as_deref(), || stop.is_cancelled())
                    .ok_or("the model gave no vectors for words")?;
            }
            let identity = model.identity.clone();
            Ok((Arc::new(model) as Arc<dyn Model>, identity))
        })
        .await?
    }

    fn cache_folder(&self) -> Option<PathBuf> {
        let users = || Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("scp-hub"));
        self.config.cache_path.clone().or_else(users)
    }
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())
}

/// Several hubs may share the folder, so a file appears whole or not at all.
fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
