//! The budget pipeline: from a tool's result to the part of it that fits.

mod chunk;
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
pub use disclose::View;
pub use document::Document;
pub use score::Query;
use score::Ranking;

use crate::markers::Remark;
use crate::{Budget, Retrieval};

/// A range of bytes in a document.
pub(crate) type Span = std::ops::Range<usize>;

/// What a result must fit, and what its reader is after.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The name under which the caller will store the result, should it be trimmed.
    pub request_id: &'a str,
    /// The most tokens to deliver, notice and markers included.
    pub budget: Budget,
    /// What the reader wants to know.
    pub query: Query<'a>,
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
    let document = Document::new(content.joined());
    // 5. Score each chunk against the query.
    let ranking = score::rank(&document, request.query).with_opening();
    // 6. Select the best that fit, and 7. disclose what is left out.
    let (view, shown) = excerpt(&document, &ranking, request, &seen);
    // 8. Delivery log.
    seen.record(shown);
    Fitted::Trimmed { view, document }
}

/// Makes another view of a stored result, of at most `limit` chunks.
pub(crate) fn search(document: &Document, request: &Request<'_>, limit: usize) -> View {
    let mut ranking = score::rank(document, request.query);
    ranking.chunks.truncate(limit);
    excerpt(document, &ranking, request, &Seen::default()).0
}

fn excerpt(
    document: &Document,
    ranking: &Ranking,
    request: &Request<'_>,
    seen: &Seen<'_>,
) -> (View, Vec<Span>) {
    let mut picks = select::pick(document, ranking, request, disclose::room(document, request));
    // The room that a repeat frees isn't refilled: lesser chunks would spend what dedup saves.
    let repeats = picks.extract_if(.., |pick| seen.covers(&pick.span)).count();
    let remarks = [
        (repeats > 0, Remark::RepeatsWithheld),
        (request.budget.is_rationed(), Remark::Rationed),
        (ranking.missed_intent, Remark::NoMatch),
    ];
    let remark = remarks.into_iter().find_map(|(applies, remark)| applies.then_some(remark));
    let view = disclose::render(document, &mut picks, request, remark);
    (view, picks.into_iter().map(|pick| pick.span).collect())
}
