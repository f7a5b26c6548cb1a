//! The connection to one SQLite file. Every call blocks, and is made on the file's own thread.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags, params_from_iter};

use super::unused_space;
use crate::Error;
use crate::error::IoContext;
use crate::storage::server::failure::{Attempt, Failure, TIMEOUT};
use crate::storage::sql::rows::{FromRow, Row, Rows, Scan, Sink};
use crate::storage::sql::session::{Commit, SqlSession};
use crate::storage::sql::statement::{Parameter, Statement, statement};

/// In the header of a file that we created, or have scrubbed whole. It says that no page of the file has
/// old text in its unused space. The bytes are `PrH1`.
pub const APPLICATION_ID: i64 = 0x5072_4831;

/// What one operation's transaction is, while it is open.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Transaction {
    /// A part of the transaction that a group of operations shares.
    Savepoint,
    Whole,
}

pub struct SqliteConnection {
    /// `None` only while being dropped.
    connection: Option<rusqlite::Connection>,
    path: PathBuf,
    transaction: Option<Transaction>,
    /// When the running operation stops waiting for other connections.
    pub deadline: Instant,
}

/// Who made a file, as far as it shows.
pub struct Origin {
    pub application_id: i64,
    is_empty: bool,
    has_our_tables: bool,
}

impl FromRow for Origin {
    fn from_row(row: &mut Row) -> Self {
        let application_id = row.number().unwrap_or(0);
        Self { application_id, is_empty: row.number() == Some(0), has_our_tables: row.number() != Some(0) }
    }
}

impl Origin {
    pub fn is_ours(&self) -> bool {
        self.application_id == APPLICATION_ID || self.application_id == 0 && (self.is_empty || self.has_our_tables)
    }
}

impl SqliteConnection {
    pub fn open(path: &Path, deadline: Instant) -> Attempt<Self> {
        create_file(path)?;
        #[cfg(target_os = "linux")]
        let kept = super::own_locks::prepare(path);
        #[cfg(not(target_os = "linux"))]
        let kept = None;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = kept.map_or_else(|| rusqlite::Connection::open_with_flags(path, flags), Ok);
        let connection = connection.map_err(|error| failure(path, &error))?;
        // SQLite's own wait backs off to 100 ms, which would starve this process beside a busy one.
        connection.busy_timeout(Duration::ZERO).map_err(|error| failure(path, &error))?;
        connection.set_prepared_statement_cache_capacity(64);

        let mut opened = Self { connection: Some(connection), path: path.to_owned(), transaction: None, deadline };
        opened.configure()?;
        Ok(opened)
    }

    fn configure(&mut self) -> Attempt<()> {
        // The default cache of 2 MiB is smaller than one long thread. A savepoint's journal holds stored
        // text, so it stays out of temporary files.
        let settings = [
            "cache_size = -16384",
            "synchronous = FULL",
            "fullfsync = ON",
            "secure_delete = ON",
            "foreign_keys = ON",
            "temp_store = MEMORY",
        ];
        for setting in settings {
            self.query(&statement!("PRAGMA {setting}"))?;
        }
        let origin = self.origin()?;
        if origin.is_ours() {
            unused_space::clear_on_write(self.raw());
        }
        // The journal mode is stored in the file, so it is only chosen for one that is still empty.
        if origin.is_ours() && origin.is_empty {
            self.query(&statement!("PRAGMA journal_mode = WAL"))?;
            self.query(&statement!("PRAGMA application_id = {APPLICATION_ID}"))?;
        }
        Ok(())
    }

    pub fn origin(&mut self) -> Attempt<Origin> {
        let select = statement!(
            "SELECT (SELECT application_id FROM pragma_application_id), COUNT(*),
             COUNT(*) FILTER (WHERE name GLOB '*harness_threads_address') FROM sqlite_master"
        );
        Ok(self.query(&select)?.first().expect("an aggregate gives one row"))
    }

    pub fn raw(&self) -> &rusqlite::Connection {
        self.connection.as_ref().expect("the connection is present until the drop")
    }

    pub fn is_in_transaction(&self) -> bool {
        !self.raw().is_autocommit()
    }

    /// One try, with no wait for other connections.
    pub fn try_execute(&self, sql: &str) -> rusqlite::Result<()> {
        self.raw().prepare_cached(sql)?.execute([]).map(drop)
    }

    /// Repeats `call` while another connection is in its way, up to the deadline.
    pub fn patiently<T>(&self, mut call: impl FnMut() -> rusqlite::Result<T>) -> rusqlite::Result<T> {
        loop {
            match call() {
                Err(error) if is_busy(&error) && Instant::now() < self.deadline => pause_while_busy(),
                outcome => return outcome,
            }
        }
    }

    pub fn failure(&self, error: &rusqlite::Error) -> Failure {
        failure(&self.path, error)
    }

    fn execute(&self, sql: &str) -> Attempt<()> {
        self.patiently(|| self.try_execute(sql)).map_err(|error| self.failure(&error))
    }

    pub fn query(&mut self, statement: &Statement) -> Attempt<Rows> {
        let mut sink = Sink::default();
        self.query_into(statement, &mut sink).map(|()| sink.rows)
    }

