//! A lock, a session's values and a short thread, in one round trip.

use std::sync::LazyLock;
use std::time::Duration;

use redis::{FromRedisValue, Script, Value};
use tokio::time::Instant;

use super::connection::Commands;
use super::keyspace::Keyspace;
use super::lists::{PageReply, Stored};
use super::locks::{self, IsHeld};
use super::predictions::Observation;
use super::{documents, threads};
use crate::rules::Answer;
use crate::rules::thread::{Operation, Page};
use crate::storage::server::backend::ServerKey;
use crate::storage::server::failure::Attempt;
use crate::storage::server::read_ahead::{Found, Reads, ThreadRead, value_answer};
use crate::storage::server::token::LockToken;

static SHORT_THREAD: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("scripts/short-thread.lua")));

/// `None` if someone else has the lock, or if a value's key holds another type.
pub async fn lock_and_read(
    keys: &Keyspace,
    token: &LockToken,
    term: Duration,
    Reads { values, thread }: &Reads,
) -> Attempt<Option<(Instant, Found)>> {
    // Redis runs a connection's commands in order: the lock, the values, and then the thread.
    let mut commands = locks::take(keys, token, term);
    for key in values {
        commands = commands.followed_by(&documents::get(keys, key));
    }
    if let Some(read) = thread {
        commands = commands.followed_by(&short_thread(keys, token, read));
    }
    let value_observations: Vec<_> = values.iter().map(Observation::begin).collect();
    let thread = thread.as_ref().map(|read| (read, Observation::begin(&read.key)));

    let asked_at = Instant::now();
    let Some(replies) = keys.connections.query_if_type_fits::<Vec<Value>>(&commands).await? else { return Ok(None) };
    let mut replies = replies.into_iter();
    if next::<IsHeld>(&mut replies) != Some((true,)) {
        return Ok(None);
    }

    let answer_for = |(key, mut observation): (&ServerKey, Observation)| {
        let stored: Option<Vec<u8>> = next(&mut replies)?;
        observation.note_value(stored.as_deref());
        value_answer(key, stored.as_deref(), keys.connections.clock.now())
    };
    let values = values.iter().zip(value_observations).map(answer_for).collect();
    let thread = thread.and_then(|(read, observation)| thread_answer(read, next(&mut replies)?, observation));
    Ok(Some((asked_at, Found { values, thread })))
}

fn next<T: FromRedisValue>(replies: &mut impl Iterator<Item = Value>) -> Option<T> {
    T::from_redis_value(replies.next()?).ok()
}

fn page_of(read: &ThreadRead) -> &Page {
    let Operation::Messages(page) = &read.operation else { unreachable!("only messages are read ahead") };
    page
}

fn short_thread(keys: &Keyspace, token: &LockToken, read: &ThreadRead) -> Commands {
    let mut invocation = SHORT_THREAD.key(keys.lock_key(&token.key));
    invocation.key(keys.value_key(&read.key.text));
    if let Some(key) = &read.unless_stored {
        invocation.key(keys.value_key(&key.text));
    }
    invocation.arg(&token.value).arg(page_of(read).last.map(|last| last.to_string()).unwrap_or_default());
    let mut commands = Commands::invoking(&SHORT_THREAD);
    commands.pipeline.invoke_script(&invocation);
    commands
}

fn thread_answer(read: &ThreadRead, reply: Option<PageReply>, mut observation: Observation) -> Option<Answer> {
    let Ok(Stored::List(slice)) = Stored::from_reply(&read.key, reply?) else { return None };
    observation.note_slice(&slice);
    threads::messages_in(&slice, page_of(read)).ok()
}
