//! Decides what `tools/list` holds for a caller. A tool that isn't listed can still be called.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use scp_filter::rules::Globs;
use xxhash_rust::xxh3::xxh3_64;

use super::budget::Delivery;
use super::builtin::{GET_MORE, SCHEMA};
use super::meta::{self, TOOL_TOOL, TOOL_TOOL_READ};
use super::{Dispatcher, gate};
use crate::caller::{Caller, Requester};
use crate::catalog::{Origin, Snapshot, Terms, Tool};
use crate::config::{Config, ExposureSection, IndexSection, Mode};
use crate::protocol::{Json, Revision};
use crate::store::FairCache;

const CACHE_BYTES: usize = 32 << 20;

/// What a list costs in the cache beside its text.
const ENTRY_BYTES: usize = 1024;

pub struct Exposure {
    pub settings: ExposureSection,
    index: IndexSection,
    /// Lists of older catalogs are never asked for again, and go as room is needed.
    written: FairCache<Key, Arc<Listing>>,
}

/// All that a list depends on, unless it adapts to a session.
#[derive(Clone, Eq, Hash, PartialEq)]
struct Key {
    version: u64,
    visibility: Vec<u128>,
    mode: Mode,
    has_budget: bool,
    is_modern: bool,
}

pub struct Listing {
    pub json: Json,
    pub fingerprint: u64,
    names: HashSet<String>,
}

impl Exposure {
    pub fn new(config: &Config) -> Result<Self, String> {
        let index = config.tool_index.clone();
        if ![index.primary_weight, index.usage_weight]
            .iter()
            .all(|weight| (0.0..=1000.0).contains(weight))
        {
            return Err("tool_index.primary_weight and usage_weight must be from 0 to 1000".into());
        }
        Ok(Self {
            settings: config.hub.defaults.exposure.clone(),
            index,
            written: FairCache::new(CACHE_BYTES, Duration::MAX),
        })
    }

    fn mode_of(&self, caller: &Caller) -> Mode {
        caller.filters.exposure.unwrap_or(self.settings.mode)
    }

    /// The specification lets only a legacy session's list change because of its calls.
    fn adapts_to(&self, caller: &Caller) -> bool {
        self.mode_of(caller) == Mode::Ranked && caller.legacy_session.is_some()
    }

    fn always_includes(&self, name: &str) -> bool {
        [&self.settings.always_include, &self.index.always_include]
            .iter()
            .any(|globs: &&Globs| globs.matches(name))
    }
}

impl Dispatcher {
    pub(super) fn listing(
        &self,
        catalog: &Snapshot,
        caller: &Caller,
        revision: Revision,
    ) -> Arc<Listing> {
        let key = Key {
            version: catalog.version,
            visibility: caller.filters.visibility_key(),
            mode: self.exposure.mode_of(caller),
            has_budget: self.budgets.of_caller(caller).is_some(),
            is_modern: revision.is_modern(),
        };
        let (written, owner) = (&self.exposure.written, &caller.principal);
        let write = || Arc::new(self.write_listing(catalog, caller, revision, key.has_budget));
        if self.exposure.adapts_to(caller) {
            return write();
        }
        written.get(owner, &key).unwrap_or_else(|| {
            let listing = write();
            written.get_or_insert(
                owner,
                key.clone(),
                ENTRY_BYTES + listing.json.as_str().len(),
                || listing,
            )
        })
    }

    pub(super) fn lists_schema_of(
        &self,
        tool: &Tool,
        Requester { caller, revision, .. }: &Requester,
    ) -> bool {
        !self.exposure.settings.strip_input_schema
            && self.listing(&self.catalog.current(), caller, *revision).names.contains(tool.name())
    }

    /// Counts a call where the list adapts to that, and tells the client if it has changed.
    pub(super) fn note_use(&self, Delivery { requester, conversation, tool, .. }: &Delivery) {
        if self.exposure.adapts_to(&requester.caller) {
            *conversation.usage.lock().entry(tool.name().to_owned()).or_default() += 1;
            self.adapt_listing(requester);
        }
    }

    pub(super) fn adapt_listing(&self, requester: &Requester) {
        if self.exposure.adapts_to(&requester.caller) {
            self.announce_changes(requester);
        }
    }

    fn write_listing(
        &self,
        catalog: &Snapshot,
        caller: &Caller,
        revision: Revision,
        has_budget: bool,
    ) -> Listing {
        let chosen = self.choose(catalog, caller);
        let entry = |(name, tool): (&&str, &&Arc<Tool>)| match tool.is_meta() {
            true => meta::listing(tool, catalog, caller),
            // The hub's own tools are few and short, and useless without their schemas.
            false if tool.server.origin == Origin::Hub => tool.definition.whole(name).into(),
            false => {
                let is_trimmed = has_budget && tool.is_filtered;
                let may_change = is_trimmed || !tool.server.stripped_fields.is_empty();
                let takes_intent = is_trimmed && self.budgets.fitter.settings.intent_hint_enabled;
                tool.definition.listing(
                    name,
                    Terms { may_change, takes_intent, revision },
                    &self.exposure.settings,
                )
            }
        };
        let json = Json::array(chosen.iter().map(entry));
        let names = chosen.values().map(|tool| tool.name().to_owned()).collect();
        Listing { fingerprint: xxh3_64(json.as_str().as_bytes()), json, names }
    }

