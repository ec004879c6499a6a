//! Who is calling, and under which rules.

mod filters;
mod peer;
mod requester;

use std::sync::Arc;

use bytestring::ByteString;
pub use filters::{ClientFilters, MaxTokens, Source, Subject};
pub use peer::{Outbox, Peer};
pub use requester::{ClientId, Requester};

use crate::config::Profile;

/// Who authenticated. Principals share no sessions, stored results or server processes.
///
/// Under [`Auth::FromHost`](crate::Auth::FromHost), the app's middleware inserts one into each
/// request's extensions.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Principal(ByteString);

impl Principal {
    /// The one principal of a hub without auth.
    pub(crate) const ANONYMOUS: Self = Self(ByteString::from_static(""));

    /// Returns the principal with this name, which must be unique to one user.
    pub fn new(name: impl Into<String>) -> Self {
        Self(name.into().into())
    }

    /// Returns the name. It is empty on a hub without auth.
    pub fn name(&self) -> &str {
        &self.0
    }
}

/// The client behind a call. A [`tool`](crate::tool) can take it as a parameter.
#[derive(Clone, Debug)]
pub struct Caller {
    pub(crate) principal: Principal,
    pub(crate) profile: Option<Arc<Profile>>,
    pub(crate) filters: ClientFilters,
    pub(crate) legacy_session: Option<ByteString>,
}

impl Caller {
    /// Returns who authenticated.
    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    /// Returns the client's name for this conversation, from `X-SCP-Session`.
    pub fn session(&self) -> Option<&str> {
        self.filters.session.as_deref()
    }

    pub(crate) fn session_key(&self) -> SessionKey {
        match (&self.filters.session, &self.legacy_session) {
            (Some(name), _) => SessionKey::Named(name.clone()),
            (None, Some(id)) => SessionKey::Legacy(id.clone()),
            (None, None) => SessionKey::Principal,
        }
    }
}

/// Which of a principal's conversations a call belongs to.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) enum SessionKey {
    Named(ByteString),
    Legacy(ByteString),
    Principal,
}
