//! Understands each kind of content: what its units are, which belong together, and how to show
//! some of them.

mod code;
mod detect;
mod diff;
mod extremes;
mod json;
mod lines;
mod log;
mod passages;
mod prose;
mod table;
#[cfg(test)]
mod tests;
mod trouble;

use std::borrow::Cow;
use std::collections::BTreeSet;

pub use json::{minified, values as json_values};
pub use log::without_colours;
pub use trouble::is_asked_about;

use crate::pipeline::Span;
use crate::rank::Matches;

/// Keeps the time and memory for ranking small beside those for reading. In a longer text, units
/// grow instead.
const MAX_UNITS: usize = 200_000;

/// What a text was taken for.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Kind {
    /// JSON or JSON Lines.
    Json,
    /// YAML.
    Yaml,
    /// CSV, TSV or a Markdown table.
    Table,
    /// Source code.
    Code,
    /// Markdown, HTML or plain prose.
    Prose,
    /// A unified diff, or a series of commits.
    Diff,
    /// The output of grep.
    Grep,
    /// A log, or any other lines.
    Log,
}

impl Kind {
    /// Returns some text of this kind as a view shows it.
    pub(crate) fn shown(self, text: &str) -> Cow<'_, str> {
        match self {
            Self::Log | Self::Diff => without_colours(text),
            _ => text.into(),
        }
    }
}

/// A text, cut into units that are numbered in source order.
pub trait Layout {
    fn kind(&self) -> Kind;

    fn unit_count(&self) -> usize;

    fn span(&self, unit: usize) -> Span;

    /// Returns the text to search.
    fn text(&self, unit: usize) -> Cow<'_, str>;

    /// Returns the text for a model to read, unless the unit has no meaning by itself.
    fn gist(&self, unit: usize) -> Option<String>;

    /// Returns how well each unit meets a query, together with what stands around it.
    fn relevance(&self, query: &str, matches: &Matches) -> Vec<f32>;

    /// Lifts the units that a relevant one needs in order to make sense.
    fn surround(&self, scores: &mut [f32]);

    /// Returns what each unit is worth to a reader who hasn't said what they want, from 0 to 1.
    fn priors(&self) -> Vec<f32>;

    /// Returns keys that are equal for units which say much the same, each with how much a further
    /// one of those is worth of the one before.
    fn likeness(&self, unit: usize) -> [Option<(u64, f32)>; 2];

    /// Returns the units that must be shown with this one.
    fn needs(&self, unit: usize) -> Vec<usize>;

    /// Writes the picked units, with a marker at each gap.
    fn write(&self, picks: &BTreeSet<usize>) -> String;

    /// Returns names for what isn't picked, the most telling first, given the units' `priors`.
    fn topics(&self, picks: &BTreeSet<usize>, priors: &[f32]) -> Vec<String>;
}

/// What is misjudged or malformed is read line by line.
pub fn read(text: &str) -> Box<dyn Layout + '_> {
    if let Some(records) = json::Records::parse(text) {
        return Box::new(records);
    }
    Box::new(table::read(text).unwrap_or_else(|| detect::reader_for(text)(text)))
}

/// Returns the size below which units are joined.
fn grain(text: &str) -> usize {
    text.len() / MAX_UNITS
}

/// Returns the start of some text, fit to stand inside a marker.
fn label(text: &str, bytes: usize) -> String {
    let words = text[..text.floor_char_boundary(4 * bytes)]
        .split(|c: char| c.is_whitespace() || c.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    let end = line.floor_char_boundary(bytes);
    if end < line.len() { format!("{}…", &line[..end]) } else { line }
}
