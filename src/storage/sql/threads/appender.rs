//! Turns recorded messages into the statements that store them, on a thread whose row is locked.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::address::ThreadLocator;
use super::end::{LastRow, ThreadEnd};
use super::message::{self, Encoded};
use super::php_view::{self, items, member};
use crate::json::{self, Fields, Text};
use crate::storage::server::doubt::Fate;
use crate::storage::sql::rows::{FromRow, Row, Rows};
use crate::storage::sql::schema::SchemaInfo;
use crate::storage::sql::session::{Evidence, each};
use crate::storage::sql::statement::{Parameter, Statement, statement};
use crate::time::Millis;
use crate::{Error, Result};

/// Keeps a statement well inside every driver's limit on parameters, and MySQL's on packets.
const ROWS_PER_INSERT: usize = 100;
const BYTES_PER_INSERT: usize = 1 << 20;

/// Another port may have written the entry, so only its message is sure to be of the right type.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct StoredEntry<'a> {
    position: Option<&'a RawValue>,
    message: &'a RawValue,
    run_id: Option<&'a RawValue>,
    recorded_at: Option<&'a RawValue>,
    harness: Option<&'a RawValue>,
    row: Option<CopiedRow<'a>>,
}

#[derive(Deserialize)]
struct CopiedRow<'a> {
    #[serde(rename = "type")]
    kind: String,
    #[serde(borrow)]
    payload: &'a RawValue,
}

impl StoredEntry<'_> {
    /// 0 if it has none that fits the column.
    fn position(&self) -> i64 {
        self.position.and_then(|json| json.get().parse::<i32>().ok()).unwrap_or(0).into()
    }

    fn time(&self) -> Option<Millis> {
        let time: jiff::Timestamp = Text::from_raw(self.recorded_at?)?.plain()?.parse().ok()?;
        Some(time.as_millisecond() as f64)
    }

    fn is_marked(&self) -> bool {
        self.harness.is_some_and(|json| json.get() == "true")
    }
}

/// A row that a later message can change PHP's view of.
struct Revisable {
    position: i64,
    payload: Fields,
    revised: bool,
}

impl FromRow for Revisable {
    fn from_row(row: &mut Row) -> Self {
        let position = row.number().unwrap_or(0);
        Self { position, payload: Fields::of(row.optional_text().as_deref()), revised: false }
    }
}

pub struct Appender<'a> {
    schema: &'a SchemaInfo,
    thread_id: i64,
    last: LastRow,
    /// The last assistant row, and its approval request if it has one.
    step: Option<Revisable>,
    request: Option<Revisable>,
    rows: Vec<Vec<Parameter>>,
    updates: Vec<Statement>,
}

impl<'a> Appender<'a> {
    /// `step` selects a position and a payload.
    pub fn new(schema: &'a SchemaInfo, thread_id: i64, last: LastRow, step: Rows) -> Self {
        Self { schema, thread_id, last, step: step.first(), request: None, rows: Vec::new(), updates: Vec::new() }
    }

    /// As `new`, from the members of a `ThreadEnd`.
    pub fn after(schema: &'a SchemaInfo, thread_id: i64, last: &LastRow, step: Option<&(i64, String)>) -> Self {
        let step = step.map(|(position, payload)| Revisable {
            position: *position,
            payload: Fields::of(Some(payload)),
            revised: false,
        });
        Self { step, ..Self::new(schema, thread_id, last.clone(), Rows::default()) }
    }

    /// How the thread ends, with the rows that have been pushed. `None` if there are none, or it has no live key.
    pub fn end(&self, address: &ThreadLocator) -> Option<ThreadEnd> {
        let live_key = address.live_key().filter(|_| !self.rows.is_empty())?;
        let step = self.step.as_ref().map(|step| (step.position, step.payload.to_string()));
        Some(ThreadEnd { live_key, thread_id: self.thread_id, last: self.last.clone(), step })
    }

