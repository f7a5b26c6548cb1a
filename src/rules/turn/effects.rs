//! What the reducer and its driver say to each other. Each effect names the events that can answer it.

use serde::{Deserialize, Serialize};

use super::Protocol;
use super::handover::LastRun;
use super::notes::{Spending, Terms};
use crate::json::Text;
use crate::rules::conversation::{Call, Entry, Json, Refusal};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "TurnStart"))]
#[expect(clippy::struct_excessive_bools, reason = "they are independent options")]
pub struct Start {
    pub protocol: Protocol,
    pub run_id: Text,
    /// Empty to resume the unfinished turn.
    pub prompt: Text,
    #[serde(default)]
    #[cfg_attr(test, ts(type = "JsonObject[]"))]
    pub attachments: Vec<Json>,
    /// From the thread's last prompt or final answer on.
    pub entries: Vec<Entry>,
    /// Present if they were read, which must have been before `entries` were.
    pub notes: Option<StoredNotes>,
    /// Its `step` and `spent` are ignored.
    pub terms: Terms,
    pub keep: Keep,
    /// The mode's limit on this session's own steps, whatever the budget of the whole tree is.
    pub max_steps: f64,
    /// Whether a step's calls may run together.
    pub parallel: bool,
    /// Whether the model is told of a call to a tool that is not offered. Otherwise the turn fails.
    pub reports_unknown_tools: bool,
    /// A resume leaves unanswered calls waiting, whatever the protocol.
    pub keeps_waiting: bool,
    /// The turn before this prompt was cancelled, so none of its calls may run.
    #[serde(default)]
    pub follows_a_cancel: bool,
    pub last_run: Option<LastRun>,
    /// Whether anyone wants to hear of the calls that are made and how they end.
    #[serde(default)]
    pub is_observed: bool,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct StoredNotes {
    #[cfg_attr(test, ts(type = "JsonValue"))]
    pub payload: Option<Json>,
}

/// What a resume could not find out for itself, and so must be kept in the notes. A turn that parks keeps all of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Keep {
    Nothing,
    /// One write, before the prompt.
    Terms,
    /// A further write for each step.
    TermsAndSpending,
}

/// An event, with the state of the run's ledger. Subagents and cancels change that at any time.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "TurnInput"))]
pub struct Input {
    pub event: Event,
    pub spent: Spending,
    pub cancel_reason: Option<Text>,
    /// Why the budget allows no further step.
    pub exhaustion: Option<Text>,
    /// The process is shutting down. Nothing more is to start, and another worker must be able to go on.
    pub is_paused: bool,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "TurnEvent"))]
pub enum Event {
    Began,
    /// The write was made. For an append, these say where each row went.
    Written(Vec<Stamp>),
    /// The write's condition did not hold, and nothing was written.
    Refused,
    /// `added` is null if the entry that was last is no longer in the thread.
    Read {
        notes: Option<StoredNotes>,
        added: Option<Vec<Entry>>,
    },
    Recalled(Vec<Entry>),
    /// The names of the tools that are offered.
    ToolsOpened(Vec<Text>),
    ModelAnswered(Response),
    /// The driver has stopped waiting for the model. The input says why.
    ModelAbandoned,
    /// `index` is the one that `RunTools` gave the call.
    ToolEnded {
        index: usize,
        end: ToolEnd,
    },
    /// The effect threw. The reducer may ask for one last write of the notes.
    Threw,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "EntryStamp"))]
pub struct Stamp {
    pub position: f64,
    pub run_id: Option<Text>,
    pub recorded_at: Text,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "ModelResponse"))]
