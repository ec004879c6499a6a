//! Source code and YAML: blocks, under the lines that they are indented beneath.

use std::sync::LazyLock;

use regex::Regex;

use super::Kind;
use super::passages::{Line, Manner, Passages, Unit};

/// From this size a block ends before the next statement that isn't inside it, and from twice this
/// size before any.
const CODE_BLOCK_BYTES: usize = 260;

/// A signature that goes on for longer is shown only as far as this.
const SIGNATURE_BYTES: usize = 200;

const CODE_NEARNESS: f32 = 0.4;
const CODE_FURTHER: f32 = 0.55;
const CODE_PULL_BEFORE: f32 = 0.55;
const CODE_PULL_AFTER: f32 = 0.7;

fn manner(kind: Kind) -> Manner {
    Manner {
        kind,
        nearness: (CODE_NEARNESS, CODE_FURTHER),
        pull: (CODE_PULL_BEFORE, CODE_PULL_AFTER),
    }
}

pub fn is_code(line: &str) -> bool {
    line.trim_end().ends_with([';', '{', '}', '(', ')', ',', ':', '[', ']'])
        || is_preamble(line.trim_start())
        || line.starts_with(['\t', ' '])
        || line.contains(" = ")
}

/// Whether a line opens a function, a type or a module, in any usual language.
pub fn is_signature(line: &str) -> bool {
    static SIGNATURE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let by_keyword = r"(?:[a-z()]+ ){0,3}(?:def|class|fn|func|fun|function|struct|enum|trait|impl|interface|module|mod|namespace|sub)[ *<(]+(?:[A-Z][[:word:]]*|.*[:{(,)])";
        let by_shape = r"[[:word:]:<>*&~\[\],?# ]*[[:word:]>]\((?:.*\).*\{|.*[^;)],|)";
        let by_assignment = r"[[:word:].$ :]+[=:] (?:async )?(?:function[ *(].*|\(.*=>) ?\{";
        Regex::new(&format!("^(?:{by_keyword}|{by_shape}|{by_assignment})$")).ok()
    });
    let line = line.trim();
    let first = line.split([' ', '(']).next().unwrap_or_default();
    let is_statement = [
        "if", "for", "while", "switch", "catch", "else", "return", "match", "with", "raise",
        "throw", "await", "let", "the", "The", "a",
    ]
    .contains(&first);
    // A call whose arguments follow on the next lines has the same shape.
    let is_call = line.ends_with(['(', ','])
        && line.split('(').next().is_some_and(|name| !name.contains(' '));
    !is_statement
        && !is_call
        && line.len() < 300
        && SIGNATURE.as_ref().is_some_and(|signature| signature.is_match(line))
}

pub fn is_yaml(line: &str) -> bool {
    let line = line.trim();
    let key = line
        .trim_start_matches("- ")
        .split_once(':')
        .filter(|(_, value)| value.is_empty() || value.starts_with(' '));
    line.starts_with(['-', '#']) || key.is_some_and(|(key, _)| !key.contains(' '))
}

/// Comments and attributes, which belong to what follows them.
fn is_preamble(line: &str) -> bool {
    ["//", "/*", "* ", "*/", "#", "@", "--", "template"].iter().any(|mark| line.starts_with(mark))
        || line == "*"
}

pub fn read(text: &str) -> Passages<'_> {
    by_indent(Passages::new(text, manner(Kind::Code)), is_signature)
}

pub fn read_yaml(text: &str) -> Passages<'_> {
    let opens = |line: &str| {
        line.trim_end().ends_with(':')
            || line
                .split_once(": ")
                .is_some_and(|(_, value)| value.trim_start().starts_with(['|', '>', '&', '!', '#']))
            || (line.trim_start().starts_with("- ") && line.contains(": "))
    };
    by_indent(Passages::new(text, manner(Kind::Yaml)), opens)
}

fn by_indent(mut passages: Passages<'_>, opens_scope: fn(&str) -> bool) -> Passages<'_> {
    let mut scopes = Vec::<(usize, usize)>::new();
    let (mut block_indent, mut block_parent, mut previous) = (0, None, "");
    passages.read_lines(|passages, Line { start, text, opens_file, follows_blank, .. }| {
        let line = text.trim();
        // A list's items may stand at the indent of its key.
        let indent =
            2 * (text.len() - text.trim_start().len()) + usize::from(line.starts_with("- "));
        let before = std::mem::replace(&mut previous, line);
        let size = passages.open_bytes(start);
        let follows_heading = passages.units.last().is_some_and(|last| last.is_heading);
        let is_closing = line.starts_with(['}', ')', ']', '{']) || line == "end";
        let goes_on = is_closing || before.ends_with([',', '(', '[', '\\']);
        if !opens_file
            && goes_on
            && size < if follows_heading { SIGNATURE_BYTES } else { 3 * CODE_BLOCK_BYTES }
            && !(before.ends_with(',') && !follows_heading && opens_scope(text))
        {
            return;
        }
        let open = scopes.partition_point(|&(outer, _)| !opens_file && (outer < indent || goes_on));
        let parent = scopes[..open].last().map(|&(_, unit)| unit);
        // A comment may stand at any indent, and so ends no block.
        if opens_file || !(line.starts_with('#') || line.starts_with("//")) {
            scopes.truncate(open);
        }
        let is_heading = !is_preamble(line) && opens_scope(text);
        let is_full = size
            > if indent <= block_indent && !is_preamble(before) {
                CODE_BLOCK_BYTES
            } else {
                2 * CODE_BLOCK_BYTES
            };
        if is_heading
            || follows_heading
            || opens_file
            || parent != block_parent
            || is_full
            || (follows_blank && size > CODE_BLOCK_BYTES / 2)
        {
            let prior = if is_heading { 0.55 / (1.0 + 0.3 * scopes.len() as f32) } else { 0.0 };
            let unit = passages.push(Unit { start, parent, is_heading, prior, pattern: None });
            scopes.extend(is_heading.then_some((indent, unit)));
            (block_indent, block_parent) = (indent, parent);
        }
    });
    passages
}
