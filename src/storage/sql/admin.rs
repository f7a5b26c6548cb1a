//! Listing, tidying and purging in SQL.

use super::address_index;
use super::documents;
use super::locks::{self, LockRow};
use super::rows::{FromRow, Row, Rows};
use super::schema::SchemaInfo;
use super::session::{Commit, SqlSession};
use super::sessions;
use super::statement::{Statement, statement};
use super::threads;
use crate::json::Text;
use crate::key::{Address, LOCK_PREFIX};
use crate::rules::Answer;
use crate::storage::admin::{self, AdminRequest, Entry, Form, Leftover, LeftoverKind, Participant, ThreadRows};
use crate::storage::server::failure::Attempt;
use crate::storage::server::token::IMPLAUSIBLE_TERM;

const DELETES_PER_TRANSACTION: usize = 500;

pub async fn answer(session: &mut dyn SqlSession, schema: &SchemaInfo, request: &AdminRequest) -> Attempt<Answer> {
    match request {
        AdminRequest::List { participant } => list(session, schema, participant.as_ref()).await,
        AdminRequest::Locked { key } => {
            let found: Option<LockRow> = session.one(LockRow::select(schema, key)).await?.first();
            Ok(Answer::json(found.is_some_and(|row| !row.has_expired(schema))))
        }
        AdminRequest::Leftovers { remove } => Ok(admin::list(leftovers(session, schema, *remove).await?)?),
        AdminRequest::Purge { keys, address, last_position } => {
            purge(session, schema, keys, address, *last_position).await.map(|()| Answer::null())
        }
        AdminRequest::Sessions(request) => sessions::page(session, schema, request).await,
        AdminRequest::IndexTables(request) => address_index::answer(session, schema, request).await,
    }
}

/// A row of the state table, without its payload.
struct ListedValue {
    key: String,
    updated_at: String,
    expires_at: String,
    /// The expiry as the column holds it.
    stamp: Option<String>,
}

impl FromRow for ListedValue {
    fn from_row(row: &mut Row) -> Self {
        Self { key: row.text(), updated_at: row.text(), expires_at: row.text(), stamp: row.optional_text() }
    }
}

/// The values, locks excepted, that meet the condition.
async fn values(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    condition: Statement,
) -> Attempt<impl Iterator<Item = ListedValue> + use<>> {
    let [updated_at, expires_at] = ["updated_at", "expires_at"].map(|column| schema.times.state.select(column));
    let stamp = schema.times.fenced.select("expires_at");
    let select = format!("SELECT `key`, {updated_at}, {expires_at}, {stamp} FROM {} WHERE ", schema.tables.state);
    let found = session.one(condition.inside(&select, "")).await?;
    Ok(found.all().filter(|value: &ListedValue| !value.key.starts_with(LOCK_PREFIX)))
}

struct ListedThread {
    id: i64,
    is_retired: bool,
    messages: u64,
    address: Address,
}

impl FromRow for ListedThread {
    fn from_row(row: &mut Row) -> Self {
        Self {
            id: row.number().unwrap_or(0),
            is_retired: row.optional_text().is_some(),
            messages: row.number().unwrap_or(0),
            address: Address::from_row(row),
        }
    }
}

impl ListedThread {
    fn into_entry(self) -> Entry {
        let Self { address, messages, .. } = self;
        Entry {
            key: address.thread_key(),
            form: if self.is_retired { Form::RetiredRows } else { Form::Rows },
            rows: Some(ThreadRows { address, messages }),
            ..Entry::default()
        }
    }
}

async fn list(session: &mut dyn SqlSession, schema: &SchemaInfo, participant: Option<&Participant>) -> Attempt<Answer> {
    let prefix = Participant::key_prefix(participant);
    // An entry's times are compared with the caller's clock, which may differ from the server's.
    let clock_difference = crate::time::now() - schema.clock.now();
    let entry = |value: ListedValue| Entry {
        modified_at: schema.times.state.parse(&value.updated_at).ok(),
        expires_at: schema.times.state.parse(&value.expires_at).ok().map(|expiry| expiry + clock_difference),
        key: Some(value.key),
        ..Entry::default()
    };
    let values = values(session, schema, schema.dialect.key_starts_with(&prefix)).await?;
    let values = values.filter(|value| value.key.starts_with(&prefix)).map(entry);
    let threads = match participant {
        Some(Participant { participant_type, id }) => threads_of(session, schema, participant_type, id).await?,
        None => threads(session, schema, vec![statement!("1 = 1")]).await?,
    };
    Ok(admin::list(values.chain(threads.into_iter().map(ListedThread::into_entry)))?)
}

