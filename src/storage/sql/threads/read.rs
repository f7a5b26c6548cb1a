//! Reading a thread from its rows, its document, or both.

use super::address::ThreadLocator;
use super::end::ThreadEnd;
use super::entries::Entries;
use crate::rules::thread::{Operation, Page, Transcript};
use crate::rules::{self, Answer, Request};
use crate::storage::server::backend::ServerKey;
use crate::storage::server::failure::Attempt;
use crate::storage::server::read_ahead::ThreadRead;
use crate::storage::sql::documents::{self, StateRow};
use crate::storage::sql::predicted::{self, Prediction};
use crate::storage::sql::rows::{Cells, Rows, Scan};
use crate::storage::sql::schema::SchemaInfo;
use crate::storage::sql::session::{SqlSession, each};
use crate::storage::sql::statement::{Parameter, Statement};
use crate::{Error, Result, json, key};

pub fn operation(request: &Request) -> &Operation {
    let rules::Operation::Thread(operation) = &request.operation else {
        unreachable!("only thread operations come here")
    };
    operation
}

pub async fn has_rows(session: &mut dyn SqlSession, schema: &SchemaInfo, key: &ServerKey) -> Attempt<bool> {
    let Some(address) = ThreadLocator::of(session, schema, key).await? else { return Ok(false) };
    Ok(address.thread_id(session.one(address.find("")).await?)?.is_some())
}

/// Locks the live thread's row, as an append does, so the answer holds until the open transaction ends.
pub async fn has_grown_past(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    owner: &key::Address,
    position: f64,
) -> Attempt<bool> {
    // An address that the tables cannot hold has no rows.
    let Ok(address) = ThreadLocator::new(schema, owner.clone()) else { return Ok(false) };
    let later = address.messages("1").then("AND `position` > ? LIMIT 1", [i64::from(position as i32).into()]);
    let [_, later] = each(session.run(&[address.find(schema.dialect.for_update()), later]).await?);
    Ok(!later.is_empty())
}

pub async fn read(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    key: &ServerKey,
    request: &Request,
) -> Attempt<Answer> {
    let address = if let Some(address) = ThreadLocator::of(session, schema, key).await? {
        address
    } else {
        let answer = documents::read(session, schema, key, request).await?;
        // The document may have become rows since we looked for them.
        let Some(address) = ThreadLocator::of(session, schema, key).await? else { return Ok(answer) };
        address
    };
    let operation = operation(request);
    loop {
        let (document, from_rows) = read_both(session, schema, key, &address, operation).await?;
        let mut whole = match (document, from_rows) {
            (None, Some(answer)) => return Ok(answer),
            (document, None) => document.unwrap_or_default(),
            (Some(document), Some(_)) => {
                let with_rows = matches!(operation, Operation::Messages(Page { with_rows: Some(true), .. }));
                let whole = follow_with_rows(session, schema, &address, document, with_rows).await?;
                // If the document has gone, then the rows that were just read may include its entries.
                if document_in(session.one(StateRow::select(schema, &key.text)).await?, schema, key)?.is_none() {
                    continue;
                }
                whole
            }
        };
        return Ok(operation.apply(&mut whole, schema.clock.now()).map_err(|error| key.blame(error))?);
    }
}

/// The key's document, and the answer from its rows. A document becomes rows in one commit and is read
/// first, so one of the two is always found.
async fn read_both(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    key: &ServerKey,
    address: &ThreadLocator<'_>,
    operation: &Operation,
) -> Attempt<(Option<Transcript>, Option<Answer>)> {
    let (mut before, after) = schema.dialect.index_hints();
    before.push(StateRow::select(schema, &key.text));
    let (mut results, answer) = read_rows(session, schema, key, address, operation, (before, after)).await?;
    Ok((document_in(results.pop().unwrap_or_default(), schema, key)?, answer.transpose()?))
}

/// Gives the results of the statements that go before, and the thread's rows, unless they were not read.
pub async fn read_ahead(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    ThreadRead { key, operation, unless_stored }: &ThreadRead,
    around: (Vec<Statement>, Vec<Statement>),
) -> Attempt<(Vec<Rows>, Option<Answer>)> {
    let owner = key.address.clone().ok_or_else(|| Error::invalid("a thread is read ahead by its address"))?;
    let mut address = ThreadLocator::new(schema, owner)?;
    address.unless_stored = unless_stored.as_ref().map(|key| key.text.as_str());
    let (results, answer) = read_rows(session, schema, key, &address, operation, around).await?;
    let no_entries = Answer::Pages(Vec::new());
    // A thread that exists and gave no rows has most likely been kept back by `unless_stored`.
    let answer = match answer {
        Some(answer) => answer.ok().filter(|entries| *entries != no_entries),
        None => Some(no_entries),
    };
    Ok((results, answer))
}

