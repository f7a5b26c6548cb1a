//! How one key is written to Redis: atomically, before a deadline and under its locks.

use std::sync::LazyLock;

use redis::Script;

use super::connection::{Commands, Fault};
use super::keyspace::Keyspace;
use super::predictions::Observation;
use crate::storage::server::backend::{Put, ServerKey};
use crate::storage::server::doubt::WriteDeadline;
use crate::storage::server::failure::{Attempt, Failure};
use crate::storage::server::token::LockToken;

static COMMIT: LazyLock<Script> = LazyLock::new(|| writing_script(include_str!("scripts/commit.lua")));

/// A script that may call the functions in `writing.lua`.
pub fn writing_script(body: &str) -> Script {
    Script::new(&[include_str!("scripts/writing.lua"), body].concat())
}

/// How long a draft outlives a connection that breaks before its script. Longer than a write's deadline.
const DRAFT_MILLIS: u64 = 10_000;

/// Redis refuses an expiry that overflows. This one is 30,000 years away.
const LONGEST_TTL_SECONDS: f64 = 1e12;

/// What a script says of a write that reaches it after its deadline.
pub const TOO_LATE: i64 = -1;

/// What the script says when the list that an append continues is no longer there.
const LIST_IS_GONE: i64 = -2;

#[derive(Clone, Copy)]
pub enum Ttl {
    None,
    /// Whatever the key has left.
    Same,
    Seconds(f64),
}

impl Ttl {
    pub fn of(put: &Put) -> Self {
        put.ttl_seconds.map_or(Self::None, Self::Seconds)
    }

    pub fn argument(self) -> String {
        match self {
            Self::Seconds(seconds) if seconds <= LONGEST_TTL_SECONDS => (seconds * 1000.0).ceil().to_string(),
            Self::None | Self::Seconds(_) => "none".into(),
            Self::Same => "same".into(),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Change<'a> {
    Keep,
    Delete,
    Set(&'a str, Ttl),
    /// Adds entries to a list of this length.
    Append(u64, &'a [&'a str], Ttl),
    /// Keeps the first `kept` of a list's `length` entries, at least one, and then adds these.
    Truncate {
        length: u64,
        kept: u64,
        entries: &'a [&'a str],
    },
    /// Puts a list, which is not empty, in the place of whatever the key holds.
    Replace(&'a [&'a str], Ttl),
}

impl Change<'_> {
    /// What has expired as it is written is not stored.
    pub fn unless_expired(self) -> Self {
        match self {
            Self::Set(_, Ttl::Seconds(ttl))
            | Self::Append(.., Ttl::Seconds(ttl))
            | Self::Replace(_, Ttl::Seconds(ttl))
                if ttl <= 0.0 =>
            {
                Self::Delete
            }
            change => change,
        }
    }
}

pub enum Commit {
    Done,
    OwnLockExpired,
    Unanswered { cause: String, deadline: WriteDeadline },
}

pub async fn commit(
    keys: &Keyspace,
    key: &ServerKey,
    change: Change<'_>,
    fences: &[LockToken],
    own_lock: Option<&LockToken>,
    makes_work: bool,
) -> Attempt<Commit> {
    let mut observation = Observation::begin(key);
    let connection = keys.connections.ready_for_write().await?;
    let deadline = WriteDeadline::from_now(&keys.connections.clock);
    let draft = keys.scratch_key("draft");

    let mut commands = Commands::invoking(&COMMIT);
    let (action, ttl, length, entries): (_, _, _, &[&str]) = match change {
        Change::Keep => ("keep", Ttl::Same, 0, &[]),
        Change::Delete => ("delete", Ttl::None, 0, &[]),
        Change::Set(payload, ttl) => {
            // Lua would copy and hash a payload, so it waits in the draft. Entries cannot: no one command makes a
            // list with an expiry, and a broken connection would leave it for ever.
            commands.pipeline.cmd("SET").arg((&draft, payload, "PX", DRAFT_MILLIS)).ignore();
            ("set", ttl, 0, &[])
        }
        Change::Append(length, entries, ttl) => ("append", ttl, length, entries),
        Change::Truncate { length, entries, .. } => ("append", Ttl::Same, length, entries),
        Change::Replace(entries, ttl) => ("replace", ttl, 0, entries),
    };
    let kept = if let Change::Truncate { kept, .. } = change { kept } else { length };
    let mut invocation = COMMIT.key(keys.value_key(&key.text));
    invocation.key(&draft).arg((action, ttl.argument(), deadline.at, u8::from(own_lock.is_some()), length, kept));
    invocation.arg(if makes_work { (keys.wake_channel(), key.text.as_str()) } else { (String::new(), "") });
    for token in fences.iter().chain(own_lock) {
        invocation.key(keys.lock_key(&token.key)).arg(&token.value);
    }
    commands.pipeline.invoke_script(invocation.arg(entries)).del(&draft).ignore();

    let (result,): (i64,) = match connection.send(&commands).await {
        Ok(result) => result,
        Err(Fault::Unanswered { cause, .. }) => return Ok(Commit::Unanswered { cause, deadline }),
        Err(fault) => return Err(fault.into()),
    };
    let server = &keys.connections.url.endpoint.name;
    match usize::try_from(result) {
        Ok(0) => {
            observation.note_change(change);
            Ok(Commit::Done)
        }
        Ok(lost) => fences.get(lost - 1).map_or(Ok(Commit::OwnLockExpired), |fence| Err(fence.lost().into())),
        Err(_) if result == LIST_IS_GONE => {
            Err(Failure::Interrupted(format!("{server}: key [{}] was replaced during an append", key.text)))
        }
        Err(_) => {
            keys.connections.doubt_clock();
            Err(Failure::too_late(server))
        }
    }
}
