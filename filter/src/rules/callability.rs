//! Rules on argument values.

use std::collections::{BTreeMap, HashSet};
use std::str::FromStr;

use unicase::UniCase;

use super::literal::Literal;
use super::{Globs, RuleError};
use crate::json::{self, Members};

type ListedValues = BTreeMap<String, Values>;

#[derive(Clone, Debug, Default)]
struct Values {
    as_written: Vec<Literal>,
    /// Those, and what the strings among them spell: denying `"7"` denies `7`.
    in_any_spelling: Vec<Literal>,
}

impl Values {
    fn add(&mut self, values: Vec<Literal>) {
        self.in_any_spelling
            .extend(values.iter().cloned().chain(values.iter().filter_map(Literal::spelt)));
        self.as_written.extend(values);
    }
}

/// Lists of argument values by tool, parsed from `{"tool glob": {"argument": [values]}}`.
///
/// Several objects may follow each other with commas between, as HTTP joins repeated headers.
/// Values for the same glob and argument are merged.
#[derive(Clone, Debug, Default)]
pub struct ArgumentRules(Vec<Rule>);

#[derive(Clone, Debug)]
struct Rule {
    pattern: String,
    globs: Globs,
    listed: ListedValues,
}

impl ArgumentRules {
    /// Whether there are no rules.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn for_tool(&self, tool: &str, pattern_start: &str) -> Vec<(&String, &Values)> {
        let applies =
            |rule: &&Rule| rule.pattern.starts_with(pattern_start) && rule.globs.matches(tool);
        self.0.iter().filter(applies).flat_map(|rule| &rule.listed).collect()
    }
}

impl FromStr for ArgumentRules {
    type Err = RuleError;

    fn from_str(text: &str) -> Result<Self, RuleError> {
        let list = format!("[{text}]");
        let objects: Vec<Members> = serde_json::from_str(&list)
            .map_err(|error| RuleError::Shape(format!("not a JSON object: {error}")))?;
        let mut by_glob = BTreeMap::<_, ListedValues>::new();
        for (glob, arguments) in objects.into_iter().flat_map(|object| object.0) {
            let arguments = json::members(arguments)
                .filter(|arguments| !arguments.is_empty())
                .ok_or_else(|| RuleError::Shape(format!("{glob:?} names no argument")))?;
            let listed = by_glob.entry(glob).or_default();
            for (argument, values) in arguments {
                let values = json::elements(values)
                    .and_then(|values| {
                        values.into_iter().map(Literal::parse).collect::<Option<Vec<_>>>()
                    })
                    .ok_or_else(|| {
                        RuleError::Shape(format!("{argument:?} has no list of values"))
                    })?;
                listed.entry(argument.into_owned()).or_default().add(values);
            }
        }
        let rules = by_glob.into_iter().map(|(glob, listed)| match glob.parse::<Globs>()? {
            globs if globs.is_empty() => Err(RuleError::Shape("a tool glob is empty".into())),
            globs => Ok(Rule { pattern: glob.into_owned(), globs, listed }),
        });
        rules.collect::<Result<_, _>>().map(Self)
    }
}

/// With which arguments a client may call tools. Deny wins.
#[derive(Clone, Debug, Default)]
pub struct Callability {
    /// A matching tool needs every listed argument, each with a listed value.
    pub allow: ArgumentRules,
    /// A matching tool is refused if any listed argument has a listed value.
    pub deny: ArgumentRules,
}

/// Why a call's arguments were refused.
#[derive(Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// A deny rule lists the argument's value.
    #[error("this value of {0:?} is denied")]
    Denied(String),
    /// An allow rule doesn't list the argument's value.
    #[error("this value of {0:?} is not allowed")]
    NotAllowed(String),
    /// An allow rule lists an argument that the call lacks.
    #[error("{0:?} must be given, with an allowed value")]
    Missing(String),
    /// The hub and the backend might read different values.
    #[error("the arguments have a duplicate key or are too deeply nested to check")]
    Ambiguous,
}

impl Callability {
    /// Checks the `arguments`, a JSON object, of a call to the tool with the canonical name `tool`.
    pub fn check(&self, tool: &str, arguments: &str) -> Result<(), Refusal> {
        self.check_sparing(tool, arguments, "")
    }

