//! What must hold for a thread's newest entries to be removed.
//!
//! A gated call's later rows are all that shows every port that it was denied, or has started, or has run. So a step
//! that asked for approval is never left open by a cut, and the approval ids that go are first kept in the notes.
//! A turn that is cut short can be resumed, so its terms are first moved to an entry that stays.

use serde::Serialize;
use serde_json::value::RawValue;

use super::Window;
use super::approval_ids::UsedIds;
use super::notes::{Notes, Terms};
use super::tail::{Place, Tail};
use crate::json::Text;
use crate::rules::conversation::{Entry, Json, Message, Step, Steps};
use crate::{Error, Result};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Truncation {
    /// How many entries go.
    pub count: usize,
    /// To be swapped in first. The new revision also stops a worker that is about to claim one of the calls that go.
    #[cfg_attr(test, ts(type = "JsonObject | null"))]
    pub notes: Option<Json>,
    pub if_revision: u64,
}

/// `None` if that needs entries older than the window. The notes must have been read before it.
pub(super) fn plan(window: &Window, after: f64, notes: Option<&RawValue>) -> Result<Option<Truncation>> {
    let Window { entries, is_whole } = window;
    let cut = entries.iter().rposition(|entry| entry.position <= after).map_or(0, |index| index + 1);
    let starts_tail = |entry: &Entry| entry.read().is_turn_boundary();
    let Some(start) = entries[..cut].iter().rposition(starts_tail).or(is_whole.then_some(0)) else { return Ok(None) };
    let (kept, removed) = (&entries[start..cut], &entries[cut..]);
    let steps = Steps::of(&entries[start..]);
    let tail = Tail::of(kept);

    if let Some(left) = tail.steps.all().last()
        && let Some(step) = steps.all().get(tail.steps.all().len() - 1)
        && reopens_a_gated_call(left, step)
        && removed.iter().any(|entry| !matches!(entry.read(), Message::Other))
    {
        return Err(Error::invalid(format_args!(
            "truncating after {after} would reopen a call that needed approval; \
             truncate after {} to remove its whole step, or after the step's last result",
            step.position - 1.0
        )));
    }

    let removed_steps = steps.all().iter().filter(|step| step.position > after);
    let ids: Vec<&Text> = removed_steps.flat_map(Step::approval_ids).collect();
    let unchanged = Truncation { count: removed.len(), notes: None, if_revision: 0 };
    if removed.is_empty() || (ids.is_empty() && tail.turn.is_empty()) {
        return Ok(Some(unchanged));
    }
    let stored = Notes::read(notes)?;
    let moved_terms = terms_to_move(&stored, &tail, removed);
    if ids.is_empty() && moved_terms.is_none() {
        return Ok(Some(unchanged));
    }

    let mut used = match &stored.approval_ids {
        Some(used) => used.clone(),
        None if *is_whole => UsedIds::found_in(entries, &stored),
        None => return Ok(None),
    };
    for id in ids {
        used.insert(id);
    }
    let if_revision = stored.revision;
    let terms = moved_terms.or(stored.terms);
    let next = Notes { revision: if_revision + 1, terms, approval_ids: Some(used), ..stored };
    Ok(Some(Truncation { count: removed.len(), notes: Some(next.write()), if_revision }))
}

/// The terms of the turn that `tail` leaves unfinished, if the notes know that turn only by a part that goes.
fn terms_to_move(notes: &Notes, tail: &Tail, removed: &[Entry]) -> Option<Terms> {
    let last_kept = tail.turn.last().filter(|_| notes.terms_of(tail).is_none())?;
    let mut rest_of_turn = removed.iter().take_while(|entry| !matches!(entry.read(), Message::User));
    let terms = notes.terms.as_ref().filter(|terms| rest_of_turn.any(|entry| terms.is_about(&Place::of(entry))))?;
    Some(Terms { step: last_kept.id.clone(), ..terms.clone() })
}

/// `left` is what a cut leaves of `step`.
fn reopens_a_gated_call(left: &Step, step: &Step) -> bool {
    let mut calls = left.calls.iter().zip(&step.calls);
    calls.any(|(left, call)| left.outcome.is_none() && (call.approval_id.is_some() || step.is_unreadable))
}
