//! A tool's parameters, in a line, and whether some arguments fit them.

use std::collections::{HashMap, HashSet};

use scp_filter::tokens::rough_count;

use crate::protocol::{Json, Object, clipped};

/// An object inside an object is shown, and the next level isn't.
const MAX_DEPTH: usize = 2;
const MAX_CHOICES: usize = 6;
const MAX_NAME_BYTES: usize = 64;

pub struct Signature {
    /// What each local reference stands for.
    targets: HashMap<String, Json>,
    is_closed: bool,
    /// Those that are required come first.
    parameters: Vec<Parameter>,
}

struct Parameter {
    name: String,
    is_required: bool,
    schema: Object,
}

impl Signature {
    pub fn of(schema: &Json) -> Self {
        let root = schema.object().unwrap_or_default();
        let mut targets = HashMap::new();
        for place in ["$defs", "definitions"] {
            let named = root.object(place).unwrap_or_default();
            targets.extend(
                named.members().map(|(name, target)| (format!("#/{place}/{name}"), target.clone())),
            );
        }
        let parameters = parameters_of(&root);
        let is_closed = !parameters.is_empty() || root.flag("additionalProperties") == Some(false);
        Self { targets, is_closed, parameters }
    }

    /// Returns the parameters' names and descriptions, to search.
    pub fn words(&self) -> String {
        let words = self.parameters.iter().map(|one| {
            format!("{} {}", one.name, one.schema.text("description").unwrap_or_default())
        });
        words.collect::<Vec<_>>().join(" ")
    }

    /// Returns `(path, depth?:int)` in about `tokens`: first without detail, then without the last
    /// parameters, where it is too long.
    pub fn line(&self, tokens: usize) -> String {
        let at_depth = |depth| -> Vec<_> {
            self.parameters.iter().take(tokens).map(|one| self.written(one, depth)).collect()
        };
        let mut parts = at_depth(0);
        if rough_count(&parts.join(", ")) > tokens {
            parts = at_depth(MAX_DEPTH);
        }
        let mut spent = 0;
        let fitting = parts.iter().take_while(|part| {
            spent += rough_count(part) + 1;
            spent <= tokens
        });
        let kept = fitting.count();
        if kept < parts.len() {
            parts.splice(kept.., ["…".to_owned()]);
        }
        format!("({})", parts.join(", "))
    }

    /// Looks only at the top level, and only for what is surely wrong.
    pub fn is_broken_by(&self, arguments: &Json) -> bool {
        let arguments = arguments.object().unwrap_or_default();
        let mut unknown: HashMap<_, _> = arguments.members().collect();
        let is_wrong = |one: &Parameter| {
            unknown
                .remove(&*one.name)
                .map_or(one.is_required, |value| !fits(&self.resolved(&one.schema), value))
        };
        self.parameters.iter().any(is_wrong) || (self.is_closed && !unknown.is_empty())
    }

    fn written(&self, parameter: &Parameter, depth: usize) -> String {
        let (name, optional) = (
            one_line(clipped(&parameter.name, MAX_NAME_BYTES)),
            if parameter.is_required { "" } else { "?" },
        );
        match self.kind(&parameter.schema, depth).as_str() {
            "str" => format!("{name}{optional}"),
            kind => format!("{name}{optional}:{kind}"),
        }
    }

    fn kind(&self, schema: &Object, depth: usize) -> String {
        let (schema, has_room) = (self.resolved(schema), depth < MAX_DEPTH);
        let choices = schema
            .get("enum")
            .and_then(Json::elements)
            .filter(|all| has_room && (1..=MAX_CHOICES).contains(&all.len()));
        if let Some(choices) = choices {
            let written = choices.iter().map(|choice| {
                one_line(clipped(&choice.text().unwrap_or(choice.as_str().into()), MAX_NAME_BYTES))
            });
            return written.collect::<Vec<_>>().join("|");
        }
        let inner = parameters_of(&schema);
        match types(&schema).iter().find(|kind| *kind != "null").map(String::as_str) {
            Some("string") => "str".into(),
            Some("integer") => "int".into(),
            Some("number") => "num".into(),
            Some("boolean") => "bool".into(),
            Some("array") => format!(
                "[{}]",
                schema
                    .object("items")
                    .filter(|_| has_room)
                    .map(|items| self.kind(&items, depth + 1))
                    .unwrap_or_default()
            ),
            Some("object") if has_room && (1..=MAX_CHOICES).contains(&inner.len()) => {
                format!(
                    "{{{}}}",
                    inner
                        .iter()
                        .map(|one| self.written(one, MAX_DEPTH))
                        .collect::<Vec<_>>()
                        .join(", ")
                )
            }
            Some("object") => "{}".into(),
            _ => "any".into(),
        }
    }

