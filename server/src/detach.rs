//! Lets work go on after whoever was waiting for it has left.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

/// Runs in its caller's task, and moves to a task of its own only if it is dropped unfinished.
///
/// Spawning from the start would cost every call a task and two wake-ups.
pub struct Detach<T: Send + 'static>(Option<(BoxFuture<'static, T>, TaskTrackerToken)>);

impl<T: Send + 'static> Detach<T> {
    /// `tracker` waits for the work, wherever it ends up running.
    pub fn new(work: BoxFuture<'static, T>, tracker: &TaskTracker) -> Self {
        Self(Some((work, tracker.token())))
    }
}

impl<T: Send + 'static> Future for Detach<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        // Taken out meanwhile, so that work which panics isn't polled again.
        let Some((mut work, token)) = self.0.take() else { return Poll::Pending };
        let progress = work.as_mut().poll(context);
        self.0 = progress.is_pending().then_some((work, token));
        progress
    }
}

impl<T: Send + 'static> Drop for Detach<T> {
    fn drop(&mut self) {
        if let (Some((work, token)), Ok(runtime)) =
            (self.0.take(), tokio::runtime::Handle::try_current())
        {
            token.task_tracker().spawn_on(work, &runtime);
        }
    }
}
