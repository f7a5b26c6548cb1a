//! A turn's append, the edits of its run's record and the release of its lock, as one write.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::backend::{Edits, ServerKey};
use super::contender::WantedKey;
use super::operations::{Server, tokens_of};
use super::php_safe;
use super::token::LockToken;
use crate::rules::{Answer, Answers, Kind};
use crate::storage::locking::handle::{Fences, LockHandle, Release};
use crate::storage::locking::key_queue;
use crate::storage::store::CallOptions;
use crate::storage::turn_requests::TurnWrite;
use crate::{Error, Result};

#[derive(Clone)]
pub struct KeyEdits {
    pub key: ServerKey,
    pub edits: Arc<Edits>,
}

/// It has an append, a state, or both. See `TurnWrite` for what its caller promises.
#[derive(Clone)]
pub struct Write {
    /// One conditional `Record`.
    pub append: Option<KeyEdits>,
    /// As with any edit, nothing may be written while someone else has this key's lock.
    pub state: Option<KeyEdits>,
    /// The locks in this store that must still be held when the write commits.
    pub fences: Vec<LockToken>,
    /// One of the fences, which the write also releases. Only a write that has a state has this.
    pub unlock: Option<LockToken>,
}

/// The answer to the append, and to the last edit of the state.
#[derive(Default)]
pub struct Written {
    pub append: Option<Answer>,
    pub state: Option<Answer>,
}

impl Written {
    /// The last of the answers, if every edit succeeded and the append, if this was it, was not refused.
    pub fn answer_in(answers: Answers) -> Option<Answer> {
        answers.into_iter().collect::<Result<Vec<_>>>().ok()?.pop().filter(|answer| *answer != Answer::null())
    }

    fn into_answer(self) -> Answer {
        let [append, state] = [self.append, self.state].map(|answer| match answer {
            Some(Answer::Json(json)) => json,
            _ => "null".into(),
        });
        Answer::Json(format!(r#"{{"append":{append},"state":{state}}}"#))
    }
}

impl Write {
    /// `None` if the request is to be declined. Its fences are still to be filled in.
    pub fn parse(request: &str, store: &Arc<str>) -> Option<Self> {
        let TurnWrite { append, state } = serde_json::from_str(request).ok()?;
        let key_edits = |text, address, kind, operations: &[Box<RawValue>], ttl_seconds| {
            let key = ServerKey { text: php_safe::plain_key(text)?, address, store: store.clone() };
            let options = CallOptions { ttl_seconds, ..CallOptions::default() };
            let requests = operations.iter().map(|operation| php_safe::request(operation.get(), &options));
            let requests = requests.collect::<Result<Vec<_>>>()?;
            if requests.is_empty() || requests.iter().any(|request| request.operation.kind() != kind) {
                return Err(Error::invalid("a turn's write has an operation of the wrong kind"));
            }
            Ok(KeyEdits { key, edits: Edits::new(kind, || requests) })
        };
        let append = append.map(|it| key_edits(it.key, it.address, Kind::Thread, &[it.operation], None));
        let state = state.map(|it| key_edits(it.key, None, Kind::Value, &it.operations, it.ttl_seconds));
        let (append, state) = (append.transpose().ok()?, state.transpose().ok()?);

        // A key's edits are made in the order of their calls, and this write joins no queue.
        let is_next = |edits: &KeyEdits| key_queue::is_empty::<WantedKey>(edits.key.qualified().as_ref());
        let may_be_made = append.iter().chain(&state).all(is_next) && (append.is_some() || state.is_some());
        may_be_made.then_some(Self { append, state, fences: Vec::new(), unlock: None })
    }
}

/// Answers null if nothing was written.
pub async fn write(server: &Server, mut write: Write, fences: &Fences, unlock: Option<LockHandle>) -> Result<Answer> {
    let store = server.backend.identity();
    // After a lost answer the state may be the only sign of the write. The lock keeps the next run from replacing it.
    let unlock = unlock.filter(|_| write.append.is_some() || server.backend.leaves_receipts());
    write.fences = tokens_of(fences.unreleased().filter(|lock| *lock.store() == **store));
    write.unlock = tokens_of(&unlock).pop();
    let is_fence = |token: &LockToken| write.fences.iter().any(|fence| fence.value == token.value);
    let may_unlock = write.state.is_some() && write.unlock.as_ref().is_some_and(is_fence);
    if unlock.as_ref().is_some_and(|lock| !may_unlock || lock.is_lost()) {
        return Ok(Answer::null());
    }

    let note = |release| unlock.iter().for_each(|lock| lock.note_release(release));
    note(Release::Sent);
    let attempt = || async {
        fences.confirm_outside(store).await?;
        server.backend.write_turn(&write).await
    };
    let outcome = server.retrying(attempt).await;
    note(if matches!(outcome, Ok(Some(_))) { Release::Made } else { Release::NotMade });
    Ok(outcome?.map_or_else(Answer::null, Written::into_answer))
}
