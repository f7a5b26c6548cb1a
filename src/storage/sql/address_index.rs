//! PHP's address index: for each participant a count, the addresses in order, and the keys that each one uses.
//!
//! Whoever changes a participant's addresses holds the row of the count, as PHP does.

use std::sync::atomic::Ordering;

use super::creation::create_index_tables;
use super::rows::{FromRow, Row};
use super::schema::SchemaInfo;
use super::session::{SqlSession, each};
use super::statement::{Statement, statement};
use super::tables::Tables;
use super::threads::column_text;
use crate::Result;
use crate::json::Text;
use crate::key::{Address, participant_hash};
use crate::rules::Answer;
use crate::storage::admin::{self, IndexEntry, IndexRequest, IndexedAddress, Resource};
use crate::storage::server::failure::{Attempt, Failure};

pub async fn answer(session: &mut dyn SqlSession, schema: &SchemaInfo, request: &IndexRequest) -> Attempt<Answer> {
    let exists = has_tables(session, schema).await?;
    let addresses = &schema.tables.addresses;
    match request {
        IndexRequest::Has { address, resources } => {
            Ok(Answer::json(exists && has(session, schema, address, resources).await?))
        }
        IndexRequest::Add { address, resources, limit } => {
            if !schema.has_agents() {
                return Err(schema.tables.threads.lacks_agents().into());
            }
            if !exists {
                if !(schema.owns_threads && schema.may_create_tables) {
                    return Err(schema.tables.resources.lacks_agents().into());
                }
                create_index_tables(session, schema.dialect, &schema.tables).await?;
            }
            add(session, schema, address, resources, *limit).await.map(Answer::json)
        }
        IndexRequest::Remove { .. } if !exists => Ok(Answer::null()),
        IndexRequest::Remove { address } => remove(session, schema, address).await.map(|()| Answer::null()),
        IndexRequest::Page { .. } | IndexRequest::All if !exists => Ok(admin::list(Vec::<IndexEntry>::new())?),
        IndexRequest::Page { participant, cursor, limit } => {
            let participant_type = participant.as_ref().map(|one| Text::new(&one.participant_type));
            let id = participant.as_ref().map(|one| Text::new(&one.id));
            let chosen = statement!(
                "SELECT * FROM {addresses} WHERE participant_key = ? AND `position` >= ? ORDER BY `position` LIMIT ?",
                participant_hash(participant_type.as_ref(), id.as_ref()),
                *cursor,
                *limit
            );
            entries(session, schema, chosen).await
        }
        IndexRequest::All => entries(session, schema, statement!("SELECT * FROM {addresses}")).await,
    }
}

pub async fn has_tables(session: &mut dyn SqlSession, schema: &SchemaInfo) -> Attempt<bool> {
    if schema.has_index_tables.load(Ordering::Relaxed) {
        return Ok(true);
    }
    let exists = !session.one(schema.dialect.describe(&schema.tables.resources)).await?.is_empty();
    schema.has_index_tables.store(exists, Ordering::Relaxed);
    Ok(exists)
}

/// The resources that have a row, each with that row's key. A thread has none, since its own row has its address.
fn with_hashes<'a>(address: &'a Address, resources: &'a [Resource]) -> impl Iterator<Item = (String, &'a Resource)> {
    let stored = resources.iter().filter(|resource| resource.kind != "thread");
    stored.map(|resource| (address.resource_hash(&resource.slot, &resource.kind, &resource.key), resource))
}

fn participant_key(address: &Address) -> String {
    participant_hash(address.participant_type.as_ref(), address.id.as_ref())
}

fn select_position(schema: &SchemaInfo, address: &Address) -> Statement {
    let addresses = &schema.tables.addresses;
    statement!("SELECT `position` FROM {addresses} WHERE address_key = ?", address.index_hash())
}

fn lock_count(schema: &SchemaInfo, address: &Address) -> Statement {
    let (heads, for_update) = (&schema.tables.heads, schema.dialect.for_update());
    statement!("SELECT address_count FROM {heads} WHERE participant_key = ? {for_update}", participant_key(address))
}

fn set_count(schema: &SchemaInfo, address: &Address, count: i64) -> Statement {
    let heads = &schema.tables.heads;
    statement!("UPDATE {heads} SET address_count = ? WHERE participant_key = ?", count, participant_key(address))
}

async fn has(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    address: &Address,
    resources: &[Resource],
) -> Attempt<bool> {
    let table = &schema.tables.resources;
    let select_hashes = statement!("SELECT resource_key FROM {table} WHERE address_key = ?", address.index_hash());
    let [position, hashes] = each(session.run(&[select_position(schema, address), select_hashes]).await?);
    let hashes: Vec<String> = hashes.all().collect();
    Ok(!position.is_empty() && with_hashes(address, resources).all(|(hash, _)| hashes.contains(&hash)))
}

