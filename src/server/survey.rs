//! A server's answers to an operator's inquiries.

use super::backend::{Backend, Server, retrying};
use crate::Result;
use crate::rules::Answer;
use crate::survey::{self, Inquiry};

pub async fn answer(server: &Server, inquiry: &Inquiry) -> Result<Answer> {
    match (&server.backend, inquiry) {
        (Backend::Sql(database), Inquiry::Changed { key, seen }) => {
            survey::await_change(seen.as_deref(), || retrying(|| database.token(key))).await
        }
        (Backend::Redis(redis), Inquiry::Changed { key, seen }) => {
            survey::await_change(seen.as_deref(), || retrying(|| redis.token(key))).await
        }
        (Backend::Sql(database), _) => retrying(|| database.survey(inquiry)).await,
        (Backend::Redis(redis), _) => retrying(|| redis.survey(inquiry)).await,
    }
}
