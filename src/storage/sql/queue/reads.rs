//! Reading queues.

use super::dialect::Index;
use super::sql::{JOB_COLUMNS, Sql};
use crate::rules::queue::{Job, Place, Stage};
use crate::storage::server::failure::Attempt;
use crate::storage::server::queue::storage::Outlook;
use crate::storage::sql::rows::{FromRow, Row, Rows};
use crate::storage::sql::session::SqlSession;
use crate::storage::sql::statement::{Statement, statement};

impl FromRow for Outlook {
    fn from_row(row: &mut Row) -> Self {
        Self { now: row.number().unwrap_or(0), first_keys: std::array::from_fn(|_| row.number()) }
    }
}

struct StageCount {
    stage: Option<Stage>,
    count: u64,
}

impl FromRow for StageCount {
    fn from_row(row: &mut Row) -> Self {
        Self { stage: row.number().and_then(Stage::from_number), count: row.number().unwrap_or(0) }
    }
}

impl Sql {
    /// Runs selects that must go through an index.
    async fn read(&self, session: &mut dyn SqlSession, selects: Vec<Statement>) -> Attempt<Vec<Rows>> {
        let (mut statements, after) = self.general.index_hints();
        statements.extend(self.dialect.plan_settings());
        let wanted = statements.len()..statements.len() + selects.len();
        statements.extend(selects.into_iter().chain(after));
        Ok(session.run(&statements).await?.drain(wanted).collect())
    }

    /// Each part wants one row, for which any planner takes the index.
    pub async fn outlook(&self, session: &mut dyn SqlSession, queue: &str) -> Attempt<Outlook> {
        let (in_order, now) = (self.dialect.through(&self.jobs, Index::Order), self.dialect.now());
        let mut select = statement!("SELECT {now}");
        for stage in Stage::ALL.map(|stage| stage as u8) {
            let first = format!(
                ", (SELECT sort_key FROM {in_order} WHERE queue = ? AND stage = {stage} ORDER BY sort_key LIMIT 1)"
            );
            select = select.then(&first, [queue.into()]);
        }
        Ok(session.one(select).await?.first().unwrap_or_default())
    }

    pub async fn find(&self, session: &mut dyn SqlSession, queue: &str, ids: &[String]) -> Attempt<Vec<Job>> {
        let (jobs, unindexed_queue) = (&self.jobs, self.dialect.unindexed_queue());
        let select = |id: &String| {
            statement!("SELECT {JOB_COLUMNS} FROM {jobs} WHERE id = ? AND {unindexed_queue} = ?", id.as_str(), queue)
        };
        Ok(self.read(session, ids.iter().map(select).collect()).await?.into_iter().flat_map(Rows::all).collect())
    }

    /// No one condition on two columns is read from the index by all three databases, so there are two selects.
    pub async fn page(
        &self,
        session: &mut dyn SqlSession,
        queue: &str,
        stage: Stage,
        after: Place,
        limit: usize,
    ) -> Attempt<Vec<Job>> {
        let (in_order, stage) = (self.dialect.through(&self.jobs, Index::Order), stage as u8);
        let start = statement!("SELECT {JOB_COLUMNS} FROM {in_order} WHERE queue = ? AND stage = {stage}", queue);
        let end = format!("ORDER BY sort_key, seq LIMIT {limit}");
        let same_key = start.clone().then("AND sort_key = ? AND seq > ?", [after.sort_key.into(), after.seq.into()]);
        let later_key = start.then("AND sort_key > ?", [after.sort_key.into()]);
        let results = self.read(session, vec![same_key.then(&end, []), later_key.then(&end, [])]).await?;
        Ok(results.into_iter().flat_map(Rows::all).take(limit).collect())
    }

    pub async fn counts(&self, session: &mut dyn SqlSession, queue: &str) -> Attempt<[u64; 6]> {
        let in_order = self.dialect.through(&self.jobs, Index::Order);
        let select = statement!("SELECT stage, COUNT(*) FROM {in_order} WHERE queue = ? GROUP BY stage", queue);
        let mut counts = [0; 6];
        for StageCount { stage, count } in session.one(select).await?.all() {
            counts[stage.unwrap_or(Stage::Failed) as usize] += count;
        }
        Ok(counts)
    }

    pub async fn names(&self, session: &mut dyn SqlSession) -> Attempt<Vec<String>> {
        let in_order = self.dialect.through(&self.jobs, Index::Order);
        let mut names: Vec<String> = Vec::new();
        loop {
            let last = names.last().map_or("", String::as_str);
            let next = statement!("SELECT queue FROM {in_order} WHERE queue > ? ORDER BY queue LIMIT 1", last);
            let Some(name) = self.read(session, vec![next]).await?.remove(0).first() else { return Ok(names) };
            names.push(name);
        }
    }

    pub async fn count_group(&self, session: &mut dyn SqlSession, queue: &str, group: &str) -> Attempt<u64> {
        let (by_group, in_queue) = (self.dialect.through(&self.jobs, Index::Group), self.dialect.unindexed_queue());
        let select = statement!("SELECT COUNT(*) FROM {by_group} WHERE group_key = ? AND {in_queue} = ?", group, queue);
        Ok(self.read(session, vec![select]).await?.remove(0).first::<i64>().unwrap_or(0).unsigned_abs())
    }

    pub async fn first_group(&self, session: &mut dyn SqlSession, queue: &str, least: &str) -> Attempt<Option<String>> {
        let by_group = self.dialect.through(&self.jobs, Index::Group);
        let select = statement!(
            "SELECT group_key FROM {by_group} WHERE group_key >= ? AND queue = ? ORDER BY group_key LIMIT 1",
            least,
            queue
        );
        Ok(self.read(session, vec![select]).await?.remove(0).first())
    }
}
