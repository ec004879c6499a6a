//! Stops sending calls to a server that keeps failing.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::config::BreakerSection;

pub struct Breaker {
    threshold: usize,
    pause: Duration,
    state: Mutex<Option<Failing>>,
}

struct Failing {
    count: usize,
    last: Instant,
    next_probe: Instant,
    was_unreachable: bool,
}

impl Breaker {
    pub fn new(config: &BreakerSection) -> Self {
        Self { threshold: config.failures.0, pause: config.probe_secs.0, state: Mutex::default() }
    }

    /// While it is open, lets one call through after each pause, and says how long until the next.
    pub fn admit(&self) -> Result<(), Duration> {
        let mut state = self.state.lock();
        let Some(failing) = state.as_mut().filter(|failing| failing.count >= self.threshold) else {
            return Ok(());
        };
        let now = Instant::now();
        if now < failing.next_probe {
            return Err(failing.next_probe - now);
        }
        failing.next_probe = now + self.pause;
        Ok(())
    }

    pub fn is_open(&self) -> bool {
        self.state.lock().as_ref().is_some_and(|failing| failing.count >= self.threshold)
    }

    pub fn succeeded(&self) {
        *self.state.lock() = None;
    }

    /// One death fails every call in flight, so calls that overlap count once.
    pub fn failed(&self, started: Instant, was_unreachable: bool) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let count = match &*state {
            Some(failing) if started < failing.last => return,
            other => other.as_ref().map_or(0, |failing| failing.count) + 1,
        };
        *state = Some(Failing { count, last: now, next_probe: now + self.pause, was_unreachable });
    }

    /// A server that couldn't be reached needn't wait for a probe once it is back.
    pub fn reconnected(&self) {
        self.state.lock().take_if(|failing| failing.was_unreachable);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_opens_after_five_failures_and_probes_after_thirty_seconds() {
        let breaker = Breaker::new(&BreakerSection::default());
        for _ in 0..5 {
            assert!(breaker.admit().is_ok());
            let started = Instant::now();
            tokio::time::advance(Duration::from_millis(1)).await;
            (0..10).for_each(|_| breaker.failed(started, false));
        }
        breaker.reconnected();
        assert_eq!(breaker.admit(), Err(Duration::from_secs(30)));
        tokio::time::advance(Duration::from_secs(30)).await;
        assert!(breaker.admit().is_ok() && breaker.admit().is_err());
        breaker.succeeded();
        assert!(breaker.admit().is_ok());
    }
}
