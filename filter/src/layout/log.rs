//! Logs and the output of tests and builds, and any other text that is just lines.

use std::borrow::Cow;
use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;

use super::passages::{Line, Manner, Passages, Unit};
use super::trouble::{HINT, is_summary, severity};
use super::{Kind, Layout};

/// Each further line of one pattern is worth this much of the one before.
pub const REPEAT_DECAY: f32 = 0.5;
pub const KIND_DECAY: f32 = 0.85;

const LOG_NEARNESS: f32 = 0.4;
const LOG_FURTHER: f32 = 0.7;
const LOG_PULL_BEFORE: f32 = 0.4;
const LOG_PULL_AFTER: f32 = 0.6;

/// What a failure's worth falls by from line to line, over its message and its stack trace.
const TRACE_DECAY: f32 = 0.78;
const LINE_BEFORE_SHARE: f32 = 0.6;

/// The share of a failure's worth that depends on how near the end it is: a run stops at its cause.
const LATENESS_SHARE: f32 = 0.45;

const SUMMARY_PRIOR: f32 = 0.85;
const TAIL_PRIOR: f32 = 0.55;
const RARE_PRIOR: f32 = 0.12;

/// How much a failure loses for each tenfold of lines like it.
const COMMONNESS_PENALTY: f32 = 0.35;

pub fn is_log_line(line: &str) -> bool {
    static STAMP: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?-u)^[ -~]{0,30}?(?:\d\d:\d\d:\d\d|\b(?:INFO|DEBUG|WARN|WARNING|ERROR|TRACE)\b)|\x1b\[|\.\.\. ok$|\bPASSED\b|^\s+at [!-~]+ ?\(").ok()
    });
    STAMP.as_ref().is_some_and(|stamp| stamp.is_match(line))
}

/// Removes the codes that steer a terminal, and ends a redrawn line as any other.
pub fn without_colours(text: &str) -> Cow<'_, str> {
    static CODE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[(][A-Z0-9]|[78=>M])").ok());
    if !text.contains('\x1b') && !text.ends_with('\r') {
        return text.into();
    }
    let plain = CODE.as_ref().map_or(text.into(), |code| code.replace_all(text, ""));
    plain.strip_suffix('\r').map_or_else(|| plain.to_string(), |line| format!("{line}\n")).into()
}

pub fn read(text: &str) -> Passages<'_> {
    let manner = Manner {
        kind: Kind::Log,
        nearness: (LOG_NEARNESS, LOG_FURTHER),
        pull: (LOG_PULL_BEFORE, LOG_PULL_AFTER),
    };
    let mut passages = Passages::new(text, manner);
    passages.read_lines(|passages, Line { start, whole, .. }| {
        passages.push(Unit { start, pattern: Some(patterns_of(whole)), ..Unit::default() });
    });
    passages
}

/// Returns a line without the time at its start.
pub fn after_time(line: &str) -> &str {
    let opening = &line[..line.floor_char_boundary(48)];
    let is_time = |word: &&str| {
        word.matches(':').count() >= 2 && word.bytes().filter(u8::is_ascii_digit).count() >= 6
    };
    let time = opening.split(' ').rfind(is_time).and_then(|time| line.split_once(time));
    time.map_or(line, |(_, message)| message)
}

/// The first leaves out each run of letters and digits that has a digit: times, counts, ids and
/// hashes. The second leaves out paths and addresses too.
fn patterns_of(line: &str) -> [u64; 2] {
    let mix =
        |hash: u64, value: u64| (hash.rotate_left(5) ^ value).wrapping_mul(0x517c_c1b7_2722_0a95);
    let ([mut close, mut loose, mut run, mut word], mut has_digit, mut is_path) =
        ([0u64; 4], false, false);
    for byte in line.bytes().chain([b' ']) {
        if byte.is_ascii_alphanumeric() || !byte.is_ascii() {
            (run, has_digit) =
                (run.rotate_left(7) ^ u64::from(byte), has_digit || byte.is_ascii_digit());
            continue;
        }
        if run != 0 && !has_digit {
            (close, word) = (mix(close, run), mix(word, run));
        }
        (run, has_digit, is_path) = (0, false, is_path || byte == b'/');
        if byte == b' ' {
            loose = if is_path || word == 0 { loose } else { mix(loose, word) };
            (word, is_path) = (0, false);
        }
    }
    [close, loose]
}

/// Favours failures with what follows them, the summary, the last lines, and rare ones.
pub fn priors(log: &Passages<'_>) -> Vec<f32> {
    let count = log.units.len();
    let mut alike = HashMap::<_, f32>::default();
    let kind = |unit: usize| log.units[unit].pattern.map(|[_, loose]| loose);
    (0..count).for_each(|unit| *alike.entry(kind(unit)).or_default() += 1.0);
    let lateness =
        |unit: usize| 1.0 - LATENESS_SHARE * ((count - unit) as f32 / count as f32).sqrt();
    let is_redrawn = |unit: usize| log.source[log.span(unit)].ends_with('\r');

    let mut priors: Vec<_> = (0..count)
        .map(|unit| {
            let by_place =
                (TAIL_PRIOR * 6.0 / (5.0 + (count - unit) as f32)).max(0.5 / (1.0 + unit as f32));
            by_place
                .max(RARE_PRIOR * lateness(unit) / alike[&kind(unit)])
                .max(log.units[unit].prior)
        })
        .collect();
    // Lines of one pattern say the same, unless their numbers are counts of failures.
    let mut known = HashMap::<_, f32>::default();
    let (mut unit, mut from) = (0, 0);
    while let Some(hint) = HINT.as_ref().and_then(|hint| hint.find_at(log.source, from)) {
        unit +=
            log.units[unit..].iter().take_while(|later| later.start <= hint.start()).count() - 1;
        from = log.span(unit).end;
        let (pattern, line) = (log.units[unit].pattern, log.text(unit));
        let is_summary = is_summary(&line);
        let severity = if is_summary {
            severity(&line)
        } else {
            *known.entry(pattern).or_insert_with(|| severity(&line))
        };
        let rarity = if is_summary {
            1.0
        } else {
            1.0 / (1.0 + COMMONNESS_PENALTY * alike[&kind(unit)].log10())
        };
        let worth = severity * rarity * lateness(unit);
        let trace = std::iter::successors(Some(worth), |worth| Some(worth * TRACE_DECAY))
            .take_while(|&worth| worth > RARE_PRIOR);
        priors[unit..].iter_mut().zip(trace).for_each(|(prior, worth)| *prior = prior.max(worth));
        let before = &mut priors[unit.saturating_sub(1)];
        *before = before.max(LINE_BEFORE_SHARE * worth);
        if is_summary {
            priors[unit] =
                priors[unit].max(SUMMARY_PRIOR * lateness(unit).powi(3)) + 0.1 * severity;
        }
    }
    priors
        .into_iter()
        .enumerate()
        .map(|(unit, prior)| if is_redrawn(unit) { 0.0 } else { prior })
        .collect()
}
