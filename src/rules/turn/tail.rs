//! The end of a thread, from its last prompt or final answer on. No decision needs what came before that.

use super::Window;
use crate::json::Text;
use crate::rules::conversation::{Entry, Message, Step, Steps};

/// Where an entry is, and which run wrote it.
#[derive(Debug, Clone)]
pub struct Place {
    pub id: Text,
    pub run_id: Option<Text>,
}

impl Place {
    pub fn of(entry: &Entry) -> Self {
        Self { id: entry.id(), run_id: entry.run_id.clone() }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Tail {
    pub steps: Steps,
    /// Every entry, oldest first.
    pub places: Vec<Place>,
    /// The prompt and the assistant messages of the turn that has not finished.
    pub turn: Vec<Place>,
    /// How many of those are assistant messages.
    pub turn_steps: usize,
    /// The last turn has its answer, and no prompt or step has followed it.
    pub is_answered: bool,
}

impl Tail {
    /// `None` if the last turn began before the window.
    pub fn within(Window { entries, is_whole }: &Window) -> Option<Self> {
        let boundary = entries.iter().rposition(|entry| entry.read().is_turn_boundary());
        let start = boundary.or(is_whole.then_some(0))?;
        Some(Self::of(&entries[start..]))
    }

    pub fn of(entries: &[Entry]) -> Self {
        let mut tail = Self::default();
        for entry in entries {
            tail.push(entry, &entry.read());
        }
        tail
    }

    pub fn push(&mut self, entry: &Entry, message: &Message) {
        self.steps.push(entry, message);
        self.places.push(Place::of(entry));
        if message.is_turn_boundary() {
            self.turn.clear();
            self.turn_steps = 0;
        }
        match message {
            Message::Assistant(_) if message.is_turn_boundary() => self.is_answered = true,
            Message::User | Message::Assistant(_) => {
                self.is_answered = false;
                self.turn.push(Place::of(entry));
                self.turn_steps += usize::from(matches!(message, Message::Assistant(_)));
            }
            _ => {}
        }
    }

    /// The condition for an append that must follow these entries directly.
    pub fn last_id(&self) -> Text {
        self.places.last().map_or_else(|| Text::new(""), |place| place.id.clone())
    }

    /// The runs that have stored the unfinished turn's prompt and steps. A cancel of any of them ends the turn.
    pub fn run_ids(&self) -> Vec<Text> {
        let mut ids: Vec<Text> = self.turn.iter().filter_map(|place| place.run_id.clone()).collect();
        ids.dedup();
        ids
    }

    /// The last step, if some of its calls can still be given a result.
    pub fn open_step(&self) -> Option<&Step> {
        self.steps.all().last().filter(|step| step.open_calls().next().is_some())
    }
}
