//! The rules that JavaScript calls directly: those of a turn, and those of stores that live in JavaScript.

use napi_derive::napi;
use prism_harness::rules::parameters::Parameters;
use prism_harness::rules::thread::Transcript;
use prism_harness::rules::{Document, Operation, turn};
use prism_harness::{Result, json};

use crate::errors::Failure;
use crate::outcome::{JsText, Outcome, outcome};

#[napi(object, object_from_js = false)]
pub struct RuleOutput {
    /// The payload to store, if the rule changed it.
    pub payload: Option<JsText>,
    pub outcome: Outcome,
}

/// Applies an operation to the payload stored under `key`.
#[napi(catch_unwind)]
pub fn apply_rule(key: String, payload: String, operation: String, now: f64) -> RuleOutput {
    rule(&key, &operation, now, |operation| Document::parse(operation.kind(), &payload))
}

/// Applies an edit to a thread of `count` entries, and gives only the new ones as the payload.
#[napi(catch_unwind)]
pub fn continue_thread(key: String, count: u32, last_entry: Option<String>, operation: String, now: f64) -> RuleOutput {
    let continuation = Transcript::following(count.into(), last_entry.as_deref());
    rule(&key, &operation, now, |_| Ok(Document::Thread(continuation)))
}

fn rule(key: &str, operation: &str, now: f64, load: impl FnOnce(&Operation) -> Result<Document>) -> RuleOutput {
    let mut payload = None;
    let answer = Operation::parse(operation).and_then(|operation| {
        let apply = |mut document| {
            let answer = operation.apply(&mut document, now);
            if document.take_changed() {
                payload = Some(document.to_json()?.into());
            }
            answer
        };
        load(&operation).and_then(apply).map_err(|error| error.within(format_args!("key [{key}]")))
    });
    RuleOutput { payload, outcome: outcome(answer) }
}

#[napi(catch_unwind)]
pub fn decide(question: String) -> Outcome {
    outcome(turn::decide(&question))
}

/// One run of a turn. A start that cannot be used is reported by the first `handle`.
#[napi]
pub struct TurnReducer(Result<turn::Reducer>);

#[napi]
impl TurnReducer {
    #[napi(constructor, catch_unwind)]
    pub fn new(start: String) -> Self {
        Self(turn::Reducer::from_json(&start))
    }

    #[napi(catch_unwind)]
    pub fn handle(&mut self, input: String) -> Outcome {
        outcome(self.0.as_mut().map_err(|error| error.clone()).and_then(|reducer| reducer.handle_json(&input)))
    }

    #[napi(catch_unwind)]
    #[must_use]
    pub fn copy(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A tool's JSON Schema, compiled once. A schema that cannot be used is reported by `problems`.
#[napi]
pub struct ParameterChecker(Result<Parameters>);

#[napi]
impl ParameterChecker {
    #[napi(constructor, catch_unwind)]
    pub fn new(schema: String) -> Self {
        Self(Parameters::compile(&schema))
    }

    #[napi(catch_unwind)]
    pub fn problems(&self, json: String) -> Outcome {
        outcome(self.0.as_ref().map_err(Clone::clone).map(|parameters| parameters.problems(&json)))
    }
}

#[napi(catch_unwind)]
pub fn check_payload(payload: String) -> Option<Failure> {
    json::check_value("a payload", &payload, 0).err().map(Failure::from)
}
