//! An edit's two round trips: lock and read, then write and unlock.

use redis::FromRedisValue;

use super::commit::{Change, Commit, commit};
use super::connection::Commands;
use super::keyspace::Keyspace;
use super::locks::{self, IsHeld};
use crate::rules::Answers;
use crate::storage::server::backend::{EditAttempt, EditOutcome, ServerKey};
use crate::storage::server::doubt::Fate;
use crate::storage::server::failure::{Attempt, Failure};
use crate::{Error, Result};

/// Takes the edit's own lock, if it needs one, and runs one command. `None` if someone else has the lock.
pub async fn lock_and_read<T: FromRedisValue>(
    keys: &Keyspace,
    attempt: &EditAttempt,
    read: &Commands,
) -> Attempt<Option<T>> {
    let Some(token) = &attempt.own_lock else { return read_one(keys, &attempt.key, read).await.map(Some) };
    let commands = locks::take(keys, token, attempt.term).followed_by(read);
    let Some(((is_held,), stored)) = keys.connections.query_if_type_fits::<(IsHeld, T)>(&commands).await? else {
        locks::release(keys, token).await?;
        return Err(wrong_type(&attempt.key));
    };
    Ok(is_held.then_some(stored))
}

pub async fn read_one<T: FromRedisValue>(keys: &Keyspace, key: &ServerKey, read: &Commands) -> Attempt<T> {
    let (stored,) = keys.connections.query_if_type_fits(read).await?.ok_or_else(|| wrong_type(key))?;
    Ok(stored)
}

fn wrong_type(key: &ServerKey) -> Failure {
    let detail = "it is not a Redis string; if it is a thread's list, read it with session.thread()";
    key.blame(Error::unmappable(detail)).into()
}

/// Commits, which releases the edit's own lock, so it is due even when the rules have failed. If the commit gets
/// no answer, `look` says what the key shows of it.
pub async fn write_and_unlock<F: Future<Output = Attempt<Fate>>>(
    keys: &Keyspace,
    attempt: &EditAttempt,
    change: Change<'_>,
    answers: Result<Answers>,
    look: impl Fn() -> F,
) -> Attempt<EditOutcome> {
    let fate = || async {
        // The commit cannot apply without the edit's own lock.
        if let Some(token) = &attempt.own_lock
            && locks::release(keys, token).await?
        {
            return Ok(Fate::Dead);
        }
        look().await
    };
    match commit(keys, &attempt.key, change, &attempt.fences, attempt.own_lock.as_ref(), attempt.edits.make_work())
        .await?
    {
        Commit::Done => {}
        Commit::OwnLockExpired => return Ok(EditOutcome::LockExpired),
        Commit::Unanswered { .. } if matches!(change, Change::Keep) => {}
        Commit::Unanswered { cause, deadline } => deadline.settle(cause, fate).await?,
    }
    Ok(EditOutcome::Done(answers?))
}
