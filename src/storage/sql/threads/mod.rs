//! A session's thread, as PHP's rows. A thread whose owner is unknown is a document in the state table,
//! and becomes rows when a session first writes to it.

mod address;
mod appender;
mod edit;
mod end;
mod entries;
mod message;
mod php_view;
mod read;

pub use address::{address_columns, and_unretired, column_text, conditions_for_participant, live_column};
pub use appender::insert_rows;
pub use edit::{edit, forget};
pub use end::{Append, ThreadEnd, plan_append};
pub use entries::Entries;
pub use read::{has_grown_past, has_rows, read, read_ahead};
