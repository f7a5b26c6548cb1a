//! Where a thread's last turn stands, for those who are not running it.

use serde::Serialize;
use serde_json::value::RawValue;

use super::effects::PendingApproval;
use super::handover;
use super::notes::{Claims, Notes, Terms};
use super::plan::{self, Ending, Verdict};
use super::tail::Tail;
use crate::json::Text;
use crate::rules::conversation::Refusal;
use crate::{Error, Result};

#[derive(Debug, Serialize)]
#[serde(tag = "state", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "TurnStatus"))]
pub enum Status {
    /// The thread is empty, or its last turn has its answer.
    Finished,
    /// Some calls wait for a person.
    Waiting { approvals: Vec<PendingApproval> },
    /// Every open call has its answer, and none has started. `hasApproved` if a resume would run a call.
    Answered { has_approved: bool },
    /// A call may be running, or the model has yet to be asked; only the lock says whether a worker is there.
    /// `hasStarted` if a call's start is on record.
    Unfinished { has_started: bool, has_approved: bool },
    /// The call with this id is in rows that cannot be understood.
    ParkedElsewhere { id: Text },
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "TurnStanding"))]
pub struct Standing {
    pub status: Status,
    /// The status holds only if none of these runs has been cancelled.
    pub run_ids: Vec<Text>,
}

pub(super) fn standing(tail: &Tail, notes: Option<&RawValue>) -> Standing {
    Standing { status: status(tail, notes), run_ids: tail.run_ids() }
}

/// Nothing runs on the strength of a status, so here damaged notes count as none.
fn status(tail: &Tail, notes: Option<&RawValue>) -> Status {
    let Some(step) = tail.open_step() else {
        let unfinished = Status::Unfinished { has_started: false, has_approved: false };
        return if tail.turn.is_empty() { Status::Finished } else { unfinished };
    };
    if let Err(Error::ParkedElsewhere { id }) = handover::check_readable(step) {
        return Status::ParkedElsewhere { id };
    }
    let claims: Claims = notes.and_then(|notes| serde_json::from_str(notes.get()).ok()).unwrap_or_default();
    let (mut approvals, mut has_approved, mut has_started) = (Vec::new(), false, false);
    let mut is_cut_off = false;
    for progress in step.open_calls() {
        match (plan::inherited(step, progress, &claims), &progress.approval_id) {
            (Verdict::Wait, Some(id)) => approvals.push(PendingApproval::new(id, &progress.call)),
            (Verdict::RunIfClaimed, _) => has_approved = true,
            (Verdict::Settle(Ending::Refused(Refusal::Interrupted, _)), id) => {
                is_cut_off = true;
                has_started |= id.is_some() || progress.is_started;
            }
            _ => {}
        }
    }
    if !approvals.is_empty() {
        Status::Waiting { approvals }
    } else if is_cut_off {
        Status::Unfinished { has_started, has_approved }
    } else {
        Status::Answered { has_approved }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "TurnOpening"))]
pub struct Opening {
    /// How many of the newest entries the reducer needs.
    pub length: usize,
    /// The model calls that the unfinished turn has made.
    pub steps: usize,
    /// What it ran under, if it left notes.
    pub terms: Option<Terms>,
    /// The tools that it was offering, if it parked in rows that say so.
    pub offered: Option<Vec<Text>>,
    /// The run that parked the last step, if one did.
    pub parked_run_id: Option<Text>,
    /// There is nothing to resume, and the first of the entries is the last turn's answer.
    pub is_answered: bool,
    pub standing: Standing,
    /// Some call has no result.
    pub has_open_calls: bool,
    /// Some call has no result, and a resume would give it one without waiting for anybody.
    pub has_calls_to_settle: bool,
}

pub(super) fn opening(tail: &Tail, notes: Option<&RawValue>) -> Result<Opening> {
    if let Some(step) = tail.open_step() {
        handover::check_readable(step)?;
    }
    let terms = if tail.turn.is_empty() { None } else { Notes::read(notes)?.terms_of(tail).cloned() };
    Ok(Opening {
        length: tail.places.len(),
        steps: tail.turn_steps,
        terms,
        offered: tail.steps.all().iter().rev().find_map(|step| step.offered.clone()),
        parked_run_id: tail.steps.all().last().and_then(|step| step.parked_by.as_ref()?.run_id.clone()),
        is_answered: tail.is_answered,
        standing: standing(tail, notes),
        has_open_calls: tail.open_step().is_some(),
        has_calls_to_settle: tail.open_step().is_some_and(|step| {
            step.open_calls().any(|one| !matches!(plan::inherited(step, one, &Claims::default()), Verdict::Wait))
        }),
    })
}
