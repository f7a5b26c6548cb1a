//! A turn's write in one round trip.
//!
//! An edit normally takes two: one to lock and read, and one to write. Here the rules run on `predictions`, and one
//! script tests those, the fences and the deadline, and then writes.

use std::sync::LazyLock;

use redis::Script;

use super::commit::{Change, TOO_LATE, Ttl, writing_script};
use super::connection::{Commands, Fault};
use super::keyspace::Keyspace;
use super::lists::{self, Slice};
use super::predictions::{self, Observation, Prediction};
use super::receipts::{self, Receipt};
use super::{documents, threads};
use crate::rules::thread::Transcript;
use crate::rules::{Answer, Document};
use crate::storage::server::backend::{Put, ServerKey};
use crate::storage::server::documents::RuleOutput;
use crate::storage::server::doubt::{Fate, WriteDeadline};
use crate::storage::server::failure::{Attempt, Failure};
use crate::storage::server::turn_write::{KeyEdits, Write, Written};

static TURN_WRITE: LazyLock<Script> = LazyLock::new(|| writing_script(include_str!("scripts/turn-write.lua")));

struct Append<'a> {
    key: &'a ServerKey,
    before: Slice,
    added: Transcript,
}

struct StateChange<'a> {
    key: &'a ServerKey,
    before: Option<Vec<u8>>,
    after: Put,
}

/// What a write would store, if its predictions are right.
#[derive(Default)]
struct Plan<'a> {
    append: Option<Append<'a>>,
    state: Option<StateChange<'a>>,
}

/// As `Backend::write_turn`.
pub async fn write(keys: &Keyspace, write: &Write) -> Attempt<Option<Written>> {
    let connection = keys.connections.ready_for_write().await?;
    let Some((plan, written)) = Plan::of(keys, write) else { return Ok(None) };
    let append = plan.append.as_ref().map(|append| (append, Observation::begin(append.key)));
    let state = plan.state.as_ref().map(|state| (state, Observation::begin(state.key)));

    let (deadline, receipt) = (WriteDeadline::from_now(&keys.connections.clock), Receipt::new(keys));
    match connection.send::<(i64,)>(&plan.commands(keys, write, deadline, &receipt)).await {
        Ok((0,)) => {}
        Ok((TOO_LATE,)) => {
            keys.connections.doubt_clock();
            return Ok(None);
        }
        // The script can fail only before it has written, and the ordinary calls will meet the same error.
        Ok(_) | Err(Fault::WrongType(_) | Fault::Other(Failure::Final(_))) => return Ok(None),
        Err(Fault::Other(failure)) => return Err(failure),
        Err(Fault::Unanswered { cause, .. }) => deadline.settle(cause, || plan.fate(keys, &receipt)).await?,
    }
    keys.spent_receipts.add(receipt);

    // A turn that has unlocked writes no more.
    if write.unlock.is_none() {
        if let Some((append, mut observation)) = append {
            observation.note_change(Change::Append(append.before.length, &append.entries(), Ttl::Same));
        }
        if let Some((state, mut observation)) = state {
            observation.note_value(Some(state.after.payload.as_bytes()));
        }
    }
    Ok(Some(written))
}

impl<'a> Append<'a> {
    fn plan(keys: &Keyspace, KeyEdits { key, edits }: &'a KeyEdits) -> Option<(Self, Answer)> {
        let Prediction::Thread(before) = predictions::take(key)? else { return None };
        let mut document = threads::continuation(&before, edits.close()).ok()?;
        let (answers, writer) = document.apply_all(edits.close(), keys.connections.clock.now(), |error| error);
        let Document::Thread(added) = document else { return None };
        let only_adds = writer?.ttl_seconds.is_none() && !added.has_started_over() && added.removed() == 0;
        let answer = Written::answer_in(answers)?;
        only_adds.then_some((Self { key, before, added }, answer))
    }

    fn entries(&self) -> Vec<&str> {
        self.added.entries().collect()
    }
}

