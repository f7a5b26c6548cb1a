//! Adds jobs. A process has one add in flight for each queue, and the calls that arrive meanwhile share the next.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicI64, Ordering};

use parking_lot::Mutex;
use uuid::Uuid;

use super::Queue;
use super::storage::Receipt;
use crate::rules::queue::Job;
use crate::storage::server::clock::ServerClock;
use crate::storage::server::doubt::WriteDeadline;
use crate::storage::server::failure::Failure;
use crate::{Error, Reply, Result};

/// A batch takes no further call once it has this much.
const FULL_BATCH_JOBS: usize = 2000;
const FULL_BATCH_BYTES: usize = 1 << 20;

struct Call {
    jobs: Vec<Job>,
    /// Gets the jobs, each as it was added or as the store has the first with its id.
    reply: Reply<Vec<Job>>,
}

#[derive(Default)]
pub struct Adding {
    /// A queue has an entry for as long as a task is draining it.
    waiting: Mutex<HashMap<String, VecDeque<Call>>>,
    /// Each name takes up a row or a key in the store, so a name is used again once its task has ended.
    idle_receipts: Mutex<Vec<Receipts>>,
}

struct Receipts {
    name: String,
    last_number: AtomicI64,
}

impl Receipts {
    fn next(&self) -> Receipt {
        let number = self.last_number.fetch_add(Receipt::STEP, Ordering::Relaxed) + Receipt::STEP;
        Receipt { name: self.name.clone(), number }
    }
}

impl Queue {
    pub(super) fn add(&self, jobs: Vec<Job>, reply: Reply<Vec<Job>>) {
        if jobs.is_empty() {
            return reply(Ok(jobs));
        }
        let mut waiting = self.server.adding.waiting.lock();
        if let Some(calls) = waiting.get_mut(&self.name) {
            return calls.push_back(Call { jobs, reply });
        }
        waiting.insert(self.name.clone(), VecDeque::from([Call { jobs, reply }]));
        let queue = self.clone();
        self.server.spawn(async move { queue.drain().await });
    }

    async fn drain(&self) {
        let idle = self.server.adding.idle_receipts.lock().pop();
        let receipts = idle.unwrap_or_else(|| Receipts { name: Uuid::new_v4().to_string(), last_number: 0.into() });
        while let Some(batch) = self.next_batch() {
            let Err((error, calls)) = self.add_together(batch, &receipts).await else { continue };
            // The server may have refused the batch for one call's sake, which must not fail the others.
            if calls.len() > 1 && !matches!(error, Error::Unavailable { .. }) {
                for call in calls {
                    if let Err((error, calls)) = self.add_together(vec![call], &receipts).await {
                        fail(calls, &error);
                    }
                }
                continue;
            }
            fail(calls, &error);
        }
        self.server.adding.idle_receipts.lock().push(receipts);
    }

    fn next_batch(&self) -> Option<Vec<Call>> {
        let mut waiting = self.server.adding.waiting.lock();
        let calls = waiting.get_mut(&self.name)?;
        let (mut batch, mut jobs, mut bytes) = (Vec::new(), 0, 0);
        while jobs < FULL_BATCH_JOBS
            && bytes < FULL_BATCH_BYTES
            && let Some(call) = calls.pop_front()
        {
            jobs += call.jobs.len();
            bytes += call.jobs.iter().map(|job| job.payload.len()).sum::<usize>();
            batch.push(call);
        }
        if batch.is_empty() {
            waiting.remove(&self.name);
            return None;
        }
        Some(batch)
    }

    /// Answers the calls, or gives them back with the error.
    async fn add_together(&self, calls: Vec<Call>, receipts: &Receipts) -> std::result::Result<(), (Error, Vec<Call>)> {
        let (mut jobs, mut replies) = (Vec::new(), Vec::new());
        for call in calls {
            replies.push((call.jobs.len(), call.reply));
            jobs.extend(call.jobs);
        }
        let outcome = self.write(&mut jobs, receipts).await;
        let mut jobs = jobs.into_iter();
        let calls = replies.into_iter().map(|(count, reply)| Call { jobs: jobs.by_ref().take(count).collect(), reply });
        if let Err(error) = outcome {
            return Err((error, calls.collect()));
        }
        calls.for_each(|Call { jobs, reply }| reply(Ok(jobs)));
        Ok(())
    }

    /// A job whose id was taken is replaced by the stored one.
    async fn write(&self, jobs: &mut [Job], receipts: &Receipts) -> Result<()> {
        let new: &[Job] = jobs;
        let attempt = || async {
            let receipt = receipts.next();
            match self.storage().add(&self.name, new, &receipt).await {
                Err(Failure::InDoubt(cause)) => {
                    // Only the length of the wait matters here, so any clock will do.
                    let deadline = WriteDeadline::from_now(&ServerClock::default());
                    deadline.settle(cause, || self.storage().fate(&receipt)).await.map(|()| None)
                }
                added => added.map(Some),
            }
        };
        // The count is unknown if the answer was lost, since a receipt shows only that the add landed.
        let added = self.server.retrying(attempt).await?;
        self.wake_workers();
        if added == Some(jobs.len()) {
            return Ok(());
        }

        let ids: Vec<_> = jobs.iter().map(|job| job.id.clone()).collect();
        let found = self.find(&ids).await;
        let found = found.map_err(|error| Error::Unavailable { detail: error.to_string(), may_have_applied: true })?;
        let stored: HashMap<_, _> = found.iter().map(|job| (&job.id, job)).collect();
        for job in jobs {
            if let Some(&first) = stored.get(&job.id) {
                job.clone_from(first);
            }
        }
        Ok(())
    }
}

fn fail(calls: Vec<Call>, error: &Error) {
    for call in calls {
        (call.reply)(Err(error.clone()));
    }
}
