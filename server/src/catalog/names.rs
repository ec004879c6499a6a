//! Gives each tool a name that every model API accepts.

use std::collections::{HashMap, HashSet};

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Model APIs allow 64, and clients add a prefix of their own.
const MAX_LENGTH: usize = 48;

/// `_` and six hex digits.
const SUFFIX_LENGTH: usize = 7;

/// A tool that wants a name.
pub struct Claim<'a> {
    pub server: &'a str,
    pub prefix: &'a str,
    pub tool: &'a str,
    /// The hub's and the app's own tools keep their names, whatever a backend lists.
    pub is_reserved: bool,
}

/// Returns a distinct name for each claim, whatever their order.
///
/// Of tools that want one name, the only one that needed no respelling keeps it. If there is no
/// such tool, all get a suffix, so that no server can take over another's calls.
pub fn assign(claims: &[Claim<'_>]) -> Vec<String> {
    let wishes: Vec<_> = claims.iter().map(Wish::of).collect();
    let mut ranks = HashMap::<&str, Vec<u8>>::new();
    for wish in &wishes {
        ranks.entry(&wish.name).or_default().push(wish.rank);
    }
    let is_granted = |wish: &Wish| {
        wish.name.len() <= MAX_LENGTH
            && ranks[&*wish.name].iter().filter(|&&rank| rank >= wish.rank).count() == 1
    };

    let mut names: Vec<_> = wishes.iter().map(|wish| wish.name.clone()).collect();
    let (granted, mut others): (Vec<_>, Vec<_>) =
        (0..claims.len()).partition(|&index| is_granted(&wishes[index]));
    let mut taken: HashSet<_> = granted.into_iter().map(|index| names[index].clone()).collect();
    others.sort_by_key(|&index| (claims[index].server, claims[index].tool));
    for index in others {
        let free = (0..)
            .map(|seed| suffixed(&names[index], &claims[index], seed))
            .find(|name| taken.insert(name.clone()));
        names[index] = free.unwrap_or_default();
    }
    names
}

struct Wish {
    name: String,
    rank: u8,
}

impl Wish {
    fn of(claim: &Claim<'_>) -> Self {
        let name = with_letter_first(claim.plain_name());
        Self { rank: u8::from(name == claim.joined()) + u8::from(claim.is_reserved), name }
    }
}

impl Claim<'_> {
    /// Returns the name without anything that the hub may have to add.
    pub fn plain_name(&self) -> String {
        respelt(&self.joined())
    }

    fn joined(&self) -> String {
        match self.prefix {
            "" => self.tool.to_owned(),
            prefix => format!("{prefix}__{}", self.tool),
        }
    }
}

/// Returns how the names of tools with this prefix begin.
pub fn beginning(prefix: &str) -> String {
    if prefix.is_empty() { String::new() } else { with_letter_first(respelt(prefix)) + "__" }
}

pub fn is_valid(name: &str) -> bool {
    name.len() <= MAX_LENGTH && with_letter_first(respelt(name)) == name
}

fn respelt(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn with_letter_first(name: String) -> String {
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("t{name}") }
}

fn suffixed(name: &str, claim: &Claim<'_>, seed: u64) -> String {
    let hash = xxh3_64_with_seed(format!("{}\0{}", claim.server, claim.tool).as_bytes(), seed);
    format!("{}_{:06x}", &name[..name.len().min(MAX_LENGTH - SUFFIX_LENGTH)], hash >> 40)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim<'a>(server: &'a str, prefix: &'a str, tool: &'a str) -> Claim<'a> {
        Claim { server, prefix, tool, is_reserved: server.is_empty() }
    }

    #[test]
    fn names_are_safe_distinct_and_independent_of_order() {
        let (long_a, long_b) = ("x".repeat(60) + "a", "x".repeat(60) + "b");
        let mut claims = vec![
            claim("fs", "fs", "read"),
            claim("fs", "fs", "get.user"),
            claim("fs", "fs", "get_user"),
            claim("1 é", "1 é", "a:b"),
            claim("", "", "scp_info"),
            claim("a", "", "scp_info"),
            claim("a", "", "search"),
            claim("b", "", "search"),
            claim("fs", "fs", &long_a),
            claim("fs", "fs", &long_b),
        ];
        let names = assign(&claims);
        assert_eq!(
            [0, 2, 3, 4].map(|index| &names[index]),
            ["fs__read", "fs__get_user", "t1____a_b", "scp_info"]
        );
        assert!(names[1].starts_with("fs__get_user_") && names[5].starts_with("scp_info_"));
        assert!(names[6].starts_with("search_") && names[7].starts_with("search_"));
        assert!(names.iter().all(|name| name.len() <= MAX_LENGTH));
        assert_eq!(names.iter().collect::<HashSet<_>>().len(), names.len());

        claims.reverse();
        assert!(assign(&claims).iter().rev().eq(&names));
    }
}
