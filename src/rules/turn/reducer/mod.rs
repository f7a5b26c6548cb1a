//! One run of a turn, as a pure state machine. It is given what has just happened, and says what to do next.
//!
//! The session's lock only orders workers: it can be lost, and two hosts may not share one. So safety rests on
//! two conditional writes to the durable store, an append to the thread and a swap of the turn's notes.
//!
//! 1. Every append names the entry that must be last. If another worker has added to the turn, this one stops.
//! 2. A call that needs no approval is run only by the worker that stored its step. Any other worker that finds
//!    it without a result records it as interrupted.
//! 3. An approved call is run only by the worker that claimed it as started in the notes. It is said not to have
//!    run only by that worker, or once it is claimed as closed.
//! 4. The notes are always read before the thread. A swap that succeeds therefore shows that the claims were
//!    current for the thread as this worker knows it, even though a later step drops an earlier one's claims.
//! 5. A turn's terms are stored before its prompt, and its approval ids before its requests.
//! 6. Every known result is stored before another call starts, so a crash loses only those of running calls. The
//!    exception is the current format, whose one row for a step's ungated calls has to wait for the last of them.
//! 7. PHP reads no notes, and claims a call by a row in the thread. So a start is also shown there, on the
//!    condition in 1, and only one of the two can go on.
//!
//! A model call has no side effect, so the append before it may be made while it runs. See `Effect::Append`.

mod events;
mod next;
mod writes;

use std::mem;

use super::approval_ids::UsedIds;
use super::effects::{Effect, Event, Failure, Input, Keep, Notice, Output, Start};
use super::notes::{Notes, Terms};
use super::plan::Ending;
use super::tail::Tail;
use super::work::{Stage, Work};
use super::{Protocol, answer, handover};
use crate::json::Text;
use crate::rules::Answer;
use crate::rules::conversation::{Assistant, Json, Progress};
use crate::{Error, Result};

/// What becomes true if the write in flight is made.
#[derive(Debug, Clone)]
enum Then {
    Nothing,
    PromptNoted,
    /// These results of the last turn's calls went with it.
    PromptStored(Vec<(usize, Ending)>),
    StepStored,
    ResultsStored(Vec<(usize, Ending)>),
    /// The gated calls, by index, have these approval ids.
    Named(Vec<(usize, Text)>),
    Requested,
    /// The calls with these indexes are at this stage.
    Moved(Vec<usize>, Stage),
    /// They are claimed as closed, and these are their results.
    Closed(Vec<(usize, Ending)>),
}

#[derive(Debug, Clone)]
enum Write {
    Rows { rows: Vec<Json>, marked: bool },
    Notes(Box<Notes>),
    StandIn,
}

#[derive(Debug, Clone)]
enum Phase {
    /// The last turn's approved calls are being run, ahead of the prompt.
    Settling,
    /// The prompt is not stored yet. `is_noted` once nothing needs to be written ahead of it.
    Prompting {
        is_noted: bool,
    },
    Stepping,
    /// The model's response is not stored yet.
    Answered(Assistant),
    /// Nothing more is to be written.
    Over(Option<Failure>),
}

#[derive(Debug, Clone)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent options and facts")]
pub struct Reducer {
    protocol: Protocol,
    run_id: Text,
    prompt: Text,
    attachments: Vec<Json>,
    terms: Terms,
    keep: Keep,
    max_steps: f64,
    parallel: bool,
    reports_unknown_tools: bool,
    keeps_waiting: bool,

    tail: Tail,
    /// `None` until they are needed. A plain turn never reads them.
    notes: Option<Notes>,
    /// The names of the tools that the model may call, once they are known.
    offered: Option<Vec<Text>>,
    phase: Phase,
    work: Option<Work>,
    in_flight: Option<(Write, Then)>,
    /// An append was refused, so the next read must show why.
    expects_entries: bool,

    /// This session's model calls in this turn, resumes included.
    steps: usize,
    text: Text,
    finish_reason: Text,
    /// How the turn fails, once every call of its step has a result.
    failure: Option<Failure>,
    cancel_reason: Option<Text>,
    exhaustion: Option<Text>,
    is_paused: bool,
    /// `None` if nobody observes the turn.
    notices: Option<Vec<Notice>>,
}

