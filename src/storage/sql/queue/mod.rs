//! Queues on SQL: a row for each job, in tables of our own. They need none of the PHP package's tables.

mod dialect;
mod postgres;
mod reads;
mod row_by_row;
mod sql;
mod tables;
mod transaction;
mod writes;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

pub use dialect::QueueDialect;

use super::database::Connections;
use super::network::Purpose;
use super::schema::Settings;
use super::session::SqlSession;
use super::sqlite::Access;
use super::statement::statement;
use crate::rules::queue::{Job, Place, Stage};
use crate::storage::server::clock::ServerClock;
use crate::storage::server::doubt::Fate;
use crate::storage::server::failure::Attempt;
use crate::storage::server::queue::storage::{Exchange, Exchanged, Outlook, QueueStorage, Receipt};
use sql::Sql;

pub struct SqlQueues {
    connections: Connections,
    setup: Arc<Setup>,
}

struct Setup {
    sql: Sql,
    clock: Arc<ServerClock>,
    may_create_tables: bool,
    /// A peer may create the tables at any time, so their absence is never remembered.
    has_tables: AtomicBool,
}

/// What an operation does about tables that are missing.
#[derive(Clone, Copy, PartialEq, Eq)]
enum IfMissing {
    /// It creates them, or fails if it may not.
    Create,
    /// It finds nothing, or fails if they would never be created.
    FindNothing,
    /// It finds nothing. An operator's tools ask this of stores that have no queues.
    Ignore,
}

impl Setup {
    /// Says whether the tables are there.
    async fn prepare(&self, session: &mut dyn SqlSession, if_missing: IfMissing) -> Attempt<bool> {
        let is_known = self.has_tables.load(Ordering::Relaxed);
        if let Some(now) = self.sql.general.now().filter(|_| !is_known || !self.clock.is_fresh()) {
            self.clock.set(session.one(statement!("SELECT {now}")).await?.first().unwrap_or(0.0));
        }
        if !is_known && !self.sql.has_tables(session).await? {
            if !self.may_create_tables && if_missing != IfMissing::Ignore {
                return Err(self.sql.missing_tables().into());
            }
            if if_missing != IfMissing::Create {
                return Ok(false);
            }
            self.sql.create_tables(session).await?;
        }
        self.has_tables.store(true, Ordering::Relaxed);
        Ok(true)
    }
}

/// One operation's statements. It owns its arguments, since on SQLite it may move to another thread.
trait Operation<T>: for<'a> FnOnce(&'a mut dyn SqlSession, &'a Sql) -> BoxFuture<'a, Attempt<T>> + Send + 'static {}

impl<T, F> Operation<T> for F where
    F: for<'a> FnOnce(&'a mut dyn SqlSession, &'a Sql) -> BoxFuture<'a, Attempt<T>> + Send + 'static
{
}

impl SqlQueues {
    pub fn new(connections: Connections, settings: &Settings) -> Self {
        let sql = Sql {
            general: settings.dialect,
            dialect: settings.dialect.for_queues(),
            jobs: settings.tables.jobs.clone(),
            meta: settings.tables.job_meta.clone(),
        };
        let (clock, may_create_tables) = (settings.clock.clone(), settings.may_create_tables);
        Self {
            connections,
            setup: Arc::new(Setup { sql, clock, may_create_tables, has_tables: AtomicBool::new(false) }),
        }
    }

    async fn read<T: Default + Send + 'static>(&self, operation: impl Operation<T>) -> Attempt<T> {
        self.run(Purpose::Work, Access::Read, IfMissing::FindNothing, operation).await
    }

    async fn write<T: Default + Send + 'static>(&self, operation: impl Operation<T>) -> Attempt<T> {
        self.run(Purpose::Work, Access::Write, IfMissing::Create, operation).await
    }

    async fn run<T: Default + Send + 'static>(
        &self,
        purpose: Purpose,
        access: Access,
        if_missing: IfMissing,
        operation: impl Operation<T>,
    ) -> Attempt<T> {
        let setup = self.setup.clone();
        let distrust = || self.setup.has_tables.store(false, Ordering::Relaxed);
        let outcome = self.connections.run(purpose, access, distrust, move |session| {
            Box::pin(async move {
                let has_tables = setup.prepare(session, if_missing).await?;
                if has_tables { operation(session, &setup.sql).await } else { Ok(T::default()) }
            })
        });
        outcome.await
    }
}

