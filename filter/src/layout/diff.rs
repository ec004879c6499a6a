//! Diffs and the output of grep: hunks and lines, under the names of their files.

use super::Kind;
use super::log::without_colours;
use super::passages::{Line, Manner, Passages, Unit};

/// A longer hunk is cut between lines.
const HUNK_BYTES: usize = 1200;

pub fn is_diff(text: &str) -> bool {
    let opening = without_colours(&text[..text.floor_char_boundary(16 << 10)]);
    let starts = ["diff ", "commit ", "From ", "--- ", "Index: "];
    opening.lines().take(4).any(|line| {
        starts.iter().any(|start| line.trim_start_matches('\u{feff}').starts_with(start))
    }) && opening.contains("\n+++ ")
        && opening.contains("\n@@ -")
}

pub fn is_grep_line(line: &str) -> bool {
    let is_numbered = |rest: &str| {
        rest.split([':', '-']).next().is_some_and(|number| number.parse::<u32>().is_ok())
    };
    let is_path = |path: &str| {
        !path.contains(' ')
            && path.contains(['.', '/'])
            && !path.starts_with(|c: char| c.is_ascii_digit() || c == '[')
    };
    // Lines around a match have dashes where it has colons.
    let first_word = line[..line.floor_char_boundary(200)].split(' ').next().unwrap_or_default();
    let is_context = |(at, _)| {
        let rest: &str = &first_word[at + 1..];
        is_path(&first_word[..at]) && is_numbered(rest) && rest.contains('-')
    };
    line == "--"
        || first_word.match_indices('-').any(is_context)
        || line.split_once(':').is_some_and(|(first, rest)| {
            (is_path(first) && !rest.starts_with(['/', ':']))
                || (is_numbered(line) && !is_numbered(rest) && !first.contains('-'))
        })
}

pub fn read(text: &str) -> Passages<'_> {
    let manner = Manner { kind: Kind::Diff, nearness: (0.2, 0.5), pull: (0.3, 0.3) };
    let mut passages = Passages::new(text, manner);
    let (mut commit, mut file, mut hunk, mut is_in_header) = (None, None, None, false);
    passages.read_lines(|passages, Line { start, whole, text: line, .. }| {
        let (line, next) = (without_colours(line), &text[start + whole.len()..]);
        let mut add = |parent, is_heading, prior| {
            Some(passages.push(Unit { start, parent, is_heading, prior, pattern: None }))
        };
        if line.starts_with("commit ") || line.starts_with("From ") {
            (commit, file, hunk) = (add(None, true, 0.6), None, None);
        } else if line.starts_with("diff ")
            || (!is_in_header && line.starts_with("--- ") && next.starts_with("+++ "))
        {
            (file, hunk, is_in_header) = (add(commit, true, 0.5), None, true);
        } else if line.starts_with("@@ -") {
            // Each file's first hunk comes before any file's second.
            let prior = if std::mem::take(&mut is_in_header) { 0.3 } else { 0.2 };
            let ahead = without_colours(&next[..next.floor_char_boundary(HUNK_BYTES)]);
            let is_long = HUNK_BYTES < next.len()
                && !["\n@@ -", "\ndiff ", "\ncommit "].iter().any(|end| ahead.contains(end));
            hunk = add(file, is_long, prior).filter(|_| is_long);
        } else if let Some(&last) =
            passages.units.last().filter(|last| last.is_heading || hunk.is_some() || file.is_none())
        {
            let parent = hunk.or(file).or(commit);
            if last.is_heading || passages.open_bytes(start) > HUNK_BYTES / 3 {
                let prior = if file.is_none() { 0.5 } else { 0.15 * f32::from(!is_in_header) };
                passages.push(Unit { start, parent, prior, ..Unit::default() });
            }
        } else if passages.units.is_empty() {
            passages.push(Unit::default());
        }
    });
    passages
}

/// Takes `path:number:text`, and the form in which each file's name stands above its lines.
pub fn read_grep(text: &str) -> Passages<'_> {
    let manner = Manner { kind: Kind::Grep, nearness: (0.1, 0.5), pull: (0.3, 0.3) };
    let (mut passages, mut file, mut last_path) = (Passages::new(text, manner), None, "");
    passages.read_lines(|passages, Line { start, text: line, follows_blank, .. }| {
        let path = line.split(':').next().unwrap_or_default();
        let is_bare = !line.contains(' ') && !line.starts_with(|c: char| c.is_ascii_digit());
        let is_heading = (follows_blank || is_bare) && !is_grep_line(line);
        // One line of each file says where the matches are.
        let is_news = std::mem::replace(&mut last_path, path) != path
            && !path.starts_with(|c: char| c.is_ascii_digit());
        let unit = passages.push(Unit {
            start,
            parent: file.filter(|_| !is_heading),
            is_heading,
            prior: if is_news { 0.4 } else { 0.1 },
            pattern: None,
        });
        file = is_heading.then_some(unit).or(file);
    });
    passages
}
