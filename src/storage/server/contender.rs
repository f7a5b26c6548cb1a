//! The head of a key's queue polls the server for its lock, as PHP does, only more often.

use std::ffi::OsString;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::backend::{Edits, ServerKey};
use super::failure::Failure;
use super::fairness;
use super::held::{ExpiredHold, Hold};
use super::read_ahead::{Found, Reads};
use super::renewal::Renewals;
use super::token::{LockToken, term_of};
use crate::rules::Answers;
use crate::storage::locking::handle::{Fences, Lock, LockOptions};
use crate::storage::locking::key_queue::{Batch, Caller, QueueHead, QueuedKey, Queues, Work};
use crate::{Error, Reply, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

/// A key as one caller wants it.
#[derive(Clone)]
pub struct WantedKey {
    pub renewals: Arc<Renewals>,
    pub key: ServerKey,
    pub fences: Fences,
    pub read_ahead: Option<Arc<LockReads>>,
}

/// What a holder wants read as soon as it has the lock, and then what was found.
pub struct LockReads {
    pub reads: Arc<Reads>,
    pub found: Mutex<Option<Found>>,
}

impl QueuedKey for WantedKey {
    fn queues() -> &'static Queues<Self> {
        static QUEUES: Queues<WantedKey> = Queues::new(Default::default);
        &QUEUES
    }

    fn queue_name(&self) -> OsString {
        self.key.qualified().into()
    }

    fn key(&self) -> &str {
        &self.key.text
    }

    fn shares_write_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.renewals, &other.renewals)
            && self.key.address == other.key.address
            && self.fences == other.fences
    }

    fn start(caller: Caller<Self>, head: QueueHead<Self>) {
        caller.target.renewals.server.clone().spawn(contend(caller, head));
    }
}

async fn contend(caller: Caller<WantedKey>, head: QueueHead<WantedKey>) {
    let locked_out = caller.locked_out();
    let Caller { target, options, deadline, work } = caller;
    if let Some(gap_end) = fairness::gap_end(&target.key) {
        sleep_until(gap_end.min(deadline)).await;
    }
    match work {
        Work::Hold(reply) => hold(target, head, options, Poll::until(deadline, locked_out), reply).await,
        Work::Edit(request, reply) => edit(target, head, Batch::of(request, reply), options, locked_out).await,
    }
}

async fn hold(
    WantedKey { renewals, key, read_ahead, .. }: WantedKey,
    mut head: QueueHead<WantedKey>,
    options: LockOptions,
    mut poll: Poll,
    reply: Reply<Box<dyn Lock>>,
) {
    let (token, term) = (LockToken::new(&key.text), term_of(options.ttl_seconds));
    let server = &renewals.server;
    let is_first_attempt = AtomicBool::new(true);
    let attempt = || async {
        if server.backend.is_known_to_be_locked(&key).await? {
            return Ok(None);
        }
        if let Some(ahead) = read_ahead.as_ref().filter(|_| is_first_attempt.swap(false, Ordering::Relaxed)) {
            match server.backend.try_lock_and_read(&token, term, &ahead.reads).await {
                Ok(Some((taken_at, found))) => {
                    *ahead.found.lock() = Some(found);
                    return Ok(Some(taken_at));
                }
                // What one of the reads has run into is for that read to report, when it is made by itself.
                Ok(None) | Err(Failure::Final(_)) => {}
                Err(failure) => return Err(failure),
            }
        }
        server.backend.try_lock(&token, term).await
    };
    let take = async {
        loop {
            if let Some(taken_at) = server.retrying(attempt).await? {
                return Ok(taken_at);
            }
            poll.pause().await?;
        }
    };
    match take.await {
        Ok(_) if term.is_zero() => head.pass(|| reply(Ok(Box::new(ExpiredHold { renewals, token })))),
        Ok(taken_at) => reply(Ok(Box::new(Hold::new(renewals, key, (token, term), taken_at, head)))),
        Err(error) => head.pass(|| reply(Err(error))),
    }
}

async fn edit(
    target: WantedKey,
    head: QueueHead<WantedKey>,
    mut batch: Batch,
    options: LockOptions,
    locked_out: Error,
) {
    let kind = batch.requests[0].operation.kind();
    head.gather(&target, &mut batch);
    // The backend closes the batch, on whichever thread it has the lock.
    let queued = Arc::new(Mutex::new(Some((head, batch))));
    let gather = {
        let (queued, target) = (queued.clone(), target.clone());
        move || {
            let mut queued = queued.lock();
            let Some((head, batch)) = queued.as_mut() else { return Vec::new() };
            head.gather(&target, batch);
            mem::take(&mut batch.requests)
        }
    };
    let edits = Edits::new(kind, gather);
    let outcome = edit_when_free(&target, &edits, options, locked_out).await;
    if matches!(outcome, Err(Error::Unavailable { .. })) {
        // The server is away, and each edit in the queue would otherwise wait out a timeout of its own.
        edits.close();
    }
    let finished = queued.lock().take();
    if let Some((mut head, batch)) = finished {
        head.pass(|| batch.acknowledge(outcome));
    }
}

async fn edit_when_free(
    WantedKey { renewals, key, fences, .. }: &WantedKey,
    edits: &Arc<Edits>,
    options: LockOptions,
    locked_out: Error,
) -> Result<Answers> {
    let try_edit = || renewals.server.try_edit(key, edits, fences, false);
    if let Some(answers) = try_edit().await? {
        return Ok(answers);
    }
    // The time that a slow server has taken so far was no wait for the lock, so the wait starts here.
    let mut poll = Poll::until(Instant::now() + Duration::from_secs_f64(options.wait_seconds), locked_out);
    loop {
        poll.pause().await?;
        if renewals.server.retrying(|| renewals.server.backend.is_known_to_be_locked(key)).await? {
            continue;
        }
        if let Some(answers) = try_edit().await? {
            return Ok(answers);
        }
    }
}

struct Poll {
    deadline: Instant,
    next_pause: Duration,
    locked_out: Error,
}

impl Poll {
    fn until(deadline: Instant, locked_out: Error) -> Self {
        Self { deadline, next_pause: FIRST_PAUSE, locked_out }
    }

    /// Waits before another try, or fails once the wait is over.
    async fn pause(&mut self) -> Result<()> {
        if Instant::now() >= self.deadline {
            return Err(self.locked_out.clone());
        }
        sleep_until(self.deadline.min(Instant::now() + self.next_pause.mul_f64(0.5 + fastrand::f64()))).await;
        self.next_pause = (self.next_pause * 2).min(LONGEST_PAUSE);
        Ok(())
    }
}
