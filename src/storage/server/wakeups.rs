//! Wakes whoever in this process waits for work on a topic: a queue's name, or a task list's key.
//!
//! A wake-up is only a hint. It can be missed or come for nothing, so every waiter also looks once a second.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::{AbortHandle, abortable, select};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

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

    /// `None` is every topic.
    pub fn wake(&self, topic: Option<&str>) {
        let wake_each = |subscriptions: &Vec<Weak<Subscription>>| {
            for subscription in subscriptions.iter().filter_map(Weak::upgrade) {
                subscription.is_woken.store(true, Ordering::Release);
                subscription.notify.notify_one();
            }
        };
        let state = self.0.lock();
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
