use scp_hub::{backend, tool};

/// Docs.
#[tool]
fn not_async() {}

#[tool]
async fn undocumented() {}

/// Docs.
#[tool(kind = mutation)]
async fn unknown_kind() {}

/// Docs.
#[tool(kind = query, read_only)]
async fn contradictory() {}

/// Docs.
#[tool(name = "has space")]
async fn bad_name() {}

/// Docs.
#[tool(group = "a", group = "b")]
async fn repeated_option() {}

/// Docs.
#[tool]
async fn borrowed(_: &str) {}

/// Docs.
#[tool]
async fn generic<T>(_: T) {}

#[backend(kind = query)]
fn unknown_option() {}

#[tool]
struct NotAFunction;

fn main() {}
