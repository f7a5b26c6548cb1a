//! The members that a row of either format can have. Each stays raw, so one of the wrong type spoils no other.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Json;
use crate::json::{self, Text};

pub type Member<'a> = Option<&'a RawValue>;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Row<'a> {
    pub r#type: Member<'a>,
    pub content: Member<'a>,
    pub tool_calls: Member<'a>,

    // The classic format.
    pub approvals: Member<'a>,
    pub approval_id: Member<'a>,
    pub approved: Member<'a>,
    pub reason: Member<'a>,
    pub tool_call_id: Member<'a>,
    pub name: Member<'a>,
    pub result: Member<'a>,
    pub failed: Member<'a>,
    pub interrupted: Member<'a>,

    // The current format.
    pub tool_approval_requests: Member<'a>,
    pub tool_approval_responses: Member<'a>,
    pub tool_results: Member<'a>,
    pub harness_tool_names: Member<'a>,
    pub harness_started: Member<'a>,
    pub harness_journal: Member<'a>,
}

impl<'a> Row<'a> {
    pub fn of(message: &'a RawValue) -> Option<Self> {
        object(message)
    }
}

/// serde would also fill a struct from a list, member by member.
pub fn object<'a, T: Deserialize<'a>>(value: &'a RawValue) -> Option<T> {
    json::is_object(value).then(|| serde_json::from_str(value.get()).ok())?
}

/// The items of a list, with `None` for each one that is not such an object.
pub fn objects<'a, T: Deserialize<'a>>(list: Member<'a>) -> Vec<Option<T>> {
    let items = list.and_then(|list| serde_json::from_str::<Vec<&RawValue>>(list.get()).ok());
    items.unwrap_or_default().into_iter().map(object).collect()
}

pub fn text(member: Member) -> Option<Text> {
    Text::from_raw(member?)
}

/// PHP's results need not be strings. Any other value is told to the model as its JSON.
pub fn result_text(member: Member) -> Text {
    text(member).unwrap_or_else(|| Text::new(member.map_or("null", RawValue::get)))
}

pub fn is_true(member: Member) -> bool {
    member.is_some_and(|value| value.get() == "true")
}

pub fn raw(json: &str) -> Json {
    RawValue::from_string(json.to_owned()).expect("the writers make valid JSON")
}

pub fn write(row: &impl Serialize) -> Json {
    serde_json::value::to_raw_value(row).expect("a row has only string keys")
}
