//! A session's thread, as PHP's rows. A thread whose owner is unknown is a document in the state table,
//! and becomes rows when a session first writes to it.

mod address;
mod appender;
mod edit;
mod entries;
mod message;
mod php_view;
mod read;

pub use address::{address_columns, column_text, conditions_for_participant};
pub use edit::{edit, forget};
pub use entries::Entries;
pub use read::{has_rows, read};
