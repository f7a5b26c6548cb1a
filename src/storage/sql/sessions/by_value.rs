//! The sessions that `by_thread` does not list, found by their keys in the state table.
//!
//! A key has only a digest of its address, so no join can say whether its session has a thread row. The threads are
//! therefore streamed past, and about 50 bytes are kept of each. A session has several keys, which a collation need not
//! keep together; each is found here, and `snapshot` keeps the session only at the key that `is_first_key`.

use std::collections::{HashMap, HashSet};

use sha2::{Digest, Sha256};

use super::by_thread::{self, ThreadRow};
use super::{Found, idle_since};
use crate::json::Text;
use crate::key::{self, Holder, Part};
use crate::storage::admin::Participant;
use crate::storage::server::failure::Attempt;
use crate::storage::session_page::{SessionPageRequest, SessionPosition, SessionSelection};
use crate::storage::sql::address_index;
use crate::storage::sql::rows::{Cells, FromRow, Row, Scan};
use crate::storage::sql::schema::SchemaInfo;
use crate::storage::sql::session::SqlSession;
use crate::storage::sql::statement::{Statement, statement};

/// One for each part, and the session's own key.
const KEYS_PER_SESSION: usize = Part::ALL.len() + 1;

type Fingerprint = [u8; 16];

fn fingerprint(session_key: &str) -> Fingerprint {
    let digest = Sha256::digest(session_key);
    std::array::from_fn(|index| digest[index])
}

/// About `limit` sessions whose keys follow `after`, and where to go on if there may be more.
pub async fn find(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    request: &SessionPageRequest,
    after: &str,
    limit: usize,
) -> Attempt<(Vec<Found>, Option<SessionPosition>)> {
    let select = select_keys(session, schema, request, after).await?;
    if session.one(select.clone().then("LIMIT 1", [])).await?.is_empty() {
        return Ok((Vec::new(), None));
    }
    let Threads { listed, unlisted } = read_threads(session, schema, request).await?;

    // The keys of sessions that are already listed are skipped. Even if every one of those comes first, this many
    // keys are enough to fill the page.
    let most_keys = (listed.len() + limit) * KEYS_PER_SESSION;
    let (mut found, mut sessions) = (Vec::new(), HashSet::new());
    let (mut keys_seen, mut last_key, mut is_full) = (0, String::new(), false);
    let mut visit = |cells: &Cells| {
        if is_full {
            return;
        }
        let key = cells[0].as_deref().unwrap_or_default();
        if let Some(holder) = Holder::of(key).filter(|holder| !listed.contains(&fingerprint(holder.session))) {
            sessions.insert(holder.session.to_owned());
            is_full = sessions.len() > limit;
            if is_full {
                return;
            }
            found.push(Found { key: holder.session.into(), position: SessionPosition::Key(key.into()), thread: None });
        }
        keys_seen += 1;
        key.clone_into(&mut last_key);
    };
    let select = select.then(&format!("ORDER BY `key` LIMIT {most_keys}"), []);
    session.exchange(&[select], Some(Scan { statement: 0, visit: &mut visit })).await?;

    add_threads(session, schema, request, &mut found, &unlisted).await?;
    Ok((found, (is_full || keys_seen == most_keys).then_some(SessionPosition::Key(last_key))))
}

/// Whether a session whose live values are of the parts `stored` is listed at its key of the part `part`.
/// `None` stands for the session's own key. An address that has outlived the rest of its session is no session.
pub fn is_first_key(selection: SessionSelection, part: Option<Part>, stored: &[Option<Part>]) -> bool {
    let others = Part::ALL.into_iter().filter(|part| *part != Part::Address).map(Some).chain([None]);
    let mut in_order = [Some(Part::Thread), Some(Part::Ephemeral)].into_iter().chain(others);
    let first = in_order.find(|part| stored.contains(part));
    first == Some(part) && (selection != SessionSelection::UnfinishedThreads || part == Some(Part::Thread))
}

