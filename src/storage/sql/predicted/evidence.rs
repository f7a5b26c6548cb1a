//! How to find out whether a group that got no answer was applied.

use serde_json::Value;

use super::change::StateChange;
use crate::storage::server::doubt::Fate;
use crate::storage::sql::rows::Rows;
use crate::storage::sql::schema::SchemaInfo;
use crate::storage::sql::session::Evidence;
use crate::storage::sql::statement::statement;
use crate::storage::sql::tables::Tables;
use crate::storage::sql::threads::Append;

/// A row that a member writes, and that shows whether the group was applied.
enum WrittenRow {
    Message { payload: String },
    State { before: Option<String>, after: String },
}

impl WrittenRow {
    fn fate(&self, found: Option<&str>) -> Fate {
        let (Self::Message { payload: written } | Self::State { after: written, .. }) = self;
        if found.is_some_and(|found| is_stored_form(found, written)) {
            return Fate::Applied;
        }
        let is_unchanged = |before: Option<&str>| match before.zip(found) {
            Some((before, found)) => is_stored_form(found, before),
            None => before == found,
        };
        match self {
            // Someone has written the state since it was predicted, which may have been after our write.
            Self::State { before, .. } if !is_unchanged(before.as_deref()) => Fate::Unknown,
            _ => Fate::NotYet,
        }
    }
}

/// Whether a column that was given `written` could give back `found`. A JSON column may reorder members and change
/// spacing, and MySQL's can also change the last digits of a float.
pub fn is_stored_form(found: &str, written: &str) -> bool {
    let value = |text| serde_json::from_str::<Value>(text).ok();
    found == written || value(found).zip(value(written)).is_some_and(|(found, written)| is_alike(&found, &written))
}

fn is_alike(one: &Value, other: &Value) -> bool {
    const RELATIVE_ERROR: f64 = 1e-14;
    match (one, other) {
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| is_alike(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            let is_in_other = |(name, value)| other.get(name).is_some_and(|other| is_alike(value, other));
            one.len() == other.len() && one.iter().all(is_in_other)
        }
        _ if one.is_f64() || other.is_f64() => {
            let floats = one.as_f64().zip(other.as_f64());
            floats.is_some_and(|(one, other)| (one - other).abs() <= one.abs() * RELATIVE_ERROR)
        }
        _ => one == other,
    }
}

/// The group is one transaction, so any one member's row shows that all of it was applied.
pub fn evidence(schema: &SchemaInfo, appends: &[&Append], states: &[&StateChange]) -> Evidence {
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
    for StateChange { before, after } in states {
        statements.push(statement!("SELECT payload FROM {state} WHERE `key` = ? FOR UPDATE", after.key.as_str()));
        written.push(WrittenRow::State {
            before: before.as_ref().map(|row| row.payload.clone()),
            after: after.payload.clone(),
        });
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
