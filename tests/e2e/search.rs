//! Searching by meaning through an endpoint. The real model has a suite of its own.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use axum::Router;
use axum::routing::post;
use serde_json::{Value, json};

use crate::support::*;

/// Returns an endpoint that knows one synonym and stalls on one word, and how many texts it got.
async fn endpoint() -> (String, Arc<AtomicUsize>) {
    let texts = Arc::new(AtomicUsize::new(0));
    let counted = texts.clone();
    let embed = async move |body: String| {
        if body.contains("stall") {
            std::future::pending::<()>().await;
        }
        let input = body.parse::<Value>().unwrap()["input"].as_array().unwrap().clone();
        counted.fetch_add(input.len(), SeqCst);
        let vector = |text: &Value| {
            if text.to_string().contains("refund") || text.to_string().contains("reimburse") {
                [1, 0]
            } else {
                [0, 1]
            }
        };
        json!({ "data": input.iter().map(|text| json!({ "embedding": vector(text) })).collect::<Vec<_>>() }).to_string()
    };
    (listen(Router::new().route("/v1/embeddings", post(embed))).await, texts)
}

async fn best(hub: &Served, query: &str) -> String {
    let found = hub
        .connect(Transport::Post)
        .await
        .call("tool_tool", json!({ "mode": "list", "query": query }))
        .await;
    text(&found).split('(').next().unwrap().to_owned()
}

#[tokio::test]
async fn vectors_are_cached_and_a_failing_endpoint_leaves_keywords() {
    let ((url, texts), cache) = (endpoint().await, tempfile::tempdir().unwrap());
    let config = |url: &str| {
        format!(
            "tool_index.engine = 'embedding'\n[filter.embedding]\nendpoint = '{url}'\ntimeout_secs = 1\ncache_path = {}",
            json!(cache.path())
        )
    };
    serve(with_shop(&config(&url))).await;
    let at_first = texts.swap(0, SeqCst);
    let hub = serve(with_shop(&config(&url))).await;
    assert_eq!([at_first, texts.load(SeqCst)], [1 + 2 * 3, 1]);
    assert_eq!(best(&hub, "reimburse").await, "shop__refund");
    assert_eq!(best(&hub, "stall money").await, "shop__refund");
    assert!(best(&hub, "reimburse").await.starts_with("[No tools"));

    for file in std::fs::read_dir(&cache).unwrap() {
        std::fs::write(file.unwrap().path(), "damaged beyond use").unwrap();
    }
    assert_eq!(best(&serve(with_shop(&config(&url))).await, "reimburse").await, "shop__refund");
    assert_eq!(
        best(&serve(with_shop(&config(&format!("{url}/gone")))).await, "money").await,
        "shop__refund"
    );
}

#[tokio::test]
async fn a_download_with_another_hash_is_refused_once_and_keywords_serve() {
    let (mirror, folder) =
        (listen(Router::new().fallback(async || "{}")).await, tempfile::tempdir().unwrap());
    let mut call =
        command(folder.path(), &["call", "--files", ".", "tool_tool", "mode=list", "query=search"]);
    let output = call
        .env_remove("HF_HUB_OFFLINE")
        .env("HF_ENDPOINT", mirror)
        .env("NO_PROXY", "127.0.0.1")
        .output()
        .await
        .unwrap();
    assert!(output.stdout.starts_with(b"files__grep("));
    assert_eq!(String::from_utf8(output.stderr).unwrap().matches("expected hash").count(), 1);
    assert!(!folder.path().join(".cache").exists());
}