    /// Selects candidates for `with_request`, if the step has asked for approval. They come in any order,
    /// since MySQL may be unable to sort them.
    pub fn select_request(&self) -> Option<Statement> {
        let step = self.step.as_ref().filter(|step| !items(&step.payload, "tool_approval_requests").is_empty())?;
        let (table, payload, mark) =
            (&self.schema.tables.messages, self.schema.dialect.payload_text(), message::REQUEST);
        Some(statement!(
            "SELECT `position`, payload FROM {table} WHERE thread_id = ? AND `position` > ? AND {payload} LIKE '%{mark}%'",
            self.thread_id,
            step.position
        ))
    }

    /// The text of a tool's result can match the mark too.
    pub fn with_request(&mut self, found: Rows) {
        let candidates = found.all::<Revisable>();
        self.request =
            candidates.filter(|row| member(&row.payload, message::REQUEST).is_some()).min_by_key(|row| row.position);
    }

    /// Adds an entry. It keeps its position if that is past the last, and its row if it came from one.
    pub fn push(&mut self, entry: &str) -> Result<()> {
        let entry = json::replace_lone_surrogates(entry);
        let entry: StoredEntry = json::parse(&entry)?;
        let json = entry.message.get();
        let (kind, payload) = if let Some(row) = &entry.row {
            (row.kind.as_str(), Fields::of(Some(row.payload.get())))
        } else {
            let step = self.step.as_ref().map(|step| &step.payload);
            let Encoded { kind, payload } = message::encode(json, step, &self.last.kind);
            (kind, payload)
        };
        let run_id = check_run_id(self.schema, entry.run_id.and_then(Text::from_raw).as_ref())?;
        let position = entry.position().max(self.last.position + 1);
        let stamp = self.schema.times.messages.stamp(entry.time().unwrap_or_else(|| self.schema.clock.now()));
        let mut row = vec![
            self.thread_id.into(),
            position.into(),
            kind.into(),
            entry.row.as_ref().map_or_else(|| payload.to_string(), |row| row.payload.get().to_owned()).into(),
            stamp.as_str().into(),
            stamp.as_str().into(),
        ];
        row.extend(self.schema.has_run_ids().then(|| run_id.as_deref().into()));
        row.extend(self.schema.has_marks().then(|| i64::from(entry.is_marked()).into()));
        self.rows.push(row);
        self.last = LastRow { position, stamp, run_id, kind: kind.to_owned() };
        // A row that was copied whole came with PHP's view of the earlier ones already revised.
        self.follow_step(kind, payload, entry.row.is_none().then_some(json));
        Ok(())
    }

    /// Notes the last row's part in its step, and revises PHP's view of that step for a new `message`.
    fn follow_step(&mut self, kind: &str, payload: Fields, message: Option<&str>) {
        let position = self.last.position;
        if kind == "assistant" {
            self.finish_step();
            self.step = Some(Revisable { position, payload, revised: false });
        } else if member(&payload, message::REQUEST).is_some() {
            // Changing a row that has no original would change what Node reads back.
            let step = self.step.as_mut().filter(|step| member(&step.payload, message::ORIGINAL).is_some());
            if let Some((step, json)) = step.zip(message) {
                php_view::add_requests(&mut step.payload, step.position, &Fields::of(Some(json)));
                step.revised = true;
            }
            self.request.get_or_insert(Revisable { position, payload, revised: false });
        } else if let Some(request) = self.request.as_mut().filter(|_| message.is_some()) {
            for result in items(&payload, "tool_results") {
                request.revised |= message::set_stand_in(&mut request.payload, &result, None);
            }
        }
    }

    /// Shows PHP `result` for a call until its real one is recorded, so that PHP never runs it again.
    pub fn note_start(&mut self, result: &str) {
        if let Some(request) = &mut self.request {
            let stand_in = php_view::result(&Fields::of(Some(result)), self.step.as_ref().map(|step| &step.payload));
            request.revised |= message::set_stand_in(&mut request.payload, &stand_in.clone(), Some(stand_in));
        }
    }

