//! Rules on tool names.

use std::str::FromStr;

use globset::{Glob, GlobSet};
use serde::Deserialize;

use super::RuleError;

/// A set of globs over tool names, parsed from a comma-separated list.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Globs(GlobSet);

impl Globs {
    /// Compiles each of `patterns`.
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<Self, RuleError> {
        let globs = patterns.into_iter().map(glob).collect::<Result<Vec<_>, _>>()?;
        Ok(Self(GlobSet::new(globs)?))
    }

    /// Whether there are no globs.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether any glob matches all of `name`.
    pub fn matches(&self, name: &str) -> bool {
        !self.is_empty() && self.0.is_match(name)
    }
}

fn glob(pattern: &str) -> Result<Glob, RuleError> {
    let possible = |c: char| c.is_ascii_alphanumeric() || "_-*?[]!^{},".contains(c);
    match pattern.chars().find(|&c| !possible(c)) {
        Some(character) => Err(RuleError::Character { glob: pattern.to_owned(), character }),
        None => Ok(Glob::new(pattern)?),
    }
}

impl FromStr for Globs {
    type Err = RuleError;

    fn from_str(list: &str) -> Result<Self, RuleError> {
        let mut braces = 0;
        let patterns = list.split(|c| {
            braces += i64::from(c == '{') - i64::from(c == '}');
            c == ',' && braces == 0
        });
        Self::new(patterns.map(str::trim).filter(|pattern| !pattern.is_empty()))
    }
}

impl TryFrom<Vec<String>> for Globs {
    type Error = RuleError;

    fn try_from(patterns: Vec<String>) -> Result<Self, RuleError> {
        Self::new(patterns.iter().map(String::as_str))
    }
}

/// Which tools exist for a client. Deny wins.
#[derive(Clone, Debug, Default)]
pub struct Visibility {
    /// If set, only matching tools are visible.
    pub allow: Option<Globs>,
    /// Matching tools are hidden.
    pub deny: Globs,
}

impl Visibility {
    /// Whether the tool with the canonical `name` is visible.
    pub fn shows(&self, name: &str) -> bool {
        !self.deny.matches(name) && self.allow.as_ref().is_none_or(|allow| allow.matches(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deny_wins_over_allow() {
        let rules = Visibility {
            allow: Some("fs__*, git__{log,diff},".parse().unwrap()),
            deny: "*write*".parse().unwrap(),
        };
        let names = ["fs__read", "git__diff", "fs__write_file", "git__push", "xfs__read"];
        assert_eq!(names.map(|name| rules.shows(name)), [true, true, false, false, false]);
    }

    #[test]
    fn a_glob_that_can_never_match_is_an_error() {
        for list in ["a b", "a;b", "\"a\"", "query:*", "fs.read", "a[", "{a,b"] {
            assert!(list.parse::<Globs>().is_err(), "{list}");
        }
    }
}
