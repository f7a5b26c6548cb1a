//! This process's callers for one key's lock, in call order. Only the first contends with other processes.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::rules::{Answer, Answers, Request};
use crate::runtime::RUNTIME;
use crate::store::{Lock, Terms};
use crate::{Error, Reply, Result};

const LONGEST_WAIT: Duration = Duration::from_hours(24 * 365);

pub type Lines<T> = LazyLock<Mutex<Waiting<T>>>;

pub struct Waiting<T> {
    /// A line is present while someone has its `Turn`; the value is who comes after.
    lines: HashMap<OsString, VecDeque<Caller<T>>>,
    /// One timer serves every line, since few callers ever wait until their deadline.
    alarm: Option<Instant>,
}

impl<T> Default for Waiting<T> {
    fn default() -> Self {
        Self { lines: HashMap::new(), alarm: None }
    }
}

impl<T: Target> Waiting<T> {
    fn wake_by(&mut self, deadline: Instant) {
        if self.alarm.is_none_or(|alarm| deadline < alarm) {
            self.alarm = Some(deadline);
            RUNTIME.spawn(turn_away_overdue::<T>(deadline));
        }
    }
}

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

/// Takes a place in line before returning.
pub fn join<T: Target>(target: T, terms: Terms, work: Work) {
    let name = target.line_name();
    let wait = Duration::from_secs_f64(terms.wait_seconds.max(0.0).min(LONGEST_WAIT.as_secs_f64()));
    let caller = Caller { target, terms, deadline: Instant::now() + wait, work };

    let mut waiting = T::lines().lock();
    if let Some(line) = waiting.lines.get_mut(&name) {
        let deadline = caller.deadline;
        line.push_back(caller);
        waiting.wake_by(deadline);
    } else {
        waiting.lines.insert(name.clone(), VecDeque::new());
        drop(waiting);
        T::start(caller, Turn { name: Some(name), target: std::marker::PhantomData });
    }
}

async fn turn_away_overdue<T: Target>(alarm: Instant) {
    sleep_until(alarm).await;
    let mut waiting = T::lines().lock();
    // An earlier alarm has replaced this one, and will set the next.
    if waiting.alarm.take_if(|current| *current == alarm).is_none() {
        return;
    }
    let (now, mut overdue) = (Instant::now(), Vec::new());
    for line in waiting.lines.values_mut() {
        let (late, patient): (VecDeque<_>, _) = line.drain(..).partition(|caller| caller.deadline <= now);
        *line = patient;
        overdue.extend(late);
    }
    if let Some(next) = waiting.lines.values().flatten().map(|caller| caller.deadline).min() {
        waiting.wake_by(next);
    }
    drop(waiting);
    for caller in overdue {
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
        let can_join = |follower: &mut Caller<T>| {
            target.shares_write_with(&follower.target)
                && matches!(&follower.work, Work::Edit(request, _) if request.operation.kind() == kind)
        };
        let mut waiting = T::lines().lock();
        let Some(line) = self.name.as_ref().and_then(|name| waiting.lines.get_mut(name)) else { return };
        while let Some(Work::Edit(request, reply)) = line.pop_front_if(can_join).map(|follower| follower.work) {
            batch.requests.push(request);
            batch.replies.push(reply);
        }
    }

    /// Runs `acknowledge` once the line has moved up, so that the caller's next call finds it free,
    /// and before the next caller starts, so that answers keep their order.
    pub fn pass(&mut self, acknowledge: impl FnOnce()) {
        let Some(name) = self.name.take() else { return };
        let mut waiting = T::lines().lock();
        let next = waiting.lines.get_mut(&name).and_then(VecDeque::pop_front);
        if next.is_none() {
            waiting.lines.remove(&name);
        }
        drop(waiting);
        acknowledge();
        if let Some(next) = next {
            T::start(next, Self { name: Some(name), target: self.target });
        }
    }
}

impl<T: Target> Drop for Turn<T> {
    fn drop(&mut self) {
        self.pass(|| {});
    }
}
