//! What one server offers, checked and ready to serve.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3Default;

use super::{Definition, Resources};
use crate::backend::Inventory;
use crate::config::{ScreeningSection, Target};
use crate::protocol::{Json, Object};

#[derive(Default)]
pub struct Offer {
    pub tools: Vec<Arc<Definition>>,
    /// By the server's own names.
    pub prompts: BTreeMap<String, Object>,
    pub resources: Resources,
    pub capabilities: Object,
    pub instructions: String,
    /// Why each tool that isn't served was left out.
    pub left_out: Vec<String>,
}

impl Offer {
    /// One invalid entry would make a client reject the whole list, so such are left out.
    pub fn new(inventory: &Inventory, screening: &ScreeningSection) -> Self {
        let (mut tools, mut left_out) = (BTreeMap::new(), Vec::new());
        let is_allowed = |text: &String| {
            !screening.blocks(
                Target::Descriptions,
                "(instructions)",
                Json::string(text.as_str()).as_str(),
            )
        };
        for tool in &inventory.tools {
            match Definition::parse(tool, inventory.mirrors_arguments) {
                Ok(parsed)
                    if screening.blocks(Target::Descriptions, &parsed.name, tool.as_str()) =>
                {
                    left_out.push(format!("{} matches a screening pattern", parsed.name));
                }
                Ok(tool) => _ = tools.entry(tool.name.clone()).or_insert(Arc::new(tool)),
                Err(reason) => left_out.push(reason),
            }
        }
        Self {
            tools: tools.into_values().collect(),
            prompts: keyed(&inventory.prompts, "name").collect(),
            resources: Resources::new(&inventory.resources, &inventory.templates),
            capabilities: inventory.capabilities.clone(),
            instructions: Some(inventory.instructions.clone())
                .filter(is_allowed)
                .unwrap_or_default(),
            left_out,
        }
    }

    pub fn has(&self, capability: &str) -> bool {
        self.capabilities.get(capability).is_some()
    }
}

/// Returns the entries that have a name and a `key`, with its value.
pub fn keyed(entries: &[Json], key: &str) -> impl Iterator<Item = (String, Object)> {
    entries.iter().filter_map(move |entry| {
        let entry = entry.detached().object().filter(|entry| entry.text("name").is_some())?;
        let value = entry.text(key)?.into_owned();
        Some((value, entry))
    })
}

/// Differs when the texts do.
pub fn fingerprint<'a>(texts: impl IntoIterator<Item = &'a str>) -> u64 {
    let mut hasher = Xxh3Default::new();
    texts.into_iter().for_each(|text| text.hash(&mut hasher));
    hasher.digest()
}
