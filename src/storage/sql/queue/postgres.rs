//! The writes on PostgreSQL. Each step is one statement over arrays, so a whole transaction is one round trip.
//!
//! Rows are found in a lateral subquery and then written by their `ctid`, which leaves the planner no join to choose.

use super::dialect::array;
use super::sql::{ADDED_COLUMNS, CLAIMED, JOB_COLUMNS, READY, Sql, WAITING, distinct};
use crate::rules::queue::{Change, Claim, Job, Status};
use crate::storage::server::failure::Attempt;
use crate::storage::server::queue::storage::{ClaimRequest, Exchange, Exchanged};
use crate::storage::sql::rows::Rows;
use crate::storage::sql::session::SqlSession;
use crate::storage::sql::statement::{Parameter, Statement, statement};

fn texts<'a, T>(items: &'a [T], text: impl Fn(&'a T) -> Option<&'a str>) -> Parameter {
    array(items.iter().map(text))
}

fn numbers<T, N: ToString>(items: &[T], number: impl Fn(&T) -> N) -> Parameter {
    array(items.iter().map(|item| Some(number(item).to_string())))
}

pub fn insert(sql: &Sql, queue: &str, new: &[Job]) -> Statement {
    let (jobs, now) = (&sql.jobs, sql.dialect.now());
    statement!(
        "INSERT INTO {jobs} ({ADDED_COLUMNS})
         SELECT ?, id, payload, priority, attempts, backoff_ms, group_key, run_at + run_at_from_now * {now}, stage,
           sort_key + key_from_now * {now}, spent, lapsed, result, error
         FROM unnest(?::text[], ?::text[], ?::int[], ?::int[], ?::int8[], ?::text[], ?::int8[], ?::int[], ?::int[],
           ?::int8[], ?::int[], ?::int[], ?::int[], ?::text[], ?::text[])
           AS added(id, payload, priority, attempts, backoff_ms, group_key, run_at, run_at_from_now, stage, sort_key,
             key_from_now, spent, lapsed, result, error)
         ON CONFLICT DO NOTHING",
        queue,
        texts(new, |job| Some(&job.id)),
        texts(new, |job| Some(&job.payload)),
        numbers(new, |job| job.priority),
        numbers(new, |job| job.attempts),
        numbers(new, |job| job.backoff_millis),
        texts(new, |job| job.group.as_deref()),
        numbers(new, |job| job.run_at.parts().0),
        numbers(new, |job| u8::from(job.run_at.parts().1)),
        numbers(new, |job| job.status.stage as u8),
        numbers(new, |job| job.status.sort_key.parts().0),
        numbers(new, |job| u8::from(job.status.sort_key.parts().1)),
        numbers(new, |job| job.status.spent),
        numbers(new, |job| u8::from(job.status.has_lapsed)),
        texts(new, |job| job.status.result.as_deref()),
        texts(new, |job| job.status.error.as_deref()),
    )
}

/// The caller has the lock on the queue's groups.
pub fn hand_on(sql: &Sql, queue: &str, groups: &[&str]) -> Statement {
    let (jobs, become_head) = (&sql.jobs, sql.become_head());
    statement!(
        "UPDATE {jobs} SET {become_head} WHERE ctid = ANY(ARRAY(
           SELECT first.ctid FROM unnest(?::text[]) AS given(name), LATERAL (
             SELECT ctid, stage FROM {jobs} WHERE group_key = given.name AND queue = ? AND stage <= {WAITING}
             ORDER BY stage, seq LIMIT 1
           ) first WHERE first.stage = {WAITING}))",
        texts(groups, |group| Some(group)),
        queue
    )
}

pub async fn exchange(session: &mut dyn SqlSession, sql: &Sql, queue: &str, exchange: &Exchange) -> Attempt<Exchanged> {
    let groups = distinct(exchange.changes.iter().map(Change::group_to_hand_on));
    let (mut updates, mut removals) = (Vec::new(), Vec::new());
    for (index, change) in (0..).zip(&exchange.changes) {
        match &change.to {
            Some(to) => updates.push((Indexed { index, change }, to)),
            None => removals.push(Indexed { index, change }),
        }
    }

    let mut statements = sql.dialect.plan_settings();
    statements.extend(sql.lock_groups(queue).filter(|_| !groups.is_empty()));
    let first_write = statements.len();
    statements.extend((!updates.is_empty()).then(|| update(sql, queue, &updates)));
    statements.extend((!removals.is_empty()).then(|| remove(sql, queue, &removals)));
    let writes = first_write..statements.len();
    statements.extend((!groups.is_empty()).then(|| hand_on(sql, queue, &groups)));
    statements.extend(exchange.makes_work().then(|| sql.general.announce(queue)).flatten());
    statements.extend(exchange.claim.as_ref().map(|request| claim(sql, queue, request)));

    let mut results = session.transact(statements).await?;
    let claimed = exchange.claim.as_ref().and_then(|_| results.pop()).into_iter().flat_map(Rows::all).collect();
    let mut applied = vec![false; exchange.changes.len()];
    for index in results.drain(writes).flat_map(Rows::all::<i64>) {
        applied[index as usize] = true;
    }
    Ok(Exchanged { applied, claimed })
}

