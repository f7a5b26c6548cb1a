//! A thread as the model is shown it.
//!
//! A provider refuses a request unless each call is followed by exactly one result, before anything else is
//! said. Other writers can leave a call with no result, a result with no call, or a message between the two.
//! The view mends those, and the thread stays as it is.
//!
//! An assistant message with calls starts the pairing afresh, so each step can be mended by itself. That lets
//! the caller keep back the steps that are plainly in order, which in a long thread are nearly all of them.

use std::mem;

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{Assistant, Call, Decision, Format, Json, Message, Outcome, Refusal, Update, classic, current};
use crate::json::Text;

/// One message of the view.
#[derive(Debug, Serialize)]
#[serde(untagged)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "ViewItem"))]
pub enum Item {
    /// The index of a message that is shown as it is stored.
    Stored(usize),
    Made(#[cfg_attr(test, ts(type = "JsonObject"))] Json),
}

struct View {
    format: Format,
    items: Vec<Item>,
    unanswered: Vec<Call>,
    /// In the current format a step's results and decisions are one message, so they gather here.
    results: Vec<(Call, Outcome)>,
    decisions: Vec<Decision>,
    /// Messages that came between a call and its result.
    held_back: Vec<Item>,
}

impl View {
    fn close_step(&mut self) {
        for call in mem::take(&mut self.unanswered) {
            self.add_result(call, Refusal::Interrupted.outcome());
        }
        let (results, decisions) = (mem::take(&mut self.results), mem::take(&mut self.decisions));
        if !results.is_empty() {
            let results: Vec<_> = results.iter().map(|(call, outcome)| (call, outcome)).collect();
            self.items.push(Item::Made(current::batch(&results, &decisions)));
        }
        self.items.append(&mut self.held_back);
    }

    fn add_result(&mut self, call: Call, outcome: Outcome) {
        match self.format {
            Format::Classic => self.items.push(Item::Made(classic::result(&call, &outcome))),
            Format::Current => self.results.push((call, outcome)),
        }
    }

    fn push(&mut self, index: usize, message: Message) {
        match message {
            Message::Assistant(assistant) if !assistant.calls.is_empty() => {
                self.close_step();
                self.unanswered = assistant.calls;
                self.items.push(Item::Stored(index));
            }
            Message::Update(update) => self.push_update(index, update),
            Message::Unreadable if self.format == Format::Classic => self.items.push(Item::Stored(index)),
            _ if self.unanswered.is_empty() => self.items.push(Item::Stored(index)),
            _ => self.held_back.push(Item::Stored(index)),
        }
    }

    /// The model is told of a call that PHP may have run, so that it does not take it for one that was never made.
    fn push_journaled(&mut self, call: Call) {
        let outcome = Refusal::Interrupted.outcome();
        let result = match self.format {
            Format::Classic => classic::result(&call, &outcome),
            Format::Current => current::batch(&[(&call, &outcome)], &[]),
        };
        let step = Assistant {
            text: Text::new(""),
            calls: vec![call],
            additional_content: None,
            requests: Vec::new(),
            offered: None,
            is_partial: false,
        };
        let items = if self.unanswered.is_empty() { &mut self.items } else { &mut self.held_back };
        items.extend([self.format.assistant(&step, &[]), result].map(Item::Made));
    }

    fn push_update(&mut self, index: usize, update: Update) {
        let is_shown_as_stored = self.format == Format::Classic && update.format == Format::Classic;
        if !update.requests.is_empty() || (is_shown_as_stored && update.results.is_empty()) {
            return self.items.push(Item::Stored(index));
        }
        // A batch may repeat the step's earlier results and decisions, and only the first of each is shown.
        for decision in update.decisions {
            if self.decisions.iter().all(|other| other.approval_id != decision.approval_id) {
                self.decisions.push(decision);
            }
        }
        for result in update.results {
            let with_its_id = self.unanswered.iter().enumerate().filter(|(_, call)| call.id == result.call_id);
            let Some((place, _)) = with_its_id.min_by_key(|(_, call)| Some(&call.name) != result.tool.as_ref()) else {
                continue;
            };
            let call = self.unanswered.remove(place);
            if is_shown_as_stored {
                self.items.push(Item::Stored(index));
            } else {
                self.add_result(call, result.outcome);
            }
        }
        if self.unanswered.is_empty() {
            self.close_step();
        }
    }
}

/// Some providers want each id once in a request. Steps are mended apart, so the index alone could repeat.
fn journaled_id(first: &Json, index: usize) -> Text {
    let digest = Sha256::digest(first.get());
    let step = u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]);
    Text::new(&format!("harness_journal_{step:08x}_{index}"))
}

/// The view for a client that expects results in this format.
pub fn of(messages: &[Json], format: Format) -> Vec<Item> {
    let mut view = View {
        format,
        items: Vec::new(),
        unanswered: Vec::new(),
        results: Vec::new(),
        decisions: Vec::new(),
        held_back: Vec::new(),
    };
    for (index, message) in messages.iter().enumerate() {
        match Message::read(message) {
            Message::Update(Update { journaled: Some(call), .. }) => {
                view.push_journaled(Call { id: journaled_id(&messages[0], index), ..call });
            }
            message => view.push(index, message),
        }
    }
    view.close_step();
    view.items
}
