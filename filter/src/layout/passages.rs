//! Text whose units follow each other, and are shown exactly as they stand.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::lines::{content, lines, sentence_starts};
use super::table::Table;
use super::{Kind, Layout, grain, label, log};
use crate::markers;
use crate::pipeline::{LineCounter, Span};
use crate::rank::{Matches, spaced};

/// A longer line is cut into parts.
const MAX_LINE_BYTES: usize = 800;
const PART_BYTES: usize = 200;

/// A gap this small costs less than its marker.
const BRIDGED_BYTES: usize = 48;

/// What a heading's words count for in the text under it, and one level further down.
const HEADING_SHARE: f32 = 0.7;
const HEADING_DECAY: f32 = 0.7;

/// A heading that matches is worth less by itself than with what it opens.
const LONE_HEADING_SHARE: f32 = 0.8;
const OPENING_SHARE: f32 = 0.9;

/// How many enclosing lines are shown, beside the outermost.
const MAX_DEPTH_SHOWN: usize = 3;
const MAX_KEYS_NAMED: usize = 12;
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

    fn as_shown<'t>(&self, text: &'t str) -> Cow<'t, str> {
        match self.manner.kind {
            Kind::Log | Kind::Diff => log::without_colours(text),
            _ => text.into(),
        }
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

    /// Says what the reader can't see from the text on either side of a gap. Each pattern of lines,
    /// and a table's rows, which have none, are `counted` once.
    fn remark(
        &self,
        gap: &Span,
        last: Option<usize>,
        picks: &BTreeSet<usize>,
        counter: &mut LineCounter<'_>,
        counted: &mut BTreeSet<Option<[u64; 2]>>,
    ) -> String {
        if self.manner.kind == Kind::Code {
            let whose = if self.file.is_some() { " of the whole result" } else { "" };
            return format!("to line {}{whose}", counter.line_at(gap.end - 1));
        }
        if let Some(next) = picks
            .range(last.map_or(0, |last| last + 1)..)
            .next()
            .filter(|_| self.manner.kind == Kind::Yaml)
        {
            let key = |unit| {
                label(
                    content(self.text(unit).lines().next().unwrap_or_default())
                        .trim()
                        .trim_end_matches([':', '|', '>', ' ']),
                    60,
                )
            };
            let keys: Vec<_> = self.ancestors(*next).take(MAX_KEYS_NAMED).map(key).collect();
            return keys.into_iter().rev().fold(String::new(), |path, key| {
                if path.is_empty() { format!("under {key}") } else { format!("{path} > {key}") }
            });
        }
        let pattern = last.and_then(|unit| self.units[unit].pattern);
        let is_alike = |unit: &usize| self.units[*unit].pattern == pattern;
        match (&self.table, pattern) {
            _ if !counted.insert(pattern) => String::new(),
            (Some(table), _) => format!("{} rows in all", table.rows),
            (_, Some(_)) => match (0..self.units.len()).filter(is_alike).count()
                - picks.iter().copied().filter(is_alike).count()
            {
                0..=3 => String::new(),
                more => format!("{more} lines not shown differ from the last only in numbers"),
            },
            _ => String::new(),
        }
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
        self.as_shown(text)
    }

    fn gist(&self, unit: usize) -> Option<String> {
        let has_letters = |word: &&str| {
            2 * word.chars().filter(|c| c.is_alphabetic()).count() > word.chars().count()
        };
        let words = |unit| match self.is_log() || self.table.is_some() {
            true => self
                .text(unit)
                .split([' ', ',', ';', '\t', '|'])
                .filter(has_letters)
                .collect::<Vec<_>>()
                .join(" "),
            // Punctuation would be most of what the model reads of code.
            false if self.manner.kind == Kind::Code => spaced(&label(&self.text(unit), 600)),
            false => label(&self.text(unit), 400),
        };
        let heading = self.units[unit]
            .parent
            .filter(|_| self.table.is_none())
            .map(|parent| label(&words(parent), 80) + ": ");
        Some(heading.unwrap_or_default() + &words(unit)).filter(|gist| gist.len() > 8)
    }

    fn relevance(&self, query: &str, matches: &Matches) -> Vec<f32> {
        if let Some(table) = &self.table {
            return table.relevance(self, query, matches);
        }
        let ((first, further), count) = (self.manner.nearness, self.units.len());
        let (mut own, mut lent) = (vec![0.0; count], vec![0.0f32; count]);
        matches.sum(|worth| {
            own.copy_from_slice(worth);
            let (mut from_before, mut from_after) = (0.0f32, 0.0f32);
            for (unit, mirror) in (0..count).zip((0..count).rev()) {
                lent[unit] = self.units[unit].parent.map_or(0.0, |parent| {
                    (HEADING_SHARE * own[parent]).max(HEADING_DECAY * lent[parent])
                });

                worth[unit] = worth[unit].max(from_before).max(lent[unit]);
                worth[mirror] = worth[mirror].max(from_after);
                from_before = faded((first * own[unit]).max(further * from_before));
                from_after = faded((first * own[mirror]).max(further * from_after));
            }
        })
    }

    fn surround(&self, scores: &mut [f32]) {
        let ((before, after), own) = (self.manner.pull, scores.to_vec());
        for unit in 1..own.len() {
            // What follows a heading doesn't go on from what came before it.
            let share = if self.units[unit].is_heading { 0.5 } else { 1.0 };
            let after = if self.units[unit].parent == Some(unit - 1) && self.table.is_none() {
                OPENING_SHARE
            } else {
                share * after
            };
            scores[unit] = scores[unit].max(after * own[unit - 1]);
            scores[unit - 1] = scores[unit - 1].max(share * before * own[unit]);
        }
        let headings = scores.iter_mut().zip(&self.units).filter(|(_, unit)| unit.is_heading);
        headings.for_each(|(score, _)| *score *= LONE_HEADING_SHARE);
    }

    fn priors(&self) -> Vec<f32> {
        if self.is_log() {
            return log::priors(self);
        }
        // The start says what a text is, and the end how it turned out.
        let by_place = |unit: usize| {
            (4.0 / (4.0 + unit as f32)).max(0.8 / (1.0 + (self.units.len() - unit) as f32))
        };
        self.units.iter().enumerate().map(|(index, unit)| unit.prior.max(by_place(index))).collect()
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
        let (mut view, mut counter) = (String::new(), LineCounter::new(self.source));
        let (mut shown_to, mut last, mut counted) = (0, None, BTreeSet::new());
        for unit in picks.iter().copied().map(Some).chain([None]) {
            let span = unit.map_or(self.source.len()..self.source.len(), |unit| self.span(unit));
            let gap = shown_to..span.start;
            if gap.len() > BRIDGED_BYTES {
                let remark = self.remark(&gap, last, picks, &mut counter, &mut counted);
                markers::gap(&mut view, gap.start, &remark);
            }
            let text = &self.source
                [if gap.len() > BRIDGED_BYTES { span.start } else { gap.start }..span.end];
            view.push_str(&self.as_shown(text));
            (shown_to, last) = (span.end, unit);
        }
        view
    }

    fn topics(&self, picks: &BTreeSet<usize>) -> Vec<String> {
        let priors = if self.is_log() {
            log::priors(self)
        } else {
            self.units.iter().map(|unit| unit.prior).collect()
        };
        let is_topic = |unit: &usize| {
            priors[*unit] >= 0.3
                && (self.is_log() || self.units[*unit].is_heading)
                && !picks.contains(unit)
        };
        let mut units: Vec<_> = (0..self.units.len()).filter(is_topic).collect();
        units.sort_by(|&a, &b| priors[b].total_cmp(&priors[a]));
        let name = |unit| {
            let text = self.text(unit);
            let line =
                content(text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default());
            let message = if self.is_log() { log::after_time(line) } else { line };
            label(
                message
                    .trim_start_matches(['#', ' '])
                    .trim_start_matches("diff --git ")
                    .split(['(', '{'])
                    .next()
                    .unwrap_or_default(),
                48,
            )
        };
        units.into_iter().take(40).map(name).filter(|name| !name.is_empty()).collect()
    }
}

/// Arithmetic on very small numbers is slow.
fn faded(worth: f32) -> f32 {
    if worth < 0.01 { 0.0 } else { worth }
}
