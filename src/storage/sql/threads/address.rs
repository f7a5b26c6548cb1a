//! Which row of the threads table is the live thread at an address.

use crate::json::Text;
use crate::key::{self, Holder, ParsedKey, Part, other_readings, type_digest};
use crate::storage::server::backend::ServerKey;
use crate::storage::server::failure::Attempt;
use crate::storage::sql::documents::StateRow;
use crate::storage::sql::rows::{FromRow, Row, Rows};
use crate::storage::sql::schema::SchemaInfo;
use crate::storage::sql::session::SqlSession;
use crate::storage::sql::statement::{Parameter, Statement, statement};
use crate::{Error, Result};

/// The columns from which a `key::Address` is read.
pub fn address_columns(schema: &SchemaInfo) -> &'static str {
    if schema.has_agents() {
        "participant_type, participant_id, scope, participant_ref_type, participant_ref_id, agent_id"
    } else {
        "participant_type, participant_id, scope, NULL, NULL, NULL"
    }
}

impl FromRow for key::Address {
    fn from_row(row: &mut Row) -> Self {
        let [model_type, model_id, scope, reference_type, reference_id, agent] =
            std::array::from_fn(|_| row.optional_text().as_deref().map(Text::new));
        Self {
            reference: reference_type.is_some().then_some(true),
            participant_type: reference_type.or(model_type),
            id: reference_id.or(model_id),
            scope: scope.unwrap_or_else(|| Text::new("")),
            agent,
        }
    }
}

struct FoundThread {
    id: i64,
    address: key::Address,
}

impl FromRow for FoundThread {
    fn from_row(row: &mut Row) -> Self {
        Self { id: row.number().unwrap_or(0), address: key::Address::from_row(row) }
    }
}

/// The text, if a column can hold it.
pub fn column_text(text: &Text) -> Result<String> {
    text.plain()
        .filter(|plain| !plain.contains('\0'))
        .ok_or_else(|| Error::invalid(format_args!("{text} holds a NUL or half of a surrogate pair")))
}

/// The column that keeps one live thread to an address, under either of its names.
pub fn live_column(schema: &SchemaInfo) -> Option<&'static str> {
    ["live_key", "live_address"].into_iter().find(|name| schema.threads.has(name))
}

/// Goes after another condition on the threads table, and leaves out the threads that have been retired.
pub fn and_unretired(schema: &SchemaInfo) -> &'static str {
    if schema.threads.has("retired_at") { "AND retired_at IS NULL" } else { "" }
}

/// The address of a thread of the unnamed agent. Its key has the id and the scope but only a digest of the
/// participant's type, so the type is taken from a row that matches.
async fn address_by_type(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    ParsedKey { type_digest: digest, id, scope, .. }: ParsedKey<'_>,
) -> Attempt<Option<key::Address>> {
    let (table, columns) = (&schema.tables.threads, address_columns(schema));
    let select = format!("SELECT {columns} FROM {table} WHERE ");
    for (id, scope) in [(id.to_owned(), scope.to_owned())].into_iter().chain(other_readings(id, scope)) {
        let as_model = stored_id(schema, &id)
            .ok()
            .map(|stored_id| statement!("participant_id = ? AND scope = ?", stored_id, scope.as_str()));
        let as_reference = schema.has_agents().then(|| {
            statement!(
                "participant_type IS NULL AND participant_id IS NULL AND scope = ? AND participant_ref_id = ?",
                scope.as_str(),
                id.as_str()
            )
        });
        let selects: Vec<_> = as_model.into_iter().chain(as_reference).map(|it| it.inside(&select, "")).collect();
        if selects.is_empty() {
            continue;
        }
        let has_digest = |found: &key::Address| {
            found.participant_type.as_ref().and_then(Text::plain).is_some_and(|stored| type_digest(&stored) == digest)
        };
        let mut found = session.run(&selects).await?.into_iter().flat_map(Rows::all::<key::Address>);
        if let Some(found) = found.find(|found| found.agent.is_none() && has_digest(found)) {
            // A collation that folds case may have matched another spelling.
            return Ok(Some(key::Address { id: Some(Text::new(&id)), scope: Text::new(&scope), ..found }));
        }
    }
    Ok(None)
}

/// The address of a live thread whose key has only a hash of it. The row is found by its live key. A shared thread's
/// key ends in that, and for a session it is computed from the session's `address` part.
async fn address_by_hash(
    session: &mut dyn SqlSession,
    schema: &SchemaInfo,
    key: &ServerKey,
    holder: Holder<'_>,
) -> Attempt<Option<key::Address>> {
    let Some(live) = live_column(schema) else { return Ok(None) };
    let live_key = if let Some(hash) = key::shared_thread_hash(&key.text) {
        hash.to_owned()
    } else {
        let key = ServerKey { text: Part::Address.key(holder.session), ..key.clone() };
        let row = session.one(StateRow::select(schema, &key.text)).await?.first();
        let payload = StateRow::live_payload(row.as_ref(), schema, &key)?;
        let Some(Ok(stored)) = payload.map(serde_json::from_str::<key::Address>) else { return Ok(None) };
        stored.live_key()
    };
    let (table, columns) = (&schema.tables.threads, address_columns(schema));
    Ok(session.one(statement!("SELECT {columns} FROM {table} WHERE {live} = ?", live_key)).await?.first())
}

