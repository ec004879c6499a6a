//! Pages of matching lines.

use regex::{Regex, RegexBuilder};

use super::{Selection, SelectionError, shrink_to_fit};
use crate::pipeline::Span;
use crate::{Document, View, markers};

/// The time to search grows with the compiled pattern.
const MAX_PATTERN_BYTES: usize = 2 << 20;

/// Of a longer line, such as minified JSON, only the text around a match is shown.
const MAX_LINE_BYTES: usize = 600;

/// What a line number and its punctuation add.
const LABEL_BYTES: usize = 8;

/// The most that the notice and one label take.
const FRAME_TOKENS: usize = 76;

struct Hit {
    line: usize,
    shown: Span,
    is_whole_line: bool,
    /// Where a later page must start to find this hit again.
    resume_at: usize,
}

pub fn grep(
    document: &Document,
    pattern: &str,
    offset: usize,
    selection: &Selection<'_>,
) -> Result<View, SelectionError> {
    let regex = RegexBuilder::new(pattern).size_limit(MAX_PATTERN_BYTES).build()?;
    let text = document.text();
    // One hit must fit even at a token a byte.
    let width = MAX_LINE_BYTES.min(selection.budget.tokens() - FRAME_TOKENS);
    let mut hits = Vec::new();
    let mut bytes = 0;
    let mut found = hits_from(document, &regex, offset, width);
    while hits.len() < selection.most()
        && bytes < selection.budget.bytes()
        && let Some(hit) = found.next()
    {
        bytes += hit.shown.len() + LABEL_BYTES;
        hits.push(hit);
    }
    let beyond = found.next();

    Ok(shrink_to_fit(selection.budget, hits.len(), |count| {
        let next_offset = hits.get(count).or(beyond.as_ref()).map(|hit| hit.resume_at);
        let mut page =
            markers::page(selection, &format!("matches on this page: {count}"), next_offset);
        for hit in &hits[..count] {
            let label = if hit.is_whole_line {
                String::new()
            } else {
                format!(" (part, offset={})", hit.shown.start)
            };
            page.push_str(&format!("{}{label}:{}\n", hit.line, &text[hit.shown.clone()]));
        }
        let mut chunks: Vec<_> =
            hits[..count].iter().map(|hit| document.chunk_at(hit.shown.start)).collect();
        chunks.dedup();
        View { text: page, chunks: chunks.len(), next_offset, ..View::default() }
    }))
}

fn hits_from<'a>(
    document: &'a Document,
    regex: &'a Regex,
    offset: usize,
    width: usize,
) -> impl Iterator<Item = Hit> {
    let text = document.text();
    let mut next_start = text[..offset].rfind('\n').map_or(0, |at| at + 1);
    let first_line = document.line_counter().line_at(next_start);
    text[next_start..].split_inclusive('\n').zip(first_line..).flat_map(
        move |(with_break, number)| {
            let start = next_start;
            next_start += with_break.len();
            let line = with_break.trim_end_matches(['\r', '\n']);
            let mut from = Some(offset.saturating_sub(start)).filter(|&from| from <= line.len());
            std::iter::from_fn(move || {
                let found = regex.find_at(line, from?)?;
                let shown = around(line, found.range(), width);
                // A match that the window cuts is found again, unless it is too long for any
                // window.
                let cut = |next: regex::Match| {
                    (next.start() < shown.end && next.end() > shown.end).then_some(next.start())
                };
                let later = std::iter::successors(Some(found), |last| {
                    regex
                        .find_at(line, last.end())
                        .filter(|next| next.end() > last.end() && next.start() < shown.end)
                });
                from = (shown.end < line.len())
                    .then(|| later.skip(1).find_map(cut).unwrap_or(shown.end));
                Some(Hit {
                    line: number,
                    is_whole_line: shown.len() == line.len(),
                    shown: start + shown.start..start + shown.end,
                    resume_at: start + found.start(),
                })
            })
        },
    )
}

/// Returns at most `width` bytes of `line`, starting a little before the match.
fn around(line: &str, found: Span, width: usize) -> Span {
    if line.len() <= width {
        return 0..line.len();
    }
    let before = width.saturating_sub(found.len()) / 2;
    let start = line.ceil_char_boundary(found.start.saturating_sub(before));
    start..line.floor_char_boundary(start + width)
}
