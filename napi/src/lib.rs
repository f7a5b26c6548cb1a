//! The Node binding. It converts and schedules, and decides nothing.
//!
//! Values cross as JSON text. A failure comes back as data, `{ failure }`, for TypeScript to throw.
//! After changing an export, run `npm run types` to regenerate its TypeScript declaration.

#![expect(clippy::needless_pass_by_value, reason = "napi-rs hands over owned arguments")]
#![cfg_attr(test, allow(dead_code, reason = "napi-rs registers no exports in a test build"))]

mod budget;
mod compare;
mod completions;
mod errors;
mod keys;
mod lock_status;
mod open;
mod outcome;
#[cfg(feature = "servers")]
mod queue;
mod rules;
mod store;
