//! What the hub remembers between requests. All of it is bounded, and kept apart by principal.

mod conversations;
mod fair;
mod ledger;
mod results;

pub use conversations::{Conversation, Conversations};
pub use fair::FairCache;
pub use results::{RequestId, Results, StoredResult};
