//! Pages of exact text.

use super::{Selection, SelectionError, shrink_to_fit};
use crate::pipeline::Span;
use crate::{Document, View, markers};

/// Returns as much of the start of `wanted` as fits, and at least one character.
pub fn page(document: &Document, wanted: Span, selection: &Selection<'_>) -> View {
    let text = document.text();
    let first_chunk = document.chunk_at(wanted.start);
    let last = document.span(first_chunk.saturating_add(selection.most())).start.min(wanted.end);
    let available = &text[wanted.start..last];
    let first_line = document.line_counter().line_at(wanted.start);

    shrink_to_fit(selection.budget, available.len().min(selection.budget.bytes()), |bytes| {
        let shown = prefix(available, bytes);
        let end = wanted.start + shown.len();
        let last_line = first_line + shown.lines().count().saturating_sub(1);
        let holds = format!(
            "{} of {}, verbatim",
            markers::line_span(first_line..=last_line),
            document.line_count()
        );
        let next_offset = (end < wanted.end).then_some(end);
        View {
            text: markers::page(selection, &holds, next_offset) + shown,
            chunks: if shown.is_empty() { 0 } else { document.chunk_at(end - 1) - first_chunk + 1 },
            next_offset,
            ..View::default()
        }
    })
}

/// Returns about the first `bytes` of `text`, in whole lines unless that would halve it.
pub fn prefix(text: &str, bytes: usize) -> &str {
    let head = &text[..text.ceil_char_boundary(bytes)];
    match head.rfind('\n') {
        Some(at) if head.len() < text.len() && at >= head.len() / 2 => &head[..=at],
        _ => head,
    }
}

/// Returns the bytes of the lines that `range` names. It may run past the last line.
pub fn line_range(text: &str, range: &str) -> Result<Span, SelectionError> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let number = |text: &str| text.trim().parse::<usize>().map_err(|_| SelectionError::LineRange);
    let first = number(first)?;
    let last = if last.trim().is_empty() { usize::MAX } else { number(last)? };
    if first == 0 || last < first {
        return Err(SelectionError::LineRange);
    }
    let length = |text: &str, lines: usize| {
        text.split_inclusive('\n').take(lines).map(str::len).sum::<usize>()
    };
    let start = length(text, first - 1);
    if start == text.len() {
        return Err(SelectionError::PastLastLine(text.lines().count()));
    }
    Ok(start..start + length(&text[start..], last - first + 1))
}
