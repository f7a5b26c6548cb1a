//! Plays turns against the rules, with answers, prompts, lost modes and crashes between any two writes.
//! What a person said and what ran are kept apart from the thread, so the rules are not their own judge.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use serde_json::{Value, json};

use super::{GATED, IDS, OFFERED, ask, items, pick, random_assistant, request_for, response_to};
use crate::Error;

struct Crash;
type Survived<T = ()> = Result<T, Crash>;

/// The index of an assistant message, and the id of one of its calls.
type CallKey = (usize, String);

#[derive(Default)]
struct World {
    rng: Rng,
    may_crash: bool,
    thread: Vec<Value>,
    started: HashSet<CallKey>,
    shown: HashMap<CallKey, Value>,
    answers: HashMap<CallKey, bool>,
    gated_runs: HashSet<CallKey>,
    crashes: usize,
}

impl World {
    fn step(&self) -> usize {
        self.thread.iter().rposition(|message| message["type"] == "assistant").unwrap_or(0)
    }

    fn key(&self, call: &Value) -> CallKey {
        (self.step(), call["id"].as_str().unwrap().to_owned())
    }

    fn unfinished_turn(&self) -> Vec<Value> {
        let ends_turn = |message: &Value| message["type"] == "user" || message["tool_calls"] == json!([]);
        self.thread[self.thread.iter().rposition(ends_turn).map_or(0, |end| end + 1)..].to_vec()
    }

    fn has_result(&self, id: &str) -> bool {
        self.thread[self.step()..].iter().any(|message| message["tool_call_id"] == id)
    }

    fn maybe_crash(&mut self) -> Survived {
        if self.may_crash && self.rng.u8(..12) == 0 { Err(Crash) } else { Ok(()) }
    }

    fn write(&mut self, messages: impl IntoIterator<Item = Value>) -> Survived {
        self.maybe_crash()?;
        self.thread.extend(messages);
        Ok(())
    }

    fn answer(&mut self) {
        let (id, approved) = (pick(&mut self.rng, &IDS), self.rng.u8(..3) > 0);
        let key = (self.step(), id.to_owned());
        let is_waiting = self.shown.contains_key(&key) && !self.answers.contains_key(&key) && !self.has_result(id);
        let latest = self.shown.keys().filter(|key| key.1 == id).max();
        let is_repeat = latest.and_then(|key| self.answers.get(key)) == Some(&approved);

        match ask(&json!({ "approval": { "messages": self.thread, "id": id, "approved": approved } })) {
            Ok(is_new) if is_new == true => {
                assert!(is_waiting, "an answer was taken for a call that was not waiting");
                self.answers.insert(key, approved);
                self.thread.push(response_to(id, approved));
            }
            Ok(_) => assert!(is_repeat, "an answer was dropped"),
            Err(error) => assert!(matches!(error, Error::ApprovalNotPending { .. }) && !is_waiting && !is_repeat),
        }
    }

    fn run_tool(&mut self, call: &Value) {
        let key = self.key(call);
        if call["name"] == GATED || self.shown.contains_key(&key) {
            assert_eq!(self.answers.get(&key), Some(&true), "{call} ran without approval");
            assert_eq!(self.shown.get(&key), Some(call), "what ran is not what was approved");
            assert!(self.gated_runs.insert(key), "{call} ran twice");
        }
        assert!(call["arguments"].is_object());
    }

    /// Returns whether calls are left waiting.
    fn carry_out(&mut self, plan: &Value) -> Survived<bool> {
        for action in items(&plan["actions"]) {
            if action["approved"] == true {
                self.maybe_crash()?;
                self.started.insert(self.key(&action["call"]));
            }
            if action["verdict"] == "run" {
                self.maybe_crash()?;
                self.run_tool(&action["call"]);
            }
            self.write([result_of(action)])?;
        }
        Ok(!items(&plan["waiting"]).is_empty())
    }

