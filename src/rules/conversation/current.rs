//! The rows of PHP and of TypeScript 0.11: requests on the assistant row, results and decisions in batches.
//!
//! A member named `harness_*` is a *mark*, in which a runtime leaves a note for whoever resumes the step.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::row::{self, Member, Row};
use super::{Assistant, Call, Decision, Format, Json, Outcome, Refusal, Request, ToolResult, Update};
use super::{arguments, classic};
use crate::json::{self, Fields, Text};

/// The marks on a batch that are read here, or that only describe results which the batch itself holds.
const KNOWN_MARKS: [&str; 7] = [
    "harness_started",
    "harness_journal",
    "harness_answers_step",
    "harness_superseded",
    "harness_ended_by_start",
    "harness_replaced",
    "harness_replaced_step",
];

/// What PHP stores as the result of a call that may have run.
const INTERRUPTED_IN_PHP: &str = "Tool call was interrupted, it may have run";

/// An item of any of a row's lists.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Item<'a> {
    id: Member<'a>,
    name: Member<'a>,
    arguments: Member<'a>,
    arguments_format: Member<'a>,
    args: Member<'a>,
    harness_call: Member<'a>,
    result_id: Member<'a>,
    tool_call_id: Member<'a>,
    tool_name: Member<'a>,
    result: Member<'a>,
    approval_id: Member<'a>,
    approved: Member<'a>,
    reason: Member<'a>,
}

/// A classic assistant row is one of these with fewer members, so this reads both.
pub fn read_assistant(row: &Row) -> Assistant {
    let has_requests = !row::objects::<Item>(row.tool_approval_requests).is_empty();
    let read_call = |item: Item| {
        let arguments = match item.arguments {
            Some(given) if json::is_object(given) && !has_requests => Some(given.to_owned()),
            // PHP may keep the arguments as a string of JSON, and those of a parked call have yet to be run.
            Some(given) => arguments::read(given),
            // 0.0.0 kept the arguments only in its row of requests.
            None => has_requests.then(|| row::raw("{}")),
        };
        let provider_state = item.result_id.map(|id| row::raw(&format!(r#"{{"resultId":{}}}"#, id.get())));
        Some(Call { id: row::text(item.id)?, name: row::text(item.name)?, arguments, provider_state })
    };
    let (calls, has_bad_call) = read_list(row.tool_calls, read_call);

    // A request names only an id. If several calls have that id, its requests go to them in order.
    let mut unclaimed: Vec<&Call> = calls.iter().collect();
    let read_request = |item: Item| {
        let call_id = row::text(item.tool_call_id)?;
        let call = unclaimed.remove(unclaimed.iter().position(|call| call.id == call_id)?).clone();
        // PHP notes which tool the person was asked about. A call to any other is not what they answered.
        if let Some(binding) = item.harness_call {
            row::text(row::object::<Item>(binding)?.tool_name).filter(|shown| *shown == call.name)?;
        }
        let is_empty = call.arguments.as_ref().is_some_and(|arguments| arguments.get() == "{}");
        let may_have_lost_arguments = is_empty && item.arguments_format.is_none_or(|format| format.get() != "1");
        Some(Request { approval_id: row::text(item.approval_id)?, call, may_have_lost_arguments })
    };
    let (requests, has_bad_request) = read_list(row.tool_approval_requests, read_request);
    let text = row::text(row.content).unwrap_or_else(|| Text::new(""));
    let offered = row.harness_tool_names.and_then(|names| serde_json::from_str(names.get()).ok());
    Assistant { text, calls, additional_content: None, requests, offered, is_partial: has_bad_call || has_bad_request }
}

pub fn read_batch(row: &Row) -> Update {
    let read_result = |item: Item| {
        // These rows have no flags, so only its words show that a result is for an interrupted call.
        let text = row::result_text(item.result);
        let interrupted = text == Refusal::Interrupted.outcome().text || text.is(INTERRUPTED_IN_PHP);
        let outcome = Outcome { text, failed: interrupted, interrupted };
        Some(ToolResult { call_id: row::text(item.tool_call_id)?, tool: row::text(item.tool_name), outcome })
    };
    let read_decision = |item: Item| classic::decision_from(item.approval_id, item.approved, item.reason);
    let (results, has_bad_result) = read_list(row.tool_results, read_result);
    let (decisions, has_bad_decision) = read_list(row.tool_approval_responses, read_decision);

    // Believing a start can only keep a call from running, so it counts whoever wrote it. One that does not name
    // its call must not be taken for no start.
    let start_mark = row.harness_started;
    let started = start_mark.and_then(|mark| row::text(row::object::<Item>(mark)?.tool_call_id));
    let is_partial = has_bad_result || has_bad_decision || (start_mark.is_some() && started.is_none());
    let journaled = row.harness_journal.and_then(read_journal);
    Update { format: Format::Current, requests: Vec::new(), decisions, results, started, journaled, is_partial }
}

fn read_journal(mark: &RawValue) -> Option<Call> {
    let item: Item = row::object(mark)?;
    let arguments = item.args.and_then(arguments::read);
    Some(Call { id: Text::new(""), name: row::text(item.tool_name)?, arguments, provider_state: None })
}

/// The items that could be read, and whether there were others.
fn read_list<'a, T>(list: Member<'a>, read: impl FnMut(Item<'a>) -> Option<T>) -> (Vec<T>, bool) {
    let items = row::objects(list);
    let count = items.len();
    let readable: Vec<T> = items.into_iter().flatten().filter_map(read).collect();
    let has_others = readable.len() < count;
    (readable, has_others)
}

pub fn has_unknown_mark(message: &RawValue, format: Format) -> bool {
    const PREFIX: &str = "\"harness_";
    let is_known = |name: &Text| format.has_marks() && KNOWN_MARKS.iter().any(|mark| name.is(mark));
    message.get().contains(PREFIX)
        && Fields::of(Some(message.get())).names().any(|name| name.json().starts_with(PREFIX) && !is_known(name))
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "user")]
struct UserRow<'a> {
    content: &'a Text,
    additional_content: Vec<&'a Json>,
    additional_attributes: Json,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "assistant")]
