//! The two tables of the queues, as `docs/format.md` describes them.

use super::dialect::{Index, QueueDialect};
use super::sql::Sql;
use crate::Error;
use crate::rules::queue::input::{LONGEST_NAME, LONGEST_QUEUE_NAME};
use crate::storage::server::failure::Attempt;
use crate::storage::server::queue::storage::FORMAT_VERSION;
use crate::storage::sql::session::SqlSession;
use crate::storage::sql::statement::{Statement, statement};

impl Sql {
    /// Whether the tables exist. Fails if a later release has changed them.
    pub async fn has_tables(&self, session: &mut dyn SqlSession) -> Attempt<bool> {
        let meta = &self.meta;
        if session.one(self.general.describe(meta)).await?.is_empty() {
            return Ok(false);
        }
        match session.one(statement!("SELECT value FROM {meta} WHERE name = 'version'")).await?.first::<i64>() {
            None => Ok(false),
            Some(FORMAT_VERSION) => Ok(true),
            Some(version) => Err(Error::ServerRefused {
                detail: format!(
                    "{} says that the queues are in format {version}, and this release knows format {FORMAT_VERSION}",
                    meta.label()
                ),
            }
            .into()),
        }
    }

    pub fn missing_tables(&self) -> Error {
        let detail = format!(
            "the tables {} and {} are not set up, and createTables is false; run the migration in docs/queues.md",
            self.jobs.label(),
            self.meta.label()
        );
        Error::ServerRefused { detail }
    }

    /// The version is written last, so a worker that dies in here leaves the next one to finish.
    pub async fn create_tables(&self, session: &mut dyn SqlSession) -> Attempt<()> {
        let options = self.general.column_types(session.one(self.general.select_features()).await?).table_options;
        let (meta, unless_present) = (&self.meta, self.general.unless_present("value"));
        let mut statements: Vec<_> = self.general.lock_for_creation().into_iter().collect();
        statements.extend(self.jobs_definition(&options));
        statements.extend([
            statement!(
                "CREATE TABLE IF NOT EXISTS {meta} (name varchar(120) NOT NULL PRIMARY KEY, value bigint NOT NULL,
                 expires_at bigint) {options}"
            ),
            statement!("INSERT INTO {meta} (name, value) VALUES ('version', {FORMAT_VERSION}) {unless_present}"),
        ]);
        session.begin(statements).await?;
        session.commit_repeatable(Vec::new()).await
    }

    fn jobs_definition(&self, options: &str) -> Vec<Statement> {
        let jobs = &self.jobs;
        let (seq, exact, text) = match self.dialect {
            QueueDialect::Postgres => ("bigint GENERATED ALWAYS AS IDENTITY", "COLLATE `C`", "text"),
            QueueDialect::MySql => ("bigint AUTO_INCREMENT PRIMARY KEY", "", "longtext"),
            QueueDialect::Sqlite => ("integer PRIMARY KEY", "", "text"),
        };
        let columns = format!(
            "seq {seq}, sort_key bigint NOT NULL, run_at bigint NOT NULL DEFAULT 0, backoff_ms bigint NOT NULL,
             priority integer NOT NULL, attempts integer NOT NULL, spent integer NOT NULL DEFAULT 0,
             stage smallint NOT NULL, lapsed smallint NOT NULL DEFAULT 0,
             queue varchar({LONGEST_QUEUE_NAME}) {exact} NOT NULL, id varchar({LONGEST_NAME}) {exact} NOT NULL,
             group_key varchar({LONGEST_NAME}) {exact}, claim varchar(40) NOT NULL DEFAULT '',
             payload {text} NOT NULL, result {text}, error {text}"
        );
        let (order, by_order) = (Index::Order.name(jobs), "(queue, stage, sort_key, seq)");
        let (group, by_group) = (Index::Group.name(jobs), "(group_key, queue, stage, seq)");
        let table = match self.dialect {
            QueueDialect::MySql => {
                return vec![statement!(
                    "CREATE TABLE IF NOT EXISTS {jobs} ({columns}, UNIQUE (id, queue), INDEX {order} {by_order},
                     INDEX {group} {by_group}) {options}"
                )];
            }
            // By default a vacuum waits until a fifth of the table is dead, which a week of results makes a long wait.
            QueueDialect::Postgres => statement!(
                "CREATE TABLE IF NOT EXISTS {jobs} ({columns}, PRIMARY KEY (id, queue))
                 WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 10000)"
            ),
            QueueDialect::Sqlite => statement!("CREATE TABLE IF NOT EXISTS {jobs} ({columns}, UNIQUE (id, queue))"),
        };
        vec![
            table,
            statement!("CREATE INDEX IF NOT EXISTS {order} ON {jobs} {by_order}"),
            statement!("CREATE INDEX IF NOT EXISTS {group} ON {jobs} {by_group} WHERE group_key IS NOT NULL"),
        ]
    }
}
