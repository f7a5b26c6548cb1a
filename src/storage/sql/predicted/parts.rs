//! What a group's request is built from, on any database.

use std::collections::BTreeMap;

use super::change::{Change, StateChange};
use crate::storage::server::token::{LockToken, lock_key};
use crate::storage::sql::schema::SchemaInfo;
use crate::storage::sql::statement::{Parameter, Statement};
use crate::storage::sql::threads::Append;

/// The members' changes, gathered by kind.
pub struct Parts<'a> {
    pub appends: Vec<&'a Append>,
    pub states: Vec<&'a StateChange>,
    /// Members may share a fence, which is here once.
    pub fences: Vec<&'a LockToken>,
    /// The fences that the group also releases.
    pub unlocks: Vec<&'a LockToken>,
}

impl<'a> Parts<'a> {
    pub fn of(changes: &'a [Change]) -> Self {
        let fences = changes.iter().flat_map(|change| &change.write.fences);
        let fences: BTreeMap<_, _> = fences.map(|token| ((&token.key, &token.value), token)).collect();
        Self {
            appends: changes.iter().filter_map(|change| change.append.as_ref()).collect(),
            states: changes.iter().filter_map(|change| change.state.as_ref()).collect(),
            fences: fences.into_values().collect(),
            unlocks: changes.iter().filter_map(|change| change.write.unlock.as_ref()).collect(),
        }
    }
}

/// `VALUES`, with `marks` once for each row.
pub fn values<const N: usize>(marks: &str, rows: impl Iterator<Item = [Parameter; N]>) -> Statement {
    let parameters: Vec<_> = rows.flatten().collect();
    Statement { sql: format!("VALUES {}", vec![marks; parameters.len() / N].join(", ")), parameters }
}

/// As in any edit, the lock's row is deleted before the commit. If someone has the lock, the insert fails.
pub fn lock_states(schema: &SchemaInfo, states: &[&StateChange]) -> Option<Statement> {
    let table = &schema.tables.state;
    let rows = values("(?, '{}')", states.iter().map(|edit| [lock_key(&edit.after.key).into()]));
    (!states.is_empty()).then(|| rows.inside(&format!("INSERT INTO {table} (`key`, payload) "), ""))
}
