//! Keeps a server's locks from expiring while their holders live.
//!
//! When any lock has used a third of its term, all of them are renewed in one request. If that request
//! is not answered within a sixth of the term, its connection may have gone silent, so another is sent
//! on a new connection. The first is not cancelled, since the network may only be slow.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep_until, timeout};

use super::backend::single_thread_runtime;
use super::failure::TIMEOUT;
use super::operations::Server;
use super::token::{LockToken, SHORTEST_TERM};

/// Parsing one long value can keep the network's thread busy for seconds.
pub static RENEWAL_THREAD: LazyLock<Runtime> = LazyLock::new(|| single_thread_runtime("prism-renewal"));

/// A held lock, as far as its renewals show.
pub struct RenewedLock {
    pub token: LockToken,
    term: Duration,
    /// When the current term began, at the earliest. `None` once the server has said that the lock is not ours.
    renewed_at: Mutex<Option<Instant>>,
}

impl RenewedLock {
    /// Whether nobody can have taken the lock yet.
    pub fn is_safe(&self) -> bool {
        self.renewed_at.lock().is_some_and(|renewed_at| renewed_at.elapsed() < self.term)
    }

    pub fn mark_lost(&self) {
        *self.renewed_at.lock() = None;
    }

    fn due_at(&self) -> Option<Instant> {
        self.renewed_at.lock().map(|renewed_at| renewed_at + self.term / 3)
    }

    /// Answers can come out of order.
    fn mark_renewed(&self, asked_at: Instant) {
        if let Some(renewed_at) = self.renewed_at.lock().as_mut() {
            *renewed_at = asked_at.max(*renewed_at);
        }
    }
}

pub struct Renewals {
    pub server: Arc<Server>,
    schedule: Mutex<Schedule>,
    unanswered: AtomicUsize,
}

#[derive(Default)]
struct Schedule {
    /// By token.
    locks: HashMap<String, Arc<RenewedLock>>,
    /// Most locks are released long before they are due, so they share one timer and never cancel it.
    alarm: Option<Instant>,
}

impl Renewals {
    pub fn new(server: Arc<Server>) -> Arc<Self> {
        Arc::new(Self { server, schedule: Mutex::default(), unanswered: AtomicUsize::new(0) })
    }

    pub fn start(self: &Arc<Self>, token: LockToken, term: Duration, taken_at: Instant) -> Arc<RenewedLock> {
        let lock = Arc::new(RenewedLock { token, term, renewed_at: Mutex::new(Some(taken_at)) });
        let mut schedule = self.schedule.lock();
        schedule.locks.insert(lock.token.value.clone(), lock.clone());
        self.wake_by(&mut schedule, taken_at + term / 3);
        lock
    }

    pub fn stop(&self, lock: &RenewedLock) {
        self.schedule.lock().locks.remove(&lock.token.value);
    }

    fn wake_by(self: &Arc<Self>, schedule: &mut Schedule, time: Instant) {
        if schedule.alarm.is_none_or(|alarm| time < alarm) {
            schedule.alarm = Some(time);
            let renewals = self.clone();
            RENEWAL_THREAD.spawn(async move {
                sleep_until(time).await;
                renewals.on_alarm(time);
            });
        }
    }

    fn on_alarm(self: Arc<Self>, alarm: Instant) {
        let mut schedule = self.schedule.lock();
        // An earlier alarm has replaced this one, and has set the next.
        if schedule.alarm.take_if(|current| *current == alarm).is_none() {
            return;
        }
        schedule.locks.retain(|_, lock| lock.due_at().is_some());
        let Some(due_at) = schedule.locks.values().filter_map(|lock| lock.due_at()).min() else { return };
        if due_at > Instant::now() {
            return self.wake_by(&mut schedule, due_at);
        }
        let locks: Vec<_> = schedule.locks.values().cloned().collect();
        let shortest_term = locks.iter().map(|lock| lock.term).min().unwrap_or(SHORTEST_TERM);
        self.wake_by(&mut schedule, Instant::now() + (shortest_term / 6).min(TIMEOUT));
        drop(schedule);
        RENEWAL_THREAD.spawn(async move { self.renew(&locks, shortest_term.min(TIMEOUT)).await });
    }

    async fn renew(&self, locks: &[Arc<RenewedLock>], patience: Duration) {
        if self.unanswered.fetch_add(1, Ordering::Relaxed) > 0 {
            // Whatever has silenced the last renewal's connection has most likely silenced the others too.
            self.server.backend.distrust_connections();
        }
        let asked_at = Instant::now();
        let terms: Vec<_> = locks.iter().map(|lock| (lock.token.clone(), lock.term)).collect();
        let answer = timeout(patience, self.server.backend.renew(&terms)).await;
        self.unanswered.fetch_sub(1, Ordering::Relaxed);

        let Ok(Ok(ours)) = answer else { return };
        for (lock, is_ours) in locks.iter().zip(ours) {
            if is_ours { lock.mark_renewed(asked_at) } else { lock.mark_lost() }
        }
    }
}
