use scp_hub::{backend, tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Arguments {}

struct Opaque;

/// Docs.
#[tool]
async fn bad_parameter(_: Opaque) {}

/// Docs.
#[tool]
async fn two_argument_types(_: Arguments, _: Arguments) {}

/// Docs.
#[tool]
async fn bad_error() -> Result<String, Opaque> {
    Err(Opaque)
}

#[backend]
fn not_a_backend() -> Opaque {
    Opaque
}

fn main() {}
