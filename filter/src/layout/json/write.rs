//! Writes picked fields: each record on a line after its path, or several as a table.

use std::collections::BTreeSet;

use super::{Records, Shape};
use crate::json::length_of_value;
use crate::markers::gap;

const MAX_KEY_BYTES: usize = 60;
const LEAST_TABLE_ROWS: usize = 3;

/// Removes the spaces between values, and changes nothing else.
pub fn minified(mut json: &str) -> String {
    let mut compact = String::with_capacity(json.len());
    while !json.is_empty() {
        let plain = json.find('"').unwrap_or(json.len());
        let string = if plain < json.len() { length_of_value(&json[plain..]) } else { 0 };
        compact
            .extend(json[..plain].split_ascii_whitespace().chain([&json[plain..plain + string]]));
        json = &json[plain + string..];
    }
    compact
}

impl Records<'_> {
    pub(super) fn write_view(&self, picks: &BTreeSet<usize>) -> String {
        let whole = &self.nodes[0].value;
        let mut view =
            self.source[..whole.start].trim_start_matches('\u{feff}').trim_start().to_owned();
        let picks: Vec<_> = picks.iter().copied().filter(|&node| self.is_leaf(node)).collect();
        let collection_of = |leaf: usize| {
            Some(self.roles[leaf].outermost)
                .filter(|&record| record > 0)
                .map(|record| self.nodes[record].parent)
        };
        for leaves in picks.chunk_by(|&a, &b| collection_of(a) == collection_of(b)) {
            match collection_of(leaves[0]) {
                Some(collection) => self.write_collection(&mut view, collection, leaves),
                None => {
                    gap(&mut view, whole.start, "$");
                    self.write_part(&mut view, usize::from(self.nodes[0].length == 1), leaves);
                }
            }
        }
        let footer = self.source[whole.end..].trim_start();
        if footer.is_empty() {
            view.push('\n');
        } else {
            gap(&mut view, whole.end, "what follows wasn't read as JSON");
        }
        view + footer
    }

    fn write_collection(&self, view: &mut String, collection: usize, leaves: &[usize]) {
        let shared: BTreeSet<_> =
            leaves.iter().filter_map(|&leaf| self.roles[leaf].shared).collect();
        let shared = Vec::from_iter(shared);
        let own: Vec<_> =
            leaves.iter().copied().filter(|&leaf| self.roles[leaf].shared.is_none()).collect();
        let (node, path) = (&self.nodes[collection], self.path(collection));
        gap(
            view,
            node.value.start,
            &format!(
                "{path} has {} {}{}",
                node.length,
                if node.length == 1 { "record" } else { "records" },
                if shared.is_empty() { "" } else { ", and each holds" }
            ),
        );
        if let Some(&first) = shared.first() {
            self.write_part(view, self.roles[first].outermost, &shared);
        }
        let records: Vec<_> =
            own.chunk_by(|&a, &b| self.roles[a].outermost == self.roles[b].outermost).collect();
        let columns = |leaves: &[usize]| -> Option<Vec<_>> {
            let is_cell = |&leaf: &usize| {
                self.roles[leaf].record == self.roles[leaf].outermost
                    && !self.nodes[leaf].key.is_empty()
                    && self.nodes[leaf].run == 1
                    && self.roles[leaf].depth > 0
            };
            leaves.iter().map(|leaf| is_cell(leaf).then_some(self.roles[*leaf].field)).collect()
        };
        for rows in records.chunk_by(|a, b| columns(a).is_some_and(|own| Some(own) == columns(b))) {
            let record = self.roles[rows[0][0]].outermost;
            if rows.len() >= LEAST_TABLE_ROWS {
                gap(view, self.nodes[record].value.start, "some of their fields, as a table");
                let names = rows[0]
                    .iter()
                    .map(|&leaf| self.path_below(record, leaf).trim_start_matches('.').to_owned());
                view.push_str(
                    &[path.clone()].into_iter().chain(names).collect::<Vec<_>>().join(" | "),
                );
                for row in rows {
                    view.extend(["\n", &self.step(self.roles[row[0]].outermost)]);
                    row.iter().for_each(|&leaf| view.extend([" | ", &minified(self.value(leaf))]));
                }
                continue;
            }
            for leaves in rows {
                let record = self.roles[leaves[0]].outermost;
                gap(view, self.nodes[record].value.start, &format!("{path}{} ", self.step(record)));
                self.write_part(view, record, leaves);
            }
        }
    }

    /// Writes `node` with only these of its leaves, and `…` for the others.
    fn write_part(&self, view: &mut String, node: usize, leaves: &[usize]) {
        let (shape, length) = (self.nodes[node].shape, self.nodes[node].length);
        let [open, comma, close] = match shape {
            Shape::Leaf if self.nodes[self.nodes[node].parent].shape == Shape::Text => {
                return view.push_str(self.value(node));
            }
            Shape::Leaf => return view.push_str(&minified(self.value(node))),
            Shape::Object => ["{", ",", "}"],
            Shape::Array => ["[", ",", "]"],
            Shape::Text => ["", "", ""],
        };
        let child_of = |leaf: usize| {
            std::iter::successors(Some(leaf), |&inner| {
                (inner > node).then(|| self.nodes[inner].parent)
            })
            .find(|&inner| self.nodes[inner].parent == node)
        };
        view.push_str(open);
        let (mut next, mut shown) = (0, 0);
        for leaves in leaves.chunk_by(|&a, &b| child_of(a) == child_of(b)) {
            let Some(child) = child_of(leaves[0]) else { continue };
            let this = &self.nodes[child];
            view.push_str(if shown > 0 { comma } else { "" });
            if this.index > next && shape != Shape::Object {
                view.extend([if shape == Shape::Text && shown == 0 { "\"…" } else { "…" }, comma]);
            }
            if !this.key.is_empty() {
                view.extend([&self.source[this.key.clone()], ":"]);
            }
            self.write_part(view, child, leaves);
            (next, shown) = (this.index + this.run, shown + this.run);
        }
        match shape {
            Shape::Object if shown < length => view.push_str(",…"),
            Shape::Array if next < length => view.push_str(&format!(",…{} more", length - next)),
            Shape::Text if next < length => view.push_str("…\""),
            _ => {}
        }
        view.push_str(close);
    }

    fn path(&self, node: usize) -> String {
        format!("${}", self.path_below(usize::from(self.nodes[0].length == 1), node))
    }

    fn path_below(&self, top: usize, node: usize) -> String {
        if node <= top {
            String::new()
        } else {
            self.path_below(top, self.nodes[node].parent) + &self.step(node)
        }
    }

    fn step(&self, node: usize) -> String {
        let key = self.key(node);
        match self.nodes[node].key.is_empty() {
            true => format!("[{}]", self.nodes[node].index),
            false
                if key.len() < MAX_KEY_BYTES
                    && key.starts_with(char::is_alphabetic)
                    && key.chars().all(|c| c.is_alphanumeric() || c == '_') =>
            {
                format!(".{key}")
            }
            false if key.len() <= 3 * MAX_KEY_BYTES => format!("[\"{key}\"]"),
            false => {
                let start = &key[..key.floor_char_boundary(MAX_KEY_BYTES)];
                format!(
                    "[\"{start}…{}\"]",
                    &key[key.floor_char_boundary(key.len() - MAX_KEY_BYTES)..]
                )
            }
        }
    }
}