pub struct Response {
    pub text: Text,
    pub calls: Vec<ResponseCall>,
    pub finish_reason: Text,
    #[cfg_attr(test, ts(type = "JsonObject | null"))]
    pub additional_content: Option<Json>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ResponseCall {
    pub id: Text,
    pub name: Text,
    #[cfg_attr(test, ts(type = "JsonValue"))]
    pub arguments: Json,
    #[cfg_attr(test, ts(type = "JsonObject"))]
    pub provider_state: Json,
    pub gate: Gate,
    /// Why its arguments do not fit the tool's parameters.
    pub problem: Option<Text>,
}

/// Whether the mode wants a person's approval for a call.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Gate {
    None,
    Closed,
    /// It does, but the tool policy allows the tool.
    Waived,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum ToolEnd {
    Returned(Text),
    /// What the model is told of the error.
    Threw(Text),
    /// The driver has stopped waiting for it.
    Interrupted,
    /// It did not run, and unless the protocol says otherwise the turn fails.
    NotOffered,
    /// The same, because the call policy refused it.
    Unauthorized,
    /// It did not run, because the tool policy has stopped waiving its approval.
    Revoked,
    /// It did not run, because its arguments do not fit the tool's parameters.
    Invalid(Text),
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "TurnOutput"))]
pub struct Output {
    /// What the last event has made true. Empty unless the turn is observed.
    pub notices: Vec<Notice>,
    pub effect: Effect,
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "is", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "TurnNotice"))]
pub enum Notice {
    /// The step that has this call is stored.
    Made { call: ToolRun },
    /// `text` is what the model is told. A call that is refused because its turn is failing has no such notice.
    Ended { call: ToolRun, text: Text, failed: bool, refusal: Option<Refusal> },
}

#[derive(Debug, Serialize)]
#[serde(tag = "do", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "TurnEffect"))]
pub enum Effect {
    /// `Written` or `Refused`.
    Append {
        if_last: Text,
        #[cfg_attr(test, ts(type = "JsonObject[]"))]
        rows: Vec<Json>,
        marked: bool,
        /// The rows are requests. Where PHP can see them they are marked in any format, so that a later read
        /// shows whether the thread keeps marks.
        parks: bool,
        /// The driver may answer `Written` ahead of the write, with the stamps that it expects. It must then make the
        /// write before any effect but `OpenTools`, `AskModel` or another append, and if that is refused, go back to
        /// a copy of the reducer as it is now.
        may_defer: bool,
    },
    /// `Written` or `Refused`.
    SaveNotes {
        if_revision: u64,
        #[cfg_attr(test, ts(type = "JsonObject"))]
        notes: Json,
    },
    /// Shows PHP this result until the call's own is stored. `Written` or `Refused`.
    ShowStandIn {
        if_last: Text,
        #[cfg_attr(test, ts(type = "JsonObject"))]
        result: Json,
    },
    /// Reads the notes if asked to, and only then the entries after the one with this id. `Read`.
    Read {
        with_notes: bool,
        after: Text,
    },
    /// Hands over the whole thread, which a session needs once. `Recalled`.
    Recall,
    /// `ToolsOpened`.
    OpenTools,
    /// `ModelAnswered` or `ModelAbandoned`.
    AskModel,
    /// Starts these calls, which may be none, and waits for any running call to end. `ToolEnded`.
    RunTools {
        calls: Vec<ToolRun>,
    },
    Park {
        text: Text,
        approvals: Vec<PendingApproval>,
    },
    Finish {
        text: Text,
        finish_reason: Text,
        stopped_because: Option<Text>,
    },
    Fail {
        failure: Failure,
    },
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ToolRun {
    pub index: usize,
    pub id: Text,
    pub name: Text,
    #[cfg_attr(test, ts(type = "JsonObject"))]
    pub arguments: Json,
    /// A person is, or has been, asked about it.
    pub is_gated: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "WaitingCall"))]
pub struct PendingApproval {
    pub id: Text,
    pub tool_call_id: Text,
    pub tool: Text,
    #[cfg_attr(test, ts(type = "JsonObject"))]
    pub arguments: Json,
}

impl PendingApproval {
    pub(super) fn new(id: &Text, call: &Call) -> Self {
        Self {
            id: id.clone(),
            tool_call_id: call.id.clone(),
            tool: call.name.clone(),
            arguments: call.arguments_or_empty(),
        }
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "why", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "TurnFailure"))]
pub enum Failure {
    UnknownTool {
        name: Text,
    },
    ModelFailed {
        finish_reason: Text,
    },
    /// The error that an effect threw, or that a tool was refused with. The driver has it.
    Thrown,
    /// Another worker has taken the turn on.
    Overtaken,
    /// The entries that the turn followed are gone.
    Cleared,
    /// The run has left the turn for another worker to finish.
    Paused,
}
