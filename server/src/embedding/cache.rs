//! Tools' vectors, kept on disk by model and text.

use std::path::PathBuf;
use std::sync::Arc;

use hashlink::LinkedHashMap;
use scp_filter::rank::Embedding;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::write_atomically;

/// Changes with the file's layout, and with how a tool's vector is made.
const FORMAT: u32 = 1;

/// Kept beside those in use, for the user's other configs and for servers that start late.
const SPARE_ENTRIES: usize = 4096;

pub struct VectorCache {
    path: Option<PathBuf>,
    /// Least recently used first.
    entries: LinkedHashMap<u128, Arc<Embedding>>,
    has_news: bool,
}

impl VectorCache {
    /// A file that is missing or damaged is an empty cache.
    pub fn open(folder: Option<PathBuf>, model: &str) -> Self {
        let path = folder.map(|folder| {
            folder.join(format!("vectors-{FORMAT}-{:016x}", xxh3_64(model.as_bytes())))
        });
        let bytes = path.as_ref().and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
        let intact =
            bytes.split_last_chunk().filter(|(body, sum)| xxh3_64(body).to_le_bytes() == **sum);
        let stored: Option<Vec<(u128, Embedding)>> =
            intact.and_then(|(body, _)| postcard::from_bytes(body).ok());
        let entries =
            stored.into_iter().flatten().map(|(key, embedding)| (key, Arc::new(embedding)));
        Self { path, entries: entries.collect(), has_news: false }
    }

    pub fn get(&mut self, text: &str) -> Option<Arc<Embedding>> {
        self.entries.to_back(&xxh3_128(text.as_bytes())).cloned()
    }

    pub fn insert(&mut self, text: &str, embedding: Embedding) {
        self.entries.insert(xxh3_128(text.as_bytes()), Arc::new(embedding));
        self.has_news = true;
    }

    pub fn save(&mut self, in_use: usize) {
        while self.entries.len() > in_use + SPARE_ENTRIES {
            self.entries.pop_front();
        }
        let Some(path) = self.path.as_ref().filter(|_| std::mem::take(&mut self.has_news)) else {
            return;
        };
        let entries: Vec<_> =
            self.entries.iter().map(|(key, embedding)| (key, &**embedding)).collect();
        let mut bytes = postcard::to_stdvec(&entries).unwrap_or_default();
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        if let Err(error) = write_atomically(path, &bytes) {
            tracing::warn!(path = %path.display(), %error, "can't cache the tools' vectors");
            self.path = None;
        }
    }
}