    /// Looks through the two wrappers that generated schemas use: "or null", and a local reference.
    fn resolved(&self, schema: &Object) -> Object {
        let options = schema
            .get("anyOf")
            .or(schema.get("oneOf"))
            .and_then(Json::elements)
            .unwrap_or_default();
        let options: Vec<_> = options
            .iter()
            .filter_map(Json::object)
            .filter(|option| types(option) != ["null"])
            .collect();
        let schema = if let [only] = &options[..] { only } else { schema };
        let target = schema.text("$ref").and_then(|path| self.targets.get(&*path)?.object());
        target.unwrap_or_else(|| schema.clone())
    }
}

fn parameters_of(schema: &Object) -> Vec<Parameter> {
    let required: HashSet<String> =
        schema.get("required").and_then(|names| names.decode().ok()).unwrap_or_default();
    let properties = schema.object("properties").unwrap_or_default();
    let parameter = |(name, schema): (&str, &Json)| Parameter {
        name: name.to_owned(),
        is_required: required.contains(name),
        schema: schema.object().unwrap_or_default(),
    };
    let mut parameters: Vec<_> = properties.members().map(parameter).collect();
    parameters.sort_by_key(|one| !one.is_required);
    parameters
}

fn types(schema: &Object) -> Vec<String> {
    let written = schema.get("type");
    written
        .and_then(|kind| kind.decode().ok().or_else(|| Some(vec![kind.decode().ok()?])))
        .unwrap_or_default()
}

fn fits(schema: &Object, value: &Json) -> bool {
    let is_of = |kind: &String| match value.as_str().as_bytes()[0] {
        b'"' => kind == "string",
        b'{' => kind == "object",
        b'[' => kind == "array",
        b't' | b'f' => kind == "boolean",
        b'n' => true,
        _ => kind == "number" || kind == "integer",
    };
    let (types, choices) = (types(schema), schema.get("enum").and_then(Json::elements));
    (types.is_empty() || types.iter().any(is_of))
        && choices.is_none_or(|all| all.iter().any(|choice| choice.text() == value.text()))
}

/// Keeps a backend's text from passing for another line of a list.
pub fn one_line(text: &str) -> String {
    text.split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

/// Returns the start of `text` on one line, in about `tokens`: whole sentences if they fill half.
pub fn gist(text: &str, tokens: usize) -> String {
    let line = one_line(clipped(text, 16 * tokens + 64));
    let ends = line.char_indices().map(|(at, c)| at + c.len_utf8()).collect::<Vec<_>>();
    let fitting = ends.partition_point(|&end| rough_count(&line[..end]) <= tokens);
    if fitting == ends.len() {
        return line;
    }
    let kept = &line[..fitting.checked_sub(1).map_or(0, |last| ends[last])];
    let sentence =
        kept.rfind(". ").map(|at| at + 1).or(kept.rfind('。').map(|at| at + '。'.len_utf8()));
    match sentence.filter(|&end| 2 * end >= kept.len()) {
        Some(end) => kept[..end].to_owned(),
        None => format!(
            "{}…",
            kept.rfind(' ').filter(|&at| 2 * at >= kept.len()).map_or(kept, |at| &kept[..at])
        ),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn signature() -> Signature {
        let schema = r##"{"required":["path"],"$defs":{"Edit":{"type":"object","required":["old"],"properties":{"old":{"type":"string"},"next":{"$ref":"#/$defs/Edit"}}}},
            "properties":{"depth":{"anyOf":[{"type":"integer"},{"type":"null"}]},"path":{"type":"string"},"mode":{"enum":["a","b\nc"]},"edits":{"type":"array","items":{"$ref":"#/$defs/Edit"}}}}"##;
        Signature::of(&schema.parse().unwrap())
    }

    #[test]
    fn a_signature_loses_detail_before_it_loses_parameters() {
        assert_eq!(
            signature().line(50),
            "(path, depth?:int, mode?:a|b c, edits?:[{old, next?:{}}])"
        );
        assert_eq!(signature().line(20), "(path, depth?:int, mode?:any, edits?:[])");
        assert_eq!(signature().line(8), "(path, depth?:int, …)");
    }

    #[test]
    fn only_what_is_surely_wrong_breaks_it() {
        let is_broken = |arguments: serde_json::Value| signature().is_broken_by(&arguments.into());
        assert!(!is_broken(json!({ "path": "", "depth": null, "mode": "a" })));
        for wrong in [
            json!({}),
            json!({ "path": 1 }),
            json!({ "path": "", "mode": "z" }),
            json!({ "path": "", "dpeth": 1 }),
        ] {
            assert!(is_broken(wrong));
        }
    }

    #[test]
    fn a_gist_ends_at_a_sentence_or_says_that_it_was_cut() {
        assert_eq!(
            gist("Reads a\n  whole file. Use it when you need to.", 7),
            "Reads a whole file."
        );
        assert_eq!(gist("查询城市天气预报", 4), "查询城市…");
    }
}
