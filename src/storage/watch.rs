//! Waiting for a file store's value to change, without its lock.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::rules::Answer;

/// Short enough that a waiter has a new task within 20 ms.
const PROBE_INTERVAL: Duration = Duration::from_millis(10);

/// A probe can miss a change, and no probe sees a lease run out, so no wait lasts longer than this.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// Answers `Store::next_change`, given a cheap way to read the token.
pub(super) async fn await_change(seen: Option<&str>, probe: impl Fn() -> String) -> Answer {
    let give_up_at = Instant::now() + LONGEST_WAIT;
    loop {
        let token = probe();
        if seen != Some(&token) || Instant::now() >= give_up_at {
            return Answer::json(serde_json::Value::from(token));
        }
        sleep(PROBE_INTERVAL).await;
    }
}
