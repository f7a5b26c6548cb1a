//! Reads the locks, values and newest messages of a page's sessions, in one round trip.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde_json::value::RawValue;

use super::by_thread::ThreadRow;
use super::{Found, by_value};
use crate::key::{Holder, Part};
use crate::storage::server::failure::Attempt;
use crate::storage::server::token::lock_key;
use crate::storage::session_page::{NewestEntries, SessionPageRequest, SessionPosition, SessionSnapshot};
use crate::storage::sql::locks::LockRow;
use crate::storage::sql::rows::{Cells, FromRow, Row, Rows, Scan};
use crate::storage::sql::schema::SchemaInfo;
use crate::storage::sql::session::{SqlSession, each};
use crate::storage::sql::statement::{Statement, statement};
use crate::storage::sql::threads::Entries;
use crate::time::Millis;

/// Most turns are shorter than this. The reader of a longer one asks for the rest.
const UNFINISHED_TURN_MESSAGES: i64 = 32;

struct Value {
    key: String,
    /// Absent for a part that was not asked for.
    payload: Option<String>,
    updated_at: String,
    expires_at: String,
}

impl FromRow for Value {
    fn from_row(row: &mut Row) -> Self {
        Self { key: row.text(), payload: row.optional_text(), updated_at: row.text(), expires_at: row.text() }
    }
}

/// One session's live values.
#[derive(Default)]
struct Values {
    parts: Vec<Option<Part>>,
    payloads: BTreeMap<String, String>,
    modified_at: Option<Millis>,
}

struct MessageCount {
    thread_id: i64,
    count: u64,
}

impl FromRow for MessageCount {
    fn from_row(row: &mut Row) -> Self {
        Self { thread_id: row.number().unwrap_or(0), count: row.number().unwrap_or(0) }
    }
}

pub async fn read(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    request: &SessionPageRequest,
    found: Vec<Found>,
) -> Attempt<Vec<SessionSnapshot>> {
    if found.is_empty() {
        return Ok(Vec::new());
    }
    let keys: BTreeSet<&str> = found.iter().map(|one| one.key.as_str()).collect();
    let threads: BTreeMap<i64, &ThreadRow> = found.iter().flat_map(|one| &one.thread).map(|it| (it.id, it)).collect();

    // A turn may start or end while the rest is being read, so the locks are read on both sides of it.
    let locks = LockRow::select_where(schema).then("`key` IN", []).then_list(keys.iter().map(|it| lock_key(it).into()));
    let mut statements = vec![locks.clone(), select_values(schema, &keys, &request.parts)];
    if !threads.is_empty() {
        statements.extend([select_newest(schema, &threads), select_counts(schema, &threads)]);
    }
    statements.push(locks);

    // A thread with a row that cannot be read has `None`.
    let mut ends: HashMap<i64, Option<NewestEntries>> =
        threads.keys().map(|id| (*id, Some(NewestEntries::default()))).collect();
    let mut entries = Entries::new(schema, false, 0);
    let mut visit = |cells: &Cells| {
        let id = cells.last().and_then(|cell| cell.as_deref()?.parse().ok()).unwrap_or(0);
        let Some(slot) = ends.get_mut(&id) else { return };
        let entry = entries.render(cells).ok().and_then(|entry| RawValue::from_string(entry.to_owned()).ok());
        match (slot.as_mut(), entry) {
            (Some(end), Some(entry)) => end.entries.push(entry),
            _ => *slot = None,
        }
    };
    let scan = (!threads.is_empty()).then_some(Scan { statement: 2, visit: &mut visit });
    let mut results = session.exchange(&statements, scan).await?;
    let locks_after = results.pop().unwrap_or_default();
    let [locks_before, values, _, counts] = each(results);

    for MessageCount { thread_id, count } in counts.all() {
        if let Some(Some(end)) = ends.get_mut(&thread_id) {
            end.count = count;
        }
    }
    let locks = [locks_before, locks_after].into_iter().flat_map(Rows::all::<LockRow>);
    let locked: HashSet<String> = locks.filter(|lock| !lock.has_expired(schema)).map(|lock| lock.key).collect();
    let mut values = values_by_session(schema, values, &keys);

    let mut snapshots = Vec::new();
    for Found { key, position, thread } in found {
        if let SessionPosition::Key(at) = &position {
            let (part, stored) = (Holder::of(at).and_then(|holder| holder.part), values.get(&key));
            if !stored.is_some_and(|stored| by_value::is_first_key(request.selection, part, &stored.parts)) {
                continue;
            }
        }
        let Values { parts, payloads, modified_at } = values.remove(&key).unwrap_or_default();
        let end = match &thread {
            _ if parts.contains(&Some(Part::Thread)) => None,
            Some(thread) => ends.remove(&thread.id).flatten(),
            None => Some(NewestEntries::default()),
        };
        let (is_locked, owner) = (locked.contains(&lock_key(&key)), thread.map(|thread| thread.address));
        snapshots.push(SessionSnapshot { key, position, owner, thread: end, payloads, modified_at, is_locked });
    }
    Ok(snapshots)
}

