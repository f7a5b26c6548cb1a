//! Listing and purging on Redis, which removes its own expired keys.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use redis::Script;

use super::connection::Commands;
use super::keyspace::Keyspace;
use crate::key::LOCK_PREFIX;
use crate::rules::Answer;
use crate::storage::admin::{self, AdminRequest, Entry, Form, Leftover, LeftoverKind, Participant};
use crate::storage::server::failure::Attempt;
use crate::storage::server::token::{IMPLAUSIBLE_TERM, lock_key};
use crate::time;

static SCAN: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("scripts/scan.lua")));

/// What PTTL says of a key that has no expiry.
const NO_EXPIRY: i64 = -1;

struct Found {
    millis_left: i64,
    form: Form,
}

pub async fn answer(keys: &Keyspace, request: &AdminRequest) -> Attempt<Answer> {
    match request {
        AdminRequest::List { participant } => {
            let found = scan(keys, &Participant::key_prefix(participant.as_ref())).await?;
            let entry = |(key, Found { millis_left, form })| Entry {
                key: Some(key),
                form,
                expires_at: (millis_left != NO_EXPIRY).then(|| time::now() + millis_left as f64),
                ..Entry::default()
            };
            Ok(admin::list(found.into_iter().filter(|(key, _)| !key.starts_with(LOCK_PREFIX)).map(entry))?)
        }
        AdminRequest::Locked { key } => Ok(Answer::json(length(keys, &lock_key(key)).await? > 0)),
        AdminRequest::Leftovers { .. } => {
            let never_ends =
                |millis_left| millis_left == NO_EXPIRY || millis_left > IMPLAUSIBLE_TERM.as_millis() as i64;
            let locks = scan(keys, LOCK_PREFIX).await?.into_iter().filter(|(_, lock)| never_ends(lock.millis_left));
            Ok(admin::list(locks.map(|(name, _)| Leftover { kind: LeftoverKind::UnprovenLock, name, removed: false }))?)
        }
        AdminRequest::IndexTables(_) | AdminRequest::Sessions(_) => Err(AdminRequest::needs_database().into()),
        // Redis refuses a DEL of no keys.
        AdminRequest::Purge { keys: purged, .. } if purged.is_empty() => Ok(Answer::null()),
        AdminRequest::Purge { keys: purged, .. } => {
            let mut commands = Commands::plain();
            commands.pipeline.del(purged.iter().map(|key| keys.value_key(key)).collect::<Vec<_>>());
            keys.connections.query::<()>(&commands).await.map(|()| Answer::null())
        }
    }
}

/// The bytes of a string, and 0 for a key that holds anything else.
pub async fn length(keys: &Keyspace, key: &str) -> Attempt<u64> {
    let mut commands = Commands::plain();
    commands.pipeline.strlen(keys.value_key(key));
    let (length,) = keys.connections.query_if_type_fits(&commands).await?.unwrap_or((0,));
    Ok(length)
}

/// A scan may give a key twice, hence the map.
async fn scan(keys: &Keyspace, prefix: &str) -> Attempt<BTreeMap<String, Found>> {
    type Step = (String, Vec<(Vec<u8>, i64, String)>);
    let pattern: String = keys.value_key(prefix).chars().flat_map(|literal| ['\\', literal]).chain(['*']).collect();
    let (mut found, mut cursor) = (BTreeMap::new(), "0".to_owned());
    loop {
        let mut commands = Commands::invoking(&SCAN);
        commands.pipeline.invoke_script(SCAN.arg(&cursor).arg(&pattern));
        let ((next, step),): (Step,) = keys.connections.query(&commands).await?;
        for (key, millis_left, held) in step {
            // A value of the application's may have a key like a queue's, but not its type.
            let is_queue_key = key[keys.prefix.len()..].starts_with(super::queue::KEY_PREFIX.as_bytes());
            if is_queue_key && matches!(held.as_str(), "hash" | "zset") {
                continue;
            }
            let form = if held == "list" { Form::List } else { Form::Value };
            found.insert(String::from_utf8_lossy(&key[keys.prefix.len()..]).into(), Found { millis_left, form });
        }
        if next == "0" {
            return Ok(found);
        }
        cursor = next;
    }
}
