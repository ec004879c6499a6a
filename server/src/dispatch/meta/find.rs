//! Finds tools: by a query, by filters, or by a name that may lack its server.

use std::sync::Arc;

use scp_filter::rules::Globs;

use super::{Errand, Fault, Outcome};
use crate::caller::Caller;
use crate::catalog::{Origin, Server, Tool};
use crate::dispatch::{Dispatcher, gate};
use crate::protocol::clipped;

const HITS_PER_PAGE: usize = 8;
const LINES_PER_PAGE: usize = 25;
const MAX_PAGE_SIZE: usize = 200;
const SUGGESTIONS: usize = 3;
const MAX_CANDIDATES: usize = 20;

impl Dispatcher {
    /// Takes a tool's name, an alias, or its server's own name for it if that is unique.
    pub(in crate::dispatch) async fn find_by_any_name(
        &self,
        caller: &Caller,
        name: &str,
        server: Option<&str>,
    ) -> Result<Arc<Tool>, String> {
        let is_there =
            |tool: &Arc<Tool>| server.is_none_or(|wanted| is_called(&tool.server, wanted));
        let exact = self.resolve(caller, name).await.ok();
        if let Some(tool) = exact.clone().filter(is_there) {
            return Ok(tool);
        }
        self.catalog.wake(None);
        self.catalog.settled(|_| false).await;
        let is_so_named = |tool: &&Arc<Tool>| *tool.definition.name == *name && is_there(tool);
        let mut found: Vec<_> = gate::visible_tools(&self.catalog.current(), caller)
            .filter(is_so_named)
            .cloned()
            .collect();
        let names = |tools: &[Arc<Tool>], most| {
            tools.iter().take(most).map(|tool| tool.name()).collect::<Vec<_>>().join(", ")
        };
        let name = clipped(name, 128);
        if found.len() > 1 {
            return Err(format!(
                "Several tools are called {name}. Use one of: {}",
                names(&found, MAX_CANDIDATES)
            ));
        }
        match (found.pop(), exact) {
            (Some(tool), _) => Ok(tool),
            (None, Some(tool)) => Err(format!(
                "{name} is on the server {}; leave out upstream_hint.",
                tool.server.name
            )),
            (None, None) => Err(
                match names(
                    &self.search.find(name, |tool| caller.filters.shows(&tool.subject)).await,
                    SUGGESTIONS,
                ) {
                    close if close.is_empty() => {
                        format!("Unknown tool: {name}. Search with mode=list.")
                    }
                    close => format!(
                        "Unknown tool: {name}. The closest are {close}; or search with mode=list."
                    ),
                },
            ),
        }
    }
}

pub fn is_called(server: &Server, name: &str) -> bool {
    [&server.name, &server.prefix].iter().any(|own| own.eq_ignore_ascii_case(name))
}

impl Errand<'_> {
    pub(super) async fn list(&self) -> Result<Outcome, Fault> {
        let (hub, caller) = (self.hub, self.caller());
        let (query, server) =
            (self.arguments.text("query")?, self.arguments.text("upstream_filter")?);
        let filter = self.arguments.text("tool_filter")?;
        let globs = filter
            .as_ref()
            .filter(|filter| filter.contains('*'))
            .map(|globs| globs.parse::<Globs>());
        let globs = globs.transpose().map_err(|error| format!("tool_filter: {error}"))?;
        let part = filter.map(|filter| filter.to_lowercase());
        let passes_filter = |tool: &Tool| match (&globs, &part) {
            (Some(globs), _) => globs.matches(tool.name()) || globs.matches(&tool.definition.name),
            (None, Some(part)) => [tool.name(), &tool.definition.description()]
                .iter()
                .any(|text| text.to_lowercase().contains(part)),
            (None, None) => true,
        };
        let is_eligible = |tool: &Tool| {
            caller.filters.shows(&tool.subject)
                && (tool.definition.is_read_only() || !self.is_read_only())
                && server.as_ref().is_none_or(|wanted| is_called(&tool.server, wanted))
                && passes_filter(tool)
        };

        hub.catalog.complete().await;
        // The hub's own tools would only crowd out others, unless they are what is asked for.
        let wants_own = query.iter().chain(&part).any(|text| text.contains("scp_"));
        let is_own = |tool: &&Arc<Tool>| {
            wants_own && tool.server.origin == Origin::Hub && !tool.is_meta() && is_eligible(tool)
        };
        let mut tools: Vec<_> =
            hub.catalog.current().tools.values().filter(is_own).cloned().collect();
        match &query {
            Some(query) => {
                tools.extend(hub.search.find(query, is_eligible).await);
                hub.budgets.conversations.of(caller).note(|| clipped(query, 256).to_owned());
                hub.adapt_listing(self.requester);
            }
            None => tools.extend(
                hub.search
                    .edition(&hub.catalog.current())
                    .tools
                    .iter()
                    .filter(|tool| is_eligible(tool))
                    .cloned(),
            ),
        }
        let (page, mut footer) = self.page(
            &tools,
            if query.is_some() { HITS_PER_PAGE } else { LINES_PER_PAGE },
            "tools",
        )?;
        if tools.is_empty() {
            footer += " Try other words or fewer filters. mode=status names the servers.";
        }
        if self.is_read_only() {
            footer += " Only read-only ones were searched.";
        }
        let lines: String = page.iter().flat_map(|tool| [tool.line(), "\n"]).collect();
        Ok(Outcome::text(
            format!("{lines}[{footer}]"),
            page.iter().map(|tool| tool.subject.clone()).collect(),
        ))
    }

    /// Returns the page that was asked for, and a sentence that says which it is.
    pub(super) fn page<'a, T>(
        &self,
        all: &'a [T],
        usual_size: usize,
        kind: &str,
    ) -> Result<(&'a [T], String), String> {
        let size = self
            .arguments
            .number("page_size")?
            .filter(|&size| size > 0)
            .unwrap_or(usual_size)
            .min(MAX_PAGE_SIZE);
        let (number, pages) =
            (self.arguments.number("page")?.unwrap_or(1).max(1), all.len().div_ceil(size));
        let page = all.chunks(size).nth(number - 1).unwrap_or_default();
        let footer = match pages {
            0 => format!("No {kind} found."),
            _ if number > pages => format!("The last page is {pages}."),
            _ if number == pages => format!("Page {number} of {pages}."),
            _ => format!("Page {number} of {pages}. For more {kind}, add page={}.", number + 1),
        };
        Ok((page, footer))
    }
}
