//! The thread of one SQLite file.
//!
//! It drains a queue of jobs. The writes that are waiting share one transaction, and so one sync; each has
//! a savepoint in it, so that one which fails takes back only its own rows. None is answered before the
//! commit. Reads run between two such groups, one at a time.
//!
//! The tasks that wait for those jobs are polled on this thread too. That saves each call two hops
//! between threads, and lets every call that is ready join a group before it commits.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use async_task::Runnable;
use futures_util::future::BoxFuture;
use parking_lot::{Condvar, Mutex};
use rusqlite::ffi::{SQLITE_FULL, SQLITE_IOERR_WRITE};
use tokio::sync::oneshot;

use super::connection::{SqliteConnection, is_busy, pause_while_busy};
use crate::storage::runtime::RUNTIME;
use crate::storage::server::failure::{Attempt, Failure, TIMEOUT};

/// The thread ends after this long with nothing to do, and the next job starts another.
const LONGEST_IDLE: Duration = Duration::from_secs(10);

/// A group takes no more members after this long, since its first member and other processes are waiting.
const LONGEST_GROUP: Duration = Duration::from_millis(50);

/// After a group has been rolled back, its members try again one by one for this long, so that only a
/// write which cannot be stored fails.
const ALONE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// Every store on one file shares one connection, however its path was spelled.
static WORKERS: LazyLock<Mutex<HashMap<PathBuf, Weak<Worker>>>> = LazyLock::new(Mutex::default);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// A read that decides whether to ask for a write. It queues with the writes, so that those which follow it still
    /// share a transaction. It is answered at once, and so may see rows that are not yet committed.
    Peek,
}

/// Answers a job's caller, given the outcome of the transaction that the job was part of.
type Completion = Box<dyn FnOnce(Attempt<()>) + Send>;

type Work = Box<dyn FnOnce(Attempt<&mut SqliteConnection>) -> Completion + Send>;

struct Job {
    work: Work,
    access: Access,
    /// When it stops waiting for other connections.
    deadline: Instant,
}

impl Job {
    fn fail(self, failure: Failure) {
        (self.work)(Err(failure))(Ok(()));
    }

    /// A job that panics drops its answer, which its caller then hears of.
    fn run(self, connection: &mut SqliteConnection) -> Completion {
        connection.deadline = self.deadline;
        let answer = catch_unwind(AssertUnwindSafe(|| (self.work)(Ok(connection))));
        connection.undo();
        answer.unwrap_or_else(|_| Box::new(drop))
    }
}

#[derive(Default)]
struct Queue {
    tasks: VecDeque<Runnable>,
    writes: VecDeque<Job>,
    reads: VecDeque<Job>,
    closes: Vec<oneshot::Sender<()>>,
    has_thread: bool,
}

impl Queue {
    fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.writes.is_empty() && self.reads.is_empty() && self.closes.is_empty()
    }
}

pub struct Worker {
    pub path: PathBuf,
    queue: Mutex<Queue>,
    has_work: Condvar,
    /// Only the thread locks this. It is here so that the connection outlives an idle thread.
    file: Mutex<File>,
}

#[derive(Default)]
struct File {
    connection: Option<SqliteConnection>,
    alone_until: Option<Instant>,
}

