//! A turn's write on SQLite, where a statement costs no round trip: the ordinary edits, under one savepoint.

use std::time::Duration;

use crate::rules::Answer;
use crate::storage::server::backend::{EditAttempt, EditOutcome};
use crate::storage::server::failure::Attempt;
use crate::storage::server::token::LockToken;
use crate::storage::server::turn_write::{KeyEdits, Write, Written};
use crate::storage::sql::schema::SchemaInfo;
use crate::storage::sql::session::SqlSession;
use crate::storage::sql::statement::statement;
use crate::storage::sql::{documents, locks, threads};

/// It must run inside a group's transaction.
pub async fn write_turn(session: &mut dyn SqlSession, schema: &SchemaInfo, write: &Write) -> Attempt<Option<Written>> {
    session.one(statement!("SAVEPOINT turn")).await?;
    let written = make(session, schema, write).await;
    if written.is_none() {
        session.roll_back().await?;
        // After some failures SQLite has rolled back the whole transaction, and this savepoint with it.
        if session.one(statement!("ROLLBACK TO turn")).await.is_err() {
            return Ok(None);
        }
    }
    session.one(statement!("RELEASE turn")).await?;
    Ok(written)
}

async fn make(session: &mut dyn SqlSession, schema: &SchemaInfo, write: &Write) -> Option<Written> {
    let attempt = |KeyEdits { key, edits }: &KeyEdits| EditAttempt {
        key: key.clone(),
        edits: edits.clone(),
        fences: write.fences.clone(),
        // A transaction has the whole file, so this lock is never stored and its term does not matter.
        own_lock: Some(LockToken::new(&key.text)),
        term: Duration::ZERO,
    };
    let mut written = Written::default();
    if let Some(append) = &write.append {
        written.append = Some(answer_of(threads::edit(session, schema, &attempt(append)).await)?);
    }
    if let Some(state) = &write.state {
        written.state = Some(answer_of(documents::edit(session, schema, &attempt(state)).await)?);
    }
    if let Some(token) = &write.unlock {
        locks::release(session, schema, token).await.ok().filter(|was_ours| *was_ours)?;
    }
    Some(written)
}

fn answer_of(outcome: Attempt<EditOutcome>) -> Option<Answer> {
    let Ok(EditOutcome::Done(answers)) = outcome else { return None };
    Written::answer_in(answers)
}
