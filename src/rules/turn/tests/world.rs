//! One session's store, the model, the tools and the people, with a record of what really happened.
//!
//! The model reuses three call ids, but gives each call a `serial` argument of its own. That is how the checks
//! know a call, so they rely on none of the code under test.

use std::collections::HashSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{ask, items, value_of};
use crate::rules::turn::Reducer;
use crate::rules::{Document, Kind, Operation};
use crate::testing::pick;

pub struct World {
    rng: Rng,
    protocol: &'static str,
    parallel: bool,
    thread: Vec<Value>,
    /// What `clear` has removed.
    earlier_threads: Vec<Vec<Value>>,
    notes: Document,
    pub writes: usize,
    /// Numbers runs and calls.
    serial: u64,
    approved: HashSet<u64>,
    ran: Vec<u64>,
}

fn id_of(entry: &Value) -> String {
    format!("{}:{}", entry["position"], entry["runId"].as_str().or(entry["recordedAt"].as_str()).unwrap())
}

fn serial_of(call: &Value) -> u64 {
    call["arguments"]["serial"].as_u64().unwrap()
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            protocol: pick(&mut rng, &["classic", "current"]),
            parallel: rng.bool(),
            rng,
            thread: Vec::new(),
            earlier_threads: Vec::new(),
            notes: Document::empty(Kind::Value),
            writes: 0,
            serial: 0,
            approved: HashSet::new(),
            ran: Vec::new(),
        }
    }

    pub fn send(&mut self, prompt: &str) {
        if let Some(mut worker) = Worker::start(self, prompt) {
            while worker.advance(self) {}
        }
    }

    pub fn clear(&mut self) {
        self.earlier_threads.push(std::mem::take(&mut self.thread));
    }

    pub fn record(&mut self, message: &Value) {
        self.append(&json!([message]), &Value::Null, false);
    }

    pub fn answer_waiting_calls(&mut self) {
        let status = ask(&json!({ "status": { "window": self.window(), "notes": null } }));
        for waiting in items(&status.unwrap()["status"]["approvals"]) {
            let approved = self.rng.u8(..4) > 0;
            let decisions = json!([{ "approvalId": waiting["id"], "approved": approved, "reason": null }]);
            let question = json!({ "window": self.window(), "decisions": decisions });
            let answered = ask(&json!({ "answers": question })).unwrap();
            self.append(&answered["rows"], &Value::Null, answered["marked"] == true);
            if approved {
                self.approved.insert(serial_of(waiting));
            }
        }
    }

    fn window(&self) -> Value {
        json!({ "entries": self.thread, "isWhole": true })
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn append(&mut self, rows: &Value, run_id: &Value, marked: bool) -> Vec<Value> {
        let mut stamps = Vec::new();
        for row in items(rows) {
            let time = format!("time {}", self.next_serial());
            let mut entry = json!({ "position": self.thread.len() + 1, "runId": run_id, "recordedAt": time });
            stamps.push(entry.clone());
            entry["message"] = row.clone();
            entry["harness"] = marked.into();
            self.thread.push(entry);
        }
        stamps
    }

    fn on_notes(&mut self, operation: &Value) -> Value {
        let operation = Operation::parse(&json!({ "session": operation }).to_string()).unwrap();
        value_of(operation.apply(&mut self.notes, 0.0).unwrap())
    }

    fn respond(&mut self) -> Value {
        let mut calls = Vec::new();
        for _ in 0..self.rng.usize(..4) {
            let name = if self.rng.u8(..30) == 0 { "missing" } else { pick(&mut self.rng, &["lookup", "refund"]) };
            let (id, arguments) = (pick(&mut self.rng, &["a", "b", "c"]), json!({ "serial": self.next_serial() }));
            let gate = if name == "refund" { "closed" } else { "none" };
            calls.push(json!({ "id": id, "name": name, "arguments": arguments, "providerState": {}, "gate": gate }));
        }
        let finish = if self.rng.u8(..15) == 0 { pick(&mut self.rng, &["error", "length"]) } else { "stop" };
        json!({ "text": "", "calls": calls, "finishReason": finish })
    }

    /// Closes whatever is open, checks the invariants, and returns how many approved calls ran.
    pub fn check(&mut self) -> usize {
        self.send("that is all");
        let mut approval_ids = HashSet::new();
        for thread in self.earlier_threads.iter().chain([&self.thread]) {
            self.check_results(thread);
            for message in thread.iter().map(|entry| &entry["message"]) {
                let classic_ids = items(&message["approvals"]).iter().map(|approval| &approval["id"]);
                let current_ids = items(&message["tool_approval_requests"]).iter().map(|one| &one["approval_id"]);
                for id in classic_ids.chain(current_ids) {
                    assert!(approval_ids.insert(id.to_string()), "the approval id {id} was used twice");
                }
            }
        }
        self.ran.iter().filter(|serial| self.approved.contains(serial)).count()
    }

    /// Each call has one result before anything else is said, and that result is true to whether the call ran.
    fn check_results(&self, thread: &[Value]) {
        let mut open: Vec<&Value> = Vec::new();
        for message in thread.iter().map(|entry| &entry["message"]) {
            if message["type"] == "user" || message["type"] == "assistant" {
                assert!(open.is_empty(), "a call has no result: {open:?}");
                open = items(&message["tool_calls"]).iter().collect();
            }
            let classic_result = message.get("tool_call_id").map(|_| message);
            for result in items(&message["tool_results"]).iter().chain(classic_result) {
                let tool = result.get("tool_name").unwrap_or(&result["name"]);
                let place = open.iter().position(|call| call["id"] == result["tool_call_id"] && call["name"] == *tool);
                let serial = serial_of(open.remove(place.expect("a result has no call")));
                let text = result["result"].as_str().unwrap();
                if self.ran.contains(&serial) {
                    assert!(text == format!("ran {serial}") || text.contains("interrupted"), "{serial} ran: {text}");
                } else {
                    assert!(!text.starts_with("ran"), "{serial} did not run: {text}");
                }
            }
        }
    }
}

