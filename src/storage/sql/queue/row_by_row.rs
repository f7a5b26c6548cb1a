//! The writes on MySQL and SQLite, with a statement for each row. On SQLite a statement costs no round trip, and
//! MySQL cannot return the rows of an UPDATE.
//!
//! No write here has a subquery. InnoDB may lock what one reads, and would then wait for a job that an app has
//! added and not yet committed.

use super::dialect::{Index, QueueDialect};
use super::sql::{ADDED_COLUMNS, CLAIMED, JOB_COLUMNS, READY, Sql, WAITING, distinct};
use super::transaction::Transaction;
use crate::rules::queue::{Change, Claim, Job, Stage};
use crate::storage::server::failure::Attempt;
use crate::storage::server::queue::storage::{ClaimRequest, Exchange, Exchanged};
use crate::storage::sql::rows::{FromRow, Row, Rows};
use crate::storage::sql::session::SqlSession;
use crate::storage::sql::statement::{Parameter, Statement, statement};

/// On MySQL. An INSERT takes no further row once it has this much.
const FULL_INSERT_ROWS: usize = 64;
const FULL_INSERT_BYTES: usize = 16 << 10;

pub fn inserts(sql: &Sql, queue: &str, new: &[Job]) -> Vec<Statement> {
    let (jobs, now, unless_present) = (&sql.jobs, sql.dialect.now(), sql.general.unless_present("spent"));
    let start = format!("INSERT INTO {jobs} ({ADDED_COLUMNS}) VALUES");
    let marks = format!("(?, ?, ?, ?, ?, ?, ?, ? + ? * {now}, ?, ? + ? * {now}, ?, ?, ?, ?)");
    // SQLite keeps a statement prepared only if its text is the same each time.
    let full_rows = if sql.dialect == QueueDialect::Sqlite { 1 } else { FULL_INSERT_ROWS };

    let mut statements = Vec::new();
    let mut remaining = new.iter().peekable();
    while remaining.peek().is_some() {
        let (mut rows, mut bytes, mut parameters) = (0, 0, Vec::new());
        while rows < full_rows
            && bytes < FULL_INSERT_BYTES
            && let Some(job) = remaining.next()
        {
            rows += 1;
            bytes += job.payload.len();
            parameters.extend(row_of(queue, job));
        }
        let values = vec![marks.as_str(); rows].join(", ");
        statements.push(Statement { sql: format!("{start} {values} {unless_present}"), parameters });
    }
    statements
}

fn row_of(queue: &str, job: &Job) -> [Parameter; 16] {
    let (status, run_at, sort_key) = (&job.status, job.run_at.parts(), job.status.sort_key.parts());
    [
        queue.into(),
        job.id.as_str().into(),
        job.payload.as_str().into(),
        i64::from(job.priority).into(),
        i64::from(job.attempts).into(),
        job.backoff_millis.into(),
        job.group.as_deref().into(),
        run_at.0.into(),
        i64::from(run_at.1).into(),
        (status.stage as i64).into(),
        sort_key.0.into(),
        i64::from(sort_key.1).into(),
        i64::from(status.spent).into(),
        i64::from(status.has_lapsed).into(),
        status.result.as_deref().into(),
        status.error.as_deref().into(),
    ]
}

struct FirstOfGroup {
    seq: i64,
    is_waiting: bool,
}

impl FromRow for FirstOfGroup {
    fn from_row(row: &mut Row) -> Self {
        Self { seq: row.number().unwrap_or(0), is_waiting: row.number() == Some(WAITING) }
    }
}

