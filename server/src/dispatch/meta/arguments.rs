//! Reads a meta tool's arguments as models write them, and says how to mend what can't be read.

use scp_filter::Budget;

use crate::dispatch::hints::Hints;
use crate::protocol::{Json, Object, clipped};

pub struct Arguments(Object);

impl Arguments {
    /// A name that isn't `known` is refused: it is usually one of the tool's own arguments, without
    /// which the tool might do something else.
    pub fn new(json: &Json, known: &[&str]) -> Result<Self, String> {
        let members = json.object().ok_or("expected an object")?;
        if let Some((name, _)) = members.members().find(|(name, _)| !known.contains(name)) {
            let (name, known) = (clipped(name, 64), known.join(", "));
            return Err(format!(
                "{name:?} isn't one of {known}. A tool's own arguments go inside tool_args"
            ));
        }
        Ok(Self(members))
    }

    /// Models fill the arguments that they don't need with nulls and empty strings.
    fn get(&self, name: &str) -> Option<&Json> {
        self.0.get(name).filter(|value| !matches!(value.as_str(), "null" | r#""""#))
    }

    pub fn text(&self, name: &str) -> Result<Option<String>, String> {
        let text = |value: &Json| match value.text() {
            // Not trimmed: the client's rules have judged it as it is.
            Some(text) => Ok(text.into_owned()),
            None if value.decode::<f64>().is_ok() => Ok(value.to_string()),
            None => Err(format!("{name} must be a string")),
        };
        self.get(name).map(text).transpose()
    }

    pub fn required(&self, name: &str, example: &str) -> Result<String, String> {
        self.text(name)?.ok_or_else(|| format!("{name} is missing. Example: {example}"))
    }

    pub fn number(&self, name: &str) -> Result<Option<usize>, String> {
        let wrong = || format!("{name} must be a whole number");
        self.text(name)
            .map_err(|_| wrong())?
            .map(|text| text.trim().trim_end_matches(".0").parse().map_err(|_| wrong()))
            .transpose()
    }

    /// Models often write a nested value as a string of JSON.
    fn unquoted(&self, name: &str) -> Option<Json> {
        let value = self.get(name)?;
        Some(value.text().and_then(|text| text.parse().ok()).unwrap_or_else(|| value.clone()))
    }

    pub fn tool_args(&self) -> Result<Json, String> {
        let arguments = self.unquoted("tool_args").unwrap_or(Json::literal("{}"));
        Some(arguments)
            .filter(Json::is_object)
            .ok_or_else(|| r#"tool_args must be a JSON object, such as {"path": "a.txt"}"#.into())
    }

    pub fn list(&self, name: &str) -> Option<Vec<Json>> {
        self.unquoted(name)?.elements()
    }

    pub fn hints(&self) -> Result<Hints, String> {
        let tokens = self.number("max_tokens")?.filter(|&tokens| tokens > 0);
        let budget =
            tokens.map(Budget::new).transpose().map_err(|error| format!("max_tokens: {error}"))?;
        Ok(Hints::new(self.text("intent")?.as_deref(), budget))
    }
}
