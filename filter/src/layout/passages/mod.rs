//! Text whose units follow each other, and are shown exactly as they stand.

mod rank;
mod write;

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::lines::{content, lines, sentence_starts};
use super::table::Table;
use super::{Kind, Layout, grain, log};
use crate::pipeline::Span;
use crate::rank::Matches;

/// A longer line is cut into parts.
const MAX_LINE_BYTES: usize = 800;
const PART_BYTES: usize = 200;

/// How many enclosing lines are shown, beside the outermost.
const MAX_DEPTH_SHOWN: usize = 3;
const MAX_UNITS_BEFORE_NAME: usize = 12;

/// How one kind of text hangs together.
#[derive(Clone, Copy)]
pub struct Manner {
    pub kind: Kind,
    /// What a unit's words count for in the next one, and how that falls off further on.
    pub nearness: (f32, f32),
    /// The share of a unit's score that the one before and the one after it get.
    pub pull: (f32, f32),
}

#[derive(Clone, Copy, Default)]
pub struct Unit {
    pub start: usize,
    /// The heading, signature or header that it stands under.
    pub parent: Option<usize>,
    /// Whether others stand under it.
    pub is_heading: bool,
    pub prior: f32,
    /// Equal for lines that differ only in their numbers, and in those and their paths.
    pub pattern: Option<[u64; 2]>,
}

pub struct Passages<'a> {
    pub source: &'a str,
    pub manner: Manner,
    pub units: Vec<Unit>,
    pub table: Option<Table>,
    /// The name of the file that is being read, where a result holds several.
    file: Option<usize>,
}

impl<'a> Passages<'a> {
    pub fn new(source: &'a str, manner: Manner) -> Self {
        Self { source, manner, units: Vec::new(), table: None, file: None }
    }

    /// Returns how large the last unit would be if it ended at `end`.
    pub fn open_bytes(&self, end: usize) -> usize {
        self.units.last().map_or(usize::MAX, |unit| end.saturating_sub(unit.start))
    }

    /// Starts a unit, and returns it. In a very long text, the last one may go on instead.
    pub fn push(&mut self, unit: Unit) -> usize {
        if self.open_bytes(unit.start) > grain(self.source) / if unit.is_heading { 8 } else { 1 } {
            let start = if self.units.is_empty() { 0 } else { unit.start };
            self.units.push(Unit { start, parent: unit.parent.or(self.file), ..unit });
        }
        self.units.len() - 1
    }

    /// Cuts the last unit, which ends at `end`, into sentences of at least `least` bytes.
    pub fn split_last(&mut self, end: usize, least: usize) {
        let Some(&last) = self.units.last() else { return };
        for start in sentence_starts(self.source, last.start..end, least) {
            self.push(Unit {
                start,
                is_heading: false,
                pattern: None,
                prior: last.prior / 2.0,
                ..last
            });
        }
    }

    /// Gives `take` each line that has text, and where it starts. It needn't cut very long lines,
    /// or look for the names of files: it is told when one begins.
    pub fn read_lines(&mut self, mut take: impl FnMut(&mut Self, Line<'a>)) {
        let (mut previous, mut is_in_new_file, mut text_end) = ("---", false, 0);
        for (start, whole) in lines(self.source) {
            let (text, before) = (content(whole), previous);
            previous = text;
            if names_file(text, before) {
                self.close_last(start);
                self.file = None;
                self.file = Some(self.push(Unit {
                    start,
                    is_heading: true,
                    prior: 0.9,
                    ..Unit::default()
                }));
                is_in_new_file = true;
            } else if !text.trim_start().is_empty() {
                let opens_file = std::mem::take(&mut is_in_new_file) || self.units.is_empty();
                take(
                    self,
                    Line {
                        start,
                        whole,
                        text,
                        opens_file,
                        follows_blank: opens_file || before.trim_start().is_empty(),
                    },
                );
                if whole.len() > MAX_LINE_BYTES {
                    self.split_last(start + whole.len(), PART_BYTES);
                }
            } else if start - text_end > MAX_LINE_BYTES {
                self.close_last(text_end);
                self.push(Unit { start, ..Unit::default() });
            } else {
                continue;
            }
            text_end = start + whole.len();
        }
        if self.units.is_empty() {
            self.push(Unit::default());
        }
    }

    /// Ends the last unit in its reader's place, who would have cut it if it is long.
    fn close_last(&mut self, end: usize) {
        if self.open_bytes(end) > MAX_LINE_BYTES {
            self.split_last(end, PART_BYTES);
        }
    }

    fn is_log(&self) -> bool {
        self.manner.kind == Kind::Log
    }

    /// Returns the unit that names the outermost item of a YAML list that holds this one.
    fn item_name(&self, unit: usize) -> Option<usize> {
        let is_item = |&unit: &usize| self.text(unit).trim_start().starts_with("- ");
        let item = [unit].into_iter().chain(self.ancestors(unit)).filter(is_item).last()?;
        let is_name = |line: &str| {
            let field = line.trim_start_matches([' ', '-']);
            ["name: ", "id: ", "title: "].iter().any(|key| field.starts_with(key))
        };
        (item..self.units.len())
            .take(MAX_UNITS_BEFORE_NAME)
            .take_while(|&inner| inner == item || self.ancestors(inner).any(|outer| outer == item))
            .find(|&inner| self.text(inner).lines().any(is_name))
    }

    fn ancestors(&self, unit: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.units[unit].parent, |&parent| self.units[parent].parent)
    }
}

