//! Writes a view: the notice, then excerpts in source order with a marker at each gap.

use super::select::{Pick, better_half};
use super::{Document, Request, Span};
use crate::markers::{self, Notice, Remark};
use crate::tokens;

/// Text that fits a budget, and says what it leaves out.
#[derive(Debug)]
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
}

/// Returns how many tokens the notice and the last marker leave for excerpts.
pub fn room(document: &Document, request: &Request<'_>) -> usize {
    let budget = request.budget.tokens();
    let notice = tokens::count_within(&write(document, &[], request, None), budget);
    budget.saturating_sub(notice.unwrap_or(budget) + markers::GAP_TOKENS)
}

/// Writes the view, dropping picks from the end until its exact count fits.
pub fn render(
    document: &Document,
    picks: &mut Vec<Pick>,
    request: &Request<'_>,
    remark: Option<Remark>,
) -> View {
    let budget = request.budget.tokens();
    loop {
        let text = write(document, picks, request, remark);
        let tokens = tokens::count_within(&text, usize::MAX).unwrap_or(usize::MAX);
        if tokens <= budget || picks.is_empty() {
            return View { text, tokens, chunks: picks.len(), next_offset: None };
        }
        if let [only] = &mut picks[..]
            && let Some(half) = better_half(document.text(), &only.span, request.query.intent)
        {
            only.span = half;
            continue;
        }
        let mut excess = tokens - budget;
        while excess > 0
            && let Some(pick) = picks.pop()
        {
            // The best pick is halved before it is given up.
            excess = if picks.len() == 1 { 0 } else { excess.saturating_sub(pick.tokens) };
        }
    }
}

fn write(
    document: &Document,
    picks: &[Pick],
    request: &Request<'_>,
    remark: Option<Remark>,
) -> String {
    let source = document.text();
    let mut spans: Vec<Span> = picks.iter().map(|pick| pick.span.clone()).collect();
    spans.sort_by_key(|span| span.start);
    let notice = Notice {
        request_id: request.request_id,
        retrieval: request.retrieval,
        shown: picks.len(),
        total: document.chunk_count(),
        tokens_left_out: document
            .estimated_tokens(source.len() - spans.iter().map(Span::len).sum::<usize>()),
        remark,
    };
    let mut view = notice.line();
    if spans.is_empty() {
        return view;
    }
    let mut lines = (document.line_count() > 1).then(|| document.line_counter());
    let mut shown_to = 0;
    for span in spans.into_iter().chain(std::iter::once(source.len()..source.len())) {
        if shown_to < span.start {
            if !view.ends_with('\n') {
                view.push('\n');
            }
            let lines = lines.as_mut().map(|counter| counter.lines_of(&(shown_to..span.start)));
            let path = document.path_at(span.start).filter(|_| !span.is_empty());
            view.push_str(&markers::gap(shown_to, lines, path));
        }
        shown_to = span.end;
        view.push_str(&source[span]);
    }
    view
}
