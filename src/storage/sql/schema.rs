//! What an app's migrations made of the three tables, which is what statements are built from.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use jiff::tz::{Offset, TimeZone};

use super::creation::create_tables;
use super::dialect::Dialect;
use super::rows::{FromRow, Row, Rows};
use super::session::{SqlSession, each};
use super::statement::statement;
use super::tables::Tables;
use super::times::TimeFormat;
use crate::storage::server::clock::ServerClock;
use crate::storage::server::failure::Attempt;
use crate::time::Millis;
use crate::{Error, Result};

#[derive(Debug, Clone, Default)]
pub struct Column {
    name: String,
    /// In lower case.
    pub kind: String,
    collation: Option<String>,
}

impl FromRow for Column {
    fn from_row(row: &mut Row) -> Self {
        Self { name: row.text(), kind: row.text().to_lowercase(), collation: row.optional_text() }
    }
}

impl Column {
    /// Whether the database takes some different texts as equal.
    pub fn folds(&self) -> bool {
        self.collation.as_ref().is_some_and(|name| !name.ends_with("_nopad_bin") && !name.ends_with("_0900_bin"))
    }

    pub fn is_integer(&self) -> bool {
        self.kind.contains("int")
    }

    pub fn is_unsigned(&self) -> bool {
        self.kind.contains("unsigned")
    }

    pub fn is_uuid(&self) -> bool {
        self.kind == "uuid"
    }

    fn length_limit(&self) -> Option<usize> {
        self.kind.contains("char").then(|| self.kind.split(['(', ')']).nth(1)?.parse().ok())?
    }
}

/// A table's columns; none if it does not exist.
pub struct Columns(HashMap<String, Column>);

impl Columns {
    fn of(described: Rows) -> Self {
        Self(described.all().map(|column: Column| (column.name.clone(), column)).collect())
    }

