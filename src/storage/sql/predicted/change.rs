//! What one turn's write would store, if its predictions are right.

use super::Prediction;
use super::evidence::is_stored_form;
use crate::rules::Answer;
use crate::storage::server::documents::RuleOutput;
use crate::storage::server::turn_write::{KeyEdits, Write, Written};
use crate::storage::sql::documents::{self, StateRow};
use crate::storage::sql::schema::SchemaInfo;
use crate::storage::sql::threads::{self, Append};

pub struct Change {
    pub write: Write,
    pub append: Option<Append>,
    pub state: Option<StateChange>,
}

pub struct StateChange {
    pub before: Option<StateRow>,
    pub after: StateRow,
}

impl Change {
    /// `None` if the write must be declined.
    pub fn plan(schema: &SchemaInfo, write: Write) -> Option<(Self, Written)> {
        let (mut append, mut state, mut written) = (None, None, Written::default());
        if let Some(KeyEdits { key, edits }) = &write.append {
            let Prediction::Thread(end) = super::take(key)? else { return None };
            let (planned, answer) = threads::plan_append(schema, key, edits.close(), end)?;
            (append, written.append) = (Some(planned), Some(answer));
        }
        if let Some(edits) = &write.state {
            let (planned, answer) = plan_state(schema, edits)?;
            (state, written.state) = (Some(planned), Some(answer));
        }
        Some((Self { write, append, state }, written))
    }

    /// Makes what was written the prediction for the turn's next write, if it has one.
    pub fn remember(self, schema: &SchemaInfo) {
        if self.write.unlock.is_some() {
            return;
        }
        if let Some((edits, append)) = self.write.append.zip(self.append) {
            super::remember(schema, &edits.key, Prediction::Thread(append.after));
        }
        if let Some((edits, state)) = self.write.state.zip(self.state) {
            super::remember(schema, &edits.key, Prediction::State(Some(state.after)));
        }
    }
}

fn plan_state(schema: &SchemaInfo, KeyEdits { key, edits }: &KeyEdits) -> Option<(StateChange, Answer)> {
    let Prediction::State(before) = super::take(key)? else { return None };
    let RuleOutput { answers, put } = documents::run_rules(schema, key, before.as_ref(), edits.close()).ok()?;
    // A row that the edits leave as it was could not show whether the request arrived.
    let put = put.filter(|put| before.as_ref().is_none_or(|row| !is_stored_form(&row.payload, &put.payload)))?;
    let expires_at = put.ttl_seconds.and_then(|ttl| schema.expiry_stamp(ttl));
    let after = StateRow { key: key.text.clone(), payload: put.payload, expires_at };
    Some((StateChange { before, after }, Written::answer_in(answers)?))
}
