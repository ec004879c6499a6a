//! Weighs the fields of records.

use foldhash::HashMap;

use super::{Node, Records, Shape};
use crate::layout::extremes::{Column, Notation, Wish};
use crate::layout::trouble::{HINT, severity};
use crate::rank::{Engine, Matches, scan};

/// What a word counts for in the fields around it: if it is a key or a name above them, and if it
/// is anywhere in a small object. In a larger object it counts less.
const NAME_SHARE: f32 = 0.8;
const SIBLING_SHARE: f32 = 0.7;
const SMALL_OBJECT_BYTES: f32 = 3000.0;

/// The share of its best field's score that the rest of a record gets.
const RECORD_SHARE: f32 = 0.6;

const URL_WORTH: f32 = 0.4;
const EMPTY_WORTH: f32 = 0.6;
const SHARED_WORTH: f32 = 0.75;

/// The keys that say how something stands.
const OUTCOME_KEYS: [&str; 8] =
    ["status", "state", "phase", "result", "conclusion", "reason", "message", "error"];

/// A record up to this size is worth more whole than by name alone.
const ROW_BYTES: usize = 400;

pub fn is_template(value: &str) -> bool {
    value.starts_with("\"http") && value.contains('{') && !value.contains(' ')
}

impl Records<'_> {
    /// Returns how much of a fact a field is, from 0 for boilerplate to 1.
    pub(super) fn worth(&self, node: usize) -> f32 {
        let value = self.value(node);
        match value {
            _ if is_template(value) => 0.05,
            _ if value.starts_with("\"http") && !value.contains(' ') => URL_WORTH,
            "null" | "\"\"" | "[]" | "{}" => EMPTY_WORTH,
            _ => 1.0,
        }
    }

    pub(super) fn relevance_of_fields(&self, query: &str, matches: &Matches) -> Vec<f32> {
        let count = self.nodes.len();
        // Not in the source's own bytes, so that it is the same minified and pretty.
        let mut sizes: Vec<_> = self
            .nodes
            .iter()
            .map(|node| {
                node.key.len()
                    + if node.shape == Shape::Leaf { node.value.len().min(200) } else { 0 }
            })
            .collect();
        (1..count).rev().for_each(|node| sizes[self.nodes[node].parent] += sizes[node]);
        let share = |node: usize| match self.roles[node].is_collection && sizes[node] > ROW_BYTES {
            true => 0.0,
            false => SIBLING_SHARE / (sizes[node] as f32 / SMALL_OBJECT_BYTES).max(1.0).cbrt(),
        };
        let shares: Vec<_> =
            (0..count).map(|node| if self.is_leaf(node) { 0.0 } else { share(node) }).collect();
        let parents: Vec<_> = self.nodes.iter().map(|node| node.parent).collect();
        let (mut within, mut named) = (vec![0.0f32; count], vec![0.0f32; count]);
        let context = matches.sum(|worth| {
            within.copy_from_slice(worth);
            named.fill(0.0);
            for node in (1..count).rev() {
                if within[node] > 0.0 {
                    within[parents[node]] = within[parents[node]].max(within[node]);
                    let above =
                        if self.roles[node].is_name { self.roles[node].record } else { node };
                    named[above] =
                        named[above].max(if above > 0 && (above != node || !self.is_leaf(node)) {
                            NAME_SHARE * worth[node]
                        } else {
                            0.0
                        });
                }
            }
            // From here on, `within` holds what each node lends to those below it.
            within[0] = 0.0;
            for node in 1..count {
                let lent = within[parents[node]];
                within[node] = lent.max(named[node]).max(shares[node] * within[node]);
                worth[node] = worth[node].max(lent);
            }
        });
        // Boilerplate counts for more where it says the words itself.
        let own = matches.totals();
        let score = |node: usize| {
            if self.is_leaf(node) && context[node] > 0.0 {
                context[node] * self.worth(node).powf(1.0 - 0.5 * own[node] / context[node])
            } else {
                0.0
            }
        };
        let mut scores: Vec<_> = (0..count).map(score).collect();
        if let Some(wish) = Wish::in_query(query) {
            wish.lift(self.columns(query), &mut scores);
        }
        scores
    }

    fn columns(&self, query: &str) -> Vec<Column> {
        let notation = Notation::of(self.source, false);
        let (mut places, mut columns) =
            (HashMap::<u64, usize>::default(), Vec::<Vec<(f64, usize)>>::new());
        for node in (0..self.nodes.len()).filter(|&node| {
            self.is_leaf(node) && self.roles[node].record > 0 && self.roles[node].shared.is_none()
        }) {
            if let Some(value) = notation.value_of(self.value(node)) {
                let place = *places.entry(self.roles[node].field).or_insert(columns.len());
                columns.resize(columns.len().max(place + 1), Vec::new());
                columns[place].push((value, node));
            }
        }
        columns.retain(|values| values.len() >= 3);
        let affinities = scan(Engine::Bm25, query, None, columns.len(), |column| {
            self.key(columns[column][0].1).into()
        })
        .totals();
        affinities
            .into_iter()
            .zip(columns)
            .map(|(affinity, values)| Column { affinity, values })
            .collect()
    }

    /// Brings along the rest of each record, and leaves a shared value to the first that has it.
    pub(super) fn lift_records(&self, scores: &mut [f32]) {
        let mut best = vec![0.0f32; scores.len()];
        for (node, role) in self.roles.iter().enumerate().filter(|(_, role)| role.shared.is_none())
        {
            best[role.record] = best[role.record].max(scores[node]);
        }
        for (node, role) in self.roles.iter().enumerate() {
            let lifted = if role.record > 0 {
                RECORD_SHARE * best[role.record] * self.worth(node)
            } else {
                0.0
            };
            scores[node] = if self.is_leaf(node) {
                scores[node].max(lifted) / (1.0 + 0.02 * role.depth as f32)
            } else {
                0.0
            };
            if let Some(first) = role.shared {
                let score = SHARED_WORTH * std::mem::take(&mut scores[node]);
                scores[first] = scores[first].max(score);
            }
        }
    }

    /// Favours what stands outside the records, the records that report trouble, the first one, and
    /// the names of the others.
    pub(super) fn priors_of_fields(&self) -> Vec<f32> {
        let (mut trouble, mut known) =
            (vec![0.0f32; self.nodes.len()], HashMap::<&str, f32>::default());
        let mut troubled = HashMap::<(u64, &str), f32>::default();
        for (node, role) in self
            .roles
            .iter()
            .enumerate()
            .filter(|&(node, role)| self.is_leaf(node) && role.shared.is_none())
        {
            let value = self.value(node);
            if value.len() < 400
                && value.starts_with('"')
                && !value.starts_with("\"http")
                && HINT.as_ref().is_some_and(|hint| hint.is_match(value))
            {
                // A status says more than a word in a title, and its tenth record less than its first.
                let weight = *known.entry(value).or_insert_with(|| {
                    severity(&crate::rank::spaced(value)).sqrt()
                        * if value.contains(' ') { 0.75 } else { 1.0 }
                });
                let before = troubled
                    .entry((role.field, value))
                    .and_modify(|times| *times += 1.0)
                    .or_default();
                trouble[node] = weight / (1.0 + 0.15 * *before);
                trouble[role.record] = trouble[role.record].max(trouble[node]);
            }
        }
        let prior = |(node, role): (usize, &super::Role)| {
            let Node { index, value, .. } = &self.nodes[role.outermost];
            let place = 1.0 / (1.0 + 0.05 * *index as f32).sqrt();
            let usual = match role.record {
                0 => 0.6 / (1.0 + 0.002 * node as f32),
                _ if role.shared.is_some() => 0.3 * f32::from(role.shared == Some(node)),
                _ if value.len() <= ROW_BYTES
                    || (role.is_name && role.record == role.outermost) =>
                {
                    0.4 * place
                }
                _ => 0.42 / (1.0 + *index as f32),
            };
            let of_record = if role.record > 0 && role.shared.is_none() {
                0.8 * trouble[role.record]
            } else {
                0.0
            };
            let usual = if role.shared.is_none() && OUTCOME_KEYS.contains(&self.key(node)) {
                usual.max(0.55 * place)
            } else {
                usual
            };
            let size = self.nodes[node].value.len() as f32;
            let is_part = self.nodes[self.nodes[node].parent].shape == Shape::Text;
            let share = self.worth(node)
                / (1.0
                    + 0.08 * role.depth as f32
                    + size / 1000.0
                    + if is_part { self.nodes[node].index as f32 / 4.0 } else { 0.0 });
            if self.is_leaf(node) { (usual.max(of_record) * share).max(trouble[node]) } else { 0.0 }
        };
        self.roles.iter().enumerate().map(prior).collect()
    }
}
