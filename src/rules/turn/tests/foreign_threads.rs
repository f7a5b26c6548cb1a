//! Threads that no run of this runtime would write: other ports, and applications, can record anything.

use fastrand::Rng;
use serde_json::{Value, json};

use super::items;
use crate::json::Text;
use crate::rules::conversation::{Entry, Steps};
use crate::rules::turn::handover;
use crate::rules::turn::notes::Claims;
use crate::rules::turn::plan::{self, Verdict};
use crate::testing::{for_each_seed, pick};

/// Few ids and arguments, so that calls collide and repeat.
const IDS: [&str; 3] = ["a", "b", "c"];

fn random_call(rng: &mut Rng) -> Value {
    let arguments = if rng.u8(..20) == 0 { json!([]) } else { json!({ "order": rng.u8(..2) }) };
    json!({ "id": pick(rng, &IDS), "name": pick(rng, &["lookup", "refund"]), "arguments": arguments })
}

fn random_assistant(rng: &mut Rng) -> Value {
    let calls: Vec<_> = (0..rng.usize(..4)).map(|_| random_call(rng)).collect();
    json!({ "type": "assistant", "content": "", "tool_calls": calls })
}

fn shown(call: &Value) -> Value {
    json!({ "id": call["id"], "tool": call["name"], "arguments": call["arguments"] })
}

fn request_for(calls: &[Value]) -> Value {
    json!({ "type": "tool_approval_request", "approvals": calls.iter().map(shown).collect::<Vec<_>>() })
}

fn random_thread(rng: &mut Rng) -> Vec<Value> {
    let mut assistant = random_assistant(rng);
    let mut thread = vec![assistant.clone()];
    for _ in 0..rng.usize(..8) {
        let id = pick(rng, &IDS);
        thread.push(match rng.u8(..24) {
            0 => json!({ "type": "user", "content": "stop" }),
            1 => json!({ "type": "tool_result", "tool_results": [], "harness_started": id }),
            2 => request_for(&[random_call(rng)]),
            3 => pick(rng, &[json!({}), json!({ "type": 7 }), json!({ "type": "system" })]),
            4 => {
                assistant = random_assistant(rng);
                assistant.clone()
            }
            5..7 => json!({ "type": "tool_result", "tool_call_id": id, "result": "r" }),
            7..12 => request_for(items(&assistant["tool_calls"])),
            _ => json!({ "type": "tool_approval_response", "approval_id": id, "approved": rng.bool() }),
        });
    }
    thread
}

#[test]
fn a_call_may_run_only_if_its_first_answer_after_the_request_approves() {
    for_each_seed(2000, "calls that may run", |rng| {
        let (thread, started) = (random_thread(rng), pick(rng, &["a", "none"]));
        let entries: Value =
            thread.iter().map(|one| json!({ "position": 1, "message": one, "recordedAt": "" })).collect();
        let steps = Steps::of(&serde_json::from_str::<Vec<Entry>>(&entries.to_string()).unwrap());
        let step = steps.all().last().unwrap();
        if handover::check_readable(step).is_err() {
            return 0;
        }
        let claims = Claims { started: vec![Text::new(started)], closed: Vec::new() };
        let may_run =
            step.open_calls().filter(|one| matches!(plan::inherited(step, one, &claims), Verdict::RunIfClaimed));

        let rows = &thread[thread.iter().rposition(|message| message["type"] == "assistant").unwrap()..];
        let mut count = 0;
        for call in may_run.map(|progress| &progress.call) {
            let call = json!({ "id": call.id.plain(), "name": call.name.plain(), "arguments": call.arguments });
            let id = &call["id"];
            let mut since_request = rows.iter().skip_while(|row| !items(&row["approvals"]).contains(&shown(&call)));
            let first_answer = since_request.find(|row| row["approval_id"] == *id);
            let forbids_it =
                |row: &Value| row["type"] == "user" || row["tool_call_id"] == *id || !row["harness_started"].is_null();
            assert!(first_answer.is_some_and(|answer| answer["approved"] == true));
            assert!(id != started && !rows.iter().any(forbids_it));
            count += 1;
        }
        count
    });
}
