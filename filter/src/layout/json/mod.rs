//! JSON and JSON Lines: fields, in the records that they belong to.

mod parse;
mod rank;
mod write;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;
pub use parse::values;
use parse::{Node, Shape};
pub use write::minified;

use super::{Kind, Layout, label};
use crate::pipeline::Span;
use crate::rank::Matches;

/// The keys that say which record this is.
const NAMING_KEYS: [&str; 12] = [
    "name", "title", "id", "number", "key", "login", "path", "version", "sha", "label", "subject",
    "username",
];
const MAX_NAMES: usize = 3;

/// Each further value of one field is worth this much of the one before.
const FIELD_DECAY: f32 = 0.9;

/// Likewise for each further part of one long string or list.
const PART_DECAY: f32 = 0.85;

pub struct Records<'a> {
    source: &'a str,
    nodes: Vec<Node>,
    roles: Vec<Role>,
}

/// What a node is, in the records around it.
#[derive(Clone, Copy, Default)]
struct Role {
    /// Whether its children are records.
    is_collection: bool,
    /// The nearest and the outermost record that it is or lies in. 0 stands for none.
    record: usize,
    outermost: usize,
    /// How far below its record it lies.
    depth: usize,
    /// Equal for the same field of different records.
    field: u64,
    is_name: bool,
    /// If all outermost records have this value here, the leaf of the first one.
    shared: Option<usize>,
}

impl<'a> Records<'a> {
    pub fn parse(source: &'a str) -> Option<Self> {
        let mut records = Self { source, nodes: parse::parse(source)?, roles: Vec::new() };
        records.assign_roles();
        records.find_shared_values();
        Some(records)
    }

    fn key(&self, node: usize) -> &'a str {
        self.source[self.nodes[node].key.clone()].trim_matches('"')
    }

    fn value(&self, node: usize) -> &'a str {
        &self.source[self.nodes[node].value.clone()]
    }

    fn is_leaf(&self, node: usize) -> bool {
        self.nodes[node].shape == Shape::Leaf
    }

    fn children(&self, node: usize) -> impl Iterator<Item = usize> {
        let next = |&child: &usize| self.nodes.get(child).map(|child| child.end);
        std::iter::successors(Some(node + 1), next)
            .take_while(move |&child| child < self.nodes[node].end)
    }

    /// A list of objects, or a map whose values are objects that begin alike.
    fn is_collection(&self, node: usize) -> bool {
        let (Node { shape, length, .. }, first) = (&self.nodes[node], node + 1);
        let is_record =
            |child: usize| matches!(self.nodes[child].shape, Shape::Object | Shape::Array);
        match shape {
            Shape::Array => (node > 0 || *length > 1) && self.children(node).take(3).any(is_record),
            Shape::Object => {
                *length >= 3
                    && self
                        .children(node)
                        .take(3)
                        .all(|child| is_record(child) && self.key(child + 1) == self.key(first + 1))
            }
            Shape::Leaf | Shape::Text => false,
        }
    }

    fn assign_roles(&mut self) {
        let mut roles = vec![Role { is_collection: self.is_collection(0), ..Role::default() }];
        for (node, Node { parent, .. }) in self.nodes.iter().enumerate().skip(1) {
            let outer = roles[*parent];
            let key = if outer.is_collection { "" } else { self.key(node) };
            let (record, depth) =
                if outer.is_collection { (node, 0) } else { (outer.record, outer.depth + 1) };
            roles.push(Role {
                is_collection: self.is_collection(node),
                record,
                outermost: if outer.outermost == 0 { record } else { outer.outermost },
                depth,
                field: FixedState::default().hash_one((outer.field, key)),
                is_name: depth <= 2
                    && self.is_leaf(node)
                    && self.value(node).len() < 160
                    && NAMING_KEYS.iter().any(|name| name.eq_ignore_ascii_case(key)),
                shared: None,
            });
        }
        self.roles = roles;
    }

    fn find_shared_values(&mut self) {
        // A field in a nested list, or one part of a value, may be in one record many times.
        let is_candidate = |&node: &usize| {
            let Role { record, outermost, .. } = self.roles[node];
            self.is_leaf(node)
                && record > 0
                && record == outermost
                && !self.nodes[node].key.is_empty()
        };
        let candidates: Vec<_> = (0..self.nodes.len()).filter(is_candidate).collect();
        let mut fields = HashMap::<u64, (usize, usize, usize)>::default();
        for &node in &candidates {
            let Role { field, record, .. } = self.roles[node];
            let (first, alike, last) = fields.entry(field).or_insert((node, 0, 0));
            // A record may have a key twice.
            let is_new = std::mem::replace(last, record) != record;
            *alike = if is_new && self.value(*first) == self.value(node) { *alike + 1 } else { 0 };
        }
        for node in candidates {
            let ((first, alike, _), collection) =
                (fields[&self.roles[node].field], self.nodes[self.roles[node].record].parent);
            self.roles[node].shared =
                (alike >= 3 && alike == self.nodes[collection].length).then_some(first);
        }
    }

    /// Returns the fields that say which record this is.
    fn names_of(&self, record: usize) -> Vec<usize> {
        let is_own = |node: &usize| self.is_leaf(*node) && self.roles[*node].shared.is_none();
        let near: Vec<_> = self
            .children(record)
            .take(200)
            .flat_map(|child| [child].into_iter().chain(self.children(child).take(30)))
            .filter(|&node| self.roles[node].record == record)
            .filter(is_own)
            .collect();
        let (direct, deeper): (Vec<usize>, Vec<usize>) = near
            .iter()
            .filter(|&&node| self.roles[node].is_name)
            .partition(|&&node| self.roles[node].depth < 2);
        // An id tells the reader less than a name that lies a level deeper.
        let is_in_words = |node: &usize| NAMING_KEYS[..2].contains(&self.key(*node));
        let in_words =
            deeper.into_iter().find(is_in_words).filter(|_| !direct.iter().any(is_in_words));
        let mut names: Vec<_> = in_words.into_iter().chain(direct).take(MAX_NAMES).collect();
        if names.is_empty() && self.nodes[record].key.is_empty() {
            names.extend(near.first().filter(|&&node| self.value(node).len() < 80));
        }
        names
    }
}

