//! The budget pipeline: from a tool's result to the part of it that fits.

mod content;
mod delivery;
mod disclose;
mod document;
mod score;
mod select;
mod structured;
#[cfg(test)]
mod tests;

pub use content::{Content, Part};
pub use delivery::DeliveryLog;
use delivery::Seen;
use disclose::Excerpt;
pub use disclose::View;
pub use document::Document;
pub(crate) use document::LineCounter;
use document::Measures;
pub use score::Reasons;
use serde::Deserialize;

use crate::rank::{Engine, Model};
use crate::{Budget, Retrieval, layout};

/// A range of bytes in a document.
pub(crate) type Span = std::ops::Range<usize>;

/// What the reader of a result is after.
#[derive(Clone, Copy, Debug, Default)]
pub struct Query<'a> {
    /// What the reader said it needs. May be empty.
    pub intent: &'a str,
    /// Weaker evidence, such as the call's arguments. It is used when the intent finds nothing.
    pub context: &'a str,
}

/// What a view is made of.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// The start.
    Truncate,
    /// The chunks that best meet the query.
    TopK,
    /// The chunks that best stand for the whole, with the query counting less.
    Summarize,
    /// As `TopK`, and a last line that names some of what was left out.
    #[default]
    Hybrid,
}

/// How chunks are chosen.
#[derive(Clone, Copy, Default)]
pub struct Method<'a> {
    /// What the view is made of.
    pub strategy: Strategy,
    /// How a match is scored.
    pub engine: Engine,
    /// For [`Engine::Embedding`], which ranks by keywords without one.
    pub model: Option<&'a dyn Model>,
}

impl std::fmt::Debug for Method<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("Method")
            .field("strategy", &self.strategy)
            .field("engine", &self.engine)
            .finish_non_exhaustive()
    }
}

/// What a result must fit, and what its reader is after.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The name under which the caller will store the result, should it be trimmed.
    pub request_id: &'a str,
    /// The most tokens to deliver, notice and markers included.
    pub budget: Budget,
    /// What the reader wants to know.
    pub query: Query<'a>,
    /// How to choose.
    pub method: Method<'a>,
    /// What the notice should advise.
    pub retrieval: Retrieval,
    /// What this conversation has been sent, if repeats are to be withheld.
    pub log: Option<&'a DeliveryLog>,
}

impl<'a> Request<'a> {
    /// Returns a request with no query and no dedup.
    pub fn new(request_id: &'a str, budget: Budget) -> Self {
        Self {
            request_id,
            budget,
            query: Query::default(),
            method: Method::default(),
            retrieval: Retrieval::GetMore,
            log: None,
        }
    }
}

/// What to deliver.
#[derive(Debug)]
pub enum Fitted {
    /// The result as it is.
    Whole {
        /// Its exact size.
        tokens: usize,
    },
    /// The result without its structured form.
    TextOnly {
        /// The structured data that the text lacks, to deliver as one more text.
        addition: Option<String>,
        /// The exact size, with the addition.
        tokens: usize,
    },
    /// A view, in place of all text and the structured form.
    Trimmed {
        /// What to deliver.
        view: View,
        /// What to store under the request's id, for [`retrieve`](crate::retrieve()).
        document: Document,
    },
}

impl Fitted {
    /// Returns the exact number of tokens to be delivered.
    pub fn tokens(&self) -> usize {
        match self {
            Self::Whole { tokens } | Self::TextOnly { tokens, .. } => *tokens,
            Self::Trimmed { view, .. } => view.tokens,
        }
    }
}

/// Fits a result to a budget.
pub fn fit(content: &Content<'_>, request: &Request<'_>) -> Fitted {
    // 1. Content type: `Content` has told the result's text from its media and structured data.
    // 2. Measure, no further than the budget.
    let fitting = content.measure(request.budget);
    // 3. Dedup: look up what this conversation has seen of the same result.
    let seen = Seen::in_log(request.log, content);
    if let Some(fitted) = fitting.filter(|fitted| !seen.is_repeat(fitted.tokens())) {
        seen.record_whole();
        return fitted;
    }
    // 4. Chunk, as suits the text.
    let source = content.joined();
    let layout = layout::read(&source);
    let measures = Measures::of(&source, &*layout);
    // 5. Score each chunk, 6. select the best that fit, and 7. disclose what is left out.
    let view = Excerpt { source: &source, layout: &*layout, measures: &measures, request }
        .view(&seen, None);
    // 8. Delivery log.
    seen.record(view.chosen.iter().map(|(span, _)| span.clone()));
    drop(layout);
    Fitted::Trimmed { view, document: Document::measured(source, measures) }
}

/// Makes another view of a stored result, of at most `limit` matches.
pub(crate) fn search(document: &Document, request: &Request<'_>, limit: usize) -> View {
    let (source, measures) = (document.text(), &document.measures);
    Excerpt { source, layout: &*layout::read(source), measures, request }
        .view(&Seen::default(), Some(limit))
}
