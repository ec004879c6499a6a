//! The embedded backend: read-only tools over one folder.

mod tree;

use std::fmt::Write;
use std::io;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use axum::extract::State;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use tree::{MAX_BYTES, Tree};

use super::local::{LocalTools, States};
use super::{Backend, BackendError, Context, ToolCall};
use crate::protocol::{Json, ToolResult};
use crate::tool;

/// A backend with the tools `read`, `list` and `grep`, confined to one folder.
///
/// It leaves out hidden and git-ignored files, and whatever a symlink would reach outside.
pub struct Files(LocalTools);

impl Files {
    /// Serves `folder`.
    pub fn open(folder: impl AsRef<Path>) -> io::Result<Self> {
        let mut states = States::new();
        states.insert(Arc::new(Tree::open(folder.as_ref())?));
        LocalTools::new(&["scp::files"], Arc::new(states)).map(Self).map_err(io::Error::other)
    }
}

#[async_trait]
impl Backend for Files {
    async fn tools(&self) -> Result<Vec<Json>, BackendError> {
        self.0.tools().await
    }

    async fn call(&self, call: ToolCall, context: Context) -> Result<ToolResult, BackendError> {
        self.0.call(call, context).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Read {
    /// The file, relative to the served folder.
    path: String,
}

/// Read a text file.
#[tool(group = "scp::files", read_only)]
async fn read(State(tree): State<Arc<Tree>>, Read { path }: Read) -> Result<String, String> {
    off_thread(move || {
        tree.read(&tree.resolve(&path)?).map_err(|error| format!("Can't read {path:?}: {error}"))
    })
    .await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    /// A folder. Default: the served folder.
    path: Option<String>,
    /// How many levels to list. Default: all.
    depth: Option<usize>,
}

/// List the files in a folder and below it, one path a line.
#[tool(group = "scp::files", read_only)]
async fn list(
    State(tree): State<Arc<Tree>>,
    context: Context,
    List { path, depth }: List,
) -> Result<String, String> {
    off_thread(move || {
        let start = tree.resolve(path.as_deref().unwrap_or_default())?;
        let mut listing = String::new();
        for entry in tree.walk(&start, depth).take_while(|_| !context.is_cancelled()) {
            add_line(&mut listing, format_args!("{entry}"))?;
        }
        Ok(if listing.is_empty() { "No files.".to_owned() } else { listing })
    })
    .await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Grep {
    /// A regular expression. Start it with (?i) to ignore case.
    pattern: String,
    /// A file or folder. Default: the served folder.
    path: Option<String>,
}

/// Search text files. Returns path:line:text for each matching line.
#[tool(group = "scp::files", read_only)]
async fn grep(
    State(tree): State<Arc<Tree>>,
    context: Context,
    Grep { pattern, path }: Grep,
) -> Result<String, String> {
    off_thread(move || {
        let regex = Regex::new(&pattern).map_err(|error| format!("Invalid pattern: {error}"))?;
        let start = tree.resolve(path.as_deref().unwrap_or_default())?;
        let mut matches = String::new();
        for entry in tree
            .walk(&start, None)
            .filter(|entry| entry.is_file())
            .take_while(|_| !context.is_cancelled())
        {
            match tree.read(&entry.path) {
                Ok(text) => {
                    let lines = text.trim_start_matches('\u{feff}').lines();
                    for (line, number) in lines.zip(1..).filter(|(line, _)| regex.is_match(line)) {
                        add_line(&mut matches, format_args!("{entry}:{number}:{line}"))?;
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::InvalidData && entry.path != start => {
                }
                Err(error) => {
                    add_line(&mut matches, format_args!("{entry}: not searched: {error}"))?
                }
            }
        }
        Ok(if matches.is_empty() { "No matches.".to_owned() } else { matches })
    })
    .await
}

fn add_line(output: &mut String, line: std::fmt::Arguments<'_>) -> Result<(), String> {
    writeln!(output, "{line}").map_err(|error| error.to_string())?;
    if output.len() > MAX_BYTES {
        return Err(format!(
            "The output is over {} MiB. Narrow the path or the pattern.",
            MAX_BYTES >> 20
        ));
    }
    Ok(())
}

async fn off_thread(
    work: impl FnOnce() -> Result<String, String> + Send + 'static,
) -> Result<String, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}