impl Layout for Records<'_> {
    fn kind(&self) -> Kind {
        Kind::Json
    }

    fn unit_count(&self) -> usize {
        self.nodes.len()
    }

    fn span(&self, unit: usize) -> Span {
        let Node { key, value, shape, .. } = &self.nodes[unit];
        if *shape == Shape::Leaf { key.start..value.end } else { key.clone() }
    }

    fn text(&self, unit: usize) -> Cow<'_, str> {
        // A template repeats its record's words in every field.
        if self.is_leaf(unit) && rank::is_template(self.value(unit)) {
            self.key(unit)
        } else {
            &self.source[self.span(unit)]
        }
        .into()
    }

    fn gist(&self, unit: usize) -> Option<String> {
        let (value, is_part) = (self.value(unit), self.nodes[unit].key.is_empty());
        let key = self.key(if is_part { self.nodes[unit].parent } else { unit });
        let has_words = value.starts_with('"') || is_part;
        (self.is_leaf(unit) && has_words && value.contains(' ')).then(|| {
            format!("{key}: {}", label(&value.replace("\\n", " ").replace("\\r", " "), 400))
        })
    }

    fn relevance(&self, query: &str, matches: &Matches) -> Vec<f32> {
        self.relevance_of_fields(query, matches)
    }

    fn surround(&self, scores: &mut [f32]) {
        self.lift_records(scores);
    }

    fn priors(&self) -> Vec<f32> {
        self.priors_of_fields()
    }

    fn likeness(&self, unit: usize) -> [Option<(u64, f32)>; 2] {
        let Node { key, parent, .. } = &self.nodes[unit];
        [
            Some(if key.is_empty() {
                (*parent as u64, PART_DECAY)
            } else {
                (self.roles[unit].field, FIELD_DECAY)
            }),
            None,
        ]
    }

    fn needs(&self, unit: usize) -> Vec<usize> {
        let outer = |&record: &usize| Some(self.roles[self.nodes[record].parent].record);
        let records = std::iter::successors(Some(self.roles[unit].record), outer)
            .take_while(|&record| record > 0);
        records
            .filter(|_| self.roles[unit].shared.is_none())
            .flat_map(|record| self.names_of(record))
            .collect()
    }

    fn write(&self, picks: &BTreeSet<usize>) -> String {
        self.write_view(picks)
    }

    fn topics(&self, picks: &BTreeSet<usize>, _: &[f32]) -> Vec<String> {
        let shown: BTreeSet<_> = picks.iter().map(|&leaf| self.roles[leaf].field).collect();
        let first = picks.iter().map(|&leaf| self.roles[leaf].outermost).find(|&record| record > 0);
        let fields = [1].into_iter().chain(first).flat_map(|node| self.children(node).take(200));
        let is_missing = |&node: &usize| {
            !self.roles[self.nodes[node].parent].is_collection
                && !(node..self.nodes[node].end)
                    .take(2000)
                    .any(|inner| shown.contains(&self.roles[inner].field))
                && self.worth(node) > 0.4
        };
        fields
            .filter(is_missing)
            .map(|node| label(self.key(node), 40))
            .filter(|key| !key.is_empty())
            .collect()
    }
}