    fn send(&mut self, has_prompt: bool) -> Survived {
        let mut messages = self.unfinished_turn();
        let started: Vec<_> = self.started.iter().filter(|key| key.0 == self.step()).map(|key| &key.1).collect();
        let question = json!({ "takeOver": { "messages": messages, "started": started, "hasPrompt": has_prompt } });
        let plan = ask(&question).unwrap();
        if has_prompt {
            assert!(items(&plan["waiting"]).is_empty());
            assert!(items(&plan["actions"]).iter().all(|action| action["verdict"] == "refuse"));
            messages.extend(items(&plan["actions"]).iter().map(result_of));
            self.write(items(&plan["actions"]).iter().map(result_of).chain([json!({ "type": "user" })]))?;
        } else if self.carry_out(&plan)? {
            return Ok(());
        } else {
            messages = self.unfinished_turn();
        }

        // The mode is sometimes lost, and then the thread alone must keep the gate.
        let was_asked = |message: &Value| {
            message["approvals"].as_array().is_some_and(|shown| shown.iter().any(|call| call["tool"] == GATED))
        };
        let gated = if messages.iter().any(was_asked) && self.rng.bool() { vec![] } else { vec![GATED] };
        for _ in 0..3 {
            let assistant = random_assistant(&mut self.rng);
            self.write([assistant.clone()])?;
            let plan = ask(&json!({ "step": {
                "messages": messages, "hasPrompt": has_prompt, "assistant": assistant, "offered": OFFERED, "gated": gated,
                "finishReason": if self.rng.u8(..20) == 0 { "error" } else { "tool_calls" },
            } }))
            .unwrap();
            if self.carry_out(&plan)? {
                self.write([request_for(items(&plan["waiting"]))])?;
                for call in items(&plan["waiting"]) {
                    self.shown.insert(self.key(call), call.clone());
                }
                break;
            }
            if items(&assistant["tool_calls"]).is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn play(seed: u64, may_crash: bool) -> Self {
        let mut world = Self { rng: Rng::with_seed(seed), may_crash, ..Self::default() };
        for _ in 0..40 {
            match world.rng.u8(..10) {
                0..6 => world.answer(),
                kind => world.crashes += usize::from(world.send(kind == 9).is_err()),
            }
        }
        world
    }
}

fn result_of(action: &Value) -> Value {
    let interrupted = action["why"] == "interrupted" || action["interrupted"] == true;
    json!({ "type": "tool_result", "tool_call_id": action["call"]["id"], "result": "r", "interrupted": interrupted })
}

#[test]
fn a_gated_call_runs_only_as_approved_and_at_most_once() {
    let worlds: Vec<_> = (0..80).map(|seed| World::play(seed, true)).collect();
    let total = |count: fn(&World) -> usize| worlds.iter().map(count).sum::<usize>();
    // `run_tool` holds the property; these show that the seeds reach it.
    assert!(total(|world| world.gated_runs.len()) > 25);
    assert!(total(|world| world.answers.values().filter(|approved| !**approved).count()) > 25);
    assert!(total(|world| world.started.difference(&world.gated_runs).count()) > 0);
    assert!(total(|world| world.crashes) > 50);
}

#[test]
fn without_a_crash_a_resume_runs_every_approved_call() {
    for seed in 1000..1040 {
        let mut world = World::play(seed, false);
        world.answer();
        let is_due = |key: &&CallKey| world.answers[*key] && key.0 == world.step() && !world.has_result(&key.1);
        let due: HashSet<_> = world.answers.keys().filter(is_due).cloned().collect();
        assert!(world.send(false).is_ok() && due.is_subset(&world.gated_runs), "seed {seed}");
    }
}

#[test]
fn every_call_has_one_result_before_the_next_user_or_assistant_message() {
    for seed in 2000..2060 {
        let mut open: Vec<&Value> = Vec::new();
        let world = World::play(seed, true);
        for message in &world.thread {
            if message["type"] == "tool_result" {
                let call = open.iter().position(|call| call["id"] == message["tool_call_id"]);
                open.remove(call.unwrap_or_else(|| panic!("seed {seed}: a result without a call")));
            } else if message["type"] == "user" || message["type"] == "assistant" {
                assert!(open.is_empty(), "seed {seed}: {open:?} got no result");
                open.extend(message["tool_calls"].as_array().into_iter().flatten());
            }
        }
    }
}
