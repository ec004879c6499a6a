//! The forms that a result comes in, and their size.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::hash::{Hash, Hasher};

use super::{Fitted, structured};
use crate::{Budget, tokens};

/// One block of a result.
#[derive(Debug, Hash)]
pub enum Part<'a> {
    /// Text, which counts toward the budget.
    Text {
        /// The text itself.
        text: Cow<'a, str>,
        /// Where it comes from, if it is an embedded resource.
        uri: Option<Cow<'a, str>>,
    },
    /// The raw JSON of an image, audio or other block, which doesn't count.
    Media(&'a str),
}

/// A tool's result.
#[derive(Debug)]
pub struct Content<'a> {
    parts: Vec<Part<'a>>,
    structured: Option<&'a str>,
    addition: OnceCell<Option<String>>,
}

impl<'a> Content<'a> {
    /// Returns a result of these blocks, with the raw JSON of its structured form if it has one.
    pub fn new(parts: Vec<Part<'a>>, structured: Option<&'a str>) -> Self {
        Self { parts, structured, addition: OnceCell::new() }
    }

    /// Returns a result that is just `text`.
    pub fn text(text: &'a str) -> Self {
        Self::new(vec![Part::Text { text: text.into(), uri: None }], None)
    }

    /// Returns the fullest form that fits without trimming.
    ///
    /// Both forms are summed, since some clients show the model one and some the other.
    pub(super) fn measure(&self, budget: Budget) -> Option<Fitted> {
        let add = |so_far: usize, text: &str| {
            Some(so_far + tokens::count_within(text, budget.tokens() - so_far)?)
        };
        let text = self.tokens_within(budget.tokens())?;
        if let Some(tokens) = add(text, self.structured.unwrap_or_default()) {
            return Some(Fitted::Whole { tokens });
        }
        let tokens = add(text, self.addition().unwrap_or_default())?;
        Some(Fitted::TextOnly { addition: self.addition().map(str::to_owned), tokens })
    }

    /// Returns the tokens of its text, or `None` if there are more than `limit`.
    pub fn tokens_within(&self, limit: usize) -> Option<usize> {
        self.texts().try_fold(0, |so_far, (text, _)| {
            Some(so_far + tokens::count_within(text, limit - so_far)?)
        })
    }

    /// Returns all that a view stands for, as one text.
    pub fn joined(&self) -> String {
        let texts: Vec<_> = self.texts().chain(self.addition().map(|text| (text, None))).collect();
        let mut joined = String::with_capacity(texts.iter().map(|(text, _)| text.len() + 1).sum());
        for (index, (text, uri)) in texts.iter().enumerate() {
            if index > 0 {
                joined.push('\n');
            }
            // A lone text stays exactly itself; among several, a resource needs its name.
            if let Some(uri) = uri.filter(|_| texts.len() > 1) {
                joined.extend(["Resource ", uri, ":\n"]);
            }
            joined.push_str(text);
        }
        joined
    }

    pub(super) fn fingerprint(&self) -> u128 {
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        self.parts.hash(&mut hasher);
        hasher.write(self.structured.unwrap_or_default().as_bytes());
        hasher.digest128()
    }

    fn texts(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.parts.iter().filter_map(|part| match part {
            Part::Text { text, uri } => Some((&**text, uri.as_deref())),
            Part::Media(_) => None,
        })
    }

    /// Returns the JSON of the structured data that the blocks lack, if they lack any.
    pub fn addition(&self) -> Option<&str> {
        self.addition
            .get_or_init(|| structured::missing_from(&self.parts, self.structured?))
            .as_deref()
    }
}