/// A change, with its index in the exchange. A worker can claim a job again before it learns that its earlier claim
/// has lapsed, and then send a change under each. So the row that was written does not show which change applied.
#[derive(Clone, Copy)]
struct Indexed<'a> {
    index: i64,
    change: &'a Change,
}

const CONDITION_ARRAYS: &str = "?::int8[], ?::text[], ?::int[], ?::text[], ?::int8[]";
const CONDITION_NAMES: &str = "change_index, id, old_stage, old_claim, old_key";

fn condition_arrays(changes: &[Indexed]) -> [Parameter; 5] {
    let conditions = changes.iter().map(|indexed| &indexed.change.from);
    [
        numbers(changes, |indexed| indexed.index),
        texts(changes, |indexed| Some(&indexed.change.id)),
        numbers(changes, |indexed| indexed.change.from.stage as u8),
        array(conditions.clone().map(|from| Some(Claim::text_of(from.claim.as_ref())))),
        array(conditions.map(|from| from.sort_key.map(|key| key.to_string()))),
    ]
}

/// Follows the arrays, which are named `change`. It returns the indexes of the changes that applied. The `+ 0` keeps
/// the planner from looking for the rows by their stage.
fn where_unchanged(sql: &Sql) -> String {
    let (jobs, queue) = (&sql.jobs, sql.dialect.unindexed_queue());
    format!(
        ", LATERAL (SELECT ctid FROM {jobs} WHERE id = change.id AND {queue} = ? LIMIT 1) found
         WHERE job.ctid = found.ctid AND job.stage + 0 = old_stage AND job.claim = old_claim
           AND job.sort_key = COALESCE(old_key, job.sort_key)
         RETURNING change_index"
    )
}

fn update(sql: &Sql, queue: &str, updates: &[(Indexed, &Status)]) -> Statement {
    let (jobs, now) = (&sql.jobs, sql.dialect.now());
    let changes: Vec<_> = updates.iter().map(|(change, _)| *change).collect();
    let mut update = statement!(
        "UPDATE {jobs} job SET stage = change.stage, sort_key = change.sort_key + key_from_now * {now},
           claim = change.claim, spent = change.spent, lapsed = change.lapsed, result = change.result,
           error = change.error, run_at = 0
         FROM unnest(?::int[], ?::int8[], ?::int[], ?::text[], ?::int[], ?::int[], ?::text[], ?::text[], {CONDITION_ARRAYS})
           AS change(stage, sort_key, key_from_now, claim, spent, lapsed, result, error, {CONDITION_NAMES})",
        numbers(updates, |(_, to)| to.stage as u8),
        numbers(updates, |(_, to)| to.sort_key.parts().0),
        numbers(updates, |(_, to)| u8::from(to.sort_key.parts().1)),
        array(updates.iter().map(|(_, to)| Some(Claim::text_of(to.claim.as_ref())))),
        numbers(updates, |(_, to)| to.spent),
        numbers(updates, |(_, to)| u8::from(to.has_lapsed)),
        texts(updates, |(_, to)| to.result.as_deref()),
        texts(updates, |(_, to)| to.error.as_deref()),
    );
    update.parameters.extend(condition_arrays(&changes));
    update.then(&where_unchanged(sql), [queue.into()])
}

fn remove(sql: &Sql, queue: &str, changes: &[Indexed]) -> Statement {
    let jobs = &sql.jobs;
    let mut delete = statement!("DELETE FROM {jobs} job USING unnest({CONDITION_ARRAYS}) AS change({CONDITION_NAMES})");
    delete.parameters.extend(condition_arrays(changes));
    delete.then(&where_unchanged(sql), [queue.into()])
}

fn claim(sql: &Sql, queue: &str, ClaimRequest { claim, count, lease_millis, after }: &ClaimRequest) -> Statement {
    let (jobs, now) = (&sql.jobs, sql.dialect.now());
    let first = |condition: &str| {
        format!(
            "SELECT ctid FROM {jobs} WHERE queue = ? AND stage = {READY} {condition}
             ORDER BY sort_key, seq LIMIT {count} FOR UPDATE SKIP LOCKED"
        )
    };
    let (chosen, queue_marks) = match after {
        None => (first(""), 1),
        Some(after) => {
            let higher = first(&format!("AND sort_key < {}", after.sort_key));
            let later = first(&format!("AND sort_key = {} AND seq > {}", after.sort_key, after.seq));
            (format!("SELECT * FROM ({higher}) higher UNION ALL SELECT * FROM ({later}) later LIMIT {count}"), 2)
        }
    };
    let update = statement!(
        "UPDATE {jobs} SET stage = {CLAIMED}, claim = ?, sort_key = {now} + {lease_millis}",
        claim.to_string()
    );
    update.then(&format!("WHERE ctid = ANY(ARRAY({chosen})) RETURNING {JOB_COLUMNS}"), vec![queue.into(); queue_marks])
}