pub struct Worker {
    reducer: Reducer,
    run_id: Value,
    /// What the reducer is to be told next.
    event: Value,
    /// The entries that this worker has seen.
    known: Vec<Value>,
    /// Set between the two halves of a read, so that others can write in between.
    half_read: Option<(Value, Value)>,
    running: Vec<Value>,
    steps: u32,
    pub is_cancelled: bool,
    pub is_paused: bool,
}

impl Worker {
    /// `None` if there is nothing to resume.
    pub fn start(world: &mut World, prompt: &str) -> Option<Self> {
        let notes = world.on_notes(&json!("get"));
        let question = json!({ "window": world.window(), "notes": notes });
        let opening = ask(&json!({ "opening": question })).unwrap();
        if prompt.is_empty() && opening["isAnswered"] == true {
            return None;
        }
        // Here a turn's mode is named after its prompt, and a turn that begins with "go" always keeps its terms. So
        // a resume of that turn must find the mode "go".
        let last_prompt = world.thread.iter().rfind(|entry| entry["message"]["type"] == "user");
        if prompt.is_empty() && last_prompt.is_some_and(|entry| entry["message"]["content"] == "go") {
            assert_eq!(opening["terms"]["mode"], "go", "the turn lost its mode");
        }
        let mode = if prompt.is_empty() { opening["terms"]["mode"].as_str().unwrap_or("default") } else { prompt };
        let keep = match prompt {
            "" | "go" => pick(&mut world.rng, &["terms", "termsAndSpending"]),
            _ => "nothing",
        };

        let run_id = json!(format!("run {}", world.next_serial()));
        let start = json!({
            "protocol": world.protocol, "runId": run_id, "prompt": prompt, "keep": keep, "maxSteps": 4,
            "entries": world.thread[world.thread.len() - opening["length"].as_u64().unwrap() as usize..],
            "notes": (keep != "nothing").then(|| json!({ "payload": notes })),
            "parallel": world.parallel, "keepsWaiting": world.rng.bool(), "reportsUnknownTools": world.rng.bool(),
            "terms": {
                "step": "", "mode": mode, "provider": "p", "model": "m", "tools": [], "root_run_id": "root",
                "depth": 0, "budget": {}, "spent": spent(0),
            },
        });
        Some(Self {
            reducer: Reducer::from_json(&start.to_string()).unwrap(),
            run_id,
            event: json!("began"),
            known: world.thread.clone(),
            half_read: None,
            running: Vec::new(),
            steps: 0,
            is_cancelled: false,
            is_paused: false,
        })
    }