struct AssistantRow<'a> {
    content: &'a Text,
    tool_calls: Vec<CallItem<'a>>,
    additional_content: Json,
    tool_approval_requests: Vec<RequestItem<'a>>,
    /// Without it, PHP resumes a parked step with only the approved tools.
    #[serde(skip_serializing_if = "Option::is_none")]
    harness_tool_names: Option<&'a [Text]>,
}

/// The provider's state that this format keeps, under the names that a client gives it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct ProviderState<'a> {
    result_id: Member<'a>,
    reasoning_id: Member<'a>,
    reasoning_summary: Member<'a>,
}

impl<'a> ProviderState<'a> {
    fn of(call: &'a Call) -> Self {
        call.provider_state.as_deref().and_then(row::object).unwrap_or_default()
    }
}

#[derive(Serialize)]
struct CallItem<'a> {
    id: &'a Text,
    name: &'a Text,
    arguments: Json,
    result_id: Member<'a>,
    reasoning_id: Member<'a>,
    reasoning_summary: Member<'a>,
}

#[derive(Serialize)]
struct RequestItem<'a> {
    approval_id: &'a Text,
    tool_call_id: &'a Text,
    /// Says that empty arguments are really empty, and not ones that an earlier release lost.
    arguments_format: u8,
}

#[derive(Default, Serialize)]
#[serde(tag = "type", rename = "tool_result")]
struct BatchRow<'a> {
    tool_results: Vec<ResultItem<'a>>,
    tool_approval_responses: Vec<DecisionItem<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    harness_started: Option<StartMark<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    harness_answers_step: Option<StepMark>,
}

#[derive(Serialize)]
struct ResultItem<'a> {
    tool_call_id: &'a Text,
    tool_name: &'a Text,
    args: Json,
    result: &'a Text,
    tool_call_result_id: Member<'a>,
    artifacts: [(); 0],
}

#[derive(Serialize)]
struct DecisionItem<'a> {
    approval_id: &'a Text,
    approved: bool,
    reason: Option<&'a Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<&'a Text>,
}

#[derive(Serialize)]
struct StartMark<'a> {
    tool_call_id: &'a Text,
    tool_name: &'a Text,
    approval_id: Option<&'a Text>,
}

#[derive(Serialize)]
struct StepMark {
    position: u64,
}

/// The prompt is repeated as the last part, because that is how PHP's message keeps it.
pub fn user_with(attachments: &[Json], prompt: &Text) -> Json {
    let text_part = row::raw(&format!(r#"{{"text":{}}}"#, prompt.json()));
    let additional_content = attachments.iter().chain([&text_part]).collect();
    row::write(&UserRow { content: prompt, additional_content, additional_attributes: row::raw("{}") })
}

pub fn assistant(assistant: &Assistant, offered: &[Text]) -> Json {
    let calls = assistant.calls.iter().map(|call| {
        let ProviderState { result_id, reasoning_id, reasoning_summary } = ProviderState::of(call);
        let arguments = call.arguments_or_empty();
        CallItem { id: &call.id, name: &call.name, arguments, result_id, reasoning_id, reasoning_summary }
    });
    let requests = assistant.requests.iter().map(|Request { approval_id, call, .. }| RequestItem {
        approval_id,
        tool_call_id: &call.id,
        arguments_format: 1,
    });
    row::write(&AssistantRow {
        content: &assistant.text,
        tool_calls: calls.collect(),
        additional_content: assistant.additional_content.clone().unwrap_or_else(|| row::raw("{}")),
        tool_approval_requests: requests.collect(),
        harness_tool_names: (!assistant.requests.is_empty()).then_some(offered),
    })
}

pub fn results(results: &[(&Call, &Outcome)], step: f64) -> Json {
    let harness_answers_step = Some(StepMark { position: step as u64 });
    row::write(&BatchRow { harness_answers_step, ..batch_row(results, &[]) })
}

pub fn batch(results: &[(&Call, &Outcome)], decisions: &[Decision]) -> Json {
    row::write(&batch_row(results, decisions))
}

fn batch_row<'a>(results: &[(&'a Call, &'a Outcome)], decisions: &'a [Decision]) -> BatchRow<'a> {
    let results = results.iter().map(|(call, outcome)| ResultItem {
        tool_call_id: &call.id,
        tool_name: &call.name,
        args: call.arguments_or_empty(),
        result: &outcome.text,
        tool_call_result_id: ProviderState::of(call).result_id,
        artifacts: [],
    });
    let decisions = decisions.iter().map(|Decision { approval_id, approved, reason, by }| DecisionItem {
        approval_id,
        approved: *approved,
        reason: reason.as_ref(),
        by: by.as_ref(),
    });
    BatchRow { tool_results: results.collect(), tool_approval_responses: decisions.collect(), ..BatchRow::default() }
}

pub fn start(call: &Call, approval_id: Option<&Text>, step: f64) -> Json {
    row::write(&BatchRow {
        harness_started: Some(StartMark { tool_call_id: &call.id, tool_name: &call.name, approval_id }),
        harness_answers_step: Some(StepMark { position: step as u64 }),
        ..BatchRow::default()
    })
}
