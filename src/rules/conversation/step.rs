//! Groups messages into steps, and pairs each call with its request, decision and result.

use std::collections::HashMap;

use super::{Assistant, Call, Decision, Entry, Format, Message, Outcome, Request, Update, php_approval_id};
use crate::json::Text;

/// A call, and how far it has come.
#[derive(Debug, Clone)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts about its rows")]
pub struct Progress {
    pub call: Call,
    /// Another call of the step has the same id.
    pub shares_id: bool,
    /// Present once a person has been asked.
    pub approval_id: Option<Text>,
    pub may_have_lost_arguments: bool,
    /// The first answer, unless that was an approval and has been revoked.
    pub decision: Option<Decision>,
    /// Of the entry that has its first answer.
    pub answered_by: Option<Origin>,
    /// PHP lets a denial follow an approval until the call starts.
    pub is_revoked: bool,
    /// A row says that it was about to run. The classic format has no such row.
    pub is_started: bool,
    pub outcome: Option<Outcome>,
}

impl Progress {
    pub fn is_approved(&self) -> bool {
        self.decision.as_ref().is_some_and(|decision| decision.approved)
    }

    /// `step` is the position of the call's step.
    fn is_answered_by(&self, decision: &Decision, step: f64) -> bool {
        self.approval_id.as_ref().is_some_and(|id| {
            *id == decision.approval_id || (*id == self.call.id && php_approval_id(step, id) == decision.approval_id)
        })
    }

    fn decide(&mut self, decision: &Decision, format: Format) {
        let revokes = format == Format::Current && self.is_approved() && !decision.approved && !self.is_started;
        if self.outcome.is_none() && (self.decision.is_none() || revokes) {
            self.decision = Some(decision.clone());
            self.is_revoked = revokes;
        }
    }
}

/// Who wrote an entry, and when.
#[derive(Debug, Clone)]
pub struct Origin {
    pub run_id: Option<Text>,
    pub recorded_at: Text,
    /// Only releases that record a call's start keep marks.
    pub is_marked: bool,
}

impl Origin {
    fn of(entry: &Entry) -> Self {
        Self { run_id: entry.run_id.clone(), recorded_at: entry.recorded_at.clone(), is_marked: entry.is_marked() }
    }
}

#[derive(Debug, Clone)]
pub struct Step {
    /// Of the assistant row.
    pub position: f64,
    pub calls: Vec<Progress>,
    /// The format in which it asked for approval, if it did.
    pub parked_in: Option<Format>,
    /// It has rows of the current format that bear on a call which has no result: requests, decisions or starts.
    pub has_current_rows: bool,
    /// Of the entry that has its requests.
    pub parked_by: Option<Origin>,
    /// The tools that its run offered, if its row says.
    pub offered: Option<Vec<Text>>,
    /// Some of its rows could not be understood.
    pub is_unreadable: bool,
    /// A user or assistant message has followed it.
    pub is_closed: bool,
}

impl Step {
    pub fn new(assistant: &Assistant, position: f64) -> Self {
        let mut uses: HashMap<&Text, usize> = HashMap::new();
        for call in &assistant.calls {
            *uses.entry(&call.id).or_default() += 1;
        }
        let begin = |call: &Call| Progress {
            call: call.clone(),
            shares_id: uses[&call.id] > 1,
            approval_id: None,
            may_have_lost_arguments: false,
            decision: None,
            answered_by: None,
            is_revoked: false,
            is_started: false,
            outcome: None,
        };
        let mut step = Self {
            position,
            calls: assistant.calls.iter().map(begin).collect(),
            parked_in: None,
            has_current_rows: !assistant.requests.is_empty(),
            parked_by: None,
            offered: assistant.offered.clone(),
            is_unreadable: assistant.is_partial,
            is_closed: false,
        };
        step.note_requests(&assistant.requests, Format::Current);
        step
    }

    /// A request of the current format names only a call's id. If ids repeat, no port can be sure which call a
    /// person was shown, so all of them store every answer in the step as a denial.
    pub fn is_ambiguous(&self) -> bool {
        self.parked_in == Some(Format::Current) && self.calls.iter().any(|one| one.shares_id)
    }

    /// A request of the current format is paired with the first call that has its id. While another call with that id
    /// has neither a request nor a result, it may be the gated one, and this call may have run as an ungated call.
    pub fn may_have_another_calls_request(&self, progress: &Progress) -> bool {
        let could_be_meant = |other: &Progress| {
            other.call.id == progress.call.id && other.approval_id.is_none() && other.outcome.is_none()
        };
        self.parked_in == Some(Format::Current) && progress.shares_id && self.calls.iter().any(could_be_meant)
    }

    /// The calls that can still be given a result.
    pub fn open_calls(&self) -> impl Iterator<Item = &Progress> {
        self.calls.iter().filter(|progress| !self.is_closed && progress.outcome.is_none())
    }

