//! How the reducer's state follows from what has happened.

use std::mem;

use super::{Phase, Reducer, Then, Write};
use crate::Result;
use crate::rules::conversation::{self, Assistant, Call, Entry, Message, Outcome, Step};
use crate::rules::turn::effects::{Failure, Notice, Response, Stamp, StoredNotes};
use crate::rules::turn::handover;
use crate::rules::turn::notes::Notes;
use crate::rules::turn::plan::{self, Authority, Checks, Ending, Finish};
use crate::rules::turn::work::{Stage, Work};

impl Reducer {
    pub(super) fn on_written(&mut self, stamps: Vec<Stamp>) {
        let Some((write, then)) = self.in_flight.take() else { return };
        match write {
            Write::Rows { rows, marked } => {
                for (message, Stamp { position, run_id, recorded_at }) in rows.into_iter().zip(stamps) {
                    let entry = Entry { position, message, run_id, recorded_at, harness: Some(marked) };
                    self.tail.push(&entry, &entry.read());
                }
            }
            Write::Notes(notes) => self.notes = Some(*notes),
            Write::StandIn => {}
        }
        match (then, &mut self.work) {
            (Then::PromptNoted, _) => self.phase = Phase::Prompting { is_noted: true },
            (Then::PromptStored(results), _) => {
                self.report(&results);
                (self.phase, self.work) = (Phase::Stepping, None);
            }
            (Then::ResultsStored(results), Some(work)) => {
                for (index, _) in &results {
                    work.slots[*index].stage = Stage::Stored;
                }
                self.report(&results);
            }
            (Then::StepStored, None) => self.phase = Phase::Over(None),
            (Then::StepStored, Some(work)) => {
                work.step = self.tail.steps.all().len().saturating_sub(1);
                work.is_requested = work.format.has_requests_on_assistant();
                self.phase = Phase::Stepping;
                if let Some(notices) = &mut self.notices
                    && !matches!(self.failure, Some(Failure::ModelFailed { .. }))
                {
                    notices.extend((0..work.slots.len()).map(|index| Notice::Made { call: work.describe(index) }));
                }
            }
            (Then::Named(ids), Some(work)) => {
                for (index, id) in ids {
                    work.slots[index].approval_id = Some(id);
                }
            }
            (Then::Requested, Some(work)) => work.is_requested = true,
            (Then::Moved(indexes, stage), Some(work)) => work.move_to(&indexes, &stage),
            (Then::Closed(results), Some(work)) => {
                for (index, ending) in results {
                    work.slots[index].stage = Stage::Ended(ending);
                }
            }
            _ => {}
        }
    }

    /// A call that ran is reported when it ends, and any other when its result is stored.
    pub(super) fn report(&mut self, results: &[(usize, Ending)]) {
        let (Some(notices), Some(work)) = (&mut self.notices, &mut self.work) else { return };
        let is_failing = self.failure.is_some() || work.is_abandoned;
        for (index, ending) in results {
            let refusal = match ending {
                Ending::Refused(why, _) => Some(*why),
                Ending::Result(_) => None,
            };
            let was_reported = mem::replace(&mut work.slots[*index].is_reported, true);
            if !(was_reported || is_failing && refusal.is_some()) {
                let Outcome { text, failed, .. } = self.protocol.outcome(ending, &work.slots[*index].call);
                notices.push(Notice::Ended { call: work.describe(*index), text, failed, refusal });
            }
        }
    }

    pub(super) fn on_read(&mut self, stored: Option<StoredNotes>, added: Option<Vec<Entry>>) -> Result<()> {
        let expects_entries = mem::take(&mut self.expects_entries);
        let Some(added) = added.filter(|added| !(expects_entries && added.is_empty())) else {
            self.phase = Phase::Over(Some(Failure::Cleared));
            return Ok(());
        };
        let mut is_overtaken = false;
        if let Some(stored) = stored {
            let notes = Notes::read(stored.payload.as_deref())?;
            // A claim made while this run was going is a live worker's, and calling it interrupted would lose its result.
            if let Some(known) = &self.notes {
                is_overtaken = notes.claims.all().any(|id| !known.claims.all().any(|other| other == id));
            }
            self.notes = Some(notes);
        }
        for entry in &added {
            let message = entry.read();
            is_overtaken |= self.is_another_workers(entry, &message);
            self.tail.push(entry, &message);
        }
        if is_overtaken {
            self.phase = Phase::Over(Some(Failure::Overtaken));
        } else if let Some(step) = self.tail.open_step() {
            handover::check_readable(step)?;
        }
        Ok(())
    }

    /// People's answers, and messages that the application records, may come at any time.
    fn is_another_workers(&self, entry: &Entry, message: &Message) -> bool {
        match message {
            Message::Other => false,
            Message::Unreadable => true,
            Message::Update(update) => {
                !update.results.is_empty() || !update.requests.is_empty() || update.started.is_some()
            }
            Message::Assistant(assistant) if !assistant.calls.is_empty() => true,
            // A worker gives every open call a result before it says anything, so it would have shown itself by now.
            _ if matches!(self.phase, Phase::Stepping | Phase::Settling)
                && self.work.as_ref().is_some_and(Work::has_open_calls) =>
            {
                false
            }
            Message::User | Message::Assistant(_) => {
                // Some tables keep no run ids, and there a reply has to be taken for a worker's.
                let keeps_run_ids = self.tail.places.iter().any(|place| place.run_id.is_some());
                let may_hide_its_run = !keeps_run_ids && matches!(message, Message::Assistant(_));
                may_hide_its_run || entry.run_id.as_ref().is_some_and(|run_id| *run_id != self.run_id)
            }
        }
    }

    pub(super) fn on_response(&mut self, Response { text, calls, finish_reason, additional_content }: Response) {
        let finish = Finish::of(&finish_reason);
        self.steps += 1;
        self.text = text.clone();
        self.finish_reason = finish_reason.clone();
        if matches!(finish, Finish::Failed(_)) {
            self.failure = Some(Failure::ModelFailed { finish_reason });
            // Stored, a response with no calls would pass for the turn's answer, and no resume could try again.
            if calls.is_empty() {
                return;
            }
        }

        let checks: Vec<_> =
            calls.iter().map(|call| Checks { gate: call.gate, problem: call.problem.clone() }).collect();
        let calls = calls.into_iter().map(|call| Call {
            id: call.id,
            name: call.name,
            arguments: conversation::arguments::read(&call.arguments),
            provider_state: Some(call.provider_state),
        });
        let assistant = Assistant {
            text,
            calls: calls.collect(),
            additional_content,
            requests: Vec::new(),
            offered: None,
            is_partial: false,
        };
        if let Some(offered) = self.offered.as_ref().filter(|_| !assistant.calls.is_empty()) {
            let authority = Authority {
                protocol: self.protocol,
                offered,
                checks: &checks,
                reports_unknown_tools: self.reports_unknown_tools,
                earlier: self.tail.steps.all(),
                has_prompt: !self.prompt.is(""),
            };
            let step = Step::new(&assistant, 0.0);
            if let Some(unknown) = authority.first_unknown(&step).filter(|_| finish == Finish::Complete) {
                self.failure = Some(Failure::UnknownTool { name: assistant.calls[unknown].name.clone() });
            }
            self.work = Some(Work::plan(&step, self.protocol, plan::fresh(&step, &finish, &authority)));
        }
        self.phase = Phase::Answered(assistant);
    }
}
