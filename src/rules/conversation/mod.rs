//! What a thread's messages mean, whichever runtime wrote them.
//!
//! A *step* is an assistant message, its *calls*, and what became of each: a *request* for a person's
//! approval, that person's *decision*, and the call's *result*. Two row formats store these. `classic` is
//! 0.0.0's, with a row for each result, request and decision. `current` is PHP's and 0.11's, which keeps the
//! requests on the assistant row and puts results and decisions together in batches.
//!
//! - Only this module knows the members of a row. Everything else works on `Message` and `Step`.
//! - Reading never fails, because an application may record any object. A row that could bear on a call and
//!   cannot be understood is `Unreadable`, and no call of its step is ever run.
//! - A value is carried as the text that it came in, so nothing is re-encoded on its way through.

pub mod arguments;
mod classic;
mod current;
mod refusal;
mod row;
mod step;
#[cfg(test)]
mod tests;
pub mod view;

use serde::Deserialize;
use serde_json::value::RawValue;

pub use refusal::Refusal;
pub use step::{Origin, Progress, Step, Steps};

use crate::json::{self, Fields, Text};
use row::Row;

/// One JSON value, as text.
pub type Json = Box<RawValue>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Classic,
    Current,
}

/// A message with its place in the thread.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "ConversationEntry", optional_fields = nullable))]
pub struct Entry {
    pub position: f64,
    #[cfg_attr(test, ts(type = "JsonObject"))]
    pub message: Json,
    pub run_id: Option<Text>,
    pub recorded_at: Text,
    /// A runtime wrote the row, in a thread that can say so.
    pub harness: Option<bool>,
}

impl Entry {
    pub fn id(&self) -> Text {
        crate::rules::thread::entry_id(self.position, self.run_id.as_ref(), &self.recorded_at)
    }

    pub fn read(&self) -> Message {
        Message::read(&self.message)
    }

    pub fn is_marked(&self) -> bool {
        self.harness == Some(true)
    }
}

#[derive(Debug, Clone)]
pub struct Call {
    pub id: Text,
    pub name: Text,
    /// A JSON object, or `None` if the call has none that a tool could be given.
    pub arguments: Option<Json>,
    /// Whatever else the provider put on the call, such as a signature, as an object.
    pub provider_state: Option<Json>,
}

impl Call {
    /// The same id, tool and arguments, in whatever key order.
    pub fn repeats(&self, other: &Self) -> bool {
        let (Some(ours), Some(theirs)) = (&self.arguments, &other.arguments) else { return false };
        self.id == other.id && self.name == other.name && json::is_same_value(ours.get(), theirs.get())
    }

    pub fn arguments_or_empty(&self) -> Json {
        self.arguments.clone().unwrap_or_else(|| row::raw("{}"))
    }

    fn provider_fields(&self) -> Fields {
        Fields::of(self.provider_state.as_deref().map(RawValue::get))
    }
}

