//! Decides whether an HTTP request may reach the hub, and who it is from.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;

use axum::http::request::Parts;
use axum::http::uri::{Authority, Uri};
use axum::http::{StatusCode, header};
use axum_extra::headers::HeaderMapExt;
use axum_extra::headers::authorization::{Authorization, Bearer};
use secrecy::ExposeSecret;
use subtle::ConstantTimeEq;

use super::Rejection;
use super::filters::FilterReader;
use crate::caller::{Caller, Principal};
use crate::config::{Auth, HubSection, Profile};
use crate::protocol::clipped;

pub struct Access {
    method: Method,
    origins: Vec<String>,
    hosts: Vec<String>,
    filters: FilterReader,
}

enum Method {
    None,
    FromHost,
    Stdio,
    Tokens(Vec<(Principal, Arc<Profile>)>),
}

impl Access {
    pub fn new(auth: Auth, config: &HubSection) -> Result<Self, String> {
        let method = match auth {
            Auth::None => Method::None,
            Auth::FromHost => Method::FromHost,
            Auth::Stdio => Method::Stdio,
            Auth::Tokens(profiles) => {
                check_profiles(&profiles)?;
                Method::Tokens(
                    profiles
                        .into_iter()
                        .map(|profile| (Principal::new(&profile.name), Arc::new(profile)))
                        .collect(),
                )
            }
        };
        let origin = |text: &String| {
            let uri = text.parse::<Uri>().ok().filter(|uri| uri.path() == "/");
            let origin =
                uri.and_then(|uri| Some(format!("{}://{}", uri.scheme()?, uri.authority()?)));
            origin.ok_or_else(|| {
                format!("the allowed origin {text:?} must look like https://app.example.com")
            })
        };
        let host = |text: &String| {
            let authority = text.parse::<Authority>().ok().filter(|_| !text.contains('*'));
            authority
                .map(|authority| authority.host().to_owned())
                .ok_or_else(|| format!("the allowed host {text:?} must look like hub.example.com"))
        };
        Ok(Self {
            method,
            filters: FilterReader::new(),
            origins: config.allowed_origins.iter().map(origin).collect::<Result<_, _>>()?,
            hosts: config.allowed_hosts.iter().map(host).collect::<Result<_, _>>()?,
        })
    }

    pub fn admit(&self, parts: &Parts) -> Result<Caller, Rejection> {
        // HTTP/2 names the host in the URI.
        let host = parts
            .headers
            .get(header::HOST)
            .map(|host| host.to_str().unwrap_or("?"))
            .or(parts.uri.authority().map(Authority::as_str));
        self.check_origin(parts, host)?;
        let (principal, profile) = self.authenticate(parts, host)?;
        let filters = self.filters.read(&principal, parts)?;
        Ok(Caller { principal, profile, filters, legacy_session: None })
    }

    fn check_origin(&self, parts: &Parts, host: Option<&str>) -> Result<(), Rejection> {
        let Some(origin) = parts.headers.get(header::ORIGIN) else { return Ok(()) };
        let origin = origin.to_str().unwrap_or("?");
        let is_same = origin
            .split_once("://")
            .zip(host)
            .is_some_and(|((_, authority), host)| authority.eq_ignore_ascii_case(host));
        if is_same || self.origins.iter().any(|allowed| allowed.eq_ignore_ascii_case(origin)) {
            return Ok(());
        }
        Err(Rejection::new(
            StatusCode::FORBIDDEN,
            format!("Origin {:?} isn't allowed (hub.allowed_origins)", clipped(origin, 128)),
        ))
    }

    fn authenticate(
        &self,
        parts: &Parts,
        host: Option<&str>,
    ) -> Result<(Principal, Option<Arc<Profile>>), Rejection> {
        let unauthorized = |reason| Rejection::new(StatusCode::UNAUTHORIZED, reason);
        match &self.method {
            // With no credentials to miss, a web page could reach the hub by rebinding its own
            // name.
            Method::None => match host.filter(|host| !self.is_own_host(host)) {
                Some(host) => Err(Rejection::new(
                    StatusCode::FORBIDDEN,
                    format!("Host {:?} isn't allowed (hub.allowed_hosts)", clipped(host, 128)),
                )),
                None => Ok((Principal::ANONYMOUS, None)),
            },
            Method::Stdio => {
                Err(Rejection::new(StatusCode::FORBIDDEN, "This hub serves only stdio"))
            }
            Method::FromHost => match parts.extensions.get::<Principal>() {
                Some(principal) => Ok((principal.clone(), None)),
                None => Err(unauthorized("The app didn't identify the caller")),
            },
            Method::Tokens(profiles) => {
                let bearer = parts
                    .headers
                    .typed_get::<Authorization<Bearer>>()
                    .ok_or_else(|| unauthorized("Send Authorization: Bearer and a token"))?;
                let is_sent = |profile: &Profile| {
                    bool::from(
                        profile.token.expose_secret().as_bytes().ct_eq(bearer.token().as_bytes()),
                    )
                };
                let (principal, profile) = profiles
                    .iter()
                    .find(|(_, profile)| is_sent(profile))
                    .ok_or_else(|| unauthorized("The token isn't valid"))?;
                Ok((principal.clone(), Some(profile.clone())))
            }
        }
    }

    fn is_own_host(&self, host: &str) -> bool {
        let name = host
            .rsplit_once(':')
            .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
            .map_or(host, |(name, _)| name);
        name.eq_ignore_ascii_case("localhost")
            || name
                .trim_matches(['[', ']'])
                .parse()
                .is_ok_and(|address: IpAddr| address.is_loopback())
            || self.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
    }
}

fn check_profiles(profiles: &[Profile]) -> Result<(), String> {
    if profiles.is_empty() {
        return Err("bearer auth needs at least one profile".into());
    }
    let (mut names, mut tokens) = (HashSet::new(), HashSet::new());
    for Profile { name, token, .. } in profiles {
        let token = token.expose_secret();
        if name.is_empty() || !names.insert(name) {
            return Err(format!("each profile needs a name of its own, and {name:?} isn't one"));
        }
        if token.is_empty()
            || !token.bytes().all(|byte| byte.is_ascii_graphic())
            || !tokens.insert(token)
        {
            return Err(format!(
                "profile {name:?} needs a token of its own, in ASCII without spaces"
            ));
        }
    }
    Ok(())
}