    /// Checks a call, but spares it the allow rules whose globs don't start with `pattern_start`.
    pub fn check_sparing(
        &self,
        tool: &str,
        arguments: &str,
        pattern_start: &str,
    ) -> Result<(), Refusal> {
        let (allowed, denied) =
            (self.allow.for_tool(tool, pattern_start), self.deny.for_tool(tool, ""));
        if allowed.is_empty() && denied.is_empty() {
            return Ok(());
        }
        let arguments = json::members(arguments).ok_or(Refusal::Ambiguous)?;
        let mut keys = HashSet::new();
        if !arguments.iter().all(|(key, _)| keys.insert(&**key)) {
            return Err(Refusal::Ambiguous);
        }
        // Go servers match keys in any case, so `Path` may reach them as `path`.
        let values_of = |name: &str| {
            let spellings =
                arguments.iter().filter(|(key, _)| UniCase::new(key) == UniCase::new(name));
            let values =
                spellings.map(|(_, value)| Literal::parse(value).ok_or(Refusal::Ambiguous));
            values.collect::<Result<Vec<_>, _>>()
        };
        for (name, listed) in denied {
            for value in values_of(name)? {
                if value.could_mean(&listed.in_any_spelling).ok_or(Refusal::Ambiguous)? {
                    return Err(Refusal::Denied(name.clone()));
                }
            }
        }
        for (name, listed) in allowed {
            if !keys.contains(name.as_str()) {
                return Err(Refusal::Missing(name.clone()));
            }
            if !values_of(name)?.iter().all(|value| listed.as_written.contains(value)) {
                return Err(Refusal::NotAllowed(name.clone()));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(allow: &str, deny: &str) -> Callability {
        Callability { allow: allow.parse().unwrap(), deny: deny.parse().unwrap() }
    }

    #[test]
    fn allow_needs_every_listed_argument_with_a_listed_value() {
        let rules = rules(r#"{"db__*": {"table": ["a", "b"], "limit": [5]}}"#, "");
        let check = |arguments| rules.check("db__read", arguments);
        assert_eq!(check(r#"{"table": "\u0061", "limit": 0.50e1, "other": 1}"#), Ok(()));
        assert_eq!(check(r#"{"table": "a"}"#), Err(Refusal::Missing("limit".into())));
        for arguments in [
            r#"{"table": "c", "limit": 5}"#,
            r#"{"table": ["a"], "limit": 5}"#,
            r#"{"table": "a", "Table": "c", "limit": 5}"#,
        ] {
            assert_eq!(check(arguments), Err(Refusal::NotAllowed("table".into())), "{arguments}");
        }
        assert_eq!(rules.check("fs__read", r#"{"a": 1, "a": 2}"#), Ok(()));
    }

    #[test]
    fn deny_catches_every_spelling_of_a_value() {
        let rules = rules("", r#"{"*": {"id": [5, "7", true]}}"#);
        let check = |value| rules.check("t", &format!(r#"{{"id": {value}}}"#));
        for value in [
            "5",
            "5.0",
            "50e-1",
            r#""5""#,
            r#"" 05.0""#,
            "[1, [5]]",
            r#"["5"]"#,
            r#""[5]""#,
            "7",
            r#""true""#,
            "5.00000000000000000001",
        ] {
            assert_eq!(check(value), Err(Refusal::Denied("id".into())), "{value}");
        }
        for value in [
            "55",
            "-5",
            "0.5",
            "500",
            r#""5a""#,
            r#""12e345678901234567890123""#,
            r#""""#,
            "null",
            "[]",
        ] {
            assert_eq!(check(value), Ok(()), "{value}");
        }
        assert_eq!(rules.check("t", r#"{"ID": 5}"#), Err(Refusal::Denied("id".into())));
    }

    #[test]
    fn a_value_wrapped_too_deeply_is_refused() {
        let rules = rules("", r#"{"*": {"id": [5]}}"#);
        let bracketed = format!(r#""{}5{}""#, "[".repeat(40), "]".repeat(40));
        let quote = |json: String, _| {
            format!(r#""{}""#, json.replace('\\', r"\u005c").replace('"', r"\u0022"))
        };
        for value in [bracketed, (0..200).fold("5".to_owned(), quote)] {
            assert_eq!(rules.check("t", &format!(r#"{{"id": {value}}}"#)), Err(Refusal::Ambiguous));
        }
    }

    #[test]
    fn large_integers_compare_exactly() {
        let rules = rules(r#"{"t": {"id": [90071992547409930000001]}}"#, "");
        assert!(rules.check("t", r#"{"id": 90071992547409930000001}"#).is_ok());
        assert!(rules.check("t", r#"{"id": 90071992547409930000002}"#).is_err());
    }

    #[test]
    fn deny_wins_and_duplicate_keys_are_refused() {
        let rules = rules(r#"{"t": {"id": [1]}}, {"t": {"id": [2, 3]}}"#, r#"{"t": {"id": [3]}}"#);
        assert_eq!(rules.check("t", r#"{"id": 2}"#), Ok(()));
        assert_eq!(rules.check("t", r#"{"id": 3}"#), Err(Refusal::Denied("id".into())));
        assert_eq!(rules.check("t", r#"{"id": 1, "\u0069d": 1}"#), Err(Refusal::Ambiguous));
        assert_eq!(rules.check("t", r#"{"id": {"a": 1, "a": 2}}"#), Err(Refusal::Ambiguous));
    }

    #[test]
    fn malformed_rules_are_errors() {
        for text in [
            "{",
            "[]",
            "null",
            r#"{"t": []}"#,
            r#"{"": {"a": [1]}}"#,
            r#"{"t": {}}"#,
            r#"{"t": {"a": 1}}"#,
            r#"{"t[": {"a": []}}"#,
        ] {
            assert!(text.parse::<ArgumentRules>().is_err(), "{text}");
        }
    }
}
