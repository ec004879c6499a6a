//! MCP servers that the hub starts or connects to.
//!
//! A request passes: rate limit > cache > retries > circuit breaker > pool > session > wire.

mod breaker;
mod cache;
mod connection;
mod handshake;
mod inbound;
mod parked;
mod pool;
mod session;
mod settings;
mod slot;
mod subscriptions;
mod supervisor;
mod wire;

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use breaker::Breaker;
use cache::{Cache, CacheStats, Lookup};
use connection::Outcome;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota};
use parked::{Parking, Running};
use pool::Pool;
use settings::Settings;
pub use settings::SoleClient;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::Instant;

use super::{Context, Effect, Failure, Forward, Inventory};
use crate::caller::Requester;
use crate::config::{HubSection, RetryOn, RetrySection, ServerConfig, Sharing};
use crate::protocol::{Json, Level, Object};

pub struct Upstream {
    settings: Arc<Settings>,
    pool: Pool,
    parking: Parking,
    breaker: Arc<Breaker>,
    limiter: Option<DefaultDirectRateLimiter>,
    cache: Option<Cache>,
    rate_limited: AtomicU64,
}

impl Upstream {
    pub fn new(
        config: ServerConfig,
        hub: &HubSection,
        sole_client: Option<SoleClient>,
    ) -> Result<Self, String> {
        let settings = Arc::new(Settings::new(config, hub, sole_client)?);
        let ServerConfig { circuit_breaker, rate_limit, cache, sharing, .. } = &settings.config;
        let quota = rate_limit.as_ref().map(|limit| Quota::per_minute(limit.requests_per_minute));
        let cache = cache.as_ref().filter(|cache| cache.enabled);
        Ok(Self {
            pool: Pool::new(settings.clone()),
            parking: Parking::new(),
            rate_limited: AtomicU64::new(0),
            breaker: Arc::new(Breaker::new(circuit_breaker)),
            limiter: quota.map(DefaultDirectRateLimiter::direct),
            cache: cache.map(|cache| Cache::new(cache, *sharing == Sharing::Dedicated)),
            settings,
        })
    }

    pub fn is_lazy(&self) -> bool {
        self.settings.config.lazy
    }

    pub fn is_at_rest(&self) -> bool {
        self.pool.is_at_rest()
    }

    pub fn is_down(&self) -> bool {
        !self.is_at_rest() && self.pool.running_lister().is_none()
    }

    pub fn is_circuit_open(&self) -> bool {
        self.breaker.is_open()
    }

    /// Returns how many requests the rate limit has refused.
    pub fn rate_limited(&self) -> u64 {
        self.rate_limited.load(Relaxed)
    }

    pub fn cache_stats(&self) -> Option<CacheStats> {
        self.cache.as_ref().map(Cache::stats)
    }

    /// Returns how long a ping takes, if the server is running and answers.
    pub async fn ping(&self) -> Option<Duration> {
        let (session, started) = (self.pool.running_lister()?, Instant::now());
        session.answers_ping().await.then(|| started.elapsed())
    }

    pub async fn changed(&self) {
        self.settings.changed.notified().await;
        self.cache.iter().for_each(Cache::clear);
    }

    pub async fn inventory(&self) -> Result<Inventory, Failure> {
        let lease = self.pool.lister()?;
        let list = async || {
            let session = lease.session().await?;
            match session.inventory().await {
                Err(Failure::Unsent(_)) if !session.is_open() => {
                    lease.session().await?.inventory().await
                }
                inventory => inventory,
            }
        };
        let mut inventory = list().await?;
        self.breaker.reconnected();
        if self.is_lazy() && lease.last_used().is_none() {
            // Many servers announce a change as they start. Acted on later, that would start this
            // one again, without end.
            let has_changed = || self.settings.changed.notified().now_or_never().is_some();
            if has_changed() {
                inventory = list().await?;
            }
            let slot = lease.clone();
            drop(lease);
            let _ = slot.rest() && has_changed();
        }
        Ok(inventory)
    }

    /// Returns the resources on the requester's own connection, if that is open.
    pub async fn own_resources(&self, requester: &Requester) -> Option<Vec<Json>> {
        self.pool.existing(requester)?.running()?.resources().await
    }

    /// Tells the requester's own connection, if that is open, of a new log level.
    pub async fn log_from(&self, requester: &Requester, level: Level) {
        if let Some(session) = self.pool.existing(requester).and_then(|slot| slot.running()) {
            session.log_from(level).await;
        }
    }

    /// Returns the parameters of each update to a resource or to those below it, across restarts.
    pub async fn subscribe(
        &self,
        requester: &Requester,
        uri: String,
    ) -> Result<impl Stream<Item = Object> + use<>, Failure> {
        let slot = self.pool.lease(requester)?;
        let session = slot.session().await?;
        let state = (slot.updates.subscribe(), slot.subscription(&uri));
        session.subscribe_to(|| slot.subscribed_uris()).await?;
        let updates = stream::unfold(state, async |mut state| match state.0.recv().await {
            Err(RecvError::Closed) => None,
            update => Some((update.ok(), state)),
        });
        let concerns_it = move |update: &Object| {
            let rest = update
                .text("uri")
                .and_then(|updated| Some(updated.strip_prefix(&uri)?.chars().next()));
            rest.is_some_and(|next| {
                uri.ends_with('/') || matches!(next, None | Some('/' | '#' | '?'))
            })
        };
        Ok(updates.filter_map(move |update| ready(update.filter(&concerns_it))))
    }

