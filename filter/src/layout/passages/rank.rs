//! What passages are worth: by their own words, their headings' and their neighbours'.

use super::Passages;
use crate::layout::{Kind, Layout, label, log};
use crate::rank::{Matches, spaced};

/// What a heading's words count for in the text under it, and one level further down.
const HEADING_SHARE: f32 = 0.7;
const HEADING_DECAY: f32 = 0.7;

/// A heading that matches is worth less by itself than with what it opens.
const LONE_HEADING_SHARE: f32 = 0.8;
const OPENING_SHARE: f32 = 0.9;

impl Passages<'_> {
    pub(super) fn words_of(&self, unit: usize) -> Option<String> {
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

    pub(super) fn relevance_in_context(&self, query: &str, matches: &Matches) -> Vec<f32> {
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

    pub(super) fn lift_neighbours(&self, scores: &mut [f32]) {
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

    pub(super) fn priors_of_units(&self) -> Vec<f32> {
        if self.is_log() {
            return log::priors(self);
        }
        // The start says what a text is, and the end how it turned out.
        let by_place = |unit: usize| {
            (4.0 / (4.0 + unit as f32)).max(0.8 / (1.0 + (self.units.len() - unit) as f32))
        };
        self.units.iter().enumerate().map(|(index, unit)| unit.prior.max(by_place(index))).collect()
    }
}

/// Arithmetic on very small numbers is slow.
fn faded(worth: f32) -> f32 {
    if worth < 0.01 { 0.0 } else { worth }
}
