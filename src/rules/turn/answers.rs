//! Judges people's answers against the thread. The first answer to a request counts, and repeating it does nothing.

use serde::Serialize;

use super::notes::Claims;
use super::plan::{self, Verdict};
use super::tail::Tail;
use super::{Window, handover};
use crate::Result;
use crate::json::Text;
use crate::rules::conversation::{Decision, Format, Json, Refusal, Step, Steps};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Answered {
    /// The judgement holds only for the thread as it was read, so these must directly follow `if_last`.
    #[cfg_attr(test, ts(type = "JsonObject[]"))]
    pub rows: Vec<Json>,
    pub if_last: Text,
    pub marked: bool,
    /// Those of the turn that the answers are for.
    pub run_ids: Vec<Text>,
    /// For each answer, why it is refused, or null.
    pub refusals: Vec<Option<&'static str>>,
}

/// `None` if an answer is for a request that may be older than the window.
pub(super) fn judge(window: &Window, decisions: Vec<Decision>) -> Result<Option<Answered>> {
    let Some(tail) = Tail::within(window) else { return Ok(None) };
    let (mut waiting, mut format) = (Vec::new(), Format::Classic);
    if let Some(step) = tail.open_step() {
        handover::check_readable(step)?;
        let open =
            step.open_calls().filter(|one| matches!(plan::inherited(step, one, &Claims::default()), Verdict::Wait));
        waiting = open.filter_map(|progress| progress.approval_id.as_ref()).collect();
        format = step.parked_in.unwrap_or(format);
    }

    let mut steps = None;
    let (mut accepted, mut refusals) = (Vec::<Decision>::new(), Vec::new());
    for decision in decisions {
        let id = &decision.approval_id;
        let first = if let Some(first) = accepted.iter().find(|other| other.approval_id == *id) {
            Some(first.approved)
        } else if waiting.contains(&id) {
            accepted.push(decision.clone());
            Some(decision.approved)
        } else {
            let steps: &Steps = steps.get_or_insert_with(|| Steps::of(&window.entries));
            let mut calls = steps.all().iter().flat_map(|step: &Step| &step.calls);
            match calls.rfind(|progress| progress.approval_id.as_ref() == Some(id)) {
                Some(progress) => progress.decision.as_ref().map(|first| first.approved),
                None if window.is_whole => None,
                None => return Ok(None),
            }
        };
        refusals.push(match first {
            Some(approved) if approved == decision.approved => None,
            Some(_) => Some("it already has the opposite answer"),
            None => Some("no call with that id is waiting"),
        });
    }
    if tail.open_step().is_some_and(Step::is_ambiguous) {
        for decision in accepted.iter_mut().filter(|decision| decision.approved) {
            (decision.approved, decision.reason) = (false, Some(Refusal::SharedId.outcome().text));
        }
    }
    let rows = format.decisions(&accepted);
    Ok(Some(Answered { rows, if_last: tail.last_id(), marked: format.has_marks(), run_ids: tail.run_ids(), refusals }))
}
