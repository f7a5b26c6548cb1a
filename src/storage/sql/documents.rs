//! Documents, as rows of the state table.

use std::slice;

use super::edit_lock::LockedEdit;
use super::locks;
use super::predicted::{self, Prediction};
use super::rows::{FromRow, Row};
use super::schema::{Column, SchemaInfo};
use super::session::{Commit, Evidence, SqlSession, each};
use super::statement::{Statement, statement};
use crate::key::{Holder, Part};
use crate::rules::{Answer, Request};
use crate::storage::server::backend::{EditAttempt, EditOutcome, Put, ServerKey};
use crate::storage::server::documents::{RuleOutput, apply};
use crate::storage::server::doubt::Fate;
use crate::storage::server::failure::Attempt;
use crate::storage::server::token::LockToken;
use crate::{Error, Result, json};

#[derive(Clone)]
pub struct StateRow {
    pub key: String,
    pub payload: String,
    pub expires_at: Option<String>,
}

impl FromRow for StateRow {
    fn from_row(row: &mut Row) -> Self {
        Self { key: row.text(), payload: row.text(), expires_at: row.optional_text() }
    }
}

impl StateRow {
    pub fn select(schema: &SchemaInfo, key: &str) -> Statement {
        Self::select_by_key(schema).then("= ?", [key.into()])
    }

    pub fn select_any<'a>(schema: &SchemaInfo, keys: impl Iterator<Item = &'a str>) -> Statement {
        Self::select_by_key(schema).then("IN", []).then_list(keys.map(Into::into))
    }

    fn select_by_key(schema: &SchemaInfo) -> Statement {
        let (table, expires_at) = (&schema.tables.state, schema.times.state.select("expires_at"));
        statement!("SELECT `key`, payload, {expires_at} FROM {table} WHERE `key`")
    }

    /// The payload, unless there is no row or it has expired.
    pub fn live_payload<'a>(row: Option<&'a Self>, schema: &SchemaInfo, key: &ServerKey) -> Result<Option<&'a str>> {
        let Some(row) = row else { return Ok(None) };
        check_key(key, &row.key)?;
        let expiry = row.expires_at.as_ref().map(|stamp| schema.times.state.parse(stamp)).transpose();
        let is_live = expiry.map_err(|error| key.blame(error))?.is_none_or(|expiry| expiry > schema.clock.now());
        Ok(is_live.then_some(&row.payload))
    }
}

/// The row that a folding collation finds may be another key's.
fn check_key(key: &ServerKey, found: &str) -> Result<()> {
    if found == key.text { Ok(()) } else { Err(Error::KeyCollision { key: key.text.clone(), other: found.to_owned() }) }
}

pub fn delete(schema: &SchemaInfo, key: &str) -> Statement {
    let table = &schema.tables.state;
    statement!("DELETE FROM {table} WHERE `key` = ?", key)
}

fn upsert(schema: &SchemaInfo, key: &str, Put { payload, ttl_seconds }: Put, now: &str) -> Result<Statement> {
    schema.state.check_length("key", "the key", key)?;
    let expires_at = ttl_seconds.and_then(|ttl| schema.expiry_stamp(ttl));
    Ok(upsert_rows(schema, [StateRow { key: key.to_owned(), payload, expires_at }], now))
}

pub fn upsert_rows(schema: &SchemaInfo, rows: impl IntoIterator<Item = StateRow>, now: &str) -> Statement {
    let (table, time) = (&schema.tables.state, schema.times.state.mark());
    let mut insert = statement!("INSERT INTO {table} (`key`, payload, expires_at, created_at, updated_at) VALUES");
    for (index, StateRow { key, payload, expires_at }) in rows.into_iter().enumerate() {
        let marks = format!("{}(?, ?, {time}, {time}, {time})", if index == 0 { "" } else { ", " });
        insert = insert.then(&marks, [key.into(), payload.into(), expires_at.into(), now.into(), now.into()]);
    }
    insert.then(schema.dialect.or_replace_value(), [])
}

pub fn run_rules(
    schema: &SchemaInfo,
    key: &ServerKey,
    row: Option<&StateRow>,
    batch: &[Request],
) -> Result<RuleOutput> {
    apply(key, StateRow::live_payload(row, schema, key)?.map(str::as_bytes), batch, schema.clock.now())
}

