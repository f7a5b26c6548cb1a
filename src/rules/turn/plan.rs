//! What may happen to each call of a step. In both tables below, the first row that applies decides.

use super::Protocol;
use super::effects::Gate;
use super::notes::Claims;
use crate::json::Text;
use crate::rules::conversation::{Call, Decision, Format, Outcome, Progress, Refusal, Step};

#[derive(Debug, Clone)]
pub enum Verdict {
    /// It needs no approval.
    Run,
    /// It is approved, and runs if this worker is the one to claim it.
    RunIfClaimed,
    /// It waits for a person.
    Wait,
    /// It does not run, and this is its result.
    Settle(Ending),
}

/// What became of a call. The protocol puts a refusal into words.
#[derive(Debug, Clone)]
pub enum Ending {
    Result(Outcome),
    /// The text is a person's reason, or whatever else there is to add.
    Refused(Refusal, Option<Text>),
}

impl From<Refusal> for Ending {
    fn from(why: Refusal) -> Self {
        Self::Refused(why, None)
    }
}

pub fn refuse(why: Refusal) -> Verdict {
    Verdict::Settle(why.into())
}

pub fn deny(denial: &Decision) -> Verdict {
    Verdict::Settle(Ending::Refused(Refusal::Denied, denial.reason.clone()))
}

/// For a call that an earlier run left without a result.
pub fn inherited(step: &Step, progress: &Progress, claims: &Claims) -> Verdict {
    let is_among = |ids: &[Text]| progress.approval_id.as_ref().is_some_and(|id| ids.contains(id));
    let is_gated = progress.approval_id.is_some();
    let was_approved = progress.is_approved() || progress.is_revoked;
    match &progress.decision {
        _ if progress.is_started => refuse(Refusal::Interrupted),
        // A classic request is written only between calls, so none of the step's other calls was running.
        _ if !is_gated && step.parked_in == Some(Format::Classic) => refuse(Refusal::Abandoned),
        _ if !is_gated || step.may_have_another_calls_request(progress) => refuse(Refusal::Interrupted),
        Some(_) if was_approved && is_among(&claims.started) => refuse(Refusal::Interrupted),
        _ if progress.shares_id && !step.is_ambiguous() => refuse(Refusal::SharedId),
        Some(denial) if !denial.approved => deny(denial),
        Some(_) if step.is_ambiguous() => refuse(Refusal::SharedId),
        Some(_) if progress.call.arguments.is_none() => refuse(Refusal::BadArguments),
        Some(_) if is_among(&claims.closed) => refuse(Refusal::Abandoned),
        Some(_) => Verdict::RunIfClaimed,
        None => Verdict::Wait,
    }
}

/// How the model's response ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Finish {
    Complete,
    CutShort,
    Failed(Text),
}

impl Finish {
    pub fn of(reason: &Text) -> Self {
        if reason.is("error") || reason.is("unknown") {
            Self::Failed(reason.clone())
        } else if reason.is("length") {
            Self::CutShort
        } else {
            Self::Complete
        }
    }
}

/// What the driver has found out about a call.
pub struct Checks {
    pub gate: Gate,
    pub problem: Option<Text>,
}

/// What a turn may do, and what it already knows.
pub struct Authority<'a> {
    pub protocol: Protocol,
    pub offered: &'a [Text],
    /// For each call of the step.
    pub checks: &'a [Checks],
    pub reports_unknown_tools: bool,
    /// The steps so far, with those of the turn that a new prompt closed.
    pub earlier: &'a [Step],
    /// A new prompt ends the force of earlier decisions, though not of an interruption.
    pub has_prompt: bool,
}

impl Authority<'_> {
    /// A model may repeat a call that it has just been stopped at, and means the same call. Once another step has
    /// come between, the world may have changed, and it means a new one.
    fn outcome_for_repeat(&self, call: &Call) -> Option<&Outcome> {
        self.earlier.last()?.calls.iter().rev().filter(|previous| previous.call.repeats(call)).find_map(|previous| {
            let was_decided = previous.approval_id.is_some() && !self.has_prompt;
            previous.outcome.as_ref().filter(|outcome| outcome.interrupted || was_decided)
        })
    }

    /// A tool that needed a person in an earlier step still does, since the mode may have been lost.
    /// So does an id, until a new prompt: some providers number their calls afresh for each one.
    fn needs_approval(&self, index: usize, call: &Call) -> bool {
        let resembles = |earlier: &Call| earlier.name == call.name || earlier.id == call.id && !self.has_prompt;
        let mut earlier = self.earlier.iter().flat_map(|step| &step.calls);
        match self.checks[index].gate {
            Gate::Closed => true,
            Gate::Waived => false,
            Gate::None => earlier.any(|one| one.approval_id.is_some() && resembles(&one.call)),
        }
    }

    /// What lets the model correct a name.
    fn list_of_tools(&self) -> Text {
        let names: Vec<_> = self.offered.iter().filter_map(Text::plain).collect();
        Text::new(&if names.is_empty() {
            "No tool is.".to_owned()
        } else {
            format!("The tools are {}.", names.join(", "))
        })
    }

    /// The first call to a tool that is not offered, if the step ends there.
    pub fn first_unknown(&self, step: &Step) -> Option<usize> {
        if self.reports_unknown_tools {
            return None;
        }
        step.calls.iter().enumerate().position(|(index, Progress { call, .. })| {
            let parks = self.protocol.parks_every_gated_call() && self.needs_approval(index, call);
            !(parks || self.offered.contains(&call.name) || self.outcome_for_repeat(call).is_some())
        })
    }
}

/// For each of the calls that the model has just made.
pub fn fresh(step: &Step, finish: &Finish, authority: &Authority) -> Vec<Verdict> {
    if let Finish::Failed(reason) = finish {
        return vec![Verdict::Settle(Ending::Refused(Refusal::ModelFailed, Some(reason.clone()))); step.calls.len()];
    }
    let first_unknown = authority.first_unknown(step);
    let decide =
        |(index, Progress { call, shares_id, .. }): (usize, &Progress)| match authority.outcome_for_repeat(call) {
            Some(outcome) => Verdict::Settle(Ending::Result(outcome.clone())),
            None if *finish == Finish::CutShort => refuse(Refusal::CutShort),
            None if first_unknown == Some(index) => refuse(Refusal::UnknownTool),
            None if first_unknown.is_some_and(|unknown| unknown < index) => refuse(Refusal::Abandoned),
            None if authority.reports_unknown_tools && !authority.offered.contains(&call.name) => {
                Verdict::Settle(Ending::Refused(Refusal::UnknownTool, Some(authority.list_of_tools())))
            }
            None if call.arguments.is_none() => refuse(Refusal::BadArguments),
            None if authority.checks[index].problem.is_some() => {
                Verdict::Settle(Ending::Refused(Refusal::InvalidArguments, authority.checks[index].problem.clone()))
            }
            None if !authority.needs_approval(index, call) => Verdict::Run,
            None if *shares_id && !authority.protocol.parks_every_gated_call() => refuse(Refusal::SharedId),
            None if first_unknown.is_some() => refuse(Refusal::Abandoned),
            None => Verdict::Wait,
        };
    step.calls.iter().enumerate().map(decide).collect()
}
