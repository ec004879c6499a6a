//! Finds tools by a query, and keeps the index for that in step with the catalog.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use scp_filter::rank::{Embedding, Engine, Entry, Index, Model};
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::catalog::{Catalog, Origin, Snapshot, Tool};
use crate::config::Config;
use crate::embedding::{Embedder, VectorCache, blocking};

/// So that a hub which is stopped early keeps most of its work.
const TOOLS_PER_SAVE: usize = 512;

/// Servers come one by one at the start, and each would have all tools indexed again.
const SETTLING: Duration = Duration::from_millis(50);

const RETRY_PAUSE: Duration = Duration::from_secs(60);

pub struct Search {
    /// Present if tools or results are ranked by meaning.
    pub embedder: Option<Embedder>,
    catalog: Arc<Catalog>,
    engine: Engine,
    newest: Mutex<Option<Arc<Edition>>>,
    /// The version of the catalog that is indexed as well as it can be.
    indexed: watch::Sender<u64>,
}

/// The index of one version of the catalog.
pub struct Edition {
    version: u64,
    /// By priority and then by name, which is how ties come out.
    pub tools: Vec<Arc<Tool>>,
    keywords: OnceLock<Index>,
    vectors: OnceLock<Vec<Arc<Embedding>>>,
}

impl Search {
    pub fn new(config: &Config, catalog: Arc<Catalog>) -> Result<Self, String> {
        let engines = [
            config.tool_index.engine,
            config.filter.relevance_engine.filter(|_| config.filter.enabled),
        ];
        let embedder = engines.contains(&Some(Engine::Embedding)).then(|| {
            Embedder::new(&config.filter.embedding, engines[1] == Some(Engine::Embedding))
        });
        Ok(Self {
            embedder: embedder.transpose()?,
            catalog,
            engine: config.tool_index.engine.unwrap_or_default(),
            newest: Mutex::default(),
            indexed: watch::Sender::default(),
        })
    }

    pub fn model(&self) -> Option<&Arc<dyn Model>> {
        self.embedder.as_ref()?.model()
    }

    pub fn edition(&self, catalog: &Snapshot) -> Arc<Edition> {
        let mut newest = self.newest.lock();
        newest.take_if(|edition| edition.version < catalog.version);
        newest.get_or_insert_with(|| Arc::new(Edition::of(catalog))).clone()
    }

    /// Returns the tools that match, best first.
    pub async fn find(&self, query: &str, is_eligible: impl Fn(&Tool) -> bool) -> Vec<Arc<Tool>> {
        let edition = self.edition(&self.catalog.current());
        let eligible: Vec<_> = edition.tools.iter().map(|tool| is_eligible(tool)).collect();
        let model = self.model().filter(|_| edition.vectors.get().is_some()).cloned();
        let is_quick = model.is_none() && edition.keywords.get().is_some();
        let (engine, query) =
            (self.engine, self.catalog.current().canonical(query.trim()).to_owned());
        let find = move || {
            let is_eligible = |entry: usize| eligible[entry];
            let by_meaning = model.zip(edition.vectors.get()).and_then(|(model, vectors)| {
                edition.keywords().search_by_meaning(&query, &*model, vectors, is_eligible)
            });
            let hits = by_meaning
                .unwrap_or_else(|| edition.keywords().search(engine, &query, is_eligible));
            // Whoever writes a tool's name wants that tool.
            let is_named = |entry: &usize| {
                [edition.tools[*entry].name(), &edition.tools[*entry].definition.name]
                    .contains(&&*query)
            };
            let named = (0..eligible.len()).filter(|entry| eligible[*entry] && is_named(entry));
            let others = hits.into_iter().map(|(entry, _)| entry).filter(|entry| !is_named(entry));
            named.chain(others).map(|entry| edition.tools[entry].clone()).collect()
        };
        if is_quick { find() } else { blocking(find).await.unwrap_or_default() }
    }

    /// Returns how well each of an edition's tools matches some words, from zero to one.
    pub fn relevance(
        &self,
        edition: &Edition,
        words: &str,
        is_eligible: impl Fn(&Tool) -> bool,
    ) -> Vec<f32> {
        let mut shares = vec![0.0; edition.tools.len()];
        for (entry, share) in edition
            .keywords()
            .search(self.engine, words, |entry| is_eligible(&edition.tools[entry]))
        {
            shares[entry] = share;
        }
        shares
    }