pub async fn read(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    key: &ServerKey,
    request: &Request,
) -> Attempt<Answer> {
    let row = session.one(StateRow::select(schema, &key.text)).await?.first();
    let answer = run_rules(schema, key, row.as_ref(), slice::from_ref(request))?.answers.remove(0)?;
    remember_if_state(schema, key, row);
    Ok(answer)
}

/// A turn edits its session's state soon after it has read it.
pub fn remember_if_state(schema: &SchemaInfo, key: &ServerKey, row: Option<StateRow>) {
    if Holder::of(&key.text).is_some_and(|holder| holder.part == Some(Part::Ephemeral)) {
        predicted::remember(schema, key, Prediction::State(row));
    }
}

pub async fn overwrite(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    key: &ServerKey,
    put: Option<&Put>,
    fences: &[LockToken],
) -> Attempt<()> {
    let mut writes = vec![match put {
        Some(put) => upsert(schema, &key.text, put.clone(), &schema.state_stamp())?,
        None => delete(schema, &key.text),
    }];
    if schema.state.get("key").is_some_and(Column::folds) {
        // Whose row it is can only be asked while the row is held: after an upsert, and before a delete.
        let (table, for_update) = (&schema.tables.state, schema.dialect.for_update());
        let whose = statement!("SELECT `key` FROM {table} WHERE `key` = ? {for_update}", key.text.as_str());
        let upsert = writes.pop_if(|_| put.is_some());
        let found = session.begin(upsert.into_iter().chain([whose]).collect()).await?.pop().unwrap_or_default();
        match found.first::<String>() {
            Some(found) => check_key(key, &found)?,
            None => writes.clear(),
        }
    }
    writes.extend(key.is_task_list().then(|| schema.dialect.announce(&key.text)).flatten());
    session.commit(Commit { writes, fences: locks::fences(schema, fences), ..Commit::default() }).await
}

pub async fn edit(session: &mut dyn SqlSession, schema: &SchemaInfo, attempt: &EditAttempt) -> Attempt<EditOutcome> {
    let locked = LockedEdit::new(schema, attempt);
    let Some(found) = locked.begin(session, vec![StateRow::select(schema, &attempt.key.text)]).await? else {
        return Ok(EditOutcome::Busy);
    };
    let [found] = each(found);
    finish_edit(session, schema, attempt, &locked, found.first()).await
}

/// Ends the locked transaction in which `row` was read.
pub async fn finish_edit(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    EditAttempt { key, edits, .. }: &EditAttempt,
    locked: &LockedEdit<'_>,
    row: Option<StateRow>,
) -> Attempt<EditOutcome> {
    let (answers, put) = match run_rules(schema, key, row.as_ref(), edits.close()) {
        Ok(RuleOutput { answers, put: Some(put) }) => (answers, put),
        unchanged => {
            locked.abandon(session).await?;
            return Ok(EditOutcome::Done(unchanged?.answers));
        }
    };
    let now = schema.state_stamp();
    let evidence = session.needs_evidence().then(|| evidence(schema, &key.text, row, put.payload.clone(), &now));
    let mut writes = vec![upsert(schema, &key.text, put, &now)?];
    writes.extend(edits.make_work().then(|| schema.dialect.announce(&key.text)).flatten());
    let is_committed = locked.commit(session, writes, evidence).await?;
    Ok(if is_committed { EditOutcome::Done(answers) } else { EditOutcome::LockExpired })
}

/// A peer could make the very same edit only once our lock had run out, and so at a later second than ours.
fn evidence(schema: &SchemaInfo, key: &str, before: Option<StateRow>, written: String, written_at: &str) -> Evidence {
    struct Found {
        payload: String,
        has_our_time: bool,
    }
    impl FromRow for Found {
        fn from_row(row: &mut Row) -> Self {
            Self { payload: row.text(), has_our_time: row.number() == Some(1) }
        }
    }
    let (table, time, for_update) = (&schema.tables.state, schema.times.state.mark(), schema.dialect.for_update());
    let select =
        statement!("SELECT payload, updated_at = {time} FROM {table} WHERE `key` = ? {for_update}", written_at, key);
    let judge = move |results| {
        let [found] = each(results);
        match (found.first::<Found>(), &before) {
            (Some(found), _) if found.has_our_time && json::is_same_value(&found.payload, &written) => Fate::Applied,
            (Some(found), Some(before)) if found.payload == before.payload => Fate::NotYet,
            (None, None) => Fate::NotYet,
            _ => Fate::Unknown,
        }
    };
    Evidence { statements: vec![select], judge: Box::new(judge) }
}
