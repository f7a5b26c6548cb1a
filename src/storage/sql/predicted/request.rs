//! The statements of a group. Each covers all of the members, so a larger group needs hardly any more of them.
//!
//! A test that fails divides by zero, which ends the transaction. The locks are taken in a statement before the
//! predictions are tested, so that the test sees the last holder's write.

use std::collections::BTreeSet;

use super::change::Change;
use crate::json;
use crate::storage::server::backend::EditAttempt;
use crate::storage::server::doubt::Fate;
use crate::storage::server::token::lock_key;
use crate::storage::sql::documents::{self, StateRow};
use crate::storage::sql::rows::Rows;
use crate::storage::sql::schema::SchemaInfo;
use crate::storage::sql::session::{Commit, Evidence};
use crate::storage::sql::statement::{Parameter, Statement, statement};
use crate::storage::sql::tables::Tables;
use crate::storage::sql::threads::{self, Append};

/// A row that someone else has locked must not hold up the other members, so the group soon gives up on it.
const LOCK_TIMEOUT: &str = "50ms";

struct StateEdit<'a> {
    before: Option<&'a StateRow>,
    after: &'a StateRow,
}

pub fn commit(schema: &SchemaInfo, members: &[(EditAttempt, Change)]) -> Commit<'static> {
    let (mut appends, mut states) = (Vec::new(), Vec::new());
    for (_, change) in members {
        match change {
            Change::Append(append) => appends.push(append.as_ref()),
            Change::State { before, after } => states.push(StateEdit { before: before.as_ref(), after }),
        }
    }
    let fences = members.iter().flat_map(|(attempt, _)| &attempt.fences);
    let fences: BTreeSet<_> = fences.map(|token| (lock_key(&token.key), format!("%{}%", token.value))).collect();

    // A table that was small when it was last analysed would otherwise be scanned whole.
    let settings = statement!(
        "SELECT set_config('lock_timeout', '{LOCK_TIMEOUT}', true), set_config('enable_seqscan', 'off', true),
         set_config('jit', 'off', true)"
    );
    let mut writes = vec![with_tests(settings, [lock_threads(schema, &appends)])];
    writes.extend(lock_states(schema, &states));
    let tests = [test_fences(schema, fences), test_threads(schema, &appends), test_states(schema, &states)];
    writes.push(with_tests(statement!("SELECT 1"), tests));
    writes.extend(threads::insert_rows(schema, appends.iter().flat_map(|append| append.rows.clone())));
    writes.extend(write_states(schema, &states));
    Commit { writes, evidence: Some(evidence(schema, &appends, &states)), ..Commit::default() }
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

/// `VALUES`, with `marks` once for each row.
fn values<const N: usize>(marks: &str, rows: impl Iterator<Item = [Parameter; N]>) -> Statement {
    let parameters: Vec<_> = rows.flatten().collect();
    Statement { sql: format!("VALUES {}", vec![marks; parameters.len() / N].join(", ")), parameters }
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

/// As in any edit, the lock's row is deleted before the commit. If someone has the lock, the insert fails.
fn lock_states(schema: &SchemaInfo, states: &[StateEdit]) -> Option<Statement> {
    let table = &schema.tables.state;
    let rows = values("(?, '{}')", states.iter().map(|edit| [lock_key(&edit.after.key).into()]));
    (!states.is_empty()).then(|| rows.inside(&format!("INSERT INTO {table} (`key`, payload) "), ""))
}

/// A key-share lock blocks a DELETE of the row, and lets its renewal through.
fn test_fences(schema: &SchemaInfo, fences: BTreeSet<(String, String)>) -> Test {
    let (table, count) = (&schema.tables.state, fences.len());
    let wanted = values("(?, ?)", fences.into_iter().map(|(key, pattern)| [key.into(), pattern.into()]));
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
fn test_states(schema: &SchemaInfo, states: &[StateEdit]) -> Test {
    let table = &schema.tables.state;
    let row = |StateEdit { before, after }: &StateEdit| {
        let payload = before.map(|row| row.payload.as_str());
        [after.key.as_str().into(), payload.into(), before.and_then(|row| row.expires_at.as_deref()).into()]
    };
    let wanted = values("(?, ?, ?::timestamp)", states.iter().map(row));
    let rest = format!(
        ") wanted (name, json, expiry) WHERE COALESCE((
           SELECT json IS NOT DISTINCT FROM payload::text AND expires_at IS NOT DISTINCT FROM expiry
           FROM {table} WHERE `key` = name
         ), json IS NULL)"
    );
    Test { select: wanted.inside("SELECT 1 FROM (", &rest), count: states.len() }
}

fn write_states(schema: &SchemaInfo, states: &[StateEdit]) -> Option<Statement> {
    let table = &schema.tables.state;
    let locks = states.iter().map(|edit| lock_key(&edit.after.key).into());
    let unlock = statement!("WITH unlocked AS (DELETE FROM {table} WHERE `key` IN").then_list(locks);
    let upsert = documents::upsert_rows(schema, states.iter().map(|edit| edit.after.clone()), &schema.state_stamp());
    (!states.is_empty()).then(|| unlock.then(&format!(") {}", upsert.sql), upsert.parameters))
}

/// A row that a member writes, and that shows whether the group was applied.
enum WrittenRow {
    Message { payload: String },
    State { before: Option<String>, after: String },
}

impl WrittenRow {
    fn fate(&self, found: Option<&str>) -> Fate {
        let (Self::Message { payload: written } | Self::State { after: written, .. }) = self;
        if found.is_some_and(|found| json::is_same_value(found, written)) {
            return Fate::Applied;
        }
        match self {
            // Someone has written the state since it was predicted, which may have been after our write.
            Self::State { before, .. } if before.as_deref() != found => Fate::Unknown,
            _ => Fate::NotYet,
        }
    }
}

/// The group is one transaction, so any one member's row shows that all of it was applied.
fn evidence(schema: &SchemaInfo, appends: &[&Append], states: &[StateEdit]) -> Evidence {
    let Tables { threads, messages, state, .. } = &schema.tables;
    // A select cannot wait for a message that is not committed yet. Locking its thread waits for the transaction.
    let lock = |append: &&Append| statement!("SELECT 1 FROM {threads} WHERE id = ? FOR UPDATE", append.after.thread_id);
    let mut statements: Vec<_> = appends.iter().map(lock).collect();
    let lock_count = statements.len();

    let mut written = Vec::new();
    for Append { after, last_payload, .. } in appends {
        statements.push(statement!(
            "SELECT payload FROM {messages} WHERE thread_id = ? AND `position` = ? AND run_id = ?",
            after.thread_id,
            after.last.position,
            after.last.run_id.clone()
        ));
        written.push(WrittenRow::Message { payload: last_payload.clone() });
    }
    for StateEdit { before, after } in states {
        statements.push(statement!("SELECT payload FROM {state} WHERE `key` = ? FOR UPDATE", after.key.as_str()));
        written.push(WrittenRow::State { before: before.map(|row| row.payload.clone()), after: after.payload.clone() });
    }

    let judge = move |results: Vec<Rows>| {
        let found = results.into_iter().skip(lock_count).map(Rows::first::<String>);
        let fates: Vec<_> = written.iter().zip(found).map(|(row, found)| row.fate(found.as_deref())).collect();
        if fates.contains(&Fate::Applied) {
            Fate::Applied
        } else if fates.contains(&Fate::Unknown) {
            Fate::Unknown
        } else {
            Fate::NotYet
        }
    };
    Evidence { statements, judge: Box::new(judge) }
}
