//! PHP's lock: a row `lock:<key>` in the state table, which anyone may delete once it has expired.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::Deserialize;
use tokio::time::Instant;

use super::dialect::EditLock;
use super::rows::{FromRow, Row, Rows};
use super::schema::SchemaInfo;
use super::session::{Fence, SqlSession};
use super::statement::{Statement, statement};
use super::times::TimeFormat;
use crate::Result;
use crate::storage::server::failure::{Attempt, Failure};
use crate::storage::server::token::{LockToken, PROCESS_PREFIX, lock_key};
use crate::time::Millis;

/// Keeps a statement well inside every driver's limit on parameters.
const KEYS_PER_STATEMENT: usize = 5000;

/// A lock row's payload.
#[derive(Default, Deserialize)]
struct LockPayload {
    /// The fenced PHP store and we write one; the legacy store does not.
    owner: Option<String>,
    /// Ours, when the stamp is wall time in this zone.
    zone: Option<String>,
    /// The term in seconds, beside a zone. It tells apart the two readings of an hour that repeats.
    ttl: Option<u32>,
}

pub struct LockRow {
    pub key: String,
    holder: LockPayload,
    /// The expiry as the column holds it.
    pub stamp: Option<String>,
    /// The expiry as wall time that PHP wrote.
    wall_stamp: Option<String>,
}

impl FromRow for LockRow {
    fn from_row(row: &mut Row) -> Self {
        let (key, holder) = (row.text(), serde_json::from_str(&row.text()).unwrap_or_default());
        Self { key, holder, stamp: row.optional_text(), wall_stamp: row.optional_text() }
    }
}

impl LockRow {
    /// Ends in `WHERE`.
    pub fn select_where(schema: &SchemaInfo) -> Statement {
        let (table, times) = (&schema.tables.state, &schema.times);
        let [stamp, wall_stamp] = [&times.fenced, &times.legacy].map(|format| format.select("expires_at"));
        statement!("SELECT `key`, payload, {stamp}, {wall_stamp} FROM {table} WHERE")
    }

    pub fn select(schema: &SchemaInfo, key: &str) -> Statement {
        Self::select_where(schema).then("`key` = ?", [lock_key(key).into()])
    }

    fn is_held_by(&self, token: &LockToken) -> bool {
        self.holder.owner.as_ref() == Some(&token.value)
    }

    /// Each kind of holder stamps by its own clock. `None` is a stamp that cannot be read, and never expires.
    pub fn expiry(&self, schema: &SchemaInfo) -> Option<Millis> {
        let expiry = match &self.holder {
            LockPayload { zone: Some(name), ttl, .. } => {
                let format = TimeFormat { zone: TimeZone::get(name).ok()?, ..schema.times.legacy };
                let stamp = self.wall_stamp.as_ref()?;
                match ttl {
                    Some(ttl) => format.parse_within(stamp, schema.clock.now(), Duration::from_secs((*ttl).into())),
                    None => format.parse(stamp),
                }
            }
            LockPayload { owner: Some(_), .. } => schema.times.fenced.parse(self.stamp.as_ref()?),
            LockPayload { .. } => schema.times.legacy.parse(self.wall_stamp.as_ref()?),
        };
        expiry.ok()
    }

    pub fn has_expired(&self, schema: &SchemaInfo) -> bool {
        self.expiry(schema).is_some_and(|expiry| expiry <= schema.clock.now())
    }
}

/// Changes no row if someone has the lock. It waits for a transaction that is inserting or deleting the lock's row.
pub fn insert(schema: &SchemaInfo, token: &LockToken, term: Duration) -> Result<Statement> {
    Ok(insert_from(schema, new_row(schema, token, term)?.inside("VALUES (", ")")))
}

/// As `insert`, for a caller that has not looked for the lock's row.
///
/// Where `EditLock::CommittedRow` asks for that look, the statement makes it. Under READ COMMITTED its subquery is a
/// plain read, which takes no lock and so does not wait behind a row that is being deleted.
pub fn insert_unless_held(schema: &SchemaInfo, token: &LockToken, term: Duration) -> Result<Statement> {
    if schema.dialect.edit_lock() != EditLock::CommittedRow {
        return insert(schema, token, term);
    }
    let table = &schema.tables.state;
    let if_free = format!("FROM DUAL WHERE NOT EXISTS (SELECT 1 FROM {table} WHERE `key` = ?)");
    let row = new_row(schema, token, term)?.inside("SELECT ", "").then(&if_free, [lock_key(&token.key).into()]);
    Ok(insert_from(schema, row))
}

/// `source` is a `VALUES` or a `SELECT` of a `new_row`.
fn insert_from(schema: &SchemaInfo, source: Statement) -> Statement {
    let table = &schema.tables.state;
    statement!("INSERT INTO {table} (`key`, payload, expires_at, created_at, updated_at)")
        .then(&source.sql, source.parameters)
        .then(&schema.dialect.unless_present("key"), [])
}

/// The values of a lock's row, separated by commas.
fn new_row(schema: &SchemaInfo, token: &LockToken, term: Duration) -> Result<Statement> {
    let key = lock_key(&token.key);
    schema.state.check_length("key", "the key's lock", &key)?;
    let mut payload = serde_json::json!({ "locked": true, "owner": token.value });
    if let Some(zone) = schema.times.state.zone.iana_name().filter(|_| schema.times.state != schema.times.fenced) {
        payload["zone"] = zone.into();
        payload["ttl"] = term.as_secs().into();
    }
    let (time, now) = (schema.times.state.mark(), schema.state_stamp());
    let expiry = schema.expiry_stamp(term.as_secs_f64());
    Ok(statement!("?, ?, {time}, {time}, {time}", key, payload.to_string(), expiry, now.as_str(), now))
}

