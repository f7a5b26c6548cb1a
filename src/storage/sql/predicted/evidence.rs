//! How to find out whether a group that got no answer was applied.

use super::change::StateChange;
use crate::json;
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
        if found.is_some_and(|found| json::is_same_value(found, written)) {
            return Fate::Applied;
        }
        let is_unchanged = |before: Option<&str>| match before.zip(found) {
            Some((before, found)) => json::is_same_value(before, found),
            None => before == found,
        };
        match self {
            // Someone has written the state since it was predicted, which may have been after our write.
            Self::State { before, .. } if !is_unchanged(before.as_deref()) => Fate::Unknown,
            _ => Fate::NotYet,
        }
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