/// It ends in a condition, so more may follow.
async fn select_keys(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    request: &SessionPageRequest,
    after: &str,
) -> Attempt<Statement> {
    let state = &schema.tables.state;
    let mut select = match &request.participant {
        Some(participant) => {
            let keys = select_keys_of(session, schema, participant).await?;
            let join = format!(") theirs JOIN {state} ON `key` = their_key WHERE 1 = 1");
            keys.inside("SELECT `key` FROM (", &join)
        }
        None if request.with_shared => statement!("SELECT `key` FROM {state} WHERE 1 = 1"),
        None => {
            let is_of_session = schema.dialect.key_starts_with(key::SESSION_PREFIX);
            is_of_session.inside(&format!("SELECT `key` FROM {state} WHERE "), "")
        }
    };
    // A planner could start its scan of the index from `after`, and not from the participant's prefix.
    let key = if request.participant.is_some() { "COALESCE(`key`, '')" } else { "`key`" };
    select = select.then(&format!("AND {key} > ?"), [after.into()]);

    let [thread, ephemeral, address] = [Part::Thread, Part::Ephemeral, Part::Address].map(|part| part.key("%"));
    let payload = schema.dialect.payload_text();
    let is_wanted = match request.selection {
        SessionSelection::All => format!("`key` NOT LIKE '{address}'"),
        SessionSelection::UnfinishedThreads => format!("`key` LIKE '{thread}'"),
        SessionSelection::UnfinishedThreadsOrRuns => format!(
            r#"`key` LIKE '{thread}'
               OR (`key` LIKE '{ephemeral}' AND ({payload} LIKE '%"running"%' OR {payload} LIKE '%"failed"%'))"#
        ),
    };
    let or_shared =
        if request.with_shared { format!("OR `key` LIKE '{}%'", key::SHARED_THREAD_PREFIX) } else { String::new() };
    select = select.then(&format!("AND ({is_wanted} {or_shared})"), []);

    if let Some(time) = idle_since(schema, request) {
        let times = &schema.times.state;
        let is_old = format!("AND (updated_at IS NULL OR updated_at <= {})", times.mark());
        select = select.then(&is_old, [times.stamp(time).into()]);
    }
    Ok(select)
}

/// Selects, as `their_key`, the keys that start as the participant's do and those that the address index lists.
async fn select_keys_of(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    participant: &Participant,
) -> Attempt<Statement> {
    let (state, addresses, resources) = (&schema.tables.state, &schema.tables.addresses, &schema.tables.resources);
    let has_prefix = schema.dialect.key_starts_with(&Participant::key_prefix(Some(participant)));
    let by_prefix = has_prefix.inside(&format!("SELECT `key` AS their_key FROM {state} WHERE "), "");
    if !address_index::has_tables(session, schema).await? {
        return Ok(by_prefix);
    }
    let by_index = format!(
        "UNION SELECT store_key FROM {resources} used JOIN {addresses} known ON known.address_key = used.address_key
         WHERE participant_key = ?"
    );
    let [participant_type, id] = [&participant.participant_type, &participant.id].map(|text| Text::new(text));
    Ok(by_prefix.then(&by_index, [key::participant_hash(Some(&participant_type), Some(&id)).into()]))
}

#[derive(Default)]
struct Threads {
    /// The sessions that `by_thread` lists, or has rightly left out.
    listed: HashSet<Fingerprint>,
    /// The thread id of each session that it left out because its thread is finished, though its run may not be.
    unlisted: HashMap<Fingerprint, i64>,
}

async fn read_threads(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    request: &SessionPageRequest,
) -> Attempt<Threads> {
    let mut threads = Threads::default();
    if !schema.threads.exist() {
        return Ok(threads);
    }
    let wants_runs = request.selection == SessionSelection::UnfinishedThreadsOrRuns;
    let mut visit = |cells: &Cells| {
        let row = ThreadRow::from_row(&mut Row::of(cells));
        let Some(key) = row.session_key() else { return };
        if row.ends_in_answer {
            threads.unlisted.insert(fingerprint(&key), row.id);
        } else {
            threads.listed.insert(fingerprint(&key));
        }
    };
    let select = by_thread::select_live(schema, request, wants_runs);
    by_thread::run_without_jit(session, schema, select, Some(&mut visit)).await?;
    Ok(threads)
}

/// Gives each found session its thread's row, if it is one of the `unlisted`.
async fn add_threads(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    request: &SessionPageRequest,
    found: &mut [Found],
    unlisted: &HashMap<Fingerprint, i64>,
) -> Attempt<()> {
    let ids: Vec<_> = found.iter().filter_map(|one| Some((*unlisted.get(&fingerprint(&one.key))?).into())).collect();
    if ids.is_empty() {
        return Ok(());
    }
    let select = by_thread::select_live(schema, request, true).then("AND id IN", []).then_list(ids);
    for row in session.one(select).await?.all::<ThreadRow>() {
        let key = row.session_key();
        for one in found.iter_mut().filter(|one| Some(&one.key) == key.as_ref()) {
            one.thread = Some(row.clone());
        }
    }
    Ok(())
}
