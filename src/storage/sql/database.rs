//! The SQL backend: gives each operation a session and the schema.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::network::{NetworkSession, Pool, Purpose};
use super::predicted::{self, Groups};
use super::queue::SqlQueues;
use super::schema::{SchemaInfo, Settings};
use super::schema_cache::SchemaCache;
use super::session::SqlSession;
use super::sqlite::{self, Access, SqliteConnection, Worker};
use super::{admin, documents, locks, read_ahead, threads};
use crate::Error;
use crate::rules::{Answer, Kind, Request};
use crate::storage::admin::{AdminRequest, IndexRequest};
use crate::storage::server::backend::{Backend, EditAttempt, EditOutcome, NETWORK, OnWakeup, Put, ServerKey};
use crate::storage::server::failure::{Attempt, Failure};
use crate::storage::server::queue::storage::QueueStorage;
use crate::storage::server::read_ahead::{Found, Reads};
use crate::storage::server::token::LockToken;
use crate::storage::server::turn_write::{Write, Written};

#[derive(Clone)]
pub enum Connections {
    Pool(Arc<Pool>),
    Sqlite(Arc<Worker>),
}

impl Connections {
    /// Runs `work` on a session. `distrust` is called if it fails in a way that outdates what is known of the server.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        purpose: Purpose,
        access: Access,
        distrust: impl FnOnce(),
        work: impl for<'a> FnOnce(&'a mut dyn SqlSession) -> BoxFuture<'a, Attempt<T>> + Send + 'static,
    ) -> Attempt<T> {
        let outcome = match self {
            Self::Pool(pool) => {
                let mut session = NetworkSession::open(pool, purpose).await?;
                let outcome = work(&mut session).await;
                session.finish().await;
                outcome
            }
            Self::Sqlite(worker) => {
                let work = move |session: &mut SqliteConnection| {
                    work(session).now_or_never().expect("statements on SQLite are never pending")
                };
                worker.run(access, work).await
            }
        };
        // The server may be another one now, or its tables or its clock may have changed.
        if matches!(outcome, Err(Failure::Interrupted(_) | Failure::Final(Error::ServerRefused { .. }))) {
            distrust();
        }
        outcome
    }

    /// For after a commit that made work. A server's wake-up is a statement inside the transaction.
    pub fn wake_peers(&self) {
        if let Self::Sqlite(worker) = self {
            sqlite::wake_file::remove(&worker.path);
        }
    }
}

pub struct Database {
    identity: Arc<str>,
    connections: Connections,
    schema: Arc<SchemaCache>,
    groups: Option<Arc<Groups>>,
    queues: SqlQueues,
}

/// One operation's statements. It owns its arguments, since on SQLite it may move to another thread.
trait Operation<T>:
    for<'a> FnOnce(&'a mut dyn SqlSession, &'a SchemaInfo) -> BoxFuture<'a, Attempt<T>> + Send + 'static
{
}

impl<T, F> Operation<T> for F where
    F: for<'a> FnOnce(&'a mut dyn SqlSession, &'a SchemaInfo) -> BoxFuture<'a, Attempt<T>> + Send + 'static
{
}

impl Database {
    pub fn new(identity: Arc<str>, connections: Connections, settings: Settings) -> Self {
        let queues = SqlQueues::new(connections.clone(), &settings);
        let has_groups = settings.dialect.predicted_commit().is_some();
        let schema = SchemaCache::new(settings);
        let groups = match &connections {
            Connections::Pool(pool) if has_groups => Some(Groups::new(pool.clone(), schema.clone())),
            _ => None,
        };
        Self { identity, connections, schema, groups, queues }
    }

    async fn run<T: Send + 'static>(&self, access: Access, operation: impl Operation<T>) -> Attempt<T> {
        self.run_for(Purpose::Work, access, operation).await
    }

    async fn run_for<T: Send + 'static>(
        &self,
        purpose: Purpose,
        access: Access,
        operation: impl Operation<T>,
    ) -> Attempt<T> {
        let cache = self.schema.clone();
        let distrust = || self.schema.distrust();
        let outcome = self.connections.run(purpose, access, distrust, move |session| {
            Box::pin(async move {
                let schema = cache.get(session, purpose).await?;
                operation(session, &schema).await
            })
        });
        outcome.await
    }
}

#[async_trait]
impl Backend for Database {
    fn identity(&self) -> &Arc<str> {
        &self.identity
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        match &self.connections {
            Connections::Pool(_) => _ = NETWORK.spawn(task),
            Connections::Sqlite(worker) => worker.spawn(task),
        }
    }

    async fn read(&self, key: &ServerKey, request: &Arc<Request>) -> Attempt<Answer> {
        let (key, request) = (key.clone(), request.clone());
        self.run(Access::Read, move |session, schema| {
            Box::pin(async move {
                match request.operation.kind() {
                    Kind::Thread => threads::read(session, schema, &key, &request).await,
                    _ => documents::read(session, schema, &key, &request).await,
                }
            })
        })
        .await
    }

    async fn is_thread_outside_document(&self, key: &ServerKey) -> Attempt<bool> {
        let key = key.clone();
        self.run(Access::Read, move |session, schema| {
            Box::pin(async move { threads::has_rows(session, schema, &key).await })
        })
        .await
    }

    async fn overwrite(&self, key: &ServerKey, put: Option<&Arc<Put>>, fences: &[LockToken]) -> Attempt<()> {
        let is_task_list = key.is_task_list();
        predicted::discard(key);
        let (key, put, fences) = (key.clone(), put.cloned(), fences.to_vec());
        self.run(Access::Write, move |session, schema| {
            Box::pin(async move {
                if put.is_none() {
                    threads::forget(session, schema, &key, &fences).await?;
                }
                documents::overwrite(session, schema, &key, put.as_deref(), &fences).await
            })
        })
        .await?;
        if is_task_list {
            self.connections.wake_peers();
        }
        Ok(())
    }

