//! Markdown, HTML and plain prose: sentences, under their headings.

use std::sync::LazyLock;

use regex::Regex;

use super::Kind;
use super::lines::lines;
use super::passages::{Line, Manner, Passages, Unit};

/// A shorter sentence goes with the next.
const SENTENCE_BYTES: usize = 180;

/// Of a fenced block, a list of short items or a table.
const BLOCK_BYTES: usize = 240;

const PROSE_NEARNESS: f32 = 0.5;
const PROSE_FURTHER: f32 = 0.7;
const PROSE_PULL_BEFORE: f32 = 0.5;
const PROSE_PULL_AFTER: f32 = 0.6;

fn manner() -> Manner {
    Manner {
        kind: Kind::Prose,
        nearness: (PROSE_NEARNESS, PROSE_FURTHER),
        pull: (PROSE_PULL_BEFORE, PROSE_PULL_AFTER),
    }
}

/// Whether a line is part of a paragraph, and not a log entry or a row that has to stay whole.
pub fn is_prose(line: &str) -> bool {
    let plain =
        line.bytes().filter(|byte| byte.is_ascii_alphabetic() || *byte == b' ' || !byte.is_ascii());
    line.len() > 50 && plain.count() * 100 >= line.len() * 85
}

pub fn is_markup(line: &str) -> bool {
    ["```", "|--", "| --", "|:-", "| :-"].iter().any(|mark| line.starts_with(mark))
        || heading_level(line).is_some_and(|level| level > 1)
        || underline_level(line).is_some()
        || ["](http", "](#", "](./"].iter().any(|link| line.contains(link))
}

fn heading_level(line: &str) -> Option<usize> {
    let level = line.bytes().take_while(|&byte| byte == b'#').count();
    ((1..=6).contains(&level) && line[level..].starts_with(' ')).then_some(level)
}

fn underline_level(line: &str) -> Option<usize> {
    let is_all = |mark| line.len() >= 3 && line.trim_end().bytes().all(|byte| byte == mark);
    [b'=', b'-'].into_iter().position(is_all).map(|level| level + 1)
}

/// The headings that are open, outermost first, each with its level.
#[derive(Default)]
struct Outline(Vec<(usize, usize)>);

impl Outline {
    fn open(&mut self, passages: &mut Passages<'_>, start: usize, level: usize) {
        self.0.retain(|&(outer, _)| outer < level);
        let heading = Unit {
            start,
            parent: self.parent(),
            is_heading: true,
            prior: 0.55 - 0.05 * level as f32,
            pattern: None,
        };
        self.0.push((level, passages.push(heading)));
    }

    fn parent(&self) -> Option<usize> {
        self.0.last().map(|&(_, unit)| unit)
    }
}

pub fn read(text: &str) -> Passages<'_> {
    let (mut passages, mut outline) = (Passages::new(text, manner()), Outline::default());
    let (mut is_fenced, mut is_paragraph, mut table_header) = (false, false, None);
    passages.read_lines(
        |passages, Line { start, whole, text: line, opens_file, follows_blank }| {
            if opens_file {
                (outline, is_fenced) = (Outline::default(), false);
            }
            let (trimmed, next) = (
                line.trim_start(),
                lines(&text[start + whole.len()..]).next().map_or("", |(_, next)| next.trim_end()),
            );
            let is_fence = trimmed.starts_with("```") || trimmed.starts_with("~~~");
            let is_row = !is_fenced && trimmed.starts_with('|');
            let is_item = trimmed
                .trim_start_matches(|c: char| c.is_ascii_digit())
                .split_once(' ')
                .is_some_and(|(mark, _)| ["-", "*", "+", ".", ")"].contains(&mark));
            let level = heading_level(line)
                .or(underline_level(next).filter(|_| follows_blank && line.len() < 120))
                .filter(|_| !is_fenced);
            let follows_heading = passages.units.last().is_some_and(|last| last.is_heading);
            let starts_unit = match is_fenced {
                true => {
                    !is_fence
                        && passages.open_bytes(start)
                            > if follows_blank { BLOCK_BYTES / 2 } else { BLOCK_BYTES }
                }
                false if is_row => {
                    !trimmed.contains("---")
                        && (table_header.is_none()
                            || follows_blank
                            || follows_heading
                            || passages.open_bytes(start) > SENTENCE_BYTES)
                }
                false if underline_level(line).is_some() && !follows_blank => false,
                false => {
                    opens_file
                        || follows_heading
                        || level.is_some()
                        || ((follows_blank || is_item || is_fence)
                            && passages.open_bytes(start) > SENTENCE_BYTES / 2)
                }
            };
            is_fenced ^= is_fence;
            if !starts_unit {
                return;
            }
            if std::mem::replace(&mut is_paragraph, !is_fenced && !is_row && level.is_none()) {
                passages.split_last(start, SENTENCE_BYTES);
            }
            table_header = table_header.filter(|_| is_row && !follows_blank);
            if let Some(level) = level {
                return outline.open(passages, start, level);
            }
            let (parent, is_heading) =
                (table_header.or(outline.parent()), is_row && table_header.is_none());
            let prior = if follows_heading { 0.2 } else { 0.1 * f32::from(follows_blank) };
            let unit = passages.push(Unit { start, parent, is_heading, prior, pattern: None });
            table_header = table_header.or(is_heading.then_some(unit));
        },
    );
    if is_paragraph {
        passages.split_last(text.len(), SENTENCE_BYTES);
    }
    passages
}

/// Cuts before each block, so that text comes apart from the scripts and menus around it.
pub fn read_html(text: &str) -> Passages<'_> {
    static BLOCK: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?i-u)<(?:(h[1-6])|p|li|tr|div|pre|dt|dd|title|meta|link|script|style|svg|nav|footer|section|table|ul|/script|/style|/svg)[\s>]").ok()
    });
    let (mut passages, mut outline) = (Passages::new(text, manner()), Outline::default());
    passages.push(Unit::default());
    for tag in BLOCK.iter().flat_map(|block| block.find_iter(text)) {
        let (start, name) = (tag.start(), tag.as_str()[1..].to_ascii_lowercase());
        let level = name
            .strip_prefix('h')
            .and_then(|rest| rest[..1].parse().ok())
            .or(name.starts_with("title").then_some(0));
        passages.split_last(start, BLOCK_BYTES);
        match level {
            Some(level) => outline.open(&mut passages, start, level),
            None if passages.open_bytes(start) < SENTENCE_BYTES
                && passages.units.last().is_some_and(|last| !last.is_heading) => {}
            None => {
                let is_paragraph = name.starts_with("p>") || name.starts_with("p ");
                let prior = if is_paragraph {
                    0.25 + 3.0 / (8.0 + (passages.units.len() as f32).sqrt())
                } else {
                    0.0
                };
                passages.push(Unit { start, parent: outline.parent(), prior, ..Unit::default() });
            }
        }
    }
    passages.split_last(text.len(), BLOCK_BYTES);
    passages
}
