//! Removes named fields from JSON, and leaves the rest as it was written.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::json;

/// Lists inside lists are followed this far.
const MAX_DEPTH: usize = 64;

/// Fields by their paths from the top, such as `items.metadata.managedFields`. A path passes
/// through arrays.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct FieldPaths(Vec<String>);

impl TryFrom<Vec<String>> for FieldPaths {
    type Error = String;

    /// Takes JSONPath's `$.` and `[*]` too. The rest of JSONPath would match nothing.
    fn try_from(paths: Vec<String>) -> Result<Self, String> {
        let plain = |written: String| {
            let path = written.replace("[*]", "").replace("[]", "");
            let path = path.strip_prefix("$.").or(path.strip_prefix('.')).unwrap_or(&path);
            match path.split('.').any(|key| key.is_empty() || key.contains(['*', '['])) {
                true => Err(format!(
                    "{written:?} is no path: join keys with dots, as in \"items.metadata.uid\""
                )),
                false => Ok(path.to_owned()),
            }
        };
        paths.into_iter().map(plain).collect::<Result<_, _>>().map(Self)
    }
}

impl FieldPaths {
    /// Whether it names no field.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns `text` without the fields, if a JSON object anywhere in it has any of them.
    pub fn removed_from(&self, text: &str) -> Option<String> {
        let paths: Vec<_> = self.0.iter().map(String::as_str).collect();
        let (mut kept, mut copied) = (String::with_capacity(text.len()), 0);
        for span in objects(text) {
            kept.push_str(&text[std::mem::replace(&mut copied, span.end)..span.start]);
            write_without(&mut kept, &text[span], &paths, 0);
        }
        kept.push_str(&text[copied..]);
        (kept.len() < text.len()).then_some(kept)
    }
}

/// Returns where the outermost objects are. Arrays needn't be read, since paths pass through them.
fn objects(text: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let start = from + memchr::memchr(b'{', text.as_bytes().get(from..)?)?;
            let rest = &text[start..];
            match serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>().next()? {
                Ok(object) => {
                    from = start + object.get().len();
                    return Some(start..from);
                }
                // Going on from the fault reads no text twice.
                Err(fault) => {
                    let lines = rest.split_inclusive('\n').take(fault.line().saturating_sub(1));
                    from = start + (lines.map(str::len).sum::<usize>() + fault.column()).max(2) - 1;
                }
            }
        }
    })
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
        let paths = FieldPaths::try_from(
            ["a", "items.meta.x.io/y", "$.items[*].b"].map(String::from).to_vec(),
        )
        .unwrap();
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

    #[test]
    fn objects_are_found_among_other_text() {
        let paths = FieldPaths::try_from(vec!["a".to_owned()]).unwrap();
        for text in [
            "[info] é{é} Result: [OBJECT, OBJECT",
            "OBJECT\nwarning\n{\"b\nOBJECT",
            "{{\"b\":1,\nOBJECT {",
        ] {
            let kept = paths.removed_from(&text.replace("OBJECT", r#"{"a":1}"#));
            assert_eq!(kept, Some(text.replace("OBJECT", "{}")));
        }
    }

    #[test]
    fn a_path_that_could_match_nothing_is_refused() {
        for path in ["", "a.*.b", "$..b", "a[0]"] {
            assert!(FieldPaths::try_from(vec![path.to_owned()]).is_err(), "{path}");
        }
    }
}