    pub fn exist(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&Column> {
        self.0.get(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn kind_of(&self, name: &str) -> &str {
        self.get(name).map_or("", |column| &column.kind)
    }

    /// Refuses a text that the column would cut short. `what` names it in the error.
    pub fn check_length(&self, name: &str, what: &str, text: &str) -> Result<()> {
        match self.get(name).and_then(Column::length_limit).filter(|&limit| text.chars().count() > limit) {
            Some(limit) => Err(Error::LimitExceeded {
                detail: format!("{what} [{text}] is longer than the {limit} characters of its column"),
            }),
            None => Ok(()),
        }
    }
}

/// What a store is told about its database.
pub struct Settings {
    pub dialect: &'static dyn Dialect,
    pub tables: Tables,
    /// The app's zone, if its state table is the legacy PHP store's.
    pub zone: Option<TimeZone>,
    pub may_create_tables: bool,
    pub clock: Arc<ServerClock>,
}

pub struct SchemaInfo {
    pub dialect: &'static dyn Dialect,
    pub tables: Tables,
    pub clock: Arc<ServerClock>,
    pub state: Columns,
    pub threads: Columns,
    pub messages: Columns,
    pub times: Times,
    /// We created the threads table, and no app's migration did.
    pub owns_threads: bool,
    pub may_create_tables: bool,
    /// The index tables have been seen. A peer may create them at any time, so their absence is never remembered.
    pub has_index_tables: AtomicBool,
}

pub struct Times {
    /// The state table as we write it: one of the next two.
    pub state: TimeFormat,
    /// The state table as the fenced PHP store writes it.
    pub fenced: TimeFormat,
    /// The state table as the legacy PHP store writes it.
    pub legacy: TimeFormat,
    pub threads: TimeFormat,
    pub messages: TimeFormat,
}

struct ClockReading {
    now: Option<Millis>,
    default_zone_offset: i32,
}

impl FromRow for ClockReading {
    fn from_row(row: &mut Row) -> Self {
        Self { now: row.number(), default_zone_offset: row.number().unwrap_or(0) }
    }
}

impl SchemaInfo {
    /// Also sets the clock.
    pub async fn read(session: &mut dyn SqlSession, settings: &Settings) -> Attempt<Self> {
        let mut found = Self::inspect(session, settings).await?;
        if !found.state.exist() && settings.may_create_tables {
            let exist = [&found.threads, &found.messages, &found.state].map(Columns::exist);
            create_tables(session, settings.dialect, &settings.tables, exist).await?;
            found = Self::inspect(session, settings).await?;
        }
        if found.state.exist() { Ok(found) } else { Err(settings.tables.state.missing().into()) }
    }

    async fn inspect(session: &mut dyn SqlSession, settings: &Settings) -> Attempt<Self> {
        let Settings { dialect, tables, zone, clock, .. } = settings;
        let (now, offset) = (dialect.now().unwrap_or("NULL"), dialect.default_zone_offset());
        let [state, threads, messages] =
            [&tables.state, &tables.threads, &tables.messages].map(|table| dialect.describe(table));
        let (own_index, reading) = (dialect.select_own_index(&tables.threads), statement!("SELECT {now}, {offset}"));
        let [state, threads, messages, own_index, reading] =
            each(session.run(&[state, threads, messages, own_index, reading]).await?);
        let owns_threads = !own_index.is_empty();
        let [state, threads, messages] = [state, threads, messages].map(Columns::of);

        let reading = reading.first().unwrap_or(ClockReading { now: None, default_zone_offset: 0 });
        if let Some(now) = reading.now {
            clock.set(now);
        }
        let converts = |columns: &Columns, name| dialect.converts_zones(columns.kind_of(name));
        let cast = |columns: &Columns, name| dialect.wall_time_cast(columns.kind_of(name));
        let in_app_zone = |columns, name| TimeFormat {
            zone: zone.clone().unwrap_or(TimeZone::UTC),
            through_default_zone: converts(columns, name),
            cast: cast(columns, name),
        };
        let offset = if converts(&state, "expires_at") { 0 } else { reading.default_zone_offset };
        let offset = Offset::from_seconds(offset).map_err(Error::unmappable)?;
        let fenced =
            TimeFormat { zone: offset.to_time_zone(), through_default_zone: false, cast: cast(&state, "expires_at") };
        let legacy = in_app_zone(&state, "expires_at");
        let times = Times {
            state: if zone.is_some() { legacy.clone() } else { fenced.clone() },
            fenced,
            legacy,
            threads: in_app_zone(&threads, "created_at"),
            messages: in_app_zone(&messages, "created_at"),
        };
        Ok(Self {
            dialect: *dialect,
            tables: tables.clone(),
            clock: clock.clone(),
            state,
            threads,
            messages,
            times,
            owns_threads,
            may_create_tables: settings.may_create_tables,
            has_index_tables: AtomicBool::new(false),
        })
    }

    /// The present, for the state table.
    pub fn state_stamp(&self) -> String {
        self.times.state.stamp(self.clock.now())
    }

    /// Rounded up, so that nothing expires early. `None` is later than the column can say.
    pub fn expiry_stamp(&self, ttl_seconds: f64) -> Option<String> {
        let now = self.clock.now();
        let expiry = if ttl_seconds > 0.0 { now + ttl_seconds * 1000.0 + 999.0 } else { now - 1000.0 };
        (expiry < self.dialect.latest_time()).then(|| self.times.state.stamp(expiry))
    }

    /// PHP's first migration has no column for them.
    pub fn has_run_ids(&self) -> bool {
        self.messages.has("run_id")
    }

    /// PHP's sixth migration adds the columns for an agent and for a participant that is no model.
    pub fn has_agents(&self) -> bool {
        self.threads.has("agent_id")
    }

    /// PHP's eighth migration adds the column that says whether a runtime wrote a row.
    pub fn has_marks(&self) -> bool {
        self.messages.has("harness_written")
    }
}