impl Reducer {
    pub fn from_json(start: &str) -> Result<Self> {
        Self::new(serde_json::from_str(start).map_err(Error::invalid)?)
    }

    pub fn handle_json(&mut self, input: &str) -> Result<Answer> {
        answer(&self.handle(serde_json::from_str(input).map_err(Error::invalid)?)?)
    }

    pub fn new(start: Start) -> Result<Self> {
        let tail = Tail::of(&start.entries);
        let notes = start.notes.map(|notes| Notes::read(notes.payload.as_deref())).transpose()?;
        let (protocol, is_resume) = (start.protocol, start.prompt.is(""));
        let mut phase =
            if is_resume { Phase::Stepping } else { Phase::Prompting { is_noted: start.keep == Keep::Nothing } };
        let mut work = None;
        if let Some(step) = tail.open_step() {
            handover::check_readable(step)?;
            let has_terms = notes.as_ref().is_some_and(|notes| notes.terms_of(&tail).is_some());
            let may_hide_a_start = handover::may_hide_a_start(step, start.last_run.as_ref(), has_terms);
            work = Some(Work::inherit(tail.steps.all().len() - 1, step, protocol, may_hide_a_start));
            if !is_resume
                && !start.follows_a_cancel
                && protocol.runs_approved_calls_before_a_prompt()
                && step.open_calls().any(Progress::is_approved)
            {
                phase = Phase::Settling;
            }
        }
        Ok(Self {
            steps: if is_resume { tail.turn_steps } else { 0 },
            protocol,
            run_id: start.run_id,
            prompt: start.prompt,
            attachments: start.attachments,
            terms: start.terms,
            keep: start.keep,
            max_steps: start.max_steps,
            parallel: start.parallel,
            reports_unknown_tools: start.reports_unknown_tools,
            keeps_waiting: start.keeps_waiting,
            notices: start.is_observed.then(Vec::new),
            phase,
            notes,
            tail,
            work,
            offered: None,
            in_flight: None,
            expects_entries: false,
            text: Text::new(""),
            finish_reason: Text::new(""),
            failure: None,
            cancel_reason: None,
            exhaustion: None,
            is_paused: false,
        })
    }

    pub fn handle(&mut self, input: Input) -> Result<Output> {
        let effect = self.effect_of(input)?;
        Ok(Output { notices: self.notices.as_mut().map(mem::take).unwrap_or_default(), effect })
    }

    fn effect_of(&mut self, Input { event, spent, cancel_reason, exhaustion, is_paused }: Input) -> Result<Effect> {
        self.terms.spent = spent;
        self.cancel_reason = cancel_reason;
        self.exhaustion = exhaustion;
        self.is_paused = is_paused;

        match event {
            Event::Began | Event::ModelAbandoned => {}
            Event::Written(stamps) => self.on_written(stamps),
            Event::Refused => {
                self.expects_entries = matches!(self.in_flight.take(), Some((Write::Rows { .. } | Write::StandIn, _)));
                if !matches!(self.phase, Phase::Over(_)) {
                    return Ok(self.read(!self.expects_entries));
                }
            }
            Event::Read { notes, added } => self.on_read(notes, added)?,
            Event::Recalled(thread) => {
                if let Some(notes) = &mut self.notes {
                    notes.approval_ids = Some(UsedIds::found_in(&thread, notes));
                }
            }
            Event::ToolsOpened(offered) => self.offered = Some(offered),
            Event::ModelAnswered(response) => self.on_response(response),
            Event::ToolEnded { index, end } => {
                if let Some(work) = &mut self.work {
                    work.end(index, end);
                    if let Some(Stage::Ended(ending)) = work.slots.get(index).map(|slot| slot.stage.clone()) {
                        self.report(&[(index, ending)]);
                    }
                }
            }
            Event::Threw => {
                // A retry must be charged for what the failed step spent.
                let phase = mem::replace(&mut self.phase, Phase::Over(Some(Failure::Thrown)));
                if matches!(phase, Phase::Stepping | Phase::Answered(_))
                    && self.notes.is_some()
                    && self.has_unsaved_terms()
                {
                    return Ok(self.save_terms());
                }
            }
        }
        Ok(self.next())
    }
}
