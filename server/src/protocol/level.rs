//! The severity of a log message.

use serde::{Deserialize, Serialize};

use super::Json;

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

impl From<Level> for Json {
    fn from(level: Level) -> Self {
        serde_json::json!(level).into()
    }
}
