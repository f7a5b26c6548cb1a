//! Every way in which the two protocols differ. The rest of the turn asks these methods, and never which one it has.

use serde::Deserialize;

use super::plan::Ending;
use crate::rules::conversation::{Call, Format, Outcome, Refusal, Step};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Protocol {
    /// 0.0.0's.
    Classic,
    /// That of PHP and TypeScript 0.11.
    Current,
}

impl Protocol {
    /// The format of a new step.
    pub(super) fn format(self) -> Format {
        match self {
            Self::Classic => Format::Classic,
            Self::Current => Format::Current,
        }
    }

    /// A parked step is answered and finished in the format that it was parked in.
    pub(super) fn format_of(self, step: &Step) -> Format {
        step.parked_in.unwrap_or(self.format())
    }

    /// Whether an approval takes its call's id, the first time that the session uses that id.
    pub(super) fn names_approvals_after_calls(self) -> bool {
        self == Self::Classic
    }

    /// Whether a new prompt first runs the calls that have been approved. Otherwise it closes them.
    pub(super) fn runs_approved_calls_before_a_prompt(self) -> bool {
        self == Self::Current
    }

    /// Whether an empty prompt refuses the calls that nobody has answered. Otherwise the turn stays parked.
    pub(super) fn refuses_unanswered_calls(self) -> bool {
        self == Self::Current
    }

    /// Whether a person is asked about a gated call that can never run: one to a tool that is not offered, or one
    /// that shares its id. Otherwise it is refused at once.
    pub(super) fn parks_every_gated_call(self) -> bool {
        self == Self::Current
    }

    /// Whether the turn goes on when an approved call turns out not to be offered or authorized.
    pub(super) fn outlives_a_refused_approval(self) -> bool {
        self == Self::Current
    }

    /// Whether an approval counts for nothing if its call may have lost its arguments.
    pub(super) fn expires_approvals(self) -> bool {
        self == Self::Current
    }

    /// What the model is told of a call.
    pub(super) fn outcome(self, ending: &Ending, call: &Call) -> Outcome {
        match (ending, self) {
            (Ending::Result(outcome), _) => outcome.clone(),
            (Ending::Refused(Refusal::ModelFailed, _), Self::Classic) => Refusal::ModelFailed.outcome(),
            (Ending::Refused(why, reason), Self::Classic) => why.with_reason(reason.as_ref()),
            (Ending::Refused(why, reason), Self::Current) => why.as_the_other_ports_say_it(&call.name, reason.as_ref()),
        }
    }
}
