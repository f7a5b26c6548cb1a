//! A message as PHP should read it: one of its four types, with only members that its mapper accepts.

use serde_json::value::RawValue;

use crate::json::{self, Fields, Text};
use crate::rules::conversation::{Refusal, php_approval_id};
use crate::storage::server::php_safe;

/// With the levels round it, this stays inside the 31 that MariaDB's JSON columns hold.
const MAX_DEPTH: usize = 24;

/// What PHP's `trim` removes.
const BLANKS: [char; 6] = [' ', '\t', '\n', '\r', '\0', '\x0b'];

const VALUE_OBJECTS: &str = r"Prism\Prism\ValueObjects\Media\";

/// The content of the user row that stands for a message of the application's own type.
const PLACEHOLDER: &str = r#""[The application recorded a note here.]""#;

/// What tells PHP that a call has started, and which step a row belongs to.
const STEP_MARKS: [&str; 2] = ["harness_started", "harness_answers_step"];

/// Builds an object from JSON texts.
pub fn object<const N: usize>(members: [(&str, &str); N]) -> Fields {
    let mut fields = Fields::default();
    for (name, json) in members {
        fields.set(Text::new(name), json);
    }
    fields
}

pub fn array(items: impl IntoIterator<Item = Fields>) -> String {
    format!("[{}]", items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(","))
}

pub fn member<'a>(fields: &'a Fields, name: &str) -> Option<&'a str> {
    fields.get(&Text::new(name)).filter(|json| *json != "null")
}

/// The objects in a list.
pub fn items(fields: &Fields, name: &str) -> Vec<Fields> {
    let listed = member(fields, name).and_then(|json| serde_json::from_str::<Vec<&RawValue>>(json).ok());
    listed
        .unwrap_or_default()
        .into_iter()
        .filter(|item| json::is_object(item))
        .map(|item| Fields::of(Some(item.get())))
        .collect()
}

/// The member as a string, since PHP throws when it casts an array to one.
fn text_or(fields: &Fields, name: &str, absent: &str) -> String {
    match member(fields, name) {
        Some(json) if json.starts_with('"') => json.to_owned(),
        Some(json) => Text::new(json).json().to_owned(),
        None => absent.to_owned(),
    }
}

fn text(fields: &Fields, name: &str) -> String {
    text_or(fields, name, r#""""#)
}

/// The member if it is an object or list that any of the databases can hold and PHP will not instantiate.
fn structure<'a>(fields: &'a Fields, name: &str) -> Option<&'a str> {
    member(fields, name).filter(|json| {
        json.starts_with(['{', '[']) && !json::exceeds_depth(json, MAX_DEPTH) && !json.contains("__prism_")
    })
}

/// `step` is the payload of the last assistant row, and `previous` the type of the last row of all.
pub fn of(message: &Fields, step: Option<&Fields>, previous: &str) -> (&'static str, Fields) {
    let has_calls = || step.is_some_and(|step| !items(step, "tool_calls").is_empty());
    let content = || text(message, "content");
    match member(message, "type").or_else(|| member(message, "role")).map(|json| json.trim_matches('"')) {
        Some("system") => ("system", object([("content", &content())])),
        Some("user") => {
            let attributes = structure(message, "additional_attributes").unwrap_or("[]");
            (
                "user",
                object([
                    ("content", &content()),
                    ("additional_content", &parts(message)),
                    ("additional_attributes", attributes),
                ]),
            )
        }
        Some("assistant") => ("assistant", assistant(message)),
        Some("tool_result") if member(message, "tool_call_id").is_some() => {
            results(vec![result(message, step)], Vec::new())
        }
        Some("tool_result") => batch(message, step),
        Some("tool_approval_response") => results(Vec::new(), vec![response(message, step)]),
        // An empty row leaves a parked step parked, and PHP merges it with the step's results.
        Some("tool_approval_request") => results(Vec::new(), Vec::new()),
        _ if previous == "tool_result" || (previous == "assistant" && has_calls()) => results(Vec::new(), Vec::new()),
        // Anywhere else PHP would send it by itself, and providers refuse an empty message.
        _ => ("user", object([("content", PLACEHOLDER)])),
    }
}

