//! The step that a run is working on: how far this worker has taken each call, and what each needs next.

use super::Protocol;
use super::effects::{ToolEnd, ToolRun};
use super::notes::Claims;
use super::plan::{self, Ending, Verdict};
use crate::json::Text;
use crate::rules::conversation::{Call, Format, Outcome, Progress, Refusal, Request, Step};

#[derive(Debug, Clone)]
pub enum Stage {
    /// An earlier run left it open. Answers and claims can still arrive, so it is judged afresh each time.
    Inherited,
    /// This worker's claim to start it is stored.
    Claimed,
    /// Nothing more has to be stored before it runs.
    Ready,
    Running,
    /// It needs a person's approval.
    Gated,
    /// It has a result, which is not stored yet.
    Ended(Ending),
    Stored,
}

#[derive(Debug, Clone)]
pub struct Slot {
    pub call: Call,
    pub approval_id: Option<Text>,
    pub stage: Stage,
    /// Observers have been told how it ended.
    pub is_reported: bool,
}

/// What a run allows of the calls that have not started.
#[derive(Debug, Clone, Copy)]
pub struct Allowance {
    /// No call may start or wait, and this is the reason.
    pub halt: Option<Refusal>,
    /// No call that an earlier run parked may go on waiting, and this is the reason.
    pub unanswered: Option<Refusal>,
    /// No call may start. An approved one is left as it is, for the next run.
    pub is_paused: bool,
    pub parallel: bool,
}

/// The calls that need each thing, by index. The reducer sees to them in the order of these fields.
#[derive(Debug, Default)]
pub struct Needs {
    /// Approved calls that will not run. Another worker could start one, until it is claimed as closed.
    pub close: Vec<usize>,
    pub store: Vec<(usize, Ending)>,
    pub claim: Vec<usize>,
    pub announce: Vec<usize>,
    pub run: Vec<usize>,
    pub is_running: bool,
    pub wait: Vec<usize>,
}

#[derive(Debug, Clone)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts about the step")]
pub struct Work {
    /// Its index among the steps that the reducer knows.
    pub step: usize,
    pub format: Format,
    protocol: Protocol,
    pub slots: Vec<Slot>,
    /// The thread has its requests, or it never had any.
    pub is_requested: bool,
    /// A call has failed the turn, so no other may start.
    pub is_abandoned: bool,
    /// Results for one id pair with their calls by order, so such calls never run together.
    has_shared_ids: bool,
    /// A runtime that records no starts may have begun its approved calls.
    may_hide_a_start: bool,
}

impl Work {
    pub fn inherit(index: usize, step: &Step, protocol: Protocol, may_hide_a_start: bool) -> Self {
        let stages = step.calls.iter().map(|one| if one.outcome.is_some() { Stage::Stored } else { Stage::Inherited });
        Self { is_requested: true, may_hide_a_start, ..Self::new(index, step, protocol, stages) }
    }

    /// For a step that is not stored yet, and so has no index.
    pub fn plan(step: &Step, protocol: Protocol, verdicts: Vec<Verdict>) -> Self {
        let stage = |verdict| match verdict {
            Verdict::Run => Stage::Ready,
            Verdict::Wait | Verdict::RunIfClaimed => Stage::Gated,
            Verdict::Settle(ending) => Stage::Ended(ending),
        };
        Self::new(0, step, protocol, verdicts.into_iter().map(stage))
    }

    fn new(index: usize, step: &Step, protocol: Protocol, stages: impl Iterator<Item = Stage>) -> Self {
        let slots = step.calls.iter().zip(stages).map(|(progress, stage)| Slot {
            call: progress.call.clone(),
            approval_id: progress.approval_id.clone(),
            stage,
            is_reported: false,
        });
        Self {
            step: index,
            format: protocol.format_of(step),
            protocol,
            slots: slots.collect(),
            is_requested: false,
            is_abandoned: false,
            has_shared_ids: step.calls.iter().any(|progress| progress.shares_id),
            may_hide_a_start: false,
        }
    }

    pub fn describe(&self, index: usize) -> ToolRun {
        let Slot { call, approval_id, stage, .. } = &self.slots[index];
        let is_gated = approval_id.is_some() || matches!(stage, Stage::Gated);
        ToolRun { index, id: call.id.clone(), name: call.name.clone(), arguments: call.arguments_or_empty(), is_gated }
    }

    pub fn has_open_calls(&self) -> bool {
        self.slots.iter().any(|slot| !matches!(slot.stage, Stage::Stored))
    }

    pub fn has_unnamed_approvals(&self) -> bool {
        self.slots.iter().any(|slot| matches!(slot.stage, Stage::Gated) && slot.approval_id.is_none())
    }

    pub fn requests(&self) -> Vec<Request> {
        let gated = self.slots.iter().filter(|slot| matches!(slot.stage, Stage::Gated));
        let request = |slot: &Slot| {
            let approval_id = slot.approval_id.clone()?;
            Some(Request { approval_id, call: slot.call.clone(), may_have_lost_arguments: false })
        };
        gated.filter_map(request).collect()
    }

    pub fn approval_ids<'a>(&'a self, indexes: &'a [usize]) -> impl Iterator<Item = Text> + 'a {
        indexes.iter().filter_map(|index| self.slots[*index].approval_id.clone())
    }

