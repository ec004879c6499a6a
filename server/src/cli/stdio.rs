//! `scp-hub stdio`.

use std::process::ExitCode;

use anyhow::bail;
use clap::Args;

use super::{Sources, relay, stop_signal, variable};
use crate::Auth;

/// It runs a hub of its own, from --config, --files or SCP_CONFIG. With SCP_ADDRESS instead, it
/// relays to the hub that runs there, with the token in SCP_TOKEN. SCP_MCP_* variables set filters.
#[derive(Args)]
pub struct Stdio {
    #[command(flatten)]
    sources: Sources,
}

impl Stdio {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let stop = stop_signal()?;
        match variable("SCP_ADDRESS").filter(|_| !self.sources.are_given()) {
            Some(_) if variable("SCP_CONFIG").is_some() => {
                bail!("both SCP_ADDRESS and SCP_CONFIG are set; keep one")
            }
            Some(address) => tokio::select! {
                outcome = relay::run(&address) => outcome?,
                () = stop => {}
            },
            None => self.serve(stop).await?,
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn serve(&self, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let hub = self.sources.private_hub(Auth::Stdio).await?;
        let outcome = tokio::select! {
            outcome = hub.serve_stdio() => outcome,
            () = stop => Ok(()),
        };
        hub.shutdown().await;
        Ok(outcome?)
    }
}