pub struct Line<'a> {
    pub start: usize,
    pub whole: &'a str,
    /// Without its number and its end.
    pub text: &'a str,
    pub opens_file: bool,
    pub follows_blank: bool,
}

/// As servers, `head`, `ls` and the hub itself write it between the parts of one result.
fn names_file(line: &str, before: &str) -> bool {
    let is_path = |name: &str| !name.contains(' ') && name.contains('.') && name.len() < 300;
    match line.strip_suffix(':') {
        Some(name) => {
            (before == "---" && is_path(name))
                || (before.is_empty()
                    && name.starts_with(['.', '/'])
                    && name.contains('/')
                    && !name.contains(' '))
                || (name.starts_with("Resource ") && name.contains("://"))
        }
        None => line.starts_with("==> ") && line.ends_with(" <=="),
    }
}

impl Layout for Passages<'_> {
    fn kind(&self) -> Kind {
        self.manner.kind
    }

    fn unit_count(&self) -> usize {
        self.units.len()
    }

    fn span(&self, unit: usize) -> Span {
        self.units[unit].start
            ..self.units.get(unit + 1).map_or(self.source.len(), |next| next.start)
    }

    fn text(&self, unit: usize) -> Cow<'_, str> {
        let text = &self.source[self.span(unit)];
        self.manner.kind.shown(text)
    }

    fn gist(&self, unit: usize) -> Option<String> {
        self.words_of(unit)
    }

    fn relevance(&self, query: &str, matches: &Matches) -> Vec<f32> {
        self.relevance_in_context(query, matches)
    }

    fn surround(&self, scores: &mut [f32]) {
        self.lift_neighbours(scores);
    }

    fn priors(&self) -> Vec<f32> {
        self.priors_of_units()
    }

    fn likeness(&self, unit: usize) -> [Option<(u64, f32)>; 2] {
        let pattern = self.units[unit].pattern;
        [
            pattern.map(|[close, _]| (close, log::REPEAT_DECAY)),
            pattern.map(|[_, loose]| (!loose, log::KIND_DECAY)),
        ]
    }

    fn needs(&self, unit: usize) -> Vec<usize> {
        let ancestors: Vec<_> = self.ancestors(unit).collect();
        let shown = match self.manner.kind {
            // Its marker names the keys.
            Kind::Yaml => 0,
            Kind::Prose => 1,
            _ => MAX_DEPTH_SHOWN,
        };
        // The outermost is a class, a commit or the name of a file.
        let outermost = ancestors.last().filter(|_| self.file.is_some() || shown > 1);
        let name = (self.manner.kind == Kind::Yaml).then(|| self.item_name(unit)).flatten();
        ancestors.iter().take(shown).chain(outermost).copied().chain(name).collect()
    }

    fn write(&self, picks: &BTreeSet<usize>) -> String {
        self.write_view(picks)
    }

    fn topics(&self, picks: &BTreeSet<usize>, priors: &[f32]) -> Vec<String> {
        self.names_left_out(picks, priors)
    }
}
