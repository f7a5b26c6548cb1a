//! Gathers the turns' writes that are waiting, and commits them together.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::change::Change;
use crate::storage::server::backend::NETWORK;
use crate::storage::server::failure::{Attempt, Failure};
use crate::storage::server::turn_write::{Write, Written};
use crate::storage::sql::network::{NetworkSession, Pool, Purpose};
use crate::storage::sql::schema::SchemaInfo;
use crate::storage::sql::schema_cache::SchemaCache;
use crate::storage::sql::session::SqlSession;

/// With one group at a time, a write would wait for the round trip of the group before it. With more than two, each
/// group would be smaller, and the server would commit more often.
const GROUPS_AT_ONCE: usize = 2;

const MAX_MEMBERS: usize = 100;

/// A group's transaction id comes in its one answer, so if that is lost the server cannot be asked about it. When its
/// rows are not found either, the members must wait until the request can no longer commit, and this keeps that wait
/// short. A request that takes longer to arrive is refused, and its writes are made again in the usual way.
const WRITE_WINDOW: Duration = Duration::from_secs(1);

/// As for `Backend::write_turn`.
type Outcome = Attempt<Option<Written>>;

struct Member {
    write: Write,
    reply: oneshot::Sender<Outcome>,
}

pub struct Groups {
    pool: Arc<Pool>,
    schema: Arc<SchemaCache>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Member>,
    running: usize,
}

impl Groups {
    pub fn new(pool: Arc<Pool>, schema: Arc<SchemaCache>) -> Arc<Self> {
        Arc::new(Self { pool, schema, state: Mutex::default() })
    }

    pub async fn write(self: &Arc<Self>, write: &Write) -> Outcome {
        let (reply, replied) = oneshot::channel();
        {
            let mut state = self.state.lock();
            state.waiting.push_back(Member { write: write.clone(), reply });
            if state.running < GROUPS_AT_ONCE {
                state.running += 1;
                NETWORK.spawn(self.clone().commit_while_any());
            }
        }
        replied.await.expect("a group answers each of its members")
    }

    async fn commit_while_any(self: Arc<Self>) {
        while self.keeps_running() {
            if let Err(failure) = self.commit_next().await {
                // There is no connection or no schema, and every write that is waiting would fail in the same way.
                for member in self.state.lock().waiting.drain(..) {
                    _ = member.reply.send(Err(failure.clone()));
                }
            }
        }
    }

    /// The task is counted out under the same lock that finds no work, so a new write always has a task to commit it.
    fn keeps_running(&self) -> bool {
        let mut state = self.state.lock();
        let has_work = !state.waiting.is_empty();
        if !has_work {
            state.running -= 1;
        }
        has_work
    }

    /// The connection is taken first, so that the writes which arrive during that wait join this group.
    async fn commit_next(&self) -> Attempt<()> {
        let mut session = NetworkSession::open(&self.pool, Purpose::Work).await?.with_write_window(WRITE_WINDOW);
        let schema = self.schema.get(&mut session, Purpose::Work).await?;
        let members: Vec<_> = {
            let waiting = &mut self.state.lock().waiting;
            waiting.drain(..waiting.len().min(MAX_MEMBERS)).collect()
        };
        if matches!(commit(&mut session, &schema, members).await, Err(Failure::Interrupted(_))) {
            self.schema.distrust();
        }
        session.finish().await;
        Ok(())
    }
}

/// Answers every member.
async fn commit(session: &mut NetworkSession, schema: &SchemaInfo, members: Vec<Member>) -> Attempt<()> {
    let (mut changes, mut replies) = (Vec::new(), Vec::new());
    for Member { write, reply } in members {
        if let Some((change, written)) = Change::plan(schema, write) {
            changes.push(change);
            replies.push((reply, written));
        } else {
            _ = reply.send(Ok(None));
        }
    }
    if changes.is_empty() {
        return Ok(());
    }

    let commit_of = schema.dialect.predicted_commit().expect("only such a dialect has groups");
    session.prepare_statements();
    let outcome = session.commit(commit_of(schema, &changes)).await;
    for (change, (reply, written)) in changes.into_iter().zip(replies) {
        _ = reply.send(match &outcome {
            Ok(()) => {
                change.remember(schema);
                Ok(Some(written))
            }
            // One member's wrong prediction fails them all. The usual way finds out whose error it is, if any.
            Err(Failure::Final(_) | Failure::Deadlock(_)) => Ok(None),
            Err(failure) => Err(failure.clone()),
        });
    }
    outcome
}