fn assistant(message: &Fields) -> Fields {
    let request = |given: &Fields| {
        let has_arguments_as_sent = member(given, "arguments_format") == Some("1");
        request(&text(given, "approval_id"), &text(given, "tool_call_id"), has_arguments_as_sent)
    };
    let mut payload = object([
        ("content", &text(message, "content")),
        ("tool_calls", &array(items(message, "tool_calls").iter().map(call))),
        ("additional_content", structure(message, "additional_content").unwrap_or("{}")),
        ("tool_approval_requests", &array(items(message, "tool_approval_requests").iter().map(request))),
    ]);
    // Without it, PHP resumes a parked step with only the tools that it asks about.
    if let Some(names) = structure(message, "harness_tool_names") {
        payload.set(Text::new("harness_tool_names"), names);
    }
    payload
}

/// Prism once stored arguments that it could not parse as one string under `raw` or `input`. It now refuses to run an
/// approved call of that shape, unless `arguments_format` says that the arguments are as the model sent them.
fn request(approval_id: &str, call_id: &str, has_arguments_as_sent: bool) -> Fields {
    let mut request = object([("approval_id", approval_id), ("tool_call_id", call_id)]);
    if has_arguments_as_sent {
        request.set(Text::new("arguments_format"), "1");
    }
    request
}

/// A release that does not know the mark of a start would run the call again. So the same row says that the call was
/// interrupted, and PHP's replay puts the real result in that one's place. A release that knows the mark skips the row.
fn stand_in(message: &Fields) -> Option<Fields> {
    let mut entry = Fields::of(Some(structure(message, "harness_started")?));
    member(&entry, "tool_call_id")?;
    entry.set(Text::new("result"), Refusal::Interrupted.outcome().text.json());
    Some(entry)
}

fn batch(message: &Fields, step: Option<&Fields>) -> (&'static str, Fields) {
    let (kind, mut payload) = results(
        items(message, "tool_results").iter().chain(&stand_in(message)).map(|entry| result(entry, step)).collect(),
        items(message, "tool_approval_responses").iter().map(|entry| response(entry, step)).collect(),
    );
    for name in STEP_MARKS {
        if let Some(mark) = structure(message, name) {
            payload.set(Text::new(name), mark);
        }
    }
    (kind, payload)
}

fn results(results: Vec<Fields>, responses: Vec<Fields>) -> (&'static str, Fields) {
    ("tool_result", object([("tool_results", &array(results)), ("tool_approval_responses", &array(responses))]))
}

/// A classic row has the provider's state under the names that the client gave it.
fn call(call: &Fields) -> Fields {
    let summary = structure(call, "reasoning_summary").or_else(|| structure(call, "reasoningSummary"));
    object([
        ("id", &text(call, "id")),
        ("name", &text(call, "name")),
        ("arguments", &arguments(call)),
        ("result_id", &result_id(call)),
        ("reasoning_id", &text_or(call, "reasoning_id", &text_or(call, "reasoningId", "null"))),
        ("reasoning_summary", summary.unwrap_or("null")),
    ])
}

fn result_id(call: &Fields) -> String {
    text_or(call, "result_id", &text_or(call, "resultId", "null"))
}

/// PHP also takes arguments as a string of JSON, which is how deep ones get past the column's limit.
fn arguments(call: &Fields) -> String {
    match member(call, "arguments") {
        Some(json) if json.starts_with('{') => {
            structure(call, "arguments").map_or_else(|| text(call, "arguments"), str::to_owned)
        }
        Some(json) => decodable_object(json).unwrap_or_else(|| "{}".into()),
        None => "{}".into(),
    }
}

/// A string that holds a JSON object, as PHP can decode it. Nothing has looked inside the string before.
fn decodable_object(string: &str) -> Option<String> {
    let inner = php_safe::payload(&serde_json::from_str::<String>(string).ok()?).ok()?;
    json::parse::<&RawValue>(&inner).is_ok_and(json::is_object).then(|| Text::new(&inner).json().to_owned())
}

pub fn result(result: &Fields, step: Option<&Fields>) -> Fields {
    let id = text(result, "tool_call_id");
    let asked = step.and_then(|step| items(step, "tool_calls").into_iter().find(|call| text(call, "id") == id));
    let args = structure(result, "args").or_else(|| structure(asked.as_ref()?, "arguments"));
    object([
        ("tool_call_id", &id),
        ("tool_name", &text_or(result, "tool_name", &text(result, "name"))),
        ("args", args.unwrap_or("{}")),
        ("result", &structure(result, "result").map_or_else(|| text_or(result, "result", "null"), str::to_owned)),
        (
            "tool_call_result_id",
            &text_or(result, "tool_call_result_id", &asked.as_ref().map_or("null".into(), result_id)),
        ),
        ("artifacts", "[]"),
    ])
}

