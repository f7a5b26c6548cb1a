//! A batch of edits to a thread, as one transaction.

use super::address::ThreadLocator;
use super::appender::{Appender, check_run_id, evidence_of_insert};
use super::end::{LastRow, ThreadEnd};
use super::entries::{self, Entries};
use super::message;
use super::read::{follow_with_rows, operation};
use crate::json;
use crate::rules::thread::{Cut, Medium, Operation, Transcript};
use crate::rules::{Answer, Answers, Request};
use crate::storage::server::backend::{EditAttempt, EditOutcome, ServerKey};
use crate::storage::server::failure::Attempt;
use crate::storage::server::token::LockToken;
use crate::storage::sql::documents::{self, StateRow};
use crate::storage::sql::edit_lock::LockedEdit;
use crate::storage::sql::locks;
use crate::storage::sql::predicted::{self, Prediction};
use crate::storage::sql::rows::Rows;
use crate::storage::sql::schema::SchemaInfo;
use crate::storage::sql::session::{Commit, Evidence, SqlSession, each};
use crate::storage::sql::statement::Statement;
use crate::{Error, Result};

/// As in PHP, an append locks the thread's row and not the key.
pub async fn edit(session: &mut dyn SqlSession, schema: &SchemaInfo, attempt: &EditAttempt) -> Attempt<EditOutcome> {
    let (key, batch) = (&attempt.key, attempt.edits.close());
    let known = ThreadLocator::of(session, schema, key).await?;
    // The caller of such an append has seen an empty thread, which most likely has no row yet.
    let expects_no_thread = matches!(operation(&batch[0]), Operation::Record { if_last: Some(id), .. } if id.is(""));
    if let Some(address) = known.as_ref().filter(|_| !expects_no_thread) {
        let mut reads = Edit::reads(schema, address, batch);
        reads.push(StateRow::select(schema, &key.text));
        let mut found = session.begin(reads).await?;
        let has_document = found.pop().is_some_and(|document| !document.is_empty());
        let mut edit = Edit::new(session, schema, address, found).await?;
        if edit.thread_id.is_some() && !has_document {
            let answers = edit.apply(session, batch).await?;
            let end = edit.end();
            let (writes, evidence) = edit.finish(session).await?;
            let fences = locks::fences(schema, &attempt.fences);
            session.commit(Commit { writes, fences, evidence, ..Commit::default() }).await?;
            remember(schema, key, end);
            return Ok(EditOutcome::Done(answers));
        }
        session.roll_back().await?;
    }

    // The key's lock orders whoever creates the thread's row, or writes or removes the document.
    let locked = LockedEdit::new(schema, attempt);
    let Some(found) = locked.begin(session, vec![StateRow::select(schema, &key.text)]).await? else {
        return Ok(EditOutcome::Busy);
    };
    let [found] = each(found);
    let stored: Option<StateRow> = found.first();
    let address = if known.is_some() { known } else { ThreadLocator::of(session, schema, key).await? };
    let Some(address) = address else { return documents::finish_edit(session, schema, attempt, &locked, stored).await };
    let payload = StateRow::live_payload(stored.as_ref(), schema, key)?;

    let found = session.run(&Edit::reads(schema, &address, batch)).await?;
    let mut edit = Edit::new(session, schema, &address, found).await?;
    // A batch that starts over needs nothing from the document, so it works on a damaged one too.
    if let Some(payload) = payload.filter(|_| !batch[0].starts_thread_over()) {
        let document: Transcript = json::parse(payload).map_err(|error| key.blame(error))?;
        document.check_readable().map_err(|error| key.blame(error))?;
        edit.adopt(session, document).await?;
    }
    let answers = edit.apply(session, batch).await?;
    let end = edit.end();
    let (mut writes, evidence) = edit.finish(session).await?;
    writes.extend(stored.map(|_| documents::delete(schema, &key.text)));
    if !locked.commit(session, writes, evidence).await? {
        return Ok(EditOutcome::LockExpired);
    }
    remember(schema, key, end);
    Ok(EditOutcome::Done(answers))
}

fn remember(schema: &SchemaInfo, key: &ServerKey, end: Option<ThreadEnd>) {
    if let Some(end) = end {
        predicted::remember(schema, key, Prediction::Thread(end));
    }
}

