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
                let put = put?;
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

pub fn is_predictable(batch: &[Request]) -> bool {
    // The start and the end of a run are stored with its id and the millisecond.
    let is_unique = |request: &Request| match &request.operation {
        Operation::Session(edit) => {
            matches!(edit, session::Operation::BeginRun { .. } | session::Operation::FinishRun { .. })
        }
        _ => false,
    };
    threads::is_predictable(batch) || batch.iter().any(is_unique)
}