fn response(response: &Fields, step: Option<&Fields>) -> Fields {
    // Node names an approval by its call where it can, and PHP always by its request.
    let id = text(response, "approval_id");
    let requests = step.map(|step| items(step, "tool_approval_requests")).unwrap_or_default();
    let request = requests.iter().find(|request| text(request, "tool_call_id") == id);
    let approved = if member(response, "approved") == Some("true") { "true" } else { "false" };
    object([
        ("approval_id", &request.map_or(id, |request| text(request, "approval_id"))),
        ("approved", approved),
        ("reason", &text_or(response, "reason", "null")),
    ])
}

/// PHP keeps a step's approval requests on its assistant row, which is at `position`.
pub fn add_requests(step: &mut Fields, position: i64, request: &Fields) {
    let (mut calls, mut requests) = (items(step, "tool_calls"), items(step, "tool_approval_requests"));
    for approval in items(request, "approvals") {
        let id = text_or(&approval, "tool_call_id", &text(&approval, "id"));
        let is_new = requests.iter().all(|request| text(request, "tool_call_id") != id);
        let was_shown = |call: &&mut Fields| text(call, "id") == id && text(call, "name") == text(&approval, "tool");
        let Some(call) = calls.iter_mut().find(was_shown).filter(|_| is_new) else { continue };
        // 0.0.0 kept the arguments only in the request.
        if member(&approval, "arguments").is_some() {
            call.set(Text::new("arguments"), arguments(&approval));
        }
        let own_id = member(&approval, "tool_call_id").map(|_| text(&approval, "id"));
        let after_call = || Some(php_approval_id(position as f64, &serde_json::from_str(&id).ok()?).json().to_owned());
        let Some(approval_id) = own_id.or_else(after_call) else { continue };
        requests.push(self::request(&approval_id, &id, true));
    }
    step.extend(object([("tool_calls", &array(calls)), ("tool_approval_requests", &array(requests))]));
}

/// A user message's attachments, each wrapped with its class. PHP adds the trailing text itself, throws
/// on a part that has no content, and would read a path from its own disk, so those are left out.
fn parts(message: &Fields) -> String {
    let mut parts = items(message, "additional_content");
    parts.pop_if(|last| member(last, "kind").is_none() && member(last, "text") == member(message, "content"));
    let wrap = |part: Fields| {
        let (class, content): (_, &[_]) = match member(&part, "kind").map(|json| json.trim_matches('"')) {
            None | Some("text") => ("Text", &["text"]),
            Some("image") => ("Image", &["file_id", "url", "base64"]),
            Some("audio") => ("Audio", &["file_id", "url", "base64"]),
            Some("video") => ("Video", &["file_id", "url", "base64"]),
            Some("document") => ("Document", &["file_id", "url", "base64"]),
            Some(_) => return None,
        };
        let filled = |name: &&&str| {
            let text = part.text(&Text::new(name)).and_then(|text| text.plain());
            text.is_some_and(|text| !text.trim_matches(BLANKS).is_empty())
        };
        content.iter().find(filled)?;
        let mut data = Fields::default();
        for name in content.iter().chain(&["kind", "mime_type", "filename", "document_title"]).filter(filled) {
            data.set(Text::new(name), text(&part, name));
        }
        Some(object([("class", Text::new(&format!("{VALUE_OBJECTS}{class}")).json()), ("data", &data.to_string())]))
    };
    array(parts.into_iter().filter_map(wrap))
}

/// The reverse of `parts`, for a row that PHP wrote.
pub fn unwrap_parts(payload: &mut Fields) {
    let wrapped = items(payload, "additional_content");
    if !wrapped.is_empty() {
        let bare = wrapped
            .into_iter()
            .map(|part| member(&part, "data").map_or_else(|| part.clone(), |data| Fields::of(Some(data))));
        let parts = array(bare.chain([object([("text", &text(payload, "content"))])]));
        payload.set(Text::new("additional_content"), parts);
    }
}
