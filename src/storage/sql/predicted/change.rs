//! What one edit would write, if its prediction is right.
//!
//! A request that gets no answer is settled by looking for its rows. So an edit is predicted only if nobody else
//! could write the same rows.

use super::Prediction;
use crate::rules::{Answers, Operation, Request, session};
use crate::storage::server::backend::EditAttempt;
use crate::storage::server::documents::RuleOutput;
use crate::storage::sql::documents::{self, StateRow};
use crate::storage::sql::schema::SchemaInfo;
use crate::storage::sql::threads::{self, Append};

pub enum Change {
    Append(Box<Append>),
    State { before: Option<StateRow>, after: StateRow },
}

impl Change {
    /// `None` if the edit must be made in the usual way, which is also where any error is reported.
    pub fn plan(schema: &SchemaInfo, attempt: &EditAttempt, prediction: Prediction) -> Option<(Self, Answers)> {
        let (key, batch) = (&attempt.key, attempt.edits.close());
        match prediction {
            Prediction::Thread(end) => {
                let (append, answer) = threads::plan_append(schema, key, batch, end)?;
                Some((Self::Append(Box::new(append)), vec![Ok(answer)]))
            }
            // A jsonb column does not give back the text that it was given, so no prediction of it would hold.
            Prediction::State(_) if schema.state.kind_of("payload") == "jsonb" => None,
            Prediction::State(before) => {
                let RuleOutput { answers, put } = documents::run_rules(schema, key, before.as_ref(), batch).ok()?;
                // A row that the edit leaves as it was could not show whether the request arrived.
                let put = put.filter(|put| before.as_ref().is_none_or(|row| row.payload != put.payload))?;
                let expires_at = put.ttl_seconds.and_then(|ttl| schema.expiry_stamp(ttl));
                let after = StateRow { key: key.text.clone(), payload: put.payload, expires_at };
                Some((Self::State { before, after }, answers))
            }
        }
    }

    pub fn into_prediction(self) -> Prediction {
        match self {
            Self::Append(append) => Prediction::Thread(append.after),
            Self::State { after, .. } => Prediction::State(Some(after)),
        }
    }
}

/// A batch of several edits is never predicted. Its one unique edit might change nothing, and leave a row that
/// anyone could have written.
pub fn is_predictable(batch: &[Request]) -> bool {
    let [request] = batch else { return false };
    match &request.operation {
        // The start and the end of a run are stored with its id and the millisecond.
        Operation::Session(session::Operation::BeginRun { .. } | session::Operation::FinishRun { .. }) => true,
        Operation::Thread(operation) => threads::is_predictable(operation),
        _ => false,
    }
}
