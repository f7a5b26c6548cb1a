//! Which effect comes next.

use super::{Phase, Reducer, Then, Write};
use crate::json::Text;
use crate::rules::budget;
use crate::rules::conversation::{self, Assistant, Json, Refusal};
use crate::rules::turn::approval_ids;
use crate::rules::turn::effects::{Effect, Failure, Keep, PendingApproval};
use crate::rules::turn::notes::Claims;
use crate::rules::turn::plan::Ending;
use crate::rules::turn::work::{Allowance, Needs, Stage};

impl Reducer {
    pub(super) fn next(&mut self) -> Effect {
        match &self.phase {
            Phase::Settling if self.offered.is_none() => Effect::OpenTools,
            Phase::Settling => self.work_on_step().unwrap_or_else(|| {
                // The prompt would close the approved calls that a pause has kept from running.
                self.phase = if self.is_paused {
                    Phase::Over(Some(Failure::Paused))
                } else {
                    Phase::Prompting { is_noted: self.keep == Keep::Nothing }
                };
                self.next()
            }),
            Phase::Prompting { is_noted } => self.store_prompt(*is_noted),
            Phase::Answered(assistant) => self.store_response(assistant.clone()),
            Phase::Stepping if self.offered.is_none() && self.has_unsaved_terms() => self.save_terms(),
            Phase::Stepping if self.offered.is_none() => Effect::OpenTools,
            Phase::Stepping => self.work_on_step().unwrap_or_else(|| self.end_step()),
            Phase::Over(Some(failure)) => Effect::Fail { failure: failure.clone() },
            Phase::Over(None) => Effect::Finish {
                text: self.text.clone(),
                finish_reason: self.finish_reason.clone(),
                stopped_because: None,
            },
        }
    }

    /// The results that close the old turn's calls go in the same append as the prompt.
    fn store_prompt(&mut self, is_noted: bool) -> Effect {
        let needs = self.needs(Some(Refusal::Superseded));
        if !needs.close.is_empty() {
            return self.close(needs);
        }
        if !is_noted {
            let terms = self.terms_before_prompt();
            return self.save_notes(Then::PromptNoted, |notes| notes.add_prompt(terms));
        }
        let mut rows = self.result_rows(&needs.store);
        let closing_format = self.work.as_ref().map_or(self.protocol.format(), |work| work.format);
        rows.push(conversation::prompt(&self.prompt, &self.attachments));
        self.append(rows, closing_format, Then::PromptStored(needs.store))
    }

    fn store_response(&mut self, mut assistant: Assistant) -> Effect {
        let format = self.protocol.format();
        if let Some(work) = self.work.as_ref().filter(|_| format.has_requests_on_assistant()) {
            if work.has_unnamed_approvals() {
                return self.name_approvals();
            }
            assistant.requests = work.requests();
        }
        let offered = self.offered.as_deref().unwrap_or_default();
        self.append(vec![format.assistant(&assistant, offered)], format, Then::StepStored)
    }

    /// `None` once every call of the step has its result.
    fn work_on_step(&mut self) -> Option<Effect> {
        let work = self.work.as_ref()?;
        let format = work.format;
        let cancelled = self.cancel_reason.as_ref().map(|_| Refusal::Cancelled);
        let needs = self.needs(work.is_abandoned.then_some(Refusal::Abandoned).or(cancelled));

        Some(if !needs.close.is_empty() {
            self.close(needs)
        } else if !needs.store.is_empty() {
            self.append(self.result_rows(&needs.store), format, Then::ResultsStored(needs.store))
        } else if !needs.claim.is_empty() {
            let ids: Vec<Text> = work.approval_ids(&needs.claim).collect();
            self.save_terms_and(Then::Moved(needs.claim, Stage::Claimed), |notes| notes.claims.started.extend(ids))
        } else if let Some(index) = needs.announce.first() {
            self.announce(*index)?
        } else if needs.run.is_empty() && !needs.is_running && work.has_unnamed_approvals() {
            self.name_approvals()
        } else if self.has_unsaved_terms() {
            self.save_terms()
        } else if !needs.run.is_empty() || needs.is_running {
            self.run(&needs.run)?
        } else if needs.wait.is_empty() {
            return None;
        } else if work.is_requested {
            let waiting = needs.wait.iter().map(|index| &work.slots[*index]);
            let approvals =
                waiting.filter_map(|slot| Some(PendingApproval::new(slot.approval_id.as_ref()?, &slot.call)));
            Effect::Park { text: self.text.clone(), approvals: approvals.collect() }
        } else {
            self.append(format.requests(&work.requests()), format, Then::Requested)
        })
    }

