//! The size that a result must keep to.

use serde::Deserialize;

/// A number of o200k tokens that is large enough to hold a notice and some text.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd)]
#[serde(try_from = "usize")]
pub struct Budget {
    tokens: usize,
    is_rationed: bool,
}

/// A budget below [`Budget::MIN`].
#[derive(Debug, thiserror::Error)]
#[error("a budget must be at least {} tokens, not {}", Budget::MIN.tokens, .0)]
pub struct BudgetTooSmall(usize);

impl Budget {
    /// The smallest budget. Below it, the notice would leave no room for text.
    pub const MIN: Self = Self { tokens: 100, is_rationed: false };

    /// Checks that `tokens` is a usable budget.
    pub const fn new(tokens: usize) -> Result<Self, BudgetTooSmall> {
        if tokens < Self::MIN.tokens {
            Err(BudgetTooSmall(tokens))
        } else {
            Ok(Self { tokens, ..Self::MIN })
        }
    }

    /// Returns a budget of `tokens`, or [`Budget::MIN`] if that is more.
    pub const fn at_least(tokens: usize) -> Self {
        if tokens < Self::MIN.tokens { Self::MIN } else { Self { tokens, ..Self::MIN } }
    }

    /// Lowers the budget to what a session has `left`. If that is less, notices will say why.
    pub fn rationed_to(self, left: Self) -> Self {
        if left.tokens < self.tokens { Self { is_rationed: true, ..left } } else { self }
    }

    pub(crate) const fn is_rationed(self) -> bool {
        self.is_rationed
    }

    /// Returns the number of tokens.
    pub const fn tokens(self) -> usize {
        self.tokens
    }

    /// Returns the most text worth trying to fit. Ordinary text has about four bytes a token; runs
    /// of one character have up to 128, and are slow to count.
    pub(crate) const fn bytes(self) -> usize {
        self.tokens.saturating_mul(8)
    }
}

impl TryFrom<usize> for Budget {
    type Error = BudgetTooSmall;

    fn try_from(tokens: usize) -> Result<Self, BudgetTooSmall> {
        Self::new(tokens)
    }
}
