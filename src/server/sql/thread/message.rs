//! A message as a row. The payload is PHP's view of it; where that is not the whole message, the
//! original goes beside it, as a string that no database reorders or limits in depth.

use serde_json::value::RawValue;

use super::php_view::{self, array, items, member};
use crate::json::{self, Fields, Text};
use crate::{Error, Result};

/// The message that Node recorded.
pub const ORIGINAL: &str = "node_message";

/// Names the member whose text is left out of the original, because PHP's view has it.
const SHARED_TEXT: &str = "node_text";

/// Marks the row of an approval request, which shows PHP a stand-in result for each call that has started.
pub const REQUEST: &str = "node_request";

pub struct Encoded {
    pub kind: &'static str,
    pub payload: Fields,
}

/// `step` is the payload of the assistant row before the message.
pub fn encode(json: &str, step: Option<&Fields>) -> Encoded {
    let mut message = Fields::of(Some(json));
    let (kind, mut payload) = php_view::of(&message, step);
    let shared = if kind == "tool_result" { "result" } else { "content" };
    let text = member(&message, shared)
        .filter(|json| json.starts_with('"') && Some(*json) == shared_text(&payload, shared).as_deref());

    // Most rows are only text, and need no second copy of anything.
    let rest = json
        .strip_prefix(&format!(r#"{{"type":"{kind}","content":"#))
        .zip(text)
        .and_then(|(rest, text)| rest.strip_prefix(text));
    if let Some(text) = text.filter(|_| kind != "tool_result" && matches!(rest, Some("}" | r#","tool_calls":[]}"#))) {
        let mut payload = php_view::object([("content", text)]);
        if rest != Some("}") {
            payload.set(Text::new("tool_calls"), "[]");
        }
        return Encoded { kind, payload };
    }

    if member(&message, "type") == Some(r#""tool_approval_request""#) {
        payload.set(Text::new(REQUEST), "true");
    }
    if text.is_some() {
        message.set(Text::new(shared), "null");
        payload.set(Text::new(SHARED_TEXT), Text::new(shared).json());
    }
    payload.set(Text::new(ORIGINAL), Text::new(&message.to_string()).json());
    Encoded { kind, payload }
}

pub fn decode(kind: &str, payload: &str) -> Result<String> {
    let checked = json::parse::<&RawValue>(payload)?.get();
    if !checked.starts_with('{') && checked != "[]" {
        return Err(Error::unmappable("its payload is not an object"));
    }
    let has = |name: &str| memchr::memmem::find(checked.as_bytes(), name.as_bytes()).is_some();
    if let Some(members) = checked.strip_prefix("{\"").filter(|_| !has(ORIGINAL) && !has("\"class\"")) {
        return Ok([r#"{"type":"#, Text::new(kind).json(), r#",""#, members].concat());
    }

    let mut payload = Fields::of(Some(checked));
    let Some(original) = payload.text(&Text::new(ORIGINAL)).and_then(|original| original.plain()) else {
        if kind == "user" {
            php_view::unwrap_parts(&mut payload);
        }
        let mut message = php_view::object([("type", Text::new(kind).json())]);
        message.extend(payload);
        return Ok(message.to_string());
    };
    if !json::is_object(json::parse(&original)?) {
        return Err(Error::unmappable(format_args!("its {ORIGINAL} is not an object")));
    }
    let mut message = Fields::of(Some(&original));
    if let Some(name) = payload.text(&Text::new(SHARED_TEXT)).and_then(|name| name.plain()) {
        message.set(Text::new(&name), shared_text(&payload, &name).unwrap_or_else(|| "null".into()));
    }
    Ok(message.to_string())
}

fn shared_text(payload: &Fields, name: &str) -> Option<String> {
    match name {
        "result" => member(items(payload, "tool_results").first()?, name).map(str::to_owned),
        _ => member(payload, name).map(str::to_owned),
    }
}

/// Replaces a request row's stand-in for the call that `result` answers, with `stand_in` or with nothing.
/// Says whether the row changed.
pub fn set_stand_in(request: &mut Fields, result: &Fields, stand_in: Option<Fields>) -> bool {
    let mut stand_ins = items(request, "tool_results");
    let before = stand_ins.len();
    stand_ins.retain(|other| other.text(&Text::new("tool_call_id")) != result.text(&Text::new("tool_call_id")));
    let changed = stand_ins.len() < before || stand_in.is_some();
    request.set(Text::new("tool_results"), array(stand_ins.into_iter().chain(stand_in)));
    changed
}