    fn end_step(&mut self) -> Effect {
        if self.work.take().is_some_and(|work| work.is_abandoned) {
            self.failure = Some(Failure::Thrown);
        }
        if self.has_unsaved_terms() {
            return self.save_terms();
        }
        if let Some(failure) = self.failure.clone() {
            return Effect::Fail { failure };
        }
        if self.is_paused {
            return Effect::Fail { failure: Failure::Paused };
        }
        let own_limit = || {
            let limits = budget::Budget { steps: self.max_steps, cost_usd: None, seconds: None };
            let spent = budget::Spent { steps: self.steps as f64, ..budget::Spent::default() };
            limits.exhaustion(spent).map(|reason| Text::new(&reason))
        };
        match self.cancel_reason.clone().or_else(|| self.exhaustion.clone()).or_else(own_limit) {
            None => Effect::AskModel,
            stopped_because => Effect::Finish {
                text: self.text.clone(),
                finish_reason: Text::new("budget_exhausted"),
                stopped_because,
            },
        }
    }

    /// Until the notes are read every approved call looks unclaimed. It then needs a claim, and that reads them.
    fn needs(&self, halt: Option<Refusal>) -> Needs {
        let Some(work) = &self.work else { return Needs::default() };
        let no_claims = Claims::default();
        let claims = self.notes.as_ref().map_or(&no_claims, |notes| &notes.claims);
        let unanswered = match self.phase {
            Phase::Settling => Some(Refusal::Superseded),
            _ if self.keeps_waiting => None,
            _ => self.protocol.refuses_unanswered_calls().then_some(Refusal::Unanswered),
        };
        work.needs(
            &self.tail.steps.all()[work.step],
            claims,
            Allowance { halt, unanswered, is_paused: self.is_paused, parallel: self.parallel },
        )
    }

    fn result_rows(&self, results: &[(usize, Ending)]) -> Vec<Json> {
        let Some(work) = &self.work else { return Vec::new() };
        let calls = results.iter().map(|(index, _)| &work.slots[*index].call);
        let outcomes: Vec<_> =
            calls.clone().zip(results).map(|(call, (_, end))| self.protocol.outcome(end, call)).collect();
        let results: Vec<_> = calls.zip(&outcomes).collect();
        work.format.results(&results, self.tail.steps.all()[work.step].position)
    }

    fn close(&mut self, Needs { close, mut store, .. }: Needs) -> Effect {
        let ids: Vec<Text> = self.work.iter().flat_map(|work| work.approval_ids(&close)).collect();
        store.retain(|(index, _)| close.contains(index));
        // A step that 0.0.0 parked has no terms, and must not be left with those of a prompt that was never stored.
        let before_prompt = self.terms_before_prompt();
        self.save_notes(Then::Closed(store), |notes| {
            notes.terms.get_or_insert(before_prompt);
            notes.claims.closed.extend(ids);
        })
    }

    /// Other runtimes do not read the notes, so the thread must tell them that the call has started.
    fn announce(&mut self, index: usize) -> Option<Effect> {
        let work = self.work.as_ref()?;
        let (slot, then) = (&work.slots[index], Then::Moved(vec![index], Stage::Ready));
        let position = self.tail.steps.all()[work.step].position;
        if let Some(row) = work.format.start(&slot.call, slot.approval_id.as_ref(), position) {
            return Some(self.append(vec![row], work.format, then));
        }
        let result = conversation::stand_in(&slot.call);
        self.in_flight = Some((Write::StandIn, then));
        Some(Effect::ShowStandIn { if_last: self.tail.last_id(), result })
    }

    fn run(&mut self, indexes: &[usize]) -> Option<Effect> {
        let work = self.work.as_mut()?;
        work.move_to(indexes, &Stage::Running);
        Some(Effect::RunTools { calls: indexes.iter().map(|index| work.describe(*index)).collect() })
    }

    fn name_approvals(&mut self) -> Effect {
        let Some(notes) = &self.notes else { return self.read(true) };
        let mut used = notes.next(&self.tail).approval_ids;
        let may_take_call_id = self.protocol.names_approvals_after_calls();
        if may_take_call_id && used.is_none() {
            return Effect::Recall;
        }
        let mut ids = Vec::new();
        for (index, slot) in self.work.iter().flat_map(|work| work.slots.iter().enumerate()) {
            if matches!(slot.stage, Stage::Gated) {
                let takes_call_id = may_take_call_id && used.as_mut().is_some_and(|used| used.insert(&slot.call.id));
                let id = if takes_call_id {
                    slot.call.id.clone()
                } else {
                    approval_ids::fresh(&self.run_id, notes.revision, index)
                };
                ids.push((index, id));
            }
        }
        self.save_terms_and(Then::Named(ids), |notes| notes.approval_ids = used)
    }
}
