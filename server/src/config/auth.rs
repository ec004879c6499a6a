//! How callers prove who they are.

use std::num::NonZeroUsize;

use secrecy::SecretString;
use serde::Deserialize;

use super::Limit;

/// Who may call a hub. A mounted hub can't know who reaches it, so there is no default.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Auth {
    /// Anyone who reaches it, all as one principal. `Host` must be loopback or listed.
    None,
    /// Whoever the app's own middleware names, in a [`Principal`](crate::Principal) request
    /// extension. A request without one gets a 401.
    FromHost,
    /// Whoever sends the token of one of these profiles, as `Authorization: Bearer`.
    Tokens(Vec<Profile>),
    /// Only the client of [`Hub::serve_stdio`](crate::Hub::serve_stdio). Since servers then have
    /// one client, they wait for it, and are told its capabilities and roots.
    Stdio,
}

/// A principal that is known by its bearer token.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub(crate) name: String,
    #[serde(deserialize_with = "super::load::secret")]
    pub(crate) token: SecretString,
    pub(crate) token_budget_per_session: Option<Limit>,
    #[serde(default = "super::load::yes")]
    pub(crate) allow_budget_reset: bool,
}

impl Profile {
    /// Returns a profile with the hub's default budgets.
    pub fn new(name: impl Into<String>, token: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            token: token.into().into(),
            token_budget_per_session: None,
            allow_budget_reset: true,
        }
    }

    /// Sets how many tokens each session may receive before its results shrink.
    pub fn token_budget_per_session(mut self, tokens: NonZeroUsize) -> Self {
        self.token_budget_per_session = Some(tokens.into());
        self
    }

    /// With `false`, the budget holds across resets, `X-SCP-Max-Tokens: off` and new sessions.
    pub fn allow_budget_reset(mut self, allow: bool) -> Self {
        self.allow_budget_reset = allow;
        self
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AuthSection {
    method: Option<Method>,
    profiles: Vec<Profile>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Method {
    None,
    Bearer,
}

impl AuthSection {
    /// Returns the choice that the file makes, if it makes one. Profiles alone mean `bearer`.
    pub fn choice(&self) -> Result<Option<Auth>, &'static str> {
        match (self.method, self.profiles.is_empty()) {
            (None, true) => Ok(None),
            (Some(Method::None), true) => Ok(Some(Auth::None)),
            (Some(Method::None), false) => Err(
                r#"hub.auth has profiles, which method = "none" would ignore; remove one or the other"#,
            ),
            (Some(Method::Bearer), _) | (None, false) => {
                Ok(Some(Auth::Tokens(self.profiles.clone())))
            }
        }
    }
}
