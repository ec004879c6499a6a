//! Looks for an operator's patterns in the text of JSON.

use std::borrow::Cow;

use regex::RegexSet;
use serde::Deserialize;

use crate::json;
use crate::layout::without_colours;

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

    /// Returns the number, from 1, of a pattern that occurs in `json`: as it is written, in a key or a
    /// string however that is escaped or coloured, or in the JSON that a string holds.
    pub fn first_in(&self, json: &str) -> Option<usize> {
        if self.is_empty() {
            return None;
        }
        let first = |text: &str| {
            self.0.is_match(text).then(|| self.0.matches(text).iter().next()).flatten()
        };
        let in_string = |text: &str| first(&without_colours(text));
        let at_two_depths = |text: Cow<'_, str>| {
            in_string(&text).or_else(|| json::strings(&text).find_map(|inner| in_string(&inner)))
        };
        first(json).or_else(|| json::strings(json).find_map(at_two_depths)).map(|index| index + 1)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_spelling_hides_a_match() {
        let patterns =
            Patterns::try_from(vec!["<script".to_owned(), r"\d{16}".to_owned()]).unwrap();
        let found = [
            json!({ "text": r#"{"html": "\u003cscript"}"# }),
            json!(["<scr\x1b[0mipt"]),
            json!({ "card": 4111111111111111u64 }),
            json!({ "text": "a \"script\\é" }),
        ]
        .map(|value| patterns.first_in(&value.to_string()));
        assert_eq!(found, [Some(1), Some(1), Some(2), None]);
    }
}