/// Gives the results of the statements that go `before`, and the answer from the thread's rows if it has a row itself.
async fn read_rows(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    key: &ServerKey,
    address: &ThreadLocator<'_>,
    operation: &Operation,
    (before, after): (Vec<Statement>, Vec<Statement>),
) -> Attempt<(Vec<Rows>, Option<Result<Answer>>)> {
    let first_own = before.len();
    let around = |select| [before, vec![address.find(""), select], after].concat();
    let Operation::Messages(page) = operation else {
        let mut results = session.run(&around(address.messages("COUNT(*)"))).await?;
        let [thread, count] = each(results.split_off(first_own));
        let answer = Ok(Answer::json(count.first::<i64>().unwrap_or(0)));
        return Ok((results, address.thread_id(thread)?.map(|_| answer)));
    };

    let mut entries = Entries::new(schema, page.with_rows.unwrap_or(false), 0);
    let (mut pages, mut outcome) = (page.start_answer(), Ok(()));
    let mut visit = |cells: &Cells| {
        if outcome.is_ok() {
            outcome = entries.render(cells).map(|entry| pages.push(entry));
        }
    };
    let scan = Scan { statement: first_own + 1, visit: &mut visit };
    let mut results = session.exchange(&around(select_page(schema, address, page)), Some(scan)).await?;
    let [thread] = each(results.split_off(first_own));
    let thread_id = address.thread_id(thread)?;

    let last_row = entries.into_last_row().filter(|_| page.limit.is_none());
    if let Some(((thread_id, last), live_key)) = thread_id.zip(last_row).zip(address.live_key()) {
        predicted::remember(schema, key, Prediction::Thread(ThreadEnd { live_key, thread_id, last, step: None }));
    }
    let answer = outcome.map(|()| pages.finish()).map_err(|error| key.blame(error));
    Ok((results, thread_id.map(|_| answer)))
}

/// The thread that a `StateRow::select` found, if it found a live one.
pub fn document_in(found: Rows, schema: &SchemaInfo, key: &ServerKey) -> Result<Option<Transcript>> {
    let row = found.first();
    let payload = StateRow::live_payload(row.as_ref(), schema, key)?;
    payload.map(|payload| json::parse(payload).map_err(|error| key.blame(error))).transpose()
}

/// PHP does not see a document, and starts rows beside it. The whole thread is then the document, and after
/// it the rows, renumbered.
pub async fn follow_with_rows(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    address: &ThreadLocator<'_>,
    mut document: Transcript,
    with_rows: bool,
) -> Attempt<Transcript> {
    let select = select_page(schema, address, &Page::default());
    let (mut entries, mut outcome) = (Entries::new(schema, with_rows, document.last_position()), Ok(()));
    let mut visit = |cells: &Cells| {
        if outcome.is_ok() {
            outcome = entries.render(cells).map(|entry| document.push(entry));
        }
    };
    session.exchange(&[select], Some(Scan { statement: 0, visit: &mut visit })).await?;
    Ok(outcome.map(|()| document)?)
}

/// Oldest first even for the `last`, so that each page can leave as it fills.
fn select_page(schema: &SchemaInfo, address: &ThreadLocator, &Page { after, last, limit, .. }: &Page) -> Statement {
    let columns = Entries::columns(schema);
    let is_by_key = schema.dialect.pages_by_key(last.is_some(), schema.messages.kind_of("payload"));
    let whole = |number: u64| Parameter::from(number.min(i32::MAX.unsigned_abs().into()).cast_signed());
    let after = after.map_or(Parameter::from(-1), whole);
    let limit = whole(limit.unwrap_or(usize::MAX) as u64);
    let (oldest, newest) = ("AND `position` > ? ORDER BY `position`", "AND `position` > ? ORDER BY `position` DESC");
    let select = match last.map(|last| whole(last as u64)) {
        None if !is_by_key => address.messages(&columns).then(oldest, [after]),
        None => address.messages_by_key(&columns, &format!("{oldest} LIMIT ?"), vec![after, limit.clone()]),
        Some(last) if is_by_key => address.messages_by_key(&columns, &format!("{newest} LIMIT ?"), vec![after, last]),
        Some(last) => {
            let Statement { sql, parameters } =
                address.messages("`position`").then(newest, [after.clone()]).then("LIMIT 1 OFFSET ?", [last]);
            let from_there = format!("AND `position` > COALESCE(({sql}), ?) ORDER BY `position`");
            address.messages(&columns).then(&from_there, parameters.into_iter().chain([after]))
        }
    };
    select.then("LIMIT ?", [limit])
}
