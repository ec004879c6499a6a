//! The modes that tell how the servers are doing, as far as the caller can see them.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::find::is_called;
use super::{Errand, Fault, Outcome};
use crate::caller::Subject;
use crate::catalog::{Counter, Member, Origin, Stats, Tool};
use crate::dispatch::gate;
use crate::protocol::clipped;

/// A server with those of its tools that the caller can see.
type Visible = (Member, Vec<Arc<Tool>>);

impl Errand<'_> {
    pub(super) async fn status(&self) -> Result<Outcome, Fault> {
        let (servers, is_one) =
            (self.servers()?, self.arguments.text("upstream_filter")?.is_some());
        let status = async |(member, tools): &Visible| {
            let upstream = member.server.provider.upstream();
            let ping = match upstream {
                Some(upstream) => upstream.ping().await,
                None => None,
            };
            let left_out = Some(&member.offer.left_out)
                .filter(|all| !all.is_empty() && self.caller().filters.hides_nothing());
            without_nulls(json!({
                "name": member.server.name,
                "state": member.health,
                "tools": tools.len(),
                "description": Some(&member.server.description).filter(|text| !text.is_empty()),
                "instructions": Some(&member.offer.instructions).filter(|text| is_one && !text.is_empty()),
                "error": member.failure.as_deref().map(|cause| clipped(cause, 400)),
                "left_out": left_out,
                "ping_ms": ping.map(|ping| milliseconds(ping.as_micros() as f64)),
                "circuit": upstream.filter(|upstream| upstream.is_circuit_open()).map(|_| "open"),
                "cache": upstream.and_then(|upstream| upstream.cache_stats()),
            }))
        };
        let report =
            json!({ "servers": join_all(servers.iter().map(&status).collect::<Vec<_>>()).await });
        Ok(Outcome::text(report.to_string(), mentions(&servers)))
    }

    pub(super) fn metrics(&self) -> Result<Outcome, Fault> {
        let servers = self.servers()?;
        let of_server = |(member, tools): &Visible| {
            let (upstream, mut figures) = (member.server.provider.upstream(), figures(tools));
            figures["name"] = json!(member.server.name);
            figures["rate_limited"] = json!(upstream.map(|upstream| upstream.rate_limited()));
            figures["cache"] = json!(upstream.and_then(|upstream| upstream.cache_stats()));
            (figures["calls"] != 0).then(|| without_nulls(figures))
        };
        let is_counted = |tool: &&Arc<Tool>| tool.server.origin != Origin::Hub;
        let all: Vec<_> = gate::visible_tools(&self.hub.catalog.current(), self.caller())
            .filter(is_counted)
            .cloned()
            .collect();
        let report = json!({ "all": without_nulls(figures(&all)), "servers": servers.iter().filter_map(of_server).collect::<Vec<_>>() });
        Ok(Outcome::text(report.to_string(), mentions(&servers)))
    }

    /// Returns the servers that were asked about.
    fn servers(&self) -> Result<Vec<Visible>, String> {
        let (wanted, catalog) =
            (self.arguments.text("upstream_filter")?, self.hub.catalog.current());
        let mut tools = BTreeMap::<&str, Vec<_>>::new();
        gate::visible_tools(&catalog, self.caller())
            .for_each(|tool| tools.entry(&tool.server.name).or_default().push(tool.clone()));
        let members = gate::visible_servers(&catalog, self.caller()).map(|(member, _)| member);
        let members = members.filter(|member| {
            wanted.as_ref().is_none_or(|wanted| is_called(&member.server, wanted))
        });
        Ok(members
            .map(|member| (member.clone(), tools.remove(&*member.server.name).unwrap_or_default()))
            .collect())
    }
}

fn figures(tools: &[Arc<Tool>]) -> Value {
    let sum = |counter: fn(&Stats) -> &Counter| {
        tools.iter().map(|tool| counter(&tool.stats).get()).sum::<u64>()
    };
    let (calls, received) = (sum(|stats| &stats.calls), sum(|stats| &stats.tokens_received));
    let (delivered, fetched) =
        (sum(|stats| &stats.tokens_delivered), sum(|stats| &stats.tokens_fetched_later));
    json!({
        "calls": calls,
        "errors": sum(|stats| &stats.errors),
        "mean_ms": (calls > 0).then(|| milliseconds(sum(|stats| &stats.microseconds) as f64 / calls as f64)),
        "tokens_received": received,
        "tokens_delivered": delivered,
        "tokens_fetched_later": fetched,
        "tokens_saved": received.checked_signed_diff(delivered + fetched),
    })
}

fn mentions(servers: &[Visible]) -> Vec<Subject> {
    let subject = |(member, tools): &Visible| {
        tools.first().map_or(&member.resources_subject, |tool| &tool.subject).clone()
    };
    servers.iter().map(subject).collect()
}

fn milliseconds(microseconds: f64) -> f64 {
    (microseconds / 10.0).round() / 100.0
}

fn without_nulls(mut report: Value) -> Value {
    report
        .as_object_mut()
        .into_iter()
        .for_each(|members| members.retain(|_, value| !value.is_null()));
    report
}
