//! Whole operations on a backend: attempts, repeated while that is safe, under the caller's fences.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::backend::{Backend, EditAttempt, EditOutcome, Edits, Put, ServerKey};
use super::failure::{Attempt, Failure, TIMEOUT};
use super::queue::Adding;
use super::token::LockToken;
use super::wakeups::{Subscription, Wakeups};
use crate::rules::Answers;
use crate::storage::locking::handle::{Fences, LockHandle};
use crate::{Error, Result};

/// The pause before each further attempt, after one was interrupted.
const RETRY_PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(50), Duration::from_millis(250)];

/// After a timeout, a server that takes longer than this to answer a new connection is taken to be away.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// How long an edit's own lock outlives a worker that dies in it. The first is shorter than a caller's wait.
const SHORTEST_EDIT_TERM: Duration = Duration::from_secs(3);
const LONGEST_EDIT_TERM: Duration = Duration::from_mins(1);

pub struct Server {
    pub backend: Arc<dyn Backend>,
    pub wakeups: Arc<Wakeups>,
    pub adding: Adding,
    /// Whether the server answered the last probe, and when that ended. Callers that time out together share one.
    last_probe: tokio::sync::Mutex<Option<(bool, Instant)>>,
    /// Follows how long edits take, so that on a slow network their locks outlast them.
    edit_term: Mutex<Duration>,
}

impl Server {
    pub fn new(backend: Box<dyn Backend>) -> Self {
        Self {
            backend: backend.into(),
            wakeups: Arc::default(),
            adding: Adding::default(),
            last_probe: tokio::sync::Mutex::default(),
            edit_term: Mutex::new(SHORTEST_EDIT_TERM),
        }
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.backend.spawn(Box::pin(task));
    }

    pub fn subscribe(&self, topic: &str) -> Arc<Subscription> {
        self.wakeups.subscribe(&self.backend, topic)
    }

    /// Repeats `attempt` after a failure that wrote nothing and may pass.
    pub async fn retrying<T, F: Future<Output = Attempt<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let mut pauses = RETRY_PAUSES.into_iter();
        let mut has_timed_out = false;
        let mut first_deadlock = None;
        loop {
            let failure = match attempt().await {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            let pause = match &failure {
                Failure::Interrupted(_) => pauses.next(),
                Failure::TimedOut(_) if !has_timed_out => {
                    has_timed_out = true;
                    self.answers().await.then_some(Duration::ZERO)
                }
                // On MySQL, three workers that want one lock row are enough to make a deadlock.
                Failure::Deadlock(_) => {
                    let since = *first_deadlock.get_or_insert_with(Instant::now);
                    (since.elapsed() < TIMEOUT).then(|| Duration::from_millis(fastrand::u64(1..=10)))
                }
                _ => None,
            };
            sleep(pause.ok_or(failure)?).await;
        }
    }

    async fn answers(&self) -> bool {
        let asked_at = Instant::now();
        let mut last_probe = self.last_probe.lock().await;
        if let Some((answered, _)) = last_probe.filter(|&(_, ended_at)| ended_at >= asked_at) {
            return answered;
        }
        let answered = timeout(PROBE_TIMEOUT, self.backend.answers()).await.unwrap_or(false);
        *last_probe = Some((answered, Instant::now()));
        answered
    }

    /// Stores a value, or with `None` forgets the key.
    pub async fn overwrite(&self, key: &ServerKey, put: Option<Arc<Put>>, fences: &Fences) -> Result<()> {
        let put = put.as_ref();
        let write = || self.fenced(fences, |tokens| async move { self.backend.overwrite(key, put, &tokens).await });
        let first = write().await;
        if key.is_task_list() {
            self.wakeups.wake(Some(&key.text));
        }
        if !matches!(first, Err(Error::Unavailable { may_have_applied: true, .. })) || !self.answers().await {
            return first;
        }
        // The first write can no longer land, and a second one leaves the same value either way.
        match write().await {
            Err(Error::Unavailable { .. }) => first,
            second => second,
        }
    }

    /// `None` means that someone else has the key's lock. With `holds_key`, that lock is among the fences.
    pub async fn try_edit(
        &self,
        key: &ServerKey,
        edits: &Arc<Edits>,
        fences: &Fences,
        holds_key: bool,
    ) -> Result<Option<Answers>> {
        let mut term = *self.edit_term.lock();
        loop {
            let started = Instant::now();
            let attempt = |fences| {
                let own_lock = (!holds_key).then(|| LockToken::new(&key.text));
                self.backend.edit(EditAttempt { key: key.clone(), edits: edits.clone(), fences, own_lock, term })
            };
            let outcome = self.fenced(fences, attempt).await?;
            let needed = (started.elapsed() * 2).clamp(SHORTEST_EDIT_TERM, LONGEST_EDIT_TERM);
            match outcome {
                EditOutcome::Done(answers) => {
                    *self.edit_term.lock() = needed.min(term);
                    if edits.make_work() {
                        self.wakeups.wake(Some(&key.text));
                    }
                    return Ok(Some(answers));
                }
                EditOutcome::LockExpired if term < LONGEST_EDIT_TERM => {
                    term = needed.max(term * 2).min(LONGEST_EDIT_TERM);
                }
                EditOutcome::LockExpired | EditOutcome::Busy => return Ok(None),
            }
        }
    }

    /// Runs a write under its fences. It is given those in this store, to check as it commits. The others
    /// are confirmed just before it.
    async fn fenced<T, F: Future<Output = Attempt<T>>>(
        &self,
        fences: &Fences,
        write: impl Fn(Vec<LockToken>) -> F,
    ) -> Result<T> {
        let store = self.backend.identity();
        loop {
            let here: Vec<_> = fences.unreleased().filter(|lock| *lock.store() == **store).cloned().collect();
            let tokens = tokens_of(&here);
            let attempt = || async {
                fences.confirm_outside(store).await?;
                write(tokens.clone()).await
            };
            match self.retrying(attempt).await {
                // The holder released the lock while this write was on its way, so the lock was not lost.
                Err(Error::LockLost { key }) if here.iter().any(|lock| lock.key() == key && lock.is_released()) => {}
                outcome => return outcome,
            }
        }
    }
}

pub fn tokens_of<'a>(locks: impl IntoIterator<Item = &'a LockHandle>) -> Vec<LockToken> {
    let token_of = |lock: &LockHandle| Some(LockToken { key: lock.key().to_owned(), value: lock.token()?.to_owned() });
    locks.into_iter().filter_map(token_of).collect()
}