    pub fn approval_ids(&self) -> impl Iterator<Item = &Text> {
        self.calls.iter().filter_map(|progress| progress.approval_id.as_ref())
    }

    fn update(&mut self, update: &Update) {
        self.is_unreadable |= update.is_partial;
        self.has_current_rows |=
            update.format == Format::Current && (update.results.is_empty() || !update.decisions.is_empty());
        self.note_requests(&update.requests, update.format);

        for decision in &update.decisions {
            let position = self.position;
            let answered = self.calls.iter_mut().filter(|one| one.is_answered_by(decision, position));
            match answered.min_by_key(|one| one.outcome.is_some()) {
                Some(progress) => progress.decide(decision, update.format),
                // If the thread has been renumbered, this may be PHP's denial of one of these calls.
                None => {
                    self.is_unreadable |= update.format == Format::Current && self.parked_in == Some(Format::Classic);
                }
            }
        }
        self.is_unreadable |= update.started.as_ref().is_some_and(|id| self.calls.iter().all(|one| one.call.id != *id));
        for progress in self.without_result().filter(|one| Some(&one.call.id) == update.started.as_ref()) {
            progress.is_started = true;
        }
        // Results for a repeated id pair with its calls by tool, and then in order.
        for result in &update.results {
            let with_its_id = self.without_result().filter(|one| one.call.id == result.call_id);
            if let Some(progress) = with_its_id.min_by_key(|one| Some(&one.call.name) != result.tool.as_ref()) {
                progress.outcome = Some(result.outcome.clone());
                if progress.shares_id && self.parked_in == Some(Format::Current) {
                    self.move_requests_to_open_calls(&result.call_id);
                }
            }
        }
    }

    /// A call that needs no approval runs before its step parks. So a result that comes while the requests under
    /// its id still have enough calls to go to shows that none of them was for that call.
    fn move_requests_to_open_calls(&mut self, call_id: &Text) {
        let mut calls: Vec<_> = self.calls.iter_mut().filter(|one| one.call.id == *call_id).collect();
        let ids: Vec<Text> = calls.iter().filter_map(|one| one.approval_id.clone()).collect();
        let open = calls.iter().filter(|one| one.outcome.is_none()).count();
        if open >= ids.len() && calls.iter().all(|one| one.decision.is_none()) {
            let mut ids = ids.into_iter();
            for progress in &mut calls {
                progress.approval_id = if progress.outcome.is_none() { ids.next() } else { None };
            }
        }
    }

    fn without_result(&mut self) -> impl Iterator<Item = &mut Progress> {
        self.calls.iter_mut().filter(|progress| progress.outcome.is_none())
    }

    /// What the person was shown is what would run, so a request must agree with its call. 0.0.0 stored the
    /// arguments only in the request.
    fn note_requests(&mut self, requests: &[Request], format: Format) {
        for Request { approval_id, call: shown, may_have_lost_arguments } in requests {
            let is_it = |one: &&mut Progress| {
                one.approval_id.is_none() && one.call.id == shown.id && one.call.name == shown.name
            };
            match self.calls.iter_mut().find(is_it) {
                Some(progress) if progress.call.arguments.is_none() || progress.call.repeats(shown) => {
                    progress.approval_id = Some(approval_id.clone());
                    progress.call = shown.clone();
                    progress.may_have_lost_arguments = *may_have_lost_arguments;
                    self.parked_in = Some(format);
                }
                _ => self.is_unreadable = true,
            }
        }
    }
}

/// The steps of a run of entries, oldest first. An answer with no calls is a step too.
#[derive(Debug, Clone, Default)]
pub struct Steps(Vec<Step>);

impl Steps {
    pub fn of(entries: &[Entry]) -> Self {
        let mut steps = Self::default();
        for entry in entries {
            steps.push(entry, &entry.read());
        }
        steps
    }

    pub fn all(&self) -> &[Step] {
        &self.0
    }

    pub fn push(&mut self, entry: &Entry, message: &Message) {
        if let Some(open) = self.0.last_mut().filter(|step| !step.is_closed) {
            match message {
                Message::User | Message::Assistant(_) => open.is_closed = true,
                Message::Update(update) => {
                    open.update(update);
                    for progress in open.calls.iter_mut().filter(|one| one.decision.is_some()) {
                        progress.answered_by.get_or_insert_with(|| Origin::of(entry));
                    }
                }
                Message::Unreadable => open.is_unreadable = true,
                Message::Other => {}
            }
        }
        if let Message::Assistant(assistant) = message {
            self.0.push(Step::new(assistant, entry.position));
        }
        let parks = match message {
            Message::Assistant(Assistant { requests, .. }) | Message::Update(Update { requests, .. }) => {
                !requests.is_empty()
            }
            _ => false,
        };
        if let Some(step) = self.0.last_mut().filter(|_| parks) {
            step.parked_by = Some(Origin::of(entry));
        }
    }
}
