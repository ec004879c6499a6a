//! Counts the tokens that a session has been sent.

use std::time::Duration;

use parking_lot::Mutex;
use scp_filter::Budget;
use tokio::time::Instant;

pub struct Ledger {
    /// With none, tokens are counted and nothing is enforced.
    pub limit: Option<usize>,
    /// What a result may still take once the limit is spent.
    floor: Budget,
    refill_after: Duration,
    period: Mutex<Option<Period>>,
}

/// The time from a first spend to the refill.
struct Period {
    started: Instant,
    spent: usize,
}

impl Ledger {
    pub fn new(limit: Option<usize>, floor: Budget, refill_after: Duration) -> Self {
        Self { limit, floor, refill_after, period: Mutex::default() }
    }

    pub fn spent(&self) -> usize {
        self.period
            .lock()
            .as_ref()
            .filter(|period| self.is_current(period))
            .map_or(0, |period| period.spent)
    }

    /// Returns as much of `wanted` as would be granted now.
    pub fn grantable(&self, wanted: Budget) -> Budget {
        self.grant(wanted, self.spent())
    }

    fn grant(&self, wanted: Budget, spent: usize) -> Budget {
        let left = self.limit.map(|limit| Budget::at_least(limit.saturating_sub(spent)));
        left.map_or(wanted, |left| wanted.rationed_to(self.floor.max(left)))
    }

    pub fn reset(&self) {
        *self.period.lock() = None;
    }

    pub fn record(&self, tokens: usize) {
        self.update(|spent| *spent = spent.saturating_add(tokens));
    }

    /// Runs `deliver` with as much of `wanted` as is left, and records the tokens that it returns.
    ///
    /// The whole grant is held meanwhile, so that concurrent calls can't each spend the remainder.
    pub fn spend<T>(&self, wanted: Budget, deliver: impl FnOnce(Budget) -> (T, usize)) -> T {
        let (granted, held) = self.update(|spent| {
            let granted = self.grant(wanted, *spent);
            let held = self.limit.map_or(0, |_| granted.tokens());
            *spent = spent.saturating_add(held);
            (granted, held)
        });
        let (delivered, tokens) = deliver(granted);
        self.update(|spent| *spent = spent.saturating_sub(held).saturating_add(tokens));
        delivered
    }

    fn is_current(&self, period: &Period) -> bool {
        period.started.elapsed() < self.refill_after
    }

    fn update<T>(&self, change: impl FnOnce(&mut usize) -> T) -> T {
        let mut period = self.period.lock();
        period.take_if(|period| !self.is_current(period));
        change(
            &mut period.get_or_insert_with(|| Period { started: Instant::now(), spent: 0 }).spent,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn grants_shrink_to_the_floor_and_refill_after_the_first_spend() {
        let ledger = Ledger::new(Some(5000), Budget::at_least(500), Duration::from_secs(60));
        let take =
            || ledger.spend(Budget::at_least(4000), |granted| (granted.tokens(), granted.tokens()));
        assert_eq!(take(), 4000);
        tokio::time::advance(Duration::from_secs(59)).await;
        assert_eq!([take(), take(), take()], [1000, 500, 500]);
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!((ledger.spent(), take()), (0, 4000));
    }

    #[tokio::test]
    async fn a_call_in_progress_holds_its_grant() {
        let ledger = Ledger::new(Some(5000), Budget::at_least(500), Duration::from_secs(60));
        let wanted = Budget::at_least(4000);
        let second =
            ledger.spend(wanted, |_| (ledger.spend(wanted, |granted| (granted.tokens(), 10)), 20));
        assert_eq!((second, ledger.spent()), (1000, 30));
    }
}
