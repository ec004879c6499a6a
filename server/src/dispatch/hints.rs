//! The `_scp` argument, by which a model steers the budget of one call.

use scp_filter::Budget;
use serde::Deserialize;

use crate::protocol::{Json, Object, clipped};

/// The most that a model may ask for.
pub const MAX_TOKENS: Budget = Budget::at_least(20_000);

/// Longer values are content, such as a file to write, and say little of what is wanted.
const MAX_TOPIC_BYTES: usize = 256;
const MAX_TOPIC_VALUES: usize = 8;
const MAX_INTENT_BYTES: usize = 2048;

#[derive(Default)]
pub struct Hints {
    pub intent: String,
    pub max_tokens: Option<Budget>,
    pub allow_markers: bool,
}

/// Models write `null` for what they leave out.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    intent: Option<String>,
    max_tokens: Option<Budget>,
    allow_markers: Option<bool>,
}

impl Hints {
    /// Removes the hints from a call's arguments. Arguments without any stay as they were written.
    pub fn take(arguments: &mut Json) -> Result<Self, String> {
        let mut members = arguments.object().unwrap_or_default();
        let Some(hints) = members.remove("_scp") else { return Ok(Self::default()) };
        *arguments = members.into();

        // Models often write a nested object as a string of JSON.
        let quoted =
            hints.text().map(|text| if text.trim().is_empty() { "null".into() } else { text });
        let written: Option<Written> =
            serde_json::from_str(quoted.as_deref().unwrap_or(hints.as_str())).map_err(|error| {
                let cause = error.to_string();
                let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
                clipped(cause, 200).to_owned()
            })?;
        let written = written.unwrap_or_default();
        let allow_markers = written.allow_markers.unwrap_or(false);
        Ok(Self { allow_markers, ..Self::new(written.intent.as_deref(), written.max_tokens) })
    }

    /// Fills in what these leave out.
    pub fn or(self, outer: &Self) -> Self {
        Self {
            intent: if self.intent.is_empty() { outer.intent.clone() } else { self.intent },
            max_tokens: self.max_tokens.or(outer.max_tokens),
            allow_markers: self.allow_markers || outer.allow_markers,
        }
    }

    pub fn new(intent: Option<&str>, max_tokens: Option<Budget>) -> Self {
        Self {
            intent: clipped(intent.unwrap_or_default().trim(), MAX_INTENT_BYTES).to_owned(),
            max_tokens: max_tokens.map(|budget| budget.min(MAX_TOKENS)),
            allow_markers: false,
        }
    }
}

/// Returns what a call seems to be about: its intent, and its short string arguments.
pub fn topic(intent: &str, arguments: &Json) -> String {
    let members: Object = arguments.object().unwrap_or_default();
    let values = members
        .members()
        .filter(|(key, value)| *key != "request_id" && value.as_str().len() <= MAX_TOPIC_BYTES);
    let texts = values.filter_map(|(_, value)| value.text()).take(MAX_TOPIC_VALUES);
    texts.fold(clipped(intent, MAX_TOPIC_BYTES).to_owned(), |topic, text| topic + " " + &text)
}
