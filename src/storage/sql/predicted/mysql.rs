//! The statements of a group on MySQL and MariaDB. A test that fails raises an error, and the server runs no more.
//!
//! InnoDB locks every row that a statement looks at, and given a list of keys it may choose to scan a small table. So
//! each statement that locks or deletes names one row, by its primary key.
//!
//! Those rows are locked with `NOWAIT`. A row that someone else has then holds up no other member, and the group cannot
//! deadlock over it with another group, a renewal or PHP. Our sessions are READ COMMITTED, so a test that follows a lock
//! sees the last holder's write, and a search that finds no row locks no gap.

use super::change::{Change, StateChange};
use super::evidence::evidence;
use super::parts::{Parts, lock_states};
use crate::storage::server::token::{LockToken, lock_key};
use crate::storage::sql::mysql::{SHORTEN_LOCK_WAITS, assert_found, assert_not_found};
use crate::storage::sql::schema::SchemaInfo;
use crate::storage::sql::session::Commit;
use crate::storage::sql::statement::{Statement, statement};
use crate::storage::sql::threads::{self, Append};
use crate::storage::sql::{documents, locks};

const EXCLUSIVE: &str = "FOR UPDATE NOWAIT";

/// The two servers have no words in common for this. Each runs the comment that is meant for it, and skips the other.
const SHARED: &str = "/*!80000 FOR SHARE */ /*M! LOCK IN SHARE MODE */ NOWAIT";

pub fn commit(schema: &SchemaInfo, changes: &[Change]) -> Commit<'static> {
    let Parts { appends, states, fences, unlocks } = Parts::of(changes);

    // An insert has no `NOWAIT`, and PHP's transactions can lock the gap that it goes into.
    let mut writes = vec![statement!("{SHORTEN_LOCK_WAITS}")];
    writes.extend(appends.iter().flat_map(|append| [lock_thread(schema, append), test_thread(schema, append)]));
    writes.extend(states.iter().map(|state| test_state_is_unlocked(schema, state)));
    writes.extend(lock_states(schema, &states));
    writes.extend(states.iter().map(|state| test_state(schema, state)));

    // The driver sends a large statement by itself, so one insert for all the members could cost more round trips.
    writes.extend(appends.iter().flat_map(|append| threads::insert_rows(schema, append.rows.clone())));
    let now = schema.state_stamp();
    for StateChange { after, .. } in &states {
        writes.push(documents::upsert_rows(schema, [after.clone()], &now));
        writes.push(documents::delete(schema, &lock_key(&after.key)));
    }

    // Locking a fence's row blocks its renewal. The fences therefore come last, and travel with the COMMIT even if the
    // group is too large for one packet.
    writes.extend(fences.iter().map(|fence| test_fence(schema, fence, &unlocks)));
    writes.extend(unlocks.iter().map(|token| locks::delete_own(schema, token)));
    Commit { writes, evidence: Some(evidence(schema, &appends, &states)), ..Commit::default() }
}

/// A text as the bytes that we read. In an app's tables, `=` on the text itself ignores case and trailing spaces.
fn bytes(text: &str) -> String {
    format!("CAST(CONVERT({text} USING utf8mb4) AS BINARY)")
}

/// The thread is still the live one at its address. An application may have retired it, or given it to another owner.
fn lock_thread(schema: &SchemaInfo, Append { before, .. }: &Append) -> Statement {
    let (table, unretired) = (&schema.tables.threads, threads::and_unretired(schema));
    let live_key = threads::live_column(schema).expect("a table without it has no predicted appends");
    assert_found(statement!(
        "FROM {table} WHERE id = ? AND {live_key} = ? {unretired} {EXCLUSIVE}",
        before.thread_id,
        before.live_key.as_str()
    ))
}

/// The thread has the predicted last row, and no document beside its rows.
fn test_thread(schema: &SchemaInfo, Append { key, before, .. }: &Append) -> Statement {
    let (state, messages) = (&schema.tables.state, &schema.tables.messages);
    let (kind, run_id, stamp) = (bytes("type"), bytes("run_id"), schema.times.messages.select("created_at"));
    let last = before.last.clone();
    assert_found(statement!(
        "FROM {messages} WHERE thread_id = ? AND `position` = ? AND {kind} = ? AND {run_id} <=> ? AND {stamp} = ?
         AND `position` = (SELECT MAX(`position`) FROM {messages} WHERE thread_id = ?)
         AND NOT EXISTS (SELECT 1 FROM {state} WHERE `key` = ?)",
        before.thread_id,
        last.position,
        last.kind,
        last.run_id,
        last.stamp,
        before.thread_id,
        key.as_str()
    ))
}

/// An edit that is under way has a lock row that is not committed, which `lock_states` would wait for.
fn test_state_is_unlocked(schema: &SchemaInfo, StateChange { after, .. }: &StateChange) -> Statement {
    let table = &schema.tables.state;
    assert_not_found(statement!("FROM {table} WHERE `key` = ? {EXCLUSIVE}", lock_key(&after.key)))
}

/// The state has the predicted text and expiry, or has no row if none was predicted.
fn test_state(schema: &SchemaInfo, StateChange { before, after }: &StateChange) -> Statement {
    let table = &schema.tables.state;
    let row = statement!("FROM {table} WHERE `key` = ?", after.key.as_str());
    let Some(before) = before else { return assert_not_found(row.then(EXCLUSIVE, [])) };

    let (key, payload, expiry) = (bytes("`key`"), bytes("payload"), schema.times.state.select("expires_at"));
    let predicted = before.payload.as_str();
    // MySQL's `json` type rewrites a text that it is given, and may change a float again each time. So a prediction
    // that was read is compared as it is, and one that was written is compared as the server would have stored it.
    // MariaDB's `json` is a `longtext`.
    let has_payload = if schema.state.kind_of("payload") == "json" {
        let as_stored = bytes("CAST(? AS JSON)");
        statement!("{payload} IN (?, {as_stored})", predicted, predicted)
    } else {
        statement!("{payload} = ?", predicted)
    };
    let row = row
        .then(
            &format!("AND {key} = ? AND {expiry} <=> ?"),
            [after.key.as_str().into(), before.expires_at.clone().into()],
        )
        .then(&format!("AND {} {EXCLUSIVE}", has_payload.sql), has_payload.parameters);
    assert_found(row)
}

/// Another group may be writing under the same fence, so its row is locked exclusively only if it is to be deleted.
fn test_fence(schema: &SchemaInfo, fence: &LockToken, unlocks: &[&LockToken]) -> Statement {
    let is_released = unlocks.iter().any(|token| token.value == fence.value);
    assert_found(locks::own_row(schema, fence).then(if is_released { EXCLUSIVE } else { SHARED }, []))
}
