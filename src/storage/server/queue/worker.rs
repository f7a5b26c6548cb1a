//! A worker: claims jobs, hands them to the caller of the handlers, and stores what that reports.
//!
//! It has one exchange in flight at a time. Each stores every outcome that has come in since the last, and claims
//! for every free slot, so the batches grow by themselves when the store is far away or slow.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};
use uuid::Uuid;

use super::holdings::{Handle, Holdings, Report};
use super::requests::json;
use super::storage::{ClaimRequest, Exchange};
use super::upkeep::Upkeep;
use super::{Queue, Queues, renewal};
use crate::rules::Answer;
use crate::rules::queue::input::{WorkOptions, WorkSettings};
use crate::rules::queue::{Job, Place, policy};
use crate::storage::server::failure::TIMEOUT;
use crate::storage::server::wakeups::{POLL_INTERVAL, Subscription};
use crate::{Error, Reply, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(25);

/// Each claimed job leaves a dead entry at the head of PostgreSQL's index until the next vacuum. So a worker that
/// has claimed this many without running short goes on from its last job, and starts from the head once a second.
const LONG_RUN: usize = 1000;

/// Dropping it abandons its jobs, whose leases then lapse.
pub struct QueueWorker(Arc<Shared>);

/// What the caller's thread, the worker's task and its renewals share.
pub(super) struct Shared {
    pub queue: Queue,
    pub settings: WorkSettings,
    /// The task owns it, so that it ends with the task and not when JavaScript collects the worker.
    subscription: Weak<Subscription>,
    pub is_over: AtomicBool,
    state: Mutex<State>,
}

struct State {
    holdings: Holdings,
    /// For the next news.
    reply: Option<Reply<Answer>>,
    untold_error: Option<Error>,
}

impl Queues {
    /// `options` are `WorkOptions` as JSON.
    pub fn work(&self, options: &str) -> Result<QueueWorker> {
        let settings = serde_json::from_str::<WorkOptions>(options).map_err(Error::invalid)?.settings()?;
        let subscription = self.0.subscribe(&settings.queue);
        let shared = Arc::new(Shared {
            queue: Queue { server: self.0.clone(), name: settings.queue.clone() },
            subscription: Arc::downgrade(&subscription),
            is_over: AtomicBool::new(false),
            state: Mutex::new(State { holdings: Holdings::new(settings.clone()), reply: None, untold_error: None }),
            settings,
        });
        renewal::start(Arc::downgrade(&shared));
        self.0.spawn(
            Task { shared: shared.clone(), subscription, upkeep: Upkeep::new(), run_length: 0, last_claimed: None }
                .run(),
        );
        Ok(QueueWorker(shared))
    }
}

impl QueueWorker {
    /// Replies with the next `News`, or with an error that the worker has met and is riding out.
    pub fn next(&self, reply: Reply<Answer>) {
        self.0.state.lock().reply = Some(reply);
        self.0.update(|_| ());
    }

    /// `reports` is a JSON list of `Report`s.
    pub fn report(&self, reports: &str) -> Result<()> {
        let reports: Vec<Report> = serde_json::from_str(reports).map_err(Error::invalid)?;
        self.0.update(|holdings| reports.into_iter().for_each(|report| holdings.take_report(report)));
        self.0.wake();
        Ok(())
    }

    /// Claims no more. The last news comes once every handler has reported and its outcome is stored.
    pub fn stop(&self) {
        self.0.update(|holdings| holdings.is_stopping = true);
        self.0.wake();
    }
}

impl Drop for QueueWorker {
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::Relaxed);
        self.0.wake();
    }
}

impl Shared {
    pub fn wake(&self) {
        if let Some(subscription) = self.subscription.upgrade() {
            subscription.notify.notify_one();
        }
    }

    /// Changes the holdings, fills the slots that this frees, and tells the caller what there is to tell.
    pub fn update<T>(&self, change: impl FnOnce(&mut Holdings) -> T) -> T {
        let mut state = self.state.lock();
        let value = change(&mut state.holdings);
        state.holdings.fill_slots();
        let Some(reply) = state.reply.take() else { return value };
        match state.untold_error.take().map(Err).or_else(|| state.holdings.take_news().map(Ok)) {
            Some(news) => {
                drop(state);
                reply(news.and_then(|news| json(&news)));
            }
            None => state.reply = Some(reply),
        }
        value
    }

    /// Finds out why the store refused changes to these jobs, each given with its id.
    pub async fn reconcile(&self, refused: &[(Handle, String)]) -> Result<()> {
        let ids: Vec<_> = refused.iter().map(|(_, id)| id.clone()).collect();
        let found = self.queue.find(&ids).await?;
        let stored: HashMap<_, _> = found.iter().map(|job| (&job.id, job)).collect();
        self.update(|holdings| {
            for (handle, id) in refused {
                holdings.reconcile(*handle, stored.get(id).copied());
            }
        });
        Ok(())
    }

    fn tell(&self, error: Error) {
        self.state.lock().untold_error = Some(error);
        self.update(|_| ());
    }
}

