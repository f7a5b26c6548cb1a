//! Seeded property tests, through the same JSON questions that the runtime asks.

mod interleavings;
mod threads;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::rules::Answer;
use crate::{Error, Result};

/// Few ids and arguments, so that calls collide and repeat.
const IDS: [&str; 3] = ["a", "b", "c"];
const OFFERED: [&str; 2] = ["lookup", "refund"];
const GATED: &str = "refund";

fn ask(question: &Value) -> Result<Value> {
    let Answer::Json(answer) = super::decide(&question.to_string())? else { panic!("an answer in pages") };
    serde_json::from_str(&answer).map_err(Error::invalid)
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().expect("a list")
}

fn random_call(rng: &mut Rng) -> Value {
    let name = if rng.u8(..20) == 0 { "missing" } else { pick(rng, &OFFERED) };
    let arguments = if rng.u8(..20) == 0 { json!([]) } else { json!({ "order": rng.u8(..2) }) };
    json!({ "id": pick(rng, &IDS), "name": name, "arguments": arguments })
}

fn random_assistant(rng: &mut Rng) -> Value {
    let calls: Vec<_> = (0..rng.usize(..4)).map(|_| random_call(rng)).collect();
    json!({ "type": "assistant", "content": "", "tool_calls": calls })
}

fn request_for(calls: &[Value]) -> Value {
    let shown = |call: &Value| json!({ "id": call["id"], "tool": call["name"], "arguments": call["arguments"] });
    json!({ "type": "tool_approval_request", "approvals": calls.iter().map(shown).collect::<Vec<_>>() })
}

fn response_to(id: &str, approved: bool) -> Value {
    json!({ "type": "tool_approval_response", "approval_id": id, "approved": approved, "reason": null })
}
