//! The rules that a client sets for itself, in headers, in the URL or in the environment.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use bytestring::ByteString;
use scp_filter::Budget;
use scp_filter::rules::{ArgumentRules, Callability, Globs, Refusal, Visibility};
use xxhash_rust::xxh3::xxh3_128;

use crate::config::Mode;
use crate::protocol::clipped;

const MAX_SESSION_NAME_BYTES: usize = 256;

/// Bounds the time to compile a client's globs, and the memory that a session keeps for them.
const MAX_VALUE_BYTES: usize = 16 << 10;

const NAMES: &str = "tool-visibility-allow, tool-visibility-deny, tool-callable-allow, tool-callable-deny, max-tokens, exposure or session";

/// A client's budget for each result. `Off` is more than any number.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum MaxTokens {
    Tokens(Budget),
    Off,
}

impl FromStr for MaxTokens {
    type Err = String;

    fn from_str(value: &str) -> Result<Self, String> {
        if value.eq_ignore_ascii_case("off") {
            return Ok(Self::Off);
        }
        let tokens = value.parse().map_err(|_| "expected a number of tokens, or off")?;
        Budget::new(tokens).map(Self::Tokens).map_err(|error| error.to_string())
    }
}

/// Where a client wrote a filter, to name it in an error.
#[derive(Clone, Copy)]
pub enum Source {
    Header,
    Query,
    Environment,
}

/// A filter that can't be parsed, which refuses the request.
#[derive(Debug, thiserror::Error)]
#[error("Invalid {name}: {reason}")]
pub struct FilterError {
    name: String,
    reason: String,
}

impl FilterError {
    fn new(source: Source, name: &str, reason: impl Display) -> Self {
        let name = clipped(name, 64);
        let capitalised = |word: &str| {
            word.split_at_checked(1)
                .map_or(word.to_owned(), |(first, rest)| first.to_uppercase() + rest)
        };
        let name = match source {
            Source::Header => format!(
                "header X-SCP-{}",
                name.split('-').map(capitalised).collect::<Vec<_>>().join("-")
            ),
            Source::Query => format!("query parameter {name}"),
            Source::Environment => {
                format!("variable SCP_MCP_{}", name.replace('-', "_").to_uppercase())
            }
        };
        Self { name, reason: clipped(&reason.to_string(), 300).to_owned() }
    }
}

#[derive(Debug, Default)]
struct Rules {
    visibility: Visibility,
    callability: Callability,
    /// Of the visibility rules as they were written.
    fingerprint: u128,
}

/// What a client has asked for. Every layer of rules must agree to a call.
#[derive(Clone, Debug, Default)]
pub struct ClientFilters {
    layers: Vec<Arc<Rules>>,
    pub max_tokens: Option<MaxTokens>,
    pub exposure: Option<Mode>,
    pub session: Option<ByteString>,
}

impl ClientFilters {
    /// Parses `(name, value)` pairs, with names such as `tool-visibility-deny`.
    ///
    /// An unknown name is an error, since a misspelt deny rule would otherwise deny nothing.
    pub fn parse(source: Source, pairs: &[(String, Vec<u8>)]) -> Result<Self, FilterError> {
        let mut merged = BTreeMap::<String, Vec<String>>::new();
        for (name, value) in pairs {
            let value =
                str::from_utf8(value).map_err(|error| FilterError::new(source, name, error))?;
            merged.entry(name.to_owned()).or_default().push(value.trim().to_owned());
        }
        let mut filters = Self::default();
        if merged.is_empty() {
            return Ok(filters);
        }
        let visibility =
            ["tool-visibility-allow", "tool-visibility-deny"].map(|name| merged.get(name));
        let mut rules = Rules {
            fingerprint: xxh3_128(format!("{visibility:?}").as_bytes()),
            ..Rules::default()
        };
        for (name, mut values) in merged {
            values.retain(|value| !value.is_empty());
            values.dedup();
            filters
                .set(&mut rules, &name, &values.join(","))
                .map_err(|reason| FilterError::new(source, &name, reason))?;
        }
        filters.layers.push(Arc::new(rules));
        Ok(filters)
    }

