//! This process's callers for one key's lock, in call order. Only the first contends with other processes.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until};

use crate::rules::{Answer, Answers, Request};
use crate::runtime::RUNTIME;
use crate::store::{Lock, Terms};
use crate::{Error, Reply, Result};

const LONGEST_WAIT: Duration = Duration::from_hours(24 * 365);

/// A line is present while someone has its `Turn`; the value is who comes after.
pub type Lines<T> = LazyLock<Mutex<HashMap<OsString, VecDeque<Follower<T>>>>>;

/// A key in a store.
pub trait Target: Send + Sized + 'static {
    fn lines() -> &'static Lines<Self>;
    fn line_name(&self) -> OsString;
    fn key(&self) -> &str;
    /// Whether an edit for `other`, in the same line, can share this one's write.
    fn shares_write_with(&self, other: &Self) -> bool;
    /// The caller is now first in line. Must not block.
    fn start(caller: Caller<Self>, turn: Turn<Self>);
}

pub enum Work {
    /// Hand the lock to the caller.
    Hold(Reply<Box<dyn Lock>>),
    Edit(Request, Reply<Answer>),
}

pub struct Caller<T> {
    pub target: T,
    pub terms: Terms,
    pub deadline: Instant,
    pub work: Work,
}

impl<T: Target> Caller<T> {
    pub fn locked_out(&self) -> Error {
        Error::Locked { key: self.target.key().to_owned(), wait_seconds: self.terms.wait_seconds }
    }

    pub fn fail(self, error: Error) {
        match self.work {
            Work::Hold(reply) => reply(Err(error)),
            Work::Edit(_, reply) => reply(Err(error)),
        }
    }
}

pub struct Follower<T> {
    number: u64,
    caller: Caller<T>,
    timeout: AbortHandle,
}

impl<T> Follower<T> {
    fn admit(self) -> Caller<T> {
        self.timeout.abort();
        self.caller
    }
}

/// Takes a place in line before returning.
pub fn join<T: Target>(target: T, terms: Terms, work: Work) {
    static NUMBERS: AtomicU64 = AtomicU64::new(0);
    let name = target.line_name();
    let wait = Duration::from_secs_f64(terms.wait_seconds.max(0.0).min(LONGEST_WAIT.as_secs_f64()));
    let caller = Caller { target, terms, deadline: Instant::now() + wait, work };

    let mut lines = T::lines().lock();
    if let Some(line) = lines.get_mut(&name) {
        let number = NUMBERS.fetch_add(1, Ordering::Relaxed);
        let timeout = RUNTIME.spawn(time_out::<T>(name, number, caller.deadline)).abort_handle();
        line.push_back(Follower { number, caller, timeout });
    } else {
        lines.insert(name.clone(), VecDeque::new());
        drop(lines);
        T::start(caller, Turn { name: Some(name), target: std::marker::PhantomData });
    }
}

async fn time_out<T: Target>(name: OsString, number: u64, deadline: Instant) {
    sleep_until(deadline).await;
    let leave =
        |line: &mut VecDeque<Follower<T>>| line.remove(line.binary_search_by_key(&number, |one| one.number).ok()?);
    let overdue = T::lines().lock().get_mut(&name).and_then(leave);
    if let Some(Follower { caller, .. }) = overdue {
        let error = caller.locked_out();
        caller.fail(error);
    }
}

/// Edits of one kind that share a lock and a write.
pub struct Batch {
    pub requests: Vec<Request>,
    replies: Vec<Reply<Answer>>,
}

impl Batch {
    pub fn of(request: Request, reply: Reply<Answer>) -> Self {
        Self { requests: vec![request], replies: vec![reply] }
    }

    /// If the write failed, they all do.
    pub fn acknowledge(self, outcome: Result<Answers>) {
        match outcome {
            Ok(answers) => self.replies.into_iter().zip(answers).for_each(|(reply, answer)| reply(answer)),
            Err(error) => self.replies.into_iter().for_each(|reply| reply(Err(error.clone()))),
        }
    }
}

/// The front of a key's line. Dropping it starts the next caller.
pub struct Turn<T: Target> {
    name: Option<OsString>,
    target: std::marker::PhantomData<fn(T)>,
}

impl<T: Target> Turn<T> {
    /// Adds the edits that are queued right behind the batch.
    pub fn gather(&self, target: &T, batch: &mut Batch) {
        let kind = batch.requests[0].operation.kind();
        let can_join = |follower: &mut Follower<T>| {
            target.shares_write_with(&follower.caller.target)
                && matches!(&follower.caller.work, Work::Edit(request, _) if request.operation.kind() == kind)
        };
        let mut lines = T::lines().lock();
        let Some(line) = self.name.as_ref().and_then(|name| lines.get_mut(name)) else { return };
        while let Some(Work::Edit(request, reply)) = line.pop_front_if(can_join).map(|follower| follower.admit().work) {
            batch.requests.push(request);
            batch.replies.push(reply);
        }
    }

    /// Runs `acknowledge` once the line has moved up, so that the caller's next call finds it free,
    /// and before the next caller starts, so that answers keep their order.
    pub fn pass(&mut self, acknowledge: impl FnOnce()) {
        let Some(name) = self.name.take() else { return };
        let mut lines = T::lines().lock();
        let next = lines.get_mut(&name).and_then(VecDeque::pop_front);
        if next.is_none() {
            lines.remove(&name);
        }
        drop(lines);
        acknowledge();
        if let Some(next) = next {
            T::start(next.admit(), Self { name: Some(name), target: self.target });
        }
    }
}

impl<T: Target> Drop for Turn<T> {
    fn drop(&mut self) {
        self.pass(|| {});
    }
}
