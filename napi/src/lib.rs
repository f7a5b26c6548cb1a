//! The Node binding. It converts and schedules, and decides nothing.
//!
//! Values cross as JSON text. A failure comes back as data, `{ failure }`, for TypeScript to throw.

#![expect(clippy::needless_pass_by_value, reason = "napi-rs hands over owned arguments")]

mod budget;
mod failure;
mod file_store;
mod outcome;
mod rules;