/// The transaction has the lock on the queue's groups.
pub async fn hand_on(transaction: &mut Transaction<'_>, sql: &Sql, queue: &str, groups: &[&str]) -> Attempt<()> {
    let (jobs, by_group, become_head) = (&sql.jobs, sql.dialect.through(&sql.jobs, Index::Group), sql.become_head());
    let firsts = transaction.push(groups.iter().map(|group| {
        statement!(
            "SELECT seq, stage FROM {by_group} WHERE group_key = ? AND queue = ? AND stage <= {WAITING}
             ORDER BY stage, seq LIMIT 1",
            *group,
            queue
        )
    }));
    transaction.send().await?;
    let heads = transaction.take(firsts).into_iter().filter_map(Rows::first::<FirstOfGroup>);
    let waiting = heads.filter(|first| first.is_waiting);
    transaction.push(waiting.map(|first| statement!("UPDATE {jobs} SET {become_head} WHERE seq = ?", first.seq)));
    Ok(())
}

pub async fn exchange(session: &mut dyn SqlSession, sql: &Sql, queue: &str, exchange: &Exchange) -> Attempt<Exchanged> {
    let groups = distinct(exchange.changes.iter().map(Change::group_to_hand_on));
    let mut transaction = Transaction::new(session, sql);
    transaction.push(sql.lock_groups(queue).filter(|_| !groups.is_empty()));
    let writes = transaction.push(exchange.changes.iter().map(|change| write(sql, change)));
    if !groups.is_empty() {
        hand_on(&mut transaction, sql, queue, &groups).await?;
    }
    let claimed = match &exchange.claim {
        Some(request) => claim(&mut transaction, sql, queue, request).await?,
        None => Vec::new(),
    };
    transaction.commit().await?;
    Ok(Exchanged { applied: transaction.take(writes).iter().map(|rows| rows.changed > 0).collect(), claimed })
}

fn write(sql: &Sql, change: &Change) -> Statement {
    let (jobs, now) = (&sql.jobs, sql.dialect.now());
    let write = match &change.to {
        None => statement!("DELETE FROM {jobs}"),
        Some(to) => statement!(
            "UPDATE {jobs} SET stage = ?, sort_key = ? + ? * {now}, claim = ?, spent = ?, lapsed = ?, result = ?,
             error = ?, run_at = 0",
            to.stage as i64,
            to.sort_key.parts().0,
            i64::from(to.sort_key.parts().1),
            Claim::text_of(to.claim.as_ref()),
            i64::from(to.spent),
            i64::from(to.has_lapsed),
            to.result.as_deref(),
            to.error.as_deref()
        ),
    };
    // SQLite gives a removed job's number to the next one that is added, so the id is compared too.
    let from = &change.from;
    write.then(
        "WHERE seq = ? AND id = ? AND stage = ? AND claim = ? AND sort_key = COALESCE(?, sort_key)",
        [
            change.seq.into(),
            change.id.as_str().into(),
            (from.stage as i64).into(),
            Claim::text_of(from.claim.as_ref()).into(),
            from.sort_key.into(),
        ],
    )
}

async fn claim(transaction: &mut Transaction<'_>, sql: &Sql, queue: &str, request: &ClaimRequest) -> Attempt<Vec<Job>> {
    let (jobs, now, skip_locked) = (&sql.jobs, sql.dialect.now(), sql.dialect.skip_locked());
    let in_order = sql.dialect.through(jobs, Index::Order);
    let first = statement!(
        "SELECT {JOB_COLUMNS} FROM {in_order} WHERE queue = ? AND stage = {READY} ORDER BY sort_key, seq LIMIT ? {skip_locked}",
        queue,
        i64::try_from(request.count).unwrap_or(i64::MAX)
    );
    let mut claimed: Vec<Job> = transaction.select(first).await?.all().collect();
    let update = statement!(
        "UPDATE {jobs} SET stage = {CLAIMED}, claim = ?, sort_key = {now} + ?",
        request.claim.to_string(),
        request.lease_millis
    );
    transaction.push(claimed.iter().map(|job| update.clone().then("WHERE seq = ?", [job.seq.into()])));
    for job in &mut claimed {
        job.status.stage = Stage::Claimed;
        job.status.claim = Some(request.claim.clone());
    }
    Ok(claimed)
}
