//! Looks for an operator's patterns in the text of JSON.

use regex::RegexSet;
use serde::Deserialize;

use crate::json;

/// Regular expressions, for text that shouldn't pass unnoticed.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Patterns(RegexSet);

impl TryFrom<Vec<String>> for Patterns {
    type Error = regex::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, regex::Error> {
        RegexSet::new(patterns).map(Self)
    }
}

impl Patterns {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the number, from 1, of a pattern that occurs in a key or a string of `json`, however
    /// that is escaped.
    pub fn first_in(&self, json: &str) -> Option<usize> {
        let found = json::strings(json)
            .take_while(|_| !self.is_empty())
            .find(|text| self.0.is_match(text))?;
        self.0.matches(&found).iter().next().map(|index| index + 1)
    }
}