/// The threads that meet each condition.
async fn threads(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    conditions: Vec<Statement>,
) -> Attempt<Vec<ListedThread>> {
    if !schema.threads.exist() || conditions.is_empty() {
        return Ok(Vec::new());
    }
    let retired_at = if schema.threads.has("retired_at") { "retired_at" } else { "NULL" };
    let (table, messages, address) =
        (&schema.tables.threads, &schema.tables.messages, threads::address_columns(schema));
    let select = format!(
        "SELECT id, {retired_at}, (SELECT COUNT(*) FROM {messages} WHERE thread_id = listed.id), {address}
         FROM {table} listed WHERE "
    );
    let selects: Vec<_> = conditions.into_iter().map(|condition| condition.inside(&select, "")).collect();
    Ok(session.run(&selects).await?.into_iter().flat_map(Rows::all).collect())
}

/// A participant's threads with every agent, as a model and as a reference.
async fn threads_of(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    participant_type: &str,
    id: &str,
) -> Attempt<Vec<ListedThread>> {
    let mut found = threads(session, schema, threads::conditions_for_participant(schema, participant_type, id)).await?;
    // A collation that folds case would also match another participant.
    let exact = (Some(Text::new(participant_type)), Some(Text::new(id)));
    found.retain(|ListedThread { address, .. }| address.participant_type == exact.0 && address.id == exact.1);
    Ok(found)
}

async fn purge(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    keys: &[String],
    address: &Address,
    last_position: Option<f64>,
) -> Attempt<()> {
    let (state, threads_table, messages) = (&schema.tables.state, &schema.tables.threads, &schema.tables.messages);
    let select = |key: &String| statement!("SELECT `key` FROM {state} WHERE `key` = ?", key.as_str());
    let mut writes = Vec::new();
    for (key, found) in keys.iter().zip(session.begin(keys.iter().map(select).collect()).await?) {
        // A collation that folds case would also match another participant's key.
        if found.first::<String>().as_ref() == Some(key) {
            writes.push(documents::delete(schema, key));
        }
    }
    if let Some(position) = last_position
        && threads::has_grown_past(session, schema, address, position).await?
    {
        let key = keys.first().cloned().unwrap_or_default();
        return Err(crate::Error::Locked { key, wait_seconds: 0.0 }.into());
    }
    let of_participant = match [&address.participant_type, &address.id].map(|text| text.as_ref().and_then(Text::plain))
    {
        [Some(participant_type), Some(id)] => threads::conditions_for_participant(schema, &participant_type, &id),
        _ => vec![statement!("participant_type IS NULL")],
    };
    // No row has a scope that its column cannot hold, and NULL equals nothing.
    let scope = threads::column_text(&address.scope).ok();
    let at_scope = |condition: Statement| condition.then("AND scope = ?", [scope.as_deref().into()]);
    let found = threads(session, schema, of_participant.into_iter().map(at_scope).collect()).await?;
    // A collation that folds case would also match another address.
    for thread in found.iter().filter(|thread| thread.address.index_hash() == address.index_hash()) {
        writes.push(statement!("DELETE FROM {messages} WHERE thread_id = ?", thread.id));
        writes.push(statement!("DELETE FROM {threads_table} WHERE id = ?", thread.id));
    }
    session.commit(Commit { writes, ..Commit::default() }).await
}

async fn leftovers(session: &mut dyn SqlSession, schema: &SchemaInfo, remove: bool) -> Attempt<Vec<Leftover>> {
    let now = schema.clock.now();
    let (mut found, mut expired) = (Vec::new(), Vec::new());

    let is_lock = schema.dialect.key_starts_with(LOCK_PREFIX);
    for lock in
        session.one(LockRow::select_where(schema).then(&is_lock.sql, is_lock.parameters)).await?.all::<LockRow>()
    {
        match lock.expiry(schema) {
            Some(expiry) if expiry <= now => expired.push((LeftoverKind::StaleLock, lock.key, lock.stamp)),
            Some(expiry) if expiry <= now + IMPLAUSIBLE_TERM.as_secs_f64() * 1000.0 => {}
            _ => found.push(Leftover { kind: LeftoverKind::UnprovenLock, name: lock.key, removed: false }),
        }
    }
    let time = schema.times.state.mark();
    for value in values(session, schema, statement!("expires_at <= {time}", schema.state_stamp())).await? {
        if schema.times.state.parse(&value.expires_at).is_ok_and(|expiry| expiry <= now) {
            expired.push((LeftoverKind::ExpiredValue, value.key, value.stamp));
        }
    }

    for some in expired.chunks(DELETES_PER_TRANSACTION) {
        let mut deleted = Vec::new();
        if remove {
            let statements =
                some.iter().map(|(_, key, stamp)| locks::delete_if_unchanged(schema, key, stamp.as_deref()));
            deleted = session.begin(statements.collect()).await?;
            session.commit(Commit::default()).await?;
        }
        for (index, (kind, key, _)) in some.iter().enumerate() {
            let removed = deleted.get(index).is_some_and(|rows| rows.changed == 1);
            found.push(Leftover { kind: *kind, name: key.clone(), removed });
        }
    }
    Ok(found)
}
