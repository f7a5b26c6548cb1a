//! A transaction that holds one key's lock, for as long as an edit takes.

use super::dialect::EditLock;
use super::locks::{self, LockRow};
use super::rows::Rows;
use super::schema::SchemaInfo;
use super::session::{Commit, Evidence, SqlSession};
use super::statement::Statement;
use crate::Error;
use crate::rules::Kind;
use crate::storage::server::backend::EditAttempt;
use crate::storage::server::doubt::Fate;
use crate::storage::server::failure::{Attempt, Failure};
use crate::storage::server::token::LockToken;

pub struct LockedEdit<'a> {
    schema: &'a SchemaInfo,
    attempt: &'a EditAttempt,
    /// `None` if the caller has the key's lock already.
    own_lock: Option<(&'a LockToken, EditLock)>,
}

impl<'a> LockedEdit<'a> {
    pub fn new(schema: &'a SchemaInfo, attempt: &'a EditAttempt) -> Self {
        let how = match schema.dialect.edit_lock() {
            // PHP locks a key only to edit a task list.
            EditLock::CommittedRow if attempt.edits.kind != Kind::Tasks => EditLock::UncommittedRow,
            how => how,
        };
        Self { schema, attempt, own_lock: attempt.own_lock.as_ref().map(|token| (token, how)) }
    }

    /// Takes the lock and then runs `reads`, which therefore see the last holder's write. `None`, with no
    /// transaction open, means that the lock is someone else's.
    pub async fn begin(&self, session: &mut dyn SqlSession, reads: Vec<Statement>) -> Attempt<Option<Vec<Rows>>> {
        let (schema, term) = (self.schema, self.attempt.term);
        let Some((token, how)) = self.own_lock else { return session.begin(reads).await.map(Some) };
        if how == EditLock::CommittedRow {
            let Some(_) = locks::try_take(session, schema, token, term).await? else { return Ok(None) };
            return session.begin(reads).await.map(Some);
        }
        for _ in 0..2 {
            let try_lock = match how {
                EditLock::WholeFile => LockRow::select(schema, &token.key),
                _ => locks::insert(schema, token, term)?,
            };
            let mut results = session.begin([try_lock].into_iter().chain(reads.clone()).collect()).await?;
            let tried = results.remove(0);
            let is_ours = if how == EditLock::WholeFile { tried.is_empty() } else { tried.changed == 1 };
            if is_ours {
                return Ok(Some(results));
            }
            session.roll_back().await?;
            let found = session.one(LockRow::select(schema, &token.key)).await?.first();
            if !locks::clear_if_expired(session, schema, found.as_ref()).await? {
                break;
            }
        }
        Ok(None)
    }

    /// Ends the transaction with no write, and releases the lock.
    pub async fn abandon(&self, session: &mut dyn SqlSession) -> Attempt<()> {
        session.roll_back().await?;
        if let Some((token, EditLock::CommittedRow)) = self.own_lock {
            locks::release(session, self.schema, token).await?;
        }
        Ok(())
    }

    /// Commits and releases the lock. False, with nothing written, means that the lock had expired.
    pub async fn commit(
        &self,
        session: &mut dyn SqlSession,
        mut writes: Vec<Statement>,
        mut evidence: Option<Evidence>,
    ) -> Attempt<bool> {
        let schema = self.schema;
        let mut fences = locks::fences(schema, &self.attempt.fences);
        let mut committed_lock = None;
        match self.own_lock {
            Some((token, EditLock::UncommittedRow)) => writes.push(locks::delete_own(schema, token)),
            Some((token, EditLock::CommittedRow)) => {
                committed_lock = Some(token);
                fences.extend(locks::fences(schema, [token]));
                evidence = evidence.map(|evidence| revoking(schema, token, evidence));
            }
            _ => {}
        }
        let release = committed_lock.map(|token| locks::delete_own(schema, token));
        match session.commit(Commit { begin: None, writes, fences, release, evidence }).await {
            Ok(()) => Ok(true),
            Err(Failure::Final(Error::LockLost { key })) if committed_lock.is_some_and(|token| token.key == key) => {
                Ok(false)
            }
            Err(refusal @ Failure::Final(_)) => {
                _ = self.abandon(session).await;
                Err(refusal)
            }
            Err(failure) => Err(failure),
        }
    }
}

/// The commit deletes the edit's lock row and cannot happen without it, so whoever deletes it first decides.
fn revoking(schema: &SchemaInfo, token: &LockToken, Evidence { statements, judge }: Evidence) -> Evidence {
    Evidence {
        statements: [locks::delete_own(schema, token)].into_iter().chain(statements).collect(),
        judge: Box::new(move |mut results| if results.remove(0).changed == 1 { Fate::Dead } else { judge(results) }),
    }
}
