//! What a turn needs besides its thread. It is stored in the durable slot, under `<session key>:turn`.
//!
//! The notes hold three things: the *terms* of the unfinished turn (its mode, tools and limits, and what it has
//! spent), the *claims* on its approved calls, and the approval ids that the session has used.
//!
//! - Every write raises `revision`, and is made only if the stored revision is the one that was read.
//! - An approved call is claimed once, as `started` or as `closed`. Only the worker whose write made it
//!   `started` runs it, and the thread says that it did not run only after a claim that rules running out.
//! - A claim names an approval and not a position. So it still holds when a copy has renumbered the thread.
//! - Damaged notes are an error. Taken for none, they would let a started call run again.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::approval_ids::UsedIds;
use super::tail::{Place, Tail};
use crate::json::Text;
use crate::rules::conversation::{Json, Step};
use crate::{Error, Result};

/// Only workers that race to store a prompt, or die before they do, leave more than one.
const MAX_PROMPTS: usize = 8;

/// Null is no limit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "TurnBudget"))]
#[expect(clippy::struct_field_names, reason = "these are the stored names")]
pub struct Budget {
    max_steps: Option<f64>,
    max_cost_usd: Option<f64>,
    max_seconds: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    max_output_tokens_per_call: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "TurnSpending"))]
pub struct Spending {
    pub steps: f64,
    pub cost_usd: f64,
    pub unmetered: f64,
    pub seconds: f64,
    #[serde(default)]
    pub input_tokens: f64,
    #[serde(default)]
    pub output_tokens: f64,
}

impl Spending {
    /// The clock always moves, so less than a second is not worth a write.
    pub fn is_close_to(self, other: Self) -> bool {
        Self { seconds: other.seconds, ..self } == other && (self.seconds - other.seconds).abs() < 1.0
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "TurnTerms"))]
pub struct Terms {
    /// The id of the prompt or assistant message that the turn had reached. Before it has one, its run id.
    pub step: Text,
    pub mode: Text,
    pub provider: Text,
    pub model: Text,
    pub tools: Vec<Text>,
    pub root_run_id: Text,
    pub parent_run_id: Option<Text>,
    pub depth: f64,
    pub budget: Budget,
    pub spent: Spending,
    /// The JSON of a structured turn's schema.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Text>,
}

impl Terms {
    /// An entry's id ends with its run id, and a run belongs to one turn, so that is enough if positions change.
    pub fn is_about(&self, place: &Place) -> bool {
        let is_of_run = |run_id: &Text| {
            let after_position = self.step.json().split_once(':').map(|(_, rest)| rest);
            self.step == *run_id || after_position == Some(&run_id.json()[1..])
        };
        self.step == place.id || place.run_id.as_ref().is_some_and(is_of_run)
    }

    pub fn allow_the_same_as(&self, other: &Self) -> bool {
        *other == Self { step: other.step.clone(), spent: other.spent, ..self.clone() }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Claims {
    /// The approvals of the last step whose calls have begun to run.
    pub started: Vec<Text>,
    /// Those whose calls never will.
    #[serde(default)]
    pub closed: Vec<Text>,
}

impl Claims {
    pub fn all(&self) -> impl Iterator<Item = &Text> {
        self.started.iter().chain(&self.closed)
    }
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Notes {
    /// 0 if there are no notes, or if a release before revisions wrote them.
    pub revision: u64,
    #[serde(flatten)]
    pub terms: Option<Terms>,
    #[serde(flatten)]
    pub claims: Claims,
    /// The terms of turns that were about to store their prompts. Each has its run id for its `step`.
    pub prompts: Vec<Terms>,
    /// Absent until the thread has been searched for them.
    pub approval_ids: Option<UsedIds>,
}

impl Notes {
    pub fn read(stored: Option<&RawValue>) -> Result<Self> {
        /// The members that are not `Terms` or `Claims`. Raw values cannot be read through `flatten`.
        #[derive(Deserialize)]
        struct Rest {
            #[serde(default)]
            revision: u64,
            #[serde(default)]
            prompts: Vec<Terms>,
            /// 0.2.0 kept one prompt's terms, here.
            upcoming: Option<Terms>,
            approval_ids: Option<UsedIds>,
            step: Option<Text>,
        }
        let Some(json) = stored.map(RawValue::get) else { return Ok(Self::default()) };
        let damaged = |_| Error::unmappable("a turn's notes do not say which approved calls have started");
        let Rest { revision, mut prompts, upcoming, approval_ids, step } =
            serde_json::from_str(json).map_err(damaged)?;
        prompts.extend(upcoming);
        // A truncation may be the first to write the notes, and it has no terms.
        let has_terms = step.is_some() || revision == 0;
        let terms = has_terms.then(|| serde_json::from_str(json)).transpose().map_err(damaged)?;
        Ok(Self { revision, terms, claims: serde_json::from_str(json).map_err(damaged)?, prompts, approval_ids })
    }

    pub fn write(&self) -> Json {
        serde_json::value::to_raw_value(self).expect("notes have only string keys")
    }

    /// A release that did not record approval ids wrote these.
    pub fn predate_revisions(&self) -> bool {
        self.revision == 0 && self.terms.is_some()
    }

    /// The terms of the turn that has not finished, if it left any.
    pub fn terms_of(&self, tail: &Tail) -> Option<&Terms> {
        self.terms.iter().chain(&self.prompts).find(|terms| tail.turn.iter().any(|place| terms.is_about(place)))
    }

    /// The next revision, without what `tail` shows to be over. `tail` must have been read after these notes.
    pub fn next(&self, tail: &Tail) -> Self {
        let mut next = self.clone();
        next.revision += 1;
        if let Some(terms) = self.terms_of(tail) {
            next.terms = Some(terms.clone());
        }
        next.prompts.retain(|terms| !tail.places.iter().any(|place| terms.is_about(place)));

        let steps = tail.steps.all();
        if let Some(used) = &mut next.approval_ids {
            for id in steps.iter().flat_map(Step::approval_ids) {
                used.insert(id);
            }
        }
        let last_step = steps.iter().rfind(|step| !step.calls.is_empty());
        let is_of_last_step = |id: &Text| last_step.is_some_and(|step| step.approval_ids().any(|other| other == id));
        next.claims.started.retain(is_of_last_step);
        next.claims.closed.retain(is_of_last_step);
        next
    }

    /// Until a prompt is stored the old turn can be resumed, and after that the new one. So both keep their terms.
    pub fn add_prompt(&mut self, terms: Terms) {
        self.terms.get_or_insert_with(|| terms.clone());
        self.prompts.push(terms);
        self.prompts.drain(..self.prompts.len().saturating_sub(MAX_PROMPTS));
    }
}
