//! Writes a view: the notice, then excerpts with a marker at each gap, then what was left out.

use std::collections::BTreeSet;

use super::delivery::Seen;
use super::document::Measures;
use super::score::{self, Reasons};
use super::select::{self, better_half};
use super::{Request, Span, Strategy};
use crate::layout::{Kind, Layout};
use crate::markers::{self, Notice, Remark};
use crate::tokens::Counter;

/// The digest gets this part of a budget, and at most so many tokens.
const DIGEST_PART: usize = 32;
const DIGEST_TOKENS: std::ops::RangeInclusive<usize> = 24..=100;

/// Text that fits a budget, and says what it leaves out.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct View {
    /// A notice line, and then text from the original.
    pub text: String,
    /// The exact size of `text`.
    pub tokens: usize,
    /// How many of the original's chunks it shows, wholly or in part.
    pub chunks: usize,
    /// On a page with more to come, where the next one starts.
    pub next_offset: Option<usize>,
    /// What kind of content the original was taken for. A page doesn't say.
    pub kind: Option<Kind>,
    /// The bytes of each chunk that was chosen, best first, and why. One that is shown only because
    /// another needs it has no reasons.
    pub chosen: Vec<(Span, Option<Reasons>)>,
}

pub struct Excerpt<'a> {
    pub source: &'a str,
    pub layout: &'a dyn Layout,
    pub measures: &'a Measures,
    pub request: &'a Request<'a>,
}

impl Excerpt<'_> {
    /// With a `limit`, shows only that many matches.
    pub fn view(&self, seen: &Seen<'_>, limit: Option<usize>) -> View {
        let Self { layout, request, .. } = *self;
        let ranking = score::rank(layout, request.query, &request.method, limit.is_some());
        let ranked: Vec<_> =
            ranking.units.iter().map(|&(unit, _)| unit).take(limit.unwrap_or(usize::MAX)).collect();
        let mut remark = [
            (request.budget.is_rationed(), Remark::Rationed),
            (ranking.missed_intent, Remark::NoMatch),
        ]
        .into_iter()
        .find_map(|(applies, remark)| applies.then_some(remark));
        if ranked.iter().any(|&unit| seen.covers(&layout.span(unit))) {
            remark = Some(Remark::RepeatsWithheld);
        }
        let (budget, mut counter) = (request.budget.tokens(), Counter::default());
        let has_digest = request.method.strategy == Strategy::Hybrid
            && limit.is_none()
            && budget / DIGEST_PART >= *DIGEST_TOKENS.start();
        let for_digest =
            if has_digest { (budget / DIGEST_PART).min(*DIGEST_TOKENS.end()) } else { 0 };
        let mut picks =
            select::pick(layout, &ranked, request.method.strategy, budget - for_digest, |picks| {
                counter.count(&self.write(picks, remark))
            });
        if picks.is_empty() && layout.unit_count() > 0 {
            let best = ranked.first().copied().unwrap_or(0);
            return self.part_of(layout.span(best), seen, remark, &mut counter);
        }

        // The room that a repeat frees isn't refilled: lesser chunks would spend what dedup saves.
        let fresh: Vec<_> =
            picks.iter().copied().filter(|&unit| !seen.covers(&layout.span(unit))).collect();
        if fresh.len() < picks.len() {
            let fewer = fresh
                .iter()
                .flat_map(|&unit| layout.needs(unit))
                .chain(fresh.iter().copied())
                .collect();
            picks = Some(fewer)
                .filter(|fewer| counter.count(&self.write(fewer, remark)) <= budget)
                .unwrap_or(picks);
        } else if matches!(remark, Some(Remark::RepeatsWithheld)) {
            remark = None;
        }
        let mut text = self.write(&picks, remark);
        if has_digest && !picks.is_empty() {
            text = with_digest(text, layout.topics(&picks, &ranking.priors), budget, &mut counter);
        }
        let mut unranked = picks.clone();
        let mut chosen: Vec<_> = ranking
            .units
            .iter()
            .filter(|(unit, _)| unranked.remove(unit))
            .map(|&(unit, reasons)| (layout.span(unit), Some(reasons)))
            .collect();
        chosen.extend(unranked.into_iter().map(|unit| (layout.span(unit), None)));
        View {
            tokens: counter.count(&text),
            text,
            chunks: picks.len(),
            next_offset: None,
            kind: Some(layout.kind()),
            chosen,
        }
    }

    fn write(&self, picks: &BTreeSet<usize>, remark: Option<Remark>) -> String {
        let shown_bytes = picks.iter().map(|&unit| self.layout.span(unit).len()).sum();
        let notice = self.notice(picks.len(), shown_bytes, remark);
        if picks.is_empty() { notice } else { notice + &self.layout.write(picks) }
    }

    fn notice(&self, shown: usize, shown_bytes: usize, remark: Option<Remark>) -> String {
        let (Request { request_id, retrieval, .. }, total) =
            (*self.request, self.measures.chunk_count());
        let tokens_left_out = self.measures.estimated_tokens(self.source.len() - shown_bytes);
        Notice { request_id, retrieval, shown, total, tokens_left_out, remark }.line()
    }

    /// Shows as much of one unit as fits, where it doesn't fit whole with all that it needs.
    fn part_of(
        &self,
        unit: Span,
        seen: &Seen<'_>,
        remark: Option<Remark>,
        counter: &mut Counter,
    ) -> View {
        let Request { budget, query, .. } = *self.request;
        let written = |span: Span| {
            let mut text = self.notice(1, span.len(), remark);
            if span.start > 0 {
                markers::gap(&mut text, 0, "");
            }
            text.push_str(&self.layout.kind().shown(&self.source[span.clone()]));
            if span.end < self.source.len() {
                markers::gap(&mut text, span.end, "");
            }
            (text, vec![(span, None)])
        };
        let halves = std::iter::successors(Some(unit).filter(|unit| !seen.covers(unit)), |span| {
            better_half(self.source, span, query.intent)
        });
        let fitting = halves
            .filter(|span| span.len() <= budget.bytes())
            .map(written)
            .find(|(text, _)| counter.count(text) <= budget.tokens());
        let (text, chosen) = fitting.unwrap_or_else(|| (self.notice(0, 0, remark), Vec::new()));
        View {
            tokens: counter.count(&text),
            text,
            chunks: chosen.len(),
            next_offset: None,
            kind: Some(self.layout.kind()),
            chosen,
        }
    }
}

fn with_digest(
    text: String,
    mut topics: Vec<String>,
    budget: usize,
    counter: &mut Counter,
) -> String {
    let mut known = BTreeSet::new();
    topics.retain(|topic| known.insert(topic.clone()));
    let ended = if text.ends_with('\n') { text.clone() } else { format!("{text}\n") };
    let room = budget.saturating_sub(counter.count(&ended)).min(*DIGEST_TOKENS.end());
    let counts: Vec<_> = (1..=topics.len()).collect();
    let fitting =
        counts.partition_point(|&count| counter.count(&markers::digest(&topics[..count])) <= room);
    if fitting == 0 { text } else { ended + &markers::digest(&topics[..fitting]) }
}
