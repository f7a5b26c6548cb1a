//! A worker: claims jobs, hands them to the caller of the handlers, and stores what that reports.
//!
//! It has one exchange in flight at a time. Each stores every outcome that has come in since the last, and claims
//! for every free slot, so the batches grow by themselves when the store is far away or slow.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};
use uuid::Uuid;

use super::holdings::{Handle, Holdings, Report, Sent};
use super::requests::json;
use super::storage::{ClaimRequest, Exchange};
use super::upkeep::Upkeep;
use super::{Queue, Queues, renewal};
use crate::rules::Answer;
use crate::rules::queue::input::{WorkOptions, WorkSettings};
use crate::rules::queue::{Change, Job, Place, policy};
use crate::storage::server::failure::TIMEOUT;
use crate::storage::server::wakeups::{POLL_INTERVAL, Subscription};
use crate::{Error, Reply, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(25);

/// Each claimed job leaves a dead entry at the head of PostgreSQL's index until the next vacuum. So a worker that
/// has claimed this many without running short goes on from its last job, and starts from the head once a second.
const LONG_RUN: usize = 1000;

/// With fewer outcomes than this, a second transaction costs more than it saves.
const WORTH_HALVING: usize = 128;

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
            WorkLoop { shared: shared.clone(), subscription, upkeep: Upkeep::new(), run_length: 0, last_claimed: None }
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

    /// Notes the changes that applied, and gives the others for `reconcile`. `asked_at` is when they were sent.
    pub fn take_answer(
        &self,
        sent: &[Sent],
        exchange: &Exchange,
        applied: &[bool],
        asked_at: Instant,
    ) -> Vec<(Handle, String)> {
        let mut refused = Vec::new();
        self.update(|holdings| {
            for ((sent, change), is_applied) in sent.iter().zip(&exchange.changes).zip(applied) {
                if !is_applied {
                    refused.push((sent.handle, change.id.clone()));
                } else if exchange.is_renewal {
                    holdings.renewed(sent.handle, change, asked_at);
                } else {
                    holdings.written(sent, change, asked_at);
                }
            }
        });
        refused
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

struct WorkLoop {
    shared: Arc<Shared>,
    subscription: Arc<Subscription>,
    upkeep: Upkeep,
    /// The jobs claimed since a claim last came short.
    run_length: usize,
    last_claimed: Option<Place>,
}

impl WorkLoop {
    async fn run(mut self) {
        let mut failures = 0_u32;
        // Since when the worker has had nothing left to wait for but a store that fails.
        let mut stuck_since = None;
        let gave_up = loop {
            let (is_stopping, is_empty, is_running) = self
                .shared
                .update(|holdings| (holdings.is_stopping, holdings.is_empty(), holdings.has_running_handlers()));
            // Claims that are in doubt are given back before the end, unless the store is failing.
            let is_finished = is_stopping && is_empty && (failures > 0 || !self.upkeep.has_doubts());
            if is_finished || self.shared.is_over.load(Ordering::Relaxed) {
                break false;
            }
            let Err(error) = self.step(is_stopping).await else {
                (failures, stuck_since) = (0, None);
                continue;
            };
            if is_stopping && !is_running {
                let since = stuck_since.get_or_insert_with(Instant::now);
                if since.elapsed() >= TIMEOUT {
                    self.shared.tell(error);
                    break true;
                }
            }
            failures += 1;
            // A single failure may be only a lost answer, so an outage is told at its second, and not again.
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
        let parts = self.next_parts();
        let asked_at = Instant::now();
        let answers = join_all(parts.iter().map(|(_, exchange)| shared.queue.exchange(exchange))).await;

        let (mut claimed, mut refused, mut result) = (Vec::new(), Vec::new(), Ok(()));
        for ((sent, exchange), answer) in parts.iter().zip(answers) {
            match answer {
                Ok(exchanged) => {
                    self.upkeep.expect_delayed(&exchange.changes);
                    claimed.extend(exchanged.claimed);
                    refused.extend(shared.take_answer(sent, exchange, &exchanged.applied, asked_at));
                }
                Err(error) => {
                    self.note_failure(sent, exchange, &error);
                    result = Err(error);
                }
            }
        }
        let requests: Vec<_> = parts.iter().filter_map(|(_, exchange)| exchange.claim.as_ref()).collect();
        if result.is_ok() && !requests.is_empty() {
            self.note_claim(&requests, &claimed);
        }
        shared.update(|holdings| holdings.add_claimed(claimed, asked_at));

        if !refused.is_empty() {
            result = result.and(shared.reconcile(&refused).await);
            shared.update(|holdings| refused.iter().for_each(|(handle, _)| holdings.write_again(*handle)));
        }
        result
    }

    /// The next exchange. A large one is two halves, which a SQL server runs on two cores.
    fn next_parts(&self) -> Vec<(Vec<Sent>, Exchange)> {
        let WorkSettings { prefetch, lease_millis, .. } = self.shared.settings;
        let ((mut sent, mut changes), room) =
            self.shared.update(|holdings| (holdings.take_unwritten(), holdings.room()));
        let wants_jobs = self.upkeep.may_have_ready || changes.iter().any(Change::makes_work);
        let after = self.last_claimed.filter(|_| self.run_length >= LONG_RUN);
        let part = |sent, changes, count| {
            let request = || {
                let claim = policy::claim(Uuid::new_v4().simple().to_string(), prefetch > 0);
                ClaimRequest { claim, count, lease_millis, after }
            };
            (sent, Exchange { changes, claim: (wants_jobs && count > 0).then(request), is_renewal: false })
        };
        if changes.len() < WORTH_HALVING {
            return vec![part(sent, changes, room)];
        }
        let middle = changes.len() / 2;
        let second = part(sent.split_off(middle), changes.split_off(middle), room / 2);
        vec![part(sent, changes, room - room / 2), second]
    }

    fn note_failure(&mut self, sent: &[Sent], exchange: &Exchange, error: &Error) {
        self.shared.update(|holdings| {
            for sent in sent {
                holdings.write_again(sent.handle);
            }
            match error {
                Error::Unavailable { .. } => {}
                Error::LimitExceeded { detail } => holdings.drop_largest_result(detail),
                _ => holdings.drop_overdue(),
            }
        });
        if let (Error::Unavailable { may_have_applied: true, .. }, Some(request)) = (error, &exchange.claim) {
            self.upkeep.doubt(request.claim.token.clone());
        }
    }

    fn note_claim(&mut self, requests: &[&ClaimRequest], claimed: &[Job]) {
        let is_full = claimed.len() == requests.iter().map(|request| request.count).sum::<usize>();
        // A claim that went on from the last job has not seen the head of the queue, so coming short proves nothing.
        self.upkeep.may_have_ready = is_full || requests[0].after.is_some();
        self.run_length = if is_full { self.run_length.saturating_add(claimed.len()) } else { 0 };
        self.last_claimed = claimed.iter().map(|job| Place { sort_key: job.rank(), seq: job.seq }).max();
    }
}
