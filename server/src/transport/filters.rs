//! Reads a request's filters from its headers and its URL.

use std::time::Duration;

use axum::http::request::Parts;

use super::{Rejection, query_pairs};
use crate::caller::{ClientFilters, Principal, Source};
use crate::store::FairCache;

/// In bytes of filters as written, with `ENTRY_WEIGHT` more for each set.
const CAPACITY: usize = 256 << 10;
const ENTRY_WEIGHT: usize = 256;

#[derive(Clone, Eq, Hash, PartialEq)]
struct Written {
    headers: Vec<(String, Vec<u8>)>,
    parameters: Vec<(String, Vec<u8>)>,
}

/// Keeps what it has compiled, since compiling a few globs costs as much as fifteen calls.
pub struct FilterReader(FairCache<Written, ClientFilters>);

impl FilterReader {
    pub fn new() -> Self {
        Self(FairCache::new(CAPACITY, Duration::MAX))
    }

    pub fn read(&self, principal: &Principal, parts: &Parts) -> Result<ClientFilters, Rejection> {
        let written = Written::in_request(parts);
        if written.headers.is_empty() && written.parameters.is_empty() {
            return Ok(ClientFilters::default());
        }
        if let Some(filters) = self.0.get(principal, &written) {
            return Ok(filters);
        }
        let (filters, weight) = (written.parse()?, written.weight());
        Ok(self.0.get_or_insert(principal, written, weight, || filters))
    }
}

impl Written {
    fn in_request(parts: &Parts) -> Self {
        let headers = parts.headers.iter().filter_map(|(name, value)| {
            Some((name.as_str().strip_prefix("x-scp-")?.to_owned(), value.as_bytes().to_vec()))
        });
        let parameters = query_pairs(parts).filter_map(|(name, value)| {
            // The URL may have the app's own parameters too. A filter is recognised however it is
            // spelt.
            let name = name.to_ascii_lowercase().replace('_', "-");
            let bare = name.strip_prefix("x-scp-");
            let is_filter = bare.is_some()
                || name.starts_with("tool-")
                || ["max-tokens", "exposure", "session"].contains(&&*name);
            is_filter.then(|| (bare.unwrap_or(&name).to_owned(), value.into_owned().into_bytes()))
        });
        Self { headers: headers.collect(), parameters: parameters.collect() }
    }

    /// Both hold, since a proxy may set the headers while the client writes the URL.
    fn parse(&self) -> Result<ClientFilters, Rejection> {
        let parse = |source, pairs: &[_]| {
            ClientFilters::parse(source, pairs)
                .map_err(|error| Rejection::bad_request(error.to_string()))
        };
        Ok(parse(Source::Header, &self.headers)?
            .narrowed_by(parse(Source::Query, &self.parameters)?))
    }

    fn weight(&self) -> usize {
        ENTRY_WEIGHT
            + self
                .headers
                .iter()
                .chain(&self.parameters)
                .map(|(name, value)| name.len() + value.len())
                .sum::<usize>()
    }
}
