//! A lock, a session's values and a page of its thread, in one exchange.

use std::time::Duration;

use tokio::time::Instant;

use super::dialect::AroundLockAndRead;
use super::documents::{self, StateRow};
use super::rows::Rows;
use super::schema::SchemaInfo;
use super::session::SqlSession;
use super::statement::Statement;
use super::{locks, threads};
use crate::storage::server::backend::ServerKey;
use crate::storage::server::failure::Attempt;
use crate::storage::server::read_ahead::{Found, Reads, value_answer};
use crate::storage::server::token::LockToken;

/// `None` if someone has the lock, or if this database cannot take one in the same exchange as a read.
pub async fn lock_and_read(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    (token, term): (&LockToken, Duration),
    reads: &Reads,
) -> Attempt<Option<(Instant, Found)>> {
    let Some(AroundLockAndRead { mut before, between, after }) = schema.dialect.around_lock_and_read() else {
        return Ok(None);
    };
    let insert_index = before.len();
    before.push(locks::insert_unless_held(schema, token, term)?);
    before.extend(between);
    session.prepare_statements();
    let asked_at = Instant::now();
    let (results, found) = read_between(session, schema, reads, (before, after)).await?;
    let is_ours = results.get(insert_index).is_some_and(|inserted| inserted.changed == 1);
    Ok(is_ours.then_some((asked_at, found)))
}

pub async fn read(session: &mut dyn SqlSession, schema: &SchemaInfo, reads: &Reads) -> Attempt<Found> {
    Ok(read_between(session, schema, reads, schema.dialect.index_hints()).await?.1)
}

/// Also gives the results of the statements that go `before`.
async fn read_between(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    Reads { values, thread }: &Reads,
    (mut before, after): (Vec<Statement>, Vec<Statement>),
) -> Attempt<(Vec<Rows>, Found)> {
    let keys = values.iter().chain(thread.as_ref().map(|read| &read.key));
    before.push(StateRow::select_any(schema, keys.map(|key| key.text.as_str())));
    let (mut results, entries) = if let Some(read) = thread {
        threads::read_ahead(session, schema, read, (before, after)).await?
    } else {
        let count = before.len();
        let mut results = session.run(&[before, after].concat()).await?;
        results.truncate(count);
        (results, None)
    };

    let rows: Vec<StateRow> = results.pop().unwrap_or_default().all().collect();
    let row_of = |key: &ServerKey| rows.iter().find(|row| row.key == key.text);
    // A collation that folds case may have found another key's row, which an ordinary read reports.
    let is_wanted = |row: &StateRow| values.iter().any(|key| key.text == row.key);
    let is_plain = rows.iter().all(is_wanted);

    let answer_for = |key: &ServerKey| {
        let row = row_of(key);
        let payload = StateRow::live_payload(row, schema, key).ok().filter(|_| is_plain || row.is_some())?;
        documents::remember_if_state(schema, key, row.cloned());
        value_answer(key, payload.map(str::as_bytes), schema.clock.now())
    };
    // A row under the thread's own key is not among the wanted ones. It holds entries that come before those read.
    let found = Found { values: values.iter().map(answer_for).collect(), thread: entries.filter(|_| is_plain) };
    Ok((results, found))
}
