//! Keeps a worker's leases from lapsing, on the thread and the connection that renew locks.
//!
//! A lease is renewed once it has used a third of its term. A renewal that is still unanswered at the next tick is
//! sent again on a new connection. A worker that holds nothing, or only new jobs, sends none.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::storage::Exchange;
use super::worker::Shared;
use crate::storage::server::renewal::RENEWAL_THREAD;

/// A renewal is also how a holder hears of a cancellation, so a long lease is renewed sooner than it needs.
const LONGEST_INTERVAL: Duration = Duration::from_secs(4);

pub fn start(worker: Weak<Shared>) {
    RENEWAL_THREAD.spawn(async move {
        let unanswered = Arc::new(AtomicUsize::new(0));
        while let Some(shared) = worker.upgrade().filter(|shared| !shared.is_over.load(Ordering::Relaxed)) {
            let interval = (shared.settings.lease() / 3).min(LONGEST_INTERVAL);
            let next_tick = Instant::now() + interval / 2;
            let next_lapse = shared.update(super::holdings::Holdings::lose_lapsed);
            tokio::spawn(renew(shared, interval, unanswered.clone()));
            sleep_until(next_lapse.map_or(next_tick, |lapse| lapse.min(next_tick))).await;
        }
    });
}

async fn renew(shared: Arc<Shared>, interval: Duration, unanswered: Arc<AtomicUsize>) {
    /// More would only take up the connections of a server that is slow.
    const MOST_UNANSWERED: usize = 4;

    let (sent, changes) = shared.update(|holdings| holdings.renewals(interval));
    if changes.is_empty() || unanswered.load(Ordering::Relaxed) >= MOST_UNANSWERED {
        return;
    }
    let already_unanswered = unanswered.fetch_add(1, Ordering::Relaxed);
    if already_unanswered > 0 {
        // Whatever has silenced the last renewal's connection has most likely silenced the others too.
        shared.queue.server.backend.distrust_connections();
    }
    let exchange = Exchange { changes, claim: None, is_renewal: true };
    let asked_at = Instant::now();
    let exchanged = shared.queue.storage().exchange(&shared.queue.name, &exchange).await;
    unanswered.fetch_sub(1, Ordering::Relaxed);
    let Ok(exchanged) = exchanged else { return };

    let refused = shared.take_answer(&sent, &exchange, &exchanged.applied, asked_at);
    if refused.is_empty() {
        return;
    }
    // If this fails, the next renewal is refused too, and asks again.
    let reconciled = shared.reconcile(&refused).await;
    if reconciled.is_ok() {
        shared.wake();
    }
}
