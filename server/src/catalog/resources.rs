//! Finds the server behind a URI.
//!
//! A URI stays as its server wrote it, since results and prompts refer to it. Only where that would
//! be ambiguous does it become `scp://server/NAME/URI`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Member;
use super::offer::{fingerprint, keyed};
use crate::protocol::{Json, Object};

const QUALIFIED: &str = "scp://server/";

#[derive(Default)]
pub struct Resources {
    pub listed: BTreeMap<String, Object>,
    pub templates: BTreeMap<String, Object>,
    pub fingerprint: u64,
}

impl Resources {
    pub fn new(listed: &[Json], templates: &[Json]) -> Self {
        Self {
            listed: keyed(listed, "uri").collect(),
            templates: keyed(templates, "uriTemplate").collect(),
            fingerprint: fingerprint(listed.iter().chain(templates).map(Json::as_str)),
        }
    }

    fn has_template_for(&self, uri: &str) -> bool {
        self.templates.keys().any(|template| fits(template, uri))
    }

    fn has_scheme_of(&self, uri: &str) -> bool {
        let scheme = uri.split_inclusive(':').next().unwrap_or(uri);
        [&self.listed, &self.templates].iter().any(|entries| {
            entries
                .range(scheme.to_owned()..)
                .next()
                .is_some_and(|(own, _)| own.starts_with(scheme))
        })
    }
}

/// The servers whose resources one client can see.
pub struct Directory(pub Vec<Arc<Member>>);

pub struct Route<'a> {
    /// The URI as the servers know it.
    pub uri: &'a str,
    pub servers: Vec<&'a Arc<Member>>,
    /// Whether these servers list it, rather than just being the likeliest to have it.
    pub is_claimed: bool,
}

impl Directory {
    pub fn route<'a>(&'a self, uri: &'a str) -> Route<'a> {
        let those = |holds: &dyn Fn(&Member) -> bool| -> Vec<_> {
            self.0.iter().filter(|member| holds(member)).collect()
        };
        if let Some((name, own)) = uri.strip_prefix(QUALIFIED).and_then(|rest| rest.split_once('/'))
        {
            return Route {
                uri: own,
                servers: those(&|member| escaped(&member.server.name) == name),
                is_claimed: true,
            };
        }
        let among = |is_claimed, holds: &dyn Fn(&Resources) -> bool| {
            let servers = those(&|member| holds(&member.offer.resources));
            (!servers.is_empty()).then_some(Route { uri, servers, is_claimed })
        };
        among(true, &|own| own.listed.contains_key(uri))
            .or_else(|| among(true, &|own| own.has_template_for(uri)))
            .or_else(|| among(false, &|own| own.has_scheme_of(uri)))
            .unwrap_or_else(|| Route { uri, servers: those(&|_| true), is_claimed: false })
    }

    /// Whether `uri` as it stands would lead anywhere but to `server`.
    pub fn is_contested(&self, server: &str, uri: &str) -> bool {
        uri.starts_with("scp://")
            || self.route(uri).servers.iter().any(|member| member.server.name != server)
    }

    pub fn is_template_contested(&self, server: &str, template: &str) -> bool {
        let mut others = self.0.iter().filter(|member| member.server.name != server);
        self.is_contested(server, template)
            || others.any(|member| {
                let Resources { listed, templates, .. } = &member.offer.resources;
                listed.keys().chain(templates.keys()).any(|uri| fits(template, uri))
            })
    }

    /// Whether a link in a result is to one of `server`'s own resources, and would lead elsewhere.
    pub fn is_link_contested(&self, server: &str, uri: &str) -> bool {
        let is_own = |member: &Arc<Member>| {
            let own = &member.offer.resources;
            member.server.name == server
                && (own.listed.contains_key(uri) || own.has_template_for(uri))
        };
        self.0.iter().any(is_own) && self.is_contested(server, uri)
    }
}

pub fn qualified(server: &str, uri: &str) -> String {
    format!("{QUALIFIED}{}/{uri}", escaped(server))
}

fn escaped(server: &str) -> String {
    form_urlencoded::byte_serialize(server.as_bytes()).collect()
}

/// Whether `uri` could come from `template`, taking any text for each expression.
fn fits(template: &str, uri: &str) -> bool {
    let mut literals = template.split(['{', '}']).step_by(2);
    let (first, last) = (literals.next().unwrap_or_default(), literals.clone().last());
    let Some(last) = last else { return template == uri };
    let middle = uri.strip_prefix(first).filter(|rest| rest.ends_with(last));
    middle
        .and_then(|rest| literals.try_fold(rest, |rest, literal| Some(rest.split_once(literal)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_template_takes_any_text_for_an_expression() {
        assert!(fits("db://{table}/rows/{id}", "db://users/rows/7"));
        assert!(fits("file:///{+path}", "file:///a/b.txt") && fits("a://x", "a://x"));
        assert!(!fits("db://{table}/rows", "db://users/rows/7") && !fits("a://x", "a://xy"));
        assert!(!fits("a://{x}b/{y}b/", "a://b/"));
    }
}
