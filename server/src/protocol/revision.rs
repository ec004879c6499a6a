//! The revisions of MCP.

use super::{Object, RpcError, meta};

/// A protocol revision. The newest is "modern", and the four before it are "legacy".
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Revision {
    V2024_11_05,
    V2025_03_26,
    V2025_06_18,
    V2025_11_25,
    V2026_07_28,
}

impl Revision {
    pub const MODERN: Self = Self::V2026_07_28;
    pub const NEWEST_LEGACY: Self = Self::V2025_11_25;
    /// What the specification assumes of a client that names no revision.
    pub const ASSUMED: Self = Self::V2025_03_26;

    const NEWEST_FIRST: [Self; 5] = [
        Self::V2026_07_28,
        Self::V2025_11_25,
        Self::V2025_06_18,
        Self::V2025_03_26,
        Self::V2024_11_05,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    pub fn names() -> [&'static str; 5] {
        Self::NEWEST_FIRST.map(Self::name)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::NEWEST_FIRST.into_iter().find(|revision| revision.name() == name)
    }

    pub fn is_modern(self) -> bool {
        self >= Self::MODERN
    }

    /// Returns the revision to answer an `initialize` with.
    pub fn negotiate(params: &Object) -> Self {
        let asked = params.text("protocolVersion").and_then(|name| Self::named(&name));
        asked.filter(|revision| !revision.is_modern()).unwrap_or(Self::NEWEST_LEGACY)
    }

    /// Checks the `_meta` that every modern request must have, and returns its revision.
    pub fn of_modern(request_meta: &Object) -> Result<Self, RpcError> {
        let missing =
            |key| RpcError::invalid_params(format!("params._meta lacks a valid \"{key}\""));
        let name = request_meta
            .text(meta::PROTOCOL_VERSION)
            .ok_or_else(|| missing(meta::PROTOCOL_VERSION))?;
        let revision = Self::named(&name).filter(|revision| revision.is_modern());
        let revision = revision.ok_or_else(|| RpcError::unsupported_version(&name))?;
        match request_meta.get(meta::CLIENT_CAPABILITIES) {
            Some(capabilities) if capabilities.is_object() => Ok(revision),
            _ => Err(missing(meta::CLIENT_CAPABILITIES)),
        }
    }
}
