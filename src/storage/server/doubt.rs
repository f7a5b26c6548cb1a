//! A write that was sent and got no answer.
//!
//! It may have been applied, it may have been lost, or it may still be on its way. The last case is the
//! dangerous one: the write could land after its caller had looked, found nothing and written again.
//! So the server refuses any write that reaches it after a deadline, and nobody is told that a write
//! failed until that deadline has passed or the write is known to be dead.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::clock::ServerClock;
use super::failure::{Attempt, Failure};
use crate::time::Millis;

/// Shorter than `TIMEOUT`, so that a write which times out is past its deadline already.
pub const WRITE_WINDOW: Duration = Duration::from_secs(9);

/// Allows for two clocks that run at slightly different rates.
const MARGIN: Duration = Duration::from_millis(100);

const FIRST_PAUSE: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Copy)]
pub struct WriteDeadline {
    /// By the server's clock.
    pub at: Millis,
    /// Our idea of the server's time is never ahead of it, so by this instant the deadline has passed there.
    passed_at: Instant,
}

/// What a look at the server shows of a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Applied,
    /// It was not applied, and no longer can be.
    Dead,
    /// It has not been applied so far.
    NotYet,
    /// Later writes have hidden it, or nothing can show it.
    Unknown,
}

impl WriteDeadline {
    /// For a write that is about to be sent.
    pub fn from_now(clock: &ServerClock) -> Self {
        Self::within(clock, WRITE_WINDOW)
    }

    pub fn within(clock: &ServerClock, window: Duration) -> Self {
        Self { at: clock.now() + window.as_secs_f64() * 1000.0, passed_at: Instant::now() + window + MARGIN }
    }

    /// For a write that leaves no trace of who made it. `cause` is why it got no answer.
    pub async fn wait_out(self, cause: String) -> Failure {
        sleep_until(self.passed_at).await;
        Failure::InDoubt(cause)
    }

    /// Looks until the write's fate is known or its deadline has passed. Succeeds if it was applied.
    pub async fn settle<F: Future<Output = Attempt<Fate>>>(self, cause: String, look: impl Fn() -> F) -> Attempt<()> {
        let mut pause = FIRST_PAUSE;
        loop {
            let is_past_deadline = Instant::now() >= self.passed_at;
            match look().await {
                Ok(Fate::Applied) => return Ok(()),
                Ok(Fate::Dead) => return Err(Failure::Interrupted(cause)),
                Ok(Fate::NotYet) if is_past_deadline => return Err(Failure::Interrupted(cause)),
                _ if is_past_deadline => return Err(Failure::InDoubt(cause)),
                _ => sleep_until(self.passed_at.min(Instant::now() + pause)).await,
            }
            pause *= 2;
        }
    }
}
