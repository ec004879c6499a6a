//! Turns whatever a registered function returns into a result.
//!
//! A `Result` is itself `Serialize`, so traits alone can't tell the cases apart. Method lookup can:
//! it prefers an inherent method, for the special type, to a trait's, for all others.

use std::fmt::Display;

use serde::Serialize;

use crate::protocol::ToolResult;

#[doc(hidden)]
pub struct Returned<T>(pub T);

impl<T, E> Returned<Result<T, E>> {
    pub fn settle(self) -> Result<T, String>
    where
        E: Display,
    {
        self.0.map_err(|error| format!("{error:#}"))
    }
}

#[doc(hidden)]
pub trait Infallible<T> {
    fn settle(self) -> Result<T, String>;
}

impl<T> Infallible<T> for Returned<T> {
    fn settle(self) -> Result<T, String> {
        Ok(self.0)
    }
}

impl Returned<ToolResult> {
    pub fn into_result(self) -> Result<ToolResult, String> {
        Ok(self.0)
    }
}

impl Returned<String> {
    pub fn into_result(self) -> Result<ToolResult, String> {
        Ok(ToolResult::text(self.0))
    }
}

impl Returned<()> {
    pub fn into_result(self) -> Result<ToolResult, String> {
        Ok(ToolResult::text("Done."))
    }
}

#[doc(hidden)]
pub trait Serialized<T> {
    fn into_result(self) -> Result<ToolResult, String>
    where
        T: Serialize;
}

impl<T> Serialized<T> for Returned<T> {
    fn into_result(self) -> Result<ToolResult, String>
    where
        T: Serialize,
    {
        let json = serde_json::to_string(&self.0)
            .map_err(|error| format!("The tool ran, but its result isn't JSON: {error}"))?;
        let text = scp_filter::json::string(&json).map(|text| text.into_owned());
        Ok(ToolResult::text(text.unwrap_or(json)))
    }
}
