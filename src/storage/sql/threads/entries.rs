//! A thread's rows as the entries that every store gives, each made as its row arrives.

use std::borrow::Cow;

use super::end::LastRow;
use super::message;
use crate::json::{Fields, Text};
use crate::rules::thread::NewEntry;
use crate::storage::sql::rows::Cells;
use crate::storage::sql::schema::SchemaInfo;
use crate::time::Millis;
use crate::{Result, time};

/// The marks with which PHP names a step, each as `{"position": n}`.
const STEP_MARKS: [&str; 2] = ["harness_answers_step", "harness_replaced_step"];

pub struct Entries<'a> {
    schema: &'a SchemaInfo,
    with_rows: bool,
    /// Added to every position.
    shift: u64,
    entry: String,
    last: LastRow,
    /// The last row's time, as answered. Neighbours mostly share one.
    recorded_at: String,
}

impl<'a> Entries<'a> {
    pub fn new(schema: &'a SchemaInfo, with_rows: bool, shift: u64) -> Self {
        let (entry, last, recorded_at) = Default::default();
        Self { schema, with_rows, shift, entry, last, recorded_at }
    }

    /// `None` if there was no row.
    pub fn into_last_row(self) -> Option<LastRow> {
        (!self.entry.is_empty()).then_some(self.last)
    }

    /// What `render` takes.
    pub fn columns(schema: &SchemaInfo) -> String {
        let marked = if schema.has_marks() { "harness_written" } else { "NULL" };
        format!("{}, type, payload, {marked}", Self::id_columns(schema))
    }

    /// The position, the time and the run id.
    pub fn id_columns(schema: &SchemaInfo) -> String {
        let run_id = if schema.has_run_ids() { "run_id" } else { "NULL" };
        format!("`position`, {}, {run_id}", schema.times.messages.select("created_at"))
    }

    pub fn render(&mut self, cells: &Cells) -> Result<&str> {
        let [position, stamp, kind, payload, marked] =
            [0, 1, 3, 4, 5].map(|column| cells[column].as_deref().unwrap_or_default());
        if stamp != self.last.stamp {
            stamp.clone_into(&mut self.last.stamp);
            self.recorded_at = recorded_at(self.schema, stamp);
        }
        self.last.position = position.parse().unwrap_or(0);
        kind.clone_into(&mut self.last.kind);
        if self.last.run_id.as_deref() != cells[2].as_deref() {
            self.last.run_id = cells[2].as_deref().map(str::to_owned);
        }
        let (position, run_id) = (position.parse().unwrap_or(0) + self.shift, cells[2].as_deref().map(Text::new));
        let payload = shift_marks(payload, self.shift);
        let row = self.with_rows.then_some((kind, &*payload));
        let render = |message: &[&str]| {
            let (run_id, recorded_at) = (run_id.as_ref(), self.recorded_at.as_str());
            NewEntry { position, message, run_id, recorded_at, marked: marked == "1", row }.render(&mut self.entry);
        };
        message::decode(kind, &payload, render)
            .map_err(|error| error.within(format_args!("the message at position {position}")))?;
        Ok(&self.entry)
    }
}

/// A row's time as its entry gives it.
pub fn recorded_at(schema: &SchemaInfo, stamp: &str) -> String {
    schema.times.messages.parse(stamp).map(time::iso).unwrap_or_default()
}

/// An entry's time can be part of its id, so an append answers with the time that a later read will give.
pub fn now(schema: &SchemaInfo) -> Result<Millis> {
    let times = &schema.times.messages;
    times.parse(&times.stamp(schema.clock.now()))
}

fn shift_marks(payload: &str, shift: u64) -> Cow<'_, str> {
    if shift == 0 || !STEP_MARKS.iter().any(|name| payload.contains(name)) {
        return Cow::Borrowed(payload);
    }
    let (mut fields, position) = (Fields::of(Some(payload)), Text::new("position"));
    for name in STEP_MARKS.map(Text::new) {
        let mut mark = Fields::of(fields.get(&name));
        if let Some(step) = mark.get(&position).and_then(|json| json.parse::<u64>().ok()) {
            mark.set(position.clone(), step.saturating_add(shift).to_string());
            fields.set(name, mark.to_string());
        }
    }
    Cow::Owned(fields.to_string())
}