async fn add(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    address: &Address,
    resources: &[Resource],
    limit: Option<u64>,
) -> Attempt<bool> {
    let (heads, unless_present) = (&schema.tables.heads, schema.dialect.unless_present("address_count"));
    let create_count = statement!(
        "INSERT INTO {heads} (participant_key, address_count) VALUES (?, 0) {unless_present}",
        participant_key(address)
    );
    let reads = vec![create_count, lock_count(schema, address), select_position(schema, address)];
    let [_, count, position] = each(session.begin(reads).await?);
    let Some(count) = count.first::<i64>() else {
        return Err(Failure::Deadlock("an erase removed the participant's address count".into()));
    };

    let mut writes = Vec::new();
    if position.is_empty() {
        if limit.is_some_and(|limit| count.unsigned_abs() >= limit) {
            return session.roll_back().await.map(|()| false);
        }
        writes.extend([insert_address(schema, address, count)?, set_count(schema, address, count + 1)]);
    }
    let (table, unless_present) = (&schema.tables.resources, schema.dialect.unless_present("slot"));
    for (hash, Resource { slot, kind, key }) in with_hashes(address, resources) {
        writes.push(statement!(
            "INSERT INTO {table} (resource_key, address_key, slot, kind, store_key) VALUES (?, ?, ?, ?, ?) {unless_present}",
            hash,
            address.index_hash(),
            slot.as_str(),
            kind.as_str(),
            column_text(&Text::new(key))?
        ));
    }
    session.commit_repeatable(writes).await.map(|()| true)
}

fn insert_address(schema: &SchemaInfo, address: &Address, position: i64) -> Result<Statement> {
    let addresses = &schema.tables.addresses;
    let optional = |text: &Option<Text>| text.as_ref().map(column_text).transpose();
    Ok(statement!(
        "INSERT INTO {addresses} (address_key, agent_id, participant_type, participant_id, participant_key, `position`, scope)
         VALUES (?, ?, ?, ?, ?, ?, ?)",
        address.index_hash(),
        optional(&address.agent)?,
        optional(&address.participant_type)?,
        optional(&address.id)?,
        participant_key(address),
        position,
        column_text(&address.scope)?
    ))
}

/// PHP pages by position and adds at the count, so the last address moves into the gap.
async fn remove(session: &mut dyn SqlSession, schema: &SchemaInfo, address: &Address) -> Attempt<()> {
    let Tables { heads, addresses, resources, .. } = &schema.tables;
    let [count, position] =
        each(session.begin(vec![lock_count(schema, address), select_position(schema, address)]).await?);
    let Some(position) = position.first::<i64>() else { return session.roll_back().await };
    let last = count.first::<i64>().unwrap_or(0) - 1;
    let participant = participant_key(address);
    let writes = vec![
        statement!("DELETE FROM {resources} WHERE address_key = ?", address.index_hash()),
        statement!("DELETE FROM {addresses} WHERE address_key = ?", address.index_hash()),
        statement!(
            "UPDATE {addresses} SET `position` = ? WHERE participant_key = ? AND `position` = ?",
            position,
            participant.as_str(),
            last
        ),
        if last > 0 {
            set_count(schema, address, last)
        } else {
            statement!("DELETE FROM {heads} WHERE participant_key = ?", participant)
        },
    ];
    session.commit_repeatable(writes).await
}

/// An address with one of its resources, or with none if it has none.
impl FromRow for IndexEntry {
    fn from_row(row: &mut Row) -> Self {
        let (address_key, position) = (row.text(), row.number().unwrap_or(0));
        let address = IndexedAddress {
            agent: row.optional_text(),
            participant_type: row.optional_text(),
            participant_id: row.optional_text(),
            scope: row.text(),
        };
        let resource = row.optional_text().map(|slot| Resource { slot, kind: row.text(), key: row.text() });
        Self { address_key, address, resources: resource.into_iter().collect(), position }
    }
}

/// `chosen` selects rows of the addresses table.
async fn entries(session: &mut dyn SqlSession, schema: &SchemaInfo, chosen: Statement) -> Attempt<Answer> {
    let resources = &schema.tables.resources;
    let select = chosen.inside(
        "SELECT chosen.address_key, chosen.`position`, agent_id, participant_type, participant_id, scope, slot, kind, store_key FROM (",
        &format!(
            ") chosen LEFT JOIN {resources} used ON used.address_key = chosen.address_key
             ORDER BY participant_key, chosen.`position`, resource_key"
        ),
    );
    let mut entries: Vec<IndexEntry> = Vec::new();
    for row in session.one(select).await?.all::<IndexEntry>() {
        match entries.last_mut() {
            Some(last) if last.address_key == row.address_key => last.resources.extend(row.resources),
            _ => entries.push(row),
        }
    }
    Ok(admin::list(entries)?)
}
