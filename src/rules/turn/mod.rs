//! The agent runtime's decisions. `Reducer` makes those of a running turn, and `decide` answers the questions
//! that can be asked of a thread from outside one.

mod answers;
mod approval_ids;
mod effects;
mod handover;
mod notes;
mod plan;
mod protocol;
mod reducer;
mod status;
mod tail;
#[cfg(test)]
mod tests;
mod truncation;
mod work;

use serde::{Deserialize, Serialize};

pub use answers::Answered;
pub use effects::{Event, Input, Output, Start};
pub use protocol::Protocol;
pub use reducer::Reducer;
pub use status::{Opening, Standing};
pub use truncation::Truncation;

use super::Answer;
use super::conversation::{Decision, Entry, Json, arguments, view};
use crate::json::Text;
use crate::{Error, Result};
use tail::Tail;

/// The newest entries of a thread. A question that needs older ones is answered with null.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Window {
    pub entries: Vec<Entry>,
    /// There are no older ones.
    pub is_whole: bool,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Question {
    /// What a `send` finds, before it writes anything.
    Opening {
        window: Window,
        #[cfg_attr(test, ts(type = "JsonValue"))]
        notes: Option<Json>,
    },
    Status {
        window: Window,
        #[cfg_attr(test, ts(type = "JsonValue"))]
        notes: Option<Json>,
    },
    /// Which of these answers to store, and which to refuse.
    Answers { window: Window, decisions: Vec<Decision> },
    /// What removing the entries after a position takes.
    Truncation {
        window: Window,
        after: f64,
        #[cfg_attr(test, ts(type = "JsonValue"))]
        notes: Option<Json>,
    },
    /// The model's view of each of these runs of messages.
    Views {
        protocol: Protocol,
        #[cfg_attr(test, ts(type = "JsonObject[][]"))]
        runs: Vec<Vec<Json>>,
    },
    /// A call's arguments as an object, or null if no tool could be given them.
    Arguments {
        #[cfg_attr(test, ts(type = "JsonValue"))]
        given: Json,
    },
    /// The tool names that every list allows, where `*` allows all.
    Narrow { lists: Vec<Vec<Text>> },
}

pub fn decide(question: &str) -> Result<Answer> {
    match serde_json::from_str(question).map_err(Error::invalid)? {
        Question::Opening { window, notes } => {
            let opening = Tail::within(&window).map(|tail| status::opening(&tail, notes.as_deref()));
            answer(&opening.transpose()?)
        }
        Question::Status { window, notes } => {
            answer(&Tail::within(&window).map(|tail| status::standing(&tail, notes.as_deref())))
        }
        Question::Answers { window, decisions } => answer(&answers::judge(&window, decisions)?),
        Question::Truncation { window, after, notes } => answer(&truncation::plan(&window, after, notes.as_deref())?),
        Question::Views { protocol, runs } => {
            answer(&runs.iter().map(|messages| view::of(messages, protocol.format())).collect::<Vec<_>>())
        }
        Question::Arguments { given } => answer(&arguments::read(&given)),
        Question::Narrow { lists } => answer(&lists.into_iter().reduce(narrow).unwrap_or_default()),
    }
}

fn answer(value: &impl Serialize) -> Result<Answer> {
    serde_json::to_string(value).map(Answer::Json).map_err(Error::invalid)
}

fn narrow(ceiling: Vec<Text>, asked: Vec<Text>) -> Vec<Text> {
    let allows_all = |names: &[Text]| names.iter().any(|name| name.is("*"));
    if allows_all(&asked) {
        return ceiling;
    }
    let is_open = allows_all(&ceiling);
    asked.into_iter().filter(|name| is_open || ceiling.contains(name)).collect()
}
