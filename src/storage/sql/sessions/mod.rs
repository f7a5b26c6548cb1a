//! A page of sessions, in a number of statements that does not depend on the size of the store or of the page.
//!
//! No table has a row for every session, since keeping one would cost each turn a write. PHP's sessions may have
//! only thread rows, and a session that has only tasks or a mode has only values. So `by_thread` lists the first
//! kind, `by_value` then lists the rest, and `snapshot` reads what both have found.

mod by_thread;
mod by_value;
mod snapshot;

use self::by_thread::ThreadRow;
use super::schema::SchemaInfo;
use super::session::SqlSession;
use crate::Error;
use crate::rules::Answer;
use crate::storage::server::failure::Attempt;
use crate::storage::session_page::{SessionPage, SessionPageRequest, SessionPosition};
use crate::time::Millis;

/// A snapshot has a condition for each thread, and SQLite nests at most 1,000.
const LONGEST_PAGE: usize = 512;

struct Found {
    key: String,
    position: SessionPosition,
    thread: Option<ThreadRow>,
}

pub async fn page(session: &mut dyn SqlSession, schema: &SchemaInfo, request: &SessionPageRequest) -> Attempt<Answer> {
    let limit = request.limit.clamp(1, LONGEST_PAGE);
    let (mut found, mut next) = match &request.after {
        Some(SessionPosition::Key(_)) => (Vec::new(), None),
        Some(SessionPosition::Thread(id)) => by_thread::find(session, schema, request, *id, limit).await?,
        None => by_thread::find(session, schema, request, 0, limit).await?,
    };
    if next.is_none() {
        let after = if let Some(SessionPosition::Key(key)) = &request.after { key } else { "" };
        let (more, position) = by_value::find(session, schema, request, after, limit - found.len()).await?;
        found.extend(more);
        next = position;
    }
    let sessions = snapshot::read(session, schema, request, found).await?;
    let page = SessionPage { sessions, next, now: schema.clock.now() };
    Ok(Answer::json(serde_json::to_string(&page).map_err(Error::invalid)?))
}

/// The request wants only sessions that were last written by this time. A column may hold no time before 1970, in
/// any zone, so this is never earlier than the second day of that year.
fn idle_since(schema: &SchemaInfo, request: &SessionPageRequest) -> Option<Millis> {
    const SECOND_DAY: Millis = 86_400e3;
    request.idle_seconds.map(|seconds| (schema.clock.now() - seconds * 1000.0).max(SECOND_DAY))
}
