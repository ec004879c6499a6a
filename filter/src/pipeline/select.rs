//! Picks the best chunks that fit the budget.

use std::collections::HashSet;

use super::score::Ranking;
use super::{Document, Request, Span};
use crate::markers::GAP_TOKENS;
use crate::rank::{Engine, scan};
use crate::tokens;

/// Ends the search for a smaller chunk to fill the last of the room.
const MAX_MISFITS: usize = 6;

/// Text up to this long is taken for one clause, unless it is halved at a comma or a line break.
const CLAUSE_BYTES: usize = 120;

/// Text to show: a chunk, or part of one.
#[derive(Clone)]
pub struct Pick {
    pub span: Span,
    /// With its share of the markers.
    pub tokens: usize,
}

/// Returns picks that take about `room` tokens, best first.
pub fn pick(
    document: &Document,
    ranking: &Ranking,
    request: &Request<'_>,
    mut room: usize,
) -> Vec<Pick> {
    let mut picks = Vec::new();
    let mut taken = HashSet::new();
    let (mut bytes, mut misfits) = (0, 0);
    for &index in &ranking.chunks {
        let span = document.span(index);
        let joins_run = taken.contains(&(index + 1))
            || index.checked_sub(1).is_none_or(|before| taken.contains(&before));
        let marker = if joins_run {
            0
        } else {
            GAP_TOKENS + document.path_at(span.start).map_or(0, |path| 4 + path.len() / 3)
        };
        let fitting = |span: &Span| {
            let text_tokens =
                tokens::count_within(&document.text()[span.clone()], room.checked_sub(marker)?)?;
            Some(Pick { span: span.clone(), tokens: text_tokens + marker })
        };
        let pick = if picks.is_empty() {
            // The best chunk is worth showing in part.
            let halve = |span: &Span| better_half(document.text(), span, request.query.intent);
            std::iter::successors(Some(span), halve).find_map(|span| fitting(&span))
        } else {
            fitting(&span)
        };
        match pick {
            Some(pick) => {
                room -= pick.tokens;
                bytes += pick.span.len();
                taken.insert(index);
                picks.push(pick);
            }
            None => misfits += 1,
        }
        if misfits > MAX_MISFITS || bytes > request.budget.bytes() {
            break;
        }
    }
    picks
}

/// Returns the half of `span` that matches `intent` better, cut at a line or word if one is near.
pub fn better_half(text: &str, span: &Span, intent: &str) -> Option<Span> {
    let at = |quarters: usize| text.floor_char_boundary(span.start + span.len() * quarters / 4);
    let middle = &text[at(1)..at(3)];
    let near = ['\n', ',', ' '].into_iter().find_map(|separator| middle.rfind(separator));
    let cut = near.map_or(at(2), |found| at(1) + found + 1);
    if cut == span.start || cut == span.end {
        return None;
    }
    let scores =
        scan(Engine::Bm25, intent, [&text[span.start..cut], &text[cut..span.end]].into_iter());
    // The end of a clause, without its start, may say the opposite: "… not | allowed".
    let is_one_clause = span.len() <= CLAUSE_BYTES && !text[..cut].ends_with(['\n', ',']);
    Some(if scores[1] > scores[0] && !is_one_clause { cut..span.end } else { span.start..cut })
}
