//! The end of a thread, which is all that an append depends on, and an append that is planned from it.

use super::address::ThreadLocator;
use super::appender::{Appender, check_run_id};
use super::entries;
use super::message;
use crate::json::Text;
use crate::rules::thread::{Medium, NewEntry, Operation, Transcript};
use crate::rules::{self, Answer, Request};
use crate::storage::server::backend::ServerKey;
use crate::storage::sql::rows::{FromRow, Row};
use crate::storage::sql::schema::SchemaInfo;
use crate::storage::sql::statement::Parameter;

/// A larger append would hold up the others of its group, and gains little from a round trip less.
const MAX_PREDICTED_BYTES: usize = 64 << 10;
const MAX_PREDICTED_MESSAGES: usize = 16;

/// What identifies a thread's last row.
#[derive(Debug, Clone, Default)]
pub struct LastRow {
    pub position: i64,
    pub stamp: String,
    pub run_id: Option<String>,
    pub kind: String,
}

impl FromRow for LastRow {
    fn from_row(row: &mut Row) -> Self {
        Self { position: row.number().unwrap_or(0), stamp: row.text(), run_id: row.optional_text(), kind: row.text() }
    }
}

impl LastRow {
    /// The rules need an entry's id and not its message, which is left empty.
    pub fn as_entry(&self, schema: &SchemaInfo) -> String {
        let (run_id, recorded_at) = (self.run_id.as_deref().map(Text::new), &entries::recorded_at(schema, &self.stamp));
        let (position, mut entry) = (self.position.unsigned_abs(), String::new());
        NewEntry { position, message: &["{}"], run_id: run_id.as_ref(), recorded_at, marked: false, row: None }
            .render(&mut entry);
        entry
    }
}

/// What this process last saw of a thread.
pub struct ThreadEnd {
    /// Two participants can have one key, and this tells their threads apart.
    pub live_key: String,
    pub thread_id: i64,
    pub last: LastRow,
    /// The position and payload of the last assistant row, if they are known.
    pub step: Option<(i64, String)>,
}

/// The rows that an append inserts if its thread still ends as `before` says.
pub struct Append {
    pub key: String,
    pub before: ThreadEnd,
    pub rows: Vec<Vec<Parameter>>,
    pub last_payload: String,
    pub after: ThreadEnd,
}

/// `None` if the append is large or refused, depends on a row that `before` does not have, or would change an
/// earlier row.
pub fn plan_append(
    schema: &SchemaInfo,
    key: &ServerKey,
    batch: &[Request],
    before: ThreadEnd,
) -> Option<(Append, Answer)> {
    let [Request { operation: rules::Operation::Thread(operation), .. }] = batch else { return None };
    let Operation::Record { messages, run_id, .. } = operation else { return None };
    let bytes: usize = messages.iter().map(|message| message.get().len()).sum();
    if messages.len() > MAX_PREDICTED_MESSAGES || bytes > MAX_PREDICTED_BYTES {
        return None;
    }
    let address = ThreadLocator::new(schema, key.address.clone()?).ok()?;
    if address.live_key()? != before.live_key {
        return None;
    }
    // If the request's answer is lost, the rows are known by their run id. So the table must keep that.
    let Ok(Some(_)) = check_run_id(schema, run_id.as_ref()) else { return None };

    let needs_step = messages.iter().any(|message| message::needs_step(message.get()));
    let step = if needs_step { Some(before.step.as_ref()?) } else { None };
    let mut appender = Appender::after(schema, before.thread_id, &before.last, step);
    let must_read_request_row = appender.select_request().is_some();
    if must_read_request_row {
        return None;
    }

    let mut continuation = Transcript::following(0, Some(&before.last.as_entry(schema)));
    continuation.medium = Medium::Rows;
    let answer = operation.apply(&mut continuation, entries::now(schema).ok()?).ok()?;
    continuation.entries().try_for_each(|entry| appender.push(entry)).ok()?;

    let after = appender.end(&address)?;
    let last_payload = appender.last_payload()?;
    let (rows, updates) = appender.into_writes();
    updates.is_empty().then(|| (Append { key: key.text.clone(), before, rows, last_payload, after }, answer))
}
