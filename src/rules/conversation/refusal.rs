//! Why a call has no result of its own, and what the model is told instead.

use serde::Serialize;

use super::Outcome;
use crate::json::Text;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Refusal {
    Denied,
    /// The turn was resumed before anyone had answered.
    Unanswered,
    /// It is approved with no arguments, by a release that also stored lost arguments in that way.
    Expired,
    /// The tool policy waived its approval, and had stopped doing so when the call came to run.
    Revoked,
    /// It may have started, so it is never run again.
    Interrupted,
    /// The conversation moved on first.
    Superseded,
    /// Its step ended before its turn came.
    Abandoned,
    UnknownTool,
    BadArguments,
    /// The arguments do not fit the tool's parameters.
    InvalidArguments,
    /// One answer could not say which of two calls it meant.
    SharedId,
    ModelFailed,
    /// The model reached its output limit, so the arguments may be incomplete.
    CutShort,
    Unauthorized,
    Cancelled,
}

impl Refusal {
    pub fn outcome(self) -> Outcome {
        self.outcome_saying(Text::new(self.explanation()))
    }

    pub fn with_reason(self, reason: Option<&Text>) -> Outcome {
        let mut outcome = self.outcome();
        if let Some(reason) = reason.filter(|reason| !reason.is("")) {
            outcome.text = outcome.text.followed_by(&Text::new(" Reason: ")).followed_by(reason);
        }
        outcome
    }

    /// PHP and TypeScript 0.11 fix some of these texts, and programs written for them compare those exactly.
    pub fn as_the_other_ports_say_it(self, tool: &Text, reason: Option<&Text>) -> Outcome {
        let around =
            |before, middle: &Text, after| Text::new(before).followed_by(middle).followed_by(&Text::new(after));
        self.outcome_saying(match (self, reason) {
            (Self::Denied, Some(reason)) if !reason.is("") => reason.clone(),
            (Self::Denied, _) => Text::new("User denied tool execution"),
            (Self::Unanswered, _) => Text::new("No approval response provided"),
            (Self::Superseded, _) => Text::new("Tool call was not run because a later step replaced it"),
            (Self::Revoked, _) => {
                Text::new("Not run: this call needs approval, and the tool policy no longer allows it.")
            }
            (Self::UnknownTool, None) => around("Not run: ", tool, " is not available to this run."),
            (Self::BadArguments, _) => around("Not run: the arguments for ", tool, " are not a JSON object."),
            (Self::Unauthorized, _) => around("Not run: this call to ", tool, " is not authorized."),
            (Self::ModelFailed, Some(finish)) => around("Not run: model step failed (", finish, ")."),
            _ => return self.with_reason(reason),
        })
    }

    fn outcome_saying(self, text: Text) -> Outcome {
        Outcome { text, failed: true, interrupted: self == Self::Interrupted }
    }

    fn explanation(self) -> &'static str {
        match self {
            Self::Denied => "The call was denied and did not run.",
            Self::Unanswered => "The call did not run: nobody approved it.",
            Self::Expired => {
                "The call did not run: its arguments may have been lost before it was approved. Make it again if it is needed."
            }
            Self::Revoked => "The call did not run: it needs approval, and the tool policy has stopped waiving that.",
            Self::Interrupted => {
                "The call was interrupted and its outcome is unknown: it may or may not have taken effect. It was not run again."
            }
            Self::Superseded => "The call did not run: a new message arrived first.",
            Self::Abandoned => "The call did not run: its step ended first.",
            Self::UnknownTool => "The call did not run: that tool is not available.",
            Self::BadArguments => "The call did not run: its arguments must be a JSON object.",
            Self::InvalidArguments => "The call did not run: its arguments do not fit the tool's parameters.",
            Self::SharedId => "The call did not run: it needs approval, and shares its id with another call.",
            Self::ModelFailed => "The call did not run: the response that made it ended in an error.",
            Self::CutShort => "The call did not run: the response that made it was cut short by its length limit.",
            Self::Unauthorized => "The call did not run: it is not authorized.",
            Self::Cancelled => "The call did not run: the run was cancelled.",
        }
    }
}
