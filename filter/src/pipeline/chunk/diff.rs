//! Recognises the lines of git's output at which a file's changes begin and end.

use super::MAX_PATH_BYTES;

pub fn file_opened_by(line: &str) -> Option<&str> {
    let names = line.strip_prefix("diff --git ")?.trim_end();
    let name = names.rsplit_once(" b/").map_or(names, |(_, new)| new);
    Some(&name[name.ceil_char_boundary(name.len().saturating_sub(MAX_PATH_BYTES))..])
}

/// In the output of `git log` or `git format-patch`.
pub fn opens_commit(line: &str) -> bool {
    line.starts_with("commit ") || line.starts_with("From ")
}
