//! Picks the best units that fit the budget.

use std::collections::BTreeSet;

use super::{Span, Strategy};
use crate::layout::Layout;
use crate::rank::{Engine, scan};
use crate::tokens::rough_count;

/// Ends the search for a smaller unit to fill the last of the room.
const MAX_MISFITS: usize = 5;

/// About what a unit's marker costs.
const MARKER_TOKENS: usize = 8;

/// Text up to this long is taken for one clause, unless it is halved at a comma or a line break.
const CLAUSE_BYTES: usize = 120;

/// Returns the units to show, of `ranked` and those that they need, such that `size` stays within
/// `limit`.
///
/// What a unit costs depends on the others, so only writing the view tells. Units are added many at
/// a time, as estimates allow, and each draft is measured.
pub fn pick(
    layout: &dyn Layout,
    mut ranked: &[usize],
    strategy: Strategy,
    limit: usize,
    mut size: impl FnMut(&BTreeSet<usize>) -> usize,
) -> BTreeSet<usize> {
    let (mut picks, mut misfits) = (BTreeSet::new(), 0);
    let (mut used, mut caution) = (size(&picks), 1.0);
    let max_misfits = if strategy == Strategy::Truncate { 0 } else { MAX_MISFITS };
    while !ranked.is_empty() && misfits <= max_misfits {
        let (mut draft, mut taken, mut added, mut estimate) = (picks.clone(), 0, 0, 0);
        let room = limit.saturating_sub(used);
        for &unit in ranked {
            let new: BTreeSet<_> = layout
                .needs(unit)
                .into_iter()
                .chain([unit])
                .filter(|unit| !draft.contains(unit))
                .collect();
            let cost = |&unit: &usize| {
                if layout.span(unit).len() > 64 * limit {
                    limit
                } else {
                    MARKER_TOKENS + rough_count(&layout.text(unit))
                }
            };
            let total = estimate + new.iter().map(cost).sum::<usize>();
            if added > 0 && caution * total as f32 > room as f32 {
                break;
            }
            (taken, added, estimate) = (taken + 1, added + usize::from(!new.is_empty()), total);
            draft.extend(new);
        }
        let is_hopeless = draft.iter().any(|&unit| layout.span(unit).len() > 64 * limit);
        let measured = if is_hopeless { usize::MAX } else { size(&draft) };
        if measured <= limit {
            caution =
                (1.1 * measured.saturating_sub(used) as f32 / estimate.max(1) as f32).max(0.3);
            (picks, used, ranked) = (draft, measured, &ranked[taken..]);
        } else if added > 1 {
            caution *= 1.6;
        } else if picks.is_empty() {
            // A part of the best unit is worth more than the whole of a lesser one.
            break;
        } else {
            (misfits, ranked) = (misfits + 1, &ranked[taken..]);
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
    let halves = [&text[span.start..cut], &text[cut..span.end]];
    let scores = scan(Engine::Bm25, intent, None, 2, |half| halves[half].into()).totals();
    // The end of a clause, without its start, may say the opposite: "… not | allowed".
    let is_one_clause = span.len() <= CLAUSE_BYTES && !text[..cut].ends_with(['\n', ',']);
    Some(if scores[1] > scores[0] && !is_one_clause { cut..span.end } else { span.start..cut })
}