    /// Returns the tools to list, by the names to list them under.
    fn choose<'a>(
        &self,
        catalog: &'a Snapshot,
        caller: &'a Caller,
    ) -> BTreeMap<&'a str, &'a Arc<Tool>> {
        let exposure = &self.exposure;
        let (own, mut others): (Vec<_>, Vec<_>) = gate::visible_tools(catalog, caller)
            .partition(|tool| tool.server.origin == Origin::Hub);
        if exposure.settings.deduplicate_identical_schemas {
            others.sort_by_key(|tool| std::cmp::Reverse(tool.server.priority));
            let mut seen = HashSet::new();
            others.retain(|tool| {
                seen.insert((&tool.definition.name, tool.definition.input_schema.as_str()))
            });
        }
        let shows = |name| own.iter().any(|tool| tool.name() == name);
        // Without a meta tool, the model couldn't find what isn't listed.
        let mode = match exposure.mode_of(caller) {
            Mode::Single if shows(TOOL_TOOL) => Mode::Single,
            Mode::Ranked if shows(TOOL_TOOL) => Mode::Ranked,
            Mode::Auto | Mode::Single | Mode::Ranked
                if others.len() > exposure.index.max_tools_exposed
                    && (shows(TOOL_TOOL) || shows(TOOL_TOOL_READ)) =>
            {
                Mode::Auto
            }
            _ => Mode::All,
        };
        let is_listed = |tool: &&Arc<Tool>| match (mode, tool.name()) {
            (Mode::Single, name) => name == TOOL_TOOL,
            (_, SCHEMA) => exposure.settings.strip_input_schema,
            (Mode::Auto, name) => tool.is_meta() || name == GET_MORE,
            (Mode::Ranked, name) => name != TOOL_TOOL_READ,
            (Mode::All, _) => !tool.is_meta(),
        };
        let best = match mode {
            Mode::All => others,
            Mode::Ranked => self.best_of(others, catalog, caller),
            Mode::Auto | Mode::Single => Vec::new(),
        };
        let mut chosen: BTreeMap<_, _> = own
            .iter()
            .copied()
            .filter(is_listed)
            .chain(best)
            .map(|tool| (tool.name(), tool))
            .collect();
        if mode != Mode::Single {
            let named = catalog.tools.keys().chain(catalog.aliases.keys()).map(String::as_str);
            let is_wanted = |name: &&str| {
                exposure.always_includes(name)
                    || (mode == Mode::All && !catalog.tools.contains_key(*name))
            };
            let tools = named
                .filter(is_wanted)
                .filter_map(|name| Some((name, catalog.tools.get(catalog.canonical(name))?)));
            chosen.extend(tools.filter(|(_, tool)| caller.filters.shows(&tool.subject)));
        }
        chosen
    }

    /// Among equals, servers of higher priority come first, and then each gets its turn.
    fn best_of<'a>(
        &self,
        tools: Vec<&'a Arc<Tool>>,
        catalog: &Snapshot,
        caller: &Caller,
    ) -> Vec<&'a Arc<Tool>> {
        let IndexSection { primary_weight, usage_weight, max_tools_exposed, .. } =
            self.exposure.index;
        let (mut scores, edition) = (HashMap::<&str, f32>::new(), self.search.edition(catalog));
        if self.exposure.adapts_to(caller) {
            let conversation = self.budgets.conversations.of(caller);
            let topics = conversation.recent_topics().join(" ");
            let relevance = self
                .search
                .relevance(&edition, &topics, |tool| caller.filters.shows(&tool.subject));
            let usage = conversation.usage.lock();
            let uses =
                |tool: &Tool| usage.get(tool.name()).map_or(0.0, |&uses| (uses as f32).ln_1p());
            let most =
                edition.tools.iter().map(|tool| uses(tool)).fold(f32::MIN_POSITIVE, f32::max);
            let score =
                |tool: &Tool, share| primary_weight * share + usage_weight * uses(tool) / most;
            scores.extend(
                edition
                    .tools
                    .iter()
                    .zip(relevance)
                    .map(|(tool, share)| (tool.name(), score(tool, share))),
            );
        }
        let mut turns = HashMap::<&str, usize>::new();
        let mut ranked: Vec<_> = tools
            .into_iter()
            .map(|tool| {
                let turn =
                    turns.entry(&tool.server.name).and_modify(|turn| *turn += 1).or_default();
                (
                    scores.get(tool.name()).copied().unwrap_or(0.0),
                    (std::cmp::Reverse(tool.server.priority), *turn),
                    tool,
                )
            })
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        ranked.into_iter().take(max_tools_exposed).map(|(.., tool)| tool).collect()
    }
}
