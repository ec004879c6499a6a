//! The embedding model: one in this process, or one behind an HTTP endpoint.

mod cache;
#[cfg(feature = "model")]
mod download;
mod endpoint;
#[cfg(feature = "model")]
mod local;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub use cache::VectorCache;
use endpoint::Endpoint;
use etcetera::BaseStrategy;
use scp_filter::rank::Model;

use crate::config::EmbeddingSection;

pub struct Embedder {
    config: EmbeddingSection,
    endpoint: Option<Arc<Endpoint>>,
    loaded: OnceLock<Arc<dyn Model>>,
}

impl Embedder {
    pub fn new(config: &EmbeddingSection) -> Result<Self, String> {
        let endpoint =
            Endpoint::new(config).map_err(|cause| format!("filter.embedding: {cause}"))?;
        if endpoint.is_none() && !cfg!(feature = "model") {
            return Err("the embedding engine needs filter.embedding.endpoint, or the cargo feature `model`".into());
        }
        Ok(Self {
            config: config.clone(),
            endpoint: endpoint.map(Arc::new),
            loaded: OnceLock::new(),
        })
    }

    /// Returns the model, once it is loaded.
    pub fn model(&self) -> Option<&Arc<dyn Model>> {
        self.loaded.get()
    }

    /// Loads the model, and returns it with the cache of its vectors.
    pub async fn load(&self) -> Result<(Arc<dyn Model>, VectorCache), String> {
        let (model, identity): (Arc<dyn Model>, _) = match &self.endpoint {
            Some(endpoint) => {
                endpoint.request(&["ready"]).await?;
                (endpoint.clone(), endpoint.identity())
            }
            #[cfg(feature = "model")]
            None => {
                let folder = match &self.config.model_path {
                    Some(folder) => folder.clone(),
                    None => {
                        download::default_model(
                            &self
                                .cache_folder()
                                .ok_or("there is no cache folder (filter.embedding.cache_path)")?,
                        )
                        .await?
                    }
                };
                let model = blocking(move || local::Local::load(&folder)).await??;
                let identity = model.identity.clone();
                (Arc::new(model), identity)
            }
            #[cfg(not(feature = "model"))]
            None => return Err("this build has no model".into()),
        };
        let folder = self.cache_folder().filter(|_| self.config.cache_embeddings);
        let cache = blocking(move || VectorCache::open(folder, &identity)).await?;
        Ok((self.loaded.get_or_init(|| model).clone(), cache))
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
