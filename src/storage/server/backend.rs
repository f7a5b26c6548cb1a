//! What SQL and Redis each do: one attempt at every kind of operation.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use tokio::runtime::{Builder, Runtime};
use tokio::time::Instant;

use super::failure::Attempt;
use super::queue::storage::QueueStorage;
use super::read_ahead::{Found, Reads};
use super::token::LockToken;
use super::turn_write::{Write, Written};
use crate::Error;
use crate::key::{Address, Holder, Part};
use crate::rules::{Answer, Answers, Kind, Operation, Request};
use crate::storage::admin::AdminRequest;

/// A connection that has idled this long is tested before a write, which would be in doubt if it proved dead.
pub const TRUSTED_IDLE: Duration = Duration::from_millis(500);

/// Shorter than the 30 s after which we ask MySQL to drop an idle connection, and than a firewall's memory.
pub const LONGEST_IDLE: Duration = Duration::from_secs(20);

/// Drives every socket but those that renew locks.
pub static NETWORK: LazyLock<Runtime> = LazyLock::new(|| single_thread_runtime("prism-network"));

pub fn single_thread_runtime(name: &str) -> Runtime {
    let built = Builder::new_multi_thread().worker_threads(1).thread_name(name).enable_all().build();
    built.expect("the operating system refused a thread or an event queue")
}

/// A key on a server.
#[derive(Debug, Clone)]
pub struct ServerKey {
    pub text: String,
    /// Whose thread the key names, where the caller knows.
    pub address: Option<Address>,
    /// The `Backend::identity` of its store.
    pub store: Arc<str>,
}

impl ServerKey {
    /// Different for equal keys in different stores.
    pub fn qualified(&self) -> String {
        format!("{} {}", self.store, self.text)
    }

    /// Whether a `put` to it wakes the claims that wait on it. A subclass's edits are `put`s.
    pub fn is_task_list(&self) -> bool {
        Holder::of(&self.text).is_some_and(|holder| holder.part == Some(Part::Tasks))
    }

    /// Names this key in an error about damaged content.
    pub fn blame(&self, error: Error) -> Error {
        error.within(format_args!("key [{}] in {}", self.text, self.store))
    }
}

/// A value to store.
#[derive(Debug, Clone)]
pub struct Put {
    pub payload: String,
    pub ttl_seconds: Option<f64>,
}

type Gather = Box<dyn FnOnce() -> Vec<Request> + Send>;

/// A batch that stays open until its requests are first asked for, so that the edits which arrive while
/// its lock is being taken share its write.
pub struct Edits {
    pub kind: Kind,
    requests: LazyLock<Vec<Request>, Gather>,
}

impl Edits {
    pub fn new(kind: Kind, gather: impl FnOnce() -> Vec<Request> + Send + 'static) -> Arc<Self> {
        Arc::new(Self { kind, requests: LazyLock::new(Box::new(gather)) })
    }

    pub fn close(&self) -> &[Request] {
        &self.requests
    }

    /// Whether they wake the claims that wait on their key. Asking closes a batch of a task list's edits.
    pub fn make_work(&self) -> bool {
        let makes_work = |request: &Request| matches!(&request.operation, Operation::Tasks(edit) if edit.makes_work());
        self.kind == Kind::Tasks && self.close().iter().any(makes_work)
    }
}

/// One attempt at a batch of edits.
#[derive(Clone)]
pub struct EditAttempt {
    pub key: ServerKey,
    pub edits: Arc<Edits>,
    /// The locks in this store that must still be held when the write commits.
    pub fences: Vec<LockToken>,
    /// The token to take the key's lock with. `None` if that lock is among the fences.
    pub own_lock: Option<LockToken>,
    /// How long that lock lasts, where it is stored with an expiry.
    pub term: Duration,
}

pub enum EditOutcome {
    Done(Answers),
    /// Someone else has the key's lock.
    Busy,
    /// The edit took longer than its own lock's term, so nothing was written.
    LockExpired,
}

/// Takes the topic of a wake-up, or `None` for every topic.
pub type OnWakeup<'a> = &'a (dyn Fn(Option<&str>) + Sync);

#[async_trait]
pub trait Backend: Send + Sync {
    /// Names the server and the table or prefix, without credentials.
    fn identity(&self) -> &Arc<str>;

    /// Runs a task on the thread that is nearest to this backend's connections.
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        NETWORK.spawn(task);
    }

    async fn read(&self, key: &ServerKey, request: &Arc<Request>) -> Attempt<Answer>;

    async fn is_thread_outside_document(&self, key: &ServerKey) -> Attempt<bool>;

    /// Stores a value, or with `None` forgets the key.
    async fn overwrite(&self, key: &ServerKey, put: Option<&Arc<Put>>, fences: &[LockToken]) -> Attempt<()>;

    async fn edit(&self, attempt: EditAttempt) -> Attempt<EditOutcome>;

    /// Clears an expired lock out of its way, and gives a time no later than the start of the new one's
    /// term. `None` means that someone else has it. Harmless to repeat with the same token.
    async fn try_lock(&self, token: &LockToken, term: Duration) -> Attempt<Option<Instant>>;

    /// Takes the lock if it is free, and then reads, in as few round trips as the server allows. After `None` or a
    /// failure the caller goes on with `try_lock` and the same token, so this need not clear an expired lock.
    async fn try_lock_and_read(
        &self,
        _token: &LockToken,
        _term: Duration,
        _reads: &Arc<Reads>,
    ) -> Attempt<Option<(Instant, Found)>> {
        Ok(None)
    }

    /// Makes all of the write in one commit. `None` means that none of it was made or ever will be, for any reason.
    async fn write_turn(&self, _write: &Write) -> Attempt<Option<Written>> {
        Ok(None)
    }

    /// Whether an attempt at the key's lock would fail. Only a store where such an attempt disturbs the holder looks.
    async fn is_known_to_be_locked(&self, _key: &ServerKey) -> Attempt<bool> {
        Ok(false)
    }

    /// Whether a `write_turn` leaves proof of itself that no later write replaces.
    fn leaves_receipts(&self) -> bool {
        false
    }

    /// Starts a new term for each lock, and says which are still ours. It must not wait for other work,
    /// and if an earlier renewal is still unanswered it must not use the same connection.
    async fn renew(&self, locks: &[(LockToken, Duration)]) -> Attempt<Vec<bool>>;

    async fn owns(&self, token: &LockToken) -> Attempt<bool>;

    /// Says whether the lock was still ours.
    async fn unlock(&self, token: &LockToken) -> Attempt<bool>;

    async fn admin(&self, request: &Arc<AdminRequest>) -> Attempt<Answer>;

    /// Overwrites what was purged in the database's own files. A server's files are out of a client's reach.
    async fn scrub(&self) -> Attempt<()> {
        Ok(())
    }

    fn queues(&self) -> &dyn QueueStorage;

    /// Passes on other processes' wake-ups until its connection fails, starting with one for every topic. It
    /// succeeds only to say that this server has none to give.
    async fn listen(&self, wake: OnWakeup<'_>) -> Attempt<()>;

    /// Whether the server answers a new connection.
    async fn answers(&self) -> bool;

    /// The connections that are open now may have gone silent, so later work must make new ones.
    fn distrust_connections(&self);

    /// Closes the connections, once the work in flight is done.
    async fn close(&self);
}
