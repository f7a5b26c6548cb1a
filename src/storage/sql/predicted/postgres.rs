//! The statements of a group on PostgreSQL. Each covers all of the members, so a larger group needs no more of them.
//!
//! A test that fails divides by zero, which ends the transaction. The locks are taken in a statement before the
//! predictions are tested, so that the test sees the last holder's write.

use super::change::{Change, StateChange};
use super::evidence::evidence;
use super::parts::{Parts, lock_states, values};
use crate::storage::server::token::{LockToken, lock_key};
use crate::storage::sql::documents;
use crate::storage::sql::postgres::{SYNC_THE_COMMIT, begin_for_turn};
use crate::storage::sql::schema::SchemaInfo;
use crate::storage::sql::session::Commit;
use crate::storage::sql::statement::{Statement, statement};
use crate::storage::sql::threads::{self, Append};

/// A row that someone else has locked must not hold up the other members, so the group soon gives up on it.
const LOCK_TIMEOUT: &str = "lock_timeout = '50ms'";

pub fn commit(schema: &SchemaInfo, changes: &[Change]) -> Commit<'static> {
    let Parts { appends, states, fences, unlocks } = Parts::of(changes);

    let select = statement!("SELECT {SYNC_THE_COMMIT}");
    let lock_all = match lock_states(schema, &states) {
        Some(insert) => insert.inside("WITH locked AS (", ")").then(&select.sql, []),
        None => select,
    };
    let tests = [test_threads(schema, &appends), test_states(schema, &states)];
    let mut writes = vec![
        with_tests(lock_all, [lock_threads(schema, &appends), test_fences(schema, &fences)]),
        with_tests(write_states(schema, &states, &unlocks), tests),
    ];
    writes.extend(threads::insert_rows(schema, appends.iter().flat_map(|append| append.rows.clone())));
    let begin = Some(begin_for_turn(LOCK_TIMEOUT));
    Commit { begin, writes, evidence: Some(evidence(schema, &appends, &states)), ..Commit::default() }
}

/// Passes if `select` finds `count` rows.
struct Test {
    select: Statement,
    count: usize,
}

fn with_tests<const N: usize>(mut statement: Statement, tests: [Test; N]) -> Statement {
    for Test { select, count } in tests.into_iter().filter(|test| test.count > 0) {
        let test = format!(", (SELECT 1 / (COUNT(*) = {count})::int FROM ({}) found)", select.sql);
        statement = statement.then(&test, select.parameters);
    }
    statement
}

/// Each thread is still the live one at its address. An application may have retired it, or given it to another owner.
fn lock_threads(schema: &SchemaInfo, appends: &[&Append]) -> Test {
    let (table, unretired) = (&schema.tables.threads, threads::and_unretired(schema));
    // A table with no such column has no predicted appends, so this test is left out there.
    let live_key = threads::live_column(schema).unwrap_or("NULL");
    let select = statement!("SELECT 1 FROM {table} WHERE id IN")
        .then_list(appends.iter().map(|append| append.before.thread_id.into()))
        .then(&format!("AND {live_key} IN"), [])
        .then_list(appends.iter().map(|append| append.before.live_key.as_str().into()))
        .then(&format!("{unretired} FOR UPDATE"), []);
    Test { select, count: appends.len() }
}

/// A key-share lock blocks a DELETE of the row, and lets its renewal through.
fn test_fences(schema: &SchemaInfo, fences: &[&LockToken]) -> Test {
    let (table, count) = (&schema.tables.state, fences.len());
    let row = |token: &&LockToken| [lock_key(&token.key).into(), format!("%{}%", token.value).into()];
    let wanted = values("(?, ?)", fences.iter().map(row));
    let rest = format!(
        ") wanted (name, pattern), LATERAL (
           SELECT 1 FROM {table} WHERE `key` = name AND payload::text LIKE pattern FOR KEY SHARE
         ) held"
    );
    Test { select: wanted.inside("SELECT 1 FROM (", &rest), count }
}

/// Each thread has the predicted last row, and no document beside its rows.
fn test_threads(schema: &SchemaInfo, appends: &[&Append]) -> Test {
    let (state, messages) = (&schema.tables.state, &schema.tables.messages);
    let row = |Append { key, before, .. }: &&Append| {
        let last = before.last.clone();
        [
            key.as_str().into(),
            before.thread_id.into(),
            last.position.into(),
            last.kind.into(),
            last.run_id.into(),
            last.stamp.into(),
        ]
    };
    let wanted = values("(?, ?::int8, ?::int8, ?, ?, ?::timestamp)", appends.iter().map(row));
    let rest = format!(
        ") wanted (name, thread, place, kind, run, stamp), LATERAL (
           SELECT `position`, type, run_id, created_at FROM {messages} WHERE thread_id = thread
           ORDER BY `position` DESC LIMIT 1
         ) newest
         WHERE `position` = place AND type = kind AND run_id IS NOT DISTINCT FROM run AND created_at = stamp
         AND (SELECT 1 FROM {state} WHERE `key` = name) IS NULL"
    );
    Test { select: wanted.inside("SELECT 1 FROM (", &rest), count: appends.len() }
}

/// Each state has the predicted text and expiry, or has no row if none was predicted.
fn test_states(schema: &SchemaInfo, states: &[&StateChange]) -> Test {
    let table = &schema.tables.state;
    let row = |StateChange { before, after }: &&StateChange| {
        let before = before.as_ref();
        let payload = before.map(|row| row.payload.as_str());
        [after.key.as_str().into(), payload.into(), before.and_then(|row| row.expires_at.as_deref()).into()]
    };
    // A jsonb column does not give back the text that it was given.
    let is_same_json = match schema.state.kind_of("payload") {
        "jsonb" => "json::jsonb IS NOT DISTINCT FROM payload",
        _ => "json IS NOT DISTINCT FROM payload::text",
    };
    let wanted = values("(?, ?, ?::timestamp)", states.iter().map(row));
    let rest = format!(
        ") wanted (name, json, expiry) WHERE COALESCE((
           SELECT {is_same_json} AND expires_at IS NOT DISTINCT FROM expiry
           FROM {table} WHERE `key` = name
         ), json IS NULL)"
    );
    Test { select: wanted.inside("SELECT 1 FROM (", &rest), count: states.len() }
}

/// A `SELECT` that also writes the states, and itself sees their rows as they were. The locks to release are among the
/// fences, so they are known to be ours.
fn write_states(schema: &SchemaInfo, states: &[&StateChange], unlocks: &[&LockToken]) -> Statement {
    if states.is_empty() {
        return statement!("SELECT 1");
    }
    let table = &schema.tables.state;
    let locked_keys = states.iter().map(|edit| &edit.after.key).chain(unlocks.iter().map(|token| &token.key));
    let locks = locked_keys.map(|key| lock_key(key).into());
    let unlock = statement!("WITH unlocked AS (DELETE FROM {table} WHERE `key` IN").then_list(locks);
    let upsert = documents::upsert_rows(schema, states.iter().map(|edit| edit.after.clone()), &schema.state_stamp());
    unlock.then(&format!("), written AS ({}) SELECT 1", upsert.sql), upsert.parameters)
}
