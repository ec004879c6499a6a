//! A server's requests for input from the client.
//!
//! Inside the hub they have the modern form: an interim result, and a repeat of the call that
//! carries the answers. Each edge translates for a legacy peer.

use super::{Json, Object};

pub const REQUESTS: &str = "inputRequests";
pub const RESPONSES: &str = "inputResponses";
pub const STATE: &str = "requestState";

/// Holds a legacy client's error in place of an answer, which the modern form can't express.
pub const FAILED: &str = "scp/error";

/// How the states begin that name a call which is waiting inside the hub.
pub const PARKED: &str = "scp_parked_";

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Kind {
    Elicitation,
    Sampling,
    Roots,
}

impl Kind {
    const ALL: [Self; 3] = [Self::Elicitation, Self::Sampling, Self::Roots];

    pub fn of_method(method: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.method() == method)
    }

    pub const fn method(self) -> &'static str {
        match self {
            Self::Elicitation => "elicitation/create",
            Self::Sampling => "sampling/createMessage",
            Self::Roots => "roots/list",
        }
    }

    pub const fn capability(self) -> &'static str {
        match self {
            Self::Elicitation => "elicitation",
            Self::Sampling => "sampling",
            Self::Roots => "roots",
        }
    }

    /// Returns the capability that a request with these parameters needs, unless it is declared.
    pub fn undeclared(self, params: &Object, declared: &Json) -> Option<Json> {
        let own = declared.object().and_then(|declared| declared.object(self.capability()));
        let has = |part| own.as_ref().is_some_and(|own| own.get(part).is_some());
        let part = match self {
            Self::Elicitation if params.text("mode").as_deref() == Some("url") => Some("url"),
            // A client that names no mode has forms.
            Self::Elicitation if has("url") => Some("form"),
            Self::Sampling if params.get("tools").is_some() => Some("tools"),
            _ => None,
        };
        let needed = Object::from_iter(part.map(|part| (part.to_owned(), Json::literal("{}"))));
        (!part.map_or(own.is_some(), has))
            .then(|| Object::default().with(self.capability(), needed).into())
    }
}

/// Returns those of a client's capabilities that the hub can carry.
pub fn relayed(capabilities: Option<&Json>) -> Json {
    let declared = capabilities.filter(|json| json.as_str() != "{}").and_then(Json::object);
    let Some(declared) = declared else { return Json::literal("{}") };
    let kept = Kind::ALL.into_iter().filter_map(|kind| {
        Some((kind.capability().to_owned(), declared.get(kind.capability())?.clone()))
    });
    Object::from_iter(kept).into()
}

/// Whether this is an interim result, which asks the client to repeat the call.
pub fn is_required(result: &Object) -> bool {
    result.text("resultType").is_some_and(|kind| kind == "input_required")
}

/// Returns an interim result without any content, which would pass the budget unseen.
pub fn interim_part(result: Object) -> Object {
    let kept =
        result.members().filter(|(key, _)| ["resultType", REQUESTS, STATE, "_meta"].contains(key));
    kept.map(|(key, value)| (key.to_owned(), value.clone())).collect()
}

pub fn required(requests: Object, state: String) -> Object {
    Object::default()
        .with("resultType", Json::literal(r#""input_required""#))
        .with(REQUESTS, requests)
        .with(STATE, Json::string(state))
}

/// Returns the state of a result or of a repeated call, if it names a parked call.
pub fn parked_state(members: &Object) -> Option<String> {
    members.text(STATE).filter(|state| state.starts_with(PARKED)).map(String::from)
}
