//! Which tools are listed, and how they are found.

use std::path::PathBuf;

use scp_filter::rank::Engine;
use scp_filter::rules::Globs;
use secrecy::SecretString;
use serde::Deserialize;

use super::{Limit, Seconds};

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    #[default]
    Auto,
    All,
    Single,
    Ranked,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ExposureSection {
    pub mode: Mode,
    pub always_include: Globs,
    pub strip_input_schema: bool,
    pub max_description_chars: Option<Limit>,
    pub deduplicate_identical_schemas: bool,
    pub inject_tool_catalog: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct IndexSection {
    pub engine: Option<Engine>,
    pub primary_weight: f32,
    pub usage_weight: f32,
    pub max_tools_exposed: usize,
    pub always_include: Globs,
}

impl Default for IndexSection {
    fn default() -> Self {
        Self {
            engine: None,
            primary_weight: 0.6,
            usage_weight: 0.4,
            max_tools_exposed: 20,
            always_include: Globs::default(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct EmbeddingSection {
    pub model_path: Option<PathBuf>,
    pub endpoint: Option<String>,
    pub model: Option<String>,
    #[serde(deserialize_with = "super::load::some_secret")]
    pub api_key: Option<SecretString>,
    pub timeout_secs: Seconds,
    pub cache_embeddings: bool,
    pub cache_path: Option<PathBuf>,
}

impl Default for EmbeddingSection {
    fn default() -> Self {
        Self {
            model_path: None,
            endpoint: None,
            model: None,
            api_key: None,
            timeout_secs: Seconds::of(5),
            cache_embeddings: true,
            cache_path: None,
        }
    }
}