    /// Returns the filters that the process's `SCP_MCP_*` variables set, for [`Self::parse`].
    pub fn written_in_environment() -> Vec<(String, Vec<u8>)> {
        let filter = |(name, value): (OsString, OsString)| {
            let name = name.to_str()?.strip_prefix("SCP_MCP_")?.to_lowercase().replace('_', "-");
            Some((name, value.into_encoded_bytes()))
        };
        std::env::vars_os().filter_map(filter).collect()
    }

    fn set(
        &mut self,
        rules: &mut Rules,
        name: &str,
        value: &str,
    ) -> Result<(), Box<dyn std::error::Error>> {
        if value.len() > MAX_VALUE_BYTES {
            return Err(format!("it is longer than {MAX_VALUE_BYTES} bytes").into());
        }
        // An unset shell variable gives an empty value, which must not open everything.
        let empty_allow = "it is empty; leave it out to allow everything";
        match name {
            "tool-visibility-allow" => {
                let globs = Some(value.parse::<Globs>()?).filter(|globs| !globs.is_empty());
                rules.visibility.allow = Some(globs.ok_or(empty_allow)?);
            }
            "tool-visibility-deny" => rules.visibility.deny = value.parse()?,
            "tool-callable-allow" => {
                let listed =
                    Some(value.parse::<ArgumentRules>()?).filter(|listed| !listed.is_empty());
                rules.callability.allow = listed.ok_or(empty_allow)?;
            }
            "tool-callable-deny" => rules.callability.deny = value.parse()?,
            "max-tokens" => {
                let budgets = value.split(',').map(|value| value.trim().parse::<MaxTokens>());
                self.max_tokens = budgets.collect::<Result<Vec<_>, _>>()?.into_iter().min();
            }
            "exposure" => {
                self.exposure = Some(serde_json::from_value(value.to_lowercase().into())?)
            }
            "session" if (1..=MAX_SESSION_NAME_BYTES).contains(&value.len()) => {
                self.session = Some(value.into())
            }
            "session" => {
                return Err(
                    format!("expected a name of 1 to {MAX_SESSION_NAME_BYTES} bytes").into()
                );
            }
            _ => return Err(format!("there is no such filter; expected {NAMES}").into()),
        }
        Ok(())
    }

    /// Adds `later` filters, which can only take away from these.
    pub fn narrowed_by(mut self, later: Self) -> Self {
        self.layers.extend(later.layers);
        self.max_tokens = self.max_tokens.into_iter().chain(later.max_tokens).min();
        self.exposure = self.exposure.or(later.exposure);
        self.session = self.session.or(later.session);
        self
    }

    pub fn shows(&self, tool: &Subject) -> bool {
        let shows_name = match tool.survives_allow_list {
            true => !self.denies(&tool.name),
            false => self.layers.iter().all(|rules| rules.visibility.shows(&tool.name)),
        };
        shows_name && !tool.plain_name.as_deref().is_some_and(|plain| self.denies(plain))
    }

    pub fn denies(&self, tool: &str) -> bool {
        self.layers.iter().any(|rules| rules.visibility.deny.matches(tool))
    }

    /// Is equal for filters that show the same tools.
    pub fn visibility_key(&self) -> Vec<u128> {
        self.layers.iter().map(|rules| rules.fingerprint).collect()
    }

    pub fn hides_nothing(&self) -> bool {
        self.layers
            .iter()
            .all(|rules| rules.visibility.allow.is_none() && rules.visibility.deny.is_empty())
    }

    pub fn check_arguments(&self, tool: &Subject, arguments: &str) -> Result<(), Refusal> {
        // An allow rule for `*` would otherwise ask `scp_get_more` for a backend's arguments.
        let own_prefix = tool.name.split_inclusive('_').next().unwrap_or_default();
        let aimed_at_it = if tool.survives_allow_list { own_prefix } else { "" };
        let check = |rules: &Arc<Rules>| {
            tool.names()
                .try_for_each(|name| rules.callability.check_sparing(name, arguments, aimed_at_it))
        };
        self.layers.iter().try_for_each(check)
    }
}

/// A tool, as rules see it.
#[derive(Clone, Debug)]
pub struct Subject {
    /// The canonical name.
    pub name: String,
    /// The name that it would have had, if the hub added to it. That must not free it from a rule.
    pub plain_name: Option<String>,
    /// An allow-list is about backends, and mustn't cut a client off from its own results.
    pub survives_allow_list: bool,
}

impl Subject {
    fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&*self.name).chain(self.plain_name.as_deref())
    }
}
