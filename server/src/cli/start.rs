//! `scp-hub start`.

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::process::ExitCode;

use anyhow::{Context, bail};
use axum::http::StatusCode;
use axum::serve::ListenerExt;
use clap::Args;
use tokio::net::TcpListener;

use super::{Sources, stop_signal};
use crate::transport::PATH;
use crate::{Auth, admin};

#[derive(Args)]
pub struct Start {
    #[command(flatten)]
    sources: Sources,
    /// The endpoint's port, instead of hub.listen_port (3100)
    #[arg(long)]
    port: Option<u16>,
    /// The admin port, instead of admin.port (3101)
    #[arg(long, value_name = "PORT")]
    admin_port: Option<u16>,
}

impl Start {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut config = self.sources.config()?;
        let (address, auth) =
            (config.hub.listen_address, config.hub.auth.choice().map_err(anyhow::Error::msg)?);
        if auth.is_none() && !address.is_loopback() {
            bail!(
                r#"hub.listen_address {address} lets other machines in: add [[hub.auth.profiles]], or write method = "none" under [hub.auth]"#
            );
        }
        let listener =
            bind(address, self.port.unwrap_or(config.hub.listen_port), "--port or hub.listen_port")
                .await?;
        let admin_listener = bind(
            config.admin.listen_address,
            self.admin_port.unwrap_or(config.admin.port),
            "--admin-port or admin.port",
        )
        .await?;
        let (endpoint, admin_endpoint) =
            (reachable(listener.local_addr()?), reachable(admin_listener.local_addr()?));
        config.hub.allowed_hosts.push(endpoint.to_string());

        if config.servers.is_empty() && self.sources.files.is_none() {
            tracing::warn!("the config has no [[servers]], so only the hub's own tools are served");
        }

        let stop = stop_signal()?;
        let patience = config.hub.shutdown_timeout_secs.0;
        let builder = self.sources.builder(config)?;
        let hub = if auth.is_none() { builder.auth(Auth::None) } else { builder }.build().await?;
        // A closed stdout is no reason not to serve.
        let _ = self.announce(endpoint, admin_endpoint, matches!(auth, Some(Auth::Tokens(_))));

        tokio::spawn(axum::serve(admin_listener, admin::router(hub.clone())).into_future());
        let app =
            hub.router().fallback((StatusCode::NOT_FOUND, format!("The MCP endpoint is {PATH}\n")));
        // Progress and its response are small writes in a row, which Nagle's algorithm would hold
        // back.
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let serving = axum::serve(listener, app).with_graceful_shutdown(hub.closing_on(stop));
        let out_of_patience = async {
            hub.endpoint.dispatcher.closing.cancelled().await;
            tracing::info!("finishing the calls in flight; press Ctrl-C again to stop now");
            let _ = tokio::time::timeout(patience, stop_signal()?).await;
            std::io::Result::Ok(())
        };
        let orderly = async {
            serving.await?;
            hub.shutdown().await;
            std::io::Result::Ok(())
        };
        tokio::select! {
            outcome = orderly => outcome?,
            outcome = out_of_patience => outcome?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn announce(
        &self,
        endpoint: SocketAddr,
        admin: SocketAddr,
        needs_token: bool,
    ) -> std::io::Result<()> {
        let url = format!("http://{endpoint}{PATH}");
        let token = if needs_token { r#" -H "Authorization: Bearer $SCP_TOKEN""# } else { "" };
        let request = match self.sources.files {
            Some(_) => r#""method":"tools/call","params":{"name":"files__list"}"#,
            None => r#""method":"tools/list""#,
        };
        writeln!(
            std::io::stdout(),
            "MCP endpoint: {url}\nHealth:       http://{admin}/health\nTry it:\n  curl {url}{token} -d '{{\"jsonrpc\":\"2.0\",\"id\":1,{request}}}'"
        )
    }
}

async fn bind(address: IpAddr, port: u16, setting: &str) -> anyhow::Result<TcpListener> {
    let address = SocketAddr::new(address, port);
    TcpListener::bind(address)
        .await
        .with_context(|| format!("can't listen on {address} (set another port with {setting})"))
}

fn reachable(bound: SocketAddr) -> SocketAddr {
    if bound.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, bound.port()).into() } else { bound }
}
