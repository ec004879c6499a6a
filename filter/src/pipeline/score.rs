//! Orders a document's chunks by how much the reader is likely to want them.

use super::Document;
use crate::rank::{Engine, scan};

/// An answer often stands next to the words of its question.
const NEIGHBOUR_SHARE: f32 = 0.4;

/// A hole between two matches breaks up a passage, and its marker costs tokens too.
const HOLE_SHARE: f32 = 0.9;

/// The first chunk holds a title, a table's header or a file's name, and comes after this many.
const MATCHES_BEFORE_OPENING: usize = 3;

/// Chunks that score below this share of the best one are left out even if there is room.
const RELEVANCE_FLOOR: f32 = 0.1;

/// The best match for the context counts about as much as the fourth chunk from either end.
const CONTEXT_WEIGHT: f32 = 0.6;

/// What the reader of a result is after.
#[derive(Clone, Copy, Debug, Default)]
pub struct Query<'a> {
    /// What the reader said it needs. May be empty.
    pub intent: &'a str,
    /// Weaker evidence, such as the call's arguments. It is used when the intent finds nothing.
    pub context: &'a str,
}

/// The chunks worth showing, best first.
pub struct Ranking {
    pub chunks: Vec<usize>,
    pub missed_intent: bool,
}

impl Ranking {
    pub fn with_opening(mut self) -> Self {
        let place = MATCHES_BEFORE_OPENING.min(self.chunks.len());
        if place > 0 && !self.chunks[..place].contains(&0) {
            self.chunks.retain(|&index| index != 0);
            self.chunks.insert(place, 0);
        }
        self
    }
}

pub fn rank(document: &Document, query: Query<'_>) -> Ranking {
    let by_intent = relative(scan(Engine::Bm25, query.intent, document.passages()));
    let missed_intent = by_intent.is_none() && !query.intent.is_empty();
    let (scores, floor) = match by_intent {
        Some(scores) => (with_surroundings(&scores), RELEVANCE_FLOOR),
        None => (by_position_and_context(document, query.context), 0.0),
    };
    let mut chunks: Vec<_> = (0..scores.len()).filter(|&index| scores[index] >= floor).collect();
    chunks.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    Ranking { chunks, missed_intent }
}

/// Scales scores so that the best is 1, unless nothing matched.
fn relative(scores: Vec<f32>) -> Option<Vec<f32>> {
    let best = scores.iter().copied().fold(0.0, f32::max);
    (best > 0.0).then(|| scores.into_iter().map(|score| score / best).collect())
}

/// Lifts the chunks that a match needs in order to make sense, never above the match itself.
fn with_surroundings(scores: &[f32]) -> Vec<f32> {
    let at =
        |index: Option<usize>| index.and_then(|index| scores.get(index)).copied().unwrap_or(0.0);
    let lifted = |(index, &own): (usize, &f32)| {
        let (before, after) = (at(index.checked_sub(1)), at(Some(index + 1)));
        let beside_match = own + NEIGHBOUR_SHARE * (before.max(after) - own).max(0.0);
        beside_match.max(HOLE_SHARE * before.min(after))
    };
    scores.iter().enumerate().map(lifted).collect()
}

/// The start says what a text is, and the end says how it turned out.
fn by_position_and_context(document: &Document, context: &str) -> Vec<f32> {
    let count = document.chunk_count();
    let matches = relative(scan(Engine::Bm25, context, document.passages()))
        .unwrap_or_else(|| vec![0.0; count]);
    let position = |index: usize| 5.0 / (5.0 + index.min(count - 1 - index) as f32);
    // A word that is everywhere tells nothing, however well it matches.
    let matching = matches.iter().filter(|&&score| score > 0.0).count();
    let weight = CONTEXT_WEIGHT * (1.0 - matching as f32 / count as f32);
    matches.iter().enumerate().map(|(index, score)| position(index).max(weight * score)).collect()
}