impl Worker {
    pub fn of(path: &Path) -> Arc<Self> {
        let path = real_path(path);
        let mut workers = WORKERS.lock();
        workers.retain(|_, worker| worker.strong_count() > 0);
        let worker = workers.get(&path).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (queue, has_work, file) = Default::default();
            Arc::new(Self { path: path.clone(), queue, has_work, file })
        });
        workers.insert(path, Arc::downgrade(&worker));
        worker
    }

    /// Polls `task` on the file's thread. It must not block.
    pub fn spawn(self: &Arc<Self>, task: BoxFuture<'static, ()>) {
        let worker = self.clone();
        let (runnable, handle) = async_task::spawn(task, move |runnable| {
            worker.enqueue(|queue| queue.tasks.push_back(runnable));
        });
        handle.detach();
        runnable.schedule();
    }

    /// Runs `work` on the file's thread, and gives its outcome once that is durable.
    pub async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        access: Access,
        work: impl FnOnce(&mut SqliteConnection) -> Attempt<T> + Send + 'static,
    ) -> Attempt<T> {
        let (answer, answered) = oneshot::channel();
        let work: Work = Box::new(move |connection| {
            let outcome = connection.and_then(work);
            Box::new(move |committed| _ = answer.send(outcome.and_then(|value| committed.map(|()| value))))
        });
        let job = Job { work, access, deadline: Instant::now() + TIMEOUT };
        self.enqueue(|queue| match access {
            Access::Read => queue.reads.push_back(job),
            Access::Write | Access::Peek => queue.writes.push_back(job),
        });
        answered.await.expect("a SQLite job panicked")
    }

    /// Closes the connection, once the jobs that are waiting are done.
    pub async fn close(self: &Arc<Self>) {
        let (closed, when_closed) = oneshot::channel();
        self.enqueue(|queue| queue.closes.push(closed));
        _ = when_closed.await;
    }

    fn enqueue(self: &Arc<Self>, add: impl FnOnce(&mut Queue)) {
        let mut queue = self.queue.lock();
        add(&mut queue);
        if !queue.has_thread {
            let worker = self.clone();
            let thread = std::thread::Builder::new().name("prism-sqlite".into()).spawn(move || worker.serve());
            thread.expect("the operating system refused a thread");
            queue.has_thread = true;
        }
        drop(queue);
        self.has_work.notify_one();
    }

    fn serve(&self) {
        // The tasks use the runtime's timers.
        let _runtime = RUNTIME.enter();
        let mut file = self.file.lock();
        while self.wait_for_work() {
            self.poll_tasks();
            self.write_group(&mut file);
            self.poll_tasks();
            self.read_one(&mut file);
            self.close_if_asked(&mut file);
        }
    }

    fn wait_for_work(&self) -> bool {
        let mut queue = self.queue.lock();
        self.has_work.wait_while_for(&mut queue, |queue| queue.is_empty(), LONGEST_IDLE);
        queue.has_thread = !queue.is_empty();
        queue.has_thread
    }

    fn poll_tasks(&self) {
        let next = || self.queue.lock().tasks.pop_front();
        while let Some(task) = next() {
            _ = catch_unwind(AssertUnwindSafe(|| task.run()));
        }
    }

    fn connect<'a>(&self, file: &'a mut File, deadline: Instant) -> Attempt<&'a mut SqliteConnection> {
        // A connection whose rollback failed is of no more use.
        let connection = match file.connection.take().filter(|connection| !connection.is_in_transaction()) {
            Some(connection) => connection,
            None => SqliteConnection::open(&self.path, deadline)?,
        };
        Ok(file.connection.insert(connection))
    }

    /// Says whether there was a read to run.
    fn read_one(&self, file: &mut File) -> bool {
        let Some(job) = self.queue.lock().reads.pop_front() else { return false };
        self.read(file, job);
        true
    }

    fn read(&self, file: &mut File, job: Job) {
        match self.connect(file, job.deadline) {
            Ok(connection) => job.run(connection)(Ok(())),
            Err(failure) => job.fail(failure),
        }
    }

    /// Hands `peek` each `Access::Peek` job that is ahead of the next write.
    fn next_write(&self, mut peek: impl FnMut(Job)) -> Option<Job> {
        loop {
            self.poll_tasks();
            let job = self.queue.lock().writes.pop_front()?;
            if job.access == Access::Write {
                return Some(job);
            }
            peek(job);
        }
    }

    fn write_group(&self, file: &mut File) {
        let Some(first) = self.next_write(|peek| self.read(file, peek)) else { return };
        if let Err(failure) = self.begin_group(file, first.deadline) {
            return first.fail(failure);
        }
        let began = Instant::now();
        let is_alone = file.alone_until.is_some_and(|until| began < until);
        let connection = file.connection.as_mut().expect("the group has begun on it");

        let mut answers = vec![first.run(connection)];
        // After some failures, such as a full disk, SQLite rolls back the whole transaction by itself.
        while connection.is_in_transaction() && !is_alone && began.elapsed() < LONGEST_GROUP {
            let Some(job) = self.next_write(|peek| peek.run(connection)(Ok(()))) else { break };
            answers.push(job.run(connection));
        }
        let outcome = self.commit_group(connection, answers.len());
        if matches!(outcome, Err(Failure::Interrupted(_))) {
            file.alone_until = Some(Instant::now() + ALONE_AFTER_FAILURE);
        }
        for answer in answers {
            answer(outcome.clone());
        }
    }

    /// Waits for the file's write lock. Reads need no lock, so they go on meanwhile.
    fn begin_group(&self, file: &mut File, deadline: Instant) -> Attempt<()> {
        loop {
            let connection = self.connect(file, deadline)?;
            match connection.try_execute("BEGIN IMMEDIATE") {
                Err(error) if is_busy(&error) && Instant::now() < deadline => {}
                outcome => return outcome.map_err(|error| connection.failure(&error)),
            }
            self.poll_tasks();
            if !self.read_one(file) {
                pause_while_busy();
            }
        }
    }

    fn commit_group(&self, connection: &SqliteConnection, members: usize) -> Attempt<()> {
        let rolled_back = || {
            let name = self.path.display();
            Failure::Interrupted(format!("sqlite:{name}: a transaction that several calls shared was rolled back"))
        };
        if !connection.is_in_transaction() {
            return Err(rolled_back());
        }
        let Err(error) = connection.patiently(|| connection.try_execute("COMMIT")) else { return Ok(()) };
        _ = connection.try_execute("ROLLBACK");
        // Unlike a failed sync, a failed write has certainly committed nothing.
        let wrote_nothing = matches!(error.sqlite_extended_error_code(), Some(SQLITE_FULL | SQLITE_IOERR_WRITE));
        Err(if wrote_nothing && members > 1 { rolled_back() } else { connection.failure(&error) })
    }

    fn close_if_asked(&self, file: &mut File) {
        let mut queue = self.queue.lock();
        if queue.closes.is_empty() || !queue.writes.is_empty() || !queue.reads.is_empty() {
            return;
        }
        let closes = std::mem::take(&mut queue.closes);
        drop(queue);
        file.connection = None;
        for closed in closes {
            _ = closed.send(());
        }
    }
}

/// The path with its links resolved, as far as it exists.
fn real_path(path: &Path) -> PathBuf {
    let through_parent = || Some(real_path(path.parent()?).join(path.file_name()?));
    path.canonicalize().ok().or_else(through_parent).unwrap_or_else(|| path.to_owned())
}