struct Task {
    shared: Arc<Shared>,
    subscription: Arc<Subscription>,
    upkeep: Upkeep,
    /// The jobs claimed since a claim last came short.
    run_length: usize,
    last_claimed: Option<Place>,
}

impl Task {
    async fn run(mut self) {
        let mut failures = 0_u32;
        // Since when the worker has had nothing left to wait for but a store that fails.
        let mut stuck_since = None;
        let gave_up = loop {
            let (is_stopping, is_empty, is_running) =
                self.shared.update(|held| (held.is_stopping, held.is_empty(), held.has_running_handlers()));
            let is_finished = is_stopping && is_empty && (failures > 0 || !self.upkeep.has_doubts());
            if is_finished || self.shared.is_over.load(Ordering::Relaxed) {
                break false;
            }
            let Err(error) = self.step(is_stopping).await else {
                (failures, stuck_since) = (0, None);
                continue;
            };
            if is_stopping && !is_running && stuck_since.get_or_insert_with(Instant::now).elapsed() >= TIMEOUT {
                self.shared.tell(error);
                break true;
            }
            failures += 1;
            // One lost answer is no news, and one outage is told once.
            if failures == 2 {
                self.shared.tell(error);
            }
            sleep((FIRST_PAUSE * (1 << failures.min(8))).min(POLL_INTERVAL)).await;
        };
        drop(self.subscription);
        self.shared.queue.server.wakeups.tidy();
        self.shared.is_over.store(true, Ordering::Relaxed);
        self.shared.update(|holdings| (holdings.news.is_stopped, holdings.news.gave_up) = (true, gave_up));
    }

    async fn step(&mut self, is_stopping: bool) -> Result<()> {
        let (room, has_unwritten) = self.shared.update(|holdings| (holdings.room(), holdings.has_unwritten()));
        let wants_jobs = room > 0 && !self.upkeep.may_have_ready;
        let is_woken = wants_jobs && self.subscription.take_wakeup();
        let is_look_due = is_woken || self.upkeep.is_due();
        if is_look_due {
            self.last_claimed = None;
        }
        let looked = if is_look_due { self.upkeep.look(&self.shared, is_stopping).await } else { Ok(()) };
        // A look that fails must not keep the outcomes from being stored.
        if has_unwritten || (room > 0 && self.upkeep.may_have_ready) {
            self.exchange().await?;
        } else if !is_look_due {
            _ = timeout_at(self.upkeep.next_look, self.subscription.notify.notified()).await;
        }
        looked
    }

    async fn exchange(&mut self) -> Result<()> {
        let shared = self.shared.clone();
        let WorkSettings { prefetch, lease_millis, .. } = shared.settings;
        let ((sent, changes), room) = shared.update(|holdings| (holdings.take_unwritten(), holdings.room()));
        let mut exchange = Exchange { changes, claim: None, is_renewal: false };
        if room > 0 && (self.upkeep.may_have_ready || exchange.makes_work()) {
            let claim = policy::claim(Uuid::new_v4().simple().to_string(), prefetch > 0);
            let after = self.last_claimed.filter(|_| self.run_length >= LONG_RUN);
            exchange.claim = Some(ClaimRequest { claim, count: room, lease_millis, after });
        }

        let asked_at = Instant::now();
        let exchanged = match shared.queue.exchange(&exchange).await {
            Ok(exchanged) => exchanged,
            Err(error) => {
                shared.update(|holdings| {
                    sent.iter().for_each(|sent| holdings.write_again(sent.handle));
                    match &error {
                        Error::Unavailable { .. } => {}
                        Error::LimitExceeded { detail } => holdings.drop_largest_result(detail),
                        _ => holdings.drop_overdue(),
                    }
                });
                if let (Error::Unavailable { may_have_applied: true, .. }, Some(request)) = (&error, exchange.claim) {
                    self.upkeep.doubt(request.claim.token);
                }
                return Err(error);
            }
        };
        if let Some(request) = &exchange.claim {
            self.note_claim(request, &exchanged.claimed);
        }
        self.upkeep.expect_delayed(&exchange.changes);

        let mut refused = Vec::new();
        shared.update(|holdings| {
            for ((sent, change), is_applied) in sent.iter().zip(&exchange.changes).zip(exchanged.applied) {
                if is_applied {
                    holdings.written(sent, change, asked_at);
                } else {
                    refused.push((sent.handle, change.id.clone()));
                }
            }
            holdings.add_claimed(exchanged.claimed, asked_at);
        });
        let reconciled = shared.reconcile(&refused).await;
        shared.update(|holdings| refused.iter().for_each(|(handle, _)| holdings.write_again(*handle)));
        reconciled
    }

    fn note_claim(&mut self, request: &ClaimRequest, claimed: &[Job]) {
        let is_full = claimed.len() == request.count;
        self.upkeep.may_have_ready = is_full || request.after.is_some();
        self.run_length = if is_full { self.run_length.saturating_add(claimed.len()) } else { 0 };
        self.last_claimed = claimed.iter().map(|job| Place { sort_key: job.rank(), seq: job.seq }).max();
    }
}
