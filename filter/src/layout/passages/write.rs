//! Writes picked passages, and says what lies between them.

use std::collections::BTreeSet;

use super::Passages;
use crate::layout::lines::content;
use crate::layout::{Kind, Layout, label, log};
use crate::markers;
use crate::pipeline::{LineCounter, Span};

/// A gap this small costs less than its marker.
const BRIDGED_BYTES: usize = 48;
const MAX_KEYS_NAMED: usize = 12;

impl Passages<'_> {
    pub(super) fn write_view(&self, picks: &BTreeSet<usize>) -> String {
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
            view.push_str(&self.manner.kind.shown(text));
            (shown_to, last) = (span.end, unit);
        }
        view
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

    pub(super) fn names_left_out(&self, picks: &BTreeSet<usize>, priors: &[f32]) -> Vec<String> {
        // A heading counts by its level, wherever it stands.
        let worth = |unit: usize| if self.is_log() { priors[unit] } else { self.units[unit].prior };
        let is_topic = |unit: &usize| {
            worth(*unit) >= 0.3
                && (self.is_log() || self.units[*unit].is_heading)
                && !picks.contains(unit)
        };
        let mut units: Vec<_> = (0..self.units.len()).filter(is_topic).collect();
        units.sort_by(|&a, &b| worth(b).total_cmp(&worth(a)));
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