/// Builds the statements that find, create and clear the live thread at one address.
pub struct ThreadLocator<'a> {
    schema: &'a SchemaInfo,
    owner: key::Address,
    /// The columns that say whose thread it is, with their values. Its other such columns are NULL.
    columns: Vec<(&'static str, Parameter)>,
    /// While the state table has a row with this key, `messages` finds none.
    pub unless_stored: Option<&'a str>,
}

impl<'a> ThreadLocator<'a> {
    /// `None` if the key does not name a thread, or if the caller gave no address and no row shows what it is.
    pub async fn of(session: &mut dyn SqlSession, schema: &'a SchemaInfo, key: &ServerKey) -> Attempt<Option<Self>> {
        if let Some(address) = &key.address {
            return Ok(Some(Self::new(schema, address.clone())?));
        }
        let holder = Holder::of(&key.text).filter(|holder| holder.part == Some(Part::Thread));
        let Some(holder) = holder.filter(|_| schema.threads.exist()) else { return Ok(None) };
        let found = match ParsedKey::of(&key.text) {
            Some(parsed) => address_by_type(session, schema, parsed).await?,
            None => address_by_hash(session, schema, key, holder).await?,
        };
        Ok(found.map(|address| Self::new(schema, address)).transpose()?)
    }

    pub fn new(schema: &'a SchemaInfo, address: key::Address) -> Result<Self> {
        for (columns, table) in [(&schema.threads, &schema.tables.threads), (&schema.messages, &schema.tables.messages)]
        {
            if !columns.exist() {
                return Err(table.missing());
            }
        }
        if address.is_indexed() && !schema.has_agents() {
            return Err(schema.tables.threads.lacks_agents());
        }
        let [type_column, id_column] = if address.is_reference() {
            ["participant_ref_type", "participant_ref_id"]
        } else {
            ["participant_type", "participant_id"]
        };
        let mut columns = Vec::new();
        for (name, text) in [
            (type_column, address.participant_type.as_ref()),
            (id_column, address.id.as_ref()),
            ("scope", Some(&address.scope)),
            ("agent_id", address.agent.as_ref()),
        ] {
            let Some(text) = text.map(column_text).transpose()? else { continue };
            schema.threads.check_length(name, name, &text)?;
            columns.push((name, if name == "participant_id" { stored_id(schema, &text)? } else { text.into() }));
        }
        Ok(Self { schema, owner: address, columns, unless_stored: None })
    }