/// A person is asked whether a call may run.
#[derive(Debug, Clone)]
pub struct Request {
    pub approval_id: Text,
    /// The call as the person is shown it.
    pub call: Call,
    /// Its writer would have stored arguments that it could not read as none, and it has none.
    pub may_have_lost_arguments: bool,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Decision {
    pub approval_id: Text,
    pub approved: bool,
    pub reason: Option<Text>,
    /// Who gave the answer, in the application's words. It is written and never read.
    #[cfg_attr(test, ts(optional = nullable))]
    pub by: Option<Text>,
}

/// What the model is told of a call.
#[derive(Debug, Clone)]
pub struct Outcome {
    pub text: Text,
    pub failed: bool,
    /// The call may or may not have taken effect.
    pub interrupted: bool,
}

#[derive(Debug, Clone)]
pub struct ToolResult {
    pub call_id: Text,
    pub tool: Option<Text>,
    pub outcome: Outcome,
}

#[derive(Debug, Clone)]
pub struct Assistant {
    pub text: Text,
    pub calls: Vec<Call>,
    /// What the provider needs sent back, such as its reasoning, as an object. It is written and never read.
    pub additional_content: Option<Json>,
    /// Only the current format has them here.
    pub requests: Vec<Request>,
    /// The tools that its run offered, if it parked and says so.
    pub offered: Option<Vec<Text>>,
    /// Some of its calls or requests could not be read.
    pub is_partial: bool,
}

/// What one row adds to the step before it.
#[derive(Debug, Clone)]
pub struct Update {
    pub format: Format,
    pub requests: Vec<Request>,
    pub decisions: Vec<Decision>,
    pub results: Vec<ToolResult>,
    /// The id of a call that its writer was about to run.
    pub started: Option<Text>,
    /// An ungated call that PHP was about to run. It belongs to a later step, which PHP had yet to store, and has
    /// no id. PHP removes the row when it stores that step.
    pub journaled: Option<Call>,
    /// The row says more than this, in a way that could not be read.
    pub is_partial: bool,
}

impl Update {
    fn empty(format: Format) -> Self {
        let (requests, decisions, results) = (Vec::new(), Vec::new(), Vec::new());
        Self { format, requests, decisions, results, started: None, journaled: None, is_partial: false }
    }
}

#[derive(Debug, Clone)]
pub enum Message {
    User,
    Assistant(Assistant),
    Update(Update),
    /// It is about tools, in neither format.
    Unreadable,
    /// A system message, or something of the application's own.
    Other,
}

impl Message {
    pub fn read(message: &RawValue) -> Self {
        let Some(row) = Row::of(message) else { return Self::Unreadable };
        let Some(kind) = row::text(row.r#type) else { return Self::Other };
        let mut update = if kind.is("user") {
            return Self::User;
        } else if kind.is("assistant") {
            return Self::Assistant(current::read_assistant(&row));
        } else if kind.is("tool_approval_request") {
            classic::read_requests(&row)
        } else if kind.is("tool_approval_response") {
            classic::read_decision(&row)
        } else if kind.is("tool_result") && row.tool_results.is_none() {
            classic::read_result(&row)
        } else if kind.is("tool_result") {
            current::read_batch(&row)
        } else if kind.json().starts_with("\"tool_") {
            return Self::Unreadable;
        } else {
            return Self::Other;
        };
        update.is_partial |= current::has_unknown_mark(message, update.format);
        Self::Update(update)
    }

    /// A prompt starts a turn, and an answer with no calls ends one.
    pub fn is_turn_boundary(&self) -> bool {
        match self {
            Self::User => true,
            Self::Assistant(assistant) => assistant.calls.is_empty() && !assistant.is_partial,
            _ => false,
        }
    }
}

/// The writers. Each gives the rows to append, which may be none.
impl Format {
    /// Whether a step's requests are part of its assistant row, and so must be decided before that is written.
    pub fn has_requests_on_assistant(self) -> bool {
        self == Self::Current
    }

    /// Whether the rows have marks, which count only if the entry says that a runtime wrote them.
    pub fn has_marks(self) -> bool {
        self == Self::Current
    }

    /// Whether the results of a step's ungated calls share one row, and so wait for the last of them.
    pub fn batches_results(self) -> bool {
        self == Self::Current
    }

    /// `offered` are the names of the tools that the model could choose from.
    pub fn assistant(self, assistant: &Assistant, offered: &[Text]) -> Json {
        match self {
            Self::Classic => classic::assistant(assistant),
            Self::Current => current::assistant(assistant, offered),
        }
    }

    pub fn requests(self, requests: &[Request]) -> Vec<Json> {
        match self {
            Self::Classic => vec![classic::requests(requests)],
            Self::Current => Vec::new(),
        }
    }

    pub fn decisions(self, decisions: &[Decision]) -> Vec<Json> {
        match self {
            Self::Classic => decisions.iter().map(classic::decision).collect(),
            Self::Current if decisions.is_empty() => Vec::new(),
            Self::Current => vec![current::batch(&[], decisions)],
        }
    }

    /// `step` is the position of the assistant row that made the calls.
    pub fn results(self, results: &[(&Call, &Outcome)], step: f64) -> Vec<Json> {
        match self {
            Self::Classic => results.iter().map(|(call, outcome)| classic::result(call, outcome)).collect(),
            Self::Current if results.is_empty() => Vec::new(),
            Self::Current => vec![current::results(results, step)],
        }
    }

    /// The row that tells other runtimes that a call is about to run, if the format has one.
    pub fn start(self, call: &Call, approval_id: Option<&Text>, step: f64) -> Option<Json> {
        self.has_marks().then(|| current::start(call, approval_id, step))
    }
}

/// A prompt is the same row in both formats.
pub fn prompt(text: &Text, attachments: &[Json]) -> Json {
    if attachments.is_empty() { classic::user(text) } else { current::user_with(attachments, text) }
}

/// The name by which PHP knows an approval that has its call's id. PHP ignores a request whose id an earlier step
/// has used, and some providers reuse their call ids, so this has the position of the step in it.
pub fn php_approval_id(step: f64, call_id: &Text) -> Text {
    Text::new(&format!("node_{step}_")).followed_by(call_id)
}

/// What PHP is shown in place of a started call's result, where the format has no row for a start.
pub fn stand_in(call: &Call) -> Json {
    classic::result(call, &Refusal::Interrupted.outcome())
}