/// Clears the key's thread, if it has one.
pub async fn forget(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    key: &ServerKey,
    fences: &[LockToken],
) -> Attempt<()> {
    let Some(address) = ThreadLocator::of(session, schema, key).await? else { return Ok(()) };
    let [found] = each(session.begin(vec![address.find(schema.dialect.for_update())]).await?);
    let writes = address.thread_id(found)?.map(|id| address.clear(id)).unwrap_or_default();
    session.commit(Commit { writes, fences: locks::fences(schema, fences), ..Commit::default() }).await
}

/// A batch's progress, inside its transaction.
struct Edit<'a> {
    schema: &'a SchemaInfo,
    address: &'a ThreadLocator<'a>,
    /// Both are `None` while there is no live thread.
    thread_id: Option<i64>,
    appender: Option<Appender<'a>>,
    last_entry: Option<String>,
}

impl<'a> Edit<'a> {
    /// The thread's row, locked; its last message; then its last step, if the batch needs that.
    fn reads(schema: &SchemaInfo, address: &ThreadLocator, batch: &[Request]) -> Vec<Statement> {
        let needs_step = batch.iter().any(|request| match operation(request) {
            Operation::Record { messages, .. } => messages.iter().any(|message| message::needs_step(message.get())),
            other => matches!(other, Operation::NoteStart { .. } | Operation::Import { if_last: Some(_), .. }),
        });
        let last_row = address
            .messages(&format!("{}, type", Entries::id_columns(schema)))
            .then("ORDER BY `position` DESC LIMIT 1", []);
        let mut reads = vec![address.find(schema.dialect.for_update()), last_row];
        // A plain comparison would let a planner use the index on type, and sort every assistant row. PostgreSQL also
        // sorts the whole thread if it expects few rows to match, and it expects nearly all to pass a `<>`.
        reads.extend(needs_step.then(|| {
            let columns = "`position`, payload";
            let last_step =
                "AND CASE WHEN LOWER(type) = 'assistant' THEN 1 ELSE 0 END <> 0 ORDER BY `position` DESC LIMIT 1";
            if schema.dialect.pages_by_key(false, schema.messages.kind_of("payload")) {
                address.messages_by_key(columns, last_step, Vec::new())
            } else {
                address.messages(columns).then(last_step, [])
            }
        }));
        reads
    }

    async fn new(
        session: &mut dyn SqlSession,
        schema: &'a SchemaInfo,
        address: &'a ThreadLocator<'a>,
        found: Vec<Rows>,
    ) -> Attempt<Self> {
        let mut edit = Self { schema, address, thread_id: None, appender: None, last_entry: None };
        edit.follow(each(found))?;
        if let Some(appender) = &mut edit.appender
            && let Some(select) = appender.select_request()
        {
            appender.with_request(session.one(select).await?);
        }
        Ok(edit)
    }

    /// Takes the results of `reads`.
    fn follow(&mut self, [thread, last_row, step]: [Rows; 3]) -> Result<()> {
        let last_row: Option<LastRow> = last_row.first();
        let last = last_row.clone().unwrap_or_default();
        self.thread_id = self.address.thread_id(thread)?;
        self.appender = self.thread_id.map(|id| Appender::new(self.schema, id, last, step));
        self.last_entry = last_row.filter(|_| self.thread_id.is_some()).map(|row| row.as_entry(self.schema));
        Ok(())
    }

    async fn apply(&mut self, session: &mut dyn SqlSession, batch: &[Request]) -> Attempt<Answers> {
        let mut answers = Vec::new();
        for operation in batch.iter().map(operation) {
            let run_id = if let Operation::Record { run_id, .. } = operation { run_id.as_ref() } else { None };
            answers.push(match check_run_id(self.schema, run_id) {
                Ok(_) => Ok(self.apply_one(session, operation, batch).await?),
                Err(refusal) => Err(refusal),
            });
        }
        Ok(answers)
    }

