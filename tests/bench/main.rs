//! Measures the hub binary, between closed-loop clients and a stdio server.
//!
//!     cargo bench -p scp-tests [-- PART-OF-A-CASE-NAME]

#![allow(clippy::print_stdout, reason = "the table is the benchmark's output")]

mod cases;
mod client;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use cases::Case;
use client::Client;
use futures_util::future::try_join_all;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

const ROUNDS: usize = 3;
const WARM_UP: Duration = Duration::from_millis(700);
const ROUND: Duration = Duration::from_secs(2);

const KEYWORDS: &str = "filter.relevance_engine = 'bm25'\ntool_index.engine = 'bm25'\n";

struct Hub {
    process: Child,
    address: String,
    _folder: tempfile::TempDir,
}

impl Hub {
    async fn start(case: &Case) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let fixture = serde_json::json!(env!("CARGO_BIN_EXE_fixture"));
        let engines = if case.has_model { "" } else { KEYWORDS };
        std::fs::write(
            folder.path().join("scp.toml"),
            format!("{engines}[[servers]]\nname = 'fx'\ncommand = {fixture}"),
        )?;
        let mut process = Command::new(env!("CARGO_BIN_EXE_hub"))
            .args(["--config", "scp.toml", "--port", "0", "--admin-port", "0"])
            .current_dir(&folder)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let mut banner = BufReader::new(process.stdout.take().context("no output")?).lines();
        let mut next_address = || {
            let line = banner.next().context("the hub didn't start")??;
            anyhow::Ok(line.split('/').nth(2).unwrap_or_default().to_owned())
        };
        let (address, admin) = (next_address()?, next_address()?);
        let hub = Self { process, address, _folder: folder };
        // Loading the model is no part of a call's cost.
        let client = reqwest::Client::builder().no_proxy().build()?;
        while !client.get(format!("http://{admin}/ready")).send().await?.status().is_success() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(hub)
    }

    /// Returns the hub's user plus system time, and its resident bytes. Its children don't count.
    fn usage(&self) -> Result<(Duration, u64)> {
        let (pid, mut system) = (Pid::from_u32(self.process.id()), System::new()?);
        let wanted = ProcessRefreshKind::nothing().with_cpu().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, wanted);
        let process = system.process(pid).context("the hub is gone")?;
        Ok((Duration::from_millis(process.accumulated_cpu_time()), process.memory()))
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let wanted =
        std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    println!("| Case | Clients | Calls/s | p50 µs | p99 µs | Hub CPU µs a call | Resident MB |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for case in cases::all().iter().filter(|case| case.name.contains(&wanted)) {
        let figures = measure(case).await.with_context(|| case.name.clone())?;
        let [rate, p50, p99, cpu, resident] = figures;
        println!(
            "| {} | {} | {rate:.0} | {p50:.0} | {p99:.0} | {cpu:.1} | {resident:.0} |",
            case.name, case.clients
        );
    }
    Ok(())
}

/// Returns the median of each figure over the rounds, on a hub of the case's own.
async fn measure(case: &Case) -> Result<[f64; 5]> {
    let hub = Hub::start(case).await?;
    let mut clients =
        try_join_all((0..case.clients).map(|_| Client::connect(&hub.address, case))).await?;
    run(&mut clients, WARM_UP).await?;
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let ((cpu_before, _), started) = (hub.usage()?, Instant::now());
        let mut latencies = run(&mut clients, ROUND).await?;
        let (elapsed, (cpu, resident)) = (started.elapsed(), hub.usage()?);
        latencies.sort();
        let (calls, micros) = (latencies.len(), |time: Duration| time.as_secs_f64() * 1e6);
        rounds.push([
            calls as f64 / elapsed.as_secs_f64(),
            micros(latencies[calls / 2]),
            micros(latencies[calls * 99 / 100]),
            micros(cpu - cpu_before) / calls as f64,
            resident as f64 / 1e6,
        ]);
    }
    Ok(std::array::from_fn(|figure| {
        rounds.sort_by(|a, b| a[figure].total_cmp(&b[figure]));
        rounds[ROUNDS / 2][figure]
    }))
}

/// Has each client call, one call at a time, for `time`. Any wrong reply is an error.
async fn run(clients: &mut [Client<'_>], time: Duration) -> Result<Vec<Duration>> {
    let deadline = Instant::now() + time;
    let calling = try_join_all(clients.iter_mut().map(async |client| {
        let mut latencies = Vec::new();
        while Instant::now() < deadline {
            latencies.push(client.checked_call().await?);
        }
        anyhow::Ok(latencies)
    }));
    Ok(tokio::time::timeout(time + Duration::from_secs(60), calling).await??.concat())
}