    pub fn move_to(&mut self, indexes: &[usize], stage: &Stage) {
        for index in indexes {
            self.slots[*index].stage = stage.clone();
        }
    }

    /// A call that already has a result keeps it, so a tool that ends after it was given up on changes nothing.
    pub fn end(&mut self, index: usize, end: ToolEnd) {
        let Some(slot) = self.slots.get_mut(index).filter(|slot| matches!(slot.stage, Stage::Running)) else { return };
        let is_forgiven = slot.approval_id.is_some() && self.protocol.outlives_a_refused_approval();
        self.is_abandoned |= matches!(end, ToolEnd::NotOffered | ToolEnd::Unauthorized) && !is_forgiven;
        slot.stage = Stage::Ended(match end {
            ToolEnd::Returned(text) => Ending::Result(Outcome { text, failed: false, interrupted: false }),
            ToolEnd::Threw(text) => Ending::Result(Outcome { text, failed: true, interrupted: false }),
            ToolEnd::Interrupted => Refusal::Interrupted.into(),
            ToolEnd::NotOffered => Refusal::UnknownTool.into(),
            ToolEnd::Unauthorized => Refusal::Unauthorized.into(),
            ToolEnd::Invalid(problem) => Ending::Refused(Refusal::InvalidArguments, Some(problem)),
            ToolEnd::Revoked => Refusal::Revoked.into(),
        });
    }

    /// `step` is this step as the thread has it.
    pub fn needs(&self, step: &Step, claims: &Claims, allowance: Allowance) -> Needs {
        let mut needs = Needs::default();
        for (index, slot) in self.slots.iter().enumerate() {
            needs.is_running |= matches!(slot.stage, Stage::Running);
            let Some(verdict) = self.verdict(slot, step, step.calls.get(index), claims) else { continue };

            let is_one_at_a_time = !allowance.parallel || self.has_shared_ids;
            let is_busy =
                needs.is_running || [&needs.claim, &needs.announce, &needs.run].iter().any(|calls| !calls.is_empty());
            if is_one_at_a_time && is_busy {
                break;
            }
            let unanswered = allowance.unanswered.filter(|_| matches!(slot.stage, Stage::Inherited));
            match (verdict, allowance.halt) {
                (Verdict::Settle(ending), _) => needs.store.push((index, ending)),
                (Verdict::RunIfClaimed, Some(why)) => {
                    needs.close.push(index);
                    needs.store.push((index, why.into()));
                }
                (_, Some(why)) => needs.store.push((index, why.into())),
                (Verdict::RunIfClaimed, None) if allowance.is_paused => {}
                (Verdict::Run, None) if allowance.is_paused => needs.store.push((index, Refusal::Abandoned.into())),
                (Verdict::RunIfClaimed, None) => needs.claim.push(index),
                (Verdict::Run, None) if matches!(slot.stage, Stage::Claimed) => needs.announce.push(index),
                (Verdict::Run, None) => needs.run.push(index),
                // Nobody could answer, since readers take a step that a message has followed to be over.
                (Verdict::Wait, None) if step.is_closed => needs.store.push((index, Refusal::Superseded.into())),
                (Verdict::Wait, None) => match unanswered {
                    Some(why) => needs.store.push((index, why.into())),
                    None => needs.wait.push(index),
                },
            }
        }
        // In a format with one row for all the ungated results, nothing is stored until the last of them is known.
        let is_unfinished =
            |slot: &Slot| matches!(slot.stage, Stage::Ready | Stage::Running) && slot.approval_id.is_none();
        let has_more_to_come = needs.is_running || !needs.run.is_empty();
        if self.format.batches_results() && has_more_to_come && self.slots.iter().any(is_unfinished) {
            (needs.close, needs.store) = (Vec::new(), Vec::new());
        }
        needs
    }

    /// `None` for a call that is running, or whose result is stored.
    fn verdict(&self, slot: &Slot, step: &Step, progress: Option<&Progress>, claims: &Claims) -> Option<Verdict> {
        let has_its_request = |one: &Progress| one.approval_id.is_some() && !step.may_have_another_calls_request(one);
        let is_shown_to_people = self.is_requested && progress.is_some_and(has_its_request);
        Some(match (&slot.stage, progress) {
            (Stage::Stored | Stage::Running, _) => return None,
            (Stage::Ended(ending), _) => Verdict::Settle(ending.clone()),
            // The claim is this worker's and it has not begun, so a revocation is still in time.
            (Stage::Claimed, Some(Progress { decision: Some(denial), .. })) if !denial.approved => plan::deny(denial),
            (Stage::Claimed | Stage::Ready, _) => Verdict::Run,
            (Stage::Gated, _) if !is_shown_to_people => Verdict::Wait,
            (Stage::Gated | Stage::Inherited, None) => Verdict::Wait,
            (Stage::Gated | Stage::Inherited, Some(progress)) => match plan::inherited(step, progress, claims) {
                _ if self.may_hide_a_start && (progress.is_approved() || progress.is_revoked) => {
                    plan::refuse(Refusal::Interrupted)
                }
                Verdict::RunIfClaimed if progress.may_have_lost_arguments && self.protocol.expires_approvals() => {
                    plan::refuse(Refusal::Expired)
                }
                verdict => verdict,
            },
        })
    }
}
