//! The connections to Redis: one that all work shares, and one for renewals. Each is made again when it breaks.

use std::pin::pin;
use std::sync::Arc;

use futures_util::StreamExt;
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{FromRedisValue, InfoDict, Pipeline, RedisError, RedisResult, Script};
use tokio::time::{Instant, timeout, timeout_at};

use crate::Error;
use crate::storage::net::redis::RedisUrl;
use crate::storage::server::backend::{LONGEST_IDLE, OnWakeup, TRUSTED_IDLE};
use crate::storage::server::clock::ServerClock;
use crate::storage::server::failure::{Attempt, Failure, TIMEOUT, no_answer};

struct Connection {
    multiplexed: MultiplexedConnection,
    /// When the server last answered on it.
    last_heard: Mutex<Instant>,
}

/// Commands, with the scripts that they invoke.
pub struct Commands {
    pub pipeline: Pipeline,
    scripts: Vec<&'static Script>,
}

impl Commands {
    pub fn plain() -> Self {
        Self { pipeline: redis::pipe(), scripts: Vec::new() }
    }

    pub fn invoking(script: &'static Script) -> Self {
        Self { pipeline: redis::pipe(), scripts: vec![script] }
    }

    pub fn followed_by(mut self, next: &Self) -> Self {
        for command in next.pipeline.cmd_iter() {
            self.pipeline.add_command(command.clone());
        }
        self.scripts.extend(&next.scripts);
        self
    }

    /// If the server does not know a script, they are loaded and the whole pipeline is sent again.
    async fn send<T: FromRedisValue>(&self, mut connection: MultiplexedConnection) -> RedisResult<T> {
        match self.pipeline.query_async(&mut connection).await {
            Err(error) if has_code(&error, &["NOSCRIPT"]) => {
                for script in &self.scripts {
                    script.load_async(&mut connection).await?;
                }
                self.pipeline.query_async(&mut connection).await
            }
            answer => answer,
        }
    }
}

/// Why commands gave no result.
pub enum Fault {
    /// They were sent and not answered, so they may have run.
    Unanswered { cause: String, has_timed_out: bool },
    /// One met a list where it needs a string, or the like.
    WrongType(Error),
    /// They did not run.
    Other(Failure),
}

impl From<Fault> for Failure {
    /// For commands that are safe to repeat.
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Unanswered { cause, has_timed_out: true } => Self::TimedOut(cause),
            Fault::Unanswered { cause, has_timed_out: false } => Self::Interrupted(cause),
            Fault::WrongType(error) => error.into(),
            Fault::Other(failure) => failure,
        }
    }
}

pub struct Connections {
    pub url: RedisUrl,
    pub clock: ServerClock,
    is_durable: bool,
    shared: Mutex<Option<Arc<Connection>>>,
    /// Held while the shared connection is being made, so that its callers make one between them.
    connecting: tokio::sync::Mutex<()>,
    /// Empty while a renewal is using it.
    for_renewals: Mutex<Option<Arc<Connection>>>,
}

/// The shared connection, with the server's clock freshly known.
pub struct Ready<'a> {
    connections: &'a Connections,
    connection: Arc<Connection>,
}

impl Ready<'_> {
    pub async fn send<T: FromRedisValue>(&self, commands: &Commands) -> Result<T, Fault> {
        self.connections.send(&self.connection, commands).await
    }
}

impl Connections {
    pub fn new(url: RedisUrl, is_durable: bool) -> Self {
        let (shared, for_renewals, connecting, clock) = Default::default();
        Self { url, clock, is_durable, shared, connecting, for_renewals }
    }

    /// Commands that are safe to repeat.
    pub async fn query<T: FromRedisValue>(&self, commands: &Commands) -> Attempt<T> {
        Ok(self.send(&self.ready_for_read().await?, commands).await?)
    }

    /// As `query`, with `None` if a key has another type than its command needs.
    pub async fn query_if_type_fits<T: FromRedisValue>(&self, commands: &Commands) -> Attempt<Option<T>> {
        match self.send(&self.ready_for_read().await?, commands).await {
            Err(Fault::WrongType(_)) => Ok(None),
            answer => Ok(Some(answer?)),
        }
    }

    async fn ready_for_read(&self) -> Attempt<Arc<Connection>> {
        let connection = self.shared().await?;
        if !self.clock.is_fresh() {
            self.read_clock(&connection).await?;
        }
        Ok(connection)
    }