    pub fn first_payload(&self) -> Option<String> {
        self.rows.first().map(|row| payload_of(row).to_owned())
    }

    pub fn last_payload(&self) -> Option<String> {
        self.rows.last().map(|row| payload_of(row).to_owned())
    }

    /// The rows for `insert_rows`, and the changes to earlier rows.
    pub fn into_writes(mut self) -> (Vec<Vec<Parameter>>, Vec<Statement>) {
        self.finish_step();
        (self.rows, self.updates)
    }

    pub fn into_statements(self) -> Vec<Statement> {
        let schema = self.schema;
        let (rows, updates) = self.into_writes();
        insert_rows(schema, rows).into_iter().chain(updates).collect()
    }

    fn finish_step(&mut self) {
        let table = &self.schema.tables.messages;
        for row in [self.step.take(), self.request.take()].into_iter().flatten().filter(|row| row.revised) {
            let update = statement!(
                "UPDATE {table} SET payload = ? WHERE thread_id = ? AND `position` = ?",
                row.payload.to_string(),
                self.thread_id,
                row.position
            );
            self.updates.push(update);
        }
    }
}

fn payload_of(row: &[Parameter]) -> &str {
    if let Parameter::Text(payload) = &row[3] { payload } else { "" }
}

pub fn insert_rows(schema: &SchemaInfo, new_rows: impl IntoIterator<Item = Vec<Parameter>>) -> Vec<Statement> {
    let table = &schema.tables.messages;
    let (mut later_columns, mut later_marks) = (String::new(), String::new());
    for column in ["run_id", "harness_written"].into_iter().filter(|column| schema.messages.has(column)) {
        later_columns.extend([", ", column]);
        later_marks.push_str(", ?");
    }
    let time = schema.times.messages.mark();
    let marks = &format!("(?, ?, ?, ?, {time}, {time}{later_marks})");
    let mut inserts: Vec<Statement> = Vec::new();
    let (mut rows, mut bytes) = (0, 0);
    for row in new_rows {
        let size = payload_of(&row).len();
        rows += 1;
        bytes += size;
        if let Some(insert) = inserts.last_mut().filter(|_| rows <= ROWS_PER_INSERT && bytes <= BYTES_PER_INSERT) {
            insert.sql.extend([", ", marks]);
            insert.parameters.extend(row);
        } else {
            (rows, bytes) = (1, size);
            let sql = format!(
                "INSERT INTO {table} (thread_id, `position`, type, payload, created_at, updated_at{later_columns}) VALUES {marks}"
            );
            inserts.push(Statement { sql, parameters: row });
        }
    }
    inserts
}

/// The run id as its column takes it.
pub fn check_run_id(schema: &SchemaInfo, run_id: Option<&Text>) -> Result<Option<String>> {
    let Some(run_id) = run_id.filter(|_| schema.has_run_ids()) else { return Ok(None) };
    let plain = run_id.plain().filter(|plain| !plain.contains('\0'));
    let plain = plain
        .ok_or_else(|| Error::invalid(format_args!("the run id {run_id} holds a NUL or half of a surrogate pair")))?;
    schema.messages.check_length("run_id", "the run id", &plain).map(|()| Some(plain))
}

/// An inserted row is locked until its transaction ends, and then exists only if that committed. After a
/// crash its id may be given to another row, which is why the payload is compared.
pub fn evidence_of_insert(schema: &SchemaInfo, row_id: i64, payload: String) -> Evidence {
    let (table, for_update) = (&schema.tables.messages, schema.dialect.for_update());
    let judge = move |results| {
        let [found] = each(results);
        match found.first::<String>() {
            None => Fate::Dead,
            Some(stored) if json::is_same_value(&stored, &payload) => Fate::Applied,
            Some(_) => Fate::Unknown,
        }
    };
    let select = statement!("SELECT payload FROM {table} WHERE id = ? {for_update}", row_id);
    Evidence { statements: vec![select], judge: Box::new(judge) }
}