fn select_values(schema: &SchemaInfo, sessions: &BTreeSet<&str>, wanted: &[Part]) -> Statement {
    let (table, payload) = (&schema.tables.state, schema.dialect.payload_text());
    let [updated_at, expires_at] = ["updated_at", "expires_at"].map(|column| schema.times.state.select(column));
    let is_wanted: String = wanted.iter().map(|part| [" OR `key` LIKE '", &part.key("%"), "'"].concat()).collect();
    let keys = sessions.iter().flat_map(|&key| Part::ALL.map(|part| part.key(key)).into_iter().chain([key.to_owned()]));
    statement!(
        "SELECT `key`, CASE WHEN 1 = 0{is_wanted} THEN {payload} END, {updated_at}, {expires_at} FROM {table} WHERE `key` IN"
    )
    .then_list(keys.map(Into::into))
}

/// The columns of `Entries`, and then the thread's id.
fn select_newest(schema: &SchemaInfo, threads: &BTreeMap<i64, &ThreadRow>) -> Statement {
    let is_newest = |thread: &&ThreadRow| {
        let length = if thread.ends_in_answer { 1 } else { UNFINISHED_TURN_MESSAGES };
        format!("(thread_id = {} AND `position` > {})", thread.id, thread.last_position - length)
    };
    let conditions = threads.values().map(is_newest).collect::<Vec<_>>().join(" OR ");
    let (table, columns) = (&schema.tables.messages, Entries::columns(schema));
    statement!("SELECT {columns}, thread_id FROM {table} WHERE {conditions} ORDER BY thread_id, `position`")
}

fn select_counts(schema: &SchemaInfo, threads: &BTreeMap<i64, &ThreadRow>) -> Statement {
    let table = &schema.tables.messages;
    statement!("SELECT thread_id, COUNT(*) FROM {table} WHERE thread_id IN")
        .then_list(threads.keys().map(|&id| id.into()))
        .then("GROUP BY thread_id", [])
}

/// The select may also find other sessions' values: under a collation that folds case, or where one session's own key
/// is another's part key. Those are left out.
fn values_by_session(schema: &SchemaInfo, found: Rows, sessions: &BTreeSet<&str>) -> HashMap<String, Values> {
    let (times, now) = (&schema.times.state, schema.clock.now());
    let mut by_session = HashMap::<String, Values>::new();
    for Value { key, payload, updated_at, expires_at } in found.all() {
        let has_expired = times.parse(&expires_at).is_ok_and(|expiry| expiry <= now);
        let holder = Holder::of(&key).filter(|holder| sessions.contains(holder.session) && !has_expired);
        let Some(Holder { session, part }) = holder else { continue };
        let values = by_session.entry(session.to_owned()).or_default();
        values.parts.push(part);
        values.payloads.extend(part.map(|part| part.name().to_owned()).zip(payload));
        values.modified_at = times.parse(&updated_at).ok().into_iter().chain(values.modified_at).reduce(f64::max);
    }
    by_session
}
