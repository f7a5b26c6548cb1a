//! What must hold for a thread's newest entries to be removed.
//!
//! Only the rows after a gated call tell other ports that it was denied, has started or has run. Without them it could
//! run again. So a cut never leaves such a call open, and the approval ids that it removes are first kept in the notes.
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

    if let Some(kept_step) = tail.steps.all().last()
        && let Some(step) = steps.all().get(tail.steps.all().len() - 1)
        && reopens_a_gated_call(kept_step, step)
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

/// `kept` is `whole` as it would be after the cut.
fn reopens_a_gated_call(kept: &Step, whole: &Step) -> bool {
    let mut calls = kept.calls.iter().zip(&whole.calls);
    calls.any(|(kept, call)| kept.outcome.is_none() && (call.approval_id.is_some() || whole.is_unreadable))
}
