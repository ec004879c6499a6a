//! The originals of trimmed results.

use std::sync::Arc;
use std::time::Duration;

use scp_filter::Document;

use super::FairCache;
use crate::caller::{Principal, Subject};
use crate::protocol::Json;

const LIFETIME: Duration = Duration::from_secs(3600);

const READ_ONLY_PREFIX: &str = "req_r";

/// The name of a stored result.
///
/// It says whether the call was read-only, since that decides the advice once the result is gone.
/// The rest is 99 random bits, in digits because those cost the same ten tokens every time.
pub struct RequestId(pub String);

impl RequestId {
    pub fn new(read_only: bool) -> Self {
        let prefix = if read_only { READ_ONLY_PREFIX } else { "req_w" };
        Self(format!("{prefix}{:030}", rand::random_range(0..10u128.pow(30))))
    }

    pub fn is_of_read_only_call(&self) -> bool {
        self.0.starts_with(READ_ONLY_PREFIX)
    }
}

/// A result, with the call that made it: whoever fetches it must still be allowed that call.
pub struct StoredResult {
    pub document: Document,
    pub tool: Subject,
    pub arguments: Json,
    /// The other tools, prompts and resources that it tells of, which must still be visible too.
    pub mentions: Vec<Subject>,
}

pub struct Results(FairCache<String, Arc<StoredResult>>);

impl Results {
    pub fn new(capacity_bytes: usize) -> Self {
        Self(FairCache::new(capacity_bytes, LIFETIME))
    }

    pub fn insert(&self, owner: &Principal, id: RequestId, result: StoredResult) {
        let weight = size_of::<StoredResult>()
            + result.document.weight()
            + result.arguments.as_str().len()
            + result.mentions.len() * 2 * size_of::<Subject>();
        self.0.get_or_insert(owner, id.0, weight, || Arc::new(result));
    }

    pub fn get(&self, owner: &Principal, id: &RequestId) -> Option<Arc<StoredResult>> {
        self.0.get(owner, &id.0)
    }

    pub fn sweep(&self) {
        self.0.sweep();
    }
}
