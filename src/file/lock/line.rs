//! This process's callers for one key, in call order. The first of them contends for the lock file,
//! on a pool thread when it has something to try and as a sleeping task when it has not.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::file::{LockFile, clear_if_stale};
use super::held::Hold;
use super::queue::Ticket;
use super::wake;
use crate::file::address::Address;
use crate::file::directory::Aftermath;
use crate::file::driver::Driver;
use crate::file::sweep;
use crate::rules::{Answer, Request};
use crate::runtime::RUNTIME;
use crate::{Error, Reply, Result};

/// How often a waiter checks that the holder lives.
const CHECK_INTERVAL: Duration = Duration::from_millis(60);

/// How often a waiter looks again at what no event reports.
const GLANCE: Duration = Duration::from_millis(4);

const LONGEST_WAIT: Duration = Duration::from_hours(24 * 365);

#[derive(Debug, Clone, Copy)]
pub struct Terms {
    pub ttl_seconds: f64,
    pub wait_seconds: f64,
}

impl Default for Terms {
    fn default() -> Self {
        Self { ttl_seconds: 10.0, wait_seconds: 5.0 }
    }
}

pub enum Work {
    /// Hand the lock to the caller.
    Hold(Reply<Hold>),
    Edit(Request, Reply<Answer>),
}

struct Caller {
    driver: Arc<Driver>,
    address: Arc<Address>,
    terms: Terms,
    deadline: Instant,
    work: Work,
}

impl Caller {
    fn fail(self, error: Error) {
        match self.work {
            Work::Hold(reply) => reply(Err(error)),
            Work::Edit(_, reply) => reply(Err(error)),
        }
    }

    fn locked_out(&self) -> Error {
        Error::Locked { key: self.address.key.clone(), wait_seconds: self.terms.wait_seconds }
    }
}

struct Follower {
    number: u64,
    caller: Caller,
    timeout: AbortHandle,
}

impl Follower {
    fn admit(self) -> Caller {
        self.timeout.abort();
        self.caller
    }
}

/// A key is present while someone has its `Turn`; the value is who comes after.
static LINES: LazyLock<Mutex<HashMap<OsString, VecDeque<Follower>>>> = LazyLock::new(Mutex::default);

/// Takes a place in line before returning.
pub fn join(driver: Arc<Driver>, address: Arc<Address>, terms: Terms, work: Work) {
    static NUMBERS: AtomicU64 = AtomicU64::new(0);
    let wait = Duration::from_secs_f64(terms.wait_seconds.max(0.0).min(LONGEST_WAIT.as_secs_f64()));
    let caller = Caller { driver, address: address.clone(), terms, deadline: Instant::now() + wait, work };

    let mut lines = LINES.lock();
    if let Some(line) = lines.get_mut(address.document.as_os_str()) {
        let number = NUMBERS.fetch_add(1, Ordering::Relaxed);
        let timeout = RUNTIME.spawn(time_out(address, number, caller.deadline)).abort_handle();
        line.push_back(Follower { number, caller, timeout });
    } else {
        lines.insert(address.document.clone().into(), VecDeque::new());
        drop(lines);
        Contender::start(caller);
    }
}

async fn time_out(address: Arc<Address>, number: u64, deadline: Instant) {
    sleep_until(deadline).await;
    let leave = |line: &mut VecDeque<Follower>| line.remove(line.binary_search_by_key(&number, |one| one.number).ok()?);
    let overdue = LINES.lock().get_mut(address.document.as_os_str()).and_then(leave);
    if let Some(Follower { caller, .. }) = overdue {
        let error = caller.locked_out();
        caller.fail(error);
    }
}

/// The front of a key's line. Dropping it starts the next caller.
pub struct Turn(Option<Arc<Address>>);

impl Turn {
    /// Runs `acknowledge` once the line has moved up, so that the caller's next call finds it free,
    /// and before the next caller starts, so that answers keep their order.
    fn pass(&mut self, acknowledge: impl FnOnce()) {
        let Some(address) = self.0.take() else { return };
        let mut lines = LINES.lock();
        let next = lines.get_mut(address.document.as_os_str()).and_then(VecDeque::pop_front);
        if next.is_none() {
            lines.remove(address.document.as_os_str());
        }
        drop(lines);
        acknowledge();
        if let Some(next) = next {
            Contender::start(next.admit());
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.pass(|| {});
    }
}

struct Contender {
    caller: Caller,
    turn: Turn,
    ticket: Ticket,
    /// Unset until the first attempt fails, so that a free lock costs no watch.
    waiting: Option<Waiting>,
}

struct Waiting {
    released: Option<Arc<Notify>>,
}

impl Contender {
    fn start(caller: Caller) {
        let address = caller.address.clone();
        let contender = Self { caller, ticket: Ticket::new(address.clone()), turn: Turn(Some(address)), waiting: None };
        RUNTIME.spawn_blocking(move || contender.attempt(false));
    }

