//! Gives a legacy server's requests for input the modern form.
//!
//! The server's call stays open here, while the client gets an interim result. When the client
//! repeats the call with its answers, the server gets those, and the wait goes on.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::connection::{Event, InFlight, Outcome};
use super::inbound::Ask;
use super::session::Session;
use super::slot::Lease;
use crate::backend::{Context, Failure, Forward};
use crate::caller::{Principal, Requester};
use crate::protocol::{Json, Object, RpcError, input, mirror};

/// How long a modern client gets to come back. A legacy one's request stays open meanwhile.
const LIFETIME: Duration = Duration::from_secs(600);

const MAX_PARKED_PER_PRINCIPAL: usize = 256;

/// Questions that come this close together are put to the client together.
const GATHERING: Duration = Duration::from_millis(10);

/// A client's request on its way through a server.
pub struct Running {
    pub call: InFlight,
    pub session: Arc<Session>,
    pub _lease: Lease,
}

struct Parked {
    running: Running,
    asks: Vec<Ask>,
    /// A state opens only the call that it was made for.
    binding: Binding,
    _expiry: DropGuard,
}

#[derive(PartialEq)]
pub struct Binding(Principal, &'static str, String);

impl Binding {
    pub fn of(request: &Forward, requester: &Requester) -> Self {
        let name = mirror::name(request.method, &request.params).unwrap_or_default();
        Self(requester.caller.principal.clone(), request.method, name.into_owned())
    }
}

pub struct Parking {
    calls: Arc<Mutex<HashMap<String, Parked>>>,
    /// How its states begin. The server may be another hub, with states of its own.
    prefix: String,
}

impl Parking {
    pub fn new() -> Self {
        Self {
            calls: Arc::default(),
            prefix: format!("{}{:08x}", input::PARKED, rand::random::<u32>()),
        }
    }

    /// Returns a repeated call's state, if it was made here.
    pub fn own_state(&self, request: &Forward) -> Option<String> {
        input::parked_state(&request.params).filter(|state| state.starts_with(&self.prefix))
    }

    /// Waits for the server's result, or parks the call if the server asks for input first.
    pub async fn wait(
        &self,
        mut running: Running,
        request: &Forward,
        context: &Context,
    ) -> Outcome {
        loop {
            match running.call.next().await {
                Event::Answered(Ok(result)) => return Ok(running.session.without_envelope(result)),
                Event::Answered(Err(failure)) => {
                    let needed = running.call.undeclared_capability();
                    return Err(
                        match (failure, needed.filter(|_| context.requester.revision.is_modern())) {
                            (Failure::Refused(_), Some(needed)) => {
                                Failure::Refused(RpcError::missing_capability(needed))
                            }
                            (failure, _) => failure,
                        },
                    );
                }
                // Only the methods that name something may have an interim result.
                Event::Asked(mut asks)
                    if mirror::name(request.method, &request.params).is_some() =>
                {
                    if let Ok(outcome) =
                        timeout(GATHERING, gather(&mut running.call, &mut asks)).await
                    {
                        running.call.put_back(outcome);
                    }
                    running.call.read_in_background();
                    return self.park(running, asks, request, &context.requester);
                }
                Event::Asked(_) => running.call.hand_to(context.clone()),
                Event::Acknowledged => {}
            }
        }
    }

    /// Gives the server the answers in a repeated call, and waits on.
    pub async fn resume(&self, state: &str, request: &Forward, context: &Context) -> Outcome {
        let Parked { running, mut asks, .. } = {
            let (mut parked, binding) =
                (self.calls.lock(), Binding::of(request, &context.requester));
            let is_own = parked.get(state).is_some_and(|parked| parked.binding == binding);
            is_own.then(|| parked.remove(state)).flatten().ok_or_else(unknown_state)?
        };
        let responses = request.params.object(input::RESPONSES).unwrap_or_default();
        let mut keys = keys();
        asks.retain_mut(|ask| {
            let response = keys.next().and_then(|key| responses.object(&key));
            match (running.call.still_waits_for(ask), response) {
                (true, None) => return true,
                (true, Some(response)) => ask.answer(
                    &response.object(input::FAILED).map(RpcError).map_or(Ok(response), Err),
                ),
                (false, _) => ask.forget(),
            }
            running.call.note_answered(ask);
            false
        });
        if asks.is_empty() {
            running.call.hand_to(context.clone());
            self.wait(running, request, context).await
        } else {
            self.park(running, asks, request, &context.requester)
        }
    }

    fn park(
        &self,
        running: Running,
        asks: Vec<Ask>,
        request: &Forward,
        requester: &Requester,
    ) -> Outcome {
        let (binding, mut parked) = (Binding::of(request, requester), self.calls.lock());
        if parked.values().filter(|other| other.binding.0 == binding.0).count()
            >= MAX_PARKED_PER_PRINCIPAL
        {
            return Err(Failure::Unanswered(format!(
                "it asked for input while {MAX_PARKED_PER_PRINCIPAL} calls were waiting for some"
            )));
        }
        let requests = keys().zip(&asks).map(|(key, ask)| {
            let request = Object::default()
                .with("method", Json::string(ask.kind.method()))
                .with("params", ask.params.clone());
            (key, request.into())
        });
        let state = format!("{}{:032x}", self.prefix, rand::random::<u128>());
        let result = input::required(requests.collect(), state.clone());

        let (over, is_modern) = (CancellationToken::new(), requester.revision.is_modern());
        if !is_modern {
            requester.hold(over.clone().drop_guard());
        }
        parked.insert(
            state.clone(),
            Parked { running, asks, binding, _expiry: over.clone().drop_guard() },
        );
        let parked = Arc::downgrade(&self.calls);
        tokio::spawn(async move {
            let _ =
                timeout(if is_modern { LIFETIME } else { Duration::MAX }, over.cancelled()).await;
            let expired = parked.upgrade().and_then(|parked| parked.lock().remove(&state));
            drop(expired);
        });
        Ok(result)
    }
}

pub fn unknown_state() -> Failure {
    Failure::Refused(RpcError::invalid_params(
        "The requestState is unknown, used or expired. The call that it belonged to has ended, and may have had an effect",
    ))
}

fn keys() -> impl Iterator<Item = String> {
    (1..).map(|number: usize| format!("input_{number}"))
}

async fn gather(call: &mut InFlight, asks: &mut Vec<Ask>) -> Outcome {
    loop {
        match call.next().await {
            Event::Asked(more) => asks.extend(more),
            Event::Answered(outcome) => return outcome,
            Event::Acknowledged => {}
        }
    }
}