    /// Performs one effect. False once the run has ended.
    pub fn advance(&mut self, world: &mut World) -> bool {
        if let Some((notes, after)) = self.half_read.take() {
            let place = world.thread.iter().position(|entry| id_of(entry) == after);
            let added = place.map(|place| place + 1).or((after == "").then_some(0)).map(|from| &world.thread[from..]);
            self.known.extend_from_slice(added.unwrap_or_default());
            self.event = json!({ "read": { "notes": notes, "added": added } });
            return true;
        }
        let cancel_reason = self.is_cancelled.then_some("cancelled");
        let input = json!({ "event": self.event, "spent": spent(self.steps), "cancelReason": cancel_reason, "isPaused": self.is_paused });
        let effect = value_of(self.reducer.handle_json(&input.to_string()).unwrap())["effect"].take();
        self.event = match effect["do"].as_str().unwrap() {
            "append" | "showStandIn" if world.thread.last().map(id_of).unwrap_or_default() != effect["ifLast"] => {
                json!("refused")
            }
            "append" => {
                let stamps = world.append(&effect["rows"], &self.run_id, effect["marked"] == true);
                self.known.extend_from_slice(&world.thread[world.thread.len() - stamps.len()..]);
                world.writes += 1;
                json!({ "written": stamps })
            }
            "saveNotes" => {
                let swap = json!({ "swapNotes": { "ifRevision": effect["ifRevision"], "notes": effect["notes"] } });
                let is_written = world.on_notes(&swap) == true;
                world.writes += usize::from(is_written);
                if is_written { json!({ "written": [] }) } else { json!("refused") }
            }
            "showStandIn" => json!({ "written": [] }),
            "read" => {
                let notes = (effect["withNotes"] == true).then(|| json!({ "payload": world.on_notes(&json!("get")) }));
                self.half_read = Some((json!(notes), effect["after"].clone()));
                Value::Null
            }
            "recall" => json!({ "recalled": self.known }),
            "openTools" => json!({ "toolsOpened": ["lookup", "refund"] }),
            "askModel" => {
                self.steps += 1;
                json!({ "modelAnswered": world.respond() })
            }
            "runTools" => self.run_tools(world, items(&effect["calls"])),
            _ => {
                let is_stopped_by_others = ["overtaken", "cleared"].iter().any(|why| effect["failure"]["why"] == *why);
                assert!(self.running.is_empty() || is_stopped_by_others, "the run ended inside a call");
                return false;
            }
        };
        true
    }

    fn run_tools(&mut self, world: &mut World, calls: &[Value]) -> Value {
        for call in calls {
            let serial = serial_of(call);
            assert!(!world.ran.contains(&serial), "the call {serial} ran twice");
            assert!(call["name"] == "lookup" || world.approved.contains(&serial), "the call {serial} ran unapproved");
            world.ran.push(serial);
            self.running.push(call.clone());
        }
        assert!(world.parallel || self.running.len() == 1);
        // A tool's effect is a write too, and one after which the process can die.
        world.writes += 1;
        let call = self.running.swap_remove(world.rng.usize(..self.running.len()));
        json!({ "toolEnded": { "index": call["index"], "end": { "returned": format!("ran {}", serial_of(&call)) } } })
    }
}

fn spent(steps: u32) -> Value {
    json!({ "steps": steps, "cost_usd": 0, "unmetered": 0, "seconds": 0 })
}
