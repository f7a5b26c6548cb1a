//! A transaction that holds its statements back until a result is needed, so that it takes the fewest round trips.

use std::mem::take;
use std::ops::Range;

use super::sql::Sql;
use crate::storage::server::failure::Attempt;
use crate::storage::sql::rows::Rows;
use crate::storage::sql::session::SqlSession;
use crate::storage::sql::statement::Statement;

pub struct Transaction<'a> {
    session: &'a mut dyn SqlSession,
    unsent: Vec<Statement>,
    /// One for each statement that has been sent.
    results: Vec<Rows>,
}

impl<'a> Transaction<'a> {
    pub fn new(session: &'a mut dyn SqlSession, sql: &Sql) -> Self {
        Self { session, unsent: sql.dialect.plan_settings(), results: Vec::new() }
    }

    /// A plain insert leaves the planner no choice, so an add pushes the settings only if it has groups to hand on.
    pub fn without_plan_settings(session: &'a mut dyn SqlSession) -> Self {
        Self { session, unsent: Vec::new(), results: Vec::new() }
    }

    /// Gives the range under which `take` finds their results, once they have been sent.
    pub fn push(&mut self, statements: impl IntoIterator<Item = Statement>) -> Range<usize> {
        let start = self.results.len() + self.unsent.len();
        self.unsent.extend(statements);
        start..self.results.len() + self.unsent.len()
    }

    pub fn take(&mut self, range: Range<usize>) -> Vec<Rows> {
        self.results[range].iter_mut().map(take).collect()
    }

    pub async fn send(&mut self) -> Attempt<()> {
        let statements = take(&mut self.unsent);
        let is_open = !self.results.is_empty();
        let results = if is_open { self.session.run(&statements).await } else { self.session.begin(statements).await };
        self.results.extend(results?);
        Ok(())
    }

    pub async fn select(&mut self, statement: Statement) -> Attempt<Rows> {
        let range = self.push([statement]);
        self.send().await?;
        Ok(take(&mut self.results[range.start]))
    }

    pub async fn commit(&mut self) -> Attempt<()> {
        let results = self.session.transact(take(&mut self.unsent)).await?;
        self.results.extend(results);
        Ok(())
    }
}
