//! This process's callers for one key's lock, in call order. Only the head of the queue contends with
//! other processes, and edits that are queued together share one lock and one write.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::marker::PhantomData;
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::handle::{Lock, LockOptions};
use crate::rules::{Answer, Answers, Request};
use crate::storage::runtime::{RUNTIME, Reply};
use crate::{Error, Result};

const LONGEST_WAIT: Duration = Duration::from_hours(24 * 365);

pub type Queues<T> = LazyLock<Mutex<Waiting<T>>>;

pub struct Waiting<T> {
    /// A queue is present while someone has its `QueueHead`.
    queues: HashMap<OsString, Queue<T>>,
    /// One timer serves every queue, since few callers ever wait until their deadline.
    alarm: Option<Instant>,
}

struct Queue<T> {
    is_head_editing: bool,
    followers: VecDeque<Caller<T>>,
}

impl<T> Queue<T> {
    /// An edit ends by itself, with an answer or a timeout. So however slow the store is, another edit
    /// behind it is not locked out, and keeps its place.
    fn deadline_of(is_head_editing: bool, follower: &Caller<T>) -> Option<Instant> {
        let is_edit_behind_edit = is_head_editing && follower.work.is_edit();
        (!is_edit_behind_edit).then_some(follower.deadline)
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.followers.iter().filter_map(|follower| Self::deadline_of(self.is_head_editing, follower)).min()
    }

    fn remove_overdue(&mut self, now: Instant) -> VecDeque<Caller<T>> {
        let is_overdue = |follower: &Caller<T>| {
            Self::deadline_of(self.is_head_editing, follower).is_some_and(|deadline| deadline <= now)
        };
        let (overdue, waiting) = self.followers.drain(..).partition(is_overdue);
        self.followers = waiting;
        overdue
    }
}

impl<T> Default for Waiting<T> {
    fn default() -> Self {
        Self { queues: HashMap::new(), alarm: None }
    }
}

impl<T: QueuedKey> Waiting<T> {
    fn wake_by(&mut self, deadline: Option<Instant>) {
        if let Some(deadline) = deadline
            && self.alarm.is_none_or(|alarm| deadline < alarm)
        {
            self.alarm = Some(deadline);
            RUNTIME.spawn(fail_overdue::<T>(deadline));
        }
    }
}

/// A key in a store.
pub trait QueuedKey: Send + Sized + 'static {
    fn queues() -> &'static Queues<Self>;
    fn queue_name(&self) -> OsString;
    fn key(&self) -> &str;
    /// Whether an edit for `other`, in the same queue, can share this one's write. Their fences must be equal.
    fn shares_write_with(&self, other: &Self) -> bool;
    /// The caller is now at the head of the queue. Must not block.
    fn start(caller: Caller<Self>, head: QueueHead<Self>);
}

pub enum Work {
    /// Hand the lock to the caller.
    Hold(Reply<Box<dyn Lock>>),
    Edit(Request, Reply<Answer>),
}

impl Work {
    fn is_edit(&self) -> bool {
        matches!(self, Self::Edit(..))
    }
}

pub struct Caller<T> {
    pub target: T,
    pub options: LockOptions,
    pub deadline: Instant,
    pub work: Work,
}

impl<T: QueuedKey> Caller<T> {
    pub fn locked_out(&self) -> Error {
        Error::Locked { key: self.target.key().to_owned(), wait_seconds: self.options.wait_seconds }
    }

    pub fn fail(self, error: Error) {
        match self.work {
            Work::Hold(reply) => reply(Err(error)),
            Work::Edit(_, reply) => reply(Err(error)),
        }
    }
}

/// Takes a place in the queue before returning.
pub fn join<T: QueuedKey>(target: T, options: LockOptions, work: Work) {
    let name = target.queue_name();
    let wait = Duration::from_secs_f64(options.wait_seconds.max(0.0).min(LONGEST_WAIT.as_secs_f64()));
    let caller = Caller { target, options, deadline: Instant::now() + wait, work };

    let mut waiting = T::queues().lock();
    if let Some(queue) = waiting.queues.get_mut(&name) {
        let deadline = Queue::deadline_of(queue.is_head_editing, &caller);
        queue.followers.push_back(caller);
        waiting.wake_by(deadline);
    } else {
        let queue = Queue { is_head_editing: caller.work.is_edit(), followers: VecDeque::new() };
        waiting.queues.insert(name.clone(), queue);
        drop(waiting);
        T::start(caller, QueueHead { name: Some(name), target: PhantomData });
    }
}

/// Whether no caller in this process holds the key, or waits for it.
#[cfg(feature = "servers")]
pub fn is_empty<T: QueuedKey>(queue_name: &std::ffi::OsStr) -> bool {
    !T::queues().lock().queues.contains_key(queue_name)
}

async fn fail_overdue<T: QueuedKey>(alarm: Instant) {
    sleep_until(alarm).await;
    let mut waiting = T::queues().lock();
    // An earlier alarm has replaced this one, and will set the next.
    if waiting.alarm != Some(alarm) {
        return;
    }
    waiting.alarm = None;
    let now = Instant::now();
    let overdue: Vec<_> = waiting.queues.values_mut().flat_map(|queue| queue.remove_overdue(now)).collect();
    let next = waiting.queues.values().filter_map(Queue::next_deadline).min();
    waiting.wake_by(next);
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

/// The first place in a key's queue. Dropping it starts the next caller.
pub struct QueueHead<T: QueuedKey> {
    /// `None` once the place has been passed on.
    name: Option<OsString>,
    target: PhantomData<fn(T)>,
}

impl<T: QueuedKey> QueueHead<T> {
    /// Adds the edits that are queued right behind the batch.
    pub fn gather(&self, target: &T, batch: &mut Batch) {
        let kind = batch.requests[0].operation.kind();
        let can_join = |follower: &mut Caller<T>| {
            target.shares_write_with(&follower.target)
                && matches!(&follower.work, Work::Edit(request, _) if request.operation.kind() == kind)
        };
        let mut waiting = T::queues().lock();
        let Some(queue) = self.name.as_ref().and_then(|name| waiting.queues.get_mut(name)) else { return };
        while let Some(Work::Edit(request, reply)) = queue.followers.pop_front_if(can_join).map(|caller| caller.work) {
            batch.requests.push(request);
            batch.replies.push(reply);
        }
    }

    /// Runs `acknowledge` once the queue has moved up, so that the caller's next call finds it free,
    /// and before the next caller starts, so that answers keep their order.
    pub fn pass(&mut self, acknowledge: impl FnOnce()) {
        let Some(name) = self.name.take() else { return };
        let next = Self::advance(&name);
        acknowledge();
        if let Some(next) = next {
            T::start(next, Self { name: Some(name), target: PhantomData });
        }
    }

    fn advance(name: &OsString) -> Option<Caller<T>> {
        let mut waiting = T::queues().lock();
        let queue = waiting.queues.get_mut(name)?;
        let Some(next) = queue.followers.pop_front() else {
            waiting.queues.remove(name);
            return None;
        };
        let was_editing = std::mem::replace(&mut queue.is_head_editing, next.work.is_edit());
        if was_editing && !queue.is_head_editing {
            // The edits in the queue are now behind a holder, so their deadlines apply again.
            let deadline = queue.next_deadline();
            waiting.wake_by(deadline);
        }
        Some(next)
    }
}

impl<T: QueuedKey> Drop for QueueHead<T> {
    fn drop(&mut self) {
        self.pass(|| {});
    }
}