    /// A connection that a write can be sent on. Reading the clock also shows that an idle one is alive.
    pub async fn ready_for_write(&self) -> Attempt<Ready<'_>> {
        let connection = self.shared().await?;
        let idle = connection.last_heard.lock().elapsed();
        if idle > TRUSTED_IDLE || !self.clock.is_fresh() {
            self.read_clock(&connection).await?;
        }
        Ok(Ready { connections: self, connection })
    }

    pub async fn query_for_renewal<T: FromRedisValue>(&self, commands: &Commands) -> Attempt<T> {
        let kept = self.for_renewals.lock().take().filter(|kept| kept.last_heard.lock().elapsed() < LONGEST_IDLE);
        let connection = match kept {
            Some(kept) => kept,
            None => self.connect().await?,
        };
        let answer = self.send(&connection, commands).await?;
        *self.for_renewals.lock() = Some(connection);
        Ok(answer)
    }

    /// As `Backend::listen`, on a connection of its own.
    pub async fn listen(&self, channel: &str, wake: OnWakeup<'_>) -> Attempt<()> {
        let server = &self.url.endpoint.name;
        let answer = timeout(TIMEOUT, self.url.subscribe(channel)).await;
        let subscriber = answer.map_err(|_| Failure::TimedOut(no_answer(server)))?;
        let mut messages = subscriber.map_err(|error| self.fault(&error))?.into_on_message();
        wake(None);
        while let Some(message) = messages.next().await {
            wake(str::from_utf8(message.get_payload_bytes()).ok());
        }
        Err(Failure::Interrupted(format!("{server}: the connection that listens has closed")))
    }

    /// Commands in flight keep the old connection until they end.
    pub fn forget_shared(&self) {
        self.shared.lock().take();
    }

    /// A write has arrived late. The server's clock may have been stepped, and a new connection reads it again.
    pub fn doubt_clock(&self) {
        self.forget_shared();
    }

    pub fn close(&self) {
        self.forget_shared();
        self.for_renewals.lock().take();
    }

    pub async fn answers(&self) -> bool {
        let Ok(connection) = self.connect().await else { return false };
        self.read_clock(&connection).await.is_ok()
    }

    async fn shared(&self) -> Attempt<Arc<Connection>> {
        let current = || self.shared.lock().clone().filter(|shared| shared.last_heard.lock().elapsed() < LONGEST_IDLE);
        if let Some(connection) = current() {
            return Ok(connection);
        }
        let connect_once = async {
            let _alone = self.connecting.lock().await;
            if let Some(connection) = current() {
                return Ok(connection);
            }
            let connection = self.connect().await?;
            self.check_eviction_policy(&connection).await?;
            self.read_clock(&connection).await?;
            *self.shared.lock() = Some(connection.clone());
            Ok(connection)
        };
        timeout(TIMEOUT, connect_once)
            .await
            .unwrap_or_else(|_| Err(Failure::TimedOut(no_answer(&self.url.endpoint.name))))
    }

    async fn connect(&self) -> Attempt<Arc<Connection>> {
        let multiplexed = self.url.connect().await.map_err(|error| self.fault(&error))?;
        Ok(Arc::new(Connection { multiplexed, last_heard: Mutex::new(Instant::now()) }))
    }

    /// The `volatile-*` policies spare keys that have no expiry, so only `allkeys-*` is refused.
    async fn check_eviction_policy(&self, connection: &Arc<Connection>) -> Attempt<()> {
        if !self.is_durable {
            return Ok(());
        }
        let mut commands = Commands::plain();
        commands.pipeline.cmd("INFO").arg("memory");
        let policy = match self.send::<(InfoDict,)>(connection, &commands).await {
            Ok((memory,)) => memory.get::<String>("maxmemory_policy"),
            // A server that hides its policy is taken at the user's word.
            Err(Fault::Other(Failure::Final(_))) => None,
            Err(fault) => return Err(fault.into()),
        };
        match policy.filter(|policy| policy.starts_with("allkeys")) {
            Some(policy) => Err(Error::EvictingServer { policy }.into()),
            None => Ok(()),
        }
    }

    async fn read_clock(&self, connection: &Arc<Connection>) -> Attempt<()> {
        let mut commands = Commands::plain();
        commands.pipeline.cmd("TIME");
        let ((seconds, micros),): ((f64, f64),) = self.send(connection, &commands).await?;
        self.clock.set(seconds * 1000.0 + micros / 1000.0);
        Ok(())
    }

    /// Answers come in order, so commands that are behind others time out only if no answer comes at all.
    async fn send<T: FromRedisValue>(&self, connection: &Arc<Connection>, commands: &Commands) -> Result<T, Fault> {
        let mut answer = pin!(commands.send(connection.multiplexed.clone()));
        let mut quiet_since = Instant::now();
        let outcome = loop {
            if let Ok(outcome) = timeout_at(quiet_since + TIMEOUT, &mut answer).await {
                break outcome.map_err(|error| self.fault(&error));
            }
            let last_heard = *connection.last_heard.lock();
            if last_heard <= quiet_since {
                let cause = no_answer(&self.url.endpoint.name);
                break Err(Fault::Unanswered { cause, has_timed_out: true });
            }
            quiet_since = last_heard;
        };
        match &outcome {
            Ok(_) | Err(Fault::WrongType(_) | Fault::Other(Failure::Final(_))) => {
                *connection.last_heard.lock() = Instant::now();
            }
            Err(_) => _ = self.shared.lock().take_if(|shared| Arc::ptr_eq(shared, connection)),
        }
        outcome
    }

    fn fault(&self, error: &RedisError) -> Fault {
        let endpoint = &self.url.endpoint;
        if error.is_io_error() || error.is_connection_dropped() {
            Fault::Unanswered { cause: endpoint.describe(error), has_timed_out: false }
        } else if has_code(error, &["LOADING", "READONLY", "MASTERDOWN"]) {
            // This server is still loading or is no longer the primary, and a new connection may find another.
            Fault::Other(Failure::Interrupted(endpoint.describe(error)))
        } else if has_code(error, &["WRONGTYPE"]) {
            Fault::WrongType(endpoint.refused(error))
        } else {
            Fault::Other(endpoint.refused(error).into())
        }
    }
}

/// Whether the server answered any of the commands with one of these.
fn has_code(error: &RedisError, codes: &[&str]) -> bool {
    error.clone().into_server_errors().is_some_and(|all| all.iter().any(|(_, one)| codes.contains(&one.code())))
}