impl<'a> StateChange<'a> {
    fn plan(keys: &Keyspace, KeyEdits { key, edits }: &'a KeyEdits) -> Option<(Self, Answer)> {
        let Prediction::State(before) = predictions::take(key)? else { return None };
        let RuleOutput { answers, put } = documents::run_rules(keys, key, before.as_deref(), edits.close()).ok()?;
        // A state that the edits leave as it was could not show whether the request arrived.
        let after = put.filter(|put| before.as_deref() != Some(put.payload.as_bytes()))?;
        let expires_at_once = matches!(documents::change_to(&after), Change::Delete);
        let answer = Written::answer_in(answers)?;
        (!expires_at_once).then_some((Self { key, before, after }, answer))
    }
}

impl<'a> Plan<'a> {
    /// `None` if the write must be declined.
    fn of(keys: &Keyspace, write: &'a Write) -> Option<(Self, Written)> {
        let (mut plan, mut written) = (Self::default(), Written::default());
        if let Some(edits) = &write.append {
            (plan.append, written.append) = Some(Append::plan(keys, edits)?).unzip();
        }
        if let Some(edits) = &write.state {
            (plan.state, written.state) = Some(StateChange::plan(keys, edits)?).unzip();
        }
        Some((plan, written))
    }

    fn commands(&self, keys: &Keyspace, write: &Write, deadline: WriteDeadline, receipt: &Receipt) -> Commands {
        let mut invocation = TURN_WRITE.key(&receipt.key);
        for key in [self.append.as_ref().map(|append| append.key), self.state.as_ref().map(|state| state.key)] {
            match key {
                Some(key) => invocation.key(keys.value_key(&key.text)).key(keys.lock_key(&key.text)),
                // A restricted user may name only keys under the prefix, even those that the script does not use.
                None => invocation.key(&receipt.key).key(&receipt.key),
            };
        }

        let is_unlocked = |value: &str| write.unlock.as_ref().is_some_and(|token| token.value == value);
        let released = write.fences.iter().position(|fence| is_unlocked(&fence.value)).map_or(0, |index| index + 1);
        invocation.arg((deadline.at, receipts::LIFETIME_MILLIS, write.fences.len(), released));
        match &self.append {
            Some(Append { before, .. }) => invocation.arg(before.length).arg(before.last_of_list().unwrap_or_default()),
            None => invocation.arg(("", "")),
        };
        match &self.state {
            Some(StateChange { before, after, .. }) => {
                invocation.arg(before.as_deref().unwrap_or_default()).arg((&after.payload, Ttl::of(after).argument()))
            }
            None => invocation.arg(("", "", "")),
        };
        for token in &write.fences {
            invocation.key(keys.lock_key(&token.key)).arg(&token.value);
        }
        invocation.key(keys.spent_receipts.take()).arg(self.append.as_ref().map(Append::entries).unwrap_or_default());

        let mut commands = Commands::invoking(&TURN_WRITE);
        commands.pipeline.invoke_script(&invocation);
        commands
    }

    /// A full server may evict a receipt. So a write that has none is looked for too: only its run could store the same.
    async fn fate(&self, keys: &Keyspace, receipt: &Receipt) -> Attempt<Fate> {
        let fate = receipt.cancel_unless_written(keys).await?;
        Ok(if fate == Fate::Applied || self.is_stored(keys).await? { Fate::Applied } else { fate })
    }

    async fn is_stored(&self, keys: &Keyspace) -> Attempt<bool> {
        if let Some(append) = &self.append {
            let found = lists::length_if_holding(keys, append.key, append.before.length, &append.entries()).await?;
            return Ok(found.is_some());
        }
        let Some(StateChange { key, after, .. }) = &self.state else { return Ok(false) };
        let found: Option<(Option<Vec<u8>>,)> = keys.connections.query_if_type_fits(&documents::get(keys, key)).await?;
        Ok(found.and_then(|(stored,)| stored).as_deref() == Some(after.payload.as_bytes()))
    }
}