    fn attempt(mut self, is_check_due: bool) {
        let is_last_chance = Instant::now() >= self.caller.deadline;
        let defers = !is_last_chance && self.ticket.is_behind();
        let path = self.caller.address.lock();
        let (directory, ttl_seconds) = (&self.caller.driver.directory, self.caller.terms.ttl_seconds);
        let taken = match (defers, is_check_due) {
            (false, _) => LockFile::try_take(directory, &path, ttl_seconds),
            // Those ahead may be stopped, so a dead holder is cleared from any place in the queue.
            (true, true) => clear_if_stale(directory, &path, ttl_seconds).map(|_| None),
            (true, false) => Ok(None),
        };
        match taken {
            Ok(Some(lock)) => self.proceed(lock),
            Ok(None) if is_last_chance => {
                let error = self.caller.locked_out();
                self.fail(error);
            }
            Ok(None) if self.waiting.is_none() => {
                self.ticket.raise();
                self.waiting = Some(Waiting { released: wake::on_removal(&path) });
                // The release may have come before the watch.
                self.attempt(false);
            }
            Ok(None) => _ = RUNTIME.spawn(self.wait(defers)),
            Err(error) => self.fail(error),
        }
    }

    async fn wait(mut self, deferring: bool) {
        let released = self.waiting.as_ref().and_then(|waiting| waiting.released.as_ref());
        let check_at = (Instant::now() + CHECK_INTERVAL).min(self.caller.deadline);
        loop {
            let look_at =
                if deferring || released.is_none() { check_at.min(Instant::now() + GLANCE) } else { check_at };
            match released {
                Some(released) => _ = timeout_at(look_at, released.notified()).await,
                None => sleep_until(look_at).await,
            }
            if !deferring || Instant::now() >= check_at || !self.ticket.is_behind() {
                break;
            }
        }
        RUNTIME.spawn_blocking(move || self.attempt(Instant::now() >= check_at));
    }

    fn fail(self, error: Error) {
        let Self { caller, mut turn, ticket, .. } = self;
        drop(ticket);
        turn.pass(|| caller.fail(error));
    }

    fn proceed(self, lock: LockFile) {
        let Self { caller: Caller { driver, address, work, .. }, turn, ticket, .. } = self;
        let hold = Hold::new(address, lock, ticket.serve());
        match work {
            Work::Hold(reply) => reply(Ok(hold.keeping(turn))),
            Work::Edit(request, reply) => edit_together(&driver, hold, turn, request, reply),
        }
    }
}

/// Applies an edit and those queued right behind it, under one lock and with one write.
fn edit_together(driver: &Arc<Driver>, mut hold: Hold, mut turn: Turn, first: Request, reply: Reply<Answer>) {
    let address = hold.address().clone();
    let kind = first.operation.kind();
    let can_join = |follower: &mut Follower| {
        Arc::ptr_eq(&follower.caller.driver, driver)
            && matches!(&follower.caller.work, Work::Edit(request, _) if request.operation.kind() == kind)
    };
    let (mut batch, mut replies) = (vec![first], vec![reply]);
    if let Some(line) = LINES.lock().get_mut(address.document.as_os_str()) {
        while let Some(Work::Edit(request, reply)) = line.pop_front_if(can_join).map(|follower| follower.admit().work) {
            batch.push(request);
            replies.push(reply);
        }
    }

    let mut aftermath = Aftermath::default();
    let outcome = driver.edit(&address, &batch, &|| hold.verify(), &mut aftermath);
    // The lock was checked just before the write. The directory sync needs no lock: if the next
    // holder overtakes it, that holder's file contains this write and its own sync covers both.
    _ = hold.release();
    let outcome: Result<_> = outcome.and_then(|answers| driver.directory.settle(&mut aftermath).map(|()| answers));
    turn.pass(|| match outcome {
        Ok(answers) => replies.into_iter().zip(answers).for_each(|(reply, answer)| reply(answer)),
        Err(error) => replies.into_iter().for_each(|reply| reply(Err(error.clone()))),
    });
    sweep::routinely(&driver.directory.path);
}
