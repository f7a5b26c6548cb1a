//! Wakes whoever in this process waits for work on a topic: a queue's name, or a task list's key.
//!
//! A wake-up is only a hint. It can be missed or come for nothing, so every waiter also looks once a second.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::{AbortHandle, abortable, select};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::backend::Backend;

/// How often an idle waiter looks at the store by itself.
pub const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The connection that listens is closed at most this long after its last waiter has gone.
const LINGER: Duration = Duration::from_secs(5);

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// One waiter. Dropping it ends the subscription.
#[derive(Default)]
pub struct Subscription {
    is_woken: AtomicBool,
    /// The waiter may notify this for reasons of its own too.
    pub notify: Notify,
}

impl Subscription {
    /// Whether a wake-up has come since the last call.
    pub fn take_wakeup(&self) -> bool {
        self.is_woken.swap(false, Ordering::AcqRel)
    }
}

#[derive(Default)]
pub struct Wakeups(Mutex<State>);

#[derive(Default)]
struct State {
    by_topic: HashMap<String, Vec<Weak<Subscription>>>,
    listener: Option<AbortHandle>,
    /// Counts the wake-ups, so that a waiter which was not subscribed for a moment can tell that it missed one.
    /// Topics share counters by their hashes, which bounds the memory and costs only a needless look.
    counters: HashMap<u8, u64>,
    for_every_topic: u64,
    hasher: RandomState,
}

impl State {
    fn counter_of(&mut self, topic: &str) -> &mut u64 {
        self.counters.entry(self.hasher.hash_one(topic) as u8).or_default()
    }
}

impl Wakeups {
    pub fn subscribe(self: &Arc<Self>, backend: &Arc<dyn Backend>, topic: &str) -> Arc<Subscription> {
        let subscription = Arc::default();
        let mut state = self.0.lock();
        let subscriptions = state.by_topic.entry(topic.to_owned()).or_default();
        subscriptions.retain(|other| other.strong_count() > 0);
        subscriptions.push(Arc::downgrade(&subscription));
        if state.listener.is_none() {
            let (wakeups, source) = (self.clone(), backend.clone());
            let (listening, listener) = abortable(async move {
                select(Box::pin(wakeups.listen(source.as_ref())), Box::pin(wakeups.tidy_regularly())).await;
            });
            state.listener = Some(listener);
            backend.spawn(Box::pin(async move { _ = listening.await }));
        }
        subscription
    }

    /// Waits until the topic has been woken since the call that gave `seen`, or until it is time to look anyway.
    /// Gives what to pass as `seen` next time.
    pub async fn next(self: &Arc<Self>, backend: &Arc<dyn Backend>, topic: &str, seen: Option<&str>) -> String {
        let count = || {
            let mut state = self.0.lock();
            (state.for_every_topic + *state.counter_of(topic)).to_string()
        };
        let subscription = self.subscribe(backend, topic);
        if seen == Some(&count()) {
            _ = timeout(POLL_INTERVAL, subscription.notify.notified()).await;
        }
        count()
    }

    /// `None` is every topic.
    pub fn wake(&self, topic: Option<&str>) {
        let wake_each = |subscriptions: &Vec<Weak<Subscription>>| {
            for subscription in subscriptions.iter().filter_map(Weak::upgrade) {
                subscription.is_woken.store(true, Ordering::Release);
                subscription.notify.notify_one();
            }
        };
        let mut state = self.0.lock();
        match topic {
            Some(topic) => *state.counter_of(topic) += 1,
            None => state.for_every_topic += 1,
        }
        match topic {
            Some(topic) => state.by_topic.get(topic).into_iter().for_each(wake_each),
            None => state.by_topic.values().for_each(wake_each),
        }
    }

    /// Stops listening if nobody is waiting.
    pub fn tidy(&self) {
        let mut state = self.0.lock();
        state.by_topic.retain(|_, subscriptions| subscriptions.iter().any(|one| one.strong_count() > 0));
        if state.by_topic.is_empty()
            && let Some(listener) = state.listener.take()
        {
            listener.abort();
        }
    }

    async fn tidy_regularly(&self) {
        loop {
            sleep(LINGER).await;
            self.tidy();
        }
    }

    async fn listen(&self, backend: &dyn Backend) {
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            if backend.listen(&|topic| self.wake(topic)).await.is_ok() {
                return std::future::pending().await;
            }
            pause = if began.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
            sleep(pause).await;
        }
    }
}
