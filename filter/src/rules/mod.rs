//! Which tools a client sees, and with which arguments it may call them.
//!
//! Rules fail closed: one that can't be parsed, or could never match, is an error.

mod callability;
mod literal;
mod screen;
mod visibility;

pub use callability::{ArgumentRules, Callability, Refusal};
pub use screen::Patterns;
pub use visibility::{Globs, Visibility};

/// Why a rule can't be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RuleError {
    /// A glob is malformed.
    #[error(transparent)]
    Glob(#[from] globset::Error),
    /// A glob holds a character that no tool name has.
    #[error(
        "{glob:?} can never match: tool names have no {character:?}, and commas separate globs"
    )]
    Character {
        /// The glob as written.
        glob: String,
        /// Its first impossible character.
        character: char,
    },
    /// Argument rules don't have the expected shape.
    #[error(r#"{0}; expected {{"tool glob": {{"argument": [values]}}}}"#)]
    Shape(String),
}
