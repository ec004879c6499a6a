//! Orders a document's chunks by how much the reader is likely to want them.

use super::Document;
use crate::rank::bm25;

/// An answer often stands next to the words of its question.
const NEIGHBOUR_SHARE: f32 = 0.4;

/// Chunks that score below this share of the best one are left out even if there is room.
const RELEVANCE_FLOOR: f32 = 0.1;

/// The best match for the context counts about as much as the fifth chunk from the start.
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

pub fn rank(document: &Document, query: Query<'_>) -> Ranking {
    let by_intent = relative(bm25(query.intent, document.passages()));
    let missed_intent = by_intent.is_none() && !query.intent.is_empty();
    let (scores, floor) = match by_intent {
        Some(scores) => (with_neighbours(&scores), RELEVANCE_FLOOR),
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

fn with_neighbours(scores: &[f32]) -> Vec<f32> {
    let at =
        |index: Option<usize>| index.and_then(|index| scores.get(index)).copied().unwrap_or(0.0);
    let neighbour = |index: usize| at(index.checked_sub(1)).max(at(Some(index + 1)));
    // A neighbour's share never lifts a chunk above the one that it borrows from.
    let lifted = |own: f32, neighbour: f32| own + NEIGHBOUR_SHARE * (neighbour - own).max(0.0);
    scores.iter().enumerate().map(|(index, &own)| lifted(own, neighbour(index))).collect()
}

/// The start says what a text is, and the end says how it turned out.
fn by_position_and_context(document: &Document, context: &str) -> Vec<f32> {
    let count = document.chunk_count();
    let matches = relative(bm25(context, document.passages())).unwrap_or_else(|| vec![0.0; count]);
    let fading = |distance: usize, half_at: f32| half_at / (half_at + distance as f32);
    let position = |index: usize| fading(index, 6.0).max(0.95 * fading(count - 1 - index, 4.0));
    // A word that is everywhere tells nothing, however well it matches.
    let matching = matches.iter().filter(|&&score| score > 0.0).count();
    let weight = CONTEXT_WEIGHT * (1.0 - matching as f32 / count as f32);
    matches.iter().enumerate().map(|(index, score)| position(index).max(weight * score)).collect()
}
