//! The effects that reach the store. Each write notes what becomes true if it is made.

use super::{Phase, Reducer, Then, Write};
use crate::rules::conversation::{Format, Json};
use crate::rules::turn::effects::{Effect, Keep};
use crate::rules::turn::notes::{Notes, Terms};
use crate::rules::turn::plan::Ending;
use crate::rules::turn::work::Stage;

/// A result that is too large for the store is recorded shortened, and the model must be shown what was recorded.
const MAX_DEFERRED_BYTES: usize = 32 << 10;

impl Reducer {
    pub(super) fn read(&self, with_notes: bool) -> Effect {
        Effect::Read { with_notes, after: self.tail.last_id() }
    }

    pub(super) fn append(&mut self, rows: Vec<Json>, format: Format, then: Then) -> Effect {
        let (marked, parks) = (format.has_marks(), matches!(then, Then::Requested));
        let may_defer =
            self.may_defer(&then) && rows.iter().map(|row| row.get().len()).sum::<usize>() <= MAX_DEFERRED_BYTES;
        self.in_flight = Some((Write::Rows { rows: rows.clone(), marked }, then));
        Effect::Append { if_last: self.tail.last_id(), rows, marked, parks, may_defer }
    }

    /// Whether nothing with a side effect depends on the append, and nobody is told of it: it is a prompt, the last
    /// results of a step that needed no approval, or the answer.
    fn may_defer(&self, then: &Then) -> bool {
        match (then, &self.work) {
            (Then::PromptStored(_) | Then::StepStored, None) => true,
            (Then::ResultsStored(results), Some(work)) => {
                let has_run =
                    |index| results.iter().any(|result| matches!(result, (ran, Ending::Result(_)) if *ran == index));
                work.slots.iter().enumerate().all(|(index, slot)| match slot.stage {
                    _ if slot.approval_id.is_some() => false,
                    Stage::Stored => true,
                    Stage::Ended(_) => has_run(index) && (slot.is_reported || self.notices.is_none()),
                    _ => false,
                })
            }
            _ => false,
        }
    }

    /// Whether a resume would now find other terms than this run has.
    pub(super) fn has_unsaved_terms(&self) -> bool {
        if self.keep == Keep::Nothing || matches!(self.phase, Phase::Settling) {
            return false;
        }
        let Some(notes) = &self.notes else { return true };
        let own = notes.terms.as_ref().filter(|terms| terms.step == self.run_id && self.tail.turn.is_empty());
        notes.terms_of(&self.tail).or(own).is_none_or(|saved| {
            let has_spending = self.keep == Keep::Terms || saved.spent.is_close_to(self.terms.spent);
            !(saved.allow_the_same_as(&self.terms) && has_spending)
        })
    }

    /// This run's terms while its turn has no entry yet. They have its run id in place of an entry's id.
    pub(super) fn terms_before_prompt(&self) -> Terms {
        Terms { step: self.run_id.clone(), ..self.terms.clone() }
    }

    pub(super) fn save_terms(&mut self) -> Effect {
        self.save_terms_and(Then::Nothing, |_| {})
    }

    pub(super) fn save_terms_and(&mut self, then: Then, change: impl FnOnce(&mut Notes)) -> Effect {
        let step = self.tail.turn.last().map_or(&self.run_id, |place| &place.id).clone();
        let terms = Terms { step, ..self.terms.clone() };
        // While the last turn is being settled, this run's terms are for a turn that has not begun.
        let is_settling = matches!(self.phase, Phase::Settling);
        let before_prompt = self.terms_before_prompt();
        self.save_notes(then, |notes| {
            notes.terms = if is_settling { notes.terms.take().or(Some(before_prompt)) } else { Some(terms) };
            change(notes);
        })
    }

    /// If something must be read first, this asks for that, and the reducer comes back here by the same path.
    pub(super) fn save_notes(&mut self, then: Then, change: impl FnOnce(&mut Notes)) -> Effect {
        let Some(notes) = &self.notes else { return self.read(true) };
        // The thread may be cleared before the session next parks, so ids that an earlier release used are kept now.
        let has_parked = self.tail.steps.all().iter().any(|step| step.parked_in == Some(Format::Classic));
        if notes.approval_ids.is_none() && (has_parked || notes.predate_revisions()) {
            return Effect::Recall;
        }
        let mut next = notes.next(&self.tail);
        change(&mut next);
        let effect = Effect::SaveNotes { if_revision: notes.revision, notes: next.write() };
        self.in_flight = Some((Write::Notes(Box::new(next)), then));
        effect
    }
}
