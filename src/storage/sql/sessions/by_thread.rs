//! The sessions that have a live row in the threads table, in the order of those rows.

use super::{Found, idle_since};
use crate::json::Text;
use crate::key::{Address, Holder};
use crate::storage::admin::Participant;
use crate::storage::server::failure::Attempt;
use crate::storage::session_page::{SessionPageRequest, SessionPosition, SessionSelection};
use crate::storage::sql::rows::{FromRow, Row, Rows, Scan, Visit};
use crate::storage::sql::schema::SchemaInfo;
use crate::storage::sql::session::SqlSession;
use crate::storage::sql::statement::{Statement, statement};
use crate::storage::sql::threads;

#[derive(Clone)]
pub struct ThreadRow {
    pub id: i64,
    pub ends_in_answer: bool,
    pub last_position: i64,
    pub address: Address,
}

impl FromRow for ThreadRow {
    fn from_row(row: &mut Row) -> Self {
        Self {
            id: row.number().unwrap_or(0),
            ends_in_answer: row.number() == Some(1),
            last_position: row.number().unwrap_or(0),
            address: Address::from_row(row),
        }
    }
}

impl ThreadRow {
    pub fn session_key(&self) -> Option<String> {
        Some(Holder::of(&self.address.thread_key()?)?.session.to_owned())
    }

    /// A collation that folds case also matches another participant.
    fn is_of(&self, Participant { participant_type, id }: &Participant) -> bool {
        self.address.participant_type == Some(Text::new(participant_type)) && self.address.id == Some(Text::new(id))
    }
}

/// Up to `limit` sessions after the thread with the id `after`, and where to go on if there may be more.
pub async fn find(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    request: &SessionPageRequest,
    after: i64,
    limit: usize,
) -> Attempt<(Vec<Found>, Option<SessionPosition>)> {
    if !schema.threads.exist() {
        return Ok((Vec::new(), None));
    }
    // A planner that can have the order from the primary key may walk that, and pass over the participant's index.
    let id = if request.participant.is_some() { "id + 0" } else { "id" };
    let mut select = select_live(schema, request, true).then(&format!("AND {id} > ?"), [after.into()]);
    if request.selection != SessionSelection::All {
        select = select.then(&format!("AND COALESCE({}, 0) = 0", ends_in_answer(schema)), []);
    }
    if let Some(time) = idle_since(schema, request) {
        let times = &schema.times.messages;
        let is_recent = of_last_message(schema, &format!("CASE WHEN created_at > {} THEN 1 END", times.mark()));
        select = select.then(&format!("AND {is_recent} IS NULL"), [times.stamp(time).into()]);
    }
    let select = select.then(&format!("ORDER BY {id} LIMIT {limit}"), []);
    let rows: Vec<ThreadRow> = run_without_jit(session, schema, select, None).await?.all().collect();

    let next = rows.last().filter(|_| rows.len() == limit).map(|last| SessionPosition::Thread(last.id));
    let found = rows.into_iter().filter(|row| request.participant.as_ref().is_none_or(|wanted| row.is_of(wanted)));
    let found = found.filter_map(|row| {
        Some(Found { key: row.session_key()?, position: SessionPosition::Thread(row.id), thread: Some(row) })
    });
    Ok((found.collect(), next))
}

/// Selects a `ThreadRow` for each live thread of the request's participant. It ends in a condition, so more may follow.
pub fn select_live(schema: &SchemaInfo, request: &SessionPageRequest, with_last_message: bool) -> Statement {
    let (table, address) = (&schema.tables.threads, threads::address_columns(schema));
    let last_message = if with_last_message {
        format!("{}, {}", ends_in_answer(schema), of_last_message(schema, "`position`"))
    } else {
        "NULL, NULL".into()
    };
    let is_live = if schema.threads.has("retired_at") { "retired_at IS NULL" } else { "1 = 1" };
    let select = statement!("SELECT id, {last_message}, {address} FROM {table} listed WHERE {is_live}");

    if let Some(Participant { participant_type, id }) = &request.participant {
        let conditions = threads::conditions_for_participant(schema, participant_type, id);
        let either =
            conditions.into_iter().reduce(|one, other| one.then(&format!("OR {}", other.sql), other.parameters));
        let Statement { sql, parameters } = either.unwrap_or_else(|| statement!("1 = 0"));
        return select.then(&format!("AND ({sql})"), parameters);
    }
    match (request.with_shared, schema.has_agents()) {
        (true, _) => select,
        (false, true) => select.then("AND COALESCE(participant_type, participant_ref_type) IS NOT NULL", []),
        (false, false) => select.then("AND participant_type IS NOT NULL", []),
    }
}

pub async fn run_without_jit(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    select: Statement,
    visit: Option<Visit<'_>>,
) -> Attempt<Rows> {
    let (before, after) = schema.dialect.without_jit();
    let statement = before.len();
    let scan = visit.map(|visit| Scan { statement, visit });
    Ok(session.exchange(&[before, vec![select], after].concat(), scan).await?.remove(statement))
}

/// A subquery that gives `expression` for the last message of the thread `listed`, or NULL if it has none.
fn of_last_message(schema: &SchemaInfo, expression: &str) -> String {
    let messages = &schema.tables.messages;
    format!("(SELECT {expression} FROM {messages} WHERE thread_id = listed.id ORDER BY `position` DESC LIMIT 1)")
}

/// 1 if the last message is an answer: the assistant's, with no calls.
///
/// The JSON is matched as text, since a JSON function would fail the whole statement on one damaged row. A quote
/// inside a string is escaped, so what a message says cannot match. MySQL and `jsonb` put a space after a colon.
fn ends_in_answer(schema: &SchemaInfo) -> String {
    let payload = schema.dialect.payload_text();
    let signs = [r#""tool_calls":[{"#, r#""tool_calls": [{"#];
    let has_no_sign = signs.map(|sign| format!("{payload} NOT LIKE '%{sign}%'")).join(" AND ");
    of_last_message(schema, &format!("CASE WHEN type = 'assistant' AND {has_no_sign} THEN 1 ELSE 0 END"))
}