/// `FROM … WHERE …` for the lock's row, while this token holds it.
pub fn own_row(schema: &SchemaInfo, token: &LockToken) -> Statement {
    let (table, payload) = (&schema.tables.state, schema.dialect.payload_text());
    statement!("FROM {table} WHERE `key` = ? AND {payload} LIKE ?", lock_key(&token.key), format!("%{}%", token.value))
}

pub fn fences<'a>(schema: &SchemaInfo, tokens: impl IntoIterator<Item = &'a LockToken>) -> Vec<Fence<'a>> {
    tokens.into_iter().map(|token| Fence { token, own_row: own_row(schema, token) }).collect()
}

pub fn delete_own(schema: &SchemaInfo, token: &LockToken) -> Statement {
    own_row(schema, token).inside("DELETE ", "")
}

/// The expiry is part of the match, so a row that has been renewed since it was read stays.
pub fn delete_if_unchanged(schema: &SchemaInfo, row_key: &str, stamp: Option<&str>) -> Statement {
    let table = &schema.tables.state;
    statement!("DELETE FROM {table} WHERE `key` = ? AND expires_at = ?", row_key, stamp)
}

/// Deletes the row if it has expired, and says whether the lock is now worth another try.
pub async fn clear_if_expired(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    found: Option<&LockRow>,
) -> Attempt<bool> {
    let Some(row) = found else { return Ok(true) };
    if !row.has_expired(schema) {
        return Ok(false);
    }
    session.one(delete_if_unchanged(schema, &row.key, row.stamp.as_deref())).await?;
    Ok(true)
}

pub async fn is_held(session: &mut dyn SqlSession, schema: &SchemaInfo, key: &str) -> Attempt<bool> {
    let found: Option<LockRow> = session.one(LockRow::select(schema, key)).await?.first();
    Ok(found.is_some_and(|row| !row.has_expired(schema)))
}

pub async fn try_take(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    token: &LockToken,
    term: Duration,
) -> Attempt<Option<Instant>> {
    let mut must_look = schema.dialect.edit_lock() == EditLock::CommittedRow;
    for _ in 0..3 {
        let asked_at = Instant::now();
        if must_look {
            let found: Option<LockRow> = session.one(LockRow::select(schema, &token.key)).await?.first();
            if found.as_ref().is_some_and(|row| row.is_held_by(token)) {
                // An earlier attempt won the row and lost its answer, and some of its term has gone.
                let is_ours = term.is_zero() || renew(session, schema, &[(token.clone(), term)]).await?[0];
                return Ok(is_ours.then_some(asked_at));
            }
            if !clear_if_expired(session, schema, found.as_ref()).await? {
                return Ok(None);
            }
        }
        if session.one(insert(schema, token, term)?).await?.changed == 1 {
            return Ok(Some(asked_at));
        }
        must_look = true;
    }
    Ok(None)
}

/// One round trip, with one statement for all the locks of a term. It also reads the server's clock.
pub async fn renew(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    locks: &[(LockToken, Duration)],
) -> Attempt<Vec<bool>> {
    let mut by_term = BTreeMap::<_, Vec<_>>::new();
    for (token, term) in locks {
        by_term.entry(*term).or_default().push(lock_key(&token.key));
    }
    // A renewal that stalled on its way would set an expiry that is already near, in place of a later one.
    let shortest_term = by_term.keys().next().copied().unwrap_or_default();
    let deadline = schema.clock.now() + shortest_term.as_secs_f64() * 1000.0 * 2.0 / 3.0;
    let is_on_time = schema.dialect.now().map_or("true".into(), |now| format!("{now} < {deadline}"));

    let (table, time, payload) = (&schema.tables.state, schema.times.state.mark(), schema.dialect.payload_text());
    let (mut updates, mut selects) = (Vec::new(), Vec::new());
    for (term, keys) in by_term {
        for some in keys.chunks(KEYS_PER_STATEMENT) {
            let listed = || some.iter().map(|key| key.as_str().into());
            let update = statement!(
                "UPDATE {table} SET expires_at = {time} WHERE {is_on_time} AND {payload} LIKE ? AND `key` IN",
                schema.expiry_stamp(term.as_secs_f64()),
                format!("%{}%", *PROCESS_PREFIX)
            );
            updates.push(update.then_list(listed()));
            selects.push(LockRow::select_where(schema).then("`key` IN", []).then_list(listed()));
        }
    }
    let update_count = updates.len();
    let read_clock = schema.dialect.now().map(|now| statement!("SELECT {now}"));
    let mut results = session.run(&[updates, selects, Vec::from_iter(read_clock.clone())].concat()).await?;

    if let Some(now) = results.pop_if(|_| read_clock.is_some()).and_then(Rows::first::<Millis>) {
        schema.clock.set(now);
        if now >= deadline {
            return Err(Failure::too_late(&table.label()));
        }
    }
    let rows = results.into_iter().skip(update_count).flat_map(Rows::all::<LockRow>);
    let holders: HashSet<_> = rows.filter_map(|row| row.holder.owner).collect();
    Ok(locks.iter().map(|(token, _)| holders.contains(&token.value)).collect())
}

pub async fn owns(session: &mut dyn SqlSession, schema: &SchemaInfo, token: &LockToken) -> Attempt<bool> {
    Ok(!session.one(own_row(schema, token).inside("SELECT 1 ", "")).await?.is_empty())
}

/// Says whether the lock was still ours.
pub async fn release(session: &mut dyn SqlSession, schema: &SchemaInfo, token: &LockToken) -> Attempt<bool> {
    Ok(session.one(delete_own(schema, token)).await?.changed == 1)
}