    /// Whether each server has been tried, and its tools indexed as well as they can be.
    pub fn is_ready(&self) -> bool {
        let catalog = self.catalog.current();
        catalog.is_settled() && *self.indexed.borrow() == catalog.version
    }

    pub async fn ready(&self) {
        let (mut catalog, mut indexed) = (self.catalog.watch(), self.indexed.subscribe());
        while !self.is_ready() {
            tokio::select! {
                _ = catalog.changed() => {}
                _ = indexed.changed() => {}
            }
        }
    }

    pub async fn keep_indexed(self: Arc<Self>) {
        // Ends the work on a blocking thread when this is dropped.
        let stop = CancellationToken::new();
        let _stop = stop.clone().drop_guard();
        let Some(embedder) = &self.embedder else { return self.follow_catalog(None, &stop).await };
        let mut has_warned = false;
        loop {
            match embedder.load(&stop).await {
                Ok(loaded) => {
                    tracing::info!("the embedding model is loaded");
                    let loaded = Some(loaded).filter(|_| self.engine == Engine::Embedding);
                    return self.follow_catalog(loaded, &stop).await;
                }
                Err(cause) if !std::mem::replace(&mut has_warned, true) => {
                    tracing::warn!(
                        cause,
                        "ranking by keywords until the embedding model is available"
                    );
                }
                Err(_) => {}
            }
            let _ = tokio::time::timeout(RETRY_PAUSE, self.follow_catalog(None, &stop)).await;
        }
    }

    async fn follow_catalog(
        &self,
        mut meaning: Option<(Arc<dyn Model>, VectorCache)>,
        stop: &CancellationToken,
    ) {
        let mut catalog = self.catalog.watch();
        loop {
            let (edition, stop) = (self.edition(&catalog.borrow_and_update()), stop.clone());
            let version = edition.version;
            let index = move || {
                edition.keywords();
                let is_whole = meaning
                    .as_mut()
                    .is_none_or(|(model, cache)| edition.embed(&**model, cache, &stop).is_some());
                (meaning, is_whole)
            };
            let Ok((kept, is_whole)) = blocking(index).await else {
                self.indexed.send_replace(version);
                return;
            };
            meaning = kept;
            self.indexed.send_replace(version);
            tokio::select! {
                _ = catalog.wait_for(|now| now.version != version) => {}
                () = sleep(RETRY_PAUSE), if !is_whole => {}
            }
            let _ = tokio::time::timeout(SETTLING, catalog.wait_for(Snapshot::is_settled)).await;
        }
    }
}

impl Edition {
    fn of(catalog: &Snapshot) -> Self {
        let mut tools: Vec<_> = catalog
            .tools
            .values()
            .filter(|tool| tool.server.origin != Origin::Hub)
            .cloned()
            .collect();
        tools.sort_by_key(|tool| std::cmp::Reverse(tool.server.priority));
        Self {
            version: catalog.version,
            tools,
            keywords: OnceLock::new(),
            vectors: OnceLock::new(),
        }
    }

    fn keywords(&self) -> &Index {
        self.keywords.get_or_init(|| Index::new(&self.entries()))
    }

    fn entries(&self) -> Vec<Entry<'_>> {
        self.tools
            .iter()
            .map(|tool| Entry {
                name: &tool.definition.name,
                tags: tool.server.tags.join(" "),
                server: &tool.server.name,
                description: tool.definition.title_and_description(),
                purpose: tool.server.purpose(&tool.offer),
                parameters: tool.definition.signature().words(),
            })
            .collect()
    }

    fn embed(
        &self,
        model: &dyn Model,
        cache: &mut VectorCache,
        stop: &CancellationToken,
    ) -> Option<()> {
        let entries: Vec<_> =
            self.entries().into_iter().map(|entry| (entry.summary(), entry)).collect();
        let missing: Vec<_> =
            entries.iter().filter(|(summary, _)| cache.get(summary).is_none()).collect();
        if missing.len() > TOOLS_PER_SAVE {
            tracing::info!(
                tools = missing.len(),
                "embedding tools; searches use keywords meanwhile"
            );
        }
        for stint in missing.chunks(TOOLS_PER_SAVE) {
            let outcome = stint.iter().try_for_each(|(summary, entry)| {
                cache.insert(summary, (!stop.is_cancelled()).then(|| entry.embed(model))??);
                Some(())
            });
            cache.save(entries.len());
            outcome?;
        }
        let embeddings: Option<_> = entries.iter().map(|(summary, _)| cache.get(summary)).collect();
        embeddings.map(|all| _ = self.vectors.get_or_init(|| all))
    }
}