#[async_trait]
impl QueueStorage for SqlQueues {
    async fn add(&self, queue: &str, jobs: &[Job], receipt: &Receipt) -> Attempt<usize> {
        let (queue, jobs, receipt) = (queue.to_owned(), jobs.to_vec(), receipt.clone());
        let added =
            self.write(move |session, sql| async move { sql.add(session, &queue, &jobs, &receipt).await }.boxed());
        added.await.inspect(|_| self.connections.wake_peers())
    }

    async fn fate(&self, receipt: &Receipt) -> Attempt<Fate> {
        let receipt = receipt.clone();
        let fate = self.write(move |session, sql| async move { sql.fate(session, &receipt).await.map(Some) }.boxed());
        Ok(fate.await?.unwrap_or(Fate::Unknown))
    }

    async fn exchange(&self, queue: &str, exchange: &Exchange) -> Attempt<Exchanged> {
        let purpose = if exchange.is_renewal { Purpose::Renewal } else { Purpose::Work };
        let (queue, owned) = (queue.to_owned(), exchange.clone());
        let exchanged = self.run(purpose, Access::Write, IfMissing::Create, move |session, sql| {
            Box::pin(async move {
                match sql.dialect {
                    QueueDialect::Postgres => postgres::exchange(session, sql, &queue, &owned).await,
                    _ => row_by_row::exchange(session, sql, &queue, &owned).await,
                }
            })
        });
        let exchanged = exchanged.await?;
        if exchange.makes_work() {
            self.connections.wake_peers();
        }
        Ok(exchanged)
    }

    /// A worker creates the tables, or each of its looks would have to ask for them.
    async fn outlook(&self, queue: &str) -> Attempt<Outlook> {
        let queue = queue.to_owned();
        let outlook = self.run(Purpose::Work, Access::Read, IfMissing::Create, move |session, sql| {
            Box::pin(async move { sql.outlook(session, &queue).await })
        });
        let outlook = outlook.await?;
        if matches!(self.connections, Connections::Pool(_)) {
            self.setup.clock.set(outlook.now as f64);
        }
        Ok(outlook)
    }

    async fn advance(&self, queue: &str, outlook: Outlook) -> Attempt<bool> {
        let queue = queue.to_owned();
        let advanced =
            self.write(move |session, sql| async move { sql.advance(session, &queue, outlook).await }.boxed());
        advanced.await.inspect(|_| self.connections.wake_peers())
    }

    async fn find(&self, queue: &str, ids: &[String]) -> Attempt<Vec<Job>> {
        let (queue, ids) = (queue.to_owned(), ids.to_vec());
        self.read(move |session, sql| async move { sql.find(session, &queue, &ids).await }.boxed()).await
    }

    async fn page(&self, queue: &str, stage: Stage, after: Place, limit: usize) -> Attempt<Vec<Job>> {
        let queue = queue.to_owned();
        self.read(move |session, sql| async move { sql.page(session, &queue, stage, after, limit).await }.boxed()).await
    }

    async fn counts(&self, queue: &str) -> Attempt<[u64; 6]> {
        let queue = queue.to_owned();
        self.read(move |session, sql| async move { sql.counts(session, &queue).await }.boxed()).await
    }

    async fn names(&self) -> Attempt<Vec<String>> {
        self.run(Purpose::Work, Access::Read, IfMissing::Ignore, |session, sql| sql.names(session).boxed()).await
    }

    async fn first_group(&self, queue: &str, least: &str) -> Attempt<Option<String>> {
        let (queue, least) = (queue.to_owned(), least.to_owned());
        self.read(move |session, sql| async move { sql.first_group(session, &queue, &least).await }.boxed()).await
    }

    async fn count_group(&self, queue: &str, group: &str) -> Attempt<u64> {
        let (queue, group) = (queue.to_owned(), group.to_owned());
        self.read(move |session, sql| async move { sql.count_group(session, &queue, &group).await }.boxed()).await
    }

    async fn remove_group(&self, queue: &str, group: &str) -> Attempt<()> {
        let (queue, group) = (queue.to_owned(), group.to_owned());
        self.write(move |session, sql| async move { sql.remove_group(session, &queue, &group).await }.boxed()).await
    }
}