    /// A statement is busy before its first row or never, so trying again repeats no row.
    fn query_into(&self, statement: &Statement, sink: &mut Sink) -> Attempt<()> {
        let try_query = || {
            let mut prepared = self.raw().prepare_cached(&statement.sql)?;
            let columns = prepared.column_count();
            let mut rows = prepared.query(params_from_iter(statement.parameters.iter().map(bound)))?;
            while let Some(row) = rows.next()? {
                let mut cells = Vec::with_capacity(columns);
                for column in 0..columns {
                    cells.push(cell(row.get_ref(column)?)?);
                }
                sink.push(cells);
            }
            sink.rows.changed = self.raw().changes();
            Ok(())
        };
        self.patiently(try_query).map_err(|error| self.failure(&error))
    }

    /// Takes back the running operation's writes. If that fails, it takes back its whole group's.
    pub fn undo(&mut self) {
        let undo_savepoint = || self.try_execute("ROLLBACK TO own").and_then(|()| self.try_execute("RELEASE own"));
        let others_stand = match self.transaction {
            None => true,
            Some(Transaction::Savepoint) => undo_savepoint().is_ok(),
            Some(Transaction::Whole) => false,
        };
        if !others_stand {
            _ = self.try_execute("ROLLBACK");
        }
        self.transaction = None;
    }
}

/// None of these ever waits for a task, so their futures are ready at once.
#[async_trait]
impl SqlSession for SqliteConnection {
    async fn exchange(&mut self, statements: &[Statement], scan: Option<Scan<'_>>) -> Attempt<Vec<Rows>> {
        let mut sinks = Sink::for_each(statements, scan);
        for (statement, sink) in statements.iter().zip(&mut sinks) {
            self.query_into(statement, sink)?;
        }
        Ok(sinks.into_iter().map(|sink| sink.rows).collect())
    }

    async fn begin(&mut self, statements: Vec<Statement>) -> Attempt<Vec<Rows>> {
        let (transaction, sql) = if self.is_in_transaction() {
            (Transaction::Savepoint, "SAVEPOINT own")
        } else {
            (Transaction::Whole, "BEGIN IMMEDIATE")
        };
        self.execute(sql)?;
        self.transaction = Some(transaction);
        self.run(&statements).await
    }

    async fn commit(&mut self, Commit { writes, fences, release, .. }: Commit<'_>) -> Attempt<()> {
        if self.transaction.is_none() {
            self.begin(Vec::new()).await?;
        }
        for fence in fences {
            if self.query(&fence.own_row.inside("SELECT 1 ", ""))?.is_empty() {
                return Err(fence.token.lost().into());
            }
        }
        for write in writes.iter().chain(&release) {
            self.query(write)?;
        }
        self.execute(if self.transaction == Some(Transaction::Savepoint) { "RELEASE own" } else { "COMMIT" })?;
        self.transaction = None;
        Ok(())
    }

    async fn transact(&mut self, statements: Vec<Statement>) -> Attempt<Vec<Rows>> {
        let results = match self.transaction {
            None => self.begin(statements).await?,
            Some(_) => self.run(&statements).await?,
        };
        self.commit(Commit::default()).await.map(|()| results)
    }

    async fn roll_back(&mut self) -> Attempt<()> {
        self.undo();
        Ok(())
    }

    fn needs_evidence(&self) -> bool {
        false
    }
}

#[cfg(target_os = "linux")]
impl Drop for SqliteConnection {
    fn drop(&mut self) {
        // The connection may be kept open, and must not keep its locks.
        _ = self.try_execute("ROLLBACK");
        if let Some(connection) = self.connection.take() {
            super::own_locks::close(&self.path, connection);
        }
    }
}

/// SQLite would make the file readable by everyone, and gives its `-wal` and `-shm` the mode of the file.
fn create_file(path: &Path) -> crate::Result<()> {
    if let Some(directory) = path.parent() {
        crate::storage::file::create_directory(directory).during("mkdir", directory)?;
    }
    let mut options = std::fs::OpenOptions::new();
    options.write(true).create_new(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o660);
    // It usually exists already. If it cannot be made, SQLite says so next.
    _ = options.open(path);
    Ok(())
}

pub fn is_busy(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}

pub fn pause_while_busy() {
    std::thread::sleep(Duration::from_micros(fastrand::u64(500..=3000)));
}

fn failure(path: &Path, error: &rusqlite::Error) -> Failure {
    let name = format!("sqlite:{}", path.display());
    Failure::Final(match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => {
            Error::Unavailable { detail: format!("{name}: still locked after {TIMEOUT:?}"), may_have_applied: false }
        }
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            Error::unmappable(format_args!("{name}: {error}"))
        }
        _ => Error::ServerRefused { detail: format!("{name}: {error}") },
    })
}

fn cell(value: ValueRef<'_>) -> rusqlite::Result<Option<Cow<'_, str>>> {
    Ok(match value {
        ValueRef::Null => None,
        ValueRef::Integer(integer) => Some(integer.to_string().into()),
        ValueRef::Real(real) => Some(real.to_string().into()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            // Only the standard library's slower check makes the error that rusqlite takes.
            Some(simdutf8::basic::from_utf8(bytes).or_else(|_| std::str::from_utf8(bytes))?.into())
        }
    })
}

fn bound(parameter: &Parameter) -> ValueRef<'_> {
    match parameter {
        Parameter::Null => ValueRef::Null,
        Parameter::Integer(integer) => ValueRef::Integer(*integer),
        Parameter::Text(text) => ValueRef::Text(text.as_bytes()),
    }
}
