//! The pauses between attempts to reach something again.

use std::time::Duration;

use tokio::time::Instant;

const SHORTEST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(30);

/// An attempt that lasts this long has worked, whatever ended it.
const STABLE_AFTER: Duration = Duration::from_secs(15);

/// Pauses that grow while attempts fail quickly. Growth is slow, so that whatever comes back is
/// noticed within half the time that it was away.
pub struct Backoff {
    pause: Duration,
    last_attempt: Instant,
}

impl Backoff {
    pub fn new() -> Self {
        Self { pause: SHORTEST, last_attempt: Instant::now() }
    }

    pub fn next_pause(&mut self) -> Duration {
        if self.last_attempt.elapsed() >= STABLE_AFTER {
            self.pause = SHORTEST;
        }
        let pause = self.pause.mul_f32(rand::random_range(0.75..1.0));
        self.pause = self.pause.mul_f32(1.5).min(LONGEST);
        self.last_attempt = Instant::now() + pause;
        pause
    }
}