    async fn apply_one(
        &mut self,
        session: &mut dyn SqlSession,
        operation: &Operation,
        batch: &[Request],
    ) -> Attempt<Answer> {
        if operation.starts_over() {
            self.clear(session).await?;
        }
        if operation.can_start_thread() {
            self.create(session).await?;
        }
        let now = entries::now(self.schema)?;
        let mut continuation = Transcript::following(0, self.last_entry.as_deref());
        continuation.medium = if self.schema.has_run_ids() { Medium::Rows } else { Medium::RowsWithoutRunIds };
        if let Operation::Truncate(cut) = operation
            && cut.if_last == continuation.last_id()
        {
            self.truncate(session, cut, batch).await?;
        }
        if let (Operation::NoteStart { result, if_last }, Some(appender)) = (operation, &mut self.appender)
            && *if_last == continuation.last_id()
        {
            appender.note_start(result.get());
        }
        let answer = operation.apply(&mut continuation, now)?;
        self.append(&continuation)?;
        Ok(answer)
    }

    fn append(&mut self, transcript: &Transcript) -> Result<()> {
        let Some(appender) = &mut self.appender else { return Ok(()) };
        transcript.entries().try_for_each(|entry| appender.push(entry))?;
        self.last_entry = transcript.entries().last().map(str::to_owned).or(self.last_entry.take());
        Ok(())
    }

    /// Turns a document into rows, ahead of any that PHP has started beside it.
    async fn adopt(&mut self, session: &mut dyn SqlSession, document: Transcript) -> Attempt<()> {
        if document.len() == 0 {
            return Ok(());
        }
        let thread_id = self.create(session).await?;
        let whole = follow_with_rows(session, self.schema, self.address, document, true).await?;
        session.one(self.address.delete_messages(thread_id)).await?;
        self.appender = Some(Appender::new(self.schema, thread_id, LastRow::default(), Rows::default()));
        Ok(self.append(&whole)?)
    }

    /// Creates the thread if need be. PHP may create it and append at the same moment, so both are read back.
    async fn create(&mut self, session: &mut dyn SqlSession) -> Attempt<i64> {
        if self.thread_id.is_none() {
            let reads = Self::reads(self.schema, self.address, &[]);
            let statements: Vec<_> = [self.address.create()].into_iter().chain(reads).collect();
            self.follow(each(session.run(&statements).await?.split_off(1)))?;
        }
        Ok(self.thread_id.ok_or_else(|| Error::unmappable("a retired thread still has this session's live key"))?)
    }

    async fn clear(&mut self, session: &mut dyn SqlSession) -> Attempt<()> {
        let mut statements = self.appender.take().map(Appender::into_statements).unwrap_or_default();
        statements.extend(self.thread_id.take().into_iter().flat_map(|id| self.address.clear(id)));
        self.last_entry = None;
        session.run(&statements).await.map(drop)
    }

    /// The rest of the batch follows another row and another step, so those are read again.
    async fn truncate(&mut self, session: &mut dyn SqlSession, cut: &Cut, batch: &[Request]) -> Attempt<()> {
        let mut statements = self.appender.take().map(Appender::into_statements).unwrap_or_default();
        statements.extend(self.thread_id.map(|id| self.address.delete_messages_after(id, cut.after)));
        let writes = statements.len();
        statements.extend(Self::reads(self.schema, self.address, batch));
        let found = session.run(&statements).await?.split_off(writes);
        *self = Self::new(session, self.schema, self.address, found).await?;
        Ok(())
    }

    /// How the thread will end once this is committed. `None` on a database that makes no predicted commits.
    fn end(&self) -> Option<ThreadEnd> {
        self.appender.as_ref().filter(|_| self.schema.dialect.predicted_commit().is_some())?.end(self.address)
    }

    /// The writes that are left for the commit. Where a commit needs evidence, the rows are inserted first,
    /// since that is the only way to learn an id that is certainly ours.
    async fn finish(self, session: &mut dyn SqlSession) -> Attempt<(Vec<Statement>, Option<Evidence>)> {
        let Some(appender) = self.appender else { return Ok((Vec::new(), None)) };
        let first_payload = session.needs_evidence().then(|| appender.first_payload()).flatten();
        let writes = appender.into_statements();
        let Some(payload) = first_payload else { return Ok((writes, None)) };
        let [inserted] = each(session.run(&writes).await?);
        Ok((Vec::new(), inserted.inserted_id.map(|row_id| evidence_of_insert(self.schema, row_id, payload))))
    }
}