    fn live_column(&self) -> Option<&'static str> {
        live_column(self.schema)
    }

    /// `None` if the table has no column for it.
    pub fn live_key(&self) -> Option<String> {
        self.live_column().map(|_| self.owner.live_key())
    }

    fn can_retire(&self) -> bool {
        self.schema.threads.has("retired_at")
    }

    fn select(&self, columns: &str, suffix: &str) -> Statement {
        let table = &self.schema.tables.threads;
        let unretired = and_unretired(self.schema);
        // The hash stands for the whole address, exactly, and its index is unique.
        if let Some(live) = self.live_column() {
            let live_key = self.owner.live_key();
            return statement!("SELECT {columns} FROM {table} WHERE {live} = ? {unretired} {suffix}", live_key);
        }
        let (names, values) = self.columns.iter().cloned().unzip::<_, _, Vec<_>, Vec<_>>();
        let shared = if self.owner.id.is_none() { "AND participant_type IS NULL" } else { "" };
        let matches = names.join(" = ? AND ");
        statement!("SELECT {columns} FROM {table} WHERE {matches} = ? {shared} {unretired}")
            .then(&format!("ORDER BY id DESC LIMIT 1 {suffix}"), values)
    }

    /// Read its outcome with `thread_id`.
    pub fn find(&self, suffix: &str) -> Statement {
        self.select(&format!("id, {}", address_columns(self.schema)), suffix)
    }

    pub fn thread_id(&self, found: Rows) -> Result<Option<i64>> {
        let Some(FoundThread { id, address: theirs }) = found.first() else { return Ok(None) };
        if self.live_column().is_some() || self.owner == theirs {
            return Ok(Some(id));
        }
        let [key, other] = [&self.owner, &theirs].map(|address| {
            let members = [address.participant_type.as_ref(), address.id.as_ref(), Some(&address.scope)];
            members.into_iter().flatten().filter_map(Text::plain).collect::<Vec<_>>().join(":")
        });
        Err(Error::KeyCollision { key, other })
    }

    /// Selects from the live thread's messages. It ends in a condition, so more may follow.
    pub fn messages(&self, columns: &str) -> Statement {
        let Statement { sql: live_thread, parameters } = self.select("id", "");
        let table = &self.schema.tables.messages;
        let select =
            Statement { sql: format!("SELECT {columns} FROM {table} WHERE thread_id = ({live_thread})"), parameters };
        let Some(key) = self.unless_stored else { return select };
        let state = &self.schema.tables.state;
        select.then(&format!("AND NOT EXISTS (SELECT 1 FROM {state} WHERE `key` = ?)"), [key.into()])
    }

    /// `messages`, then `choice`, which ends in a LIMIT; oldest first. MySQL's dialect only: it sorts the
    /// chosen rows' keys, and leaves the planner no way to read a payload before that.
    pub fn messages_by_key(&self, columns: &str, choice: &str, values: Vec<Parameter>) -> Statement {
        let Statement { sql, parameters } = self.messages("id AS row_id, `position` AS place").then(choice, values);
        let table = &self.schema.tables.messages;
        statement!("SELECT {columns} FROM ({sql}) chosen STRAIGHT_JOIN {table} FORCE INDEX (PRIMARY)")
            .then("ON id = row_id ORDER BY place", parameters)
    }

    /// Does nothing if a peer has just created it.
    pub fn create(&self) -> Statement {
        let (table, unless_present) = (&self.schema.tables.threads, self.schema.dialect.unless_present("scope"));
        let mut columns = self.columns.clone();
        columns.extend(self.live_column().map(|live| (live, self.owner.live_key().into())));
        if self.owner.is_indexed() {
            columns.push(("address_key", self.owner.index_hash().into()));
        }
        let (names, values) = columns.into_iter().unzip::<_, _, Vec<_>, Vec<_>>();
        let (names, marks) = (names.join(", "), vec!["?"; values.len()].join(", "));
        let times = &self.schema.times.threads;
        let (time, now) = (times.mark(), times.stamp(self.schema.clock.now()));
        statement!(
            "INSERT INTO {table} (created_at, updated_at, {names}) VALUES ({time}, {time}, {marks})",
            now.as_str(),
            now
        )
        .then(&unless_present, values)
    }

    /// In an app's tables this is PHP's `newConversation`, which keeps the messages. In ours it deletes them.
    pub fn clear(&self, thread_id: i64) -> Vec<Statement> {
        let threads = &self.schema.tables.threads;
        if self.schema.owns_threads {
            vec![self.delete_messages(thread_id), statement!("DELETE FROM {threads} WHERE id = ?", thread_id)]
        } else if self.can_retire() {
            vec![self.retire(thread_id)]
        } else {
            vec![self.delete_messages(thread_id)]
        }
    }

    pub fn delete_messages(&self, thread_id: i64) -> Statement {
        let messages = &self.schema.tables.messages;
        statement!("DELETE FROM {messages} WHERE thread_id = ?", thread_id)
    }

    pub fn delete_messages_after(&self, thread_id: i64, position: u64) -> Statement {
        let position = position.min(i32::MAX.unsigned_abs().into()).cast_signed();
        self.delete_messages(thread_id).then("AND `position` > ?", [position.into()])
    }

    fn retire(&self, thread_id: i64) -> Statement {
        let threads = &self.schema.tables.threads;
        let vacate = self.live_column().map(|live| format!(", {live} = NULL")).unwrap_or_default();
        let times = &self.schema.times.threads;
        let (time, now) = (times.mark(), times.stamp(self.schema.clock.now()));
        statement!(
            "UPDATE {threads} SET retired_at = {time}, updated_at = {time}{vacate} WHERE id = ?",
            now.as_str(),
            now,
            thread_id
        )
    }
}

/// A participant's threads are stored in a model's columns or in a reference's. This gives a condition for each.
pub fn conditions_for_participant(schema: &SchemaInfo, participant_type: &str, id: &str) -> Vec<Statement> {
    let as_model = stored_id(schema, id)
        .ok()
        .map(|stored_id| statement!("participant_type = ? AND participant_id = ?", participant_type, stored_id));
    // The reference's columns have no index, so the model's narrow the search.
    let as_reference = schema.has_agents().then(|| {
        statement!(
            "participant_type IS NULL AND participant_id IS NULL AND participant_ref_type = ? AND participant_ref_id = ?",
            participant_type,
            id
        )
    });
    as_model.into_iter().chain(as_reference).collect()
}

/// The id as its column takes it. One that the column would store as another id is refused.
pub fn stored_id(schema: &SchemaInfo, id: &str) -> Result<Parameter> {
    let column = schema.threads.get("participant_id").cloned().unwrap_or_default();
    let stored = match id.parse::<i64>() {
        Ok(integer) if column.is_integer() && integer.to_string() == id && (integer >= 0 || !column.is_unsigned()) => {
            Some(integer.into())
        }
        _ if column.is_integer() => schema.dialect.text_in_integer_column(id),
        _ if column.is_uuid() => id.parse::<uuid::Uuid>().is_ok_and(|uuid| uuid.to_string() == id).then(|| id.into()),
        _ => Some(id.into()),
    };
    stored.ok_or_else(|| {
        let table = schema.tables.threads.label();
        Error::invalid(format_args!("the participant id {id:?} does not fit the column {table}.participant_id"))
    })
}
