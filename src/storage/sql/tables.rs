//! The names of a store's tables.

use std::fmt;

use crate::{Error, Result};

/// Leaves room for the names of its indexes, within PostgreSQL's 63 bytes.
const LONGEST_NAME: usize = 48;

/// Displays as SQL.
#[derive(Debug, Clone)]
pub struct Table {
    pub schema: Option<String>,
    pub name: String,
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(formatter, "`{schema}`.`{}`", self.name),
            None => write!(formatter, "`{}`", self.name),
        }
    }
}

impl Table {
    /// For people.
    pub fn label(&self) -> String {
        self.to_string().replace('`', "")
    }

    /// The index that we give a threads table of our own making.
    pub fn address_index(&self) -> String {
        format!("{}_address", self.name)
    }

    /// The table, or its columns for named agents, are missing.
    pub fn lacks_agents(&self) -> Error {
        let detail = format!(
            "named agents and ParticipantRef need the migration 0001_01_01_000006_add_agent_addresses, and {} shows that it has not been run",
            self.label()
        );
        Error::ServerRefused { detail }
    }

    pub fn missing(&self) -> Error {
        let advice = "run the app's migrations, or check the table, prefix and schema options";
        Error::ServerRefused { detail: format!("the table {} does not exist; {advice}", self.label()) }
    }
}

#[derive(Clone)]
pub struct Tables {
    pub state: Table,
    pub threads: Table,
    pub messages: Table,
    /// The address index.
    pub heads: Table,
    pub addresses: Table,
    pub resources: Table,
    /// The queues.
    pub jobs: Table,
    pub job_meta: Table,
}

impl Tables {
    /// Names go into SQL as they are, so they are held to what needs no escaping.
    pub fn new(schema: Option<&str>, prefix: &str, state: &str) -> Result<Self> {
        let is_plain = |character: char| character.is_alphanumeric() || matches!(character, '_' | '-');
        if let Some(schema) = schema.filter(|name| name.is_empty() || name.len() > 63 || !name.chars().all(is_plain)) {
            return Err(Error::invalid(format_args!(
                "a schema's name is up to 63 bytes of letters, digits, underscores and hyphens, not {schema:?}"
            )));
        }
        let table = |base: &str| {
            let name = format!("{prefix}{base}");
            let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            if base.is_empty() || name.len() > LONGEST_NAME || !is_word {
                return Err(Error::invalid(format_args!(
                    "a table name, prefix included, is up to {LONGEST_NAME} letters, digits and underscores, not {name:?}"
                )));
            }
            Ok(Table { schema: schema.map(str::to_owned), name })
        };
        // These have no named index to leave room for, and their prefix is checked with the others'.
        let [heads, addresses, resources] = ["harness_address_heads", "harness_addresses", "harness_address_resources"]
            .map(|base| Table { schema: schema.map(str::to_owned), name: format!("{prefix}{base}") });
        Ok(Self {
            heads,
            addresses,
            resources,
            state: table(state)?,
            threads: table("harness_threads")?,
            messages: table("harness_thread_messages")?,
            jobs: table("harness_jobs")?,
            job_meta: table("harness_job_meta")?,
        })
    }
}
