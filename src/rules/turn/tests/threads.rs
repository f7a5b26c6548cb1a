//! Threads that no run of this runtime would write: other ports, and applications, can record anything.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{IDS, ask, items, pick, random_assistant, random_call, request_for, response_to};
use crate::Error;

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
            _ => response_to(id, rng.bool()),
        });
    }
    thread
}

#[test]
fn a_call_is_planned_to_run_only_if_its_first_answer_after_the_request_approves() {
    let (mut runs, mut refused_threads) = (0, 0);
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let (thread, started) = (random_thread(rng), pick(rng, &["a", "none"]));
        let plan = match ask(&json!({ "takeOver": { "messages": thread, "started": [started], "hasPrompt": false } })) {
            Ok(plan) => plan,
            Err(error) => {
                assert!(matches!(error, Error::ParkedElsewhere { .. }), "seed {seed}: {error}");
                refused_threads += 1;
                continue;
            }
        };
        let step = &thread[thread.iter().rposition(|message| message["type"] == "assistant").unwrap()..];
        for action in items(&plan["actions"]).iter().filter(|action| action["verdict"] == "run") {
            let (call, id) = (&action["call"], &action["call"]["id"]);
            let shown = &request_for(std::slice::from_ref(call))["approvals"][0];
            let shows_it = |message: &Value| message["approvals"].as_array().is_some_and(|all| all.contains(shown));
            let mut since_request = step.iter().skip_while(|message| !shows_it(message));
            let first_answer = since_request.find(|message| message["approval_id"] == *id);
            let forbids_it = |message: &Value| {
                message["type"] == "user" || message["tool_call_id"] == *id || !message["harness_started"].is_null()
            };
            assert!(first_answer.is_some_and(|answer| answer["approved"] == true), "seed {seed}");
            assert!(id != started && action["approved"] == true && !step.iter().any(forbids_it), "seed {seed}");
            runs += 1;
        }
    }
    assert!(runs > 10 && refused_threads > 10, "{runs} runs, {refused_threads} refused threads");
}

#[test]
fn narrowing_allows_exactly_the_names_that_every_list_allows() {
    let allows = |list: &Value, name: &str| items(list).iter().any(|listed| listed == name || listed == "*");
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let lists: Vec<Value> = (0..rng.usize(1..4))
            .map(|_| (0..rng.usize(..4)).map(|_| pick(rng, &["a", "b", "c", "*"])).collect())
            .collect();
        let narrowed = ask(&json!({ "narrow": { "lists": lists } })).unwrap();
        for name in ["a", "b", "c", "unlisted"] {
            assert_eq!(allows(&narrowed, name), lists.iter().all(|list| allows(list, name)), "seed {seed}");
        }
    }
}