    pub async fn send(&self, request: Forward, context: Context) -> Outcome {
        let parked = self.parking.own_state(&request);
        if let (Some(limiter), None) = (&self.limiter, &parked) {
            let wait =
                |refusal: governor::NotUntil<_>| refusal.wait_time_from(limiter.clock().now());
            limiter
                .check()
                .inspect_err(|_| _ = self.rate_limited.fetch_add(1, Relaxed))
                .map_err(|refusal| Failure::Later("is over its rate limit", wait(refusal)))?;
        }
        let ticket =
            match self.cache.as_ref().map(|cache| cache.look_up(&request, context.caller())) {
                Some(Lookup::Hit(result)) => return Ok(result),
                Some(Lookup::Miss(ticket)) => Some(ticket),
                None => None,
            };
        let result = match (parked, &self.settings.config.retry) {
            (Some(state), _) => {
                let resumed = self.parking.resume(&state, &request, &context);
                Box::pin(context.within(self.settings.request_timeout, resumed)).await?
            }
            (None, Some(retry)) => Box::pin(self.with_retries(retry, &request, &context)).await,
            (None, None) => self.attempt(&request, &context).await,
        }?;
        if let Some(ticket) = ticket {
            ticket.keep(&result);
        }
        Ok(result)
    }

    pub async fn shutdown(&self) {
        self.settings.stop.cancel();
        self.settings.running.close();
        self.settings.running.wait().await;
    }

    /// Sends again only what had no effect, or what can't have a second one.
    async fn with_retries(
        &self,
        retry: &RetrySection,
        request: &Forward,
        context: &Context,
    ) -> Outcome {
        let mut ceilings = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(retry.initial_delay_ms.into()))
            .with_factor(retry.backoff_factor)
            .with_max_times(retry.max_attempts.0 - 1)
            .build();
        let mut doubt = None;
        loop {
            let outcome = self.attempt(request, context).await;
            let (kind, may_have_run) = match &outcome {
                Err(Failure::Unsent(_)) => (Some(RetryOn::Transport), false),
                Err(Failure::Unanswered(_)) => (Some(RetryOn::Transport), true),
                Err(Failure::TimedOut(_)) => (Some(RetryOn::Timeout), true),
                Err(Failure::Later(..)) => (None, false),
                _ => return outcome,
            };
            // An earlier attempt may have taken effect, even if the last one wasn't sent.
            doubt = outcome.clone().err().filter(|_| may_have_run).or(doubt);
            let is_safe = !may_have_run || request.effect != Effect::Write;
            match ceilings
                .next()
                .filter(|_| is_safe && kind.is_some_and(|kind| retry.retry_on.contains(&kind)))
            {
                Some(ceiling) => tokio::time::sleep(ceiling.mul_f32(rand::random())).await,
                None => return doubt.map_or(outcome, Err),
            }
        }
    }

    async fn attempt(&self, request: &Forward, context: &Context) -> Outcome {
        self.breaker.admit().map_err(|wait| Failure::Later("keeps failing", wait))?;
        let (started, mut may_resend) = (Instant::now(), true);
        let outcome = loop {
            let lease = self.pool.lease(&context.requester)?;
            let is_reopened = lease.is_lister && lease.running().is_none();
            let session = match lease.session().await {
                Ok(session) => session,
                Err(failure) => break Err(failure),
            };
            if is_reopened {
                self.settings.changed.notify_one();
            }
            let call = async {
                let call = session.start(request.clone(), context).await?;
                self.parking
                    .wait(
                        Running { call, session: session.clone(), _lease: lease },
                        request,
                        context,
                    )
                    .await
            };
            match context.within(self.settings.request_timeout, call).await {
                // The connection had ended unnoticed, as when the server restarted.
                Ok(Err(Failure::Unsent(_)))
                    if !session.is_open() && std::mem::take(&mut may_resend) => {}
                Ok(outcome) => break outcome,
                Err(timed_out) => {
                    // A slow tool isn't a failing server.
                    let breaker = self.breaker.clone();
                    tokio::spawn(async move {
                        if !session.answers_ping().await {
                            breaker.failed(started, false);
                        }
                    });
                    return Err(timed_out);
                }
            }
        };
        match &outcome {
            Err(Failure::Unsent(_)) => {
                self.breaker.failed(started, true);
                self.settings.changed.notify_one();
            }
            Err(Failure::Unanswered(_)) => self.breaker.failed(started, false),
            _ => self.breaker.succeeded(),
        }
        outcome
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.settings.stop.cancel();
    }
}
