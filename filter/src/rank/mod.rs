//! Ranks text against a query: the tools of a catalog, or the passages of one result.

mod index;
mod meaning;
mod scan;
mod spellings;
mod words;

pub use index::{Entry, Index};
pub(crate) use meaning::dot;
pub use meaning::{Embedding, Model, Piece, unit_length};
pub(crate) use scan::{Matches, scan};
use serde::Deserialize;
pub use words::{FUNCTION_WORDS, spaced};
pub(crate) use words::{foreign_share, query_words};

const SATURATION: f32 = 1.2;
const LENGTH_WEIGHT: f32 = 0.75;

/// How a match is scored.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    /// By how many of the query's words occur, however common they are.
    Tags,
    /// By each word's frequency and rarity.
    TfIdf,
    /// Likewise, but repeating a word gains less and less.
    #[default]
    Bm25,
    /// By BM25 and by meaning, where a [`Model`] is at hand.
    Embedding,
}

impl Engine {
    /// Returns what a term adds to a text's score. `frequency` is [relative to its
    /// length](per_length).
    fn weigh(self, frequency: f32, rarity: f32) -> f32 {
        match self {
            Self::Tags => 1.0 + frequency.min(4.0) / 16.0,
            Self::TfIdf => rarity * frequency.ln_1p(),
            Self::Bm25 | Self::Embedding => {
                rarity * frequency * (SATURATION + 1.0) / (frequency + SATURATION)
            }
        }
    }
}

fn rarity(holders: usize, count: usize) -> f32 {
    ((count.saturating_sub(holders) as f32 + 0.5) / (holders as f32 + 0.5)).ln_1p()
}

/// Returns what one occurrence counts for, in a text of this length.
fn per_length(length: f32, mean_length: f32) -> f32 {
    1.0 / (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * length / mean_length.max(1.0))
}
