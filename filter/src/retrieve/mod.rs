//! Gets more of a stored result: page by page, by line, by pattern, by path or by query.

mod grep;
mod page;
mod path;
#[cfg(test)]
mod tests;

use std::num::NonZeroUsize;

use crate::pipeline::{self, Span};
use crate::{Budget, Document, Method, Query, Request, View, tokens};

/// Which part of a stored result to return.
#[derive(Clone, Copy, Debug)]
pub enum Selector<'a> {
    /// All of it, exactly.
    All,
    /// Exactly these lines, counted from 1: `120-180`, `120-` or `120`.
    Lines(&'a str),
    /// The lines that match a regular expression, with their numbers.
    Grep(&'a str),
    /// The chunks that best answer a query.
    Query(&'a str, Method<'a>),
    /// The values that a JSONPath selects, with their paths.
    Path(&'a str),
}

/// A request for more of a stored result.
#[derive(Clone, Copy, Debug)]
pub struct Selection<'a> {
    /// The result's id, for the notice.
    pub request_id: &'a str,
    /// The most tokens to return, notice included.
    pub budget: Budget,
    /// What to return.
    pub selector: Selector<'a>,
    /// The byte of the original to start from, as a gap marker or the last page names it.
    pub offset: usize,
    /// The most chunks, or matching lines, to return.
    pub limit: Option<NonZeroUsize>,
}

/// Why a selection can't be served.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SelectionError {
    /// The offset lies outside what was selected.
    #[error("offset {offset} is past the end, which is at {end}")]
    Offset {
        /// The offset asked for.
        offset: usize,
        /// The end of the selected text.
        end: usize,
    },
    /// A query ranks the whole result, so it has no pages.
    #[error("query searches the whole result and takes no offset")]
    OffsetWithQuery,
    /// The line range is malformed.
    #[error("lines must be a range such as \"120-180\", counted from 1")]
    LineRange,
    /// The line range starts after the last line.
    #[error("the result has only {0} lines")]
    PastLastLine(usize),
    /// The pattern is malformed or too large.
    #[error("grep is not a usable regular expression: {0}")]
    Pattern(#[from] regex::Error),
    /// The path is malformed, or would take too long.
    #[error("path is not a usable JSONPath: {0}")]
    Path(String),
    /// A path was given for text of another kind.
    #[error("path needs a result that is JSON, of up to {} MiB; use grep or lines", path::MAX_BYTES >> 20)]
    NotJson,
}

/// Returns the selected part of `document`, as far as it fits the budget.
pub fn retrieve(document: &Document, selection: &Selection<'_>) -> Result<View, SelectionError> {
    let all = 0..document.text().len();
    match selection.selector {
        Selector::All => {
            Ok(page::page(document, rest_of(document, all, selection.offset)?, selection))
        }
        Selector::Lines(range) => {
            let lines = page::line_range(document.text(), range)?;
            Ok(page::page(document, rest_of(document, lines, selection.offset)?, selection))
        }
        Selector::Grep(pattern) => grep::grep(
            document,
            pattern,
            rest_of(document, all, selection.offset)?.start,
            selection,
        ),
        Selector::Path(path) => path::select(document, path, selection),
        Selector::Query(..) if selection.offset > 0 => Err(SelectionError::OffsetWithQuery),
        Selector::Query(intent, method) => {
            let query = Query { intent, context: "" };
            let request =
                Request { query, method, ..Request::new(selection.request_id, selection.budget) };
            Ok(pipeline::search(document, &request, selection.most()))
        }
    }
}

impl Selection<'_> {
    fn most(&self) -> usize {
        self.limit.map_or(usize::MAX, NonZeroUsize::get)
    }
}

fn rest_of(document: &Document, span: Span, offset: usize) -> Result<Span, SelectionError> {
    if offset > span.end {
        return Err(SelectionError::Offset { offset, end: span.end });
    }
    Ok(document.text().floor_char_boundary(offset).max(span.start)..span.end)
}

/// Writes a view with `size` units of text, then with fewer, until it fits or has one unit.
fn shrink_to_fit(budget: Budget, mut size: usize, write: impl Fn(usize) -> View) -> View {
    loop {
        let mut view = write(size);
        view.tokens = tokens::count_within(&view.text, usize::MAX).unwrap_or(usize::MAX);
        if view.tokens <= budget.tokens() || size <= 1 {
            return view;
        }
        // The lower bound is for text that the tokenizer gave up on.
        let share = (0.97 * budget.tokens() as f64 / view.tokens as f64).max(0.1);
        size = ((size as f64 * share) as usize).max(1);
    }
}
