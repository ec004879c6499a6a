//! Removes named fields from JSON, and leaves the rest as it was written.

use serde::Deserialize;

use crate::json;
use crate::layout::json_values;

/// Lists inside lists are followed this far.
const MAX_DEPTH: usize = 64;

/// Fields by their paths from the top, such as `items.metadata.managedFields`. A path passes
/// through arrays.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Vec<String>")]
pub struct FieldPaths(Vec<String>);

impl From<Vec<String>> for FieldPaths {
    fn from(paths: Vec<String>) -> Self {
        Self(paths)
    }
}

impl FieldPaths {
    /// Whether it names no field.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns `text` without the fields, if it is JSON or JSON Lines and has any of them.
    pub fn removed_from(&self, text: &str) -> Option<String> {
        let paths: Vec<_> = self.0.iter().map(String::as_str).collect();
        let (mut kept, mut copied) = (String::with_capacity(text.len()), 0);
        for span in json_values(text)? {
            kept.push_str(&text[std::mem::replace(&mut copied, span.end)..span.start]);
            write_without(&mut kept, &text[span], &paths, 0);
        }
        kept.push_str(&text[copied..]);
        (kept.len() < text.len()).then_some(kept)
    }
}

fn write_without(kept: &mut String, value: &str, paths: &[&str], depth: usize) {
    if paths.is_empty() || depth > MAX_DEPTH || !value.starts_with(['{', '[']) {
        return kept.push_str(value);
    }
    let (mut copied, mut is_first) = (1, true);
    kept.push_str(&value[..1]);
    json::for_each_child(value, |key, child| {
        let start = child.as_ptr().addr() - value.as_ptr().addr();
        let lead = &value[std::mem::replace(&mut copied, start + child.len())..start];
        if key.as_deref().is_some_and(|key| paths.contains(&key)) {
            return;
        }
        // A key may have dots of its own.
        let below = |key: &str| {
            paths.iter().filter_map(|path| path.strip_prefix(key)?.strip_prefix('.')).collect()
        };
        kept.push_str(if std::mem::take(&mut is_first) {
            lead.trim_start().strip_prefix(',').unwrap_or(lead)
        } else {
            lead
        });
        write_without(
            kept,
            child,
            &key.as_deref().map_or_else(|| paths.to_vec(), below),
            depth + 1,
        );
    });
    kept.push_str(&value[copied..]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_fields_go() {
        let paths =
            FieldPaths::from(["a", "items.meta.x.io/y", "items.b"].map(String::from).to_vec());
        let json = r#"{"a": 1, "items": [[{"b": 2}], {"a": 1.50, "meta": {"z": 0, "x.io/y": 3}}], "\u0061": 4}"#;
        assert_eq!(
            paths.removed_from(json).unwrap(),
            r#"{ "items": [[{}], {"a": 1.50, "meta": {"z": 0}}]}"#
        );
        assert_eq!(
            paths.removed_from("{\"a\":1}\n{\"a\":2,\"c\":3}\n").unwrap(),
            "{}\n{\"c\":3}\n"
        );
        assert_eq!(
            [paths.removed_from(r#"{"c": {"a": 1}}"#), paths.removed_from("a: 1")],
            [None, None]
        );
    }
}