    async fn edit(&self, attempt: EditAttempt) -> Attempt<EditOutcome> {
        predicted::discard(&attempt.key);
        let edits = attempt.edits.clone();
        let outcome = self.run(Access::Write, move |session, schema| {
            Box::pin(async move {
                match attempt.edits.kind {
                    Kind::Thread => threads::edit(session, schema, &attempt).await,
                    _ => documents::edit(session, schema, &attempt).await,
                }
            })
        });
        let outcome = outcome.await?;
        if matches!(outcome, EditOutcome::Done(_)) && edits.make_work() {
            self.connections.wake_peers();
        }
        Ok(outcome)
    }

    /// On SQLite an attempt takes the file's write lock. If the holder is PHP, whose transactions read before they
    /// write, SQLite would fail the one that it has open instead of letting it wait.
    async fn is_known_to_be_locked(&self, key: &ServerKey) -> Attempt<bool> {
        if let Connections::Pool(_) = self.connections {
            return Ok(false);
        }
        let key = key.text.clone();
        self.run(Access::Peek, move |session, schema| {
            Box::pin(async move { locks::is_held(session, schema, &key).await })
        })
        .await
    }

    async fn try_lock(&self, token: &LockToken, term: Duration) -> Attempt<Option<Instant>> {
        let token = token.clone();
        self.run(Access::Write, move |session, schema| {
            Box::pin(async move { locks::try_take(session, schema, &token, term).await })
        })
        .await
    }

    async fn try_lock_and_read(
        &self,
        token: &LockToken,
        term: Duration,
        reads: &Arc<Reads>,
    ) -> Attempt<Option<(Instant, Found)>> {
        let (token, reads) = (token.clone(), reads.clone());
        if let Connections::Pool(_) = self.connections {
            let outcome = self.run(Access::Write, move |session, schema| {
                Box::pin(async move { read_ahead::lock_and_read(session, schema, (&token, term), &reads).await })
            });
            return outcome.await;
        }
        // On SQLite a read inside the lock's transaction would keep every other writer waiting.
        let Some(taken_at) = self.try_lock(&token, term).await? else { return Ok(None) };
        let found = self.run(Access::Read, move |session, schema| {
            Box::pin(async move { read_ahead::read(session, schema, &reads).await })
        });
        Ok(Some((taken_at, found.await?)))
    }

    async fn write_turn(&self, write: &Write) -> Attempt<Option<Written>> {
        match (&self.groups, &self.connections) {
            (Some(groups), _) => groups.write(write).await,
            (None, Connections::Pool(_)) => Ok(None),
            (None, Connections::Sqlite(_)) => {
                let write = write.clone();
                self.run(Access::Write, move |session, schema| {
                    Box::pin(async move { sqlite::write_turn(session, schema, &write).await })
                })
                .await
            }
        }
    }

    async fn renew(&self, held: &[(LockToken, Duration)]) -> Attempt<Vec<bool>> {
        let held = held.to_vec();
        self.run_for(Purpose::Renewal, Access::Write, move |session, schema| {
            Box::pin(async move { locks::renew(session, schema, &held).await })
        })
        .await
    }

    async fn owns(&self, token: &LockToken) -> Attempt<bool> {
        let token = token.clone();
        self.run(Access::Read, move |session, schema| {
            Box::pin(async move { locks::owns(session, schema, &token).await })
        })
        .await
    }

    async fn unlock(&self, token: &LockToken) -> Attempt<bool> {
        let token = token.clone();
        self.run(Access::Write, move |session, schema| {
            Box::pin(async move { locks::release(session, schema, &token).await })
        })
        .await
    }

    async fn admin(&self, request: &Arc<AdminRequest>) -> Attempt<Answer> {
        if let AdminRequest::Purge { keys, .. } = request.as_ref() {
            for text in keys.iter().cloned() {
                predicted::discard(&ServerKey { text, address: None, store: self.identity.clone() });
            }
        }
        let access = match request.as_ref() {
            AdminRequest::Purge { .. }
            | AdminRequest::Leftovers { remove: true }
            | AdminRequest::IndexTables(IndexRequest::Add { .. } | IndexRequest::Remove { .. }) => Access::Write,
            _ => Access::Read,
        };
        let request = request.clone();
        self.run(access, move |session, schema| Box::pin(async move { admin::answer(session, schema, &request).await }))
            .await
    }

    async fn scrub(&self) -> Attempt<()> {
        match &self.connections {
            Connections::Sqlite(worker) => sqlite::scrub(worker).await,
            Connections::Pool(_) => Ok(()),
        }
    }

    fn queues(&self) -> &dyn QueueStorage {
        &self.queues
    }

    async fn listen(&self, wake: OnWakeup<'_>) -> Attempt<()> {
        match &self.connections {
            Connections::Pool(pool) => pool.driver.listen(wake).await?,
            Connections::Sqlite(worker) => sqlite::wake_file::listen(&worker.path, wake).await,
        }
        Ok(())
    }

    async fn answers(&self) -> bool {
        match &self.connections {
            Connections::Pool(pool) => pool.answers().await,
            Connections::Sqlite(_) => true,
        }
    }

    fn distrust_connections(&self) {
        if let Connections::Pool(pool) = &self.connections {
            pool.replace_connections();
        }
    }

    async fn close(&self) {
        match &self.connections {
            Connections::Pool(pool) => pool.close().await,
            Connections::Sqlite(worker) => worker.close().await,
        }
        self.schema.distrust();
    }
}
