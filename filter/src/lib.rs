//! Decides which tools a client may use, and which part of a result fits its token budget.
//!
//! Everything here is plain functions over data: no I/O and no async. [`fit`] is the way in.
//!
//! ```
//! use scp_filter::{Budget, Content, Fitted, Query, Request, fit};
//!
//! let mut log = "GET /health 200\n".repeat(2_000);
//! log.insert_str(16_000, "POST /orders 500 deadlock detected\n");
//!
//! let request = Request {
//!     query: Query { intent: "why did the order fail?", context: "" },
//!     ..Request::new("req_1", Budget::new(300)?)
//! };
//! let Fitted::Trimmed { view, .. } = fit(&Content::text(&log), &request) else {
//!     unreachable!("the log is over budget");
//! };
//! assert!(view.text.contains("deadlock detected"));
//! assert!(view.tokens <= 300);
//! # Ok::<(), scp_filter::BudgetTooSmall>(())
//! ```

mod budget;
pub mod json;
mod layout;
mod markers;
mod pipeline;
pub mod rank;
mod retrieve;
pub mod rules;
mod strip;
pub mod tokens;

pub use budget::{Budget, BudgetTooSmall};
pub use layout::Kind;
pub use markers::{Retrieval, holds_marker};
pub use pipeline::{
    Content, DeliveryLog, Document, Fitted, Method, Part, Query, Reasons, Request, Strategy, View,
    fit,
};
pub use retrieve::{Selection, SelectionError, Selector, retrieve};
pub use strip::FieldPaths;

#[cfg(test)]
mod testing;
