//! Which patterns are looked for in what passes, and what a match leads to.

use scp_filter::rules::Patterns;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ScreeningSection {
    pub patterns: Patterns,
    pub action: Action,
    pub targets: Vec<Target>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Warn,
    Block,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Target {
    Arguments,
    Results,
    Descriptions,
}

impl Default for ScreeningSection {
    fn default() -> Self {
        Self {
            patterns: Patterns::default(),
            action: Action::Warn,
            targets: vec![Target::Arguments, Target::Results, Target::Descriptions],
        }
    }
}

impl ScreeningSection {
    /// Logs a match, without its text, and returns whether it is to be blocked.
    pub fn blocks(&self, target: Target, tool: &str, json: &str) -> bool {
        let found = self.targets.contains(&target).then(|| self.patterns.first_in(json)).flatten();
        found.inspect(|pattern| tracing::warn!(tool, ?target, pattern, action = ?self.action, "a screening pattern matched"));
        found.is_some() && self.action == Action::Block
    }
}
