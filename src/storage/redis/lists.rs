//! Fetching part of a thread's list, or the document that its key holds instead.

use std::sync::LazyLock;

use redis::Script;

use super::connection::Commands;
use super::edit::read_one;
use super::keyspace::Keyspace;
use crate::rules::thread::{Page, parse_entry};
use crate::storage::server::backend::ServerKey;
use crate::storage::server::failure::Attempt;
use crate::{Error, Result};

static PAGE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("scripts/page.lua")));

/// The answer to the script.
pub type PageReply = (String, u64, u64, Vec<Vec<u8>>);

#[derive(PartialEq, Eq)]
pub enum Stored {
    /// An absent key is an empty list.
    List(Slice),
    Document(Vec<u8>),
}

/// Neighbouring elements of a list.
#[derive(PartialEq, Eq)]
pub struct Slice {
    /// Of the whole list.
    pub length: u64,
    /// How many elements come before these.
    start: u64,
    elements: Vec<Vec<u8>>,
}

impl Slice {
    /// The end of a list, which has a last element unless it is empty.
    pub fn tail(length: u64, last: Option<&[u8]>) -> Self {
        Self { length, start: length.saturating_sub(1), elements: last.into_iter().map(<[u8]>::to_vec).collect() }
    }

    /// The last element of the whole list, if it is among these.
    pub fn last_of_list(&self) -> Option<&[u8]> {
        let reaches_end = self.start + self.elements.len() as u64 == self.length;
        self.elements.last().filter(|_| reaches_end).map(Vec::as_slice)
    }

    pub fn entries(&self) -> impl Iterator<Item = Result<&str>> {
        let entries = self.elements.iter().zip(self.start..);
        entries.map(|(element, index)| {
            parse_entry(element).map(|(entry, _)| entry).map_err(|error| in_entry(error, index))
        })
    }
}

fn in_entry(error: Error, index: u64) -> Error {
    error.within(format_args!("entry {}", index + 1))
}

impl Stored {
    pub fn from_reply(key: &ServerKey, (form, length, start, mut elements): PageReply) -> Result<Self> {
        match form.as_str() {
            "list" => Ok(Self::List(Slice { length, start, elements })),
            "document" => Ok(Self::Document(elements.pop().unwrap_or_default())),
            _ => Err(key.blame(in_entry(Error::unmappable("its position cannot be read"), start))),
        }
    }
}

pub async fn exists(keys: &Keyspace, key: &ServerKey) -> Attempt<bool> {
    let mut commands = Commands::plain();
    commands.pipeline.cmd("TYPE").arg(keys.value_key(&key.text));
    Ok(read_one::<String>(keys, key, &commands).await? == "list")
}

/// A list's length, with no elements.
pub async fn length(keys: &Keyspace, key: &ServerKey) -> Attempt<Stored> {
    let mut commands = Commands::plain();
    commands.pipeline.llen(keys.value_key(&key.text));
    match keys.connections.query_if_type_fits(&commands).await? {
        Some((length,)) => Ok(Stored::List(Slice { length, start: 0, elements: Vec::new() })),
        None => fetch(keys, key, &script(keys, key, None, None, Some(0))).await,
    }
}

/// Lua copies all that it returns, so a page that one LRANGE can name is read without the script.
pub async fn page(keys: &Keyspace, key: &ServerKey, page: &Page) -> Attempt<Stored> {
    let signed = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
    let plain = match (page.after, page.last, page.limit) {
        (None, None, None) => range(keys, key, 0, -1).await?,
        (None, None, Some(limit @ 1..)) => range(keys, key, 0, signed(limit) - 1).await?,
        (None, Some(last @ 1..), None) => range(keys, key, -signed(last), -1).await?,
        _ => None,
    };
    match plain {
        Some(slice) => Ok(Stored::List(slice)),
        None => fetch(keys, key, &script(keys, key, page.after, page.last, page.limit)).await,
    }
}

/// The command for a list's length and its last element, which is all that an edit needs.
pub fn tail(keys: &Keyspace, key: &ServerKey) -> Commands {
    script(keys, key, None, Some(1), None)
}

pub async fn fetch(keys: &Keyspace, key: &ServerKey, script: &Commands) -> Attempt<Stored> {
    Ok(Stored::from_reply(key, read_one(keys, key, script).await?)?)
}

/// The list's length, if it has exactly these entries after its first `start`.
pub async fn length_if_holding(keys: &Keyspace, key: &ServerKey, start: u64, entries: &[&str]) -> Attempt<Option<u64>> {
    let first = start.cast_signed();
    let slice = range(keys, key, first, first + (entries.len() as u64).cast_signed() - 1).await?;
    let is_held = |slice: &Slice| slice.elements.iter().eq(entries.iter().map(|entry| entry.as_bytes()));
    Ok(slice.filter(is_held).map(|slice| slice.length))
}

/// `None` if the key is not a list. A write can come between the two commands, which at worst misnumbers a
/// damaged entry.
async fn range(keys: &Keyspace, key: &ServerKey, first: i64, last: i64) -> Attempt<Option<Slice>> {
    let name = keys.value_key(&key.text);
    let mut commands = Commands::plain();
    commands.pipeline.cmd("LRANGE").arg((&name, first, last)).llen(&name);
    let reply: Option<(Vec<Vec<u8>>, u64)> = keys.connections.query_if_type_fits(&commands).await?;
    Ok(reply.map(|(elements, length)| {
        let start = u64::try_from(first).unwrap_or_else(|_| length.saturating_sub(elements.len() as u64));
        Slice { length, start, elements }
    }))
}

fn script(keys: &Keyspace, key: &ServerKey, after: Option<u64>, last: Option<usize>, limit: Option<usize>) -> Commands {
    let text = |number: Option<u64>| number.map(|number| number.to_string()).unwrap_or_default();
    let (last, limit) = (last.map(|last| last as u64), limit.map(|limit| limit as u64));
    let mut commands = Commands::invoking(&PAGE);
    commands.pipeline.invoke_script(PAGE.key(keys.value_key(&key.text)).arg((text(after), text(last), text(limit))));
    commands
}
