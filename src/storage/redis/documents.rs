//! Values on Redis: bare JSON under `<prefix><key>`.

use std::slice;

use tokio::time::Instant;

use super::commit::{Change, Commit, Ttl, commit};
use super::connection::Commands;
use super::edit::{lock_and_read, read_one, write_and_unlock};
use super::keyspace::Keyspace;
use super::predictions::Observation;
use crate::rules::{Answer, Operation, Request, tasks};
use crate::storage::server::backend::{EditAttempt, EditOutcome, Put, ServerKey};
use crate::storage::server::documents::{RuleOutput, apply};
use crate::storage::server::doubt::Fate;
use crate::storage::server::failure::Attempt;
use crate::storage::server::token::LockToken;
use crate::{Error, Result};

pub async fn read(keys: &Keyspace, key: &ServerKey, request: &Request) -> Attempt<Answer> {
    let mut observation = Observation::begin(key);
    let stored: Option<Vec<u8>> = read_one(keys, key, &get(keys, key)).await?;
    observation.note_value(stored.as_deref());
    Ok(answer(keys, key, stored.as_deref(), request)?)
}

pub fn answer(keys: &Keyspace, key: &ServerKey, stored: Option<&[u8]>, request: &Request) -> Result<Answer> {
    run_rules(keys, key, stored, slice::from_ref(request))?.answers.remove(0)
}

pub async fn overwrite(keys: &Keyspace, key: &ServerKey, put: Option<&Put>, fences: &[LockToken]) -> Attempt<()> {
    match commit(keys, key, put.map_or(Change::Delete, change_to), fences, None, key.is_task_list()).await? {
        Commit::Unanswered { cause, deadline } => Err(deadline.wait_out(cause).await),
        Commit::Done | Commit::OwnLockExpired => Ok(()),
    }
}

pub async fn edit(keys: &Keyspace, attempt: &EditAttempt) -> Attempt<EditOutcome> {
    let term_end = Instant::now() + attempt.term;
    let Some(stored) = lock_and_read::<Option<Vec<u8>>>(keys, attempt, &get(keys, &attempt.key)).await? else {
        return Ok(EditOutcome::Busy);
    };
    finish_edit(keys, attempt, term_end, stored.as_deref()).await
}

/// `stored` was read under the edit's lock, which lasts until `term_end`.
pub async fn finish_edit(
    keys: &Keyspace,
    attempt: &EditAttempt,
    term_end: Instant,
    stored: Option<&[u8]>,
) -> Attempt<EditOutcome> {
    let (answers, put) = match run_rules(keys, &attempt.key, stored, attempt.edits.close()) {
        Ok(RuleOutput { answers, put }) => (Ok(answers), put),
        Err(error) => (Err(error), None),
    };
    let change = put.as_ref().map_or(Change::Keep, change_to);
    let look = || fate_of(keys, attempt, term_end, stored, change);
    write_and_unlock(keys, attempt, change, answers, look).await
}

pub fn change_to(put: &Put) -> Change<'_> {
    Change::Set(&put.payload, Ttl::of(put)).unless_expired()
}

async fn fate_of(
    keys: &Keyspace,
    attempt: &EditAttempt,
    term_end: Instant,
    before: Option<&[u8]>,
    change: Change<'_>,
) -> Attempt<Fate> {
    let written = if let Change::Set(payload, _) = change { Some(payload.as_bytes()) } else { None };
    let stored: Option<Vec<u8>> = read_one(keys, &attempt.key, &get(keys, &attempt.key)).await?;
    // Once the edit's lock could have run out, a peer that added the same tasks would have left the same list.
    let may_be_a_peers = Instant::now() >= term_end && attempt.edits.close().iter().any(adds_tasks);
    Ok(if stored.as_deref() == written && !may_be_a_peers {
        Fate::Applied
    } else if stored.as_deref() == before {
        Fate::NotYet
    } else {
        Fate::Unknown
    })
}

fn adds_tasks(request: &Request) -> bool {
    matches!(request.operation, Operation::Tasks(tasks::Operation::Add { .. } | tasks::Operation::AddMany { .. }))
}

pub fn get(keys: &Keyspace, key: &ServerKey) -> Commands {
    let mut commands = Commands::plain();
    commands.pipeline.get(keys.value_key(&key.text));
    commands
}

pub fn run_rules(keys: &Keyspace, key: &ServerKey, stored: Option<&[u8]>, batch: &[Request]) -> Result<RuleOutput> {
    stored.map_or(Ok(()), check_encoding).map_err(|error| key.blame(error))?;
    apply(key, stored, batch, keys.connections.clock.now())
}

/// The PHP package hands phpredis a string of JSON. A serializer wraps that in quotes, or in `s:<length>:`.
pub fn check_encoding(stored: &[u8]) -> Result<()> {
    if let [b'"', b'{' | b'[', ..] | [b's', b':', b'0'..=b'9', ..] = stored {
        return Err(Error::unmappable(
            "a phpredis serializer has encoded it a second time; give the harness a Redis connection with no serializer",
        ));
    }
    Ok(())
}
