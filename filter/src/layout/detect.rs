//! Tells what kind of text something is, from samples of its lines.

use super::lines::{content, lines};
use super::passages::Passages;
use super::{code, diff, log, prose};

const SAMPLES: usize = 6;
const SAMPLE_BYTES: usize = 3000;

pub fn reader_for(text: &str) -> fn(&str) -> Passages<'_> {
    let step = (text.len() / SAMPLES).max(SAMPLE_BYTES);
    let windows = (0..text.len())
        .step_by(step)
        .map(|at| &text[text.floor_char_boundary(at)..text.floor_char_boundary(at + SAMPLE_BYTES)]);
    let sample: Vec<_> = windows
        .flat_map(lines)
        .map(|(_, line)| content(line))
        .filter(|line| !line.trim().is_empty())
        .collect();
    let count = |holds: fn(&str) -> bool| sample.iter().filter(|line| holds(line)).count();
    let share = |holds| count(holds) as f32 / sample.len().max(1) as f32;
    let bytes = |holds: fn(&str) -> bool| {
        sample.iter().filter(|line| holds(line)).map(|line| line.len()).sum::<usize>()
    };
    let opening = text[..text.floor_char_boundary(1024)].to_ascii_lowercase();

    if diff::is_diff(text) {
        diff::read
    } else if share(diff::is_grep_line) > 0.7 {
        diff::read_grep
    } else if share(log::is_log_line) > 0.25 {
        log::read
    } else if opening.contains("<!doctype html")
        || opening.contains("<html")
        || (opening.contains("<div") && share(|line| line.trim_start().starts_with('<')) > 0.6)
    {
        prose::read_html
    } else if count(prose::is_markup) >= 3 && count(prose::is_markup) > count(code::is_signature) {
        prose::read
    } else if share(code::is_code) > 0.4 && count(code::is_signature) > 0 {
        code::read
    } else if share(code::is_yaml) > 0.7 {
        code::read_yaml
    } else if 10 * bytes(prose::is_prose) > 6 * bytes(|_| true) {
        prose::read
    } else if share(code::is_code) > 0.6 {
        code::read
    } else {
        log::read
    }
}
