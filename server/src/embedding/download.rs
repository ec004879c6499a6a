//! Fetches the default model from Hugging Face, once.

use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::{blocking, write_atomically};
use crate::backend::remote::cause;

const REPOSITORY: &str = "Xenova/all-MiniLM-L6-v2";

/// Each file, with its size and its SHA-256.
const FILES: [(&str, usize, &str); 2] = [
    ("tokenizer.json", 711_661, "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"),
    (
        "onnx/model_quantized.onnx",
        22_972_370,
        "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    ),
];

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
const READ_PATIENCE: Duration = Duration::from_secs(30);

/// Returns the folder that holds the model.
pub async fn default_model(cache: &Path) -> Result<PathBuf, String> {
    let folder = cache.join("all-MiniLM-L6-v2");
    for (name, size, hash) in FILES {
        let path = folder.join(name);
        let is_right = move |bytes: &[u8]| {
            Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect::<String>()
                == hash
        };
        let stored = path.clone();
        if blocking(move || std::fs::read(stored).is_ok_and(|bytes| is_right(&bytes))).await? {
            continue;
        }
        let bytes = fetch(name, size)
            .await
            .map_err(|cause| format!("can't download {REPOSITORY}: {cause}"))?;
        let store = move || match is_right(&bytes) {
            true => write_atomically(&path, &bytes)
                .map_err(|error| format!("can't write {}: {error}", path.display())),
            false => Err(format!("the downloaded {name} doesn't have the expected hash")),
        };
        blocking(store).await??;
    }
    Ok(folder)
}

/// Follows the variables of Hugging Face's own clients.
async fn fetch(name: &str, size: usize) -> Result<Vec<u8>, String> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    if variable("HF_HUB_OFFLINE")
        .is_some_and(|value| !matches!(&*value.to_lowercase(), "0" | "false" | "no" | "off"))
    {
        return Err("HF_HUB_OFFLINE is set".into());
    }
    let host = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
    let client = reqwest::Client::builder()
        .connect_timeout(CONNECT_PATIENCE)
        .read_timeout(READ_PATIENCE)
        .build()
        .map_err(cause)?;
    let url = format!("{}/{REPOSITORY}/resolve/main/{name}", host.trim_end_matches('/'));
    let mut response = client
        .get(url)
        .send()
        .await
        .and_then(reqwest::Response::error_for_status)
        .map_err(cause)?;
    tracing::info!(file = name, bytes = size, "downloading the embedding model");
    let mut bytes = Vec::with_capacity(size);
    while let Some(chunk) = response.chunk().await.map_err(cause)?.filter(|_| bytes.len() <= size) {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}
