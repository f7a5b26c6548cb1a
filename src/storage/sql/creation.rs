//! Our own copy of PHP's tables, for a database that no app has migrated.

use super::dialect::{ColumnTypes, Dialect};
use super::session::SqlSession;
use super::statement::{Statement, statement};
use super::tables::Tables;
use crate::storage::server::failure::Attempt;

/// `exist` is for the threads, messages and state tables. The state table is made last, so a worker that
/// dies in here leaves the job to the next one.
pub async fn create_tables(
    session: &mut dyn SqlSession,
    dialect: &dyn Dialect,
    tables: &Tables,
    exist: [bool; 3],
) -> Attempt<()> {
    let types = dialect.column_types(session.one(dialect.select_features()).await?);
    let missing = definitions(&types, tables).into_iter().zip(exist).filter(|(_, exists)| !exists);
    session.begin(dialect.lock_for_creation().into_iter().chain(missing.flat_map(|(sql, _)| sql)).collect()).await?;
    session.commit_repeatable(Vec::new()).await
}

/// The tables of PHP's sixth migration. The resources are made last, so that table shows that all three exist.
pub async fn create_index_tables(session: &mut dyn SqlSession, dialect: &dyn Dialect, tables: &Tables) -> Attempt<()> {
    let Tables { heads, addresses, resources, .. } = tables;
    let ColumnTypes { reference: count, table_options, .. } =
        dialect.column_types(session.one(dialect.select_features()).await?);
    let definitions = [
        statement!(
            "CREATE TABLE IF NOT EXISTS {heads} (participant_key varchar(64) NOT NULL PRIMARY KEY,
             address_count {count} NOT NULL DEFAULT 0) {table_options}"
        ),
        statement!(
            "CREATE TABLE IF NOT EXISTS {addresses} (address_key varchar(64) NOT NULL PRIMARY KEY, agent_id varchar(64),
             participant_type text, participant_id text, participant_key varchar(64) NOT NULL,
             `position` {count} NOT NULL, scope text NOT NULL, UNIQUE (participant_key, `position`)) {table_options}"
        ),
        statement!(
            "CREATE TABLE IF NOT EXISTS {resources} (resource_key varchar(64) NOT NULL PRIMARY KEY,
             address_key varchar(64) NOT NULL, slot varchar(16) NOT NULL, kind varchar(16) NOT NULL,
             store_key text NOT NULL, UNIQUE (address_key, resource_key),
             FOREIGN KEY (address_key) REFERENCES {addresses} (address_key) ON DELETE CASCADE) {table_options}"
        ),
    ];
    session.begin(dialect.lock_for_creation().into_iter().chain(definitions).collect()).await?;
    session.commit_repeatable(Vec::new()).await
}

/// PHP's columns through its eighth migration, but with exact keys and room for any participant id.
fn definitions(types: &ColumnTypes, Tables { state, threads, messages, .. }: &Tables) -> [Vec<Statement>; 3] {
    let ColumnTypes { id, reference, text, key, json, instant, wall_time, table_options, .. } = types;
    let address = "(participant_id, scope, participant_type)";
    let (inline_index, index) = if types.has_inline_indexes {
        (format!(", INDEX {address}"), None)
    } else {
        let name = threads.address_index();
        (String::new(), Some(statement!("CREATE INDEX IF NOT EXISTS `{name}` ON {threads} {address}")))
    };
    let threads_table = statement!(
        "CREATE TABLE IF NOT EXISTS {threads} (id {id}, participant_type {text}, participant_id {text},
         scope {text} NOT NULL, title {text}, metadata {json}, created_at {wall_time}, updated_at {wall_time},
         parent_thread_id {reference}, root_run_id {text}, retired_at {wall_time}, live_key varchar(64) UNIQUE,
         agent_id varchar(64), participant_ref_type {text}, participant_ref_id {text},
         address_key varchar(64){inline_index}) {table_options}"
    );
    let messages_table = statement!(
        "CREATE TABLE IF NOT EXISTS {messages} (id {id}, thread_id {reference} NOT NULL, `position` integer NOT NULL,
         type {text} NOT NULL, payload {json} NOT NULL, created_at {wall_time}, updated_at {wall_time}, run_id {text},
         harness_written boolean NOT NULL DEFAULT false, UNIQUE (thread_id, `position`),
         FOREIGN KEY (thread_id) REFERENCES {threads} (id) ON DELETE CASCADE) {table_options}"
    );
    let state_table = statement!(
        "CREATE TABLE IF NOT EXISTS {state} (`key` {key} NOT NULL PRIMARY KEY, payload {json} NOT NULL,
         expires_at {instant}, created_at {instant}, updated_at {instant}) {table_options}"
    );
    [[threads_table].into_iter().chain(index).collect(), vec![messages_table], vec![state_table]]
}
